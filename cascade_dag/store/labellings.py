"""Published labels. A labelling is written whole in one transaction, and later ones stand beside it."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from cascade_dag.core.gate import Gate
from cascade_dag.store import answers
from cascade_dag.store.answers import first, upstream
from cascade_dag.store.database import Db, Row
from cascade_dag.store.schema import human_labels, labellings, labels, revisions, samples

_WITH_FILE = sa.select(
    labellings, revisions.c.file, revisions.c.file_digest, revisions.c.fingerprint.label("revision_fingerprint")
).join(revisions, revisions.c.id == labellings.c.revision_id)


@dataclass(frozen=True)
class Merge:
    """Two sets of answers and the gate between them."""

    revision_id: int
    first_set_id: int | None
    upstream_set_id: int | None
    gate: Gate

    def select(self, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
        return answers.both(self.revision_id, self.first_set_id, self.upstream_set_id, *columns)

    def columns(self) -> list[sa.ColumnElement[Any]]:
        """As in the table of labels, after its first."""
        accepted = answers.accepted(self.gate)
        source = sa.case((accepted, "jev"), (upstream.c.label.is_not(None), "upstream"), else_="unresolved")
        return [
            samples.c.position,
            sa.case((accepted, first.c.label), else_=upstream.c.label).label("label"),
            source.label("source"),
            first.c.q,
            answers.tau_of(self.gate).label("tau"),
            first.c.label.label("jev_label"),
            sa.case((~accepted, sa.func.coalesce(upstream.c.error, first.c.error))).label("reason"),
        ]

    def summary(self, db: Db) -> dict[str, Any]:
        count, escalated = sa.func.count, ~answers.accepted(self.gate)
        figures = {
            "rows": count(),
            "escalated": count().filter(escalated),
            "unresolved": count().filter(escalated, upstream.c.label.is_(None)),
            "passing": count().filter(escalated, first.c.passing | upstream.c.passing),
            "jev_usd": sa.func.coalesce(sa.func.sum(first.c.cost), 0.0),
            "upstream_usd": sa.func.coalesce(sa.func.sum(upstream.c.cost).filter(escalated), 0.0),
            "mean_q": sa.func.avg(first.c.q),
        }
        return dict(zip(figures, db.execute(self.select(*figures.values())).one(), strict=True))


def in_force(at: float | None = None) -> sa.ColumnElement[bool]:
    return standing(labellings, labellings.c.published_at, at)


def standing(table: sa.Table, since: sa.Column[float], at: float | None) -> sa.ColumnElement[bool]:
    """Rows of a history that stood at a time, or stand now."""
    if at is None:
        return table.c.replaced_at.is_(None)
    return sa.and_(since <= at, sa.or_(table.c.replaced_at.is_(None), table.c.replaced_at > at))


def current(db: Db, workload: str, batch: str | None = None, at: float | None = None) -> dict[str, Row]:
    query = _WITH_FILE.where(labellings.c.workload == workload, in_force(at)).order_by(labellings.c.batch)
    return {row.batch: row for row in db.execute(query.where(labellings.c.batch == batch) if batch else query)}


def history(db: Db, workload: str) -> Sequence[Row]:
    """Oldest first."""
    return db.execute(_WITH_FILE.where(labellings.c.workload == workload).order_by(labellings.c.id)).all()


def publish(db: Db, merge: Merge, earlier: Row | None, **provenance: Any) -> None:
    sets = {"first_set_id": merge.first_set_id, "upstream_set_id": merge.upstream_set_id}
    row = {**provenance, **sets, "revision_id": merge.revision_id, "published_at": 0.0}
    new_id = db.execute(sa.insert(labellings).returning(labellings.c.id), row).scalar_one()
    db.execute(sa.insert(labels).from_select(labels.columns.keys(), merge.select(sa.literal(new_id), *merge.columns())))
    changes = earlier and {"previous": earlier.id, "flips": _flips(db, earlier, new_id, merge.revision_id)}
    now = time.time()  # taken last, so that "as of" is as near the commit as can be
    db.execute(sa.update(labellings).where(labellings.c.id == new_id).values(published_at=now, changes=changes))
    if earlier:
        retire(db, earlier.id, now)


def retire(db: Db, labelling_id: int, now: float) -> None:
    db.execute(sa.update(labellings).where(labellings.c.id == labelling_id).values(replaced_at=now))


def flipped(old_id: int, old_revision: int, new_id: int, new_revision: int) -> sa.Select[*tuple[Any, ...]]:
    """The samples of two labellings that have one id and two labels."""
    old, new = labels.alias("old"), labels.alias("new")
    old_sample, new_sample = samples.alias("old_sample"), samples.alias("new_sample")
    source = new.join(
        new_sample, sa.and_(new_sample.c.revision_id == new_revision, new_sample.c.position == new.c.position)
    )
    position = new.c.position
    if old_revision != new_revision:
        same_id = sa.and_(old_sample.c.revision_id == old_revision, old_sample.c.sample_id == new_sample.c.sample_id)
        source, position = source.join(old_sample, same_id), old_sample.c.position
    source = source.join(old, sa.and_(old.c.labelling_id == old_id, old.c.position == position))
    columns = (old.c.label.label("old"), new.c.label.label("new"), old.c.q.label("old_q"), new.c.q.label("new_q"))
    query = sa.select(new_sample.c.sample_id.label("id"), *columns).select_from(source)
    return query.where(new.c.labelling_id == new_id, old.c.label.is_distinct_from(new.c.label))


def _flips(db: Db, earlier: Row, new_id: int, new_revision: int) -> list[tuple[Any, ...]]:
    flips = flipped(earlier.id, earlier.revision_id, new_id, new_revision).subquery()
    counts = sa.select(flips.c.old, flips.c.new, sa.func.count()).group_by(flips.c.old, flips.c.new)
    return [tuple(row) for row in db.execute(counts)]


def count(db: Db, labelling_id: int) -> int:
    return db.execute(sa.select(sa.func.count()).where(labels.c.labelling_id == labelling_id)).scalar_one()


def of_file(db: Db, workload: str, file_digest: str) -> Sequence[Row]:
    """The current labellings of any file with these bytes."""
    same = sa.select(revisions.c.batch).where(revisions.c.file_digest == file_digest)
    mine = (labellings.c.workload == workload, labellings.c.batch.in_(same), revisions.c.file_digest == file_digest)
    return db.execute(_WITH_FILE.where(*mine, in_force())).all()


def with_samples(labelling: Row, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
    """Selects from a labelling's labels and their samples, in the file's order."""
    sample = sa.and_(samples.c.revision_id == labelling.revision_id, samples.c.position == labels.c.position)
    query = sa.select(*columns).select_from(labels.join(samples, sample))
    return query.where(labels.c.labelling_id == labelling.id).order_by(labels.c.position)


def preview(db: Db, labelling: Row, rows: int = 8) -> Sequence[Row]:
    columns = (samples.c.sample_id.label("id"), labels.c.label, labels.c.source, labels.c.q)
    return db.execute(with_samples(labelling, *columns).limit(rows)).all()


def get(db: Db, labelling_id: int) -> Row:
    return db.execute(_WITH_FILE.where(labellings.c.id == labelling_id)).one()


def holding(db: Db, workload: str, sample_id: str) -> list[tuple[Row, int]]:
    """Every labelling that has a sample with this id, and its position there."""
    published = sa.select(labellings.c.revision_id).where(labellings.c.workload == workload)
    found = sa.select(samples.c.revision_id, samples.c.position).where(
        samples.c.revision_id.in_(published), samples.c.sample_id == sample_id
    )
    positions = dict(db.execute(found).all())
    rows = db.execute(
        _WITH_FILE.where(labellings.c.workload == workload, labellings.c.revision_id.in_(list(positions)))
    )
    return [(row, positions[row.revision_id]) for row in rows]


def unresolved(labelling: Row, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
    """Selects from a labelling's unresolved items that no person has labelled."""
    labelled = sa.select(human_labels.c.id).filter_by(
        workload=labelling.workload, question=labelling.question, content=samples.c.content
    )
    return with_samples(labelling, *columns).where(labels.c.source == "unresolved", ~labelled.exists())


def unresolved_reasons(db: Db, workload: str) -> Counter[str]:
    reasons: Counter[str] = Counter()
    for labelling in current(db, workload).values():
        if labelling.summary["unresolved"]:
            query = unresolved(labelling, labels.c.reason, sa.func.count()).order_by(None).group_by(labels.c.reason)
            reasons.update(dict(db.execute(query).all()))
    return reasons
