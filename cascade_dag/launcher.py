"""Dagster runs in this process, recorded on the instance that the UI shows."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import dagster as dg
from filelock import FileLock

from cascade_dag.assets.batches import partitions
from cascade_dag.config.project import Project
from cascade_dag.definitions import build_definitions
from cascade_dag.errors import CascadeError
from cascade_dag.instance import dagster_home
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.freshness import Batch, Survey
from cascade_dag.pipeline.progress import Progress
from cascade_dag.resources.wiring import TRIGGER_TAG
from cascade_dag.sensors import batch_request, job_request, unregistered

TAGS = {TRIGGER_TAG: "cli"}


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

    def calibrate(self, cascade: Cascade) -> None:
        self._execute(job_request(f"{cascade.name}_calibrate", TAGS))

    def label(self, cascade: Cascade, batches: Sequence[Batch]) -> None:
        self._execute(batch_request(cascade.name, batches, TAGS))

    def _execute(self, request: dg.RunRequest) -> None:
        """Raises the error that stopped the run."""
        name = request.job_name or ""
        if name not in self._jobs:
            self._jobs[name] = self._definitions.resolve_job_def(name)
        try:
            self._jobs[name].execute_in_process(
                request.run_config, self.instance, request.partition_key, tags=request.tags
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except dg.Failure as failure:
            if isinstance(failure.__cause__, CascadeError):
                raise failure.__cause__ from None
            raise
