"""Reading what format 1 saved. Its files are never rewritten."""

import hashlib
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import joblib
import polars as pl

from quantboost.runs import layout
from quantboost.runs.record import Audit, ForecastResult, TradingResult
from quantboost.runs.verdicts import decide

FORECASTS_NAME_LENGTH = 20
RULES_NAME_LENGTH = 32

# The keys of [strategy] that named a trial, in their order.
_RULES = (
    *("kind", "quantile", "k", "threshold", "allow_short", "gross", "neutralize"),
    *("target_volatility", "volatility_window", "max_leverage", "max_weight"),
    *("rebalance_every", "tranches", "lag", "band"),
)


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    """The `old` results.json, with what later formats add. Every saved value stays as it was."""
    files = [layout.PREDICTIONS, layout.TRIALS, *map(layout.ledger_file, old["trading"])]
    models = {}
    for name, model in old["models"].items():
        suffix = PurePosixPath(model["last"]).suffix
        files += [layout.model_file(name, refit, suffix) for refit in range(len(old["refits"]))]
        models[name] = model | {
            # Only our boosters were given names and categories.
            "inputs": "polars" if suffix == ".qbm" else "codes",
            "is_baseline": old["study"]["models"][name]["kind"] == "mean",
            "source_hash": None,
            "probe": None,
        }
    decided = decide(
        {name: ForecastResult.of(result) for name, result in old["forecast"].items()},
        {name: TradingResult.of(result) for name, result in old["trading"].items()},
        Audit.of(old["audit"]),
        [name for name, model in models.items() if model["is_baseline"]],
    )
    return old | {
        "verdicts": decided.verdicts.model_dump(),
        "models": models,
        "saved": {"format": 1, "name": None, "time": None, "files": dict.fromkeys(files)},
        "seal": None,
    }


def forecasts_name(forecasts: pl.DataFrame) -> str:
    """What the history called these `forecasts`, if it was written under this version of polars."""
    content = repr(forecasts.schema).encode() + forecasts.hash_rows().to_numpy().tobytes()
    return hashlib.sha256(content).hexdigest()[:FORECASTS_NAME_LENGTH]


def rules_name(strategy: Mapping[str, Any]) -> str:
    """What the history called the rules of a `strategy`."""
    return joblib.hash(repr({key: strategy[key] for key in _RULES}))


def seal_name(sealed_from: object) -> str:
    """What the history called the period that starts at `sealed_from`."""
    return joblib.hash(str(sealed_from))
