"""Growing one smooth tree: the kernel that a team of threads runs together."""

from typing import NamedTuple

import numpy as np

from quantboost.boosting.lanes import WIDTH, clear, load, splat, store
from quantboost.boosting.smooth.candidates import Bench, fill_totals
from quantboost.boosting.smooth.gates import (
    HARD_SLOPE,
    LOCATION,
    MISSING,
    SLOPE,
    add_polynomial,
    apply_gate,
    gather,
    squash,
)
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
from quantboost.boosting.smooth.scaling import (
    CATEGORICAL,
    CONSTANT,
    CONTINUOUS,
    Z_LIMIT,
    Features,
)
from quantboost.boosting.smooth.search import (
    CHOSEN_FIT,
    CHOSEN_MU,
    CHOSEN_SHARE,
    CHOSEN_TAU,
    SCORE,
    Rules,
    has_missing,
    refine_share,
    refine_smooth,
    score_categories,
    search_grid,
    search_thresholds,
)
from quantboost.boosting.team import Seat, block_bounds, count_blocks, tasks
from quantboost.compiled import inline, kernel, step

BLOCK = 4096
SMALL_BLOCK = 512
_WORDS_PER_TASK = 20
_SMOOTH, _HARD = 0, 1
# Fine bins: some spread over all of z, and some over the neighbourhood of the grid's choice.
_GLOBAL_BINS, _LOCAL_BINS = 112, 48
_WARP = 2.0


class Rows(NamedTuple):
    values: np.ndarray  # (features, all rows), shared by the folds
    numbers: np.ndarray  # the fold's rows in `values`, training rows first
    gradient: np.ndarray
    hessian: np.ndarray
    gates: np.ndarray  # (depth, the fold's rows): this tree's s
    chunk: int  # rows to a task. It depends on the data alone, and so does the order of every sum.


class Sums(NamedTuple):
    """Each chunk's sums, and what phase one makes of them."""

    coarse: np.ndarray  # (chunks, planes, features, bins, lanes)
    fine: np.ndarray  # (chunks, bins × planes × lanes)
    totals: np.ndarray  # (chunks, planes, lanes)
    choices: np.ndarray  # (features, smooth and hard, choice)


class Scratch(NamedTuple):
    """Working memory, with one entry per thread on each first axis."""

    multipliers: np.ndarray
    z: np.ndarray
    codes: np.ndarray
    histogram: np.ndarray
    centres: np.ndarray
    lanes: np.ndarray
    gates: np.ndarray
    sums: np.ndarray
    factor: np.ndarray


class Tree(NamedTuple):
    features: np.ndarray  # by level
    gates: np.ndarray
    tables: np.ndarray
    fits: np.ndarray  # the sum of squared fit down to each level


@step
def _add_coarse(
    rows: Rows, codes: np.ndarray, level: int, task: int, sums: Sums, scratch: Scratch, seat: int
) -> None:
    """Only the planes with the newest gate are new; the others carry over from the level above."""
    first_word, stop_word = block_bounds(task // len(sums.coarse), _WORDS_PER_TASK, len(codes))
    histograms = sums.coarse[task % len(sums.coarse)]
    planes = count_planes(level)
    for plane in range(planes // 3, planes):
        clear(histograms[plane, first_word * PER_WORD : stop_word * PER_WORD])
    start, end = block_bounds(task % len(sums.coarse), rows.chunk, len(rows.gradient))
    multipliers = scratch.multipliers[seat]
    for first in range(start, end, BLOCK):
        stop = min(first + BLOCK, end)
        h, g = rows.hessian[first:stop], rows.gradient[first:stop]
        s0, s1 = rows.gates[0, first:stop], rows.gates[min(1, len(rows.gates) - 1), first:stop]
        fill_multipliers(rows.gates, level, first, stop - first, multipliers)
        for word in range(first_word, stop_word):
            for plane in range(planes // 3, planes):
                words, out = codes[word, first:stop], histograms[plane, word * PER_WORD :]
                if level < 2:
                    add_coarse(h, g, s0, s1, multipliers[plane], words, out, 8)
                else:
                    add_coarse(h, g, s0, s1, multipliers[plane], words, out, WIDTH)


@step
def _collect_coarse(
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
def _window(features: Features, feature: int, choices: np.ndarray) -> tuple[float, float]:
    """The range of z that gets extra fine bins."""
    if choices[_HARD, SCORE] == -np.inf:
        return choices[_SMOOTH, CHOSEN_MU] - 0.3, choices[_SMOOTH, CHOSEN_MU] + 0.3
    centres, above = features.centres[feature], 1
    while above < COARSE_BINS - 2 and centres[above] < choices[_HARD, CHOSEN_MU]:
        above += 1
    return centres[max(above - 2, 0)], centres[min(above + 1, COARSE_BINS - 2)]


@step
def _add_fine(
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
    low, high = _window(features, feature, choices)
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
def _collect_fine(parts: np.ndarray, level: int, bench: Bench, bin_of: np.ndarray) -> int:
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
def _search_categories(
    bench: Bench, n_bins: int, level: int, rules: Rules, choice: np.ndarray
) -> None:
    choice[CHOSEN_MU], choice[CHOSEN_TAU], choice[CHOSEN_SHARE] = 0.0, 1.0, 0.0
    refine_smooth(
        bench, n_bins, level, rules, score_categories(bench, n_bins, level, rules), choice
    )


@step
def _score_feature(
    rows: Rows,
    features: Features,
    feature: int,
    level: int,
    rules: Rules,
    sums: Sums,
    scratch: Scratch,
    seat: int,
    bench: Bench,
) -> None:
    """Phase one."""
    choices, kind = sums.choices[feature], features.kind[feature]
    if kind == CATEGORICAL:
        n_rows = len(rows.gradient)
        _add_fine(
            rows,
            features,
            feature,
            choices,
            level,
            np.intp(0),
            n_rows,
            scratch,
            seat,
            bench.histogram,
        )
        n_bins = _collect_fine(
            scratch.histogram[seat : seat + 1], level, bench, scratch.codes[seat]
        )
        _search_categories(bench, n_bins, level, rules, choices[_SMOOTH])
        return
    n_bins = _collect_coarse(sums.coarse, feature, features.centres[feature], level, bench)
    if n_bins < 2:
        return
    if kind == CONTINUOUS and rules.smooth_cost < np.inf:
        search_grid(bench, n_bins, level, rules, features.grid[feature], choices[_SMOOTH])
    cost = rules.hard_cost if kind == CONTINUOUS else 0.0
    if cost < np.inf:
        search_thresholds(bench, n_bins, level, rules, cost, -np.inf, np.inf, choices[_HARD])


@step
def _best_feature(choices: np.ndarray) -> int:
    best, top = -1, -np.inf
    for feature in range(len(choices)):
        score = max(choices[feature, _SMOOTH, SCORE], choices[feature, _HARD, SCORE])
        if score > top:
            best, top = feature, score
    return best


@step
def _settle_gate(
    features: Features,
    feature: int,
    level: int,
    rules: Rules,
    sums: Sums,
    bench: Bench,
    bin_of: np.ndarray,
    tree: Tree,
) -> None:
    """Phase two, for the feature that won phase one."""
    choices, kind = sums.choices[feature], features.kind[feature]
    smooth, hard = choices[_SMOOTH], choices[_HARD]
    n_bins = _collect_fine(sums.fine, level, bench, bin_of)
    low, high = _window(features, feature, choices)
    if kind == CATEGORICAL:
        _search_categories(bench, n_bins, level, rules, smooth)
    elif smooth[SCORE] > -np.inf:
        refine_smooth(bench, n_bins, level, rules, rules.smooth_cost, smooth)
    if hard[SCORE] > -np.inf:
        cost = rules.hard_cost if kind == CONTINUOUS else 0.0
        hard[SCORE] = -np.inf
        search_thresholds(bench, n_bins, level, rules, cost, low, high, hard)
        refine_share(bench, n_bins, level, rules, cost, hard)
    is_hard = hard[SCORE] >= smooth[SCORE]
    choice = hard if is_hard else smooth
    mu, half_tau, scale = choice[CHOSEN_MU], choice[CHOSEN_TAU] / 2, features.scale[feature]
    gate, table = tree.gates[level], tree.tables[level]
    gate[LOCATION] = np.float32(min(features.median[feature] + mu * scale, 2e37))
    gate[SLOPE] = np.float32(HARD_SLOPE if is_hard else half_tau / scale)
    tree.features[level], tree.fits[level] = feature, choice[CHOSEN_FIT]

    missing, stride, mean = has_missing(bench, n_bins), count_planes(level) * WIDTH, 0.0
    for b in range(len(table)):
        table[b] = squash(-half_tau * mu, rules.logistic)
    for b in range(n_bins - missing):
        table[bin_of[b]] = squash(half_tau * (bench.centres[b] - mu), rules.logistic)
        mean += table[bin_of[b]] * bench.histogram[b * stride] / bench.sums[0, 0]
    # Where training saw no missing value, one is sent the way of the average row.
    gate[MISSING] = np.float32(choice[CHOSEN_SHARE] if missing else mean)


@step
def _add_totals(rows: Rows, chunk: int, multipliers: np.ndarray, totals: np.ndarray) -> None:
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


@kernel
def grow_gates(
    seat: Seat,
    rows: Rows,
    features: Features,
    allowed: np.ndarray,
    rules: Rules,
    sums: Sums,
    scratch: Scratch,
    tree: Tree,
) -> None:
    """Choose every level's gate, then sum the moments of the exact gates into `sums.totals`."""
    me, n_chunks = seat.number, len(sums.coarse)
    bench = Bench(
        scratch.histogram[me],
        scratch.centres[me],
        scratch.lanes[me],
        scratch.gates[me],
        scratch.sums[me],
        scratch.factor[me],
    )
    for level in range(len(rows.gates)):
        n_tasks = n_chunks * count_blocks(len(features.codes), _WORDS_PER_TASK)
        for task in tasks(seat, n_tasks):
            _add_coarse(rows, features.codes, level, task, sums, scratch, me)
        for feature in tasks(seat, len(allowed)):
            sums.choices[feature, _SMOOTH, SCORE] = sums.choices[feature, _HARD, SCORE] = -np.inf
            if allowed[feature] and features.kind[feature] != CONSTANT:
                _score_feature(rows, features, feature, level, rules, sums, scratch, me, bench)
        for chunk in tasks(seat, n_chunks):
            feature = _best_feature(sums.choices)
            if feature >= 0:
                start, end = block_bounds(chunk, rows.chunk, len(rows.gradient))
                _add_fine(
                    rows,
                    features,
                    feature,
                    sums.choices[feature],
                    level,
                    start,
                    end,
                    scratch,
                    me,
                    sums.fine[chunk],
                )
        for _ in tasks(seat, 1):
            # With no usable feature the gate stays zero, which adds nothing to the tree.
            feature = _best_feature(sums.choices)
            if feature >= 0:
                _settle_gate(features, feature, level, rules, sums, bench, scratch.codes[me], tree)
        for chunk in tasks(seat, count_blocks(len(rows.numbers), rows.chunk)):
            feature = tree.features[level]
            table = tree.tables[level, : FINE_BINS * (features.kind[feature] == CATEGORICAL)]
            start, end = block_bounds(chunk, rows.chunk, len(rows.numbers))
            for first in range(start, end, BLOCK):
                s = rows.gates[level, first : min(first + BLOCK, end)]
                gather(rows.values[feature], rows.numbers[first : first + len(s)], s)
                apply_gate(s, tree.gates[level], table, rules.logistic)
    for chunk in tasks(seat, n_chunks):
        _add_totals(rows, chunk, scratch.multipliers[me], sums.totals[chunk])


@kernel
def add_newest(
    seat: Seat,
    gates: np.ndarray,
    coefficients: np.ndarray,
    weight: float,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the output of the tree whose gates are still at hand."""
    for task in tasks(seat, count_blocks(len(scores), 2 * BLOCK)):
        start, end = block_bounds(task, 2 * BLOCK, len(scores))
        for first in range(start, end, SMALL_BLOCK):
            out = scores[first : min(first + SMALL_BLOCK, end)]
            add_polynomial(gates, first, coefficients, weight, scratch[seat.number], out)
