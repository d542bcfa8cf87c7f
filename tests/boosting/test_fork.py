"""Fits work in a forked process, which inherits polars' thread pool without its threads."""

import datetime as dt
import decimal
import multiprocessing
import pickle
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quantboost as qb

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]

HANG_SECONDS = 60
N_ROWS = 1200
BOOSTERS = [qb.SmoothBoostRegressor, qb.DartRegressor]


def pandas_frame(n_rows=N_ROWS):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(n_rows)
    whole = rng.integers(0, 5, n_rows)
    text = np.array(list("abcde"), object)[whole]
    halves = pa.chunked_array([text[:500], text[500:]])
    frame = pd.DataFrame(
        {
            "float": x,
            "float32": x.astype(np.float32) ** 2,
            "int": whole,
            "bool": x > 0,
            "Float64": pd.array(x, "Float64"),
            "Int64": pd.array(whole, "Int64"),
            "boolean": pd.array(x > 1, "boolean"),
            "arrow float": pd.array(x, "float64[pyarrow]"),
            "arrow int": pd.array(whole, "int32[pyarrow]"),
            "arrow text": pd.arrays.ArrowExtensionArray(halves),
            "arrow dictionary": pd.arrays.ArrowExtensionArray(halves.dictionary_encode()),
            "category": pd.Categorical(text),
            "category of floats": pd.Categorical(whole / 2),
            "string": pd.array(text, "string"),
            "object": pd.Series(text, dtype=object),
            "many levels": rng.integers(0, 400, n_rows).astype(str),
            "declared": whole / 2,
            "decimal": [decimal.Decimal(int(value)) for value in whole],
        }
    )
    gaps = frame.columns[4:]
    frame[gaps] = frame[gaps].mask(np.tile(rng.random((n_rows, 1)) < 0.1, len(gaps)))
    return frame, x + whole % 2


FRAME, Y = pandas_frame()
NUMBERS = FRAME[["float", "declared", "int"]].to_numpy()
PLAIN = FRAME[["float", "float32", "int", "bool"]]
DECLARED = ["declared", "Int64", "bool"]
TABLES = {
    "plain pandas": (PLAIN, None),
    "mixed pandas": (FRAME, DECLARED),
    "numbers": (NUMBERS, [1, 2]),
    "objects": (FRAME[["float", "object", "declared"]].to_numpy(object, na_value=None), [1, 2]),
    "polars": (pl.from_pandas(FRAME), DECLARED),
}

DAYS = pd.bdate_range("2020-01-01", periods=N_ROWS // 4).repeat(4)
ENTITIES = list("abcd") * (N_ROWS // 4)
PARIS = zoneinfo.ZoneInfo("Europe/Paris")
WITH_ENTITY = pd.DataFrame({"entity": ENTITIES, "time": DAYS, "end": DAYS + dt.timedelta(3)})
TIMES = {
    "dates": DAYS.date,
    "datetime64": DAYS.to_numpy(),
    "datetimes": list(DAYS.to_pydatetime()),
    "zoned datetimes": [day.replace(tzinfo=PARIS) for day in DAYS.to_pydatetime()],
    "zoned series": pd.Series(DAYS.tz_localize(PARIS)),
    "periods": DAYS.to_period("D"),
    "arrow dates": pd.Series(DAYS.date, dtype="date32[pyarrow]"),
    "strings": pd.Series(DAYS.strftime("%Y-%m-%d")),
    "MultiIndex": pd.MultiIndex.from_frame(WITH_ENTITY[["entity", "time"]]),
    "frame": WITH_ENTITY,
    "polars": pl.from_pandas(WITH_ENTITY),
}


@pytest.fixture(scope="module", autouse=True)
def polars_has_started_its_threads():
    rows = pl.DataFrame({"key": np.arange(200_000) % 1000})
    rows.lazy().group_by("key").len().join(rows.lazy(), on="key").sort("key").collect()


def assert_same_after_a_fork(job):
    expected = job()
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(job()), daemon=True)
    child.start()
    sender.close()  # so that a child that fails is not mistaken for one that hangs
    try:
        assert receiver.poll(HANG_SECONDS), "the forked process hangs"
        np.testing.assert_equal(receiver.recv(), expected)
    finally:
        child.kill()
        child.join()


@pytest.mark.parametrize("kind", BOOSTERS)
@pytest.mark.parametrize("table", TABLES)
def test_fitting_saving_and_forecasting(kind, table, tmp_path):
    X, declared = TABLES[table]

    def job():
        model = kind(max_estimators=4, categorical_features=declared).fit(X, pd.Series(Y))
        model.save(tmp_path / "model.qbm")
        copies = [model, qb.load_model(tmp_path / "model.qbm"), pickle.loads(pickle.dumps(model))]
        effect = model.partial_effect(0, by=1)["forecast"].to_list()
        return effect, [copy.predict(X) for copy in copies]

    assert_same_after_a_fork(job)


@pytest.mark.parametrize("kind", [qb.SmoothBoostClassifier, qb.DartClassifier])
def test_classifiers(kind):
    labels = pl.Series(np.where(Y > 0, "up", "down"))
    assert_same_after_a_fork(lambda: kind(3).fit(FRAME, labels).predict_proba(FRAME))


def test_a_frame_large_enough_for_threads():
    X, y = pandas_frame(120_000)
    model = qb.DartRegressor(2, categorical_features=DECLARED)
    assert_same_after_a_fork(lambda: model.fit(X, y).predict(X))


@pytest.mark.parametrize("name", TIMES)
def test_every_kind_of_time(name):
    times = TIMES[name]
    entity_splits = 2 if name in ("MultiIndex", "frame", "polars") else 1
    splitters = [
        qb.PurgedKFold(3, embargo=2, entity_splits=entity_splits),
        qb.HVBlock(2, 20, step=90),
        qb.PurgedHoldout(),
        qb.CombinatorialPurgedKFold(4),
        qb.WalkForward(3),
        qb.WalkForward(3, "1mo", "6mo"),
        qb.WalkForward(test_size="2w", train_size="90d", first_test="2021-01-04"),
    ]

    def job():
        splits = [list(splitter.split(PLAIN, groups=times)) for splitter in splitters]
        models = [kind(max_estimators=3).fit(PLAIN, Y, times=times) for kind in BOOSTERS]
        return splits, [model.predict(PLAIN) for model in models]

    assert_same_after_a_fork(job)


@pytest.mark.parametrize(
    ("estimator", "grid", "X"),
    [
        (qb.DartRegressor(3), {"max_depth": [1, 2]}, FRAME),
        (qb.SmoothBoostRegressor(3), {"depth": [1, 2]}, TABLES["polars"][0]),
        (make_pipeline(StandardScaler(), qb.SmoothBoostRegressor(3)), None, PLAIN),
        (Ridge(), {"alpha": [1, 100]}, PLAIN),
    ],
)
def test_the_search(estimator, grid, X):
    search = qb.PurgedSearchCV(estimator, grid, cv=qb.WalkForward(2, "1q"))
    assert_same_after_a_fork(lambda: search.fit(X, Y, WITH_ENTITY).predict(X))
