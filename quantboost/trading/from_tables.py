"""A backtest of a user's own tables of weights and returns."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.panel import calendar as calendars
from quantboost.panel.codes import may_be_code, require_no_codes
from quantboost.panel.matrices import Matrix
from quantboost.panel.open_dates import LONGEST_HOLIDAY_DAYS, open_dates, ragged_end
from quantboost.panel.universe import is_member
from quantboost.reading.arrays import as_column
from quantboost.reading.frames import to_polars
from quantboost.reading.from_pandas import is_pandas, name_text
from quantboost.trading.backtest import Backtest, make_terms, without_windfall
from quantboost.trading.costs import Costs
from quantboost.trading.market import Frictions, Market, for_kernels, has_volume, riskless_returns

_MOST_WITHOUT_BORROWING = 1.05  # rounded weights may add up to a little over one
_LONGEST_FIRST_PERIOD = 1.5  # as a multiple of the longest between two dates of the returns
_FRIDAY = 5
_A_WEEKEND = 2  # days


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
    cash_rate: Any = None,
    band: float = 0.0,
    universe: Any = None,
    periods_per_year: float | None = None,
) -> Backtest:
    """Trade weights decided at t at the close of t + `lag`; they first earn the return after that.

    Tables are long (entity, time, value) or wide.

    Args:
        weights: Shares of the value before trading. On a date without any, positions drift. Those
            of a date on which the market is closed are traded from its next date.
        returns: Simple returns, as fractions.
        costs: What trading costs.
        lag: Dates from a decision to its trade.
        capital: The value at the start.
        delisting_return: What holders get when an asset's returns stop. A dict or Series by asset
            is taken as fact. One number is an assumption, and is not used if it would add to the
            final value.
        volume: The money traded in each asset. Nothing is filled where it is zero or missing.
        volatility: For impact. Unset: that of the trailing returns.
        cash_rate: What cash earns and borrowing costs: a yearly rate, or a series of each date's
            riskless return. Weights that borrow need it.
        band: An order below this share of the value is skipped, unless it closes a position.
        universe: Membership spells (entity, start, end), whose members make the benchmark.
        periods_per_year: How many dates make a year. Needed if times are plain numbers.
    """
    if not isinstance(costs, Costs):
        raise InputError("costs must be a Costs object. For free trading, pass Costs().")
    terms = make_terms(costs, lag, capital, band)
    wanted = Matrix.of(weights, "weight")
    history = Matrix.of(returns, "return")
    _require_real_returns(history)
    history, wanted = _with_a_start(history, wanted.timed_like(history.calendar, "weight"))
    calendar = history.calendar
    if (unknown := ~np.isin(wanted.assets, history.assets)).any():
        held = (np.nan_to_num(wanted.values) != 0) & unknown
        wanted.reject(held, "There is a weight but no return", "Add its returns, or drop it.")
    if cash_rate is None:
        _require_no_borrowing(wanted)
    elif not isinstance(cash_rate, Real):
        rates = Matrix.of(cash_rate, "riskless return")
        cash_rate = rates.single_series(calendar, "riskless return")
    if costs.borrow_rate or periods_per_year is not None:
        calendars.periods_per_year(calendar, periods_per_year)  # refuses if a year has no length

    volumes = _aligned(volume, "volume", history)
    spreads = None
    if not isinstance(costs.half_spread_bps, Real):
        spreads = _aligned(costs.half_spread_bps, "half_spread", history)
    risks = _aligned(volatility, "volatility", history)
    can_trade, is_open = _trading_dates(history.values, volumes)
    market = Market(
        returns=history.values,
        can_trade=can_trade,
        **Frictions.of(costs, history.values, volumes, risks, spreads)._asdict(),
        last=_last_dates(history, is_open, are_facts=hasattr(delisting_return, "items")),
        exit_return=_exit_returns(delisting_return, history.assets),
        is_open=is_open,
        days=calendars.elapsed_days(calendar, periods_per_year),
        riskless=riskless_returns(cash_rate, calendar, periods_per_year),
    )
    result = Backtest(
        calendar,
        history.assets,
        market,
        _targets(wanted, history, market, lag),
        terms,
        None if universe is None else _members(universe, history, can_trade),
        periods_per_year,
        is_pandas(weights),
    )
    _ = result.table  # so that any error comes now
    some_leave = (market.last < len(calendar) - 1).any()
    if isinstance(delisting_return, Real) and delisting_return and some_leave:
        at_last_price = market._replace(exit_return=np.zeros(len(history.assets)))
        return without_windfall(result, replace(result, market=at_last_price))
    return result


def _require_real_returns(history: Matrix) -> None:
    is_suspect = may_be_code(history.values, history.values).any(axis=0)
    if is_suspect.any():
        values = history.values[:, is_suspect]
        asset = pl.Series(np.repeat(np.flatnonzero(is_suspect), len(values)))
        returns = pl.Series(values.T.ravel(), nan_to_null=True)
        require_no_codes(asset, returns, returns, "The table of returns")
    history.reject(
        history.values < -1,
        "The return is below -100%",
        "Give simple returns as fractions, with NaN for a missing one.",
    )


def _with_a_start(history: Matrix, wanted: Matrix) -> tuple[Matrix, Matrix]:
    """The returns and the weights, with a date for the last weights that come before all returns.

    That date stands for the price from which the first return runs.
    """
    calendar = history.calendar
    decided = wanted.calendar.filter(~np.isnan(wanted.values).all(axis=1))
    if not (decided <= calendar[-1]).any():
        raise InputError(
            f"There is no weight on or before {calendar[-1]}, the returns' last date. Give weights "
            "for their dates."
        )
    n_earlier = int((wanted.calendar < calendar[0]).sum())
    if n_earlier:
        latest = wanted.calendar[n_earlier - 1 : n_earlier]
        start = _first_price_date(latest, calendar)
        calendar = pl.concat([start, calendar])
        if start[0] > latest[0]:  # they have waited for the first price
            times = pl.concat([start, wanted.calendar[n_earlier:]])
            wanted = Matrix(times, wanted.assets, wanted.values[n_earlier - 1 :])
    values = for_kernels(history.on(calendar, history.assets))
    return Matrix(calendar, history.assets, values), wanted


def _first_price_date(latest: pl.Series, calendar: pl.Series) -> pl.Series:
    """When the first return began: at the `latest` earlier weights, if a price can be of then."""
    if len(calendar) < 2:
        return latest
    gaps = calendars.elapsed_days(pl.concat([latest, calendar]))[1:]
    longest = _LONGEST_FIRST_PERIOD * gaps[1:].max()
    if calendar.dtype.is_temporal():
        longest = max(longest, LONGEST_HOLIDAY_DAYS)
    if gaps[0] > longest:  # or else cash would earn interest for years before the first return
        return calendar[:1] - calendar.diff().min()
    if not calendar.dtype.is_temporal():
        return latest
    is_daily = np.median(gaps[1:]) <= 1 and gaps[1:].max() > _A_WEEKEND
    days_after_friday = latest.dt.weekday()[0] - _FRIDAY
    if is_daily and days_after_friday > 0 and (calendar.dt.weekday() <= _FRIDAY).all():
        # A weekend's weights come too late for Friday's price.
        return latest.dt.offset_by(f"-{days_after_friday}d")
    return latest


def _require_no_borrowing(wanted: Matrix) -> None:
    invested = np.nansum(wanted.values, axis=1)
    if invested.max() > _MOST_WITHOUT_BORROWING:
        date = int(invested.argmax())
        raise InputError(
            f"The weights of {wanted.calendar[date]} add up to {invested[date]:.2f}, so they "
            "borrow. Set cash_rate to what that costs, or to 0 if the returns are excess returns, "
            "as those of futures are."
        )


def _aligned(table: Any, name: str, history: Matrix) -> np.ndarray | None:
    if table is None:
        return None
    if isinstance(table, Real):
        return np.full(history.values.shape, float(table))
    matrix = Matrix.of(table, name).timed_like(history.calendar, name)
    matrix.reject(matrix.values < 0, f"The {name} is negative", "Correct it.")
    values = matrix.on(history.calendar, history.assets)
    if np.isnan(values).all():
        raise InputError(f"The table of {name}s has no value for the returns' assets and dates.")
    return values


def _trading_dates(returns: np.ndarray, volume: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Where each asset can be traded, and on which dates the market is open."""
    has_return = ~np.isnan(returns)
    is_traded = True if volume is None else has_volume(volume)
    can_trade = has_return & is_traded
    counts = np.count_nonzero(can_trade, axis=1)
    is_open = open_dates(counts)
    is_open[: (counts > 0).argmax()] = True  # returns begin later than prices do

    # An asset had a price on the open date before its first return.
    opens = np.flatnonzero(is_open)
    before = np.searchsorted(opens, has_return.argmax(axis=0)) - 1
    assets = np.flatnonzero(before >= 0)
    cells = opens[before[assets]], assets
    can_trade[cells] = np.broadcast_to(is_traded, returns.shape)[cells]
    return can_trade, is_open


def _last_dates(history: Matrix, is_open: np.ndarray, are_facts: bool) -> np.ndarray:
    """Each asset's last date. One that only lacks the file's ragged end has not left."""
    has_return = ~np.isnan(history.values)
    final = len(has_return) - 1
    last = np.where(has_return.any(axis=0), final - has_return[::-1].argmax(axis=0), -1)
    # A lone asset cannot tell a closed market from its own end.
    opens = np.flatnonzero(is_open | (len(history.assets) == 1))
    if not len(opens):
        return last
    leeway = 0 if are_facts else ragged_end(history.calendar.gather(opens))
    return np.where(last >= opens[-1 - leeway], final, last)


def _exit_returns(delisting_return: Any, assets: list[str]) -> np.ndarray:
    if hasattr(delisting_return, "items"):  # a dict, or a pandas Series
        named = _by_asset(delisting_return)
        exits = np.array([named.get(name) for name in assets], np.float64)
    elif delisting_return is None or isinstance(delisting_return, Real):
        exits = np.full(len(assets), delisting_return, np.float64)
    else:
        raise InputError("delisting_return must be one number, or a dict or Series by asset.")
    if ((exits < -1) | np.isinf(exits)).any():
        raise InputError("delisting_return is a fraction, and cannot be below -1.")
    return exits


def _by_asset(delisting_return: Any) -> dict[str, float]:
    if getattr(delisting_return, "ndim", 1) != 1:
        raise InputError("delisting_return is a frame. Give one column of it, indexed by asset.")
    pairs = list(delisting_return.items())
    values = as_column([value for _, value in pairs], "delisting_return")
    named: dict[str, float] = {}
    for (asset, _), value in zip(pairs, values, strict=True):
        if not np.isnan(value) and named.setdefault(name_text(asset), value) != value:
            raise InputError(f"delisting_return has two values for {name_text(asset)!r}. Keep one.")
    return named


def _targets(wanted: Matrix, history: Matrix, market: Market, lag: int) -> np.ndarray:
    """The weights on the returns' dates. Those of a closed date trade on the next open one."""
    calendar = history.calendar
    opens = np.flatnonzero(market.is_open)
    open_times = calendar.gather(opens)
    is_closed = ~wanted.calendar.is_in(open_times.implode()) & (wanted.calendar > calendar[0])
    targets = wanted.on(calendar, history.assets)
    if not is_closed.any():
        return targets
    targets = np.where(market.is_open[:, None], targets, np.nan)
    by_own_date = wanted.on(wanted.calendar, history.assets)
    was_decided = ~np.isnan(targets).all(axis=1)
    following = open_times.search_sorted(wanted.calendar).to_numpy()
    nearest = calendar.search_sorted(wanted.calendar).to_numpy()
    for row in is_closed.arg_true():
        weights = by_own_date[row]
        if following[row] == len(opens) or np.isnan(weights).all():
            continue
        # With a lag, the next open date is the first that the lag counts.
        date = opens[max(following[row] - (lag > 0), 0)]
        is_confined = not np.nan_to_num(weights)[~market.can_trade[nearest[row]]].any()
        comes_from_stray_prices = is_confined and not market.is_open[nearest[row]]
        is_superseded = lag == 0 or comes_from_stray_prices
        if not (was_decided[date] and is_superseded):
            targets[date] = weights
    return targets


def _members(universe: Any, history: Matrix, can_trade: np.ndarray) -> np.ndarray:
    spells = to_polars(universe, "The table of membership spells")
    members = np.logical_or.accumulate(can_trade, axis=0)
    listed = Matrix(history.calendar, history.assets, np.where(members, 0.0, np.nan))
    members[members] = is_member(listed.to_long("listed"), spells).to_numpy()
    if not members.any():
        raise InputError(
            "No membership spell covers any of the returns. Give the universe their assets and "
            "dates."
        )
    return members
