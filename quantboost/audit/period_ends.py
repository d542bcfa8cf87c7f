"""Signs that a finished column knows, as a week, month, quarter or year begins, how it will end.

One asset has too few years for a modest correlation to prove anything. But a period's return, or
its last price, orders the periods almost perfectly on their first dates.
"""

import math

import numpy as np
import polars as pl

from quantboost.audit.foresight import Foresight
from quantboost.panel.calendar import period_starts
from quantboost.stats.correlation import rank_correlation

_PERIODS = {"week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
_FEWEST_DATES = 3  # in a period
_FEWEST_PERIODS = 8
_LIMIT = 0.75  # of a rank correlation
_STANDARD_ERRORS = 5.0
_ALL_BUT_ONE = 1 - 1e-6


class PeriodEnds:
    """The return from the first date of each calendar period to its last.

    Args:
        returns: By date and asset, the log return up to the next date. NaN if none.
        calendar: The dates.
    """

    def __init__(self, returns: np.ndarray, calendar: pl.Series) -> None:
        self._periods: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        levels = np.nancumsum(returns, axis=0) - np.nan_to_num(returns)
        for name, every in _PERIODS.items() if calendar.dtype.is_temporal() else ():
            starts = period_starts(calendar, every)
            if len(starts) > _FEWEST_PERIODS and np.median(np.diff(starts)) >= _FEWEST_DATES:
                firsts = starts[:-1]
                rest = levels[starts[1:] - 1] - levels[firsts]
                self._periods[name] = firsts, np.where(np.isnan(returns[firsts]), np.nan, rest)

    def foresight(self, values: np.ndarray) -> Foresight | None:
        """A sign that (dates, assets) `values` know those returns, if there is one."""
        for name, (firsts, rest) in self._periods.items():
            is_known = ~np.isnan(values[firsts] + rest)
            n_periods = np.count_nonzero(is_known.any(axis=1))
            if n_periods < _FEWEST_PERIODS:
                continue
            # Assets that differ for good, in a trait and in their drift, say nothing of timing.
            moves = (_less_own_mean(each, is_known) for each in (values[firsts], rest))
            found = np.minimum(abs(rank_correlation(*moves)), _ALL_BUT_ONE)
            if found > _LIMIT and math.atanh(found) * math.sqrt(n_periods - 3) > _STANDARD_ERRORS:
                what = f"moves, as each {name} begins, with the return over the rest of it"
                return Foresight(what, float(found), int(np.median(np.diff(firsts))))
        return None


def _less_own_mean(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    totals = np.where(is_known, values, 0).sum(axis=0)
    return values - totals / np.maximum(is_known.sum(axis=0), 1)
