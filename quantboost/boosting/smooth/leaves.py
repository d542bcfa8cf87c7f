"""A tree's leaves: the ridge regression on its exact gates, in float64."""

import math

import numpy as np

from quantboost.boosting.smooth.moments import GRADIENT_LANE, SLOT
from quantboost.boosting.smooth.search import Rules
from quantboost.kernels.compiled import inline, step
from quantboost.kernels.lanes import WIDTH

_LEAST_RIDGE = 1e-6
_LEAST_STEP = 0.5


@inline
def _total(totals: np.ndarray, slot: int) -> float:
    total = 0.0
    for chunk in range(len(totals)):
        total += totals[chunk, slot // WIDTH, slot % WIDTH]
    return total


@step
def _solve(system: np.ndarray, beta: np.ndarray) -> None:
    """Leave the Cholesky factor below the diagonal, with its inverted pivots on it.

    Φ'HΦ stands above the diagonal; the three further rows are its ridged diagonal, Φ'g and room.
    """
    size = len(beta)
    for j in range(size):
        for i in range(j, size):
            entry = system[j, i] if i > j else system[size, j]
            for k in range(j):
                entry -= system[i, k] * system[j, k]
            if i > j:
                system[i, j] = entry * system[j, j]
            else:
                system[j, j] = 1 / math.sqrt(max(entry, _LEAST_RIDGE * system[size, j]))
    for i in range(size):
        entry = system[size + 1, i]
        for k in range(i):
            entry -= system[i, k] * beta[k]
        beta[i] = entry * system[i, i]
    for i in range(size - 1, -1, -1):
        beta[i] *= system[i, i]
        for k in range(i):
            beta[k] -= system[i, k] * beta[i]


@step
def _inverse_diagonal(system: np.ndarray, a: int) -> float:
    column, total = system[len(system) - 1], 0.0
    for i in range(a, len(column)):
        entry = 1.0 if i == a else 0.0
        for k in range(a, i):
            entry -= system[i, k] * column[k]
        column[i] = entry * system[i, i]
        total += column[i] ** 2
    return total


@step
def _lengthen_step(totals: np.ndarray, system: np.ndarray, most: float, beta: np.ndarray) -> None:
    """A wide panel's divisor can shrink a tree to almost nothing, and boosting then crawls.

    Keep the shape that the priors gave it, at no less than half its least-squares size.
    """
    size, along, squares = len(beta), 0.0, 1e-300
    for a in range(size):
        along += beta[a] * system[size + 1, a]
        squares += beta[a] ** 2 * _total(totals, 2 * SLOT[a])
        for b in range(a + 1, size):
            squares += 2 * beta[a] * beta[b] * system[a, b]
    factor = min(max(_LEAST_STEP * along / squares, 1.0), most)
    for a in range(size):
        beta[a] *= factor


@step
def fit_leaves(
    totals: np.ndarray, rules: Rules, prune: bool, system: np.ndarray, beta: np.ndarray
) -> float:
    """Fill `beta`, and return the fall in squared error under the common ridge."""
    size, trace = len(beta), 0.0
    for a in range(size):
        for b in range(a, size):
            system[a, b] = _total(totals, SLOT[a] + SLOT[b])
        system[size + 1, a] = _total(totals, SLOT[a] + GRADIENT_LANE)
        trace += system[a, a]
    ridge = max(rules.ridge_per_trace, _LEAST_RIDGE) * trace
    for a in range(size):
        system[size, a] = system[a, a] + ridge
    _solve(system, beta)
    explained = 0.0
    for a in range(size):
        explained += beta[a] * (system[size + 1, a] + ridge * beta[a])
    if prune:
        # One step of MacKay's evidence update shrinks the coefficients that look like noise.
        # With a strong, smooth signal it gains little, and the fit needs more trees.
        for a in range(size):
            determined = max(1 - ridge * _inverse_diagonal(system, a), 1e-6)
            system[size, a] += determined / (2 * rules.precision * (beta[a] ** 2 + 1e-24))
        _solve(system, beta)
    if rules.adaptive and rules.divisor > 1:
        _lengthen_step(totals, system, rules.divisor, beta)
    return explained
