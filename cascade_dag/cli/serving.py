"""ui, and the commands for many machines."""

import os
import socket
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from cascade_dag.cli.terminal import ProjectOption, dollars, say, say_basis
from cascade_dag.errors import InputError

HOST = "127.0.0.1"


def ui(
    project: ProjectOption = None,
    port: Annotated[int, typer.Option("--port", "-p", min=1, max=65535)] = 3000,
    automation: Annotated[bool, typer.Option(help="Keep the labels current unattended, which spends money.")] = True,
) -> None:
    """Start the Dagster UI and daemon on 127.0.0.1."""
    from cascade_dag.instance import AUTOMATION_VARIABLE, WORKSPACE, dagster_home, write_yaml
    from cascade_dag.launcher import Launcher
    from cascade_dag.pipeline.cascade import Cascade
    from cascade_dag.pipeline.freshness import Survey
    from cascade_dag.pipeline.progress import Progress

    with Cascade.opened(project) as cascades, Launcher(loaded := cascades[0].project, Progress()) as launcher:
        for cascade in cascades:
            launcher.register(Survey(cascade))  # without automation, nothing else would give new files a partition
            if automation:
                cascade.check_judges()
        bases = {judge.basis for cascade in cascades for judge in cascade.judges.values()}
    with socket.socket() as probe:
        if not probe.connect_ex((HOST, port)):
            raise InputError(f"port {port} is in use: pass --port")
    budget = loaded.config.daily_budget_usd
    if automation:
        limit = "No judge costs money." if budget is None else f"The budget is {dollars(budget)} a day (UTC)."
        say(f"Automation is ON: new files and new model versions are judged unattended. {limit}", bold=True)
    else:
        say("Automation is off, unless you have switched a sensor on in the UI.", bold=True)
    for basis in bases:
        say_basis(basis)
    say(f"The UI will be at http://{HOST}:{port}. Ctrl-C stops it.")
    home = dagster_home(loaded)
    workspace = write_yaml(loaded.home / "workspace.yaml", WORKSPACE)
    os.environ[AUTOMATION_VARIABLE] = str(int(automation))
    _become(
        loaded.folder,
        home,
        "dagster",
        "dev",
        "-w",
        str(workspace),
        "-h",
        HOST,
        "-p",
        str(port),
        "--log-level",
        "warning",
    )


def _become(folder: Path, home: Path, *command: str) -> NoReturn:
    from cascade_dag.config.project import PROJECT_VARIABLE

    os.environ.update({PROJECT_VARIABLE: str(folder), "DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1"})
    sys.stdout.flush()
    os.chdir(home)  # so that no file of the user's shadows a module
    os.execv(sys.executable, [sys.executable, "-W", "ignore:Function `dev_command`", "-m", *command])


def cluster(
    slots: Annotated[int, typer.Option(min=1, help="How many runs all the workers together take at once.")],
    project: ProjectOption = None,
) -> None:
    """Write the Dagster instance for many machines: storage in PostgreSQL, runs on Celery workers."""
    from cascade_dag import instance
    from cascade_dag.config.project import load_project

    _require_cluster_extra()
    loaded = load_project(project)
    instance.cluster_environment(loaded)
    path = instance.dagster_home(loaded) / "dagster.yaml"
    if not instance.is_cluster(path.parent):
        say(f"The earlier instance file is now {path.replace(path.with_suffix('.before-cluster'))}.")
    instance.write_yaml(path, instance.cluster_instance(slots))
    say(f"Wrote {path}. Start `cascade ui` on one machine, and `cascade worker` on each.")


def worker(
    project: ProjectOption = None,
    slots: Annotated[int, typer.Option(min=1, help="How many runs this worker takes at once. Each uses a core.")] = 1,
) -> None:
    """Start a Celery worker that takes runs."""
    from cascade_dag import instance
    from cascade_dag.config.project import load_project

    _require_cluster_extra()
    loaded = load_project(project)
    if not instance.is_cluster(home := instance.dagster_home(loaded)):
        raise InputError("this project's Dagster instance is for one machine: run `cascade cluster` first")
    # Without prefetching, a busy or dead worker holds no run that another could take.
    options = ("-Q", instance.QUEUE, "-c", str(slots), "-n", f"cascade-{os.getpid()}@%h", "--disable-prefetch")
    _become(loaded.folder, home, "celery", "-A", "dagster_celery.app", "worker", *options)


def _require_cluster_extra() -> None:
    if not find_spec("dagster_celery") or not find_spec("dagster_postgres"):
        raise InputError('many machines need the extra: run `pip install ".[cluster]"` in the checkout')


def copy_store(
    target: Annotated[
        str, typer.Argument(metavar="URL", help="Such as postgresql://user@host/name. PGPASSWORD is read.")
    ],
    project: ProjectOption = None,
) -> None:
    """Copy the store, whole, into an empty PostgreSQL database."""
    from cascade_dag.config.project import load_project
    from cascade_dag.store.copying import copy_store
    from cascade_dag.store.database import Store

    with closing(Store(load_project(project).database)) as old, closing(Store(target)) as new:
        counts = copy_store(old, new)
    say(f"Copied {counts['cascade_verdicts']:,} verdicts and {counts['cascade_labels']:,} labels.")
    say("Set CASCADE_DATABASE, or `database` in cascade.yaml, to the new URL. The old store is unchanged.")
