"""The panel's calendar: its sorted distinct times, on which horizons and windows are counted."""

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.reading.durations import check_duration, reject_minutes

_DAYS_PER_YEAR = 365.25


def index_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and each value's position among them."""
    ticks = values.view(np.int64) if values.dtype.kind == "M" else values
    if ticks.dtype.kind == "i" and len(ticks):
        lowest = ticks.min()
        width = int(ticks.max()) - int(lowest) + 1
        if width <= 4 * len(ticks) + 100_000:  # a look-up table is cheaper than any sort
            offsets = ticks.astype(np.intp) - lowest
            present = np.zeros(width, bool)
            present[offsets] = True
            distinct = (np.flatnonzero(present) + lowest).astype(ticks.dtype)
            return distinct.view(values.dtype), (np.cumsum(present, dtype=np.int32) - 1)[offsets]
    series = pl.Series(ticks)
    unique = series.unique().sort()
    positions = series.replace_strict(unique, np.arange(len(unique), dtype=np.int32))
    return unique.to_numpy().view(values.dtype), positions.to_numpy().astype(np.int32, copy=False)


def index_times(times: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """`index_values` for a polars column."""
    if not (times.dtype.is_temporal() or times.dtype.is_numeric()):
        raise InputError(f"{times.name!r} must hold dates or numbers, not {times.dtype}.")
    distinct, positions = index_values(times.to_physical().to_numpy())
    return pl.Series("time", distinct).cast(times.dtype), positions


def find_shifted(keys: np.ndarray, lead: int, rows: np.ndarray | None = None) -> np.ndarray:
    """For rows sorted by `keys`, which are entity << 32 | date: the row `lead` dates on, or -1."""
    rows = np.arange(len(keys)) if rows is None else rows
    wanted, found = keys[rows] + lead, np.clip(rows + lead, 0, len(keys) - 1)
    astray = np.flatnonzero(keys[found] != wanted)  # only these need a search
    nearest = np.minimum(np.searchsorted(keys, wanted[astray]), len(keys) - 1)
    found[astray] = np.where(keys[nearest] == wanted[astray], nearest, -1)
    return found


def as_series(calendar: np.ndarray) -> pl.Series:
    """A NumPy calendar in polars, which takes only some of NumPy's time units."""
    if calendar.dtype.kind == "M" and np.datetime_data(calendar.dtype)[0] not in ("D", "ns"):
        calendar = calendar.astype("datetime64[us]")
    return pl.Series("time", calendar)


def period_starts(calendar: pl.Series, every: int | str, first: int = 0) -> np.ndarray:
    """The positions, from `first` on, at which a new period begins.

    A period is a count of dates, or a calendar period such as "1mo" or "1y".
    """
    if isinstance(every, str):
        _require_dates(calendar, every)
        periods = calendar[first:].dt.truncate(every)
        return first + periods.is_first_distinct().arg_true().to_numpy().astype(np.intp)
    return np.arange(first, len(calendar), every)


def position_before(calendar: pl.Series, position: int, length: int | str) -> int:
    """The position that lies a count of dates, or a duration, before another."""
    if isinstance(length, str):
        _require_dates(calendar, length)
        earlier = calendar[position : position + 1].dt.offset_by(f"-{length}")
        return int(calendar.search_sorted(earlier, side="left")[0])
    return max(position - length, 0)


def _require_dates(calendar: pl.Series, duration: str) -> None:
    check_duration(duration, "A period")
    reject_minutes(calendar, duration)
    if not calendar.dtype.is_temporal():
        raise InputError(f"The period {duration!r} needs dates, but the times are plain numbers.")


def periods_per_year(calendar: pl.Series) -> float:
    """How many dates a year holds, going by the calendar itself. Plain numbers count as 252."""
    if not calendar.dtype.is_temporal() or len(calendar) < 2:
        return 252.0
    days = elapsed_days(calendar)
    measured = (len(days) - 1) * _DAYS_PER_YEAR / days[1:].sum()
    # Months and quarters differ in length, which would give 11.99 or 12.02.
    regular = [count for count in (1, 2, 4, 12, 52) if abs(measured / count - 1) < 0.04]
    return float(regular[0] if regular else measured)


def elapsed_days(calendar: pl.Series) -> np.ndarray:
    """The calendar days since the previous date. Plain numbers count as days."""
    if calendar.dtype.is_temporal():
        ticks = calendar.dt.epoch("us").to_numpy()
        return np.diff(ticks, prepend=ticks[:1]) / 86_400e6
    values = calendar.to_numpy().astype(np.float64)
    return np.diff(values, prepend=values[:1])
