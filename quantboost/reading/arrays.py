"""The border for arguments that are plain numbers, or columns that are matched by position.

Boosters and splitters use this in forked processes, so a single column is converted without
polars' thread pool.
"""

import math
from typing import Any

import numpy as np
import polars as pl

from quantboost.errors import InputError
from quantboost.reading.from_pandas import is_pandas

_NUMBER_KINDS = "fiub"  # as NumPy and pandas name floats, integers and booleans


def as_floats(values: Any, what: str, remedy: str = "Correct or remove the others.") -> np.ndarray:
    """Numbers in any container as an array of the same shape, with NaN for each missing one.

    Args:
        values: A number, a list, an array, or a pandas or polars series or frame.
        what: How a message names them.
        remedy: The message's last sentence, if some are not numbers.
    """
    try:
        return _floats(values)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{what} must hold numbers ({reason}). {remedy}") from error


def _floats(values: Any) -> np.ndarray:
    # All three libraries would turn dates into counts of ticks without a word.
    if isinstance(values, pl.Series | pl.DataFrame):
        for column in [values] if isinstance(values, pl.Series) else values.get_columns():
            if column.dtype.is_temporal():
                raise TypeError(f"{column.name!r} holds {column.dtype}")
        return values.cast(pl.Float64).to_numpy()
    if is_pandas(values) and hasattr(values, "ndim"):
        dtypes = set(values.dtypes) if values.ndim == 2 else {values.dtype}
        if all(dtype.kind in _NUMBER_KINDS for dtype in dtypes):
            return values.to_numpy(np.float64, na_value=np.nan)
        for name, dtype in values.dtypes.items() if values.ndim == 2 else ():
            if dtype.kind in "mM":
                raise TypeError(f"{name!r} holds {dtype}")
        values = values.astype(object)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, _floats(values.data))
    array = np.asarray(values)
    if array.dtype.kind in "mMcV":
        raise TypeError(f"it holds {array.dtype}")
    if array.dtype.kind == "O":
        array = np.where(are_missing(array), np.nan, array)
    return array.astype(np.float64, copy=False)


def are_missing(values: np.ndarray) -> np.ndarray:
    """Which of some `values` are None, NaN, NaT or pandas' NA."""
    import pandas as pd

    return np.asarray(pd.isna(values))


def as_column(values: Any, what: str) -> np.ndarray:
    """`as_floats` for `values` that must be one column. `what` names them in messages."""
    array = as_floats(values, what)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{what} must be one column of numbers, but has the shape {array.shape}.")
    return array


def as_number(value: Any, name: str) -> float:
    """One finite number of any type as a float.

    Args:
        value: The number.
        name: The argument that it was given as.
    """
    array = as_floats(value, name, "Give one number.")
    if array.ndim:
        raise InputError(f"{name} must be one number, but has the shape {array.shape}.")
    if not math.isfinite(array):
        raise InputError(
            f"{name} must be a finite number, not {value}. If it was worked out from a series, "
            "drop that series' missing values first."
        )
    return float(array)


def require_same_order(**arguments: Any) -> None:
    """Refuse pandas `arguments` whose indexes hold the same labels in different orders.

    Their rows are matched by position. Either the positions or the labels may be the right ones,
    and only the user knows which.
    """
    indexes = {
        name: value.index
        for name, value in arguments.items()
        if is_pandas(value) and hasattr(value, "iloc")
    }
    if not indexes:
        return
    (first, expected), *others = indexes.items()
    for name, index in others:
        if _is_reordered(index, expected):
            raise InputError(
                f"{name} has the rows of {first} in another order, going by their indexes. Sort "
                f"them alike, or pass {name}.to_numpy() if they do match by position."
            )


def _is_reordered(index: Any, other: Any) -> bool:
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return False
    # Dates beside row numbers are common, and pandas would compare them as Python objects.
    kinds = {index.dtype.kind, other.dtype.kind}
    if ("M" in kinds and kinds & set(_NUMBER_KINDS)) or not other.isin(index[:1]).any():
        return False
    if not (index.isin(other).all() and other.isin(index).all()):
        return False
    # `equals` is also false where only the types differ.
    return bool((np.asarray(index, object) != np.asarray(other, object)).any())
