"""Choosing an estimator's settings on purged folds of its training rows."""

import json
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.model_selection import ParameterGrid

from quantboost.cv.search import PurgedSearchCV, check_fit_count
from quantboost.cv.spans import Spans
from quantboost.cv.trials import Problem, Split, final_step, fit_model
from quantboost.runs.record import Figure, Record
from quantboost.study.spec import plain_settings


class TriedSetting(Record):
    """One combination of settings at one refit."""

    settings: str  # as JSON
    loss: Figure
    standard_error: Figure
    fold_losses: list[Figure]
    chosen: bool


class Tuned(NamedTuple):
    """A fitted estimator, and the search that chose it, if there was one."""

    estimator: Any
    tried: list[TriedSetting]
    splits: list[Split]


@dataclass(frozen=True)
class Tuning:
    """What to search, and on which folds."""

    grid: dict[str, list[Any]]
    n_iter: int | None
    folds: int
    horizon: int
    embargo: int
    one_standard_error: bool
    prefix: str = ""  # of the grid's names, once the estimator is a step of our own Pipeline

    def check_size(self) -> None:
        """Refuse a search of too many fits."""
        n_settings = len(ParameterGrid(self.grid))
        check_fit_count(min(self.n_iter or n_settings, n_settings), self.folds)

    def within(self, step: str) -> Self:
        """The same search, for an estimator that has become the Pipeline `step` of this name."""
        grid = {f"{step}__{name}": values for name, values in self.grid.items()}
        return replace(self, grid=grid, prefix=f"{step}__")

    def fit(self, estimator: Any, X: Any, y: np.ndarray, spans: Spans) -> Tuned:
        """Fit an `estimator` to features `X` and labels `y`, which occupy these `spans`."""
        chooses_rounds = getattr(final_step(estimator)[1], "n_estimators", None) == "auto"
        if not (self.grid or chooses_rounds):
            return Tuned(fit_model(estimator, Problem(X, y, None, spans)), [], [])
        search = PurgedSearchCV(
            estimator,
            self.grid,
            cv=self.folds,
            horizon=self.horizon,
            embargo=self.embargo,
            n_iter=self.n_iter,
            one_standard_error=self.one_standard_error,
            complexity=self._places_in_grid,
        ).fit(X, y, spans)
        return Tuned(search.best_estimator_, list(map(self._tried, search.trials_)), search.splits_)

    def _places_in_grid(self, settings: dict[str, Any]) -> list[int]:
        """A grid lists each setting's values simplest first."""
        places = []
        for name, values in self.grid.items():
            listed = list(map(repr, values))
            value = repr(settings[name])
            places.append(listed.index(value) if value in listed else 0)
        return places

    def _tried(self, trial: dict[str, Any]) -> TriedSetting:
        settings = {
            name.removeprefix(self.prefix): each for name, each in trial["settings"].items()
        }
        text = json.dumps(plain_settings(settings), sort_keys=True)
        return TriedSetting.of(trial | {"settings": text})
