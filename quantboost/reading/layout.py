"""Cutting a table out of a grid of cells, without the titles, labels and footers around it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.cells import (
    VALUE,
    Row,
    has_value,
    is_gap,
    is_value,
    n_filled,
    require_rows,
    shown,
)
from quantboost.reading.dates import may_be_date
from quantboost.reading.header import Header, find_header, names_of_dates
from quantboost.reading.names import name_key
from quantboost.reading.numbers import MISSING
from quantboost.reading.options import ReadOptions
from quantboost.wording import counted

HEAD_ROWS = 100  # searched for the header
_MOST_FOOTERS_NOTED = 5
# Several words, or the ``` that fences a pasted table.
_PROSE = r"\s|^`"
_PROSE_AMONG_DATES = r"\s|^\D+$"


class Layout(NamedTuple):
    """One table of a file, still as text, and what surrounded it."""

    body: pl.DataFrame  # with the header's names
    is_stacked: bool  # the header named entities, which are now a column, before that of dates
    notes: list[str]  # what was passed over
    n_tables: int


def find_table(grid: pl.DataFrame, options: ReadOptions) -> Layout:
    """Cut the table that the `options` ask for out of a file's `grid` of cells."""
    grid = grid[: max(len(grid) - options.skip_footer, 0)]
    require_rows(grid)
    head = grid.head(HEAD_ROWS).rows()
    header = find_header(head, options)
    notes = [f"Passed over the title line {shown(row)}." for row in head[: header.start]]

    first = header.end + options.skip_after_header
    labels = _label_rows(head[first:])
    notes += [f"Passed over {shown(row)} under the header." for row in labels]
    first += len(labels)
    repeated = head[header.end - 1] if header.end else header.names
    tables, footers = _split_tables(grid[first:], repeated, any(map(has_value, head[first:])))
    notes += [f"Passed over the line {shown(row)}." for row in footers]

    table = options.table or 1
    if not 1 <= table <= len(tables):
        raise InputError(f"It holds {counted(len(tables), 'table')}, so there is no table {table}.")
    body = tables[table - 1]
    if body.is_empty():
        raise InputError("It has a header but no data rows. Export it again.")
    _require_names(body, header.names)
    header = _with_entities_on_own_dates(header, options)
    if header.entities:
        return Layout(_stacked(body, header.names, header.entities), True, notes, len(tables))
    return Layout(_named(body, header.names), False, notes, len(tables))


def _label_rows(rows: Sequence[Row]) -> Sequence[Row]:
    """The rows of labels, units or codes before the first date, in a table that has dates."""
    dated = (n for n, row in enumerate(rows) if is_value(row[0]) or any(map(may_be_date, row)))
    first = next(dated, 0)
    if not first:
        return []
    date = next((n for n, cell in enumerate(rows[first]) if may_be_date(cell)), 0)

    def is_label(row: Row) -> bool:
        cell = row[date]
        if cell is None or is_gap(cell):  # a row that names its entity is data without a date
            return is_gap(row[0]) and not has_value(row)
        # Such as FRED-MD's "Transform:", which comes before a number for each column.
        is_word = any(map(str.isalpha, cell)) and not any(map(str.isdigit, cell))
        return not has_value(row) or (is_word and date == 0 and may_be_date(rows[first][0]))

    return list(itertools.takewhile(is_label, rows[:first]))


def _split_tables(
    rows: pl.DataFrame, header: Row, has_values: bool
) -> tuple[list[pl.DataFrame], Sequence[Row]]:
    """The tables under a `header`, and the first few captions and footers among them.

    Prose followed by the header again starts a new table. At the end it is a footer.
    """
    marks = _mark_rows(rows, header, has_values)
    if not marks["header"].any() and not marks["prose"].any():
        return [rows], []
    is_header = pl.col("header")
    is_prose = pl.col("prose")
    starts_table = is_header & is_prose.shift(1, fill_value=False)
    # Prose counts as a caption or a footer only if no data follows it in its table.
    no_data_next = pl.when(~is_prose).then(is_header).backward_fill().fill_null(True)
    marks = marks.with_columns(table=starts_table.cum_sum(), footer=no_data_next & is_prose)

    is_data = ~marks["header"] & ~marks["footer"]
    n_tables = marks["table"].n_unique()
    tables = [rows.filter(is_data & (marks["table"] == number)) for number in range(n_tables)]
    footers = rows.filter(marks["footer"]).head(_MOST_FOOTERS_NOTED).rows()
    return tables, footers


def _mark_rows(rows: pl.DataFrame, header: Row, has_values: bool) -> pl.DataFrame:
    """Whether each row repeats the "header", and whether it is "prose" without any value."""
    first = rows.to_series(0)
    is_header = first.eq_missing(header[0])
    if is_header.any():
        matches = map(pl.Series.eq_missing, rows, header, strict=True)
        is_header = pl.select(pl.all_horizontal(matches)).to_series()
    is_dated = len(first) and may_be_date(first[0])  # then even one word there is no data
    is_prose = first.str.contains(_PROSE_AMONG_DATES if is_dated else _PROSE).fill_null(False)
    if is_prose.any():
        # In a table of nothing but text, only a cell on its own is prose.
        is_data = pl.all().str.contains(VALUE) if has_values else pl.nth(1).is_not_null()
        suspects = is_prose.arg_true()
        holds_data = rows[suspects].select(pl.any_horizontal(is_data).fill_null(False))
        is_prose.scatter(suspects, ~holds_data.to_series() & (has_values or n_filled(header) > 1))
    return pl.DataFrame({"header": is_header, "prose": is_prose & ~is_header})


def _require_names(body: pl.DataFrame, names: Row) -> None:
    """The first column needs none: it may be an index, which pandas leaves unnamed."""
    for number, (name, column) in enumerate(zip(names, body, strict=True)):
        if name is None and number > 0 and column.count():
            row = body.filter(column.is_not_null()).row(0)
            raise InputError(
                f"The row {shown(row)} has a value in column {number + 1}, which has no name. "
                "Name the column, quote values that hold the separator, or set `separator`."
            )


def _named(body: pl.DataFrame, names: Row) -> pl.DataFrame:
    """The columns under their names, without the blank ones."""
    columns: dict[str, pl.Series] = {}
    for name, column in zip(names, body, strict=True):
        if name in columns:
            raise InputError(f"Two columns are named {name!r}. Rename one.")
        if name or column.count():
            columns[name or ""] = column
    return pl.DataFrame(columns)


def _with_entities_on_own_dates(header: Header, options: ReadOptions) -> Header:
    """Read "Dates, AAA, Dates, BBB", in which each entity has its own column of dates."""
    date, *others = header.names
    if header.entities or date not in others or name_key(date) not in names_of_dates(options):
        return header
    if not options.wide:
        raise InputError(
            f"Several columns are named {date!r}. If each is followed by one entity's values, set "
            "`wide` to a name for them."
        )
    names = [name and (date if name == date else options.wide) for name in header.names]
    return header._replace(names=names, entities=header.names)


def _stacked(body: pl.DataFrame, names: Row, entities: Row) -> pl.DataFrame:
    """A block of rows for each entity, dated by the nearest column of dates to its left."""
    blocks: dict[str, dict[str, pl.Series]] = {}
    date = names[0] or ""
    dates = body.to_series(0)
    for name, entity, column in zip(names, entities, body, strict=True):
        if name == date:
            dates = column
        elif name and entity:
            block = blocks.setdefault(entity, {date: dates})
            if name in block or block[date] is not dates:
                raise InputError(f"{entity!r} has {name!r} twice, or two columns of dates.")
            block[name] = column
        elif column.count():
            raise InputError(f"The header does not say whose the column {name!r} is.")
    if not blocks or any("entity" in block for block in blocks.values()):
        raise InputError("Its header does not give entities and their fields. Check `entity_row`.")
    frames = [
        pl.DataFrame({"entity": pl.repeat(entity, len(body), eager=True), **block})
        for entity, block in blocks.items()
    ]
    # Where entities have their own dates, the shorter blocks end in empty rows.
    has_date = ~pl.col(date).str.to_lowercase().is_in(MISSING)
    is_filled = pl.any_horizontal(has_date, pl.exclude("entity", date).is_not_null())
    return pl.concat(frames, how="diagonal").filter(is_filled)
