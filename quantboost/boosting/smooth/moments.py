"""The sums over rows from which any candidate gate's fit follows.

With the products of the gates' s as basis Φ, an entry of Φ'HΦ is a sum of h Π s^(0, 1 or 2), and an
entry of Φ'g a sum of g Π s^(0 or 1). One vector holds a row's terms for the first two gates:

    lane 5 q + p     = h s0^p s1^q        p, q = 0, 1, 2
    lane 5 q + 3 + p = g s0^p s1^q        p = 0, 1
    lane 15          = h z                (only where asked for: it locates a bin's centre)

Deeper gates multiply that whole vector. Each combination of their powers is a plane, numbered by
reading the powers as base-3 digits. A histogram is laid out as (planes, bins, lanes).
"""

from typing import Any

import numpy as np

from quantboost.kernels.compiled import inline, step
from quantboost.kernels.lanes import WIDTH, add_at, blend, splat

MAX_DEPTH = 6
CODE_BITS = 5
COARSE_BINS = 1 << CODE_BITS
PER_PASS = 6  # features whose histograms are filled together: more would leave the fastest cache
FINE_BINS = 256
GROUP = 5
GRADIENT_LANE = 3
CENTRE_LANE = 15


def _mask(condition: Any) -> int:
    return sum(1 << lane for lane in range(3 * GROUP) if condition(*divmod(lane, GROUP)))


_GRADIENT = _mask(lambda q, j: j >= 3)
_S0 = _mask(lambda q, j: j in (1, 2, 4))
_S0_TWICE = _mask(lambda q, j: j == 2)
_S1 = _mask(lambda q, j: q >= 1)
_S1_TWICE = _mask(lambda q, j: q == 2)
_CENTRE = 1 << CENTRE_LANE

_bits = np.arange(1 << MAX_DEPTH)[:, None] >> np.arange(MAX_DEPTH) & 1
_slots = _bits @ np.array([1, GROUP, *(WIDTH * 3 ** np.arange(MAX_DEPTH - 2))])
# Φ'HΦ[a, b] is at slot SLOT[a] + SLOT[b], and Φ'g[a] at SLOT[a] + GRADIENT_LANE,
# where a slot is plane * WIDTH + lane.
SLOT = _slots.astype(np.intp)


@inline
def count_planes(n_gates: int) -> int:
    planes = 1
    for _ in range(2, n_gates):
        planes *= 3
    return planes


@inline
def _row_terms(h: Any, g: Any, s0: Any, s1: Any, width: int) -> Any:
    terms = blend(_GRADIENT, splat(g, width), splat(h, width))
    first, second = splat(s0, width), splat(s1, width)
    terms = blend(_S0, terms * first, terms)
    terms = blend(_S0_TWICE, terms * first, terms)
    if width > 2 * GROUP:
        terms = blend(_S1, terms * second, terms)
        terms = blend(_S1_TWICE, terms * second, terms)
    return terms


@step
def fill_multipliers(
    gates: np.ndarray, n_gates: int, first: int, size: int, out: np.ndarray
) -> None:
    """Each plane's product of powers of the deeper gates. Plane 0 holds ones already."""
    planes = 1
    for level in range(2, n_gates):
        s = gates[level, first : first + size]
        for plane in range(planes, 3 * planes):
            lower, higher = out[plane - planes], out[plane]
            for i in range(size):
                higher[i] = lower[i] * s[i]
        planes *= 3


@inline
def _cell(word: int, field: int) -> int:
    return (field * COARSE_BINS + (word >> field * CODE_BITS & COARSE_BINS - 1)) * WIDTH


@inline
def add_coarse(
    h: np.ndarray,
    g: np.ndarray,
    s0: np.ndarray,
    s1: np.ndarray,
    words: np.ndarray,
    histograms: np.ndarray,
    width: int,
    fields: int,
) -> None:
    """Add rows to the first plane of the histograms of the features packed in a word."""
    for i in range(len(h)):
        terms, word = _row_terms(h[i], g[i], s0[i], s1[i], width), np.int64(words[i])
        for field in range(fields):
            add_at(histograms, _cell(word, field), terms)


@inline
def add_coarse_pair(
    h: np.ndarray,
    g: np.ndarray,
    s0: np.ndarray,
    s1: np.ndarray,
    multiplier: np.ndarray,
    s: np.ndarray,
    words: np.ndarray,
    once: np.ndarray,
    twice: np.ndarray,
    fields: int,
) -> None:
    """Add rows to the two planes that are another plane times a deeper gate's s, and its s²."""
    for i in range(len(h)):
        terms, word = _row_terms(h[i], g[i], s0[i], s1[i], WIDTH), np.int64(words[i])
        terms = terms * splat(multiplier[i] * s[i], WIDTH)
        squared = terms * splat(s[i], WIDTH)
        for field in range(fields):
            add_at(once, _cell(word, field), terms)
            add_at(twice, _cell(word, field), squared)


@inline
def add_fine(
    h: np.ndarray,
    g: np.ndarray,
    s0: np.ndarray,
    s1: np.ndarray,
    multipliers: np.ndarray,
    z: np.ndarray,
    codes: np.ndarray,
    planes: int,
    histogram: np.ndarray,
) -> None:
    """Add rows to every plane of one histogram, laid out as (bins, planes, lanes)."""
    for i in range(len(codes)):
        terms = _row_terms(h[i], g[i], s0[i], s1[i], WIDTH)
        terms = blend(_CENTRE, terms * splat(z[i], WIDTH), terms)
        offset = np.int64(codes[i]) * planes * WIDTH
        add_at(histogram, offset, terms)
        for plane in range(1, planes):
            add_at(histogram, offset + plane * WIDTH, terms * splat(multipliers[plane, i], WIDTH))


@step
def add_totals(
    h: np.ndarray,
    g: np.ndarray,
    s0: np.ndarray,
    s1: np.ndarray,
    s2: np.ndarray,
    s3: np.ndarray,
    multiplier: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add rows to nine planes of plain sums, which fit in registers."""
    a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = splat(0, WIDTH)
    for i in range(len(h)):
        third, fourth = splat(s2[i], WIDTH), splat(s3[i], WIDTH)
        fourth_twice = fourth * fourth
        v0 = _row_terms(h[i] * multiplier[i], g[i] * multiplier[i], s0[i], s1[i], WIDTH)
        v1 = v0 * third
        v2 = v1 * third
        a0, b0, c0 = a0 + v0, b0 + v0 * fourth, c0 + v0 * fourth_twice
        a1, b1, c1 = a1 + v1, b1 + v1 * fourth, c1 + v1 * fourth_twice
        a2, b2, c2 = a2 + v2, b2 + v2 * fourth, c2 + v2 * fourth_twice
    for plane, lanes in enumerate((a0, a1, a2, b0, b1, b2, c0, c1, c2)):
        add_at(totals, plane * WIDTH, lanes)
