"""The fifth stage: how well the forecasts predict and, apart from that, what they earn."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from quantboost.features.labels import Label
from quantboost.forecast.evaluate import evaluate_forecasts
from quantboost.runs.history import History, Trial
from quantboost.runs.record import Audit, ForecastResult, TradingResult
from quantboost.runs.verdicts import Decided, decide
from quantboost.study.forecasts import Forecasts
from quantboost.study.strategy import Desk
from quantboost.trading.backtest import Backtest


@dataclass(frozen=True)
class Evaluation:
    """The results with their verdicts, and the trials that they add to the history."""

    decided: Decided
    trials: list[Trial]


def evaluate(
    forecasts: Forecasts,
    label: Label,
    desk: Desk | None,
    baselines: Collection[str],
    history: History,
    audit: Audit,
) -> Evaluation:
    """Score the forecasts and their trades, and answer the three questions.

    Args:
        forecasts: Those of every model.
        label: The study's [label].
        desk: What traded them, if anything did.
        baselines: The models that make no claim to predict.
        history: The trials before this run.
        audit: The run's audits.
    """
    scores = evaluate_forecasts(
        forecasts.stacked(), label.horizon, probabilities=label.is_binary, baselines=baselines
    )
    strategy = desk.strategy if desk else None
    returns = {name: _net_excess_returns(each) for name, each in forecasts.backtests.items()}
    trials = {
        name: history.identify(rows, name in baselines, strategy, returns.get(name))
        for name, rows in forecasts.by_model.items()
    }
    trading = {}
    if desk:
        history = history.including(trials.values())
        for name, backtest in forecasts.backtests.items():
            trading[name] = TradingResult.of(desk.results(backtest) | history.luck(trials[name]))
    forecast = {name: ForecastResult.of(each) for name, each in scores.items()}
    return Evaluation(decide(forecast, trading, audit, baselines), list(trials.values()))


def _net_excess_returns(backtest: Backtest) -> pl.DataFrame:
    return pl.DataFrame({"time": backtest.calendar, "excess": backtest.excess_returns()})
