"""What is out of date, and why. `plan`, `run`, the assets, the sensor and the schedule all ask here."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from cascade_dag.core.digests import fingerprint
from cascade_dag.core.setup import Setup
from cascade_dag.errors import InputError
from cascade_dag.pipeline import reading
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.reading import Source
from cascade_dag.store import decisions, human, labellings, revisions
from cascade_dag.store.database import Row
from cascade_dag.store.decisions import Decision

LOGIC = 1  # raise it when the same verdicts would give other labels or another tau
REGROWTH = 4  # a split that was small for want of samples is drawn again at this many times the volume


def labels_fingerprint(source: Source, decision: Decision) -> str:
    return fingerprint(LOGIC, source.fingerprint, decision.setup.fingerprint, decision.gate)


@dataclass(frozen=True)
class Batch:
    source: Source
    labelling: Row | None
    decision: Decision | None  # that its labels should follow, once there is one
    why: str | None  # it is out of date
    goal: str  # changes whenever trying again could go differently

    @property
    def key(self) -> str:
        return self.source.key

    @property
    def is_rejudging(self) -> bool:
        """Its samples have labels already."""
        return bool(self.labelling and self.labelling.revision_fingerprint == self.source.fingerprint)


class Survey:
    """One look at a workload. Nothing is read until it is asked for, and then only once."""

    def __init__(self, cascade: Cascade) -> None:
        self.cascade = cascade
        self.settings = cascade.workload.threshold
        with cascade.store.read() as db:
            self.latest = decisions.latest(db, cascade.name)
            withdrawals = decisions.withdrawals(db, cascade.name)
            self._newest_human_label = human.newest_id(db, cascade.name, cascade.rubric.meaning)
        certified = self.settings.rule == "certified"
        self.generation, self._since_revision = withdrawals if certified else (0, 0)

    # The split

    @cached_property
    def sources(self) -> list[Source]:
        return reading.sources(self.cascade, reading.sample_files(self.cascade))

    @cached_property
    def labelled(self) -> list[Source]:
        return reading.labelled_sources(self.cascade)

    @property
    def pool(self) -> list[Row]:
        """The revisions that a split is drawn from: after a withdrawal, the traffic that caused it."""
        read = sorted((source.revision for source in self.sources if source.revision), key=lambda row: row.batch)
        return [revision for revision in read if revision.id >= self._since_revision] or read

    @property
    def draw_name(self) -> str:
        return f"~draw/{fingerprint(self.cascade.workload.layout, self.settings.split_size, self.generation)}"

    @cached_property
    def draw(self) -> Row | None:
        """The frozen random part of the split, unless it has to be drawn."""
        with self.cascade.store.read() as db:
            draws = list(revisions.whole(db, self.cascade.name, [self.draw_name]).values())
        if not draws or draws[-1].row_count >= self.settings.split_size:
            return draws[-1] if draws else None
        volume = sum(revision.row_count for revision in self.pool)
        return None if volume and volume >= REGROWTH * sum(draws[-1].pool.values()) else draws[-1]

    @cached_property
    def split_fingerprint(self) -> str | None:
        drawn = self.settings.rule == "certified"
        if drawn and not self.draw:
            return None
        draw = self.draw.id if drawn and self.draw else None
        return fingerprint(draw, [source.fingerprint for source in self.labelled])

    # The threshold

    @cached_property
    def terms(self) -> str:
        setup = self.cascade.setup
        return fingerprint(LOGIC, setup and setup.fingerprint, self.settings.model_dump())

    @cached_property
    def threshold_fingerprint(self) -> str:
        reviewed = self._newest_human_label if self.settings.rule == "certified" else None
        return fingerprint(self.terms, self.generation, self.split_fingerprint, reviewed)

    @property
    def decision(self) -> Decision | None:
        """The threshold in force, unless it is out of date."""
        if not self.latest or self._labelled_trouble:
            return None
        return self.latest if self.latest.fingerprint == self.threshold_fingerprint else None

    @cached_property
    def _labelled_trouble(self) -> str | None:
        """A missing labelled file must not keep anyone from the labels that are there."""
        try:
            _ = self.labelled
        except InputError as error:
            return str(error)
        return None

    @property
    def threshold_why(self) -> str | None:
        latest, setup = self.latest, self.cascade.setup
        if self.decision:
            return None
        if self._labelled_trouble:
            return self._labelled_trouble
        if not latest or not setup:
            return "tau has not been chosen yet" if setup else "the model versions are not known yet"
        if latest.evidence["terms"] != self.terms:
            return _difference(latest.setup, setup) or "the threshold settings changed"
        if latest.evidence["generation"] != self.generation:
            return "the audit withdrew tau"
        if latest.evidence["split"] != self.split_fingerprint:
            return "the labelled set changed" if self.split_fingerprint else "the split has to be drawn again"
        return "there are new human labels"

    # Batches

    @cached_property
    def published(self) -> dict[str, Row]:
        with self.cascade.store.read() as db:
            return labellings.current(db, self.cascade.name)

    @cached_property
    def batches(self) -> list[Batch]:
        """Newest first."""
        return [self._batch(source, self.published.get(source.key)) for source in self.sources]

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
        decision = self.decision
        same_samples = labelling and labelling.revision_fingerprint == source.fingerprint
        if labelling and same_samples:
            earlier = self._decision_by_id(labelling.threshold_id)
            # A withdrawal is about later traffic. The earlier tau still speaks for the batches it labelled.
            if earlier.evidence["terms"] == self.terms and earlier.evidence["generation"] < self.generation:
                decision = earlier
        goal = labels_fingerprint(source, decision) if decision else source.fingerprint
        if not labelling:
            why: str | None = "it is new"
        elif not same_samples:
            why = "its file changed" if labelling.file_digest != source.digest else "its columns are read differently"
        elif not decision:
            why = self.threshold_why
        elif labelling.fingerprint != goal:
            moved = f"tau moved from {earlier.gate.tau:g} to {decision.gate.tau:g}"
            why = _difference(earlier.setup, decision.setup) or (
                moved if earlier.gate.tau != decision.gate.tau else "its gate changed"
            )
        elif retried := labelling.summary["unresolved" if self.cascade.retry_failures else "passing"]:
            why = f"{retried:,} of its items are to be asked again"
        else:
            why = None
        return Batch(source, labelling, decision, why, goal)

    @cached_property
    def _decisions(self) -> dict[int, Decision]:
        return {self.latest.id: self.latest} if self.latest else {}

    def _decision_by_id(self, decision_id: int) -> Decision:
        if decision_id not in self._decisions:
            with self.cascade.store.read() as db:
                self._decisions[decision_id] = decisions.get(db, decision_id)
        return self._decisions[decision_id]


def _difference(old: Setup, new: Setup) -> str | None:
    if old.rubric != new.rubric:
        return "the question changed"
    for role, asker in new.askers.items():
        if old.askers[role].model != asker.model:
            return f"{role} moved from {old.askers[role].model} to {asker.model}"
        if old.askers[role].digest != asker.digest:
            return f"the settings of judge {role} changed"
    return None
