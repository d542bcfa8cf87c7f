"""The forecasters that are quantboost's own: the boosters, the linear model and the baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from quantboost.runs.record import Explanation
from quantboost.study.forecasters.encoding import Encoding, Form
from quantboost.study.forecasters.fitted import BOOSTER_SUFFIX, LINEAR_SUFFIX, FittedModel
from quantboost.study.forecasters.linear import Linear
from quantboost.study.forecasters.protocol import Learned, Training
from quantboost.study.forecasters.tuning import Tuning

_FEATURES_EXPLAINED = 3


def _learn(estimator: Any, tuning: Tuning, training: Training, form: Form, suffix: str) -> Learned:
    encoding = Encoding(form, training.features.levels_present())
    tuned = tuning.fit(estimator, encoding.apply(training.features), training.y, training.spans)
    model = FittedModel(tuned.estimator.to_bytes(), suffix, encoding)
    return Learned(model, tuned.tried, tuned.splits)


@dataclass(frozen=True)
class BoosterForecaster:
    """A smooth or DART booster. The methods are those of `Forecaster`."""

    booster: Any
    tuning: Tuning

    suffix = BOOSTER_SUFFIX
    is_baseline = False
    fits_side_by_side = True

    def fit(self, training: Training, threads: int) -> Learned:
        booster = clone(self.booster).set_params(n_jobs=threads)
        return _learn(booster, self.tuning, training, Form.POLARS, self.suffix)

    def explain(self, model: FittedModel) -> Explanation | None:
        """Its importances, and the partial effects of its leading features."""
        booster = model.estimator()
        if not booster.n_estimators_:
            return None
        names = booster.feature_names_in_.tolist()
        shares = booster.feature_importances_
        ranked = np.argsort(-shares, kind="stable")[:_FEATURES_EXPLAINED]
        leading = [names[feature] for feature in ranked if shares[feature] > 0]
        effects = {}
        for name in leading:
            other = next((each for each in leading if each != name), None)
            effect = booster.partial_effect(name, by=other).select("curve", "value", "forecast")
            effects[name] = effect.to_dict(as_series=False)
        importance = dict(zip(names, shares.tolist(), strict=True))
        return Explanation.of({"importance": importance, "effects": effects})


@dataclass(frozen=True)
class LinearForecaster:
    """Least squares or logistic regression. The methods are those of `Forecaster`."""

    linear: Linear
    tuning: Tuning

    suffix = LINEAR_SUFFIX
    is_baseline = False
    fits_side_by_side = True

    def fit(self, training: Training, threads: int) -> Learned:
        features = training.features
        categorical = tuple(map(features.names.index, features.levels))
        linear = clone(self.linear).set_params(categorical=categorical)
        return _learn(linear, self.tuning, training, Form.CODES, self.suffix)

    def explain(self, model: FittedModel) -> Explanation | None:
        return None


@dataclass(frozen=True)
class Baseline(LinearForecaster):
    """The training mean: a linear model that uses no feature."""

    is_baseline = True
