"""The simulator's kernels. Positions are held in money."""

import math
from typing import NamedTuple

import numpy as np

from quantboost.kernels.compiled import exact_kernel, inline

VOLUME_WINDOW, VOLATILITY_WINDOW = 21, 63
_LEAST_VOLUME = 1e-3  # less than this in a running sum is rounding
COSTS = ("spread", "commission", "impact", "borrow")
LEDGER = ("value", "gross_return", "net_return", "turnover", *COSTS)
EXPOSURE = ("long", "short", "unfilled")
(
    _VALUE,
    _GROSS,
    _NET,
    _TURNOVER,
    _SPREAD,
    _COMMISSION,
    _IMPACT,
    _BORROW,
    _LONG,
    _SHORT,
    _UNFILLED,
) = range(11)


class Market(NamedTuple):
    """(dates, assets) arrays, or ones with no rows where they are not needed."""

    returns: np.ndarray  # NaN without a price; else from the last price seen
    half_spread: np.ndarray  # a fraction; one row stands for all dates
    impact_scale: np.ndarray  # σ / sqrt(V)
    volume: np.ndarray
    first: np.ndarray  # by asset: the first date with a price
    last: np.ndarray
    exit_return: np.ndarray  # by asset: what follows its last price
    days: np.ndarray  # by date: calendar days since the one before

    def since(self, date: int) -> "Market":
        spread = self.half_spread[min(date, len(self.half_spread) - 1) :]
        days = np.append(0.0, self.days[date + 1 :])
        return Market(
            self.returns[date:],
            spread,
            self.impact_scale[date:],
            self.volume[date:],
            self.first - date,
            self.last - date,
            self.exit_return,
            days,
        )


class Terms(NamedTuple):
    capital: float
    lag: int
    band: float
    cost_scale: float
    commission: float
    impact: float
    borrow_rate: float
    cash_rate: float
    participation: float


@exact_kernel
def simulate(
    market: Market,
    targets: np.ndarray,
    decided: np.ndarray,
    terms: Terms,
    positions: np.ndarray,
    out: np.ndarray,
) -> int:
    """Fill a row of `out` for each date. Return -1, or an asset held past its data with no exit."""
    cash = value = terms.capital
    for date in range(len(out)):
        row, start, years = out[date], value, market.days[date] / 360
        gain, short = cash * terms.cash_rate * years, 0.0
        cash += gain
        for asset in range(len(positions)):
            held = positions[asset]
            if held == 0:
                continue
            short -= min(held, 0.0)
            if date > market.last[asset]:
                if math.isnan(market.exit_return[asset]):
                    return asset
                gain += held * market.exit_return[asset]
                cash += held * (1 + market.exit_return[asset])
                positions[asset] = 0.0
            elif not math.isnan(market.returns[date, asset]):
                gain += held * market.returns[date, asset]
                positions[asset] = held * (1 + market.returns[date, asset])
        borrow = short * terms.borrow_rate * terms.cost_scale * years
        value = start + gain - borrow

        traded = spread = impact = unfilled = 0.0
        decision = date - terms.lag
        for asset in range(
            len(positions) if value > 0 and decision >= 0 and decided[decision] else 0
        ):
            target = (
                0.0 if math.isnan(targets[decision, asset]) else targets[decision, asset] * value
            )
            order = target - positions[asset]
            if order == 0 or (target != 0 and abs(order) < terms.band * value):
                continue
            size = abs(order)
            half_spread = market.half_spread[min(date, len(market.half_spread) - 1), asset]
            scale = market.impact_scale[date, asset] if terms.impact > 0 else 0.0
            has_price = date == market.first[asset] or not math.isnan(market.returns[date, asset])
            # What cannot be costed is not traded, so that it is never free.
            if not has_price or date > market.last[asset] or not math.isfinite(half_spread + scale):
                size = 0.0
            elif terms.participation < math.inf:
                size = (
                    min(size, terms.participation * market.volume[date, asset])
                    if market.volume[date, asset] > 0
                    else 0.0
                )
            unfilled += abs(order) - size
            if size > 0:
                positions[asset] = (
                    target if size == abs(order) else positions[asset] + math.copysign(size, order)
                )
                cash -= math.copysign(size, order)
                traded += size
                spread += size * half_spread * terms.cost_scale
                impact += terms.impact * terms.cost_scale * scale * size * math.sqrt(size)
        commission = traded * terms.commission * terms.cost_scale
        row[_TURNOVER], row[_UNFILLED] = traded / value if traded else 0.0, unfilled
        cash -= borrow + spread + commission + impact
        value -= spread + commission + impact
        row[_SPREAD], row[_COMMISSION], row[_IMPACT], row[_BORROW] = (
            spread / start,
            commission / start,
            impact / start,
            borrow / start,
        )
        costs = row[_SPREAD] + row[_COMMISSION] + row[_IMPACT] + row[_BORROW]
        if value <= 0:  # ruin: the loss stops at everything, and so does the strategy
            row[_GROSS], row[_NET] = costs - 1, -1.0
            break
        row[_VALUE], row[_GROSS], row[_NET] = value, gain / start, gain / start - costs
        long = short = 0.0
        for asset in range(len(positions)):
            long, short = long + max(positions[asset], 0.0), short - min(positions[asset], 0.0)
        row[_LONG], row[_SHORT] = long / value, short / value
    return -1


@inline
def _slide(sums: np.ndarray, values: np.ndarray, date: int, window: int) -> None:
    """Move each asset's count, sum and sum of squares on to the window that ends at `date`."""
    count, total, squares = sums[0], sums[1], sums[2]
    new, old, leaving = values[date], values[max(date - window, 0)], 1.0 if date >= window else 0.0
    for asset in range(len(new)):
        x, y = new[asset], old[asset]
        count[asset] += (1.0 if x == x else 0.0) - (leaving if y == y else 0.0)
        x, y = x if x == x else 0.0, y * leaving if y == y else 0.0
        total[asset] += x - y
        squares[asset] += x * x - y * y


@exact_kernel
def fill_impact_scale(
    returns: np.ndarray,
    volatility: np.ndarray,
    volume: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """σ / sqrt(V) from the dates before each date. An unknown σ takes its date's highest."""
    for date in range(len(out)):
        variance, count, total, squares = out[date], sums[0, 0], sums[0, 1], sums[0, 2]
        if len(volatility):
            for asset in range(len(variance)):
                variance[asset] = volatility[date - 1, asset] ** 2 if date else math.nan
        else:
            for asset in range(len(variance)):
                n = count[asset]
                value = (n * squares[asset] - total[asset] ** 2) / (n * (n - 1))
                variance[asset] = (value if value > 0 else 0.0) if n > 1 else math.nan
        highest = -1.0
        for asset in range(len(variance)):
            highest = variance[asset] if variance[asset] > highest else highest
        highest, count, total = highest if highest >= 0 else math.nan, sums[1, 0], sums[1, 1]
        for asset in range(len(variance)):
            known = variance[asset] if variance[asset] == variance[asset] else highest
            is_traded = (count[asset] > 0) & (total[asset] > _LEAST_VOLUME)
            variance[asset] = (
                math.sqrt(known * count[asset] / total[asset]) if is_traded else math.nan
            )
        _slide(sums[0], returns, date, VOLATILITY_WINDOW)
        _slide(sums[1], volume, date, VOLUME_WINDOW)
