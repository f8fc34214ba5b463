"""The Dagster definitions of a project. `workspace.yaml` loads this module."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg

from cascade_dag.assets.batches import batch_assets
from cascade_dag.assets.calibration import calibration_assets
from cascade_dag.assets.sweep import sweep_job
from cascade_dag.config.project import CONFIG_FILE, Project, load_project, project_folder
from cascade_dag.errors import InputError
from cascade_dag.instance import AUTOMATION_VARIABLE
from cascade_dag.recovery import project_tag
from cascade_dag.resources.wiring import default_resources
from cascade_dag.sensors import keep_current, rejudge_on_schedule


def build_definitions(
    project: str | Path | None = None, *, resources: Mapping[str, Any] | None = None, automation: bool = False
) -> dg.Definitions:
    """The assets, jobs, sensors and schedules of the project in this folder.

    `resources` replaces any of `jev`, `upstream`, `scorer` and `cascade_store`. With `automation`, the sensors and
    schedules start switched on, and spend money unattended.
    """
    loaded = load_project(project)
    ours, theirs = default_resources(loaded.folder), dict(resources or {})
    if unknown := theirs.keys() - ours.keys():
        raise InputError(f"there is no resource {min(unknown)!r} to replace; there are {', '.join(ours)}")
    shared = dg.Definitions(resources=ours | theirs)
    return dg.Definitions.merge(shared, *(_workload(loaded, name, automation) for name in loaded.names()))


def _workload(project: Project, name: str, automation: bool) -> dg.Definitions:
    once, per_batch, tags = calibration_assets(name), batch_assets(name), project_tag(project)

    def job(suffix: str, assets: list[dg.AssetsDefinition], description: str) -> Any:
        # The graph is a chain, so a process per step would buy nothing and cost seconds.
        return dg.define_asset_job(
            f"{name}_{suffix}", assets, description=description, run_tags=tags, executor_def=dg.in_process_executor
        )

    calibrate = job("calibrate", once, "Chooses tau.")
    probe = job("probe", once[:2], "Learns the model versions.")
    jobs = [probe, calibrate, job("judge", per_batch, "Labels one batch."), sweep_job(name, tags)]
    cron = project.workload(name).schedule
    try:
        schedules = [rejudge_on_schedule(name, cron, calibrate, automation)] if cron else []
    except dg.DagsterInvalidDefinitionError:
        raise InputError(f"{CONFIG_FILE}: workloads.{name}.schedule is not a cron line such as '0 2 * * *'") from None
    sensor = keep_current(name, jobs, project.config.automation.tick_seconds, automation)
    return dg.Definitions(assets=once + per_batch, jobs=jobs, sensors=[sensor], schedules=schedules)


@dg.definitions
def defs() -> dg.Definitions:
    folder = project_folder()
    if not (folder / CONFIG_FILE).exists():
        hint = f"There is no {CONFIG_FILE} here yet. Run `cascade init` or `cascade demo`, or set `CASCADE_PROJECT`."
        return dg.Definitions(assets=[dg.AssetSpec("start_here", description=hint)])
    ours = build_definitions(folder, automation=os.environ.get(AUTOMATION_VARIABLE) == "1")
    return dg.Definitions.merge(ours, dg.Definitions(executor=dg.in_process_executor))
