from dataclasses import replace

import numpy as np
import pytest

import quantboost as qb
from quantboost.boosting.folds import Fold, Sample, likelihood_divisor
from quantboost.boosting.losses import SquaredLoss
from quantboost.boosting.smooth.trees import SmoothSettings
from quantboost.kernels.team import Team
from quantboost.panel.simulations import simulate
from tests.boosting import naive


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def shares_of(model, tree, X, shape="sqrt"):
    forest = model.ensemble_.forest
    return [
        naive.share_right(X[:, j], location, 2 * slope, shape)
        for j, (location, slope, _) in zip(forest.features[tree], forest.gates[tree], strict=True)
    ]


@pytest.mark.parametrize("depth", range(1, 7))
@pytest.mark.parametrize("shape", ["sqrt", "logistic"])
def test_leaves_equal_the_ridge_fit_on_explicit_leaf_weights(depth, shape):
    X, y, _ = simulate("friedman", 9000, depth)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    weights /= weights.mean()
    model = qb.SmoothBoostRegressor(3, depth=depth, gates="smooth", gate_shape=shape, horizon=5)
    model.fit(X, y, weights)
    expected, r2 = np.full(len(y), np.average(y, weights=weights)), 0.898
    for tree in range(3):
        G, r = naive.leaf_weights(shares_of(model, tree, X, shape)), y - expected
        fit = G @ naive.fit_leaves(G, r, r2, divisor=3, weights=weights)
        if tree == 0:
            r2 = 1 - np.sum(weights * (r - fit) ** 2) / np.sum(weights * r**2)
        expected += 0.2 * fit
    np.testing.assert_allclose(model.predict(X), expected, atol=2e-3)


@pytest.mark.parametrize("name", ["friedman", "pursuit", "relu"])
def test_each_level_is_as_good_as_the_search_on_exact_values(name):
    X, y, _ = simulate(name, 1500, 3)
    model = qb.SmoothBoostRegressor(1, depth=5, gates="smooth").fit(X, y)
    median, scale = naive.robust_scaling(X)
    Z, r, shares = (X - median) / scale, y - y.mean(), shares_of(model, 0, X)
    for level, feature in enumerate(model.ensemble_.forest.features[0]):
        location, slope, _ = model.ensemble_.forest.gates[0, level]
        mu, tau = (location - median[feature]) / scale[feature], 2 * slope * scale[feature]
        ours = naive.criterion(shares[:level], Z[:, feature], mu, tau, r, 0.898, 5)
        assert ours <= 1.02 * naive.choose_gate(shares[:level], Z, r, 0.898, 5)[3]


def test_a_whole_fit_agrees_with_the_oracle():
    (X, y, _), (new, _, truth) = simulate("pursuit", 600, 1), simulate("pursuit", 2000, 2)
    X, new = X[:, :6], new[:, :6]
    ours = qb.SmoothBoostRegressor(12, depth=3, gates="smooth").fit(X, y).predict(new)
    oracle = naive.boost(X, y, new, 12, 3)
    assert rmse(ours, oracle) < 0.1 * truth.std()
    assert rmse(ours, truth) == pytest.approx(rmse(oracle, truth), rel=0.05)


def test_one_gate_has_the_known_values():
    model = qb.SmoothBoostRegressor(1, 1.0, 1).fit(np.arange(9.0)[:, None] - 4, np.arange(9.0))
    gate = {"gates": np.array([[[0.0, 1.0, 0.0]]]), "coefficients": np.array([[5.0, 5.0]])}
    forest = replace(model.ensemble_.forest, **gate)
    model.ensemble_ = replace(model.ensemble_, start=0.0, scale=1.0, forest=forest)
    np.testing.assert_allclose(model.predict([[0], [1], [1e30]]), [5, 8.5355, 10], atol=1e-4)


def test_a_folds_scaling_and_bins_come_from_its_training_rows():
    X = np.random.default_rng(0).standard_t(3, (3, 1001)).astype(np.float32)
    X[2] *= X[2] > 1  # mostly zero, so that the MAD is too

    def prepare(values):
        sample = Sample(values, np.zeros(3, bool), np.arange(1001.0), None, None, 1)
        fold = Fold(sample, SquaredLoss(), np.arange(800), np.arange(800, 1001))
        return SmoothSettings().prepare(fold, Team())

    plain = prepare(X)
    np.testing.assert_allclose(
        (plain.median, plain.scale), naive.robust_scaling(X[:, :800].T), rtol=1e-5
    )
    assert len(set(plain.grid[2])) == 10
    X[:, 800:] *= 1000
    np.testing.assert_equal(tuple(prepare(X)), tuple(plain))


def test_divisor_counts_clustering_and_overlap():
    errors, dates = np.array([1.0, 1, 1, -1, -1, -1]), np.array([0, 0, 0, 1, 1, 1])
    assert likelihood_divisor(errors, dates, 1) == 3
    assert likelihood_divisor(errors, dates, 5) == 9
    assert likelihood_divisor(errors, np.array([0, 1, 2, 0, 1, 2]), 1) == 1
    X, y, _ = simulate("linear", 300, 0)
    times = np.tile(np.arange(300), 4)
    model = qb.SmoothBoostRegressor(1)
    model.fit(np.tile(X, (4, 1)), np.tile(y, 4), times=np.column_stack([times, times + 3]))
    assert model.loglik_divisor_ == pytest.approx(8)


@pytest.mark.parametrize(
    ("name", "bound"), [("linear", 0.22), ("friedman", 0.45), ("sharp_tree", 0.42), ("or", 0.3)]
)
def test_default_accuracy(name, bound):
    (X, y, _), (new, _, truth) = simulate(name, 1000, 1), simulate(name, 5000, 999)
    assert rmse(qb.SmoothBoostRegressor().fit(X, y).predict(new), truth) < bound


def test_gate_modes():
    X, y, _ = simulate("sharp_tree", 2000, 0)
    slopes = {
        mode: qb.SmoothBoostRegressor(5, gates=mode).fit(X, y).ensemble_.forest.gates[..., 1]
        for mode in ("smooth", "sharp", "auto")
    }
    assert slopes["smooth"].max() < 40 < np.median(slopes["auto"]) < slopes["sharp"].min()


def test_priors_are_adjustable():
    X, y, _ = simulate("friedman", 500, 0)

    def forest(**priors):
        return qb.SmoothBoostRegressor(3, gates="smooth", **priors).fit(X, y).ensemble_.forest

    assert forest(log_tau_centre=3, log_tau_scale=0.01, tau_dof=1000).gates[..., 1].min() > 10
    assert np.abs(forest(mu_scale=1e-3, mu_dof=1000).gates[..., 0] - 0.5).max() < 0.1
    assert np.abs(forest(leaf_penalty=1e6).coefficients).max() < 0.01


@pytest.mark.parametrize("kind", [qb.SmoothBoostRegressor, qb.SmoothBoostClassifier])
@pytest.mark.parametrize("shape", ["sqrt", "logistic"])
def test_marginal_effects_equal_finite_differences(kind, shape):
    X, y, _ = simulate("pursuit", 2000, 0)
    X = X * np.logspace(-12, 12, 10)
    X[::7, 0] = np.nan
    model = kind(20, gate_shape=shape).fit(X, y > 0 if "Class" in kind.__name__ else y)
    forecast = getattr(model, "predict_proba", None)
    forecast = (lambda X, f=forecast: f(X)[:, 1]) if forecast else model.predict
    effects = model.marginal_effects(X[:200])
    for j, size in enumerate(np.logspace(-12, 12, 10)):
        step = 1e-6 * size * np.eye(10)[j]
        numeric = (forecast(X[:200] + step) - forecast(X[:200] - step)) / 2e-6
        np.testing.assert_allclose(effects[:, j] * size, numeric, atol=1e-6)


def test_importance_and_partial_effects_find_the_truth():
    X, y, _ = simulate("linear", 5000, 0)
    model = qb.SmoothBoostRegressor().fit(X, y)
    np.testing.assert_allclose(model.feature_importances_[:4], [0.4, 0.3, 0.2, 0.1], atol=0.05)
    effect = model.partial_effect(0, [-1.0, 1.0], at={1: 1.0})
    np.testing.assert_allclose(effect["forecast"], [-0.5, 3.5], atol=0.2)
    np.testing.assert_allclose(effect["slope"], 2, atol=0.2)
    levels = model.partial_effect(0, [0.0], by=1)["forecast"]
    np.testing.assert_allclose(levels, [-1.92, 0, 1.92], atol=0.25)
    assert len(model.plot_marginal_effect(0, by=1).axes[0].lines) == 3


def test_a_wide_panels_divisor_does_not_stall_the_fit():
    rng, times = np.random.default_rng(0), np.arange(100_000) // 500
    X = rng.standard_normal((len(times), 5))
    y = 0.05 * X[:, 0] + rng.standard_normal(len(X)) + rng.standard_normal(200)[times]
    model = qb.SmoothBoostRegressor(25, horizon=5).fit(X, y, times=times)
    assert model.loglik_divisor_ > 500
    assert model.marginal_effects(X)[:, 0].mean() > 0.7 * np.polyfit(X[:, 0], y, 1)[0]
