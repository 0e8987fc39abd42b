"""The terms of a linked pair's log-density, and the quadrature on which they are fitted.

It is l_1(x) + l_2(y) + h(s) + the sum of c_jk a_j(y) b_k(s), for the gap s. The first three are
series like any column's. The last lets the gap's law change with the level.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from laese.fitting.cells import Tally
from laese.fitting.crossings import with_crossings
from laese.fitting.extent import NARROW, Extent, extent_of
from laese.fitting.gaps import Gaps
from laese.fitting.series import Series
from laese.numerics.arrays import Array
from laese.numerics.evidence import Priors
from laese.numerics.links import GapLink, Ruler, gap_rule
from laese.numerics.newton import Optimum
from laese.numerics.piecewise import Piecewise
from laese.numerics.points import PointsLikelihood
from laese.numerics.product import blocks_of
from laese.numerics.quadrature import Grid, gauss_rule, log_sum
from laese.numerics.smoothness import Menu
from laese.numerics.splines import greville_points


@dataclass(frozen=True, eq=False)
class LinkedFit:
    log_factors: list[Piecewise]
    link: GapLink
    psi: float
    converged: bool
    steps: int

    @property
    def links(self) -> list[GapLink]:
        return [self.link]

    def log_density(self, lower: Array, upper: Array, gaps: Array) -> Array:
        first, second = self.log_factors
        return first(lower) + second(upper) + self.link.log_kernel(upper, gaps) - self.psi


@dataclass(frozen=True, eq=False)
class Terms:
    """`levels` and `changes` hold the spline coefficients of the a_j and of the b_k."""

    ruler: Ruler
    lower: Series
    upper: Series
    gap: Series
    levels: Array
    changes: Array

    @classmethod
    def of(
        cls,
        ruler: Ruler,
        gaps: Gaps,
        tallies: Sequence[Tally],
        bounds: tuple[float, float],
        shared: Array,
    ) -> Self:
        n = gaps.tally.counts.sum()
        detail = 0.65 * (min(n, 30_000) / tallies[0].counts.sum()) ** 0.2

        def series_of(extent: Extent, step: float, **placing: Array) -> Series:
            # Between closer knots, a fit could pile up on the few points that stand for a cell.
            return Series.over(extent, step, detail=detail, least_step=0.8 * step, **placing)

        # Terms may be large and cancel, so one can outgrow another's tail far from the data. The
        # tables cover all such places, for the likelihood to see them.
        extents = [extent_of(tally, bounds) for tally in tallies]
        ends = np.sort(np.ravel([(e.low.edge, e.high.edge, *e.seen) for e in extents]))[[0, -1]]
        extents = with_crossings(ruler, extents[0], extents[1], gaps.extent)
        lower = series_of(extents[0], tallies[0].resolution, shared=shared, covered=ends)
        shared = np.union1d(shared, lower.edges)
        upper = series_of(extents[1], tallies[1].resolution, shared=shared, covered=ends)
        widest = ruler.gap(ends[[0]], ends)
        # Knots must not close in on a pile that is to be smoothed over.
        blur = NARROW * extents[2].bulk.spread * gaps.has_small_piles
        gap = series_of(extents[2], max(gaps.tally.resolution, blur), covered=widest)
        more = int(2 * np.clip(np.log10(n) - 2.6, 0, 2))
        levels, changes = _waves(upper, 4 + more), _waves(gap, 6 + more)
        return cls(ruler, lower, upper, gap, levels, changes)

    @property
    def own(self) -> tuple[Series, Series, Series]:
        return self.lower, self.upper, self.gap

    @cached_property
    def menus(self) -> list[Menu]:
        own = [replace(series.menu, kind=None) for series in self.own]
        return [*own, _change_menu(self.levels.shape[1], self.changes.shape[1])]

    @cached_property
    def blocks(self) -> list[slice]:
        return blocks_of([len(menu.opening) for menu in self.menus])

    def sums(self, points: Array, counts: Array) -> Array:
        """Of the features, over lower values, upper values and gaps (3, ...) with their counts."""
        points, counts = points.reshape(3, -1), counts.ravel()
        levels = (self.upper.basis @ self.levels)(points[1])
        changes = (self.gap.basis @ self.changes)(points[2])
        own = [series.sums(x, counts) for series, x in zip(self.own, points, strict=True)]
        return np.concatenate([*own, ((levels.T * counts) @ changes).ravel()])

    def tabulate(self, level_nodes: int, gap_nodes: int) -> tuple[Array, Array]:
        """The features and the offsets at the points of a rule."""
        *points, offsets = self._rule(level_nodes, gap_nodes)
        features = np.zeros((len(offsets), self.blocks[-1].stop))
        *own, products = (features[:, block] for block in self.blocks)
        for series, x, basis in zip(self.own, points, own, strict=True):
            offsets += series.evaluate(x, basis)
        levels, changes = own[1] @ self.levels, own[2] @ self.changes
        for level, block in zip(levels.T, np.split(products, levels.shape[1], axis=1), strict=True):
            np.multiply(level[:, None], changes, out=block)
        return features, offsets

    def log_mass(self, fit: LinkedFit, level_nodes: int, gap_nodes: int) -> float:
        *points, log_weights = self._rule(level_nodes, gap_nodes)
        return float(log_sum(log_weights + fit.log_density(*points)))

    def fitted(self, optimum: Optimum[PointsLikelihood]) -> LinkedFit:
        lower, upper, gap, products = (optimum.expansion.theta[block] for block in self.blocks)
        changes = self.gap.basis @ (self.changes @ products.reshape(self.levels.shape[1], -1).T)
        link = GapLink(
            self.ruler, self.gap.log_factor(gap), self.upper.basis @ self.levels, changes
        )
        log_factors = [self.lower.log_factor(lower), self.upper.log_factor(upper)]
        return LinkedFit(log_factors, link, optimum.expansion.psi, optimum.converged, optimum.steps)

    def _sharp_gaps(self, with_peaks: bool) -> Array:
        """Piles and peaks of the gap's law, which carry each knot across unblurred."""
        bulk, (starts, stops, shares) = self.gap.extent.bulk, self.gap.extent.piles.T
        gaps = bulk.at(np.linspace(0, bulk.n, 41))
        crowded = (np.diff(gaps) < 0.003 * gaps[1:]) & with_peaks
        peaks = np.flatnonzero(np.diff(crowded, prepend=False, append=False)).reshape(-1, 2)
        return np.append((starts + stops)[(starts > 0) & (shares > 0)] / 2, gaps[peaks.sum(1) // 2])

    def _rule(self, level_nodes: int, gap_nodes: int) -> Array:
        """The lower values, upper values, gaps and log-weights of the points of a rule, (4, m).

        It takes Gauss nodes in the upper column, and the link's rule below each. Those nodes cannot
        see where a pile of the lower column meets the gap's features, so such a pile gets nodes of
        its own, and the link's rule above each.
        """
        # A peak doubles the points, and most fits hold without, so the coarsest rule leaves it out.
        parts, sharp = [], self._sharp_gaps(with_peaks=gap_nodes > 2)
        for side, outer, inner in ((-1, self.upper, self.lower), (1, self.lower, self.upper)):
            piles, gaps = (series.extent.piles[:, :2].ravel() for series in (inner, self.gap))
            corners = self.ruler.moved(piles[:, None], -side * gaps).ravel()
            carried = self.ruler.moved(inner.edges[:, None], -side * sharp).ravel()
            cuts = np.concatenate(
                [outer.edges, inner.edges, carried, corners[outer.extent.in_pile(corners)]]
            )
            grid = Grid(np.unique(cuts.clip(*outer.edges[[0, -1]])))
            nodes, weights = gauss_rule(level_nodes)
            own = (grid.edges[:-1, None] + np.outer(grid.widths, nodes)).ravel()
            used = outer.extent.in_pile(own) | (side < 0)
            own, weights = own[used], np.outer(grid.widths, weights).ravel()[used]
            rule = gap_rule(self.ruler, own, side, inner.edges, self.gap.edges, gap_nodes)
            pair = [own[rule.owner].repeat(gap_nodes), rule.neighbours.ravel()][::side]
            log_weights = np.log(rule.weights) + np.log(weights)[rule.owner, None]
            points = np.array([*pair, rule.gaps.ravel(), log_weights.ravel()])
            parts.append(points if side > 0 else points[:, ~inner.extent.in_pile(points[0])])
        return np.hstack(parts)


def _waves(series: Series, count: int) -> Array:
    """Spline coefficients of cosines in the arcsine of the rank, which level off in the tails."""
    bulk = series.extent.bulk
    ranks = np.interp(greville_points(series.knots), bulk.values, bulk.ranks / bulk.n, 0, 1)
    phases = np.arccos(1 - 2 * ranks)
    waves = np.cos(phases[:, None] * np.arange(1, min(count, len(phases) - 2) + 1))
    return np.pad(waves, ((0, len(series.extent.piles)), (0, 0)))


@cache
def _change_menu(levels: int, changes: int) -> Menu:
    j, k = np.ogrid[1 : levels + 1, 1 : changes + 1]
    decays = [(j**-p * k**-q).ravel() for p in (0.5, 1.5, 3.0) for q in (0.5, 1.5, 3.0)]
    scales = np.array([size * decay for size in (0.03, 0.15, 0.4, 1, 2.5, 7) for decay in decays])
    priors = Priors(
        np.eye(j.size * k.size)[None], np.zeros(len(scales), np.intp), scales, np.zeros(len(scales))
    )
    return Menu([priors], np.diag(decays[4] ** 2))
