"""Growing one smooth tree: the kernel that a team of threads runs together."""

import numpy as np

from quantboost.boosting.binning import gather
from quantboost.boosting.smooth.candidates import Bench
from quantboost.boosting.smooth.evidence import Evidence, locate_steps, weigh_level
from quantboost.boosting.smooth.gates import (
    HARD_SLOPE,
    LOCATION,
    MISSING,
    SLOPE,
    add_polynomial,
    apply_gate,
    squash,
)
from quantboost.boosting.smooth.histograms import (
    FEATURES_PER_TASK,
    collect_coarse,
    collect_fine,
    sum_coarse,
    sum_fine,
    sum_totals,
    zoom_window,
)
from quantboost.boosting.smooth.leaves import fit_leaves
from quantboost.boosting.smooth.moments import FINE_BINS, count_planes
from quantboost.boosting.smooth.scaling import CATEGORICAL, Features
from quantboost.boosting.smooth.search import (
    CHOSEN_FIT,
    CHOSEN_MU,
    CHOSEN_SHARE,
    CHOSEN_TAU,
    SCORE,
    Rules,
    explained_without_gate,
    has_missing,
    refine_share,
    refine_smooth,
    score_categories,
    search_grid,
    search_thresholds,
)
from quantboost.boosting.smooth.workspace import (
    BLOCK,
    HARD,
    SMALL_BLOCK,
    SMOOTH,
    Rows,
    Scratch,
    Sums,
    Tree,
)
from quantboost.kernels.compiled import kernel, step
from quantboost.kernels.lanes import WIDTH
from quantboost.kernels.team import Seat, block_bounds, count_blocks, tasks

_HOPELESS_GAP, _HOPELESS_SHARE = 5.0, 0.1


@step
def _search_categories(
    bench: Bench, n_bins: int, level: int, rules: Rules, cost: float, choice: np.ndarray
) -> None:
    choice[CHOSEN_MU], choice[CHOSEN_TAU], choice[CHOSEN_SHARE] = 0.0, 1.0, 0.0
    refine_smooth(
        bench, n_bins, level, rules, cost + score_categories(bench, n_bins, level, rules), choice
    )


@step
def _score_feature(
    rows: Rows,
    features: Features,
    feature: int,
    slot: int,
    level: int,
    rules: Rules,
    sums: Sums,
    scratch: Scratch,
    seat: int,
    bench: Bench,
) -> None:
    """Phase one."""
    choices, costs, kind = sums.choices[feature], sums.costs[feature], features.kind[feature]
    choices[SMOOTH, SCORE] = choices[HARD, SCORE] = -np.inf
    if kind == CATEGORICAL:
        n_rows = len(rows.gradient)
        sum_fine(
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
        n_bins = collect_fine(scratch.histogram[seat : seat + 1], level, bench, scratch.codes[seat])
        _search_categories(bench, n_bins, level, rules, costs[SMOOTH], choices[SMOOTH])
        return
    n_bins = collect_coarse(sums, slot, features.centres[feature], level, bench)
    if n_bins < 2:
        return
    if costs[SMOOTH] < np.inf:
        search_grid(
            bench, n_bins, level, rules, costs[SMOOTH], features.grid[feature], choices[SMOOTH]
        )
    if costs[HARD] < np.inf:
        search_thresholds(bench, n_bins, level, rules, costs[HARD], -np.inf, np.inf, choices[HARD])


@step
def _best_feature(choices: np.ndarray, searched: np.ndarray) -> int:
    best, top = -1, -np.inf
    for feature in searched:
        score = max(choices[feature, SMOOTH, SCORE], choices[feature, HARD, SCORE])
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
    choices, costs, kind = sums.choices[feature], sums.costs[feature], features.kind[feature]
    smooth, hard = choices[SMOOTH], choices[HARD]
    on_grid = smooth[SCORE]
    n_bins = collect_fine(sums.fine, level, bench, bin_of)
    low, high = zoom_window(features, feature, choices)
    if kind == CATEGORICAL:
        _search_categories(bench, n_bins, level, rules, costs[SMOOTH], smooth)
    elif smooth[SCORE] > -np.inf:
        refine_smooth(bench, n_bins, level, rules, costs[SMOOTH], smooth)
    # Refining cannot make up for a hard gate that is far behind on the grid.
    if hard[SCORE] > -np.inf and hard[SCORE] > on_grid - _HOPELESS_GAP - _HOPELESS_SHARE * abs(
        on_grid
    ):
        hard[SCORE] = -np.inf
        search_thresholds(bench, n_bins, level, rules, costs[HARD], low, high, hard)
        refine_share(bench, n_bins, level, rules, costs[HARD], hard)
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


@kernel
def grow_tree(
    seat: Seat,
    rows: Rows,
    features: Features,
    rules: Rules,
    sums: Sums,
    scratch: Scratch,
    evidence: Evidence,
    n_searched: tuple[int, int],
    tree: Tree,
) -> None:
    """Choose every level's gate, then fit the leaves on the exact gates of the unbinned values."""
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
        searched = sums.searched[min(level, 1), : n_searched[min(level, 1)]]
        for task in tasks(seat, n_chunks * count_blocks(len(searched), FEATURES_PER_TASK)):
            sum_coarse(
                rows,
                features.codes,
                searched,
                level,
                task,
                sums,
                scratch.multipliers[me],
                scratch.codes[me],
            )
        for slot in tasks(seat, len(searched)):
            _score_feature(
                rows, features, searched[slot], slot, level, rules, sums, scratch, me, bench
            )
        for chunk in tasks(seat, n_chunks):
            feature = _best_feature(sums.choices, searched)
            if feature >= 0:
                start, end = block_bounds(chunk, rows.chunk, len(rows.gradient))
                sum_fine(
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
            feature = _best_feature(sums.choices, searched)
            if feature >= 0:
                _settle_gate(features, feature, level, rules, sums, bench, scratch.codes[me], tree)
                if rules.adaptive:
                    weigh_level(
                        evidence,
                        sums,
                        searched,
                        rules,
                        tree,
                        level,
                        explained_without_gate(bench, level, rules),
                    )
        for chunk in tasks(seat, count_blocks(len(rows.numbers), rows.chunk)):
            feature = tree.features[level]
            table = tree.tables[level, : FINE_BINS * (features.kind[feature] == CATEGORICAL)]
            start, end = block_bounds(chunk, rows.chunk, len(rows.numbers))
            for first in range(start, end, BLOCK):
                s = rows.gates[level, first : min(first + BLOCK, end)]
                gather(rows.values[feature], rows.numbers[first : first + len(s)], s)
                apply_gate(s, tree.gates[level], table, rules.logistic)
    for chunk in tasks(seat, n_chunks):
        sum_totals(rows, chunk, scratch.multipliers[me], sums.totals[chunk])
    for _ in tasks(seat, 1):
        has_step = False
        for feature in tree.features:
            has_step |= evidence.sharpness[feature] > 0
        evidence.explained[0] = fit_leaves(
            sums.totals, rules, has_step or rules.faint, sums.system, tree.coefficients
        )
        if has_step:
            locate_steps(evidence, rows, features, rules, scratch, me, tree)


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
