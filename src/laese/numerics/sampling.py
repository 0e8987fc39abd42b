"""Exact draws from a chain: the last column from its marginal, then each given the next."""

from functools import cached_property

import numpy as np

from laese.numerics.arrays import Array, Indices, Mask, clipped
from laese.numerics.cumulative import Cumulative
from laese.numerics.links import GapLink
from laese.numerics.lookup import BLOCK, CHUNK, GuidedSearch, hastened
from laese.numerics.piecewise import Piecewise
from laese.numerics.quadrature import LOG_ZERO, Grid, envelope
from laese.numerics.tabulated import Column, TabulatedChain
from laese.numerics.threads import each_block, one_blas_thread

_FINENESS = 3  # very many draws repay boxes that are this much smaller each way
_MOST_ROUNDS = 5000


class Sampler:
    """The draws depend on the generator and on their number, but not on the machine's threads."""

    def __init__(self, coarse: TabulatedChain, detailed: TabulatedChain) -> None:
        self._coarse, self._detailed = coarse, detailed
        self._last = Cumulative(detailed.columns[-1].grid, detailed.columns[-1].arriving)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        rows, size = np.empty((count, len(self._coarse.columns))), CHUNK // 2
        steps = self._usual_steps if count <= CHUNK else self._steps(_FINENESS)
        seeds = rng.integers(2**63, size=count // size + 1) if count > size else [rng]

        def fill(chunk: slice) -> None:
            own = np.random.default_rng(seeds[chunk.start // size])
            x = hastened(lambda u: self._last.inverse(np.log1p(-u)), own.random(len(rows[chunk])))
            rows[chunk, -1] = x
            for i, step in reversed(list(enumerate(steps))):
                rows[chunk, i] = x = np.minimum(step.below(x, own), x)

        each_block(fill, count, size)
        return rows

    @cached_property
    def _usual_steps(self) -> "list[_GapStep | _OrderStep]":
        return self._steps(1)

    @one_blas_thread()
    def _steps(self, fineness: int) -> "list[_GapStep | _OrderStep]":
        coarse, detailed = self._coarse.columns, self._detailed.columns
        return [
            _GapStep(coarse[i], coarse[i + 1], link, fineness)
            if isinstance(link, GapLink)
            else _OrderStep(Cumulative(detailed[i].grid, detailed[i].arriving))
            for i, link in enumerate(self._coarse.links)
        ]


class _OrderStep:
    """Inverts the running integral of A_i p_i, up to the upper neighbour."""

    def __init__(self, integral: Cumulative) -> None:
        self._integral = integral

    def below(self, upper: Array, rng: np.random.Generator) -> Array:
        log_shares = hastened(self._integral.log_at, upper)
        log_shares -= rng.standard_exponential(len(upper))
        return hastened(self._integral.inverse, log_shares)


class _GapStep:
    """Draws x given y from A_i(x) p_i(x) k(x, y), by rejection under a bound on each box.

    Along the ruler, x and the gap add up to y. A box is a panel of x and a piece of the gap, for y
    in one panel. A trial is uniform in the narrower of the two, so that neither a narrow gap nor a
    narrow peak wastes trials. Where that wastes fewer, a box takes in every x of its piece. A trial
    that would pass even at the box's floor needs no density.
    """

    def __init__(self, lower: Column, upper: Column, link: GapLink, fineness: int) -> None:
        self._link, self._table = link, lower.held(lower.arriving, 1e-15)
        self._ys = _flattened(upper.held(upper.log_forward, 1e-15), fineness).split(2)
        self._gaps = _flattened(link.shape, fineness, link.gap_edges)
        xs = _flattened(self._table, fineness)
        self._marks = marks = link.ruler.position(xs.edges)

        pair, panel = self._boxes()
        cell, piece = np.divmod(pair, self._gaps.panels)
        floors, tops = np.add(
            np.take(self._weight_bounds(xs), panel, 1),
            np.array(self._kernel_bounds())[:, cell, piece],
        )
        x_spans = np.array([marks[panel], marks[panel + 1]])
        gap_spans = self._gaps.edges[[piece, piece + 1]]
        spreads = self._gaps.widths[piece]
        widths = np.minimum(np.diff(marks)[panel], spreads)
        peaks = np.full(self._ys.panels, 4 * LOG_ZERO)
        np.maximum.at(peaks, cell, tops + np.log(widths + 1e-300))
        weights = np.exp(tops - peaks[cell] + np.log(widths + 1e-300))

        firsts = np.flatnonzero(np.diff(pair, prepend=-1))
        highest = np.maximum.reduceat(tops, firsts)
        as_one = np.exp(np.minimum(highest - peaks[cell[firsts]] + np.log(spreads[firsts]), 99))
        merged = as_one < np.add.reduceat(weights, firsts)
        weights[np.isin(pair, pair[firsts[merged]])] = 0
        whole = firsts[merged]
        weights[whole], tops[whole], widths[whole] = as_one[merged], highest[merged], spreads[whole]
        floors[whole] = np.minimum.reduceat(floors, firsts)[merged]
        x_spans[:, whole] = marks[[0, -1], None]

        by_gap, kept = widths == spreads, weights > 0
        drawn, other = np.where(by_gap, [gap_spans, x_spans], [x_spans, gap_spans])
        sure = np.exp(floors - tops)
        self._rows = np.array([drawn[0], widths, *other, by_gap, sure, tops]).T[kept]
        cell, weights = cell[kept], weights[kept]
        totals = np.bincount(cell, weights, self._ys.panels)
        # The boxes of panel c share out the stretch from c to c + 1.
        ends = np.cumsum(weights / totals[cell]) + np.cumsum(totals == 0)[cell]
        self._box_of, self._cell_of = GuidedSearch(ends[:-1]), GuidedSearch(self._ys.edges[1:-1])

    def _boxes(self) -> tuple[Indices, Indices]:
        """For each box that can be met, its panel of y and piece of the gap, and its panel of x."""
        reach = self._link.ruler.position(self._ys.edges[:, None]) - self._gaps.edges
        first = self._marks[1:].searchsorted(reach[:-1, 1:], side="right").ravel()
        counts = self._marks[:-1].searchsorted(reach[1:, :-1], side="right").ravel() - first
        pair = np.repeat(np.arange(len(first)), counts)
        return pair, np.arange(len(pair)) - (np.cumsum(counts) - counts - first)[pair]

    def _weight_bounds(self, xs: Grid) -> tuple[Array, Array]:
        """A floor and a top for log A p along the ruler, on each panel."""
        (floors, tops), ruler = envelope(self._table.on(xs)), self._link.ruler
        stretches = ruler.log_stretch(xs.edges)
        least = ruler.log_stretch(np.clip(ruler.centre, xs.edges[:-1], xs.edges[1:]))
        return floors + least, tops + np.maximum(stretches[:-1], stretches[1:])

    def _kernel_bounds(self) -> tuple[Array, Array]:
        """A floor and a top for log k, for each panel of y and piece of the gap."""
        levels = self._link.levels.on(self._ys).swapaxes(1, 2)
        changes = self._link.changes.on(self._gaps).swapaxes(1, 2)
        least, most = envelope(levels)
        middle = self._link.shape.on(self._gaps) + np.tensordot((most + least) / 2, changes, (1, 1))
        sway = (most - least) / 2 @ np.abs(envelope(changes)).max(axis=0).T
        floors, tops = envelope(middle)
        return floors - sway, tops + sway

    def below(self, upper: Array, rng: np.random.Generator) -> Array:
        lower, waiting = np.empty(len(upper)), np.arange(len(upper))
        # A y that is still waiting at the end lies on the edge of its support, and keeps its trial.
        for _ in range(_MOST_ROUNDS):
            failed = []
            for block in np.split(waiting, range(BLOCK, len(waiting), BLOCK)):
                lower[block], passed = self._trial(upper.take(block), rng)
                failed.append(block.compress(~passed))
            if not len(waiting := np.concatenate(failed)):
                break
        return lower

    def _trial(self, y: Array, rng: np.random.Generator) -> tuple[Array, Mask]:
        """An x for each y, and whether it passes."""
        ruler, (key, share, bar) = self._link.ruler, rng.random((3, len(y)))
        box = self._box_of(self._cell_of(y) + key)
        start, width, least, most, by_gap, sure, top = self._rows.take(box, axis=0).T
        drawn = start + width * share
        other = ruler.position(y) - drawn
        x = ruler.point(by_gap * other + (1 - by_gap) * drawn)
        x = clipped(x, self._table.edges[0], self._table.edges[-1])
        passed = (other >= least) & (other < most)

        doubt = np.flatnonzero(passed & (bar >= sure))
        gaps = np.where(by_gap[doubt], drawn[doubt], other[doubt])
        log_weights = self._link.log_kernel(y[doubt], gaps) + self._table(x[doubt]) - top[doubt]
        passed[doubt] = bar[doubt] < np.exp(log_weights) * ruler.stretch(x[doubt])
        return x, passed


def _flattened(table: Piecewise, fineness: int, edges: Array | None = None) -> Grid:
    """The table's pieces, or these finer ones, cut so that a constant bounds it closely on each."""
    grid = Grid(table.edges if edges is None else edges)
    values = table.on(grid)
    log_masses = values.max(axis=1) + np.log(grid.widths)
    parts = np.clip(np.ptp(values, axis=1) / 0.25, 1, 12)
    return grid.split(
        (parts * np.where(log_masses > log_masses.max() - 6, fineness, 1)).astype(int)
    )
