"""Fitting and forecasting, as scikit-learn expects them, for either kind of booster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from quantboost.boosting.binning import spread_sample
from quantboost.boosting.dropout import Dropout
from quantboost.boosting.ensemble import CELLS_AT_ONCE, Ensemble
from quantboost.boosting.folds import Sample
from quantboost.boosting.inputs import FeatureSchema, Table
from quantboost.boosting.loop import Recipe, StopRule, TreeKind
from quantboost.boosting.losses import Loss
from quantboost.boosting.model_file import SavedModel
from quantboost.boosting.rounds import Part, Validation, fit_rounds, fit_validated, validate
from quantboost.boosting.settings import Rule, check_settings
from quantboost.cv.offer import offered_spans
from quantboost.cv.rows import check_weights, require_one_each
from quantboost.cv.spans import Spans
from quantboost.cv.splitters import PurgedKFold
from quantboost.cv.staged import FoldData, StagedResult
from quantboost.errors import InputError
from quantboost.files import write_file
from quantboost.kernels.stopping import stop_if_abandoned
from quantboost.kernels.team import Team, thread_count
from quantboost.reading.arrays import require_same_order

_FEWEST_ROWS_AT_ONCE = 4096
_QUANTILE_SAMPLE = 2048
_N_QUANTILES = 21  # every fifth percentile
# New trees must be of the same shape as the old, and serve the same loss.
_FIXED_WHILE_CONTINUED = ("depth", "max_depth", "max_leaves", "base_learner", "gate_shape", "loss")


@dataclass(eq=False, repr=False)
class Booster(BaseEstimator):
    """The settings and the fit that the smooth and DART boosters share.

    Args:
        subsample: The share of the rows that each tree is fitted on.
        colsample: The share of the columns that each tree may use.
        categorical_features: Names or positions. Text and category columns need no listing.
        embargo: The dates dropped after each validation block, where `cv` is a number.
        max_estimators: The most rounds that `n_estimators="auto"` tries.
        warm_start: Whether `fit` carries on from the last fit, up to a larger `n_estimators`.
    """

    _: KW_ONLY
    subsample: float = 1.0
    colsample: float = 1.0
    categorical_features: Sequence[int | str] | None = None
    embargo: int = 0
    max_estimators: int = 2000
    warm_start: bool = False

    __metadata_request__fit: ClassVar = {"times": True}
    # The class that a model file names. A user's subclass is saved as the booster it extends.
    _saved_as: ClassVar[str]
    # Limits on settings that come from the kind of tree.
    _own_rules: ClassVar[Mapping[str, Rule]] = {}

    def _trees(self) -> TreeKind:
        raise NotImplementedError

    def _dropout(self) -> Dropout:
        raise NotImplementedError

    def _stop_rule(self) -> StopRule:
        raise NotImplementedError

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _encode_target(self, y: Any) -> np.ndarray:
        raise NotImplementedError

    def check_settings(self) -> None:
        """Raise the error that `fit` would raise for a bad setting."""
        self._recipe()

    def _recipe(self) -> Recipe:
        check_settings(self._own_settings(), self._own_rules)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return Recipe(
            self._trees(),
            self._loss(),
            self._dropout(),
            self.subsample,
            self.colsample,
            seed,
            self.max_estimators,
            self._stop_rule(),
        )

    def _own_settings(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def _team(self) -> Team:
        return Team(thread_count(self.n_jobs))

    def _read(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        times: Any,
        team: Team,
        schema: FeatureSchema | None = None,
    ) -> tuple[FeatureSchema, Sample]:
        require_same_order(X=X, y=y, sample_weight=sample_weight, times=times)
        if schema is None:
            declared = () if self.categorical_features is None else self.categorical_features
            table = Table(X, allow_text=len(declared) > 0)
            schema = FeatureSchema.learn(table, declared)
        else:
            table = schema.read(X, type(self).__name__)
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        target = self._encode_target(y)
        require_one_each(target, table.n_rows)
        if times is None:
            times = offered_spans(y, are_needed=self.n_estimators == "auto")
        spans = None if times is None else Spans.of(times, table.n_rows, self.horizon or 1)
        horizon = self.horizon or (1 if spans is None else spans.horizon)
        weights = check_weights(sample_weight, table.n_rows)
        values = schema.encode(table, np.float32, team)
        return schema, Sample(values, schema.is_categorical, target, weights, spans, horizon)

    def _parts(self, sample: Sample) -> list[Part]:
        rows = np.arange(sample.n_rows)
        spans = sample.spans or Spans.of(rows, horizon=sample.horizon)
        splits = self.cv
        if isinstance(splits, Integral):
            n_dates = int(np.count_nonzero(np.bincount(spans.start)))
            if n_dates < 2:
                raise InputError(
                    f"Choosing the number of trees needs two dates or more, but X has "
                    f"{sample.n_rows} sample(s) on one. Give n_estimators as a number."
                )
            splits = PurgedKFold(min(int(splits), n_dates), embargo=self.embargo, balance="rows")
        if hasattr(splits, "split"):
            groups = spans if hasattr(splits, "folds") else spans.start
            splits = splits.split(rows, sample.target, groups=groups)
        parts = [
            (sample, rows[train].astype(np.uint32), rows[valid].astype(np.uint32))
            for train, valid in splits
        ]
        if not parts or not all(len(train) and len(valid) for _, train, valid in parts):
            raise InputError("cv must give at least one split, each with training and test rows.")
        return parts

    def fit(self, X: Any, y: Any, sample_weight: Any = None, times: Any = None) -> Self:
        """Fit the booster.

        Args:
            X: The features: a NumPy array, or a pandas or polars frame.
            y: The target, one value for each row.
            sample_weight: Each row's weight. Zero leaves a row out.
            times: Each row's time, or two columns (time, end). Without it the rows are taken to
                be one series in time order.
        """
        recipe = self._recipe()
        before = self._continued(recipe)
        with self._team() as team:
            known = self.schema_ if before else None
            schema, sample = self._read(X, y, sample_weight, times, team, known)
            if self.n_estimators == "auto":
                run, n_rounds, curve = fit_validated(sample, self._parts(sample), recipe, team)
            else:
                n_rounds = self.n_estimators
                curve = None
                run = fit_rounds(sample, recipe, n_rounds, team, before)
        self._adopt(schema, Ensemble.of(run, n_rounds), _quantiles(sample), run.divisor, curve)
        return self

    def _adopt(
        self,
        schema: FeatureSchema,
        ensemble: Ensemble,
        quantiles: np.ndarray,
        divisor: float,
        curve: np.ndarray | None,
    ) -> None:
        self.schema_ = schema
        self.ensemble_ = ensemble
        self.quantiles_ = quantiles
        self.n_estimators_ = ensemble.n_rounds
        self.validation_loss_ = curve
        chosen: Any = getattr(self, "loglik_divisor", "auto")
        self.loglik_divisor_ = divisor if chosen == "auto" else chosen
        self.n_features_in_ = schema.n_features
        self.fitted_settings_ = self.get_params(deep=False)
        self.__dict__.pop("feature_names_in_", None)
        if schema.names is not None:
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def _continued(self, recipe: Recipe) -> Ensemble | None:
        if not (self.warm_start and hasattr(self, "ensemble_")):
            return None
        if self.n_estimators == "auto" or self.n_estimators < self.n_estimators_:
            raise InputError(
                f"To continue a fit of {self.n_estimators_} rounds, n_estimators must be a number "
                f"at least that large, not {self.n_estimators!r}."
            )
        for name in _FIXED_WHILE_CONTINUED:
            if getattr(self, name, None) != self.fitted_settings_.get(name):
                raise InputError(f"{name} cannot change while a fit is continued.")
        return self.ensemble_

    def validate_staged(
        self,
        folds: Sequence[FoldData],
        y: Any,
        candidates: Sequence[dict[str, Any]],
        sample_weight: Any,
        times: Any,
    ) -> list[StagedResult]:
        """Cross-validate settings, scoring every round of one fit for each fold and setting.

        Args:
            folds: For each, the features of all rows, its training rows and its validation rows.
            y: The target of all rows.
            candidates: The settings to try, each as for `set_params`.
            sample_weight: As for `fit`.
            times: As for `fit`.
        """
        models = []
        families: dict[str, list[int]] = {}
        for number, candidate in enumerate(candidates):
            stop_if_abandoned()
            model = clone(self).set_params(**candidate)
            models.append(model)
            recipe = model._recipe()
            shared = (type(recipe.trees), recipe.loss, model.categorical_features, model.horizon)
            families.setdefault(repr(shared), []).append(number)
        results: dict[int, StagedResult] = {}
        with self._team() as team:
            for numbers in families.values():
                family = [models[number] for number in numbers]
                samples: dict[int, Sample] = {}
                for X, _, _ in folds:
                    if id(X) not in samples:
                        _, samples[id(X)] = family[0]._read(X, y, sample_weight, times, team)
                parts = [(samples[id(X)], train, valid) for X, train, valid in folds]
                results.update(zip(numbers, _validate_family(family, parts, team), strict=True))
        return [results[number] for number in range(len(models))]

    def _each_block(self, X: Any, function: Callable[[np.ndarray, Team], np.ndarray]) -> np.ndarray:
        """Apply a function to the encoded rows, a block at a time, which bounds the memory."""
        check_is_fitted(self, "ensemble_")
        table = self.schema_.read(X, type(self).__name__)
        size = max(CELLS_AT_ONCE // table.n_columns, _FEWEST_ROWS_AT_ONCE)
        dtype = self.ensemble_.forest.dtype
        results = []
        with self._team() as team:
            for first in range(0, table.n_rows, size):
                stop_if_abandoned()
                rows = slice(first, first + size)
                results.append(function(self.schema_.encode(table, dtype, team, rows), team))
        return np.concatenate(results)

    def _rounds(self, n_rounds: Any) -> int:
        check_is_fitted(self, "ensemble_")
        rounds = self.n_estimators_ if n_rounds is None else n_rounds
        if not isinstance(rounds, Integral) or not 0 <= int(rounds) <= self.n_estimators_:
            raise InputError(f"n_rounds must be from 0 to {self.n_estimators_}, not {n_rounds!r}.")
        return int(rounds)

    def _raw(self, X: Any, n_rounds: int | None) -> np.ndarray:
        rounds = self._rounds(n_rounds)
        return self._each_block(X, lambda values, team: self.ensemble_.raw(values, rounds, team))

    def _encoded(self, X: Any) -> np.ndarray:
        return self._each_block(X, lambda values, _: values.T).T

    def _staged_raw(self, X: Any) -> Iterator[np.ndarray]:
        values = self._encoded(X)
        with self._team() as team:
            yield from self.ensemble_.staged(values, team)

    def save(self, path: str | Path) -> None:
        """Write the model to one file, which `load_model` reads without running any code.

        Args:
            path: The file, by custom ending in ".qbm". One that exists is replaced in one step.

        Raises:
            StorageError: The file cannot be written.
        """
        write_file(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        """The content of the file that `save` writes, which `model_from_bytes` reads."""
        check_is_fitted(self, "ensemble_")
        saved = SavedModel(
            estimator=self._saved_as,
            settings=self.fitted_settings_,
            schema=self.schema_,
            ensemble=self.ensemble_,
            quantiles=self.quantiles_,
            divisor=self.loglik_divisor_,
            validation_loss=self.validation_loss_,
            classes=getattr(self, "classes_", None),
        )
        return saved.to_bytes()

    @classmethod
    def _from_saved(cls, saved: SavedModel) -> Self:
        model = cls(**saved.settings)
        model._adopt(
            saved.schema, saved.ensemble, saved.quantiles, saved.divisor, saved.validation_loss
        )
        if saved.classes is not None:
            model.classes_ = saved.classes
        model.library_version_ = saved.library_version
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _validate_family(models: list[Booster], parts: list[Part], team: Team) -> list[StagedResult]:
    """Settings that differ only in a fixed number of rounds share their fits."""
    keys = []
    longest: dict[tuple[Recipe, bool], int | None] = {}
    for model in models:
        stop_if_abandoned()
        is_auto = model.n_estimators == "auto"
        key = (model._recipe(), is_auto)
        keys.append(key)
        longest[key] = None if is_auto else max(longest.get(key) or 0, model.n_estimators)
    found = validate(parts, [recipe for recipe, _ in longest], list(longest.values()), team)
    validations: dict[tuple[Recipe, bool], Validation] = dict(zip(longest, found, strict=True))
    results = []
    for (recipe, is_auto), model in zip(keys, models, strict=True):
        validation = validations[recipe, is_auto]
        if not is_auto:
            validation = replace(validation, fixed_rounds=model.n_estimators)
        rounds = validation.best_round
        forecasts = [
            recipe.loss.forecast(Ensemble.of(run, rounds).raw_at(sample.values, valid, team))
            for run, (sample, _, valid) in zip(validation.runs, parts, strict=True)
        ]
        results.append(StagedResult({"n_estimators": rounds}, forecasts, validation.curve()[0]))
    return results


def _quantiles(sample: Sample) -> np.ndarray:
    """Each feature's percentiles 0, 5, ..., 100, or its commonest category throughout."""
    rows = spread_sample(np.arange(sample.n_rows), _QUANTILE_SAMPLE)
    ordered = np.sort(sample.values.take(rows, axis=1), axis=1)
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    positions = np.outer(last, np.linspace(0, 1, _N_QUANTILES)).round().astype(np.intp)
    quantiles = np.take_along_axis(ordered, positions, axis=1).astype(np.float64)
    for feature in np.flatnonzero(sample.is_categorical & (last > 0)):
        quantiles[feature] = np.bincount(ordered[feature, : last[feature] + 1].astype(int)).argmax()
    return quantiles
