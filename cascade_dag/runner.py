"""`cascade run`: bring a project up to date, through Dagster."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from cascade_dag.errors import AwaitingBatch, BudgetSpent, CascadeError, Halt, OutOfDate
from cascade_dag.launcher import Launcher
from cascade_dag.outputs import changes
from cascade_dag.pipeline import agenda, labelling, models, split
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.freshness import Survey
from cascade_dag.pipeline.progress import Progress
from cascade_dag.recovery import end_dead_runs
from cascade_dag.store import labellings, ledger

ROUNDS = 4  # an alias that moves in mid-run, or an audit that withdraws tau, starts another


@dataclass
class RunResult:
    problems: list[CascadeError] = field(default_factory=list)
    events: list[str] = field(default_factory=list)  # changes met in mid-run
    rejudged: list[str] = field(default_factory=list)  # what changed, for each batch that had labels before

    @property
    def exit_status(self) -> int:
        return max((problem.exit_status for problem in self.problems), default=0)


def run(
    project: str | Path | None = None,
    workload: str | None = None,
    *,
    retry_unresolved: bool = False,
    every_batch: bool = False,
    progress: Progress | None = None,
) -> RunResult:
    """Bad settings raise InputError before any call. What stops a single batch or workload is in the result."""
    result, began, progress = RunResult(), time.time(), progress or Progress()
    with Cascade.opened(project, workload) as cascades, Launcher(cascades[0].project, progress) as launcher:
        cascades = [cascade.fresh(progress=progress) for cascade in cascades]
        for cascade in cascades:
            cascade.check_judges()
        readable = [cascade for cascade in cascades if _read_files(cascade, result)]
        for cascade in readable:
            if retry_unresolved:
                cascade.ask_for_retry()
            try:
                _catch_up(cascade, launcher, began, every_batch, result)
            except CascadeError as error:
                result.problems.append(error)
            with cascade.store.read() as db:
                changed = changes.latest(db, cascade.name, since=began)
            result.rejudged += [f"{cascade.name}, {change.batch}: {change}" for change in changed]
        end_dead_runs(launcher.instance, cascades[0].project, cascades[0].store)
    return result


def _read_files(cascade: Cascade, result: RunResult) -> bool:
    """Read every file before any call, so that bad input costs nothing. Says whether there is anything to judge."""
    split.read_labelled(cascade)
    stopped = labelling.read_new_files(cascade).stopped
    result.problems += stopped.values()
    return len(stopped) < len(Survey(cascade).sources)


def _catch_up(cascade: Cascade, launcher: Launcher, began: float, every_batch: bool, result: RunResult) -> None:
    result.problems += agenda.collect_submissions(cascade)
    for rounds_left in reversed(range(ROUNDS)):
        for role in cascade.judges:
            models.resolve(cascade.fresh(), role, began)
        cascade = cascade.fresh()
        try:
            result.problems += _round(cascade, launcher, every_batch)
            break
        except OutOfDate as change:
            if not rounds_left:
                raise
            result.events.append(str(change))
    with cascade.store.read() as db:
        awaited = ledger.awaited_calls(db)
        unresolved = labellings.unresolved_reasons(db, cascade.name).total()
    survey = Survey(cascade.fresh())
    if awaited and (survey.threshold_why or survey.due(every_batch)):
        raise AwaitingBatch(
            f"{cascade.name}: {awaited:,} calls are with the batch API. Run again later to collect them"
        )
    if unresolved:
        raise Halt(
            f"{cascade.name}: items left unresolved: {unresolved:,}. `cascade status` gives the reasons; "
            "`cascade run --retry-unresolved` asks again, and `cascade review` takes your labels"
        )


def _round(cascade: Cascade, launcher: Launcher, every_batch: bool) -> list[CascadeError]:
    """Returns the troubles of single batches, and raises what would stop the others too."""
    survey = Survey(cascade)
    launcher.register(survey)
    if survey.threshold_why:
        launcher.calibrate(cascade)
        survey = Survey(cascade.fresh())
    problems: list[CascadeError] = []
    ready = [batch for batch in survey.due(every_batch) if batch.decision and batch.source.revision]
    for batches in agenda.into_runs(ready):
        try:
            launcher.label(cascade, batches)
        except (OutOfDate, BudgetSpent):
            raise
        except CascadeError as error:
            problems.append(error)
            for role in cascade.judges:  # after a provider's error a probe is due, and stops the rest if it fails too
                models.resolve(cascade.fresh(), role, 0)
    with cascade.store.read() as db:
        if not survey.decision and not ledger.open_submissions(db):
            raise cascade.out_of_date(survey.threshold_why or "", "threshold")
    return problems
