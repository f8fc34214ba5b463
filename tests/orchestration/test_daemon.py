"""Unattended, under the real Dagster daemon."""

from collections import Counter

import psutil

from tests.support.project import row, rows, wait_for
from tests.support.ui import labels_so_far, serving


def counted(server):
    return len(server.calls("jev")), len(server.calls("upstream"))


def test_a_dropped_file_a_moved_alias_and_a_rollback(project, server):
    def wait_for_labels(version, first):
        expected = {"1": (first, version), "2": ("bad", version), "3": ("good", version)}
        wait_for(lambda: labels_so_far(project, "label", "jev_model") == expected, 180)

    project.configure(automation={"tick_seconds": 1, "settle_seconds": 0, "probe_seconds": 8}, daily_budget_usd=12)
    with serving(project):
        assert "Automation is ON" in (log := (project.folder / "log").read_text())
        assert "$12.00 a day" in log
        project.write("a", [row(1, 0.95, note="[jev@jev-1.16.0:bad=0.99]"), row(2, 0.6), row(3, 0.99)])
        wait_for_labels("jev-1.14.0", "good")
        assert counted(server) == (3, 1)
        server.aliases["jev-latest"] = "jev-1.16.0"
        wait_for_labels("jev-1.16.0", "bad")
        assert counted(server) == (6, 1)
        server.aliases["jev-latest"] = "jev-1.14.0"
        wait_for_labels("jev-1.14.0", "good")
        assert counted(server) == (6, 1)


def test_work_goes_on_after_a_run_and_then_the_whole_daemon_are_killed(project, server):
    server.latency = lambda exchange: 0.1 * (exchange.stage == "upstream")
    project.judge("upstream", concurrency=4)
    project.write("a", rows(240, q=0.6))
    with serving(project):
        wait_for(lambda: len(server.calls("upstream")) >= 40, 180)
        ((pid,),) = project.sql("SELECT pid FROM cascade_workers WHERE workload = 'w'")
        psutil.Process(pid).kill()
        wait_for(lambda: len(server.calls("upstream")) >= 120)
    with serving(project), project.instance() as instance:
        wait_for(lambda: labels_so_far(project))
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()))
    assert Counter(project.labels().values()) == {"bad": 240}
    assert len(server.calls("jev")) == 240
    assert len(server.calls("upstream")) <= 240 + 2 * 4
