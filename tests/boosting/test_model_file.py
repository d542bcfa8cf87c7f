"""A model file gives back the model that was saved, or is refused."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import quantboost as qb
from quantboost.boosting import model_file
from quantboost.boosting.persistence import model_from_bytes

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format_1"
REFUSAL = "model.qbm is truncated, damaged or not a quantboost model. Restore it"
X, Y, _ = qb.simulate("linear", 200, 0)


@pytest.fixture(scope="module", params=[qb.SmoothBoostRegressor, qb.DartRegressor])
def model(request):
    return request.param(max_estimators=3).fit(X[:, :2].round(), Y)


def flipped(content, position, bit):
    damaged = bytearray(content)
    damaged[position] ^= 1 << bit
    return bytes(damaged)


def is_refused(content):
    try:
        model_from_bytes(content, "model.qbm")
    except qb.StorageError as error:
        return str(error).startswith(REFUSAL)
    return False


def unsealed(content, number, without=None):
    """The same arrays in a plain zip, under another format number."""
    arrays = dict(np.load(io.BytesIO(content)))
    header = json.loads(arrays["header"].tobytes()) | {"format": number}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    arrays.pop(without, None)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def test_the_file_is_the_models_bytes_and_ends_in_its_seal(model, tmp_path):
    model.save(tmp_path / "model.qbm")
    content = (tmp_path / "model.qbm").read_bytes()
    assert content == model.to_bytes() == model_from_bytes(content, "memory").to_bytes()
    seal = zipfile.ZipFile(tmp_path / "model.qbm").comment
    assert seal.startswith(b"sealed-sha256:")
    assert content.endswith(seal)


def test_format_2_refuses_any_flipped_bit(model):
    content = model.to_bytes()
    for position in range(len(content)):
        assert is_refused(flipped(content, position, position % 8)), position
    # The zip's last record and the seal decide which format a file is taken for.
    for position in range(len(content) - 100, len(content)):
        for bit in range(8):
            assert is_refused(flipped(content, position, bit)), (position, bit)


def test_format_2_refuses_any_truncation_or_addition(model):
    content = model.to_bytes()
    assert all(is_refused(content[:length]) for length in range(len(content)))
    assert is_refused(content + b"\0")
    assert is_refused(b"\0" + content)


def test_a_file_does_not_become_format_1_by_losing_its_seal(model):
    assert is_refused(unsealed(model.to_bytes(), 2))


@pytest.mark.parametrize("name", ["smooth", "dart"])
def test_format_1_with_a_flipped_bit_is_refused_or_the_same(name):
    content = (FORMAT_1 / f"{name}.qbm").read_bytes()
    expected = pickle.dumps(model_from_bytes(content, name))
    rng = np.random.default_rng(0)
    # No checksum covers the zip's directory, so each of its bytes is tried.
    directory = range(content.index(b"PK\x01\x02"), len(content))
    for position in [*rng.integers(len(content), size=400), *directory]:
        damaged = flipped(content, position, int(rng.integers(8)))
        if not is_refused(damaged):
            assert pickle.dumps(model_from_bytes(damaged, name)) == expected, position


def test_format_1_loses_no_member_silently(model):
    content = model.to_bytes()
    assert model_from_bytes(unsealed(content, 1), "old").to_bytes() == content
    for name in np.load(io.BytesIO(content)):
        assert is_refused(unsealed(content, 1, without=name)), name


def test_a_later_format_asks_for_an_upgrade(model, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(model_file, "FORMAT", 3)
        content = model.to_bytes()
    with pytest.raises(qb.StorageError, match=r"new.qbm has model format 3, .* Upgrade"):
        model_from_bytes(content, "new.qbm")


def test_a_missing_or_unreadable_file_is_named(tmp_path):
    with pytest.raises(OSError, match=r"There is no model file .*absent.qbm. Check the path"):
        qb.load_model(tmp_path / "absent.qbm")
    with pytest.raises(qb.StorageError, match="cannot be read"):
        qb.load_model(tmp_path)


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("boosting.smooth.estimators", "SmoothBoostRegressor SmoothBoostClassifier"),
        ("boosting.dart.estimators", "DartRegressor DartClassifier"),
        ("boosting.smooth.forest", "SmoothForest"),
        ("boosting.dart.forest", "HistogramForest"),
        ("boosting.inputs", "FeatureSchema"),
        ("boosting.ensemble", "Ensemble"),
        ("boosting.dropout", "Ledger Round"),
        ("cv.search", "PurgedSearchCV"),
        ("cv.splitters", "PurgedKFold HVBlock PurgedHoldout CombinatorialPurgedKFold WalkForward"),
    ],
)
def test_the_classes_that_users_pickles_name_stay_where_they_are(module, names):
    for name in names.split():
        assert pickle.loads(f"cquantboost.{module}\n{name}\n.".encode()).__name__ == name
