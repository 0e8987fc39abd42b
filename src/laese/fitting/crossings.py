"""Where the piles of a linked pair cross.

A pile in the lower column, in the upper or in their gap is a line in the plane. Where two lines
cross, their heights multiply. That would be a pile in the third quantity, which the data need not
have: paid = 0 and loss - paid = 500 are both common, but loss = 500 is not.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from laese.fitting.extent import NARROW, Extent
from laese.fitting.gaps import Gaps, Spread
from laese.numerics.arrays import Array, Mask
from laese.numerics.links import Ruler

MOST_CROSSINGS = 16
_SLIGHT = 1e-3  # of the rows


def with_crossings(ruler: Ruler, lower: Extent, upper: Extent, gap: Extent) -> list[Extent]:
    """The three extents, each with an empty pile wherever the other two's cross."""
    x, y, s = (extent.piles[:, :2] for extent in (lower, upper, gap))
    shares = [extent.piles[:, 2] for extent in (lower, upper, gap)]
    # A crossing would hold about the product of its lines' shares, over the share off all lines.
    rest = max(1 - sum(map(np.sum, shares)), 0.01)
    x_shares, y_shares, s_shares = (part / np.sqrt(rest) for part in shares)
    return [
        _with_cells(lower, ruler.moved(y[:, None], -s[:, ::-1]), np.outer(y_shares, s_shares)),
        _with_cells(upper, ruler.moved(x[:, None], s), np.outer(x_shares, s_shares)),
        _with_cells(gap, ruler.gap(x[:, None, ::-1], y), np.outer(x_shares, y_shares)),
    ]


def _with_cells(extent: Extent, cells: Array, sizes: Array) -> Extent:
    """`cells` has a (start, stop) for each crossing, and `sizes` the share that it would hold."""
    piles, cells, sizes = extent.piles, cells.reshape(-1, 2), sizes.ravel()
    needed = (sizes > _SLIGHT) & _are_narrow(extent, cells)
    for start, stop in cells[needed][np.argsort(-sizes[needed], stable=True)[:MOST_CROSSINGS]]:
        start, stop = max(start, extent.low.edge), min(stop, extent.high.edge)
        is_free = not ((piles[:, 0] < stop) & (start < piles[:, 1])).any()
        if is_free and start < stop:
            piles = np.vstack([piles, [start, stop, 0]])
    return replace(extent, piles=piles)


def _are_narrow(extent: Extent, cells: Array) -> Mask:
    return cells[:, 1] - cells[:, 0] < NARROW * extent.bulk.spread


def settled(rows: Spread, gaps: Gaps, ruler: Ruler, extents: Sequence[Extent]) -> Array:
    """The lower values, upper values and gaps, (3, points, rows), central in any narrow pile.

    A series is level across a pile's cell. If its rows lay to one side, the other two series could
    tilt the cell towards them, with vast terms that cancel everywhere else.
    """
    points = np.array([rows.lower, rows.upper, np.maximum(ruler.gap(rows.lower, rows.upper), 0)])
    extents = [replace(e, piles=e.piles[_are_narrow(e, e.piles)]) for e in extents]
    if not any(len(extent.piles) for extent in extents):
        return points
    if not rows.mean_gap:  # rounding does not blur a pile of gaps
        points[2] = np.where(extents[2].in_pile(gaps.of_pairs), gaps.of_pairs, points[2])
    cells = np.array([e.cells(x.ravel(), 0) for e, x in zip(extents, points, strict=True)])
    x, y, s = cells.mean(axis=1)
    free_x, free_y, free_s = cells[:, 0] == cells[:, 1]
    x = np.where(free_x & ~free_y & ~free_s, ruler.moved(y, -s), x)
    y = np.where(free_y & ~free_s, ruler.moved(x, s), y)
    s = np.where(free_s, np.maximum(ruler.gap(x, y), 0), s)
    return np.reshape([x, y, s], points.shape)
