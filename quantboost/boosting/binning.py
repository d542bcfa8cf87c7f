"""Bin edges from a fold's training rows, and the rows' bin numbers.

A value's bin is the number of edges below it. The last bin is for missing values.
"""

from collections.abc import Callable

import numpy as np

from quantboost.boosting.folds import Fold
from quantboost.kernels.compiled import kernel, step
from quantboost.kernels.lanes import WIDTH, is_less, load, splat, store
from quantboost.kernels.team import Seat, Team, block_bounds, count_blocks, tasks

_SAMPLE_PER_BIN = 512
_LARGEST_SAMPLE = 65_536
_SORTED_AT_ONCE = 1 << 18
_BLOCK = 2048
_ROWS_PER_TASK = 32_768
_FEW_BINS = 32
_WORK_PER_VALUE = 3


def find_edges(
    fold: Fold,
    shares: np.ndarray,
    team: Team,
    describe: Callable[[int, np.ndarray, np.ndarray], None] | None = None,
) -> np.ndarray:
    """Each feature's edges, 32 or 256 of them, padded with infinity.

    `shares` runs from 0 to 1, and says what share of the rows should lie below each edge.
    `describe(first, ordered, edges)` sees the sorted training values of a run of features.
    """
    values = fold.sample.values
    edges = np.full((len(values), len(shares)), np.inf, np.float32)
    rows = spread_sample(
        fold.rows[: fold.n_train], min(_SAMPLE_PER_BIN * len(shares), _LARGEST_SAMPLE)
    )
    at_once = max(_SORTED_AT_ONCE // len(rows), 1)

    def place(first: int) -> None:
        features = slice(first, first + at_once)
        ordered = values[features].take(rows, axis=1)
        ordered.sort(axis=1)
        _place_edges(ordered, shares, edges[features])
        if describe is not None:
            describe(first, ordered, edges[features])

    (team if at_once < len(values) else Team()).map(place, range(0, len(values), at_once))
    edges[fold.sample.is_categorical, :-2] = np.arange(edges.shape[1] - 2) + 0.5
    return edges


def encode(values: np.ndarray, rows: np.ndarray, edges: np.ndarray, team: Team) -> np.ndarray:
    """Bin numbers as (features, rows), a byte each."""
    codes = np.empty((len(values), len(rows)), np.uint8)
    scratch = np.zeros((team.size, 2, _BLOCK), np.float32)
    for features in team.batches(len(values), _WORK_PER_VALUE * len(rows)):
        out = codes[features]
        work = _WORK_PER_VALUE * out.size
        team.run(_encode, work, values[features], rows, edges[features], scratch, out)
    return codes


def spread_sample(rows: np.ndarray, size: int) -> np.ndarray:
    """One row from each of `size` equal stretches. A fixed stride could hit one entity only."""
    if len(rows) <= size:
        return rows.astype(np.intp)
    positions = (np.arange(size) + np.random.default_rng(0).random(size)) * (len(rows) / size)
    return rows[np.minimum(positions.astype(np.intp), len(rows) - 1)].astype(np.intp)


@step
def count_up_to(ordered: np.ndarray, limit: np.float32) -> int:
    """How many of the sorted values are at most `limit`. NumPy sorts NaN last."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] <= limit else (low, middle)
    return low


@step
def count_present(ordered: np.ndarray) -> int:
    return count_up_to(ordered, np.float32(np.inf))


@step
def count_distinct(ordered: np.ndarray) -> int:
    later = ordered[1:]
    changes = 0
    for i in range(len(later)):
        changes += later[i] != ordered[i]
    return changes + (len(ordered) > 0)


@kernel
def _place_edges(sample: np.ndarray, shares: np.ndarray, all_edges: np.ndarray) -> None:
    """Bins by frequency, or one for each value where there are few."""
    for feature in range(len(sample)):
        ordered = sample[feature, : count_present(sample[feature])]
        edges = all_edges[feature]
        n_bins = len(edges) - 1
        few = count_distinct(ordered) <= n_bins
        first = 0
        for edge in range(n_bins - 1):
            if first == len(ordered):
                break
            share = (shares[edge + 1] - shares[edge]) / (1 - shares[edge])  # of the rows left
            last = first + (0 if few else max(int((len(ordered) - first) * share) - 1, 0))
            run_start = stop = last
            while run_start > first and ordered[run_start - 1] == ordered[last]:
                run_start -= 1
            while stop < len(ordered) and ordered[stop] == ordered[last]:
                stop += 1
            if run_start > first and stop - run_start > last - first:
                stop = run_start  # a frequent value gets a bin of its own
            if stop == len(ordered):
                break
            middle = np.float32((np.float64(ordered[stop - 1]) + ordered[stop]) / 2)
            edges[edge] = middle if middle < ordered[stop] else ordered[stop - 1]
            first = stop


@step
def gather(column: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    # Row numbers that are consecutive, as in most folds, allow a plain copy.
    breaks, later = np.uint32(0), rows[1:]
    for i in range(len(later)):
        breaks |= np.uint32(later[i] - rows[i] - np.uint32(1))
    if breaks:
        for i in range(len(rows)):
            out[i] = column[rows[i]]
    else:
        run = column[rows[0] :]
        for i in range(len(rows)):
            out[i] = run[i]


@kernel
def _encode(
    seat: Seat,
    values: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    scratch: np.ndarray,
    codes: np.ndarray,
) -> None:
    n_blocks, missing = count_blocks(len(rows), _ROWS_PER_TASK), edges.shape[1] - 1
    for task in tasks(seat, n_blocks * len(codes)):
        feature = task // n_blocks
        start, end = block_bounds(task % n_blocks, _ROWS_PER_TASK, len(rows))
        limits = edges[feature]
        for first in range(start, end, _BLOCK):
            out = codes[feature, first : min(first + _BLOCK, end)]
            x, counts = scratch[seat.number, 0, : len(out)], scratch[seat.number, 1]
            gather(values[feature], rows[first : first + len(out)], x)
            # Comparing whole vectors with 31 edges finds the bin, or else its group of eight.
            stride = len(limits) // _FEW_BINS
            for i in range(0, len(x), WIDTH):
                value, count = load(x, i, WIDTH), splat(0, WIDTH)
                for edge in range(1, _FEW_BINS):
                    count = count + is_less(splat(limits[edge * stride - 1], WIDTH), value)
                store(counts, i, count)
            for i in range(len(x)):
                out[i] = np.int32(counts[i]) * stride if x[i] == x[i] else missing
            if stride > 1:
                for i in range(len(x)):
                    code = np.uint64(out[i])
                    if code != missing:
                        code += np.uint64(4) * np.uint64(limits[code + np.uint64(3)] < x[i])
                        code += np.uint64(2) * np.uint64(limits[code + np.uint64(1)] < x[i])
                        out[i] = code + np.uint64(limits[code] < x[i])
