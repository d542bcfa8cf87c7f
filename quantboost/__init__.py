"""Does this signal really predict, and does it earn after costs?

Names are imported when first used, so that `import quantboost` is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from quantboost.errors import AuditError, InputError
from quantboost.version import __version__

_MODULES = {
    "boosting.dart.estimators": "DartClassifier DartRegressor",
    "boosting.persistence": "load_model",
    "boosting.smooth.estimators": "SmoothBoostClassifier SmoothBoostRegressor",
    "cv.search": "PurgedSearchCV",
    "cv.splitters": "CombinatorialPurgedKFold HVBlock PurgedHoldout PurgedKFold WalkForward",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quantboost' has no attribute {name!r}")
    return getattr(importlib.import_module(f"quantboost.{_HOMES[name]}"), name)
