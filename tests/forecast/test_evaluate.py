import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

import quantboost as qb


def panel(seed, signal=0.0, n_dates=300, n_assets=12, horizon=5):
    """Persistent forecasts, and overlapping labels with a common factor."""
    rng = np.random.default_rng(seed)
    forecast = rng.standard_normal((n_dates, n_assets)).cumsum(0) / 10
    daily = rng.standard_normal((n_dates + horizon, n_assets)) + rng.standard_normal(
        (n_dates + horizon, 1)
    )
    label = sum(daily[k : k + n_dates] for k in range(horizon)) + signal * forecast
    time, entity = np.indices(label.shape).reshape(2, -1)
    return pl.DataFrame(
        {
            "entity": entity,
            "time": time,
            "prediction": 0.2 * forecast.ravel(),
            "label": label.ravel(),
            "baseline": 0.1,
        }
    )


def test_rank_ic_equals_spearman_with_ties_and_gaps():
    frame = panel(0, n_dates=20).with_columns(
        pl.col("label").round(),
        prediction=pl.when(pl.col("time") == 3).then(1).otherwise("prediction"),
    )
    frame = frame.sample(fraction=0.9, shuffle=True, seed=0).with_columns(
        pl.when(pl.col("entity") != 2).then("label")
    )
    for time, value in qb.rank_ic(frame).rows():
        rows = frame.filter(time=time).drop_nulls()
        assert value == (
            None if time == 3 else pytest.approx(spearmanr(rows["prediction"], rows["label"])[0])
        )


def test_figures_equal_their_definitions():
    frame = panel(1, 0.5)
    both = pl.concat(
        [
            frame.with_columns(model=pl.lit("a")),
            frame.with_columns(model=pl.lit("b"), prediction=0.1),
        ]
    )
    results = qb.evaluate_forecasts(both, 5, baselines=["b"])
    a, y, errors = (
        results["a"],
        frame["label"].to_numpy(),
        (frame["label"] - frame["prediction"]).to_numpy(),
    )
    expected = (
        np.mean(errors**2),
        np.mean(np.abs(errors)),
        1 - np.sum(errors**2) / np.sum((y - 0.1) ** 2),
        1 - np.sum(errors**2) / np.sum(y**2),
    )
    assert (a["mse"], a["mae"], a["r2"], a["r2_zero"]) == pytest.approx(expected)
    assert a["predicts"] and not results["b"]["predicts"]
    assert (
        a["versus"]["b"]["t"]
        == -results["b"]["versus"]["a"]["t"]
        == pytest.approx(a["r2"] / a["r2_se"])
    )
    assert np.diff(a["quantile_returns"][::2]).min() > 0
    assert a["ic_decay"][0]["rank_ic"] == pytest.approx(a["rank_ic"])


def test_duplicating_assets_changes_no_standard_error():
    frame = panel(2, 0.2)
    once, twice = (
        qb.evaluate_forecasts(each, 5)["model"]
        for each in (frame, pl.concat([frame, frame.with_columns(pl.col("entity") + 99)]))
    )
    for key in ("mse_se", "r2_se", "rank_ic_se", "p_value"):
        assert twice[key] == pytest.approx(once[key])


def test_log_loss():
    frame = panel(0).with_columns(label=(pl.col("label") > 0).cast(float), prediction=0.5)
    assert qb.evaluate_forecasts(frame, 5, probabilities=True)["model"][
        "log_loss"
    ] == pytest.approx(np.log(2))


def test_skill_is_claimed_on_noise_about_one_time_in_twenty():
    claims = [qb.evaluate_forecasts(panel(seed), 5)["model"]["predicts"] for seed in range(200)]
    assert 0.015 <= np.mean(claims) <= 0.08


def test_rank_ic_of_a_very_unbalanced_panel():
    rng, times = np.random.default_rng(0), np.repeat(np.arange(300), [2000, 70, *[3, 5] * 149])
    frame = pl.DataFrame(
        {
            "time": rng.permutation(times),
            "prediction": rng.random(len(times)),
            "label": rng.random(len(times)),
        }
    )
    expected = (
        frame.group_by("time").agg(pl.corr("prediction", "label", method="spearman")).sort("time")
    )
    np.testing.assert_allclose(qb.rank_ic(frame)["rank_ic"], expected["prediction"], atol=1e-12)
