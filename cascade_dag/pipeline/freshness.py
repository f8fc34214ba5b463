"""What is out of date, and why. `plan`, `run`, the assets, the sensor and the schedule all ask here."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from cascade_dag.core.digests import fingerprint
from cascade_dag.pipeline import reading
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.eras import LOGIC, Era, difference
from cascade_dag.pipeline.reading import Source
from cascade_dag.store import decisions, labellings
from cascade_dag.store.database import Row
from cascade_dag.store.decisions import Decision


@dataclass(frozen=True)
class Batch:
    source: Source
    labelling: Row | None
    era: Era
    why: str | None  # it is out of date
    goal: str  # changes whenever trying again could go differently

    @property
    def key(self) -> str:
        return self.source.key

    @property
    def decision(self) -> Decision | None:
        """That its labels should follow, once there is one."""
        return self.era.decision

    @property
    def is_rejudging(self) -> bool:
        """Its samples have labels already."""
        return bool(self.labelling and self.labelling.revision_fingerprint == self.source.fingerprint)


class Survey:
    """One look at a workload. Nothing is read until it is asked for, and then only once."""

    def __init__(self, cascade: Cascade) -> None:
        self.cascade = cascade
        self.settings = cascade.workload.threshold
        self._eras: dict[int, Era] = {}
        self._decisions: dict[int, Decision] = {}
        with cascade.store.read() as db:
            self._tripped = decisions.withdrawals(db, cascade.name) if self.settings.rule == "certified" else []

    @cached_property
    def sources(self) -> list[Source]:
        """Newest first."""
        return reading.sources(self.cascade, reading.sample_files(self.cascade))

    @cached_property
    def eras(self) -> list[Era]:
        """Those that have batches, oldest first. There is always one."""
        return [self._era(number) for number in sorted(self._sources_by_era) or [0]]

    @property
    def threshold_why(self) -> str | None:
        return next((era.why for era in self.eras if era.why), None)

    @property
    def decision(self) -> Decision | None:
        """The newest era's threshold, unless any is out of date."""
        return None if self.threshold_why else self.eras[-1].latest

    @cached_property
    def latest(self) -> Decision | None:
        """The threshold to show, current or not."""
        return next((era.latest for era in reversed(self.eras) if era.latest), None) or self._era(0).latest

    @cached_property
    def published(self) -> dict[str, Row]:
        with self.cascade.store.read() as db:
            return labellings.current(db, self.cascade.name)

    @cached_property
    def batches(self) -> list[Batch]:
        """Newest first."""
        return [self._batch(source, self.published.get(source.key)) for source in self.sources]

    @property
    def gone(self) -> list[str]:
        """The batches that have labels and no file."""
        return sorted(self.published.keys() - {source.key for source in self.sources})

    def only(self, keys: Collection[str]) -> list[Batch]:
        """Looks at no other file's bytes or labels."""
        cascade = self.cascade
        sources = reading.sources(cascade, [file for file in reading.sample_files(cascade) if file.key in keys])
        with cascade.store.read() as db:
            published = [labellings.current(db, cascade.name, source.key).get(source.key) for source in sources]
        return [self._batch(source, labelling) for source, labelling in zip(sources, published, strict=True)]

    def due(self, every: bool = False) -> list[Batch]:
        """The out-of-date batches that `rejudge_last` lets through."""
        recent = self.cascade.workload.rejudge_last
        return [
            batch
            for age, batch in enumerate(self.batches)
            if batch.why and (every or recent is None or age < recent or not batch.is_rejudging)
        ]

    def _batch(self, source: Source, labelling: Row | None) -> Batch:
        era = self._era(self._era_number(source, labelling))
        decision = era.decision
        goal = source.fingerprint
        if decision:
            goal = fingerprint(LOGIC, source.fingerprint, decision.setup.fingerprint, decision.gate)
        return Batch(source, labelling, era, self._why(source, labelling, era, goal), goal)

    def _why(self, source: Source, labelling: Row | None, era: Era, goal: str) -> str | None:
        if not labelling:
            return "it is new"
        if labelling.revision_fingerprint != source.fingerprint:
            return "its file changed" if labelling.file_digest != source.digest else "its columns are read differently"
        if not (new := era.decision):
            return era.why
        if labelling.fingerprint != goal:
            old = self._decision(labelling.threshold_id)
            moved = f"tau moved from {old.gate.tau:g} to {new.gate.tau:g}"
            return difference(old.setup, new.setup) or (moved if old.gate.tau != new.gate.tau else "its gate changed")
        again = labelling.summary["passing"] or (
            is_retried(self.cascade, labelling) and labelling.summary["unresolved"]
        )
        return f"{again:,} of its items are to be asked again" if again else None

    def _era_number(self, source: Source, labelling: Row | None) -> int:
        if not self._tripped:
            return 0
        if source.revision and source.revision.id in self._tripped:
            return 2 * self._tripped.index(source.revision.id) + 1
        if labelling and labelling.revision_fingerprint == source.fingerprint:
            return self._decision(labelling.threshold_id).era
        return 2 * len(self._tripped)

    @cached_property
    def _sources_by_era(self) -> dict[int, list[Source]]:
        found: dict[int, list[Source]] = {}
        for source in self.sources:
            labelling = self.published.get(source.key) if self._tripped else None
            found.setdefault(self._era_number(source, labelling), []).append(source)
        return found

    def _era(self, number: int) -> Era:
        if number not in self._eras:
            self._eras[number] = Era(self.cascade, number, lambda: self._sources_by_era.get(number, []))
        return self._eras[number]

    def _decision(self, decision_id: int) -> Decision:
        if decision_id not in self._decisions:
            with self.cascade.store.read() as db:
                self._decisions[decision_id] = decisions.get(db, decision_id)
        return self._decisions[decision_id]


def is_retried(cascade: Cascade, labelling: Row) -> bool:
    """Whether the user has asked, since these labels were published, that their failures be tried again."""
    return bool(labelling.summary["unresolved"] and labelling.published_at < cascade.retry_before)
