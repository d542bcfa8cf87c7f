"""The arrays that growing a smooth tree works on. Kernels do not allocate."""

import math
from typing import NamedTuple

import numpy as np

from quantboost.boosting.folds import Fold
from quantboost.boosting.smooth.moments import COARSE_BINS, FINE_BINS
from quantboost.boosting.smooth.scaling import Features
from quantboost.boosting.smooth.search import CHOICE_SIZE
from quantboost.kernels.lanes import WIDTH, aligned_zeros
from quantboost.kernels.team import Team

BLOCK = 4096
SMALL_BLOCK = 512
SMOOTH, HARD = 0, 1
_FEWEST_ROWS_PER_TASK, _MOST_ROWS_PER_TASK = 3_500, 32_768


class Rows(NamedTuple):
    values: np.ndarray  # (features, all rows), shared by the folds
    numbers: np.ndarray  # the fold's rows in `values`, training rows first
    gradient: np.ndarray
    hessian: np.ndarray
    gates: np.ndarray  # (depth, the fold's rows): this tree's s
    chunk: int  # rows to a task. It depends on the data alone, and so does the order of every sum.


class Sums(NamedTuple):
    """Each chunk's sums, and what the search makes of them."""

    coarse: np.ndarray  # (chunks, planes, features, bins, lanes)
    fine: np.ndarray  # (chunks, bins × planes × lanes)
    totals: np.ndarray  # (chunks, planes, lanes)
    choices: np.ndarray  # (features, smooth and hard, choice)
    costs: np.ndarray  # (features, smooth and hard): infinite where such a gate is not allowed
    searched: np.ndarray  # (the root and the deeper levels, features): those to consider
    thinning: np.ndarray  # by level: phase one looks at one row in this many
    system: np.ndarray  # (leaves + 3, leaves): room for solving for the leaves


class Scratch(NamedTuple):
    """Working memory, with one entry per thread on each first axis."""

    multipliers: np.ndarray
    z: np.ndarray
    codes: np.ndarray
    histogram: np.ndarray
    centres: np.ndarray
    lanes: np.ndarray
    gates: np.ndarray
    sums: np.ndarray
    factor: np.ndarray


class Tree(NamedTuple):
    features: np.ndarray  # by level
    gates: np.ndarray
    tables: np.ndarray
    fits: np.ndarray  # the sum of squared fit down to each level
    coefficients: np.ndarray


class Workspace:
    def __init__(self, fold: Fold, features: Features, team: Team, depth: int) -> None:
        self.fold, self.features, self.team = fold, features, team
        n, n_features, leaves = fold.n_train, len(features.kind), 1 << depth
        wanted = max(min(n // _FEWEST_ROWS_PER_TASK, 8), math.ceil(n / _MOST_ROWS_PER_TASK))
        self.chunk = WIDTH * math.ceil(n / (wanted + (wanted > 1) * (wanted % 2)) / WIDTH)
        chunks, planes = math.ceil(n / self.chunk), 3 ** max(depth - 3, 0)
        self.gates = np.zeros((depth, len(fold.rows)), np.float32)
        self.sums = Sums(
            coarse=aligned_zeros(chunks, planes, n_features + 1, COARSE_BINS, WIDTH),
            fine=aligned_zeros(chunks, FINE_BINS * planes * WIDTH),
            totals=aligned_zeros(chunks, max(3 * planes, 9), WIDTH),
            choices=np.zeros((n_features, 2, CHOICE_SIZE)),
            costs=np.zeros((n_features, 2)),
            searched=np.zeros((2, n_features), np.intp),
            thinning=np.ones(depth, np.intp),
            system=np.zeros((leaves + 3, leaves)),
        )
        self.scratch = Scratch(
            multipliers=aligned_zeros(team.size, planes, BLOCK + WIDTH),
            z=aligned_zeros(team.size, BLOCK),
            codes=np.zeros((team.size, BLOCK), np.int32),
            histogram=aligned_zeros(team.size, FINE_BINS * planes * WIDTH),
            centres=aligned_zeros(team.size, FINE_BINS),
            lanes=aligned_zeros(team.size, 8, WIDTH),
            gates=aligned_zeros(team.size, FINE_BINS * WIDTH),
            sums=aligned_zeros(team.size, 3 * planes * WIDTH, WIDTH),
            factor=aligned_zeros(team.size, leaves + 2, leaves, WIDTH),
        )
        self.scratch.multipliers[:, 0] = 1
        self.partials = aligned_zeros(team.size, max(leaves // 4, 1), SMALL_BLOCK)
        self.newest = -1  # the tree whose s are in `gates`
