"""Ranks within each date, for matrices with a row per date and NaN where there is no value."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from quantboost.kernels.compiled import exact_kernel


class Block(NamedTuple):
    """Some groups of a long table, laid out as a matrix with a row for each."""

    groups: np.ndarray
    rows: Any  # of the long table
    cells: np.ndarray  # where each of those goes in the flattened matrix
    width: int

    def matrix(self, column: np.ndarray) -> np.ndarray:
        result = np.full((len(self.groups), self.width), np.nan)
        result.ravel()[self.cells] = column[self.rows]
        return result


def blocks(groups: np.ndarray) -> Iterator[Block]:
    """`groups` numbers each row's date or entity. Those of very different sizes are kept apart."""
    groups, counts = groups.astype(np.intp), np.zeros(groups.max(initial=0) + 1, np.intp)
    places = np.empty(len(groups), np.intp)
    _number_within(groups, counts, places)
    if len(counts) * (width := max(counts.max(), 1)) <= 1.5 * len(groups) + 10_000:
        yield Block(np.arange(len(counts)), slice(None), groups * width + places, width)
        return
    sizes = np.frexp(counts)[1].astype(np.int8)
    of_row = sizes[groups]
    for size in np.unique(sizes[counts > 0]):
        chosen, rows = sizes == size, np.flatnonzero(of_row == size)
        width, line = counts[chosen].max(), np.cumsum(chosen) - 1
        yield Block(np.flatnonzero(chosen), rows, line[groups[rows]] * width + places[rows], width)


def tie_bounds(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many of its row's values lie below each value, and how many do not lie above it."""
    values = np.ascontiguousarray(values, np.float64)
    order = np.argsort(np.where(np.isnan(values), np.inf, values), axis=1)  # NaN slows the sort
    below, through = np.empty_like(values), np.empty_like(values)
    _fill_bounds(values, order, below, through)
    return below, through


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """Mean ranks for ties, less their row's mean."""
    below, through = tie_bounds(values)
    below += through
    below -= np.count_nonzero(~np.isnan(values), axis=1)[:, None]
    below /= 2
    return below


def overlap(bounds: tuple[np.ndarray, np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Each value's share of the places from `low` to `high`. Tied values share alike."""
    below, through = bounds
    inside = np.minimum(through, high[:, None])
    inside -= np.maximum(below, low[:, None])
    inside /= through - below
    return np.fmax(inside, 0, out=inside)


@exact_kernel
def _number_within(dates: np.ndarray, counts: np.ndarray, places: np.ndarray) -> None:
    for row in range(len(dates)):
        places[row] = counts[dates[row]]
        counts[dates[row]] += 1


@exact_kernel
def _fill_bounds(
    values: np.ndarray, order: np.ndarray, below: np.ndarray, through: np.ndarray
) -> None:
    for date in range(len(values)):
        row, columns, first = values[date], order[date], 0
        while first < len(row):
            value, stop = row[columns[first]], first + 1
            while stop < len(row) and row[columns[stop]] == value:
                stop += 1
            for place in range(first, stop):
                below[date, columns[place]] = first if value == value else np.nan
                through[date, columns[place]] = stop
            first = stop
