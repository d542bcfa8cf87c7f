"""Every out-of-sample result that has been seen in a results folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import polars as pl

from quantboost.files import replacing
from quantboost.reading.frames import KEYS
from quantboost.study.design import content_hash
from quantboost.study.spec import Study
from quantboost.trading.backtest import Backtest
from quantboost.trading.performance import period_sharpe
from quantboost.trading.selection import judge, overfitting_probability


class History:
    """A trial is a set of forecasts and the rules, if any, that traded it. Costs make no new one.

    FORECASTS.seen marks a set of forecasts, and FORECASTS-RULES.parquet holds net excess returns.
    """

    def __init__(
        self,
        folder: Path,
        study: Study,
        forecasts: Mapping[str, pl.DataFrame],
        backtests: Mapping[str, Backtest],
        unseal: bool,
    ) -> None:
        self._folder = folder
        hashes = {
            name: content_hash(each.select(*KEYS, "prediction")) for name, each in forecasts.items()
        }
        self._seen = {hashes[name] for name, model in study.models.items() if model.kind != "mean"}
        rules = study.strategy and study.strategy.model_dump(
            exclude={"capital", "cash_rate", "benchmark"}
        )
        self._keys = {name: f"{hashes[name]}-{joblib.hash(repr(rules))}" for name in backtests}
        self._returns = {
            self._keys[name]: pl.DataFrame({"time": each.calendar, "excess": each.excess_returns()})
            for name, each in backtests.items()
        }
        sealed_from = study.walk_forward.sealed_from
        self._seal = folder / f"{joblib.hash(str(sealed_from))}.unsealed"
        self.is_unsealed = unseal and sealed_from is not None
        self.seal_was_opened = self.is_unsealed or self._seal.exists()

    def judge(self) -> dict[str, dict[str, Any]]:
        """By model, how much of its result could be luck."""
        earlier = self._folder.glob("[!.]*.parquet")
        trials = {path.stem: pl.read_parquet(path, glob=False) for path in earlier} | self._returns
        seen = self._seen | {path.stem for path in self._folder.glob("*.seen")}
        untraded = len(seen - {key.partition("-")[0] for key in trials})
        active = [
            trials[key] for key in sorted(trials) if trials[key]["excess"].to_numpy().std() > 1e-12
        ]
        sharpes = [period_sharpe(trial["excess"].to_numpy()) for trial in active]
        results = {}
        for name, key in self._keys.items():
            own = trials[key]
            rivals = [
                trial["excess"].to_numpy() for trial in active if trial["time"].equals(own["time"])
            ]
            overfitting = overfitting_probability(np.array(rivals).reshape(-1, len(own)).T)
            results[name] = judge(own["excess"].to_numpy(), sharpes, untraded) | {
                "overfitting_probability": overfitting
            }
        return results

    def save(self) -> None:
        self._folder.mkdir(exist_ok=True)
        for key, returns in self._returns.items():
            with replacing(self._folder / f"{key}.parquet") as path:
                returns.write_parquet(path)
        for key in self._seen:
            (self._folder / f"{key}.seen").touch()
        if self.is_unsealed:
            self._seal.touch()
