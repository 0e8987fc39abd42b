"""Piecewise polynomials: the form in which every fitted function is kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import Legendre, Polynomial

from laese.numerics.arrays import Array, Indices, Mask, clipped
from laese.numerics.quadrature import LOG_ZERO, NODES, TO_LEGENDRE, UNIT_WEIGHTS, Grid, log_sum

ROUGHEST = 0.05  # the largest misfit at which a logarithm is still interpolated

_LEGENDRE_TO_POWERS = np.array(
    [
        np.pad(Legendre.basis(k, domain=[0, 1]).convert(kind=Polynomial).coef, (0, NODES - 1 - k))
        for k in range(NODES)
    ]
)


@dataclass(frozen=True, eq=False)
class Piecewise:
    """One function, or several on a last axis, that is constant beyond its outer edges.

    `coefficients[k, p]` multiplies t**k on piece p, where t runs from 0 to 1 across the piece.
    Pieces need not join, and an inner edge belongs to the piece on its right.
    """

    edges: Array
    coefficients: Array

    @classmethod
    def through(cls, grid: Grid, values: Array) -> Self:
        """Interpolate values at the nodes: (panels, NODES), or (panels, NODES, functions)."""
        # Two steps, so that rounding errors stay as small as the high-order terms are.
        legendre = TO_LEGENDRE.T @ values.swapaxes(0, 1).reshape(NODES, -1)
        powers = _LEGENDRE_TO_POWERS.T @ legendre
        return cls(grid.edges, powers.reshape(NODES, grid.panels, *values.shape[2:]))

    @classmethod
    def through_logs(cls, grid: Grid, log_values: Array) -> Self:
        """As `through`, for a logarithm, which may plunge where its function vanishes.

        A polynomial would overshoot on such a panel, so it gets the constant with the same mass.
        """
        level = log_sum(log_values + np.log(UNIT_WEIGHTS))
        centred = log_values - level[:, None]
        centred[(misfit(centred) > ROUGHEST) | (level < LOG_ZERO / 2)] = 0
        table = cls.through(grid, centred)
        table.coefficients[0] += np.maximum(level, LOG_ZERO)
        return table

    def check(self, what: str, axes: int = 2) -> None:
        """Refuse a table that is not well formed; `axes` is 3 for several functions."""
        shape = self.coefficients.shape
        if not (
            len(shape) == axes
            and 1 <= shape[0] <= 4 * NODES
            and shape[1] >= 1
            and self.edges.shape == (shape[1] + 1,)
            and np.isfinite(self.edges).all()
            and (self.widths > 0).all()
            and np.isfinite(self.coefficients).all()
        ):
            raise ValueError(f"{what} needs increasing edges and finite coefficients to match.")

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)

    def piece_of(self, x: Array) -> Indices:
        inner = self.edges[1:-1]
        if len(inner) < 64 and np.ndim(x) == 1 and 1000 < len(x) < 50_000:
            # Counting has no branch to mispredict, and beats a search while it fits in the cache.
            passed: Indices = (x >= inner[:, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
            return passed.astype(np.intp)
        return np.searchsorted(inner, x, side="right")

    def locate(self, x: Array) -> tuple[Indices, Array]:
        """Each point's piece, and its t there."""
        piece = self.piece_of(x)
        return piece, self._place(piece, x)

    def __call__(self, x: Array) -> Array:
        piece, t = self.locate(x)
        t = t.reshape(t.shape + (1,) * (self.coefficients.ndim - 2))
        values: Array = self.coefficients[-1].take(piece, axis=0)
        for coefficient in self.coefficients[-2::-1]:
            values *= t
            values += coefficient.take(piece, axis=0)
        return values

    def locate_rows(self, x: Array) -> tuple[Indices, Array]:
        """As `locate`, for points (rows, nodes) whose rows each lie within one piece.

        The t are (nodes, rows): with the rows last, NumPy's inner loops are long.
        """
        piece = self.piece_of(x[:, x.shape[1] // 2])
        return piece, self._place(piece, x.T)

    def along(self, x: Array) -> Array:
        """One function's values at such points."""
        piece, t = self.locate_rows(x)
        return horner(self.coefficients.take(piece, axis=1, mode="clip"), t).T

    def _place(self, piece: Indices, x: Array) -> Array:
        t = (x - self.edges.take(piece, mode="clip")) / self.widths.take(piece, mode="clip")
        return clipped(t, 0, 1)

    def shifted(self, origin: float) -> Self:
        """The same function of x - origin."""
        return type(self)(self.edges - origin, self.coefficients)

    def within(self, first: int, stop: int) -> Self:
        """Only the pieces from `first` up to `stop`."""
        return type(self)(self.edges[first : stop + 1], self.coefficients[:, first:stop])

    def __matmul__(self, weights: Array) -> Self:
        """Linear combinations of the functions."""
        return type(self)(self.edges, self.coefficients @ weights)

    def on(self, grid: Grid) -> Array:
        """Values at the nodes of a grid whose panels each lie within one piece, or outside all."""
        left = grid.edges[:-1]
        piece = self.piece_of(left)
        t = ((left - self.edges[piece])[:, None] + grid.offsets) / self.widths[piece, None]
        powers = _powers(clipped(t, 0, 1), len(self.coefficients))
        coefficients = self.coefficients.reshape(*self.coefficients.shape[:2], -1)
        values = powers @ coefficients.transpose(1, 0, 2)[piece]
        return values.reshape(t.shape + self.coefficients.shape[2:])

    def log_on(self, grid: Grid) -> Array:
        """As `on`, for the logarithm of a function that has no mass beyond the outer edges."""
        values = self.on(grid)
        values[(grid.edges[1:] <= self.edges[0]) | (grid.edges[:-1] >= self.edges[-1])] = LOG_ZERO
        return values

    def sum_over(self, x: Array, counts: Array) -> Array:
        """The sum of counts * self(x), without evaluating each function at each point."""
        piece, t = self.locate(x)
        moments = []
        for _ in self.coefficients:
            moments.append(np.bincount(piece, counts, minlength=len(self.widths)))
            counts = counts * t
        return np.tensordot(moments, self.coefficients, axes=2)


def horner(coefficients: Array, t: Array) -> Array:
    """The sum over k of coefficients[k] * t**k."""
    values: Array = coefficients[-1] * (t if len(coefficients) > 1 else np.ones_like(t))
    for power in range(len(coefficients) - 2, -1, -1):
        values += coefficients[power]
        if power:
            values *= t
    return values


def misfit(values: Array) -> Array:
    """The size of the last two terms of each panel's interpolant: a bound on its error."""
    last_terms: Array = np.abs(values @ TO_LEGENDRE[:, -2:]).sum(axis=-1)
    return last_terms


def span_of(held: Mask) -> tuple[int, int]:
    """The first marked place, and the place after the last. With no mark, all places."""
    return int(held.argmax()), len(held) - int(held[::-1].argmax())


def _powers(t: Array, count: int) -> Array:
    powers = np.ones((*t.shape, count))
    for k in range(1, count):
        np.multiply(powers[..., k - 1], t, out=powers[..., k])
    return powers
