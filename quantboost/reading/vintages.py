"""Vintage matrices: a row for each period and a column for each release."""

import datetime as dt
import re
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.durations import check_duration
from quantboost.reading.tables import read_table

# How a column's name may end.
_PERIOD = re.compile(r".*?(?P<year>\d{4}|\d\d):?(?P<unit>[QM])(?P<number>\d\d?)", re.IGNORECASE)
_DAY = re.compile(r".*?(?P<year>\d{4})-?(?P<month>\d\d)-?(?P<day>\d\d)")

_MONTHS_IN = {"Q": 3, "M": 1}
_CENTURY = 100


def read_vintages(
    path: str | Path, release: str | None = None, name: str = "value", **options: Any
) -> pl.DataFrame:
    """Read a series with all of its revisions.

    Args:
        path: A table with a row for each period and a column for each vintage. A column named by
            a day, such as GDP_20200130, was known on that day.
        release: When a vintage named by a quarter or a month, such as ROUTPUT65Q4, came out: "end"
            of that period, or a duration after its first day, such as "1mo14d".
        name: What to call the column of values.
        **options: Any settings of `read_table`.

    Returns:
        Rows of time, known_at and `name`, ready for a feature store. A value that a later vintage
        withdraws becomes missing.
    """
    wide = read_table(path, **options)
    if "time" not in wide or wide["time"].dtype != pl.Date:
        raise InputError(f"{path} has no column of periods. Name it with `time`.")
    released = {}
    for column in wide.columns[1:]:
        if wide[column].count():
            last_period = wide["time"].filter(wide[column].is_not_null()).max()
            released[column] = _release_date(column, last_period, release)

    long = wide.unpivot(list(released), index="time", variable_name="known_at", value_name=name)
    long = long.with_columns(pl.col("known_at").replace_strict(released))
    # An empty cell is a withdrawal only if an earlier vintage had a value for its period.
    published_so_far = pl.col(name).is_not_null().cum_sum().over("time")
    return long.sort("time", "known_at").filter(published_so_far > 0)


def _release_date(column: str, last_period: Any, release: str | None) -> dt.date:
    if day := _DAY.fullmatch(column):
        return dt.date(int(day["year"]), int(day["month"]), int(day["day"]))
    period = _PERIOD.fullmatch(column)
    if not period:
        raise InputError(
            f"Column {column!r} does not end in a vintage, like 65Q4, 98M11 or 20200130."
        )
    if release is None:
        raise InputError(
            f"Column {column!r} does not say on which day it came out. Set `release` to 'end', "
            "or to a duration after the first day of its period, such as '1mo14d'."
        )
    year = int(period["year"])
    if year < _CENTURY:
        # Two digits are enough, as a vintage comes out after the last period that it covers.
        year = last_period.year + (year - last_period.year) % _CENTURY
    months = _MONTHS_IN[period["unit"].upper()]
    first_month = (int(period["number"]) - 1) * months + 1
    first_day = pl.Series([dt.date(year, first_month, 1)])
    if release == "end":
        return first_day.dt.offset_by(f"{months}mo")[0] - dt.timedelta(days=1)
    return first_day.dt.offset_by(check_duration(release, "release"))[0]
