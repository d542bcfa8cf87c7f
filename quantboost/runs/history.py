"""Every out-of-sample result that has been seen in a results folder. Deleting runs leaves it.

A trial is a set of forecasts and the rules, if any, that traded it. Costs make no new one.
FORECASTS.seen marks a set of forecasts, FORECASTS-RULES.parquet holds a trial's net excess
returns, and PERIOD.unsealed marks a sealed period that has been opened.
"""

import contextlib
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from quantboost import identity
from quantboost.errors import InputError
from quantboost.files import BLANK_SEAL, is_intact, parquet_bytes, sealed, write_file
from quantboost.reading.frames import KEYS
from quantboost.runs import format_1, layout
from quantboost.runs.saved import SavedRun, damaged, parse_table
from quantboost.trading.performance import period_sharpe
from quantboost.trading.selection import judge, overfitting_probability

_NAME = re.compile(r"[0-9a-f]{20,32}(-[0-9a-f]{24,32})?")
_NOT_RULES = {"capital", "cash_rate", "benchmark"}  # these only change how a result is measured
_LEAST_MOVEMENT = 1e-12
_REMEDY = (
    "Restore it from a backup. Or change the end of its name from .parquet to .seen, which drops "
    "its returns and keeps it in the count of trials."
)


@dataclass(frozen=True)
class Trial:
    """One model of a run, under the names that the history knows it by."""

    forecasts: str
    is_baseline: bool
    rules: str | None = None
    returns: pl.DataFrame | None = None  # time and excess, if it was traded

    @property
    def name(self) -> str:
        """The stem of the file that holds its returns."""
        return f"{self.forecasts}-{self.rules}"


@dataclass(frozen=True)
class History:
    """The trials so far."""

    returns: Mapping[str, pl.DataFrame]  # by the trial's name
    seen: frozenset[str]
    unsealed: frozenset[str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The history that is saved in `folder`, which need not exist."""

        def ours(suffix: str) -> list[Path]:
            return [path for path in folder.glob(f"*{suffix}") if _NAME.fullmatch(path.stem)]

        return cls(
            {path.stem: _read_returns(path) for path in ours(".parquet")},
            frozenset(path.stem for path in ours(".seen")),
            frozenset(path.stem for path in ours(".unsealed")),
        )

    def identify(
        self,
        forecasts: pl.DataFrame,
        is_baseline: bool,
        strategy: BaseModel | None,
        returns: pl.DataFrame | None,
    ) -> Trial:
        """Name a trial. One that format 1 recorded keeps its name, so that it counts once.

        Args:
            forecasts: Its entity, time and prediction.
            is_baseline: Whether it makes no claim to predict, and so counts only if it trades.
            strategy: The study's [strategy], if it has one.
            returns: The time and net excess return of each date, if it was traded.
        """
        forecasts = forecasts.select(*KEYS, "prediction")
        trial = Trial(identity.frame_digest(forecasts), is_baseline)
        if strategy is not None:
            # Without defaults, so that a setting added to quantboost later changes no name.
            rules = strategy.model_dump(exclude=_NOT_RULES, exclude_defaults=True)
            trial = replace(trial, rules=identity.value_digest(rules), returns=returns)
        if trial.name not in self.returns:
            trial = self._as_in_format_1(trial, forecasts, strategy)
        if self._would_be_uncounted(trial):
            return replace(trial, rules=identity.value_digest([trial.rules, "idle"]))
        return trial

    def _would_be_uncounted(self, trial: Trial) -> bool:
        """Costs can keep a trial from trading, and one that never trades does not count."""
        before = self.returns.get(trial.name)
        if before is None or trial.returns is None:
            return False
        return _is_active(before) and not _is_active(trial.returns)

    def _as_in_format_1(
        self, trial: Trial, forecasts: pl.DataFrame, strategy: BaseModel | None
    ) -> Trial:
        known = {name.partition("-")[0] for name in (*self.returns, *self.seen)}
        old = {name for name in known if len(name) == format_1.FORECASTS_NAME_LENGTH}
        if not old:
            return trial
        if (old_name := format_1.forecasts_name(forecasts)) in old:
            trial = replace(trial, forecasts=old_name)
        if strategy is None or trial.returns is None:
            return trial
        renamed = replace(trial, rules=format_1.rules_name(strategy.model_dump()))
        if renamed.name in self.returns or renamed.name in self.seen:
            return renamed
        # Format 1's names change with the version of polars, but the returns do not.
        for name, returns in self.returns.items():
            its_forecasts, _, its_rules = name.partition("-")
            if its_forecasts in old and _is_active(returns) and returns.equals(trial.returns):
                return replace(trial, forecasts=its_forecasts, rules=its_rules)
        return trial

    def including(self, trials: Iterable[Trial]) -> Self:
        """The history once these `trials` are part of it."""
        returns = dict(self.returns)
        seen = set(self.seen)
        for trial in trials:
            if trial.returns is not None:
                returns[trial.name] = trial.returns
            if not trial.is_baseline:
                seen.add(trial.forecasts)
        return replace(self, returns=returns, seen=frozenset(seen))

    @property
    def count(self) -> int:
        """The number of trials."""
        return sum(map(_is_active, self.returns.values())) + self._count_without_returns()

    def luck(self, trial: Trial) -> dict[str, Any]:
        """How much of a traded `trial`'s result could be luck, given all the others."""
        own = self.returns[trial.name]
        active = [returns for _, returns in sorted(self.returns.items()) if _is_active(returns)]
        sharpes = [period_sharpe(_excess(returns)) for returns in active]
        rivals = [_excess(returns) for returns in active if returns["time"].equals(own["time"])]
        overfitting = overfitting_probability(np.array(rivals).reshape(-1, len(own)).T)
        figures = judge(_excess(own), sharpes, self._count_without_returns())
        return figures | {"overfitting_probability": overfitting}

    def _count_without_returns(self) -> int:
        """Forecasts that were never traded, and trials whose returns have been lost."""
        lost = {name for name in self.seen if "-" in name} - set(self.returns)
        traded = {name.partition("-")[0] for name in (*self.returns, *lost)}
        untraded = {name for name in self.seen if "-" not in name} - traded
        return len(lost) + len(untraded)

    def has_unsealed(self, sealed_from: object) -> bool:
        """Whether a run has opened the period that starts at `sealed_from`."""
        names = {identity.value_digest(sealed_from), format_1.seal_name(sealed_from)}
        return bool(names & self.unsealed)


def read_history(folder: Path) -> History:
    """The history of a results `folder`. Call this while `taking_turn`.

    If some of it has been deleted, trials without returns are added until it counts as many as
    the runs did.
    """
    history = History.read(folder / layout.HISTORY)
    n_lost = _last_count(folder) - history.count
    if n_lost <= 0:
        return history
    stand_ins = [Trial(uuid.uuid4().hex, is_baseline=False) for _ in range(n_lost)]
    save_trials(folder / layout.HISTORY, stand_ins)
    return history.including(stand_ins)


def _last_count(folder: Path) -> int:
    for path in reversed(layout.run_folders(folder)):
        with contextlib.suppress(InputError):
            for result in SavedRun(path).record.trading.values():
                return result.trials
    return 0


def save_trials(folder: Path, trials: Iterable[Trial]) -> None:
    """Add `trials` to the history in `folder`."""
    for trial in trials:
        if trial.returns is not None:
            content = parquet_bytes(trial.returns, {"seal": BLANK_SEAL})
            write_file(folder / f"{trial.name}.parquet", sealed(content))
        if not trial.is_baseline:
            write_file(folder / f"{trial.forecasts}.seen", b"")


def save_unsealing(folder: Path, sealed_from: object) -> None:
    """Note in the history in `folder` that the period from `sealed_from` has been opened."""
    write_file(folder / f"{identity.value_digest(sealed_from)}.unsealed", b"")


def _read_returns(path: Path) -> pl.DataFrame:
    content = path.read_bytes()
    is_format_1 = len(path.stem.partition("-")[2]) == format_1.RULES_NAME_LENGTH
    if not (is_format_1 or is_intact(content)):
        raise damaged(path, _REMEDY)
    returns = parse_table(content, path, _REMEDY)
    if returns.columns != ["time", "excess"]:
        raise damaged(path, _REMEDY)
    return returns


def _excess(returns: pl.DataFrame) -> np.ndarray:
    return returns["excess"].to_numpy()


def _is_active(returns: pl.DataFrame) -> bool:
    return bool(_excess(returns).std() > _LEAST_MOVEMENT)
