"""Whole studies."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import quantboost as qb
from benchmarks import peers
from benchmarks.common import in_new_process, peak_bytes, race, table

DEMO = Path(__file__).parents[1] / "studies/us_stocks.toml"
N_ASSETS, N_DATES, N_FEATURES, HORIZON, BLOCK = 1000, 3000, 94, 5, 150


def demo() -> str:
    """`quantboost run studies/us_stocks.toml` and other commands, in seconds."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "NUMBA_CACHE_DIR": f"{folder}/kernels"}
        prices = f"{folder}/starter/market.csv"
        ingest = "--store", folder, "--entity", "ticker", "--delay", "1d"

        def seconds(*arguments: object) -> float:
            command = [sys.executable, "-m", "quantboost", *map(str, arguments)]
            return race(
                lambda: subprocess.run(command, env=environment, check=True, capture_output=True),
                rounds=1,
            )[0]

        rows = [
            ["the first run, which compiles", seconds("run", DEMO, "--out", f"{folder}/first")],
            ["a run into a new folder", seconds("run", DEMO, "--out", f"{folder}/second")],
            ["a run that reuses every fit", seconds("run", DEMO, "--out", f"{folder}/second")],
            ["`report`", seconds("report", f"{folder}/second")],
            ["`predict`", seconds("predict", DEMO, "--out", f"{folder}/second")],
            ["`audit`", seconds("audit", DEMO, "--out", f"{folder}/second")],
            ["`init`", seconds("init", f"{folder}/starter")],
            ["`inspect` of its market", seconds("inspect", prices)],
            ["`ingest` of it", seconds("ingest", prices, *ingest)],
            ["`run` of its study", seconds("run", f"{folder}/starter/study.toml")],
            ["`--help`", seconds("--help")],
        ]
        stamps = {}
        qb.run_study(
            DEMO,
            f"{folder}/second",
            progress=lambda stage, *_: stamps.setdefault(stage, time.perf_counter()),
        )
    checks = stamps["Writing the feature and label stores"] - stamps["Checking for look-ahead"]
    return table(
        ["command", "seconds"], [*rows, ["the audits before fitting, within a run", checks]]
    )


def write_panel(path: str) -> tuple[int]:
    rng, shape = np.random.default_rng(0), (N_ASSETS, N_DATES)
    columns = {f"x{k}": rng.standard_normal(shape, np.float32).ravel() for k in range(N_FEATURES)}
    signal = (
        np.tanh(columns["x3"]) + columns["x17"] * np.tanh(columns["x40"]) + 0.3 * columns["x77"]
    )
    returns = 0.02 * rng.standard_normal(shape) + 0.01 * rng.standard_normal(N_DATES)
    returns[:, 1:] += 0.002 * signal.reshape(shape)[:, :-1]
    entity, date = np.indices(shape).reshape(2, -1)
    keys = {
        "entity": pl.Series(entity).cast(pl.String).str.zfill(4),
        "time": np.busday_offset("2010-01-04", date),
    }
    pl.DataFrame({**keys, "ret": returns.ravel(), **columns}).write_parquet(path)
    return (0,)


def our_study(path: str) -> float:
    study = {
        "data": {"path": path, "returns": "ret"},
        "features": {
            f"x{k}": {"kind": "column", "column": f"x{k}", "delay": 0} for k in range(N_FEATURES)
        },
        "label": {"horizon": HORIZON},
        "walk_forward": {
            "first_test": str(np.busday_offset("2010-01-04", N_DATES - 10 * BLOCK)),
            "refit_every": BLOCK,
        },
        "models": {"smooth": {"kind": "smooth"}},
    }
    return qb.run_study(study, f"{path}.out").forecast["smooth"]["r2_zero"]


def their_study(path: str) -> float:
    growth = pl.col("ret").log1p().rolling_sum(HORIZON).shift(-HORIZON).over("entity")
    frame = pl.read_parquet(path).with_columns(y=growth.exp() - 1).drop_nulls("y").sort("time")
    X, y = frame.select(pl.selectors.starts_with("x")).to_numpy(order="c"), frame["y"].to_numpy()
    dates, forecasts = np.arange(len(y)) // N_ASSETS, []
    del frame
    for refit in range(N_DATES - 10 * BLOCK, N_DATES, BLOCK):
        train = slice((refit - HORIZON + 1) * N_ASSETS)
        folds = list(qb.PurgedKFold(5, HORIZON, HORIZON).split(X[train], groups=dates[train]))
        model = peers.cross_validated_lightgbm(X[train], y[train], folds)
        forecasts.append(model.predict(X[refit * N_ASSETS : (refit + BLOCK) * N_ASSETS]))
    forecast = np.concatenate(forecasts)
    return (
        1 - np.square(y[-len(forecast) :] - forecast).sum() / np.square(y[-len(forecast) :]).sum()
    )


def measure_study(study, path: str) -> tuple[float, float, float]:
    start = time.perf_counter()
    r2 = study(path)
    return time.perf_counter() - start, peak_bytes() / (4 * N_ASSETS * N_DATES * N_FEATURES), r2


def large_study() -> str:
    """3 million rows, 94 features and 10 refits, each choosing its trees on five purged folds.

    Both start from one Parquet file. Ours also audits, writes its stores and draws its report.
    Memory is the whole process's peak.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/panel.parquet"
        in_new_process("studies", f"write_panel({path!r})")
        found = {
            name: in_new_process("studies", f"measure_study({function}, {path!r})")
            for name, function in (("ours", "our_study"), ("polars and LightGBM", "their_study"))
        }
    rows = [
        [name, seconds, seconds / found["ours"][0], memory, f"{r2:.3%}"]
        for name, (seconds, memory, r2) in found.items()
    ]
    return table(["", "seconds", "÷ ours", "memory ÷ float32 matrix", "R²"], rows)
