"""Each choice of tau with its evidence, and the audits that can withdraw it."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from cascade_dag.core.gate import Gate
from cascade_dag.core.setup import Setup
from cascade_dag.store.database import Db, Row, upsert
from cascade_dag.store.schema import audits, thresholds


@dataclass(frozen=True)
class Decision:
    id: int
    fingerprint: str
    rule: str
    gate: Gate
    setup: Setup
    evidence: dict[str, Any]
    run_id: str | None
    created_at: float


class Withdrawals(NamedTuple):
    generation: int  # how many times an audit has withdrawn tau
    since_revision: int  # the batch that tripped the last one


def _decision(row: Row) -> Decision:
    gate = Gate(row.tau, row.evidence["slices"])
    setup = Setup.from_json(row.setup)
    return Decision(row.id, row.fingerprint, row.rule, gate, setup, row.evidence, row.run_id, row.created_at)


def get(db: Db, decision_id: int) -> Decision:
    return _decision(db.execute(sa.select(thresholds).where(thresholds.c.id == decision_id)).one())


def history(db: Db, workload: str, limit: int | None = None) -> list[Decision]:
    """Newest first."""
    query = sa.select(thresholds).where(thresholds.c.workload == workload).order_by(thresholds.c.id.desc())
    return [_decision(row) for row in db.execute(query.limit(limit))]


def latest(db: Db, workload: str) -> Decision | None:
    return next(iter(history(db, workload, 1)), None)


def add(
    db: Db, workload: str, fingerprint: str, setup: Setup, evidence: dict[str, Any], run_id: str | None
) -> Decision:
    chosen = {"rule": evidence["rule"], "tau": evidence["tau"], "setup": setup.to_json(), "evidence": evidence}
    made = {"workload": workload, "fingerprint": fingerprint, "run_id": run_id, "created_at": time.time()}
    return _decision(db.execute(sa.insert(thresholds).values(**chosen, **made).returning(thresholds)).one())


def audits_of(db: Db, workload: str, series: str) -> dict[int, Row]:
    """By revision, oldest first."""
    query = sa.select(audits).filter_by(workload=workload, series=series).order_by(audits.c.id)
    return {row.revision_id: row for row in db.execute(query)}


def add_audit(db: Db, workload: str, series: str, revision_id: int, counts: tuple[int, int], tripped: bool) -> None:
    found = {"audited": counts[0], "disagreed": counts[1], "tripped": tripped, "created_at": time.time()}
    key = {"workload": workload, "series": series, "revision_id": revision_id}
    db.execute(upsert(db, audits).on_conflict_do_nothing(), key | found)


def withdrawals(db: Db, workload: str) -> Withdrawals:
    trips = sa.select(sa.func.min(audits.c.revision_id)).where(audits.c.workload == workload, audits.c.tripped)
    revisions = db.scalars(trips.group_by(audits.c.series).order_by(sa.func.min(audits.c.id))).all()
    return Withdrawals(len(revisions), revisions[-1] if revisions else 0)
