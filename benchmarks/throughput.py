"""CPU per verdict: a whole `cascade run` beside a bare typesafe-sdk loop, and beside pydantic-evals if installed.

    python -m benchmarks.throughput [--items 20000] [--rounds 2]

Each contender is a process of its own, run on few items and on many. The difference gives the cost of one more item.
"""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks.harness import cascade, measure, scratch_project, table
from benchmarks.reading import write
from tests.support.provider_server import KEY, server_process

FEW = 500
LOOPS = Path(__file__).with_name("peer_loops.py")


def ours(url, items, at_once):
    with scratch_project(url) as project:
        project.workload(fields=["question", "answer"], labels={"yes": "It is.", "no": "It is not."})
        project.workload(threshold={"rule": "fixed", "tau": 0})  # one verdict an item, as for the others
        project.judge("jev", concurrency=at_once)
        write(project.folder / "data/a.jsonl", items)
        return cascade(project, "run")


def peer(name):
    def run(url, items, at_once):
        with scratch_project(url) as project:
            write(path := project.folder / "a.jsonl", items)
            return measure(sys.executable, LOOPS, name, path, url, KEY, str(at_once))

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    contenders = {"typesafe-sdk": (peer("sdk"), arguments.items), "cascade run": (ours, arguments.items)}
    if find_spec("pydantic_evals"):
        contenders["pydantic-evals"] = (peer("evals"), FEW + arguments.items // 20)
    row = table("At once", "Contender", "CPU per extra item", "Against the SDK", "Start-up CPU")
    with server_process("--latency", 0.02) as url:
        for at_once in (64, 256):
            costs = {name: [] for name in contenders}
            for _ in range(arguments.rounds):  # taken in turns, so that noise falls on all alike
                for name, (run, many) in contenders.items():
                    small, large = run(url, FEW, at_once), run(url, many, at_once)
                    each = (large.cpu - small.cpu) / (many - FEW)
                    costs[name].append((each, small.cpu - each * FEW))
            medians = {name: [median(column) for column in zip(*rounds, strict=True)] for name, rounds in costs.items()}
            for name, (each, start) in medians.items():
                row(
                    at_once,
                    name,
                    f"{each * 1e6:,.0f} µs",
                    f"{each / medians['typesafe-sdk'][0]:.2f}",
                    f"{start:.1f} s",
                )


if __name__ == "__main__":
    main()
