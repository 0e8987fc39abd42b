"""Nested cells on the real line, cut from the bits of a float.

A cell is the set of floats that agree in all but their last few bits. So a coarser cell is a
union of finer ones, no arithmetic can round a value across an edge, and zero and each infinity
are cells of their own.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from laese.numerics.arrays import Array, Indices

Bits = NDArray[np.uint64]

_MANTISSA = 52
_EXPONENTS = np.arange(4096) % 2048  # indexed by a float's top 12 bits: sign, then exponent


class Budget(NamedTuple):
    """How many cells of equal width, and how many of equal ratio, the values may occupy."""

    linear: int
    relative: int


class BitGrid(NamedTuple):
    """At each place the finer of two grids: one of equal widths and one of equal ratios.

    The first resolves a narrow peak far from zero; the second, a long tail or a crowd at zero.
    A float with biased exponent e loses its last min(linear - e, relative) bits.
    """

    linear: int
    relative: int

    def join(self, other: "BitGrid") -> "BitGrid":
        """The finest grid that is no finer than either."""
        return BitGrid(max(self.linear, other.linear), max(self.relative, other.relative))

    @classmethod
    def fitted(cls, values: Array, budget: Budget) -> "BitGrid":
        """The finest grid on which `values` keep within `budget`.

        More values never give a finer grid, and one value from each cell of a grid that is no
        coarser gives the same answer as all of them. So the order of arrival does not matter.
        """
        bits = np.sort(values).view(np.uint64)
        differing = np.minimum(bits[1:] ^ bits[:-1], 1 << _MANTISSA)
        length = np.frexp(differing.view(np.int64))[1]  # the bits to lose before neighbours merge
        exponent = _EXPONENTS.take(top_bits(bits))
        level = (length + np.maximum(exponent[1:], exponent[:-1])) * (length > 0)
        relative = min(_least_level(length, budget.relative), _MANTISSA)
        return cls(_least_level(level, budget.linear), relative)

    def lost_bits(self) -> Bits:
        """How many last bits a float loses, to be indexed by its `top_bits`."""
        return np.clip(self.linear - _EXPONENTS, 0, self.relative).astype(np.uint64)

    def split(self, values: Array) -> tuple[Array, Indices]:
        """For each value, its cell's edge nearest zero, and the number of floats beyond that.

        Floats are evenly spaced within a cell, so a mean of these offsets gives the centroid, free
        of the cancellation that sums of values near 1.7e9 would suffer.
        """
        bits = values.view(np.uint64)
        offsets = bits & self._last_offsets(values)
        return (bits ^ offsets).view(np.float64), offsets.view(np.int64)

    def shifted(self, edges: Array, offsets: Array) -> Array:
        """The inverse of `split`. The result stays in its cell, despite rounding in a mean."""
        inside = np.minimum(np.rint(offsets).astype(np.uint64), self._last_offsets(edges))
        return (edges.view(np.uint64) + inside).view(np.float64)

    def widths(self, values: Array) -> Array:
        """The width of the cell of each finite value."""
        return np.asarray((self._last_offsets(values) + 1) * np.spacing(np.abs(values)))

    def _last_offsets(self, values: Array) -> Bits:
        return ((1 << self.lost_bits()) - 1).take(top_bits(values.view(np.uint64)))


def top_bits(bits: Bits) -> NDArray[np.int64]:
    """The sign and exponent of each float, as an index."""
    return (bits >> _MANTISSA).view(np.int64)


def _least_level(merges_at: NDArray[np.integer], cells: int) -> int:
    """The least level that leaves at most `cells` cells, given where each two neighbours merge."""
    apart = merges_at.size - np.cumsum(np.bincount(merges_at, minlength=1))
    return int(np.argmax(apart < cells))
