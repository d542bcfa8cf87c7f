"""Passes over the rows: coarse histograms of all features, a fine one of one, and plain totals."""

import numpy as np

from quantboost.boosting.binning import gather
from quantboost.boosting.smooth.candidates import Bench, fill_totals
from quantboost.boosting.smooth.moments import (
    CENTRE_LANE,
    COARSE_BINS,
    CODE_BITS,
    FINE_BINS,
    PER_PASS,
    add_coarse,
    add_coarse_pair,
    add_fine,
    add_totals,
    count_planes,
    fill_multipliers,
)
from quantboost.boosting.smooth.scaling import CATEGORICAL, Z_LIMIT, Features
from quantboost.boosting.smooth.search import CHOSEN_MU, SCORE
from quantboost.boosting.smooth.workspace import (
    BLOCK,
    HARD,
    SMALL_BLOCK,
    SMOOTH,
    Rows,
    Scratch,
    Sums,
)
from quantboost.kernels.compiled import inline, step
from quantboost.kernels.lanes import WIDTH, clear, load, splat, store
from quantboost.kernels.team import block_bounds, count_blocks

FEATURES_PER_TASK = 20 * PER_PASS
_HALF_WIDTH = WIDTH // 2
# Fine bins: some spread over all of z, and some over the neighbourhood of the grid's choice.
_GLOBAL_BINS, _LOCAL_BINS = 112, 48
_WARP = 2.0


@inline
def _pack(codes: np.ndarray, features: np.ndarray, first: int, words: np.ndarray) -> None:
    """Several features' bins in one word, which a row then reads with one load."""
    last = len(features) - 1
    a, b = codes[features[0], first:], codes[features[min(1, last)], first:]
    c, d = codes[features[min(2, last)], first:], codes[features[min(3, last)], first:]
    e, f = codes[features[min(4, last)], first:], codes[features[last], first:]
    for i in range(len(words)):
        word = np.int32(0)
        for code in (f[i], e[i], d[i], c[i], b[i], a[i]):
            word = np.int32(word << CODE_BITS | np.int32(code))
        words[i] = word


@step
def _sum_pass(
    rows: Rows,
    level: int,
    first: int,
    stop: int,
    words: np.ndarray,
    multipliers: np.ndarray,
    histograms: np.ndarray,
    slot: int,
    fields: int,
) -> None:
    """Only the planes with the newest gate are new; the others carry over from the level above."""
    h, g, s = rows.hessian[first:stop], rows.gradient[first:], rows.gates[max(level - 1, 0), first:]
    s0, s1 = rows.gates[0, first:], rows.gates[min(1, len(rows.gates) - 1), first:]
    if level < 2:
        add_coarse(h, g, s0, s1, words, histograms[0, slot:], _HALF_WIDTH, fields)
    elif level == 2:
        add_coarse(h, g, s0, s1, words, histograms[0, slot:], WIDTH, fields)
    known = count_planes(level) // 3
    for plane in range(known):
        once, twice = histograms[known + plane, slot:], histograms[2 * known + plane, slot:]
        add_coarse_pair(h, g, s0, s1, multipliers[plane], s, words, once, twice, fields)


@step
def sum_coarse(
    rows: Rows,
    codes: np.ndarray,
    searched: np.ndarray,
    level: int,
    task: int,
    sums: Sums,
    multipliers: np.ndarray,
    words: np.ndarray,
) -> None:
    """A feature's histogram goes to its slot, which is its position in `searched`."""
    first_slot, stop_slot = block_bounds(task // len(sums.coarse), FEATURES_PER_TASK, len(searched))
    start, end = block_bounds(task % len(sums.coarse), rows.chunk, len(rows.gradient))
    histograms, planes = sums.coarse[task % len(sums.coarse)], count_planes(level)
    for plane in range(planes // 3, planes):
        clear(histograms[plane, first_slot : stop_slot + stop_slot % 2])
    for first in range(start, end, BLOCK):
        stop = first + count_blocks(min(BLOCK, end - first), sums.thinning[level])
        fill_multipliers(rows.gates, level - 1, first, stop - first, multipliers)
        for slot in range(first_slot, stop_slot, PER_PASS):
            _pack(
                codes,
                searched[slot : min(slot + PER_PASS, stop_slot)],
                first,
                words[: stop - first],
            )
            # A constant number of features lets the compiler unroll their loop.
            if stop_slot - slot > 4:
                _sum_pass(rows, level, first, stop, words, multipliers, histograms, slot, 6)
            elif stop_slot - slot > 2:
                _sum_pass(rows, level, first, stop, words, multipliers, histograms, slot, 4)
            else:
                _sum_pass(rows, level, first, stop, words, multipliers, histograms, slot, 2)


@step
def collect_coarse(sums: Sums, slot: int, centres: np.ndarray, level: int, bench: Bench) -> int:
    coarse, planes, n_bins = sums.coarse, count_planes(level), 0
    scale = splat(sums.thinning[level], WIDTH)
    for b in range(COARSE_BINS):
        for plane in range(planes):
            total = splat(0, WIDTH)
            for chunk in range(len(coarse)):
                total = total + load(coarse[chunk, plane, slot], b * WIDTH, WIDTH)
            store(bench.histogram, (n_bins * planes + plane) * WIDTH, total * scale)
        if bench.histogram[n_bins * planes * WIDTH] > 0:
            bench.centres[n_bins] = centres[b] if b < COARSE_BINS - 1 else np.nan
            n_bins += 1
    fill_totals(bench, n_bins, level)
    return n_bins


@inline
def zoom_window(features: Features, feature: int, choices: np.ndarray) -> tuple[float, float]:
    """The range of z that gets extra fine bins."""
    if choices[HARD, SCORE] == -np.inf:
        return choices[SMOOTH, CHOSEN_MU] - 0.3, choices[SMOOTH, CHOSEN_MU] + 0.3
    centres, above = features.centres[feature], 1
    while above < COARSE_BINS - 2 and centres[above] < choices[HARD, CHOSEN_MU]:
        above += 1
    return centres[max(above - 2, 0)], centres[min(above + 1, COARSE_BINS - 2)]


@step
def sum_fine(
    rows: Rows,
    features: Features,
    feature: int,
    choices: np.ndarray,
    level: int,
    start: int,
    end: int,
    scratch: Scratch,
    seat: int,
    out: np.ndarray,
) -> None:
    real, planes = np.float32, count_planes(level)
    clear(out[: FINE_BINS * planes * WIDTH])
    low, high = zoom_window(features, feature, choices)
    origin, zoom = real(low), real(_LOCAL_BINS / max(high - low, 1e-6))
    median, inverse = features.median[feature], real(1) / features.scale[feature]
    multipliers, codes = scratch.multipliers[seat], scratch.codes[seat]
    for first in range(start, end, BLOCK):
        stop = min(first + BLOCK, end)
        z = scratch.z[seat, : stop - first]
        gather(rows.values[feature], rows.numbers[first:stop], z)
        if features.kind[feature] == CATEGORICAL:
            for i in range(len(z)):
                codes[i] = np.int32(z[i]) if z[i] == z[i] else FINE_BINS - 1
        else:
            for i in range(len(z)):
                x = z[i]
                value = (x - median) * inverse
                value = value if value < real(Z_LIMIT) else real(Z_LIMIT)
                value = value if value > real(-Z_LIMIT) else real(-Z_LIMIT)
                wide = (value / (abs(value) + real(_WARP)) + real(1)) * real(_GLOBAL_BINS / 2)
                near = (value - origin) * zoom
                near = near if near > real(0) else real(0)
                near = near if near < real(_LOCAL_BINS) else real(_LOCAL_BINS)
                z[i] = value
                codes[i] = (
                    np.int32(np.int32(wide) + np.int32(near)) if x == x else np.int32(FINE_BINS - 1)
                )
        fill_multipliers(rows.gates, level, first, stop - first, multipliers)
        s0, s1 = rows.gates[0, first:], rows.gates[min(1, len(rows.gates) - 1), first:]
        h, g, bins = rows.hessian[first:], rows.gradient[first:], codes[: len(z)]
        if planes == 1:
            add_fine(h, g, s0, s1, multipliers, z, bins, 1, out)
        elif planes == 3:
            add_fine(h, g, s0, s1, multipliers, z, bins, 3, out)
        else:
            add_fine(h, g, s0, s1, multipliers, z, bins, planes, out)


@step
def collect_fine(parts: np.ndarray, level: int, bench: Bench, bin_of: np.ndarray) -> int:
    """Add up the chunks' occupied bins. `parts` may be the bench's own histogram."""
    stride, n_bins = count_planes(level) * WIDTH, 0
    for b in range(FINE_BINS):
        for offset in range(0, stride, WIDTH):
            total = splat(0, WIDTH)
            for chunk in range(len(parts)):
                total = total + load(parts[chunk], b * stride + offset, WIDTH)
            store(bench.histogram, n_bins * stride + offset, total)
        cell = bench.histogram[n_bins * stride :]
        if cell[0] > 0:
            bench.centres[n_bins] = cell[CENTRE_LANE] / cell[0] if b < FINE_BINS - 1 else np.nan
            bin_of[n_bins] = b
            n_bins += 1
    fill_totals(bench, n_bins, level)
    return n_bins


@step
def sum_totals(rows: Rows, chunk: int, multipliers: np.ndarray, totals: np.ndarray) -> None:
    clear(totals)
    start, end = block_bounds(chunk, rows.chunk, len(rows.gradient))
    last = len(rows.gates) - 1
    for first in range(start, end, SMALL_BLOCK):
        stop = min(first + SMALL_BLOCK, end)
        fill_multipliers(rows.gates[min(2, last) :], last - 1, first, stop - first, multipliers)
        s0, s1 = rows.gates[0, first:], rows.gates[min(1, last), first:]
        s2, s3 = rows.gates[min(2, last), first:], rows.gates[min(3, last), first:]
        h, g = rows.hessian[first:stop], rows.gradient[first:stop]
        for outer in range(len(totals) // 9):
            add_totals(h, g, s0, s1, s2, s3, multipliers[outer], totals[9 * outer :])
