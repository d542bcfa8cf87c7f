"""The best split of one feature, from its histogram of (gradient, Hessian, count)."""

from typing import NamedTuple

import numpy as np

from quantboost.kernels.compiled import inline, step

BINS = 256
MISSING_BIN = BINS - 1
CELL = 4  # the three sums, padded to a vector
# A split is a row of these numbers. It sends left the bins up to POSITION in their order.
GAIN, POSITION, MISSING_RIGHT, LEFT_GRADIENT, LEFT_HESSIAN, LEFT_COUNT = range(6)
SPLIT_SIZE = 6
_CATEGORY_PRIOR = 10.0


class Limits(NamedTuple):
    max_depth: int
    min_count: float
    penalty: float  # L2
    noise: float  # the gain that one useless parameter brings on average


@step
def order_categories(histogram: np.ndarray, order: np.ndarray) -> int:
    """Sort the occupied categories by their shrunken mean, and count them."""
    size = 0
    for b in range(MISSING_BIN):
        if histogram[b, 2] > 0:
            key, place = histogram[b, 0] / (histogram[b, 1] + _CATEGORY_PRIOR), size
            while place:
                other = histogram[order[place - 1]]
                if other[0] / (other[1] + _CATEGORY_PRIOR) <= key:
                    break
                order[place] = order[place - 1]
                place -= 1
            order[place] = b
            size += 1
    return size


@inline
def _scan(
    histogram: np.ndarray,
    order: np.ndarray,
    totals: np.ndarray,
    limits: Limits,
    missing_right: bool,
    split: np.ndarray,
) -> None:
    gradient = hessian = count = 0.0
    if not missing_right:
        missing = histogram[MISSING_BIN]
        gradient, hessian, count = gradient + missing[0], hessian + missing[1], count + missing[2]
    all_gradient, all_hessian, all_count = totals[0], totals[1], totals[2]
    best = split[GAIN]
    for position in range(len(order)):
        b = order[position]
        gradient, hessian, count = (
            gradient + histogram[b, 0],
            hessian + histogram[b, 1],
            count + histogram[b, 2],
        )
        left, right = hessian + limits.penalty, all_hessian - hessian + limits.penalty
        scaled_gain = gradient**2 * right + (all_gradient - gradient) ** 2 * left
        if scaled_gain > best * left * right and histogram[b, 2] > 0:
            if all_count - count < limits.min_count:
                break
            if count >= limits.min_count and min(left, right) > 1e-6:
                best = split[GAIN] = scaled_gain / (left * right)
                split[POSITION], split[MISSING_RIGHT] = position, missing_right
                split[LEFT_GRADIENT], split[LEFT_HESSIAN], split[LEFT_COUNT] = (
                    gradient,
                    hessian,
                    count,
                )


@step
def find_split(
    histogram: np.ndarray,
    order: np.ndarray,
    cost: float,
    totals: np.ndarray,
    limits: Limits,
    split: np.ndarray,
) -> None:
    """Leave in GAIN the fall in loss less `cost`, or zero if no split gains."""
    unsplit = totals[0] ** 2 / (totals[1] + limits.penalty) + cost
    split[GAIN], split[LEFT_COUNT] = unsplit, 0.0
    has_missing = histogram[MISSING_BIN, 2] > 0
    for side in range(1 + has_missing):
        _scan(histogram, order, totals, limits, side == 0, split)
    split[GAIN] = split[GAIN] - unsplit if split[LEFT_COUNT] else 0.0
    if not has_missing:
        split[MISSING_RIGHT] = 2 * split[LEFT_COUNT] < totals[2]
