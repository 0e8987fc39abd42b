"""Links: what joins two neighbouring columns, and how a message crosses it.

A link is a kernel k(x, y) that vanishes unless x <= y. A forward message integrates a function of x
against it, and a backward one a function of y. All are logarithms at the nodes of a grid.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from laese.numerics.arrays import Array, Indices, Mask, clipped
from laese.numerics.piecewise import Piecewise, horner, span_of
from laese.numerics.quadrature import LOG_ZERO, NODES, Grid, RunningIntegral, gauss_rule, log_sum
from laese.numerics.tails import Tailed, tail_fall
from laese.numerics.threads import each_block

# A stretch of a rule lies within both a panel and a piece of the gap, so it needs fewer nodes.
GAP_NODES = 6

_STRETCHES = 12_000  # at most, in a block of points; about half of them are empty


@dataclass(frozen=True)
class Order:
    """Plain ordering: k = 1."""

    def forward(self, grid: Grid, log_values: Array) -> Array:
        return RunningIntegral(grid.widths, log_values).log_at_nodes

    def backward(self, grid: Grid, log_values: Array) -> Array:
        return RunningIntegral(grid.widths[::-1], log_values[::-1, ::-1]).log_at_nodes[::-1, ::-1]

    def average(self, grid: Grid, log_values: Array, functions: Array, side: int) -> Array:
        """The mean of `functions`, (panels, NODES, any), over each node's neighbour on that side.

        The neighbour's density is proportional to k * exp(log_values).
        """
        ahead = slice(None, None, -side)
        log_values, functions = log_values[ahead, ahead], functions[ahead, ahead]
        log_masses = log_values + grid.log_weights[ahead]
        integral = RunningIntegral(grid.widths[ahead], log_values)
        means, so_far = np.empty(functions.shape), np.zeros(functions.shape[2])
        for first in range(0, grid.panels, 64):  # `integral.average` is quadratic in its panels
            block = slice(first, min(first + 64, grid.panels))
            before, after = integral.log_at_edges[[block.start, block.stop]]
            kept = np.exp(np.minimum(before - integral.log_at_nodes[block, :, None], 0))
            means[block] = kept * so_far + integral.average(functions[block], block, block)
            added = np.tensordot(np.exp(log_masses[block] - after), functions[block], axes=2)
            so_far = np.exp(before - after) * so_far + added
        return means[ahead, ahead]


@dataclass(frozen=True)
class Ruler:
    """An increasing map T of the line, along which a gap is measured as T(y) - T(x).

    It is linear within 1 / bend of `centre` and logarithmic beyond, so a gap can be anything from a
    difference (bend = 0) to a log-ratio.
    """

    centre: float = 0.0
    bend: float = 0.0

    def position(self, x: Array) -> Array:
        """T(x)."""
        return np.arcsinh(self.bend * (x - self.centre)) if self.bend else x

    def point(self, position: Array) -> Array:
        """The inverse of `position`."""
        if not self.bend:
            return position
        position = clipped(position, -300, 300)  # far beyond any table, yet finite
        # np.sinh costs four exponentials, and is needed only where their difference loses digits.
        rising = np.exp(position)
        twice = np.asarray(rising - 1 / rising)
        if (near := np.abs(position) < 0.01).any():
            twice[near] = 2 * np.sinh(position[near])
        return self.centre + twice * (0.5 / self.bend)

    def gap(self, lower: Array, upper: Array) -> Array:
        return self.position(upper) - self.position(lower)

    def moved(self, x: Array, gap: Array) -> Array:
        """The point that lies `gap` above x."""
        return self.point(self.position(x) + gap)

    def stretch(self, x: Array) -> Array:
        """dx / dT."""
        if not self.bend:
            return np.ones_like(x)
        return np.sqrt(1 + (self.bend * (x - self.centre)) ** 2) / self.bend

    def log_stretch(self, x: Array) -> Array:
        return np.log(self.stretch(x))


@dataclass(frozen=True)
class GapRule:
    """Quadrature over the neighbour of each of many points.

    A row is one stretch of one point's range; its nodes lie along the second axis. Rows are grouped
    by `owner`, the index of their point, and ordered by growing gap. A point may have no row.
    """

    owner: Indices
    gaps: Array
    neighbours: Array
    weights: Array


def gap_rule(
    ruler: Ruler, points: Array, side: int, edges: Array, gap_edges: Array, nodes: int = GAP_NODES
) -> GapRule:
    """A rule over neighbours above (side = 1) or below (side = -1) each point, within both `edges`.

    It breaks at every edge of either kind, so a gap may be any amount narrower than a panel.
    `gap_edges` is one row for all points, or one a point.
    """
    reach = side * ruler.gap(points[:, None], edges)
    least = np.maximum(reach.min(axis=1, keepdims=True), gap_edges[..., :1])
    most = np.minimum(reach.max(axis=1, keepdims=True), gap_edges[..., -1:])
    cuts = np.hstack([reach, np.broadcast_to(gap_edges, (len(points), gap_edges.shape[-1]))])
    cuts = clipped(np.sort(cuts, axis=1), least, most)
    widths = np.diff(cuts, axis=1)
    owner, stretch = np.nonzero(widths > 0)
    widths = widths[owner, stretch]
    unit_nodes, unit_weights = gauss_rule(nodes)
    # In memory the rows come last, so that NumPy's inner loops are long.
    gaps = cuts[owner, stretch] + widths * unit_nodes[:, None]
    neighbours = ruler.moved(points[owner], side * gaps)
    weights = widths * unit_weights[:, None] * ruler.stretch(neighbours)
    return GapRule(owner, gaps.T, neighbours.T, weights.T)


@dataclass(frozen=True, eq=False)
class GapLink:
    """log k(x, y) = shape(s) + sum over r of levels_r(y) * changes_r(s), for the gap s >= 0.

    `shape` and `changes` share their edges, and the mass beyond them is negligible. A grid must
    include the edges of `levels`.
    """

    ruler: Ruler
    shape: Piecewise
    levels: Piecewise
    changes: Piecewise

    @cached_property
    def gap_edges(self) -> Array:
        """The edges of `shape`, and more where a piece is too steep for a Gauss rule."""
        levels = self.levels(self.levels.edges)

        def log_masses(grid: Grid, size: int) -> Array:
            nodes, weights = gauss_rule(size)
            gaps = grid.edges[:-1] + grid.widths * nodes[:, None]
            values = self.shape(gaps) + np.tensordot(levels, self.changes(gaps), (1, 2))
            return log_sum((values + np.log(np.outer(weights, grid.widths))).swapaxes(1, 2))

        grid = Grid(self.shape.edges)
        for _ in range(10):
            whole, closer = log_masses(grid, GAP_NODES), log_masses(grid, GAP_NODES + 3)
            # The factors may lift a piece far above its share of the kernel.
            stakes = np.minimum(1e3 * np.exp(closer - log_sum(closer)[:, None]), 1)
            steep = (np.abs(closer - whole) * stakes).max(axis=0) > 1e-9
            if not steep.any():
                break
            grid = grid.split(1 + steep)
        return grid.edges

    def log_kernel(self, upper: Array, gaps: Array) -> Array:
        (piece, t), (level, u) = self.shape.locate(gaps), self.levels.locate(upper)
        return self._in_patches(level, u, piece, t)

    def log_between(self, lower: Array, upper: Array) -> Array:
        """log k for vectors of ordered pairs, with a power tail beyond the table of gaps."""
        gaps, edges = self.ruler.gap(lower, upper), self.shape.edges
        values = self.log_kernel(upper, gaps)
        beyond = np.flatnonzero((gaps < edges[0]) | (gaps > edges[-1]))
        values[beyond] -= tail_fall(edges, gaps[beyond])
        values[values < LOG_ZERO / 2] = -np.inf
        return values

    def cross(self, grid: Grid, log_values: Array, target: Grid, side: int, panels: Mask) -> Array:
        """`integrate`, from the nodes of a grid to those of some `panels` of another."""
        link, grid, points = self._near_zero(grid, target)
        log_function = Piecewise.through_logs(grid, log_values)
        points = points.reshape(-1, NODES)[panels].ravel()
        return link.integrate(log_function, points, side).reshape(-1, NODES)

    def integrate(self, log_function: Piecewise, points: Array, side: int) -> Array:
        """The log-integral of k * exp(log_function) over each point's neighbour on that side."""
        log_integrals = np.empty(len(points))

        def fill(block: slice, rule: GapRule) -> None:
            log_integrals[block] = self._terms(log_function, points[block], side, rule)[2]

        self._each_rule(fill, log_function, points, side)
        return log_integrals

    def average(
        self, grid: Grid, log_values: Array, functions: Array, side: int, target: Grid
    ) -> Array:
        """As `Order.average`, at the nodes of `target`."""
        link, grid, points = self._near_zero(grid, target)
        log_function = Piecewise.through_logs(grid, log_values)
        table = Piecewise.through(grid, functions)
        coefficients = table.coefficients.reshape(NODES * grid.panels, -1)
        means = np.empty((len(points), functions.shape[2]))

        def fill(block: slice, rule: GapRule) -> None:
            terms = link._shares(log_function, points[block], side, rule)
            panel = table.piece_of(rule.neighbours[:, GAP_NODES // 2])
            t = (rule.neighbours - grid.edges[panel, None]) / grid.widths[panel, None]
            moments = np.zeros((len(points[block]), NODES, grid.panels))
            for power in range(NODES):
                np.add.at(moments[:, power], (rule.owner, panel), terms.sum(axis=1))
                terms *= clipped(t, 0, 1)
            means[block] = moments.reshape(len(moments), -1) @ coefficients

        link._each_rule(fill, log_function, points, side)
        return means.reshape(-1, *functions.shape[1:])

    def average_log_kernel(
        self, grid: Grid, log_values: Array, target: Grid, other: "GapLink"
    ) -> Array:
        """The mean of another link's log k, with its tails, over each node's lower neighbour."""
        link, near, points = self._near_zero(grid, target)
        other = other._near_zero(grid, target)[0]
        log_function = Piecewise.through_logs(near, log_values)
        kinks = Tailed(other.shape, 0, float(other.ruler.gap(near.edges[0], points[-1]))).edges()
        if other.ruler != link.ruler:
            kinks = link.ruler.gap(other.ruler.moved(points[:, None], -kinks), points[:, None])
        own = np.broadcast_to(link.gap_edges, (len(points), len(link.gap_edges)))
        kinks = np.broadcast_to(kinks, (len(points), kinks.shape[-1])).clip(own[:, :1], own[:, -1:])
        means = np.empty(len(points))

        def fill(block: slice, rule: GapRule) -> None:
            upper = points[block][rule.owner, None]
            gaps = (
                rule.gaps if other.ruler == link.ruler else other.ruler.gap(rule.neighbours, upper)
            )
            values = other._along(upper, gaps) - tail_fall(other.shape.edges, gaps)
            values *= link._shares(log_function, points[block], -1, rule)
            means[block] = np.bincount(rule.owner, values.sum(axis=1), len(points[block]))

        link._each_rule(fill, log_function, points, -1, np.hstack([own, kinks]))
        return means.reshape(-1, NODES)

    def check(self) -> None:
        """Refuse a link that is not well formed."""
        self.shape.check("A link's shape")
        self.levels.check("A link's levels", axes=3)
        self.changes.check("A link's changes", axes=3)
        if not (
            self.shape.edges[0] >= 0
            and self.levels.coefficients.shape[2] == self.changes.coefficients.shape[2]
            and np.array_equal(self.shape.edges, self.changes.edges)
            and np.isfinite(self.ruler.centre)
            and 0 <= self.ruler.bend < np.inf
        ):
            raise ValueError("A link needs gaps from 0 up, a change a level, and a finite ruler.")
        if len(self.levels.widths) * len(self.shape.widths) > 100_000:
            raise ValueError("A link's tables have too many pieces.")

    def _near_zero(self, grid: Grid, target: Grid) -> tuple[Self, Grid, Array]:
        """The link, grid and target nodes, moved to zero if that is exact, to spare rounding."""
        ends = np.append(grid.edges[[0, -1]], target.edges[[0, -1]])
        origin = float(ends.min())
        if np.ptp(ends) >= abs(origin) / 2:
            return self, grid, target.nodes.ravel()
        ruler = replace(self.ruler, centre=self.ruler.centre - origin)
        link = replace(self, ruler=ruler, levels=self.levels.shifted(origin))
        return link, Grid(grid.edges - origin), Grid(target.edges - origin).nodes.ravel()

    def _each_rule(
        self,
        job: Callable[[slice, GapRule], None],
        log_function: Piecewise,
        points: Array,
        side: int,
        gap_edges: Array | None = None,
    ) -> None:
        """Call `job` on blocks of the points that fit in the cache, each with its rule."""
        edges = log_function.within(*span_of(log_function.coefficients[0] > LOG_ZERO / 2)).edges

        def with_rule(block: slice) -> None:
            cuts = self.gap_edges if gap_edges is None else np.sort(gap_edges[block])
            job(block, gap_rule(self.ruler, points[block], side, edges, cuts))

        size = 1 + _STRETCHES // (len(edges) + len(self.gap_edges))
        each_block(with_rule, len(points), size, fewest=4)

    def _terms(
        self, log_function: Piecewise, points: Array, side: int, rule: GapRule
    ) -> tuple[Array, Array, Array]:
        """Each node's term and each point's sum, on the point's own scale; the log-integral."""
        terms = self._along(rule.neighbours if side > 0 else points[rule.owner, None], rule.gaps)
        terms += log_function.along(rule.neighbours)
        peak = np.full(len(points), LOG_ZERO)
        np.maximum.at(peak, rule.owner, terms.max(axis=1))
        terms -= peak[rule.owner, None]
        np.exp(terms, out=terms)
        terms *= rule.weights
        sums = np.maximum(np.bincount(rule.owner, terms.sum(axis=1), len(points)), 1e-300)
        return terms, sums, peak + np.log(sums)

    def _shares(self, log_function: Piecewise, points: Array, side: int, rule: GapRule) -> Array:
        """Each node's share of its point's integral."""
        terms, sums, _ = self._terms(log_function, points, side, rule)
        shares: Array = terms / sums[rule.owner, None]
        return shares

    def _along(self, upper: Array, gaps: Array) -> Array:
        """`log_kernel` on the rows of a rule."""
        (piece, t), (level, u) = self.shape.locate_rows(gaps), self.levels.locate_rows(upper)
        return self._in_patches(level, u, piece, t, rows=True).T

    def _in_patches(
        self, level: Indices, u: Array, piece: Indices, t: Array, rows: bool = False
    ) -> Array:
        coefficients = self._patches.take(
            level * len(self.shape.widths) + piece, axis=-1, mode="clip"
        )
        return horner(horner(coefficients[:, :, None] if rows else coefficients, u), t)

    @cached_property
    def _patches(self) -> Array:
        """log k on each piece of the level and of the gap: the coefficients of u**j * t**k."""
        shape, levels, changes = (f.coefficients for f in (self.shape, self.levels, self.changes))
        size = len(levels), max(len(shape), len(changes))
        patches = np.zeros((*size, levels.shape[1], shape.shape[1]))
        patches[:, : len(changes)] = levels[:, None] @ changes.swapaxes(1, 2)
        patches[0, : len(shape)] += shape[:, None]
        return patches.reshape(*size, -1)


Link = Order | GapLink


def plain_link(ruler: Ruler, shape: Piecewise) -> GapLink:
    """The link whose law of gaps does not change with the level."""
    none = Piecewise(shape.edges, np.zeros((1, len(shape.widths), 0)))
    return GapLink(ruler, shape, none.within(0, 1), none)
