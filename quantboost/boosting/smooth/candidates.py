"""The fit of sixteen candidate gates at once, one to a vector lane, from a feature's histogram."""

from typing import NamedTuple

import numpy as np

from quantboost.boosting.smooth.gates import squash
from quantboost.boosting.smooth.moments import GRADIENT_LANE, GROUP, SLOT, count_planes
from quantboost.kernels.compiled import inline, step
from quantboost.kernels.lanes import WIDTH, add_at, load, maximum, splat, sqrt, store

# The rows of `Bench.lanes`: what is asked, and what comes back.
MU, TAU, SHARE, EXPLAINED, FITTED = range(5)
# Float32 sums cannot tell a smaller ridge, as a share of the trace, from rounding.
_LEAST_RIDGE = 1e-6


class Bench(NamedTuple):
    """One thread's working memory for scoring candidates."""

    histogram: np.ndarray  # flat (bins, planes, lanes): the occupied bins, then the missing one
    centres: np.ndarray  # each bin's z; NaN for the missing one
    lanes: np.ndarray  # (5, candidates)
    gates: np.ndarray  # flat (bins, candidates)
    sums: np.ndarray  # (3 powers of the new gate × slots, candidates)
    factor: np.ndarray  # (columns + 2, columns, candidates): Cholesky factor, solution, Φ'g


@step
def fill_totals(bench: Bench, n_bins: int, level: int) -> None:
    """The sums that do not involve the new gate."""
    planes = count_planes(level)
    for plane in range(planes):
        total = splat(0, WIDTH)
        for b in range(n_bins):
            total = total + load(bench.histogram, (b * planes + plane) * WIDTH, WIDTH)
        store(bench.gates, 0, total)
        for lane in range(3 * GROUP if level > 1 else GROUP):
            store(bench.sums, (plane * WIDTH + lane) * WIDTH, splat(bench.gates[lane], WIDTH))


@inline
def _fill_gates(bench: Bench, n_bins: int, logistic: bool) -> None:
    mu, half_tau = load(bench.lanes, MU * WIDTH, WIDTH), load(bench.lanes, TAU * WIDTH, WIDTH)
    half_tau = half_tau * splat(0.5, WIDTH)
    for b in range(n_bins):
        store(bench.gates, b * WIDTH, half_tau * (splat(bench.centres[b], WIDTH) - mu))
    u = bench.gates
    if logistic:
        for i in range(n_bins * WIDTH):
            u[i] = squash(u[i], True)
    else:
        for i in range(n_bins * WIDTH):
            u[i] = squash(u[i], False)
    if np.isnan(bench.centres[n_bins - 1]):
        store(bench.gates, (n_bins - 1) * WIDTH, load(bench.lanes, SHARE * WIDTH, WIDTH))


@inline
def _fill_sums(bench: Bench, n_bins: int, level: int) -> None:
    planes = count_planes(level)
    for plane in range(planes):
        for group in range(3 if level > 1 else 1):
            slot = plane * WIDTH + group * GROUP
            a0 = a1 = a2 = a3 = a4 = b0 = b1 = b2 = splat(0, WIDTH)
            for b in range(n_bins):
                s = load(bench.gates, b * WIDTH, WIDTH)
                twice = s * s
                cell = bench.histogram[np.uint64(b * planes * WIDTH + slot) :]
                h0, h1, h2 = splat(cell[0], WIDTH), splat(cell[1], WIDTH), splat(cell[2], WIDTH)
                a0, a1, a2 = a0 + h0 * s, a1 + h1 * s, a2 + h2 * s
                b0, b1, b2 = b0 + h0 * twice, b1 + h1 * twice, b2 + h2 * twice
                a3, a4 = a3 + splat(cell[3], WIDTH) * s, a4 + splat(cell[4], WIDTH) * s
            for lane, total in enumerate((a0, a1, a2, a3, a4)):
                store(bench.sums, (planes * WIDTH + slot + lane) * WIDTH, total)
            for lane, total in enumerate((b0, b1, b2)):
                store(bench.sums, (2 * planes * WIDTH + slot + lane) * WIDTH, total)


@inline
def _solve(bench: Bench, level: int, ridge_per_trace: float) -> None:
    size, power = 2 << level, count_planes(level) * WIDTH
    factor, sums = bench.factor, bench.sums
    solution, rhs, row = size * size * WIDTH, (size + 1) * size * WIDTH, size * WIDTH
    low = (1 << level) - 1

    trace = splat(0, WIDTH)
    for a in range(size):
        slot = SLOT[a & low] + (a >> level) * power
        trace = trace + load(sums, 2 * slot * WIDTH, WIDTH)
        store(factor, rhs + a * WIDTH, load(sums, (slot + GRADIENT_LANE) * WIDTH, WIDTH))
        store(factor, solution + a * WIDTH, load(factor, rhs + a * WIDTH, WIDTH))
        for b in range(a + 1):
            other = SLOT[b & low] + (b >> level) * power
            store(factor, a * row + b * WIDTH, load(sums, (slot + other) * WIDTH, WIDTH))
    ridge = trace * splat(max(ridge_per_trace, _LEAST_RIDGE), WIDTH)

    # Φ'g rides along as one more row, which does the forward substitution.
    for j in range(size):
        inverse = splat(1, WIDTH)
        for i in range(j, size + 1):
            entry = load(factor, i * row + j * WIDTH, WIDTH)
            for k in range(j):
                left = load(factor, i * row + k * WIDTH, WIDTH)
                entry = entry - left * load(factor, j * row + k * WIDTH, WIDTH)
            if i == j:
                entry = inverse / sqrt(maximum(entry, splat(0, WIDTH)) + ridge)
                inverse = entry
                store(factor, i * row + j * WIDTH, entry)
            else:
                store(factor, i * row + j * WIDTH, entry * inverse)

    gain = norm = splat(0, WIDTH)
    for j in range(size - 1, -1, -1):
        forward = load(factor, solution + j * WIDTH, WIDTH)
        beta = forward * load(factor, j * row + j * WIDTH, WIDTH)
        gain = gain + beta * load(factor, rhs + j * WIDTH, WIDTH)
        norm = norm + beta * beta
        beta = splat(0, WIDTH) - beta
        for k in range(j):
            add_at(factor, solution + k * WIDTH, beta * load(factor, j * row + k * WIDTH, WIDTH))
    store(bench.lanes, EXPLAINED * WIDTH, gain + ridge * norm)
    store(bench.lanes, FITTED * WIDTH, gain - ridge * norm)


@step
def fit_candidates(
    bench: Bench, n_bins: int, level: int, logistic: bool, ridge_per_trace: float
) -> None:
    """For each lane's MU, TAU and SHARE: the fall in squared error, and the sum of squared fit."""
    _fill_gates(bench, n_bins, logistic)
    _fill_sums(bench, n_bins, level)
    _solve(bench, level, ridge_per_trace)
