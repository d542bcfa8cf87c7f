"""Fitted histogram trees, and their forecasts."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from quantboost.boosting.binning import encode
from quantboost.boosting.dart.grow import FEATURE, LEAF, SENDS_MISSING_RIGHT, TABLE, THRESHOLD
from quantboost.boosting.dart.splits import BINS, MISSING_BIN
from quantboost.kernels.compiled import exact_kernel, step
from quantboost.kernels.team import Seat, Team, block_bounds, count_blocks, tasks

_BLOCK = 2048
_WORK_PER_ROW = 2  # for each tree
_NO_CACHE = np.empty((0, 0), np.uint8)


@dataclass(frozen=True)
class HistogramForest:
    kind: ClassVar[str] = "histogram"
    dtype: ClassVar[Any] = np.float32

    edges: np.ndarray
    splits: np.ndarray  # (trees, most leaves - 1, 5), in the columns of `grow`
    tables: np.ndarray  # the categorical splits' sides, by bin
    values: np.ndarray  # (trees, most leaves)
    credit: np.ndarray  # each split's rise in mean squared fit

    @property
    def features(self) -> np.ndarray:
        return self.splits[:, :, FEATURE]

    def prepare(self, values: np.ndarray, team: Team) -> np.ndarray:
        return encode(values, np.arange(values.shape[1], dtype=np.uint32), self.edges, team)

    def add(
        self,
        codes: np.ndarray,
        trees: np.ndarray,
        weights: np.ndarray,
        out: np.ndarray,
        team: Team,
        cache: np.ndarray = _NO_CACHE,
        n_cached: int = 0,
    ) -> None:
        """Add some trees' weighted outputs to `out`.

        `cache` holds the rows' leaves for the first `n_cached` trees, and takes more as they come.
        """
        scratch = np.empty((team.size, _BLOCK), np.uint8)
        work_per_tree = _WORK_PER_ROW * len(out)
        for batch in team.batches(len(trees), work_per_tree):
            some = trees[batch]
            values = (self.values.take(some, axis=0) * weights[batch, None]).astype(out.dtype)
            team.run(
                _add_trees,
                work_per_tree * len(some),
                codes,
                self.splits,
                self.tables,
                some,
                values,
                cache,
                n_cached,
                scratch,
                out,
            )

    def check(self, n_features: int) -> bool:
        """Whether the kernels would stay within the arrays."""
        trees, n_splits, columns = self.splits.shape
        return bool(
            columns == 5
            and self.edges.shape == (n_features, BINS)
            and self.values.shape == (trees, n_splits + 1)
            and self.credit.shape == (trees, n_splits)
            and self.tables.shape[1:] == (BINS,)
            and ((self.features >= 0) & (self.features < n_features)).all()
            and (self.splits[:, :, TABLE] < len(self.tables)).all()
        )


@step
def _find_leaves(
    codes: np.ndarray, first: int, splits: np.ndarray, tables: np.ndarray, leaves: np.ndarray
) -> None:
    """Apply each split to all rows. On bytes in vector registers that beats walking the tree."""
    for i in range(len(leaves)):
        leaves[i] = 0
    for k in range(len(splits)):
        if splits[k, LEAF] < 0:
            break
        column = codes[splits[k, FEATURE], first:]
        old, new = np.uint8(splits[k, LEAF]), np.uint8(k + 1)
        if splits[k, TABLE] >= 0:
            goes_right = tables[splits[k, TABLE]]
            for i in range(len(leaves)):
                leaves[i] = new if (leaves[i] == old) & goes_right[column[i]] else leaves[i]
            continue
        above = np.uint8(splits[k, THRESHOLD])
        up_to = np.uint8(MISSING_BIN - 1 + splits[k, SENDS_MISSING_RIGHT])
        for i in range(len(leaves)):
            leaf, code = leaves[i], column[i]
            leaves[i] = new if (leaf == old) & (code > above) & (code <= up_to) else leaf


@exact_kernel
def _add_trees(
    seat: Seat,
    codes: np.ndarray,
    splits: np.ndarray,
    tables: np.ndarray,
    trees: np.ndarray,
    values: np.ndarray,
    cache: np.ndarray,
    n_cached: int,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    for task in tasks(seat, count_blocks(len(out), _BLOCK)):
        first, stop = block_bounds(task, _BLOCK, len(out))
        total = out[first:stop]
        for k in range(len(trees)):
            tree, value = trees[k], values[k]
            leaves = (
                cache[tree, first:stop] if tree < len(cache) else scratch[seat.number, : len(total)]
            )
            if tree >= n_cached:
                _find_leaves(codes, first, splits[tree], tables, leaves)
            for i in range(len(total)):
                total[i] += value[leaves[i]]
