"""The boosting loop: one fit on one fold, a round at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from quantboost.boosting.dropout import NO_TREES, Dropout, Ledger, Round
from quantboost.boosting.folds import Fold
from quantboost.boosting.losses import Loss
from quantboost.kernels.stopping import stop_if_abandoned
from quantboost.kernels.team import Team


def with_room(array: np.ndarray, length: int) -> np.ndarray:
    """The array, or a longer copy padded with zeros if it has fewer than `length` entries."""
    if len(array) >= length:
        return array
    return np.concatenate([array, np.zeros((max(len(array), 64), *array.shape[1:]), array.dtype)])


class Trees(Protocol):
    """A growing list of trees of one kind, on one fold."""

    def attach(self, fold: Fold, prepared: Any, team: Team) -> None:
        """Take up the fold and allocate working memory."""

    def detach(self) -> None:
        """Let go of both."""

    def grow(
        self,
        gradient: np.ndarray,
        hessian: np.ndarray,
        squares: float,
        weight: float,
        features: np.ndarray,
    ) -> None:
        """Append a tree. Rows left out of the sample have a zero Hessian."""

    def add(self, trees: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
        """Add some trees' weighted outputs to the scores of the fold's rows."""

    def export(self, n_trees: int) -> Any:
        """The first trees as a forest, which predicts."""

    def resume(self, forest: Any) -> None:
        """Start from a forest's trees."""


class TreeKind(Protocol):
    """The settings of one kind of tree."""

    bins_cheaply: ClassVar[bool]

    def prepare(self, fold: Fold, team: Team, forest: Any = None) -> Any:
        """Bin the fold, to suit `forest` if one is continued. All of a kind can use the result."""

    def start(self, n_fits: int) -> Trees:
        """An empty list of trees, for one of `n_fits` that are alive at once."""


class StopRule(Protocol):
    def rounds_left(self, losses: np.ndarray, errors: np.ndarray) -> int:
        """Given the validation loss and its standard error from round 0 on, how many to add."""


@dataclass(frozen=True)
class Recipe:
    """An estimator's settings, as the loop needs them."""

    trees: TreeKind
    loss: Loss
    dropout: Dropout
    subsample: float
    colsample: float
    seed: int
    max_rounds: int
    stop_rule: StopRule


class Run:
    """One fit, which advances while it is attached to its fold."""

    def __init__(self, recipe: Recipe, n_fits: int = 1) -> None:
        self.recipe = recipe
        self.trees = recipe.trees.start(n_fits)
        self.ledger = Ledger()
        self.weights = np.empty(0)
        self._attached: tuple[Fold, Team] | None = None
        self.scores: np.ndarray | None = None
        # For round 0, 1, ...: the sums of validation weight, loss and squared loss.
        self.losses: list[tuple[float, float, float]] = []

    def attach(self, fold: Fold, prepared: Any, team: Team) -> None:
        self._attached = fold, team
        self._all_features = np.ones(len(fold.sample.values), bool)
        self.trees.attach(fold, prepared, team)
        if self.scores is None:
            self.scores = np.zeros(len(fold.rows), np.float32)
            self.start = fold.start
            self.scale = fold.scale
            self.divisor = fold.divisor
            self._record_loss(fold, self.scores)

    @property
    def is_attached(self) -> bool:
        return self._attached is not None

    def detach(self) -> None:
        """Keep only the trees and the scores."""
        self._attached = None
        self.trees.detach()

    def advance(self, n_rounds: int, past: Sequence[Round] = ()) -> None:
        """Boost up to `n_rounds`. Rounds in `past` have their trees already, and are replayed."""
        assert self._attached is not None and self.scores is not None
        fold, team = self._attached
        scores = self.scores
        dropout = self.recipe.dropout
        derivatives = np.empty((2, fold.n_train), np.float32)
        is_random = dropout.is_active or min(self.recipe.subsample, self.recipe.colsample) < 1
        done = len(self.weights)
        weights = self.weights = np.append(self.weights, np.zeros(n_rounds - done))
        for number in range(done, n_rounds):
            stop_if_abandoned()
            # A generator for each round makes round k the same however the fit got there.
            rng: Any = np.random.default_rng([self.recipe.seed, number]) if is_random else None
            if number < len(past):
                entry = past[number]
            elif dropout.is_active:
                entry = dropout.settle(dropout.draw(weights[:number], rng))
            else:
                entry = dropout.settle(NO_TREES)
            if len(entry.omitted):
                omitted = np.zeros_like(scores)
                self.trees.add(entry.omitted, weights[entry.omitted], omitted)
                scores -= omitted
            if number >= len(past):
                self._grow(fold, team, scores, derivatives, rng)
            if len(entry.omitted):
                omitted *= entry.factor
                scores += omitted
                weights[entry.omitted] *= entry.factor
            weights[number] = entry.weight
            self.trees.add(np.array([number]), weights[number : number + 1], scores)
            self.ledger.rounds.append(entry)
            self._record_loss(fold, scores)

    def _grow(
        self, fold: Fold, team: Team, scores: np.ndarray, derivatives: np.ndarray, rng: Any
    ) -> None:
        recipe = self.recipe
        n_features = len(fold.sample.values)
        weights = fold.weights
        total_weight = fold.total_weight
        if recipe.subsample < 1:
            drawn = rng.random(fold.n_train, np.float32) < recipe.subsample
            drawn[rng.integers(fold.n_train)] = True
            weights = weights * drawn
            total_weight = float(weights.sum(dtype=np.float64))
        features = self._all_features
        if recipe.colsample < 1:
            features = rng.permutation(n_features) < max(round(recipe.colsample * n_features), 1)
        gradient, hessian = derivatives
        squares = recipe.loss.derivatives(
            team, fold.target, scores, weights, fold.start, gradient, hessian
        )
        self.trees.grow(gradient, hessian, squares, total_weight, features)

    def _record_loss(self, fold: Fold, scores: np.ndarray) -> None:
        if len(fold.valid_weights):
            valid = slice(fold.n_train, None)
            total, squares = self.recipe.loss.moments(
                fold.target[valid], scores[valid], fold.valid_weights, fold.start
            )
            unit = fold.scale**2
            self.losses.append((fold.valid_total, total * unit, squares * unit**2))
