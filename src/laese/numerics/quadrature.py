"""Gauss-Legendre panels: integrals, running integrals and a measure of their error.

A function is held by its values at the nodes, an array of shape (panels, NODES). A positive one is
held by its logarithm, because a peaked fit spans more than a float's range.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from laese.numerics.arrays import Array, Indices

NODES = 8

# The logarithm of no mass. It is finite so that differences of logarithms are never NaN.
LOG_ZERO = -1e30


@cache
def gauss_rule(size: int) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = legendre.leggauss(size)
    return (nodes + 1) / 2, weights / 2


UNIT_NODES, UNIT_WEIGHTS = gauss_rule(NODES)

# Each of these acts on a panel's values from the right.
TO_LEGENDRE = np.linalg.inv(legendre.legvander(2 * UNIT_NODES - 1, NODES - 1)).T
TO_RUNNING = TO_LEGENDRE @ legendre.legval(
    2 * UNIT_NODES - 1, legendre.legint(np.eye(NODES), lbnd=-1, scl=0.5)
)
TO_DENSE = TO_LEGENDRE @ legendre.legvander(np.linspace(-1, 1, 3 * NODES + 1), NODES - 1).T


@dataclass(frozen=True, eq=False)
class Grid:
    """Panels between increasing, finite `edges`."""

    edges: Array

    @property
    def panels(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)

    @cached_property
    def offsets(self) -> Array:
        """Each node's distance from its panel's left edge, which stays exact far from zero."""
        return self.widths[:, None] * UNIT_NODES

    @cached_property
    def nodes(self) -> Array:
        return self.edges[:-1, None] + self.offsets

    @cached_property
    def weights(self) -> Array:
        return self.widths[:, None] * UNIT_WEIGHTS

    @cached_property
    def log_weights(self) -> Array:
        return np.log(self.weights)

    def split(self, parts: Indices | int) -> Self:
        """Cut each panel into that many equal parts, as far as floats allow."""
        parts = np.broadcast_to(parts, self.panels)
        panel = np.repeat(np.arange(self.panels), parts)
        rank = np.arange(len(panel)) - (np.cumsum(parts) - parts)[panel]
        cuts = self.edges[panel] + self.widths[panel] * (rank / parts[panel])
        return type(self)(np.unique(np.append(cuts, self.edges[-1])))


def log_sum(log_terms: Array) -> Array:
    """The logarithm of the sum along the last axis."""
    shift = log_terms.max(axis=-1)
    total: Array = shift + np.log(np.exp(log_terms - shift[..., None]).sum(axis=-1))
    return total


def envelope(values: Array) -> tuple[Array, Array]:
    """Bounds below and above each panel's interpolant, which find what hides between the nodes."""
    dense = TO_DENSE.T @ values.reshape(-1, NODES).T  # with the panels last, the loops are long
    slack = np.abs(np.diff(dense, 2, axis=0)).max(axis=0) / 4
    shape = values.shape[:-1]
    return (dense.min(axis=0) - slack).reshape(shape), (dense.max(axis=0) + slack).reshape(shape)


def ceiling(values: Array) -> Array:
    return envelope(values)[1]


def roughness(log_values: Array) -> Array:
    """How far exp(log_values) is from a polynomial on each panel, relative to its peak there."""
    values = np.exp(log_values - log_values.max(axis=-1, keepdims=True))
    last_terms: Array = np.abs(values @ TO_LEGENDRE[:, -2:]).sum(axis=-1)
    return last_terms


class RunningIntegral:
    """The integral of exp(log_values) from the first edge up to each node."""

    def __init__(self, widths: Array, log_values: Array) -> None:
        peak = log_values.max(axis=1)
        self._values = np.exp(log_values - peak[:, None])
        log_unit = peak + np.log(widths)
        self._totals = self._values @ UNIT_WEIGHTS
        self._log_totals = log_unit + np.log(self._totals)
        self.log_at_edges: Array = np.logaddexp.accumulate(np.append(LOG_ZERO, self._log_totals))
        shift = np.maximum(self.log_at_edges[:-1], log_unit)
        self._before = np.exp(self.log_at_edges[:-1] - shift)[:, None]
        self._unit = np.exp(log_unit - shift)[:, None]
        # On a panel too steep for its nodes, the polynomial's integral can turn negative.
        self._floor = 1e-4 * self._values + 1e-200
        self._partial = np.maximum(self._values @ TO_RUNNING, self._floor)
        self._scaled = self._before + self._unit * self._partial
        self.log_at_nodes: Array = shift[:, None] + np.log(self._scaled)

    def average(self, functions: Array, source: slice, target: slice) -> Array:
        """The mean of each function under the integrand, up to each node of the `target` panels.

        `functions` is (panels in `source`, NODES, any), and counts as zero on the other panels.
        """
        shares = self._values[source] * UNIT_WEIGHTS / self._totals[source, None]
        panel_means = (shares[:, None, :] @ functions)[:, 0]
        panel = np.arange(len(self._totals))
        log_shares = self._log_totals[source] - self.log_at_edges[:-1][target, None]
        log_shares[panel[source] >= panel[target, None]] = -np.inf
        earlier = np.exp(log_shares) @ panel_means
        means: Array = (self._before / self._scaled)[target, :, None] * earlier[:, None, :]

        first, last = max(source.start, target.start), min(source.stop, target.stop)
        if first < last:
            both = slice(first, last)
            inside = TO_RUNNING.T * self._values[both, None, :]
            inside *= (self._partial[both] > self._floor[both])[:, :, None]
            inside *= (self._unit[both] / self._scaled[both])[:, :, None]
            shared = functions[first - source.start : last - source.start]
            means[first - target.start : last - target.start] += inside @ shared
        return means
