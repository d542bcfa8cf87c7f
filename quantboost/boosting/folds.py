"""The rows of one fit. Folds share one feature matrix and hold only row numbers into it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantboost.boosting.losses import Loss
from quantboost.cv.spans import Spans
from quantboost.errors import InputError

_MOST_REPEATS = 20
_SMALL_SAMPLE = 256


@dataclass(frozen=True)
class Sample:
    """Everything that `fit` was given, encoded."""

    values: np.ndarray  # (features, rows), float32
    is_categorical: np.ndarray
    target: np.ndarray
    weights: np.ndarray | None
    spans: Spans | None  # None: one series, in time order
    horizon: int

    @property
    def n_rows(self) -> int:
        return len(self.target)

    @cached_property
    def weight_unit(self) -> float:
        """The weight of one observation."""
        return 1.0 if self.weights is None else _normalise(self.weights[self.weights > 0])[2]


def likelihood_divisor(errors: np.ndarray, dates: np.ndarray | None, horizon: int) -> float:
    """How many rows carry one row's worth of evidence, given same-date correlation and overlap."""
    clustering = 1.0
    if dates is not None and (total := np.square(errors).sum()) > 0:
        clustering = max(np.square(np.bincount(dates, errors)).sum() / total, 1.0)
    return float(clustering * (1 + (horizon - 1) / 2))


class Fold:
    """Training rows followed by validation rows, with a target standardised on the former.

    `weights` average about one, and `weight_unit` restores the user's scale. `repeats` says how
    many observations a row stands for: whole weights that are small multiples of the smallest
    count as repeated rows, as in scikit-learn, and any other weights are relative.
    """

    def __init__(
        self,
        sample: Sample,
        loss: Loss,
        train: np.ndarray,
        valid: np.ndarray,
        origin: tuple[float, float] | None = None,
    ) -> None:
        self.sample = sample
        weights = repeats = np.ones(len(train), np.float32)
        self.weight_unit = 1.0
        if sample.weights is not None:
            train = train[sample.weights[train] > 0]
            if not len(train):
                raise InputError("A fold's training rows all have zero weight. Use fewer folds.")
            weights, repeats, self.weight_unit = _normalise(sample.weights[train])
        dates = None if sample.spans is None else sample.spans.start[train]
        target = sample.target[train]
        errors = (target - np.average(target, weights=weights)) * weights
        self.divisor = likelihood_divisor(errors, dates, sample.horizon)
        if len(train) <= _SMALL_SAMPLE:
            train, weights, repeats = _merge_equal_rows(sample, train, weights, repeats)
            target = sample.target[train]
        self.n_train = len(train)
        self.rows = np.concatenate([train, valid], dtype=np.uint32, casting="unsafe")
        self.weights = weights.astype(np.float32, copy=False)
        self.repeats = repeats.astype(np.float32, copy=False)
        self.total_weight = float(self.weights.sum(dtype=np.float64))
        self.start, self.scale = origin or loss.start(target, self.weights)
        self.target = loss.standardise(sample.target[self.rows], self.start, self.scale)
        self.valid_weights = (
            np.ones(len(valid), np.float32)
            if sample.weights is None
            else sample.weights[valid] / sample.weight_unit
        ).astype(np.float32, copy=False)
        self.valid_total = float(self.valid_weights.sum(dtype=np.float64))


def _normalise(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    multiples = weights / weights.min()
    whole = np.round(multiples)
    is_count = (weights == np.round(weights)).all() and np.abs(multiples - whole).max() < 1e-9
    if is_count and whole.max() <= _MOST_REPEATS:
        return whole, whole, float(weights.min())
    return weights / weights.mean(), np.ones(len(weights)), float(weights.mean())


def _merge_equal_rows(
    sample: Sample, rows: np.ndarray, weights: np.ndarray, repeats: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One row for each distinct one, in a fixed order.

    In a small sample many splits tie exactly, and rounding picks the winner. This keeps the pick
    from depending on the order of the rows, or on whether a row was repeated or weighted.
    """
    # Ranks, unlike bytes, keep their order when a column is shifted or the target is rescaled.
    columns = [sample.target[rows], *sample.values[:, rows]]
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in columns])
    _, first, group = np.unique(ranks, axis=0, return_index=True, return_inverse=True)
    return rows[first], np.bincount(group, weights), np.bincount(group, repeats)
