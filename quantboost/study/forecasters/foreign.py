"""An estimator from another library, or one that the user wrote."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from quantboost.cv.trials import unfitted_copy
from quantboost.errors import InputError
from quantboost.runs.record import Explanation
from quantboost.study.forecasters.encoding import Encoding, Features, Form
from quantboost.study.forecasters.fitted import PICKLE_SUFFIX, FittedModel
from quantboost.study.forecasters.libraries import (
    is_estimator,
    library_of,
    parts_of,
    reporting_errors,
    with_allowed_names,
)
from quantboost.study.forecasters.pickles import to_pickle
from quantboost.study.forecasters.protocol import Learned, Training
from quantboost.study.forecasters.tuning import Tuning

_ROWS_TRIED = 100  # after a fit, to see that the model can forecast from that form too
_FORMS_IN_WORDS = {
    Form.CATEGORIES: "a pandas frame with categories",
    Form.DUMMIES: "a pandas frame of numbers",
    Form.ARRAY: "a NumPy array",
}


@dataclass(frozen=True)
class EstimatorForecaster:
    """Anything with scikit-learn's interface. The methods are those of `Forecaster`.

    Estimators do not say reliably what they take: LightGBM's tags deny categories, and a class of
    the user's may index a matrix. So each fit offers the richest form first, and keeps the first
    that works.
    """

    estimator: Any
    tuning: Tuning

    suffix = PICKLE_SUFFIX
    is_baseline = False
    fits_side_by_side = False

    def fit(self, training: Training, threads: int) -> Learned:
        forms = [Form.DUMMIES, Form.ARRAY]
        if training.features.levels:
            forms.insert(0, Form.CATEGORIES)
        failures: dict[Form, InputError] = {}
        for form in forms:
            try:
                with reporting_errors():
                    return self._fit_in(form, training, threads)
            except InputError as error:
                # A passing shortage must not decide what the model sees.
                if isinstance(error.__cause__, MemoryError | OSError):
                    raise
                failures[form] = error
        raise InputError(_in_words(failures)) from failures[forms[0]].__cause__

    def explain(self, model: FittedModel) -> Explanation | None:
        return None

    def _fit_in(self, form: Form, training: Training, threads: int) -> Learned:
        features = training.features
        encoding = Encoding(form, features.levels_present())
        categories = list(features.levels) if form is Form.CATEGORIES else []

        def ready(value: Any) -> Any:
            return _for_this_fit(value, categories, threads) if is_estimator(value) else value

        estimator = ready(self.estimator)
        grid = {name: list(map(ready, values)) for name, values in self.tuning.grid.items()}
        tuning = replace(self.tuning, grid=grid)
        if not _takes_missing_values(estimator):
            estimator = Pipeline([("impute", _imputer(features, form)), ("model", estimator)])
            tuning = tuning.within("model")
        X = with_allowed_names(estimator, encoding.apply(features))
        tuned = tuning.fit(estimator, X, training.y.copy(), training.spans)
        model = FittedModel(to_pickle(tuned.estimator), self.suffix, encoding)
        model.predict(features, np.arange(len(training.y))[-_ROWS_TRIED:], threads)
        is_prefitted = any(isinstance(part, FrozenEstimator) for part in parts_of(tuned.estimator))
        return Learned(model, tuned.tried, tuned.splits, is_prefitted)


def _for_this_fit(estimator: Any, categories: list[str], threads: int) -> Any:
    estimator = unfitted_copy(estimator)
    for part in parts_of(estimator):
        library = library_of(part)
        settings = library.defaults(part) | library.for_threads(part, threads)
        if categories:
            settings |= library.for_categories(part, categories)
        if settings:
            part.set_params(**settings)
    return estimator


def _takes_missing_values(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return isinstance(estimator[0], SimpleImputer)
    return bool(get_tags(estimator).input_tags.allow_nan)


def _imputer(features: Features, form: Form) -> Any:
    """Fills each number's gaps with its mean. As a step, it learns those within each fold."""
    means = SimpleImputer(keep_empty_features=True)
    if form is Form.ARRAY:
        return means
    if form is Form.DUMMIES:
        return means.set_output(transform="pandas")
    # One step for each stretch of numbers or of categories keeps the columns in their order.
    stretches = itertools.groupby(features.names, lambda name: name in features.levels)
    steps = [
        (f"stretch {number}", "passthrough" if are_categories else means, list(names))
        for number, (are_categories, names) in enumerate(stretches)
    ]
    return ColumnTransformer(steps, verbose_feature_names_out=False).set_output(transform="pandas")


def _in_words(failures: dict[Form, InputError]) -> str:
    """One message if every form failed alike, and else each form's own."""
    first_to_give: dict[str, Form] = {}
    for form, error in failures.items():
        first_to_give.setdefault(str(error), form)
    if len(first_to_give) == 1:
        return next(iter(first_to_give))
    lines = [f"  Given {_FORMS_IN_WORDS[form]}: {text}" for text, form in first_to_give.items()]
    return "\n".join(["It failed with the features in every form.", *lines])
