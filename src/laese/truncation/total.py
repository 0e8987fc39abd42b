"""How many rows there were before truncation.

A row whose window holds a share p of the law stands for (1 - p) / p others that were not seen.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from laese.fitting.samples import spread
from laese.laws.univariate import Univariate
from laese.numerics.arrays import Array
from laese.numerics.piecewise import Piecewise
from laese.numerics.quadrature import Grid
from laese.truncation.edges import regions_of
from laese.truncation.independence import Independence
from laese.truncation.latent import Fit
from laese.truncation.rows import noise
from laese.truncation.sample import Range, Sample
from laese.truncation.spans import Spans, count_up_to

# Under dependence, the number missed is off by about this power of the odds that a pair of rows is
# concordant. It and the next were set by simulation: `benchmarks/truncated.py totals`.
_DEPENDENCE_POWER = 5.0
_UNSEEN_WEIGHT = 4.0


@dataclass(frozen=True)
class Total:
    """`seen` rows are in the data. `heaviest` is how many a single one of them stands for."""

    estimate: float
    lower: float
    upper: float
    level: float
    seen: float
    heaviest: float

    def __repr__(self) -> str:
        counts = (self.estimate, self.lower, self.upper, self.seen)
        estimate, lower, upper, seen = map(count_text, counts)
        return (
            f"{estimate} rows before truncation ({100 * self.level:g}% interval {lower} to "
            f"{upper}), of which {seen} were seen"
        )


def count_text(count: float) -> str:
    return f"{count:,.0f}" if count < 1e12 else f"{count:.2g}"


def total_of(fit: Fit, independence: Independence, within: Range, level: float) -> Total:
    """The total of the rows whose recorded values lie `within` that range and the condition."""
    from scipy.special import gammaincinv

    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    sample, law = independence.sample, fit.law
    regions, (low, high) = regions_of(sample), _whole_cells(sample, within)
    windows = regions[regions.spans.counts < 0]
    # A law that version 0.1.0 saved lacks the shares of blurred windows, whose mean was a half.
    shares = fit.shares if len(fit.shares) == len(windows.shared) else [0.5] * len(windows.shared)
    parts = zip((windows.spans, *windows.shared), (1.0, *shares), strict=True)
    pieces = [(part.first, part.last, share) for part, share in parts]
    counts = -windows.spans.counts
    observable = sum(share * _mass(law, first, last) for first, last, share in pieces)
    counted = sum(share * _mass(law, *np.clip([a, b], low, high)) for a, b, share in pieces)
    observable = np.maximum(observable, 1e-100)
    weights = np.maximum(_mass(law, np.array([low]), np.array([high])) - counted, 0) / observable
    seen, missed = _seen_within(law, sample.seen, within), float(counts @ weights)
    if missed < 1e-9 * sample.n:
        return Total(seen, seen, seen, level, seen, 1.0)

    # Which rows chanced to be seen: the gamma interval of Fay and Feuer (1997). Its upper end
    # allows for one more row, heavier than any seen, since nearly empty windows mostly show none.
    heaviest, variance = float(weights.max()), counts @ (weights * (1 + weights))
    unseen = np.array([0, _UNSEEN_WEIGHT * heaviest])
    means, variances = missed + unseen, variance + unseen**2
    tails = np.array([1 - level, 1 + level]) / 2
    limits = gammaincinv(means**2 / variances, tails) * variances / means
    chance = np.log(np.maximum(limits, 1e-100) / missed)

    rates = counts / observable / missed
    error = _error(law, pieces, rates, weights, (low, high))
    reach = np.hypot(chance, NormalDist().inv_cdf(tails[1]) * error) + _doubt(independence)
    lower, upper = seen + missed * np.exp(np.minimum(reach, 200) * [-1, 1])
    return Total(seen + missed, float(lower), float(upper), level, seen, 1 + heaviest)


def _whole_cells(sample: Sample, within: Range) -> Range:
    half, (low, high) = sample.resolution / 2, sample.condition
    unobservable = sample.strict[0] and low > sample.support[0] and not sample.ties[0].total
    low = low + half if unobservable else low - half
    return max(low, within[0] + half), min(high, within[1]) + half


def _mass(law: Univariate, first: Array, last: Array) -> Array:
    """Taken from the nearer tail, where a difference keeps its digits."""
    below = law.cdf(last)
    return np.maximum(
        np.where(below < 0.5, below - law.cdf(first), law.sf(first) - law.sf(last)), 0
    )


def _seen_within(law: Univariate, seen: Spans, within: Range) -> float:
    """A censored row that straddles an end counts by the chance that it lies inside."""
    low, high = within + noise(np.array(within), spread(seen.first))
    inside = ((seen.first > low) | (low == -np.inf)) & (seen.last <= high)
    torn = seen[~inside & ~seen.exact]
    part = _mass(law, *np.clip([torn.first, torn.last], low, high))
    chances = part / np.maximum(_mass(law, torn.first, torn.last), 1e-300)
    return seen[inside].total + round(float(torn.counts @ chances), 6)


def _error(
    law: Univariate,
    pieces: list[tuple[Array, Array, float]],
    rates: Array,
    weights: Array,
    counted: Range,
) -> float:
    """The relative error that the number missed inherits from the fitted law."""
    errors = law.errors
    assert isinstance(errors, Piecewise)
    edges = Grid(errors.edges).split(8).edges
    cuts = np.concatenate([edges, counted, *(np.append(a, b) for a, b, _ in pieces)])
    cuts = np.unique(np.clip(cuts, edges[0], edges[-1]))
    middles = cuts[:-1] + np.diff(cuts) / 2

    def over_windows(terms: Array) -> Array:
        opened = sum(s * count_up_to(first, terms, middles) for first, _, s in pieces)
        return np.asarray(
            opened - sum(s * count_up_to(last, terms, middles) for _, last, s in pieces)
        )

    inside = (middles > counted[0]) & (middles < counted[1])
    effect = inside * (rates.sum() - over_windows(rates)) - over_windows(rates * weights)
    return float(np.linalg.norm(errors.sum_over(middles, effect * _mass(law, cuts[:-1], cuts[1:]))))


def _doubt(independence: Independence) -> Array:
    """How much further the lower and upper limits go, in logs, where independence is rejected.

    Values that rise with a one-sided limit fall inside it more often than the law says.
    """
    if not independence.rejected:
        return np.zeros(2)
    tau = float(np.clip(independence.statistic, -0.9, 0.9))
    sides = np.array([tau > 0, tau < 0]) | all(independence.sample.truncated)
    return np.asarray(sides * _DEPENDENCE_POWER * abs(math.log((1 + tau) / (1 - tau))))
