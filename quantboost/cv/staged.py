"""How a search lets a booster score all of its rounds from one fit."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

# The features of all rows, the training rows and the validation rows. Folds that hold the very
# same X share its copy; a Pipeline gives each fold its own, transformed on its training rows.
FoldData = tuple[Any, np.ndarray, np.ndarray]


class StagedResult(NamedTuple):
    settings: dict[str, Any]  # what validation chose, to be fixed in the refit
    forecasts: list[np.ndarray]  # for each fold's validation rows; probabilities for a classifier
    curve: np.ndarray | None  # the pooled loss after round 0, 1, ...


@runtime_checkable
class StagedEstimator(Protocol):
    def validate_staged(
        self,
        folds: Sequence[FoldData],
        y: Any,
        candidates: Sequence[dict[str, Any]],
        sample_weight: Any,
        times: Any,
    ) -> list[StagedResult]: ...
