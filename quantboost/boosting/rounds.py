"""Choosing the number of rounds: the folds grow in step until their pooled loss stops falling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quantboost.boosting.ensemble import Ensemble
from quantboost.boosting.folds import Fold, Sample
from quantboost.boosting.loop import Recipe, Run
from quantboost.kernels.team import Team

Part = tuple[Sample, np.ndarray, np.ndarray]  # the data, its training rows, its validation rows

_WINDOW = 10
# Above this size, folds take turns with all threads instead of running side by side.
_LARGE_MATRIX_BYTES = 48 << 20


@dataclass(frozen=True)
class Plateau:
    """Stop when ten rounds' mean loss is under `tolerance` standard errors below the ten before."""

    tolerance: float = 0.01

    def rounds_left(self, losses: np.ndarray, errors: np.ndarray) -> int:
        done = len(losses) - 1
        if done < 2 * _WINDOW:
            return 2 * _WINDOW - done
        fall = losses[-2 * _WINDOW : -_WINDOW].mean() - losses[-_WINDOW:].mean()
        return 0 if fall <= self.tolerance * errors[-1] else _WINDOW


@dataclass(frozen=True)
class Patience:
    """Stop when the best round lies `rounds` back, and at least a fifth of the way.

    Under dropout the loss wanders, and its slow fall takes longer to show the more trees there are.
    """

    rounds: int

    def rounds_left(self, losses: np.ndarray, errors: np.ndarray) -> int:
        done, best = len(losses) - 1, int(losses.argmin())
        return max(best + max(self.rounds, best // 4) - done, 0)


@dataclass
class Validation:
    """One recipe's runs, one for each fold."""

    recipe: Recipe
    runs: list[Run]
    fixed_rounds: int | None

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Each round's pooled validation loss, and its standard error."""
        weight, total, squares = np.sum([run.losses for run in self.runs if run.losses], axis=0).T
        mean = total / weight
        return mean, np.sqrt(np.maximum(squares / weight - mean**2, 0) / weight)

    def next_stop(self) -> int | None:
        done = len(self.runs[0].weights)
        if not self.runs[0].losses:
            losses = errors = np.zeros(1)
        elif self.fixed_rounds is not None or done == self.recipe.max_rounds:
            return None
        else:
            losses, errors = self.curve()
        if self.fixed_rounds is not None:
            return self.fixed_rounds
        more = self.recipe.stop_rule.rounds_left(losses, errors)
        return min(done + more, self.recipe.max_rounds) if more else None

    @property
    def best_round(self) -> int:
        return int(self.curve()[0].argmin()) if self.fixed_rounds is None else self.fixed_rounds


def _is_large(sample: Sample) -> bool:
    return sample.values.nbytes > _LARGE_MATRIX_BYTES


def _all_rows(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(sample.n_rows, dtype=np.uint32), np.empty(0, np.uint32)


def fit_rounds(
    sample: Sample, recipe: Recipe, n_rounds: int, team: Team, before: Ensemble | None = None
) -> Run:
    """Fit on all rows, perhaps carrying on from an earlier fit."""
    fold = Fold(
        sample, recipe.loss, *_all_rows(sample), (before.start, before.scale) if before else None
    )
    run = Run(recipe)
    if before:
        run.trees.resume(before.forest)
    run.attach(fold, recipe.trees.prepare(fold, team, before and before.forest), team)
    run.advance(n_rounds, before.ledger.rounds if before else ())
    run.detach()
    return run


def fit_validated(
    sample: Sample, parts: list[Part], recipe: Recipe, team: Team
) -> tuple[Run, int, np.ndarray]:
    """A fit on all rows, the best of its rounds, and the validation loss by round."""
    # Where the folds leave a thread idle, the final fit grows beside them.
    beside = len(parts) > 1 and len(parts) % team.size and not _is_large(sample)
    (validation,) = validate(
        [*parts, (sample, *_all_rows(sample))] if beside else parts, [recipe], [None], team
    )
    best, curve, last = validation.best_round, validation.curve()[0], validation.runs[-1]
    if beside:
        return last, best, curve
    del validation, last
    return fit_rounds(sample, recipe, best, team), best, curve


def validate(
    parts: Sequence[Part],
    recipes: Sequence[Recipe],
    fixed_rounds: Sequence[int | None],
    team: Team,
) -> list[Validation]:
    """Run recipes that share a loss and a kind of tree on every fold, binning each fold once.

    A lone recipe on a large matrix is the exception, if its kind allows: it bins each fold again
    at every turn, so that only one fold's bins take memory.
    """
    n_fits = len(recipes) * len(parts)
    validations = [
        Validation(recipe, [Run(recipe, n_fits) for _ in parts], rounds)
        for recipe, rounds in zip(recipes, fixed_rounds, strict=True)
    ]
    is_large = _is_large(parts[0][0])
    keep = not (is_large and len(recipes) == 1 and recipes[0].trees.bins_cheaply)
    outer, inner = (Team(), team) if is_large or len(parts) == 1 else (team, Team())
    kept: dict[int, tuple[Fold, Any]] = {}

    def prepare(number: int) -> tuple[Fold, Any]:
        sample, train, valid = parts[number]
        fold = Fold(sample, recipes[0].loss, train, valid)
        return fold, recipes[0].trees.prepare(fold, inner)

    def advance(job: tuple[Validation, int, int], threads: Team = inner) -> None:
        validation, number, stop = job
        run = validation.runs[number]
        if not run.is_attached:
            run.attach(*(kept.get(number) or prepare(number)), threads)
        run.advance(stop)
        if is_large or len(recipes) > 1:
            run.detach()

    if keep:
        kept.update(enumerate(outer.map(prepare, range(len(parts)))))
    while jobs := [
        (validation, number, stop)
        for validation in validations
        if (stop := validation.next_stop()) is not None
        for number in range(len(parts))
    ]:
        # A last job on its own would leave the other threads idle, so they share it.
        alone = jobs.pop() if len(jobs) % outer.size == 1 else None
        outer.map(advance, jobs)
        if alone:
            advance(alone, team)
    return validations
