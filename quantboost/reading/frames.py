"""The border between users' frames and polars."""

from typing import Any, cast

import polars as pl

from quantboost.errors import InputError, suggest

KEYS = ["entity", "time"]
_MOST_COLUMNS_LISTED = 20


def is_pandas(value: object) -> bool:
    """Whether `value` is a pandas object of any kind. Asking does not import pandas."""
    return type(value).__module__.partition(".")[0] == "pandas"


def to_polars(frame: Any, what: str = "the data") -> pl.DataFrame:
    """Any frame as polars. Named levels of a pandas index become columns.

    Args:
        frame: A polars or pandas frame, a pandas series, a dict of columns or a record array.
        what: How a message names it.
    """
    if isinstance(frame, pl.DataFrame):
        return frame
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if is_pandas(frame):
        return _frame_from_pandas(frame.to_frame() if frame.ndim == 1 else frame)
    is_record_array = getattr(getattr(frame, "dtype", None), "names", None)
    if isinstance(frame, dict) or is_record_array:
        return pl.DataFrame(frame)
    raise InputError(
        f"{what} must be a polars or pandas frame, a dict of columns or a NumPy record array, "
        f"not {type(frame).__name__}."
    )


def _frame_from_pandas(frame: Any) -> pl.DataFrame:
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    if levels:
        frame = frame.reset_index(levels)
    # polars has no type for a period.
    periods = [name for name, dtype in frame.dtypes.items() if hasattr(dtype, "freq")]
    if periods:
        frame = frame.assign(**{name: period_ends(frame[name].dt) for name in periods})
    return pl.from_pandas(frame)


def period_ends(periods: Any) -> Any:
    """The last days of pandas periods, which stand for them.

    Args:
        periods: A `PeriodIndex`, or the `dt` of a series of periods.
    """
    ends = periods.to_timestamp(how="end")
    return getattr(ends, "dt", ends).normalize()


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


def series_from_pandas(series: Any) -> pl.Series:
    """A pandas `series` or index as a polars column, in which NaN becomes null."""
    return cast(pl.Series, pl.from_pandas(series))


def like(result: pl.DataFrame, original: Any, keep_index: bool = False) -> Any:
    """A result in the library that the user's data came in.

    Args:
        result: The frame to hand back.
        original: What the user gave.
        keep_index: Give a pandas result the index of `original`, whose rows it must match.
    """
    if not is_pandas(original):
        return result
    if not keep_index:
        return result.to_pandas()
    # `to_polars` made columns of these, and they now go back to the index.
    levels = [name for name in original.index.names if name in result and name not in original]
    return result.drop(levels).to_pandas().set_axis(original.index)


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
