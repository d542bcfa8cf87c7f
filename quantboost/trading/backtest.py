"""Running target weights through a market, with costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.panel.calendar import elapsed_days
from quantboost.panel.matrices import Matrix
from quantboost.reading.frames import is_pandas
from quantboost.trading.costs import Costs
from quantboost.trading.performance import describe_trading, sharpe
from quantboost.trading.simulator import (
    EXPOSURE,
    LEDGER,
    Market,
    Terms,
    fill_impact_scale,
    simulate,
)

_UNUSED = np.empty((0, 0))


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
    as_pandas: bool = False

    @cached_property
    def table(self) -> pl.DataFrame:
        """The ledger and the exposure together, in polars."""
        out, positions = (
            np.zeros((len(self.calendar), len(LEDGER + EXPOSURE))),
            np.zeros(len(self.assets)),
        )
        stuck = simulate(
            self.market,
            _own(self.targets),
            ~np.isnan(self.targets).all(axis=1),
            self.terms,
            positions,
            out,
        )
        if stuck >= 0:
            raise InputError(
                f"{self.assets[stuck]!r} is held when its returns stop for good, after "
                f"{self.calendar[int(self.market.last[stuck])]}. Set delisting_return to what its "
                "holders got, such as -0.3, or 0 to sell at the last price. In a study that names "
                "a column for it, set missing_delisting_return."
            )
        if not np.isfinite(out).all():
            raise InputError("The value grows beyond any number. Are those prices, not returns?")
        return pl.DataFrame(out, LEDGER + EXPOSURE, orient="row").insert_column(
            0, self.calendar.alias("time")
        )

    def _frame(self, columns: tuple[str, ...]) -> Any:
        frame = self.table.select("time", *columns)
        return frame.to_pandas() if self.as_pandas else frame

    @property
    def ledger(self) -> Any:
        return self._frame(LEDGER)

    @property
    def exposure(self) -> Any:
        return self._frame(EXPOSURE)

    @cached_property
    def start(self) -> int:
        """The first date with a decision. Statistics leave out the idle dates before it."""
        return int((~np.isnan(self.targets).all(axis=1)).argmax())

    def excess_returns(self, column: str = "net_return") -> np.ndarray:
        return (self.table[column].to_numpy() - self.terms.cash_rate * self.market.days / 360)[
            self.start :
        ]

    def summary(self, benchmark: Any = None) -> dict[str, Any]:
        """Gross and net results. `benchmark` has a return per date; by default the assets' mean."""
        if benchmark is None:
            counts = np.maximum(np.count_nonzero(~np.isnan(self.market.returns), axis=1), 1)
            benchmark = np.nansum(self.market.returns, axis=1) / counts
        elif not isinstance(benchmark, np.ndarray):
            matrix = Matrix.of(benchmark, "return")
            benchmark = matrix.on(self.calendar, matrix.assets)[:, 0]
        riskless = self.terms.cash_rate * self.market.days / 360
        return describe_trading(
            self.table[self.start :], riskless[self.start :], benchmark[self.start :]
        )

    def sensitivity(self) -> dict[str, list[dict[str, float]]]:
        """The net Sharpe ratio by multiple of all costs, by lag and by capital.

        `filled` is the share of the orders that was traded. Where it is low, the ratio is that of
        a portfolio mostly left in cash, and says nothing of capacity.
        """
        choices: dict[str, list[Any]] = {
            "cost_scale": [0.0, 0.5, 1.0, 2.0, 4.0],
            "lag": [self.terms.lag + extra for extra in (0, 1, 2, 5)],
            "capital": [self.terms.capital * 10.0**power for power in range(-1, 5)],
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
        return {
            "sharpe": sharpe(other.excess_returns(), self.calendar[self.start :]),
            "filled": traded / (traded + float(table["unfilled"].sum()) or math.nan),
        }


def backtest(
    weights: Any,
    returns: Any,
    *,
    costs: Costs,
    lag: int = 1,
    capital: float = 1e6,
    delisting_return: float | Mapping[str, float] | None = None,
    volume: Any = None,
    volatility: Any = None,
    cash_rate: float = 0.0,
    band: float = 0.0,
) -> Backtest:
    """Trade weights decided at t at the close of t + `lag`; they first earn the return after that.

    Tables are long (entity, time, value) or wide. Weights are shares of the value before trading;
    on a date without any, positions drift. Returns are simple fractions. `volume` is in money. An
    order smaller than `band` of the value is skipped, unless it closes a position.
    """
    if not isinstance(costs, Costs):
        raise InputError("costs must be a Costs object. For free trading, pass Costs().")
    wanted, history = Matrix.of(weights, "weight"), Matrix.of(returns, "return")
    wanted.require_same_times(history.calendar)
    calendar = pl.concat(
        [wanted.calendar.filter(wanted.calendar < history.calendar[0])[-1:], history.calendar]
    )
    if (unknown := ~np.isin(wanted.assets, history.assets)).any():
        held = (np.nan_to_num(wanted.values) != 0) & unknown
        wanted.reject(held, "There is a weight but no return", "Add its returns, or drop it.")
    if len(
        strays := wanted.calendar.filter(
            ~wanted.calendar.is_in(calendar.implode()) & (wanted.calendar < calendar[-1])
        )
    ):
        raise InputError(
            f"There are weights for {strays[0]}, which is not a date of the returns. Move them "
            "to one, or drop them."
        )

    def aligned(table: Any, name: str) -> np.ndarray | None:
        if table is None or isinstance(table, Real):
            return (
                None
                if table is None
                else np.full((len(calendar), len(history.assets)), float(table))
            )
        matrix = Matrix.of(table, name)
        matrix.reject(matrix.values < 0, f"The {name} is negative", "Correct it.")
        values = matrix.on(calendar, history.assets)
        if np.isnan(values).all():
            raise InputError(
                f"The table of {name}s has no value for the returns' assets and dates."
            )
        return values

    spread = (
        None
        if isinstance(costs.half_spread_bps, Real)
        else aligned(costs.half_spread_bps, "half_spread")
    )
    history = Matrix(calendar, history.assets, history.on(calendar, history.assets))
    market = prepare_market(
        history,
        costs,
        delisting_return,
        aligned(volume, "volume"),
        aligned(volatility, "volatility"),
        spread,
    )
    terms = make_terms(costs, lag, capital, cash_rate, band)
    result = Backtest(
        calendar,
        history.assets,
        market,
        wanted.on(calendar, history.assets),
        terms,
        is_pandas(weights),
    )
    _ = result.table  # so that any error comes now
    return result


def make_terms(costs: Costs, lag: int, capital: float, cash_rate: float, band: float) -> Terms:
    if (
        not isinstance(lag, Integral)
        or lag < 0
        or not 0 < capital < math.inf
        or not 0 <= band < 1
        or not -1 < cash_rate < 1
    ):
        raise InputError(
            "lag must be a whole number of at least 0, capital above 0, band from 0 to 1, and "
            "cash_rate a fraction, such as 0.05."
        )
    participation = math.inf if costs.max_participation is None else costs.max_participation
    rates = (
        band,
        1,
        costs.commission_bps / 1e4,
        costs.impact,
        costs.borrow_rate,
        cash_rate,
        participation,
    )
    return Terms(float(capital), int(lag), *map(float, rates))


def prepare_market(
    returns: Matrix,
    costs: Costs,
    delisting_return: Any,
    volume: np.ndarray | None,
    volatility: np.ndarray | None,
    half_spread_bps: np.ndarray | None,
    first: np.ndarray | None = None,
) -> Market:
    returns.reject(
        returns.values < -1, "The return is below -100%", "Give simple returns as fractions."
    )
    values = _own(returns.values)
    priced = ~np.isnan(values)
    last = np.where(priced.any(axis=0), len(values) - 1 - priced[::-1].argmax(axis=0), -1)
    if hasattr(delisting_return, "items"):  # a dict, or a pandas Series
        named = {str(name): value for name, value in delisting_return.items()}
        exits = np.array([named.get(name) for name in returns.assets], np.float64)
    elif delisting_return is None or isinstance(delisting_return, Real):
        exits = np.full(len(last), delisting_return, np.float64)
    else:
        raise InputError("delisting_return must be one number, or a dict or Series by asset.")
    if ((exits < -1) | np.isinf(exits)).any():
        raise InputError("delisting_return is a fraction, and cannot be below -1.")
    if half_spread_bps is None:
        spread = np.full((1, len(last)), costs.half_spread_bps / 1e4)
    else:
        spread = (
            _or_worst(
                pl.DataFrame(half_spread_bps, nan_to_null=True, orient="row")
                .fill_null(strategy="forward")
                .to_numpy()
            )
            / 1e4
        )
    if costs.needs_volume and (volume is None or np.isnan(volume).all()):
        raise InputError(
            "impact and max_participation need `volume`, in money. Give it, or leave them out."
        )
    scale: np.ndarray = _UNUSED
    volume = _UNUSED if volume is None else _own(volume)
    if costs.impact:
        scale, given = np.empty(values.shape), _UNUSED if volatility is None else _own(volatility)
        fill_impact_scale(values, given, volume, np.zeros((2, 3, len(last))), scale)
    first = priced.argmax(axis=0) - 1 if first is None else first
    return Market(
        values, _own(spread), scale, volume, first, last, exits, elapsed_days(returns.calendar)
    )


def _own(values: np.ndarray) -> np.ndarray:
    """One layout for the kernels, which would be compiled again for any other."""
    return np.require(values, np.float64, ["C", "W"])


def _or_worst(values: np.ndarray) -> np.ndarray:
    """A missing cost input takes its date's highest."""
    return np.where(np.isnan(values), np.fmax.reduce(values, axis=1, keepdims=True), values)
