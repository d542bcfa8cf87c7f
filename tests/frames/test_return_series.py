"""The functions of one series of returns, or of a few numbers."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quantboost as qb

DAYS = pd.bdate_range("2023-01-02", periods=41)
RNG = np.random.default_rng(0)
PRICES = pd.Series(100 * np.exp(RNG.normal(0, 0.02, len(DAYS)).cumsum()), DAYS)
RETURNS = PRICES.pct_change()
RATES = pd.Series(RNG.uniform(0, 1e-3, len(DAYS)), DAYS)

FORMS = {
    "leading NaN": RETURNS,
    "trailing NaN": RETURNS.shift(-1),
    "array": RETURNS.to_numpy(),
    "masked": np.ma.array(RETURNS.fillna(9).to_numpy(), mask=RETURNS.isna()),
    "list": [None, *RETURNS[1:]],
    "reversed": RETURNS[::-1],
    "shuffled text dates": RETURNS.set_axis(DAYS.strftime("%d %b %Y")).sample(41, random_state=0),
    "periods": RETURNS.to_period("D")[::-1],
    "one asset of a panel": pd.concat({"A": RETURNS})[::-1],
    "frame": RETURNS.to_frame(),
    "nullable": RETURNS.astype("Float64"),
    "NA": RETURNS.astype("Float64").astype(object),
    "polars": pl.Series(PRICES.to_numpy()).pct_change(),
    "dated polars": pl.from_pandas(RETURNS[::-1].rename_axis("time").reset_index(name="r")),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_figures_are_those_of_the_prices(form):
    figures = qb.describe_returns(FORMS[form], 252)
    growth = PRICES.iloc[-1] / PRICES.iloc[0]
    assert figures["annual_return"] == pytest.approx(growth ** (252 / 40) - 1)
    assert figures["sharpe"] == pytest.approx(RETURNS.mean() / RETURNS.std() * 252**0.5)
    assert figures["max_drawdown"] == pytest.approx((1 - PRICES / PRICES.cummax()).max())
    in_order = qb.describe_returns(RETURNS[1:].tolist(), 252)
    assert figures["sharpe_interval"] == pytest.approx(in_order["sharpe_interval"])


@pytest.mark.parametrize(
    ("returns", "riskless"),
    [
        (RETURNS, RATES[::-1]),
        (RETURNS, RATES[1:].to_period("D")),
        (RETURNS, RATES.reindex(pd.date_range("2022-12-01", "2023-04-01"), fill_value=0.5)),
        (RETURNS[::-1], RATES[::-1].to_numpy()),
        (RETURNS.to_numpy(), RATES.to_numpy()[:, None]),
    ],
)
def test_each_return_meets_its_own_riskless_one(returns, riskless):
    excess = RETURNS - RATES
    sharpe = qb.describe_returns(returns, 1, riskless)["sharpe"]
    assert sharpe == pytest.approx(excess.mean() / excess.std())


@pytest.mark.parametrize(
    ("returns", "riskless", "message"),
    [
        (RETURNS.mask(DAYS[5] == DAYS), 0, "missing at 2023-01-09"),
        ([0.1, np.inf], 0, "infinite in row 1"),
        ([-2.0, -3.0], 0, "below -100%"),
        ([], 0, "no values"),
        (RETURNS * np.nan, 0, "no values"),
        (DAYS.to_series(), 0, "must hold numbers"),
        (pd.concat({"A": RETURNS, "B": RETURNS}), 0, "duplicate rows"),
        (pd.concat([RETURNS, RETURNS], axis=1), 0, "one column"),
        (RETURNS, RATES[:-1], "no finite riskless return at 2023-02-27"),
        (RETURNS, RATES.to_numpy()[1:], "41 returns but 40 riskless"),
        (RETURNS[::5], RATES, "frequency"),
        (RETURNS, np.nan, "riskless must be a finite number"),
    ],
)
def test_returns_that_have_no_figures_are_refused(returns, riskless, message):
    with pytest.raises(qb.InputError, match=message):
        qb.describe_returns(returns, 252, riskless)


@pytest.mark.parametrize("bad", [np.nan, np.inf, pd.NA, None, "high", RATES])
def test_a_number_that_is_none_is_refused(bad):
    with pytest.raises(qb.InputError, match=r"^sharpe must"):
        qb.probabilistic_sharpe(bad, 100)
    with pytest.raises(qb.InputError, match=r"^skew must"):
        qb.probabilistic_sharpe(0.1, 100, skew=bad)
    with pytest.raises(qb.InputError, match=r"^deviation must"):
        qb.sharpe_hurdle(10, bad)
    with pytest.raises(qb.InputError, match=r"^periods must"):
        qb.describe_returns(RETURNS, bad)


def test_numbers_of_any_type_and_impossible_ones():
    assert qb.probabilistic_sharpe(Decimal("0.1"), np.int64(101)) == pytest.approx(0.8407413)
    assert qb.sharpe_hurdle(1, np.nan) == 0
    with pytest.raises(qb.InputError, match="add 3"):
        qb.probabilistic_sharpe(0.1, 100, kurtosis=0.2)
    with pytest.raises(qb.InputError, match="negative"):
        qb.sharpe_hurdle(10, -0.1)
