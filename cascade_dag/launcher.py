"""Dagster runs in this process, recorded on the instance that the UI shows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import dagster as dg
from filelock import FileLock

from cascade_dag.assets.batches import partitions
from cascade_dag.config.project import Project
from cascade_dag.definitions import build_definitions
from cascade_dag.errors import CascadeError
from cascade_dag.instance import dagster_home
from cascade_dag.pipeline.freshness import Batch, Survey
from cascade_dag.pipeline.progress import Progress
from cascade_dag.resources.wiring import RETRY_TAG, TRIGGER_TAG
from cascade_dag.sensors import batch_request, unregistered

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Launcher(AbstractContextManager["Launcher"]):
    def __init__(self, project: Project, progress: Progress) -> None:
        self._definitions = build_definitions(project.folder, resources={"cascade_progress": progress})
        self._jobs: dict[str, dg.JobDefinition] = {}
        home = dagster_home(project)
        with FileLock(home / ".opening.lock"):  # two first runs would both create Dagster's tables
            self.instance = dg.DagsterInstance.from_config(str(home))

    def __exit__(self, *_: object) -> None:
        self.instance.dispose()

    def register(self, survey: Survey) -> None:
        name = survey.cascade.name
        if keys := unregistered(self.instance, name, survey):
            self.instance.add_dynamic_partitions(partitions(name).name or "", keys[::-1])

    def calibrate(self, name: str, retry_failures: bool) -> None:
        self._execute(dg.RunRequest(job_name=f"{name}_calibrate"), retry_failures)

    def label(self, name: str, batches: Sequence[Batch], retry_failures: bool) -> None:
        self._execute(batch_request(name, batches, {}), retry_failures)

    def _execute(self, request: dg.RunRequest, retry_failures: bool) -> None:
        """Raises the error that stopped the run."""
        job_name = request.job_name or ""
        if job_name not in self._jobs:
            self._jobs[job_name] = self._definitions.resolve_job_def(job_name)
        tags = {TRIGGER_TAG: "cli"} | ({RETRY_TAG: "true"} if retry_failures else {})
        config: dict[str, Any] = {**request.run_config, **QUIET}
        try:
            self._jobs[job_name].execute_in_process(config, self.instance, request.partition_key, tags=tags)
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except dg.Failure as failure:
            if isinstance(failure.__cause__, CascadeError):
                raise failure.__cause__ from None
            raise
