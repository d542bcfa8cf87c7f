"""Opening saved boosters. `model_file.py` defines the file, and `Booster.save` writes it."""

from pathlib import Path
from typing import Any

from quantboost.boosting.dart.estimators import DartClassifier, DartRegressor
from quantboost.boosting.dart.forest import HistogramForest
from quantboost.boosting.model_file import NewerFormatError, SavedModel
from quantboost.boosting.smooth.estimators import SmoothBoostClassifier, SmoothBoostRegressor
from quantboost.boosting.smooth.forest import SmoothForest
from quantboost.errors import StorageError

_ESTIMATORS = {
    estimator._saved_as: estimator
    for estimator in (SmoothBoostRegressor, SmoothBoostClassifier, DartRegressor, DartClassifier)
}
_FORESTS = {SmoothForest.kind: SmoothForest, HistogramForest.kind: HistogramForest}


def load_model(path: str | Path) -> Any:
    """Read a booster written by its `save`, without running any code from the file.

    Args:
        path: The model file.

    Returns:
        The fitted booster. Its `library_version_` says which release wrote it.

    Raises:
        StorageError: The file is missing, unreadable or damaged, or is from a later release.
    """
    try:
        content = Path(path).read_bytes()
    except FileNotFoundError as error:
        raise StorageError(
            f"There is no model file {path}. Check the path, or save the model there first."
        ) from error
    except OSError as error:
        raise StorageError(
            f"{path} cannot be read: {error.strerror or error}. Check that it is a model file "
            "that you may read."
        ) from error
    return model_from_bytes(content, path)


def model_from_bytes(content: bytes, source: object) -> Any:
    """Like `load_model`, for a file that is already in memory.

    Args:
        content: What the booster's `to_bytes` returned, or all the bytes of its file.
        source: Where they came from. It is used only in messages.

    Raises:
        StorageError: The bytes are damaged, or are from a later release.
    """
    try:
        saved = SavedModel.from_bytes(content, _FORESTS)
        return _ESTIMATORS[saved.estimator]._from_saved(saved)
    except NewerFormatError as error:
        raise StorageError(f"{source} has {error}. Upgrade quantboost to read it.") from None
    # zipfile, its decompressors, NumPy and JSON each have their own exceptions for bad bytes.
    except Exception as error:
        raise StorageError(
            f"{source} is truncated, damaged or not a quantboost model. Restore it from a copy, "
            "or fit the model and save it again."
        ) from error
