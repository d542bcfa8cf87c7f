"""Times that are written as a count of days, seconds or finer units since some date."""

import datetime as dt

import polars as pl

from quantboost.errors import InputError

_SECOND = 1_000_000  # microseconds
_DAY = 86_400 * _SECOND
_UNIX = dt.date(1970, 1, 1)
# By date_format: the date that counts as 0, and the microseconds in one unit.
_COUNTS = {
    "excel": (dt.date(1899, 12, 30), _DAY),
    "stata": (dt.date(1960, 1, 1), _DAY),
    "sas": (dt.date(1960, 1, 1), _DAY),
    "unix_s": (_UNIX, _SECOND),
    "unix_ms": (_UNIX, 1000),
    "unix_us": (_UNIX, 1),
    "unix_ns": (_UNIX, 0.001),
}
FORMATS = ("unix", *_COUNTS)

# A count of up to 1e11 seconds. Any date after March 1973 is more than that in milliseconds.
_UNIX_UNITS = {1e11: "unix_s", 1e14: "unix_ms", 1e17: "unix_us", float("inf"): "unix_ns"}
_SECONDS_TO_1980 = 3e8
_LEAP_BETWEEN_UNITS = 100
_YEARS = (1600, 2200)


def from_count(counts: pl.Series, date_format: str) -> pl.Series:
    """Some `counts` as times, in a `date_format` out of `FORMATS`. "unix" goes by their size."""
    counts = counts.fill_nan(None)
    unit = _unix_unit(counts) if date_format == "unix" else date_format
    zero, length = _COUNTS[unit]
    ticks = counts * length + _microseconds(zero)
    if length >= _SECOND:  # finer digits of such counts are rounding errors
        ticks = (ticks / 1000).round() * 1000
    earliest, latest = (_microseconds(dt.date(year, 1, 1)) for year in _YEARS)
    if len(absurd := counts.filter(~ticks.is_between(earliest, latest))):
        raise InputError(
            f"In column {counts.name!r}, {absurd[0]:.0f} is no date between {_YEARS[0]} and "
            f"{_YEARS[1]} when read as {unit}. Correct it, or set date_format to one of "
            f"{', '.join(_COUNTS)}, or to a pattern such as '%Y%m%d%H%M'."
        )
    return ticks.round().cast(pl.Int64).cast(pl.Datetime("us"))


def _microseconds(date: dt.date) -> int:
    return (date - _UNIX).days * _DAY


def _unix_unit(counts: pl.Series) -> str:
    sizes = counts.abs().drop_nulls().sort()
    if sizes.is_empty():
        return "unix_s"
    recent = sizes.filter(sizes > _SECONDS_TO_1980)
    leaps = (recent / recent.shift() > _LEAP_BETWEEN_UNITS).arg_true()
    if len(leaps):
        raise InputError(
            f"Column {counts.name!r} mixes units, such as seconds and milliseconds: it holds "
            f"{recent[leaps[0] - 1]:.0f} and {recent[leaps[0]]:.0f}. Put each unit in its own "
            "file, and read their folder."
        )
    return next(unit for limit, unit in _UNIX_UNITS.items() if sizes[-1] <= limit)
