"""Kernels of the as-of read. Stored rows come sorted by entity, then by when they were known."""

import numpy as np

from quantboost.kernels.compiled import exact_kernel


@exact_kernel
def track_periods(
    bounds: np.ndarray, periods: np.ndarray, visible: np.ndarray, first_seen: np.ndarray
) -> None:
    """After each row arrives: the rows that hold its entity's latest periods, newest first.

    `first_seen` gets the row with which the newest of those periods first became known.
    """
    depth = visible.shape[1]
    for entity in range(len(bounds) - 1):
        for row in range(bounds[entity], bounds[entity + 1]):
            is_first = row == bounds[entity]
            for k in range(depth):
                visible[row, k] = -1 if is_first else visible[row - 1, k]
            place = 0
            while (
                place < depth
                and visible[row, place] >= 0
                and periods[visible[row, place]] > periods[row]
            ):
                place += 1
            is_new = place < depth and (
                visible[row, place] < 0 or periods[visible[row, place]] < periods[row]
            )
            if is_new:
                for k in range(depth - 1, place, -1):
                    visible[row, k] = visible[row, k - 1]
            if place < depth:
                visible[row, place] = row
            first_seen[row] = row if is_new and place == 0 else first_seen[row - 1]


@exact_kernel
def last_known(
    bounds: np.ndarray, known: np.ndarray, entities: np.ndarray, times: np.ndarray, out: np.ndarray
) -> None:
    """For each request, its entity's last row known by its time, or -1."""
    for i in range(len(out)):
        out[i] = -1
        if entities[i] < 0:
            continue
        low, high, time = bounds[entities[i]], bounds[entities[i] + 1] - 1, times[i]
        if time < known[low]:
            continue
        if time >= known[high]:
            out[i] = high
            continue
        # Rows are spread about evenly in time, so a guess lands within a cache line or two.
        guess = low + int((high - low) * ((time - known[low]) / (known[high] - known[low])))
        reach = 1
        if known[guess] <= time:
            while guess + reach < high and known[guess + reach] <= time:
                guess, reach = guess + reach, 2 * reach
            low, high = guess, min(guess + reach, high)
        else:
            while guess - reach > low and known[guess - reach] > time:
                guess, reach = guess - reach, 2 * reach
            low, high = max(guess - reach, low), guess
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if known[middle] <= time else (low, middle)
        out[i] = low
