"""A Bayesian least-squares fit of candidates' strengths to their comparisons.

    reward A - reward B = strength A - strength B + slot bias + noise
    reward A + reward B = gain * (strength A + strength B) + level + noise

Differences survive a judge whose mood shifts from one comparison to the next. Sums double the evidence when it
does not. Both noises and the gain are estimated from the pool itself, so sums count as far as they prove useful.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cascade_dag.core.comparisons import Comparison, Pair

Floats = NDArray[np.float64]

# Variances are in units of the mean squared difference between two rewards.
STRENGTH_VARIANCE = 0.5
BIAS_VARIANCE = 0.25
LEVEL_VARIANCE = 100.0
FIRST_NOISE = 0.25
NOISE_FLOOR = 1e-6
REFITS = 4
PREFERENCE_GAP = 1.5


@dataclass(frozen=True)
class Strengths:
    means: Floats
    covariance: Floats  # of the strengths and, last, the slot bias
    noise: float  # the variance of one difference
    spare: float  # how many differences there are beyond those that the fit uses up
    unit: float  # the reward that a strength of 1 stands for
    centre: float  # the reward of a candidate of strength 0


def fit_strengths(n: int, played: Mapping[Pair, Comparison]) -> Strengths:
    slot_a, slot_b = np.array(list(played)).T
    reward_a, reward_b, preference = np.array(list(played.values())).T
    graded = preference == 0
    gaps = reward_a - reward_b
    unit = _size(gaps[graded]) or _size(gaps) or 1.0
    gaps = gaps / unit if not graded.any() else np.where(graded, gaps / unit, gaps * PREFERENCE_GAP)
    totals = (reward_a + reward_b)[graded]
    centre = float(totals.mean()) / 2 if graded.any() else 0.5
    totals = (totals - 2 * centre) / unit

    rows = np.arange(len(played))
    differences = np.zeros((len(played), n + 2))
    differences[rows, slot_a], differences[rows, slot_b], differences[:, n] = 1, -1, graded
    sums = np.abs(differences[graded])
    sums[:, n:] = 0, 1
    prior = np.diag(1 / np.array([STRENGTH_VARIANCE] * n + [BIAS_VARIANCE, LEVEL_VARIANCE]))
    d_gram, d_moment, s_gram, s_moment = differences.T @ differences, gaps @ differences, sums.T @ sums, totals @ sums

    noise, sum_noise = FIRST_NOISE, np.inf
    for _ in range(REFITS):
        covariance = np.linalg.inv(prior + d_gram / noise + s_gram / sum_noise)
        means = covariance @ (d_moment / noise + s_moment / sum_noise)
        spare = len(gaps) - np.vdot(covariance, d_gram) / noise
        sum_spare = len(totals) - np.vdot(covariance, s_gram) / sum_noise
        noise = max((np.sum((gaps - differences @ means) ** 2) + 0.1) / (spare + 1), NOISE_FLOOR)
        sum_noise = max((np.sum((totals - sums @ means) ** 2) + 0.1) / (sum_spare + 1), noise)
    return Strengths(means[:n], covariance[: n + 1, : n + 1], float(noise), float(spare), unit, centre)


def _size(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2))) if len(values) else 0.0
