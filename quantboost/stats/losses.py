"""Losses row by row, so that their means can have honest standard errors."""

from collections.abc import Callable

import numpy as np


def log_loss(outcome: np.ndarray, probability: np.ndarray) -> np.ndarray:
    return -np.log(np.clip(np.where(outcome > 0, probability, 1 - probability), 1e-15, 1))


ROW_LOSSES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "squared_error": lambda label, forecast: np.square(label - forecast),
    "absolute_error": lambda label, forecast: np.abs(label - forecast),
    "log_loss": log_loss,
}
