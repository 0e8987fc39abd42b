"""Rows taken apart into what was seen and the windows.

The likelihood and the step estimates need only these parts, which can be tallied on far finer
cells than whole rows can.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from laese.fitting.cells import COLUMN_PLAN, ColumnTable
from laese.fitting.grids import BitGrid, Budget
from laese.fitting.samples import spread
from laese.fitting.tables import Plan, Table, distinct, tabulate
from laese.numerics.arrays import Array, Mask
from laese.truncation.rows import noise

_WIDE_PLAN = Plan(exact=2**15, budgets=(Budget(256, 128),) * 2)
_NARROW_PLAN = Plan(exact=2**15, budgets=(Budget(2**13, 2**12),) * 2)
_MOST_CELLS = 2**14  # that narrow spans occupy, on each of the two grids that make up a BitGrid
_NARROW_RATIO = 16  # at most, between the two ends
_PILOT_ROWS = 2**16
_COARSEST = BitGrid(2047 + 52, 52)  # a cell for each power of two


@dataclass(frozen=True, eq=False)
class Spans:
    """Intervals from `first` to `last` with their `counts`, each (m,). An open end is infinite."""

    first: Array
    last: Array
    counts: Array

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def exact(self) -> Mask:
        return np.asarray(self.first == self.last)

    def __getitem__(self, kept: Mask) -> Self:
        return type(self)(self.first[kept], self.last[kept], self.counts[kept])

    def __add__(self, other: Self) -> Self:
        columns = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, columns))

    def mirrored(self) -> Self:
        return type(self)(-self.last, -self.first, self.counts)

    def merged(self) -> Self:
        """Each distinct interval once, if its counts add up to more than zero."""
        (first, last), counts = distinct(np.array([self.first, self.last]) + 0.0, self.counts)
        return type(self)(first, last, counts)[counts > 0]


@dataclass(frozen=True, eq=False)
class Parts:
    """`at_low` and `at_high` mark the spans of `seen` that reach that limit of their own window."""

    seen: Spans
    windows: Spans
    at_low: Mask
    at_high: Mask

    @classmethod
    def of(cls, rows: Array, counts: Array | None) -> Self:
        start, stop, low, high = rows
        weights = np.ones(len(start)) if counts is None else counts
        scale = spread(start)
        at_low = (start - noise(start, scale) <= low) & (low > -np.inf)
        at_high = (stop + noise(stop, scale) >= high) & (high < np.inf)
        return cls(Spans(start, stop, weights), Spans(low, high, weights), at_low, at_high)

    @classmethod
    def joined(cls, groups: Sequence[Spans]) -> Self:
        """The inverse of `groups`."""
        windows, *seen = groups
        group = np.repeat(np.arange(4), [len(spans.counts) for spans in seen])
        return cls(sum(seen[1:], seen[0]), windows, group % 2 == 1, group >= 2)

    def groups(self) -> list[Spans]:
        """The windows, then what was seen at neither limit, at the low, at the high and at both."""
        group = self.at_low + np.int8(2) * self.at_high
        return [self.windows, *(self.seen[group == i] for i in range(4))]


@dataclass(frozen=True, eq=False)
class SpanTables:
    """Spans in bounded memory: points; those open above, open below and wide; and narrow ones.

    A narrow window says so little that cells of nearly its own width would decide the fit. But such
    spans lie along a diagonal, so they can have far finer cells, of which they occupy few.
    """

    points: ColumnTable
    tables: tuple[Table, ...]
    narrow: Table

    @classmethod
    def of(cls, spans: Spans) -> Self:
        exact, above, below = spans.exact, spans.last == np.inf, spans.first == -np.inf

        def table(kept: Mask, plan: Plan, *ends: Array) -> Table:
            return tabulate([end.compress(kept) for end in ends], spans.counts.compress(kept), plan)

        between = spans[~(exact | above | below)]
        first, last = between.first, between.last
        is_narrow = (last / _NARROW_RATIO < first) | (last < first / _NARROW_RATIO)
        wide = between[~is_narrow]
        tables = (
            table(above, COLUMN_PLAN, spans.first),
            table(below & ~above, COLUMN_PLAN, spans.last),
            tabulate([wide.first, wide.last], wide.counts, _WIDE_PLAN),
        )
        points = ColumnTable.of(spans.first.compress(exact), spans.counts.compress(exact))
        return cls(points, tables, _narrow_table(between[is_narrow]))

    def __add__(self, other: Self) -> Self:
        tables = tuple(a + b for a, b in zip(self.tables, other.tables, strict=True))
        return type(self)(self.points + other.points, tables, _thinned(self.narrow + other.narrow))

    def spans(self) -> Spans:
        """The spans, each at the centroid of its cell."""
        points, (above, below, wide) = self.points.tally(0.0), self.tables
        return (
            Spans(points.values, points.values, points.counts)
            + Spans(above.points[0], np.full(len(above.counts), np.inf), above.counts)
            + Spans(np.full(len(below.counts), -np.inf), below.points[0], below.counts)
            + Spans(wide.points[0], wide.points[1], wide.counts)
            + Spans(self.narrow.points[0], self.narrow.points[1], self.narrow.counts)
        )


def _narrow_table(spans: Spans) -> Table:
    """A scattered few spans go first, so that the rest meet cells of about the final size."""
    is_early = np.zeros(len(spans.counts), bool)
    is_early[:: len(is_early) // _PILOT_ROWS + 1] = True
    table = tabulate([np.empty(0)] * 2, None, _NARROW_PLAN)
    for part in (spans[is_early], spans[~is_early]):
        if len(part.counts):
            table = _thinned(tabulate([part.first, part.last], part.counts, table.plan, onto=table))
    return table


def _thinned(table: Table) -> Table:
    """The table on the finest cells of which few enough are occupied.

    The grid of equal widths and that of equal ratios are each chosen alone. So more spans never
    give finer cells, and their order of arrival does not matter.
    """
    if table.exact:
        return table

    def crowded(grid: BitGrid) -> bool:
        return len(distinct(grid.split(table.points)[0], table.counts)[1]) > _MOST_CELLS

    linear, relative = BitGrid.join(*table.grids)
    while linear < _COARSEST.linear and crowded(_COARSEST._replace(linear=linear)):
        linear += 1
    while relative < _COARSEST.relative and crowded(_COARSEST._replace(relative=relative)):
        relative += 1
    grids = (BitGrid(linear, relative),) * 2
    return table + replace(table, points=np.empty((2, 0)), counts=np.empty(0), grids=grids)


def count_up_to(points: Array, counts: Array, t: Array, *, strictly: bool = False) -> Array:
    """For each t, the total count of the points at or below it, or strictly below it."""
    order = np.argsort(points)
    running = np.append(0.0, np.cumsum(counts[order]))
    return running[points[order].searchsorted(t, side="left" if strictly else "right")]


def quantile(points: Array, counts: Array, p: float) -> float:
    """The least point with a share p of the count at or below it."""
    return float(np.quantile(points, p, weights=counts, method="inverted_cdf"))
