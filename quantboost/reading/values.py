"""Deciding whether each column of text holds dates, numbers or just text."""

import polars as pl

from quantboost.reading.dates import looks_like_dates, parse_times
from quantboost.reading.keys import find_column, key_columns
from quantboost.reading.layout import name_key
from quantboost.reading.numbers import MISSING, NumberColumn
from quantboost.reading.options import ReadOptions

# Columns of these names hold identifiers, which stay text even if they look like numbers.
ENTITY_NAMES = (
    "entity",
    "ticker",
    "symbol",
    "permno",
    "gvkey",
    "cusip",
    "isin",
    "cik",
    "asset",
    "id",
)


def type_values(body: pl.DataFrame, options: ReadOptions, semicolons: bool) -> pl.DataFrame:
    """Parse the columns that hold dates or numbers. Those of entity and time stay text.

    Args:
        body: A table of text, under its header's names.
        options: The user's settings.
        semicolons: Whether semicolons separated the file's cells.
    """
    dates = []
    numeric = []
    for column in body.drop(_kept_as_text(body, options)):
        if looks_like_dates(column) or name_key(column.name) == "known_at":
            is_missing = column.str.to_lowercase().is_in(MISSING).fill_null(False)
            dates.append(parse_times(column.set(is_missing, None), options.date_format))
            continue
        candidate = NumberColumn(column, options.missing)
        if candidate.is_numeric:
            numeric.append(candidate)

    marks = _decimal_marks(numeric, options.decimal)
    numbers = [
        column.parse(decimals, semicolons, options.keeps_percent)
        for column, decimals in zip(numeric, marks, strict=True)
    ]
    return body.with_columns(dates + numbers)


def _kept_as_text(body: pl.DataFrame, options: ReadOptions) -> set[str]:
    names = set(key_columns(body, options).values())
    names |= {find_column(name, body.columns, "text") for name in options.text}
    if not options.wide:  # in a wide table, ID could be a ticker
        names |= {name for name in body.columns if name_key(name) in ENTITY_NAMES}
    return names


def _decimal_marks(columns: list[NumberColumn], declared: str | None) -> list[set[str]]:
    """The marks that each column may use. One that cannot tell follows those that can."""
    if declared:
        return [{declared} for _ in columns]
    possible = [column.possible_decimals() for column in columns]
    certain = [marks for marks in possible if len(marks) == 1]
    elsewhere = set().union(*certain) or {".", ","}
    return [marks if len(marks) == 1 else elsewhere for marks in possible]
