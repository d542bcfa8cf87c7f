"""Bin edges from a fold's training rows, and bin numbers packed into words.

A value's bin is the number of edges below it. The last bin is for missing values.
"""

from collections.abc import Callable

import numpy as np

from quantboost.boosting.folds import Fold
from quantboost.boosting.team import Seat, Team, block_bounds, count_blocks, tasks
from quantboost.compiled import kernel, step

_SAMPLE_PER_BIN = 512
_LARGEST_SAMPLE = 65_536
_SORTED_AT_ONCE = 1 << 18
_BLOCK = 1024


def find_edges(
    fold: Fold,
    shares: np.ndarray,
    team: Team,
    describe: Callable[[int, np.ndarray, np.ndarray], None] | None = None,
) -> np.ndarray:
    """Each feature's edges, padded with infinity to a power of two.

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


def encode(
    values: np.ndarray, rows: np.ndarray, edges: np.ndarray, word: type, team: Team
) -> np.ndarray:
    """Bin numbers as (words, rows), with as many features to a word as fit."""
    bits = edges.shape[1].bit_length() - 1
    per_word = 8 * np.dtype(word).itemsize // bits
    codes: np.ndarray = np.empty((-(-len(values) // per_word), len(rows)), word)
    team.run(_encode, 5 * len(values) * len(rows), values, rows, edges, bits, codes)
    return codes


def spread_sample(rows: np.ndarray, size: int) -> np.ndarray:
    """One row from each of `size` equal stretches. A fixed stride could hit one entity only."""
    if len(rows) <= size:
        return rows.astype(np.intp)
    positions = (np.arange(size) + np.random.default_rng(0).random(size)) * (len(rows) / size)
    return rows[np.minimum(positions.astype(np.intp), len(rows) - 1)].astype(np.intp)


@step
def count_present(ordered: np.ndarray) -> int:
    """NumPy sorts NaN last."""
    size = len(ordered)
    while size and np.isnan(ordered[size - 1]):
        size -= 1
    return size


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


@kernel
def _encode(
    seat: Seat,
    values: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    bits: int,
    codes: np.ndarray,
) -> None:
    per_word, missing = 8 * codes.itemsize // bits, np.uint32(edges.shape[1] - 1)
    n_blocks = count_blocks(len(rows), 16 * _BLOCK)
    for task in tasks(seat, n_blocks * len(codes)):
        word = task // n_blocks
        first, stop = block_bounds(task % n_blocks, 16 * _BLOCK, len(rows))
        out, chosen = codes[word, first:stop], rows[first:stop]
        # Unused fields count rows, since a constant would make each addition wait for the last.
        used = min(len(values) - word * per_word, per_word)
        spare = np.uint32(0)
        for field in range(used, per_word):
            spare += np.uint32(1 << field * bits)
        for i in range(len(out)):
            out[i] = spare * (np.uint32(i) & np.uint32(15))
        for field in range(used):
            column, limits = values[word * per_word + field], edges[word * per_word + field]
            shift = np.uint32(field * bits)
            for i in range(len(out)):
                x = column[chosen[i]]
                code = np.uint32(0)
                for level in range(8):
                    if level >= 8 - bits:
                        half = np.uint32(128 >> level)
                        below = limits[np.uint32(code + half - np.uint32(1))] < x
                        code = np.uint32(code + half * np.uint32(below))
                out[i] |= np.uint32((code if x == x else missing) << shift)
