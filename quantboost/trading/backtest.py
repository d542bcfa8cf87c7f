"""Target weights run through a market, and what they came to."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.panel.calendar import periods_per_year
from quantboost.panel.matrices import Matrix
from quantboost.reading.arrays import as_column
from quantboost.trading.costs import Costs
from quantboost.trading.market import Market, for_kernels
from quantboost.trading.performance import describe_trading, hedged, period_sharpe
from quantboost.trading.simulator import EXPOSURE, LEDGER, NONE, Book, Terms, simulate

_COST_SCALES = (0.0, 0.5, 1.0, 2.0, 4.0)
_EXTRA_LAGS = (0, 1, 2, 5)
_CAPITAL_POWERS = range(-1, 5)  # of ten


@dataclass(frozen=True)
class Backtest:
    """`ledger` has a row per date, on which gross_return less each cost is net_return.

    Costs are shares of the previous date's value. Turnover is the money traded, buys plus sells,
    over the value before trading. `exposure` has the long and short shares, and the money unfilled.
    """

    calendar: pl.Series
    assets: list[str]
    market: Market
    targets: np.ndarray
    terms: Terms
    members: np.ndarray | None = None  # by date and asset. Unset: all, from their first price
    declared_periods: float | None = None  # to a year
    as_pandas: bool = False

    @cached_property
    def decided(self) -> np.ndarray:
        """Whether each date has a decision."""
        return ~np.isnan(self.targets).all(axis=1)

    @cached_property
    def start(self) -> int:
        """The first date with a decision. Statistics leave out the idle dates before it."""
        return int(self.decided.argmax())

    @cached_property
    def table(self) -> pl.DataFrame:
        """The ledger and the exposure together, in polars."""
        out = np.zeros((len(self.calendar), len(LEDGER + EXPOSURE)))
        book = Book(np.zeros(len(self.assets)), np.zeros(len(self.assets), bool))
        stuck = simulate(self.market, for_kernels(self.targets), self._due(), self.terms, book, out)
        if stuck != NONE:
            raise InputError(
                f"{self.assets[stuck]!r} is held when its returns stop for good, after "
                f"{self.calendar[int(self.market.last[stuck])]}. Set delisting_return to what its "
                "holders got, such as -0.3, or 0 to sell at the last price. In a study that names "
                "a column for it, set missing_delisting_return."
            )
        if not np.isfinite(out).all():
            raise InputError("The value grows beyond any number. Are those prices, not returns?")
        table = pl.DataFrame(out, LEDGER + EXPOSURE, orient="row")
        return table.insert_column(0, self.calendar.alias("time"))

    def _due(self) -> np.ndarray:
        """The decision to trade on each date. The lag counts open dates."""
        opens = np.flatnonzero(self.market.is_open)
        trades = opens[self.terms.lag :]
        decisions = opens[: len(trades)]
        due = np.full(len(self.calendar), NONE)
        due[trades] = np.where(self.decided[decisions], decisions, NONE)
        return due

    def _frame(self, columns: tuple[str, ...]) -> Any:
        frame = self.table.select("time", *columns)
        return frame.to_pandas() if self.as_pandas else frame

    @property
    def ledger(self) -> Any:
        """Each date's value, returns, turnover and costs."""
        return self._frame(LEDGER)

    @property
    def exposure(self) -> Any:
        """Each date's long and short shares, and the money of its orders that was not filled."""
        return self._frame(EXPOSURE)

    @property
    def periods_per_year(self) -> float:
        """How many of the dates from the start make a year."""
        return periods_per_year(self.calendar[self.start :], self.declared_periods)

    @property
    def sharpe(self) -> float:
        """The yearly Sharpe ratio after costs."""
        return period_sharpe(self.excess_returns()) * math.sqrt(self.periods_per_year)

    def excess_returns(self, column: str = "net_return") -> np.ndarray:
        """A `column` of the ledger less the riskless return, from the start."""
        return (self.table[column].to_numpy() - self.market.riskless)[self.start :]

    def alphas(self, benchmark: Any = None) -> np.ndarray:
        """The net excess returns less what exposure to a `benchmark` explains. See `summary`."""
        market = self._benchmark(benchmark) - self.market.riskless
        return hedged(self.excess_returns(), market[self.start :]).returns

    def _benchmark(self, given: Any) -> np.ndarray:
        if given is None:
            return self._mean_returns
        is_plain_array = isinstance(given, np.ndarray) and not given.dtype.names
        if not (is_plain_array or isinstance(given, list | tuple | pl.Series)):
            matrix = Matrix.of(given, "return")
            return matrix.single_series(self.calendar, "benchmark return")
        returns = as_column(given, "The benchmark")
        if len(returns) != len(self.calendar):
            raise InputError(
                f"The benchmark has {len(returns):,} returns, but the ledger has "
                f"{len(self.calendar):,} dates. Give one for each, or a series with dates."
            )
        if np.isinf(returns).any():
            time = self.calendar[int(np.isinf(returns).argmax())]
            raise InputError(f"The benchmark is infinite at {time}. Correct it or make it NaN.")
        return returns

    @cached_property
    def _mean_returns(self) -> np.ndarray:
        members = self.members
        if members is None:
            members = np.logical_or.accumulate(self.market.can_trade, axis=0)
        return self.market.mean_returns(members)

    def summary(self, benchmark: Any = None) -> dict[str, Any]:
        """Gross and net results.

        Args:
            benchmark: A return for each date. Unset: the mean of the previous date's members.
        """
        return describe_trading(
            self.table[self.start :],
            self.market.riskless[self.start :],
            self._benchmark(benchmark)[self.start :],
            self.periods_per_year,
        )

    def sensitivity(self) -> dict[str, list[dict[str, float]]]:
        """The net Sharpe ratio by multiple of all costs, by lag and by capital.

        `filled` is the share of the orders that was traded. Where it is low, the ratio is that of
        a portfolio mostly left in cash, and says nothing of capacity.
        """
        choices: dict[str, list[Any]] = {
            "cost_scale": list(_COST_SCALES),
            "lag": [self.terms.lag + extra for extra in _EXTRA_LAGS],
            "capital": [self.terms.capital * 10.0**power for power in _CAPITAL_POWERS],
        }
        if self.terms.impact == 0 and self.terms.participation == math.inf:
            choices["capital"] = []  # nothing would depend on it
        return {
            name: [{name: value, **self._outcome_if(**{name: value})} for value in values]
            for name, values in choices.items()
        }

    def _outcome_if(self, **change: Any) -> dict[str, float]:
        other = replace(self, terms=self.terms._replace(**change))
        try:
            table = other.table
        except InputError:  # a slower exit met a delisting that has no return
            return {"sharpe": math.nan, "filled": math.nan}
        traded = float(table["turnover"].dot(table["value"]) or 0)
        ordered = traded + float(table["unfilled"].sum())
        return {"sharpe": other.sharpe, "filled": traded / (ordered or math.nan)}


def without_windfall(assumed: Backtest, at_last_price: Backtest) -> Backtest:
    """An assumption may cost but never pay, so this is whichever of the two ends with less.

    Args:
        assumed: A backtest in which assets leave with an assumed delisting return.
        at_last_price: The same, in which they leave with none.
    """
    return min(assumed, at_last_price, key=lambda each: each.table["value"][-1])


def make_terms(costs: Costs, lag: int, capital: float, band: float) -> Terms:
    """The simulator's terms, from some `costs` and a backtest's `lag`, `capital` and `band`."""
    if not isinstance(lag, Integral) or lag < 0 or not 0 < capital < math.inf or not 0 <= band < 1:
        raise InputError(
            "lag must be a whole number of at least 0, capital above 0, and band from 0 to 1."
        )
    participation = math.inf if costs.max_participation is None else costs.max_participation
    return Terms(
        capital=float(capital),
        lag=int(lag),
        band=float(band),
        cost_scale=1.0,
        commission=float(costs.commission_bps / 1e4),
        impact=float(costs.impact),
        borrow_rate=float(costs.borrow_rate),
        participation=float(participation),
    )
