"""What a fit reads in place of the rows: a tally of each column, and of each two neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from laese.fitting.grids import Budget
from laese.fitting.rounding import detect_step
from laese.fitting.tables import Block, Plan, Table, distinct, tabulate
from laese.numerics.arrays import Array

Step = float | Literal["auto"]

_FINEST_CELLS = 256

COLUMN_PLAN = Plan(exact=2**15, budgets=(Budget(2**15, 2**13),))


@dataclass(frozen=True, eq=False)
class Tally:
    """One column: sorted distinct `values` (m,), their `counts` (m,), and the rounding step or 0.

    If `exact` is false the values are centroids of narrow cells, except the first and the last:
    those are the least and the greatest value with their own counts, so a pile on a bound stays
    whole.
    """

    values: Array
    counts: Array
    resolution: float
    exact: bool = True


@dataclass(frozen=True, eq=False)
class Pairs:
    """Two neighbouring columns: `lower` <= `upper` and their `counts`, each (m,).

    If `exact` is false they are a weighted sample of the distinct pairs. The counts are then not
    whole, and add up to the number of independent rows that the sample is worth, not to n.
    """

    lower: Array
    upper: Array
    counts: Array
    exact: bool


class Extreme(NamedTuple):
    """The least or greatest value of a column, and how many rows hold it."""

    value: float
    rows: float


@dataclass(frozen=True, eq=False)
class ColumnTable:
    """A column's table, with its least and greatest value apart. Columns add."""

    table: Table
    least: Extreme
    greatest: Extreme

    @classmethod
    def of(
        cls, values: Array, counts: Array | None, onto: "ColumnTable | None" = None
    ) -> "ColumnTable":
        """From finite `values` (n,) and positive `counts` (n,) or None, and the rows of `onto`."""
        least = onto.least if onto else Extreme(np.inf, 0.0)
        greatest = onto.greatest if onto else Extreme(-np.inf, 0.0)

        def note_ends(block: Block) -> Block:
            nonlocal least, greatest
            (points,), weights = block

            def end(value: float) -> Extreme:
                held = points == value
                return Extreme(
                    value, float(np.count_nonzero(held) if counts is None else weights[held].sum())
                )

            if (low := points.min(initial=np.inf)) <= least.value:
                least = _outer(min, least, end(low))
            if (high := points.max(initial=-np.inf)) >= greatest.value:
                greatest = _outer(max, greatest, end(high))
            return block

        table = tabulate([values], counts, COLUMN_PLAN, note_ends, onto.table if onto else None)
        return cls(table, least, greatest)

    def __add__(self, other: "ColumnTable") -> "ColumnTable":
        least = _outer(min, self.least, other.least)
        return ColumnTable(
            self.table + other.table, least, _outer(max, self.greatest, other.greatest)
        )

    def tally(self, resolution: Step) -> Tally:
        """The tally, with the rounding step detected if `resolution` is "auto"."""
        values, counts = self.table.points[0], self.table.counts
        if self.table.exact:
            step = detect_step(values, counts) if resolution == "auto" else resolution
            return Tally(values, counts, step)
        if resolution == "auto":
            resolution = _step_in_cells(values, counts, self.table.widths(values))
        (least, at_least), (greatest, at_greatest) = self.least, self.greatest
        values, counts = values.copy(), counts.copy()
        for cell, end, count in ((0, least, at_least), (-1, greatest, at_greatest)):
            counts[cell] -= count
            values[cell] += (values[cell] - end) * count / max(counts[cell], 1)
        inner = np.clip(values, np.nextafter(least, np.inf), np.nextafter(greatest, -np.inf))
        values, counts = np.r_[least, inner, greatest], np.r_[at_least, counts, at_greatest]
        (values,), counts = distinct(values[np.newaxis, counts > 0], counts[counts > 0])
        return Tally(values, counts, resolution, exact=False)


def tally(values: ArrayLike, counts: ArrayLike | None = None, resolution: Step = "auto") -> Tally:
    """The tally of finite `values` (n,) in any order, with whole `counts` (n,) that may be zero.

    >>> found = tally([1.5, 0.5, 1.5, 3.0, 2.0])
    >>> found.values, found.counts, found.resolution
    (array([0.5, 1.5, 2. , 3. ]), array([1., 2., 1., 1.]), 0.5)
    """
    column = np.asarray(values, dtype=np.float64)
    if counts is None:
        return ColumnTable.of(column, None).tally(resolution)
    weights = np.asarray(counts, dtype=np.float64)
    return ColumnTable.of(column[weights > 0], weights[weights > 0]).tally(resolution)


def _outer(pick: Callable[[Extreme, Extreme], Extreme], a: Extreme, b: Extreme) -> Extreme:
    return Extreme(a.value, a.rows + b.rows) if a.value == b.value else pick(a, b)


def _step_in_cells(centroids: Array, counts: Array, widths: Array) -> float:
    """The rounding step, where it shows through cells of these widths.

    Whole numbers with a long tail share cells far out, and keep their own near zero.
    """
    zero = int(np.searchsorted(centroids, 0.0))
    for part in (slice(None), slice(max(zero - _FINEST_CELLS, 0), zero + _FINEST_CELLS)):
        # Full cells side by side are a lattice too, but ours and not the data's.
        typical = np.quantile(widths[part], 0.5, weights=counts[part], method="inverted_cdf")
        if step := detect_step(centroids[part], counts[part], finest=1.5 * typical):
            return step
    return 0.0
