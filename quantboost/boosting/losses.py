"""Squared, Huber and logistic loss.

Boosting works on `scores`: the forecast minus its starting constant, in units of the target's
standard deviation, or in log odds. A gradient points downhill.
"""

import math
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Loss:
    name: str  # "squared", "huber" or "logistic"
    huber_delta: float = 0.0  # in robust standard deviations of the residuals

    @property
    def is_logistic(self) -> bool:
        return self.name == "logistic"

    def start(self, target: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """The best constant forecast, and the unit of the scores."""
        mean = float(np.average(target, weights=weights))
        if self.is_logistic:
            return float(logit(np.clip(mean, 1e-6, 1 - 1e-6))), 1.0
        if self.name == "huber":
            return self._huber_start(target, weights)
        spread = float(np.abs(target - mean).max()) or 1.0  # squares could overflow without it
        variance = np.average(np.square((target - mean) / spread), weights=weights)
        return mean, spread * math.sqrt(variance) or 1.0

    def _huber_start(self, target: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        centre = float(np.median(target))
        scale = _robust_scale(target - centre)
        for _ in range(10):
            pull = weights / np.maximum(np.abs(target - centre) / (self.huber_delta * scale), 1)
            centre = float(np.average(target, weights=pull))
        return centre, scale

    def standardise(self, target: np.ndarray, start: float, scale: float) -> np.ndarray:
        return (target if self.is_logistic else (target - start) / scale).astype(np.float32)

    def forecast(self, raw: np.ndarray) -> np.ndarray:
        return expit(raw) if self.is_logistic else raw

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
        """Fill the weighted derivatives, and return the weighted sum of squared Newton steps."""
        n = len(gradient)
        delta = math.inf
        if self.name == "huber":
            some = slice(0, n, n // _SCALE_SAMPLE | 1)
            delta = self.huber_delta * _robust_scale(target[some] - scores[some])
        sums = np.empty(count_blocks.py_func(n, _BLOCK))
        team.run(
            _derivatives,
            n * (8 if self.is_logistic else 1),
            *(self.is_logistic, delta, start, target, scores, weights, gradient, hessian, sums),
        )
        return float(sums.sum())

    def moments(
        self, target: np.ndarray, scores: np.ndarray, weights: np.ndarray, start: float
    ) -> tuple[float, float]:
        """The weighted sums of the row losses and of their squares."""
        delta = self.huber_delta if self.name == "huber" else math.inf
        return _loss_moments(self.is_logistic, delta, start, target, scores, weights)

    def mean(self, target: np.ndarray, raw: np.ndarray, start: float, scale: float) -> float:
        """The mean loss of raw forecasts, as validation measures it."""
        scores, ones = ((raw - start) / scale).astype(np.float32), np.ones(len(raw), np.float32)
        total, _ = self.moments(self.standardise(target, start, scale), scores, ones, start)
        return total * scale**2 / len(raw)


def _robust_scale(errors: np.ndarray) -> float:
    size = np.abs(errors)
    return float(_MAD_TO_SIGMA * np.median(size) or size.mean() or 1.0)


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
    one, limit, shift = np.float32(1), np.float32(delta), np.float32(start)
    for task in tasks(seat, len(sums)):
        first, stop = block_bounds(task, _BLOCK, len(gradient))
        y, score, w = target[first:stop], scores[first:stop], weights[first:stop]
        g, h = gradient[first:stop], hessian[first:stop]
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
            loss, near = inner * (2 * size - inner), inner * (2 * min(size, _FAR * delta) - inner)
        total += weights[i] * loss
        squares += weights[i] * near * near
    return total, squares
