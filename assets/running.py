"""What the assets share: opening the cascade, and turning our errors into Dagster's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from cascade_dag.errors import AwaitingBatch, CascadeError
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.eras import LOGIC
from cascade_dag.resources.wiring import RESOURCE_KEYS, open_cascade

Results = Iterator[dg.MaterializeResult[Any]]


def asset_of(workload: str, *parents: str, **options: Any) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    decorator: Callable[[Callable[..., Any]], dg.AssetsDefinition] = dg.asset(
        key_prefix=workload,
        group_name=workload,
        deps=[dg.AssetKey([workload, parent]) for parent in parents],
        required_resource_keys=set(RESOURCE_KEYS),
        code_version=str(LOGIC),
        output_required=False,  # a step that waits for a batch API yields nothing, and its children are skipped
        **options,
    )
    return decorator


def readable(metadata: dict[str, Any]) -> dict[str, Any]:
    return {key: float(f"{value:.7g}") if isinstance(value, float) else value for key, value in metadata.items()}


@contextmanager
def cascade_for(context: dg.AssetExecutionContext | dg.OpExecutionContext, workload: str) -> Iterator[Cascade]:
    try:
        yield open_cascade(context.resources, workload, context.log, context.run)
    except AwaitingBatch as error:
        context.log.info(f"{error}. The sensor collects them, or the next `cascade run`.")
    except CascadeError as error:
        raise dg.Failure(str(error), allow_retries=False) from error
