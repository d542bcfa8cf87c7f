"""The other boosters, set up to do the same job as ours."""

import catboost
import lightgbm
import numpy as np
import xgboost

from benchmarks.common import THREADS


def lightgbm_settings(depth: int = 4, **more: object) -> dict:
    return {
        "max_depth": depth,
        "num_leaves": 2**depth,
        "learning_rate": 0.1,
        "num_threads": THREADS,
        "verbose": -1,
        **more,
    }


def fit_lightgbm(X, y, rounds: int, depth: int = 4, **more):
    return lightgbm.train(lightgbm_settings(depth, **more), lightgbm.Dataset(X, y), rounds)


def fit_xgboost(X, y, rounds: int, depth: int = 4, **more):
    settings = {"max_depth": depth, "eta": 0.1, "nthread": THREADS, "verbosity": 0, **more}
    return xgboost.train(settings, xgboost.QuantileDMatrix(X, y), rounds)


def fit_catboost(X, y, rounds: int, depth: int = 4):
    model = catboost.CatBoostRegressor(
        rounds, 0.1, depth, thread_count=THREADS, verbose=False, allow_writing_files=False
    )
    return model.fit(X, y)


def cross_validated_lightgbm(X, y, folds, depth: int = 4):
    """Folds in step on one binned data set, stopping 20 rounds after the best, then the refit."""
    settings, data = lightgbm_settings(depth), lightgbm.Dataset(X, y)
    stop = [lightgbm.early_stopping(20, verbose=False)]
    curve = lightgbm.cv(settings, data, 2000, folds=folds, callbacks=stop)["valid l2-mean"]
    return lightgbm.train(settings, data, len(curve))


def tuned_xgboost(X, y):
    """Rate 0.1, with depth 1 to 8 and the rounds chosen by five-fold cross-validation."""
    data, best = xgboost.DMatrix(X, y), (np.inf, 0, 0)
    for depth in range(1, 9):
        settings = {"max_depth": depth, "eta": 0.1, "nthread": THREADS}
        curve = xgboost.cv(settings, data, 2000, nfold=5, early_stopping_rounds=20)
        best = min(best, (curve["test-rmse-mean"].iloc[-1], depth, len(curve)))
    return fit_xgboost(X, y, best[2], best[1])
