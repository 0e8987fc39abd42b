"""Means under a chain: moments, and the mean of another chain's log-density."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from laese.numerics.arrays import Array
from laese.numerics.links import GapLink, Link, plain_link
from laese.numerics.piecewise import Piecewise
from laese.numerics.quadrature import NODES, Grid, RunningIntegral
from laese.numerics.tabulated import Column, TabulatedChain
from laese.numerics.tails import Tailed


def mean_and_std(grid: Grid, masses: Array) -> tuple[float, float]:
    """Of the law with these masses at the nodes, without loss far from zero or at any scale.

    A moment that rests on the last 1e-25 of a tail counts as divergent.
    """
    panel_masses = masses.sum(axis=1)
    origin = grid.edges[np.searchsorted(np.cumsum(panel_masses), 0.5)]
    x = (grid.edges[:-1, None] - origin) + grid.offsets
    low, high = np.cumsum(panel_masses) < 1e-25, np.cumsum(panel_masses[::-1])[::-1] < 1e-25
    pulls = (masses * np.abs(x)).sum(axis=1)
    falls, rises = (bool(pulls[far].sum() > 1e-2 * pulls.sum()) for far in (low, high))
    if falls or rises:
        return (np.inf if rises else 0.0) - (np.inf if falls else 0.0), np.inf
    mean = np.vdot(masses, x) / masses.sum()
    deviations = np.sqrt(masses) * (x - mean)
    largest = np.abs(deviations).max()
    squares = ((deviations / largest) ** 2).sum(axis=1)
    diverges = squares[low | high].sum() > 1e-2 * squares.sum()
    return float(origin + mean), np.inf if diverges else float(largest * np.sqrt(squares.sum()))


def correlations(chain: TabulatedChain) -> Array:
    """The (d, d) correlations, by carrying the earlier columns' conditional means forward."""
    matrix = np.eye(len(chain.columns))
    carried = np.empty((chain.columns[0].grid.panels, NODES, 0))
    for i, column in enumerate(chain.columns):
        grid, masses = column.grid, column.masses
        mean, std = mean_and_std(grid, masses)
        score = np.zeros_like(masses)
        if np.isfinite(std):
            score = ((grid.edges[:-1, None] - mean) + grid.offsets) / std
            score -= np.vdot(masses, score)
        matrix[i, :i] = matrix[:i, i] = np.tensordot(masses * score, carried, axes=2)
        if i < len(chain.links):
            score[column.panel_masses == 0] = 0
            link, carried = chain.links[i], np.dstack([carried, score])
            if isinstance(link, GapLink):
                carried = link.average(
                    grid, column.arriving, carried, -1, chain.columns[i + 1].grid
                )
            else:
                carried = link.average(grid, column.arriving, carried, -1)
    return matrix


def mean_log_weight(
    chain: TabulatedChain, factors: Sequence[Tailed], links: Sequence[Link]
) -> float:
    """The mean under `chain` of the logarithm of these factors and links, with their tails."""
    if factors is not chain.factors:
        edges = []
        for column, factor, link in zip(chain.columns, factors, [None, *links], strict=True):
            cuts = [column.grid.edges, factor.edges()]
            cuts += [link.levels.edges] if isinstance(link, GapLink) else []
            edges.append(np.concatenate(cuts).clip(cuts[0][0], cuts[0][-1]))
        chain = TabulatedChain(edges, chain.factors, chain.links)
    total = sum(
        np.vdot(column.masses, factor.on(column.grid))
        for column, factor in zip(chain.columns, factors, strict=True)
    )
    for (lower, upper), own, link in zip(pairwise(chain.columns), chain.links, links, strict=True):
        if isinstance(link, GapLink) and isinstance(own, GapLink):
            means = own.average_log_kernel(lower.grid, lower.arriving, upper.grid, link)
            total += np.vdot(upper.masses, means)
        elif isinstance(link, GapLink):
            total += np.vdot(upper.masses, _log_kernel_under_order(lower, link))
    return float(total)


def _log_kernel_under_order(lower: Column, link: GapLink) -> Array:
    """As `average_log_kernel`, by blocks: a steep law has many panels, but few that matter."""
    edges, means = lower.grid.edges, []
    order = plain_link(
        link.ruler, Piecewise(link.ruler.gap(edges[0], edges[[0, -1]]), np.zeros((1, 1)))
    )
    so_far = RunningIntegral(lower.grid.widths, lower.arriving).log_at_edges
    for start in range(0, lower.grid.panels, 32):
        first, stop = so_far[1 : start + 1].searchsorted(so_far[start] - 36), start + 32
        source, target = Grid(edges[first : stop + 1]), Grid(edges[start : stop + 1])
        means.append(order.average_log_kernel(source, lower.arriving[first:stop], target, link))
    return np.vstack(means)
