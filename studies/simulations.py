"""The SMARTboost paper's simulations, beside XGBoost, LightGBM and CatBoost. Needs no data."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from rivals import LIBRARIES, tuned
from script import run, show

import quantboost as qb

SMOOTH = ("linear", "friedman", "threshold_friedman", "additive", "pursuit", "factors", "relu")
SHARP = ("sharp_tree", "sharp_noisy", "and", "or")
SIZES = (1_000, 10_000, 100_000)
CURVES = {
    "line": lambda x: 2 * x,
    "sine": lambda x: 2 * np.sin(2 * x),
    "cubic": lambda x: x**3 / 2,
    "sigmoid": lambda x: 4 / (1 + np.exp(-8 * x)) - 2,
}
_FLAT = 1e6


def smooth(**settings: object) -> Callable:
    return lambda X, y: qb.SmoothBoostRegressor(**settings).fit(X, y).predict


MODELS = {
    "ours": smooth(),
    'ours, "smooth"': smooth(gates="smooth"),
    **{library: functools.partial(tuned, library) for library in LIBRARIES},
}
# Each step adds one of the paper's ideas, at the same depth and learning rate.
ABLATION = {
    "ordinary trees": lambda X, y: (
        qb.DartRegressor(normalization="lightgbm", learning_rate=0.2, drop_rate=0).fit(X, y).predict
    ),
    "symmetric": smooth(gates="sharp", mu_scale=_FLAT, leaf_penalty=1e-3),
    "symmetric, priors": smooth(gates="sharp"),
    "symmetric, smooth": smooth(
        gates="smooth", mu_scale=_FLAT, log_tau_scale=_FLAT, leaf_penalty=1e-3
    ),
    "symmetric, smooth, priors": smooth(gates="smooth"),
}


def distance(forecast: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(forecast - truth))))


def one_variable(out: Path) -> None:
    """1,000 noisy rows from -2 to 2, and forecasts from -3 to 3."""
    rng, grid = np.random.default_rng(1), np.linspace(-3, 3, 601)
    figure, rows = Figure(figsize=(10, 2.9), layout="constrained"), []
    inside = np.abs(grid) <= 2
    for axes, (name, curve) in zip(figure.subplots(1, 4), CURVES.items(), strict=True):
        x = rng.uniform(-2, 2, 1000)
        y, row = curve(x) + rng.standard_normal(len(x)), {"function": name}
        axes.axvspan(-2, 2, color="#f0f2f4")
        axes.plot(grid, curve(grid), "k:", label="truth")
        for model in ("ours", "XGBoost"):
            forecast = MODELS[model](x[:, None], y)(grid[:, None])
            axes.plot(grid, forecast, label=model)
            for where, part in (("inside", inside), ("beyond", ~inside)):
                row[f"{model}, {where}"] = distance(forecast[part], curve(grid[part]))
        axes.set_title(name)
        rows.append(row)
    figure.axes[0].legend(frameon=False)
    figure.savefig(out / "one_variable.png")
    show(pl.DataFrame(rows), out / "one_variable.csv")


def errors(models: dict[str, Callable], sizes: tuple[int, ...]) -> pl.DataFrame:
    rows = []
    for n in sizes:
        for name in SMOOTH + SHARP:
            (X, y, _), (test, _, truth) = qb.simulate(name, n, 1), qb.simulate(name, 20_000, 999)
            found = {model: distance(fit(X, y)(test), truth) for model, fit in models.items()}
            family = "smooth" if name in SMOOTH else "sharp"
            rows.append({"functions": family, "rows": n, "function": name, **found})
    return pl.DataFrame(rows)


def geometric_means(table: pl.DataFrame) -> pl.DataFrame:
    means = table.group_by("functions", "rows").agg(pl.selectors.float().log().mean().exp())
    return means.sort("functions", "rows", descending=[True, False])


def simulations(_: Path, out: Path) -> None:
    one_variable(out)
    show(geometric_means(errors(ABLATION, SIZES[:2])), out / "ablation.csv")
    table = errors(MODELS, SIZES)
    table.write_csv(out / "by_function.csv")
    show(geometric_means(table), out / "means.csv")
    few, many = (table.filter(rows=n, functions="smooth") for n in SIZES[1:])
    tenth = few.select("function", pl.selectors.starts_with("ours").name.suffix(", 10,000"))
    show(tenth.with_columns(many["XGBoost"].alias("XGBoost, 100,000")), out / "tenth.csv")


if __name__ == "__main__":
    run(simulations)
