"""Turning a study's forecasts into trades."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.panel.matrices import Matrix, empty_matrix
from quantboost.panel.panel import DATE, EXIT, LISTED, RETURN, TURNOVER, Panel
from quantboost.study.spec import Strategy, Study
from quantboost.trading.backtest import Backtest, make_terms, prepare_market
from quantboost.trading.costs import Costs
from quantboost.trading.simulator import Market

_HISTORY = 1000  # dates kept before the first test, for trailing volatility and volume


@dataclass(frozen=True)
class Desk:
    """The market from some dates before the first test, and the rules to trade it by."""

    strategy: Strategy
    costs: Costs
    calendar: pl.Series
    offset: int  # the position of its first date in the panel's calendar
    assets: pl.Series
    market: Market
    groups: np.ndarray | None
    benchmark: np.ndarray | None

    @classmethod
    def open(cls, study: Study, panel: Panel, first_test: int) -> "Desk | None":
        strategy, plan = study.strategy, study.costs
        if strategy is None or plan is None:
            return None
        if strategy.kind in ("long_short", "rank") and len(panel.entities) < 2:
            raise InputError(
                f"strategy: {strategy.kind} needs several assets. For one, use timing."
            )
        offset = max(first_test - max(_HISTORY, strategy.volatility_window), 0)
        recent = panel.frame[DATE] >= offset
        frame, calendar = panel.frame.filter(recent), panel.calendar[offset:]
        assets = frame["entity"].unique(maintain_order=True)
        cells = frame[DATE].to_numpy() - offset, frame["entity"].rle_id().to_numpy()

        def matrix(values: pl.Series) -> np.ndarray:
            result = empty_matrix(len(calendar), len(assets))
            result[cells] = values.filter(recent).cast(pl.Float64).to_numpy()
            return result

        spread = None
        if isinstance(plan.half_spread_bps, str):
            column = panel.numbers(plan.half_spread_bps, "costs.half_spread_bps")
            panel.reject(column < 0, "costs.half_spread_bps: the spread is negative", "Correct it.")
            spread = matrix(column)
        costs = Costs(**{**plan.model_dump(), **({} if spread is None else {"half_spread_bps": 0})})
        if costs.needs_volume and TURNOVER not in frame:
            raise InputError(
                "costs: impact and max_participation need `volume` in [data]. Add it, or leave "
                "them out."
            )
        exits = dict(frame.group_by("entity").agg(pl.col(EXIT).last()).iter_rows())
        returns = Matrix(calendar, assets.to_list(), matrix(panel.frame[RETURN]))
        volume = matrix(panel.frame[TURNOVER]) if costs.needs_volume else None
        market = prepare_market(
            returns,
            costs,
            exits,
            volume,
            None,
            spread,
            (matrix(panel.frame[LISTED]) == 1).argmax(axis=0),
        )
        groups = benchmark = None
        if strategy.neutralize:
            groups = matrix(panel.column(strategy.neutralize, "strategy.neutralize").rank("dense"))
        if strategy.benchmark:
            benchmark = np.fmax.reduce(
                matrix(panel.simple_returns(strategy.benchmark, "strategy.benchmark")), axis=1
            )
        return cls(strategy, costs, calendar, offset, assets, market, groups, benchmark)

    def targets(
        self, forecasts: pl.DataFrame, is_probability: bool, last_too: bool = False
    ) -> np.ndarray:
        forecasts = forecasts.filter(
            pl.col("time") >= self.calendar[0], pl.col("entity").is_in(self.assets.implode())
        )
        scores = empty_matrix(len(self.calendar), len(self.assets))
        cells = (
            self.calendar.search_sorted(forecasts["time"]),
            forecasts["entity"].cast(pl.Enum(self.assets)).to_physical(),
        )
        # A probability says "up" from one half on, as a return does from zero.
        scores[cells[0].to_numpy(), cells[1].to_numpy()] = (
            forecasts["prediction"].to_numpy() - 0.5 * is_probability
        )
        dates = self.strategy.schedule(self.calendar, scores)
        dates = np.union1d(dates, [len(scores) - 1]) if last_too else dates
        return self.strategy.targets(self.calendar, scores, dates, self.market.returns, self.groups)

    def trade(self, forecasts: pl.DataFrame, is_probability: bool) -> Backtest:
        rules = self.strategy
        terms = make_terms(self.costs, rules.lag, rules.capital, rules.cash_rate, rules.band)
        targets = self.targets(forecasts, is_probability)
        start = int((~np.isnan(targets).all(axis=1)).argmax())
        return Backtest(
            self.calendar[start:],
            self.assets.to_list(),
            self.market.since(start),
            targets[start:],
            terms,
        )

    def results(self, backtest: Backtest) -> dict[str, Any]:
        benchmark = None if self.benchmark is None else self.benchmark[-len(backtest.calendar) :]
        return backtest.summary(benchmark) | {"sensitivity": backtest.sensitivity()}
