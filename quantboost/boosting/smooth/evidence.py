"""What `gates="auto"` learns from one tree to the next: which features matter, and which step.

Boosting fits the same structure many times over, on ever fainter residuals. The first trees see it
clearly, so what they found sets the prior costs of the later trees' gates.
"""

import math
from typing import NamedTuple

import numpy as np

from quantboost.boosting.binning import gather
from quantboost.boosting.smooth.gates import HARD_SLOPE, LOCATION, SLOPE, apply_gate
from quantboost.boosting.smooth.moments import COARSE_BINS
from quantboost.boosting.smooth.scaling import CONSTANT, CONTINUOUS, TWO_VALUED, Features
from quantboost.boosting.smooth.search import CHOSEN_EXPLAINED, SCORE, Rules
from quantboost.boosting.smooth.workspace import BLOCK, HARD, SMOOTH, Rows, Scratch, Sums, Tree
from quantboost.kernels.compiled import kernel, step

GATE_MODES = ("auto", "smooth", "sharp")
_AUTO, _SMOOTH_ONLY, _SHARP_ONLY = range(3)

# All in units of log posterior.
_HARD_EDGE_ON_NOISE = 3.0  # a free threshold fits noise better than a smooth gate, by about this
_MOST_PER_LEVEL = 5.0
_GREATEST_HARD_COST = 22.0  # above `sharp_cost`
_NOISE_GAIN, _CLEAR_GAIN = 6.0, 11.0  # beyond the level's degrees of freedom
_IRRELEVANCE_COST = 3.0
_POOLING = 0.3  # how much one feature's evidence says about the others

_ROUNDING = 1e-4  # of float32 sums, which in a large sample would pass for evidence
_OVERWHELMING_GAIN = 60.0
_MOST_THINNING = 8
_REST_PERIOD, _LONG_REST_PERIOD = 3, 8
_STEP_BINS = 128
_LEAST_REACH = 0.08  # of a coarse bin, which covers the fine bins on either side


class Evidence(NamedTuple):
    sharpness: np.ndarray  # by feature: how much better hard gates have done than smooth ones
    relevance: np.ndarray  # by feature, 0 to 1: whether it has ever offered more than noise would
    proven: np.ndarray  # by feature, 0 or 1: whether it has won a level with a clear gain
    explained: np.ndarray  # one number: the newest tree's fall in squared error


@kernel
def set_costs(
    evidence: Evidence,
    kinds: np.ndarray,
    allowed: np.ndarray,
    mode: int,
    sharp_cost: float,
    number: int,
    costs: np.ndarray,
    searched: np.ndarray,
) -> tuple[int, int]:
    """Set the prior cost of each feature's gates in tree `number`.

    List the features that its root and its deeper levels consider, and return their counts.
    """
    at_root = deeper = 0
    pooled = strongest = proven = 0.0
    for feature in range(len(kinds)):
        pooled += _POOLING * evidence.sharpness[feature]
        strongest = max(strongest, evidence.relevance[feature] * allowed[feature])
        proven += evidence.proven[feature] * allowed[feature]
    pooled = min(max(pooled, -4.0), 8.0)
    # Until some gain survives the divisor, an interaction is hardly worth looking for.
    turns = _REST_PERIOD if strongest else _LONG_REST_PERIOD
    for feature in range(len(kinds)):
        kind, relevance = kinds[feature], evidence.relevance[feature]
        lean = sharp_cost - evidence.sharpness[feature] - pooled if kind == CONTINUOUS else 0.0
        doubt = _IRRELEVANCE_COST * (1 - relevance) * strongest
        costs[feature, SMOOTH] = doubt + min(max(-lean, 0.0), sharp_cost)
        costs[feature, HARD] = doubt + min(max(lean, 0.0), sharp_cost + _GREATEST_HARD_COST)
        if kind == TWO_VALUED or (kind == CONTINUOUS and mode == _SHARP_ONLY):
            costs[feature, SMOOTH], costs[feature, HARD] = np.inf, doubt
        elif kind != CONTINUOUS or mode == _SMOOTH_ONLY:
            costs[feature, HARD] = np.inf
        elif lean > sharp_cost + _GREATEST_HARD_COST and (number + feature) % _REST_PERIOD:
            costs[feature, HARD] = np.inf  # plainly smooth: look for a step only now and then
        if not allowed[feature] or kind == CONSTANT:
            continue
        searched[0, at_root] = feature
        at_root += 1
        # While others clearly matter, the unproven take turns at the levels below the root.
        if not proven or evidence.proven[feature] or (number + feature) % turns == 0:
            searched[1, deeper] = feature
            deeper += 1
    return at_root, deeper


@kernel
def set_thinning(fits: np.ndarray, precision: float, thinning: np.ndarray) -> None:
    """Where the last tree's gain was overwhelming, some rows will do to pick a feature."""
    for level in range(len(fits)):
        gain = (fits[level] - (fits[level - 1] if level else 0.0)) * precision
        thinning[level] = min(max(gain / _OVERWHELMING_GAIN, 1.0), _MOST_THINNING)
    for level in range(3, len(fits)):  # these levels share their sums, and so their rows
        thinning[2] = min(thinning[2], thinning[level])
    for level in range(3, len(fits)):
        thinning[level] = thinning[2]


@step
def weigh_level(
    evidence: Evidence,
    sums: Sums,
    searched: np.ndarray,
    rules: Rules,
    tree: Tree,
    level: int,
    parent: float,
) -> None:
    """Record what a level's search saw. `parent` is what the levels above it explain."""
    # Gains are judged against what this level has left to explain.
    unit = 2 * max(rules.squares - parent, 1e-3 * rules.squares) / rules.n_rows * rules.divisor
    for feature in searched:
        if sums.thinning[level] > 1 and feature != tree.features[level]:
            continue  # only the winner was scored on all the rows
        smooth = sums.choices[feature, SMOOTH, SCORE] + min(sums.costs[feature, SMOOTH], 1e9)
        hard = sums.choices[feature, HARD, SCORE] + min(sums.costs[feature, HARD], 1e9)
        before = parent * (1 + _ROUNDING)
        gain = (max(smooth, hard) / rules.precision - before) / unit - (1 << level)
        relevance = min((gain - _NOISE_GAIN) / (_CLEAR_GAIN - _NOISE_GAIN), 1.0)
        evidence.relevance[feature] = max(evidence.relevance[feature], relevance)
        # Proof only steers the search, so it leaves out the divisor, which in a wide panel is huge.
        explained = sums.choices[feature, SMOOTH if smooth > hard else HARD, CHOSEN_EXPLAINED]
        undivided = gain + (rules.divisor - 1) * (explained - before) / unit
        if feature == tree.features[level] and undivided >= _CLEAR_GAIN:
            evidence.proven[feature] = 1
        if feature == tree.features[level] and min(smooth, hard) > -np.inf:
            edge = (hard - smooth - _HARD_EDGE_ON_NOISE) / 2
            evidence.sharpness[feature] += min(max(edge, -_MOST_PER_LEVEL), _MOST_PER_LEVEL)


@step
def _loss_of_going_left(
    rows: Rows, row: int, level: int, beta: np.ndarray, terms: np.ndarray
) -> float:
    """How much more a row loses at s = -1 of one gate than at s = 1."""
    terms[0] = 1.0
    for other in range(len(rows.gates)):
        s = rows.gates[other, row] if other != level else np.float32(1)
        for a in range(1 << other):
            terms[a + (1 << other)] = terms[a] * s
    rest = jump = 0.0
    for a in range(len(beta)):
        if a >> level & 1:
            jump += beta[a] * terms[a]
        else:
            rest += beta[a] * terms[a]
    return 4 * jump * (rows.gradient[row] - rows.hessian[row] * rest)


@step
def _posterior_of_threshold(losses: np.ndarray, precision: float) -> tuple[float, float]:
    """The median and mean absolute deviation, in bins, of a step's position."""
    running = lowest = total = 0.0
    for b in range(len(losses)):
        running, losses[b] = running + losses[b], (running + losses[b] / 2) * precision
        lowest = min(lowest, losses[b]) if b else losses[b]
    for b in range(len(losses)):
        losses[b] = math.exp(lowest - losses[b])
        total += losses[b]
    median, below, deviation = 0, losses[0], 0.0
    while 2 * below < total and median + 1 < len(losses):
        median += 1
        below += losses[median]
    for b in range(len(losses)):
        deviation += abs(b - median) * losses[b] / total
    return median + 0.5, deviation


@step
def locate_steps(
    evidence: Evidence,
    rows: Rows,
    features: Features,
    rules: Rules,
    scratch: Scratch,
    seat: int,
    tree: Tree,
) -> None:
    """Place each step again, now that the deeper gates explain the rows around it.

    The gate is then blurred over the uncertainty that is left, as the posterior mean of a step is.
    """
    n = len(rows.gradient)
    losses, terms = scratch.gates[seat, :_STEP_BINS], scratch.centres[seat]
    for level in range(len(rows.gates)):
        feature, gate = tree.features[level], tree.gates[level]
        if gate[SLOPE] < np.float32(HARD_SLOPE) or evidence.sharpness[feature] <= 0:
            continue
        centres, scale, above = features.centres[feature], features.scale[feature], 1
        mu = (gate[LOCATION] - features.median[feature]) / scale
        while above < COARSE_BINS - 2 and centres[above] < mu:
            above += 1
        share = min(max(math.sqrt(1000 / n), _LEAST_REACH), 1.0)
        reach = (centres[above] - centres[above - 1]) * scale * share
        low, width, n_near = gate[LOCATION] - reach, 2 * reach / _STEP_BINS, 0
        for b in range(_STEP_BINS):
            losses[b] = 0
        for first in range(0, n, BLOCK):
            x = scratch.z[seat, : min(BLOCK, n - first)]
            gather(rows.values[feature], rows.numbers[first : first + len(x)], x)
            for i in range(len(x)):
                if abs(x[i] - gate[LOCATION]) < 0.9 * reach:
                    loss = _loss_of_going_left(rows, first + i, level, tree.coefficients, terms)
                    losses[min(int((x[i] - low) / width), _STEP_BINS - 1)] += loss
                    n_near += 1
        if n_near < 8:  # a gap between discrete values, where nothing is uncertain
            continue
        median, deviation = _posterior_of_threshold(losses, rules.precision)
        gate[LOCATION] = np.float32(low + median * width)
        gate[SLOPE] = np.float32(min(2 / (deviation * width + 1e-30), HARD_SLOPE))
        gather(rows.values[feature], rows.numbers, rows.gates[level])
        apply_gate(rows.gates[level], gate, tree.tables[level, :0], rules.logistic)
