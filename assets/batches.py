"""The assets that have one partition per batch file."""

from typing import Any

import dagster as dg

from cascade_dag.assets import checks
from cascade_dag.assets.running import Results, asset_of, cascade_for, readable
from cascade_dag.outputs import changes
from cascade_dag.pipeline import labelling
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.labelling import Figures
from cascade_dag.store import decisions, labellings
from cascade_dag.store.database import Row

STEPS: dict[str, labelling.Step] = {
    "raw_samples": labelling.read_samples,
    "jev_verdicts": labelling.ask_jev,
    "upstream_verdicts": labelling.ask_upstream,
    "final_labels": labelling.publish,
}


def partitions(name: str) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=f"{name}_batches")


def batch_assets(name: str) -> list[dg.AssetsDefinition]:
    batches = partitions(name)

    def take(context: dg.AssetExecutionContext) -> Results:
        with cascade_for(context, name) as cascade:
            key = context.partition_key
            outcome = labelling.take(STEPS[context.asset_key.path[-1]], cascade, [key])
            if key in outcome.stopped:
                raise outcome.stopped[key]
            version, metadata, results = report(cascade, outcome.done[key])
            results = checks.selected(context, results)
            yield dg.MaterializeResult(
                metadata=readable(metadata), data_version=dg.DataVersion(version), check_results=results
            )

    @asset_of(name, partitions_def=batches)
    def raw_samples(context: dg.AssetExecutionContext) -> Results:
        """One row per sample of a batch file, with the content that the judges will see."""
        yield from take(context)

    @asset_of(name, "raw_samples", "jev_model", partitions_def=batches)
    def jev_verdicts(context: dg.AssetExecutionContext) -> Results:
        """One row per sample: the first judge's label and its confidence q. Pairs are asked in both orders."""
        yield from take(context)

    @asset_of(name, "jev_verdicts", "threshold", "upstream_model", partitions_def=batches)
    def upstream_verdicts(context: dg.AssetExecutionContext) -> Results:
        """One row per sample whose q is below tau: the strong judge's label. A few accepted samples are audited too."""
        yield from take(context)

    specs = checks.label_specs(name, batches)

    @asset_of(name, "jev_verdicts", "upstream_verdicts", partitions_def=batches, check_specs=specs)
    def final_labels(context: dg.AssetExecutionContext) -> Results:
        """One row per sample: Jev's label where q reaches tau, else the strong judge's, else the reason for none."""
        yield from take(context)

    return [raw_samples, jev_verdicts, upstream_verdicts, final_labels]


def report(cascade: Cascade, figures: Figures) -> tuple[str, dict[str, Any], list[dg.AssetCheckResult]]:
    """A step's data version, metadata and checks."""
    metadata = {key: value for key, value in figures.items() if key != "fingerprint"}
    if published := metadata.get("labelling"):
        return figures["fingerprint"], _about(cascade, published), checks.of_labels(cascade, published)
    return figures["fingerprint"], metadata, []


def _about(cascade: Cascade, published: Row) -> dict[str, Any]:
    summary = published.summary
    with cascade.store.read() as db:
        decision = decisions.get(db, published.threshold_id)
        preview = [dg.TableRecord(dict(row._mapping)) for row in labellings.preview(db, published)]
        change = changes.of(db, published)
    metadata = {
        "rows": summary["rows"],
        "escalated_share": summary["escalated"] / max(summary["rows"], 1),
        "unresolved": summary["unresolved"],
        "verdicts_usd": summary["jev_usd"] + summary["upstream_usd"],
        "tau": decision.gate.tau,
        "rule": decision.rule,
        "jev_model": published.jev_model,
        "upstream_model": published.upstream_model,
        "basis": published.basis,
        "file": published.file,
        "fingerprint": published.fingerprint,
        "threshold": dg.MetadataValue.asset(dg.AssetKey([cascade.name, "threshold"])),
    }
    if decision.run_id:
        metadata["threshold_run"] = dg.MetadataValue.dagster_run(decision.run_id)
    if change:
        metadata |= {"flipped": change.flipped, "change": str(change)}
    if preview:
        columns = [dg.TableColumn(name, "float" if name == "q" else "string") for name in preview[0].data]
        metadata["preview"] = dg.MetadataValue.table(preview, dg.TableSchema(columns))
    return metadata
