"""Ranks within each date, for matrices with a row per date and NaN where there is no value."""

import numpy as np

from quantboost.compiled import exact_kernel


def by_date(dates: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """Long columns as such matrices. `dates` holds each row's position in the calendar."""
    dates, counts = dates.astype(np.intp), np.zeros(dates.max(initial=0) + 1, np.intp)
    places = np.empty(len(dates), np.intp)
    _number_within(dates, counts, places)
    matrices = [np.full((len(counts), max(counts.max(), 1)), np.nan) for _ in columns]
    cells = dates * matrices[0].shape[1] + places
    for matrix, column in zip(matrices, columns, strict=True):
        matrix.ravel()[cells] = column
    return matrices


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
    inside = np.minimum(through, high[:, None]) - np.maximum(below, low[:, None])
    return np.nan_to_num(np.maximum(inside, 0) / (through - below))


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
