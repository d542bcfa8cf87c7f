"""Regression problems with a known answer, in the families that the SMARTboost paper names."""

from typing import Any

import numpy as np

from quantboost.errors import InputError, suggest

SMOOTH = ("linear", "friedman", "threshold_friedman", "additive", "pursuit", "factors", "relu")
SHARP = ("sharp_tree", "sharp_noisy", "and", "or")


def simulate(name: str, n: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return features, the noisy target and its true conditional mean."""
    rng = np.random.default_rng(seed)
    f: Any
    match name:
        case "linear":
            x = rng.standard_normal((n, 10))
            f = x[:, :4] @ [2, 1.5, 1, 0.5]
        case "friedman" | "threshold_friedman":
            x = rng.random((n, 10))
            f = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
            f += 10 * x[:, 3] + 5 * x[:, 4]
            if name == "threshold_friedman":
                f *= np.where(x[:, 5] > 0.5, 1, 0.5)
        case "additive":
            x = rng.standard_normal((n, 10))
            f = 1.5 * x[:, 0] + np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] ** 3
            f += 2 / (1 + np.exp(4 * x[:, 3]))
        case "pursuit":
            x = rng.standard_normal((n, 10))
            f = 3 * np.tanh(x[:, :3].sum(1) / 3**0.5)
            f += 2 * np.sin((x[:, 2] - x[:, 3] + x[:, 4]) / 3**0.5)
        case "factors":
            x = np.repeat(rng.standard_normal((n, 3)), 10, 1) + 0.5 * rng.standard_normal((n, 30))
            factor = x.reshape(n, 3, 10).mean(2)
            f = 2 * np.tanh(factor[:, 0]) + factor[:, 1] * factor[:, 2]
        case "relu":
            x = rng.standard_normal((n, 10))
            weights = 0.7 * np.cos(np.outer(np.arange(1, 7), np.arange(1, 5)))
            f = np.maximum(x[:, :6] @ weights, 0) @ [2, -1.5, 1, 1.5]
        case "sharp_tree" | "sharp_noisy":
            x = rng.standard_normal((n, 10))
            right = np.where(x[:, 1] > 0.5, 4.0, np.where(x[:, 2] > -0.5, 1.0, -2.0))
            left = np.where(x[:, 3] > -1, np.where(x[:, 4] > 1, 3.0, -1.0), -4.0)
            f = np.where(x[:, 0] > 0, right, left)
        case "and":
            x = rng.standard_normal((n, 3))
            f = 4.0 * (x > 0).all(1)
        case "or":
            x = rng.standard_normal((n, 3))
            f = 4.0 * (x > 1).any(1)
        case _:
            raise InputError(f"There is no function {name!r}. {suggest(name, SMOOTH + SHARP)}")
    noise = 10.0 if name == "sharp_noisy" else 1.0
    return x, f + noise * rng.standard_normal(n), f
