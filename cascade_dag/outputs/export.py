"""Labels as rows, with human labels in place of the cascade's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
import sqlalchemy as sa

from cascade_dag.errors import InputError
from cascade_dag.outputs.times import stamp
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.freshness import Survey
from cascade_dag.store import answers, labellings
from cascade_dag.store.answers import first, upstream
from cascade_dag.store.database import Db, stream
from cascade_dag.store.labellings import Merge
from cascade_dag.store.schema import contents, human_labels, labels, samples

Chunk = Sequence[tuple[Any, ...]]

COLUMNS: dict[str, type] = {
    **{"id": str, "batch": str, "label": str, "source": str, "q": float, "tau": float},
    **dict.fromkeys(("jev_model", "upstream_model", "cascade_label", "jev_label", "reason"), str),
    **dict.fromkeys(("gold", "group", "slice", "basis", "labelled_at"), str),
}
DETAILS: dict[str, dict[str, type]] = {
    "score": {"score": float},
    "best_of_n": {"ranking": str, "scores": str},
    "progress": {"scores": str, "voc": float},
}
DENSE_COLUMNS: dict[str, type] = {
    "id": str,
    "batch": str,
    "step": int,
    "score": float,
    "reward": float,
    "source": str,
    "basis": str,
}


@dataclass(frozen=True)
class Part:
    """One batch's rows. `labels` is their table, or for unfinished work the query that would fill it."""

    batch: str
    revision_id: int
    first_set_id: int | None
    upstream_set_id: int | None
    labels: sa.Subquery
    question: str
    constants: dict[str, Any]


@dataclass(frozen=True)
class Export:
    cascade: Cascade
    as_of: float | None = None
    batch: str | None = None
    content: bool = False
    partial: bool = False  # also what is finished of batches that have no labels yet

    @cached_property
    def details(self) -> dict[str, type]:
        return DETAILS.get(self.cascade.rubric.kind, {})

    @property
    def columns(self) -> dict[str, type]:
        return (
            COLUMNS
            | ({"content": str} if self.content else {})
            | ({"partial": bool} if self.partial else {})
            | self.details
        )

    def chunks(self) -> Iterator[Chunk]:
        unfinished = self._unfinished() if self.partial else []
        with self.cascade.store.read() as db:
            parts = self._published(db) + unfinished
            if not parts:
                raise InputError(self._why_empty(db))
            for part in parts:
                for rows in stream(db, self._query(part), 500 if self.content else 5000):
                    yield (
                        [(*row[:-1], *self._unpack(row[-1])) for row in rows]
                        if self.details
                        else list(map(tuple, rows))
                    )

    def dense_chunks(self) -> Iterator[Chunk]:
        """One row per step of each trajectory. A step's reward is what it adds to the score."""
        if self.cascade.rubric.kind != "progress":
            raise InputError(f"--dense is for the kind progress, and {self.cascade.name} is {self.cascade.rubric.kind}")
        for chunk in self.chunks():
            steps = []
            for row in (dict(zip(self.columns, row, strict=True)) for row in chunk):
                scores = orjson.loads(row["scores"] or "[]")
                for step, (before, score) in enumerate(zip([0.0, *scores], scores, strict=False), 1):
                    steps.append(
                        (row["id"], row["batch"], step, score, round(score - before, 9), row["source"], row["basis"])
                    )
            yield steps

    def _why_empty(self, db: Db) -> str:
        name, history = self.cascade.name, labellings.history(db, self.cascade.name)
        if not history:
            return f"{name} has no labels: run `cascade run`, or pass --partial"
        if self.as_of:
            return f"{name} had no such labels then; its first are from {stamp(history[0].published_at)}"
        return f"{name} has no such labels; its batches include {', '.join(list(labellings.current(db, name))[:10])}"

    def _published(self, db: Db) -> list[Part]:
        parts = []
        for row in labellings.current(db, self.cascade.name, self.batch, self.as_of).values():
            table = sa.select(labels).where(labels.c.labelling_id == row.id).subquery()
            constants = {"jev_model": row.jev_model, "upstream_model": row.upstream_model, "basis": row.basis}
            constants |= {"labelled_at": stamp(row.published_at), "partial": False}
            parts.append(
                Part(row.batch, row.revision_id, row.first_set_id, row.upstream_set_id, table, row.question, constants)
            )
        return parts

    def _unfinished(self) -> list[Part]:
        parts = []
        for batch in Survey(self.cascade).batches:
            revision, decision = batch.source.revision, batch.decision
            if batch.labelling or not revision or not decision or self.batch not in (None, batch.key):
                continue
            setup, gate = decision.setup, decision.gate
            with self.cascade.store.read() as db:
                first_set = None if gate.escalates_all else answers.set_id(db, revision.id, setup.first_fingerprint)
                upstream_set = answers.set_id(db, revision.id, setup.upstream_fingerprint(gate))
            merge = Merge(revision.id, first_set, upstream_set, gate)
            table = (
                merge.select(*merge.columns())
                .where(answers.accepted(gate) | upstream.c.position.is_not(None))
                .subquery()
            )
            constants = {f"{role}_model": asker.model for role, asker in setup.askers.items()}
            constants |= {"basis": setup.basis, "labelled_at": None, "partial": True}  # type: ignore[dict-item]
            parts.append(Part(batch.key, revision.id, first_set, upstream_set, table, setup.rubric.meaning, constants))
        return parts

    def _query(self, part: Part) -> sa.Select[*tuple[Any, ...]]:
        given, people = part.labels.c, human_labels.c
        same_question = (
            people.workload == self.cascade.name,
            people.question == part.question,
            people.content == samples.c.content,
        )
        source = part.labels.join(
            samples, sa.and_(samples.c.revision_id == part.revision_id, samples.c.position == given.position)
        )
        source = source.outerjoin(
            human_labels, sa.and_(*same_question, labellings.standing(human_labels, people.created_at, self.as_of))
        )
        values: dict[str, Any] = {
            **{name: sa.literal(value) for name, value in {**part.constants, "batch": part.batch}.items()},
            **{name: given[name] for name in ("q", "tau", "jev_label", "reason")},
            "id": samples.c.sample_id,
            "label": sa.func.coalesce(people.label, given.label),
            "source": sa.case((people.label.is_not(None), "human"), else_=given.source),
            "cascade_label": given.label,
            "gold": samples.c.gold,
            "group": samples.c.group_name,
            "slice": samples.c.slice,
            "content": sa.select(contents.c.body).where(contents.c.digest == samples.c.content).scalar_subquery(),
        }
        selected = [values[name] for name in self.columns if name not in self.details]
        if self.details:
            source = source.outerjoin(first, answers.beside(first, part.first_set_id))
            source = source.outerjoin(upstream, answers.beside(upstream, part.upstream_set_id))
            selected.append(
                sa.case((given.source == "jev", first.c.detail), (given.source == "upstream", upstream.c.detail))
            )
        return sa.select(*selected).select_from(source).order_by(given.position)

    def _unpack(self, detail: str | None) -> Iterator[Any]:
        found = orjson.loads(detail or "{}")
        for name in self.details:
            yield orjson.dumps(value).decode() if isinstance(value := found.get(name), list) else value
