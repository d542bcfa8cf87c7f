"""Growing one histogram tree, best leaf first: the kernel that a team of threads runs together.

Split k of a tree divides one leaf: its left rows keep the leaf's number and its right rows become
leaf k + 1. So a tree is a list of splits, and needs no links between nodes.
"""

from typing import NamedTuple

import numpy as np

from quantboost.boosting.dart.splits import (
    BINS,
    CELL,
    GAIN,
    LEFT_COUNT,
    LEFT_GRADIENT,
    MISSING_BIN,
    MISSING_RIGHT,
    POSITION,
    Limits,
    find_split,
    order_categories,
)
from quantboost.kernels.compiled import inline, kernel, step
from quantboost.kernels.lanes import WIDTH, add_at, clear, load, prefetch, store
from quantboost.kernels.team import Seat, block_bounds, count_blocks, tasks

PER_WORD = 8
_LOOK_AHEAD = 32
_FLUSH_ROWS = 16_384  # float32 sums stay accurate when they are added up in two stages
# The columns of `Leaves.spans` and of `Tree.splits`.
_FIRST, _STOP, _DEPTH, _SLOT = range(4)
LEAF, FEATURE, THRESHOLD, SENDS_MISSING_RIGHT, TABLE = range(5)


class Rows(NamedTuple):
    codes: np.ndarray  # (features, rows), a byte each
    words: np.ndarray  # (words, training rows): the same, eight features to a word
    n_bins: np.ndarray  # per feature; 0 marks a categorical one
    gradient: np.ndarray
    hessian: np.ndarray
    repeats: np.ndarray
    cells: np.ndarray  # (training rows, 4): the three above, side by side
    order: np.ndarray  # the sampled rows, each leaf's together
    sides: np.ndarray  # (2, training rows): room to partition them
    tallies: np.ndarray  # (chunks, 16): how many of a chunk's rows went each way


class Leaves(NamedTuple):
    spans: np.ndarray
    totals: np.ndarray  # (leaves, 3)
    histograms: np.ndarray  # (slots, features, bins, 4)
    best: np.ndarray  # (leaves, features, split)
    best_feature: np.ndarray
    partial: np.ndarray  # (threads, 8, bins, 4)
    orders: np.ndarray  # (threads, bins)
    ascending: np.ndarray  # 0, 1, 2, ...


class Tree(NamedTuple):
    splits: np.ndarray  # LEAF is -1 after the last
    tables: np.ndarray  # (splits, bins): whether a bin goes right
    gains: np.ndarray
    needs_histograms: np.ndarray  # per split: 1, 0, or -1 once the tree is finished


@step
def _chunk_of(spans: np.ndarray, chunk: int, n_chunks: int) -> tuple[int, int]:
    size = spans[_STOP] - spans[_FIRST]
    first, stop = block_bounds(chunk, count_blocks(size, n_chunks), size)
    return spans[_FIRST] + first, spans[_FIRST] + stop


@step
def _sample_chunk(rows: Rows, first: int, stop: int, chunk: int) -> None:
    gradient, hessian, repeats = (
        rows.gradient[first:stop],
        rows.hessian[first:],
        rows.repeats[first:],
    )
    cells, kept, count = rows.cells[first:], rows.sides[0, first:], np.uint64(0)
    for i in range(len(gradient)):
        cells[i, 0], cells[i, 1], cells[i, 2] = gradient[i], hessian[i], repeats[i]
        kept[count] = first + i
        count += np.uint64(hessian[i] > 0)
    rows.tallies[chunk, 0], rows.tallies[chunk, 1] = count, 0


@step
def _partition_chunk(
    rows: Rows, codes: np.ndarray, goes_right: np.ndarray, first: int, stop: int, chunk: int
) -> None:
    order, left, right = rows.order[first:stop], rows.sides[0, first:], rows.sides[1, first:]
    n_right = np.uint64(0)
    for i in range(len(order)):
        row = order[i]
        left[np.uint64(i) - n_right] = right[n_right] = row
        n_right += np.uint64(goes_right[codes[row]])
    rows.tallies[chunk, 0], rows.tallies[chunk, 1] = len(order) - np.int64(n_right), n_right


@step
def _join_chunk(rows: Rows, spans: np.ndarray, chunk: int) -> int:
    """Move a chunk's two sides into `order`, and return where the right rows begin."""
    first, _ = _chunk_of(spans, chunk, len(rows.tallies))
    place = middle = spans[_FIRST]
    for side in range(2):
        middle = place
        for other in range(len(rows.tallies)):
            if other == chunk:
                source, target = rows.sides[side, first:], rows.order[place:]
                for i in range(rows.tallies[chunk, side]):
                    target[i] = source[i]
            place += rows.tallies[other, side]
    return middle


@step
def _fill_histograms(
    words: np.ndarray, cells: np.ndarray, order: np.ndarray, partial: np.ndarray, out: np.ndarray
) -> None:
    clear(out)
    for first in range(0, len(order), _FLUSH_ROWS):
        target, chosen = partial if first else out, order[first : first + _FLUSH_ROWS]
        if first:
            clear(partial)
        for i in range(len(chosen)):
            soon = np.int64(chosen[min(i + _LOOK_AHEAD, len(chosen) - 1)])
            prefetch(words, soon)
            prefetch(cells, soon * CELL)
            row = np.int64(chosen[i])
            word, cell = np.int64(words[chosen[i]]), load(cells, row * CELL, CELL)
            for field in range(PER_WORD):
                add_at(target, (field * BINS + (word >> 8 * field & BINS - 1)) * CELL, cell)
        for offset in range(0, out.size if first else 0, WIDTH):
            add_at(out, offset, load(partial, offset, WIDTH))


@step
def _search_word(
    rows: Rows,
    leaves: Leaves,
    allowed: np.ndarray,
    limits: Limits,
    word: int,
    small: int,
    large: int,
    seat: int,
) -> None:
    """Sum the smaller child's histograms, and subtract them from the parent's for the larger."""
    first, stop = block_bounds(word, PER_WORD, len(allowed))
    wanted = 0
    for feature in range(first, stop):
        wanted += allowed[feature]
        leaves.best[small, feature, GAIN] = leaves.best[large, feature, GAIN] = 0.0
    if not wanted and word:
        return
    spans = leaves.spans[small]
    summed = leaves.histograms[spans[_SLOT], first : first + PER_WORD]
    order = rows.order[spans[_FIRST] : spans[_STOP]]
    _fill_histograms(rows.words[word], rows.cells, order, leaves.partial[seat], summed)
    if large != small:
        parent = leaves.histograms[leaves.spans[large, _SLOT], first : first + PER_WORD]
        for offset in range(0, parent.size, WIDTH):
            store(parent, offset, load(parent, offset, WIDTH) - load(summed, offset, WIDTH))
    for child in range(1 + (large != small)):
        leaf = large if child else small
        totals, histograms = leaves.totals[leaf], leaves.histograms[leaves.spans[leaf, _SLOT]]
        for feature in range(first, stop):
            if allowed[feature] and totals[2] >= 2 * limits.min_count:
                bins, cost = leaves.ascending[: rows.n_bins[feature]], 0.0
                if not len(bins):
                    bins = leaves.orders[
                        seat, : order_categories(histograms[feature], leaves.orders[seat])
                    ]
                    cost = max(len(bins) - 2, 0) * limits.noise  # the order was fitted too
                find_split(
                    histograms[feature], bins, cost, totals, limits, leaves.best[leaf, feature]
                )


@inline
def _rank_features(leaves: Leaves, leaf: int) -> None:
    gains, best = leaves.best[leaf], 0
    for feature in range(len(gains)):
        if gains[feature, GAIN] > gains[best, GAIN]:
            best = feature
    leaves.best_feature[leaf] = best if gains[best, GAIN] > 0 else -1


@step
def _choose_split(
    rows: Rows, leaves: Leaves, limits: Limits, tree: Tree, k: int, seat: int
) -> None:
    if k == 0 or tree.needs_histograms[k - 1]:
        _rank_features(leaves, k)
        _rank_features(leaves, tree.splits[k - 1, LEAF] if k else 0)
    leaf, top = -1, 0.0
    for other in range(k + 1):
        if (
            leaves.best_feature[other] >= 0
            and leaves.best[other, leaves.best_feature[other], GAIN] > top
        ):
            leaf, top = other, leaves.best[other, leaves.best_feature[other], GAIN]
    if leaf < 0:
        tree.needs_histograms[k] = -1
        return
    feature, spans = leaves.best_feature[leaf], leaves.spans
    split, record, goes_right = leaves.best[leaf, feature], tree.splits[k], tree.tables[k]
    histogram, position = leaves.histograms[spans[leaf, _SLOT], feature], int(split[POSITION])
    if rows.n_bins[feature]:
        gap = 1  # cut in the middle of the bins that this leaf has no rows in
        while position + gap < rows.n_bins[feature] and histogram[position + gap, 2] <= 0:
            gap += 1
        position += (gap - 1) // 2
        for b in range(BINS):
            goes_right[b] = b > position
    else:
        for b in range(BINS):
            goes_right[b] = split[MISSING_RIGHT] > 0
        for place in range(order_categories(histogram, leaves.orders[seat])):
            goes_right[leaves.orders[seat, place]] = place > position
    goes_right[MISSING_BIN] = split[MISSING_RIGHT] > 0
    record[LEAF], record[FEATURE], record[THRESHOLD] = leaf, feature, position
    record[SENDS_MISSING_RIGHT], record[TABLE] = (
        goes_right[MISSING_BIN],
        -1 if rows.n_bins[feature] else k,
    )
    tree.gains[k] = top
    for part in range(3):
        leaves.totals[k + 1, part] = leaves.totals[leaf, part] - split[LEFT_GRADIENT + part]
        leaves.totals[leaf, part] = split[LEFT_GRADIENT + part]
    spans[leaf, _DEPTH] += 1
    for column in range(4):
        spans[k + 1, column] = spans[leaf, column]
    leaves.best_feature[leaf] = leaves.best_feature[k + 1] = -1
    largest = max(split[LEFT_COUNT], leaves.totals[k + 1, 2])
    tree.needs_histograms[k] = (
        spans[leaf, _DEPTH] < limits.max_depth
        and k + 1 < len(tree.splits)
        and largest >= 2 * limits.min_count
    )


@step
def _sum_root(rows: Rows, chunk_totals: np.ndarray, first: int, stop: int) -> None:
    gradient, hessian, repeats = (
        rows.gradient[first:stop],
        rows.hessian[first:],
        rows.repeats[first:],
    )
    g = h = count = 0.0
    for i in range(len(gradient)):
        g, h, count = (
            g + gradient[i],
            h + hessian[i],
            count + (repeats[i] if hessian[i] > 0 else 0.0),
        )
    chunk_totals[0], chunk_totals[1], chunk_totals[2] = g, h, count


@kernel
def grow_tree(
    seat: Seat,
    rows: Rows,
    leaves: Leaves,
    chunk_totals: np.ndarray,
    allowed: np.ndarray,
    limits: Limits,
    tree: Tree,
) -> None:
    """Fill `tree`, and leave each leaf's sums in `leaves.totals`."""
    n_chunks, me, spans, root = len(rows.tallies), seat.number, leaves.spans, np.intp(0)
    everything = spans[len(spans) - 1]  # the caller keeps all the training rows in this spare row
    for chunk in tasks(seat, n_chunks):
        first, stop = _chunk_of(everything, chunk, n_chunks)
        _sample_chunk(rows, first, stop, chunk)
        _sum_root(rows, chunk_totals[chunk], first, stop)
    for chunk in tasks(seat, n_chunks):
        n_sampled = _join_chunk(rows, everything, chunk)
        if chunk == 0:
            spans[0, _FIRST], spans[0, _STOP], spans[0, _DEPTH], spans[0, _SLOT] = (
                0,
                n_sampled,
                0,
                0,
            )
            for part in range(3):
                leaves.totals[0, part] = 0.0
                for other in range(n_chunks):
                    leaves.totals[0, part] += chunk_totals[other, part]
    for word in tasks(seat, len(rows.words)):
        _search_word(rows, leaves, allowed, limits, word, root, root, me)

    slots = 1
    for k in range(len(tree.splits)):
        for _ in tasks(seat, 1):
            _choose_split(rows, leaves, limits, tree, k, me)
        if tree.needs_histograms[k] < 0:
            break
        if not tree.needs_histograms[k]:
            continue
        left, right = np.intp(tree.splits[k, LEAF]), k + 1
        for chunk in tasks(seat, n_chunks):
            first, stop = _chunk_of(spans[left], chunk, n_chunks)
            _partition_chunk(
                rows, rows.codes[tree.splits[k, FEATURE]], tree.tables[k], first, stop, chunk
            )
        for chunk in tasks(seat, n_chunks):
            middle = _join_chunk(rows, spans[left], chunk)
            if chunk == 0:
                spans[right, _FIRST] = middle
        for _ in tasks(seat, 1):
            spans[left, _STOP] = spans[right, _FIRST]
            left_is_small = 2 * spans[left, _STOP] <= spans[left, _FIRST] + spans[right, _STOP]
            spans[left if left_is_small else right, _SLOT] = slots
        for word in tasks(seat, len(rows.words)):
            small, large = (left, right) if spans[left, _SLOT] == slots else (right, left)
            _search_word(rows, leaves, allowed, limits, word, small, large, me)
        slots += 1
