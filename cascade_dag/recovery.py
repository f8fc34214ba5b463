"""Ending the Dagster runs whose process has died. Dagster would leave them started for ever."""

import time

import dagster as dg

from cascade_dag.config.project import Project
from cascade_dag.core.digests import fingerprint
from cascade_dag.resources.wiring import PROJECT_TAG
from cascade_dag.store import workers
from cascade_dag.store.database import Store

FIRST_BEAT_SECONDS = 30  # from a run's start to its first heartbeat, at most
# Dagster itself times out the runs that are starting or being cancelled.
WATCHED = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]


def project_tag(project: Project) -> dict[str, str]:
    return {PROJECT_TAG: fingerprint(str(project.folder))}


def end_dead_runs(instance: dg.DagsterInstance, project: Project, store: Store) -> None:
    started = instance.get_run_records(dg.RunsFilter(statuses=WATCHED))
    with store.write() as db:
        living, dead = workers.roster(db)
        for worker in dead:
            workers.bury(db, worker.id, worker.workload)
    alive, died = {worker.run_id for worker in living}, {worker.run_id for worker in dead}
    for record in started:
        run = record.dagster_run
        ours = project_tag(project).items() <= run.tags.items()
        silent = ours and time.time() - (record.start_time or record.create_timestamp.timestamp()) > FIRST_BEAT_SECONDS
        if run.run_id not in alive and (run.run_id in died or silent):
            latest = instance.get_run_by_id(run.run_id)  # it may just have moved on
            if latest and latest.status == run.status:
                instance.report_run_failed(latest, "The run's process stopped sending heartbeats.")
