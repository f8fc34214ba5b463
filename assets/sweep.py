"""Many small batches in one run: the same steps, reported on the same assets, without a run's start-up for each."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from cascade_dag.assets.batches import STEPS, report
from cascade_dag.assets.running import cascade_for, readable
from cascade_dag.errors import AwaitingBatch, CascadeError
from cascade_dag.pipeline import labelling
from cascade_dag.resources.wiring import RESOURCE_KEYS

DATA_VERSION_TAG = "dagster/data_version"


class SweepConfig(dg.Config):
    batches: list[str]


def sweep_config(name: str, keys: list[str]) -> dict[str, Any]:
    return {"ops": {f"{name}_batches": {"config": {"batches": keys}}}}


def swept_keys(name: str, run: dg.DagsterRun) -> list[str]:
    config: Any = run.run_config
    return list(config.get("ops", {}).get(f"{name}_batches", {}).get("config", {}).get("batches", []))


def sweep_job(name: str, tags: dict[str, str]) -> dg.JobDefinition:
    # One asset step over a range of partitions would stamp the same metadata and version on all of them.
    @dg.op(name=f"{name}_batches", required_resource_keys=set(RESOURCE_KEYS), out=dg.Out(dg.Nothing, is_required=False))
    def sweep(context: dg.OpExecutionContext, config: SweepConfig) -> Iterator[Any]:
        with cascade_for(context, name) as cascade:
            keys = config.batches
            errors: list[CascadeError] = []
            for asset, step in STEPS.items():
                outcome = labelling.take(step, cascade.fresh(), keys)
                keys, errors = list(outcome.done), errors + list(outcome.stopped.values())
                asset_key = dg.AssetKey([name, asset])
                for key, figures in outcome.done.items():
                    version, metadata, results = report(cascade, figures)
                    metadata |= {f"check/{result.check_name}": result.passed for result in results}
                    yield dg.AssetMaterialization(asset_key, None, readable(metadata), key, {DATA_VERSION_TAG: version})
                    # An event costs more than judging a small batch, so a check that passes shows in metadata alone.
                    for result in results:
                        if not result.passed:
                            found: dict[str, Any] = {
                                "metadata": result.metadata,
                                "severity": result.severity,
                                "partition": key,
                            }
                            yield dg.AssetCheckEvaluation(asset_key, result.check_name or "", False, **found)
            if errors:
                raise min(errors, key=lambda error: isinstance(error, AwaitingBatch))

    @dg.job(name=f"{name}_sweep", run_tags=tags, executor_def=dg.in_process_executor)
    def job() -> None:
        """Labels many small batches in one run."""
        sweep()

    return job
