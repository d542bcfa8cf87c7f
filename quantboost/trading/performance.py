"""What a series of returns amounts to."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.reading.arrays import as_number
from quantboost.stats.bootstrap import bootstrap_means
from quantboost.stats.means import mean_test
from quantboost.trading.series import returns_in_order
from quantboost.trading.simulator import COSTS


def _ratio(top: float, bottom: float) -> float:
    return float(top / bottom) if bottom > 1e-14 else math.nan


def period_sharpe(excess: np.ndarray) -> float:
    return _ratio(excess.mean(), excess.std(ddof=1)) if len(excess) > 1 else math.nan


def drawdowns(returns: np.ndarray) -> np.ndarray:
    """The fall from the highest value so far, the starting value included."""
    growth = np.cumprod(1 + returns)
    return 1 - growth / np.maximum.accumulate(np.maximum(growth, 1))


def describe_returns(returns: Any, periods: float, riskless: Any = 0.0) -> dict[str, Any]:
    """Annual figures for one series of returns.

    Args:
        returns: Simple returns, as fractions. If they have dates, they may come in any order.
            Missing ones before the first and after the last are left out.
        periods: How many of them make a year.
        riskless: What cash earns in a period: one number, or a series. If both series have dates,
            they are matched by date.
    """
    periods = as_number(periods, "periods")
    if periods <= 0:
        raise InputError(f"periods is {periods:g}. It must be above 0, such as 252 or 12.")
    return _describe(*returns_in_order(returns, riskless), periods)


def _describe(returns: np.ndarray, riskless: np.ndarray, periods: float) -> dict[str, Any]:
    excess = returns - riskless
    n = len(returns)
    root = math.sqrt(periods)
    growth = float(np.prod(1 + returns))
    draws = bootstrap_means(np.column_stack([excess, excess**2]), block=math.ceil(2 * n ** (1 / 3)))
    spreads = np.sqrt(np.maximum(draws[:, 1] - draws[:, 0] ** 2, 1e-300))
    ratio = period_sharpe(excess) * root
    interval = (
        [math.nan] * 2
        if math.isnan(ratio)
        else np.quantile(root * draws[:, 0] / spreads, [0.025, 0.975]).tolist()
    )
    return {
        "total_return": growth - 1,
        "annual_return": math.expm1(min(math.log(growth) * periods / n, 700))
        if growth > 0
        else -1.0,
        "arithmetic_return": float(returns.mean() * periods),
        "volatility": float(returns.std(ddof=1) * root) if n > 1 else math.nan,
        "sharpe": ratio,
        "sharpe_interval": interval,
        "sortino": _ratio(excess.mean(), math.sqrt(np.square(np.minimum(excess, 0)).mean())) * root,
        "max_drawdown": float(drawdowns(returns).max()),
    }


class Hedged(NamedTuple):
    """Excess returns, with their exposure to a benchmark taken out."""

    returns: np.ndarray  # NaN where the benchmark is
    beta: float


def hedged(excess: np.ndarray, benchmark: np.ndarray) -> Hedged:
    """Regress some `excess` returns on those of a `benchmark`, and keep the intercept."""
    known = ~np.isnan(benchmark)
    centred = benchmark[known] - benchmark[known].sum() / max(known.sum(), 1)
    beta = _ratio(centred @ excess[known], centred @ centred)
    return Hedged(excess - beta * benchmark, beta)


def _against(excess: np.ndarray, benchmark: np.ndarray, periods: float) -> dict[str, float]:
    alphas, beta = hedged(excess, benchmark)
    alpha = mean_test(alphas[~np.isnan(benchmark)])
    return {"alpha": alpha.mean * periods, "alpha_t": alpha.t, "beta": beta}


def describe_trading(
    table: pl.DataFrame, riskless: np.ndarray, benchmark: np.ndarray, periods: float
) -> dict[str, Any]:
    """The figures of a backtest.

    Args:
        table: Its ledger and exposure.
        riskless: What cash earned on each date.
        benchmark: The market's return on each date.
        periods: How many dates make a year.
    """
    means = table.drop("time").mean().row(0, named=True)
    result: dict[str, Any] = {"dates": len(table), "periods_per_year": periods}
    for side in ("gross", "net"):
        returns = table[f"{side}_return"].to_numpy()
        result[side] = _describe(returns, riskless, periods) | _against(
            returns - riskless, benchmark - riskless, periods
        )
    return result | {
        "turnover": means["turnover"] * periods,
        "gross_exposure": means["long"] + means["short"],
        "net_exposure": means["long"] - means["short"],
        "annual_costs": {name: means[name] * periods for name in COSTS},
        # The cost per unit traded that would leave nothing above cash, once borrowing is paid for.
        "break_even_bps": 1e4
        * _ratio(means["gross_return"] - means["borrow"] - riskless.mean(), means["turnover"]),
        "unfilled": float(table["unfilled"].sum()),
        "ruined": bool(table["value"][-1] == 0),
    }
