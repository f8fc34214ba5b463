"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from cascade_dag.cli import auditing, labelling, reviewing, serving, starting
from cascade_dag.cli.terminal import complain
from cascade_dag.errors import CascadeError

app = typer.Typer(
    help="Judge LLM outputs with a cheap judge first, and a strong one where it is unsure.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and keys are among them
)
PANELS = {
    "Start": (starting.demo, starting.init),
    "Label": (labelling.plan, labelling.run, labelling.status, labelling.export, reviewing.review, labelling.retire),
    "Audit": (auditing.explain, auditing.diff, auditing.verify, auditing.report),
    "Serve": (serving.ui, serving.cluster, serving.worker, serving.copy_store),
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def main() -> None:
    try:
        app(prog_name="cascade")
    except CascadeError as error:
        complain(error)
        sys.exit(error.exit_status)
    except OSError as error:
        if not error.filename:
            raise
        complain(f"{error.filename}: {error.strerror}")
        sys.exit(2)
