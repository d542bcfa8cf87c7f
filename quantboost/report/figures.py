"""The report's figures. A model keeps its colour throughout."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.plots.charts import plot_bars, plot_effect, plot_lines
from quantboost.report.tables import period_returns, traded
from quantboost.runs.record import RunRecord, Scenario
from quantboost.runs.saved import SavedRun
from quantboost.trading.performance import drawdowns
from quantboost.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_FILLED = 0.5  # below this share of its orders, a portfolio is mostly cash
_MOST_FEATURES_SHOWN = 12
# The rolling Sharpe ratio covers three years, not one, of data that is this coarse or this long.
_COARSE_PERIODS_A_YEAR = 50
_LONG_HISTORY_YEARS = 8
_LEAST_DEVIATION = 1e-9

# By the setting that varies: the figure's name, its caption and its axis.
_SENSITIVITIES = {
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

Ledgers = Mapping[str, pl.DataFrame]


class Exhibit(NamedTuple):
    """A figure, and where and how the page shows it."""

    section: str
    name: str
    caption: str
    figure: "Figure"


def all_figures(run: SavedRun) -> list[Exhibit]:
    """Every figure of a `run`'s report, in order."""
    record = run.record
    exhibits = list(_forecast_figures(record))
    if ledgers := {model: run.ledger(model) for model in traded(record)}:
        exhibits += _growth_figures(record, ledgers)
        exhibits.append(_cost_figure(record))
        exhibits += _yearly_figure(record, ledgers)
        exhibits += _rolling_figure(record, ledgers)
        exhibits += _sensitivity_figures(record)
    return [*exhibits, *_model_figures(record)]


def growth(ledger: pl.DataFrame, column: str = "net_return") -> np.ndarray:
    """What 1 grows to over a `ledger`'s `column` of returns. A line ends at ruin."""
    return (ledger[column] + 1).cum_prod().replace(0, None).to_numpy()


def _in_colours(record: RunRecord, values: Mapping[str, Any]) -> dict[str, Any]:
    """A place for every model, which is None for one that has nothing to draw."""
    return {model: values.get(model) for model in record.forecast}


def _curves(
    record: RunRecord, ledgers: Ledgers, values: Callable[[pl.DataFrame], np.ndarray]
) -> dict[str, Any]:
    curves = {model: (each["time"].to_numpy(), values(each)) for model, each in ledgers.items()}
    return _in_colours(record, curves)


def _forecast_figures(record: RunRecord) -> Iterator[Exhibit]:
    ranked = {model: result for model, result in record.forecast.items() if result.ic_decay}
    if not ranked:
        return
    fifths = {model: result.quantile_returns for model, result in ranked.items()}
    yield Exhibit(
        "forecast",
        "Labels by forecast",
        "The mean label in each fifth of a date's forecasts, less that date's mean. Skill "
        "slopes upwards.",
        plot_bars(
            ["lowest", "2", "3", "4", "highest"],
            _in_colours(record, fifths),
            "label above the mean",
            upright=True,
        ),
    )
    decay = {
        model: ([step.age for step in result.ic_decay], [step.rank_ic for step in result.ic_decay])
        for model, result in ranked.items()
    }
    yield Exhibit(
        "forecast",
        "Decay",
        "The rank IC of a forecast that is used late.",
        plot_lines(
            _in_colours(record, decay),
            "age of the forecast, in dates",
            "rank IC",
            baseline=0,
            markers=True,
        ),
    )


def _growth_figures(record: RunRecord, ledgers: Ledgers) -> Iterator[Exhibit]:
    net = _curves(record, ledgers, growth)
    gross = _curves(record, ledgers, lambda ledger: growth(ledger, "gross_return"))
    yield Exhibit(
        "trading",
        "Growth of 1",
        "After costs. The pale lines are before costs.",
        plot_lines(net, "", "value", pale=gross, baseline=1, log="y"),
    )
    falls = _curves(record, ledgers, lambda ledger: -drawdowns(ledger["net_return"].to_numpy()))
    yield Exhibit(
        "trading",
        "Drawdown",
        "The fall from the highest value so far, after costs.",
        plot_lines(falls, "", "", percent=True),
    )


def _cost_figure(record: RunRecord) -> Exhibit:
    results = traded(record)
    costs = [
        name
        for name in next(iter(results.values())).annual_costs
        if any(result.annual_costs[name] for result in results.values())
    ]
    steps = {
        model: [
            result.gross.arithmetic_return,
            *(-result.annual_costs[name] for name in costs),
            result.net.arithmetic_return,
        ]
        for model, result in results.items()
    }
    labels = ["gross", *costs, "net"]
    return Exhibit(
        "trading",
        "From gross to net",
        "Mean return a year, not compounded.",
        plot_bars(labels, _in_colours(record, steps), "", percent=True, upright=True),
    )


def _yearly_figure(record: RunRecord, ledgers: Ledgers) -> Iterator[Exhibit]:
    if not next(iter(ledgers.values()))["time"].dtype.is_temporal():
        return
    yearly = {model: period_returns(ledger, "1y") for model, ledger in ledgers.items()}
    years = next(iter(yearly.values()))["time"].dt.year().to_list()
    bars = _in_colours(record, {model: each["net_return"] for model, each in yearly.items()})
    yield Exhibit(
        "trading",
        "Yearly returns",
        "After costs. The first and last years may be partial.",
        plot_bars(years, bars, "", percent=True, upright=True),
    )


def _rolling_figure(record: RunRecord, ledgers: Ledgers) -> Iterator[Exhibit]:
    first = next(iter(traded(record).values()))
    periods = first.periods_per_year
    is_coarse = periods < _COARSE_PERIODS_A_YEAR
    is_long = first.dates > _LONG_HISTORY_YEARS * periods
    n_years = 3 if is_coarse or is_long else 1
    window = max(round(n_years * periods), 2)
    if first.dates <= window + 1:
        return
    mean = pl.col("net_return").rolling_mean(window)
    deviation = pl.col("net_return").rolling_std(window)
    ratio = mean / pl.when(deviation > _LEAST_DEVIATION).then(deviation) * periods**0.5
    ratios = _curves(record, ledgers, lambda ledger: ledger.select(ratio).to_series().to_numpy())
    yield Exhibit(
        "trading",
        "Rolling Sharpe ratio",
        f"After costs, over {counted(n_years, 'year')}, with nothing deducted for cash.",
        plot_lines(ratios, "", "", baseline=0),
    )


def _sensitivity_line(scenarios: list[Scenario], setting: str) -> tuple[np.ndarray, np.ndarray]:
    values = np.array([getattr(scenario, setting) for scenario in scenarios], float)
    ratios = np.array([scenario.sharpe for scenario in scenarios], float)
    if setting == "capital":
        filled = np.array([scenario.filled for scenario in scenarios], float)
        ratios[filled < _LEAST_FILLED] = np.nan
    return values, ratios


def _sensitivity_figures(record: RunRecord) -> Iterator[Exhibit]:
    for setting, (name, caption, axis) in _SENSITIVITIES.items():
        lines = {
            model: _sensitivity_line(result.sensitivity[setting], setting)
            for model, result in traded(record).items()
            if result.sensitivity[setting]
        }
        if lines:
            figure = plot_lines(
                _in_colours(record, lines),
                axis,
                "net Sharpe ratio",
                baseline=0,
                markers=True,
                log="x" if setting == "capital" else "",
            )
            yield Exhibit("trading", name, caption, figure)


def _model_figures(record: RunRecord) -> Iterator[Exhibit]:
    explained = {model: each.explained for model, each in record.models.items() if each.explained}
    if not explained:
        return

    def total_share(feature: str) -> float:
        return sum(each.importance[feature] for each in explained.values())

    names = sorted(record.study["features"], key=total_share, reverse=True)[:_MOST_FEATURES_SHOWN]
    shares = {model: [each.importance[name] for name in names] for model, each in explained.items()}
    yield Exhibit(
        "models",
        "Importance",
        "Each feature's share of the fit.",
        plot_bars(names, _in_colours(record, shares), "", percent=True),
    )
    for model, each in explained.items():
        for feature, effect in each.effects.items():
            table = pl.DataFrame(dict(effect), strict=False)
            if table.n_unique("forecast") <= table.n_unique("curve"):
                continue  # flat: the feature matters only in its tails, or with others
            yield Exhibit(
                "models",
                f"{model}: {feature}",
                "The other features are held at their medians.",
                plot_effect(table, feature, "forecast"),
            )
