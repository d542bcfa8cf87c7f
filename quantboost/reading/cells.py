"""A text file or a worksheet as a grid of strings, and what can be told of one of its rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.numbers import MISSING

# The start of a number or a date, such as $12, May 4, Jan-23 or Q1 2023.
VALUE = (
    r"^(?:[-+−($€£¥₹]*\s?\.?\d|Q[1-4]\W?\d"
    r"|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[- ]\d)"
)
_VALUE = re.compile(VALUE)
_MOST_CHARACTERS_SHOWN = 80

Row = Sequence[str | None]


class Cells(NamedTuple):
    """All the cells of a file, as text."""

    grid: pl.DataFrame  # trimmed, with empty cells null and empty rows removed
    semicolons: bool = False  # such files come from places where a point may mark thousands
    other_sheets: Sequence[str] = ()  # of a workbook, if none was chosen


def trimmed(grid: pl.DataFrame) -> pl.DataFrame:
    """A `grid` without the spaces around its cells, and without its empty rows."""
    cell = pl.all().str.strip_chars()
    grid = grid.select(pl.when(cell != "").then(cell))
    if grid.width:
        grid = grid.filter(pl.any_horizontal(pl.all().is_not_null()))
    return grid


def require_rows(grid: pl.DataFrame) -> None:
    """Refuse a `grid` without a cell."""
    if grid.is_empty():
        raise InputError("It is empty. Export it again.")


def is_value(cell: str | None) -> bool:
    """Whether a `cell` starts like a number or a date."""
    return cell is not None and bool(_VALUE.match(cell))


def is_gap(cell: str | None) -> bool:
    """Whether a `cell` is empty, or one of the usual words for that."""
    return cell is None or cell.lower() in MISSING


def has_value(row: Row) -> bool:
    """Whether any cell of a `row` starts like a number or a date."""
    return any(map(is_value, row))


def n_filled(row: Row) -> int:
    """How many cells of a `row` are not empty."""
    return len(row) - row.count(None)


def shown(row: Row) -> str:
    """The start of a `row`, for a message."""
    text = ", ".join(cell for cell in row if cell)
    return repr(text[:_MOST_CHARACTERS_SHOWN])
