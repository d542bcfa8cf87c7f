"""The speed of the stages around the boosters, on 2,520 dates by 500 assets."""

import contextlib
import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import quantboost as qb
from benchmarks.common import in_new_process, peak_bytes, race, table

DAYS = pd.bdate_range("2010", periods=2520)


def long_keys(n_assets: int = 500) -> pl.DataFrame:
    entity, date = np.indices((n_assets, len(DAYS))).reshape(2, -1)
    names = pl.Series([f"S{k:04}" for k in range(n_assets)])
    return pl.DataFrame(
        {"entity": names.gather(entity), "time": pl.from_pandas(DAYS).dt.date().gather(date)}
    )


def revised_rows(n_assets: int, every: int) -> pl.DataFrame:
    """A period every few dates, known a day later; a tenth are restated a month on."""
    rng, periods = np.random.default_rng(0), long_keys(n_assets).gather_every(every)
    first = periods.with_columns(known_at=pl.col("time").dt.offset_by("1d"))
    rows = pl.concat(
        [
            first,
            first.sample(fraction=0.1, seed=0).with_columns(pl.col("known_at").dt.offset_by("30d")),
        ]
    )
    return rows.with_columns(**{name: rng.standard_normal(len(rows)) for name in "xyz"})


def reading() -> str:
    """Clean files of 500 assets' closes and volumes on 2,520 dates, in seconds.

    The peers are told the layout, parse the dates, and give the same sorted long table. Ours also
    finds the layout, and checks each cell's spelling.
    """
    keys = long_keys()
    rng = np.random.default_rng(0)
    rows = keys.with_columns(
        close=rng.uniform(5, 500, len(keys)).round(2), volume=rng.integers(0, 10**7, len(keys))
    ).sort("time", "entity")
    order = ["entity", "time"]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        long, wide, assets = (Path(folder, name) for name in ("long.csv", "wide.csv", "assets"))
        rows.write_csv(long)
        rows.pivot("entity", index="time", values="close").write_csv(wide)
        assets.mkdir()
        for (name,), own in rows.group_by("entity"):
            own.drop("entity").write_csv(assets / f"{name}.csv")
        files = sorted(assets.iterdir())

        def in_pandas(path: Path) -> pd.DataFrame:
            return pd.read_csv(path, engine="pyarrow", parse_dates=["time"])

        def in_polars(path: Path) -> pl.LazyFrame:
            return pl.scan_csv(path, schema_overrides={"time": pl.Date})

        jobs = {
            "long": (
                lambda: qb.read_table(long),
                lambda: in_pandas(long).sort_values(order),
                lambda: in_polars(long).sort(order).collect(),
            ),
            "a column per asset": (
                lambda: qb.read_table(wide, wide="close"),
                lambda: in_pandas(wide).melt("time"),
                lambda: in_polars(wide).collect().unpivot(index="time"),
            ),
            "a file per asset": (
                lambda: qb.read_table(assets),
                lambda: pd.concat(in_pandas(path).assign(entity=path.stem) for path in files),
                lambda: pl.concat(
                    in_polars(path).with_columns(entity=pl.lit(path.stem)) for path in files
                ).collect(),
            ),
        }
        for layout, contestants in jobs.items():
            results.append([layout, *race(*contestants)])
    return table(["layout", "ours", "pandas", "polars"], results)


def as_of_reads() -> str:
    """1.26 million shuffled requests for one column, in seconds.

    Ours reads from Delta Lake. The peers get the rows in memory and only match on `known_at`.
    """
    import duckdb

    requests, results = long_keys().sample(fraction=1, shuffle=True, seed=0), []
    as_pandas = requests.to_pandas()
    for every in (63, 1):
        rows = revised_rows(500, every)
        revisions = rows.select("entity", "known_at", "x")
        with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
            store = qb.FeatureStore(folder)
            store.write("t", rows)
            database.register("requests", requests.to_arrow()).register(
                "revisions", revisions.to_arrow()
            )
            query = (
                "SELECT r.*, x FROM requests r ASOF LEFT JOIN revisions s ON r.entity = "
                "s.entity AND r.time >= s.known_at"
            )
            times = race(
                lambda: store.as_of(requests, "t", columns=["x"]),
                lambda: store.as_of(as_pandas, "t", columns=["x"]),
                lambda: requests.sort("time").join_asof(
                    revisions.sort("known_at"),
                    left_on="time",
                    right_on="known_at",
                    by="entity",
                    check_sortedness=False,
                ),
                lambda: database.sql(query).pl(),
                rounds=5,
            )
        results.append([len(rows), *times, times[0] / times[2], times[0] / times[3]])
    return table(
        [
            "stored rows",
            "ours",
            "from pandas",
            "polars",
            "DuckDB",
            "ours ÷ polars",
            "ours ÷ DuckDB",
        ],
        results,
    )


def measure_as_of(folder: str) -> tuple[float, float]:
    store, requests = qb.FeatureStore(folder), pl.read_parquet(f"{folder}/requests.parquet")
    store.as_of(requests[:1], "tiny")
    before = peak_bytes()
    (first,) = race(lambda: store.as_of(requests, "t", columns=["x"]), rounds=1)
    memory = (peak_bytes() - before) / 2**20
    return min(first, *race(lambda: store.as_of(requests, "t", columns=["x"]))), memory


def as_of_scaling() -> str:
    """The same read of daily rows, at ten times the size."""
    results = []
    for n_assets in (500, 5000):
        with tempfile.TemporaryDirectory() as folder:
            qb.FeatureStore(folder).write("t", revised_rows(n_assets, 1))
            qb.FeatureStore(folder).write("tiny", revised_rows(1, 63))
            long_keys(n_assets).sample(fraction=1, shuffle=True, seed=0).write_parquet(
                f"{folder}/requests.parquet"
            )
            results.append(
                [n_assets * len(DAYS), *in_new_process("pipeline", f"measure_as_of({folder!r})")]
            )
    return table(["requests", "seconds", "peak memory, MiB"], results)


def splitting() -> str:
    """Five purged folds of 1.26 million rows with a horizon of five dates, in seconds."""
    import purgedcv

    times = np.repeat(DAYS.to_numpy(), 500)
    ends, X = np.repeat(DAYS.shift(5).to_numpy(), 500), np.empty((len(times), 1))

    def plain() -> list:
        dates, index = np.unique(times, return_inverse=True)
        return [
            (
                np.flatnonzero((index < block[0] - 4) | (index > block[-1] + 4)),
                np.flatnonzero((index >= block[0]) & (index <= block[-1])),
            )
            for block in np.array_split(np.arange(len(dates)), 5)
        ]

    found = race(
        lambda: list(qb.PurgedKFold(5, horizon=5).split(X, groups=times)),
        lambda: list(qb.PurgedKFold(5).split(X, groups=(times, ends))),
        plain,
        lambda: list(
            purgedcv.PurgedKFold(
                5, prediction_times=pd.Series(times), evaluation_times=pd.Series(ends)
            ).split(X)
        ),
        rounds=5,
        budget=3,
    )
    rows = [
        [name, own, found[2], own / found[2], found[3], found[3] / own]
        for name, own in zip(("a horizon", "a span per row"), found, strict=False)
    ]
    return table(["given", "ours", "plain NumPy", "ours ÷ NumPy", "purgedcv", "÷ ours"], rows)


def as_long(wide: pd.DataFrame, name: str) -> pl.DataFrame:
    return long_keys().with_columns(pl.Series(name, wide.to_numpy().T.ravel()))


def evaluation() -> str:
    """A daily rebalanced backtest, and the rank IC by date, in seconds.

    Ours has spread, commission, impact, a participation cap and borrowing on; vectorbt's
    `from_orders` has fees only.
    """
    import alphalens
    import vectorbt

    rng, names = np.random.default_rng(0), long_keys()["entity"].unique().sort().to_list()
    returns, weights, volume = (
        pd.DataFrame(values, DAYS, names)
        for values in rng.normal(
            [[[0]], [[0]], [[1e8]]], [[[0.02]], [[0.002]], [[1e7]]], (3, len(DAYS), 500)
        )
    )
    prices, costs = 100 * (1 + returns).cumprod(), qb.Costs(3, 1, 0.5, 0.005, 0.05)
    long = [
        as_long(*each) for each in ((weights, "weight"), (returns, "return"), (volume, "volume"))
    ]
    wide, in_polars, peer = race(
        lambda: qb.backtest(weights, returns, costs=costs, volume=volume).ledger,
        lambda: qb.backtest(long[0], long[1], costs=costs, volume=long[2]).ledger,
        lambda: vectorbt.Portfolio.from_orders(
            prices,
            weights,
            size_type="targetpercent",
            fees=4e-4,
            init_cash=1e6,
            cash_sharing=True,
            call_seq="auto",
        ).value(),
        rounds=4,
        budget=60,
    )
    rows = [
        ["backtest, wide pandas", wide, "vectorbt", peer, peer / wide],
        ["backtest, long polars", in_polars, "vectorbt", peer, peer / in_polars],
    ]
    frame = long[0].rename({"weight": "prediction"}).with_columns(label=long[1]["return"])
    as_pandas = frame.to_pandas()
    factors = (
        as_pandas.set_axis(["asset", "date", "factor", "1D"], axis=1)
        .set_index(["date", "asset"])
        .sort_index()
    )
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        *own, peer = race(
            lambda: qb.rank_ic(frame),
            lambda: qb.rank_ic(as_pandas),
            lambda: alphalens.performance.factor_information_coefficient(factors),
        )
    rows += [
        [f"rank IC, {name}", seconds, "alphalens", peer, peer / seconds]
        for name, seconds in zip(("polars", "pandas"), own, strict=True)
    ]
    return table(["job", "ours", "peer", "its time", "÷ ours"], rows)
