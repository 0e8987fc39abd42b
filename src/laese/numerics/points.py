"""An exponential family on a fixed set of quadrature points, as two linked columns have."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from laese.numerics.arrays import Array
from laese.numerics.newton import Expansion
from laese.numerics.quadrature import log_sum

_BLOCK = 512  # points at a time, which fit in the cache
_NEAR = 20  # in squared standard errors
_SMALL = 1.0  # in log-density


@dataclass(frozen=True, eq=False)
class PointsLikelihood(Expansion):
    """For n rows, over which the features sum to `sums`.

    `features` is (points, functions), and the points' log-weights are offsets + features @ theta.
    The information is the costly part, so that at an `anchor` (theta, information) serves nearby.
    """

    theta: Array
    sums: Array
    n: float
    features: Array
    offsets: Array
    anchor: tuple[Array, Array] | None = None

    @cached_property
    def psi(self) -> float:
        return float(log_sum(self._log_weights))

    @cached_property
    def value(self) -> float:
        return float(self.theta @ self.sums - self.n * self.psi)

    @cached_property
    def gradient(self) -> Array:
        return self.sums - self.n * self._means

    @cached_property
    def information(self) -> Array:
        if self.anchor is not None:
            return self.anchor[1]
        moments = np.zeros((len(self.theta),) * 2)
        held = np.flatnonzero(self._masses > 1e-3 / (self.n * len(self._masses)))
        for first in range(0, len(held), _BLOCK):
            scaled = self.features[held[first : first + _BLOCK]]
            scaled -= self._means
            scaled *= np.sqrt(self._masses[held[first : first + _BLOCK], None])
            moments += scaled.T @ scaled
        return self.n * moments

    def at(self, theta: Array) -> Self:
        origin = self.theta if self.anchor is None else self.anchor[0]
        move = theta - origin
        # Where there is next to no mass, a move of no standard errors can raise a great deal.
        near = move @ self.information @ move < _NEAR and np.abs(move).max() < _SMALL
        return replace(self, theta=theta, anchor=(origin, self.information) if near else None)

    @cached_property
    def _log_weights(self) -> Array:
        return self.offsets + self.features @ self.theta

    @cached_property
    def _masses(self) -> Array:
        # The floor keeps subnormal numbers, which are slow, out of the products.
        return np.exp(np.maximum(self._log_weights - self.psi, -100))

    @cached_property
    def _means(self) -> Array:
        return self._masses @ self.features
