"""A few forecasts of a fit, which show whether the user's code still does the same with it.

A pickle holds only the name of any module that can be imported, and that module may be edited.
"""

from collections.abc import Mapping

import numpy as np

from quantboost.errors import at_place
from quantboost.runs.record import Probe
from quantboost.study.design import Design
from quantboost.study.fits import Contestant, Fits, place_of
from quantboost.study.forecasters.encoding import Encoding, Features, Form
from quantboost.study.forecasters.fitted import FittedModel
from quantboost.study.forecasts import rows_by_window
from quantboost.study.prepared import Plan
from quantboost.user_code import importing_beside

_ROWS = 20
_TOLERANCE = 1e-4  # relative to the largest forecast; another machine may round differently


def probe_models(
    contestants: Mapping[str, Contestant], fits: Fits, design: Design, plan: Plan
) -> dict[str, Probe | None]:
    """A probe of the last fit of each model that runs the user's own code.

    Args:
        contestants: The models.
        fits: Their fits.
        design: The rows.
        plan: The windows that were fitted.
    """
    probed = {name: each for name, each in contestants.items() if each.provenance.has_own_code}
    if not probed:
        return {}
    rows = rows_by_window(design, plan)[-1]
    time = plan.calendar[plan.windows[-1].refit]
    probes = {}
    for name, contestant in probed.items():
        with at_place(place_of(name, time)), importing_beside(contestant.source):
            probes[name] = _make_probe(fits.by_model[name][-1].model, design.features, rows)
    return probes


def _make_probe(model: FittedModel, features: Features, rows: np.ndarray) -> Probe | None:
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
