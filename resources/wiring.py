"""From Dagster's resources and run tags to the Cascade that the steps take."""

import logging
from pathlib import Path
from typing import Any

import dagster as dg

from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.progress import LoggedProgress
from cascade_dag.resources.judge import JudgeResource
from cascade_dag.resources.project import ProjectResource
from cascade_dag.resources.store import StoreResource

RESOURCE_KEYS = frozenset({"cascade_project", "cascade_store", "cascade_progress", "jev", "upstream", "scorer"})

PROJECT_TAG = "cascade/project"
TRIGGER_TAG = "cascade/trigger"  # cli, sensor or schedule; a run from the UI has none


def default_resources(folder: Path) -> dict[str, Any]:
    return {
        "cascade_project": ProjectResource(folder=str(folder)),
        "cascade_store": StoreResource(),
        "cascade_progress": dg.ResourceDefinition.none_resource("Shows progress; by default, the run's log does."),
        **{role: JudgeResource() for role in ("jev", "upstream", "scorer")},
    }


def open_cascade(resources: Any, name: str, log: logging.Logger, run: dg.DagsterRun | None = None) -> Cascade:
    """Without a run, for a sensor or a schedule."""
    project = resources.cascade_project.load()
    run_id, tags = (run.run_id, run.tags) if run else (None, {TRIGGER_TAG: "sensor"})
    return Cascade(
        project,
        name,
        resources.cascade_store.open(project, run_id),
        {role: getattr(resources, role).judge(project, name, role) for role in project.judges(name)},
        run_id,
        resources.cascade_progress or LoggedProgress(log.info),
        unattended=tags.get(TRIGGER_TAG) in ("sensor", "schedule"),
    )
