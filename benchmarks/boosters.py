"""The speed and memory of both boosters."""

import subprocess
import sys
import time

import numpy as np

import quantboost as qb
from benchmarks import peers
from benchmarks.common import friedman, geometric_mean, in_new_process, peak_bytes, race, table
from quantboost.panel.simulations import SMOOTH, simulate


def smooth_per_tree() -> str:
    """100 trees of depth 4 on Friedman's function, binning included, in seconds."""
    rows = []
    for n, p in ((10_000, 10), (100_000, 10), (100_000, 100), (1_000_000, 30)):
        X, y = friedman(n, p)
        times = race(
            lambda: qb.SmoothBoostRegressor(100).fit(X, y),
            lambda: qb.SmoothBoostRegressor(100, gates="smooth").fit(X, y),
            lambda: peers.fit_lightgbm(X, y, 100),
            lambda: peers.fit_xgboost(X, y, 100),
            lambda: peers.fit_catboost(X, y, 100),
            rounds=15 if n < 100_000 else 3,
            budget=8,
        )
        rows.append([f"{n:,} × {p}", *times, times[2] / times[0], times[2] / times[1]])
    header = ["size", "default", '"smooth"', "LightGBM", "XGBoost", "CatBoost"]
    return table([*header, "LightGBM ÷ default", 'LightGBM ÷ "smooth"'], rows)


def smooth_whole_fit() -> str:
    """Five folds and the refit, then forecasts of 100,000 rows: LightGBM's time ÷ ours.

    LightGBM has depth 4 and rate 0.1, and stops 20 rounds after its best.
    """
    rows = []
    for name in SMOOTH:
        row: list = [name]
        for n in (10_000, 100_000):
            (X, y, _), test = simulate(name, n, 1), simulate(name, 100_000, 999)[0]
            folds, models = list(qb.PurgedKFold().split(X, groups=np.arange(n))), {}
            fits = race(
                lambda: models.update(ours=qb.SmoothBoostRegressor().fit(X, y)),
                lambda: models.update(peer=peers.cross_validated_lightgbm(X, y, folds)),
                budget=3,
            )
            forecasts = race(
                lambda: models["ours"].predict(test), lambda: models["peer"].predict(test)
            )
            row += [fits[1] / fits[0], forecasts[1] / forecasts[0]]
        rows.append(row)
    rows.append(["geometric mean", *map(geometric_mean, list(zip(*rows, strict=True))[1:])])
    return table(["function", "fit, 10,000", "forecast", "fit, 100,000", "forecast"], rows)


def measure_smooth(n: int) -> tuple[float, ...]:
    qb.SmoothBoostRegressor().fit(*friedman(500, 10))
    X, y = friedman(n, 100)
    before, start = peak_bytes(), time.perf_counter()
    trees = qb.SmoothBoostRegressor().fit(X, y).n_estimators_
    whole, memory = time.perf_counter() - start, (peak_bytes() - before) / X.nbytes
    return *race(lambda: qb.SmoothBoostRegressor(100).fit(X, y), rounds=1), whole, trees, memory


def smooth_scaling() -> str:
    """Friedman's function with 100 columns. Memory is the default fit's peak beyond its input."""
    rows = []
    for n in (300_000, 1_000_000, 3_000_000):
        fixed, whole, trees, memory = in_new_process("boosters", f"measure_smooth({n})")
        rows.append([n, fixed, fixed / n * 1e6, whole, int(trees), memory])
    header = ["rows", "100 trees, s", "per million rows", "default fit, s", "its trees"]
    return table([*header, "memory ÷ float32 matrix"], rows)


def busy_machine() -> str:
    """100 trees on 100,000 × 10, in seconds, alone and beside one process that never rests."""
    X, y = friedman(100_000, 10)
    fits = {
        "smooth trees": lambda: qb.SmoothBoostRegressor(100).fit(X, y),
        "DART": lambda: qb.DartRegressor(100).fit(X, y),
        "LightGBM": lambda: peers.fit_lightgbm(X, y, 100),
    }
    alone = race(*fits.values())
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            beside = race(*fits.values(), budget=5)
        finally:
            other.kill()
    return table(["", "alone", "beside it"], zip(fits, alone, beside, strict=True))


def dart_speed() -> str:
    """Depth 5, `drop_rate` 0.1, `skip_drop` 0.5, rate 0.1, in seconds. Forecasts are of X."""
    rows = []
    for n, p, rounds in ((10_000, 10, 500), (100_000, 50, 300), (1_000_000, 30, 300)):
        X, y = friedman(n, p)
        dropout, models = {"drop_rate": 0.1, "skip_drop": 0.5}, {}
        ours = qb.DartRegressor(rounds, "lightgbm", 0.1, 5, **dropout)
        own, lightgbm = race(
            lambda: ours.fit(X, y),
            lambda: models.update(
                peer=peers.fit_lightgbm(X, y, rounds, 5, boosting="dart", **dropout)
            ),
        )
        row: list = [f"{n:,} × {p}, {rounds} rounds", own, lightgbm, lightgbm / own, "", ""]
        if n < 1_000_000:
            settings = {"booster": "dart", "rate_drop": 0.1, "skip_drop": 0.5}
            (xgboost,) = race(lambda: peers.fit_xgboost(X, y, rounds, 5, **settings), rounds=1)
            row[4:] = xgboost, xgboost / own
        forecasts = race(lambda: ours.predict(X), lambda: models["peer"].predict(X), budget=3)
        rows.append([*row, forecasts[1] / forecasts[0]])
    header = ["size", "ours", "LightGBM", "÷ ours", "XGBoost", "÷ ours"]
    return table([*header, "forecast: LightGBM ÷ ours"], rows)


def measure_dart(cache_mb: int) -> tuple[float, float]:
    qb.DartRegressor(5).fit(*friedman(500, 10))
    X, y = friedman(300_000, 10)
    model, before = qb.DartRegressor(2000, max_drop=50, cache_mb=cache_mb), peak_bytes()
    return *race(lambda: model.fit(X, y), rounds=1), (peak_bytes() - before) / 2**20


def dart_memory() -> str:
    """2,000 rounds on 300,000 × 10, whose leaves would fill 572 MiB, with `max_drop` 50."""
    rows = [[cap, *in_new_process("boosters", f"measure_dart({cap})")] for cap in (0, 64, 256)]
    return table(["cache_mb", "seconds", "peak beyond the input, MiB"], rows)
