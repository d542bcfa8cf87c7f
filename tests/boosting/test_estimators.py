"""What both boosters promise."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import quantboost as qb
from quantboost.boosting import rounds
from quantboost.kernels import team
from quantboost.panel.simulations import simulate

REGRESSORS = [qb.SmoothBoostRegressor, qb.DartRegressor]
CLASSIFIERS = [qb.SmoothBoostClassifier, qb.DartClassifier]
each_regressor = pytest.mark.parametrize("kind", REGRESSORS)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def mixed_frame(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    sector, x, gaps = rng.integers(0, 12, n), rng.standard_normal(n), rng.standard_normal(n)
    gaps[rng.random(n) < 0.3] = np.nan
    truth = 2 * np.cos(3 * sector) + x * (sector % 2) + np.where(np.isnan(gaps), 2, gaps)
    frame = pl.DataFrame({"sector": [f"s{k}" for k in sector], "x": x, "gaps": gaps})
    return frame, truth + 0.5 * rng.standard_normal(n), truth


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("n_estimators", ["auto", 20])
@pytest.mark.parametrize("kind", REGRESSORS + CLASSIFIERS)
def test_scikit_learn_conformance(kind, n_estimators):
    results = check_estimator(kind(n_estimators), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@each_regressor
def test_pipeline_in_a_grid_search(kind):
    X, y, _ = simulate("linear", 500, 0)
    pipeline = make_pipeline(StandardScaler(), kind())
    name = f"{pipeline.steps[-1][0]}__n_estimators"
    assert GridSearchCV(pipeline, {name: [0, 20]}, cv=3).fit(X, y).best_params_ == {name: 20}


@each_regressor
@pytest.mark.parametrize("large", [False, True])
def test_results_do_not_depend_on_threads(kind, large, monkeypatch):
    X, y, _ = simulate("threshold_friedman", 40_000, 0)
    expected = kind(n_jobs=1, max_estimators=25).fit(X, y).predict(X)
    monkeypatch.setattr(team, "_cores", lambda: 8)
    if large:
        monkeypatch.setattr(rounds, "_LARGE_MATRIX_BYTES", 0)
    for n_jobs in (2, 3, 8):
        model = kind(n_jobs=n_jobs, max_estimators=25).fit(X, y)
        np.testing.assert_array_equal(model.predict(X), expected)
        np.testing.assert_array_equal(model.predict(X[5:12]), expected[5:12])


@each_regressor
def test_fits_in_threads_and_worker_processes_agree(kind):
    X, y, _ = simulate("friedman", 20_000, 0)

    def forecast(_=None):
        return kind(15, n_jobs=2).fit(X, y).predict(X)

    expected = forecast()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(forecast, range(8)))
    for result in results + joblib.Parallel(2)(joblib.delayed(forecast)() for _ in range(2)):
        np.testing.assert_array_equal(result, expected)


def test_works_where_no_cache_can_be_written(tmp_path):
    package = shutil.copytree(
        Path(qb.__file__).parent,
        tmp_path / "quantboost",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # a file in the way stops even root
    blocked = str(package / "__pycache__" / "home")
    environment = {**os.environ, "HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": ""}
    code = (
        "import numpy as np, quantboost as qb; X = np.arange(100.0)[:, None];"
        "print(qb.__file__, qb.DartRegressor(3).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.8)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert output.split() == [str(package / "__init__.py"), "True"]


@each_regressor
def test_every_kind_of_table_gives_the_same_fit(kind):
    X, y, _ = simulate("friedman", 800, 0)
    names = list("abcdefghij")
    tables = [
        np.asfortranarray(X),
        pd.DataFrame(X, columns=names),
        pl.DataFrame(X, names),
        X.tolist(),
    ]
    for table in tables:
        np.testing.assert_array_equal(
            kind(9).fit(table, pl.Series(y)).predict(table), kind(9).fit(X, y).predict(X)
        )


@each_regressor
def test_columns_are_checked_by_name(kind):
    frame, y, _ = mixed_frame(300)
    model = kind(3).fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.select("x", "sector", "gaps"))
    with pytest.raises(ValueError, match="missing:\n- gaps"):
        model.predict(frame.drop("gaps"))


@each_regressor
def test_categories_and_missing_values_are_learned(kind):
    (frame, y, _), (new, _, truth) = mixed_frame(), mixed_frame(seed=1)
    model = kind().fit(frame, y)
    forecast = model.predict(new)
    assert rmse(forecast, truth) < (0.15 if kind is qb.SmoothBoostRegressor else 0.3)
    as_pandas = new.to_pandas().astype({"sector": "category", "gaps": "Float64"})
    np.testing.assert_array_equal(model.predict(as_pandas), forecast)
    unseen = model.predict(new.with_columns(sector=pl.lit("new"), x=None))
    assert truth.min() < unseen.min() < unseen.max() < truth.max()
    coded = frame.with_columns(pl.col("sector").str.slice(1).cast(int)).to_numpy()
    assert rmse(kind(categorical_features=[0]).fit(coded, y).predict(coded), y) < 0.6
    assert model.partial_effect("sector")["value"].n_unique() == 12


@each_regressor
def test_a_useless_category_of_many_levels_is_not_preferred(kind):
    X, y, _ = simulate("linear", 3000, 0)
    X[:, 9] = np.random.default_rng(1).integers(0, 400, len(y))
    assert kind(categorical_features=[9]).fit(X, y).feature_importances_[9] < 0.1


@each_regressor
def test_units_change_the_fit_by_rounding_only(kind):
    X, y, _ = simulate("friedman", 2000, 0)
    expected = kind(30).fit(X, y).predict(X)
    np.testing.assert_allclose(kind(30).fit(X, y + 100).predict(X), expected + 100, atol=1e-6)
    np.testing.assert_allclose(kind(30).fit(X, y * 1e-4).predict(X), expected * 1e-4, rtol=1e-6)
    for changed in (X + 1e9 * np.eye(10)[0], X * 1e60, X * 1e-60):
        np.testing.assert_allclose(kind(30).fit(changed, y).predict(changed), expected, atol=1e-3)


@each_regressor
@pytest.mark.parametrize("n", [50, 3000])
def test_awkward_columns(kind, n):
    rng = np.random.default_rng(n)
    x, flag, heavy = rng.standard_normal(n), rng.integers(0, 2, n), rng.standard_cauchy(n) ** 3
    sparse = rng.exponential(size=n) * (rng.random(n) < 0.1)
    heavy[0] = 1e300
    X = np.column_stack(
        [np.ones(n), x, x, flag, sparse, heavy, np.full(n, np.nan), rng.random((n, 60))]
    )
    truth = 2 * x + 2 * flag + sparse + np.sign(heavy)
    forecast = kind().fit(X, truth + 0.3 * rng.standard_normal(n)).predict(X)
    assert rmse(forecast, truth) < (0.9 if n == 50 else 0.2) * truth.std()


@each_regressor
def test_nothing_to_learn(kind):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((2000, 10)), rng.standard_normal(2000)
    assert rmse(kind().fit(X, y).predict(X), y.mean()) < 0.06
    np.testing.assert_allclose(kind(5).fit(X, np.full(2000, 3.0)).predict(X), 3)
    np.testing.assert_allclose(kind(5).fit(np.ones_like(X), y).predict(X), y.mean(), atol=1e-6)


@each_regressor
def test_weights_matter_and_zero_removes_a_row(kind):
    X, y, _ = simulate("linear", 2000, 0)
    kept = np.arange(2000) % 2 == 0
    np.testing.assert_array_equal(
        kind(10).fit(X, np.where(kept, y, 1e3), kept).predict(X),
        kind(10).fit(X[kept], y[kept]).predict(X),
    )
    assert rmse(kind(40).fit(X, np.where(kept, y, -y), np.where(kept, 1, 1e-3)).predict(X), y) < 1.5


@each_regressor
def test_huber_loss_resists_outliers(kind):
    X, y, truth = simulate("linear", 3000, 0)
    y[::40] += 200
    errors = [rmse(kind(loss=loss).fit(X, y).predict(X), truth) for loss in ("huber", "squared")]
    assert errors[0] < 0.8 < 3 < errors[1]


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_probabilities_are_close_to_the_truth(kind):
    X, _, score = simulate("linear", 6000, 0)
    truth = 1 / (1 + np.exp(-score / 2))
    y = np.where(np.random.default_rng(1).random(6000) < truth, "up", "down")
    model = kind().fit(X, y)
    assert list(model.classes_) == ["down", "up"]
    assert rmse(model.predict_proba(X)[:, 1], truth) < 0.08
    np.testing.assert_allclose(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))


@each_regressor
def test_bad_input_names_its_cause(kind):
    frame, y, _ = mixed_frame(100)
    with pytest.raises(qb.InputError, match=r"'x' is infinite .* row 3"):
        kind().fit(frame.with_columns(x=frame["x"].clone().scatter(3, np.inf)), y)
    with pytest.raises(qb.InputError, match="Column 1 is infinite"):
        kind().fit(np.array([[0, 1], [1, -np.inf]]), [0, 1])
    with pytest.raises(qb.InputError, match=r"target y is missing .* row 99"):
        kind().fit(frame, np.append(y[1:], np.nan))
    with pytest.raises(qb.InputError, match="dates belong in `times`"):
        kind().fit(frame.with_columns(day=pl.date(2020, 1, 1)), y)
    with pytest.raises(qb.InputError, match="subsample must be a number above 0"):
        kind(subsample=0).fit(frame, y)
    with pytest.raises(qb.InputError, match="no rows to train on"):
        kind(horizon=90).fit(frame, y)


@pytest.mark.parametrize("kind", REGRESSORS + CLASSIFIERS)
def test_saved_and_pickled_models_forecast_alike(kind, tmp_path):
    frame, y, _ = mixed_frame(600)
    model = kind(cv=qb.PurgedHoldout(0.3)).fit(frame, y > 0 if kind in CLASSIFIERS else y)
    model.save(tmp_path / "model")
    for copy in (qb.load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(frame), model.predict(frame))
        np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)
        assert repr(copy) == repr(model)
    assert qb.load_model(tmp_path / "model").library_version_ == qb.__version__
    whole = (tmp_path / "model").read_bytes()
    for damaged in (b"", whole[:-40], whole[:200] + bytes(20) + whole[220:], pickle.dumps(model)):
        (tmp_path / "model").write_bytes(damaged)
        with pytest.raises(qb.InputError, match="truncated, damaged or not a quantboost model"):
            qb.load_model(tmp_path / "model")


@each_regressor
def test_a_saved_fit_continues_as_if_never_stopped(kind, tmp_path):
    frame, y, _ = mixed_frame()
    kind(12, subsample=0.8).fit(frame, y).save(tmp_path / "model")
    model = qb.load_model(tmp_path / "model").set_params(n_estimators=30, warm_start=True)
    expected = kind(30, subsample=0.8).fit(frame, y).predict(frame)
    np.testing.assert_allclose(model.fit(frame, y).predict(frame), expected, atol=1e-4)
    with pytest.raises(qb.InputError, match="at least that large"):
        model.set_params(n_estimators=5).fit(frame, y)


@each_regressor
def test_plots_show_the_models_numbers(kind):
    frame, y, _ = mixed_frame(500)
    model = kind().fit(frame.rename({"x": "$x$"}), y)
    line = model.plot_partial_effect("$x$").axes[0].lines[0]
    np.testing.assert_array_equal(line.get_ydata(), model.partial_effect("$x$")["forecast"])
    assert line.axes.get_xlabel() == r"\$x\$"
    assert [bar.get_width() for bar in model.plot_importance().axes[0].patches] == sorted(
        model.feature_importances_
    )[::-1]
    staged = model.plot_staged(frame.rename({"x": "$x$"}), y).axes[0].lines[1].get_ydata()
    assert staged[-1] == pytest.approx(
        rmse(model.predict(frame.rename({"x": "$x$"})), y) ** 2, 1e-4
    )


@pytest.mark.parametrize("booster", [qb.SmoothBoostRegressor, qb.DartRegressor])
def test_neither_an_outliers_size_nor_the_weights_scale_spoils_the_fit(booster):
    (X, y, _), (test, _, truth) = qb.simulate("linear", 2000, 0), qb.simulate("linear", 2000, 1)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))

    def error(target, weights=None, **settings):
        return np.std(booster(**settings).fit(X, target, weights).predict(test) - truth)

    assert error(y + 1e6 * (np.arange(2000) % 100 == 0), loss="huber") < 1.3 * error(
        y, loss="huber"
    )
    assert error(y, 1e-9 * weights) < 1.15 * error(y, weights)
    assert error(y, np.append(0.05, np.ones(1999))) < 1.15 * error(y)


def test_a_column_of_none_is_missing():
    frame = pd.DataFrame({"a": np.arange(50.0), "b": np.arange(50.0) % 7})
    model = qb.SmoothBoostRegressor(3).fit(frame, frame["b"])
    np.testing.assert_array_equal(
        model.predict(frame.assign(a=None)), model.predict(frame.assign(a=np.nan))
    )
