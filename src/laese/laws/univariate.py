"""The law of one quantity, from a table of its log-density."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from laese.laws.arguments import Seed, Size, shape_of
from laese.numerics.arrays import Array, clipped
from laese.numerics.cumulative import Cumulative
from laese.numerics.expectations import mean_and_std
from laese.numerics.links import Order
from laese.numerics.lookup import hastened
from laese.numerics.piecewise import Piecewise
from laese.numerics.quadrature import LOG_ZERO, Grid, ceiling, log_sum, roughness
from laese.numerics.tails import Tailed

Errors = Piecewise | Callable[[], Piecewise] | None

BANDS = ("cdf", "sf", "pdf", "hazard", "ppf")


@dataclass(frozen=True, eq=False, repr=False)
class Univariate:
    """A one-dimensional law with SciPy's classic methods, which keep the shape of their argument.

    `log_density` need not be normalised. Between its ends and `bounds` (by default, those ends) it
    goes on as a power tail. `errors` are functions e_j, or a call that makes them, such that the
    error of the log-density is a constant plus the sum of e_j z_j over standard normal z_j.

    >>> falling = Piecewise(np.array([0.0, 50.0]), np.array([[0.0], [-50.0]]))
    >>> law = Univariate(falling, name="wait")
    >>> print(law)
    Law of wait on [0, 50]: median 0.693147, 95% between 0.0253178 and 3.68888
    >>> law.hazard([1, 10]).round(6)
    array([1., 1.])
    """

    log_density: Piecewise
    bounds: tuple[float, float] | None = None
    errors: Errors = None
    name: str = "x"

    def __post_init__(self) -> None:
        self.log_density.check("A log-density")
        if isinstance(self.errors, Piecewise):
            self.errors.check("A table of errors", axes=3)
        low, high = self.support()
        if not low < high:
            raise ValueError(f"The bounds must have low < high, not ({low:g}, {high:g}).")

    def support(self) -> tuple[float, float]:
        low, high = self.bounds or self.log_density.edges[[0, -1]]
        return float(low), float(high)

    def logpdf(self, x: ArrayLike) -> Array:
        return _elementwise(lambda x: self._tailed(x) - self._log_total, x)

    def pdf(self, x: ArrayLike) -> Array:
        return np.exp(self.logpdf(x))

    def logcdf(self, x: ArrayLike) -> Array:
        return _elementwise(self._below.log_at, x)

    def logsf(self, x: ArrayLike) -> Array:
        return _elementwise(lambda x: self._above.log_at(-x), x)

    def cdf(self, x: ArrayLike) -> Array:
        return _elementwise(lambda x: clipped(hastened(partial(self._share, 1), x), 0, 1), x)

    def sf(self, x: ArrayLike) -> Array:
        return _elementwise(lambda x: clipped(hastened(partial(self._share, -1), x), 0, 1), x)

    def hazard(self, x: ArrayLike) -> Array:
        """pdf / sf: 0 below the support, and NaN above it, where nothing is left at risk."""
        with np.errstate(invalid="ignore"):
            return np.exp(self.logpdf(x) - self.logsf(x))

    def ppf(self, q: ArrayLike) -> Array:
        return _elementwise(lambda q: hastened(lambda q: self._quantile(q, 1 - q), q), q)

    def isf(self, q: ArrayLike) -> Array:
        return _elementwise(lambda q: hastened(lambda q: self._quantile(1 - q, q), q), q)

    def rvs(self, size: Size = None, random_state: Seed = None) -> Array:
        shares = np.random.default_rng(random_state).random(shape_of(size))
        return self.ppf(np.maximum(shares, 2.0**-54))  # a share of 0 would draw an open bound

    def median(self) -> float:
        return float(self.ppf(0.5))

    def interval(self, confidence: ArrayLike) -> tuple[Array, Array]:
        """The range that holds this share of the law, with equal tails."""
        share = np.asarray(confidence, dtype=float)
        if ((share < 0) | (share > 1)).any():
            raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, not {share}.")
        return self.ppf((1 - share) / 2), self.isf((1 - share) / 2)

    def mean(self) -> float:
        return mean_and_std(self._table[0], self._masses)[0]

    def var(self) -> float:
        return self.std() ** 2

    def std(self) -> float:
        return mean_and_std(self._table[0], self._masses)[1]

    def entropy(self) -> float:
        return -float(np.vdot(self._masses, self._table[1] - self._log_total))

    def band(self, kind: str, t: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """Pointwise (lower, upper) limits for "cdf", "sf", "pdf", "hazard" or "ppf" at t.

        They come from the delta method, on the logit scale for shares and the log scale for rates.
        """
        if kind not in BANDS:
            raise ValueError(f"There is no band for {kind!r}. Choose from {', '.join(BANDS)}.")
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
        x = np.asarray(self.ppf(t) if kind == "ppf" else t, dtype=float)
        errors, below, above = self._error_tables
        inside = np.clip(x, below.edges[0], below.edges[-1])
        if kind in ("pdf", "hazard"):
            error = errors(inside) - above(inside if kind == "hazard" else above.edges[:1])
        else:
            error = below(inside) - above(inside)
        spread = NormalDist().inv_cdf((1 + level) / 2) * np.linalg.norm(error, axis=-1)
        spread = np.minimum(spread, 700).reshape(x.shape)
        ratios = np.exp([-spread, spread])
        if kind in ("pdf", "hazard"):
            with np.errstate(over="ignore"):
                lower, upper = (self.pdf(x) if kind == "pdf" else self.hazard(x)) * ratios
            return lower, upper
        share = np.asarray(t, dtype=float) if kind == "ppf" else self.cdf(x)
        rest = 1 - share if kind == "ppf" else self.sf(x)
        if kind == "sf":
            share, rest = rest, share
        with np.errstate(invalid="ignore"):
            limits = share * ratios / (share * ratios + rest)
        lower, upper = self.ppf(limits) if kind == "ppf" else limits
        return lower, upper

    def to_scipy(self) -> Any:
        """This law as one of SciPy's new distribution objects, for `truncate`, `Mixture` etc."""
        from laese.laws.scipy_laws import as_new_distribution

        return as_new_distribution(self)

    def __repr__(self) -> str:
        low, high = self.support()
        lower, median, upper = shown(self.ppf([0.025, 0.5, 0.975]))
        return (
            f"Law of {self.name} on [{low:.12g}, {high:.12g}]: "
            f"median {median}, 95% between {lower} and {upper}"
        )

    @cached_property
    def _tailed(self) -> Tailed:
        return Tailed(self.log_density, *self.support())

    @cached_property
    def _table(self) -> tuple[Grid, Array]:
        """A grid on which even the far tails are resolved, and the log-density at its nodes."""
        grid = Grid(self._tailed.edges())
        for _ in range(6):
            values = self._tailed.on(grid)
            log_masses = ceiling(values) + np.log(grid.widths)
            depth = log_sum((values + grid.log_weights).ravel()) - log_masses
            # Splitting a panel in m divides its roughness by m**6.
            parts = (roughness(values) / np.where(depth < 40, 1e-7, 1e-4)) ** (1 / 6)
            finer = grid.split(
                np.where((parts > 1) & (depth < 750), 1 + 1.2 * parts, 1).astype(int)
            )
            if finer.panels == grid.panels:
                return grid, values
            grid = finer
        return grid, self._tailed.on(grid)

    @cached_property
    def _log_total(self) -> float:
        grid, values = self._table
        log_total = float(log_sum((values + grid.log_weights).ravel()))
        if log_total < LOG_ZERO / 2:
            raise ValueError(f"The law of {self.name} has no mass within {self.support()}.")
        return log_total

    @cached_property
    def _masses(self) -> Array:
        grid, values = self._table
        return np.exp(values + grid.log_weights - self._log_total)

    @cached_property
    def _below(self) -> Cumulative:
        return Cumulative(*self._table)

    @cached_property
    def _above(self) -> Cumulative:
        """The running integral for -X, so that the upper tail is as accurate as the lower."""
        grid, values = self._table
        return Cumulative(Grid(-grid.edges[::-1]), values[::-1, ::-1])

    def _share(self, side: int, x: Array) -> Array:
        return np.exp((self._below if side > 0 else self._above).log_at(side * x))

    def _quantile(self, below: Array, above: Array) -> Array:
        """The point with these shares on either side, found from the smaller one."""
        x = np.full(below.shape, np.nan)
        left, right = (below > 0) & (below <= above), (above > 0) & (above < below)
        x[left] = self._below.inverse(np.log(below[left]))
        x[right] = 0 - self._above.inverse(np.log(above[right]))
        x[below == 0], x[above == 0] = self.support()
        return x

    @cached_property
    def _error_tables(self) -> tuple[Piecewise, Piecewise, Piecewise]:
        """The error functions, and their means below and above a point."""
        if self.errors is None:
            raise ValueError(
                f"The law of {self.name} has no band: only a marginal, a factor or a latent law "
                "that was fitted to data carries its uncertainty."
            )
        errors = self.errors if isinstance(self.errors, Piecewise) else self.errors()
        edges = self._table[0].edges
        grid = Grid(np.union1d(edges, errors.edges.clip(edges[0], edges[-1])))
        values, functions = self._tailed.on(grid), errors.on(grid)
        below, above = (
            Piecewise.through(grid, Order().average(grid, values, functions, side))
            for side in (-1, 1)
        )
        return errors, below, above


@dataclass(frozen=True, eq=False, repr=False)
class Factor(Univariate):
    """A column's factor, as a law on the range where the data determine it."""

    @property
    def identified_range(self) -> tuple[float, float]:
        return self.support()


def shown(values: Array) -> list[str]:
    """Numbers as text, with enough digits to tell them apart however far they lie from zero."""
    ratio = np.abs(values).max() / (np.ptp(values) or np.inf)
    digits = int(np.clip(4 + np.log10(max(ratio, 1)), 6, 17))
    return [f"{value:.{digits}g}" for value in values]


def _elementwise(function: Callable[[Array], Array], x: ArrayLike) -> Array:
    points = np.asarray(x, dtype=float)
    return function(points.ravel()).reshape(points.shape)[()]
