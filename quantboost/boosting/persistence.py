"""The model file: a zip of NumPy arrays and a JSON header. Loading it runs no code."""

import inspect
import json
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from quantboost.boosting.dart.estimators import DartClassifier, DartRegressor
from quantboost.boosting.dart.forest import HistogramForest
from quantboost.boosting.dropout import Ledger, Round
from quantboost.boosting.ensemble import Ensemble
from quantboost.boosting.estimator import Booster
from quantboost.boosting.inputs import FeatureSchema
from quantboost.boosting.smooth.estimators import SmoothBoostClassifier, SmoothBoostRegressor
from quantboost.boosting.smooth.forest import SmoothForest
from quantboost.cv.splitters import PurgedSplitter
from quantboost.errors import InputError
from quantboost.files import replacing
from quantboost.version import __version__

FORMAT = 1
_ESTIMATORS = (SmoothBoostRegressor, SmoothBoostClassifier, DartRegressor, DartClassifier)
_FORESTS: dict[str, Any] = {forest.kind: forest for forest in (SmoothForest, HistogramForest)}
_SPLITTERS = {splitter.__name__: splitter for splitter in PurgedSplitter.__subclasses__()}


def _plain(value: Any) -> Any:
    """What JSON gets for a setting that it has no type for."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if type(value).__name__ in _SPLITTERS:
        names = inspect.signature(type(value)).parameters
        return {"splitter": type(value).__name__, **{name: getattr(value, name) for name in names}}
    return str(value)


def save_model(model: Booster, path: Path) -> None:
    ensemble, schema, rounds = model.ensemble_, model.schema_, model.ensemble_.ledger.rounds
    settings = dict(model.fitted_settings_)
    if isinstance(settings["random_state"], np.random.RandomState):
        settings["random_state"] = None
    classes = getattr(model, "classes_", None)
    header = {
        "format": FORMAT,
        "library_version": __version__,
        "estimator": next(kind.__name__ for kind in _ESTIMATORS if isinstance(model, kind)),
        "settings": settings,
        "forest": ensemble.forest.kind,
        "start": ensemble.start,
        "scale": ensemble.scale,
        "divisor": model.loglik_divisor_,
        "names": schema.names,
        "categories": schema.categories,
        "classes": None if classes is None else [classes.tolist(), classes.dtype.str],
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header, default=_plain).encode(), np.uint8),
        "offsets": schema.offsets,
        "scales": schema.scales,
        "quantiles": model.quantiles_,
        "omitted": np.concatenate([np.empty(0, np.int64), *(entry.omitted for entry in rounds)]),
        "rounds": np.array([(len(k), factor, weight) for k, factor, weight in rounds]).reshape(
            -1, 3
        ),
        **{
            f"forest_{field.name}": getattr(ensemble.forest, field.name)
            for field in fields(ensemble.forest)
        },
    }
    if model.validation_loss_ is not None:
        arrays["validation_loss"] = model.validation_loss_
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_model(path: str | Path) -> Any:
    """Read a booster written by its `save`. `library_version_` says which release wrote it."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] > FORMAT:
            raise InputError(
                f"{path} has model format {header['format']}, from quantboost "
                f"{header['library_version']}. Upgrade quantboost to read it."
            )
        return _rebuild(header, arrays)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not a quantboost model ({error}). Save it again."
        ) from error


def _rebuild(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Booster:
    settings = header["settings"]
    if isinstance(settings["cv"], dict):
        settings["cv"] = _SPLITTERS[settings["cv"].pop("splitter")](**settings["cv"])
    model = {kind.__name__: kind for kind in _ESTIMATORS}[header["estimator"]](**settings)
    categories = {int(column): levels for column, levels in header["categories"].items()}
    schema = FeatureSchema(header["names"], categories, arrays["offsets"], arrays["scales"])
    kind = _FORESTS[header["forest"]]
    parts = [arrays[f"forest_{field.name}"] for field in fields(kind)]
    forest = kind(*(part if part.ndim else part.item() for part in parts))
    counts, factors, weights = arrays["rounds"].T
    omitted = np.split(arrays["omitted"].astype(np.intp), np.cumsum(counts, dtype=np.intp))
    ledger = Ledger(list(map(Round, omitted, factors.tolist(), weights.tolist())))
    if not forest.check(schema.n_features) or len(forest.credit) != len(counts):
        raise ValueError("its trees are inconsistent")
    ensemble = Ensemble(header["start"], header["scale"], forest, ledger)
    model._adopt(
        schema, ensemble, arrays["quantiles"], header["divisor"], arrays.get("validation_loss")
    )
    if header["classes"] is not None:
        model.classes_ = np.array(*header["classes"])
    model.library_version_ = header["library_version"]
    return model
