"""The smooth booster's distance from the true mean, on problems where that is known."""

import numpy as np

import quantboost as qb
from benchmarks import peers
from benchmarks.common import geometric_mean, table
from quantboost.panel.simulations import SHARP, SMOOTH, simulate

# SMARTboost.jl's errors at seed 1, in the order of SMOOTH and SHARP.
REFERENCE = {
    1_000: [0.196, 0.443, 0.634, 0.375, 0.456, 0.300, 0.478, 0.471, 1.895, 0.361, 0.355],
    10_000: [0.082, 0.168, 0.362, 0.149, 0.233, 0.152, 0.337, 0.329, 1.104, 0.199, 0.234],
}

# Further functions of 20 standard normal columns, with the noise's standard deviation.
OTHERS = {
    "dense linear": (lambda x: x @ (1 / np.arange(1, 21)), 1),
    "faint product": (lambda x: np.tanh(x[:, 0]) * x[:, 1] + 0.5 * x[:, 2], 8),
    "bump": (lambda x: 4 * np.exp(-np.square(x[:, :3]).sum(1) / 2), 1),
    "kinks": (lambda x: np.abs(x[:, 0]) + np.maximum(x[:, 1], x[:, 2]), 1),
    "stairs": (lambda x: np.floor(x[:, 0]) + 2.0 * (x[:, 1] > 0.3) * (x[:, 2] < 1), 1),
    "regimes": (lambda x: np.where(x[:, 0] > 0.5, x[:, 1], -np.sin(x[:, 2])), 1),
}


def draw(name: str, n: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if name not in OTHERS:
        return simulate(name, n, seed)
    rng = np.random.default_rng(seed)
    X, (function, noise) = rng.standard_normal((n, 20)), OTHERS[name]
    return X, function(X) + noise * rng.standard_normal(n), function(X)


MODELS = {
    '"smooth"': lambda X, y: qb.SmoothBoostRegressor(gates="smooth").fit(X, y).predict,
    "default": lambda X, y: qb.SmoothBoostRegressor().fit(X, y).predict,
    "XGBoost": lambda X, y: peers.tuned_xgboost(X, y).inplace_predict,
}


def error(model: str, name: str, n: int, seed: int) -> float:
    if model == "XGBoost" and name in SMOOTH:  # slow, and far behind on these
        return np.nan
    (X, y, _), (test, _, truth) = draw(name, n, seed), draw(name, 20_000, 999)
    return float(np.sqrt(np.mean(np.square(MODELS[model](X, y)(test) - truth))))


def accuracy() -> str:
    """Root mean squared distance from the true mean, as a geometric mean over functions and seeds.

    XGBoost has rate 0.1, with depth 1 to 8 and rounds by five-fold cross-validation, in the same
    run. The reference figures are SMARTboost.jl's at seed 1, and are not rerun.
    """
    rows = []
    for n, reference in REFERENCE.items():
        groups = {
            "7 smooth": (SMOOTH, reference[:7]),
            "4 sharp": (SHARP, reference[7:]),
            "all 11": (SMOOTH + SHARP, reference),
            "6 others": (tuple(OTHERS), None),
        }
        errors = {
            (model, name, seed): error(model, name, n, seed)
            for model in MODELS
            for name in (*SMOOTH, *SHARP, *OTHERS)
            for seed in (1, 2, 3, 4)
        }
        for label, seeds in (("1", [1]), ("2 to 4", [2, 3, 4])):
            for group, (names, known) in groups.items():
                means = [
                    geometric_mean(errors[model, name, seed] for name in names for seed in seeds)
                    for model in MODELS
                ]
                rows.append(
                    [
                        n,
                        label,
                        group,
                        geometric_mean(known) if known and seeds == [1] else "",
                        *means,
                    ]
                )
    return table(["rows", "seeds", "functions", "reference", *MODELS], rows)


def smooth_dropout() -> str:
    """The same distance at 1,000 rows, over seeds 1 and 2. Each model chooses its own rounds."""
    models = {
        "smooth trees": qb.SmoothBoostRegressor(),
        'smooth trees, `"paper"` dropout': qb.DartRegressor(base_learner="smooth"),
        'smooth trees, `"xgboost-tree"` dropout at rate 0.2': qb.DartRegressor(
            normalization="xgboost-tree",
            learning_rate=0.2,
            skip_drop=0.5,
            base_learner="smooth",
            max_estimators=400,
        ),
        'histogram trees, `"paper"` dropout': qb.DartRegressor(),
    }

    def distance(model, name: str, seed: int) -> float:
        (X, y, _), (test, _, truth) = draw(name, 1000, seed), draw(name, 20_000, 999)
        return float(np.sqrt(np.mean(np.square(model.fit(X, y).predict(test) - truth))))

    rows = [
        [
            label,
            *(
                geometric_mean(distance(model, name, seed) for name in names for seed in (1, 2))
                for names in (SMOOTH, SHARP)
            ),
        ]
        for label, model in models.items()
    ]
    return table(["model", "7 smooth functions", "4 sharp functions"], rows)
