"""Finding the table in a grid of cells: titles above it, its header, and whatever follows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.wording import counted

# The usual names of a column of dates, in order of preference.
TIME_NAMES = (
    "date",
    "datetime",
    "timestamp",
    "time",
    "observation_date",
    "datadate",
    "trade_date",
    "month",
    "quarter",
    "period",
    "yyyymm",
    "day",
    "datum",
)
_HEAD_ROWS = 60  # searched for the header
_ROWS_UNDER_HEADER = 2  # searched for a first date, since a row of units may come between
_WIDEST_NARROW_TABLE = 3  # in a wider one, the header may lack one name
_FEWEST_CELLS_OF_DATA = 3  # with fewer, a row above the header may be a title and a date
_MOST_FOOTERS_NOTED = 5
_MOST_CHARACTERS_SHOWN = 80

# A number or a date, such as $12, May 4 or Q1 2023.
_VALUE = re.compile(r"[-+($€£]*\.?\d.*|[A-Za-z]{3,9}\.? \d.*|Q[1-4]\W?\d+")
# Stricter, because a whole number such as 10001 may well be a column's name.
_DATE_OR_DECIMAL = re.compile(r"[-+]?\d+[-/.,:]\d.*")
# Several words that do not start with a digit, or the ``` that fences a pasted table.
_PROSE = r"^[^\d].*\s|^`"
# Joins a field's name to its entity, so that each column has a name of its own.
_ENTITY_MARK = "\n"

Row = Sequence[str | None]


class Layout(NamedTuple):
    """One table of a file, still as text, and what surrounded it."""

    body: pl.DataFrame  # with the header's names
    entities: list[str | None] | None  # by column, where a second header row names them
    notes: list[str]  # what was passed over
    other_tables: int


class _Header(NamedTuple):
    names: Row
    entities: Row | None
    start: int  # its first row
    end: int  # the row after its last


def name_key(name: str | None) -> str:
    """What is left of a column's `name` when letter case and decoration are ignored."""
    bare = (name or "").strip("<> ")
    return re.sub(r"[\s_]+", "_", bare).casefold()


def find_table(grid: pl.DataFrame, time: str | None, table: int) -> Layout:
    """Cut one table out of a file's cells.

    Args:
        grid: The cells, without empty rows.
        time: The name of the column of dates, if the user gave it. It helps to find the header.
        table: Which of the file's stacked tables, counted from 1.
    """
    head = grid.head(_HEAD_ROWS).rows()
    header = _find_header(head, time)
    titles = head[: header.start]
    _require_no_data(titles, header.names)
    notes = [f"Passed over the title line {_shown(row)}." for row in titles]

    first = header.end
    if _starts_with_remark(head[first:]):
        notes.append(f"Passed over {_shown(head[first])} under the header, which holds no value.")
        first += 1
    tables, footers = _split_tables(grid[first:], header.names)
    notes += [f"Passed over the line {_shown(row)}." for row in footers]

    if not 1 <= table <= len(tables):
        raise InputError(f"It holds {counted(len(tables), 'table')}, so there is no table {table}.")
    body = tables[table - 1]
    if body.is_empty():
        raise InputError("It has a header but no data rows. Export it again.")
    body, entities = _name_columns(body, header)
    return Layout(body, entities, notes, other_tables=len(tables) - 1)


def stack_entities(body: pl.DataFrame, entities: list[str | None]) -> pl.DataFrame:
    """Make a layout's `body` long, with a block of rows for each of its `entities`."""
    dates = body.to_series(0)
    blocks = []
    for entity in dict.fromkeys(entities[1:]):
        fields = [
            body[label].alias(label.partition(_ENTITY_MARK)[0])
            for label, owner in zip(body.columns, entities, strict=True)
            if owner == entity
        ]
        blocks.append(body.select(pl.lit(entity).alias("entity"), dates, *fields))
    return pl.concat(blocks, how="diagonal")


def _n_filled(row: Row) -> int:
    return sum(cell is not None for cell in row)


def _has_value(row: Row) -> bool:
    return any(_VALUE.fullmatch(cell or "") for cell in row)


def _has_date_or_decimal(row: Row) -> bool:
    return any(_DATE_OR_DECIMAL.fullmatch(cell or "") for cell in row)


def _shown(row: Row) -> str:
    text = ", ".join(cell for cell in row if cell)
    return repr(text[:_MOST_CHARACTERS_SHOWN])


def _find_header(head: Sequence[Row], time: str | None) -> _Header:
    number = _row_naming_dates(head, time)
    if number is None:
        number = _first_full_row(head)
    names = head[number]

    # yfinance writes a row of fields, a row of tickers, then the date column's name on its own.
    has_three_rows = number >= 2 and _n_filled(names) == 1 and _n_filled(head[number - 1]) > 1
    if not has_three_rows:
        return _Header(names, entities=None, start=number, end=number + 1)
    fields, tickers = head[number - 2 : number]
    if name_key(fields[0]) == "ticker":
        fields, tickers = tickers, fields
    return _Header(
        names=[names[0], *fields[1:]],
        entities=[None, *tickers[1:]],
        start=number - 2,
        end=number + 1,
    )


def _row_naming_dates(head: Sequence[Row], time: str | None) -> int | None:
    """The first row that holds the date column's name, with values under it."""
    wanted = (name_key(time),) if time else TIME_NAMES
    for number, row in enumerate(head):
        if _has_date_or_decimal(row):  # such as the title "Date, 2024-01-31"
            continue
        following = head[number + 1 : number + 1 + _ROWS_UNDER_HEADER]
        for column, cell in enumerate(row):
            below = [other[column] for other in following]
            if name_key(cell) in wanted and (not below or _has_value(below)):
                return number
    return None


def _first_full_row(head: Sequence[Row]) -> int:
    """The first row about as wide as the table, which is the header unless it holds data."""
    width = max(map(_n_filled, head))
    for number, row in enumerate(head):
        may_lack_a_name = row[0] is None or width > _WIDEST_NARROW_TABLE
        fewest = width - 1 if may_lack_a_name else width
        if _n_filled(row) >= fewest:
            if _has_date_or_decimal(row[:2]):
                break
            return number
    raise InputError(f"It has no header above {_shown(head[0])}. Add a row of column names.")


def _require_no_data(titles: Sequence[Row], names: Row) -> None:
    """Refuse to pass over rows that look like the table's own."""
    fewest = max(_n_filled(names), _FEWEST_CELLS_OF_DATA)
    for row in titles:
        if _has_value(row[:1]) and _n_filled(row) >= fewest:
            raise InputError(f"There are data rows above the header {_shown(names)}. Move it up.")


def _starts_with_remark(rows: Sequence[Row]) -> bool:
    """Whether a row without values, such as one of units, comes before the data."""
    return len(rows) > 1 and not _has_value(rows[0]) and _has_value(rows[1][:1])


def _split_tables(rows: pl.DataFrame, names: Row) -> tuple[list[pl.DataFrame], Sequence[Row]]:
    """The tables under a header, and the first few captions and footers among them.

    Prose followed by the header again starts a new table. At the end it is a footer.
    """
    marks = _mark_rows(rows, names)
    is_header = pl.col("header")
    is_prose = pl.col("prose")
    starts_table = is_header & is_prose.shift(1, fill_value=False)
    # Prose counts as a caption or a footer only if no data follows it in its table.
    no_data_next = pl.when(~is_prose).then(is_header).backward_fill().fill_null(True)
    marks = marks.with_columns(table=starts_table.cum_sum(), footer=no_data_next & is_prose)

    is_data = ~marks["header"] & ~marks["footer"]
    n_tables = max(marks["table"].n_unique(), 1)
    tables = [rows.filter(is_data & (marks["table"] == number)) for number in range(n_tables)]
    footers = rows.filter(marks["footer"]).head(_MOST_FOOTERS_NOTED).rows()
    return tables, footers


def _mark_rows(rows: pl.DataFrame, names: Row) -> pl.DataFrame:
    """Whether each row repeats the "header", and whether it is "prose" in a single cell."""
    columns = [pl.col(name) for name in rows.columns]
    is_header = pl.all_horizontal(
        column.eq_missing(name) for column, name in zip(columns, names, strict=True)
    )
    first, *others = columns
    is_alone = pl.all_horizontal(True, *(column.is_null() for column in others))
    has_second_column = names[1] is not None  # without one, every cell is alone
    is_prose = is_alone & first.str.contains(_PROSE) & has_second_column
    return rows.select(header=is_header, prose=is_prose.fill_null(False))


def _name_columns(
    body: pl.DataFrame, header: _Header
) -> tuple[pl.DataFrame, list[str | None] | None]:
    """Name the columns and drop the blank ones. Also give the entities of those that are left."""
    columns: dict[str, pl.Series] = {}
    kept = []
    for number, (name, column) in enumerate(zip(header.names, body, strict=True)):
        if name is None and not column.count():
            continue
        if name is None and number > 0:  # the first may be an index, which pandas leaves unnamed
            row = body.filter(column.is_not_null()).row(0)
            raise InputError(
                f"The row {_shown(row)} has a value in column {number + 1}, which has no name. "
                "Name the column, or quote values that hold the separator."
            )
        label = name or ""
        if header.entities and number > 0:
            label = f"{name}{_ENTITY_MARK}{header.entities[number]}"
        if label in columns:
            raise InputError(f"Two columns are named {name!r}. Rename one.")
        columns[label] = column
        kept.append(number)

    if not header.entities:
        return pl.DataFrame(columns), None
    return pl.DataFrame(columns), [header.entities[number] for number in kept]
