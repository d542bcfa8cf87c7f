"""What the smooth booster learns about each feature of a fold before it boosts."""

from typing import NamedTuple

import numpy as np

from quantboost.boosting.binning import (
    count_distinct,
    count_present,
    count_up_to,
    encode,
    find_edges,
)
from quantboost.boosting.folds import Fold
from quantboost.boosting.smooth.moments import COARSE_BINS
from quantboost.kernels.compiled import kernel, step
from quantboost.kernels.team import Team

CONSTANT, TWO_VALUED, CONTINUOUS, CATEGORICAL = range(4)
Z_LIMIT = 1e4
_GRID_SIZE = 10
_MAD_FACTOR = 1.42
# Narrower bins in the tails, where a few rows can hold much of the signal.
_SHARES = (1 - np.cos(np.linspace(0, np.pi, COARSE_BINS))) / 2


class Features(NamedTuple):
    """z = (x - median) / scale, in which `centres` and `grid` are given."""

    kind: np.ndarray
    median: np.ndarray
    scale: np.ndarray
    centres: np.ndarray  # (features, coarse bins)
    grid: np.ndarray  # (features, 10): the μ of phase one
    codes: np.ndarray  # the training rows' coarse bins


def describe_features(fold: Fold, team: Team) -> Features:
    count = len(fold.sample.values)
    arrays = (
        np.zeros(count, np.int8),
        np.zeros(count, np.float32),
        np.ones(count, np.float32),
        np.zeros((count, COARSE_BINS), np.float32),
        np.zeros((count, _GRID_SIZE), np.float32),
    )

    def describe(first: int, ordered: np.ndarray, edges: np.ndarray) -> None:
        _describe(ordered, edges, *(array[first:] for array in arrays))

    edges = find_edges(fold, _SHARES, team, describe)
    codes = encode(fold.sample.values, fold.rows[: fold.n_train], edges, team)
    features = Features(*arrays, codes)
    features.kind[fold.sample.is_categorical] = CATEGORICAL
    return features


@step
def _quantile(ordered: np.ndarray, share: float) -> float:
    position = share * (len(ordered) - 1)
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (position - below) * (np.float64(ordered[above]) - ordered[below])


@step
def _deviation(ordered: np.ndarray, median: float, count: int) -> float:
    """The count-th smallest distance from the median: the nearest values are neighbours."""
    low, high = 0, len(ordered) - count
    while low < high:
        middle = (low + high) // 2
        if median - ordered[middle] > ordered[middle + count] - median:
            low = middle + 1
        else:
            high = middle
    return max(median - ordered[low], ordered[low + count - 1] - median)


@step
def _mean(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total / len(values)


@step
def _robust_scale(ordered: np.ndarray, median: float) -> float:
    size = len(ordered)
    mad = (
        _deviation(ordered, median, (size + 1) // 2) + _deviation(ordered, median, size // 2 + 1)
    ) / 2
    total = squares = 0.0
    for i in range(size):
        total += ordered[i] - median
        squares += (ordered[i] - median) ** 2
    deviation = np.sqrt(max(squares - total * total / size, 0.0) / max(size - 1, 1))
    return min(_MAD_FACTOR * mad, deviation) if mad > 0 else deviation


@step
def _fill_grid(ordered: np.ndarray, grid: np.ndarray) -> int:
    for k in range(_GRID_SIZE):
        grid[k] = _quantile(ordered, (k + 1) / (_GRID_SIZE + 1))
    return count_distinct(grid)


@kernel
def _describe(
    sample: np.ndarray,
    edges: np.ndarray,
    kind: np.ndarray,
    median: np.ndarray,
    scale: np.ndarray,
    centres: np.ndarray,
    grid: np.ndarray,
) -> None:
    for feature in range(len(sample)):
        ordered = sample[feature, : count_present(sample[feature])]
        if not len(ordered):
            continue
        distinct = count_distinct(ordered)
        if distinct > 1 or len(ordered) < sample.shape[1]:
            kind[feature] = CONTINUOUS if distinct > 2 else TWO_VALUED
        middle = _quantile(ordered, 0.5)
        median[feature] = middle
        if distinct > 1:
            scale[feature] = max(_robust_scale(ordered, middle), 1e-30)
        first = 0
        for b in range(COARSE_BINS - 1):
            stop = count_up_to(ordered, edges[feature, b])
            centres[feature, b] = _mean(ordered[first:stop]) if stop > first else ordered[-1]
            first = stop
        if _fill_grid(ordered, grid[feature]) <= 3:
            kept = 1
            for i in range(1, len(ordered)):
                if ordered[i] != ordered[kept - 1]:
                    ordered[kept] = ordered[i]
                    kept += 1
            _fill_grid(ordered[:kept], grid[feature])
        for values in (centres[feature], grid[feature]):
            for i in range(len(values)):
                z = (values[i] - middle) / scale[feature]
                values[i] = min(max(z, -Z_LIMIT), Z_LIMIT)
