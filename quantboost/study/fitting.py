"""One refit: tuning inside its training rows, and the checkpoint that saves doing it twice."""

import functools
import hashlib
import importlib.metadata
import inspect
import json
import site
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import joblib
import numpy as np
from sklearn.base import clone

from quantboost.audit.records import record_fit
from quantboost.boosting.estimator import Booster
from quantboost.cv.search import PurgedSearchCV
from quantboost.cv.spans import Spans
from quantboost.cv.trials import Problem, final_step, fit_model
from quantboost.errors import InputError
from quantboost.files import replacing, write_json
from quantboost.study.design import Design
from quantboost.study.models import Learner, features_for, load_fitted, model_suffix, save_fitted
from quantboost.version import __version__

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = (*site.getsitepackages(), sysconfig.get_path("stdlib"))
_LIBRARIES = ("numpy", "numba", "polars", "scikit-learn", "scipy", "deltalake")


class Task(NamedTuple):
    place: str  # for messages
    learner: Learner
    rows: Any  # a slice, or row numbers


class Fit(NamedTuple):
    model: Any
    trials: list[dict[str, Any]]
    record: dict[str, Any]


@functools.cache
def library_versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {"quantboost": __version__, "python": sys.version.split()[0], **versions}


@functools.cache
def code_digest() -> str:
    """Of the source and the libraries that fitting runs on."""
    digest = hashlib.sha256(
        json.dumps({**library_versions(), "python": sys.version_info[:2]}).encode()
    )
    for folder in ("boosting", "cv", "stats", "study"):
        for path in sorted((_PACKAGE / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _parts(estimator: Any) -> list[Any]:
    return [estimator, *estimator.get_params(deep=True).values()]


def _code_of(part: Any) -> list[Any]:
    """An installed class's version and file. For the user's own, also the files beside it."""
    name = getattr(part if inspect.isroutine(part) else type(part), "__module__", None) or ""
    package = sys.modules.get(name.partition(".")[0])
    path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    if name.startswith("quantboost.") or not path.is_file():
        return []
    files = [path]
    if not any(path.is_relative_to(folder) for folder in _INSTALLED):
        root = Path(getattr(package, "__file__", None) or path)
        files += sorted(root.parent.glob("**/*.py" if root.stem == "__init__" else "*.py"))
    return [getattr(package, "__version__", ""), *(file.read_bytes() for file in files)]


def learner_digest(learner: Learner) -> str:
    """Of its settings, and of the code of any class or function in it that is not ours."""
    parts = [
        *_parts(learner.estimator),
        *(each for values in learner.grid.values() for each in values),
    ]
    foreign = [_code_of(part) for part in parts]
    try:
        is_importable = all(
            type(part).__module__ != "__main__" and getattr(part, "__module__", "") != "__main__"
            for part in _parts(learner.estimator)
        )
        settings = joblib.hash(learner) if is_importable else cloudpickle.dumps(learner)
    except Exception:  # a local class or a lambda, which only cloudpickle can see into
        settings = cloudpickle.dumps(learner)
    return joblib.hash((settings, foreign))


def task_key(task: Task, design: Design, row_hashes: np.ndarray) -> str:
    digest = hashlib.sha256(
        f"{code_digest()} {learner_digest(task.learner)} {design.names}".encode()
    )
    digest.update(row_hashes[task.rows].tobytes())
    return digest.hexdigest()[:32]


def fit_task(task: Task, design: Design, n_jobs: int) -> Fit:
    learner, rows = task.learner, task.rows
    estimator = clone(learner.estimator)
    if isinstance(last := final_step(estimator)[1], Booster):
        last.set_params(n_jobs=n_jobs)
    start, known, y = design.dates[: len(design.y)][rows], design.known[rows], design.y[rows]
    problem = Problem(
        features_for(estimator, design, rows),
        y,
        None,
        Spans(np.arange(design.n_dates), start, known),
    )
    trials: list[dict[str, Any]] = []
    splits = []
    try:
        if learner.is_tuned:
            order = {name: list(map(repr, values)) for name, values in learner.grid.items()}
            search = PurgedSearchCV(
                estimator,
                learner.grid,
                cv=learner.folds,
                horizon=learner.horizon,
                embargo=learner.embargo,
                n_iter=learner.n_iter,
                one_standard_error=learner.one_standard_error,
                complexity=lambda settings: [
                    values.index(shown) if (shown := repr(settings[name])) in values else 0
                    for name, values in order.items()
                ],
            ).fit(problem.X, y, problem.spans)
            model, trials, splits = search.best_estimator_, search.trials_, search.splits_
        else:
            model = fit_model(estimator, problem)
    except (ValueError, TypeError) as error:
        raise InputError(f"{task.place}: {error}") from error
    for trial in trials:
        settings = {
            name.removeprefix("model__"): value for name, value in trial["settings"].items()
        }
        trial |= {
            "settings": json.dumps(settings, default=repr, sort_keys=True),
            "versions": json.dumps(library_versions()),
        }
    is_frozen = any(type(part).__name__ == "FrozenEstimator" for part in _parts(estimator))
    return Fit(
        model,
        trials,
        record_fit(design.X[: len(design.y)][rows], y, start, known, splits, is_frozen),
    )


class Checkpoints:
    """Each fit's model, and a JSON file that is written last and marks it as whole."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def load(self, key: str) -> Fit | None:
        try:
            saved = json.loads((self.folder / f"{key}.fit.json").read_bytes())
            return Fit(
                load_fitted(self.folder / f"{key}{saved['suffix']}"),
                saved["trials"],
                saved["record"],
            )
        except Exception:  # absent or damaged: either way it is fitted again
            return None

    def save(self, key: str, fit: Fit) -> None:
        with replacing(self.folder / f"{key}{model_suffix(fit.model)}") as path:
            save_fitted(fit.model, path)
        write_json(
            self.folder / f"{key}.fit.json",
            {"suffix": model_suffix(fit.model), "trials": fit.trials, "record": fit.record},
        )
