"""How tries at a batch or a threshold have gone, so that automation is bounded and a stuck batch says why."""

import time

import sqlalchemy as sa

from cascade_dag.store.database import Db, Row, put
from cascade_dag.store.schema import attempts


def of(db: Db, workload: str) -> dict[str, Row]:
    return {row.subject: row for row in db.execute(sa.select(attempts).where(attempts.c.workload == workload))}


def begin(db: Db, workload: str, subject: str, goal: str) -> None:
    """Count a try when it is requested: a run that dies cannot count itself."""
    tries = _tries(db, workload, subject, goal) + 1
    put(db, attempts, workload=workload, subject=subject, goal=goal, tries=tries, setback=None, tried_at=time.time())


def set_back(
    db: Db, workload: str, subject: str, goal: str, setback: str, message: str, budget: float | None, excused: bool
) -> None:
    tries = 0 if excused else _tries(db, workload, subject, goal)
    outcome = {"setback": setback, "message": message, "budget": budget, "tried_at": time.time()}
    put(db, attempts, workload=workload, subject=subject, goal=goal, tries=tries, **outcome)


def clear(db: Db, workload: str, subject: str) -> None:
    db.execute(sa.delete(attempts).where(attempts.c.workload == workload, attempts.c.subject == subject))


def clear_all(db: Db, *setbacks: str) -> None:
    db.execute(sa.delete(attempts).where(attempts.c.setback.in_(setbacks)))


def _tries(db: Db, workload: str, subject: str, goal: str) -> int:
    same = (attempts.c.workload == workload, attempts.c.subject == subject, attempts.c.goal == goal)
    return db.scalar(sa.select(attempts.c.tries).where(*same)) or 0
