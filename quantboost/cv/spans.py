"""Label spans on the panel's calendar, and the one purge rule.

Nothing here may use polars' thread pool, which a forked process lacks.
"""

import contextlib
import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from quantboost.cv.times import Times, ends_beside
from quantboost.errors import InputError
from quantboost.panel.calendar import index_values
from quantboost.panel.open_dates import open_dates
from quantboost.reading.frames import to_polars
from quantboost.reading.from_pandas import is_pandas, require_distinct

_LONGEST_CLOSURE = 10  # dates
_SAMPLE_SIZE = 1000
_MOST_ROWS = 0.5  # as a share
_NAME_OF_ENDS = re.compile(r"(.*_)?(ends?|t1)(_.*)?", re.IGNORECASE)


class Role(IntEnum):
    """What a split does with a row."""

    TRAIN = 0
    TEST = 1
    PURGED = 2
    EMBARGOED = 3
    UNUSED = 4


@dataclass(frozen=True)
class Spans:
    """Each row's span (start, end], as positions in `calendar`, the sorted distinct times.

    Args:
        calendar: Numbers, or datetime64 in UTC.
        start: Each row's time.
        end: The time at which its label is complete. It may lie beyond the calendar.
        entity: Each row's entity, numbered from 0 in sorted order, if they were given.
        zone: The time zone that the times came in, if any.
    """

    calendar: np.ndarray
    start: np.ndarray
    end: np.ndarray
    entity: np.ndarray | None = None
    zone: str | None = None

    @classmethod
    def of(cls, groups: Any, n_rows: int | None = None, horizon: int = 1) -> Spans:
        """Read one column (time), or two (time, end), and perhaps one named "entity".

        Args:
            groups: An array, a tuple of columns, a frame, a pandas index, or spans already read.
                A pandas Series of ends that is indexed by their starts counts as two columns.
            n_rows: The number of rows that it must have, if that is known.
            horizon: No span is made shorter than this many dates.
        """
        spans = groups if isinstance(groups, Spans) else _read(groups, horizon)
        if n_rows is not None and len(spans.start) != n_rows:
            raise InputError(f"There are {n_rows:,} rows but {len(spans.start):,} times.")
        if horizon == 1:
            return spans
        end = np.maximum(spans.end, spans.start + horizon)
        return cls(spans.calendar, spans.start, end, spans.entity, spans.zone)

    @property
    def horizon(self) -> int:
        """The typical span's length in dates."""
        return int(np.ceil(np.median(self.end - self.start)))

    def take(self, rows: np.ndarray) -> Spans:
        """Some of the rows. Their spans keep their lengths, though dates drop out between them."""
        entity = None if self.entity is None else self.entity[rows]
        return Spans(self.calendar, self.start[rows], self.end[rows], entity, self.zone)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The starts and ends of the distinct spans, and which of them each row has."""
        length = self.end - self.start
        longest = int(length.max())
        if length.min() == longest:
            starts, of_row = index_values(self.start)
            return starts, starts + longest, of_row
        keys, of_row = index_values(self.start.astype(np.int64) * (longest + 1) + length)
        starts, lengths = np.divmod(keys, longest + 1)
        return starts, starts + lengths, of_row

    def roles(self, test: np.ndarray, usable: np.ndarray, embargo: int) -> np.ndarray:
        """The role of each distinct span, given masks of the test dates and the trainable dates."""
        start, end, _ = self.distinct
        roles = np.where(usable[start], Role.TRAIN, Role.UNUSED).astype(np.int8)
        roles[test[start]] = Role.TEST
        blocks = np.flatnonzero(np.diff(test, prepend=False, append=False)).reshape(-1, 2)
        for first, stop in blocks:
            inside = (start >= first) & (start < stop)
            meets = (start < end[inside].max(initial=first)) & (end > first)
            roles[meets & (roles == Role.TRAIN)] = Role.PURGED
        if embargo:
            kept = roles == Role.TRAIN
            kept_dates, _ = index_values(start[kept])
            for _, stop in blocks:
                following = kept_dates[kept_dates >= stop][:embargo]
                roles[kept & np.isin(start, following)] = Role.EMBARGOED
        return roles


def _read(groups: Any, horizon: int) -> Spans:
    columns, entity = _columns(groups)
    if not 1 <= len(columns) <= 2:
        raise InputError(
            f"Times must be one column (time) or two (time, end), not {len(columns)}. "
            "A further column of entities must be named 'entity'."
        )
    given = Times.of(columns[0], "time")
    times = given.values
    if not len(times):
        raise InputError("There are no rows to split.")
    calendar, start = index_values(times)
    end = start + 1 if len(columns) == 2 else _horizon_ends(start, horizon)
    if len(columns) == 2:
        ends = ends_beside(Times.of(columns[1], "end"), Times(calendar, given.zone))
        if (early := ends < times).any():
            row = int(early.argmax())
            raise InputError(
                f"Row {row} ends at {ends[row]}, before its time {times[row]}. "
                "Give the columns in the order time, end."
            )
        distinct_ends, which = index_values(ends)
        end = np.maximum(end, np.searchsorted(calendar, distinct_ends).astype(np.int32)[which])
    if entity is not None:
        _, entity = index_values(np.asarray(entity))
    return Spans(calendar, start, end, entity, given.zone)


def _horizon_ends(start: np.ndarray, horizon: int) -> np.ndarray:
    """A stray date of a few rows is no date for the others, so their labels end a date later."""
    is_open = open_dates(np.bincount(start))
    if is_open.all():
        return start + 1
    # A long stretch of such dates is a market of its own, and so is one that never ends.
    edges = np.flatnonzero(np.diff(is_open, prepend=True, append=True)).reshape(-1, 2)
    for first, stop in edges:
        is_open[first:stop] = stop - first > _LONGEST_CLOSURE or stop == len(is_open)
    opens = np.append(np.flatnonzero(is_open), len(is_open) + np.arange(horizon))
    ends = opens[np.cumsum(is_open) + horizon - 1]
    return ends.astype(start.dtype)[start]


def _indexed_by_start(ends: Any) -> list[Any]:
    """A pandas column, after its index if that holds the starts of spans that it ends."""
    index = ends.index
    try:
        given = Times.of(ends, "end")
    except InputError:
        return [ends]
    found = []
    for position in range(index.nlevels):
        level = index.get_level_values(position)
        with contextlib.suppress(InputError):
            starts = Times.of(level, "time")
            if level.name != "entity" and (gaps := _span_lengths(starts, given, ends.name)).size:
                found.append((np.median(gaps), position))
    if not found:
        return [ends]
    # Entities such as 7203 can pass for years or counts, but lie further from the ends.
    _, nearest = min(found)
    return [index.get_level_values(nearest), ends]


def _span_lengths(starts: Times, ends: Times, name: Any) -> np.ndarray:
    """The lengths of a sample of the spans, or none if these are not their starts and ends."""
    if starts.are_dates != ends.are_dates:
        return np.empty(0)
    stride = len(starts.values) // _SAMPLE_SIZE + 1
    sample = Times(starts.values[::stride], starts.zone)
    if (starts.zone is None) == (ends.zone is None):
        values = ends_beside(ends, sample)
    else:  # this may be refused later, but the ends must not pass for plain times
        values = ends.in_zone(starts.zone)
    if not _are_spans(starts.values, values, name):
        return np.empty(0)
    return values[::stride] - sample.values


def _are_spans(starts: np.ndarray, ends: np.ndarray, name: Any) -> bool:
    are_dates = starts.dtype.kind == "M"
    if (ends == starts).all():
        return False
    is_named = bool(_NAME_OF_ENDS.fullmatch(str(name)))
    if (ends < starts).any():  # one bad row among ends is an error, and must not stop the purge
        return are_dates and is_named and bool((ends > starts).mean() > _MOST_ROWS)
    if are_dates or is_named:
        return True
    # Plain numbers may be times beside row numbers. Ends mostly lie within the starts' range.
    return name is None and bool(np.median(ends) <= starts.max())


def _columns(groups: Any) -> tuple[list[Any], Any]:
    if hasattr(groups, "levels"):  # a pandas MultiIndex
        groups = groups.to_frame(index=False)
    is_record_array = getattr(getattr(groups, "dtype", None), "names", None)
    if isinstance(groups, dict | pl.LazyFrame) or is_record_array:
        groups = to_polars(groups, "The table of times")
    if hasattr(groups, "columns"):
        require_distinct(map(str, groups.columns), "The table of times")
        names = [name for name in groups.columns if name != "entity"]
        if set(names) == {"time", "end"}:
            names = ["time", "end"]
        entity = groups["entity"] if "entity" in groups.columns else None
        if is_pandas(groups) and len(names) == 1:
            return _indexed_by_start(groups[names[0]]), entity
        return [groups[name] for name in names], entity
    if isinstance(groups, tuple) and groups and np.ndim(groups[0]) == 1 and len(groups) <= 2:
        return list(groups), None
    if is_pandas(groups) and hasattr(groups, "index"):
        return _indexed_by_start(groups), None
    if is_pandas(groups) or isinstance(groups, pl.Series):
        return [groups], None
    array = np.asarray(groups)
    if array.ndim not in (1, 2):
        raise InputError(f"Times must be one for each row, not a {type(groups).__name__}.")
    return ([array] if array.ndim == 1 else list(array.T)), None
