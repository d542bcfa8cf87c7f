"""Global equities as published and with the volatilities delayed, and the effect of valuation."""

import tomllib
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from script import HERE, run, show

import quantboost as qb

VOLATILITIES = ["vol3m", "vol12m"]
# Percentiles of momentum and of both volatilities.
STATES = {
    "high momentum, low volatility": (0.9, 0.1),
    "low momentum, high volatility": (0.1, 0.9),
}
N_RESAMPLES, MONTHS_IN_A_BLOCK = 200, 24


def versions() -> dict[str, dict]:
    delayed = tomllib.loads((HERE / "global_equities.toml").read_text("utf-8"))
    undelayed = {name: delayed["features"][name] | {"delay": 0} for name in VOLATILITIES}
    published = delayed | {
        "title": "Global equities, as published",
        "features": delayed["features"] | undelayed,
        "audit": {"accept": VOLATILITIES},
    }
    return {"published": published, "delayed": delayed}


def training_rows(results: qb.Results) -> pl.DataFrame:
    store, tables = results.folder / "store", results.summary["data"]["stores"]
    labels = qb.LabelStore(store).read(tables["labels"]["table"]).select("entity", "time", "label")
    return qb.FeatureStore(store).as_of(labels, tables["features"]["table"])


def fit(rows: pl.DataFrame, n_trees: int | str = "auto") -> qb.SmoothBoostRegressor:
    features = rows.drop("entity", "time", "label")
    return qb.SmoothBoostRegressor(n_trees).fit(features, rows["label"], times=rows["time"])


def valuation_effects(model: qb.SmoothBoostRegressor, whole: pl.DataFrame) -> np.ndarray:
    """For each state, a month's forecast as logCAPE goes from its 10th to its 90th percentile."""
    return np.array(
        [
            model.partial_effect(
                "logCAPE",
                valuations(whole),
                at={"momentum": whole["momentum"].quantile(momentum)}
                | {name: whole[name].quantile(volatility) for name in VOLATILITIES},
            )["forecast"]
            for momentum, volatility in STATES.values()
        ]
    )


def valuations(rows: pl.DataFrame) -> np.ndarray:
    return np.linspace(rows["logCAPE"].quantile(0.1), rows["logCAPE"].quantile(0.9), 41)


def resampled(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Blocks of whole months, drawn with replacement."""
    months, rng = rows["time"].unique().sort(), np.random.default_rng(seed)
    starts = rng.integers(len(months), size=(len(months) // MONTHS_IN_A_BLOCK, 1))
    drawn = months.gather((starts + np.arange(MONTHS_IN_A_BLOCK)).ravel() % len(months))
    return rows.join(drawn.to_frame(), "time", maintain_order="left")


def fragility(effects: np.ndarray) -> float:
    """How much more a high valuation costs in the bad state than in the calm one."""
    calm, bad = effects[:, 0] - effects[:, -1]
    return float(bad - calm)


def global_equities(data: Path, out: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    scores, fragilities = [], []
    for axes, (version, study) in zip(
        figure.subplots(1, 2, sharey=True), versions().items(), strict=True
    ):
        results = qb.run_study(study, out / version, data=data)
        scores += [
            {
                "features": version,
                "model": model,
                "R², %": 100 * forecast["r2"],
                "±": 100 * forecast["r2_se"],
                "rank IC": forecast["rank_ic"],
                "gross Sharpe": results.trading[model]["gross"]["sharpe"],
                "net Sharpe": results.trading[model]["net"]["sharpe"],
                "net alpha, %": 100 * results.trading[model]["net"]["alpha"],
            }
            for model, forecast in results.forecast.items()
        ]
        rows = training_rows(results)
        model = fit(rows)
        effects = valuation_effects(model, rows)
        draws = [
            valuation_effects(fit(resampled(rows, seed), model.n_estimators_), rows)
            for seed in range(N_RESAMPLES)
        ]
        low, high = np.quantile([fragility(draw) for draw in draws], [0.025, 0.975])
        fragilities.append([version, 100 * fragility(effects), 100 * low, 100 * high])
        cape, bands = np.exp(valuations(rows)), np.quantile(draws, [0.025, 0.975], axis=0)
        for number, state in enumerate(STATES):
            axes.plot(cape, 100 * effects[number], label=state)
            axes.fill_between(cape, *100 * bands[:, number], alpha=0.15)
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set(title=study["title"], xlabel="CAPE")
    figure.axes[0].set_ylabel("forecast excess return, % a month")
    figure.axes[1].legend(frameon=False)
    figure.savefig(out / "valuation.png")
    show(pl.DataFrame(scores), out / "scores.csv")
    columns = ["features", "fragility, % a month", "2.5%", "97.5%"]
    show(pl.DataFrame(fragilities, columns, orient="row"), out / "fragility.csv")


if __name__ == "__main__":
    run(global_equities)
