"""Codes for missing returns, actions as vendors write them, and entities that fail to match."""

import datetime as dt
import warnings

import numpy as np
import polars as pl
import pytest

import quantboost as qb
from quantboost.reading.entities import match_entities

pytestmark = pytest.mark.usefixtures("without_reports")

OLS = {"ols": {"kind": "linear"}}


def labels(values, **market):
    name = "price" if "price" in market else "returns"
    frame = pl.DataFrame({"time": range(len(values)), "x": values}, strict=False)
    found = qb.build_labels(frame, {"horizon": 1}, lag=0, **{name: "x", **market})
    return found["label"].to_list()


@pytest.mark.parametrize(
    ("code", "times", "market"),
    [
        (-99.99, 1, {"return_unit": "percent"}),
        (-99.99, 3, {"return_unit": "percent"}),
        (-99.99, 3, {}),
        (-999, 1, {"return_type": "log"}),
        (-66, 1, {}),
        (-66, 1, {"return_type": "log"}),
        (-88, 3, {"return_unit": "percent"}),
        (9999, 2, {}),
        (-1, 2, {}),
        (-2, 2, {}),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_code_is_never_traded_and_no_unit_is_blamed(code, times, market, dtype):
    with pytest.raises(qb.InputError, match=rf"missing = \[{code}\]") as raised:
        labels(np.array([0.01, *[code] * times, 0.02, -0.03], dtype), **market)
    assert "percent" not in str(raised.value)


def test_a_backtest_trades_no_code():
    returns = pl.DataFrame({"time": range(4), "A": [0.01, -0.9999, 0.01, 0.02], "B": 0.0})
    weights = pl.DataFrame({"time": [0], "A": [-0.5], "B": [0.5]})
    with pytest.raises(qb.InputError, match=r"missing = \[-0.9999\]"):
        qb.backtest(weights, returns, costs=qb.Costs())


def test_a_functions_times_may_be_of_another_type(market):
    def as_text(data):
        return data.select("entity", pl.col("time").dt.strftime("%Y%m%d").cast(int), f="value")

    features = {
        "own": {"kind": "function", "function": as_text},
        "ready": {"kind": "column", "column": "value", "delay": 0},
    }
    found = qb.build_features(market, features, price="close")
    assert found["own"].count() > 0
    assert found["own"].equals(found["ready"])


def test_durations_are_no_times(study, market, tmp_path):
    elapsed = market.with_columns(pl.col("time") - pl.col("time").min())
    with pytest.raises(qb.InputError, match="not dates"):
        qb.run_study(study(elapsed), tmp_path)


def test_a_stored_text_has_no_sum(tmp_path):
    store = qb.FeatureStore(tmp_path)
    store.write("t", {"time": [1, 2], "x": ["a", "b"]}, delay=0)
    with pytest.raises(qb.InputError, match="no sum"):
        store.trailing({"time": [2]}, "t", "x", 2)


def test_true_losses_are_no_codes():
    percent = [1, -50, -50, -66, -71.5, -80.2, -66, 99.9, -100]
    assert labels(percent, return_unit="percent") == pytest.approx(np.divide(percent[1:], 100))
    bouncing = [0.01, -0.99, 99, -0.99, 99, -0.9999]
    assert labels(bouncing) == pytest.approx(bouncing[1:])
    exits = pl.DataFrame({"entity": list("AABB"), "time": [0, 1] * 2, "r": 0, "d": [None, -55] * 2})
    found = qb.build_labels(
        exits, {"horizon": 1}, lag=0, returns="r", delisting_return="d", return_unit="percent"
    )
    assert found["label"].to_list() == pytest.approx([-0.55, -0.55])


def test_percent_is_advised_only_where_the_returns_look_so():
    with pytest.raises(qb.InputError, match="return_unit"):
        labels([1.5, -2.5, 3.1, -4.2, -2.5, -1.7])
    with pytest.raises(qb.InputError, match="missing") as raised:
        labels([0.01, -3.5, 0.02])
    assert "return_unit" not in str(raised.value)


def test_crsps_negative_prices_are_midpoints_if_declared():
    with pytest.raises(qb.InputError, match="negative_price = 'midpoint'"):
        labels([10, -11, 22], price="x")
    assert labels([10, -11, 0, 22], price="x", negative_price="midpoint") == pytest.approx([0.1, 1])


def test_codes_in_other_columns(study, market, tmp_path):
    coded = market.with_columns(market["value"].clone().scatter([5, 6], -999))
    with pytest.raises(qb.InputError, match=r"missing = \[-999\]"):
        qb.build_labels(coded, {"kind": "mean", "column": "value", "horizon": 2})
    settings = study(coded, models=OLS)
    checks = qb.run_study(settings, tmp_path / "a").record.data.checks
    [finding] = [each for each in checks if each.check == "missing-value codes"]
    assert "value" in finding.examples[0]
    settings["data"]["missing"] = [-999]
    checks = qb.run_study(settings, tmp_path / "b").record.data.checks
    assert "missing-value codes" not in [each.check for each in checks]


SPLIT_ON = dt.date(2016, 6, 6)  # a Monday


@pytest.fixture(scope="module")
def as_traded(market):
    """S001 splits three for two, and pays 2 for each new share."""
    is_after = (pl.col("entity") == "S001") & (pl.col("time") >= SPLIT_ON)
    close = market.filter(is_after)["close"][0]
    scale = pl.when(is_after).then((close / 1.5 - 2) / close).otherwise(1)
    return market.with_columns(pl.col("close") * scale)


@pytest.fixture
def with_actions(study, tmp_path):
    def run(frame, text):
        (tmp_path / "vendor.csv").write_text(text)
        actions = {"path": str(tmp_path / "vendor.csv")}
        return qb.run_study(study(frame, models=OLS, actions=actions), tmp_path / "out")

    return run


@pytest.mark.parametrize(
    "text",
    [
        "ticker,date,dividend,split\nS001,2016-06-06,0.5,0\nS001,2016-06-06,1.5,1.5\n",
        "Date,Symbol,Dividends,Stock Splits,Capital Gains\n"
        "2016-06-06 00:00:00-04:00,S001,2,1.5,0\n2016-12-06 00:00:00-05:00,S001,0,0,0\n",
        "ticker;ex_date;pay_date;split_ratio;dividend;currency\n"
        "S001;06.06.2016;20.06.2016;3:2;;\nS001;06.06.2016;;1;2,0;USD\nS002;20.06.2016;;1;;\n",
        "ticker,Date,Ex-Dividend Date,type,ratio,amount\n"
        "S001,2016-06-20,2016-06-06,split,3:2,\nS001,2016-06-20,2016-06-06,dividend,,2\n",
        "date,ticker,action,value\n2016-06-06,S001,SPLIT,3-for-2\n"
        "2016-06-06,S001,Dividend,1\n2016-06-06,S001,Special dividend,1\n",
        "ticker,date,split_from,split_to,cash_amount\nS001,2016-06-04,,,3\nS001,2016-06-05,2,3,\n",
    ],
)
def test_actions_as_vendors_write_them(with_actions, as_traded, results, text):
    found = with_actions(as_traded, text).predictions["label"]
    expected = results.predictions.filter(model="ols")["label"]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("dividend\nS001,2016-06-06,1\nS001,2016-06-06,1", "listed twice"),
        ("split\nS001,2016-06-06,2\nS001,2016-06-06,3", "more than one split"),
        ("split\nS001,2016-06-06,-2", "negative split"),
        ("split\nS001,2016-06-06,2:3\nS002,2016-06-06,2", "2 of 2 large splits"),
        ("split\nS001,2016-06-06,double", "'double' is neither"),
        ("Dividends,Capital Gains\nS001,2016-06-06,7,6", "one may include another"),
        ("action,value\nS001,2016-06-06,split,", "split with no amount"),
        ("split_from,split_to\nS001,2016-06-06,,2", "needs both"),
        ("dividend\nS001,2016-06-06,10%", "'10%' is neither"),
        ("dividend\nS001,2016-06-06,-1", "negative dividend"),
        ("dividnd\nS001,2016-06-06,1", "'dividnd' holds numbers"),
        ("action,value\nS001,2016-06-06,merger,1", "'merger'"),
        ("price\nS001,2016-06-05,10", "not on a date of the data"),
    ],
)
def test_a_fault_in_the_actions_names_their_file(with_actions, as_traded, rows, message):
    with pytest.raises(qb.InputError, match=rf"vendor\.csv: .*{message}"):
        with_actions(as_traded, "ticker,date," + rows)


def test_one_split_that_the_prices_do_not_show_is_a_warning_and_a_jump(with_actions, market):
    with pytest.warns(UserWarning, match="1 of 1 large split.*S002"):
        checks = with_actions(market, "ticker,date,split\nS002,2016-06-06,2\n").record.data.checks
    [jumps] = [each for each in checks if each.check == "jumps"]
    assert any("S002 2016-06-06" in example for example in jumps.examples)


@pytest.mark.parametrize(
    ("own", "other", "is_sure"),
    [
        ("1234", "001234", True),
        ("1234.0", "1234", True),
        ("aapl", "AAPL", True),
        ("BRK.B", "BRK-B", True),
        ("BRKB", "BRK.B", False),
        ("BA", "BA.", False),
        ("AAPL", "AAPL US Equity", False),
        ("AAPL.US", "AAPL", False),
        ("600000.SH", "SH600000", False),
        ("BRK.A", "BRK.B", None),
        ("GOOG", "GOOGL", None),
    ],
)
def test_near_misses(own, other, is_sure):
    match = match_entities(pl.Series([own, "X", "X"]), pl.Series([other, "X"]))
    assert match.unmatched.rows() == [(own, None if is_sure is None else other, bool(is_sure))]
    assert "1 of the 2 entities (50%)" in match.summary("It")


def test_a_slip_of_spelling_is_refused_in_python_too(market):
    actions = {"entity": ["s001"], "time": [SPLIT_ON], "dividend": [1]}
    with pytest.raises(qb.InputError, match="'s001' as 'S001'"):
        qb.build_labels(market, {"horizon": 1}, price="close", actions=actions)


def test_a_store_warns_of_near_misses_alone(tmp_path):
    store = qb.FeatureStore(tmp_path)
    store.write("book", {"entity": ["001234", "123456"], "time": [1, 1], "x": [1, 2]}, delay=0)
    with pytest.warns(UserWarning, match="1 of the 2.*'1234' as '001234'"):
        store.as_of({"entity": [1234, 123456], "time": [1, 1]}, "book")
    with warnings.catch_warnings(action="error"):
        store.as_of({"entity": [999, 123456], "time": [1, 1]}, "book")


def test_a_study_reports_the_share_matched(study, market, tmp_path):
    half = market.filter(pl.col("entity") < "S015").select("entity", "time", "value")
    qb.FeatureStore(tmp_path / "store").write("book", half, delay="1d")
    stored = {"kind": "store", "store": str(tmp_path / "store"), "table": "book", "column": "value"}
    spells = pl.DataFrame({"ticker": market["entity"].unique().sort()[:24], "start": "2010-01-04"})
    universe = {"frame": spells.with_columns(end=None)}
    settings = study(models=OLS, features={"book": stored}, universe=universe)
    checks = qb.run_study(settings, tmp_path / "out").record.data.checks
    n_entities = market["entity"].n_unique()
    of_universe, of_store = (each for each in checks if each.check == "unmatched entities")
    assert f"24 of the {n_entities} entities" in of_universe.message
    assert "15 of the 24 entities" in of_store.message

    universe["frame"] = universe["frame"].with_columns(pl.col("ticker").replace("S001", "s001"))
    with pytest.raises(qb.InputError, match="'S001' as 's001'"):
        qb.run_study(settings, tmp_path / "out")
