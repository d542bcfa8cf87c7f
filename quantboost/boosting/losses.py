"""Squared, Huber and logistic loss.

Boosting works on `scores`: the forecast minus its starting constant, in units of the target's
standard deviation, or in log odds. A gradient points downhill.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from quantboost.kernels.compiled import inline, kernel
from quantboost.kernels.team import Seat, Team, block_bounds, count_blocks, tasks

_BLOCK = 8192
_MAD_TO_SIGMA = 1.4826
_SCALE_SAMPLE = 4096
_LEAST_CURVATURE = 1e-6
# In Huber's deltas. Beyond it an outlier adds nothing to the noise, or to the standard error.
_FAR = 5
_HUBER_START_STEPS = 10
_LEAST_PROBABILITY = 1e-6
_LOGISTIC_WORK_PER_ROW = 8


class Loss(ABC):
    """What boosting needs to know of a loss. The defaults suit a forecast in the target's units.

    Subclasses are frozen dataclasses, because a search shares work between equal losses.
    """

    # Whether the loss itself fixes the noise, which otherwise the trees must estimate.
    known_noise: ClassVar[bool] = False

    @abstractmethod
    def start(self, target: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """The best constant raw forecast of a weighted `target`, and the unit of the scores."""

    @abstractmethod
    def derivatives(
        self,
        team: Team,
        target: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        start: float,
        gradient: np.ndarray,
        hessian: np.ndarray,
    ) -> float:
        """Fill the weighted derivatives, and return the weighted sum of squared Newton steps.

        Args:
            team: The threads to use.
            target: As `standardise` returned it. Rows beyond those of `gradient` are ignored.
            scores: The same rows' scores so far.
            weights: The training rows' weights.
            start: The starting constant.
            gradient: Filled, for each training row.
            hessian: Likewise.
        """

    @abstractmethod
    def moments(
        self, target: np.ndarray, scores: np.ndarray, weights: np.ndarray, start: float
    ) -> tuple[float, float]:
        """The weighted sums of the row losses and of their squares. See `derivatives`."""

    def standardise(self, target: np.ndarray, start: float, scale: float) -> np.ndarray:
        """The `target` as scores are compared with it, given the two results of `start`."""
        return ((target - start) / scale).astype(np.float32)

    def forecast(self, raw: np.ndarray) -> np.ndarray:
        """What a user is told, given `raw`, which is start + scale * scores."""
        return raw

    def forecast_slopes(self, slopes: np.ndarray, raw: Callable[[], np.ndarray]) -> np.ndarray:
        """The chain rule for `forecast`.

        Args:
            slopes: The raw forecast's derivatives, as (features, rows).
            raw: Computes the raw forecast, for a loss that needs it.
        """
        return slopes

    def mean(self, target: np.ndarray, raw: np.ndarray, start: float, scale: float) -> float:
        """The mean loss of `raw` forecasts of `target`, as validation measures it."""
        scores = ((raw - start) / scale).astype(np.float32)
        weights = np.ones(len(raw), np.float32)
        total, _ = self.moments(self.standardise(target, start, scale), scores, weights, start)
        return total * scale**2 / len(raw)


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """The squared error. It is Huber's loss with the bend infinitely far away."""

    def start(self, target: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        mean = float(np.average(target, weights=weights))
        spread = float(np.abs(target - mean).max()) or 1.0  # squares could overflow without it
        variance = np.average(np.square((target - mean) / spread), weights=weights)
        return mean, spread * math.sqrt(variance) or 1.0

    def derivatives(
        self,
        team: Team,
        target: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        start: float,
        gradient: np.ndarray,
        hessian: np.ndarray,
    ) -> float:
        return _fill_derivatives(team, target, scores, weights, gradient, hessian)

    def moments(
        self, target: np.ndarray, scores: np.ndarray, weights: np.ndarray, start: float
    ) -> tuple[float, float]:
        return _loss_moments(False, math.inf, start, target, scores, weights)


@dataclass(frozen=True)
class HuberLoss(Loss):
    """Squared for small errors and linear for large ones, so that outliers pull less.

    Args:
        delta: Where it bends, in robust standard deviations of the residuals.
    """

    delta: float

    def start(self, target: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        centre = float(np.median(target))
        scale = _robust_scale(target - centre)
        for _ in range(_HUBER_START_STEPS):
            pull = weights / np.maximum(np.abs(target - centre) / (self.delta * scale), 1)
            centre = float(np.average(target, weights=pull))
        return centre, scale

    def derivatives(
        self,
        team: Team,
        target: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        start: float,
        gradient: np.ndarray,
        hessian: np.ndarray,
    ) -> float:
        n_rows = len(gradient)
        # An odd stride is less likely to fall in step with the entities of a panel.
        some = slice(0, n_rows, n_rows // _SCALE_SAMPLE | 1)
        bend = self.delta * _robust_scale(target[some] - scores[some])
        return _fill_derivatives(team, target, scores, weights, gradient, hessian, bend=bend)

    def moments(
        self, target: np.ndarray, scores: np.ndarray, weights: np.ndarray, start: float
    ) -> tuple[float, float]:
        return _loss_moments(False, self.delta, start, target, scores, weights)


@dataclass(frozen=True)
class LogisticLoss(Loss):
    """The log loss of a target that is 0 or 1. Raw forecasts are log odds."""

    known_noise: ClassVar[bool] = True

    def start(self, target: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        share = float(np.average(target, weights=weights))
        return float(logit(np.clip(share, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))), 1.0

    def derivatives(
        self,
        team: Team,
        target: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        start: float,
        gradient: np.ndarray,
        hessian: np.ndarray,
    ) -> float:
        return _fill_derivatives(
            team, target, scores, weights, gradient, hessian, logistic=True, start=start
        )

    def moments(
        self, target: np.ndarray, scores: np.ndarray, weights: np.ndarray, start: float
    ) -> tuple[float, float]:
        return _loss_moments(True, math.inf, start, target, scores, weights)

    def standardise(self, target: np.ndarray, start: float, scale: float) -> np.ndarray:
        return target.astype(np.float32)

    def forecast(self, raw: np.ndarray) -> np.ndarray:
        return expit(raw)

    def forecast_slopes(self, slopes: np.ndarray, raw: Callable[[], np.ndarray]) -> np.ndarray:
        probability = self.forecast(raw())
        return slopes * (probability * (1 - probability))


def _robust_scale(errors: np.ndarray) -> float:
    size = np.abs(errors)
    return float(_MAD_TO_SIGMA * np.median(size) or size.mean() or 1.0)


def _fill_derivatives(
    team: Team,
    target: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    *,
    logistic: bool = False,
    bend: float = math.inf,
    start: float = 0.0,
) -> float:
    n_rows = len(gradient)
    work = n_rows * (_LOGISTIC_WORK_PER_ROW if logistic else 1)
    sums = np.empty(count_blocks.py_func(n_rows, _BLOCK))
    team.run(
        _derivatives, work, logistic, bend, start, target, scores, weights, gradient, hessian, sums
    )
    return float(sums.sum())


@inline
def _small_exp(x: np.float32) -> np.float32:
    """exp(-|x|) to five digits, in a form that vectorises."""
    one = np.float32(1)
    t = min(abs(x), np.float32(30)) * np.float32(-1 / 32)
    power = one
    for order in range(8, 0, -1):
        power = one + power * t * np.float32(1 / order)
    for _ in range(5):
        power *= power
    return power


# The three losses share these two kernels. Compiled apart, they round differently, which changes
# the last bits of a fit. A new loss should bring kernels of its own.


@kernel
def _derivatives(
    seat: Seat,
    logistic: bool,
    delta: float,
    start: float,
    target: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    sums: np.ndarray,
) -> None:
    one = np.float32(1)
    limit = np.float32(delta)
    shift = np.float32(start)
    for task in tasks(seat, len(sums)):
        first, stop = block_bounds(task, _BLOCK, len(gradient))
        y = target[first:stop]
        score = scores[first:stop]
        w = weights[first:stop]
        g = gradient[first:stop]
        h = hessian[first:stop]
        total = np.float32(0)
        if logistic:
            for i in range(len(g)):
                odds = _small_exp(score[i] + shift)
                unlikely = odds / (one + odds)
                g[i] = w[i] * (y[i] - (one - unlikely if score[i] + shift > 0 else unlikely))
                h[i] = w[i] * max(unlikely * (one - unlikely), np.float32(_LEAST_CURVATURE))
                total += w[i]  # the Bernoulli's dispersion is known
        else:
            for i in range(len(g)):
                residual = y[i] - score[i]
                # Huber's loss as reweighted least squares; an infinite limit gives weight one.
                h[i] = w[i] * (limit / abs(residual) if abs(residual) > limit else one)
                g[i] = h[i] * residual
                total += abs(g[i]) * min(abs(residual), np.float32(_FAR) * limit)
        sums[task] = total


@kernel
def _loss_moments(
    logistic: bool,
    delta: float,
    start: float,
    target: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(len(target)):
        if logistic:
            margin = (scores[i] + start) * (2 * target[i] - 1)
            loss = near = max(-margin, 0.0) + math.log1p(_small_exp(np.float32(margin)))
        else:
            size = abs(np.float64(target[i]) - scores[i])
            inner = min(size, delta)
            loss = inner * (2 * size - inner)
            near = inner * (2 * min(size, _FAR * delta) - inner)
        total += weights[i] * loss
        squares += weights[i] * near * near
    return total, squares
