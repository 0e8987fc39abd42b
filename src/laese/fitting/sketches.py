"""Samples of the distinct rows that need no random numbers, and so can be added.

A row is kept for its rank among all distinct rows. Its rank in any part of the data is no worse,
so no part drops it and its count is exact, however the rows were ordered, split or counted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from laese.fitting.slots import Slots, fingerprints
from laese.fitting.tables import Block, blocks, distinct
from laese.numerics.arrays import Array, Indices, Mask

_PROBES = 4096


class Quota(NamedTuple):
    """How many rows to keep for the least fingerprint, and for the least and greatest magnitude."""

    hashed: int
    smallest: int = 0
    largest: int = 0


@dataclass(frozen=True, eq=False)
class Sketch:
    """Distinct rows as `points` (d, m), in order of fingerprint, with their `counts` (m,).

    >>> rows = [np.array([1.0, 1.0]), np.array([2.0, 2.0])]
    >>> both = Sketch.of(rows, None, Quota(8)) + Sketch.of(rows, np.array([3.0, 4.0]), Quota(8))
    >>> both.points.T, both.counts, both.exact
    (array([[1., 2.]]), array([9.]), True)
    """

    quota: Quota
    points: Array
    counts: Array
    exact: bool = True

    @classmethod
    def of(
        cls,
        columns: Sequence[Array],
        counts: Array | None,
        quota: Quota,
        onto: "Sketch | None" = None,
        watch: Callable[[Block], Block] = lambda block: block,
    ) -> "Sketch":
        """From `columns` (n,), positive `counts` (n,) or None, and the rows of `onto`.

        Each block of rows passes through `watch` first, and must then be finite.
        """
        sketch = onto or cls(quota, np.empty((len(columns), 0)), np.empty(0))
        waiting: list[Block] = []
        slots, rows = sketch._slots() if sketch.exact else None, 0
        # In a sorted file, taken in order, every row would be the largest so far.
        for points, weights in map(watch, blocks(columns, counts, scattered=True)):
            if rows > quota.hashed:
                sketch = sketch._joined(waiting, slots)
                repeated = sketch.exact or sketch.counts.mean() > 2 * weights.mean()
                slots = sketch._slots() if repeated else None
                waiting, rows = [], 0
            if not sketch.exact:
                points, weights = _taken(points, weights, sketch._admits(points).nonzero()[0])
            if slots:
                lost = slots.add(points, None if counts is None else weights)
                points, weights = _taken(points, weights, lost)
            waiting.append((points, weights))
            rows += weights.size
        return sketch._joined(waiting, slots)

    @property
    def extreme(self) -> Mask:
        """Which rows are kept for their magnitude. The others are a fair sample of the rest."""
        sizes = _magnitudes(self.points)
        return _least(sizes, self.quota.smallest) | _least(-sizes, self.quota.largest)

    @property
    def inflation(self) -> float:
        """About how many distinct rows each sampled one stands for, unless all are kept."""
        return 2.0**64 / float(self._limits[0])

    def __add__(self, other: "Sketch") -> "Sketch":
        joined = self._joined([(other.points, other.counts)], None)
        return Sketch(self.quota, joined.points, joined.counts, joined.exact and other.exact)

    def _slots(self) -> Slots | None:
        return Slots(self.points, self.counts, ()) if self.counts.size else None

    def _joined(self, parts: list[Block], slots: Slots | None) -> "Sketch":
        parts = [(self.points, self.counts), *parts, *([slots.contents()] if slots else [])]
        points, counts = distinct(*map(np.hstack, zip(*parts, strict=True)))
        whole = Sketch(self.quota, points, counts, self.exact)
        if counts.size <= self.quota.hashed:
            return whole
        kept = whole.extreme
        kept[: self.quota.hashed] = True
        return Sketch(self.quota, *_taken(points, counts, kept.nonzero()[0]), exact=False)

    @cached_property
    def _limits(self) -> tuple[np.uint64, float, float]:
        hashed, smallest, largest = self.quota
        sizes = np.r_[-np.inf, np.sort(_magnitudes(self.points)), np.inf]
        return fingerprints(self.points[:, [hashed - 1]])[0], sizes[smallest], sizes[-1 - largest]

    def _admits(self, points: Array) -> Mask:
        mark, small, large = self._limits
        admitted = fingerprints(points) <= mark
        if self.quota.smallest or self.quota.largest:
            sizes = _magnitudes(points)
            admitted |= (sizes <= small) | (sizes >= large)
        return admitted


def has_repeats(columns: Sequence[Array]) -> bool:
    """Whether the rows are many, and repeat so often that a sketch may hold them all."""
    marks = np.sort(fingerprints(np.array([x[:: x.size // _PROBES + 1] for x in columns])))
    return columns[0].size > _PROBES and bool(np.mean(marks[1:] == marks[:-1]) > 0.02)


def _taken(points: Array, counts: Array, rows: Indices) -> Block:
    return points.take(rows, axis=1), counts[rows]


def _magnitudes(points: Array) -> Array:
    sizes: Array = np.abs(points[0])
    sizes += np.abs(points[-1])
    return sizes


def _least(keys: Array, many: int) -> Mask:
    """Which keys are the `many` least. Of equal keys, the earlier are taken."""
    limit = np.partition(keys, many)[many]
    chosen: Mask = keys < limit
    chosen[np.flatnonzero(keys == limit)[: many - np.count_nonzero(chosen)]] = True
    return chosen
