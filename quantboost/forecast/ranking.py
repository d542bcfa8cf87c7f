"""How well forecasts order the entities of each date."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.panel.calendar import index_times
from quantboost.reading.arrays import as_floats
from quantboost.reading.frame_times import as_times
from quantboost.reading.frames import like, require_columns, require_complete, to_polars
from quantboost.reading.from_pandas import column_name, is_pandas
from quantboost.stats.ranks import blocks, centred_ranks, overlap, tie_bounds

FEWEST_ENTITIES = 3
N_QUANTILES = 5


class RankEvidence(NamedTuple):
    """By date, how well forecasts order the rows. NaN where no forecast could have.

    Equal forecasts score 0, so that all models are judged on the same dates.
    """

    rank_ic: np.ndarray
    returns: np.ndarray  # the mean outcome of weights in proportion to the forecasts' centred ranks
    is_ranked: np.ndarray  # the forecasts are not all equal

    @property
    def ranked_dates(self) -> int:
        """On how many dates the forecasts put the rows in some order."""
        return int(self.is_ranked.sum())


def rank_evidence(
    dates: np.ndarray, forecast: np.ndarray, label: np.ndarray, outcome: np.ndarray | None = None
) -> RankEvidence:
    """Compare the order of forecasts with what happened.

    Args:
        dates: Each row's position in the calendar.
        forecast: Its forecast.
        label: Its label. A row is left out if either is missing.
        outcome: Its label before any transform. Unset: `returns` is not worked out.
    """
    missing = ~(np.isfinite(forecast) & np.isfinite(label))
    if missing.any():
        forecast = np.where(missing, np.nan, forecast)
        label = np.where(missing, np.nan, label)
    n_dates = dates.max(initial=0) + 1
    correlations = np.full(n_dates, np.nan)
    returns = np.full(n_dates, np.nan)
    is_ranked = np.zeros(n_dates, bool)
    for block in blocks(dates):
        x = centred_ranks(block.matrix(forecast))
        y = centred_ranks(block.matrix(label))
        absent = np.isnan(x)
        x[absent] = y[absent] = 0
        x_squares = np.einsum("ij,ij->i", x, x)
        y_squares = np.einsum("ij,ij->i", y, y)
        has_order = (y_squares > 0) & (block.width - absent.sum(axis=1) >= FEWEST_ENTITIES)
        ranked = has_order & (x_squares > 0)
        is_ranked[block.groups] = ranked
        otherwise = np.where(has_order, np.inf, np.nan)  # dividing by these gives 0 or NaN
        scale = np.where(ranked, np.sqrt(x_squares * y_squares), otherwise)
        correlations[block.groups] = np.einsum("ij,ij->i", x, y) / scale
        if outcome is not None:
            outcomes = block.matrix(outcome)
            outcomes[absent] = 0
            gross = np.where(ranked, np.abs(x).sum(axis=1), otherwise)
            returns[block.groups] = np.einsum("ij,ij->i", x, outcomes) / gross
    if not is_ranked.any():
        correlations[:] = np.nan
    return RankEvidence(correlations, returns, is_ranked)


def rank_correlations(dates: np.ndarray, forecast: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Spearman's correlation on each date: NaN with under three rows or a constant side."""
    evidence = rank_evidence(dates, forecast, label)
    return np.where(evidence.is_ranked, evidence.rank_ic, np.nan)


def rank_ic(frame: Any, prediction: str = "prediction", label: str = "label") -> Any:
    """The rank information coefficient of each date: a frame of time and rank_ic.

    Args:
        frame: A long frame with a time for each row. Rows that lack a finite value are left out.
        prediction: The column of forecasts.
        label: The column of what happened.
    """
    what = "The frame"
    needed = ["time", "model", prediction, label]
    table = frame
    if is_pandas(frame) and getattr(frame, "ndim", 0) == 2:  # other columns need no converting
        table = frame.loc[:, frame.columns.get_level_values(0).isin(needed)]
    rows = to_polars(table, what)
    prediction = column_name(prediction)
    label = column_name(label)
    require_columns(rows, ["time", prediction, label], what)
    rows = rows.with_columns(as_times(rows["time"], what))
    require_complete(rows, ["time"], what)
    if "model" in rows and rows["model"].n_unique() > 1:
        raise InputError(f"{what} holds the forecasts of several models. Give the rows of one.")
    if rows.is_empty():
        raise InputError(f"{what} has no rows.")
    calendar, dates = index_times(rows["time"])
    forecasts = as_floats(rows[prediction], f"{what}: {prediction!r}")
    labels = as_floats(rows[label], f"{what}: {label!r}")
    values = rank_correlations(dates, forecasts, labels)
    return like(pl.DataFrame({"time": calendar, "rank_ic": values}, nan_to_null=True), frame)


def quantile_means(dates: np.ndarray, forecast: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The mean label in each fifth of the forecasts, less the date's mean, as (fifths, dates)."""
    means = np.full((N_QUANTILES, dates.max(initial=0) + 1), np.nan)
    for block in blocks(dates):
        scores, labels = block.matrix(forecast), np.nan_to_num(block.matrix(label))
        bounds, count = tie_bounds(scores), np.count_nonzero(~np.isnan(scores), axis=1)
        size = np.where(count >= N_QUANTILES, count / N_QUANTILES, np.nan)
        for k in range(N_QUANTILES):
            shares = overlap(bounds, k * size, (k + 1) * size)
            means[k, block.groups] = np.einsum("ij,ij->i", shares, labels) / size
    return means - means.mean(axis=0)
