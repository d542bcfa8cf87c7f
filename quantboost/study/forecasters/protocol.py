"""What the study asks of anything that forecasts."""

from typing import NamedTuple, Protocol

import numpy as np

from quantboost.cv.spans import Spans
from quantboost.cv.trials import Split
from quantboost.runs.record import Explanation
from quantboost.study.forecasters.encoding import Features
from quantboost.study.forecasters.fitted import FittedModel
from quantboost.study.forecasters.tuning import TriedSetting


class Training(NamedTuple):
    """All that a fit may see."""

    features: Features
    y: np.ndarray
    spans: Spans


class Learned(NamedTuple):
    """What a fit gives back: its model, and what the report and the audits need to know."""

    model: FittedModel
    tried: list[TriedSetting]
    splits: list[Split]
    has_prefitted_step: bool = False


class Forecaster(Protocol):
    """One of a study's models, before it is fitted.

    It is frozen and can be pickled. Its fields are all that a fit depends on besides its rows, so
    they name the fit's checkpoint.
    """

    @property
    def suffix(self) -> str:
        """That of its fits' files."""

    @property
    def is_baseline(self) -> bool:
        """Whether it makes no claim to predict."""

    @property
    def fits_side_by_side(self) -> bool:
        """Whether several of its fits may run at once in threads of one process."""

    def fit(self, training: Training, threads: int) -> Learned:
        """Learn from the `training` rows, on at most so many `threads`."""

    def explain(self, model: FittedModel) -> Explanation | None:
        """What one of its fitted models has learned, if that can be said."""
