"""Comparing bare dates, clock times and zoned times. A bare date means the end of that day."""

import datetime as dt
import zoneinfo
from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.durations import check_duration, reject_minutes

Duration = str | int | dt.timedelta

_MICROSECONDS_PER_SECOND = 1_000_000
_MICROSECONDS_PER_DAY = 86_400 * _MICROSECONDS_PER_SECOND
# How a duration ends if its last unit is less than a day, and if it is whole months.
_CLOCK_UNITS = ("h", "m", "s")
_MONTH_UNITS = ("mo", "q", "y")


def kind_of(times: pl.Series) -> str:
    """Whether `times` are "dates", "clock times", "zoned times" or "numbers"."""
    dtype = times.dtype
    if isinstance(dtype, pl.Datetime):
        return "zoned times" if dtype.time_zone else "clock times"
    if dtype == pl.Date:
        return "dates"
    if dtype.is_integer():
        return "numbers"
    raise InputError(f"{times.name!r} must hold dates, times or whole numbers, not {dtype}.")


def instants(times: pl.Series, other: pl.Series, zone: str | None) -> pl.Series:
    """Turn times into whole numbers that compare rightly with `instants(other, times, zone)`.

    Args:
        times: The column to convert. A date becomes its last microsecond.
        other: The column that it is to be compared with. Only its kind and name matter.
        zone: Where dates and clock times are, which is needed if one side alone is zoned.
    """
    _require_comparable(times, other, zone)
    kind = kind_of(times)
    needs_zone = kind_of(other) == "zoned times"
    if kind == "numbers":
        return times.cast(pl.Int64)
    if kind == "dates":
        if needs_zone:
            next_midnight = localise(_next_midnight(times), zone).dt.epoch("us")
        else:
            next_midnight = (times.cast(pl.Int64) + 1) * _MICROSECONDS_PER_DAY
        return next_midnight - 1
    if kind == "clock times" and needs_zone:
        times = localise(times, zone)
    return times.dt.epoch("us")


def _require_comparable(times: pl.Series, other: pl.Series, zone: str | None) -> None:
    kind = kind_of(times)
    other_kind = kind_of(other)
    if kind == other_kind:
        return
    mismatch = f"{times.name!r} holds {kind}, but {other.name!r} holds {other_kind}."
    if "numbers" in (kind, other_kind):
        raise InputError(f"{mismatch} Use one kind for both.")
    if "zoned times" in (kind, other_kind) and zone is None:
        raise InputError(f"{mismatch} Set `zone`, such as 'America/New_York'.")


def _next_midnight(dates: pl.Series) -> pl.Series:
    return dates.dt.offset_by("1d").cast(pl.Datetime("us"))


def localise(times: pl.Series, zone: Any) -> pl.Series:
    """Take clock `times` as those of a `zone`, such as "America/New_York"."""
    try:
        zoneinfo.ZoneInfo(zone)  # raises for a name that is not a zone
        return times.dt.replace_time_zone(zone)
    except (zoneinfo.ZoneInfoNotFoundError, pl.exceptions.PolarsError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"{times.name!r} cannot be placed in the zone {zone!r}: {reason}"
        ) from error


def later(times: pl.Series, duration: Duration, setting: str) -> pl.Series:
    """Add a duration to times. Months run from one month's end to another's.

    Args:
        times: Dates, times or whole numbers. Hours after a date count from the end of that day.
        duration: Text such as "1d" or a timedelta, or a count for whole numbers. 0 suits any kind.
        setting: Where the user gave the duration, for messages.
    """
    if isinstance(duration, dt.timedelta):
        duration = _spelled(duration)
    if not isinstance(duration, str):
        return _later_by_count(times, duration, setting)
    check_duration(duration, setting)
    reject_minutes(times, duration)
    if kind_of(times) == "numbers":
        raise InputError(
            f"{setting} is {duration!r}, but {times.name!r} holds plain numbers. Give a count."
        )
    if times.dtype == pl.Date and duration.endswith(_CLOCK_UNITS):
        times = _next_midnight(times)
    moved = times.dt.offset_by(duration)
    if times.dtype == pl.Date and duration.endswith(_MONTH_UNITS):
        was_month_end = times == times.dt.month_end()
        return moved.dt.month_end().zip_with(was_month_end, moved)
    return moved


def _spelled(duration: dt.timedelta) -> str:
    microseconds = duration.seconds * _MICROSECONDS_PER_SECOND + duration.microseconds
    if microseconds:
        return f"{duration.days}d{microseconds}us"
    return f"{duration.days}d"


def _later_by_count(times: pl.Series, count: int, setting: str) -> pl.Series:
    if count == 0:
        return times
    if count < 0 or kind_of(times) != "numbers":
        raise InputError(
            f"{setting} is {count}. Give dates a duration with its unit, such as '1d'; "
            "none may be negative."
        )
    return times + count
