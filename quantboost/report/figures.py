"""The report's figures. A model keeps its colour throughout."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.plots.charts import plot_bars, plot_effect, plot_lines
from quantboost.report.results import Results
from quantboost.report.tables import period_returns
from quantboost.trading.performance import drawdowns
from quantboost.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Exhibit(NamedTuple):
    section: str
    name: str
    caption: str
    figure: "Figure"


def all_figures(results: Results) -> list[Exhibit]:
    return [*_forecast_figures(results), *_trading_figures(results), *_model_figures(results)]


def _in_colours(results: Results, values: dict[str, Any]) -> dict[str, Any]:
    """A place for every model, which is None for one that has nothing to draw."""
    return {model: values.get(model) for model in results.forecast}


def _column(records: list[dict[str, Any]], key: str) -> np.ndarray:
    return np.array([record[key] for record in records], float)


def _sensitivity(records: list[dict[str, Any]], key: str) -> tuple[np.ndarray, np.ndarray]:
    is_beyond_capacity = (key == "capital") & (_column(records, "filled") < 0.5)
    return _column(records, key), np.where(is_beyond_capacity, np.nan, _column(records, "sharpe"))


def _forecast_figures(results: Results) -> Iterator[Exhibit]:
    ranked = {model: result for model, result in results.forecast.items() if result["ic_decay"]}
    if not ranked:
        return
    fifths = {model: result["quantile_returns"] for model, result in ranked.items()}
    yield Exhibit(
        "forecast",
        "Labels by forecast",
        "The mean label in each fifth of a date's forecasts, less that date's mean. Skill "
        "slopes upwards.",
        plot_bars(
            ["lowest", "2", "3", "4", "highest"],
            _in_colours(results, fifths),
            "label above the mean",
            upright=True,
        ),
    )
    decay = {
        model: (_column(result["ic_decay"], "age"), _column(result["ic_decay"], "rank_ic"))
        for model, result in ranked.items()
    }
    yield Exhibit(
        "forecast",
        "Decay",
        "The rank IC of a forecast that is used late.",
        plot_lines(
            _in_colours(results, decay),
            "age of the forecast, in dates",
            "rank IC",
            baseline=0,
            markers=True,
        ),
    )


def _trading_figures(results: Results) -> Iterator[Exhibit]:
    traded = {model: result for model, result in results.trading.items() if result["turnover"]}
    ledgers = {model: results.ledger(model) for model in traded}
    if not traded:
        return

    def curves(values: Any) -> dict[str, Any]:
        return _in_colours(
            results,
            {
                model: (ledger["time"].to_numpy(), values(ledger))
                for model, ledger in ledgers.items()
            },
        )

    def growth(column: str) -> dict[str, Any]:
        return curves(lambda ledger: (ledger[column] + 1).cum_prod().replace(0, None).to_numpy())

    yield Exhibit(
        "trading",
        "Growth of 1",
        "After costs. The pale lines are before costs.",
        plot_lines(
            growth("net_return"), "", "value", pale=growth("gross_return"), baseline=1, log="y"
        ),
    )
    falls = curves(lambda ledger: -drawdowns(ledger["net_return"].to_numpy()))
    yield Exhibit(
        "trading",
        "Drawdown",
        "The fall from the highest value so far, after costs.",
        plot_lines(falls, "", "", percent=True),
    )
    first = next(iter(traded.values()))
    costs = [
        name
        for name in first["annual_costs"]
        if any(result["annual_costs"][name] for result in traded.values())
    ]
    steps = {
        model: [
            result["gross"]["arithmetic_return"],
            *(-result["annual_costs"][name] for name in costs),
            result["net"]["arithmetic_return"],
        ]
        for model, result in traded.items()
    }
    yield Exhibit(
        "trading",
        "From gross to net",
        "Mean return a year, not compounded.",
        plot_bars(
            ["gross", *costs, "net"], _in_colours(results, steps), "", percent=True, upright=True
        ),
    )
    if next(iter(ledgers.values()))["time"].dtype.is_temporal():
        yearly = {model: period_returns(ledger, "1y") for model, ledger in ledgers.items()}
        years = next(iter(yearly.values()))["time"].dt.year().to_list()
        bars = _in_colours(results, {model: each["net_return"] for model, each in yearly.items()})
        yield Exhibit(
            "trading",
            "Yearly returns",
            "After costs. The first and last years may be partial.",
            plot_bars(years, bars, "", percent=True, upright=True),
        )
    periods, net = first["periods_per_year"], pl.col("net_return")
    n_years = 3 if periods < 50 or first["dates"] > 8 * periods else 1
    if first["dates"] > (window := max(round(n_years * periods), 2)) + 1:
        rolling = (
            net.rolling_mean(window)
            / pl.when(net.rolling_std(window) > 1e-9).then(net.rolling_std(window))
        ) * periods**0.5
        ratios = curves(lambda ledger: ledger.select(rolling).to_series().to_numpy())
        yield Exhibit(
            "trading",
            "Rolling Sharpe ratio",
            f"After costs, over {counted(n_years, 'year')}, with nothing deducted for cash.",
            plot_lines(ratios, "", "", baseline=0),
        )
    sensitivities = {
        "cost_scale": (
            "If costs were different",
            "1 is what the study assumes.",
            "multiple of all costs",
        ),
        "lag": (
            "If trading came later",
            "The same forecasts, traded after a longer wait.",
            "lag, in dates",
        ),
        "capital": (
            "Capacity",
            "Impact grows with the money traded. A line ends where half the orders go unfilled.",
            "starting capital",
        ),
    }
    for key, (name, caption, axis) in sensitivities.items():
        if first["sensitivity"][key]:
            lines = {
                model: _sensitivity(result["sensitivity"][key], key)
                for model, result in traded.items()
            }
            yield Exhibit(
                "trading",
                name,
                caption,
                plot_lines(
                    _in_colours(results, lines),
                    axis,
                    "net Sharpe ratio",
                    baseline=0,
                    markers=True,
                    log="x" * (key == "capital"),
                ),
            )


def _model_figures(results: Results) -> Iterator[Exhibit]:
    explained = {
        model: each["explained"]
        for model, each in results.summary["models"].items()
        if each["explained"]
    }
    if not explained:
        return
    names = sorted(
        results.summary["study"]["features"],
        key=lambda name: -sum(each["importance"][name] for each in explained.values()),
    )[:12]
    shares = {
        model: [each["importance"][name] for name in names] for model, each in explained.items()
    }
    yield Exhibit(
        "models",
        "Importance",
        "Each feature's share of the fit.",
        plot_bars(names, _in_colours(results, shares), "", percent=True),
    )
    for model, each in explained.items():
        for feature, effect in each["effects"].items():
            table = pl.DataFrame(effect, strict=False)
            if table.n_unique("forecast") <= table.n_unique("curve"):
                continue  # flat: the feature matters only in its tails, or with others
            yield Exhibit(
                "models",
                f"{model}: {feature}",
                "The other features are held at their medians.",
                plot_effect(table, feature, "forecast"),
            )
