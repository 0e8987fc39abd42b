"""The joint law of ordered columns."""

import sys
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from laese.files import FilePath
from laese.laws import storage
from laese.laws.arguments import (
    CANCELLATION,
    MAX_COLUMNS,
    TIE,
    Column,
    Seed,
    Size,
    check_bounds,
    check_names,
    index_of,
    points_of,
    shape_of,
)
from laese.laws.conditioning import cut_chain, fixed_values
from laese.laws.diagnostics import Diagnostics
from laese.laws.summaries import summary_of, text_of
from laese.laws.univariate import Errors, Factor, Univariate
from laese.numerics.arrays import Array, Indices
from laese.numerics.capped import LinkedCdf, OrderedCdf
from laese.numerics.expectations import correlations, mean_and_std, mean_log_weight
from laese.numerics.links import GapLink, Link
from laese.numerics.lookup import BLOCK, CHUNK
from laese.numerics.piecewise import Piecewise
from laese.numerics.quadrature import LOG_ZERO
from laese.numerics.resolving import coarse_chain, detailed_chain
from laese.numerics.sampling import Sampler
from laese.numerics.tabulated import DetailedChain, TabulatedChain
from laese.numerics.tails import Tailed
from laese.numerics.threads import each_block

ColumnErrors = Sequence[Piecewise] | Callable[[], Sequence[Piecewise]] | None
Ranges = Sequence[tuple[float, float]] | None

_NOT_FITTED = Diagnostics("its tables")


def _of_only_column(method: str) -> Any:
    """A method of the one-dimensional law, for a joint law that has a single column."""

    def call(law: "JointLaw", *arguments: Any, **options: Any) -> Any:
        if len(law.names) > 1:
            raise ValueError(
                f"`{method}` is for one column, and this law has {len(law.names)}. "
                f"Use .marginal({law.names[0]!r}).{method}(...)."
            )
        return getattr(law.marginal(0), method)(*arguments, **options)

    call.__name__, call.__doc__ = method, f"`marginal(0).{method}`, if there is only one column."
    return call


@dataclass(frozen=True, eq=False, repr=False)
class JointLaw:
    """The law of x_1 <= ... <= x_d, as a chain of tabulated factors and links.

    Points have their coordinates on the last axis, or come as a data frame, matched by name. A law
    of one column also takes plain vectors, and has the one-dimensional methods (`ppf`, `sf`, ...).

    `log_factors` need not be normalised, and go on as power tails from their ends to `bounds`, or
    to a column's own entry in `supports`. `identified` and the errors (see `Univariate`) have one
    entry a column; the errors may be a call that makes them.

    >>> import laese, scipy.stats
    >>> law = laese.from_factors([scipy.stats.uniform()] * 3, names=["low", "middle", "high"])
    >>> law.mean().round(6)
    array([0.25, 0.5 , 0.75])
    >>> print(law.pdf([0.1, 0.2, 0.9]).round(6), law.cdf([1, 1, 0.5]).round(6))
    6.0 0.125
    >>> round(law.conditional({"low": 0.2, "high": 0.6}).median(), 6)
    0.4
    """

    log_factors: Sequence[Piecewise]
    links: Sequence[Link]
    _: KW_ONLY
    names: Sequence[str]
    bounds: tuple[float, float]
    diagnostics: Diagnostics = _NOT_FITTED
    supports: Ranges = None
    identified: Ranges = None
    marginal_errors: ColumnErrors = None
    factor_errors: ColumnErrors = None

    def __post_init__(self) -> None:
        d = len(self.log_factors)
        each = (self.supports, self.identified, self.marginal_errors, self.factor_errors)
        lengths = {len(part) for part in each if part is not None and not callable(part)}
        if not 1 <= d <= MAX_COLUMNS or lengths - {d} or len(self.links) != d - 1:
            raise ValueError(
                f"A law has 1 to {MAX_COLUMNS} columns, and one of each part for each."
            )
        for table in self.log_factors:
            table.check("A log-factor")
        for errors in (self.marginal_errors, self.factor_errors):
            for table in () if errors is None or callable(errors) else errors:
                table.check("A table of errors", axes=3)
        for link in self.links:
            if isinstance(link, GapLink):
                link.check()
        vars(self).update(
            log_factors=tuple(self.log_factors),
            links=tuple(self.links),
            names=check_names(self.names, d),
            bounds=check_bounds(self.bounds),
            supports=self.supports and tuple(map(check_bounds, self.supports)),
            identified=self.identified and tuple(map(check_bounds, self.identified)),
        )
        if not np.isfinite(self.psi):
            raise ValueError("This law cannot be normalised: its tables are too large.")

    @property
    def psi(self) -> float:
        """The logarithm of the integral of the factors and links as they stand."""
        return self.chain.psi

    @cached_property
    def chain(self) -> TabulatedChain:
        return coarse_chain(self._factors, self.links)

    def with_diagnostics(self, diagnostics: Diagnostics) -> Self:
        """The same law with another record, without normalising it again."""
        law = copy(self)
        vars(law).update(vars(self), diagnostics=diagnostics)  # `copy` leaves out what is cached
        return law

    def logpdf(self, x: Any) -> Array:
        """The log-density at points (..., d): -inf off the support, NaN where a coordinate is."""
        return self._pointwise(self._logpdf, x, CHUNK)

    def pdf(self, x: Any) -> Array:
        """The density at points (..., d)."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Array:
        """P(X_1 <= x_1, ..., X_d <= x_d) at points (..., d), which need not be in order.

        It takes microseconds a point for the product form, and milliseconds a link otherwise.
        """
        block = BLOCK if self.links else CHUNK
        # Under a link the points share their work, in steps too small for threads.
        return self._pointwise(self._cdf, x, sys.maxsize if self.chain.linked else block)

    def rvs(self, size: Size = None, random_state: Seed = None) -> Array:
        """Exact draws, of shape (*size, d), each in order."""
        shape = shape_of(size)
        rows = self._sampler.draw(int(np.prod(shape)), np.random.default_rng(random_state))
        return rows.reshape(*shape, len(self.names))

    def mean(self) -> Array:
        """The means, (d,)."""
        return np.array(self._moments[0])

    def cov(self) -> Array:
        """The covariance matrix, (d, d). It is NaN beside a variance that is infinite."""
        stds = self._moments[1]
        finite = np.where(np.isfinite(stds), stds, np.nan)
        covariance: Array = self._correlations * np.outer(finite, finite)
        np.fill_diagonal(covariance, stds**2)
        return covariance

    def entropy(self) -> float:
        """The mean of -logpdf, in nats."""
        return self.psi - self._mean_log_weight

    def kl(self, other: "JointLaw") -> float:
        """The mean under this law of log(self / other); inf if `other` rules out a part of it.

        Columns are matched by position.
        """
        if not isinstance(other, JointLaw) or len(other.names) != len(self.names):
            raise ValueError(
                f"kl needs another joint law of {len(self.names)} columns. "
                "Make one with fit, from_factors or from_marginals."
            )
        pairs = zip(self._factors, other._factors, strict=True)
        if any(own.low < theirs.low or own.high > theirs.high for own, theirs in pairs):
            return np.inf
        mean = mean_log_weight(self._detailed, other._factors, other.links)
        if mean < 1e-15 * LOG_ZERO:  # the other law has a hole where this one has mass
            return np.inf
        return max(other.psi - mean - self.entropy(), 0.0)

    def marginal(self, column: Column) -> Univariate:
        """The law of one column, given by name or index."""
        return self._marginals[index_of(column, self.names)]

    def factor(self, column: Column) -> Factor:
        """The law that a column would have if ordering did not select the rows.

        It is normalised on its `identified_range`, beyond which the data say nothing of it.
        """
        i = index_of(column, self.names)
        linked = [j for j, link in enumerate(self.links) if isinstance(link, GapLink)]
        if linked:
            lower, upper = self.names[linked[0] : linked[0] + 2]
            raise ValueError(
                f"This model links {lower} and {upper} through their gap, so it has no separate "
                "factors. Use marginal or conditional, or fit with Smooth(dependence=False)."
            )
        span = self.identified[i] if self.identified else self._factors[i].edges(0)[[0, -1]]
        errors = self._errors("factor_errors", i)
        return Factor(self.log_factors[i], check_bounds(tuple(span)), errors, self.names[i])

    def conditional(self, given: Mapping[Column, float]) -> "JointLaw":
        """The joint law of the other columns, when those in {name or index: value} are fixed."""
        fixed = fixed_values(given, self.names, self._factors)
        if not fixed:
            return self
        factors, links = cut_chain(self.chain, fixed, self.names)
        condition = ", ".join(f"{self.names[i]} = {value:.12g}" for i, value in fixed.items())
        return JointLaw(
            [factor.table for factor in factors],
            links,
            names=[name for i, name in enumerate(self.names) if i not in fixed],
            bounds=(factors[0].low, factors[-1].high),
            diagnostics=Diagnostics(
                "conditional", notes=(*self._conditions, f"Given {condition}.")
            ),
            supports=[(factor.low, factor.high) for factor in factors],
        )

    sf = _of_only_column("sf")
    hazard = _of_only_column("hazard")
    ppf = _of_only_column("ppf")
    isf = _of_only_column("isf")
    median = _of_only_column("median")
    var = _of_only_column("var")
    std = _of_only_column("std")
    interval = _of_only_column("interval")
    support = _of_only_column("support")
    band = _of_only_column("band")
    to_scipy = _of_only_column("to_scipy")

    def save(self, path: FilePath) -> None:
        """Write the law as JSON for `laese.load`, whole or not at all."""
        storage.save(self, path)

    def plot(self, data: Any = None, *arguments: Any, **options: Any) -> Any:
        """Draw the marginals and pairs over `data`; see `laese.display.plot_joint`."""
        from laese.display import plot_joint

        return plot_joint(self, data, *arguments, **options)

    def report(self, path: FilePath, data: Any = None, **options: Any) -> None:
        """Write a self-contained HTML page; see `laese.display.report_joint`."""
        from laese.display import report_joint

        report_joint(self, path, data, **options)

    def to_openturns(self) -> Any:
        """This law as an `openturns.Distribution`. It needs the extra `laese[openturns]`."""
        from laese.laws.openturns import distribution_of

        return distribution_of(self)

    def summary(self) -> dict[str, Any]:
        """The columns' marginal figures and the diagnostics, ready for `json.dumps`."""
        return summary_of(self._marginals, self.bounds, self.chain.linked, self.diagnostics)

    def __repr__(self) -> str:
        return text_of(self._marginals, self.bounds, self.diagnostics)

    def __getstate__(self) -> dict[str, Any]:
        """Everything else is remade on use."""
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @property
    def _conditions(self) -> tuple[str, ...]:
        return self.diagnostics.notes if self.diagnostics.method == "conditional" else ()

    @cached_property
    def _factors(self) -> list[Tailed]:
        """Each factor on the range that the order and the other columns' supports leave it."""
        lows, highs = np.clip(self.supports or [self.bounds] * len(self.names), *self.bounds).T
        lows, highs = np.maximum.accumulate(lows), np.minimum.accumulate(highs[::-1])[::-1]
        for name, low, high in zip(self.names, lows, highs, strict=True):
            if not low < high:
                raise ValueError(
                    f"The columns can never be in order: {name} would have to lie above {low:.12g} "
                    f"and below {high:.12g}. Check the order of the laws, and the bounds."
                )
        return list(map(Tailed, self.log_factors, lows.tolist(), highs.tolist()))

    @cached_property
    def _detailed(self) -> DetailedChain:
        return detailed_chain(self.chain)

    @cached_property
    def _marginals(self) -> list[Univariate]:
        return [
            Univariate(
                self._detailed.marginal(i) if self.links else factor.table,
                (factor.low, factor.high),
                self._errors("marginal_errors", i),
                self.names[i],
            )
            for i, factor in enumerate(self._factors)
        ]

    @cached_property
    def _moments(self) -> Array:
        return np.array([mean_and_std(one.grid, one.masses) for one in self._detailed.columns]).T

    @cached_property
    def _spreads(self) -> list[float]:
        """Each column's interquartile range, roughly."""
        return [
            float(np.ptp(np.interp([0.25, 0.75], np.cumsum(one.masses), one.grid.nodes.ravel())))
            for one in self.chain.columns
        ]

    @cached_property
    def _correlations(self) -> Array:
        return correlations(self._detailed)

    @cached_property
    def _mean_log_weight(self) -> float:
        return mean_log_weight(self._detailed, self._detailed.factors, self.links)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.chain, self._detailed)

    @cached_property
    def _capped(self) -> OrderedCdf | LinkedCdf:
        if self.chain.linked:
            return LinkedCdf(self.chain, self._detailed.columns[-1])
        return OrderedCdf(self.chain)

    @cached_property
    def _made_errors(self) -> dict[str, Sequence[Piecewise]]:
        return {}

    def _errors(self, kind: str, column: int) -> Errors:
        return None if getattr(self, kind) is None else partial(self._error_table, kind, column)

    def _error_table(self, kind: str, column: int) -> Piecewise:
        if kind not in self._made_errors:
            errors = getattr(self, kind)
            self._made_errors[kind] = errors() if callable(errors) else errors
        return self._made_errors[kind][column]

    def _pointwise(self, function: Callable[[Array], Array], x: Any, block: int) -> Array:
        points = points_of(x, self.names)
        rows = points.reshape(-1, len(self.names))
        values = np.empty(len(rows))

        def fill(part: slice) -> None:
            values[part] = function(rows[part])

        each_block(fill, len(rows), block)
        return values.reshape(points.shape[:-1])[()]

    def _logpdf(self, rows: Array) -> Array:
        values = np.full(len(rows), -self.psi)
        for factor, column in zip(self._factors, rows.T, strict=True):
            values += factor(column)
        for first in range(0, len(rows), BLOCK):
            block, columns = values[first : first + BLOCK], rows[first : first + BLOCK].T.copy()
            for i, link in enumerate(self.links):
                lower, upper = columns[i : i + 2]
                block[self._out_of_order(i, lower, upper)] -= np.inf
                if isinstance(link, GapLink):
                    with np.errstate(invalid="ignore", over="ignore"):  # gaps to and from infinity
                        np.add(block, link.log_between(lower, upper), block, where=block > -np.inf)
        return values

    def _out_of_order(self, i: int, lower: Array, upper: Array) -> Indices:
        """The rows whose column i is above the next, by more than `fit` would take for a tie."""
        rows = np.flatnonzero(lower > upper)
        if not len(rows):
            return rows
        slack = TIE * np.abs(np.nan_to_num(upper[rows])) + CANCELLATION * self._spreads[i + 1]
        return rows[lower[rows] > upper[rows] + slack]

    def _cdf(self, rows: Array) -> Array:
        if not self.links:
            return self.marginal(0).cdf(rows[:, 0])
        # A cap on a column also caps those before it.
        caps = np.minimum.accumulate(rows[:, ::-1], axis=1)[:, ::-1]
        low, high = self.chain.grid.edges[[0, -1]]
        values = np.where(np.isnan(caps[:, 0]), np.nan, caps[:, 0] >= high)
        inside = (low < caps[:, 0]) & (caps[:, 0] < high)
        if inside.any():
            values[inside] = np.minimum(self._capped(np.minimum(caps[inside], high)), 1)
        return values
