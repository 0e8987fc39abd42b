"""Rows taken apart into what was seen and the windows.

The likelihood and the step estimates need only these parts, which can be tallied on far finer
cells than whole rows can.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from laese.fitting.cells import COLUMN_PLAN, ColumnTable
from laese.fitting.grids import Budget
from laese.fitting.samples import spread
from laese.fitting.tables import Plan, Table, distinct, tabulate
from laese.numerics.arrays import Array, Mask
from laese.truncation.rows import noise

_PAIR_PLAN = Plan(exact=2**15, budgets=(Budget(256, 64),) * 2)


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
    """Spans in bounded memory: points, those open above, those open below, and the rest."""

    points: ColumnTable
    tables: tuple[Table, ...]

    @classmethod
    def of(cls, spans: Spans) -> Self:
        exact, above, below = spans.exact, spans.last == np.inf, spans.first == -np.inf

        def table(kept: Mask, plan: Plan, *ends: Array) -> Table:
            return tabulate([end.compress(kept) for end in ends], spans.counts.compress(kept), plan)

        tables = (
            table(above, COLUMN_PLAN, spans.first),
            table(below & ~above, COLUMN_PLAN, spans.last),
            table(~(exact | above | below), _PAIR_PLAN, spans.first, spans.last),
        )
        return cls(
            ColumnTable.of(spans.first.compress(exact), spans.counts.compress(exact)), tables
        )

    def __add__(self, other: Self) -> Self:
        tables = tuple(a + b for a, b in zip(self.tables, other.tables, strict=True))
        return type(self)(self.points + other.points, tables)

    def spans(self) -> Spans:
        """The spans, each at the centroid of its cell."""
        points, (above, below, between) = self.points.tally(0.0), self.tables
        return (
            Spans(points.values, points.values, points.counts)
            + Spans(above.points[0], np.full(len(above.counts), np.inf), above.counts)
            + Spans(np.full(len(below.counts), -np.inf), below.points[0], below.counts)
            + Spans(between.points[0], between.points[1], between.counts)
        )


def count_up_to(points: Array, counts: Array, t: Array, *, strictly: bool = False) -> Array:
    """For each t, the total count of the points at or below it, or strictly below it."""
    order = np.argsort(points)
    running = np.append(0.0, np.cumsum(counts[order]))
    return running[points[order].searchsorted(t, side="left" if strictly else "right")]


def quantile(points: Array, counts: Array, p: float) -> float:
    """The least point with a share p of the count at or below it."""
    return float(np.quantile(points, p, weights=counts, method="inverted_cdf"))
