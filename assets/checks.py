"""Asset checks. They inform: a step refuses an unusable parent by itself, since a check blocks only its own run."""

import warnings

import dagster as dg

from cascade_dag.outputs.verify import versions_behind
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.store import labellings, revisions
from cascade_dag.store.database import Row
from cascade_dag.store.decisions import Decision

MAX_UNRESOLVED_SHARE = 0.01
WARN = dg.AssetCheckSeverity.WARN
THRESHOLD_CHECKS = {
    "tau_is_validated": "Tau passed its rule on held-out evidence. A fixed tau has none.",
    "confidence_ranks_errors": "Jev is less sure where it is wrong. Where it is not, no threshold helps.",
}
LABEL_CHECKS = {
    "every_sample_accounted_for": "There is one label, or one reason for none, for each row of the file.",
    "one_model_version": "The stored replies behind a spread of labels name the versions that tau was chosen for.",
    "few_unresolved": f"At most {MAX_UNRESOLVED_SHARE:.0%} of the items are without a label.",
}


def threshold_specs(workload: str) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=[workload, "threshold"], description=text)
        for name, text in THRESHOLD_CHECKS.items()
    ]


def label_specs(workload: str, batches: dg.DynamicPartitionsDefinition) -> list[dg.AssetCheckSpec]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*partitions_def.*", dg.PreviewWarning)
        return [
            dg.AssetCheckSpec(name, asset=[workload, "final_labels"], description=text, partitions_def=batches)
            for name, text in LABEL_CHECKS.items()
        ]


def selected(context: dg.AssetExecutionContext, results: list[dg.AssetCheckResult]) -> list[dg.AssetCheckResult]:
    names = {key.name for key in context.selected_asset_check_keys}
    return [result for result in results if result.check_name in names]


def of_threshold(decision: Decision) -> list[dg.AssetCheckResult]:
    evidence = decision.evidence
    validated = decision.rule != "fixed" and not decision.gate.escalates_all
    verdict = {"finding": evidence["advice"] or evidence["promise"]}
    signal = {"finding": evidence["warning"] or f"No sign of trouble in {evidence['items']:,} held-out items."}
    return [
        dg.AssetCheckResult(check_name="tau_is_validated", passed=validated, severity=WARN, metadata=verdict),
        dg.AssetCheckResult(
            check_name="confidence_ranks_errors", passed=not evidence["warning"], severity=WARN, metadata=signal
        ),
    ]


def of_labels(cascade: Cascade, labelling: Row) -> list[dg.AssetCheckResult]:
    with cascade.store.read() as db:
        samples, labels = revisions.get(db, labelling.revision_id).row_count, labellings.count(db, labelling.id)
        expected, found = versions_behind(db, labelling)
    share = labelling.summary["unresolved"] / max(samples, 1)
    counts, versions = {"samples": samples, "labels": labels}, {"versions": ", ".join(sorted(found))}
    return [
        dg.AssetCheckResult(check_name="every_sample_accounted_for", passed=samples == labels, metadata=counts),
        dg.AssetCheckResult(check_name="one_model_version", passed=found <= expected, metadata=versions),
        dg.AssetCheckResult(
            check_name="few_unresolved", passed=share <= MAX_UNRESOLVED_SHARE, severity=WARN, metadata={"share": share}
        ),
    ]
