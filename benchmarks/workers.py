"""Two Celery workers against one, where replies are slow.

    python -m benchmarks.workers POSTGRES_URL REDIS_URL

The database must be empty. The time runs from the moment the files appear to the last label.
"""

import sys
import time
from contextlib import ExitStack

from benchmarks.harness import served_project, table
from tests.support.project import rows, wait_for
from tests.support.ui import serving

BATCHES, ROWS, AT_ONCE, LATENCY = 4, 400, 8, 0.5


def label(project, names, size):
    began = time.perf_counter()
    ((before,),) = project.sql("SELECT count(*) FROM cascade_labellings")
    for name in names:
        project.write(name, rows(size, f"{name}-", q=0.95))
    with project.cascade() as cascade, cascade.store.engine.connect() as db:
        wait_for(
            lambda: db.exec_driver_sql("SELECT count(*) FROM cascade_labellings").scalar() == before + len(names), 1800
        )
    return time.perf_counter() - began


def main(postgres, redis):
    seconds = {}
    with served_project("--latency", LATENCY) as (project, _):
        project.judge("jev", concurrency=AT_ONCE)
        with (project.folder / ".env").open("a") as env:
            env.write(f"CASCADE_DATABASE={postgres}\nCASCADE_BROKER={redis}\n")
        project.cli("cluster", "--slots", "2")
        with serving(project), ExitStack() as workers:
            for count in (1, 2):
                workers.enter_context(project.started("worker"))
                label(project, [f"warm-up-{count}-{i}" for i in range(2)], 160)
                seconds[count] = label(project, [f"timed-{count}-{i}" for i in range(BATCHES)], ROWS)
    row = table("Workers", f"{BATCHES} batches of {ROWS}", "Speed")
    for count, taken in seconds.items():
        row(count, f"{taken:.0f} s", f"{seconds[1] / taken:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
