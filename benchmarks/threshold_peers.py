"""MAPIE and BARGAIN on the same verdicts. Both promise agreement with upstream, and use no human label.

They are not dependencies of the project: `pip install mapie bargain`.
"""

import warnings

import numpy as np
import pandas as pd

from benchmarks.threshold_populations import RISK, SPLIT, TOLERANCE, draw, true_loss

POOL = 20_000


def mapie(population: pd.DataFrame, rng: np.random.Generator) -> "pd.Series[bool]":
    from mapie.risk_control import BinaryClassificationController, BinaryRisk

    split = draw(population, SPLIT, rng)
    accepted_disagreement = BinaryRisk(
        risk_occurrence=lambda agrees, accepted: (accepted == 1) & (agrees == 0),
        risk_condition=lambda agrees, accepted: np.ones(len(agrees), dtype=bool),
        higher_is_better=False,
    )
    controller = BinaryClassificationController(
        predict_function=lambda q: np.hstack([1 - q, q]),
        risk=accepted_disagreement,
        target_level=TOLERANCE,
        confidence_level=1 - RISK,
        best_predict_param_choice="recall",
        list_predict_params=np.unique(population.q),  # the same candidates as the certified rule's
        fwer_method="fixed_sequence",
    )
    with warnings.catch_warnings(action="ignore"):  # it warns when nothing passes
        controller.calibrate(split[["q"]].to_numpy(), (split.jev == split.upstream).to_numpy(dtype=int))
    return population.q >= min(controller.valid_predict_params, default=np.inf)


def measure_bargain(population: pd.DataFrame, pools: int) -> tuple[float, float]:
    """It labels a pool and returns no tau, so it is scored on the pool, with its own calibration calls."""
    runs = [_bargain(draw(population, POOL, np.random.default_rng(seed)), seed) for seed in range(pools)]
    escalated, broken = np.mean(runs, axis=0)
    return escalated, broken


def _bargain(pool: pd.DataFrame, seed: int) -> tuple[float, bool]:
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    jev, q, upstream = pool.jev.tolist(), pool.q.tolist(), pool.upstream.fillna("failed").tolist()

    class Jev(Proxy):
        def proxy_func(self, row):
            return jev[row], q[row]

    class Upstream(Oracle):
        def oracle_func(self, row, proposed):
            return upstream[row] == proposed, upstream[row]

    judges = Jev(verbose=False, max_workers=1), Upstream(verbose=False, max_workers=1)
    cascade = BARGAIN_A(*judges, target=1 - TOLERANCE, delta=RISK, verbose=False, seed=seed)
    escalated = np.array(cascade.process(list(range(len(pool))), return_oracle_usage=True)[1])
    return escalated.mean(), (true_loss(pool) * ~escalated).mean() > TOLERANCE
