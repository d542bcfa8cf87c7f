"""Passes over the rows: coarse histograms of all features, a fine one of one, and plain totals."""

import numpy as np

from quantboost.boosting.lanes import WIDTH, clear, load, splat, store
from quantboost.boosting.smooth.candidates import Bench, fill_totals
from quantboost.boosting.smooth.gates import gather
from quantboost.boosting.smooth.moments import (
    CENTRE_LANE,
    COARSE_BINS,
    FINE_BINS,
    PER_WORD,
    add_coarse,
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
from quantboost.boosting.team import block_bounds
from quantboost.compiled import inline, step

WORDS_PER_TASK = 20
# Fine bins: some spread over all of z, and some over the neighbourhood of the grid's choice.
_GLOBAL_BINS, _LOCAL_BINS = 112, 48
_WARP = 2.0


@inline
def _is_wanted(levels: np.ndarray, word: int, level: int) -> bool:
    wanted = False
    for deepest in levels[word * PER_WORD : (word + 1) * PER_WORD]:
        wanted |= deepest > level
    return wanted


@step
def sum_coarse(
    rows: Rows, codes: np.ndarray, level: int, task: int, sums: Sums, scratch: Scratch, seat: int
) -> None:
    """Only the planes with the newest gate are new; the others carry over from the level above."""
    first_word, stop_word = block_bounds(task // len(sums.coarse), WORDS_PER_TASK, len(codes))
    histograms = sums.coarse[task % len(sums.coarse)]
    planes = count_planes(level)
    start, end = block_bounds(task % len(sums.coarse), rows.chunk, len(rows.gradient))
    multipliers = scratch.multipliers[seat]
    for first in range(start, end, BLOCK):
        stop = min(first + BLOCK, end)
        h, g = rows.hessian[first:stop], rows.gradient[first:stop]
        s0, s1 = rows.gates[0, first:stop], rows.gates[min(1, len(rows.gates) - 1), first:stop]
        fill_multipliers(rows.gates, level, first, stop - first, multipliers)
        for word in range(first_word, stop_word):
            if not _is_wanted(sums.levels, word, level):
                continue
            for plane in range(planes // 3, planes):
                words, out = codes[word, first:stop], histograms[plane, word * PER_WORD :]
                if first == start:
                    clear(out[:PER_WORD])
                if level < 2:
                    add_coarse(h, g, s0, s1, multipliers[plane], words, out, 8)
                else:
                    add_coarse(h, g, s0, s1, multipliers[plane], words, out, WIDTH)


@step
def collect_coarse(
    coarse: np.ndarray, feature: int, centres: np.ndarray, level: int, bench: Bench
) -> int:
    planes, n_bins = count_planes(level), 0
    for b in range(COARSE_BINS):
        for plane in range(planes):
            total = splat(0, WIDTH)
            for chunk in range(len(coarse)):
                total = total + load(coarse[chunk, plane, feature], b * WIDTH, WIDTH)
            store(bench.histogram, (n_bins * planes + plane) * WIDTH, total)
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
        add_fine(
            rows.hessian[first:],
            rows.gradient[first:],
            s0,
            s1,
            multipliers,
            z,
            codes[: len(z)],
            planes,
            out,
        )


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
