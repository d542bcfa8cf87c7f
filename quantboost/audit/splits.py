"""Checking splits against label spans, without the code that made them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from quantboost.audit.result import AuditResult
from quantboost.cv.spans import Spans
from quantboost.reading.arrays import require_same_order
from quantboost.wording import counted


def count_overlaps(
    start: np.ndarray, end: np.ndarray, train: np.ndarray, test: np.ndarray
) -> tuple[int, int]:
    """How many training spans (start, end] meet some test span, and the first such row or -1.

    Positions count dates. Every step between two dates that a test span covers is marked.
    """
    size = int(end.max()) + 1
    covered = (
        np.cumsum(np.bincount(start[test], minlength=size) - np.bincount(end[test], minlength=size))
        > 0
    )
    before = np.append(0, np.cumsum(covered))
    meets = before[end[train]] > before[start[train]]
    return int(meets.sum()), int(train[meets.argmax()]) if meets.any() else -1


def audit_splits(
    cv: Any, times: Any, horizon: int = 1, X: Any = None, y: Any = None, groups: Any = None
) -> AuditResult:
    """Check any splitter, or list of (train, test) rows, for labels that overlap across a split.

    `times` is each row's time, or two columns (time, end). A splitter is given X, y and `groups`,
    which defaults to `times` for one that takes groups.
    """
    require_same_order(times=times, X=X, y=y, groups=groups)
    spans = Spans.of(times, horizon=horizon)
    splits: Iterable[Any] = cv
    if hasattr(cv, "split"):
        takes_groups = not hasattr(
            cv, "get_metadata_routing"
        ) or cv.get_metadata_routing().consumes("split", ["groups"])
        extra = (
            {"groups": times if groups is None else groups}
            if takes_groups or groups is not None
            else {}
        )
        splits = cv.split(np.zeros((len(spans.start), 1)) if X is None else X, y, **extra)
    result, rows = AuditResult("splits", ""), np.arange(len(spans.start))
    for number, (train, test) in enumerate(splits, start=1):
        count, row = count_overlaps(spans.start, spans.end, rows[train], rows[test])
        result.covered = (
            f"The label spans of {len(rows):,} rows were compared in {counted(number, 'split')}."
        )
        if count:
            time = spans.calendar[spans.start[row]]
            result.fail(
                f"In split {number}, {count:,} training labels overlap test labels, first row "
                f"{row} at {time}.",
                split=number,
                rows=count,
            )
    return result
