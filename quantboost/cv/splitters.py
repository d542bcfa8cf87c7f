"""Splitters that count dates, not rows. Each chooses test dates; `Spans.roles` purges."""

import itertools
import math
from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from quantboost.cv.spans import Role, Spans
from quantboost.data.calendar import as_series, period_starts, position_before
from quantboost.errors import InputError
from quantboost.plots.folds import plot_folds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_COMBINATIONS = 10_000

DateMasks = tuple[np.ndarray, np.ndarray]  # the test dates, and the dates open to training


class FoldRows(NamedTuple):
    """The row numbers of one split, by what became of them."""

    train: np.ndarray
    test: np.ndarray
    purged: np.ndarray
    embargoed: np.ndarray


def _require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def count_rows(X: Any) -> int | None:
    return None if X is None else X.shape[0] if hasattr(X, "shape") else len(X)


class PurgedSplitter(BaseCrossValidator):
    """What all purged splitters share.

    `groups` is each row's time, or two columns (time, end). `horizon` is the labels' length in
    dates, and `embargo` the number of further dates dropped after each test block. With
    `entity_splits` above 1, `groups` is a frame that also has an "entity" column, and every split
    is repeated with each share of the entities tested and left out of training.
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, horizon: int, embargo: int, entity_splits: int) -> None:
        _require_count("horizon", horizon, 1)
        _require_count("embargo", embargo, 0)
        _require_count("entity_splits", entity_splits, 1)
        self.horizon = horizon
        self.embargo = embargo
        self.entity_splits = entity_splits

    def _date_masks(self, spans: Spans) -> Iterator[DateMasks]:
        raise NotImplementedError

    def _fixed_count(self) -> int | None:
        """The number of date splits, where it does not depend on the data."""
        return None

    def _spans(self, X: Any, groups: Any) -> Spans:
        if groups is None:
            raise InputError(
                f"{type(self).__name__} needs each row's time: pass groups=times. "
                "For one series in time order, pass groups=np.arange(len(X))."
            )
        return Spans.of(groups, count_rows(X), self.horizon)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        count = self._fixed_count() or sum(1 for _ in self._date_masks(self._spans(X, groups)))
        return count * self.entity_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test row numbers of each split."""
        for roles in self._row_roles(self._spans(X, groups)):
            yield (
                np.flatnonzero(roles == Role.TRAIN.value),
                np.flatnonzero(roles == Role.TEST.value),
            )

    def folds(self, X: Any = None, y: Any = None, groups: Any = None) -> list[FoldRows]:
        """List, per split, the rows kept, tested, purged and embargoed."""
        listed = (Role.TRAIN, Role.TEST, Role.PURGED, Role.EMBARGOED)
        return [
            FoldRows(*(np.flatnonzero(roles == role) for role in listed))
            for roles in self._row_roles(self._spans(X, groups))
        ]

    def plot(self, X: Any = None, y: Any = None, groups: Any = None) -> "Figure":
        """Draw each split's dates. A date with rows of several roles shows the most restrictive."""
        spans = self._spans(X, groups)
        dates, of_span = np.unique(spans.distinct[0], return_inverse=True)
        picture = []
        for roles in self._span_roles(spans):
            picture.append(np.zeros(len(dates), np.int8))
            np.maximum.at(picture[-1], of_span, roles)
        names = [role.name.lower() for role in Role]
        return plot_folds(spans.calendar[dates], np.array(picture), names)

    def _span_roles(self, spans: Spans) -> Iterator[np.ndarray]:
        for test, usable in self._date_masks(spans):
            yield spans.roles(test, usable, self.embargo)

    def _row_roles(self, spans: Spans) -> Iterator[np.ndarray]:
        of_row = spans.distinct[2]
        # Every split is checked before the first is handed out and fitted.
        for number, roles in enumerate(self._span_roles(spans), start=1):
            if not (roles == Role.TRAIN).any():
                raise self._nothing_to_train_on(number, roles[of_row], spans)
        shares = self._entity_shares(spans)
        for number, roles in enumerate(self._span_roles(spans), start=1):
            row_roles = roles.take(of_row)
            if shares is None:
                yield row_roles
                continue
            for share in range(self.entity_splits):
                left_out = np.where(shares == share, Role.TRAIN, Role.TEST)
                held = np.where(row_roles == left_out, Role.UNUSED, row_roles)
                if not (held == Role.TRAIN).any():
                    raise self._nothing_to_train_on(number, held, spans)
                yield held

    def _entity_shares(self, spans: Spans) -> np.ndarray | None:
        if self.entity_splits == 1:
            return None
        if spans.entity is None or spans.entity.max() + 1 < self.entity_splits:
            raise InputError(
                f"entity_splits={self.entity_splits} needs groups to be a frame with an 'entity' "
                "column that holds at least that many entities."
            )
        return spans.entity % self.entity_splits

    def _nothing_to_train_on(self, number: int, roles: np.ndarray, spans: Spans) -> InputError:
        counts = np.bincount(roles, minlength=len(Role))
        return InputError(
            f"Split {number} of {self!r} leaves no rows to train on: of {len(roles):,} rows on "
            f"{len(_dates(spans)):,} dates, {counts[Role.TEST]:,} are tested, "
            f"{counts[Role.PURGED]:,} purged and {counts[Role.EMBARGOED]:,} embargoed. "
            "Use more dates, smaller test blocks, or a shorter horizon or embargo."
        )


def _dates(spans: Spans) -> np.ndarray:
    """The calendar positions that have rows."""
    return np.unique(spans.distinct[0])


def _between(spans: Spans, first: int, stop: int) -> np.ndarray:
    mask = np.zeros(len(spans.calendar), bool)
    mask[first:stop] = True
    return mask


def _equal_blocks(spans: Spans, count: int, balance: str = "dates") -> list[np.ndarray]:
    dates = _dates(spans)
    if count > len(dates):
        raise InputError(f"Cannot cut {len(dates):,} dates into {count} blocks. Use fewer splits.")
    cuts = np.cumsum([len(block) for block in np.array_split(dates, count)])[:-1]
    if balance == "rows":  # the same shares, so a balanced panel gets the same blocks
        rows = np.cumsum(np.bincount(spans.start)[dates])
        cuts, earlier = np.searchsorted(rows * len(dates), cuts * rows[-1]), np.arange(count - 1)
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
        _require_count("n_splits", n_splits, 2)
        if balance not in ("dates", "rows"):
            raise InputError(f"balance must be 'dates' or 'rows', not {balance!r}.")
        self.n_splits, self.balance = n_splits, balance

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
        _require_count("h", h, 0)
        _require_count("v", v, 0)
        _require_count("step", step, 1)
        self.h, self.v, self.step = h, v, step

    def _spans(self, X: Any, groups: Any) -> Spans:
        return Spans.of(super()._spans(X, groups), horizon=self.h + 1)

    def _date_masks(self, spans: Spans) -> Iterator[DateMasks]:
        dates = _dates(spans)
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
            _require_count("test_size, unless it is a share below 1,", test_size, 1)
        self.test_size = test_size

    def _fixed_count(self) -> int:
        return 1

    def _date_masks(self, spans: Spans) -> Iterator[DateMasks]:
        dates = _dates(spans)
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
        _require_count("n_test_splits", n_test_splits, 1)
        _require_count("n_splits", n_splits, n_test_splits + 1)
        self.n_splits, self.n_test_splits = n_splits, n_test_splits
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
        _require_count("n_splits", n_splits, 1)
        for name, size in (("test_size", test_size), ("train_size", train_size)):
            if size is not None and not isinstance(size, str):
                _require_count(name, size, 1)
        self.n_splits, self.first_test = n_splits, first_test
        self.test_size, self.train_size = test_size, train_size

    def _fixed_count(self) -> int | None:
        return self.n_splits if self.first_test is None else None

    def _date_masks(self, spans: Spans) -> Iterator[DateMasks]:
        dates = _dates(spans)
        calendar = as_series(spans.calendar[dates])
        bounds = [*dates, dates[-1] + 1]
        for first, stop in itertools.pairwise([*self._starts(spans.calendar[dates]), len(dates)]):
            oldest = position_before(calendar, first, self.train_size) if self.train_size else 0
            yield (
                _between(spans, bounds[first], bounds[stop]),
                _between(spans, bounds[oldest], bounds[first]),
            )

    def _starts(self, calendar: np.ndarray) -> list[int]:
        if self.first_test is not None:
            moment = self.first_test
            moment = np.datetime64(moment) if calendar.dtype.kind == "M" else moment
            first = int(np.searchsorted(calendar, moment))
            if first == len(calendar):
                raise InputError(f"first_test {moment} is after the last date, {calendar[-1]}.")
            size = self.test_size or math.ceil((len(calendar) - first) / self.n_splits)
            return period_starts(as_series(calendar), size, first).tolist()
        size = self.test_size or max(len(calendar) // (self.n_splits + 1), 1)
        first = 0 if isinstance(size, str) else len(calendar) % size
        starts = period_starts(as_series(calendar), size, first).tolist()
        if len(starts) < self.n_splits:
            raise InputError(
                f"{len(calendar):,} dates hold {len(starts)} test blocks of {size}, "
                f"not n_splits={self.n_splits}."
            )
        return starts[-self.n_splits :]
