import lightgbm
import numpy as np
import pytest
import xgboost

import quantboost as qb
from quantboost.boosting.dropout import Dropout, Ledger, Round
from quantboost.panel.simulations import simulate


def discrete(seed, n=3000):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 12, (n, 5)).astype(float)
    y = 100 + np.sin(X[:, 0]) * X[:, 1] / 4 + (X[:, 2] > 5) + rng.standard_normal(n)
    X[rng.random(n) < 0.2, 1] = np.nan
    return X, y


def xgboost_forecast(X, y, new, rounds, kind, drop_rate, seed=0, **more):
    settings = {"booster": "dart", "normalize_type": kind, "rate_drop": drop_rate, "eta": 0.3}
    settings |= {"max_depth": 3, "base_score": y.mean(), "seed": seed, "min_child_weight": 0}
    return xgboost.train(settings | more, xgboost.DMatrix(X, y), rounds).predict(
        xgboost.DMatrix(new)
    )


def lightgbm_forecast(X, y, new, rounds, drop_rate, seed=0, **more):
    settings = {"boosting": "dart", "drop_rate": drop_rate, "learning_rate": 0.3, "max_depth": 3}
    settings |= {"max_drop": -1, "skip_drop": 0, "uniform_drop": True, "drop_seed": seed}
    data = lightgbm.Dataset(X, y, init_score=np.full(len(y), y.mean()))
    return y.mean() + lightgbm.train(settings | more | {"verbose": -1}, data, rounds).predict(new)


def test_the_papers_arithmetic():
    rule = Dropout("paper", 1.0)
    ledger = Ledger([Round(np.empty(0, int), 1.0, 1.0)] * 3 + [rule.settle(np.array([0, 1]))])
    np.testing.assert_allclose(ledger.weights(4) * [2, 4, 6, 9], [4 / 3, 8 / 3, 6, 3])


@pytest.mark.filterwarnings("ignore:.*dart")
@pytest.mark.parametrize("drop_rate", [0.0, 1.0])
@pytest.mark.parametrize("kind", ["tree", "forest"])
def test_certain_draws_match_xgboost(kind, drop_rate):
    X, y = discrete(0)
    ours = qb.DartRegressor(15, f"xgboost-{kind}", 0.3, 3, drop_rate, min_samples_leaf=1)
    expected = xgboost_forecast(X, y, X, 15, kind, drop_rate)
    np.testing.assert_allclose(ours.fit(X, y).predict(X), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*dart")
def test_weighted_logistic_trees_match_xgboost():
    X, y = discrete(1)
    y, weights = y > 100.5, np.random.default_rng(0).uniform(0.1, 5, len(y))
    ours = qb.DartClassifier(10, "xgboost-tree", 0.3, 3, 1.0, min_samples_leaf=1).fit(X, y, weights)
    settings = {
        "booster": "dart",
        "rate_drop": 1,
        "eta": 0.3,
        "max_depth": 3,
        "min_child_weight": 0,
    }
    settings |= {"objective": "binary:logistic", "base_score": np.average(y, weights=weights)}
    data = xgboost.DMatrix(X, y, weight=weights)
    expected = xgboost.train(settings, data, 10).predict(data)
    np.testing.assert_allclose(ours.predict_proba(X)[:, 1], expected, atol=1e-4)


@pytest.mark.parametrize("drop_rate", [0.0, 1.0])
@pytest.mark.parametrize(("depth", "leaves"), [(3, 8), (None, 11)])
def test_certain_draws_match_lightgbm(drop_rate, depth, leaves):
    X, y = discrete(2)
    ours = qb.DartRegressor(15, "lightgbm", 0.3, depth, drop_rate, reg_lambda=0, max_leaves=leaves)
    expected = lightgbm_forecast(X, y, X, 15, drop_rate, max_depth=depth or -1, num_leaves=leaves)
    np.testing.assert_allclose(ours.fit(X, y).predict(X), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*dart")
@pytest.mark.parametrize("kind", ["xgboost-tree", "xgboost-forest", "lightgbm"])
def test_random_draws_are_as_accurate_as_the_libraries(kind):
    ours, theirs = [], []
    for seed in range(6):
        (X, y, _), (new, target, _) = (
            simulate("friedman", 2000, seed),
            simulate("friedman", 4000, 99),
        )
        limits = {"reg_lambda": 0} if kind == "lightgbm" else {"min_samples_leaf": 1}
        model = qb.DartRegressor(80, kind, 0.3, 3, 0.1, random_state=seed, **limits).fit(X, y)
        ours.append(np.std(model.predict(new) - target))
        if kind == "lightgbm":
            theirs.append(np.std(lightgbm_forecast(X, y, new, 80, 0.1, seed) - target))
        else:
            theirs.append(np.std(xgboost_forecast(X, y, new, 80, kind[8:], 0.1, seed) - target))
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.03)


@pytest.mark.parametrize("learner", ["histogram", "smooth"])
def test_any_round_is_restored_exactly(learner):
    X, y, _ = simulate("friedman", 1500, 0)
    settings = {"drop_rate": 0.3, "subsample": 0.8, "colsample": 0.7, "base_learner": learner}
    long = qb.DartRegressor(30, **settings).fit(X[:1000], y[:1000])
    short = qb.DartRegressor(7, **settings).fit(X[:1000], y[:1000]).predict(X[1000:])
    np.testing.assert_array_equal(long.predict(X[1000:], n_rounds=7), short)
    np.testing.assert_allclose(list(long.staged_predict(X[1000:]))[6], short, rtol=1e-12)
    validated = qb.DartRegressor(cv=qb.PurgedHoldout(500), **settings).fit(X, y)
    assert validated.validation_loss_[7] == pytest.approx(np.mean((short - y[1000:]) ** 2), 1e-5)
    assert validated.n_estimators_ == validated.validation_loss_.argmin()


def test_the_cache_changes_nothing():
    X, y = discrete(3)
    full, *others = (qb.DartRegressor(60, cache_mb=mb).fit(X, y).predict(X) for mb in (9, 0.05, 0))
    for forecast in others:
        np.testing.assert_array_equal(forecast, full)


def test_draws_follow_their_settings():
    X, y = discrete(4, 300)

    def counts(**settings):
        ledger = qb.DartRegressor(200, **settings).fit(X, y).ledger_
        return ledger["omitted"].list.len().to_numpy()

    assert counts()[1:].min() == 1
    assert counts(drop_rate=0.2).sum() == pytest.approx(0.2 * 199 * 100, rel=0.05)
    assert counts(max_drop=3).max() == 3
    assert 0.4 < np.mean(counts(skip_drop=0.5) == 0) < 0.6
    assert np.flatnonzero(counts(warmup_rounds=10))[0] == 10
    assert not counts(drop_rate=0, one_drop=False).any()
    assert not counts(drop_rate=0, normalization="lightgbm").any()
    rule, rng = Dropout("paper", 1.0, 0.2, weighted=True), np.random.default_rng(0)
    draws = np.concatenate([rule.draw(np.array([3.0, 1.0]), rng) for _ in range(5000)])
    np.testing.assert_allclose(np.bincount(draws) / 5000, [0.3, 0.1], atol=0.02)


def test_the_paper_has_no_learning_rate():
    with pytest.raises(qb.InputError, match=r"xgboost-tree.*xgboost-forest.*lightgbm"):
        qb.DartRegressor(learning_rate=0.1).fit(*discrete(0))


def test_contributions_and_their_plots():
    X, y = discrete(5)
    model = qb.DartRegressor(1).fit(X, y)
    assert model.tree_contributions(X)[0] == pytest.approx(model.predict(X).std(), 1e-3)
    model = qb.DartRegressor(20).fit(X, y)
    np.testing.assert_array_equal(
        model.plot_tree_weights().axes[0].lines[1].get_ydata(), model.tree_weights()
    )
    assert len(model.plot_tree_contributions(X).axes[0].lines[0].get_ydata()) == 20
    with pytest.raises(qb.InputError, match="no marginal effects"):
        model.marginal_effects(X)
