"""The likelihood of values given their windows: sum of count * (log mass(seen) - log mass(window)).

Every mass is a fixed weighted sum of exp(offset + basis @ theta) over the nodes of one grid, and an
exact value adds a linear term. A rounding cell on the edge of a window may be observable only in
part. Its share is one more coefficient, which multiplies a copy of the nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from laese.fitting.series import Series
from laese.numerics.arrays import Array, Mask
from laese.numerics.newton import Expansion
from laese.numerics.product import MOST_PANELS
from laese.numerics.quadrature import NODES, TO_LEGENDRE, UNIT_WEIGHTS, Grid, ceiling, roughness
from laese.truncation.spans import Spans

_TOLERANCE = 0.3  # rows that the bound on a panel's error may come to; the true error is far less
_TO_INTEGRAL = (TO_LEGENDRE @ legendre.legint(np.eye(NODES), lbnd=-1, scl=0.5).T).T


@dataclass(frozen=True, eq=False)
class Regions:
    """`spans` has positive counts for what was seen, and negative counts for windows.

    Each of the `shared` has a further cell for every span, which counts by a fitted share, and
    `ties` says how many exact values were seen in such cells. Those values were rounded to
    `origin` plus multiples of `step`, unless that is 0.
    """

    spans: Spans
    shared: Sequence[Spans] = ()
    ties: Sequence[float] = ()
    origin: float = 0.0
    step: float = 0.0

    def __getitem__(self, kept: Mask) -> Self:
        return replace(self, spans=self.spans[kept], shared=[cells[kept] for cells in self.shared])

    def weighed(self, weight: float) -> Self:
        """With each row counted that many times."""
        spans, *shared = (replace(s, counts=weight * s.counts) for s in (self.spans, *self.shared))
        return replace(self, spans=spans, shared=shared, ties=[weight * ties for ties in self.ties])


@dataclass(frozen=True, eq=False)
class Tabulation:
    """The regions' masses are weights @ exp(offset + basis @ theta)."""

    series: Series
    regions: Regions
    grid: Grid

    @cached_property
    def weights(self) -> Array:
        parts = [self.regions.spans, *self.regions.shared]
        return np.hstack([self._up_to(part.last) - self._up_to(part.first) for part in parts])

    @cached_property
    def offset(self) -> Array:
        return np.tile(self.series.offset.on(self.grid).ravel(), 1 + len(self.regions.shared))

    @cached_property
    def basis(self) -> Array:
        copies, terms = 1 + len(self.regions.shared), self.series.size
        basis = np.zeros((copies, self.grid.panels * NODES, terms + copies - 1))
        basis[:, :, :terms] = self.series.basis.on(self.grid).reshape(-1, terms)
        for copy in range(1, copies):
            basis[copy, :, terms + copy - 1] = 1
        return basis.reshape(-1, basis.shape[2])

    def cell_means(self, heights: Array) -> Array:
        """The basis, with each function as its mean over a rounding cell where panels lie in one.

        Rounded rows say nothing of the shape within a cell, but a Hessian would credit them with
        that wherever their counts stray from the fit.
        """
        grid, step = self.grid, self.regions.step
        if not step:
            return self.basis
        places = (grid.edges - self.regions.origin) / step + 0.5
        first, last = np.floor(places[:-1] + 1e-6), np.floor(places[1:] - 1e-6)
        is_new = np.append(True, (first[1:] != first[:-1]) | (last[1:] != last[:-1]))
        runs, run = np.flatnonzero(is_new), np.cumsum(is_new) - 1
        basis = self.basis.reshape(-1, grid.panels, NODES, self.basis.shape[1])
        masses = (heights[: grid.panels * NODES].reshape(-1, NODES) + 1e-200) * grid.weights
        masses /= np.add.reduceat(masses.sum(axis=1), runs)[run, None]
        means = np.add.reduceat(masses[:, None, :] @ basis, runs, axis=1)[:, run]
        return np.where((first >= last)[:, None, None], means, basis).reshape(self.basis.shape)

    def _up_to(self, ends: Array) -> Array:
        """Weights (m, nodes) for the mass below each end.

        An end inside a rounding cell takes its share of the cell's whole mass. Otherwise a fit
        could gain by moving mass within each cell, which the rounded values would never show.
        """
        origin, step = self.regions.origin, self.regions.step
        ends, places = np.unique(ends, return_inverse=True)
        if not step:
            return _weights_up_to(self.grid, ends)[places]
        cells, shares = np.divmod((ends - origin) / step + 0.5, 1)
        below, above = (
            _weights_up_to(self.grid, origin + (cells + half) * step) for half in (-0.5, 0.5)
        )
        return (below + shares[:, None] * (above - below))[places]


@dataclass(frozen=True, eq=False)
class WindowLikelihood(Expansion):
    """Theta is the series' coefficients, then the log-shares. `sums` is the linear term."""

    theta: Array
    sums: Array
    table: Tabulation

    @cached_property
    def value(self) -> float:
        if not self._masses.min() > 1e-280:  # too steep for this grid, or for floats
            return -np.inf
        log_masses = np.log(self._masses) + self._log_heights.max()
        return float(self.theta @ self.sums + self._counts @ log_masses)

    @cached_property
    def gradient(self) -> Array:
        return self.sums + self._node_counts @ self.table.basis

    @cached_property
    def information(self) -> Array:
        basis = self.table.cell_means(self._heights)
        means = self.table.weights @ (self._heights[:, None] * basis) / self._masses[:, None]
        return (means.T * self._counts) @ means - (basis.T * self._node_counts) @ basis

    def at(self, theta: Array) -> Self:
        return replace(self, theta=theta)

    def refined(self) -> Self | None:
        here = self
        while np.isfinite(here.value) and (errors := here._errors()).max() > _TOLERANCE:
            grid = here.table.grid
            finer = grid.split(1 + (errors > _TOLERANCE / 4) + 2 * (errors > 100 * _TOLERANCE))
            if finer.panels == grid.panels:
                break
            if finer.panels > MOST_PANELS // 4:
                return None
            here = replace(here, table=replace(here.table, grid=finer))
        return here if np.isfinite(here.value) else None

    @property
    def _counts(self) -> Array:
        return self.table.regions.spans.counts

    @cached_property
    def _log_heights(self) -> Array:
        return self.table.offset + self.table.basis @ self.theta

    @cached_property
    def _heights(self) -> Array:
        return np.asarray(np.exp(self._log_heights - self._log_heights.max()))

    @cached_property
    def _masses(self) -> Array:
        return self.table.weights @ self._heights

    @cached_property
    def _node_counts(self) -> Array:
        """The rows that the censored values put at each node, less those that windows expect."""
        return np.asarray((self._counts / self._masses) @ self.table.weights * self._heights)

    def _errors(self) -> Array:
        """For each panel, a bound on the rows that interpolation there may misplace."""
        panels = self.table.grid.panels
        exposure = (np.abs(self._counts) / self._masses) @ self.table.weights
        exposure = np.abs(exposure).reshape(-1, panels, NODES).sum(axis=(0, 2))
        log_heights = self._log_heights[: panels * NODES].reshape(panels, NODES)
        peaks = np.exp(np.minimum(ceiling(log_heights) - self._log_heights.max(), 50))
        return np.asarray(roughness(log_heights) * peaks * exposure)


def _weights_up_to(grid: Grid, ends: Array) -> Array:
    """Quadrature weights (m, nodes) for the integral up to each end, even inside a panel."""
    panel = grid.edges[1:-1].searchsorted(ends, side="right")
    place = np.clip((ends - grid.edges[panel]) / grid.widths[panel], 0, 1)
    shares = legendre.legvander(2 * place - 1, NODES) @ _TO_INTEGRAL
    shares[place == 0], shares[place == 1] = 0, UNIT_WEIGHTS
    weights = (np.arange(grid.panels) < panel[:, None])[:, :, None] * grid.weights
    weights[np.arange(len(ends)), panel] = shares * grid.widths[panel, None]
    return np.asarray(weights.reshape(len(ends), -1))
