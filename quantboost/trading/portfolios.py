"""From scores to target weights. Tied scores get equal weights."""

import math
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from quantboost.errors import InputError
from quantboost.panel.calendar import period_starts, periods_per_year
from quantboost.panel.matrices import Matrix
from quantboost.reading.durations import check_duration
from quantboost.reading.frames import KEYS, like, to_polars
from quantboost.spec import Spec
from quantboost.stats.ranks import centred_ranks, overlap, tie_bounds


class Portfolio(Spec):
    kind: Literal["long_short", "top_k", "rank", "timing"] = "long_short"
    quantile: float = Field(0.2, gt=0, le=0.5, description="long_short: the share on each side.")
    k: int | None = Field(None, ge=1, description="top_k: how many to hold.")
    threshold: float = Field(0, description="timing: hold an asset while its score is above this.")
    allow_short: bool = Field(False, description="timing: be short below the threshold.")
    gross: float = Field(1, gt=0, description="Long plus short, as a share of the value.")
    neutralize: str | None = Field(
        None, description="A column of groups, each to have no net weight."
    )
    target_volatility: float | None = Field(
        None, gt=0, description="A year's, judged on past returns."
    )
    volatility_window: int = Field(63, ge=2)
    max_leverage: float = Field(
        3, gt=0, description="The most gross that target_volatility may use."
    )
    max_weight: float | None = Field(None, gt=0)
    rebalance_every: int | str = Field(
        1, description="A count of dates, or a period such as '1mo'."
    )
    tranches: int = Field(1, ge=1, description="Hold the mean of this many latest portfolios.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.kind == "top_k") != (self.k is not None):
            raise ValueError("`k` goes with the kind top_k, which needs it.")
        if self.neutralize and self.kind in ("top_k", "timing"):
            raise ValueError("only long_short and rank portfolios can be neutralized.")
        if isinstance(self.rebalance_every, str):
            check_duration(self.rebalance_every, "rebalance_every")
        elif self.rebalance_every < 1:
            raise ValueError("rebalance_every must be at least 1.")
        return self

    def schedule(self, calendar: pl.Series, scores: np.ndarray) -> np.ndarray:
        """The rebalancing dates, counted from the first that has a score."""
        return period_starts(
            calendar, self.rebalance_every, int((~np.isnan(scores).all(axis=1)).argmax())
        )

    def targets(
        self,
        calendar: pl.Series,
        scores: np.ndarray,
        dates: np.ndarray,
        returns: np.ndarray | None,
        groups: np.ndarray | None,
    ) -> np.ndarray:
        """Weights on `dates`, and NaN on the other rows of these (dates, assets) arrays."""
        weights = (
            self._base(scores[dates])
            if groups is None
            else self._within_groups(scores[dates], groups[dates])
        )
        weights *= self.gross
        if self.tranches > 1:
            running = np.cumsum(
                np.vstack([np.zeros((self.tranches, weights.shape[1])), weights]), axis=0
            )
            weights = (running[self.tranches :] - running[: -self.tranches]) / self.tranches
            weights[(np.abs(weights) < 1e-12) | np.isnan(scores[dates])] = 0
        if self.target_volatility:
            if returns is None:
                raise InputError("target_volatility needs returns.")
            weights *= self._leverage(calendar, weights, dates, returns)[:, None]
        if self.max_weight:
            weights = self._capped(weights, None if groups is None else groups[dates])
        result = np.full(scores.shape, np.nan)
        result[dates] = weights
        return result

    def _base(self, scores: np.ndarray) -> np.ndarray:
        """Weights whose sizes add up to one, or to less where ties or timing leave some out."""
        count = np.count_nonzero(~np.isnan(scores), axis=1)
        if self.kind == "timing":
            sides = (scores > self.threshold).astype(float) - self.allow_short * (
                scores < self.threshold
            )
            return sides / np.maximum(count, 1)[:, None]
        if self.kind == "rank":
            ranks = np.nan_to_num(centred_ranks(scores))
            return ranks / np.maximum(np.abs(ranks).sum(axis=1, keepdims=True), 0.5)
        bounds = tie_bounds(scores)
        size = np.maximum(
            np.minimum(count, self.k) if self.k else np.floor(self.quantile * count + 1e-9), 1
        )
        top = overlap(bounds, count - size, count) / size[:, None]
        return (
            top
            if self.kind == "top_k"
            else (top - overlap(bounds, 0 * size, size) / size[:, None]) / 2
        )

    def _within_groups(self, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """A portfolio in each group, sized by its count. An asset without a group is not held."""
        weights, total = (
            np.zeros(scores.shape),
            np.maximum(np.count_nonzero(~np.isnan(scores + groups), axis=1), 1),
        )
        for group in np.unique(groups[~np.isnan(groups)]):
            columns = (groups == group).any(axis=0)
            own = np.where(groups[:, columns] == group, scores[:, columns], np.nan)
            weights[:, columns] += (
                self._base(own) * (np.count_nonzero(~np.isnan(own), axis=1) / total)[:, None]
            )
        return weights

    def _leverage(
        self, calendar: pl.Series, weights: np.ndarray, dates: np.ndarray, returns: np.ndarray
    ) -> np.ndarray:
        """What would have given these weights the target volatility over the window just ended."""
        leverage = np.zeros(len(dates))
        for row, date in enumerate(dates):
            held = np.flatnonzero(weights[row])
            past = returns[max(date + 1 - self.volatility_window, 0) : date + 1, held]
            past = past[~np.isnan(past).all(axis=1)]
            if 2 * len(past) >= max(self.volatility_window, 4):
                periods = periods_per_year(calendar[max(date - 1000, 0) : date + 1])
                risk = (np.nan_to_num(past) * weights[row, held]).sum(axis=1).std(
                    ddof=1
                ) * math.sqrt(periods)
                leverage[row] = min(
                    (self.target_volatility or 0) / max(risk, 1e-12),
                    self.max_leverage / np.abs(weights[row]).sum(),
                )
        return leverage

    def _capped(self, weights: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        """Clip. A neutral portfolio then shrinks its larger side, so that it stays neutral."""
        weights = np.clip(weights, -(self.max_weight or 0), self.max_weight)
        if self.kind in ("long_short", "rank"):
            for members in (
                [True]
                if groups is None
                else (groups == group for group in np.unique(groups[~np.isnan(groups)]))
            ):
                sides = [members & (weights > 0), members & (weights < 0)]
                sizes = [np.abs(weights * side).sum(axis=1, keepdims=True) for side in sides]
                for side, size in zip(sides, sizes, strict=True):
                    weights = np.where(
                        side, weights * np.minimum(*sizes) / np.maximum(size, 1e-300), weights
                    )
        return weights


def portfolio_weights(
    scores: Any, kind: str = "long_short", *, returns: Any = None, **settings: Any
) -> Any:
    """Target weights (entity, time, weight) for `backtest`, from long or wide scores.

    `settings` are those of a study's strategy. `neutralize` names a column of long scores.
    """
    portfolio = Portfolio.checked({"kind": kind, **settings}, "portfolio_weights")
    groups, table = None, scores
    if portfolio.neutralize:
        frame = to_polars(scores)
        if portfolio.neutralize not in frame:
            raise InputError(
                f"The scores have no column {portfolio.neutralize!r} to neutralize by."
            )
        groups, table = (
            Matrix.of(frame.select(*KEYS, pl.col(portfolio.neutralize).rank("dense")), "group"),
            frame.drop(portfolio.neutralize),
        )
    matrix = Matrix.of(table, "prediction")
    history = None if returns is None else Matrix.of(returns, "return")
    calendar = matrix.calendar
    if history:  # the window of past returns reaches back before the first score
        history.require_same_times(calendar)
        calendar = pl.concat([history.calendar, calendar]).unique().sort()
    values = matrix.on(calendar, matrix.assets)
    past, codes = (each.on(calendar, matrix.assets) if each else None for each in (history, groups))
    dates = calendar.search_sorted(matrix.calendar).to_numpy()[
        portfolio.schedule(matrix.calendar, matrix.values)
    ]
    targets = portfolio.targets(calendar, values, dates.astype(np.intp), past, codes)
    return like(Matrix(calendar, matrix.assets, targets).to_long("weight"), scores)
