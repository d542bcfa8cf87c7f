"""A study's models: making, describing, saving and loading them."""

import importlib
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from quantboost.boosting.dart.estimators import DartClassifier, DartRegressor
from quantboost.boosting.estimator import Booster
from quantboost.boosting.persistence import load_model
from quantboost.boosting.smooth.estimators import SmoothBoostClassifier, SmoothBoostRegressor
from quantboost.cv.search import check_fit_count
from quantboost.cv.trials import configure, final_step, forecast
from quantboost.errors import InputError, suggest
from quantboost.study.design import Design
from quantboost.study.linear import Linear
from quantboost.study.spec import Model, Study

_BOOSTERS = {
    "smooth": (SmoothBoostRegressor, SmoothBoostClassifier),
    "dart": (DartRegressor, DartClassifier),
}
_SET_BY_THE_STUDY = (
    "horizon",
    "cv",
    "embargo",
    "warm_start",
    "classifier",
    "use_features",
    "categorical",
)
_PREDICTED_AT_ONCE = 200_000


class Learner(NamedTuple):
    """All that a fit depends on, apart from its rows."""

    estimator: Any
    grid: dict[str, list[Any]]
    n_iter: int | None
    folds: int
    embargo: int
    one_standard_error: bool
    horizon: int

    @property
    def is_tuned(self) -> bool:
        return (
            bool(self.grid)
            or getattr(final_step(self.estimator)[1], "n_estimators", None) == "auto"
        )


def make_learners(study: Study) -> dict[str, Learner]:
    learners = {}
    for name, model in study.models.items():
        try:
            learners[name] = _make_learner(study, model)
        except InputError as error:
            raise InputError(f"models.{name}: {error}") from error
    return learners


def _make_learner(study: Study, model: Model) -> Learner:
    plan, horizon, grid, settings = (
        study.walk_forward,
        study.label.horizon,
        model.grid,
        dict(model.model_extra or {}),
    )
    classify = study.label.transform == "sign"
    if (model.kind == "estimator") != (model.estimator is not None):
        raise InputError("`estimator` goes with the kind estimator, which needs it.")
    if model.kind in _BOOSTERS:
        estimator: Any = _BOOSTERS[model.kind][classify]()
    elif model.kind == "estimator":
        estimator = _instantiate(model.estimator)
    else:
        categorical = tuple(
            k
            for k, feature in enumerate(study.features.values())
            if getattr(feature, "categorical", False)
        )
        estimator = Linear(
            classifier=classify, use_features=model.kind == "linear", categorical=categorical
        )
    if is_classifier(estimator) != classify:
        raise InputError(
            "a classifier goes with a label whose transform is 'sign', and a regressor with any "
            "other."
        )
    known = [
        name
        for name in estimator.get_params()
        if model.kind == "estimator" or name not in _SET_BY_THE_STUDY
    ]
    for name in (*settings, *grid):
        if name not in known:
            raise InputError(f"unknown key {name}. {suggest(name, [*known, *Model.model_fields])}")
    estimator.set_params(**settings)
    candidates = ParameterGrid(grid)
    check_fit_count(min(model.n_iter or len(candidates), len(candidates)), plan.folds)
    if isinstance(last := final_step(estimator)[1], Booster):
        last.set_params(horizon=horizon)
        for number in range(min(len(candidates), 200)):
            final_step(configure(estimator, candidates[number]))[1].check_settings()
    first = estimator[0] if isinstance(estimator, Pipeline) else estimator
    if not (
        hasattr(first, "__sklearn_tags__")
        and get_tags(first).input_tags.allow_nan
        and (first is estimator or isinstance(first, SimpleImputer))
    ):
        estimator = Pipeline(
            [("impute", SimpleImputer(keep_empty_features=True)), ("model", estimator)]
        )
        grid = {f"model__{name}": values for name, values in grid.items()}
    embargo = horizon if plan.embargo is None else plan.embargo
    return Learner(
        estimator, grid, model.n_iter, plan.folds, embargo, plan.one_standard_error, horizon
    )


def _instantiate(estimator: Any) -> Any:
    if not isinstance(estimator, str):
        return clone(estimator)
    module, _, name = estimator.rpartition(".")
    try:
        kind = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{estimator!r} cannot be imported ({error}). Check the name, or install its package."
        ) from error
    if not (isinstance(kind, type) and hasattr(kind, "fit") and hasattr(kind, "get_params")):
        raise InputError(f"{estimator!r} is not a scikit-learn estimator's class.")
    return kind()


def features_for(model: Any, design: Design, rows: Any) -> Any:
    """Our boosters take names and categories; any other model takes a plain matrix."""
    return design.frame(rows) if isinstance(model, Booster) else design.X[rows]


def predict(model: Any, design: Design, rows: np.ndarray) -> np.ndarray:
    blocks = np.array_split(rows, 1 + len(rows) // _PREDICTED_AT_ONCE)
    return np.concatenate(
        [
            forecast(model, features_for(model, design, block)) if len(block) else []
            for block in blocks
        ],
        dtype=np.float64,
    )


def explain(model: Any, design: Design) -> dict[str, Any] | None:
    """A booster's importances, and the partial effects of its three leading features."""
    if not isinstance(model, Booster) or not model.n_estimators_:
        return None
    shares = model.feature_importances_
    leading = [design.names[k] for k in np.argsort(-shares, kind="stable")[:3] if shares[k] > 0]
    effects = {}
    for name in leading:
        other = next((each for each in leading if each != name), None)
        effect = model.partial_effect(name, by=other)
        effects[name] = effect.select("curve", "value", "forecast").to_dict(as_series=False)
    return {"importance": dict(zip(design.names, shares.tolist(), strict=True)), "effects": effects}


def model_suffix(model: Any) -> str:
    return (
        ".qbm"
        if isinstance(model, Booster)
        else ".json"
        if isinstance(model, Linear)
        else ".pickle"
    )


def save_fitted(model: Any, path: Path) -> None:
    if path.suffix == ".pickle":
        path.write_bytes(cloudpickle.dumps(model))
    else:
        model.save(path)


def load_fitted(path: Path) -> Any:
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    return load_model(path) if path.suffix == ".qbm" else Linear.load(path)
