"""A fitted booster: a constant, a forest and the ledger of the trees' weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quantboost.boosting.dart.forest import HistogramForest
from quantboost.boosting.dropout import Ledger
from quantboost.boosting.loop import Run
from quantboost.boosting.smooth.forest import SmoothForest
from quantboost.kernels.team import Team


@dataclass(frozen=True)
class Ensemble:
    """raw forecast = start + scale * Σ weight * tree. Methods take (features, rows) arrays."""

    start: float
    scale: float
    forest: SmoothForest | HistogramForest
    ledger: Ledger

    @classmethod
    def of(cls, run: Run, n_rounds: int) -> "Ensemble":
        ledger = Ledger(run.ledger.rounds[:n_rounds])
        return cls(run.start, run.scale, run.trees.export(n_rounds), ledger)

    @property
    def n_rounds(self) -> int:
        return len(self.ledger.rounds)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.ledger.weights(self.n_rounds)

    def raw(self, values: np.ndarray, n_rounds: int, team: Team) -> np.ndarray:
        weights = self.weights if n_rounds == self.n_rounds else self.ledger.weights(n_rounds)
        scores = np.zeros(values.shape[1])
        if n_rounds:
            self.forest.add(self._prepare(values, team), np.arange(n_rounds), weights, scores, team)
        return self.start + self.scale * scores

    def raw_at(self, values: np.ndarray, rows: np.ndarray, team: Team) -> np.ndarray:
        """The raw forecast for some columns of `values`, copying only a few at a time."""
        blocks = np.array_split(rows, 1 + len(rows) * len(values) // (1 << 21))
        return np.concatenate(
            [self.raw(values.take(block, axis=1), self.n_rounds, team) for block in blocks]
        )

    def _prepare(self, values: np.ndarray, team: Team) -> Any:
        return self.forest.prepare(np.ascontiguousarray(values, self.forest.dtype), team)

    def staged(self, values: np.ndarray, team: Team) -> Iterator[np.ndarray]:
        """The raw forecast after round 1, 2, ..."""
        prepared, scores = self._prepare(values, team), np.zeros(values.shape[1])
        weights = np.zeros(self.n_rounds)
        for number, (omitted, factor, weight) in enumerate(self.ledger.rounds):
            changed = np.append(omitted, number)
            changes = np.append(weights[omitted] * (factor - 1), weight)
            weights[changed] += changes
            self.forest.add(prepared, changed, changes, scores, team)
            yield self.start + self.scale * scores

    def contributions(self, values: np.ndarray, team: Team) -> np.ndarray:
        """The root mean square of what each tree, at its final weight, adds to the raw forecast."""
        prepared, sizes = self._prepare(values, team), np.empty(self.n_rounds)
        for number in range(self.n_rounds):
            output = np.zeros(values.shape[1])
            self.forest.add(prepared, np.array([number]), self.weights[number:][:1], output, team)
            sizes[number] = self.scale * np.sqrt(np.square(output).mean())
        return sizes

    def importance(self, n_features: int) -> np.ndarray:
        credit = self.forest.credit * np.square(self.weights)[:, None]
        sizes = np.sqrt(np.bincount(self.forest.features.ravel(), credit.ravel(), n_features))
        return sizes / (sizes.sum() or 1.0)
