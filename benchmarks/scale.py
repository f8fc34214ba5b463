"""Time and memory of every command, on one file of growing size.

    python -m benchmarks.scale [--items 1000 100000 1000000] [--formats jsonl csv ...] [--only-run]

Samples are 2 KB, with one of 5 MB in every 250,000. Replies take 20 ms.
"""

import argparse

from benchmarks.harness import cascade, served_project, table
from benchmarks.reading import write

# The server's q is below 0.6 for 6% of items, and below 0.62 for 7%.
TAU, NEW_TAU = 0.6, 0.62
SIZE_IN_POSTGRES = "SELECT pg_database_size(current_database())"
COMMANDS = {
    "run, nothing to do": ("run",),
    "plan": ("plan",),
    "status": ("status",),
    "explain": ("explain", "w", "sample-777"),
    "export, Parquet": ("export", "w", "-o", "out.parquet"),
    "export, CSV": ("export", "w", "-o", "out.csv"),
    "report": ("report", "w"),
    "diff": ("diff", "w", "-o", "flips.csv"),
    "verify": ("verify", "--current"),
}


def measure_all(items, suffix, only_run, database):
    with served_project("--latency", 0.02) as (project, _):
        project.workload(fields=["question", "answer"], labels=["yes", "no"], samples=f"data/*.{suffix}")
        project.workload(threshold={"rule": "fixed", "tau": NEW_TAU})
        project.judge("jev", concurrency=256)
        project.configure(database=database or "sqlite:///store.db")
        write(project.folder / f"data/a.{suffix}", items)
        found = {"first run": cascade(project, "run", expect=(0, 1))}  # no judge takes a row of 5 MB
        size = project.sql(SIZE_IN_POSTGRES)[0][0] if database else (project.folder / "store.db").stat().st_size
        if not only_run:
            project.workload(threshold={"rule": "fixed", "tau": TAU})
            found["run, new tau"] = cascade(project, "run", expect=(0, 1))
            found |= {name: cascade(project, *command, expect=(0, 1)) for name, command in COMMANDS.items()}
    cells = {name: f"{cost.wall:.1f} s, {cost.megabytes:.0f} MB" for name, cost in found.items()}
    first = found["first run"]
    per_item = f"{first.wall / items * 1e6:,.0f} µs, {first.cpu / items * 1e6:,.0f} µs CPU"
    return cells | {"first run, per item": per_item, "store, per item": f"{size / items:,.0f} bytes"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", default=["jsonl"])
    parser.add_argument("--only-run", action="store_true")
    parser.add_argument("--database", help="an empty PostgreSQL database, for one size and format")
    arguments = parser.parse_args()
    for suffix in arguments.formats:
        columns = [measure_all(items, suffix, arguments.only_run, arguments.database) for items in arguments.items]
        row = table(suffix, *(f"{items:,} items" for items in arguments.items))
        for name in columns[0]:
            row(name, *(column[name] for column in columns))


if __name__ == "__main__":
    main()
