"""Deciding whether each column of text holds dates, numbers or just text."""

from collections.abc import Collection

import polars as pl

from quantboost.reading.dates import looks_like_dates, parse_other_times
from quantboost.reading.frames import entity_text
from quantboost.reading.names import find_column, is_identifier, name_key
from quantboost.reading.numbers import MISSING, NumberColumn, without_codes
from quantboost.reading.options import ReadOptions

RATIO = r"(?i)^([\d.]+)\s*(?:[:/]|-?\s?for\s?-?)\s*([\d.]+)$"  # a split of 3:2, 3/2 or 3-for-2
_NO_AMOUNT = RATIO + "|%$"
# In these columns, 3M is no three million.
_NAMES_OF_TERMS = ("tenor", "term", "maturity", "horizon", "freq", "frequency", "interval", "form")
_TERM = r"^\d+[A-Za-z]+$"


def type_values(
    body: pl.DataFrame, keys: Collection[str], options: ReadOptions, semicolons: bool
) -> pl.DataFrame:
    """Parse the columns that hold dates or numbers.

    Args:
        body: A table of text, under its header's names.
        keys: The columns that identify a row, which stay text.
        options: The user's settings.
        semicolons: Whether semicolons separated the file's cells.
    """
    kept = {*keys, *_declared_as_text(body, options)}
    dates = []
    numeric = []
    for column in body:
        if column.name in kept or _is_known_to_be_text(column, options):
            continue
        column = column.replace(options.codes, None) if options.missing else column
        if looks_like_dates(column) or name_key(column.name) == "known_at":
            is_missing = column.str.to_lowercase().is_in(MISSING).fill_null(False)
            dates.append(parse_other_times(column.set(is_missing, None), options.date_format))
            continue
        candidate = NumberColumn(column, options.codes)
        if candidate.is_numeric:
            numeric.append(candidate)

    marks = _decimal_marks(numeric, options.decimal)
    numbers = [
        column.parse(decimals, semicolons, options.keeps_percent)
        for column, decimals in zip(numeric, marks, strict=True)
    ]
    return body.with_columns(dates + numbers)


def apply_to_typed(
    frame: pl.DataFrame, keys: Collection[str], options: ReadOptions
) -> pl.DataFrame:
    """Follow `missing` and `text` of the `options` in a typed `frame`, leaving out its `keys`."""
    as_text = _declared_as_text(frame, options)
    changed = [entity_text(frame[name]) for name in as_text]
    if options.missing:
        numbers = frame.drop(*keys, *as_text).select(pl.selectors.numeric())
        changed += [without_codes(column, options.codes) for column in numbers]
    return frame.with_columns(changed)


def _declared_as_text(frame: pl.DataFrame, options: ReadOptions) -> set[str]:
    return {find_column(name, frame.columns, "text") for name in options.text}


def _is_known_to_be_text(column: pl.Series, options: ReadOptions) -> bool:
    name = name_key(column.name)
    if options.pivot and name == name_key(options.pivot):
        return True
    if options.wide:  # its columns are named after entities, and ID could be a ticker
        return False
    if name in _NAMES_OF_TERMS and column.str.contains(_TERM).any():
        return True
    return is_identifier(name) or (options.has_ratios and column.str.contains(_NO_AMOUNT).any())


def _decimal_marks(columns: list[NumberColumn], declared: str | None) -> list[set[str]]:
    """The marks that each column may use. One that cannot tell follows those that can."""
    if declared:
        return [{declared} for _ in columns]
    possible = [column.possible_decimals() for column in columns]
    certain = [marks for marks in possible if len(marks) == 1]
    elsewhere = set().union(*certain) or {".", ","}
    return [marks if len(marks) == 1 else elsewhere for marks in possible]
