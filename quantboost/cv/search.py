"""Grid and random search by purged cross-validation."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from quantboost.cv.base import PurgedSplitter, count_rows
from quantboost.cv.rows import check_labels, check_target, check_weights, require_one_each
from quantboost.cv.spans import Spans
from quantboost.cv.splitters import PurgedKFold
from quantboost.cv.staged import StagedResult
from quantboost.cv.trials import Problem, Split, configure, fit_model, run_trials
from quantboost.errors import InputError, suggest
from quantboost.kernels.stopping import stop_if_abandoned
from quantboost.reading.arrays import require_same_order
from quantboost.reading.frames import collected
from quantboost.stats.losses import ROW_LOSSES
from quantboost.stats.means import MeanTest, mean_test

MAX_FITS = 10_000
_SKLEARN_NAMES = {
    "neg_mean_squared_error": "squared_error",
    "neg_mean_absolute_error": "absolute_error",
    "neg_log_loss": "log_loss",
}


def _has(method: str) -> Callable[[Any], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method)


def check_fit_count(n_settings: int, n_splits: int, limit: int = MAX_FITS) -> None:
    if n_settings * n_splits > limit:
        raise InputError(
            f"{n_settings:,} settings on {n_splits:,} splits make {n_settings * n_splits:,} fits; "
            f"the limit is {limit:,}. Use a smaller grid, or n_iter for a random search."
        )


@dataclass(eq=False, repr=False)
class PurgedSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Choose among `param_grid`, or `n_iter` random draws from it, by the pooled row loss.

    For our boosters the number of rounds is chosen with the rest, from one fit per fold and
    setting.

    Args:
        estimator: Any scikit-learn estimator or Pipeline.
        param_grid: Each setting's values, or with `n_iter` its distribution.
        cv: A splitter, a list of splits, or a number of purged folds.
        horizon: The labels' length in dates. None reads it from the spans.
        embargo: The dates dropped after each validation block, where `cv` is a number.
        n_iter: The number of random draws. None tries the whole grid.
        scoring: "squared_error", "absolute_error", "log_loss", or a function (y, forecast) that
            gives each row's loss.
        one_standard_error: Take the simplest setting whose loss exceeds the best by no more than
            the standard error of that difference, clustered by date.
        complexity: A function of the settings that is lowest for the simplest. Without it, the
            first in the grid is the simplest.
        refit: Whether to fit the chosen setting on all rows, as `best_estimator_`.
        max_fits: A larger search is refused before it starts.
        n_jobs: How many fits run at once. Our boosters go by their own `n_jobs` instead.
        random_state: The seed of the draws.
    """

    estimator: Any
    param_grid: Any = None
    _: KW_ONLY
    cv: Any = 5
    horizon: int | None = None
    embargo: int = 0
    n_iter: int | None = None
    scoring: Any = None
    one_standard_error: bool = False
    complexity: Callable[[dict[str, Any]], Any] | None = None
    refit: bool = True
    max_fits: int = MAX_FITS
    n_jobs: int | None = None
    random_state: Any = 0

    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, times: Any = None
    ) -> Self:
        """Try every setting on every split, and refit the best on all rows.

        Args:
            X: The features.
            y: The target.
            groups: Each row's time, or two columns (time, end).
            sample_weight: Each row's weight, in the fits and in the loss.
            times: Another name for `groups`, as the boosters call it.
        """
        if groups is None and times is None:
            raise InputError(
                "PurgedSearchCV needs each row's time: pass groups=times. "
                "For one series in time order, pass groups=np.arange(len(X))."
            )
        own = [
            value
            for name, value in self.estimator.get_params().items()
            if name.rpartition("__")[2] == "horizon"
        ]
        horizon = max(value or 1 for value in (self.horizon, getattr(self.cv, "horizon", 1), *own))
        require_same_order(X=X, y=y, groups=groups, sample_weight=sample_weight, times=times)
        X = collected(X)
        spans = Spans.of(times if groups is None else groups, count_rows(X), horizon)
        n_rows = len(spans.start)
        problem = Problem(X, self._checked(y), check_weights(sample_weight, n_rows), spans)
        require_one_each(problem.y, n_rows)
        row_loss = self._row_loss()
        target = self._target(problem.y)
        candidates, splits = self._candidates_and_splits(problem)
        results = run_trials(self.estimator, candidates, problem, splits, self.n_jobs)

        tested = np.concatenate([valid for _, valid in splits])
        losses = []
        for result in results:
            stop_if_abandoned()
            losses.append(row_loss(target[tested], np.concatenate(result.forecasts)))
        if not all(np.isfinite(loss).all() for loss in losses):
            raise InputError("A validation loss is not finite. Check y and the forecasts for NaN.")
        self._choose(candidates, results, losses, problem, splits, horizon)
        del results, losses  # the refit may need their memory
        if self.refit:
            self.best_estimator_ = fit_model(configure(self.estimator, self.best_params_), problem)
        return self

    def _choose(
        self,
        candidates: list[dict[str, Any]],
        results: list[StagedResult],
        losses: list[np.ndarray],
        problem: Problem,
        splits: list[Split],
        horizon: int,
    ) -> None:
        """Record the trials and the best of them, given each one's loss on every tested row."""
        tested = np.concatenate([valid for _, valid in splits])
        dates = problem.spans.start[tested]
        weights = np.ones(len(tested)) if problem.weights is None else problem.weights[tested]
        length = problem.spans.horizon if horizon == 1 else horizon

        def test_of(loss: np.ndarray) -> MeanTest:
            stop_if_abandoned()
            return mean_test(loss, dates, length, weights)

        tests = [test_of(loss) for loss in losses]
        best = int(np.argmin([test.mean for test in tests]))
        settings = [
            {**candidate, **result.settings}
            for candidate, result in zip(candidates, results, strict=True)
        ]
        if self.one_standard_error:
            gaps = [test_of(loss - losses[best]) for loss in losses]
            close = [number for number, gap in enumerate(gaps) if not gap.mean > gap.standard_error]
            best = min(
                close,
                key=lambda number: self.complexity(settings[number]) if self.complexity else number,
            )
        bounds = np.cumsum([len(valid) for _, valid in splits])[:-1]
        fold_weights = np.split(weights, bounds)
        self.trials_ = [
            {
                "settings": settings[number],
                "loss": tests[number].mean,
                "standard_error": tests[number].standard_error,
                "fold_losses": [
                    float(np.average(part, weights=w))
                    for part, w in zip(np.split(loss, bounds), fold_weights, strict=True)
                ],
                "chosen": number == best,
            }
            for number, loss in enumerate(losses)
        ]
        self.best_index_ = best
        self.best_params_ = settings[best]
        self.best_score_ = -tests[best].mean
        self.splits_ = splits
        self.validation_loss_ = results[best].curve

    def _row_loss(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        if callable(self.scoring):
            return self.scoring
        name = self.scoring or ("log_loss" if is_classifier(self.estimator) else "squared_error")
        name = _SKLEARN_NAMES.get(name, name)
        if name not in ROW_LOSSES:
            raise InputError(f"There is no scoring {name!r}. {suggest(name, ROW_LOSSES)}")
        return ROW_LOSSES[name]

    def _checked(self, y: Any) -> np.ndarray:
        return check_labels(y) if is_classifier(self.estimator) else check_target(y)

    def _target(self, y: np.ndarray) -> np.ndarray:
        if not is_classifier(self.estimator):
            return y.astype(np.float64)
        classes, target = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise InputError(f"The search supports two classes, but y has {len(classes)}.")
        return target.astype(np.float64)

    def _candidates_and_splits(self, problem: Problem) -> tuple[list[dict[str, Any]], list[Split]]:
        grid = self.param_grid or {}
        if self.n_iter is None:
            settings = ParameterGrid(grid)
        elif self.one_standard_error and self.complexity is None:
            raise InputError(
                "Random draws have no order, so one_standard_error needs `complexity`."
            )
        else:
            settings = ParameterSampler(grid, self.n_iter, random_state=self.random_state)
        splitter = (
            PurgedKFold(int(self.cv), embargo=self.embargo, balance="rows")
            if isinstance(self.cv, Integral)
            else self.cv
        )
        if not hasattr(splitter, "split"):
            splits: Any = list(splitter)
            check_fit_count(len(settings), len(splits), self.max_fits)
        else:
            groups = problem.spans if isinstance(splitter, PurgedSplitter) else problem.spans.start
            check_fit_count(
                len(settings), splitter.get_n_splits(problem.X, problem.y, groups), self.max_fits
            )
            splits = splitter.split(problem.X, problem.y, groups)
        rows = np.arange(len(problem.y), dtype=np.uint32)
        return list(settings), [(rows[train], rows[valid]) for train, valid in splits]

    @property
    def cv_results_(self) -> dict[str, Any]:
        """The trials in the shape that scikit-learn's searches give, with losses negated."""
        check_is_fitted(self, "trials_")
        scores = -np.array([trial["loss"] for trial in self.trials_])
        by_fold = -np.array([trial["fold_losses"] for trial in self.trials_]).T
        return {
            "params": [trial["settings"] for trial in self.trials_],
            "mean_test_score": scores,
            "standard_error": np.array([trial["standard_error"] for trial in self.trials_]),
            "rank_test_score": 1 + (scores[:, None] < scores).sum(axis=1),
            **{f"split{number}_test_score": fold for number, fold in enumerate(by_fold)},
        }

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def predict(self, X: Any) -> np.ndarray:
        return self._best().predict(collected(X))

    @available_if(_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._best().predict_proba(collected(X))

    def score(self, X: Any, y: Any) -> float:
        require_same_order(X=X, y=y)
        return self._best().score(collected(X), self._checked(y))

    @property
    def classes_(self) -> np.ndarray:
        return self._best().classes_

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)
