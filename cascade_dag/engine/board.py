"""Procedures under way and the verdicts that they wait for. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cascade_dag.core.questions import Call, Role
from cascade_dag.core.setup import Asker, call_digest
from cascade_dag.core.verdicts import Answer, Procedure, Tally, Verdict

UNANSWERED = Answer(None, error="not asked yet")


@dataclass(slots=True)
class Job:
    """One sample's procedure."""

    key: Any
    sample_id: str
    procedure: Procedure[Answer]
    tally: Tally
    verdicts: Any = None  # of the round under way
    missing: int = 0
    verdict_count: int = 0
    cost: float = 0.0  # of all its verdicts, whoever paid for them
    passing: bool = False
    answer: Answer = UNANSWERED


@dataclass(slots=True)
class Need:
    """One verdict, and every job that waits for it."""

    digest: str
    call_digest: str
    call: Call
    waiters: list[tuple[Job, int]]
    attempt: int = 1  # its place among the stored attempts
    ceiling: float = 0.0
    squeezed: bool = False  # its reply was capped to fit the last of the budget
    tries: int = 0
    first_tried: float = 0.0

    @property
    def payer(self) -> Tally:
        return self.waiters[0][0].tally


@dataclass
class Board:
    askers: Mapping[Role, Asker]
    open: dict[str, Need] = field(default_factory=dict)
    open_bytes: int = 0
    fresh: list[Need] = field(default_factory=list)  # not yet looked up
    finished: list[Job] = field(default_factory=list)

    def advance(self, job: Job) -> None:
        """Start a job, or hand it the verdicts of its last round."""
        try:
            while not (calls := job.procedure.send(job.verdicts)):
                job.verdicts = []
        except StopIteration as end:
            job.answer = end.value
            self.finished.append(job)
            return
        job.verdicts, job.missing = [None] * len(calls), len(calls)
        for place, call in enumerate(calls):
            asked = call_digest(call)
            digest = self.askers[call.role].verdict_digest(asked)
            if need := self.open.get(digest):
                need.waiters.append((job, place))
                continue
            call.sample_id = job.sample_id
            self.open[digest] = need = Need(digest, asked, call, [(job, place)])
            self.open_bytes += len(call.state)
            self.fresh.append(need)

    def deliver(self, need: Need, verdict: Verdict) -> None:
        self.abandon(need)
        for job, place in need.waiters:
            job.verdict_count += 1
            job.verdicts[place] = verdict
            job.cost += verdict.cost or 0.0
            job.passing |= verdict.passing
            job.missing -= 1
            if not job.missing:
                self.advance(job)

    def abandon(self, need: Need) -> None:
        """Its jobs never finish. A later pass starts them again and reuses what they had."""
        del self.open[need.digest]
        self.open_bytes -= len(need.call.state)

    def take_fresh(self) -> list[Need]:
        fresh, self.fresh = self.fresh, []
        return fresh

    def take_finished(self) -> list[Job]:
        finished, self.finished = self.finished, []
        return finished
