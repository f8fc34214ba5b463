"""The real UI, in headless Chromium."""

from playwright.sync_api import expect

from tests.orchestration.test_assets import PARENTS
from tests.support.project import row, wait_for
from tests.support.ui import labels_so_far, serving

HOSTILE = "<b class=planted>*id*</b>"
PATIENCE = 60_000


def test_a_backfill_from_the_ui_and_the_walk_from_labels_to_their_tau(project, server, browser):
    project.workload(threshold={"tolerance": 0.3})
    project.write("monday", [row(HOSTILE, 0.95, upstream="good"), *(row(i, 0.95, upstream="good") for i in range(20))])
    project.run()
    project.write("tuesday, été", [row("late", 0.6)])
    paid = len(server.calls())

    with serving(project, "--no-automation") as url, browser.new_page(viewport={"width": 1600, "height": 1000}) as tab:
        tab.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        hosts = set()
        tab.on(
            "request", lambda request: hosts.add(request.url.split("/")[2]) if request.url.startswith("http") else None
        )
        tab.goto(f"{url}/locations/cascade_dag/asset-groups/w/lineage")
        for asset in PARENTS:
            expect(tab.get_by_text(asset, exact=True).first).to_be_visible()
        tab.get_by_role("button", name="Materialize all").click()
        tab.get_by_role("button", name="All", exact=True).click()
        tab.get_by_role("button", name="Launch backfill").click()
        with project.instance() as instance:
            wait_for(
                lambda: [backfill.status.value for backfill in instance.get_backfills()] == ["COMPLETED_SUCCESS"], 300
            )
        assert labels_so_far(project)["late"] == "bad"
        assert len(server.calls()) == paid + 2  # the current batch and the split cost nothing

        tab.goto(f"{url}/assets/w/final_labels?view=partitions&partition=monday")
        for shown in ("jev-1.14.0", "gpt-6-astra-2026-09-03", "0.95", HOSTILE):
            expect(tab.get_by_text(shown, exact=True).first).to_be_visible()
        assert tab.locator(".planted").count() == 0
        tab.get_by_role("link", name="w / threshold").first.click()
        tab.get_by_text("Show Markdown").first.click()
        expect(tab.get_by_alt_text("Escalated share and loss by tau")).to_be_visible()
    assert hosts == {url.removeprefix("http://")}
