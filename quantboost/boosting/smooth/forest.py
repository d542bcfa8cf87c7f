"""Fitted smooth trees, and their forecasts and derivatives."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from quantboost.boosting.binning import gather
from quantboost.boosting.smooth.gates import (
    HARD_SLOPE,
    SLOPE,
    add_polynomial,
    apply_gate,
    squash_slope,
)
from quantboost.kernels.compiled import exact_kernel, kernel, step
from quantboost.kernels.team import Seat, Team, block_bounds, count_blocks, tasks

_BLOCK = 256
# For each tree.
_WORK_PER_ROW = 10
_GRADIENT_WORK_PER_ROW = 30


class _Arrays(NamedTuple):
    features: np.ndarray
    gates: np.ndarray
    table_of: np.ndarray
    tables: np.ndarray
    coefficients: np.ndarray
    logistic: bool


@dataclass(frozen=True)
class SmoothForest:
    kind: ClassVar[str] = "smooth"
    dtype: ClassVar[Any] = np.float64

    features: np.ndarray  # (trees, depth)
    gates: np.ndarray  # (trees, depth, 3): location, slope, and the s of a missing value
    table_of: np.ndarray  # (trees, depth): a categorical gate's row of `tables`, or -1
    tables: np.ndarray
    coefficients: np.ndarray  # (trees, 2 ** depth), on the products of the gates' s
    credit: np.ndarray  # (trees, depth): each level's rise in mean squared fit
    logistic: bool
    # What continuing the fit needs.
    first_r2: float
    latest_r2: float
    evidence: np.ndarray

    def _arrays(self) -> _Arrays:
        return _Arrays(
            self.features, self.gates, self.table_of, self.tables, self.coefficients, self.logistic
        )

    def _scratch(self, team: Team, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        depth = self.features.shape[1]
        return (
            np.empty((team.size, depth, _BLOCK), dtype),
            np.empty((team.size, 1 << max(depth - 2, 0), _BLOCK), dtype),
        )

    def prepare(self, values: np.ndarray, team: Team) -> tuple[np.ndarray, np.ndarray]:
        return values, np.arange(values.shape[1], dtype=np.uint32)

    def add(
        self, prepared: Any, trees: np.ndarray, weights: np.ndarray, out: np.ndarray, team: Team
    ) -> None:
        """Add some trees' weighted outputs to `out`."""
        add_trees = _add_in_training if out.dtype == np.float32 else _add_in_forecasts
        scratch = self._scratch(team, out.dtype)
        arrays = self._arrays()
        work_per_tree = _WORK_PER_ROW * len(out)
        for batch in team.batches(len(trees), work_per_tree):
            some = trees[batch]
            work = work_per_tree * len(some)
            team.run(add_trees, work, (arrays, *prepared, some, weights[batch], *scratch, out))

    def gradient(self, values: np.ndarray, weights: np.ndarray, team: Team) -> np.ndarray:
        """The derivative of the weighted sum of trees by each feature, as (features, rows)."""
        out = np.zeros_like(values)
        scratch = self._scratch(team, values.dtype)
        change = np.empty((team.size, 3, _BLOCK))
        arrays = self._arrays()
        prepared = self.prepare(values, team)
        trees = np.arange(len(weights))
        work_per_tree = _GRADIENT_WORK_PER_ROW * values.shape[1]
        for batch in team.batches(len(trees), work_per_tree):
            some = trees[batch]
            work = work_per_tree * len(some)
            team.run(_add_gradient, work, arrays, *prepared, some, weights, *scratch, change, out)
        return out

    def check(self, n_features: int) -> bool:
        """Whether the kernels would stay within the arrays."""
        trees, depth = self.features.shape
        return bool(
            depth >= 1
            and self.gates.shape == (trees, depth, 3)
            and self.table_of.shape == self.credit.shape == (trees, depth)
            and self.coefficients.shape == (trees, 1 << depth)
            and self.evidence.shape == (3, n_features)
            and self.tables.shape[1:] == (256,)
            and ((self.features >= 0) & (self.features < n_features)).all()
            and (self.table_of < len(self.tables)).all()
        )


@step
def _fill_gates(
    forest: _Arrays, tree: int, values: np.ndarray, rows: np.ndarray, gates: np.ndarray
) -> None:
    for level in range(len(gates)):
        s, row = gates[level, : len(rows)], forest.table_of[tree, level]
        gather(values[forest.features[tree, level]], rows, s)
        table = forest.tables[max(row, 0)][: forest.tables.shape[1] * (row >= 0)]
        apply_gate(s, forest.gates[tree, level], table, forest.logistic)


@step
def _add_trees(
    seat: Seat,
    forest: _Arrays,
    values: np.ndarray,
    rows: np.ndarray,
    trees: np.ndarray,
    weights: np.ndarray,
    gates: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    me = seat.number
    for task in tasks(seat, count_blocks(len(rows), _BLOCK)):
        first, stop = block_bounds(task, _BLOCK, len(rows))
        for k in range(len(trees)):
            _fill_gates(forest, trees[k], values, rows[first:stop], gates[me])
            add_polynomial(
                gates[me],
                np.intp(0),
                forest.coefficients[trees[k]],
                weights[k],
                scratch[me],
                out[first:stop],
            )


# A step is compiled once for each type, with its first caller's arithmetic. Growing a tree uses the
# gates' steps in float32 with fast arithmetic, so every float32 caller has to do the same.
# Otherwise a fit would depend on the order in which the kernels were compiled.
@kernel
def _add_in_training(seat: Seat, arguments: tuple[Any, ...]) -> None:
    _add_trees(seat, *arguments)


@exact_kernel
def _add_in_forecasts(seat: Seat, arguments: tuple[Any, ...]) -> None:
    _add_trees(seat, *arguments)


@exact_kernel
def _add_gradient(
    seat: Seat,
    forest: _Arrays,
    values: np.ndarray,
    rows: np.ndarray,
    trees: np.ndarray,
    weights: np.ndarray,
    all_gates: np.ndarray,
    scratch: np.ndarray,
    buffers: np.ndarray,
    out: np.ndarray,
) -> None:
    me = seat.number
    gates, kept, change = all_gates[me], buffers[me, 0], buffers[me, 1]
    for task in tasks(seat, count_blocks(len(rows), _BLOCK)):
        first, stop = block_bounds(task, _BLOCK, len(rows))
        size = stop - first
        for tree in trees:
            _fill_gates(forest, tree, values, rows[first:stop], gates)
            for level in range(len(gates)):
                slope, s = forest.gates[tree, level, SLOPE], gates[level]
                if forest.table_of[tree, level] >= 0 or slope >= np.float32(HARD_SLOPE):
                    continue
                # A tree is linear in each s, so its derivative is its value at 1 less that at 0.
                for i in range(size):
                    kept[i], change[i] = s[i], 0.0
                for end in range(2):
                    for i in range(size):
                        s[i] = end
                    add_polynomial(
                        gates,
                        np.intp(0),
                        forest.coefficients[tree],
                        2.0 * end - 1,
                        scratch[me],
                        change[:size],
                    )
                feature = forest.features[tree, level]
                x, total = values[feature, first:stop], out[feature, first:stop]
                for i in range(size):
                    s[i] = kept[i]
                    rise = weights[tree] * slope * squash_slope(s[i], forest.logistic) * change[i]
                    total[i] += rise if x[i] == x[i] else 0.0
