"""Tests of a mean, for rows that share dates and labels that overlap.

Rows of one date are added up first, which allows for any correlation among them. Newey and West's
estimator then allows for correlation between nearby dates.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr


class MeanTest(NamedTuple):
    mean: float
    standard_error: float
    t: float
    p_value: float  # one-sided, for a mean above zero
    n_dates: int


def default_lags(n_dates: int, horizon: int) -> int:
    """Bartlett's weights discount the overlap itself, so the window spans it three times over."""
    return min(max(int(4 * (n_dates / 100) ** (2 / 9)), 3 * (horizon - 1)), max(n_dates - 1, 0))


def mean_test(
    values: np.ndarray,
    dates: np.ndarray | None = None,
    horizon: int = 1,
    weights: np.ndarray | None = None,
    lags: int | None = None,
) -> MeanTest:
    """The mean of `values` and its standard error, leaving out NaN.

    `dates` holds each value's position in the calendar; without it there is one value per date.
    """
    values = np.asarray(values, np.float64)
    dates = np.arange(len(values)) if dates is None else np.asarray(dates)
    weights = np.ones(len(values)) if weights is None else weights
    if not (known := ~np.isnan(values)).all():
        values, dates, weights = values[known], dates[known], weights[known]
    if not len(values):
        return MeanTest(math.nan, math.nan, math.nan, math.nan, 0)
    dates = dates - dates.min()
    total, by_date = weights.sum(), np.bincount(dates, weights)
    mean, n_dates = float(np.average(values, weights=weights)), int(np.count_nonzero(by_date))
    sums = np.bincount(dates, weights * (values - mean))
    lags = default_lags(n_dates, horizon) if lags is None else lags
    # Bartlett's weighted autocovariances add up to the mean square of moving sums.
    variance = np.square(np.convolve(sums, np.ones(lags + 1))).sum() / (lags + 1)
    error = float(math.sqrt(variance) / total)
    if n_dates < 2 or error == 0:
        return MeanTest(mean, math.nan if n_dates < 2 else 0.0, math.nan, math.nan, n_dates)
    # The variance comes out too small: by removing the mean, and by discounting the overlap.
    share = (lags + 1) / n_dates
    captured = (1 - share + share**2 / 3) * max(1 - (horizon - 1 / horizon) / (3 * lags + 3), 1 / 3)
    t, freedom = mean / error, min(1.5 / share, n_dates - 1)
    return MeanTest(mean, error, t, float(stdtr(freedom, -t * math.sqrt(captured))), n_dates)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's p-values for several claims made at once. NaN stays NaN, and still counts."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
