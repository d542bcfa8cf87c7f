"""Choosing one level's gate for one feature: on a grid first, and then refined."""

import math
from typing import NamedTuple

import numpy as np

from quantboost.boosting.smooth.candidates import (
    EXPLAINED,
    FITTED,
    MU,
    SHARE,
    TAU,
    Bench,
    fit_candidates,
)
from quantboost.boosting.smooth.gates import HARD_SLOPE
from quantboost.boosting.smooth.moments import GRADIENT_LANE, SLOT, count_planes
from quantboost.kernels.compiled import inline, step
from quantboost.kernels.lanes import WIDTH

# A choice is a row of these numbers. SCORE is its log posterior, up to a constant.
SCORE, CHOSEN_MU, CHOSEN_TAU, CHOSEN_SHARE, CHOSEN_FIT, CHOSEN_EXPLAINED = range(6)
CHOICE_SIZE = 6

GRID_TAU = (1.0, 3.0, 9.0)
TAIL_MU = 2.5
_LEAST_TAU, _GREATEST_TAU = 0.4, 55.0
_MOST_REFINEMENTS = 8
_WORTH_MOVING = 0.05  # a smaller gain in log posterior means nothing, and may be rounding
_PEAKED = 2.0  # if a step to the side loses more, a finer step may still gain
_CATEGORY_PRIOR_ROWS = 10.0


class Rules(NamedTuple):
    """What candidates are judged by."""

    precision: float  # 1 / (2 σ² l)
    ridge_per_trace: float
    n_rows: float
    divisor: float
    squares: float  # the residuals' sum of squares
    mu_scale: float
    mu_dof: float
    log_tau_centre: float
    log_tau_scale: float
    tau_dof: float
    logistic: bool
    adaptive: bool  # gates="auto"
    faint: bool  # adaptive, and the first tree explained little


@inline
def _student_cost(t: float, dof: float) -> float:
    return (dof + 1) / 2 * math.log1p(t * t / dof)


@step
def _try_lanes(
    bench: Bench,
    n_bins: int,
    level: int,
    rules: Rules,
    cost: float,
    margin: float,
    choice: np.ndarray,
) -> int:
    """Put the best lane into `choice` if it wins by `margin`, and return that lane, or -1."""
    fit_candidates(bench, n_bins, level, rules.logistic, rules.ridge_per_trace)
    lanes, winner, to_beat = bench.lanes, -1, choice[SCORE] + margin
    for lane in range(WIDTH):
        score = lanes[EXPLAINED, lane] * rules.precision - cost
        if score > to_beat and n_bins - np.isnan(bench.centres[n_bins - 1]) > 2:
            score -= _student_cost(lanes[MU, lane] / rules.mu_scale, rules.mu_dof)
            if lanes[TAU, lane] <= _GREATEST_TAU:
                distance = math.log(lanes[TAU, lane]) - rules.log_tau_centre
                score -= _student_cost(distance / rules.log_tau_scale, rules.tau_dof)
        if score > to_beat:
            winner, to_beat = lane, score
    if winner >= 0:
        choice[SCORE], choice[CHOSEN_FIT] = to_beat, lanes[FITTED, winner]
        choice[CHOSEN_MU], choice[CHOSEN_TAU] = lanes[MU, winner], lanes[TAU, winner]
        choice[CHOSEN_SHARE], choice[CHOSEN_EXPLAINED] = (
            lanes[SHARE, winner],
            lanes[EXPLAINED, winner],
        )
    return winner


@inline
def _set_lane(bench: Bench, lane: int, mu: float, tau: float, share: float) -> None:
    bench.lanes[MU, lane], bench.lanes[TAU, lane], bench.lanes[SHARE, lane] = mu, tau, share


@inline
def has_missing(bench: Bench, n_bins: int) -> bool:
    return np.isnan(bench.centres[n_bins - 1])


@step
def explained_without_gate(bench: Bench, level: int, rules: Rules) -> float:
    for lane in range(WIDTH):
        _set_lane(bench, lane, 0.0, 0.0, 0.0)
    fit_candidates(bench, np.intp(1), level, rules.logistic, rules.ridge_per_trace)
    return bench.lanes[EXPLAINED, 0]


@step
def search_grid(
    bench: Bench,
    n_bins: int,
    level: int,
    rules: Rules,
    cost: float,
    grid_mu: np.ndarray,
    choice: np.ndarray,
) -> None:
    """Phase one for smooth gates."""
    sides = 1 if has_missing(bench, n_bins) else 0
    count = len(grid_mu) * len(GRID_TAU)
    for share in range(-sides, sides + 1):
        for first in range(0, count, WIDTH):
            for lane in range(WIDTH):
                position, tau = divmod(first + lane, len(GRID_TAU))
                if position < len(grid_mu):
                    _set_lane(bench, lane, grid_mu[position], GRID_TAU[tau], share)
                else:  # the two lanes left over look at the tails, which the quantiles miss
                    _set_lane(bench, lane, TAIL_MU if lane % 2 else -TAIL_MU, GRID_TAU[1], share)
            _try_lanes(bench, n_bins, level, rules, cost, 0.0, choice)


@step
def search_thresholds(
    bench: Bench,
    n_bins: int,
    level: int,
    rules: Rules,
    cost: float,
    low: float,
    high: float,
    choice: np.ndarray,
) -> None:
    """Hard gates between neighbouring bins whose centres lie from `low` to `high`."""
    centres, missing = bench.centres, has_missing(bench, n_bins)
    present = n_bins - missing
    first, last = 0, present - 1
    while first + 1 < present and centres[first + 1] <= low:
        first += 1
    while last > first + 1 and centres[last - 1] >= high:
        last -= 1
    last += missing and last == present - 1  # past every value: a gate on being missing alone
    while last > first:
        stride = -((first - last) // WIDTH)
        best = -1
        for share in range(-missing, missing + 1, 2):
            for lane in range(WIDTH):
                below = min(first + stride // 2 + lane * stride, last - 1)
                mu = (
                    (centres[below] + centres[below + 1]) / 2 if below + 1 < present else HARD_SLOPE
                )
                _set_lane(bench, lane, mu, HARD_SLOPE, share)
            best = max(_try_lanes(bench, n_bins, level, rules, cost, 0.0, choice), best)
        if stride == 1 or best < 0:
            break
        while first + 1 < present and centres[first + 1] < choice[CHOSEN_MU]:
            first += 1
        first, last = max(first - stride + 1, 0), min(first + stride, last)


@step
def refine_share(
    bench: Bench, n_bins: int, level: int, rules: Rules, cost: float, choice: np.ndarray
) -> None:
    if has_missing(bench, n_bins):
        for lane in range(WIDTH):
            share = min(lane / 7 - 1, 1.0)
            _set_lane(bench, lane, choice[CHOSEN_MU], choice[CHOSEN_TAU], share)
        _try_lanes(bench, n_bins, level, rules, cost, _WORTH_MOVING, choice)


@step
def refine_smooth(
    bench: Bench, n_bins: int, level: int, rules: Rules, cost: float, choice: np.ndarray
) -> None:
    """Phase two: a 5 × 3 pattern of μ and ln τ that follows the best point and closes in on it."""
    choice[SCORE] = -np.inf  # it was scored on other bins
    mu_step, tau_step = 0.15 + 0.6 / choice[CHOSEN_TAU], 0.8
    for attempt in range(_MOST_REFINEMENTS):
        for row in range(3):
            tau = choice[CHOSEN_TAU] * math.exp((row - 1) * tau_step)
            tau = min(max(tau, _LEAST_TAU), _GREATEST_TAU)
            for lane in range(5 * row, 5 * row + 6):
                mu = choice[CHOSEN_MU] + (min(lane - 5 * row, 4) - 2) * mu_step
                _set_lane(bench, lane, mu, tau, choice[CHOSEN_SHARE])
        lane = _try_lanes(bench, n_bins, level, rules, cost, _WORTH_MOVING, choice)
        if attempt == 0 or lane < 0:
            refine_share(bench, n_bins, level, rules, cost, choice)
        if lane < 0:
            neighbour = min(bench.lanes[EXPLAINED, 6], bench.lanes[EXPLAINED, 8])
            if (choice[CHOSEN_EXPLAINED] - neighbour) * rules.precision < _PEAKED:
                break
            lane = 7  # the centre
        mu_step *= 1.0 if lane % 5 in (0, 4) else 0.4 if lane // 5 == 1 else 0.6
        tau_step *= 0.4 if lane // 5 == 1 else 0.8


@step
def score_categories(bench: Bench, n_bins: int, level: int, rules: Rules) -> float:
    """Set each category's centre to its shrunken mean residual, and return what that costs.

    The mean is taken along the basis column on which the categories differ most, so that a
    category can matter through an interaction alone.
    """
    stride = count_planes(level) * WIDTH
    present = n_bins - has_missing(bench, n_bins)
    cells, best, freedom = bench.histogram, -1.0, 0.0
    for column in range(1 << level):
        weight_slot, residual_slot = 2 * SLOT[column], SLOT[column] + GRADIENT_LANE
        total = max(bench.sums[weight_slot, 0], 1e-20)
        mean, prior = (
            bench.sums[residual_slot, 0] / total,
            _CATEGORY_PRIOR_ROWS * total / rules.n_rows,
        )
        means = bench.gates
        evidence = spread = degrees = 0.0
        for b in range(present):
            weight = cells[b * stride + weight_slot]
            means[b] = (cells[b * stride + residual_slot] - mean * weight) / (weight + prior)
            evidence += means[b] ** 2 * (weight + prior)
            spread += means[b] ** 2 * weight / total
            degrees += weight / (weight + prior)
        if evidence > best:
            best, freedom = evidence, max(degrees - 2, 0.0)
            for b in range(present):
                bench.centres[b] = means[b] / math.sqrt(spread + 1e-30)
    # The means were fitted to these residuals: charge noise's expected gain, plus its deviation.
    return freedom / 2 + math.sqrt(freedom)
