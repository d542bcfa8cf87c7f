"""What makes a booster a regressor or a binary classifier."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from quantboost.boosting.effects import Interpretable
from quantboost.boosting.losses import HuberLoss, LogisticLoss, Loss, SquaredLoss
from quantboost.cv.rows import check_labels, check_target, check_weights, require_one_each
from quantboost.errors import InputError
from quantboost.reading.arrays import require_same_order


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
        return check_target(y)

    def _encode_target(self, y: Any) -> np.ndarray:
        return check_target(y)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the forecasts for `X`. `y` and `sample_weight` are as for `fit`."""
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        return _scored(r2_score, check_target(y), self.predict(X), sample_weight)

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
        return check_labels(y) == self.classes_[1]

    def _encode_target(self, y: Any) -> np.ndarray:
        classes, target = np.unique(check_labels(y), return_inverse=True)
        if len(classes) != 2:
            count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise InputError(f"Only binary classification is supported, but y has {count}.")
        self.classes_ = classes
        return target.astype(np.float64)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of right classes for `X`. `y` and `sample_weight` are as for `fit`."""
        require_same_order(X=X, y=y, sample_weight=sample_weight)
        return _scored(accuracy_score, check_labels(y), self.predict(X), sample_weight)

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


def _scored(
    metric: Callable[..., float], target: np.ndarray, forecast: np.ndarray, sample_weight: Any
) -> float:
    require_one_each(target, len(forecast))
    weights = check_weights(sample_weight, len(forecast))
    return float(metric(target, forecast, sample_weight=weights))


def _probabilities(raw: np.ndarray) -> np.ndarray:
    return expit(np.column_stack([-raw, raw]))
