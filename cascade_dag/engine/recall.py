"""Procedures run on stored verdicts alone, for plans and audits."""

import math
from collections.abc import Callable, Iterable, Mapping

from cascade_dag.core.questions import Call, Role
from cascade_dag.core.setup import Asker
from cascade_dag.core.verdicts import Verdict
from cascade_dag.engine.board import Board, Job, Need
from cascade_dag.store import verdicts
from cascade_dag.store.database import Db


def recall(
    db: Db,
    askers: Mapping[Role, Asker],
    jobs: Iterable[Job],
    until: float = math.inf,
    stand_in: Callable[[Call], Verdict] | None = None,
) -> list[tuple[Need, verdicts.Stored | None]]:
    """Give each job its answer where the store allows, and return every verdict needed, found or not."""
    board = Board(askers)
    for job in jobs:
        board.advance(job)
    needed = []
    while needs := board.take_fresh():
        found = verdicts.find(db, [need.digest for need in needs], until)
        for need in needs:
            needed.append((need, stored := found.get(need.digest)))
            if stored:
                board.deliver(need, stored.verdict)
            elif stand_in:
                board.deliver(need, stand_in(need.call))
    return needed
