"""Everything that the report says, as JSON values. No call is made."""

import time
from typing import Any

import pandas as pd

from cascade_dag.errors import InputError
from cascade_dag.outputs.status import status
from cascade_dag.outputs.times import stamp
from cascade_dag.pipeline.calibration import held_out_frame
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.freshness import Survey
from cascade_dag.report import accuracy, confidence, history, kinds
from cascade_dag.report.label_rates import label_rates
from cascade_dag.report.parts import parts_of
from cascade_dag.report.published import Published
from cascade_dag.store import decisions, labellings
from cascade_dag.store.database import Db
from cascade_dag.store.decisions import Decision

COSTS = ("spent_usd", "spent_usd_by_purpose", "assumed_usd", "labels_usd", "upstream_only_usd")


def figures(cascade: Cascade) -> dict[str, Any]:
    if (decision := Survey(cascade).latest) is None:
        raise InputError(f"{cascade.name} has nothing to report yet: run `cascade run {cascade.name}`")
    standing, rubric = status(cascade), decision.setup.rubric
    split = held_out_frame(cascade, decision.evidence["sets"], rubric.meaning)
    with cascade.store.read() as db:
        everything = Published(db, list(labellings.current(db, cascade.name).values()))
        governed = _governed_by(db, decision, everything)
        evidence = _evidence(decision, split, governed)
        cost = {key: standing[key] for key in COSTS}
        if each := evidence["selection"] and evidence["selection"]["all_verified_usd_per_pool"]:
            cost["upstream_only_usd"] = each * everything.total("rows")
        return {
            "workload": cascade.name,
            "kind": rubric.kind,
            "instructions": rubric.instructions,
            "written_at": stamp(time.time()),
            "bases": sorted({decision.setup.basis, *(batch.basis for batch in everything.batches)}),
            "models": {role: asker.model for role, asker in decision.setup.askers.items()},
            "threshold": {
                **{key: decision.evidence[key] for key in ("rule", "tau", "slices", "tolerance", "risk", "promise")},
                "escalates_all": decision.gate.escalates_all,
                "chosen_on": decision.evidence["items"],
                "chosen_at": stamp(decision.created_at),
                "out_of_date": standing["threshold"]["out_of_date"],
            },
            "cost": cost,
            "labels": {
                "total": everything.total("rows"),
                "under_this_tau": governed.total("rows"),
                "batches": len(everything.batches),
                "batches_due": len(standing["batches"]["out_of_date"]),
                "escalated_share": standing["escalated_share"],
                "sources": everything.sources(cascade.name),
                "unresolved_reasons": standing["unresolved_reasons"],
            },
            "notes": standing["notes"],
            **evidence,
            "audit": history.audit(db, cascade.name, decision),
            "history": history.thresholds(db, cascade.name),
        }


def _governed_by(db: Db, decision: Decision, published: Published) -> Published:
    """The batches that this decision's judges and gate labelled. Its evidence says nothing of the others."""
    earlier = (decisions.get(db, key) for key in {batch.threshold_id for batch in published.batches})
    alike = {
        old.id for old in earlier if (old.setup.fingerprint, old.gate) == (decision.setup.fingerprint, decision.gate)
    }
    return Published(db, [batch for batch in published.batches if batch.threshold_id in alike])


def _evidence(decision: Decision, split: pd.DataFrame, published: Published) -> dict[str, Any]:
    gate, rubric = decision.gate, decision.setup.rubric
    parts = parts_of(decision, split, published)
    main = parts[0] if parts else None
    selection = next((part for part in parts if part.name == "selection"), None)
    is_pools = rubric.kind == "best_of_n"
    pairs = published.sample if split.empty and rubric.kind == "pairwise" else split
    return {
        "accuracy": [accuracy.summary(part, gate) for part in parts],
        "reviewed": accuracy.reviewed(split),
        "trade_off": main and accuracy.trade_off(main, gate),
        "calibration": main and confidence.calibration(main, decision.setup.held_out.rubric.labels, selection),
        "order_flip_rate": confidence.order_flip_rate(pairs),
        "mistakes": confidence.mistakes(published.db, main, gate) if main else [],
        "slices": accuracy.slices(decision, main, published),
        "rates": None if is_pools else label_rates(published, rubric.labels, parts, gate),
        "selection": kinds.selection(published, decision.setup) if is_pools else None,
        "progress": kinds.progress(published) if rubric.kind == "progress" else None,
        "score": kinds.score(published) if rubric.kind == "score" else None,
    }
