"""CPU for each kind of workload under the default rule, and the commands that only that rule has.

    python -m benchmarks.kinds

Texts are about 400 bytes. Pools have 8 candidates and trajectories 6 steps, graded twice.
"""

from benchmarks.harness import cascade, served_project, table

VERIFIER = {"repeats": 2}
KINDS = {
    "choice": ({}, 20_000),
    "yes_no": ({"labels": None}, 20_000),
    "score": ({"labels": ["1", "2", "3", "4", "5"]}, 20_000),
    "pairwise": ({"labels": None, "candidates": ["a", "b"]}, 10_000),
    "best_of_n": ({"labels": None, "candidates": "pool", "verifier": VERIFIER}, 800),
    "progress": ({"labels": None, "steps": "trace", "verifier": VERIFIER}, 2000),
}
FEW = 20


def sample(number):
    def text(part):
        return f"{number}.{part} " + "some words " * 36

    lists = {"pool": [text(i) for i in range(8)], "trace": [text(i) for i in range(6)]}
    return {"id": number, "text": text("task"), "a": text("a"), "b": text("b"), **lists}


def run(kind, settings, items):
    with served_project("--latency", 0.02) as (project, stats):
        project.workload(kind=kind, threshold=None, **settings)
        project.judge("upstream", model="gpt-6-luna")
        project.write("a", map(sample, range(items)))
        planned, ran = cascade(project, "plan"), cascade(project, "run", expect=(0, 1))
        review = cascade(project, "review", "w", "--write", "sheet.xlsx")
        return planned, ran, stats()["calls"], review, cascade(project, "report", "w")


def main():
    row = table(
        "Kind", f"Run, {FEW} items", "Items", "Calls", "Run", "CPU per extra call", "Memory", "plan", "review", "report"
    )
    for kind, (settings, items) in KINDS.items():
        _, small, few_calls, _, _ = run(kind, settings, FEW)
        planned, large, calls, review, report = run(kind, settings, items)
        each = f"{(large.cpu - small.cpu) / (calls - few_calls) * 1e6:,.0f} µs"
        times = [f"{cost.wall:.1f} s" for cost in (small, large, planned, review, report)]
        row(kind, times[0], f"{items:,}", f"{calls:,}", times[1], each, f"{large.megabytes:.0f} MB", *times[2:])


if __name__ == "__main__":
    main()
