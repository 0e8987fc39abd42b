"""Checks of what a chain assumes: the product form, and independence of columns two apart."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np
from numpy.polynomial import legendre

from laese.fitting.cells import Pairs, Tally
from laese.fitting.extent import is_scattered
from laese.fitting.link_terms import LinkedFit
from laese.fitting.product_form import ProductFit
from laese.laws.diagnostics import PairCheck, TripleCheck
from laese.numerics.arrays import Array
from laese.numerics.concordance import ordered_concordance
from laese.numerics.cumulative import Cumulative
from laese.numerics.piecewise import Piecewise
from laese.numerics.quadrature import gauss_rule, log_sum

# A departure smaller than these is not worth a link, however sure.
_NEGLIGIBLE_COST = 5e-4
_NEGLIGIBLE_TAU = 0.03

# Separate factors would have to be too steep for gaps below this share of the interquartile range.
_NARROW = 0.03

# A normal law's entropy, less the mean logarithm of the distance between two draws from it.
_NORMAL_ENTROPY_GAP = 1.707

_TRIPLE_LEVEL = 0.01
_TRIPLE_COST = 0.005


def first_look(
    names: tuple[str, str], pairs: Pairs, tallies: Sequence[Tally], level: float
) -> PairCheck:
    """What can be told of the product form without fitting it: mainly conditional Kendall's tau."""
    test = ordered_concordance(
        pairs.lower, pairs.upper, _as_evidence(pairs, tallies).counts, most_rows=250
    )
    tau, pvalue = test.taus[1], min(2 * test.pvalue, 1.0)  # there are two looks
    holds = pvalue > level or abs(tau) < _NEGLIGIBLE_TAU
    n, step = pairs.counts.sum(), max(tally.resolution for tally in tallies)
    gaps = pairs.upper - pairs.lower
    if not step and (gaps == 0).sum() > 2 and pairs.counts[gaps == 0].sum() > 1e-3 * n:
        holds, pvalue = False, 0.0  # under the product form, exact values tie only in piles
    narrow = _NARROW * min(map(_interquartile_range, tallies))
    if holds and (not gaps.any() or pairs.counts[gaps < narrow].sum() > n / 2 > 2):
        holds, pvalue = False, math.nan
    return PairCheck(names, False, bool(holds), pvalue, tau)


def second_look(
    check: PairCheck, fit: ProductFit, i: int, pairs: Pairs, tallies: Sequence[Tally], level: float
) -> PairCheck:
    """The check, after a test of the fitted product form on its columns i and i + 1."""
    pvalue, cost = _misfit(fit, i, _as_evidence(pairs, tallies), tallies)
    pvalue = min(2 * pvalue, 1.0)
    if not check.product_form_holds:
        return check
    holds = pvalue > level or cost < _NEGLIGIBLE_COST
    return replace(check, product_form_holds=holds, pvalue=min(check.pvalue, pvalue))


def _as_evidence(pairs: Pairs, tallies: Sequence[Tally]) -> Pairs:
    """Copies of a row would pass for dependence, so they count only as far as they are distinct."""
    if not pairs.exact or not all(map(is_scattered, tallies)):
        return pairs
    copies = np.minimum(pairs.counts, 5 * np.median(pairs.counts))  # a pile is no sign of copying
    return replace(pairs, counts=pairs.counts * min(copies.sum() / (copies @ copies), 1))


def _interquartile_range(tally: Tally) -> float:
    ranks = np.cumsum(tally.counts)
    return float(np.ptp(tally.values[ranks.searchsorted(ranks[-1] * np.array([0.25, 0.75]))]))


def _misfit(fit: ProductFit, i: int, pairs: Pairs, tallies: Sequence[Tally]) -> tuple[float, float]:
    """The p-value against any smooth departure, and about what it costs in mean log-density.

    Given the upper value y, the lower one has the CDF A(x) / A(y), for the forward message A. So
    that ratio is uniform, whatever y is. A rounded or piled row covers an interval of ratios.
    """
    chain, order = fit.chain, pairs.upper.argsort()  # searches in order are far faster
    counts, n = pairs.counts[order], pairs.counts.sum()
    lower, upper = (
        series.extent.cells(values[order], tally.resolution).clip(*chain.grid.edges[[0, -1]])
        for series, values, tally in zip(
            fit.series[i : i + 2], (pairs.lower, pairs.upper), tallies, strict=True
        )
    )
    lower, upper = (cells if np.ptp(cells, axis=0).any() else cells[:1] for cells in (lower, upper))
    log_message = Cumulative(chain.grid, chain.log_forward[i] + chain.log_factors[i]).log_at
    within, weights = _nodes_in(upper)
    log_whole = np.maximum(log_message(within), -1e3)
    if len(weights) > 1:
        rest = Piecewise.through_logs(chain.grid, (chain.log_factors + chain.log_backward)[i + 1])
        log_weights = np.maximum(rest(within), -1e6) + np.log(weights)[:, None]
        log_whole = log_sum((log_weights + log_whole).T) - log_sum(log_weights.T)
    ratios, weights = _nodes_in(np.exp(np.minimum(log_message(lower) - log_whole, 0)))
    shapes = weights @ _orthonormal(ratios, 6)[1:]

    shares = (np.cumsum(tallies[1].counts) - tallies[1].counts / 2) / tallies[1].counts.sum()
    levels = _orthonormal(np.interp(pairs.upper[order], tallies[1].values, shares), 3)
    scores = (levels[:, None] * (shapes * np.sqrt(counts))).reshape(-1, len(counts))
    totals = scores @ np.sqrt(counts)
    # Cells lower the variance. The floor is for few rows, whose own variance says little.
    covariance = scores @ scores.T + (20 + 0.02 * n) * np.eye(len(totals))
    nested = [np.array([0, 1, 6, 7]), np.arange(6), np.arange(len(totals))]
    tests = [totals[at] @ np.linalg.solve(covariance[np.ix_(at, at)], totals[at]) for at in nested]
    pvalues = [_chi_square_tail(test, len(at)) for test, at in zip(tests, nested, strict=True)]
    return len(nested) * min(pvalues), float(tests[-1] / (2 * n))


def _nodes_in(cells: Array) -> tuple[Array, Array]:
    """A Gauss rule on each of the cells, (2, n); a single node on points, (1, n)."""
    nodes, weights = gauss_rule(4 if len(cells) > 1 else 1)
    return cells[0] + (cells[-1] - cells[0]) * nodes[:, None], weights


def _orthonormal(shares: Array, degree: int) -> Array:
    """Legendre's polynomials on [0, 1], on a new first axis."""
    norms = np.sqrt(2 * np.arange(degree + 1) + 1)
    return np.moveaxis(np.asarray(legendre.legvander(2 * shares - 1, degree) * norms, float), -1, 0)


def _chi_square_tail(statistic: float, freedom: int) -> float:
    """For an even number of degrees of freedom."""
    half = min(statistic / 2, 1e4)
    return math.exp(-half) * sum(half**k / math.factorial(k) for k in range(freedom // 2))


def excess_spread(fit: LinkedFit, pairs: Pairs, resolution: float) -> float:
    """How many times wider the fit makes the upper column, given the lower, than the rows show.

    Both widths are entropies. That of the rows comes from neighbours in the lower column, whose
    upper values differ by a normal amount if the law is normal, and by more in most other cases.
    """
    single = pairs.counts <= 2 * np.median(pairs.counts)  # a pile has no spread to compare
    order = np.argsort(pairs.lower[single], kind="stable")
    lower, upper = pairs.lower[single][order], pairs.upper[single][order]
    apart = np.maximum(np.abs(np.diff(upper)), resolution)
    spacings = np.maximum(lower[10:] - lower[:-10], resolution) * len(lower) / 10
    typical = pairs.counts[single].sum() > 0.8 * pairs.counts.sum()
    if len(lower) < 50 or not (typical and apart.all() and spacings.all()):
        return 1.0
    lower, upper = (x[:: len(x) // 4096 + 1] for x in (lower, upper))  # enough for a mean
    joint = -fit.log_density(lower, upper, fit.link.ruler.gap(lower, upper)).mean()
    return math.exp(joint - np.log(spacings).mean() - np.log(apart).mean() - _NORMAL_ENTROPY_GAP)


def check_triple(
    names: Sequence[str], rows: Array, counts: Array, n: float, repeats: float
) -> TripleCheck:
    """Whether the outer two of three columns, (k, 3), are independent given the middle one.

    Each gives its normal scores and their sizes, freed of their trend in the middle column. Any
    correlation r that is left costs a normal law -log(1 - r**2) / 2. The rows may be a sample of n,
    and each may have been copied `repeats` times.
    """
    middle = rows[:, 1] - np.median(rows[:, 1])
    terms = int(np.clip(len(rows) ** 0.4, 1, 12))
    waves = np.cos(np.pi * _shares(middle, counts)[:, None] * np.arange(terms))
    line = np.column_stack([np.ones(len(rows)), middle / (np.abs(middle).max() or 1)])
    trends = np.column_stack([waves, _normal_scores(middle, counts)])
    sides = []
    for column in rows[:, 0], rows[:, 2]:
        scores = _normal_scores(_residuals(column - np.median(column), line, counts), counts)
        scores = _residuals(scores, trends, counts)
        sizes = _residuals(np.abs(scores), np.column_stack([trends, scores]), counts)
        both = np.array([scores, sizes])
        sides.append(both / np.sqrt(np.maximum(both**2 @ counts, 1e-9))[:, None])
    products = (sides[0][:, None] * sides[1]).reshape(4, -1)
    correlations = np.clip(products @ counts, -0.9999, 0.9999)
    # Sampled rows come with all their repeats, so they count as clusters.
    variances = products**2 @ (counts * repeats if counts.sum() == n else counts**2)
    squares = correlations**2 / np.maximum(variances, 1e-300)
    # Half of the level goes to the plain correlation.
    pvalues = [math.erfc(math.sqrt(square / 2)) for square in squares]
    pvalue = min(2 * pvalues[0], 6 * min(pvalues[1:]), 1.0)
    cost = max(float(np.max(-np.log1p(-(correlations**2)) - variances)) / 2, 0.0)
    correlation = float(correlations[0])
    holds = pvalue > _TRIPLE_LEVEL or cost < _TRIPLE_COST
    first_name, middle_name, last_name = names
    return TripleCheck((first_name, middle_name, last_name), holds, pvalue, correlation, cost)


def _shares(values: Array, counts: Array) -> Array:
    """Mid-ranks, as shares of the rows."""
    places = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(places, counts)
    shares: Array = (np.cumsum(totals) - totals / 2)[places] / counts.sum()
    return shares


def _normal_scores(values: Array, counts: Array) -> Array:
    scores = np.linspace(-4, 4, 81)
    return np.interp(_shares(values, counts), [NormalDist().cdf(z) for z in scores], scores)


def _residuals(values: Array, terms: Array, counts: Array) -> Array:
    weighted = terms.T * counts
    residuals: Array = values - terms @ np.linalg.lstsq(weighted @ terms, weighted @ values)[0]
    return residuals
