"""Comparing bare dates, clock times and zoned times. A bare date means the end of that day."""

import datetime as dt
import zoneinfo
from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.durations import check_duration, reject_minutes

Duration = str | int | dt.timedelta
_DAY = 86_400_000_000  # microseconds


def kind_of(times: pl.Series) -> str:
    dtype = times.dtype
    if isinstance(dtype, pl.Datetime):
        return "zoned times" if dtype.time_zone else "clock times"
    if dtype != pl.Date and not dtype.is_integer():
        raise InputError(f"{times.name!r} must hold dates, times or whole numbers, not {dtype}.")
    return "dates" if dtype == pl.Date else "numbers"


def instants(times: pl.Series, other: pl.Series, zone: str | None) -> pl.Series:
    """`times` as whole numbers that compare rightly with `instants(other, times, zone)`."""
    kinds = kind_of(times), kind_of(other)
    if kinds[0] != kinds[1] and ("numbers" in kinds or ("zoned times" in kinds and zone is None)):
        remedy = (
            "Use one kind for both."
            if "numbers" in kinds
            else "Set `zone`, such as 'America/New_York'."
        )
        raise InputError(
            f"{times.name!r} holds {kinds[0]}, but {other.name!r} holds {kinds[1]}. {remedy}"
        )
    if kinds[0] == "numbers":
        return times.cast(pl.Int64)
    is_date = kinds[0] == "dates"
    if kinds[0] == "zoned times" or kinds[1] != "zoned times":
        return (times.cast(pl.Int64) + 1) * _DAY - 1 if is_date else times.dt.epoch("us")
    local = times.dt.offset_by("1d").cast(pl.Datetime("us")) if is_date else times
    return localise(local, zone).dt.epoch("us") - int(is_date)


def localise(times: pl.Series, zone: Any) -> pl.Series:
    try:
        zoneinfo.ZoneInfo(zone)
        return times.dt.replace_time_zone(zone)
    except (zoneinfo.ZoneInfoNotFoundError, pl.exceptions.PolarsError, ValueError) as error:
        raise InputError(
            f"{times.name!r} cannot be placed in the zone {zone!r}: {str(error).splitlines()[0]}"
        ) from error


def later(times: pl.Series, duration: Duration, setting: str) -> pl.Series:
    """`times` plus a duration. Months run from one month's end to another's."""
    if isinstance(duration, dt.timedelta):
        extra = duration.seconds * 10**6 + duration.microseconds
        duration = f"{duration.days}d" + (f"{extra}us" if extra else "")
    if not isinstance(duration, str):
        if duration < 0 or (duration and kind_of(times) != "numbers"):
            raise InputError(
                f"{setting} is {duration}. Give dates a duration with its unit, such as '1d'; "
                "none may be negative."
            )
        return times + duration if duration else times
    check_duration(duration, setting)
    reject_minutes(times, duration)
    if kind_of(times) == "numbers":
        raise InputError(
            f"{setting} is {duration!r}, but {times.name!r} holds plain numbers. Give a count."
        )
    if times.dtype == pl.Date and duration.endswith(("h", "m", "s")):
        times = times.dt.offset_by("1d").cast(pl.Datetime("us"))
    moved = times.dt.offset_by(duration)
    if times.dtype == pl.Date and duration.endswith(("mo", "q", "y")):
        return moved.dt.month_end().zip_with(times == times.dt.month_end(), moved)
    return moved
