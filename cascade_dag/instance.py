"""The Dagster instance of a project, which the CLI's runs and the UI share."""

import os
from pathlib import Path
from typing import Any

import yaml

from cascade_dag.config.project import Project

AUTOMATION_VARIABLE = "CASCADE_AUTOMATION"

# No pools and no run retries: a dead run would keep its pool slot, and the sensor retries within a bound.
INSTANCE: dict[str, Any] = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "concurrency": {"runs": {"max_concurrent_runs": 4}},
    "run_coordinator": {
        "module": "dagster",
        "class": "QueuedRunCoordinator",
        "config": {"dequeue_interval_seconds": 1},
    },
    "run_monitoring": {"enabled": True, "poll_interval_seconds": 5, "start_timeout_seconds": 45},
    "retention": {"sensor": {"purge_after_days": {"skipped": 2}}},
}
WORKSPACE = {
    "load_from": [{"python_module": {"module_name": "cascade_dag.definitions", "location_name": "cascade_dag"}}]
}


def dagster_home(project: Project) -> Path:
    """DAGSTER_HOME if it is set, else a folder of the project's. An instance file that is there is left alone."""
    home = Path(os.environ.get("DAGSTER_HOME") or project.home / "dagster").expanduser().resolve()
    home.mkdir(parents=True, exist_ok=True)
    if not (home / "dagster.yaml").exists():
        write_yaml(home / "dagster.yaml", INSTANCE)
    return home


def write_yaml(path: Path, value: object) -> Path:
    path.write_text(yaml.safe_dump(value, sort_keys=False), encoding="utf-8")
    return path
