"""Every tau that a workload has had, and what the standing audit found."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from cascade_dag.outputs.times import stamp
from cascade_dag.store import decisions, labellings
from cascade_dag.store.database import Db, Row
from cascade_dag.store.decisions import Decision
from cascade_dag.store.schema import audits, revisions

MOST_ROWS = 50


def thresholds(db: Db, workload: str) -> list[dict[str, Any]]:
    """Newest first."""
    labelled: dict[int, list[Row]] = defaultdict(list)
    for row in labellings.history(db, workload):
        labelled[row.threshold_id].append(row)
    return [_threshold(decision, labelled[decision.id]) for decision in decisions.history(db, workload, MOST_ROWS)]


def _threshold(decision: Decision, published: list[Row]) -> dict[str, Any]:
    newest = {row.batch: row for row in published}.values()  # a retry publishes a batch again
    rows, escalated = (sum(row.summary[name] for row in newest) for name in ("rows", "escalated"))
    rejudged = [row for row in published if row.changes]
    return {
        "chosen_at": stamp(decision.created_at),
        "models": {role: asker.model for role, asker in decision.setup.askers.items()},
        "basis": decision.setup.basis,
        "rule": decision.rule,
        "tau": decision.gate.tau,
        "per_slice": bool(decision.gate.slices),
        "labelled": decision.evidence["labelled"],
        "labels": rows,
        "escalated": escalated / rows if rows else None,
        "flipped": sum(count for row in rejudged for _, _, count in row.changes["flips"]) if rejudged else None,
    }


def audit(db: Db, workload: str, decision: Decision) -> dict[str, Any] | None:
    """The totals are for the tau in force. The batches, newest first, go back through earlier ones."""
    query = sa.select(audits, revisions.c.batch).join(revisions, revisions.c.id == audits.c.revision_id)
    recent = db.execute(query.where(audits.c.workload == workload).order_by(audits.c.id.desc()).limit(MOST_ROWS)).all()
    if not recent:
        return None
    series = decision.evidence["series"]
    standing = decisions.audits_of(db, workload, series).values()
    return {
        "audited": sum(row.audited for row in standing),
        "disagreed": sum(row.disagreed for row in standing),
        "baseline": dict(zip(("accepted", "disagreed"), decision.evidence["baseline"], strict=True)),
        "withdrawals": len(decisions.withdrawals(db, workload)),
        "batches": [
            {name: getattr(row, name) for name in ("batch", "audited", "disagreed", "tripped")}
            | {"at": stamp(row.created_at), "this_tau": row.series == series}
            for row in recent
        ],
    }
