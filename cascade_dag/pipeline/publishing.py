"""Putting a batch's labels in force, and taking them out."""

import time
from typing import Any

from cascade_dag.errors import InputError
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.freshness import Batch, Survey, is_retried
from cascade_dag.store import answers, attempts, labellings
from cascade_dag.store.answers import Selection
from cascade_dag.store.database import Db, Row, lock
from cascade_dag.store.decisions import Decision
from cascade_dag.store.labellings import Merge


def publish(db: Db, cascade: Cascade, batch: Batch, decision: Decision, escalated: Selection) -> Row:
    """Labels that are in force already are left as they are."""
    setup = decision.setup
    lock(db, f"labels:{cascade.name}:{batch.key}")
    earlier = labellings.current(db, cascade.name, batch.key).get(batch.key)
    merge = Merge(escalated.revision_id, escalated.first_set_id, escalated.set_id, decision.gate)
    summary = merge.summary(db)
    same = earlier and earlier.fingerprint == batch.goal and _counts(earlier.summary) == _counts(summary)
    if not same or (earlier and is_retried(cascade, earlier)):
        summary["bought_usd"] = answers.report_spend(db, merge.first_set_id, merge.upstream_set_id)
        models = {f"{role}_model": setup.askers[role].model for role in ("jev", "upstream")}
        provenance = {"threshold_id": decision.id, "question": setup.rubric.meaning, "basis": setup.basis, **models}
        where = {"workload": cascade.name, "batch": batch.key, "fingerprint": batch.goal, "run_id": cascade.run_id}
        labellings.publish(db, merge, earlier, summary=summary, **provenance, **where)
    if not earlier:
        _retire_old_names(db, cascade, batch)
    if not summary["passing"]:
        attempts.clear(db, cascade.name, batch.key)
    return labellings.current(db, cascade.name, batch.key)[batch.key]


def retire(cascade: Cascade, key: str) -> None:
    survey = Survey(cascade)
    if key not in survey.gone:
        gone = ", ".join(survey.gone[:20]) or "there is none"
        raise InputError(f"only a batch whose file is gone can be retired: {gone}")
    with cascade.store.write() as db:
        labellings.retire(db, survey.published[key].id, time.time())


def _retire_old_names(db: Db, cascade: Cascade, batch: Batch) -> None:
    """A renamed file is not a second batch, or its rows would be exported twice."""
    for other in labellings.of_file(db, cascade.name, batch.source.digest):
        moved = other.file == batch.source.file.name or not (cascade.project.folder / other.file).exists()
        if other.batch != batch.key and moved and other.summary["rows"]:
            labellings.retire(db, other.id, time.time())


def _counts(summary: dict[str, Any]) -> list[int]:
    return [summary[name] for name in ("escalated", "unresolved", "passing")]
