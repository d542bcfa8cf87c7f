"""What boosters, searches and splitters make of pandas' types and indexes."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import quantboost as qb

RNG = np.random.default_rng(0)
DAYS = pd.bdate_range("2023-01-02", periods=100)
TIMES = pd.Series(DAYS.repeat(3))
X = pd.DataFrame({"x": RNG.integers(-999, 999, 300) / 64, "z": RNG.integers(0, 300, 300) / 64})
BAND = pd.cut(X["z"], 3)
Y = X["x"] / 10 + BAND.cat.codes % 2
WEIGHTS = pd.Series(RNG.uniform(0.5, 2, 300))


def booster(kind=qb.DartRegressor):
    return kind(n_estimators=5, n_jobs=1, random_state=0)


def forecasts(features, y=Y, **more):
    return booster().fit(features, y, **more).predict(features).tolist()


@pytest.mark.parametrize(
    "band",
    [
        BAND,
        BAND.astype("interval"),
        BAND.astype(object),
        BAND.cat.rename_categories(pd.period_range("2023-01", periods=3, freq="M")),
        BAND.cat.rename_categories([1, "b", "c"]),
    ],
)
def test_intervals_and_other_labels_are_categories(band):
    as_text = BAND.cat.rename_categories(list("abc"))
    assert forecasts(X[["x"]].assign(band=band)) == forecasts(X[["x"]].assign(band=as_text))


def test_an_interval_names_its_category():
    model = booster().fit(X[["x"]].assign(band=BAND), Y)
    whole = model.partial_effect("band")
    assert whole["value"].to_list() == [str(band) for band in BAND.cat.categories]
    assert model.partial_effect("band", BAND.cat.categories).equals(whole)


GAPPY = X.mask(X > 14)


@pytest.mark.parametrize(
    "features",
    [
        GAPPY.astype("Sparse[float]"),
        GAPPY.astype(object).assign(z=[Decimal(z) if z < 2 else z for z in X["z"]]),
        GAPPY.astype("Float64").to_numpy(object),
        pd.concat({"raw": GAPPY}, axis=1),
        pl.from_pandas(GAPPY).lazy(),
    ],
)
def test_features_in_any_form(features):
    assert forecasts(features) == forecasts(GAPPY)


@pytest.mark.parametrize("labels", [[0, 1], [5, 21], [("a", "x"), ("a", "z")]])
def test_columns_in_another_order_are_refused_whatever_their_labels(labels):
    features = X.set_axis(pd.Index(labels), axis=1)
    with pytest.raises(qb.InputError, match="same order"):
        booster().fit(features, Y).predict(features.iloc[:, ::-1])


@pytest.mark.parametrize("model", [booster(), qb.PurgedSearchCV(booster(), cv=2)])
@pytest.mark.parametrize("name", ["y", "sample_weight", "times"])
def test_rows_in_another_order_are_refused(model, name):
    given = {"y": Y, "sample_weight": WEIGHTS, "times": TIMES}
    with pytest.raises(qb.InputError, match=f"^{name} has the rows of X in another order"):
        model.fit(X, **given | {name: given[name][::-1]})


def test_splits_and_scores_check_the_order_too():
    with pytest.raises(qb.InputError, match="another order"):
        list(qb.PurgedKFold(3).split(X, groups=TIMES[::-1]))
    with pytest.raises(qb.InputError, match="another order"):
        booster().fit(X, Y).score(X, Y[::-1])


def test_other_labels_are_matched_by_position():
    assert forecasts(X, Y.set_axis(TIMES)) == forecasts(X, Y.set_axis(Y.index + 1)) == forecasts(X)


@pytest.mark.parametrize("model", [booster(), qb.PurgedSearchCV(Ridge(), cv=2)])
@pytest.mark.parametrize("name", ["y", "sample_weight"])
@pytest.mark.parametrize(
    "bad", [TIMES, WEIGHTS.astype("Float64").shift().astype(object), WEIGHTS[1:], X, ["a"] * 300]
)
def test_a_bad_target_or_weight_is_refused_by_name(model, name, bad):
    with pytest.raises(qb.InputError, match=rf"\b{name}\b"):
        model.fit(X, **{"y": Y, "times": TIMES, name: bad})


@pytest.mark.parametrize("dtype", ["boolean", "object", "category", "string"])
def test_classes_of_any_type(dtype):
    is_up = Y.median() < Y
    model = booster(qb.DartClassifier)
    expected = model.fit(X, is_up).predict_proba(X).tolist()
    assert model.fit(X, is_up.astype(dtype)).predict_proba(X).tolist() == expected
    with pytest.raises(qb.InputError, match="missing"):
        model.fit(X, is_up.astype(dtype).shift())


def splits(splitter, groups):
    return [(train.tolist(), test.tolist()) for train, test in splitter.split(None, groups=groups)]


SPANS = pd.DataFrame({"time": TIMES, "end": TIMES + pd.Timedelta(days=7)})
TIME_FORMS = {
    "Tokyo": lambda times: times.dt.tz_localize("Asia/Tokyo"),
    "New York": lambda times: times.dt.tz_localize("America/New_York"),
    "digits": lambda times: times.dt.strftime("%Y%m%d"),
    "seconds": lambda times: times.dt.as_unit("s"),
    "dates": lambda times: times.dt.date,
    "categories": lambda times: times.dt.to_period("D").astype("category"),
}


@pytest.mark.parametrize("form", TIME_FORMS)
@pytest.mark.parametrize("names", [["time"], ["end"], ["time", "end"]])
def test_months_and_spans_follow_the_local_date(form, names):
    splitter = qb.WalkForward(test_size="1mo", train_size="1mo", first_test="2023-02-15")
    groups = SPANS.assign(**{name: TIME_FORMS[form](SPANS[name]) for name in names})
    assert splits(splitter, groups) == splits(splitter, SPANS)


@pytest.mark.parametrize(
    "groups",
    [
        SPANS.assign(entity=np.tile(["1301", "1332", "1605"], 100)).set_index(["entity", "time"]),
        SPANS.assign(code=np.tile(["1701", "1801", "1901"], 100)).set_index(["code", "time"]),
        SPANS.set_index("time")["end"],
        SPANS.to_records(index=False),
        dict(SPANS),
        pl.from_pandas(SPANS).lazy(),
    ],
)
def test_spans_in_any_container_are_purged(groups):
    assert splits(qb.PurgedKFold(3), groups) == splits(qb.PurgedKFold(3), SPANS)


def test_one_early_end_does_not_stop_the_purge():
    ends = SPANS.set_index("time")["end"].copy()
    ends.iloc[50] = DAYS[0]
    with pytest.raises(qb.InputError, match="Row 50 ends at"):
        splits(qb.PurgedKFold(3), ends)


def test_an_end_lasts_through_its_day_or_month():
    hours = pd.Series(DAYS[:4].repeat(2) + pd.to_timedelta([10, 15] * 4, "h"))
    next_days = pd.Series(DAYS[1:5].repeat(2))
    ((train, test),) = splits(qb.PurgedHoldout(3), (hours, next_days))
    assert (train, test) == ([0, 1], [5, 6, 7])

    ((train, test),) = splits(qb.PurgedHoldout(50), (TIMES, TIMES.dt.to_period("M")))
    assert TIMES[train].max() == pd.Timestamp("2023-02-28") < TIMES[test].min()


@pytest.mark.parametrize("first_test", [pd.NaT, "soon", 20230215])
def test_a_first_test_that_is_no_date_is_refused(first_test):
    with pytest.raises(qb.InputError, match="first_test"):
        splits(qb.WalkForward(first_test=first_test), TIMES)
