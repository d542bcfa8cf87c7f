"""Finding the table in a grid of cells: titles above it, its header, and whatever follows."""

import re
from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.wording import counted

TIME_NAMES = (
    *("date", "datetime", "timestamp", "time", "observation_date", "datadate", "trade_date"),
    *("month", "quarter", "period", "yyyymm", "day", "datum"),
)
_HEAD_ROWS = 60
_VALUE = re.compile(r"[-+($€£]*\.?\d.*|[A-Za-z]{3,9}\.? \d.*|Q[1-4]\W?\d+")
_DATE_OR_DECIMAL = re.compile(r"[-+]?\d+[-/.,:]\d.*")

Row = tuple[str | None, ...]


class Layout(NamedTuple):
    body: pl.DataFrame  # with the header's names
    entities: list[str | None] | None  # by column, where a second header row names them
    notes: list[str]  # what was passed over
    other_tables: int


def name_key(name: str | None) -> str:
    """What is left of a column's name when letter case and decoration are ignored."""
    return re.sub(r"[\s_]+", "_", (name or "").strip("<> ")).casefold()


def _filled(row: Row) -> int:
    return sum(cell is not None for cell in row)


def _has_value(row: Row) -> bool:
    return any(_VALUE.fullmatch(cell or "") for cell in row)


def _shown(row: Row) -> str:
    return repr(", ".join(cell for cell in row if cell)[:80])


def _header_row(head: list[Row], time: str | None) -> int:
    names = (name_key(time),) if time else TIME_NAMES
    for number, row in enumerate(head):
        for column, cell in enumerate(row):
            below = [other[column] or "" for other in head[number + 1 : number + 3]]
            is_name = name_key(cell) in names and not any(
                _DATE_OR_DECIMAL.fullmatch(other or "") for other in row
            )
            if is_name and (not below or any(map(_VALUE.fullmatch, below))):
                return number
    width = max(map(_filled, head))
    for number, row in enumerate(head):
        if _filled(row) >= width - (row[0] is None or width > 3):
            if any(_DATE_OR_DECIMAL.fullmatch(cell or "") for cell in row[:2]):
                break
            return number
    raise InputError(f"It has no header above {_shown(head[0])}. Add a row of column names.")


def find_table(grid: pl.DataFrame, time: str | None, table: int) -> Layout:
    head = grid.head(_HEAD_ROWS).rows()
    header = _header_row(head, time)
    names, entities, first = list(head[header]), None, header + 1
    if header >= 2 and _filled(head[header]) == 1 < _filled(head[header - 1]):
        # yfinance: a row of fields, a row of tickers, then the date column's name on its own.
        fields, tickers = head[header - 2], head[header - 1]
        if name_key(fields[0]) == "ticker":
            fields, tickers = tickers, fields
        names, entities, header = [names[0], *fields[1:]], [None, *tickers[1:]], header - 2
    if any(
        _has_value(row[:1]) and _filled(row) >= max(_filled(tuple(names)), 3)
        for row in head[:header]
    ):
        raise InputError(
            f"There are data rows above the header {_shown(tuple(names))}. Move it up."
        )
    notes = [f"Passed over the title line {_shown(row)}." for row in head[:header]]
    if first + 1 < len(head) and not _has_value(head[first]) and _has_value(head[first + 1][:1]):
        notes.append(f"Passed over {_shown(head[first])} under the header, which holds no value.")
        first += 1
    tables = _split_tables(grid[first:], tuple(names), notes)
    if not 1 <= table <= len(tables):
        raise InputError(f"It holds {counted(len(tables), 'table')}, so there is no table {table}.")
    body = tables[table - 1]
    if body.is_empty():
        raise InputError("It has a header but no data rows. Export it again.")
    return Layout(*_name_columns(body, names, entities), notes, len(tables) - 1)


def _split_tables(rows: pl.DataFrame, header: Row, notes: list[str]) -> list[pl.DataFrame]:
    """Prose followed by the header again starts a new table; at the end it is a footer."""
    first, *others = (pl.col(name) for name in rows.columns)
    is_header = pl.all_horizontal(
        pl.col(name).eq_missing(cell) for name, cell in zip(rows.columns, header, strict=True)
    )
    alone = pl.all_horizontal(True, *(column.is_null() for column in others))
    prose = alone & first.str.contains(r"^[^\d].*\s|^`") & (header[1] is not None)
    marks = rows.select(header=is_header, prose=prose.fill_null(False))
    marks = marks.with_columns(
        number=(pl.col("header") & pl.col("prose").shift(1, fill_value=False)).cum_sum(),
        # Prose counts as a caption or a footer only if no data follows it in its table.
        trailing=pl.when(~pl.col("prose")).then("header").backward_fill().fill_null(True)
        & pl.col("prose"),
    )
    notes += [
        f"Passed over the line {_shown(row)}."
        for row in rows.filter(marks["trailing"]).head(5).rows()
    ]
    is_data = ~marks["header"] & ~marks["trailing"]
    return [
        rows.filter(is_data & (marks["number"] == number))
        for number in range(len(marks["number"].unique()) or 1)
    ]


def _name_columns(
    body: pl.DataFrame, names: list[str | None], entities: list[str | None] | None
) -> tuple[pl.DataFrame, list[str | None] | None]:
    columns: dict[str, pl.Series] = {}
    kept = []
    for number, (name, column) in enumerate(zip(names, body, strict=True)):
        if name is None and column.null_count() == len(column):
            continue
        if name is None and number:
            raise InputError(
                f"The row {_shown(body.filter(column.is_not_null()).row(0))} has a value in column "
                f"{number + 1}, which has no name. Name the column, or quote values that hold "
                "the separator."
            )
        label = f"{name}\n{entities[number]}" if entities and number else name or ""
        if label in columns:
            raise InputError(f"Two columns are named {name!r}. Rename one.")
        columns[label] = column
        kept.append(entities[number] if entities else None)
    return pl.DataFrame(columns), kept if entities else None
