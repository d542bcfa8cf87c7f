"""Every strategy whose out-of-sample result has been seen in a results folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from quantboost.files import replacing
from quantboost.trading.performance import period_sharpe
from quantboost.trading.selection import judge, overfitting_probability


def judge_trials(
    folder: Path, current: Mapping[str, tuple[str, pl.DataFrame]]
) -> dict[str, dict[str, Any]]:
    """`current` gives each model's trial key, and its net excess returns (time, excess)."""
    trials = {
        path.stem: pl.read_parquet(path, glob=False)
        for path in sorted(folder.glob("[!.]*.parquet"))
    }
    trials |= dict(current.values())
    trials = {
        key: trials[key] for key in sorted(trials) if trials[key]["excess"].to_numpy().std() > 1e-12
    }
    sharpes = [period_sharpe(trial["excess"].to_numpy()) for trial in trials.values()]
    results = {}
    for name, (_, own) in current.items():
        same_dates = [
            trial["excess"].to_numpy()
            for trial in trials.values()
            if trial["time"].equals(own["time"])
        ]
        overfitting = overfitting_probability(np.array(same_dates).reshape(-1, len(own)).T)
        results[name] = judge(own["excess"].to_numpy(), sharpes) | {
            "overfitting_probability": overfitting
        }
    return results


def remember(folder: Path, current: Mapping[str, tuple[str, pl.DataFrame]]) -> None:
    for key, returns in current.values():
        with replacing(folder / f"{key}.parquet") as path:
            returns.write_parquet(path)
