"""Automation: one sensor per workload that closes the gap between the files and the labels, and a schedule."""

import warnings
from collections.abc import Sequence
from typing import Any

import dagster as dg

from cascade_dag.assets.batches import partitions
from cascade_dag.assets.sweep import sweep_config, swept_keys
from cascade_dag.errors import CascadeError
from cascade_dag.pipeline import agenda
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.freshness import Batch, Survey
from cascade_dag.pipeline.setbacks import MODELS, THRESHOLD
from cascade_dag.recovery import end_dead_runs
from cascade_dag.resources.wiring import RESOURCE_KEYS, TRIGGER_TAG, open_cascade

Status = dg.DagsterRunStatus
UNFINISHED = [Status.QUEUED, Status.NOT_STARTED, Status.STARTING, Status.STARTED, Status.CANCELING]
PARTITION_TAG = "dagster/partition"
REASONS_SHOWN = 5
NEW_PARTITIONS_PER_TICK = 2000

# Dagster passes this parameter to itself when it resolves a sensor's jobs.
warnings.filterwarnings("ignore", "Parameter `owners` of initializer `S", dg.BetaWarning)


def job_request(job: str, tags: dict[str, str], partition: str | None = None, **config: Any) -> dg.RunRequest:
    # The CLI says itself what went wrong. Dagster's default would print every event of every run.
    console = {"config": {"log_level": "CRITICAL" if tags[TRIGGER_TAG] == "cli" else "INFO"}}
    # No run key: a key is spent for good, and a rollback asks for the same work again.
    return dg.RunRequest(
        job_name=job, partition_key=partition, run_config={"loggers": {"console": console}, **config}, tags=tags
    )


def batch_request(name: str, batches: Sequence[Batch], tags: dict[str, str]) -> dg.RunRequest:
    if len(batches) == 1:
        return job_request(f"{name}_judge", tags, batches[0].key)
    return job_request(f"{name}_sweep", tags, **sweep_config(name, [batch.key for batch in batches]))


def unregistered(instance: dg.DagsterInstance, name: str, survey: Survey) -> list[str]:
    """The batches that Dagster has no partition for, newest first."""
    known = set(instance.get_dynamic_partitions(partitions(name).name or ""))
    return [source.key for source in survey.sources if source.key not in known]


def keep_current(name: str, jobs: Sequence[Any], seconds: int, running: bool) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{name}_keep_current",
        jobs=jobs,
        minimum_interval_seconds=seconds,
        required_resource_keys=set(RESOURCE_KEYS),
        default_status=dg.DefaultSensorStatus.RUNNING if running else dg.DefaultSensorStatus.STOPPED,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Probes the model versions, chooses tau and labels batches whenever one of them is out of date."""
        try:
            return _tick(context.instance, open_cascade(context.resources, name, context.log))
        except CascadeError as error:
            return dg.SensorResult(skip_reason=str(error))

    return sensor


def _tick(instance: dg.DagsterInstance, cascade: Cascade) -> dg.SensorResult:
    name, tags = cascade.name, {TRIGGER_TAG: "sensor"}
    end_dead_runs(instance, cascade.project, cascade.store)
    cascade.check_judges()
    troubles = [str(error) for error in agenda.collect_submissions(cascade)]
    runs = [
        subjects for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)) if (subjects := _subjects(name, run))
    ]
    survey = Survey(cascade.fresh())
    room = cascade.project.config.automation.max_runs - sum(subjects != [MODELS] for subjects in runs)
    work = agenda.next_unattended(survey, {subject for subjects in runs for subject in subjects}, room)
    requests = [batch_request(name, batches, tags) for batches in work.runs]
    if work.calibrate or work.probe:
        requests.append(job_request(f"{name}_{'calibrate' if work.calibrate else 'probe'}", tags))
    asked = {batch.key for batches in work.runs for batch in batches}
    new = [
        key
        for age, key in enumerate(unregistered(instance, name, survey))
        if age < NEW_PARTITIONS_PER_TICK or key in asked
    ]
    reason = "; ".join((troubles + work.waiting)[:REASONS_SHOWN]) or (
        "Runs are under way." if runs else "Nothing is due."
    )
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else reason,
        dynamic_partitions_requests=[partitions(name).build_add_request(new[::-1])] if new else [],
    )


def _subjects(name: str, run: dg.DagsterRun) -> list[str]:
    """What a run is working on for this workload, also if it came from the UI."""
    if run.job_name == f"{name}_sweep":
        return swept_keys(name, run)
    if run.job_name == f"{name}_probe":
        return [MODELS]
    if run.job_name in (f"{name}_judge", f"{name}_calibrate") or any(
        key.path[0] == name for key in run.asset_selection or ()
    ):
        return [run.tags.get(PARTITION_TAG, THRESHOLD)]
    return []


def rejudge_on_schedule(name: str, cron: str, job: Any, running: bool) -> dg.ScheduleDefinition:
    @dg.schedule(
        cron,
        name=f"{name}_rejudge",
        job=job,
        execution_timezone="UTC",
        required_resource_keys=set(RESOURCE_KEYS),
        default_status=dg.DefaultScheduleStatus.RUNNING if running else dg.DefaultScheduleStatus.STOPPED,
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        """Brings the model versions and tau up to date, and lets the sensor re-judge what that outdates."""
        agenda.open_release(open_cascade(context.resources, name, context.log))
        return dg.RunRequest(tags={TRIGGER_TAG: "schedule"})

    return schedule
