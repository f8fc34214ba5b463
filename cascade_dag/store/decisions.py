"""Each choice of tau with its evidence, and the audits that can withdraw it."""

import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from cascade_dag.core.gate import Gate
from cascade_dag.core.setup import Setup
from cascade_dag.store.database import Db, Row, upsert
from cascade_dag.store.schema import audits, revisions, thresholds


@dataclass(frozen=True)
class Decision:
    id: int
    era: int
    fingerprint: str
    rule: str
    gate: Gate
    setup: Setup
    evidence: dict[str, Any]
    run_id: str | None
    created_at: float


def _decision(row: Row) -> Decision:
    gate = Gate(row.tau, row.evidence["slices"])
    setup = Setup.from_json(row.setup)
    return Decision(row.id, row.era, row.fingerprint, row.rule, gate, setup, row.evidence, row.run_id, row.created_at)


def get(db: Db, decision_id: int) -> Decision:
    return _decision(db.execute(sa.select(thresholds).where(thresholds.c.id == decision_id)).one())


def history(db: Db, workload: str, limit: int | None = None) -> list[Decision]:
    """Newest first."""
    query = sa.select(thresholds).where(thresholds.c.workload == workload).order_by(thresholds.c.id.desc())
    return [_decision(row) for row in db.execute(query.limit(limit))]


def latest(db: Db, workload: str, era: int) -> Decision | None:
    query = sa.select(thresholds).filter_by(workload=workload, era=era).order_by(thresholds.c.id.desc())
    return _decision(row) if (row := db.execute(query.limit(1)).first()) else None


def add(
    db: Db, workload: str, era: int, fingerprint: str, setup: Setup, evidence: dict[str, Any], run_id: str | None
) -> Decision:
    chosen = {"rule": evidence["rule"], "tau": evidence["tau"], "setup": setup.to_json(), "evidence": evidence}
    made = {"workload": workload, "era": era, "fingerprint": fingerprint, "run_id": run_id, "created_at": time.time()}
    return _decision(db.execute(sa.insert(thresholds).values(**chosen, **made).returning(thresholds)).one())


def audits_of(db: Db, workload: str, series: str) -> dict[int, Row]:
    """By revision, oldest first."""
    query = sa.select(audits, revisions.c.batch).where(audits.c.workload == workload, audits.c.series == series)
    query = query.join(revisions, revisions.c.id == audits.c.revision_id).order_by(audits.c.id)
    return {row.revision_id: row for row in db.execute(query)}


def add_audit(db: Db, workload: str, series: str, revision_id: int, counts: tuple[int, int], tripped: bool) -> None:
    found = {"audited": counts[0], "disagreed": counts[1], "tripped": tripped, "created_at": time.time()}
    key = {"workload": workload, "series": series, "revision_id": revision_id}
    db.execute(upsert(db.dialect.name, audits).on_conflict_do_nothing(), key | found)


def withdrawals(db: Db, workload: str) -> list[int]:
    """The revisions that have tripped an audit, in order."""
    trips = sa.select(audits.c.revision_id).where(audits.c.workload == workload, audits.c.tripped)
    return list(dict.fromkeys(db.scalars(trips.order_by(audits.c.id))))
