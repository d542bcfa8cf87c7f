"""A gate maps a feature's value to s in [-1, 1]; the share of a row that goes right is (1 + s) / 2.

These functions serve training (float32) and prediction (float64) alike.
"""

from typing import Any

import numpy as np

from quantboost.kernels.compiled import inline, step

# The columns of a gate's parameters. s = squash(SLOPE * (x - LOCATION)), or MISSING if x is NaN.
LOCATION, SLOPE, MISSING = 0, 1, 2
HARD_SLOPE = 1e30
TABLE_SIZE = 256  # a categorical gate is a table of s by category


@inline
def squash(u: Any, logistic: bool) -> Any:
    """u / sqrt(1 + u²), or tanh(u) for the logistic gate."""
    real = type(u)
    limit = real(20) if logistic else real(1e9)
    u = u if u < limit else limit
    u = u if u > -limit else -limit
    if not logistic:
        return u / np.sqrt(real(1) + u * u)
    # A library tanh would not vectorise. This is Lambert's fraction at u / 16, doubled four times.
    x = u * real(1 / 16)
    xx = x * x
    top = x * (real(1) + xx * (real(5 / 39) + xx * (real(2 / 715) + xx * real(1 / 135135))))
    bottom = real(1) + xx * (real(6 / 13) + xx * (real(10 / 429) + xx * real(4 / 19305)))
    for _ in range(4):
        top, bottom = real(2) * top * bottom, top * top + bottom * bottom
    return top / bottom


@inline
def squash_slope(s: Any, logistic: bool) -> Any:
    """ds/du, from s itself."""
    flatness = max((1 - s) * (1 + s), 0.0)
    return flatness if logistic else flatness * np.sqrt(flatness)


@step
def apply_gate(x: np.ndarray, gate: np.ndarray, table: np.ndarray, logistic: bool) -> None:
    """Replace values by their gate's s. An empty `table` marks a numeric feature."""
    real = x.dtype.type
    location, slope, missing = real(gate[LOCATION]), real(gate[SLOPE]), real(gate[MISSING])
    if len(table):
        for i in range(len(x)):
            x[i] = table[int(x[i])] if x[i] == x[i] else missing
    elif logistic:
        for i in range(len(x)):
            x[i] = squash(slope * (x[i] - location), True) if x[i] == x[i] else missing
    else:
        for i in range(len(x)):
            x[i] = squash(slope * (x[i] - location), False) if x[i] == x[i] else missing


@step
def add_polynomial(
    gates: np.ndarray,
    first: int,
    coefficients: np.ndarray,
    weight: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add a tree's output, Σ coefficient[a] Π s[level]^(bit `level` of a), by Horner's rule.

    The rows are those of `gates` from column `first` on. The two lowest levels are done at once.
    """
    real, size, depth = gates.dtype.type, len(out), len(gates)
    s0, s1 = gates[0, first:], gates[min(1, depth - 1), first:]
    n_parts = max(len(coefficients) // 4, 1)
    for part in range(n_parts):
        c0, c1 = real(coefficients[4 * part]), real(coefficients[4 * part + 1])
        c2 = real(coefficients[4 * part + 2] if depth > 1 else 0)
        c3 = real(coefficients[4 * part + 3] if depth > 1 else 0)
        partial = scratch[part]
        for i in range(size):
            partial[i] = c0 + c1 * s0[i] + s1[i] * (c2 + c3 * s0[i])
    for level in range(depth - 1, 1, -1):
        n_parts //= 2
        s = gates[level, first:]
        for part in range(n_parts):
            low, high = scratch[part], scratch[part + n_parts]
            for i in range(size):
                low[i] += s[i] * high[i]
    total, factor = scratch[0], real(weight)
    for i in range(size):
        out[i] += factor * total[i]
