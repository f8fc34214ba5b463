"""The share of each label, as judged and corrected for the cascade's errors."""

from collections.abc import Sequence
from typing import Any

from cascade_dag.core import held_out, rates
from cascade_dag.core.gate import Gate
from cascade_dag.report.parts import FEWEST_GOLD, Part
from cascade_dag.report.published import Published


def label_rates(published: Published, labels: Sequence[str], parts: Sequence[Part], gate: Gate) -> dict[str, Any]:
    """`parts` must have been judged as the published labels were, or their errors would correct other labels."""
    # The paper's selection part is left out: tau was picked to look good on those few items.
    usable = [part for part in parts if part.name in ("published", "split", "check") and len(part.frame) >= FEWEST_GOLD]
    gold = max(usable, key=lambda part: (len(part.frame), part.name == "published"), default=None)
    if gold:
        frame = gold.frame
        given = frame["jev"].where(held_out.accepted(frame, gate), frame["upstream"])
        groups = frame["group"].factorize()[0]
    rows = []
    for label, judged in rates.by_label(published.tallies(), labels).items():
        corrected = None
        if gold and label is not None:
            corrected = rates.corrected_rate(judged, frame["gold"] == label, given == label, groups)
        count = int(judged.counts @ judged.totals)
        rows.append({"label": label, "count": count, "judged": judged.estimate(), "corrected": corrected})
    return {
        "items": published.total("rows"),
        "corrected_by": gold and {"part": gold.name, "items": len(gold.frame)},
        "rows": rows,
    }
