"""How much of a Sharpe ratio could be luck, given how many were tried.

The formulas are Bailey and López de Prado's. Ratios here are per period, not annualised.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from quantboost.errors import InputError
from quantboost.reading.arrays import as_number
from quantboost.trading.performance import period_sharpe

_BLOCKS = 12
FEWEST_DATES = 24


def probabilistic_sharpe(
    sharpe: float, n: int, skew: float = 0.0, kurtosis: float = 3.0, hurdle: float = 0.0
) -> float:
    """The confidence that the true ratio exceeds a hurdle.

    Args:
        sharpe: The ratio of one period's returns, not a yearly one.
        n: How many returns it was measured on.
        skew: Their skewness.
        kurtosis: Theirs, which is 3 for a normal distribution: add 3 to pandas' `kurt()`.
        hurdle: The ratio to exceed, also for one period.
    """
    sharpe = as_number(sharpe, "sharpe")
    count = as_number(n, "n")
    skew = as_number(skew, "skew")
    kurtosis = as_number(kurtosis, "kurtosis")
    if count < 1:
        raise InputError(f"n is {count:g}. It must be the number of returns.")
    if kurtosis < 1 or _variance(sharpe, skew, kurtosis) <= 0:
        raise InputError(
            f"No returns have a skew of {skew:g} and a kurtosis of {kurtosis:g}. If that is the "
            "excess kurtosis, which pandas, polars and SciPy give, add 3."
        )
    return _confidence(sharpe, count, skew, kurtosis, as_number(hurdle, "hurdle"))


def _variance(sharpe: float, skew: float, kurtosis: float) -> float:
    """That of the measured ratio, times the number of returns less one."""
    return 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2


def _confidence(sharpe: float, n: float, skew: float, kurtosis: float, hurdle: float) -> float:
    variance = max(_variance(sharpe, skew, kurtosis), 1e-12)
    return float(ndtr((sharpe - hurdle) * math.sqrt((n - 1) / variance)))


def sharpe_hurdle(n_trials: int, deviation: float) -> float:
    """The best ratio to expect from some worthless trials.

    Args:
        n_trials: How many there were.
        deviation: The standard deviation of their ratios.
    """
    count = as_number(n_trials, "n_trials")
    # A single trial has no deviation, and needs none.
    spread = as_number(deviation, "deviation") if count > 1 else 0.0
    if count < 0 or spread < 0:
        raise InputError(
            f"n_trials is {n_trials}, and deviation is {deviation}. Neither may be negative."
        )
    return _expected_best(count, spread)


def _expected_best(n_trials: float, deviation: float) -> float:
    if n_trials < 2:
        return 0.0
    gamma = np.euler_gamma
    return float(
        deviation
        * ((1 - gamma) * ndtri(1 - 1 / n_trials) + gamma * ndtri(1 - 1 / (n_trials * math.e)))
    )


def sharpe_confidence(
    excess: np.ndarray, trial_sharpes: Sequence[float], n_trials: int
) -> dict[str, float]:
    """The probabilistic and the deflated Sharpe ratio.

    Args:
        excess: One trial's net excess returns.
        trial_sharpes: The ratio of each trial that was traded, its own included.
        n_trials: How many trials there were in all.
    """
    ratio = period_sharpe(excess)
    if math.isnan(ratio):
        return {"probabilistic_sharpe": ratio, "deflated_sharpe": ratio}
    n = len(excess)
    standard = (excess - excess.mean()) / excess.std()
    skew = float(np.mean(standard**3))
    kurtosis = float(np.mean(standard**4))
    # A few similar trials can agree more closely than chance alone would have them.
    observed = float(np.std(trial_sharpes, ddof=1)) if len(trial_sharpes) > 1 else 0.0
    hurdle = _expected_best(n_trials, max(observed, 1 / math.sqrt(n)))
    return {
        "probabilistic_sharpe": _confidence(ratio, n, skew, kurtosis, 0.0),
        "deflated_sharpe": _confidence(ratio, n, skew, kurtosis, hurdle),
    }


def overfitting_probability(returns: np.ndarray) -> float:
    """How often the best trial on half of twelve blocks is no better than the median on the rest.

    `returns` has a row per date and a column per trial.
    """
    if returns.shape[1] < 2 or len(returns) < FEWEST_DATES:
        return math.nan
    moments = np.array(
        [
            [np.full(block.shape[1], len(block)), block.sum(0), np.square(block).sum(0)]
            for block in np.array_split(returns, _BLOCKS)
        ]
    )
    halves = np.array(
        [
            np.isin(range(_BLOCKS), half)
            for half in itertools.combinations(range(_BLOCKS), _BLOCKS // 2)
        ]
    )

    def ratios(chosen: np.ndarray) -> np.ndarray:
        count, total, squares = np.einsum("sb,bmt->mst", chosen.astype(float), moments)
        return total / np.sqrt(np.maximum(count * squares - total**2, 1e-300))

    inside, outside = ratios(halves), ratios(~halves)
    picked = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
    return float(np.mean(picked[:, 0] <= np.median(outside, axis=1)))
