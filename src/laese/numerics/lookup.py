"""Evaluating a costly function at very many points, through a table made for those points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from laese.numerics.arrays import Array, Indices, clipped

BLOCK = 40_000  # points at a time: few enough for the cache, and enough for threads not to queue
CHUNK = 1_000_000  # points that share their tables and a thread

_CELLS = 4096
_FEWEST_POINTS = 12 * _CELLS
_TO_CUBIC = np.linalg.inv(np.vander([0, 0.25, 0.75, 1], increasing=True))


def hastened(
    function: Callable[[Array], Array],
    x: Array,
    edges: Array | None = None,
    trims: Sequence[float] = (0.001, 0.03, 0.12),
) -> Array:
    """function(x) for a vector x, to about 1e-11 of the spread of its values.

    On each cell of a table a cubic stands in for the function. Points that the table trims off, or
    where its cubic fails, get a table of their own, and in the end the function itself. `edges` are
    those of the function's pieces, if a whole piece could hide inside a cell.
    """
    cells = _Cells.covering(x, trims[0]) if trims and len(x) >= _FEWEST_POINTS else None
    if cells is None:
        blocks = range(0, max(len(x), 1), BLOCK)
        return np.concatenate([function(x[at : at + BLOCK]) for at in blocks])
    values, quarters = np.empty(len(x)), cells.quarters()
    with np.errstate(all="ignore"):  # the outer cells may leave the function's domain
        cubics = _cubics(function(quarters))
        if edges is not None:
            cubics[0, np.abs(np.diff(edges.searchsorted(quarters[::4]))) > 1] = np.nan
        for at in range(0, len(x), BLOCK):
            cell, t = cells.locate(x[at : at + BLOCK])
            block = np.multiply(cubics[3].take(cell, mode="clip"), t, out=values[at : at + BLOCK])
            for power in (2, 1):
                block += cubics[power].take(cell, mode="clip")
                block *= t
            block += cubics[0].take(cell, mode="clip")
    missed = np.flatnonzero(np.isnan(values))
    values[missed] = hastened(function, x[missed], edges, trims[1:])
    return values


class GuidedSearch:
    """`edges.searchsorted(x, "right")` for finite x, from a first guess that is mostly right."""

    def __init__(self, edges: Array) -> None:
        self._edges, self._size = np.append(edges, np.inf), 6 * len(edges)
        low, high = np.quantile(edges, [0.02, 0.98]) if len(edges) else np.zeros(2)
        self._low, self._scale = float(low), self._size / float(high - low or 1)
        # Each guess is for half a cell earlier, so that rounding cannot make it too high.
        starts = self._low + np.arange(-0.5, self._size) / (self._scale or 1)
        self._guesses = edges.searchsorted(np.append(-np.inf, starts[1:]), "right")

    def __call__(self, x: Array) -> Indices:
        cells = clipped((x - self._low) * self._scale, 0, self._size).astype(np.intp)
        places = self._guesses.take(cells)
        places += self._edges.take(places) <= x
        late = np.flatnonzero(self._edges.take(places) <= x)
        places[late] = self._edges.searchsorted(x[late], "right")
        return places


@dataclass(frozen=True)
class _Cells:
    """Cells that need no search: the leading bits of the float side * (x - origin) number them.

    They are equal within each power of two, so they widen along a long tail as its points thin out.
    """

    origin: float
    side: int
    low_bits: int
    first: int
    count: int

    @classmethod
    def covering(cls, x: Array, trim: float) -> Self | None:
        """Cells for all but that share of the points at each end; None if floats are coarse."""
        sample = x[:: len(x) // 2048]
        sample = sample[np.abs(sample) < 1e300]
        if not len(sample):
            return None
        low, middle, high = np.quantile(sample, [trim, 0.5, 1 - trim])
        side = 1 if high - middle >= middle - low else -1
        near, second, middle, far = np.quantile(side * sample, [trim, 2 * trim, 0.5, 1 - trim])
        reach = second - near if far - middle > 3 * (middle - near) else far - near
        reach = max(reach, 1e-12 * (far - near), 8 * _CELLS * np.spacing(abs(near)), 1e-290)
        if not reach <= far - near:
            return None
        origin = near - reach
        start, stop = np.array([near - origin, far - origin]).view(np.int64).tolist()
        low_bits = round(np.log2((stop - start) / _CELLS))
        first = (start >> low_bits) - 1
        return cls(side * float(origin), side, low_bits, first, (stop >> low_bits) + 2 - first)

    def quarters(self) -> Array:
        bits = (4 * self.first + np.arange(4 * self.count + 1, dtype=np.int64)) << (
            self.low_bits - 2
        )
        return self.origin + self.side * bits.view(np.float64)

    def locate(self, x: Array) -> tuple[Indices, Array]:
        """Each point's cell, which may lie off the table, and its place from 0 to 1 there."""
        bits = (x - self.origin if self.side > 0 else self.origin - x).view(np.int64)
        cell = bits >> self.low_bits
        cell -= self.first
        bits &= (1 << self.low_bits) - 1
        return cell, np.multiply(bits, 0.5**self.low_bits, dtype=np.float64)


def _cubics(values: Array) -> Array:
    """Each cell's coefficients, (4, cells), from values at its quarters; NaN where none fits."""
    first = values[:-1:4]
    rises = np.array([first, values[1::4], values[3::4], values[4::4]]) - first
    cubics: Array = _TO_CUBIC @ rises
    error = np.abs(0.5 ** np.arange(4) @ cubics - (values[2::4] - first))
    fits = error <= 1e-8 * np.abs(rises[3]) + 4 * np.spacing(np.abs(first))
    fits[[0, -1]] = False  # points beyond the table are sent to these two cells
    cubics[0] = np.where(fits & np.isfinite(error), first, np.nan)
    return cubics
