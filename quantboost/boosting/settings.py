"""The values that the boosters' settings may take."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from quantboost.boosting.dropout import NORMALIZATIONS
from quantboost.errors import InputError

MAX_ROUNDS = 100_000

# A test of a value, and the words for what passes it.
Rule = tuple[Callable[[Any], bool], str]


def whole(least: int, most: float = np.inf) -> Rule:
    """The rule for a whole number from `least` to `most`."""

    def check(value: Any) -> bool:
        return (
            isinstance(value, Integral)
            and not isinstance(value, bool)
            and least <= int(value) <= most
        )

    limits = f"of at least {least}" if most == np.inf else f"from {least} to {most:,}"
    return check, f"a whole number {limits}"


def _number(check: Callable[[Any], bool], words: str) -> Rule:
    return (
        lambda value: isinstance(value, Real) and np.isfinite(float(value)) and check(value),
        words,
    )


def _one_of(*options: Any) -> Rule:
    def check(value: Any) -> bool:
        return isinstance(value, str | bool | np.bool_ | None) and value in options

    return check, " or ".join(map(repr, options))


def either(first: Rule, second: Rule) -> Rule:
    """The rule for a value that passes the `first` rule or the `second`."""
    return lambda value: first[0](value) or second[0](value), f"{first[1]} or {second[1]}"


_POSITIVE = _number(lambda value: value > 0, "a number above 0")
_NOT_NEGATIVE = _number(lambda value: value >= 0, "a number of at least 0")
_SHARE = _number(lambda value: 0 < value <= 1, "a number above 0 and at most 1")
_CHANCE = _number(lambda value: 0 <= value <= 1, "a number from 0 to 1")
NONE = _one_of(None)
_SPLITS: Rule = (
    lambda value: (
        not isinstance(value, str) and (hasattr(value, "split") or hasattr(value, "__iter__"))
    ),
    "a splitter, or a list of splits",
)

_RULES: dict[str, Rule] = {
    "n_estimators": either(_one_of("auto"), whole(0, MAX_ROUNDS)),
    "max_estimators": whole(1, MAX_ROUNDS),
    "learning_rate": _SHARE,
    "cv": either(whole(2), _SPLITS),
    "horizon": either(NONE, whole(1)),
    "embargo": whole(0),
    "n_jobs": either(
        NONE,
        (lambda value: isinstance(value, Integral) and value != 0, "a whole number other than 0"),
    ),
    "subsample": _SHARE,
    "colsample": _SHARE,
    "categorical_features": either(
        NONE, (lambda value: np.ndim(value) == 1, "a list of names or positions")
    ),
    "warm_start": _one_of(True, False),
    "loss": _one_of("squared", "huber"),
    "huber_delta": _POSITIVE,
    "gates": _one_of("auto", "smooth", "sharp"),
    "gate_shape": _one_of("sqrt", "logistic"),
    "sharp_cost": _NOT_NEGATIVE,
    "mu_scale": _POSITIVE,
    "mu_dof": _POSITIVE,
    "log_tau_centre": _number(lambda value: True, "a number"),
    "log_tau_scale": _POSITIVE,
    "tau_dof": _POSITIVE,
    "first_r2": _number(lambda value: 0 < value < 1, "a number between 0 and 1"),
    "leaf_penalty": _NOT_NEGATIVE,
    "loglik_divisor": either(_one_of("auto"), _POSITIVE),
    "normalization": _one_of(*NORMALIZATIONS),
    "max_depth": either(NONE, whole(1)),
    "drop_rate": _CHANCE,
    "skip_drop": _CHANCE,
    "max_drop": either(NONE, whole(1)),
    "one_drop": _one_of(None, True, False),
    "sample_type": _one_of("uniform", "weighted"),
    "warmup_rounds": whole(0),
    "reg_lambda": _NOT_NEGATIVE,
    "min_samples_leaf": whole(1),
    "patience": whole(1),
    "cache_mb": _NOT_NEGATIVE,
    "base_learner": _one_of("histogram", "smooth"),
}


def check_settings(settings: dict[str, Any], own_rules: Mapping[str, Rule]) -> None:
    """Raise an `InputError` for the first setting that breaks its rule.

    Args:
        settings: The values by name. Those without a rule pass.
        own_rules: Further rules, for the limits that one kind of tree sets.
    """
    for name, value in settings.items():
        if rule := own_rules.get(name) or _RULES.get(name):
            passes, words = rule
            if not passes(value):
                raise InputError(f"{name} must be {words}, not {value!r}.")
