"""From scores to target weights. Tied scores get equal weights."""

import math
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from quantboost.errors import InputError
from quantboost.panel import calendar as calendars
from quantboost.panel.matrices import Matrix
from quantboost.panel.open_dates import LONGEST_HOLIDAY_DAYS, open_dates
from quantboost.reading.durations import check_duration
from quantboost.reading.frames import KEYS, like, require_columns, to_polars
from quantboost.spec import Spec
from quantboost.stats.ranks import centred_ranks, overlap, tie_bounds

_DATES_TO_JUDGE_A_YEAR_BY = 1000


class Past(NamedTuple):
    """What a portfolio may know besides its scores. Arrays are (dates, assets)."""

    calendar: pl.Series
    declared_periods: float | None = None  # to a year
    returns: np.ndarray | None = None
    groups: np.ndarray | None = None
    is_shut: np.ndarray | None = None  # the asset has no price, and is not known to have left

    def through_holidays(self, scores: np.ndarray, dates: np.ndarray) -> np.ndarray:
        """Some `dates` of `scores`, where an asset whose market is shut keeps its last score.

        Otherwise a holiday would sell it, and put its money into the markets that are open.
        """
        chosen = scores[dates]
        if self.is_shut is None or not (self.calendar.dtype.is_temporal() or self.declared_periods):
            return chosen
        days = np.cumsum(calendars.elapsed_days(self.calendar, self.declared_periods))
        rows, assets = np.nonzero(self.is_shut[dates] & np.isnan(chosen))
        earlier = dates[rows] - 1
        while len(rows):
            is_recent = (earlier >= 0) & (days[dates[rows]] - days[earlier] <= LONGEST_HOLIDAY_DAYS)
            rows, assets, earlier = rows[is_recent], assets[is_recent], earlier[is_recent]
            chosen[rows, assets] = scores[earlier, assets]
            goes_on = self.is_shut[earlier, assets] & np.isnan(scores[earlier, assets])
            rows, assets, earlier = rows[goes_on], assets[goes_on], earlier[goes_on] - 1
        return chosen


class Portfolio(Spec):
    """A rule that turns scores into weights."""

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

    @property
    def may_borrow(self) -> bool:
        """Whether it may hold more than its value, long less short."""
        most = self.max_leverage if self.target_volatility else self.gross
        return self.kind in ("top_k", "timing") and most > 1

    def schedule(self, calendar: pl.Series, scores: np.ndarray) -> np.ndarray:
        """The rebalancing dates of a `calendar`, counted from the first that has `scores`."""
        first = int((~np.isnan(scores).all(axis=1)).argmax())
        return calendars.period_starts(calendar, self.rebalance_every, first)

    def targets(self, scores: np.ndarray, dates: np.ndarray, past: Past) -> np.ndarray:
        """Weights for (dates, assets) `scores` on some `dates`, given the `past`. NaN on others."""
        chosen = past.through_holidays(scores, dates)
        groups = None if past.groups is None else past.through_holidays(past.groups, dates)
        weights = self._base(chosen) if groups is None else self._within_groups(chosen, groups)
        weights *= self.gross
        if self.tranches > 1:
            running = np.cumsum(
                np.vstack([np.zeros((self.tranches, weights.shape[1])), weights]), axis=0
            )
            weights = (running[self.tranches :] - running[: -self.tranches]) / self.tranches
            weights[(np.abs(weights) < 1e-12) | np.isnan(chosen)] = 0
        if self.target_volatility:
            weights *= self._leverage(weights, dates, past)[:, None]
        if self.max_weight:
            weights = self._capped(weights, groups)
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

    def _leverage(self, weights: np.ndarray, dates: np.ndarray, past: Past) -> np.ndarray:
        """What would have given these weights the target volatility over the window just ended."""
        if past.returns is None:
            raise InputError("target_volatility needs returns.")
        leverage = np.zeros(len(dates))
        for row, date in enumerate(dates):
            held = np.flatnonzero(weights[row])
            window = past.returns[max(date + 1 - self.volatility_window, 0) : date + 1, held]
            window = window[~np.isnan(window).all(axis=1)]
            if 2 * len(window) < max(self.volatility_window, 4):
                continue
            recent = past.calendar[max(date - _DATES_TO_JUDGE_A_YEAR_BY, 0) : date + 1]
            periods = calendars.periods_per_year(recent, past.declared_periods)
            returns = (np.nan_to_num(window) * weights[row, held]).sum(axis=1)
            risk = returns.std(ddof=1) * math.sqrt(periods)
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
    scores: Any,
    kind: str = "long_short",
    *,
    returns: Any = None,
    periods_per_year: float | None = None,
    **settings: Any,
) -> Any:
    """Target weights (entity, time, weight) for `backtest`.

    A date on which almost no asset has a score is no date for rebalancing.

    Args:
        scores: A long or wide table.
        kind: The kind of portfolio.
        returns: The assets' returns. `target_volatility` needs them. With them, an asset keeps its
            score through a holiday of its own market.
        periods_per_year: How many dates make a year, if times are plain numbers.
        settings: Those of a study's strategy. `neutralize` names a column of long scores.
    """
    portfolio = Portfolio.checked({"kind": kind, **settings}, "portfolio_weights")
    table = scores
    groups = None
    if portfolio.neutralize:
        frame = to_polars(scores)
        if portfolio.neutralize not in frame:
            raise InputError(
                f"The scores have no column {portfolio.neutralize!r} to neutralize by."
            )
        require_columns(frame, KEYS, "The table of predictions")
        labels = pl.col(portfolio.neutralize)
        if frame[portfolio.neutralize].dtype.is_float():
            labels = labels.fill_nan(None)  # a missing group is no group of its own
        codes = labels.rank("dense")
        groups = Matrix.of(frame.select(*KEYS, codes), "group")
        table = frame.drop(portfolio.neutralize)
    matrix = _on_open_dates(Matrix.of(table, "prediction"))
    past = Past(matrix.calendar, periods_per_year)
    if returns is not None:  # the window of past returns reaches back before the first score
        history = _on_open_dates(Matrix.of(returns, "return"))
        history = history.timed_like(matrix.calendar, "return")
        _require_shared(history, matrix)
        calendar = pl.concat([history.calendar, matrix.calendar]).unique().sort()
        moves = history.on(calendar, matrix.assets)
        has_returns = ~np.isnan(moves).all(axis=1, keepdims=True)
        past = Past(calendar, periods_per_year, moves, is_shut=np.isnan(moves) & has_returns)
    if groups:
        past = past._replace(groups=groups.on(past.calendar, matrix.assets))
    positions = past.calendar.search_sorted(matrix.calendar).to_numpy().astype(np.intp)
    dates = positions[portfolio.schedule(matrix.calendar, matrix.values)]
    targets = portfolio.targets(matrix.on(past.calendar, matrix.assets), dates, past)
    weights = Matrix(past.calendar, matrix.assets, targets)
    if portfolio.target_volatility and past.returns is not None:  # it would count as riskless
        is_unknown = np.isnan(past.returns).all(axis=0) & (np.nan_to_num(targets) != 0)
        weights.reject(
            is_unknown, "There is a weight but no return", "Add its returns, or drop it."
        )
    return like(weights.to_long("weight"), scores)


def _require_shared(history: Matrix, scores: Matrix) -> None:
    if set(history.assets).isdisjoint(scores.assets):
        raise InputError(
            f"The returns are of assets such as {history.assets[0]!r}, and none of them has a "
            f"score, as {scores.assets[0]!r} does. Name them alike."
        )
    if history.calendar[0] > scores.calendar[-1]:
        raise InputError(
            f"The returns begin at {history.calendar[0]}, after the last score. Give earlier ones."
        )


def _on_open_dates(matrix: Matrix) -> Matrix:
    is_open = open_dates(np.count_nonzero(~np.isnan(matrix.values), axis=1))
    if is_open.all() or not is_open.any():
        return matrix
    return Matrix(matrix.calendar.filter(is_open), matrix.assets, matrix.values[is_open])
