"""The panel's calendar: its sorted distinct times, on which horizons and windows are counted.

The splitters must work in a forked process, which lacks polars' thread pool. So `index_values`,
`period_starts` and `position_before` compute with NumPy and pandas, and polars only holds the data.
"""

import re
from numbers import Real
from typing import NamedTuple

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.reading.dates import drop_midnight
from quantboost.reading.durations import check_duration, reject_minutes

_DAYS_PER_YEAR = 365.25
_TRADING_DAYS_PER_YEAR = 252.0
_MICROSECONDS_PER_DAY = 86_400e6
# Yearly, half-yearly, quarterly, monthly and weekly dates, and how near a calendar must come.
_REGULAR_COUNTS = (1, 2, 4, 12, 52)
_REGULAR_TOLERANCE = 0.04

# A look-up table beats hashing while it has no more slots than this allows.
_SLOTS_PER_VALUE = 4
_FREE_SLOTS = 100_000

_A_MONDAY = np.datetime64("1970-01-05")
_EPOCH = np.datetime64("1970-01-01")
_DURATION_PART = re.compile(r"(\d+)([a-z]+)")
# Each unit as a field of `_Duration` and a multiple of it.
_UNITS = {
    "y": ("months", 12),
    "q": ("months", 3),
    "mo": ("months", 1),
    "w": ("weeks", 1),
    "d": ("days", 1),
    "h": ("nanoseconds", 3600 * 10**9),
    "m": ("nanoseconds", 60 * 10**9),
    "s": ("nanoseconds", 10**9),
    "ms": ("nanoseconds", 10**6),
    "us": ("nanoseconds", 10**3),
    "ns": ("nanoseconds", 1),
}


class _Duration(NamedTuple):
    """Months vary in length, and so do days where the clocks change, so each is counted apart."""

    months: int
    weeks: int
    days: int
    nanoseconds: int

    @property
    def whole_days(self) -> np.timedelta64:
        return np.timedelta64(self.weeks, "W") + np.timedelta64(self.days, "D")

    @property
    def rest(self) -> np.timedelta64:
        """The part below a day. In microseconds if possible, as nanoseconds span only 584 years."""
        microseconds, odd = divmod(self.nanoseconds, 1000)
        return np.timedelta64(self.nanoseconds, "ns") if odd else np.timedelta64(microseconds, "us")


def index_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and each value's position among them.

    Args:
        values: One column of numbers, datetime64 or text. NaN and None sort last.
    """
    ticks = values.view(np.int64) if values.dtype.kind == "M" else values
    distinct, positions = _index_by_table(ticks) or _index_by_hashing(ticks)
    return distinct.view(values.dtype), positions


def _index_by_table(ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """None unless they are whole numbers that lie close together."""
    if ticks.dtype.kind != "i" or not len(ticks):
        return None
    lowest = ticks.min()
    width = int(ticks.max()) - int(lowest) + 1
    if width > _SLOTS_PER_VALUE * len(ticks) + _FREE_SLOTS:
        return None
    offsets = ticks.astype(np.intp) - lowest
    present = np.zeros(width, bool)
    present[offsets] = True
    distinct = (np.flatnonzero(present) + lowest).astype(ticks.dtype)
    position_of_offset = np.cumsum(present, dtype=np.int32) - 1
    return distinct, position_of_offset[offsets]


def _index_by_hashing(ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    positions, distinct = pd.factorize(ticks, sort=True, use_na_sentinel=False)
    return distinct.astype(ticks.dtype, copy=False), positions.astype(np.int32)


def index_times(times: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """`index_values` for a polars column of `times`: the calendar, and each row's place in it."""
    if not (times.dtype.is_temporal() or times.dtype.is_numeric()):
        raise InputError(f"{times.name!r} must hold dates or numbers, not {times.dtype}.")
    distinct, positions = index_values(times.to_physical().to_numpy())
    return pl.Series("time", distinct).cast(times.dtype), positions


def find_shifted(keys: np.ndarray, lead: int, rows: np.ndarray | None = None) -> np.ndarray:
    """For each row, the same entity's row some dates on, or -1 if it has none.

    Args:
        keys: Each row's entity << 32 | date, in rising order.
        lead: How many dates on. It may be negative.
        rows: The rows to look from, if not all.
    """
    if rows is None:
        rows = np.arange(len(keys))
    last = len(keys) - 1
    wanted = keys[rows] + lead
    # Without gaps in an entity's dates it is `lead` rows on, so only the others need a search.
    found = np.clip(rows + lead, 0, last)
    astray = np.flatnonzero(keys[found] != wanted)
    nearest = np.minimum(np.searchsorted(keys, wanted[astray]), last)
    found[astray] = np.where(keys[nearest] == wanted[astray], nearest, -1)
    return found


def as_series(calendar: np.ndarray) -> pl.Series:
    """A NumPy `calendar` in polars, which takes only some of NumPy's time units."""
    if calendar.dtype.kind == "M" and np.datetime_data(calendar.dtype)[0] not in ("D", "ns"):
        calendar = calendar.astype("datetime64[us]")
    return pl.Series("time", calendar)


def period_starts(calendar: pl.Series, every: int | str, first: int = 0) -> np.ndarray:
    """The positions at which a new period begins.

    Args:
        calendar: The sorted distinct times.
        every: A count of dates, or a calendar period such as "1mo" or "1y". Periods are counted
            from 1970 on the calendar's own clock, and weeks begin on Monday.
        first: The position to start from, which begins a period whatever its date.
    """
    if not isinstance(every, str):
        return np.arange(first, len(calendar), every)
    period = _read_duration(calendar, every)
    if not any(period):
        raise InputError(f"The period {every!r} has no length. Give a longer one.")
    if (period.months or period.weeks) and np.count_nonzero(period) > 1:
        raise InputError(f"The period {every!r} mixes units. Write it in one, like '6w' or '45d'.")
    times = calendar.to_numpy()[first:]
    zone = _zone(calendar)
    beginnings = _round_down(_on_the_clock(times, zone), period)
    _, starts = np.unique(_in_utc(beginnings, zone, times), return_index=True)
    return first + np.sort(starts)


def position_before(calendar: pl.Series, position: int, length: int | str) -> int:
    """The earliest position that lies no more than some length before another.

    Args:
        calendar: The sorted distinct times.
        position: Where to count back from.
        length: A count of dates, or a duration such as "3y".
    """
    if not isinstance(length, str):
        return max(position - length, 0)
    duration = _read_duration(calendar, length)
    times = calendar.to_numpy()
    zone = _zone(calendar)
    later = times[position : position + 1]
    clock = _months_before(_on_the_clock(later, zone), duration.months) - duration.whole_days
    earlier = _in_utc(clock, zone, later) - duration.rest
    return int(np.searchsorted(times, earlier.astype(times.dtype))[0])


def _read_duration(calendar: pl.Series, text: str) -> _Duration:
    check_duration(text, "A period")
    reject_minutes(calendar, text)
    if not isinstance(calendar.dtype, pl.Date | pl.Datetime):
        raise InputError(f"The period {text!r} needs dates, but the times are plain numbers.")
    totals = dict.fromkeys(_Duration._fields, 0)
    for count, unit in _DURATION_PART.findall(text):
        field, multiple = _UNITS[unit]
        totals[field] += int(count) * multiple
    return _Duration(**totals)


def _round_down(times: np.ndarray, period: _Duration) -> np.ndarray:
    """The beginning of each time's period."""
    if period.months:
        months = times.astype("datetime64[M]")
        beginnings = months - months.view(np.int64) % period.months
    else:
        origin = _A_MONDAY if period.weeks else _EPOCH
        beginnings = times - (times - origin) % (period.whole_days + period.rest)
    return beginnings.astype(times.dtype)


def _months_before(times: np.ndarray, count: int) -> np.ndarray:
    """The same day and hour of an earlier month, or its last day if it is too short."""
    days = times.astype("datetime64[D]")
    month = times.astype("datetime64[M]")
    earlier = month - np.timedelta64(count, "M")
    same_day = earlier + (days - month)
    last_day = earlier + np.timedelta64(1, "M") - np.timedelta64(1, "D")
    return np.minimum(same_day, last_day) + (times - days)


def _zone(calendar: pl.Series) -> str | None:
    return getattr(calendar.dtype, "time_zone", None)


def _on_the_clock(times: np.ndarray, zone: str | None) -> np.ndarray:
    """Times in UTC, as the clocks of a zone show them."""
    if zone is None:
        return times
    import pandas as pd

    return pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()


def _in_utc(clock: np.ndarray, zone: str | None, originals: np.ndarray) -> np.ndarray:
    """The reverse of `_on_the_clock`, for readings that were worked out from `originals`."""
    if zone is None:
        return clock
    import pandas as pd

    def localise(readings: np.ndarray, first_pass: np.ndarray) -> np.ndarray:
        local = pd.DatetimeIndex(readings).tz_localize(zone, first_pass, "shift_forward")
        return local.tz_convert(None).to_numpy()

    # When the clocks go back, an hour passes twice. A reading stays in its original's pass.
    if_first = localise(_on_the_clock(originals, zone), np.ones(len(originals), bool))
    return localise(clock, if_first == originals)


def periods_per_year(calendar: pl.Series, declared: float | None = None) -> float:
    """How many dates a year holds: the number `declared`, or else what the `calendar` shows."""
    if declared is not None:
        if not (isinstance(declared, Real) and 0 < declared < np.inf):
            raise InputError(f"periods_per_year must be a number above 0, not {declared!r}.")
        return float(declared)
    if not calendar.dtype.is_temporal():
        raise InputError(
            "The times are plain numbers, so nothing says how long a year is. Set "
            "periods_per_year: 12 if they count months, or 252 if they count trading days."
        )
    if len(calendar) < 2:
        return _TRADING_DAYS_PER_YEAR
    gaps = elapsed_days(calendar)[1:]
    measured = len(gaps) * _DAYS_PER_YEAR / gaps.sum()
    # Months and quarters differ in length, which would give 11.99 or 12.02.
    for count in _REGULAR_COUNTS:
        if abs(measured / count - 1) < _REGULAR_TOLERANCE:
            return float(count)
    return float(measured)


def likely_periods_per_year(calendar: pl.Series, declared: float | None = None) -> float:
    """`periods_per_year` of a `calendar`, for checks that may guess where none is `declared`."""
    if declared is None and not calendar.dtype.is_temporal():
        return _TRADING_DAYS_PER_YEAR
    return periods_per_year(calendar, declared)


def elapsed_days(calendar: pl.Series, declared: float | None = None) -> np.ndarray:
    """The days from each date of a `calendar` back to the last.

    Plain numbers count the periods of which so many are `declared` to make a year, or else days.
    """
    if calendar.dtype.is_temporal():
        if getattr(calendar.dtype, "time_zone", None):  # days stay whole when the clocks change
            local = drop_midnight(calendar.dt.replace_time_zone(None))
            calendar = local if local.dtype == pl.Date else calendar
        ticks = calendar.dt.epoch("us").to_numpy()
        return np.diff(ticks, prepend=ticks[:1]) / _MICROSECONDS_PER_DAY
    values = calendar.to_numpy().astype(np.float64)
    days_per_step = 1 if declared is None else _DAYS_PER_YEAR / declared
    return np.diff(values, prepend=values[:1]) * days_per_step
