"""How near the engine gets to a hidden rate limit, and how many calls are refused on the way.

    python -m benchmarks.rate_limit [--seconds 30] [--jobs 3]

Each row is one `cascade_dag.run` with default settings, against a loopback server in another process, on as many
samples as the limit admits in that many seconds. The share reached is the calls answered, over the limit times the
time from the first call to the last, so it includes the search for the limit. A bucket starts full, which can put
the share above 100%.
"""

import argparse
import random
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path

import cascade_dag
from tests.support.project import Project, rows
from tests.support.provider_server import ProviderServer


@dataclass(frozen=True)
class Case:
    limit: int  # calls a second
    burst: float | None  # seconds of traffic; None is a fixed window of one second
    latency: float
    retry_after: float | None = None
    noise: float = 0.0  # the share of calls refused at random


CASES = (
    Case(20, 0.1, 0.02),
    Case(20, 5, 0.5, retry_after=1),
    Case(50, 1, 2),
    Case(200, 0.1, 0.2, retry_after=1),
    Case(200, 5, 0.02),
    Case(1000, 0.1, 0.02),
    Case(1000, 1, 0.05, retry_after=1),
    Case(20, None, 0.2),
    Case(100, None, 0.1, retry_after=1),
    Case(500, None, 0.05),
    Case(100, 1, 0.1, noise=0.05),
)


def run(folder: Path) -> int:
    return cascade_dag.run(folder).exit_status


def measure(case: Case, seconds: float) -> str:
    chance, windows, calls = random.Random(0), Counter(), []

    def hook(exchange):
        windows[int(exchange.time)] += 1
        if case.burst is None and windows[int(exchange.time)] > case.limit:
            return "rate_limit"
        return "rate_limit" if chance.random() < case.noise else None

    class Tally:
        """In place of the server's list of requests, which would grow large enough to slow it."""

        def append(self, exchange):
            if not exchange.is_probe:
                calls.append(exchange.time)

    bucket = {"rate_limit": case.limit, "burst": case.limit * case.burst} if case.burst else {}
    with (
        tempfile.TemporaryDirectory() as folder,
        ProviderServer(latency=case.latency, retry_after=case.retry_after, hook=hook, **bucket) as server,
        ProcessPoolExecutor(1, get_context("spawn")) as engine,
    ):
        server.requests = Tally()
        Project(Path(folder), server).write("a", rows(round(case.limit * seconds), q=0.95))
        assert engine.submit(run, Path(folder)).result() == 0
    reached = server.counts["answered"] / (calls[-1] - calls[0]) / case.limit
    limiter = f"bucket of {case.burst:g} s" if case.burst else "window of 1 s"
    limiter += f", {case.noise:.0%} refused at random" if case.noise else ""
    retry_after = f"{case.retry_after:g} s" if case.retry_after else "none"
    figures = f"{reached:.0%} | {server.counts['refused'] / len(calls):.1%}"
    return f"| {case.limit:,} | {limiter} | {case.latency:g} s | {retry_after} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--jobs", type=int, default=4, help="cases run at once")
    options = parser.parse_args()
    print("| Limit a second | Limiter | Latency | Retry-After | Reached | Refused |", "| --- " * 6 + "|", sep="\n")
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for line in pool.map(measure, CASES, repeat(options.seconds)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
