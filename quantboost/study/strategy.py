"""Turning a study's forecasts into trades."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.features.labels import Label
from quantboost.panel.columns import DATE, EXIT, LISTED, RETURN, TURNOVER
from quantboost.panel.matrices import Matrix, empty_matrix
from quantboost.panel.panel import Panel
from quantboost.study.spec import CostPlan, Strategy
from quantboost.trading.backtest import Backtest, make_terms, prepare_market
from quantboost.trading.costs import Costs
from quantboost.trading.simulator import Market

_HISTORY = 1000  # dates kept before the first test, for trailing volatility and volume
_EVEN_ODDS = 0.5


class _Grid:
    """Lays a panel's columns out by date and asset, from its date at position `first` on."""

    def __init__(self, panel: Panel, first: int) -> None:
        self._is_recent = panel.frame[DATE] >= first
        self.frame = panel.frame.filter(self._is_recent)
        self.calendar = panel.calendar[first:]
        self.assets = self.frame["entity"].unique(maintain_order=True)
        self._dates = self.frame[DATE].to_numpy() - first
        self._columns = self.frame["entity"].rle_id().to_numpy()

    def matrix(self, values: pl.Series) -> np.ndarray:
        result = empty_matrix(len(self.calendar), len(self.assets))
        recent = values.filter(self._is_recent).cast(pl.Float64)
        result[self._dates, self._columns] = recent.to_numpy()
        return result


@dataclass(frozen=True)
class Desk:
    """The market from some dates before the first test, and the rules to trade it by."""

    strategy: Strategy
    costs: Costs
    neutral_score: float  # above it, a forecast says "up"
    calendar: pl.Series
    assets: pl.Series
    market: Market
    groups: np.ndarray | None
    benchmark: np.ndarray | None

    @classmethod
    def open(
        cls,
        strategy: Strategy | None,
        plan: CostPlan | None,
        label: Label,
        panel: Panel,
        first_test: int,
    ) -> "Desk | None":
        """The desk of a study, or None if it has no strategy.

        Args:
            strategy: The study's [strategy].
            plan: Its [costs].
            label: Its [label], which says whether forecasts are probabilities.
            panel: Its market.
            first_test: The position in the calendar of the first date to trade on.
        """
        if strategy is None or plan is None:
            return None
        if strategy.kind in ("long_short", "rank") and len(panel.entities) < 2:
            raise InputError(
                f"strategy: {strategy.kind} needs several assets. For one, use timing."
            )
        grid = _Grid(panel, max(first_test - max(_HISTORY, strategy.volatility_window), 0))
        costs, market = _costed_market(plan, panel, grid)
        groups = benchmark = None
        if strategy.neutralize:
            names = panel.column(strategy.neutralize, "strategy.neutralize")
            groups = grid.matrix(names.rank("dense"))
        if strategy.benchmark:
            returns = panel.simple_returns(strategy.benchmark, "strategy.benchmark")
            benchmark = np.fmax.reduce(grid.matrix(returns), axis=1)
        neutral = _EVEN_ODDS if label.is_binary else 0.0
        return cls(strategy, costs, neutral, grid.calendar, grid.assets, market, groups, benchmark)

    def targets(self, forecasts: pl.DataFrame, last_too: bool = False) -> np.ndarray:
        """Weights by date and asset for `forecasts`. `last_too` rebalances on the last date."""
        forecasts = forecasts.filter(
            pl.col("time") >= self.calendar[0], pl.col("entity").is_in(self.assets.implode())
        )
        rows = self.calendar.search_sorted(forecasts["time"]).to_numpy()
        columns = forecasts["entity"].cast(pl.Enum(self.assets)).to_physical().to_numpy()
        scores = empty_matrix(len(self.calendar), len(self.assets))
        scores[rows, columns] = forecasts["prediction"].to_numpy() - self.neutral_score
        dates = self.strategy.schedule(self.calendar, scores)
        if last_too:
            dates = np.union1d(dates, [len(scores) - 1])
        return self.strategy.targets(self.calendar, scores, dates, self.market.returns, self.groups)

    def trade(self, forecasts: pl.DataFrame) -> Backtest:
        """The backtest of some `forecasts`, from the first date that has a decision."""
        rules = self.strategy
        terms = make_terms(self.costs, rules.lag, rules.capital, rules.cash_rate, rules.band)
        targets = self.targets(forecasts)
        start = int((~np.isnan(targets).all(axis=1)).argmax())
        return Backtest(
            self.calendar[start:],
            self.assets.to_list(),
            self.market.since(start),
            targets[start:],
            terms,
        )

    def results(self, backtest: Backtest) -> dict[str, Any]:
        """The figures of one of this desk's backtests, with their sensitivities."""
        benchmark = None if self.benchmark is None else self.benchmark[-len(backtest.calendar) :]
        return backtest.summary(benchmark) | {"sensitivity": backtest.sensitivity()}


def _costed_market(plan: CostPlan, panel: Panel, grid: _Grid) -> tuple[Costs, Market]:
    settings = plan.model_dump()
    spreads = None
    if isinstance(plan.half_spread_bps, str):
        column = panel.numbers(plan.half_spread_bps, "costs.half_spread_bps")
        panel.reject(column < 0, "costs.half_spread_bps: the spread is negative", "Correct it.")
        spreads = grid.matrix(column)
        settings["half_spread_bps"] = 0
    costs = Costs(**settings)
    if costs.needs_volume and TURNOVER not in grid.frame:
        raise InputError(
            "costs: impact and max_participation need `volume` in [data]. Add it, or leave "
            "them out."
        )
    exits = grid.frame.group_by("entity").agg(pl.col(EXIT).last())
    market = prepare_market(
        Matrix(grid.calendar, grid.assets.to_list(), grid.matrix(panel.frame[RETURN])),
        costs,
        delisting_return=dict(exits.iter_rows()),
        volume=grid.matrix(panel.frame[TURNOVER]) if costs.needs_volume else None,
        volatility=None,
        half_spread_bps=spreads,
        first=(grid.matrix(panel.frame[LISTED]) == 1).argmax(axis=0),
    )
    return costs, market
