"""Wide tables, and weights and series whose dates are not those of the returns."""

import numpy as np
import pandas as pd
import pytest

import quantboost as qb

DAYS = pd.bdate_range("2023-04-03", "2023-06-30")
RNG = np.random.default_rng(0)
RETURNS = pd.DataFrame(RNG.normal(0, 0.01, (len(DAYS), 3)), DAYS, ["7", "8", "9"])
WEIGHTS = pd.DataFrame(RNG.uniform(0, 0.3, RETURNS.shape), DAYS, RETURNS.columns)


def run(weights, returns=RETURNS, **options):
    return qb.backtest(weights, returns, costs=qb.Costs(), **options)


def in_one_asset(by_date):
    return pd.DataFrame({"7": by_date.values()}, pd.to_datetime(list(by_date)))


def trades(result):
    """The long share after each trade, by date."""
    traded = result.exposure[result.ledger["turnover"] > 0]
    return dict(zip(traded["time"].astype(str), traded["long"].round(9), strict=True))


@pytest.mark.parametrize(
    ("weights", "lag", "expected"),
    [
        # April ends on a Sunday.
        ({"2023-04-30": 0.5}, 0, {"2023-05-01": 0.5}),
        ({"2023-04-30": 0.5}, 1, {"2023-05-01": 0.5}),
        ({"2023-04-30": 0.5}, 2, {"2023-05-02": 0.5}),
        ({"2023-04-29": 0.2, "2023-04-30": 0.5}, 0, {"2023-05-01": 0.5}),
        ({"2023-04-28": 0.2, "2023-04-30": 0.5}, 0, {"2023-04-28": 0.2, "2023-05-01": 0.5}),
        ({"2023-04-28": 0.2, "2023-04-30": 0.5}, 1, {"2023-05-01": 0.5}),
        ({"2023-04-30": 0.2, "2023-05-01": 0.5}, 0, {"2023-05-01": 0.5}),
        ({"2023-04-30": 0.2, "2023-05-01": 0.5}, 1, {"2023-05-01": 0.2, "2023-05-02": 0.5}),
        # The first return is Monday's, and runs from Friday's price.
        ({"2023-03-31": 0.5}, 0, {"2023-03-31": 0.5}),
        ({"2023-04-02": 0.5}, 0, {"2023-04-03": 0.5}),
        ({"2023-04-02": 0.5}, 1, {"2023-04-03": 0.5}),
        ({"2023-03-31": 0.2, "2023-04-02": 0.5}, 0, {"2023-03-31": 0.2, "2023-04-03": 0.5}),
        ({"2020-01-31": 0.2, "2021-01-29": 0.5}, 1, {"2023-04-03": 0.5}),
        ({"2023-06-01": 0.2, "2023-07-02": 0.5}, 0, {"2023-06-01": 0.2}),
    ],
)
def test_weights_are_never_traded_before_their_date(weights, lag, expected):
    assert trades(run(in_one_asset(weights), lag=lag)) == expected


def test_cash_earns_nothing_before_the_returns_begin():
    result = run(in_one_asset({"2020-01-31": 0.0}), cash_rate=0.036)
    assert result.ledger["net_return"].max() == pytest.approx(3 * 0.036 / 360)


@pytest.mark.parametrize("weights", [{"2024-01-02": 0.5}, {"2023-05-01": np.nan}])
def test_a_backtest_needs_a_weight_within_its_dates(weights):
    with pytest.raises(qb.InputError, match="no weight on or before 2023-06-30"):
        run(in_one_asset(weights))


WIDE_FORMS = {
    "reversed": lambda table: table.iloc[::-1, ::-1],
    "float labels": lambda table: table.set_axis(table.columns.astype(float), axis=1),
    "field above asset": lambda table: pd.concat({"Close": table}, axis=1),
    "asset above field": lambda table: pd.concat({"Close": table}, axis=1).swaplevel(axis=1),
    "stacked": lambda table: table.rename_axis(index="date", columns="entity").stack(),
    "time column": lambda table: table.reset_index(names="time").rename_axis("row"),
    "zoned": lambda table: table.tz_localize("Asia/Tokyo"),
    "sparse": lambda table: table.astype("Sparse[float]"),
    "objects": lambda table: table.astype(object),
}


@pytest.mark.parametrize("form", WIDE_FORMS)
def test_wide_forms_give_the_same_ledger(form):
    expected = pytest.approx((WEIGHTS.shift(2) * RETURNS).sum(axis=1).tolist())
    assert run(WIDE_FORMS[form](WEIGHTS)).ledger["net_return"].tolist() == expected
    assert run(WEIGHTS, WIDE_FORMS[form](RETURNS)).ledger["net_return"].tolist() == expected


def test_times_in_two_zones_are_instants():
    closes = (DAYS + pd.Timedelta("16h")).tz_localize("America/New_York")
    weights = WEIGHTS.set_axis(closes.tz_convert("Asia/Tokyo"))
    result = run(weights, RETURNS.set_axis(closes))
    assert result.ledger["value"].tolist() == run(WEIGHTS).ledger["value"].tolist()
    with pytest.raises(qb.InputError, match="Use one kind"):
        run(weights)


def test_a_column_of_dates_is_no_asset():
    with pytest.raises(qb.InputError, match=r"'Date' holds datetime.*Name its dates time"):
        run(WEIGHTS, RETURNS.reset_index(names="Date"))


def test_a_daily_series_does_not_stand_for_a_monthly_one():
    monthly = (1 + RETURNS).resample("BME").prod() - 1
    weights = WEIGHTS.resample("BME").last()
    with pytest.raises(qb.InputError, match="frequency"):
        run(weights, monthly, cash_rate=pd.Series(1e-4, DAYS))
    with pytest.raises(qb.InputError, match="frequency"):
        run(weights, monthly).summary(RETURNS["7"])
    with pytest.raises(qb.InputError, match="frequency"):
        run(WEIGHTS).summary(monthly["7"])


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        (RETURNS, "3 different columns"),
        (RETURNS["7"].shift(900, "D"), "no value for any of the dates"),
        (RETURNS["7"].to_numpy()[1:], "64 returns, but the ledger has 65"),
        (np.full(len(DAYS), np.inf), "infinite at 2023-04-03"),
    ],
)
def test_a_benchmark_is_one_return_for_each_date(benchmark, message):
    with pytest.raises(qb.InputError, match=message):
        run(WEIGHTS).summary(benchmark)


def test_delisting_returns_may_be_nullable_and_by_float_entities():
    returns = pd.DataFrame({"7": [0, np.nan, np.nan], "8": 0.0}, DAYS[:3])
    weights = in_one_asset({DAYS[0]: 0.5})
    exits = pd.Series([-0.4, None], [7.0, 8.0], "Float64")
    result = run(weights, returns, lag=0, capital=100, delisting_return=exits)
    assert result.ledger["value"].tolist() == [100, 80, 80]
    with pytest.raises(qb.InputError, match="two values for '7'"):
        run(weights, returns, lag=0, delisting_return=pd.concat([exits, exits * 0]))


def test_an_asset_without_returns_is_not_taken_for_riskless():
    settings = {"target_volatility": 0.1, "volatility_window": 10}
    with pytest.raises(qb.InputError, match="no return for '9'"):
        qb.portfolio_weights(WEIGHTS, "rank", returns=RETURNS[["7", "8"]], **settings)
    with pytest.raises(qb.InputError, match="Name them alike"):
        qb.portfolio_weights(WEIGHTS, "rank", returns=RETURNS.add_prefix("x"), **settings)


def test_a_change_of_the_clocks_does_not_shorten_a_day():
    def ledger(zone):
        days = pd.bdate_range("2023-03-06", periods=10, tz=zone)
        returns = pd.DataFrame({"A": 0.01}, days)
        weights = pd.DataFrame({"A": -0.5}, days)
        costs = qb.Costs(borrow_rate=0.05)
        return qb.backtest(weights, returns, costs=costs, cash_rate=0.04).ledger["value"].tolist()

    assert ledger("America/New_York") == ledger(None)
