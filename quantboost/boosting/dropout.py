"""Dropout: which trees a round omits, and how it then reweights them. Plain boosting omits none."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

NORMALIZATIONS = ("paper", "xgboost-tree", "xgboost-forest", "lightgbm")
NO_TREES = np.empty(0, np.intp)


class Round(NamedTuple):
    omitted: np.ndarray  # the trees left out while this round's tree was fitted
    factor: float  # what their weights were then multiplied by
    weight: float  # the new tree's first weight


@dataclass(frozen=True)
class Dropout:
    normalization: str
    learning_rate: float  # 1 under "paper"
    drop_rate: float = 0.0
    skip_drop: float = 0.0
    max_drop: int | None = None
    one_drop: bool = False
    weighted: bool = False
    warmup_rounds: int = 0

    @property
    def is_active(self) -> bool:
        return (self.drop_rate > 0 or self.one_drop) and self.skip_drop < 1

    def draw(self, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The trees to omit, given the weights of those that exist."""
        count = len(weights)
        if count < max(self.warmup_rounds, 1) or rng.random() < self.skip_drop:
            return NO_TREES
        shares = weights / weights.sum() if self.weighted else np.full(count, 1 / count)
        chances = self.drop_rate * (count * shares if self.weighted else 1)
        omitted = np.flatnonzero(rng.random(count) < chances)
        if self.max_drop is not None and len(omitted) > self.max_drop:
            return np.sort(rng.choice(omitted, self.max_drop, replace=False))
        return rng.choice(count, 1, p=shares) if self.one_drop and not len(omitted) else omitted

    def settle(self, omitted: np.ndarray) -> Round:
        k, rate = len(omitted), self.learning_rate
        if not k:
            return Round(omitted, 1.0, rate)
        if self.normalization == "xgboost-tree":
            return Round(omitted, k / (k + rate), rate / (k + rate))
        if self.normalization == "xgboost-forest":
            return Round(omitted, 1 / (1 + rate), rate / (1 + rate))
        return Round(omitted, k / (k + 1), rate / (k + 1))


@dataclass
class Ledger:
    """Every round's record, from which the tree weights after any round follow exactly."""

    rounds: list[Round] = field(default_factory=list)

    def weights(self, n_rounds: int) -> np.ndarray:
        weights = np.array([entry.weight for entry in self.rounds[:n_rounds]], np.float64)
        for entry in self.rounds[:n_rounds]:
            if len(entry.omitted):
                weights[entry.omitted] *= entry.factor
        return weights
