"""Counts of rows on cells that coarsen as the rows come in.

A table depends only on the multiset of its rows: not on their order, on how they were split
into chunks, or on whether a repeat came as a count. Cells and counts agree exactly, and
centroids to rounding error.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from laese.fitting.grids import BitGrid, Budget
from laese.fitting.slots import Slots, fingerprints
from laese.numerics.arrays import Array, Indices

BLOCK = 1 << 17  # rows at a time, so that the temporaries stay in the cache
_PILOT_ROWS = 1 << 16
_MAX_LOST = 1 << 17

# Once glibc has freed one large array it reuses the memory of smaller ones. Until then it hands
# each block's temporaries back to the system, and faulting them in again doubles the time.
np.empty(1 << 21)

Block = tuple[Array, Array]  # contiguous rows (k, b), and their counts (b,)


@dataclass(frozen=True)
class Plan:
    """Keep up to `exact` distinct rows; past that, cells within one budget a column."""

    exact: int
    budgets: tuple[Budget, ...]


@dataclass(frozen=True, eq=False)
class Table:
    """`points` (k, m) with their `counts` (m,), in a canonical order: increasing if k = 1.

    While there are no `grids` the points are the distinct rows. After that they are the centroids
    of the occupied cells.

    >>> plan = Plan(exact=100, budgets=(Budget(64, 16),))
    >>> table = tabulate([np.array([2.0, 1.0])], None, plan) + tabulate([np.ones(3)], None, plan)
    >>> table.points, table.counts
    (array([[1., 2.]]), array([4., 1.]))
    """

    plan: Plan
    points: Array
    counts: Array
    grids: tuple[BitGrid, ...] = ()

    @property
    def exact(self) -> bool:
        """Whether the points are the rows themselves."""
        return not self.grids

    def places(self, values: Array) -> Indices:
        """For a table of one column, the entry that holds each of these values of its rows."""
        known, order = self.points[0], values.argsort()  # a search in order is much the faster
        for grid in self.grids:
            known, values = grid.split(known)[0], grid.split(values)[0]
        places = np.empty_like(order)
        places[order] = known.searchsorted(values[order])
        return places

    def widths(self, values: Array) -> Array:
        """For a table of one column, the width of the cell of each value: 0 if it is exact."""
        return self.grids[0].widths(values) if self.grids else np.zeros_like(values)

    def __add__(self, other: "Table") -> "Table":
        return _pool([self, other])


def tabulate(
    columns: Sequence[Array],
    counts: Array | None,
    plan: Plan,
    watch: Callable[[Block], Block] = lambda block: block,
    onto: Table | None = None,
) -> Table:
    """The table of k `columns` (n,) of float64, with positive `counts` (n,) or None for ones.

    Values may be infinite, but not NaN. Time is linear in n, and memory does not grow with it.
    Each block of rows passes through `watch` while it is in the cache. The result also holds the
    rows of `onto`.
    """
    n = columns[0].size
    if n <= 2 * _PILOT_ROWS:
        table = _sorted(*watch(_block(columns, counts, slice(None))), plan)
        return onto + table if onto else table

    def pilot() -> Table:  # spread over the whole input, because files come sorted
        return _sorted(*_block(columns, None, slice(0, n, n // _PILOT_ROWS + 1)), plan)

    # Cells chosen for some of the rows are no coarser than those for all, so no detail is lost by
    # summing into them.
    guide = onto if onto and not onto.exact else pilot()
    slots = Slots(guide.points, guide.counts, guide.grids)
    parts = [onto] if onto else []
    lost_rows = 0
    for points, weights in map(watch, blocks(columns, counts)):
        if lost_rows > _MAX_LOST:
            parts = [_pool([*parts, Table(plan, *slots.contents(), guide.grids)])]
            guide, lost_rows = parts[0] + pilot(), 0
            slots = Slots(guide.points, guide.counts, guide.grids)
        lost = slots.add(points, None if counts is None else weights)
        parts.append(Table(plan, points.take(lost, axis=1), weights[lost], guide.grids))
        lost_rows += lost.size
    return _pool([*parts, Table(plan, *slots.contents(), guide.grids)])


def blocks(
    columns: Sequence[Array], counts: Array | None, *, scattered: bool = False
) -> Iterator[Block]:
    """Copies of the columns, a block of rows at a time: in order, or else `scattered`."""
    firsts = list(range(0, columns[0].size, BLOCK))
    if scattered:
        firsts.sort(key=lambda first: f"{first:064b}"[::-1])
    for first in firsts:
        yield _block(columns, counts, slice(first, first + BLOCK))


def distinct(points: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct points (k, m) and their total counts: by value if k = 1, else by fingerprint."""
    points, (totals,) = _summed(points, [counts])
    return points, totals


def _block(columns: Sequence[Array], counts: Array | None, rows: slice) -> Block:
    points = np.empty((len(columns), columns[0][rows].size))
    for column, out in zip(columns, points, strict=True):
        np.add(column[rows], 0.0, out=out)  # adding zero gives -0.0 the bits of 0.0
    return points, np.broadcast_to(1.0, points.shape[1]) if counts is None else counts[rows]


def _sorted(points: Array, counts: Array, plan: Plan) -> Table:
    if len(points) == 1 and (counts == 1).all():
        points.sort()  # three times as fast as finding the order that the counts would need
    return _pool([Table(plan, points, counts)])


def _summed(points: Array, terms: list[Array]) -> tuple[Array, list[Array]]:
    """The distinct points, and the sum of each of the `terms` (m,) at each."""
    keys = points[0] if len(points) == 1 else fingerprints(points)
    if descents := np.count_nonzero(keys[:-1] > keys[1:]):
        # The stable sort merges runs that are in order, and is the slower on anything else.
        order = keys.argsort(stable=bool(descents < keys.size // 16))
        points, terms = points.take(order, axis=1), [term[order] for term in terms]
    is_new = np.ones(keys.size, dtype=bool)
    is_new[1:] = (points[:, 1:] != points[:, :-1]).any(axis=0)
    if is_new.all():
        return points, terms
    (starts,) = is_new.nonzero()
    return points.take(starts, axis=1), [np.add.reduceat(term, starts) for term in terms]


def _pool(parts: Sequence[Table]) -> Table:
    """One table from several, whose points may come in any order and share cells."""
    plan = parts[0].plan
    points = np.hstack([part.points for part in parts])
    counts = np.concatenate([part.counts for part in parts])
    if all(part.exact for part in parts):
        points, counts = distinct(points, counts)
        if counts.size <= plan.exact:
            return Table(plan, points, counts)

    grids = tuple(map(BitGrid.fitted, points, plan.budgets))
    for part in parts:
        grids = grids if part.exact else tuple(map(BitGrid.join, grids, part.grids))
    edges, offsets = zip(*map(BitGrid.split, grids, points), strict=True)
    cells, (counts, *sums) = _summed(np.array(edges), [counts, *(o * counts for o in offsets)])
    centroids = [*map(BitGrid.shifted, grids, cells, np.divide(sums, counts))]
    return Table(plan, np.array(centroids), counts, grids)
