"""Every feature through each way of calling it, on ordinary and awkward panels."""

import functools
import tempfile
from collections.abc import Callable

import numpy as np
import polars as pl

import quantboost as qb
from benchmarks import peers
from benchmarks.common import race, table

COLUMNS = [f"x{k}" for k in range(10)]
FEATURES = {
    "momentum": {"kind": "return", "window": 21, "rank": True},
    "risk": {"kind": "volatility", "window": 21, "zscore": True},
    "beta": {"kind": "beta", "window": 21},
    "high": {"kind": "high_distance", "window": 21, "winsorize": 0.01},
}
Jobs = dict[str, Callable[[], object]]


def panel(n_assets: int, n_dates: int, trait: str = "") -> pl.DataFrame:
    rng, shape = np.random.default_rng(n_assets), (n_assets, n_dates)
    draw = functools.partial(rng.standard_t, 1.5 if trait == "heavy" else 30, shape)
    X = np.array([draw() for _ in COLUMNS])
    y = 0.3 * np.tanh(X[0]) + 0.3 * np.tanh(X[1]) * np.tanh(X[2]) + draw()
    ret = 0.01 * np.clip(np.roll(y, 2, axis=1), -50, 50)
    if trait == "missing":
        X[rng.random(X.shape) < 0.5] = np.nan
    entity, date = np.indices(shape)
    start = np.zeros((n_assets, 1))
    if trait == "unbalanced":  # most assets are young, and a few have the whole history
        start = n_dates - 5 - (n_dates - 5) * rng.random((n_assets, 1)) ** 9
    values = {"close": np.cumprod(1 + ret, axis=1), "ret": ret, "y": y}
    kept = date >= start
    return pl.DataFrame(
        {
            "entity": pl.Series(entity[kept]).cast(pl.String).str.zfill(5),
            "time": np.busday_offset("2010-01-04", date[kept]),
            **{
                name: each[kept]
                for name, each in (values | dict(zip(COLUMNS, X, strict=True))).items()
            },
        }
    )


def matrix_jobs(rows: pl.DataFrame, library: str) -> Jobs:
    def given(frame):
        return frame if library == "polars" else getattr(frame, f"to_{library}")()

    X, y, times = given(rows[COLUMNS]), given(rows["y"]), given(rows["time"])
    smooth, dart = qb.SmoothBoostRegressor(100), qb.DartRegressor(100)
    search = qb.PurgedSearchCV(qb.SmoothBoostRegressor(), {"depth": [2, 4]})
    return {
        "five purged folds": lambda: list(qb.PurgedKFold(5, 5).split(X, groups=times)),
        "100 smooth trees": lambda: smooth.fit(X, y, times=times),
        "their forecasts": lambda: smooth.predict(X),
        "their marginal effects": lambda: smooth.marginal_effects(X),
        "100 DART rounds": lambda: dart.fit(X, y, times=times),
        "its forecasts": lambda: dart.predict(X),
        "a search of two depths": lambda: search.fit(X, y, times),
    }


def frame_jobs(rows: pl.DataFrame, library: str, folder: str) -> Jobs:
    def given(*columns, **named):
        frame = rows.select("entity", "time", *columns, **named)
        return frame if library == "polars" else frame.to_pandas()

    def store() -> qb.FeatureStore:
        return qb.FeatureStore(tempfile.mkdtemp(dir=folder))

    def smoothed(frame):
        if library == "polars":
            return frame.with_columns(pl.col("ret").rolling_mean(5).over("entity"))
        return frame.assign(ret=frame["ret"] + frame.groupby("entity")["ret"].shift())

    whole, keys, returns, scores = given(*COLUMNS, "close"), given(), given("ret"), given("x0")
    labelled, forecasts = (
        given(*COLUMNS, "y"),
        given(prediction=pl.col("x0").fill_nan(0), label="y"),
    )
    weights, filled, calendar = qb.portfolio_weights(scores), store(), rows["time"].unique().sort()
    filled.write("t", whole, delay="1d")
    rows.write_csv(f"{folder}/panel.csv", float_precision=6)
    study = {
        "data": {"frame": whole, "price": "close"},
        "features": {name: {"kind": "column", "column": name, "delay": 0} for name in COLUMNS},
        "label": {"horizon": 1},
        "walk_forward": {
            "first_test": calendar[len(calendar) // 2],
            "refit_every": len(calendar) // 4 + 1,
        },
        "models": {"ols": {"kind": "linear"}},
        "strategy": {},
        "costs": {"half_spread_bps": 1},
    }
    reading = {"read a CSV": lambda: qb.read_table(f"{folder}/panel.csv")}
    return (reading if library == "polars" else {}) | {
        "write a store": lambda: store().write("t", whole, delay="1d"),
        "as-of read": lambda: filled.as_of(keys, "t"),
        "four features": lambda: qb.build_features(whole, FEATURES, price="close"),
        "labels": lambda: qb.build_labels(whole, {"horizon": 5}, price="close"),
        "evaluate forecasts": lambda: qb.evaluate_forecasts(forecasts, 1),
        "portfolio weights": lambda: qb.portfolio_weights(scores),
        "backtest and summary": lambda: qb.backtest(weights, returns, costs=qb.Costs(1)).summary(),
        "feature replay": lambda: qb.audit_features(smoothed, returns),
        "timing screen": lambda: qb.screen_timing(labelled),
        "a linear study": lambda: qb.run_study(study, tempfile.mkdtemp(dir=folder)),
    }


def every_feature() -> str:
    """Seconds. The usual panel has 250 assets, 1,000 dates and 10 columns, in polars.

    Small is 20 × 250, and wide 2,500 × 100. Heavy tails have 1.5 degrees of freedom. The
    unbalanced panel has 2,500 assets, mostly young, on 1,000 dates. Tenfold is 1,000 × 2,500.
    """
    cases = {
        "small": ((20, 250), "polars"),
        "usual": ((250, 1000), "polars"),
        "pandas": ((250, 1000), "pandas"),
        "NumPy": ((250, 1000), "numpy"),
        "wide": ((2500, 100), "polars"),
        "heavy tails": ((250, 1000, "heavy"), "polars"),
        "half missing": ((250, 1000, "missing"), "polars"),
        "unbalanced": ((2500, 1000, "unbalanced"), "polars"),
        "tenfold": ((1000, 2500), "polars"),
    }
    seconds: dict[str, dict[str, float]] = {}
    for case, (shape, library) in cases.items():
        rows = panel(*shape)
        with tempfile.TemporaryDirectory() as folder:
            jobs = {} if library == "numpy" else frame_jobs(rows, library, folder)
            for job, run in (jobs | matrix_jobs(rows, library)).items():
                (seconds.setdefault(job, {})[case],) = race(run, rounds=2, budget=np.inf)
    lines = [[job, *(times.get(case, "") for case in cases)] for job, times in seconds.items()]
    return table(["job", *cases], lines)


def awkward_matrices() -> str:
    """LightGBM's time ÷ ours, for 100 trees of depth 4. DART has `drop_rate` 0.1."""
    rng = np.random.default_rng(7)
    normal = rng.standard_normal((200_000, 20))
    matrices = {
        "1,000 × 20": normal[:1000],
        "200,000 × 20": normal,
        "5,000 × 1,000": rng.standard_normal((5000, 1000)),
        "heavy tails": rng.standard_t(1.5, normal.shape),
        "half missing": np.where(rng.random(normal.shape) < 0.5, np.nan, normal),
        "nine tenths zero": normal * (rng.random(normal.shape) < 0.1),
    }
    rows = []
    for name, X in matrices.items():
        a, b, c = np.tanh(np.nan_to_num(X[:, [3, 11, 17]].T))
        y = a + b * c + rng.standard_normal(len(X))
        times = race(
            lambda: qb.SmoothBoostRegressor(100).fit(X, y),
            lambda: peers.fit_lightgbm(X, y, 100),
            lambda: qb.DartRegressor(100, "lightgbm", 0.1).fit(X, y),
            lambda: peers.fit_lightgbm(X, y, 100, boosting="dart", skip_drop=0),
            budget=4,
        )
        rows.append([name, times[1] / times[0], times[3] / times[2]])
    return table(["matrix", "smooth trees", "DART"], rows)
