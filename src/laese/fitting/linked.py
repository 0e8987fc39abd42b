"""The smooth fit of two columns that move together.

The log-density is l_1(x) + l_2(y) + h(s) + the sum of c_jk a_j(y) b_k(s), for the gap s. The first
three are series like any column's. The last lets the gap's law change with the level.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from laese.fitting.cells import Pairs, Tally
from laese.fitting.extent import Extent, extent_of
from laese.fitting.gaps import Spread, choose_ruler, gap_tally, spread_over_cells
from laese.fitting.series import Series
from laese.numerics.arrays import Array
from laese.numerics.evidence import Priors
from laese.numerics.links import GapLink, GapRule, Ruler, gap_rule
from laese.numerics.newton import Optimum, maximise
from laese.numerics.piecewise import Piecewise
from laese.numerics.points import PointsLikelihood
from laese.numerics.product import blocks_of
from laese.numerics.quadrature import Grid, gauss_rule, log_sum
from laese.numerics.smoothness import Menu, fit_smooth
from laese.numerics.splines import greville_points

# Gauss nodes along the level and along the gap. A fit must also hold on the next finer rule.
RULES = ((3, 2), (4, 3), (8, 5), (16, 8))


class TooThin(ValueError):
    """The rows lie on a curve, or so near one that no density describes them."""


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


def fit_linked(
    pairs: Pairs, tallies: Sequence[Tally], bounds: tuple[float, float], shared: Array
) -> LinkedFit:
    """Fit two neighbouring columns. Their knots are taken from `shared` where one is near."""
    rows = spread_over_cells(pairs, tallies, bounds)
    ruler = choose_ruler(rows)
    gaps = gap_tally(pairs, rows, ruler, max(tally.resolution for tally in tallies))
    terms = _Terms.of(ruler, gaps, tallies, bounds, shared)
    sums, n = terms.sums(rows), float(pairs.counts.sum())
    # To start with, the upper column and the gap are taken as independent.
    theta = np.zeros(len(sums))
    for series, block in zip((terms.upper, terms.gap), terms.blocks[1:3], strict=True):
        theta[block] = series.histogram(sums[block])
    # Spreading rows evenly over their cells blurs a narrow gap, and EM steps undo that where it
    # matters. They are few unless the rows are many, since they also sharpen the noise.
    blur = 0 if rows.mean_gap else (gaps.resolution / terms.gap.extent.bulk.spread) ** 2
    sharpenings = min(1 + int(n / 20_000), 5) if blur > n**-0.5 else 0
    for nodes, finer in pairwise(RULES):
        posterior = fit_smooth(
            PointsLikelihood(theta, sums, n, *terms.tabulate(*nodes)),
            terms.menus,
            n,
            sweeps=2 if n < 2000 else 4,
        )
        optimum, fit = posterior.optimum, terms.fitted(posterior.optimum)
        for _ in range(sharpenings):
            tilted = rows.following(fit.log_density(rows.lower, rows.upper, rows.gaps(ruler)))
            start = replace(optimum.expansion.at(optimum.expansion.theta), sums=terms.sums(tilted))
            last = maximise(start, posterior.prior, tolerance=0.1 + 1e-6 * n)
            optimum = replace(last, steps=optimum.steps + last.steps)
            fit = terms.fitted(optimum)
        error = abs(terms.log_mass(fit, *finer))
        if error < 1e-3 + 2 / n:
            return fit
    if error > 0.1:
        raise TooThin
    return fit


@dataclass(frozen=True, eq=False)
class _Terms:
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
        gaps: Tally,
        tallies: Sequence[Tally],
        bounds: tuple[float, float],
        shared: Array,
    ) -> Self:
        if len(gaps.values) < 2:
            raise TooThin
        n = gaps.counts.sum()
        detail = 0.65 * (min(n, 30_000) / tallies[0].counts.sum()) ** 0.2

        def series_of(extent: Extent, step: float, **placing: Array) -> Series:
            # Between closer knots, a fit could pile up on the few points that stand for a cell.
            return Series.over(extent, step, detail=detail, least_step=0.8 * step, **placing)

        # Terms may be large and cancel, so one can outgrow another's tail far from the data. The
        # tables cover all such places, for the likelihood to see them.
        extents = [extent_of(tally, bounds) for tally in tallies]
        ends = np.sort(np.ravel([(e.low.edge, e.high.edge, *e.seen) for e in extents]))[[0, -1]]
        lower = series_of(extents[0], tallies[0].resolution, shared=shared, covered=ends)
        shared = np.union1d(shared, lower.edges)
        upper = series_of(extents[1], tallies[1].resolution, shared=shared, covered=ends)
        widest = ruler.gap(ends[[0]], ends)
        gap = series_of(extent_of(gaps, (0, np.inf)), gaps.resolution, covered=widest)
        more = int(2 * np.clip(np.log10(n) - 2.6, 0, 2))
        levels, changes = _waves(upper, 4 + more), _waves(gap, 6 + more)
        return cls(ruler, lower, upper, gap, levels, changes)

    @cached_property
    def menus(self) -> list[Menu]:
        own = [replace(series.menu, kind=None) for series in (self.lower, self.upper, self.gap)]
        return [*own, _change_menu(self.levels.shape[1], self.changes.shape[1])]

    @cached_property
    def blocks(self) -> list[slice]:
        return blocks_of([len(menu.opening) for menu in self.menus])

    def sums(self, rows: Spread) -> Array:
        upper, gaps, counts = rows.upper.ravel(), rows.gaps(self.ruler).ravel(), rows.counts.ravel()
        levels, changes = (
            (self.upper.basis @ self.levels)(upper),
            (self.gap.basis @ self.changes)(gaps),
        )
        own = (self.lower, rows.lower.ravel()), (self.upper, upper), (self.gap, gaps)
        products = (levels.T * counts) @ changes
        return np.concatenate([*(series.sums(x, counts) for series, x in own), products.ravel()])

    def tabulate(self, level_nodes: int, gap_nodes: int) -> tuple[Array, Array]:
        """The features and the offsets at the points of a rule."""
        upper, rule, log_weights = self._rule(level_nodes, gap_nodes)
        points = rule.neighbours.ravel(), upper[rule.owner].repeat(gap_nodes), rule.gaps.ravel()
        offsets = log_weights.flatten()
        features = np.zeros((len(offsets), self.blocks[-1].stop))
        *own, products = (features[:, block] for block in self.blocks)
        for series, x, basis in zip((self.lower, self.upper, self.gap), points, own, strict=True):
            offsets += series.evaluate(x, basis)
        levels, changes = own[1] @ self.levels, own[2] @ self.changes
        for level, block in zip(levels.T, np.split(products, levels.shape[1], axis=1), strict=True):
            np.multiply(level[:, None], changes, out=block)
        return features, offsets

    def log_mass(self, fit: LinkedFit, level_nodes: int, gap_nodes: int) -> float:
        upper, rule, log_weights = self._rule(level_nodes, gap_nodes)
        log_density = fit.log_density(rule.neighbours, upper[rule.owner, None], rule.gaps)
        return float(log_sum((log_weights + log_density).ravel()))

    def fitted(self, optimum: Optimum[PointsLikelihood]) -> LinkedFit:
        lower, upper, gap, products = (optimum.expansion.theta[block] for block in self.blocks)
        changes = self.gap.basis @ (self.changes @ products.reshape(self.levels.shape[1], -1).T)
        link = GapLink(
            self.ruler, self.gap.log_factor(gap), self.upper.basis @ self.levels, changes
        )
        log_factors = [self.lower.log_factor(lower), self.upper.log_factor(upper)]
        return LinkedFit(log_factors, link, optimum.expansion.psi, optimum.converged, optimum.steps)

    def _rule(self, level_nodes: int, gap_nodes: int) -> tuple[Array, GapRule, Array]:
        """Gauss nodes for the upper column, the link's rule below each, and whole log-weights."""
        edges = self.upper.edges
        grid = Grid(np.union1d(edges, self.lower.edges.clip(edges[0], edges[-1])))
        nodes, weights = gauss_rule(level_nodes)
        upper = (grid.edges[:-1, None] + np.outer(grid.widths, nodes)).ravel()
        rule = gap_rule(self.ruler, upper, -1, self.lower.edges, self.gap.edges, gap_nodes)
        log_weights = np.log(np.outer(grid.widths, weights)).ravel()[rule.owner, None]
        return upper, rule, np.log(rule.weights) + log_weights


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
