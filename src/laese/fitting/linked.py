"""The smooth fit of two columns that move together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from laese.fitting.cells import Pairs, Tally
from laese.fitting.crossings import settled
from laese.fitting.gaps import choose_ruler, gap_tally, spread_over_cells
from laese.fitting.link_terms import LinkedFit, Terms
from laese.laws.arguments import TIE
from laese.numerics.arrays import Array
from laese.numerics.newton import maximise
from laese.numerics.points import PointsLikelihood
from laese.numerics.quadrature import log_sum
from laese.numerics.smoothness import Posterior, fit_smooth

# Gauss nodes along the level and along the gap. A fit must also hold on the next finer rule.
RULES = ((3, 2), (4, 3), (8, 5), (16, 8))

_MANY_POINTS = 20_000  # a larger rule is so slow to refine that it is allowed a larger error
_HOPELESS = 0.1  # an error in the logarithm of the mass


class TooThin(ValueError):
    """The rows lie on a curve, or so near one that no density describes them."""


def fit_linked(
    pairs: Pairs, tallies: Sequence[Tally], bounds: tuple[float, float], shared: Array
) -> LinkedFit:
    """Fit two neighbouring columns. Their knots are taken from `shared` where one is near."""
    rows = spread_over_cells(pairs, tallies, bounds)
    ruler = choose_ruler(rows)
    gaps = gap_tally(pairs, rows, ruler, max(tally.resolution for tally in tallies))
    if len(gaps.tally.values) < 2 or _lie_on_a_line(pairs):
        raise TooThin
    terms = Terms.of(ruler, gaps, tallies, bounds, shared)
    points = settled(rows, gaps, ruler, [series.extent for series in terms.own])
    sums, n = terms.sums(points, rows.counts), float(pairs.counts.sum())
    # To start with, the upper column and the gap are taken as independent.
    theta = np.zeros(len(sums))
    for series, block in zip((terms.upper, terms.gap), terms.blocks[1:3], strict=True):
        theta[block] = series.histogram(sums[block])
    # Spreading rows evenly over their cells blurs a narrow gap, and EM steps undo that where it
    # matters. They are few unless the rows are many, since they also sharpen the noise.
    blur = 0 if rows.mean_gap else (gaps.tally.resolution / terms.gap.extent.bulk.spread) ** 2
    sharpenings = min(1 + int(n / 20_000), 5) if blur > n**-0.5 else 0
    for nodes, finer in pairwise(RULES):
        start = PointsLikelihood(theta, sums, n, *terms.tabulate(*nodes))
        posterior = fit_smooth(start, terms.menus, n, sweeps=2 if n < 2000 else 4)
        fit = terms.fitted(posterior.optimum)
        allowed = 1e-3 * np.clip(len(start.offsets) / _MANY_POINTS, 1, 4) ** 2 + 2 / n
        error = latest = abs(terms.log_mass(fit, *finer))
        sharper = _sharpened(fit, posterior, terms, points, pairs.counts)
        for trial in islice(sharper, sharpenings if error < 10 * allowed else 0):
            if (latest := abs(terms.log_mass(trial, *finer))) > 10 * allowed:
                break  # this rule cannot follow a sharper fit
            fit = trial
        if latest < allowed:
            return fit
    if error > _HOPELESS:
        raise TooThin
    return fit


def _sharpened(
    fit: LinkedFit,
    posterior: Posterior[PointsLikelihood],
    terms: Terms,
    points: Array,
    counts: Array,
) -> Iterator[LinkedFit]:
    """EM steps, while they converge: each shares a row among its `points` as the last fit does."""
    optimum = posterior.optimum
    while True:
        here, log_density = optimum.expansion, fit.log_density(*points)
        sums = terms.sums(points, np.exp(log_density - log_sum(log_density.T)) * counts)
        start = replace(here.at(here.theta), sums=sums)
        last = maximise(start, posterior.prior, tolerance=0.1 + 1e-6 * here.n, most_steps=12)
        if not last.converged:
            return
        optimum = replace(last, steps=optimum.steps + last.steps)
        fit = terms.fitted(optimum)
        yield fit


def _lie_on_a_line(pairs: Pairs) -> bool:
    """Whether one column is the other in other units, say."""
    ends = [pairs.lower.argmin(), pairs.lower.argmax()]
    misses = pairs.upper - np.interp(pairs.lower, pairs.lower[ends], pairs.upper[ends])
    return len(misses) >= 10 and bool(np.abs(misses).max() <= TIE * np.abs(pairs.upper).max())
