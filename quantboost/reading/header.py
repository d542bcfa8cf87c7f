"""Finding a table's header among the first rows of a file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.cells import Row, has_value, is_gap, is_value, n_filled, shown
from quantboost.reading.dates import may_be_date
from quantboost.reading.names import PERIOD_NAMES, is_identifier, name_key
from quantboost.reading.options import ReadOptions

_WIDEST_NARROW_TABLE = 3  # in a wider one, the header may lack one name
_FEWEST_CELLS_OF_DATA = 3  # with fewer, a row above the header may be a title and a date
# A whole number such as 10001, or a term such as "1.5 Mo", may well be a column's name.
_DATE_OR_DECIMAL = re.compile(r"[-+]?\d+[-/.,:]\d\S*( \d.*)?")
_FIELD = re.compile(r"(adj_?)?(open|high|low|close|volume)|price|ret|returns?|px_\w+")
_BLOOMBERG_TICKER = re.compile(r".+_(equity|index|curncy|comdty|govt|corp)")


class Header(NamedTuple):
    """The rows that name a table's columns."""

    names: Row
    start: int  # its first row
    end: int  # the row after its last
    entities: Row | None = None  # by column, where a second row gives them


def find_header(head: Sequence[Row], options: ReadOptions) -> Header:
    """The header among a file's first rows, its `head`, as far as the `options` leave it open."""
    if options.names:
        return Header(_given_names(options.names, head), start=0, end=0)
    number = _row_naming_dates(head, options)
    if number is None:
        number = _row_above_data(head, options)
    header = _header_at(head, number, options)
    if options.skip_rows is not None and header.start > 0 and not _is_data(head, 0):
        header = _header_at(head, 0, options)

    fewest = max(n_filled(header.names), _FEWEST_CELLS_OF_DATA)
    if any(is_value(row[0]) and n_filled(row) >= fewest for row in head[: header.start]):
        raise InputError(
            f"There are data rows above the header {shown(header.names)}. Move it up, or leave "
            "them out with `skip_rows`."
        )
    return header


def names_of_dates(options: ReadOptions) -> tuple[str, ...]:
    """The keys of the names that a column of dates may have under these `options`."""
    return (name_key(options.time),) if options.time else options.time_names


def _fullest_column_of_values(rows: Sequence[Row]) -> int | None:
    """The number of the column that ends in the most numbers or dates: the first, in a tie."""
    later_rows = rows[len(rows) // 2 :]  # the earlier ones may be titles
    counts = {}
    for number, column in enumerate(zip(*later_rows, strict=True)):
        n_values = sum(map(is_value, column))
        if n_values and n_values >= n_filled(column) / 2:
            counts[number] = n_values
    return max(counts, key=counts.__getitem__, default=None)


def _given_names(names: list[str], head: Sequence[Row]) -> Row:
    width = len(head[0])
    if not any(n_filled(row[len(names) - 1 :]) for row in head):
        raise InputError(
            f"`names` has {len(names)} names, but {shown(head[-1])} has fewer cells. Check them, "
            "and `separator`."
        )
    return [*names, *[None] * (width - len(names))]


def _row_naming_dates(head: Sequence[Row], options: ReadOptions) -> int | None:
    """The row that holds the date column's name, the surest one if a title holds another."""
    wanted = names_of_dates(options)
    found: list[tuple[int, int, int]] = []
    for number, row in enumerate(head):
        if _has_date_or_decimal(row):
            if found and _is_data(head, number) and n_filled(row) >= _FEWEST_CELLS_OF_DATA:
                break
            continue  # such as the title "Date, 2024-01-31"
        keys = [name_key(cell) for cell in row]
        for column in (column for column, key in enumerate(keys) if key in wanted):
            below = [other[column] for other in head[number + 1 :]]
            # Under a row of names, "month" is more likely one of their labels.
            fewest = max(n_filled(row), _FEWEST_CELLS_OF_DATA)
            is_second = number > 0 and n_filled(head[number - 1]) >= fewest
            may_be_label = is_second and keys[column] in PERIOD_NAMES and not options.time
            if (not below or has_value(below)) and not may_be_label:
                found.append((wanted.index(keys[column]), -n_filled(row), number))
    return min(found)[-1] if found else None


def _is_data(head: Sequence[Row], number: int) -> bool:
    column = _fullest_column_of_values(head)
    return column is not None and _holds_data(head[number], column)


def _holds_data(row: Row, column: int) -> bool:
    """Whether a `row` has a value in the fullest `column`, or a gap there as data may."""
    if not is_gap(row[column]):
        return is_value(row[column])
    is_all_missing = row[column] is not None and all(map(is_gap, row[1:]))  # as in "A, NA, NA"
    return is_all_missing or _has_date_or_decimal(row)


def _has_date_or_decimal(row: Row) -> bool:
    return any(_DATE_OR_DECIMAL.fullmatch(cell or "") for cell in row)


def _row_above_data(head: Sequence[Row], options: ReadOptions) -> int:
    """The one row of text, as wide as the table, that stands right above the data."""
    width = max(map(n_filled, head[len(head) // 2 :]))
    column = _fullest_column_of_values(head)
    block: list[int] = []
    for number, row in enumerate(head):
        may_lack_a_name = row[0] is None or width > _WIDEST_NARROW_TABLE
        is_full = n_filled(row) >= max(width - may_lack_a_name, 1)
        if is_full and (column is None or _has_dates_across(head, number)):
            return number
        if is_full and not block and _has_numbers_as_names(head, number, options):
            return number
        if column is not None and _holds_data(row, column):
            if block and n_filled(row) >= min(width, 2):
                break
        elif is_full:
            is_apart = block and block[-1] < number - 1  # then those were titles
            block = [number] if is_apart else [*block, number]

    if not block or block[-1] == len(head) - 1 > 0:
        raise InputError(
            f"It has no header above {shown(head[0])}. Give the columns' names in `names`. If that "
            "row is the header, set `skip_rows` to the number of lines above it, even to 0."
        )
    if len(block) > 1 and options.skip_rows is None and not _repeats(head[block[0]]):
        raise InputError(
            f"Either {shown(head[block[0]])} or {shown(head[block[-1]])} could be the header. Set "
            "`time`, or set `skip_rows` to the number of lines above the header."
        )
    return block[0]


def _has_dates_across(head: Sequence[Row], number: int) -> bool:
    """Whether a row has dates last or several times, with something else under them."""
    row = head[number]
    filled = [column for column, cell in enumerate(row) if cell]
    dated = [column for column in filled if may_be_date(row[column])]
    if is_value(row[0]) or (len(dated) < 2 and filled[-1] not in dated):
        return False
    below = [other[column] for other in head[number + 1 :] for column in dated]
    return has_value(below) and sum(map(may_be_date, below)) < n_filled(below) / 2


def _has_numbers_as_names(head: Sequence[Row], number: int, options: ReadOptions) -> bool:
    """Whether a row such as "fund, 1M, 3M" is a header, as the user says or as it differs so."""
    row, *below = head[number:]
    if not below or not _is_data(head, number) or not _is_data(head, number + 1):
        return False
    if any(map(may_be_date, row)):
        return False
    if number == 0 and options.skip_rows is not None:
        return True
    if row[0] is None and may_be_date(below[0][0]):  # pandas' unnamed index
        return True
    looks_plainer = not _has_date_or_decimal(row) and all(map(_has_date_or_decimal, below[:2]))
    return looks_plainer and not is_value(row[0]) and not any(map(may_be_date, below[0][1:]))


def _repeats(cells: Row) -> bool:
    return len(set(cells) - {None}) < n_filled(cells)


def _header_at(head: Sequence[Row], number: int, options: ReadOptions) -> Header:
    """The header that includes a given row, with a second row if its names need one."""
    row = head[number]
    # pandas writes two rows of names, and then the date column's name on its own.
    is_index_name = number >= 2 and n_filled(row) == 1 and n_filled(head[-1]) > 1
    if is_index_name and n_filled(head[number - 1][1:]):
        return _double_header(head, number - 2, number - 1, options)._replace(end=number + 1)

    columns = [n for n, cell in enumerate(row) if n and cell and not _is_own_date(row, n, options)]
    if _repeats([row[column] for column in columns]) or options.entity_row:
        below = [number + 1] if number + 1 < len(head) and not _is_data(head, number + 1) else []
        for other in [*reversed(range(number)), *below]:
            spread = _spread(head[other])
            pairs = {(spread[column], row[column]) for column in columns if spread[column]}
            if len(pairs) == len(columns):
                return _double_header(head, min(number, other), max(number, other), options)
    return Header(row, start=number, end=number + 1)


def _is_own_date(row: Row, column: int, options: ReadOptions) -> bool:
    """Whether a `column` repeats the name of the dates, which starts the `row`."""
    return row[column] == row[0] and name_key(row[0]) in names_of_dates(options)


def _spread(row: Row) -> Row:
    """A row in which each cell also fills the empty ones after it, as a merged cell does."""
    return pl.Series(row, dtype=pl.String).forward_fill().to_list()


def _double_header(head: Sequence[Row], upper: int, lower: int, options: ReadOptions) -> Header:
    rows = [_spread(head[upper]), head[lower]]
    entity_row = options.entity_row or _entity_row(head[upper], head[lower])
    entities = rows.pop(entity_row - 1)
    [fields] = rows
    date = "date"
    names: list[str | None] = [date]
    for column, cell in enumerate(head[lower][1:], start=1):
        is_date = _is_own_date(head[lower], column, options)
        names.append(cell and (date if is_date else fields[column]))
    return Header(names, start=upper, end=lower + 1, entities=entities)


def _entity_row(upper: Row, lower: Row) -> int:
    """Which of a double header's rows holds the entities, by its label or by well-known names."""

    def holds(pattern: re.Pattern[str], row: Row) -> float:
        return sum(bool(pattern.fullmatch(name_key(cell))) for cell in row[1:]) / len(row)

    signs = [
        (is_identifier(own[0]), holds(_BLOOMBERG_TICKER, own), holds(_FIELD, other))
        for own, other in ((upper, lower), (lower, upper))
    ]
    if signs[0] == signs[1]:
        raise InputError(
            f"Its header has two rows, {shown(upper)} and {shown(lower)}. Set `entity_row` to 1 "
            "or 2, whichever holds the entities."
        )
    return 1 if signs[0] > signs[1] else 2
