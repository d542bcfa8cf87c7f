"""What all purged splitters share. Each chooses test dates; `Spans.roles` purges."""

from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
from sklearn.model_selection import BaseCrossValidator

from quantboost.cv.spans import Role, Spans
from quantboost.errors import InputError
from quantboost.kernels.stopping import stop_if_abandoned
from quantboost.panel.calendar import index_values
from quantboost.plots.folds import plot_folds
from quantboost.reading.arrays import require_same_order

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DateMasks = tuple[np.ndarray, np.ndarray]  # the test dates, and the dates open to training


class FoldRows(NamedTuple):
    """The row numbers of one split, by what became of them."""

    train: np.ndarray
    test: np.ndarray
    purged: np.ndarray
    embargoed: np.ndarray


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def count_rows(X: Any) -> int | None:
    """The rows in `X`, which may be any table or sequence, or None."""
    if X is None:
        return None
    if isinstance(X, pl.LazyFrame):
        return int(X.select(pl.len()).collect().item())
    return X.shape[0] if hasattr(X, "shape") else len(X)


class PurgedSplitter(BaseCrossValidator):
    """What all purged splitters share.

    `groups` is each row's time, or two columns (time, end). `horizon` is the labels' length in
    dates, and `embargo` the number of further dates dropped after each test block. With
    `entity_splits` above 1, `groups` is a frame that also has an "entity" column, and every split
    is repeated with each share of the entities tested and left out of training.
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, horizon: int, embargo: int, entity_splits: int) -> None:
        require_count("horizon", horizon, 1)
        require_count("embargo", embargo, 0)
        require_count("entity_splits", entity_splits, 1)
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
        require_same_order(X=X, groups=groups)
        return Spans.of(groups, count_rows(X), self.horizon)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        count = self._fixed_count() or sum(1 for _ in self._date_masks(self._spans(X, groups)))
        return count * self.entity_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test row numbers of each split."""
        require_same_order(X=X, y=y)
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
            stop_if_abandoned()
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
            f"{len(dates_with_rows(spans)):,} dates, {counts[Role.TEST]:,} are tested, "
            f"{counts[Role.PURGED]:,} purged and {counts[Role.EMBARGOED]:,} embargoed. "
            "Use more dates, smaller test blocks, or a shorter horizon or embargo."
        )


def dates_with_rows(spans: Spans) -> np.ndarray:
    """The calendar positions that have rows."""
    # np.unique takes a second for a million dates, and cannot be interrupted.
    dates, _ = index_values(spans.distinct[0])
    return dates
