"""The columns that go with each row of a fit's features: its target and its weight."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from quantboost.errors import InputError
from quantboost.reading.arrays import are_missing, as_floats
from quantboost.reading.from_pandas import series_from_pandas

_TARGET = "The target y"


def check_target(y: Any) -> np.ndarray:
    """A regressor's target `y` as finite floats."""
    target = _one_column(as_floats(y, _TARGET))
    _reject(np.isnan(target), "missing (NaN)")
    _reject(np.isinf(target), "infinite (inf)")
    return target


def check_labels(y: Any) -> np.ndarray:
    """A classifier's target `y` as an array of numbers, booleans or text, with none missing."""
    labels = _one_column(y)
    _reject(are_missing(labels), "missing (NaN)")
    if labels.dtype.kind == "O" and len(labels) and not isinstance(labels[0], str):
        import pandas as pd

        labels = series_from_pandas(pd.Series(labels), "y").to_numpy()
    if labels.dtype.kind == "f":
        _reject(np.isinf(labels), "infinite (inf)")
    try:
        check_classification_targets(labels)
    except (TypeError, ValueError) as error:
        raise InputError(f"{_TARGET} must hold classes. {error}") from error
    return labels


def _one_column(y: Any) -> np.ndarray:
    try:
        return column_or_1d(y, warn=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{_TARGET} must be one column: {error}") from error


def _reject(bad: np.ndarray, what: str) -> None:
    if bad.any():
        raise InputError(
            f"{_TARGET} is {what} in {bad.sum():,} rows, first in row {bad.argmax()}. "
            "Leave those rows out."
        )


def check_weights(weights: Any, n_rows: int) -> np.ndarray | None:
    """A fit's `weights` as a float for each of its `n_rows`, or None if there are none."""
    if weights is None:
        return None
    array = as_floats(weights, "sample_weight")
    if array.ndim == 0:
        array = np.full(n_rows, array)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"sample_weight has shape {array.shape}, but X has {n_rows:,} rows.")
    array = array.reshape(n_rows)
    if (bad := ~np.isfinite(array) | (array < 0)).any():
        raise InputError(
            f"sample_weight is {array[bad.argmax()]} in row {bad.argmax()}. "
            "Weights must be finite and not negative."
        )
    if not array.any():
        raise InputError("Every sample_weight is zero. At least one weight must be positive.")
    return array


def require_one_each(target: np.ndarray, n_rows: int) -> None:
    """Raise an `InputError` unless the `target` has a value for each of the `n_rows` of X."""
    if len(target) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but y has {len(target):,} values.")
