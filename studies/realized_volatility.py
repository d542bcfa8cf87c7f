"""Realized volatility 1, 5 and 20 days ahead: 24 indexes pooled and one by one, and the S&P 500."""

from pathlib import Path
from typing import Any

import polars as pl
from script import run, show

import quantboost as qb

INDEXES, SP500 = "rv5_sqrt_24.csv", "oxfordman_spx_2000_2019.csv"
COPIES = {
    INDEXES: "github.com/loopinf/GSPHAR",
    SP500: "github.com/jonathancornelissen/highfrequency, as R data to be saved as CSV",
}
WINDOWS = {"day": 1, "week": 5, "month": 22, "quarter": 66}
HORIZONS = (1, 5, 20)
MODELS = {
    "linear": {"kind": "linear"},
    "smooth": {"kind": "smooth"},
    "xgboost": {
        "estimator": "xgboost.XGBRegressor",
        "learning_rate": 0.1,
        "grid": {"max_depth": [2, 4], "n_estimators": [30, 100]},
    },
}


def read(folder: Path, name: str, **settings: Any) -> pl.DataFrame:
    if not (folder / name).exists():
        raise qb.InputError(
            f"{folder / name} does not exist. It comes from the Oxford-Man Institute's realized "
            f"library, and is published at {COPIES[name]}. Pass its folder as --data."
        )
    return qb.read_table(folder / name, **settings)


def normalise(rows: pl.DataFrame) -> pl.DataFrame:
    """Each index's volatility over its own mean so far, and the day's mean of that."""
    rv = pl.col("rv").replace(0, None)
    own = rv / (rv.cum_sum() / rv.cum_count()).over("entity", order_by="time")
    return rows.with_columns(own=own).with_columns(market=pl.col("own").mean().over("time"))


def log_means(*columns: str) -> dict[str, dict]:
    return {
        f"{column}_{name}": {
            "kind": "mean",
            "column": column,
            "window": window,
            "log": True,
            "delay": 0,
        }
        for column in columns
        for name, window in WINDOWS.items()
    }


def forecast(data: dict, features: dict, horizon: int, out: Path) -> dict[str, Any]:
    study = {
        "title": f"Realized volatility: {out.name}",
        "data": data,
        "features": features,
        "label": {"kind": "mean", "column": "own", "horizon": horizon, "transform": "log"},
        "walk_forward": {"first_test": "2011-01-01", "refit_every": "3y"},
        "models": MODELS,
    }
    return qb.run_study(study, out).forecast


def r2(*studies: dict[str, Any]) -> dict[str, float]:
    """Each model's R², as a mean over the studies, and for one study its test against linear."""
    means = {
        model: sum(each[model]["r2"] for each in studies) / len(studies) for model in studies[0]
    }
    return means | {
        f"t, {model}": studies[0][model]["versus"]["linear"]["t"]
        for model in ("smooth", "xgboost")
        if len(studies) == 1
    }


def realized_volatility(data: Path, out: Path) -> None:
    raw = read(data, INDEXES, wide="rv")
    prices = read(data, SP500, time="date", entity="symbol")
    print(qb.audit_features(normalise, raw), end="\n\n")
    indexes, sp500 = normalise(raw), normalise(prices.with_columns(rv=pl.col("rv5").sqrt()))
    both = log_means("own", "market")
    with_returns = log_means("own") | {
        f"return_{name}": {"kind": "return", "window": window} for name, window in WINDOWS.items()
    }
    rows = []
    for days in HORIZONS:
        pooled = forecast({"frame": indexes}, both, days, out / f"pooled-{days}")
        alone = [
            forecast({"frame": own}, both, days, out / "alone" / f"{name.strip('.')}-{days}")
            for (name,), own in indexes.group_by("entity", maintain_order=True)
        ]
        priced = forecast(
            {"frame": sp500, "price": "close_price"}, with_returns, days, out / f"sp500-{days}"
        )
        rows += [
            {"sample": "24 indexes, pooled", "days": days, **r2(pooled)},
            {"sample": "each index alone", "days": days, **r2(*alone)},
            {"sample": "S&P 500, with returns", "days": days, **r2(priced)},
        ]
    show(pl.DataFrame(rows).sort("sample", "days"), out / "r2.csv")


if __name__ == "__main__":
    run(realized_volatility)
