"""Conditional Kendall's tau: does a value move with the limits of the window that admitted it?

A row is (start, stop, low, high): its value lies between start and stop, which are equal if it is
exact, and it was kept because the value is between low and high. Two rows are comparable when
their order is known and each value lies in both windows. Under independence, such a pair is as
likely to have its limits in one order as in the other.

Pairs are counted between distinct rows, which are first binned to a bounded number. So the cost
is that of one pass, however many rows there are.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from laese.numerics.arrays import Array, Mask

MOST_ROWS = 2000

_BLOCK = 128
_MOST_RANKS = 30_000  # they are compared as 16-bit integers
_SHIFTS = np.array([[48], [32], [16], [0]])  # which pack a row's four ranks into one sort key
_PLACES = np.array([1, 3, 5]) / 6
# How far the weight of a tie may be off, in halves, if it is 0, 1 or 2 of them. A half is off only
# by uneven censoring within a cell, but the whole may really be a half.
_TIE_DOUBTS = (1.3, 0.4, 1.3)

Ranks = NDArray[np.int16]
Pairs = NDArray[np.int8]


@dataclass(frozen=True)
class Concordance:
    """`taus` has one entry for the low limit and one for the high, NaN where no pair differs in it.

    `pairs` counts the comparable pairs that differ in a limit. `bins` is 0 if none were needed.
    """

    taus: tuple[float, float]
    pvalue: float
    pairs: float
    bins: int


class _Count(NamedTuple):
    """For each limit, the concordant pairs less the discordant ones, and the sum of the two."""

    totals: Array
    pairs: Array
    covariance: Array


def concordance(
    rows: Array, counts: Array, *, tie_weight: float = 0.5, most_rows: int = MOST_ROWS
) -> Concordance:
    """Test independence on `rows`, (4, n), using only pairs strictly inside both windows.

    A value that ties with a limit may be there because of rounding, and such pairs would reject
    half of all independent samples. `tie_weight` is the chance that a row censored at the very
    value of another one outlived it.

    Follow-up and visits are often timed from a limit. The limits then decide which orders are
    known, which biases tau however many rows there are. So the pairs are counted again under other
    readings of the unsure orders, and what that changes adds to the error.
    """
    ranks, weights, bins = _ranked(rows, counts, most_rows)
    tie_halves = 1 if bins else round(2 * tie_weight)
    totals, pairs, covariance = _count(ranks, weights, tie_halves)

    readings = []
    if np.isin(ranks[0, ranks[0] < ranks[1]], ranks[1, ranks[0] == ranks[1]]).any():
        readings.append((_TIE_DOUBTS[tie_halves], _count(ranks, weights, abs(tie_halves - 1))))
    if (interval := (rows[0] < rows[1]) & np.isfinite(rows[:2]).all(axis=0)).any():
        spread = _ranked(*_spread(rows, counts, interval), most_rows)
        readings.append((1.0, _count(*spread[:2], tie_halves)))
    for doubt, other in readings:
        change = doubt * (totals - other.totals * pairs / np.maximum(other.pairs, 1e-9))
        covariance = covariance + np.outer(change, change)
    low_tau, high_tau = _ratio(totals, pairs)
    return Concordance((low_tau, high_tau), _pvalue(totals, covariance), float(pairs.max()), bins)


def ordered_concordance(
    lower: Array, upper: Array, counts: Array, *, most_rows: int = MOST_ROWS
) -> Concordance:
    """The same test for two ordered columns, each (n,). Their tau is `taus[1]`.

    >>> lower = np.arange(50.0)
    >>> ordered_concordance(lower, lower + 20, np.ones(50)).taus[1]
    1.0
    """
    rows = np.array([lower, lower, np.full(len(lower), -np.inf), upper], dtype=float)
    return concordance(rows, counts, most_rows=most_rows)


def taus_with_edges(rows: Array, counts: Array) -> tuple[float, float]:
    """The two taus as published: pairs on an edge count, and so do tied pairs, as zeros."""
    ranks, counts, _ = _ranked(rows, counts, MOST_ROWS)
    exact = ranks[0] == ranks[1]
    totals = np.zeros(2)
    pairs = -counts[exact].sum() / 2  # no row is paired with itself
    for first, second, comparable in _comparable(ranks, np.less_equal):
        gap, censored = _gaps(ranks, first, second)
        ordered, tied = comparable & (gap > 0), comparable & (gap == 0)
        # Two exact rows that tie are met in both orders.
        pairs += counts[first] @ (ordered + tied * np.where(censored, 1, 0.5)) @ counts[second]
        for side in (0, 1):
            signs = ordered * _signs(ranks[2 + side], first, second)
            totals[side] += counts[first] @ signs @ counts[second]
    low_tau, high_tau = _ratio(totals, pairs * (np.ptp(ranks[2:], axis=1) > 0))
    return low_tau, high_tau


def _count(ranks: Ranks, counts: Array, tie_halves: int) -> _Count:
    start, stop, low, high = ranks
    inside = (low < start) & (stop < high)
    ranks, counts = ranks[:, inside], counts[inside]
    sides = [side for side in (0, 1) if len(counts) and np.ptp(ranks[2 + side]) > 0]
    weights = counts.astype(np.float32)

    scores = np.zeros((2, len(counts)))
    pairs, products = np.zeros(2), np.zeros((2, 2))
    for first, second, comparable in _comparable(ranks, np.less) if sides else ():
        gap, censored = _gaps(ranks, first, second)
        halves = comparable * (
            (gap > 0) * np.int8(2) + ((gap == 0) & censored) * np.int8(tie_halves)
        )
        signs = {
            s: (halves * _signs(ranks[2 + s], first, second)).astype(np.float32) for s in sides
        }
        for side, sign in signs.items():
            scores[side, first] += sign @ weights[second] / 2
            scores[side, second] += weights[first] @ sign / 2
            pairs[side] += weights[first] @ np.abs(sign) @ counts[second] / 2
            for other in sides:
                products[side, other] += weights[first] @ (sign * signs[other]) @ counts[second] / 4

    totals = scores @ counts / 2
    # Each pair's square is in the sums of both of its rows, and belongs in the variance once.
    covariance = (scores * counts) @ scores.T - products
    if len(sides) == 1:
        # Strong dependence inflates that estimate, past the most that independence could give.
        covariance = np.minimum(covariance, pairs.max() * (counts.sum() + 1) / 3)
    return _Count(totals, pairs, covariance)


def _spread(rows: Array, counts: Array, interval: Mask) -> tuple[Array, Array]:
    """The rows and counts, with each `interval` as exact values spread evenly over it."""
    points = np.repeat(rows[:, interval], len(_PLACES), axis=1)
    points[:2] = points[0] + (points[1] - points[0]) * np.resize(_PLACES, points.shape[1])
    shares = np.repeat(counts[interval] / len(_PLACES), len(_PLACES))
    return np.hstack([rows[:, ~interval], points]), np.append(counts[~interval], shares)


def _ranked(rows: Array, counts: Array, most_rows: int) -> tuple[Ranks, Array, int]:
    """The distinct rows as ranks on one scale, sorted by start; their counts; how many bins."""
    finite = np.isfinite(rows)
    points, places = np.unique(rows[finite], return_inverse=True)
    # An open end of a censored value lies strictly inside an open end of a window.
    ranks = np.where(rows > 0, _MOST_RANKS, 1) + np.array([[0], [0], [-1], [1]])
    bins = len(points) if len(points) <= 4 * most_rows else most_rows
    while True:
        ranks[finite] = 2 + places * bins // len(points)
        keys, groups = np.unique(np.bitwise_or.reduce(ranks << _SHIFTS), return_inverse=True)
        if len(keys) <= most_rows:
            merged = np.asarray(np.bincount(groups, counts), float)
            return (keys >> _SHIFTS).astype(np.int16), merged, bins % len(points)
        bins = int(min(bins, most_rows) * min(0.9, math.sqrt(most_rows / len(keys))))


def _comparable(ranks: Ranks, within: np.ufunc) -> Iterator[tuple[slice, slice, NDArray[np.bool_]]]:
    """Blocks of rows that may come first and second, and which of their pairs share a window."""
    start, stop, low, high = ranks
    for top in range(0, len(start), _BLOCK):
        first = slice(top, top + _BLOCK)
        second = slice(int(start.searchsorted(stop[first].min())), None)
        shared = within(low[second], start[first, None]) & within(stop[second], high[first, None])
        yield first, second, shared


def _gaps(ranks: Ranks, first: slice, second: slice) -> tuple[Ranks, NDArray[np.bool_]]:
    """How far each second value starts after each first one stops, and which are censored."""
    start, stop = ranks[:2]
    return start[second] - stop[first, None], start[second] < stop[second]


def _signs(limit: Ranks, first: slice, second: slice) -> Pairs:
    later, earlier = limit[second], limit[first, None]
    signs: Pairs = (later > earlier).view(np.int8) - (later < earlier).view(np.int8)
    return signs


def _ratio(totals: Array, pairs: Array) -> list[float]:
    return [float(t / n) if n > 0 else math.nan for t, n in zip(totals, pairs, strict=True)]


def _pvalue(totals: Array, covariance: Array) -> float:
    """From chi-square, with one degree of freedom where the two limits say much the same."""
    (low, both), (_, high) = covariance
    if both**2 < 0.8 * low * high:
        return math.exp(-totals @ np.linalg.solve(covariance, totals) / 2)
    mix = np.array([1, -1 if both < 0 else 1])
    variance = mix @ covariance @ mix
    return math.erfc(abs(mix @ totals) / math.sqrt(2 * variance)) if variance > 0 else 1.0
