"""The baselines: a linear model, and the training mean. Their files are plain JSON."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import ClassifierTags, RegressorTags

from quantboost.errors import InputError
from quantboost.version import __version__

FORMAT = 1
_MOST_LEVELS = 255


@dataclass(eq=False, repr=False)
class Linear(BaseEstimator):
    """Least squares, or logistic regression, on standardised features. Missing values get the mean.

    `alpha` is the ridge penalty; the default only settles collinear features.
    """

    alpha: float = 1e-6
    classifier: bool = False
    use_features: bool = True
    categorical: tuple[int, ...] = ()

    def _expanded(self, X: np.ndarray) -> np.ndarray:
        numeric = np.delete(X, self.categorical, axis=1).astype(np.float64)
        dummies = [
            X[:, [column]] == levels
            for column, levels in zip(self.categorical, self.levels_, strict=True)
        ]
        return np.hstack([numeric, *dummies]) if dummies else numeric

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.array([0, 1])
        self.levels_ = [
            np.unique(X[~np.isnan(X[:, column]), column])[:_MOST_LEVELS]
            for column in self.categorical
        ]
        self.means_ = self.coef_ = np.empty(0)
        self.intercept_ = float(
            logit(np.clip(y.mean(), 1e-9, 1 - 1e-9)) if self.classifier else y.mean()
        )
        if self.use_features:
            Z = self._expanded(X)
            self.means_ = np.nansum(Z, axis=0) / np.maximum(
                np.count_nonzero(~np.isnan(Z), axis=0), 1
            )
            Z -= self.means_
            Z[np.isnan(Z)] = 0
            scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z))
            scale[scale <= 1e-12 * np.abs(self.means_)] = np.inf
            Z /= scale
            model = (
                LogisticRegression(C=1 / max(self.alpha, 1e-12))
                if self.classifier
                else Ridge(self.alpha, copy_X=False)
            )
            model.fit(Z, y)
            self.coef_, self.intercept_ = (
                np.ravel(model.coef_) / scale,
                float(np.ravel(model.intercept_)[0]),
            )
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The forecast; for a classifier, in log odds."""
        total = np.full(len(X), self.intercept_)
        # Column by column, a row's forecast does not depend on which rows come with it.
        for column, mean, weight in zip(self._expanded(X).T, self.means_, self.coef_, strict=False):
            total += weight * np.nan_to_num(column - mean)
        return total

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return expit(np.outer(self.predict(X), [-1, 1]))

    def save(self, path: Path) -> None:
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        record = {
            "format": FORMAT,
            "library_version": __version__,
            "settings": self.get_params(),
            "fitted": fitted,
        }
        path.write_text(json.dumps(record, default=np.ndarray.tolist))

    @classmethod
    def load(cls, path: Path) -> Self:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise InputError(
                f"{path} comes from quantboost {record['library_version']}. Upgrade to read it."
            )
        model = cls(**record["settings"])
        for name, value in record["fitted"].items():
            setattr(model, name, value)
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.input_tags.allow_nan = (
            "classifier" if self.classifier else "regressor",
            True,
        )
        tags.classifier_tags, tags.regressor_tags = (
            (ClassifierTags(), None) if self.classifier else (None, RegressorTags())
        )
        return tags
