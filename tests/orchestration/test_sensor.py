"""The sensor and the schedule, tick by tick."""

import os

import dagster as dg
import pytest

from cascade_dag import build_definitions, recovery
from cascade_dag.pipeline import agenda, reading, setbacks
from tests.support.project import row, rows


class Daemon:
    """Evaluates a tick and carries out what it asks for."""

    def __init__(self, project, instance):
        self.project, self.instance = project, instance

    def tick(self):
        definitions = build_definitions(self.project.folder)
        with dg.build_sensor_context(
            instance=self.instance,
            instance_ref=self.instance.get_ref(),
            definitions=definitions,
            resources=definitions.resources,
        ) as context:
            tick = definitions.resolve_sensor_def("w_keep_current").evaluate_tick(context)
        for request in tick.dynamic_partitions_requests:
            self.instance.add_dynamic_partitions(request.partitions_def_name, request.partition_keys)
        self.skipped = tick.skip_message
        return [self._launch(definitions, request.job_name, request) for request in tick.run_requests]

    def settle(self):
        return [launched for tick in iter(self.tick, []) for launched in tick]

    def schedule_comes_round(self):
        definitions = build_definitions(self.project.folder)
        with dg.build_schedule_context(instance=self.instance, resources=definitions.resources) as context:
            (request,) = definitions.resolve_schedule_def("w_rejudge").evaluate_tick(context).run_requests
        self._launch(definitions, "w_calibrate", request)

    def probe_falls_due(self):
        self.project.sql("UPDATE cascade_model_versions SET checked_at = 1")

    def _launch(self, definitions, job, request):
        definitions.resolve_job_def(job).execute_in_process(
            request.run_config, self.instance, request.partition_key, raise_on_error=False, tags=request.tags
        )
        return request.partition_key or job.removeprefix("w_")


@pytest.fixture
def daemon(project):
    with project.instance() as instance:
        yield Daemon(project, instance)


@pytest.fixture
def three_days(project, daemon):
    for day, name in enumerate(("old", "middle", "new")):
        os.utime(project.write(name, [row(name, 0.95), row(f"{name}?", 0.6)]), (day, day))
    assert daemon.settle() == ["probe", "calibrate", "new", "middle", "old"]


@pytest.mark.usefixtures("three_days")
def test_only_what_a_change_outdates_is_run(project, server, daemon, monkeypatch):
    project.write("middle", [row("edited", 0.95)])
    assert daemon.settle() == ["middle"]
    project.workload(instructions="Is it fine?")
    assert daemon.settle() == ["calibrate", "middle", "new", "old"]
    requests = len(server.requests)
    monkeypatch.setattr(reading, "file_digest", None)  # an idle tick hashes no file
    assert (daemon.tick(), daemon.skipped, len(server.requests)) == ([], "Nothing is due.", requests)


@pytest.mark.usefixtures("three_days")
def test_a_new_upstream_version_rejudges_the_recent_batches_and_reuses_jev(project, server, daemon):
    project.workload(rejudge_last=2)
    server.aliases["gpt-6-astra"] = "gpt-6-astra-2026-12-01"
    assert daemon.tick() == []
    daemon.probe_falls_due()
    assert project.calls_of(daemon.settle) == (0, 2)
    assert project.labels("upstream_model")["old"] == ("gpt-6-astra-2026-09-03",)
    assert project.status()["spent_usd_by_purpose"]["probe"] == pytest.approx(
        sum(call.dollars for call in server.probes)
    )
    assert project.calls_of(lambda: project.run(every_batch=True)) == (0, 1)


def test_a_changed_labelled_set_chooses_tau_again(project, daemon):
    project.workload(labelled="gold.jsonl", threshold={"rule": "point"})
    project.write("gold", rows(10, "g", q=0.8, gold="good"), folder=".")
    project.write("a", [row(1, 0.8)])
    daemon.settle()
    assert project.labels() == {"1": "good"}
    project.write("gold", rows(10, "g", q=0.8, gold="bad"), folder=".")
    assert daemon.settle() == ["calibrate", "a"]
    assert project.labels() == {"1": "bad"}


@pytest.mark.usefixtures("three_days")
def test_a_file_is_left_alone_while_it_is_written(project, daemon):
    with project.write("slow", [row(1, 0.95)]).open("a"):
        assert daemon.tick() == []
    project.configure(automation={"settle_seconds": 600})
    assert daemon.tick() == []
    project.configure(automation={"settle_seconds": 0})
    assert daemon.tick() == ["slow"]


@pytest.mark.usefixtures("three_days")
def test_with_a_schedule_new_batches_go_at_once_and_old_ones_wait(project, server, daemon):
    project.workload(schedule="0 2 * * *")
    server.aliases["jev-latest"] = "jev-1.16.0"
    daemon.probe_falls_due()
    assert daemon.settle() == ["probe"]
    project.write("newest", [row(1, 0.95)])
    assert daemon.settle() == ["calibrate", "newest"]
    daemon.schedule_comes_round()
    assert daemon.settle() == ["new", "middle", "old"]


def test_failed_work_is_tried_a_bounded_number_of_times_and_says_why(project, daemon, monkeypatch):
    monkeypatch.setattr(setbacks, "WAITS_SECONDS", (0, 0, 0, 0))
    project.write("a", rows(12, q=0.95, note="[fault@jev:firewall]"))
    assert daemon.settle().count("a") == 4
    (stuck,) = project.status()["batches"]["out_of_date"]
    assert "stuck after 4 tries" in stuck["trouble"]
    assert "Jev failed on 12 of 12" in daemon.skipped
    project.write("a", rows(12, q=0.95))
    assert daemon.settle() == ["a"]


@pytest.mark.usefixtures("three_days")
def test_an_outage_is_met_with_probes_and_not_with_every_batch(project, server, daemon):
    server.hook = lambda exchange: "no_credit"
    project.write("a", [row(1, 0.95)])
    assert daemon.settle() == ["a", "probe", "probe"]
    assert "credit" in daemon.skipped


def test_work_stopped_by_the_budget_goes_on_the_next_day(project, daemon):
    project.configure(daily_budget_usd=1)
    project.write("a", rows(200, q=0.6))
    assert daemon.settle() == ["probe", "calibrate", "a"]
    assert "daily budget" in daemon.skipped
    project.sql("UPDATE cascade_spend SET day = '2020-01-01'")
    project.sql("UPDATE cascade_attempts SET tried_at = tried_at - 86400")
    assert daemon.settle() == ["a"]
    assert len(project.labels()) == 200


def test_the_sensor_collects_from_the_batch_api_and_no_run_waits(project, server, daemon):
    project.judge("upstream", tier="batch")
    project.write("a", rows(5, q=0.6))
    server.batches.hold = True
    assert daemon.settle() == ["probe", "calibrate", "a"]
    assert all(run.is_success for run in daemon.instance.get_runs())
    server.batches.hold = False
    assert daemon.settle() == ["a"]
    assert (len(project.labels()), len(server.batches.submitted)) == (5, 1)


@pytest.mark.usefixtures("three_days")
def test_a_broken_file_or_setting_is_said_and_holds_up_nothing_else(project, daemon):
    project.write("broken", [row(1), row(1)])
    project.write("fine", [row(2, 0.95)])
    assert sorted(daemon.settle()) == ["broken", "fine"]
    assert "duplicate id" in daemon.skipped
    project.configure(daily_budget_usd=None)
    assert daemon.tick() == []
    assert "daily_budget_usd" in daemon.skipped


@pytest.mark.usefixtures("three_days")
def test_a_run_that_died_before_it_started_holds_up_its_batch_only_briefly(project, daemon, monkeypatch):
    project.write("a", [row(1, 0.95)])
    job = build_definitions(project.folder).resolve_job_def("w_judge")
    daemon.instance.add_dynamic_partitions("w_batches", ["a"])
    orphan = daemon.instance.create_run_for_job(job, tags={**job.run_tags, "dagster/partition": "a"})
    assert daemon.tick() == []
    monkeypatch.setattr(recovery, "FIRST_BEAT_SECONDS", 0)
    assert daemon.tick() == ["a"]
    assert daemon.instance.get_run_by_id(orphan.run_id).is_failure


@pytest.mark.usefixtures("three_days")
def test_a_flood_of_files_is_taken_a_bounded_part_at_a_tick(project, daemon, monkeypatch):
    monkeypatch.setattr(agenda, "SHARED_BATCHES", 5)
    project.configure(automation={"settle_seconds": 0, "max_runs": 2})
    for i in range(25):
        project.write(f"flood-{i}", [row(i, 0.95)])
    assert daemon.tick() == ["sweep", "sweep"]
    assert project.status()["batches"]["current"] == 3 + 10
