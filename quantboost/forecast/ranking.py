"""How well forecasts order the entities of each date."""

from typing import Any

import numpy as np
import polars as pl

from quantboost.panel.calendar import index_times
from quantboost.reading.frames import like, require_columns, require_complete, to_polars
from quantboost.stats.ranks import blocks, centred_ranks, overlap, tie_bounds

FEWEST_ENTITIES = 3
N_QUANTILES = 5


def rank_correlations(dates: np.ndarray, forecast: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Spearman's correlation on each date: NaN with under three rows or a constant side."""
    missing = ~(np.isfinite(forecast) & np.isfinite(label))
    if missing.any():
        forecast, label = np.where(missing, np.nan, forecast), np.where(missing, np.nan, label)
    result = np.full(dates.max(initial=0) + 1, np.nan)
    for block in blocks(dates):
        x, y = centred_ranks(block.matrix(forecast)), centred_ranks(block.matrix(label))
        absent = np.isnan(x)
        x[absent] = y[absent] = 0
        scale = np.sqrt(np.einsum("ij,ij->i", x, x) * np.einsum("ij,ij->i", y, y))
        usable = (scale > 0) & (block.width - absent.sum(axis=1) >= FEWEST_ENTITIES)
        result[block.groups] = np.einsum("ij,ij->i", x, y) / np.where(usable, scale, np.nan)
    return result


def rank_ic(frame: Any, prediction: str = "prediction", label: str = "label") -> Any:
    """The rank information coefficient of each date of a long frame: time, rank_ic."""
    rows = to_polars(
        frame[[name for name in ("time", prediction, label) if name in frame]]
        if hasattr(frame, "columns")
        else frame
    )
    require_columns(rows, ["time", prediction, label], "The frame")
    require_complete(rows, ["time"], "The frame")
    calendar, dates = index_times(rows["time"])
    values = rank_correlations(
        dates, *(rows[name].cast(pl.Float64).to_numpy() for name in (prediction, label))
    )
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
