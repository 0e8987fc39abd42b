"""Where a finished law needs panels, so that no peak or jump can hide between their nodes."""

from collections.abc import Sequence

import numpy as np

from laese.numerics.arrays import Array, Mask
from laese.numerics.links import GapLink, Link, Ruler
from laese.numerics.piecewise import span_of
from laese.numerics.quadrature import LOG_ZERO, Grid
from laese.numerics.tabulated import Column, DetailedChain, TabulatedChain
from laese.numerics.tails import Tailed


def coarse_chain(factors: Sequence[Tailed], links: Sequence[Link]) -> TabulatedChain:
    own = [factor.edges(doublings=0) for factor in factors]
    if min(map(len, own)) < 2:
        raise ValueError("This law has no mass: its tables lie outside its bounds.")
    every = np.unique(np.concatenate(own))
    cuts = [[edges, every[:: 1 + len(every) // 12]] for edges in own]
    for i, link in enumerate(links):
        if isinstance(link, GapLink):
            for j, other in ((i, i + 1), (i + 1, i)):
                layers = _layers(np.union1d(own[i], own[i + 1]), link, factors[other], j - other)
                # Inner columns have many panels already, and their messages' smoothness is checked.
                borrowed = _where_finer(own[other], own[j], 4 if 0 < j < len(links) else 0)
                cuts[j] += [layers, borrowed, _opening(factors[j], link.ruler)]
            cuts[i + 1].append(link.levels.edges)
    for attempt, allowed in enumerate([1e-8, 3e-8, 1e-7, 1e-6, 1e-6, 1e-6]):
        edges = [np.concatenate(c).clip(e[0], e[-1]) for c, e in zip(cuts, own, strict=True)]
        chain = TabulatedChain(edges, factors, links, 1e-7 if attempt else 1e-5)
        # The columns' totals disagree if a link carries a kink or a narrow peak to between two
        # nodes. The attempts mend each in turn. Each link adds its own error, as do many panels.
        most_panels = max(column.grid.panels for column in chain.columns)
        allowed = min(allowed * max(len(links) - 1, (most_panels / 100) ** 3, 1), 1e-6)
        if not chain.linked or np.ptp([column.psi for column in chain.columns]) < allowed:
            return chain
        cuts = [[column.grid.split(1 + (attempt > 1)).edges] for column in chain.columns]
        for i, link in enumerate(links):
            if isinstance(link, GapLink) and attempt:
                cuts[i].append(_carried_peaks(chain.columns[i + 1], link, -1))
                cuts[i + 1].append(_carried_peaks(chain.columns[i], link, 1))
    raise ValueError("This law has peaks that are too narrow to follow from column to column.")


def detailed_chain(coarse: TabulatedChain) -> DetailedChain:
    """Where one column's support ends, its neighbours' marginals vanish as a power."""
    halves = 0.5 ** np.arange(1, 16 if coarse.linked else 34)
    ends = []
    for column in coarse.columns:
        edges, widths, masses = column.grid.edges, column.grid.widths, column.panel_masses
        first, stop = span_of(column.log_factor[:, 0] > LOG_ZERO / 2)
        low = edges[first] + widths[first] * halves * (masses[first] > 1e-10)
        high = edges[stop] - widths[stop - 1] * halves * (masses[stop - 1] > 1e-10)
        ends.append(np.append(low, high) if coarse.links else edges)
    graded = [
        np.append(edges, ends[max(i - 1, 0) : i + 2]).clip(edges[0], edges[-1])
        for i, edges in enumerate(column.grid.edges for column in coarse.columns)
    ]
    return DetailedChain(graded, coarse.factors, coarse.links, 1e-8, coarse)


def _where_finer(edges: Array, others: Array, ratio: float) -> Array:
    """The ends of the pieces that are that many times narrower than those of the others there."""
    widths = np.diff(edges)
    around = np.diff(others)[others[1:-1].searchsorted(edges[:-1] + widths / 2)]
    narrow = ratio * widths < around
    return np.concatenate([edges[[0, -1]], edges[:-1][narrow], edges[1:][narrow]])


def _opening(factor: Tailed, ruler: Ruler) -> Array:
    """The factor's edges, and more where it is steep or the ruler bends, to save a second pass."""
    grid = Grid(factor.edges(doublings=0))
    values = factor.cut_on(grid)
    tops = values.max(axis=1) + np.log(grid.widths)
    steep = (np.ptp(values, axis=1) > 4) & (tops > tops.max() - 15)
    cuts = [grid.split(1 + steep).edges]
    if ruler.bend:
        marks = ruler.moved(np.array(ruler.centre), np.arange(-12.0, 13, 1.5))
        spans = ruler.gap(grid.edges[:-1], grid.edges[1:])
        cuts.append(marks[spans[grid.edges[1:-1].searchsorted(marks)] > 2.5])
    return np.concatenate(cuts)


def _layers(edges: Array, link: GapLink, source: Tailed, side: int) -> Array:
    """Edges where a narrow gap smears a jump over a layer that could hide between the nodes."""
    steps = Tailed(link.shape, -np.inf, np.inf).jumps()
    gaps = np.union1d(link.shape.edges[np.r_[0 : len(link.shape.widths) : 3, -1]], steps)
    layers = link.ruler.moved(source.jumps()[:, None], side * gaps)
    hidden = 8 * np.abs(np.diff(layers)) < np.diff(edges)[edges[1:-1].searchsorted(layers[:, 1:])]
    hidden |= np.isin(gaps[1:], steps)  # a jump after a jump makes a kink
    return np.append(layers[:, :-1][hidden], layers[:, 1:][hidden])


def _carried_peaks(column: Column, link: GapLink, side: int) -> Array:
    """Edges that close in on the places to which each likely gap moves each peak of a column."""
    grid, steps = column.grid, np.outer([-1, 1], 4.0 ** np.arange(8)).ravel()
    peaks = _is_peak(column.log_marginal.max(axis=1)) & (column.panel_masses > 1e-9)
    around = grid.edges[:-1][peaks, None] + grid.widths[peaks, None] * steps
    gaps = link.gap_edges[_is_peak(link.shape(link.gap_edges))]
    return link.ruler.moved(around.reshape(-1, 1), side * gaps).ravel()


def _is_peak(log_values: Array) -> Mask:
    """The highest few local maxima."""
    padded = np.pad(log_values, 1, constant_values=-np.inf)
    heights = np.where((log_values > padded[:-2]) & (log_values >= padded[2:]), log_values, -np.inf)
    peaks: Mask = np.isfinite(heights) & (heights >= np.sort(heights)[-6:][0])
    return peaks
