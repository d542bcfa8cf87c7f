"""How much of a Sharpe ratio could be luck, given how many were tried.

The formulas are Bailey and López de Prado's. Ratios here are per period, not annualised.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from quantboost.stats.means import mean_test
from quantboost.trading.performance import period_sharpe

LEVEL = 0.05
_BLOCKS = 12
FEWEST_DATES = 24


def probabilistic_sharpe(
    sharpe: float, n: int, skew: float = 0.0, kurtosis: float = 3.0, hurdle: float = 0.0
) -> float:
    """The confidence that the true ratio exceeds `hurdle`. A normal distribution has kurtosis 3."""
    variance = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return float(ndtr((sharpe - hurdle) * math.sqrt((n - 1) / max(variance, 1e-12))))


def sharpe_hurdle(n_trials: int, deviation: float) -> float:
    """The best ratio to expect from so many worthless trials, whose ratios have this deviation."""
    if n_trials < 2:
        return 0.0
    gamma = np.euler_gamma
    return float(
        deviation
        * ((1 - gamma) * ndtri(1 - 1 / n_trials) + gamma * ndtri(1 - 1 / (n_trials * math.e)))
    )


def judge(
    excess: np.ndarray, trial_sharpes: Sequence[float], untraded: int = 0
) -> dict[str, float]:
    """Whether net excess returns are more than luck. `trial_sharpes` includes their own ratio.

    `untraded` counts further trials, of which only the forecasts were seen.
    """
    ratio, n, trials = period_sharpe(excess), len(excess), len(trial_sharpes) + untraded
    if math.isnan(ratio):
        return {
            "trials": trials,
            "probabilistic_sharpe": ratio,
            "deflated_sharpe": ratio,
            "earns": False,
        }
    standard = (excess - excess.mean()) / excess.std()
    shape = float(np.mean(standard**3)), float(np.mean(standard**4))
    # A few similar trials can agree more closely than chance alone would have them.
    observed = float(np.std(trial_sharpes, ddof=1)) if len(trial_sharpes) > 1 else 0.0
    hurdle = sharpe_hurdle(trials, max(observed, 1 / math.sqrt(n)))
    deflated = probabilistic_sharpe(ratio, n, *shape, hurdle)
    return {
        "trials": trials,
        "probabilistic_sharpe": probabilistic_sharpe(ratio, n, *shape),
        "deflated_sharpe": deflated,
        # The second test guards against autocorrelation, which the first ignores.
        "earns": n >= FEWEST_DATES and deflated > 1 - LEVEL and mean_test(excess).p_value < LEVEL,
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
