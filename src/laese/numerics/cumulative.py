"""The running integral of a positive function at any point, and its inverse."""

import numpy as np

from laese.numerics.arrays import Array, clipped
from laese.numerics.piecewise import Piecewise, horner
from laese.numerics.quadrature import LOG_ZERO, NODES, UNIT_WEIGHTS, Grid, log_sum


class Cumulative:
    """The share of the integral of exp(log_values) that lies below a point, as a logarithm.

    Small shares keep their relative accuracy. For shares near 1, use the mirrored function.
    """

    def __init__(self, grid: Grid, log_values: Array) -> None:
        log_masses = log_sum(log_values + grid.log_weights)
        self.log_total = float(log_sum(log_masses))
        log_masses -= self.log_total
        self._log_masses = np.where(log_masses > LOG_ZERO / 2, log_masses, -np.inf)
        self._log_before = np.logaddexp.accumulate(np.append(-np.inf, self._log_masses))
        values = np.exp(log_values - log_values.max(axis=1, keepdims=True))
        self._density = Piecewise.through(grid, values / (values @ UNIT_WEIGHTS)[:, None])
        self._mean_so_far = self._density.coefficients / np.arange(1, NODES + 1)[:, None]

    def log_at(self, x: Array) -> Array:
        edges = self._density.edges
        panel, t = self._density.locate(clipped(x, edges[0], edges[-1]))
        share = clipped(t * horner(self._mean_so_far.take(panel, axis=1), t), 0, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_shares = np.logaddexp(
                self._log_before[panel], self._log_masses[panel] + np.log(share)
            )
        return np.where(x >= edges[-1], 0, np.minimum(log_shares, 0))

    def inverse(self, log_shares: Array) -> Array:
        """The least point that has each share below it."""
        log_shares = np.clip(log_shares, LOG_ZERO / 2, self._log_before[-1])
        panel = np.searchsorted(self._log_before[1:-1], log_shares)
        with np.errstate(over="ignore", invalid="ignore"):
            share = -np.expm1(self._log_before[panel] - log_shares) * np.exp(
                log_shares - self._log_masses[panel]
            )
        t = share = np.clip(share, 0, 1)
        density = self._density.coefficients.take(panel, axis=1)
        mean_so_far = self._mean_so_far.take(panel, axis=1)
        for _ in range(30):
            step = (t * horner(mean_so_far, t) - share) / np.maximum(horner(density, t), 1e-3)
            t = clipped(t - step, 0, 1)
            if not (np.abs(step) > 1e-8).any():  # Newton's next step would be its square
                break
        edges = self._density.edges
        x: Array = edges[panel] + t * self._density.widths[panel]
        return np.minimum(x, edges[panel + 1], out=x)
