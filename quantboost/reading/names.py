"""Columns' names: the usual ones, and finding the one that a user means."""

import re
from collections.abc import Iterable, Sequence

from quantboost.errors import InputError, suggest

COVERS_FROM = "covers_from"  # in a store, the first day of the period that ends at a row's time

# Files also give these names to the month or the weekday of a date that is in another column.
PERIOD_NAMES = ("month", "quarter", "period", "yyyymm", "day")
# The usual names of a column of dates. The earlier a name, the surer it marks a header.
TIME_NAMES = (
    "date",
    "dates",
    "datetime",
    "timestamp",
    "time",
    "observation_date",
    "datadate",
    "trade_date",
    "datum",
    *PERIOD_NAMES,
)
EX_DATE_NAMES = (
    *(
        f"ex{mark}{rest}"
        for mark in ("_", "-", "")
        for rest in ("date", "dividend_date", "div_date")
    ),
    *("exdividenddate", "exdivdate", "exdt", "ex/eff_date", "execution_date"),
)
# Beside one of these, any other usual name is that of a further date.
PLAIN_TIME_NAMES = ("date", *EX_DATE_NAMES)
_IDENTIFIER = re.compile(
    r"entity|asset|id|symbol|tic|ric|isin|cik|figi|secid|stkcd|ts_code"
    r"|\w*(ticker|permno|permco|gvkey|cusip|sedol)\d?"
)
# What pandas calls an index without a name, in a CSV that it has read before and in Parquet.
_NO_NAME = ("", "unnamed:_0", "index_level_0")


def name_key(name: str | None) -> str:
    """What is left of a column's `name` when letter case and decoration are ignored."""
    bare = (name or "").strip("<> ")
    return re.sub(r"[\s_]+", "_", bare).casefold()


def by_key(names: Iterable[str]) -> dict[str, str]:
    """Some columns' `names`, each under its `name_key`."""
    return {name_key(name): name for name in names}


def first_named(names: Iterable[str], keys: Iterable[str]) -> str | None:
    """The one of some columns' `names` that has the earliest of the `keys`, if any does."""
    named = by_key(names)
    return next((named[key] for key in keys if key in named), None)


def is_identifier(name: str | None) -> bool:
    """Whether a column of this `name` usually holds codes for assets."""
    return bool(_IDENTIFIER.fullmatch(name_key(name)))


def is_unnamed(name: str) -> bool:
    """Whether a column's `name` only says that it has none."""
    return name_key(name).strip("_") in _NO_NAME


def find_column(name: str, columns: Sequence[str], setting: str) -> str:
    """The column that a user means, in whatever letter case they wrote it.

    Args:
        name: The name as the user wrote it. An exact match wins.
        columns: The names to choose from.
        setting: Where the user wrote it, for the message if no single column matches.
    """
    if name in columns:
        return name
    matches = [column for column in columns if name_key(column) == name_key(name)]
    if len(matches) == 1:
        return matches[0]
    raise InputError(f"{setting}: there is no column {name!r}. {suggest(name, matches or columns)}")
