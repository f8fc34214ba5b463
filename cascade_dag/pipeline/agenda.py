"""What to run next."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from cascade_dag.core.digests import fingerprint
from cascade_dag.engine.collecting import collect
from cascade_dag.errors import CascadeError
from cascade_dag.pipeline import models, setbacks
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.freshness import Batch, Survey
from cascade_dag.pipeline.setbacks import BUDGET, MODELS, THRESHOLD
from cascade_dag.store import attempts, ledger, notes
from cascade_dag.store.decisions import Decision

# A run costs seconds before it does anything, so many small batches share one.
FEWEST_TO_SHARE = 13
SMALL_BYTES = 1_000_000
SHARED_BATCHES = 250
SHARED_BYTES = 20_000_000
OPEN = -1


@dataclass
class Agenda:
    probe: bool = False
    calibrate: bool = False
    runs: list[list[Batch]] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)  # why other work is held back


def into_runs(batches: Sequence[Batch]) -> list[list[Batch]]:
    """In the same order."""
    if sum(batch.source.file.size <= SMALL_BYTES for batch in batches) < FEWEST_TO_SHARE:
        return [[batch] for batch in batches]
    runs: list[list[Batch]] = []
    room = 0
    for batch in batches:
        size = batch.source.file.size
        small = size <= SMALL_BYTES
        if not (small and size <= room and runs and len(runs[-1]) < SHARED_BATCHES):
            runs.append([])
            room = SHARED_BYTES if small else 0
        runs[-1].append(batch)
        room -= size
    return runs


def collect_submissions(cascade: Cascade) -> list[CascadeError]:
    """Of every workload, since they share verdicts and the budget. Returns what could not be collected."""
    closed, troubles = collect(cascade.project, cascade.account("judging"))
    if closed:
        with cascade.store.write() as db:
            attempts.clear_all(db, setbacks.AWAITING, BUDGET)  # results came, and reservations went
    return troubles


def probe_goal(cascade: Cascade) -> str:
    """Failed probes start afresh with each interval, so that an outage of any length mends by itself."""
    interval = int(time.time() / cascade.project.config.automation.probe_seconds)
    return fingerprint(interval, [judge.settings.model_dump() for judge in cascade.judges.values()])


def threshold_goal(survey: Survey) -> str:
    # Not the threshold's fingerprint, which the run itself changes when it draws the split.
    era = survey.eras[-1]
    return fingerprint(era.terms, era.number, [source.fingerprint for source in era.labelled])


def open_release(cascade: Cascade) -> None:
    """The schedule has come round: old batches may follow the next tau that is chosen or confirmed."""
    with cascade.store.write() as db:
        notes.set_to(db, _release_note(cascade), OPEN)


def close_release(cascade: Cascade, decision: Decision) -> None:
    with cascade.store.write() as db:
        if notes.get(db, _release_note(cascade)) == OPEN:
            notes.set_to(db, _release_note(cascade), decision.id)


def _release_note(cascade: Cascade) -> str:
    return f"released threshold:{cascade.name}"


def next_unattended(survey: Survey, busy: Collection[str], room: int) -> Agenda:
    """What automation should start, given the subjects of unfinished runs and room for so many more.

    Each request is counted as a try.
    """
    agenda, cascade = Agenda(), survey.cascade
    with cascade.store.read() as db:
        tried = attempts.of(db, cascade.name)
        awaiting = bool(ledger.open_submissions(db))
        release = notes.get(db, _release_note(cascade))
    goals: dict[str, str] = {}

    def may_start(subject: str, goal: str) -> bool:
        if subject in busy:
            return False
        if reason := setbacks.holds_back(cascade, tried.get(subject), goal, awaiting):
            agenda.waiting.append(f"{subject.lstrip('~')}: {reason}")
        return not reason

    unchecked = models.due(cascade, time.time() - cascade.project.config.automation.probe_seconds)
    if unchecked and THRESHOLD not in busy and may_start(MODELS, goal := probe_goal(cascade)):
        agenda.probe, goals[MODELS] = True, goal
    if not models.due(cascade, 0) and survey.sources:
        due = survey.due()
        # On a schedule, only new samples are worth a new tau before the schedule comes round.
        scheduled = cascade.workload.schedule is not None
        wanted = not scheduled or any(not batch.is_rejudging for batch in due) or release == OPEN
        if not survey.decision:
            if wanted and may_start(THRESHOLD, goal := threshold_goal(survey)):
                agenda.calibrate, goals[THRESHOLD] = True, goal
        else:
            released = not scheduled or release == survey.decision.id
            due = [batch for batch in due if released or not batch.is_rejudging]
            ready = [batch for batch in due if may_start(batch.key, batch.goal)]
            held = {batch.key for batch in due} - {batch.key for batch in ready} - set(busy)
            if not any(tried[key].setback == BUDGET for key in held):
                agenda.runs = into_runs(ready)[: max(room, 0)]
                goals |= {batch.key: batch.goal for run in agenda.runs for batch in run}
    if goals:
        with cascade.store.write() as db:
            for subject, goal in goals.items():
                attempts.begin(db, cascade.name, subject, goal)
    return agenda
