"""Weights that make a sketch of two columns stand for all their rows.

A hash picks a pair however often it occurs, so it may miss a pile or inflate one. The columns'
own tables have every row, and the weights are made to agree with them.
"""

from dataclasses import dataclass

import numpy as np

from laese.fitting.cells import ColumnTable, Pairs
from laese.fitting.sketches import Quota, Sketch
from laese.laws.arguments import TIE
from laese.numerics.arrays import Array, Indices

_MANY_COLUMNS = 10
_PILE_SHARE = 0.01
_SURE = 5  # standard errors
_MOST_PILES = 8  # among more, sizes would match by chance
_BINS = 64
_SWEEPS = 8


def pair_quota(d: int) -> Quota:
    """What is kept of each two neighbours among d columns."""
    size = 2**15 if d <= _MANY_COLUMNS else 2**13
    return Quota(size, smallest=size // 8, largest=size // 32)


def pairs(sketch: Sketch, below: ColumnTable, above: ColumnTable) -> Pairs:
    """The pairs in a sketch of these two columns."""
    (lower, upper), counts = (
        (sketch.points, sketch.counts) if sketch.exact else _weighted(sketch, below, above)
    )
    extent = np.ptp(upper) if upper.size else 0.0
    # Arithmetic parts a tie as often as it swaps one. Far from zero, a gap that small may be real.
    tied = upper - lower <= TIE * np.minimum(np.abs(upper), 1000 * extent)
    return Pairs(np.where(tied, upper, lower), upper, counts, sketch.exact)


@dataclass(frozen=True, eq=False)
class _Margin:
    """A column, the cell of each sampled row, and the count `left` to those rows in each cell."""

    column: ColumnTable
    cells: Indices
    left: Array

    def piles(self, weights: Array) -> tuple[Indices, Array, Array]:
        """The cells that hold surely more than the sample says, the excess, and its noise."""
        unit = weights @ weights / weights.sum()
        sampled = np.bincount(self.cells, weights, minlength=self.left.size)
        excess = self.left - sampled
        (cells,) = np.nonzero(excess > _SURE * np.sqrt(unit * np.maximum(self.left, unit)))
        return cells, excess[cells], np.sqrt(unit * (sampled[cells] + unit))

    def values(self, cells: Indices) -> tuple[Array, Array]:
        """Where piles in these cells lie, and how far off that may be."""
        table, least, greatest = self.column.table, self.column.least, self.column.greatest
        values = np.r_[least.value, table.points[0, 1:-1], greatest.value][cells]
        return values, table.widths(values)


def _weighted(sketch: Sketch, *columns: ColumnTable) -> tuple[Array, Array]:
    points, counts, known = sketch.points, sketch.counts.copy(), sketch.extreme
    tables = [column.table for column in columns]
    places = [table.places(values) for table, values in zip(tables, points, strict=True)]

    # A pile stands for itself alone: inflated, it could hold more rows than its columns do.
    weights = counts * sketch.inflation
    room = np.minimum(tables[0].counts[places[0]], tables[1].counts[places[1]])
    rest = tables[0].counts.sum() - counts[known].sum()
    known |= (weights > room + _SURE**2 * np.median(weights)) | (counts > _PILE_SHARE * rest)
    weights, margins = weights[~known], []
    for column, cells in zip(columns, places, strict=True):
        taken = np.bincount(cells, known * counts, minlength=column.table.counts.size)
        margins.append(_Margin(column, cells[~known], column.table.counts - taken))

    restored = np.reshape([*iter(lambda: _take_pile(weights, *margins), None)], (-1, 3)).T
    weights = counts[~known] = _raked(margins, weights)
    # With this factor the sampled rows add up to Kish's effective sample size.
    factor = weights.sum() / (weights @ weights)
    return np.hstack([points, restored[:2]]), factor * np.r_[counts, restored[2]]


def _take_pile(weights: Array, below: _Margin, above: _Margin) -> tuple[float, ...] | None:
    """The values and count of a pair that the sample missed, taken out of what is `left`.

    It shows as an excess in each column. Two belong together if no others are of their size, or
    else if one has no other partner that keeps the order.
    """
    low, low_sizes, low_noise = below.piles(weights)
    high, high_sizes, high_noise = above.piles(weights)
    if max(low.size, high.size) > _MOST_PILES:
        return None
    (lower, lower_blur), (upper, upper_blur) = below.values(low), above.values(high)
    gaps, blur = upper - lower[:, None], upper_blur + lower_blur[:, None]
    noise = np.hypot(high_noise, low_noise[:, None])
    ordered = gaps >= -blur
    alike = ordered & (np.abs(high_sizes - low_sizes[:, None]) < _SURE * noise)
    matched = alike & (alike.sum(axis=0) == 1) & (alike.sum(axis=1)[:, None] == 1)
    forced = ordered & ((ordered.sum(axis=0) == 1) | (ordered.sum(axis=1)[:, None] == 1))
    for i, j in np.argwhere(matched if matched.any() else forced):
        size = min(low_sizes[i], high_sizes[j])
        below.left[low[i]] -= size
        above.left[high[j]] -= size
        return upper[j] if gaps[i, j] < blur[i, j] else lower[i], upper[j], size
    return None


def _raked(margins: list[_Margin], weights: Array) -> Array:
    """The weights, scaled in turn to each column's counts in bins of equally many sampled rows."""
    targets = []
    for margin in margins:
        starts = np.unique(np.sort(margin.cells)[:: weights.size // _BINS + 1])
        bins = np.bincount(starts[1:], minlength=margin.left.size).cumsum()
        targets.append((bins[margin.cells], np.bincount(bins, margin.left)))
    for bins, wanted in targets * _SWEEPS:
        weights = weights * (wanted / np.bincount(bins, weights)).take(bins)
    return weights
