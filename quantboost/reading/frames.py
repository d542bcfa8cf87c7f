"""The border between users' frames and polars."""

from typing import Any, cast

import polars as pl

from quantboost.errors import InputError, suggest

KEYS = ["entity", "time"]


def is_pandas(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "pandas"


def to_polars(frame: Any, what: str = "the data") -> pl.DataFrame:
    """Any frame as polars. Named levels of a pandas index become columns."""
    if isinstance(frame, pl.DataFrame):
        return frame
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if is_pandas(frame):
        frame = frame.to_frame() if frame.ndim == 1 else frame
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        frame = frame.reset_index(levels) if levels else frame
        periods = [name for name, dtype in frame.dtypes.items() if hasattr(dtype, "freq")]
        if periods:
            frame = frame.assign(**{name: period_ends(frame[name].dt) for name in periods})
        return pl.from_pandas(frame)
    if isinstance(frame, dict) or getattr(getattr(frame, "dtype", None), "names", None):
        return pl.DataFrame(frame)
    raise InputError(
        f"{what} must be a polars or pandas frame, a dict of columns or a NumPy record array, "
        f"not {type(frame).__name__}."
    )


def period_ends(periods: Any) -> Any:
    """The last days of pandas periods, which stand for them."""
    ends = periods.to_timestamp(how="end")
    return getattr(ends, "dt", ends).normalize()


def entity_text(entity: pl.Series) -> pl.Series:
    """Identifiers as text. A pandas merge turns 10001 into 10001.0, which is still the same."""
    text = entity.cast(pl.String)
    return text.str.strip_suffix(".0") if entity.dtype.is_float() else text


def series_from_pandas(series: Any) -> pl.Series:
    return cast(pl.Series, pl.from_pandas(series))


def like(result: pl.DataFrame, original: Any, keep_index: bool = False) -> Any:
    """`result` in the library that `original` came in. `keep_index` is for results row by row."""
    if not is_pandas(original):
        return result
    if keep_index:
        levels = [name for name in original.index.names if name in result and name not in original]
        return result.drop(levels).to_pandas().set_axis(original.index)
    return result.to_pandas()


def require_columns(frame: pl.DataFrame, names: list[str], what: str) -> None:
    for name in names:
        if name not in frame.columns:
            remedy = (
                f"Give that name to one of {frame.columns[:20]}."
                if name in KEYS
                else suggest(name, frame.columns)
            )
            raise InputError(f"{what} has no column {name!r}. {remedy}")


def require_complete(frame: pl.DataFrame, names: list[str], what: str) -> None:
    for name in names:
        if missing := frame[name].null_count():
            row = frame[name].is_null().arg_true()[0] + 1
            raise InputError(
                f"{what}: {name!r} is missing in {missing:,} rows, first in data row {row:,}. "
                "Fill it in or remove those rows."
            )


def describe_row(row: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in row.items())


def may_repeat(frame: pl.DataFrame, keys: list[str]) -> bool:
    """By hashes, which is several times faster than comparing the rows."""
    return frame.select(keys).hash_rows().n_unique() < len(frame)


def require_unique(frame: pl.DataFrame, keys: list[str], what: str, remedy: str = "") -> None:
    if may_repeat(frame, keys) and (repeated := frame.select(keys).is_duplicated()).any():
        example = describe_row(frame.select(keys).filter(repeated).row(0, named=True))
        raise InputError(
            f"{what} has duplicate rows for {example} ({repeated.sum():,} rows in all). "
            + (remedy or f"Keep one row per {' and '.join(keys)}.")
        )
