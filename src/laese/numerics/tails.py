"""A tabulated log-density, continued beyond its table so that no possible point scores -inf."""

from dataclasses import dataclass

import numpy as np

from laese.numerics.arrays import Array, clipped
from laese.numerics.lookup import hastened
from laese.numerics.piecewise import Piecewise
from laese.numerics.quadrature import LOG_ZERO, Grid

TAIL_POWER = 6  # the least that leaves four moments finite


def tail_fall(edges: Array, x: Array) -> Array:
    """How far the logarithm at x lies below that at the nearer end of a table; 0 within it."""
    width = np.where(x < edges[0], edges[1] - edges[0], edges[-1] - edges[-2])
    distance = np.abs(x - clipped(x, edges[0], edges[-1]))
    fall: Array = TAIL_POWER * (np.log(width + distance) - np.log(width))
    return fall


@dataclass(frozen=True, eq=False)
class Tailed:
    """The logarithm of a function: `table`, then power tails, then no mass beyond the bounds."""

    table: Piecewise
    low: float
    high: float

    def __call__(self, x: Array) -> Array:
        """Values at a vector of points."""
        return hastened(self._at, x, self.table.edges)

    def _at(self, x: Array) -> Array:
        edges = self.table.edges
        values = self.table(clipped(x, edges[0], edges[-1]))
        beyond = np.flatnonzero(~((x >= edges[0]) & (x <= edges[-1])))
        if len(beyond):
            values[beyond] -= tail_fall(edges, x[beyond])
        values[(x < self.low) | (x > self.high) | (values < LOG_ZERO / 2)] = -np.inf
        return values

    def edges(self, doublings: int = 60) -> Array:
        """The table's edges and those of ever wider pieces beyond it, cut at the bounds."""
        edges, widths = self.table.edges, self.table.widths
        steps = 2.0 ** np.arange(1, doublings + 1) - 1
        every = np.concatenate(
            [edges[0] - widths[0] * steps, edges, edges[-1] + widths[-1] * steps]
        )
        return np.unique(every.clip(self.low, self.high))

    def jumps(self) -> Array:
        """Where the function jumps: between two pieces, or at a bound that the table reaches."""
        edges, coefficients = self.table.edges, self.table.coefficients
        steps = np.abs(coefficients[0, 1:] - coefficients[:, :-1].sum(axis=0))
        ends = [bound for bound in (self.low, self.high) if edges[0] <= bound <= edges[-1]]
        return np.append(edges[1:-1][steps > 1e-3], ends)

    def on(self, grid: Grid) -> Array:
        """Values at the nodes of a grid that includes those of `edges()` that lie in its range."""
        return self._bounded(grid, self.table.on(grid) - tail_fall(self.table.edges, grid.nodes))

    def cut_on(self, grid: Grid) -> Array:
        """As `on`, without the tails, whose mass is negligible."""
        return self._bounded(grid, self.table.log_on(grid))

    def _bounded(self, grid: Grid, values: Array) -> Array:
        values[(grid.edges[1:] <= self.low) | (grid.edges[:-1] >= self.high)] = LOG_ZERO
        return values
