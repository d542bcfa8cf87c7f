"""Reading one file, or one frame, as the user's settings say.

A text file or a worksheet passes through these steps, each in its own module: `delimited` or
`workbooks` gives a grid of strings, `header` and `layout` find the table in it, `values` types its
columns, `keys` names its entity and time, and `shapes` turns it. Formats with types
start at `keys`.
"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.reading import binary, shapes
from quantboost.reading.cells import Cells, has_value
from quantboost.reading.delimited import read_delimited
from quantboost.reading.keys import find_keys, name_keys
from quantboost.reading.layout import find_table
from quantboost.reading.options import ReadOptions
from quantboost.reading.paths import OPENERS, suffix_of
from quantboost.reading.values import apply_to_typed, type_values
from quantboost.reading.workbooks import WORKBOOK_SUFFIXES, read_worksheet
from quantboost.wording import listed

_PATTERN_TO_POLARS = re.compile(r"\*|\^.*\$")  # as a column's name

Typer = Callable[[pl.DataFrame, list[str], ReadOptions], pl.DataFrame]


class Reading(NamedTuple):
    """A table, with a sentence for each part of its source that was left out of it."""

    frame: pl.DataFrame
    notes: list[str]  # titles and footers, which are no loss
    unread: list[str]  # further tables and files, which may hold data, and other warnings


def read_file(path: Path, options: ReadOptions) -> Reading:
    """The table in the file at `path`, in the format of its suffix, as the `options` say."""
    if suffix_of(path) in binary.FORMATS:
        return read_frame(binary.read_binary(path), options)
    cells = read_cells(path, options)
    if not cells.other_sheets:
        return _from_cells(cells, options)

    choice = f"Its other sheets are {listed(cells.other_sheets)}. Set `sheet` to choose."
    if options.time_names and not any(map(has_value, cells.grid.iter_rows())):
        raise InputError(f"Its first sheet holds no date or number. {choice}")
    try:
        reading = _from_cells(cells, options)
    except InputError as error:
        raise InputError(f"On its first sheet: {error} {choice}") from error
    return reading._replace(unread=[*reading.unread, f"Its first sheet was read. {choice}"])


def read_cells(path: Path, options: ReadOptions) -> Cells:
    """The cells of the workbook or text file at `path`, as the `options` say."""
    suffix = suffix_of(path)
    if suffix in WORKBOOK_SUFFIXES:
        return read_worksheet(path, options)
    inner = suffix_of(Path(path.stem)) if suffix in OPENERS else suffix
    if inner in (*binary.UNREAD_FORMATS, *binary.FORMATS, *WORKBOOK_SUFFIXES):
        remedy = "Unpack it." if suffix in OPENERS else "Save it as Parquet or CSV."
        raise InputError(f"A {inner} file cannot be read as it is. {remedy}")
    return read_delimited(path, options)


def read_frame(frame: pl.DataFrame, options: ReadOptions) -> Reading:
    """A `frame` whose columns have types already, as the `options` say."""
    return _tidy(frame, options, apply_to_typed)


def _from_cells(cells: Cells, options: ReadOptions) -> Reading:
    layout = find_table(cells.grid, options)
    body = layout.body
    if layout.is_stacked:
        options = options.model_copy(update={"entity": "entity", "time": body.columns[1]})
        body = shapes.only_field(body, options.wide) if options.wide else body
    typer = partial(type_values, semicolons=cells.semicolons)
    reading = _tidy(body, options, typer, layout.is_stacked)

    unread = reading.unread
    if layout.n_tables > 1 and options.table is None:
        unread.append(
            f"It holds {layout.n_tables} tables, and the first was read. Set `table` to choose."
        )
    return Reading(reading.frame, layout.notes + reading.notes, unread)


def _tidy(
    frame: pl.DataFrame, options: ReadOptions, typer: Typer, is_long: bool = False
) -> Reading:
    for name in frame.columns:
        if _PATTERN_TO_POLARS.fullmatch(name):
            raise InputError(f"A column cannot be named {name!r}. Rename it.")
    notes = []
    unread = []
    keys = find_keys(frame, options)
    if not keys.time and options.time_names and shapes.dates_across(frame):
        if options.wide:
            frame, options = shapes.from_dates_across(frame, options)
            keys = find_keys(frame, options)
            is_long = True
        else:
            unread.append("Its dates seem to run across the top. If so, set `wide`.")
    frame = name_keys(typer(frame, keys.columns, options), keys, options.date_format)

    if options.wide:
        frame = frame if is_long else shapes.from_entities_across(frame, options)
        frame = shapes.without_empty(frame, options.wide)
    if options.pivot:
        frame, left_out = shapes.pivoted(frame, options)
        if left_out:
            notes.append(f"Left out {listed(left_out)}, which differ with {options.pivot!r}.")
    return Reading(frame, notes, unread)
