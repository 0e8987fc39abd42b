"""The chain recursions: every integral over ordered space, by one-dimensional steps.

Notation, used throughout the package. The density of x_1 <= ... <= x_d is

    f(x) = p_1(x_1) k_1(x_1, x_2) p_2(x_2) ... p_d(x_d) / exp(psi),

with factors p_i and links k_i. The forward message A_i(t) integrates out the columns before i,
given x_i = t, and the backward message B_i(t) those after. Column i has the marginal density
A_i p_i B_i / exp(psi).

A fit writes log p_i as a basis times coefficients; theta is all the coefficients, end to end.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from laese.numerics.arrays import Array
from laese.numerics.links import Order
from laese.numerics.quadrature import Grid, RunningIntegral, ceiling, log_sum, roughness


@dataclass(frozen=True, eq=False)
class Chain:
    """Columns on one grid that are joined by order alone. `log_factors` is (d, panels, NODES).

    As a part of a longer chain, it gets log A for its first column and log B for its last.
    """

    grid: Grid
    log_factors: Array
    log_before: Array | float = 0.0
    log_after: Array | float = 0.0

    @cached_property
    def log_forward(self) -> Array:
        messages = np.full_like(self.log_factors, self.log_before)
        for i, log_factor in enumerate(self.log_factors[:-1]):
            messages[i + 1] = Order().forward(self.grid, messages[i] + log_factor)
        return messages

    @cached_property
    def log_backward(self) -> Array:
        messages = np.full_like(self.log_factors, self.log_after)
        for i in range(len(messages) - 1, 0, -1):
            messages[i - 1] = Order().backward(self.grid, messages[i] + self.log_factors[i])
        return messages

    def leaving(self, side: int) -> Array:
        """What a link takes on from this chain: log A p at its upper end (side = 1), or log p B."""
        end, messages = (-1, self.log_forward) if side > 0 else (0, self.log_backward)
        values: Array = messages[end] + self.log_factors[end]
        return values

    @cached_property
    def psi(self) -> float:
        return float(log_sum((self.leaving(1) + self.log_after + self.grid.log_weights).ravel()))

    @cached_property
    def log_marginals(self) -> Array:
        return self.log_forward + self.log_factors + self.log_backward - self.psi

    @cached_property
    def masses(self) -> Array:
        """Each column's probability at each node."""
        log_masses = self.log_marginals + self.grid.log_weights
        return np.exp(np.minimum(log_masses, 0))  # an unresolved chain may overflow

    def finer_grid(self, tolerance: float) -> Grid | None:
        """A grid with the inaccurate panels split, or None if there are none to split."""
        parts = self.log_factors, self.log_forward, self.log_backward
        finer = split_where(self.grid, panel_errors(self.grid, *parts, self.psi).max(0) / tolerance)
        return finer if finer.panels > self.grid.panels else None

    def covariance(self, bases: Sequence[Array]) -> Array:
        """The exact Hessian of psi. `bases[i]` is (panels, NODES, functions).

        The conditional means of the earlier columns' functions, given the current column, are
        carried forward. The cost is O(d**2), on the panels where each column has its mass.
        """
        stops = np.cumsum([basis.shape[2] for basis in bases])
        covariance = np.zeros((stops[-1], stops[-1]))
        spans = [_span_with_mass(*column) for column in zip(self.masses, bases, strict=True)]
        carried = np.empty((spans[0].stop - spans[0].start, bases[0].shape[1], 0))
        for i, (basis, span, stop) in enumerate(zip(bases, spans, stops, strict=True)):
            size = basis.shape[2]
            masses = self.masses[i, span].reshape(-1, 1)
            centred = basis[span] - masses.T @ basis[span].reshape(-1, size)
            carried = np.concatenate([carried, centred], axis=2)
            block = carried.reshape(-1, stop).T @ (masses * centred.reshape(-1, size))
            covariance[:stop, stop - size : stop] = block
            covariance[stop - size : stop, :stop] = block.T
            if i + 1 < len(bases):
                step = RunningIntegral(self.grid.widths, self.log_forward[i] + self.log_factors[i])
                carried = step.average(carried, span, spans[i + 1])
        return covariance


def _span_with_mass(masses: Array, basis: Array) -> slice:
    # Far from the data a polynomial is so large that a speck of mass can carry its variance.
    stakes = 1 + np.square(basis[:, 0, -1:]).sum(axis=1)
    held = np.flatnonzero(masses.sum(axis=1) * stakes > 1e-15 * masses.max())
    return slice(held[0], held[-1] + 1)


def panel_errors(
    grid: Grid, log_factor: Array, log_forward: Array, log_backward: Array, psi: float
) -> Array:
    """For each panel of a column, a bound on the probability that interpolation may misplace.

    Integrals, psi among them, are far more accurate.
    """
    top = ceiling(log_factor) + log_forward.max(axis=-1) + log_backward.max(axis=-1)
    arriving = log_forward + log_factor
    rough = np.maximum(roughness(arriving), roughness(arriving + log_backward))
    errors: Array = rough * np.exp(np.minimum(top + np.log(grid.widths) - psi, 50))
    return errors


def split_where(grid: Grid, excess: Array) -> Grid:
    """A finer grid if any panel's error, in units of the tolerance, is above 1."""
    # Halving a smooth panel divides its error by more than a hundred.
    return grid.split(1 + (excess > 0.25) + 2 * (excess > 100)) if excess.max() > 1 else grid
