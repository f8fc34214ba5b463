"""The standing audit: has disagreement on accepted items risen beyond what the split showed?

Suppose that the rate rose just before some batch. Bet that disagreements from there on outrun the rate of all that
came before, the split included. Each batch starts such a bet with a share of one unit of wealth, and the alarm is
their total reaching 1 / risk.
"""

import math
from collections.abc import Sequence

RISES = (1.5, 2.0, 4.0, 16.0)  # the odds ratios bet on


def has_drifted(baseline: tuple[int, int], audits: Sequence[tuple[int, int]], risk: float) -> bool:
    """`baseline` and each of `audits`, in time order, are (accepted items, those on which the judges disagreed)."""
    items, disagreed = baseline
    rate = (disagreed + 2 * math.sqrt(disagreed) + 3) / (items + 3)
    if rate >= 1:
        return False
    wealth = [0.0] * len(RISES)
    for number, (audited, found) in enumerate(audits, 1):
        for i, rise in enumerate(RISES):
            gain = found * math.log(rise) - audited * math.log1p(rate * (rise - 1))
            wealth[i] = (wealth[i] + 1 / (number * (number + 1))) * math.exp(min(gain, 100))
        if sum(wealth) / len(RISES) >= 1 / risk:
            return True
    return False
