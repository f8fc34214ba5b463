"""Choosing tau: both judges answer the split, and a rule decides."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from cascade_dag.core.digests import fingerprint
from cascade_dag.core.gate import ESCALATE_ALL, Gate
from cascade_dag.pipeline import answering, split
from cascade_dag.pipeline.answering import Assignment
from cascade_dag.pipeline.cascade import Cascade
from cascade_dag.pipeline.freshness import Survey
from cascade_dag.store import answers, decisions, human
from cascade_dag.store.database import lock
from cascade_dag.store.decisions import Decision

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["id", "content", "gold", "group", "slice", "jev", "q", "detail", "jev_cost", "upstream", "upstream_cost"]
CERTIFIED_UNITS = {
    "best_of_n": "Tau gates single comparisons, and says nothing of winners.",
    "progress": "Tau gates the final yes or no, and says nothing of the scores.",
}


def assignments(survey: Survey) -> tuple[Assignment, Assignment]:
    cascade = survey.cascade
    setup = cascade.require_setup().held_out
    if not (revision := split.stored(survey)):
        raise cascade.out_of_date("the held-out split is missing or out of date", "held_out_split")
    with cascade.store.write() as db:
        return answering.for_jev(db, setup, revision.id), answering.for_upstream(
            db, setup, revision.id, Gate(ESCALATE_ALL)
        )


def judge_split(cascade: Cascade) -> tuple[Assignment, Assignment]:
    first, upstream = assignments(Survey(cascade))
    answering.answer(cascade, [first], "calibration", "Jev on the held-out split")
    with cascade.store.read() as db:
        answering.distrust_jev(db, first.selection, first.selection.totals(db), "the held-out split")
    answering.answer(cascade, [upstream], "calibration", "upstream on the held-out split")
    return first, upstream


def held_out_frame(cascade: Cascade, sets: list[int], meaning: str) -> "pd.DataFrame":
    """One row per held-out item. `gold` is the best label known; `file_gold` was not picked for review."""
    import pandas as pd

    with cascade.store.read() as db:
        frame = pd.DataFrame(answers.side_by_side(db, *sets), columns=COLUMNS).astype({"q": float, "gold": object})
        reviewed = frame["content"].map(human.current(db, cascade.name, meaning)).astype(object)
    groups = frame["group"].astype(object).fillna(frame["content"])  # copies of one content are not independent
    return frame.assign(
        file_gold=frame["gold"],
        gold=reviewed.fillna(frame["gold"]),
        group=frame.index if cascade.workload.threshold.ignore_groups else groups,
        tie=(frame["q"] == 0.5) & (cascade.rubric.kind in ("pairwise", "best_of_n")),
    )


def choose(cascade: Cascade) -> Decision:
    survey = Survey(cascade)
    if survey.decision and not cascade.retry_failures:
        return survey.decision
    first, upstream = assignments(survey)
    with cascade.store.read() as db:
        totals = [assignment.selection.totals(db) for assignment in (first, upstream)]
    if any(total.answered < total.rows for total in totals):
        raise cascade.out_of_date("the held-out verdicts are missing or out of date", "held_out_verdicts")
    sets = [first.selection.revision_id, first.selection.set_id, upstream.selection.set_id]
    evidence = weigh(survey, held_out_frame(cascade, sets, cascade.rubric.meaning))
    setup = cascade.require_setup()
    evidence |= {
        "sets": sets,
        "failures": sum(total.failed for total in totals),
        "terms": survey.terms,
        "split": survey.split_fingerprint,
        "generation": survey.generation,
        # A batch that a fresh split was drawn from is what tau was chosen for, and cannot withdraw it.
        "vouched_for": [int(revision) for revision in survey.draw.pool] if survey.generation and survey.draw else [],
        "series": fingerprint(setup.fingerprint, survey.split_fingerprint, evidence["tau"], evidence["slices"]),
    }
    with cascade.store.write() as db:
        lock(db, f"threshold:{cascade.name}")
        latest = decisions.latest(db, cascade.name)
        if latest and latest.fingerprint == survey.threshold_fingerprint and not cascade.retry_failures:
            return latest
        return decisions.add(db, cascade.name, survey.threshold_fingerprint, setup, evidence, cascade.run_id)


def weigh(survey: Survey, frame: "pd.DataFrame") -> dict[str, Any]:
    from cascade_dag.core import held_out
    from cascade_dag.core.thresholds import select_threshold, selection_rows

    settings = survey.settings
    unreviewed = frame.assign(gold=frame["file_gold"])
    selecting, checking = frame, unreviewed
    if settings.rule in ("lower_bound", "point"):
        chosen = selection_rows(unreviewed)
        selecting, checking = unreviewed[chosen], unreviewed[~chosen]
    threshold = select_threshold(selecting, **settings.model_dump(exclude={"split_size", "ignore_groups"}))
    if unit := CERTIFIED_UNITS.get(survey.cascade.rubric.kind):
        threshold = replace(threshold, promise=f"{threshold.promise} {unit}")
    gate = Gate(threshold.tau, threshold.slices)
    if settings.rule == "certified" and not gate.escalates_all and held_out.saves_nothing(frame, gate):
        advice = f"At tau {gate.tau:g}, Jev's verdicts would cost more than the upstream calls that they save."
        promise = "Every item goes to the upstream judge, so nothing is lost."
        threshold = replace(threshold, tau=ESCALATE_ALL, slices={}, escalated=1.0, advice=advice, promise=promise)
        gate = Gate(ESCALATE_ALL)
    return asdict(threshold) | held_out.describe(frame, gate) | {"check": held_out.check(checking, gate)}
