"""How often the statistics cry wolf."""

import tempfile

import numpy as np
import polars as pl
from scipy.signal import lfilter

import quantboost as qb
from benchmarks.common import table

CLAIMS = ("yes", "qualified")


def verdicts(seed: int, strength: float) -> tuple[bool, bool]:
    column = {"kind": "column", "delay": 1}
    study = {
        "data": {
            "frame": qb.synthetic_market(40, 1000, strength, seed),
            "price": "close",
            "delisting_return": "delisting_return",
        },
        "features": {
            "value": column | {"column": "value"},
            "quality": column | {"column": "quality"},
            "trend": {"kind": "return", "window": 21},
        },
        "label": {"horizon": 5},
        "walk_forward": {"first_test": "2016-07-01", "refit_every": "1y"},
        "models": {"smooth": {"kind": "smooth"}, "ols": {"kind": "linear"}},
        "strategy": {"rebalance_every": 5},
        "costs": {},
    }
    with tempfile.TemporaryDirectory() as folder:
        results = qb.run_study(study, folder)
    models = results.record.verdicts.models.values()
    return (
        any(model.predicts.outcome in CLAIMS for model in models),
        any(model.earns.outcome in CLAIMS for model in models),
    )


def claims_of_skill() -> str:
    """Whole studies of a smooth and a linear model on synthetic markets, with free trading.

    Each has 40 assets, 1,000 dates, a common factor and five-date labels. A report makes a claim
    if it says "Yes" for either model, with or without a qualification.
    """
    rows = []
    for strength, count in ((0.0, 200), (0.08, 20)):
        shares = np.mean([verdicts(seed, strength) for seed in range(count)], axis=0)
        rows.append([strength, count, *(f"{share:.1%}" for share in shares)])
    return table(["planted correlation", "markets", "says it predicts", "says it earns"], rows)


def honest_panel(seed: int, n_columns: int) -> tuple[pl.DataFrame, int]:
    """Predictors of every persistence, past returns and past volatilities, under clustered risk."""
    rng = np.random.default_rng(seed)
    shape, horizon = (rng.integers(3, 30), rng.integers(120, 400)), int(rng.choice([1, 1, 5, 12]))
    risk = np.exp(lfilter([0.15], [1, -0.95], rng.standard_normal(shape)))
    signal = rng.standard_normal(shape)
    returns = risk * (rng.standard_t(5, shape) + rng.standard_normal(shape[1]))
    returns[:, 1:] += 0.3 * signal[:, :-1]
    columns = {
        "y": np.roll(lfilter(np.ones(horizon), 1, returns), -horizon, axis=1),
        "signal": signal,
    }
    columns["y"][:, -horizon:] = np.nan
    for k in range(n_columns - 1):
        window = np.ones(rng.integers(1, 24))
        sources = (
            returns,
            returns**2,
            signal + rng.standard_normal(shape),
            np.tile(returns.mean(0), (shape[0], 1)),
        )
        columns[f"x{k}"] = lfilter(window, 1, sources[k % 4])
    entity, time = np.indices(shape).reshape(2, -1)
    return pl.DataFrame(
        {
            "entity": entity,
            "time": time,
            **{name: values.ravel() for name, values in columns.items()},
        }
    ), horizon


def timing_screen_alarms() -> str:
    """Honest panels of 3 to 29 assets with a real signal, past returns and past volatilities."""
    rows = []
    for n_columns in (5, 100):
        panels = (honest_panel(seed, n_columns) for seed in range(200))
        rows.append(
            [
                n_columns,
                200,
                sum(
                    bool(qb.screen_timing(frame, horizon=horizon).flagged)
                    for frame, horizon in panels
                ),
            ]
        )
    return table(["columns", "panels", "with any column flagged"], rows)
