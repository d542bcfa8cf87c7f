"""The circular block bootstrap."""

import math

import numpy as np


def bootstrap_means(
    series: np.ndarray, block: int, n_draws: int = 2000, seed: int = 0
) -> np.ndarray:
    """The column means of resampled (dates, columns) data, as (draws, columns)."""
    n = len(series)
    block = min(block, n)
    running = np.cumsum(np.concatenate([np.zeros_like(series[:1]), series, series[:block]]), axis=0)
    block_means = (running[block : block + n] - running[:n]) / block
    starts = np.random.default_rng(seed).integers(n, size=(n_draws, math.ceil(n / block)))
    return np.column_stack([column[starts].mean(axis=1) for column in block_means.T])
