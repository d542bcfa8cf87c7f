"""What makes a booster a regressor or a binary classifier."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from quantboost.boosting.effects import Interpretable
from quantboost.boosting.losses import HuberLoss, LogisticLoss, Loss, SquaredLoss
from quantboost.errors import InputError


def _reject(bad: np.ndarray, what: str) -> None:
    if bad.any():
        raise InputError(
            f"The target y is {what} in {bad.sum():,} rows, first in row {bad.argmax()}. "
            "Leave those rows out."
        )


@dataclass(eq=False, repr=False)
class Regressor(RegressorMixin, Interpretable):
    """A booster of a number.

    Args:
        loss: "squared" or "huber".
        huber_delta: Where Huber's loss bends, in robust standard deviations of the residuals.
    """

    _: KW_ONLY
    loss: str = "squared"
    huber_delta: float = 1.345

    def _loss(self) -> Loss:
        losses = {"squared": SquaredLoss(), "huber": HuberLoss(self.huber_delta)}
        return losses[self.loss]

    def _as_numbers(self, y: Any) -> np.ndarray:
        return np.asarray(y, float)

    def _encode_target(self, y: Any) -> np.ndarray:
        target = column_or_1d(y, warn=True).astype(np.float64, copy=False)
        _reject(np.isnan(target), "missing (NaN)")
        _reject(np.isinf(target), "infinite (inf)")
        return target

    def predict(self, X: Any, n_rounds: int | None = None) -> np.ndarray:
        """The forecast of the whole model, or of the model as it stood after `n_rounds`."""
        return self._raw(X, n_rounds)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The forecast after round 1, 2, ..."""
        return self._staged_raw(X)


class Classifier(ClassifierMixin, Interpretable):
    """A booster of the log odds of the second of two classes."""

    def _loss(self) -> Loss:
        return LogisticLoss()

    def _as_numbers(self, y: Any) -> np.ndarray:
        return np.asarray(y) == self.classes_[1]

    def _encode_target(self, y: Any) -> np.ndarray:
        labels = column_or_1d(y, warn=True)
        _reject(np.asarray((labels != labels) | (labels == None)), "missing (NaN)")  # noqa: E711
        if labels.dtype.kind == "f":
            _reject(np.isinf(labels), "infinite (inf)")
        check_classification_targets(labels)
        classes, target = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise InputError(f"Only binary classification is supported, but y has {count}.")
        self.classes_ = classes
        return target.astype(np.float64)

    def decision_function(self, X: Any, n_rounds: int | None = None) -> np.ndarray:
        """The log odds of `classes_[1]`."""
        return self._raw(X, n_rounds)

    def predict_proba(self, X: Any, n_rounds: int | None = None) -> np.ndarray:
        return _probabilities(self._raw(X, n_rounds))

    def predict(self, X: Any, n_rounds: int | None = None) -> np.ndarray:
        return self._classes(self._raw(X, n_rounds))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return map(_probabilities, self._staged_raw(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return map(self._classes, self._staged_raw(X))

    def _classes(self, raw: np.ndarray) -> np.ndarray:
        return self.classes_[(raw > 0).astype(np.intp)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _probabilities(raw: np.ndarray) -> np.ndarray:
    return expit(np.column_stack([-raw, raw]))
