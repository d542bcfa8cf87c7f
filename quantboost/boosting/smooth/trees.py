"""Smooth trees as the boosting loop sees them."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from quantboost.boosting.folds import Fold
from quantboost.boosting.lanes import WIDTH, aligned_zeros
from quantboost.boosting.loop import with_room
from quantboost.boosting.smooth import grow
from quantboost.boosting.smooth.forest import SmoothForest
from quantboost.boosting.smooth.gates import TABLE_SIZE
from quantboost.boosting.smooth.moments import (
    COARSE_BINS,
    FINE_BINS,
    GRADIENT_LANE,
    PER_WORD,
    SLOT,
)
from quantboost.boosting.smooth.scaling import CATEGORICAL, Features, describe_features
from quantboost.boosting.smooth.search import CHOICE_SIZE, Rules
from quantboost.boosting.team import Team

_FEWEST_ROWS_PER_TASK, _MOST_ROWS_PER_TASK = 5_000, 32_768
_LEAST_R2, _GREATEST_R2 = 1e-4, 0.999


@dataclass(frozen=True)
class SmoothSettings:
    bins_cheaply: ClassVar[bool] = True

    depth: int = 4
    gates: str = "auto"
    logistic: bool = False
    sharp_cost: float = 8.0
    mu_scale: float = 2.0
    mu_dof: float = 10.0
    log_tau_centre: float = 0.0
    log_tau_scale: float = 1.0
    tau_dof: float = 5.0
    first_r2: float = 0.898
    leaf_penalty: float = 1.0
    divisor: float | None = None  # None: each fold works out its own
    known_noise: bool = False  # true of the logistic loss

    def prepare(self, fold: Fold, team: Team, forest: object = None) -> Features:
        return describe_features(fold, team)

    def start(self, n_fits: int) -> "SmoothTrees":
        return SmoothTrees(self)


class _Workspace:
    def __init__(self, fold: Fold, features: Features, team: Team, depth: int) -> None:
        self.fold, self.features, self.team = fold, features, team
        n = fold.n_train
        wanted = max(min(n // _FEWEST_ROWS_PER_TASK, 16), math.ceil(n / _MOST_ROWS_PER_TASK))
        self.chunk = WIDTH * math.ceil(n / (wanted + (wanted > 1) * (wanted % 2)) / WIDTH)
        chunks, planes = math.ceil(n / self.chunk), 3 ** max(depth - 3, 0)
        self.gates = np.zeros((depth, len(fold.rows)), np.float32)
        self.sums = grow.Sums(
            coarse=aligned_zeros(
                chunks, planes, len(features.codes) * PER_WORD, COARSE_BINS, WIDTH
            ),
            fine=aligned_zeros(chunks, FINE_BINS * planes * WIDTH),
            totals=aligned_zeros(chunks, max(3 * planes, 9), WIDTH),
            choices=np.zeros((len(features.kind), 2, CHOICE_SIZE)),
        )
        threads, leaves = team.size, 1 << depth
        self.scratch = grow.Scratch(
            multipliers=aligned_zeros(threads, planes, grow.BLOCK + WIDTH),
            z=aligned_zeros(threads, grow.BLOCK),
            codes=np.zeros((threads, grow.BLOCK), np.int32),
            histogram=aligned_zeros(threads, FINE_BINS * planes * WIDTH),
            centres=aligned_zeros(threads, FINE_BINS),
            lanes=aligned_zeros(threads, 8, WIDTH),
            gates=aligned_zeros(threads, FINE_BINS * WIDTH),
            sums=aligned_zeros(threads, 3 * planes * WIDTH, WIDTH),
            factor=aligned_zeros(threads, leaves + 2, leaves, WIDTH),
        )
        self.scratch.multipliers[:, 0] = 1
        self.partials = aligned_zeros(threads, max(leaves // 4, 1), grow.SMALL_BLOCK)
        self.gram_slots = SLOT[:leaves, None] + SLOT[:leaves]
        self.gradient_slots = SLOT[:leaves] + GRADIENT_LANE
        self.newest = -1  # the tree whose s are in `gates`


class SmoothTrees:
    def __init__(self, settings: SmoothSettings) -> None:
        self._settings = settings
        self._count = 0
        self._r2 = settings.first_r2
        depth = settings.depth
        self._features = np.zeros((0, depth), np.intp)
        self._gates = np.zeros((0, depth, 3))
        self._table_of = np.zeros((0, depth), np.intp)
        self._coefficients = np.zeros((0, 1 << depth))
        self._fits = np.zeros((0, depth))
        self._tables = [np.zeros(TABLE_SIZE, np.float32)]

    def attach(self, fold: Fold, prepared: Features, team: Team) -> None:
        self._work = _Workspace(fold, prepared, team, self._settings.depth)

    def detach(self) -> None:
        del self._work

    def _rules(self, squares: float, n: float) -> Rules:
        settings, divisor = self._settings, self._settings.divisor or self._work.fold.divisor
        # Before the first tree, R² is only a prior for the leaves.
        noise = 1.0 if settings.known_noise else max(squares / n, 1e-12) * (1 - self._r2)
        costs = {
            "auto": (settings.sharp_cost, 0.0),
            "smooth": (np.inf, 0.0),
            "sharp": (0.0, np.inf),
        }
        return Rules(
            1 / (2 * noise * divisor),
            settings.leaf_penalty * (1 - self._r2) * divisor / (n * self._r2),
            n,
            float(settings.mu_scale),
            float(settings.mu_dof),
            float(settings.log_tau_centre),
            settings.log_tau_scale / math.sqrt(settings.depth),
            float(settings.tau_dof),
            *map(float, costs[settings.gates]),
            settings.logistic,
        )

    def grow(
        self,
        gradient: np.ndarray,
        hessian: np.ndarray,
        squares: float,
        weight: float,
        features: np.ndarray,
    ) -> None:
        work, number = self._work, self._count
        self._features, self._gates, self._table_of, self._coefficients, self._fits = (
            with_room(array, number + 1)
            for array in (
                self._features,
                self._gates,
                self._table_of,
                self._coefficients,
                self._fits,
            )
        )
        fold, rules = work.fold, self._rules(squares, weight)
        tables = np.zeros((self._settings.depth, TABLE_SIZE), np.float32)
        tree = grow.Tree(self._features[number], self._gates[number], tables, self._fits[number])
        rows = grow.Rows(fold.sample.values, fold.rows, gradient, hessian, work.gates, work.chunk)
        effort = len(features) * (5 * fold.n_train + 5_000)
        work.team.run(
            grow.grow_gates,
            effort,
            rows,
            work.features,
            features,
            rules,
            work.sums,
            work.scratch,
            tree,
        )

        totals = work.sums.totals.sum(axis=0, dtype=np.float64).ravel()
        gram, rhs = totals[work.gram_slots], totals[work.gradient_slots]
        ridge = max(rules.ridge_per_trace, 1e-7) * gram.trace()
        gram.flat[:: len(gram) + 1] += ridge
        beta = self._coefficients[number] = np.linalg.solve(gram, rhs)
        if number == 0:
            explained = (beta @ rhs + ridge * (beta @ beta)) / max(squares, 1e-30)
            self._r2 = min(max(explained, _LEAST_R2), _GREATEST_R2)
        self._fits[number] /= weight
        self._table_of[number] = -1
        for level in np.flatnonzero(work.features.kind[tree.features] == CATEGORICAL):
            self._table_of[number, level] = len(self._tables)
            self._tables.append(tables[level])
        work.newest, self._count = number, number + 1

    def add(self, trees: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
        work = self._work
        if len(trees) == 1 and trees[0] == work.newest:
            work.team.run(
                grow.add_newest,
                2 * len(scores),
                work.gates,
                self._coefficients[work.newest],
                weights[0],
                work.partials,
                scores,
            )
        else:
            rows = work.fold.sample.values, work.fold.rows
            self.export(self._count).add(rows, trees, weights, scores, work.team)

    def export(self, n_trees: int) -> SmoothForest:
        table_of = self._table_of[:n_trees]
        return SmoothForest(
            self._features[:n_trees],
            self._gates[:n_trees],
            table_of,
            np.array(self._tables[: table_of.max(initial=0) + 1]),
            self._coefficients[:n_trees],
            np.diff(np.maximum.accumulate(self._fits[:n_trees], axis=1), prepend=0.0),
            self._settings.logistic,
            self._r2,
        )

    def resume(self, forest: SmoothForest) -> None:
        self._features, self._gates, self._table_of = forest.features, forest.gates, forest.table_of
        self._coefficients, self._fits = forest.coefficients, forest.credit.cumsum(axis=1)
        self._tables, self._count = list(forest.tables), len(forest.features)
        self._r2 = forest.first_r2 if self._count else self._r2
