"""Fitting and forecasting, as scikit-learn expects them, for either kind of booster."""

from collections.abc import Callable, Iterator, Sequence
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
from quantboost.boosting.ensemble import Ensemble
from quantboost.boosting.folds import Sample, check_weights
from quantboost.boosting.inputs import FeatureSchema, Table
from quantboost.boosting.loop import Recipe, StopRule, TreeKind
from quantboost.boosting.losses import Loss
from quantboost.boosting.model_file import SavedModel
from quantboost.boosting.rounds import Part, Validation, fit_rounds, fit_validated, validate
from quantboost.boosting.settings import check_settings
from quantboost.cv.spans import Spans
from quantboost.cv.splitters import PurgedKFold
from quantboost.cv.staged import FoldData, StagedResult
from quantboost.errors import InputError
from quantboost.files import write_file
from quantboost.kernels.team import Team, thread_count

_CELLS_AT_ONCE = 1 << 21
_QUANTILE_SAMPLE = 2048


@dataclass(eq=False, repr=False)
class Booster(BaseEstimator):
    """The settings and the fit that the smooth and DART boosters share."""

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
        check_settings(self._own_settings())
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
        if schema is None:
            declared = () if self.categorical_features is None else self.categorical_features
            table = Table(X, allow_text=len(declared) > 0)
            schema = FeatureSchema.learn(table, declared)
        else:
            table = schema.read(X, type(self).__name__)
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        target = self._encode_target(y)
        if len(target) != table.n_rows:
            raise InputError(f"X has {table.n_rows:,} rows, but y has {len(target):,}.")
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

        `times` is each row's time, or two columns (time, end). Without it the rows are taken to
        be one series in time order.
        """
        recipe = self._recipe()
        before = self._continued(recipe)
        with self._team() as team:
            schema, sample = self._read(
                X, y, sample_weight, times, team, self.schema_ if before else None
            )
            if self.n_estimators == "auto":
                run, n_rounds, curve = fit_validated(sample, self._parts(sample), recipe, team)
            else:
                n_rounds, curve = self.n_estimators, None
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
        self.schema_, self.ensemble_, self.quantiles_ = schema, ensemble, quantiles
        self.n_estimators_, self.validation_loss_ = ensemble.n_rounds, curve
        self.loglik_divisor_ = getattr(self, "loglik_divisor", "auto")
        self.loglik_divisor_ = divisor if self.loglik_divisor_ == "auto" else self.loglik_divisor_
        self.n_features_in_, self.fitted_settings_ = schema.n_features, self.get_params(deep=False)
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
        for name in ("depth", "max_depth", "max_leaves", "base_learner", "gate_shape", "loss"):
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
        """Cross-validate settings, scoring every round of one fit for each fold and setting."""
        models = [clone(self).set_params(**candidate) for candidate in candidates]
        families: dict[str, list[int]] = {}
        for number, model in enumerate(models):
            recipe = model._recipe()
            shared = (type(recipe.trees), recipe.loss, model.categorical_features, model.horizon)
            families.setdefault(repr(shared), []).append(number)
        results: dict[int, StagedResult] = {}
        with self._team() as team:
            for numbers in families.values():
                samples: dict[int, Sample] = {}
                for X, _, _ in folds:
                    if id(X) not in samples:
                        samples[id(X)] = models[numbers[0]]._read(X, y, sample_weight, times, team)[
                            1
                        ]
                parts = [(samples[id(X)], train, valid) for X, train, valid in folds]
                family = _validate_family([models[number] for number in numbers], parts, team)
                results.update(zip(numbers, family, strict=True))
        return [results[number] for number in range(len(models))]

    def _each_block(self, X: Any, function: Callable[[np.ndarray, Team], np.ndarray]) -> np.ndarray:
        """Apply a function to the encoded rows, a block at a time, which bounds the memory."""
        check_is_fitted(self, "ensemble_")
        table = self.schema_.read(X, type(self).__name__)
        size, dtype = max(_CELLS_AT_ONCE // table.n_columns, 4096), self.ensemble_.forest.dtype
        with self._team() as team:
            return np.concatenate(
                [
                    function(
                        self.schema_.encode(table, dtype, team, slice(first, first + size)), team
                    )
                    for first in range(0, table.n_rows, size)
                ]
            )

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
    keys = [(model._recipe(), model.n_estimators == "auto") for model in models]
    longest: dict[tuple[Recipe, bool], int | None] = {}
    for key, model in zip(keys, models, strict=True):
        longest[key] = None if key[1] else max(longest.get(key) or 0, model.n_estimators)
    found = validate(parts, [recipe for recipe, _ in longest], list(longest.values()), team)
    validations: dict[tuple[Recipe, bool], Validation] = dict(zip(longest, found, strict=True))
    results = []
    for key, model in zip(keys, models, strict=True):
        validation = (
            validations[key]
            if key[1]
            else replace(validations[key], fixed_rounds=model.n_estimators)
        )
        rounds = validation.best_round
        forecasts = [
            key[0].loss.forecast(Ensemble.of(run, rounds).raw_at(sample.values, valid, team))
            for run, (sample, _, valid) in zip(validation.runs, parts, strict=True)
        ]
        results.append(StagedResult({"n_estimators": rounds}, forecasts, validation.curve()[0]))
    return results


def _quantiles(sample: Sample) -> np.ndarray:
    """Each feature's percentiles 0, 5, ..., 100, or its commonest category throughout."""
    rows = spread_sample(np.arange(sample.n_rows), _QUANTILE_SAMPLE)
    ordered = np.sort(sample.values.take(rows, axis=1), axis=1)
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    positions = np.outer(last, np.linspace(0, 1, 21)).round().astype(np.intp)
    quantiles = np.take_along_axis(ordered, positions, axis=1).astype(np.float64)
    for feature in np.flatnonzero(sample.is_categorical & (last > 0)):
        quantiles[feature] = np.bincount(ordered[feature, : last[feature] + 1].astype(int)).argmax()
    return quantiles
