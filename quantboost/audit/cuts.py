"""Where to cut off the future, so that rare leaks show."""

import numpy as np
import polars as pl

from quantboost.panel.calendar import period_starts

_SIDE = "·date"


def _spread(candidates: np.ndarray, count: int) -> list[int]:
    """Evenly spread, but not evenly spaced, which could land on month ends alone."""
    shares = (np.arange(count) + (np.arange(1, count + 1) * 0.618) % 1) / max(count, 1)
    return candidates[(shares * len(candidates)).astype(int)].tolist() if len(candidates) else []


def choose_cuts(
    data: pl.DataFrame, calendar: pl.Series, dates: np.ndarray, count: int
) -> list[int]:
    """Dates spread over the calendar, beside missing values, gaps and exits, and at period ends."""
    last = int(dates.max())
    frame = data.with_columns(
        pl.Series(_SIDE, dates), entity=pl.col("entity") if "entity" in data else pl.lit("")
    )
    frame = frame.sort("entity", _SIDE)
    date, continues = pl.col(_SIDE), pl.col("entity").eq_missing(pl.col("entity").shift(-1))
    edges = [~continues, continues & (date.shift(-1) > date + 1)]
    for column in data:
        missing = (
            pl.col(column.name).is_null() | pl.col(column.name).is_nan()
            if column.dtype.is_float()
            else pl.col(column.name).is_null()
        )
        edges.append(missing & continues & ~missing.shift(-1))
    found = frame.select(
        date.filter(edge).unique().sort().implode().alias(str(k)) for k, edge in enumerate(edges)
    ).row(0)
    kinds = [np.array([each for each in kind if each < last], int) for kind in found]
    kinds[0] = np.maximum(kinds[0] - 1, 0) if len(kinds[0]) else kinds[0]
    kinds[1] = np.minimum(kinds[1] + 1, last - 1) if len(kinds[1]) else kinds[1]  # inside the gap
    cuts = [
        cut
        for kind in [kind for kind in kinds if len(kind)][: 2 * count]
        for cut in _spread(kind, max(count // 3, 1))
    ]
    for period in ("1w", "1mo", "1y") if calendar.dtype.is_temporal() else ():
        cuts += _spread(period_starts(calendar, period)[1:] - 1, count // 5)
    return sorted({*cuts, *_spread(np.arange(last), count)})
