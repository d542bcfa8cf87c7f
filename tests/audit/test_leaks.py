"""Leaks that no replay can show: ready columns, adjusted prices, and the time of day."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quantboost as qb
from benchmarks.leaks import HONEST, LEAKS, markets, stop_message
from quantboost.audit.scaling import whole_sample_scaling

pytestmark = pytest.mark.usefixtures("without_reports")

OLS = {"ols": {"kind": "linear"}}
COMING = pl.col("close").pct_change().shift(-1).over("entity")


@pytest.fixture(scope="module")
def plain():
    return qb.synthetic_market(30, 1500, strength=0.05, seed=3)


@pytest.fixture
def run(study, tmp_path):
    def small(frame, features, data=None, **sections):
        settings = study(frame, features=features, models=OLS, **sections)
        settings["data"] |= data or {}
        return qb.run_study(settings, tmp_path)

    return small


def ready(column):
    return {"x": {"kind": "column", "column": column, "delay": 0}}


def computed(value):
    return {"x": lambda data: data.select("entity", "time", x=value)}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_in_a_ready_column_stops_the_study(plain, leak):
    assert "'x'" in stop_message(plain, {"x": LEAKS[leak]})


def test_honest_columns_go_on():
    assert [stop_message(market, HONEST) for market in markets(range(2))] == [None] * 2


def test_the_audit_says_what_it_took_on_trust(run, market):
    features = ready("value") | {"own": {"kind": "return", "window": 5}}
    assert "Taken on trust: when x became" in run(market, features).record.verdicts.audit.reason


def test_the_level_of_an_adjusted_price_is_a_leak(run):
    market = qb.synthetic_market(30, 700, strength=0, traits=["splits"])
    market = market.with_columns(log_close=pl.col("close").log())
    for features in (ready("close"), ready("log_close"), computed(1 / pl.col("close"))):
        with pytest.raises(qb.AuditError, match="as_traded"):
            run(market, features)
    with pytest.raises(qb.AuditError, match="as_traded"):
        run(market, ready("volume"), {"volume": None}, costs={})
    assert run(market, ready("traded_close"), {"as_traded": ["traded_close"]}).audit["checks"]
    assert run(market, computed(pl.col("close").pct_change().over("entity"))).audit["checks"]


@pytest.mark.parametrize(
    "ratio", [pl.col("eps") / pl.col("close"), (pl.col("close") * pl.col("shares")).log()]
)
def test_a_ratio_to_an_adjusted_price_needs_its_other_part_adjusted(run, market, ratio):
    market = market.with_columns(eps=pl.col("value"), shares=1e6 * pl.col("quality").exp())
    with pytest.raises(qb.AuditError, match="list that in `adjusted`"):
        run(market, computed(ratio))
    declared = {"adjusted": ["eps", "shares"]}
    assert run(market, computed(ratio), declared).audit["checks"]
    with pytest.raises(qb.AuditError, match="level"):
        run(market, computed(ratio), declared | {"as_traded": ["close"]})


def test_at_lag_0_a_function_sees_only_what_a_column_would(run, market):
    noise = np.random.default_rng(0).normal(0, 0.1, len(market))
    market = market.with_columns(news=COMING + noise)
    as_column, as_function = (
        run(market, features, strategy={"lag": 0}).predictions
        for features in (ready("news"), computed(pl.col("news")))
    )
    assert as_function.equals(as_column)


@pytest.mark.parametrize("price", ["open", "S_DQ_OPEN", "morning"])
def test_a_trade_at_the_open_cannot_know_the_close(run, price):
    market = qb.synthetic_market(30, 700, strength=0).drop_nulls("close")
    market = market.with_columns(
        pl.col("close").shift(1).over("entity").alias(price), delisting_return=None
    )
    data = {"price": price, "delisting_return": 0}
    features = computed(pl.col("close") / pl.col(price))
    results = run(market, features, data, strategy={"lag": 0}, label={"horizon": 1})
    assert not results.forecast["ols"]["predicts"]


def test_dates_that_all_begin_a_month_are_months(tmp_path):
    store = qb.FeatureStore(tmp_path)
    months = {"time": [dt.date(2023, 2, 1), dt.date(2023, 3, 1)], "jobs": [1.0, 2.0]}
    asked = pl.DataFrame({"time": [dt.date(2023, 3, 9), dt.date(2023, 4, 9)]})
    store.write("months", months, delay="7d")
    store.write("days", months, delay="7d", period="day")
    assert store.as_of(asked, "months")["jobs"].to_list() == [1, 2]
    assert store.as_of(asked, "days")["jobs"].to_list() == [2, 2]


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("months", [1, 3, 6, 12])
def test_no_period_is_seen_before_it_ends(tmp_path, months, zone):
    store = qb.FeatureStore(tmp_path, zone=zone)
    starts = pd.date_range("2020-01-01", periods=4, freq=f"{months}MS", tz=zone)
    store.write("figures", pd.DataFrame({"time": starts[:3], "n": [0, 1, 2]}), delay="1d")
    asked = pd.DataFrame({"time": starts[3] + pd.to_timedelta([-1, 1], "D")})
    assert store.as_of(asked, "figures")["n"].to_list() == [1, 2]


@pytest.mark.parametrize(
    "leak",
    [
        "the quarter's return",
        "the price over its value at the year's end",
        "a z-score over the whole sample",
    ],
)
def test_one_assets_leak_stops_the_study(leak):
    assert "'x'" in stop_message(qb.synthetic_market(1, 2600, 0), {"x": LEAKS[leak]})


def test_a_short_centred_mean_stops_the_study(plain):
    centred = pl.col("close") / pl.col("close").rolling_mean(5, center=True)
    assert "'x'" in stop_message(plain, {"x": centred.over("entity")})


def test_a_calendar_of_announcements_is_no_leak(plain):
    date = pl.int_range(pl.len()) + 7 * pl.col("entity").str.slice(1).cast(pl.Int64)
    move = pl.col("close").log().diff() * pl.when(date % 63 == 0).then(4).otherwise(1)
    market = plain.with_columns(move.fill_null(0).cum_sum().exp().over("entity"))
    assert stop_message(market, {"soon": (1.0 * (date % 63 >= 58)).over("entity")}) is None


def test_a_shared_last_value_is_a_leak_only_if_it_is_new():
    prices = np.exp(np.random.default_rng(0).normal(0, 0.01, (401, 20)).cumsum(axis=0))
    assert "ends on the same value" in whole_sample_scaling(prices / prices[-1])
    assert whole_sample_scaling(prices / prices[np.arange(401) // 25 * 25]) is None


def test_a_lasting_trait_that_orders_the_drifts_is_no_leak(study, tmp_path, without_reports):
    rng = np.random.default_rng(0)
    dates = np.busday_offset(np.datetime64("2016-01-04"), np.arange(130))
    market = pl.concat(
        pl.DataFrame({"entity": f"S{n}", "time": dates, "trait": float(n)}).with_columns(
            close=50 * np.cumprod(1 + rng.normal(n / 500, 0.003, len(dates)))
        )
        for n in range(6)
    )
    settings = study(
        data={"frame": market, "price": "close"},
        features={"trait": {"kind": "column", "column": "trait", "delay": 0}},
        models={"ols": {"kind": "linear"}},
        costs={},
    )
    assert qb.run_study(settings, tmp_path).audit["verdict"] != "fail"
