"""XGBoost, LightGBM and CatBoost at rate 0.1, with depth and rounds chosen by validation."""

from collections.abc import Callable

import catboost
import lightgbm
import numpy as np
import xgboost
from sklearn.model_selection import KFold

_DEPTHS, _MOST_ROUNDS, _PATIENCE = (1, 2, 4, 6), 2000, 20
_ENOUGH_FOR_ONE_FOLD = 100_000

Rows = tuple[np.ndarray, np.ndarray]
# Each takes training rows, validation rows or None, the depth and the rounds.
# It gives its forecasting function, which uses the best round, and that round.
Fitted = tuple[Callable[[np.ndarray], np.ndarray], int]


def _xgboost(train: Rows, valid: Rows | None, depth: int, rounds: int) -> Fitted:
    model = xgboost.XGBRegressor(
        n_estimators=rounds,
        learning_rate=0.1,
        max_depth=depth,
        early_stopping_rounds=valid and _PATIENCE,
    ).fit(*train, eval_set=valid and [valid], verbose=False)
    return model.predict, model.best_iteration + 1 if valid else rounds


def _lightgbm(train: Rows, valid: Rows | None, depth: int, rounds: int) -> Fitted:
    model = lightgbm.train(
        {"learning_rate": 0.1, "max_depth": depth, "num_leaves": 2**depth, "verbose": -1},
        lightgbm.Dataset(*train),
        rounds,
        valid_sets=valid and [lightgbm.Dataset(*valid)],
        callbacks=valid and [lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
    return model.predict, model.best_iteration or rounds


def _catboost(train: Rows, valid: Rows | None, depth: int, rounds: int) -> Fitted:
    model = catboost.CatBoostRegressor(rounds, 0.1, depth, verbose=0, allow_writing_files=False)
    model.fit(*train, eval_set=valid, early_stopping_rounds=_PATIENCE)
    return model.predict, model.tree_count_


LIBRARIES = {"XGBoost": _xgboost, "LightGBM": _lightgbm, "CatBoost": _catboost}


def tuned(library: str, X: np.ndarray, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    fit, trials = LIBRARIES[library], []
    folds = list(KFold(5).split(X))[: 1 if len(y) >= _ENOUGH_FOR_ONE_FOLD else 5]
    for depth in _DEPTHS:
        found = []
        for train, valid in folds:
            predict, rounds = fit((X[train], y[train]), (X[valid], y[valid]), depth, _MOST_ROUNDS)
            found.append((np.square(predict(X[valid]) - y[valid]).mean(), rounds))
        loss, rounds = np.mean(found, axis=0)
        trials.append((loss, depth, round(rounds)))
    return fit((X, y), None, *min(trials)[1:])[0]
