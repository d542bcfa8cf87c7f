"""The times of users' frames, in types that sort and compare rightly."""

import datetime as dt

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.dates import parse_times, read_spelled
from quantboost.reading.frames import is_coded, require_columns


def as_times(column: pl.Series, what: str) -> pl.Series:
    """A column as dates, times or numbers, which sort in time order. Text is read as in files.

    Args:
        column: The column.
        what: How a message names its table.
    """
    if column.dtype == pl.String or column.dtype == pl.Null or is_coded(column):
        try:
            return parse_times(column.cast(pl.String))
        except InputError as error:  # its remedy is a setting, which these functions do not have
            raise InputError(f"{what}: {error} In Python, convert it to dates first.") from error
    if column.dtype.is_float():  # as one missing value makes a pandas column of whole numbers
        column = column.fill_nan(None)
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.eq_missing(column).all() else column
    if not (isinstance(column.dtype, pl.Date | pl.Datetime) or column.dtype.is_numeric()):
        raise InputError(
            f"{what}: {column.name!r} must hold dates or numbers, not {column.dtype}. Convert it."
        )
    return column


def with_times(frame: pl.DataFrame, what: str) -> pl.DataFrame:
    """A `frame` whose "time" and "known_at" have been through `as_times`. `what` names it."""
    return frame.with_columns(
        as_times(frame[name], what) for name in ("time", "known_at") if name in frame
    )


def times_like(times: pl.Series, other: pl.Series, what: str) -> pl.Series:
    """One table's times in the type of another's, unless that would need a guess.

    Midnights stand for their own dates, in whatever zone. Other zoned times are instants.

    Args:
        times: The column to convert.
        other: The dates, times or numbers that it is to be compared with.
        what: How a message names the table of `times`.
    """
    wanted = other.dtype
    if times.dtype == wanted:
        return times
    if not times.count():
        return pl.Series(times.name, [None] * len(times), wanted)
    times = as_times(times, what)
    if times.dtype.is_numeric() and wanted.is_numeric():
        converted = times.cast(wanted, strict=False)
        if converted.cast(times.dtype).equals(times):
            return converted
    elif wanted.is_temporal():
        times = read_spelled(times)
        converted = _on_the_same_clock(times, other)
        if converted.count() == times.count():
            return converted
    raise InputError(
        f"{what}: its times are {times.dtype}, and another table's {wanted}. Use one kind."
    )


def _on_the_same_clock(times: pl.Series, other: pl.Series) -> pl.Series:
    """`times` in the type of `other`, with null where there is no such time."""
    zone = getattr(other.dtype, "time_zone", None)
    if _are_days(times) and _are_days(other):
        days = times.dt.date()
        if zone is None:
            return days.cast(other.dtype)
        midnights = days.cast(pl.Datetime).dt.replace_time_zone(
            zone, ambiguous="earliest", non_existent="null"
        )
        return midnights.cast(other.dtype)
    are_clocks = times.dtype == pl.Datetime and other.dtype == pl.Datetime
    if are_clocks and (zone is None) == (getattr(times.dtype, "time_zone", None) is None):
        return times.cast(other.dtype)
    return times.clear(len(times))


def _are_days(times: pl.Series) -> bool:
    if times.dtype == pl.Datetime:
        return bool((times.dt.time() == dt.time()).all())
    return times.dtype == pl.Date


def spells_like(spells: pl.DataFrame, times: pl.Series) -> pl.DataFrame:
    """A user's membership spells, with starts and ends that compare rightly with some times.

    Args:
        spells: Entity, start and end.
        times: The data's times.
    """
    what = "The table of membership spells"
    require_columns(spells, ["entity", "start", "end"], what)
    bounds = [spells["start"], spells["end"]]
    if times.dtype.is_temporal():
        bounds = [read_spelled(as_times(each, what)) if each.count() else each for each in bounds]
        if times.dtype == pl.Date:  # the day's end, which a date means, is after any time of day
            bounds = [_without_naive_clock(each) for each in bounds]
        if all(_are_days(each) for each in bounds if each.count()):
            times = pl.Series(dtype=pl.Date)  # a spell of dates covers whole days, on any clock
    return spells.with_columns(times_like(each, times, what) for each in bounds)


def _without_naive_clock(times: pl.Series) -> pl.Series:
    is_naive = isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is None
    return times.dt.date() if is_naive else times
