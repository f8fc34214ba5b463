"""Simulated judges for the tournament benchmarks. Each errs in its own way about qualities drawn from U(0, 1)."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

Compare = Callable[[int, int], tuple[float, float]]


@dataclass(frozen=True)
class Noise:
    """The first four are standard deviations."""

    call: float = 0.0  # on each reward, new in every comparison
    pair: float = 0.0  # on each reward, the same whenever two candidates meet, in either order
    offset: float = 0.0  # on both rewards of a comparison alike
    candidate: float = 0.0  # on a candidate's reward, the same against everyone
    bias: float = 0.0  # added in slot A
    outliers: float = 0.0  # the share of rewards that are drawn at random
    shape: Callable[[float, float], tuple[float, float]] = lambda a, b: (a, b)

    def judge(self, qualities: list[float], rng: random.Random) -> Compare:
        seen = [quality + rng.gauss(0, self.candidate) for quality in qualities]
        against = [[rng.gauss(value, self.pair) for _ in seen] for value in seen]

        def reward(mean: float) -> float:
            return rng.random() if rng.random() < self.outliers else rng.gauss(mean, self.call)

        def compare(a: int, b: int) -> tuple[float, float]:
            offset = rng.gauss(0, self.offset)
            return self.shape(reward(against[a][b] + offset + self.bias), reward(against[b][a] + offset))

        return compare


def clipped(a: float, b: float) -> tuple[float, float]:
    return min(max(a, 0.0), 1.0), min(max(b, 0.0), 1.0)


def five_levels(a: float, b: float) -> tuple[float, float]:
    a, b = clipped(a, b)
    return round(4 * a) / 4, round(4 * b) / 4


def win_or_lose(a: float, b: float) -> tuple[float, float]:
    return float(a > b), float(a < b)


def probability(a: float, b: float) -> tuple[float, float]:
    p = 1 / (1 + math.exp(8 * (b - a)))
    return p, 1 - p


MILD = "mild noise and bias"
JUDGES = {
    "perfect": Noise(),
    "perfect, win or lose": Noise(shape=win_or_lose),
    "bias alone": Noise(bias=0.1),
    MILD: Noise(call=0.05, bias=0.05),
    "mild, strong bias": Noise(call=0.05, bias=0.2),
    "mild, clipped": Noise(call=0.05, bias=0.05, shape=clipped),
    "mild, common offsets": Noise(call=0.05, bias=0.05, offset=0.2),
    "mild, per pair": Noise(pair=0.05, bias=0.05),
    "mild, per candidate": Noise(call=0.05, bias=0.05, candidate=0.05),
    "mild, 5% outliers": Noise(call=0.05, bias=0.05, outliers=0.05),
    "mild, five levels": Noise(call=0.05, bias=0.05, shape=five_levels),
    "mild, win or lose": Noise(call=0.05, bias=0.05, shape=win_or_lose),
    "mild, probabilities": Noise(call=0.05, bias=0.05, shape=probability),
    "heavy": Noise(call=0.3, bias=0.05),
    "heavy, clipped": Noise(call=0.3, bias=0.05, shape=clipped),
    "heavy, common offsets": Noise(call=0.3, bias=0.05, offset=0.5),
    "heavy, per pair": Noise(pair=0.3, bias=0.05),
    "heavy, per pair, offsets": Noise(pair=0.3, bias=0.05, offset=0.5),
    "heavy, win or lose": Noise(call=0.3, bias=0.05, shape=win_or_lose),
}
