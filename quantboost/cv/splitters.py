"""Splitters that count dates, not rows."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from quantboost.cv.base import DateMasks, PurgedSplitter, dates_with_rows, require_count
from quantboost.cv.spans import Spans
from quantboost.cv.times import A_MONTH, Times
from quantboost.errors import InputError
from quantboost.panel.calendar import as_series, period_starts, position_before

MAX_COMBINATIONS = 10_000


def _on_its_clock(times: Times) -> pl.Series:
    """A calendar of sorted `times` whose months and days begin when those of their zone do."""
    calendar = as_series(times.values)
    if times.zone is None or not isinstance(calendar.dtype, pl.Datetime):
        return calendar
    return calendar.cast(pl.Datetime(calendar.dtype.time_unit, times.zone))


def _between(spans: Spans, first: int, stop: int) -> np.ndarray:
    mask = np.zeros(len(spans.calendar), bool)
    mask[first:stop] = True
    return mask


def _equal_blocks(spans: Spans, count: int, balance: str = "dates") -> list[np.ndarray]:
    dates = dates_with_rows(spans)
    if count > len(dates):
        raise InputError(f"Cannot cut {len(dates):,} dates into {count} blocks. Use fewer splits.")
    cuts = np.cumsum([len(block) for block in np.array_split(dates, count)])[:-1]
    if balance == "rows":  # the same shares, so a balanced panel gets the same blocks
        rows = np.cumsum(np.bincount(spans.start)[dates])
        cuts = np.searchsorted(rows * len(dates), cuts * rows[-1])
        earlier = np.arange(count - 1)
        # Every block keeps a date, even where one date holds most of the rows.
        cuts = np.clip(np.maximum.accumulate(cuts + 1 - earlier), 1, len(dates) - count + 1)
        cuts += earlier
    return [_between(spans, block[0], block[-1] + 1) for block in np.split(dates, cuts)]


class PurgedKFold(PurgedSplitter):
    """K consecutive blocks of dates, each tested once.

    `balance` makes the blocks equal in "dates" or in "rows". In a panel that grows, the last of
    equal stretches of dates can hold most of the rows, and leave its fold few to train on.

    >>> for train, test in PurgedKFold(3, horizon=2).split(range(9), groups=range(9)):
    ...     print(train, test)
    [4 5 6 7 8] [0 1 2]
    [0 1 7 8] [3 4 5]
    [0 1 2 3 4] [6 7 8]
    """

    def __init__(
        self,
        n_splits: int = 5,
        horizon: int = 1,
        embargo: int = 0,
        entity_splits: int = 1,
        balance: str = "dates",
    ) -> None:
        super().__init__(horizon, embargo, entity_splits)
        require_count("n_splits", n_splits, 2)
        if balance not in ("dates", "rows"):
            raise InputError(f"balance must be 'dates' or 'rows', not {balance!r}.")
        self.n_splits = n_splits
        self.balance = balance

    def _fixed_count(self) -> int:
        return self.n_splits

    def _date_masks(self, spans: Spans) -> Iterator[DateMasks]:
        return ((test, ~test) for test in _equal_blocks(spans, self.n_splits, self.balance))


class HVBlock(PurgedSplitter):
    """Racine's hv-block: test 2v + 1 dates around each date, and drop h more on each side.

    `step` moves the centre by that many dates from one split to the next.

    >>> for train, test in HVBlock(h=1, v=1, step=2).split(range(7), groups=range(7)):
    ...     print(train, test)
    [4 5 6] [0 1 2]
    [0 6] [2 3 4]
    [0 1 2] [4 5 6]
    """

    def __init__(
        self,
        h: int = 0,
        v: int = 0,
        step: int = 1,
        horizon: int = 1,
        embargo: int = 0,
        entity_splits: int = 1,
    ) -> None:
        super().__init__(horizon, embargo, entity_splits)
        require_count("h", h, 0)
        require_count("v", v, 0)
        require_count("step", step, 1)
        self.h = h
        self.v = v
        self.step = step

    def _spans(self, X: Any, groups: Any) -> Spans:
        return Spans.of(super()._spans(X, groups), horizon=self.h + 1)

    def _date_masks(self, spans: Spans) -> Iterator[DateMasks]:
        dates = dates_with_rows(spans)
        if len(dates) <= 2 * self.v:
            raise InputError(
                f"v={self.v} tests {2 * self.v + 1} dates, but there are {len(dates)}."
            )
        for centre in range(self.v, len(dates) - self.v, self.step):
            test = _between(spans, dates[centre - self.v], dates[centre + self.v] + 1)
            yield test, ~test


class PurgedHoldout(PurgedSplitter):
    """One split that tests the last dates: a share of them, or a count.

    >>> print(*next(PurgedHoldout(3, horizon=2).split(range(9), groups=range(9))))
    [0 1 2 3 4] [6 7 8]
    """

    def __init__(
        self, test_size: float = 0.2, horizon: int = 1, embargo: int = 0, entity_splits: int = 1
    ) -> None:
        super().__init__(horizon, embargo, entity_splits)
        if not 0 < test_size < 1:
            require_count("test_size, unless it is a share below 1,", test_size, 1)
        self.test_size = test_size

    def _fixed_count(self) -> int:
        return 1

    def _date_masks(self, spans: Spans) -> Iterator[DateMasks]:
        dates = dates_with_rows(spans)
        size = self.test_size if self.test_size >= 1 else round(self.test_size * len(dates), 9)
        test = _between(spans, dates[-math.ceil(size) :][0], dates[-1] + 1)
        yield test, ~test


class CombinatorialPurgedKFold(PurgedSplitter):
    """Cut the dates into `n_splits` blocks, and test every choice of `n_test_splits` of them.

    >>> CombinatorialPurgedKFold(4, 2).paths()
    array([[0, 0, 1, 2],
           [1, 3, 3, 4],
           [2, 4, 5, 5]])
    """

    def __init__(
        self,
        n_splits: int = 6,
        n_test_splits: int = 2,
        horizon: int = 1,
        embargo: int = 0,
        entity_splits: int = 1,
    ) -> None:
        super().__init__(horizon, embargo, entity_splits)
        require_count("n_test_splits", n_test_splits, 1)
        require_count("n_splits", n_splits, n_test_splits + 1)
        self.n_splits = n_splits
        self.n_test_splits = n_test_splits
        if self._fixed_count() > MAX_COMBINATIONS:
            raise InputError(
                f"{n_test_splits} of {n_splits} blocks make {self._fixed_count():,} splits; "
                f"the limit is {MAX_COMBINATIONS:,}."
            )

    def _fixed_count(self) -> int:
        return math.comb(self.n_splits, self.n_test_splits)

    def _choices(self) -> Iterator[tuple[int, ...]]:
        return itertools.combinations(range(self.n_splits), self.n_test_splits)

    def _date_masks(self, spans: Spans) -> Iterator[DateMasks]:
        blocks = np.array(_equal_blocks(spans, self.n_splits))
        for choice in self._choices():
            test = np.asarray(blocks[list(choice)].any(axis=0))
            yield test, ~test

    def paths(self) -> np.ndarray:
        """For each backtest path and block, the split whose test forecasts fill it."""
        choices = list(self._choices())
        return np.transpose(
            [
                [split for split, choice in enumerate(choices) if block in choice]
                for block in range(self.n_splits)
            ]
        )

    def path_predictions(self, predictions: list[np.ndarray], groups: Any) -> np.ndarray:
        """Assemble each split's test forecasts into one complete row of forecasts per path."""
        spans = self._spans(None, groups)
        block = np.argmax(_equal_blocks(spans, self.n_splits), axis=0)[spans.start]
        paths = self.paths()
        result = np.full((len(paths), len(block)), np.nan)
        tests = (test for _, test in self.split(None, groups=spans))
        for number, (test, values) in enumerate(zip(tests, predictions, strict=True)):
            path = np.argmax(paths == number // self.entity_splits, axis=0)
            result[path[block[test]], test] = values
        return result


class WalkForward(PurgedSplitter):
    """Test consecutive blocks of dates, training only on what came before each.

    `test_size` is a count of dates or a calendar period such as "1y". `train_size`, a count or a
    duration, makes the window roll; None lets it expand. Testing starts at `first_test` and runs
    to the end, or else covers the last `n_splits` blocks. Nothing after a test block is trained
    on, so an embargo finds nothing to drop.

    >>> for train, test in WalkForward(2, horizon=2).split(range(9), groups=range(9)):
    ...     print(train, test)
    [0 1] [3 4 5]
    [0 1 2 3 4] [6 7 8]
    """

    def __init__(
        self,
        n_splits: int = 5,
        test_size: int | str | None = None,
        train_size: int | str | None = None,
        first_test: Any = None,
        horizon: int = 1,
        embargo: int = 0,
        entity_splits: int = 1,
    ) -> None:
        super().__init__(horizon, embargo, entity_splits)
        require_count("n_splits", n_splits, 1)
        for name, size in (("test_size", test_size), ("train_size", train_size)):
            if size is not None and not isinstance(size, str):
                require_count(name, size, 1)
        self.n_splits = n_splits
        self.first_test = first_test
        self.test_size = test_size
        self.train_size = train_size

    def _fixed_count(self) -> int | None:
        return self.n_splits if self.first_test is None else None

    def _date_masks(self, spans: Spans) -> Iterator[DateMasks]:
        dates = dates_with_rows(spans)
        times = Times(spans.calendar[dates], spans.zone)
        calendar = _on_its_clock(times)
        bounds = [*dates, dates[-1] + 1]
        for first, stop in itertools.pairwise([*self._starts(times), len(dates)]):
            oldest = position_before(calendar, first, self.train_size) if self.train_size else 0
            yield (
                _between(spans, bounds[first], bounds[stop]),
                _between(spans, bounds[oldest], bounds[first]),
            )

    def _first_test(self, times: Times) -> Any:
        """`first_test` as one of the `times`' values. Without a zone, it has theirs."""
        # Testing starts with a month's first day, although among times it stands for its last.
        first = getattr(self.first_test, "start_time", self.first_test)
        if isinstance(first, str) and re.fullmatch(A_MONTH, first):
            first += "-01"
        moment = Times.of([first], "first_test")
        if moment.are_dates != times.are_dates:
            kind = "dates" if times.are_dates else "plain numbers"
            raise InputError(f"first_test is {self.first_test!r}, but the times are {kind}.")
        return moment.in_zone(times.zone)[0]

    def _starts(self, times: Times) -> list[int]:
        calendar = times.values
        if self.first_test is not None:
            moment = self._first_test(times)
            first = int(np.searchsorted(calendar, moment))
            if first == len(calendar):
                raise InputError(f"first_test {moment} is after the last date, {calendar[-1]}.")
            size = self.test_size or math.ceil((len(calendar) - first) / self.n_splits)
            return period_starts(_on_its_clock(times), size, first).tolist()
        size = self.test_size or max(len(calendar) // (self.n_splits + 1), 1)
        first = 0 if isinstance(size, str) else len(calendar) % size
        starts = period_starts(_on_its_clock(times), size, first).tolist()
        if len(starts) < self.n_splits:
            raise InputError(
                f"{len(calendar):,} dates hold {len(starts)} test blocks of {size}, "
                f"not n_splits={self.n_splits}."
            )
        return starts[-self.n_splits :]
