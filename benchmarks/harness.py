"""What the benchmarks of whole commands share."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import httpx

from tests.support.project import CASCADE, Project
from tests.support.provider_server import environment, server_process


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(*command, cwd=None, expect=(0,)):
    began = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, cwd=cwd, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        assert process.returncode in expect, output.read().decode()
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def cascade(project, *arguments, expect=(0,)):
    return measure(*CASCADE, *arguments, cwd=project.folder, expect=expect)


@contextmanager
def scratch_project(url):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), SimpleNamespace(environment=environment(url)))
        project.configure(daily_budget_usd=1e6)
        yield project


@contextmanager
def served_project(*server_options):
    """A project whose judges are a loopback server in another process, and a function that gives its counts."""
    with server_process(*server_options) as url, scratch_project(url) as project:
        yield project, lambda: httpx.get(f"{url}/stats").json()


def table(*header):
    """Prints the head of a Markdown table, and returns the function that prints a row."""

    def row(*cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print()
    row(*header)
    print("|" + "---|" * len(header))
    return row
