"""Summing many rows into known cells without sorting them.

This is only a short cut: a row that finds no slot is handed back, and the caller sorts it.
"""

from collections.abc import Sequence

import numpy as np

from laese.fitting.grids import BitGrid, Bits, top_bits
from laese.numerics.arrays import Array, Indices, Mask

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HASH_BITS = 18
_MAX_SLOTS = 1 << 19
_TAIL = 0.0005  # of the rows, on each side, may lie too far out to deserve slots

_Found = tuple[Indices, Mask, Sequence[Indices]]  # slots, which are wrong, offsets in the cells


def fingerprints(points: Array) -> Bits:
    """A 64-bit hash of each of the points (k, m), best mixed in its top bits."""
    first, *others = points.view(np.uint64)
    mixed: Bits = first * _GOLDEN
    for bits in others:
        mixed ^= mixed >> 32
        mixed ^= bits
        mixed *= _GOLDEN
    return mixed


class Slots:
    """Running counts and centroids for rows like the `known` points (k, m), seen `counts` times.

    With `grids` there is a slot a cell. Without, there is a slot a distinct row.
    """

    def __init__(self, known: Array, counts: Array, grids: Sequence[BitGrid]) -> None:
        self.grids = grids
        self.index = _Runs.of(known, counts, grids) or _Hashed(known, counts, grids)
        # The counts, then each column's offsets. The last slot takes the rows that have none.
        self.sums = np.zeros((1 + len(grids), self.index.size + 1))

    def add(self, points: Array, counts: Array | None) -> Indices:
        """Sum the rows (k, b) into their slots, and return those that have none."""
        slots, wrong, offsets = self.index.find(points)
        lost = np.flatnonzero(wrong)
        slots[lost] = self.index.size
        terms = [counts, *(offset if counts is None else offset * counts for offset in offsets)]
        for sums, term in zip(self.sums, terms, strict=True):
            sums += np.bincount(slots, term, len(sums))  # unlike np.add.at, it lets threads run
        return lost

    def contents(self) -> tuple[Array, Array]:
        """The centroids (k, m) and counts (m,) of the slots in use."""
        used = np.flatnonzero(self.sums[0, :-1])
        counts, *sums = self.sums.take(used, axis=1)
        edges = self.index.edges(used)
        for grid, edge, offsets in zip(self.grids, edges, sums, strict=False):
            edge[:] = grid.shifted(edge, offsets / counts)
        return edges, counts


class _Hashed:
    """Slots for the known cells, found by their fingerprints. This suits any data."""

    def __init__(self, known: Array, counts: Array, grids: Sequence[BitGrid]) -> None:
        self.grids, self.size = grids, counts.size
        self.known = self._split(known.take(np.argsort(counts), axis=1))[0]
        self.marks = fingerprints(self.known)
        self.slots = np.zeros(1 << _HASH_BITS, dtype=np.int32)
        self.slots[self.marks >> 64 - _HASH_BITS] = np.arange(self.size)  # the heaviest wins

    def find(self, points: Array) -> _Found:
        edges, offsets = self._split(points)
        marks = fingerprints(edges)
        slots = self.slots.take((marks >> 64 - _HASH_BITS).view(np.int64)).astype(np.intp)
        return slots, self.marks.take(slots) != marks, offsets

    def edges(self, slots: Indices) -> Array:
        return self.known.take(slots, axis=1)

    def _split(self, points: Array) -> tuple[Array, Sequence[Indices]]:
        if not self.grids:
            return points, ()
        edges, offsets = zip(*map(BitGrid.split, self.grids, points), strict=True)
        return np.array(edges), offsets


class _Runs:
    """Slots for one column, found by arithmetic: a run of cells to each sign and exponent.

    This is faster, if the runs are short.
    """

    def __init__(self, grid: BitGrid, firsts: Bits, lengths: Indices) -> None:
        self.lost, self.size = grid.lost_bits(), int(lengths.sum())
        tops, starts = top_bits(firsts), (lengths.cumsum() - lengths).astype(np.uint64)
        self.bases = np.zeros_like(self.lost)
        self.bases[tops] = starts - (firsts >> self.lost[tops])
        tops = np.repeat(tops, lengths)
        self.known = np.arange(self.size, dtype=np.uint64) - self.bases[tops] << self.lost[tops]

    @classmethod
    def of(cls, known: Array, counts: Array, grids: Sequence[BitGrid]) -> "_Runs | None":
        if len(grids) != 1:
            return None
        ranks = counts.cumsum()  # a table of one column is in order
        first, last = ranks.searchsorted(ranks[-1] * np.array([_TAIL, 1 - _TAIL]))
        bits = known[0, first : last + 1].view(np.uint64)
        starts = np.flatnonzero(np.diff(top_bits(bits), prepend=-1))
        firsts, lasts = np.minimum.reduceat(bits, starts), np.maximum.reduceat(bits, starts)
        lost = grids[0].lost_bits()[top_bits(firsts)]
        lengths = ((lasts >> lost) - (firsts >> lost) + 1).astype(np.intp)
        return cls(grids[0], firsts, lengths) if lengths.sum(dtype=float) <= _MAX_SLOTS else None

    def find(self, points: Array) -> _Found:
        bits = points[0].view(np.uint64)
        tops = top_bits(bits)
        lost = self.lost.take(tops, mode="clip")
        slots = bits >> lost
        slots += self.bases.take(tops, mode="clip")
        offsets = self.known.take(slots.view(np.int64), mode="clip")
        offsets ^= bits
        return slots.view(np.int64), offsets >> lost != 0, [offsets.view(np.int64)]

    def edges(self, slots: Indices) -> Array:
        return self.known[np.newaxis, slots].view(np.float64)
