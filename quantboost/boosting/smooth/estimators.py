"""The smooth-tree booster's estimators."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from quantboost.boosting.dropout import Dropout
from quantboost.boosting.effects import Interpretable
from quantboost.boosting.rounds import Plateau
from quantboost.boosting.settings import whole
from quantboost.boosting.smooth.moments import MAX_DEPTH
from quantboost.boosting.smooth.trees import SmoothSettings
from quantboost.boosting.targets import Classifier, Regressor


@dataclass(eq=False, repr=False)
class _SmoothBoost(Interpretable):
    n_estimators: int | str = "auto"
    learning_rate: float = 0.2
    depth: int = 4
    gates: str = "auto"
    cv: Any = 5
    horizon: int | None = None
    n_jobs: int | None = -1
    random_state: Any = 0
    _: KW_ONLY
    gate_shape: str = "sqrt"
    sharp_cost: float = SmoothSettings.sharp_cost
    mu_scale: float = SmoothSettings.mu_scale
    mu_dof: float = SmoothSettings.mu_dof
    log_tau_centre: float = SmoothSettings.log_tau_centre
    log_tau_scale: float = SmoothSettings.log_tau_scale
    tau_dof: float = SmoothSettings.tau_dof
    first_r2: float = SmoothSettings.first_r2
    leaf_penalty: float = SmoothSettings.leaf_penalty
    loglik_divisor: float | str = "auto"

    _own_rules: ClassVar = {"depth": whole(1, MAX_DEPTH)}

    def _trees(self) -> SmoothSettings:
        return SmoothSettings(
            depth=int(self.depth),
            gates=self.gates,
            logistic=self.gate_shape == "logistic",
            sharp_cost=self.sharp_cost,
            mu_scale=self.mu_scale,
            mu_dof=self.mu_dof,
            log_tau_centre=self.log_tau_centre,
            log_tau_scale=self.log_tau_scale,
            tau_dof=self.tau_dof,
            first_r2=self.first_r2,
            leaf_penalty=self.leaf_penalty,
            divisor=None if self.loglik_divisor == "auto" else float(self.loglik_divisor),
            known_noise=self._loss().known_noise,
        )

    def _dropout(self) -> Dropout:
        return Dropout("lightgbm", float(self.learning_rate))

    def _stop_rule(self) -> Plateau:
        return Plateau()


@dataclass(eq=False, repr=False)
class SmoothBoostRegressor(Regressor, _SmoothBoost):
    """Boosted smooth symmetric trees (SMARTboost). docs/smooth.md describes all the settings.

    Args:
        n_estimators: The number of trees. "auto" chooses it by purged cross-validation, and may
            choose none.
        learning_rate: The weight of each tree.
        depth: The gates in a tree, from 1 to 6.
        gates: "smooth" for the paper's method, "sharp" for hard splits, or "auto" for both.
        cv: A number of purged folds, a splitter, or a list of splits.
        horizon: The labels' length in dates. None reads it from the spans in `times`.
        n_jobs: The threads to use; -1 is all. Results do not depend on it.
        random_state: The seed for whatever is drawn at random.
    """

    _saved_as = "SmoothBoostRegressor"


@dataclass(eq=False, repr=False)
class SmoothBoostClassifier(Classifier, _SmoothBoost):
    """`SmoothBoostRegressor` with the logistic loss, for two classes."""

    _saved_as = "SmoothBoostClassifier"
