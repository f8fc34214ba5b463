"""An era: the batches that one split speaks for, and whether its tau is current.

A workload has one era until the audit withdraws a tau. The batch that tripped it then gets an era to itself, so
that no other traffic dilutes its split, and the batches to come get the next. Earlier batches stay in theirs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from cascade_dag.core.digests import fingerprint
from cascade_dag.core.setup import Setup
from cascade_dag.errors import InputError
from cascade_dag.pipeline import reading
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.reading import Source
from cascade_dag.store import decisions, human, revisions
from cascade_dag.store.database import Row
from cascade_dag.store.decisions import Decision

LOGIC = 1  # raise it when the same verdicts would give other labels or another tau
REGROWTH = 4  # a split that was small for want of samples is drawn again at this many times the volume


@dataclass(frozen=True)
class Era:
    cascade: Cascade
    number: int  # odd for a batch that tripped the audit
    sources: Callable[[], list[Source]]  # put off, because most questions need no look at the files

    @property
    def is_drawn(self) -> bool:
        return self.cascade.workload.threshold.rule == "certified"

    @cached_property
    def labelled(self) -> list[Source]:
        return reading.labelled_sources(self.cascade)

    @property
    def pool(self) -> list[Row]:
        return sorted((source.revision for source in self.sources() if source.revision), key=lambda row: row.batch)

    @property
    def draw_name(self) -> str:
        workload = self.cascade.workload
        return f"~draw/{fingerprint(workload.layout, workload.threshold.split_size, self.number)}"

    @cached_property
    def draw(self) -> Row | None:
        """The frozen random part of the split, unless there is none or it has to be drawn."""
        with self.cascade.store.read() as db:
            draws = list(revisions.whole(db, self.cascade.name, [self.draw_name]).values())
        if not draws or not self.is_drawn:
            return None
        if draws[-1].row_count >= self.cascade.workload.threshold.split_size:
            return draws[-1]
        volume = sum(revision.row_count for revision in self.pool)
        return None if volume and volume >= REGROWTH * sum(draws[-1].pool.values()) else draws[-1]

    @cached_property
    def split_fingerprint(self) -> str | None:
        if self.is_drawn and not self.draw:
            return None
        return fingerprint(self.draw and self.draw.id, [source.fingerprint for source in self.labelled])

    @cached_property
    def terms(self) -> str:
        setup = self.cascade.setup
        return fingerprint(LOGIC, setup and setup.fingerprint, self.cascade.workload.threshold.model_dump())

    @cached_property
    def fingerprint(self) -> str:
        with self.cascade.store.read() as db:
            reviewed = human.newest_id(db, self.cascade.name, self.cascade.rubric.meaning) if self.is_drawn else None
        return fingerprint(self.terms, self.split_fingerprint, reviewed)

    @cached_property
    def latest(self) -> Decision | None:
        with self.cascade.store.read() as db:
            return decisions.latest(db, self.cascade.name, self.number)

    @property
    def decision(self) -> Decision | None:
        """The threshold in force, unless it is out of date."""
        return None if self.why else self.latest

    @cached_property
    def why(self) -> str | None:
        """Why tau has to be chosen."""
        latest, setup = self.latest, self.cascade.setup
        try:
            split = self.split_fingerprint
        except InputError as error:  # a missing labelled file must not keep anyone from the labels that are there
            return str(error)
        if not setup:
            return "the model versions are not known yet"
        if not latest:
            return "the audit withdrew tau" if self.number else "tau has not been chosen yet"
        if latest.evidence["terms"] != self.terms:
            return difference(latest.setup, setup) or "the threshold settings changed"
        if latest.evidence["split"] != split:
            return "the labelled set changed" if split else "the split has to be drawn again"
        if latest.fingerprint != self.fingerprint:
            return "there are new human labels"
        if latest.evidence["failures"] and latest.created_at < self.cascade.retry_before:
            return "its failed verdicts are to be asked again"
        return None


def difference(old: Setup, new: Setup) -> str | None:
    if old.rubric != new.rubric:
        return "the question changed"
    for role, asker in new.askers.items():
        if old.askers[role].model != asker.model:
            return f"{role} moved from {old.askers[role].model} to {asker.model}"
        if old.askers[role].digest != asker.digest:
            return f"the settings of judge {role} changed"
    return None
