"""Finding the columns that identify a row, and naming them "entity" and "time"."""

from collections.abc import Sequence

import polars as pl

from quantboost.errors import InputError, suggest
from quantboost.reading.dates import parse_times
from quantboost.reading.frames import entity_text, require_complete
from quantboost.reading.layout import TIME_NAMES, name_key
from quantboost.reading.options import ReadOptions

_TIME_OF_DAY = r"^(\d\d?:\d\d.*|\d{6})$"  # 9:30, 09:30:00 or 093000
_TIME_WITHOUT_COLONS = r"^(\d\d)(\d\d)(\d\d)$"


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


def key_columns(frame: pl.DataFrame, options: ReadOptions) -> dict[str, str]:
    """Which columns of a `frame` identify its rows, going by the `options` or by usual names.

    Returns:
        A column's name under each of "entity", "time" and "clock" that there is. The clock is a
        column of times of day, beside one of dates.
    """
    keys = {}
    by_key = {name_key(name): name for name in frame.columns}
    if options.entity or "entity" in by_key:
        keys["entity"] = find_column(options.entity or "entity", frame.columns, "entity")

    # The last resort is a column without a name, which is how pandas writes its index.
    guesses = [by_key[name] for name in (*TIME_NAMES, "") if name in by_key]
    if options.time is not None:
        keys["time"] = find_column(options.time, frame.columns, "time")
    elif guesses:
        keys["time"] = guesses[0]

    if "time" in keys and name_key(keys["time"]) != "time" and "time" in by_key:
        clock = frame[by_key["time"]]
        if clock.dtype == pl.String and clock.str.contains(_TIME_OF_DAY).all():
            keys["clock"] = by_key["time"]
    return keys


def name_keys(frame: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Give a `frame` its "entity" and "time" columns, and make it long if `options` say wide."""
    keys = key_columns(frame, options)
    require_complete(frame, list(keys.values()), "The table")
    columns = []
    if "entity" in keys:
        columns.append(entity_text(frame[keys["entity"]]).alias("entity"))
    if "time" in keys:
        times = frame[keys["time"]]
        if "clock" in keys:
            clock = frame[keys["clock"]].str.replace(_TIME_WITHOUT_COLONS, "$1:$2:$3")
            times = times + " " + clock
        columns.append(parse_times(times, options.date_format).alias("time"))

    rest = frame.drop(*keys.values())
    # Another column may already have the name that a key is about to take.
    rest = rest.rename({key: f"{key}_" for key in keys if key in rest})
    frame = pl.DataFrame([*columns, *rest])
    if options.wide is None:
        return frame
    if "time" not in keys or "entity" in keys:
        raise InputError("A wide table needs a column of dates, set with `time`, and no `entity`.")
    return _make_long(frame, options.wide)


def _make_long(wide: pl.DataFrame, value: str) -> pl.DataFrame:
    for column in wide.drop("time"):
        if not column.dtype.is_numeric():
            raise InputError(
                f"Column {column.name!r} does not hold numbers, so the table is not wide."
            )
    long = wide.unpivot(index="time", variable_name="entity", value_name=value)
    return long.select("entity", "time", value).drop_nulls().drop_nans(value)


def sort_rows(frame: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A stable sort of a `frame` by `keys` that copies nothing if it is in order already."""
    if not keys:
        return frame
    order = frame.select(pl.arg_sort_by(keys, maintain_order=True)).to_series()
    if order.is_sorted():
        return frame
    return frame[order]
