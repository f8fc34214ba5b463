"""Each judge's answers to the samples of a revision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from cascade_dag.core.gate import Gate
from cascade_dag.store.database import Db, Row, Store, insert_new, upsert
from cascade_dag.store.schema import answer_sets, answers, contents, samples

PAGE_ROWS = 1024
PAGE_BYTES = 8_000_000

first = answers.alias("first_answers")
upstream = answers.alias("upstream_answers")


def set_id(db: Db, revision_id: int, fingerprint: str) -> int | None:
    query = sa.select(answer_sets.c.id).filter_by(revision_id=revision_id, fingerprint=fingerprint)
    found: int | None = db.scalar(query)
    return found


def open_set(db: Db, revision_id: int, fingerprint: str) -> int:
    if (found := set_id(db, revision_id, fingerprint)) is not None:
        return found
    db.execute(
        upsert(db.dialect.name, answer_sets).on_conflict_do_nothing(),
        {"revision_id": revision_id, "fingerprint": fingerprint, "unreported_usd": 0.0},
    )
    return open_set(db, revision_id, fingerprint)


def add_spend(db: Db, set_id: int, usd: float) -> None:
    added = answer_sets.c.unreported_usd + usd
    db.execute(sa.update(answer_sets).where(answer_sets.c.id == set_id).values(unreported_usd=added))


def report_spend(db: Db, *set_ids: int | None) -> float:
    chosen = answer_sets.c.id.in_([set_id for set_id in set_ids if set_id])
    usd: float = sum(db.scalars(sa.select(answer_sets.c.unreported_usd).where(chosen)))
    db.execute(sa.update(answer_sets).where(chosen).values(unreported_usd=0.0))
    return usd


def tau_of(gate: Gate) -> sa.ColumnElement[float]:
    tau = sa.literal(gate.tau, sa.Double)
    return sa.case(dict(gate.slices), value=samples.c.slice, else_=tau) if gate.slices else tau


def accepted(gate: Gate) -> sa.ColumnElement[bool]:
    return sa.func.coalesce(first.c.q, -1.0) >= tau_of(gate)


def beside(answers: sa.FromClause, set_id: int | sa.ColumnElement[Any] | None) -> sa.ColumnElement[bool]:
    """Joins a set of answers to their samples."""
    # No set is set 0, which is empty. For IS NULL, SQLite would scan the table once for each sample.
    return sa.and_(answers.c.set_id == (0 if set_id is None else set_id), answers.c.position == samples.c.position)


class Totals(NamedTuple):
    rows: int
    answered: int
    failed: int
    passing: int  # failures that may not happen again
    verdicts: int


@dataclass(frozen=True)
class Selection:
    """The samples of a revision that one judge must answer: all, or those on one side of a gate."""

    revision_id: int
    set_id: int  # 0 for none
    gate: Gate | None = None
    first_set_id: int | None = None
    side: bool = False  # True for the accepted side

    def select(self, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
        source = samples.outerjoin(answers, beside(answers, self.set_id))
        query = sa.select(*columns).where(samples.c.revision_id == self.revision_id)
        if self.gate:
            source = source.outerjoin(first, beside(first, self.first_set_id))
            query = query.where(accepted(self.gate) if self.side else ~accepted(self.gate))
        return query.select_from(source)

    def totals(self, db: Db) -> Totals:
        count, c = sa.func.count, answers.c
        passing = count(c.error).filter(c.passing)
        verdicts = sa.func.coalesce(sa.func.sum(c.verdict_count), 0)
        return Totals(*db.execute(self.select(count(), count(c.position), count(c.error), passing, verdicts)).one())

    def unanswered(self, store: Store, *where: sa.ColumnElement[bool]) -> Iterator[tuple[int, str, bytes]]:
        """Position, id and content, a page at a time, so that no snapshot is held while calls are made."""
        body = sa.select(contents.c.body).where(contents.c.digest == samples.c.content).scalar_subquery()
        query = (
            self.select(samples.c.position, samples.c.sample_id, body)
            .where(answers.c.position.is_(None), samples.c.position > sa.bindparam("after"), *where)
            .order_by(samples.c.position)
            .limit(PAGE_ROWS)
        )
        after = -1
        while True:
            page, size = [], 0
            with store.read() as db, db.execute(query, {"after": after}) as rows:
                for after, sample_id, text in rows:
                    page.append((after, sample_id, text.encode()))
                    if (size := size + len(text)) > PAGE_BYTES:
                        break
            yield from page
            if len(page) < PAGE_ROWS and size <= PAGE_BYTES:
                return


def save(db: Db, rows: Sequence[tuple[Any, ...]]) -> None:
    insert_new(db, answers, rows)


def forget_failures(db: Db, set_id: int) -> None:
    """Published labels keep their own copy."""
    db.execute(sa.delete(answers).where(answers.c.set_id == set_id, answers.c.error.is_not(None)))


def commonest_error(db: Db, set_id: int) -> str | None:
    errors = sa.select(answers.c.error).where(answers.c.set_id == set_id, answers.c.error.is_not(None))
    error: str | None = db.scalar(errors.group_by(answers.c.error).order_by(sa.func.count().desc()).limit(1))
    return error


def both(
    revision_id: int, first_set_id: int | None, upstream_set_id: int | None, *columns: Any
) -> sa.Select[*tuple[Any, ...]]:
    """Selects from each sample with its two answers, `first` and `upstream`."""
    source = samples.outerjoin(first, beside(first, first_set_id)).outerjoin(
        upstream, beside(upstream, upstream_set_id)
    )
    return sa.select(*columns).select_from(source).where(samples.c.revision_id == revision_id)


def side_by_side(db: Db, revision_id: int, first_set_id: int | None, upstream_set_id: int | None) -> Sequence[Row]:
    s = samples.c
    columns = (
        *(s.sample_id.label("id"), s.content, s.gold, s.group_name.label("group"), s.slice),
        *(first.c.label.label("jev"), first.c.q, first.c.detail, first.c.cost.label("jev_cost")),
        *(upstream.c.label.label("upstream"), upstream.c.cost.label("upstream_cost")),
    )
    return db.execute(both(revision_id, first_set_id, upstream_set_id, *columns).order_by(s.position)).all()


def lottery(db: Db, among: Selection, share: float, cap: int, ticket: str) -> list[int]:
    """Positions of a random `share` of the samples, each content once: those whose digests fall in a window.

    The digest `ticket` places the window, so a rerun picks the same and another ticket picks others.
    """
    start = int(ticket[:8], 16) * (1 - share)
    low, high = (f"{min(int(end), 16**8 - 1):08x}" for end in (start, start + share * 16**8))
    query = among.select(sa.func.min(samples.c.position)).where(samples.c.content.between(low, high))
    return list(db.scalars(query.group_by(samples.c.content).order_by(samples.c.content).limit(cap)))
