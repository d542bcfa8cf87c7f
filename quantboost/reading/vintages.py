"""Vintage matrices: a row for each period and a column for each release."""

import datetime as dt
import re
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.durations import check_duration
from quantboost.reading.tables import read_table

_PERIOD = re.compile(r".*?(\d{4}|\d\d):?([QM])(\d\d?)", re.IGNORECASE)
_DAY = re.compile(r".*?(\d{4})-?(\d\d)-?(\d\d)")


def read_vintages(
    path: str | Path, release: str | None = None, name: str = "value", **options: Any
) -> pl.DataFrame:
    """Rows of time, known_at and `name`, ready for a feature store.

    A column named by a day, such as GDP_20200130, was known on that day. For one named by a quarter
    or month, such as ROUTPUT65Q4, `release` says when: "end" of that period, or a duration after
    its first day, such as "1mo14d". A value that a later vintage withdraws becomes missing.
    """
    wide = read_table(path, **options)
    if "time" not in wide or wide["time"].dtype != pl.Date:
        raise InputError(f"{path} has no column of periods. Name it with `time`.")
    known = {
        column: _release_date(
            column, wide["time"].filter(wide[column].is_not_null()).max(), release
        )
        for column in wide.columns[1:]
        if wide[column].count()
    }
    long = wide.unpivot(list(known), index="time", variable_name="known_at", value_name=name)
    long = long.with_columns(pl.col("known_at").replace_strict(known)).sort("time", "known_at")
    return long.filter(pl.col(name).is_not_null().cum_sum().over("time") > 0)


def _release_date(column: str, last_period: Any, release: str | None) -> dt.date:
    if day := _DAY.fullmatch(column):
        return dt.date(int(day[1]), int(day[2]), int(day[3]))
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
    year, months = int(period[1]), 3 if period[2].upper() == "Q" else 1
    if year < 100:  # a vintage comes out after the last period that it covers
        year = last_period.year + (year - last_period.year) % 100
    first = pl.Series([dt.date(year, (int(period[3]) - 1) * months + 1, 1)])
    if release == "end":
        return first.dt.offset_by(f"{months}mo")[0] - dt.timedelta(1)
    return first.dt.offset_by(check_duration(release, "release"))[0]
