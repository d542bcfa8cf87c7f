"""The border between users' frames and polars."""

import datetime as dt
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError, suggest
from quantboost.reading.arrays import require_same_order
from quantboost.reading.dates import parse_times, read_spelled
from quantboost.reading.from_pandas import column_name, frame_from_pandas
from quantboost.reading.from_pandas import is_pandas as is_pandas
from quantboost.reading.from_pandas import period_ends as period_ends
from quantboost.reading.from_pandas import series_from_pandas as series_from_pandas

KEYS = ["entity", "time"]
_TIME_COLUMNS = ("time", "known_at", "start", "end")
_MOST_COLUMNS_LISTED = 20


def to_polars(frame: Any, what: str = "the data") -> pl.DataFrame:
    """Any frame as polars. Named levels of a pandas index become columns.

    Args:
        frame: A polars or pandas frame, a pandas series, a dict of columns or a record array.
        what: How a message names it.
    """
    table = _as_frame(frame, what)
    coded = [name for name in _TIME_COLUMNS if name in table and _is_coded(table[name])]
    if coded:  # dates are read from text, and categories would sort in an order of their own
        return table.with_columns(table[name].cast(pl.String) for name in coded)
    return table


def collected(table: Any) -> Any:
    """The rows of a lazy `table`. Any other comes back as it is."""
    return table.collect() if isinstance(table, pl.LazyFrame) else table


def _as_frame(frame: Any, what: str) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return collected(frame)
    if is_pandas(frame) and hasattr(frame, "ndim"):
        return frame_from_pandas(frame.to_frame() if frame.ndim == 1 else frame, what)
    if isinstance(frame, dict):
        return _frame_of_columns(frame, what)
    if fields := getattr(getattr(frame, "dtype", None), "names", None):
        return _frame_of_columns({name: frame[name] for name in fields}, what)
    raise InputError(
        f"{what} must be a polars or pandas frame, a dict of columns or a NumPy record array, "
        f"not {type(frame).__name__}."
    )


def _frame_of_columns(columns: Mapping[Any, Any], what: str) -> pl.DataFrame:
    named = {column_name(label): values for label, values in columns.items()}
    require_same_order(**named)
    readable = {name: _readable(values, name) for name, values in named.items()}
    try:
        return pl.DataFrame(readable)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{what} does not make a table ({reason}). Give columns of one length, each of one "
            "type."
        ) from error


def _readable(values: Any, name: str) -> Any:
    """A column that polars can take. It lacks NumPy's objects, and most of its time units."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "OM":
        if values.dtype == "datetime64[D]":
            return values
        import pandas as pd

        values = pd.Series(values)
    if is_pandas(values) and hasattr(values, "ndim"):
        return series_from_pandas(values, name)
    return values


def _is_coded(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Categorical | pl.Enum)


def as_times(column: pl.Series, what: str) -> pl.Series:
    """A column as dates, times or numbers, which sort in time order. Text is read as in files.

    Args:
        column: The column.
        what: How a message names its table.
    """
    if column.dtype == pl.String or column.dtype == pl.Null or _is_coded(column):
        try:
            return parse_times(column.cast(pl.String))
        except InputError as error:  # its remedy is a setting, which these functions do not have
            raise InputError(f"{what}: {error} In Python, convert it to dates first.") from error
    if column.dtype.is_float():  # as one missing value makes a pandas column of whole numbers
        column = column.fill_nan(None)
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.eq_missing(column).all() else column
    if not (isinstance(column.dtype, pl.Date | pl.Datetime) or column.dtype.is_numeric()):
        raise InputError(
            f"{what}: {column.name!r} must hold dates or numbers, not {column.dtype}. Convert it."
        )
    return column


def with_times(frame: pl.DataFrame, what: str) -> pl.DataFrame:
    """A `frame` whose "time" and "known_at" have been through `as_times`. `what` names it."""
    return frame.with_columns(
        as_times(frame[name], what) for name in ("time", "known_at") if name in frame
    )


def times_like(times: pl.Series, other: pl.Series, what: str) -> pl.Series:
    """One table's times in the type of another's, unless that would need a guess.

    Midnights stand for their own dates, in whatever zone. Other zoned times are instants.

    Args:
        times: The column to convert.
        other: The dates, times or numbers that it is to be compared with.
        what: How a message names the table of `times`.
    """
    wanted = other.dtype
    if times.dtype == wanted:
        return times
    if not times.count():
        return pl.Series(times.name, [None] * len(times), wanted)
    times = as_times(times, what)
    if times.dtype.is_numeric() and wanted.is_numeric():
        converted = times.cast(wanted, strict=False)
        if converted.cast(times.dtype).equals(times):
            return converted
    elif wanted.is_temporal():
        times = read_spelled(times)
        converted = _on_the_same_clock(times, other)
        if converted.count() == times.count():
            return converted
    raise InputError(
        f"{what}: its times are {times.dtype}, and another table's {wanted}. Use one kind."
    )


def _on_the_same_clock(times: pl.Series, other: pl.Series) -> pl.Series:
    """`times` in the type of `other`, with null where there is no such time."""
    zone = getattr(other.dtype, "time_zone", None)
    if _are_days(times) and _are_days(other):
        days = times.dt.date()
        if zone is None:
            return days.cast(other.dtype)
        midnights = days.cast(pl.Datetime).dt.replace_time_zone(
            zone, ambiguous="earliest", non_existent="null"
        )
        return midnights.cast(other.dtype)
    are_clocks = times.dtype == pl.Datetime and other.dtype == pl.Datetime
    if are_clocks and (zone is None) == (getattr(times.dtype, "time_zone", None) is None):
        return times.cast(other.dtype)
    return times.clear(len(times))


def _are_days(times: pl.Series) -> bool:
    if times.dtype == pl.Datetime:
        return bool((times.dt.time() == dt.time()).all())
    return times.dtype == pl.Date


def spells_like(universe: Any, times: pl.Series) -> pl.DataFrame:
    """A user's membership spells, with starts and ends that compare rightly with some times.

    Args:
        universe: Any frame of entity, start and end.
        times: The data's times.
    """
    what = "The table of membership spells"
    spells = to_polars(universe, what)
    require_columns(spells, ["entity", "start", "end"], what)
    bounds = [spells["start"], spells["end"]]
    if times.dtype.is_temporal():
        bounds = [read_spelled(as_times(each, what)) if each.count() else each for each in bounds]
        if times.dtype == pl.Date:  # the day's end, which a date means, is after any time of day
            bounds = [_without_naive_clock(each) for each in bounds]
        if all(_are_days(each) for each in bounds if each.count()):
            times = pl.Series(dtype=pl.Date)  # a spell of dates covers whole days, on any clock
    return spells.with_columns(times_like(each, times, what) for each in bounds)


def _without_naive_clock(times: pl.Series) -> pl.Series:
    is_naive = isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is None
    return times.dt.date() if is_naive else times


def series_of(values: Iterable[Any], name: str) -> pl.Series:
    """A few `values`, which may be pandas' or NumPy's own objects, as a column called `name`."""
    listed = list(values)
    if not any(is_pandas(value) or isinstance(value, np.datetime64) for value in listed):
        return pl.Series(name, listed, strict=False)
    import pandas as pd

    return series_from_pandas(pd.Series(listed, dtype=object), name)


def spell_distinct(numbers: pl.Series) -> pl.Series:
    """Floats that serve as names, as text. A pandas merge turns 10001 into 10001.0, still the same.

    This does not use polars' thread pool, so it works in a forked process.

    Args:
        numbers: Each is handled in Python, so leave out repeats. Nulls stay null.
    """
    spelled = numbers.cast(pl.String).to_list()
    return pl.Series([text and text.removesuffix(".0") for text in spelled], dtype=pl.String)


def entity_text(entity: pl.Series) -> pl.Series:
    """An `entity` column of any type as text, with 10001 and 10001.0 spelled alike."""
    if not entity.dtype.is_float() or entity.null_count() == len(entity):
        return entity.cast(pl.String)
    distinct = entity.unique()
    return entity.replace_strict(distinct, spell_distinct(distinct))


def like(result: pl.DataFrame, original: Any, keep_index: bool = False) -> Any:
    """A result in the library that the user's data came in.

    Args:
        result: The frame to hand back.
        original: What the user gave.
        keep_index: The result is `original` with columns added, so a pandas one keeps its index.
    """
    if not is_pandas(original):
        return result
    if not keep_index:
        return result.to_pandas()
    # Its own columns stay as they were, in types that polars may lack.
    given = original.to_frame() if original.ndim == 1 else original.copy(deep=False)
    known = {column_name(label) for label in (*given.columns, *given.index.names)}
    for column in result:
        if column.name not in known:
            given[column.name] = column.to_pandas().array
    return given


def require_columns(frame: pl.DataFrame, names: list[str], what: str) -> None:
    """Raise an `InputError` if a column is absent.

    Args:
        frame: The table to check.
        names: The columns that it must have.
        what: How the message names it.
    """
    for name in names:
        if name in frame.columns:
            continue
        if name in KEYS:  # their names are fixed, so the column is not misspelt but named otherwise
            remedy = f"Give that name to one of {frame.columns[:_MOST_COLUMNS_LISTED]}."
        else:
            remedy = suggest(name, frame.columns)
        raise InputError(f"{what} has no column {name!r}. {remedy}")


def require_complete(frame: pl.DataFrame, names: list[str], what: str) -> None:
    """Raise an `InputError` if a value is null.

    Args:
        frame: The table to check.
        names: The columns that must have a value in every row.
        what: How the message names it.
    """
    for name in names:
        if missing := frame[name].null_count():
            row = frame[name].is_null().arg_true()[0] + 1
            raise InputError(
                f"{what}: {name!r} is missing in {missing:,} rows, first in data row {row:,}. "
                "Fill it in or remove those rows."
            )


def describe_row(row: dict[str, Any]) -> str:
    """A `row` of values by column, for a message: "entity A, time 2020-01-31"."""
    return ", ".join(f"{name} {value}" for name, value in row.items())


def may_repeat(frame: pl.DataFrame, keys: list[str]) -> bool:
    """False if no two rows of `frame` share their `keys`, and very rarely true although none do.

    It compares hashes, which is several times faster than comparing the rows.
    """
    return frame.select(keys).hash_rows().n_unique() < len(frame)


def require_unique(frame: pl.DataFrame, keys: list[str], what: str, remedy: str = "") -> None:
    """Raise an `InputError` if two rows share their keys.

    Args:
        frame: The table to check.
        keys: The columns that together identify a row.
        what: How the message names it.
        remedy: The message's last sentence, in place of the advice to keep one row.
    """
    if not may_repeat(frame, keys):
        return
    repeated = frame.select(keys).is_duplicated()
    if repeated.any():
        example = describe_row(frame.select(keys).filter(repeated).row(0, named=True))
        remedy = remedy or f"Keep one row per {' and '.join(keys)}."
        raise InputError(
            f"{what} has duplicate rows for {example} ({repeated.sum():,} rows in all). {remedy}"
        )
