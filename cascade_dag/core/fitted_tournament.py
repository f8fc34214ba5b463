"""A knockout, then the comparisons that say most about who is best, with a fit over all of them."""

import numpy as np

from cascade_dag.core.comparisons import Comparison, Pair, Rounds, Standings
from cascade_dag.core.strengths import Strengths, fit_strengths

DECIMALS = 6


def play_fitted(order: list[int], budget: int) -> Rounds[Standings]:
    n = len(order)
    played: dict[Pair, Comparison] = {}
    champion = yield from _knockout(order, played)
    fit = fit_strengths(n, played)
    while pairs := _most_telling(fit, played, min(budget - len(played), max(2, n // 4))):
        played.update(zip(pairs, (yield pairs), strict=True))
        fit = fit_strengths(n, played)
    means = fit.means.round(DECIMALS)
    if all(_winner(pair, result) == champion for pair, result in played.items() if champion in pair):
        means[champion] = max(means[champion], np.delete(means, champion).max() + 10**-DECIMALS)
    return Standings([fit.centre + fit.unit * mean for mean in means.tolist()], len(played))


def _winner(pair: Pair, result: Comparison) -> int:
    return pair[0] if result.a >= result.b else pair[1]


def _knockout(order: list[int], played: dict[Pair, Comparison]) -> Rounds[int]:
    standing = order
    while len(standing) > 1:
        pairs = list(zip(standing[::2], standing[1::2], strict=False))
        played.update(zip(pairs, (yield pairs), strict=True))
        standing = standing[2 * len(pairs) :] + [_winner(pair, played[pair]) for pair in pairs]
    return standing[0]


def _most_telling(fit: Strengths, played: dict[Pair, Comparison], count: int) -> list[Pair]:
    n = len(fit.means)
    hope = (fit.means + 2 * np.sqrt(fit.covariance.diagonal()[:n])).round(DECIMALS)
    value = hope[:, None] + hope
    np.fill_diagonal(value, -np.inf)
    for (a, b), result in played.items():
        value[a, b] = -np.inf
        if result.preference:
            value[b, a] = -np.inf
    picks = np.argsort(-value, axis=None, kind="stable")[:count].tolist()
    return [divmod(pick, n) for pick in picks if value.flat[pick] > -np.inf]
