"""A few forecasts of a fit, which show whether the user's code still does the same with it.

A pickle holds only the name of any module that can be imported, and that module may be edited.
"""

import numpy as np

from quantboost.runs.record import Probe
from quantboost.study.forecasters.encoding import Encoding, Features, Form
from quantboost.study.forecasters.fitted import FittedModel

_ROWS = 20
_TOLERANCE = 1e-4  # relative to the largest forecast; another machine may round differently


def make_probe(model: FittedModel, features: Features, rows: np.ndarray) -> Probe | None:
    """A `model`'s probe from the last of these `rows` of `features`. None if it is random."""
    coded = Encoding(Form.CODES, model.encoding.levels).apply(features.take(rows[-_ROWS:]))
    unanswered = Probe.of({"names": features.names, "rows": coded, "forecasts": []})
    probe = unanswered.model_copy(update={"forecasts": _forecasts(model, unanswered).tolist()})
    return probe if probe.rows and still_holds(probe, model) else None


def still_holds(probe: Probe, model: FittedModel) -> bool:
    """Whether a `model` gives the forecasts of its `probe` again."""
    tolerance = _TOLERANCE * np.abs(probe.forecasts).max()
    return np.allclose(_forecasts(model, probe), probe.forecasts, rtol=0, atol=tolerance)


def _forecasts(model: FittedModel, probe: Probe) -> np.ndarray:
    X = np.array(probe.rows, np.float32)
    return model.predict(Features(X, probe.names, model.encoding.levels), np.arange(len(X)), 1)
