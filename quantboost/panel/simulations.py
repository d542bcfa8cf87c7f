"""Regression problems with a known answer, in the families that the SMARTboost paper names.

Each problem is a function that draws `n` rows of features, and returns them with the target's true
conditional mean. Most leave some features out of that mean, as distractions.
"""

import numpy as np
from numpy.random import Generator

from quantboost.errors import InputError, suggest

_Problem = tuple[np.ndarray, np.ndarray]

_N_FEATURES = 10
_LOUD_NOISE = 10.0  # the standard deviation in "sharp_noisy"; elsewhere it is 1


def _linear(rng: Generator, n: int) -> _Problem:
    x = rng.standard_normal((n, _N_FEATURES))
    return x, x[:, :4] @ [2, 1.5, 1, 0.5]


def _friedman(rng: Generator, n: int) -> _Problem:
    x = rng.random((n, _N_FEATURES))
    curved = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    linear = 10 * x[:, 3] + 5 * x[:, 4]
    return x, curved + linear


def _threshold_friedman(rng: Generator, n: int) -> _Problem:
    """Friedman's function, halved on one side of a threshold."""
    x, mean = _friedman(rng, n)
    return x, mean * np.where(x[:, 5] > 0.5, 1, 0.5)


def _additive(rng: Generator, n: int) -> _Problem:
    x = rng.standard_normal((n, _N_FEATURES))
    sigmoid = 2 / (1 + np.exp(4 * x[:, 3]))
    return x, 1.5 * x[:, 0] + np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] ** 3 + sigmoid


def _pursuit(rng: Generator, n: int) -> _Problem:
    """Projection pursuit: curves along two directions that no single feature follows."""
    x = rng.standard_normal((n, _N_FEATURES))
    first = x[:, :3].sum(axis=1) / 3**0.5
    second = (x[:, 2] - x[:, 3] + x[:, 4]) / 3**0.5
    return x, 3 * np.tanh(first) + 2 * np.sin(second)


def _factors(rng: Generator, n: int) -> _Problem:
    """The mean depends on the averages of three groups of correlated features."""
    n_groups = 3
    group_size = 10
    common = np.repeat(rng.standard_normal((n, n_groups)), group_size, axis=1)
    x = common + 0.5 * rng.standard_normal(common.shape)
    factor = x.reshape(n, n_groups, group_size).mean(axis=2)
    return x, 2 * np.tanh(factor[:, 0]) + factor[:, 1] * factor[:, 2]


def _relu(rng: Generator, n: int) -> _Problem:
    """A neural network with fixed weights, six inputs and four hidden units."""
    x = rng.standard_normal((n, _N_FEATURES))
    weights = 0.7 * np.cos(np.outer(np.arange(1, 7), np.arange(1, 5)))
    hidden = np.maximum(x[:, :6] @ weights, 0)
    return x, hidden @ [2, -1.5, 1, 1.5]


def _tree(rng: Generator, n: int) -> _Problem:
    """A decision tree with six leaves. On each side of the root, the first test to hold wins."""
    x = rng.standard_normal((n, _N_FEATURES))
    right = np.select([x[:, 1] > 0.5, x[:, 2] > -0.5], [4.0, 1.0], default=-2.0)
    left = np.select([x[:, 3] <= -1, x[:, 4] > 1], [-4.0, 3.0], default=-1.0)
    return x, np.where(x[:, 0] > 0, right, left)


def _and(rng: Generator, n: int) -> _Problem:
    x = rng.standard_normal((n, 3))
    return x, np.where((x > 0).all(axis=1), 4.0, 0.0)


def _or(rng: Generator, n: int) -> _Problem:
    x = rng.standard_normal((n, 3))
    return x, np.where((x > 1).any(axis=1), 4.0, 0.0)


_SMOOTH = {
    "linear": _linear,
    "friedman": _friedman,
    "threshold_friedman": _threshold_friedman,
    "additive": _additive,
    "pursuit": _pursuit,
    "factors": _factors,
    "relu": _relu,
}
_SHARP = {"sharp_tree": _tree, "sharp_noisy": _tree, "and": _and, "or": _or}
_PROBLEMS = _SMOOTH | _SHARP

SMOOTH = tuple(_SMOOTH)
SHARP = tuple(_SHARP)


def simulate(name: str, n: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw a regression problem whose answer is known.

    Args:
        name: A smooth function: "linear", "friedman", "threshold_friedman", "additive", "pursuit",
            "factors" or "relu". Or a sharp one: "sharp_tree", "sharp_noisy", "and" or "or".
        n: How many rows.
        seed: The same seed gives the same rows.

    Returns:
        The features, the noisy target and its true conditional mean.
    """
    rng = np.random.default_rng(seed)
    if name not in SMOOTH + SHARP:
        raise InputError(f"There is no function {name!r}. {suggest(name, SMOOTH + SHARP)}")
    x, mean = _PROBLEMS[name](rng, n)
    noise = _LOUD_NOISE if name == "sharp_noisy" else 1.0
    return x, mean + noise * rng.standard_normal(n), mean
