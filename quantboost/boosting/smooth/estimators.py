"""The smooth-tree booster's estimators."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from quantboost.boosting.dropout import Dropout
from quantboost.boosting.effects import Interpretable
from quantboost.boosting.rounds import Plateau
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
            known_noise=self._loss().is_logistic,
        )

    def _dropout(self) -> Dropout:
        return Dropout("lightgbm", float(self.learning_rate))

    def _stop_rule(self) -> Plateau:
        return Plateau()


@dataclass(eq=False, repr=False)
class SmoothBoostRegressor(Regressor, _SmoothBoost):
    """Boosted smooth symmetric trees (SMARTboost). docs/smooth.md describes the settings.

    `n_estimators="auto"` chooses the number of trees by purged cross-validation, and may choose
    none. `gates` is "smooth" for the paper's method, "sharp" for hard splits, or "auto" for both.
    `horizon` is the labels' length in dates; None reads it from the spans in `times`.
    """

    _saved_as = "SmoothBoostRegressor"


@dataclass(eq=False, repr=False)
class SmoothBoostClassifier(Classifier, _SmoothBoost):
    """`SmoothBoostRegressor` with the logistic loss, for two classes."""

    _saved_as = "SmoothBoostClassifier"
