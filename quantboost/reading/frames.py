"""The border between users' frames and polars."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError, suggest
from quantboost.reading.arrays import require_same_order
from quantboost.reading.from_pandas import (
    column_name,
    frame_from_pandas,
    is_pandas,
    series_from_pandas,
)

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
    coded = [name for name in _TIME_COLUMNS if name in table and is_coded(table[name])]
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


def is_coded(column: pl.Series) -> bool:
    """Whether a `column` holds categories."""
    return isinstance(column.dtype, pl.Categorical | pl.Enum)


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
