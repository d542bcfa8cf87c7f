"""From the [models] of a study to its forecasters, with every setting checked."""

import importlib
import inspect
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid

from quantboost import user_code
from quantboost.boosting.dart.estimators import DartClassifier, DartRegressor
from quantboost.boosting.estimator import Booster
from quantboost.boosting.smooth.estimators import SmoothBoostClassifier, SmoothBoostRegressor
from quantboost.cv.trials import configure, final_step, unfitted_copy
from quantboost.errors import InputError, at_place, suggest
from quantboost.features.labels import Label
from quantboost.study.forecasters.foreign import EstimatorForecaster
from quantboost.study.forecasters.libraries import is_estimator, library_of, reporting_errors
from quantboost.study.forecasters.linear import Linear
from quantboost.study.forecasters.own import Baseline, BoosterForecaster, LinearForecaster
from quantboost.study.forecasters.protocol import Forecaster
from quantboost.study.forecasters.tuning import Tuning
from quantboost.study.spec import Model, WalkForwardPlan

_REGRESSORS = {"smooth": SmoothBoostRegressor, "dart": DartRegressor}
_CLASSIFIERS = {"smooth": SmoothBoostClassifier, "dart": DartClassifier}
_SET_BY_THE_STUDY = (
    *("horizon", "cv", "embargo", "warm_start"),
    *("classifier", "use_features", "categorical"),
)
_MOST_CANDIDATES_CHECKED = 200


def _names_a_file(estimator: Any) -> bool:
    return isinstance(estimator, str) and (":" in estimator or estimator.endswith(".py"))


def source_file(model: Model, folder: Path) -> Path | None:
    """The file that holds a `model`'s class, if the study names one. Paths start from `folder`."""
    return user_code.file_of(model.estimator, folder) if _names_a_file(model.estimator) else None


def make_forecasters(
    models: Mapping[str, Model], label: Label, plan: WalkForwardPlan, folder: Path
) -> dict[str, Forecaster]:
    """A forecaster for each model.

    Args:
        models: The study's [models].
        label: Its [label].
        plan: Its [walk_forward].
        folder: What the paths of estimators' files start from.
    """
    forecasters = {}
    for name, model in models.items():
        tuning = Tuning(
            grid=model.grid,
            n_iter=model.n_iter,
            folds=plan.folds,
            horizon=label.horizon,
            embargo=plan.embargo_for(label),
            one_standard_error=plan.one_standard_error,
        )
        with at_place(f"models.{name}"), reporting_errors():
            tuning.check_size()
            forecasters[name] = _make(model, tuning, label.is_binary, folder)
    return forecasters


def _make(model: Model, tuning: Tuning, classify: bool, folder: Path) -> Forecaster:
    if (model.kind == "estimator") != (model.estimator is not None):
        raise InputError("`estimator` goes with the kind estimator, which needs it.")
    if model.kind == "estimator":
        estimator = _their_estimator(model, folder)
    else:
        estimator = _our_estimator(model, classify)
    if is_classifier(estimator) != classify:
        raise InputError(
            "a classifier goes with a label whose transform is 'sign', and a regressor with any "
            "other."
        )
    if isinstance(last := final_step(estimator)[1], Booster):
        last.set_params(horizon=tuning.horizon)
        for settings in itertools.islice(ParameterGrid(model.grid), _MOST_CANDIDATES_CHECKED):
            final_step(configure(estimator, settings))[1].check_settings()
    if isinstance(estimator, Booster):
        return BoosterForecaster(estimator, tuning)
    if model.kind == "mean":
        return Baseline(estimator, tuning)
    if model.kind == "linear":
        return LinearForecaster(estimator, tuning)
    return EstimatorForecaster(estimator, tuning)


def _unknown_key(name: str, known: list[str]) -> InputError:
    return InputError(f"unknown key {name}. {suggest(name, [*known, *Model.model_fields])}")


def _our_estimator(model: Model, classify: bool) -> Any:
    estimator: Any
    if model.kind in _REGRESSORS:
        estimator = (_CLASSIFIERS if classify else _REGRESSORS)[model.kind]()
    else:
        estimator = Linear(classifier=classify, use_features=model.kind == "linear")
    known = [name for name in estimator.get_params() if name not in _SET_BY_THE_STUDY]
    for name in (*model.settings, *model.grid):
        if name not in known:
            raise _unknown_key(name, known)
    return estimator.set_params(**model.settings)


def _their_estimator(model: Model, folder: Path) -> Any:
    found = _find(model.estimator, folder)
    if not all(hasattr(found, name) for name in ("fit", "get_params", "__sklearn_tags__")):
        raise InputError(
            f"{model.estimator!r:.80} is not a scikit-learn estimator. It needs `fit` and "
            "`predict`, and to derive from sklearn.base.BaseEstimator."
        )
    settings = model.settings
    parameters = inspect.signature(found if isinstance(found, type) else type(found)).parameters
    if model.n_iter and not model.grid and "n_iter" in parameters:  # there is nothing to draw from
        settings["n_iter"] = model.n_iter
    if isinstance(found, type):  # its constructor may need some of the settings
        found = found(**{name: value for name, value in settings.items() if name in parameters})
    estimator = unfitted_copy(found)
    for name, value in settings.items():
        _require_setting(estimator, name, value, settings)
    estimator.set_params(**settings)
    for name, values in model.grid.items():
        _require_setting(estimator, name, values[0], settings)
    return estimator


def _find(estimator: Any, folder: Path) -> Any:
    if not isinstance(estimator, str):
        return estimator
    if _names_a_file(estimator):
        return user_code.load(estimator, folder)
    module, _, name = estimator.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{estimator!r} cannot be imported ({error}). Check the name, or install its package. "
            "Write a class in a file of your own as 'file.py:Class'."
        ) from error


def _require_setting(estimator: Any, name: str, value: Any, others: dict[str, Any]) -> None:
    """`step__setting` belongs to a step, which one of the `others` may be about to replace."""
    nested = estimator.get_params(deep=True) | others
    step, _, own_name = name.rpartition("__")
    owner = nested.get(step) if step else estimator
    if not is_estimator(owner):
        raise _unknown_key(name, list(nested))
    library = library_of(owner)
    siblings = {} if step else others
    if not library.takes(owner, own_name, siblings | {own_name: value}):
        prefix = name.removesuffix(own_name)
        raise _unknown_key(name, [prefix + each for each in library.settings(owner)])
