"""The gaps between two neighbouring columns, and the ruler along which to measure them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from laese.fitting.cells import Pairs, Tally
from laese.fitting.extent import MOST_PILES, Extent, extent_of, piled, reach
from laese.numerics.arrays import Array, Mask
from laese.numerics.links import Ruler

# Points that cover a unit cell evenly in each column. Their gaps are even too, modulo the cell, or
# the law of the gap would get a ripple. Only an odd number of points can do both.
_CELL_POINTS = (np.array([range(9), [1, 6, 8, 5, 4, 3, 0, 2, 7]])[:, :, None] + 0.5) / 9
_GOLDEN = (5**0.5 - 1) / 2

# Each pile of gaps copies every jump of a column into the next, so small ones are smoothed over.
_LEAST_PILE = 0.03


@dataclass(frozen=True, eq=False)
class Spread:
    """Each row's count, shared among points (points, rows): one if it is exact, else nine.

    `mean_gap` is set if the gaps are narrower than the rounding, and were drawn to have that mean.
    """

    lower: Array
    upper: Array
    counts: Array
    mean_gap: float = 0.0


@dataclass(frozen=True, eq=False)
class Gaps:
    """A tally of gaps, which of its values are piles, and whether there are smaller piles too.

    `of_pairs` has the pile of each pair, or NaN for one that is in none.
    """

    tally: Tally
    is_pile: Mask
    has_small_piles: bool
    of_pairs: Array

    @property
    def extent(self) -> Extent:
        """Rounding both columns blurs a gap by a whole step each way, and not by a half."""
        extent, step = extent_of(self.tally, (0, np.inf), self.is_pile), self.tally.resolution
        high = extent.high.mirrored().lowered(step / 2).mirrored()
        return replace(extent, low=extent.low.lowered(step / 2), high=high)


def spread_over_cells(
    pairs: Pairs, tallies: Sequence[Tally], bounds: tuple[float, float]
) -> Spread:
    steps = np.array([column.resolution for column in tallies])[:, None, None]
    values = np.array([[pairs.lower], [pairs.upper]])
    if not steps.any():
        return Spread(values[0], values[1], pairs.counts[None])
    starts, stops = np.clip([values - steps / 2, values + steps / 2], *reach(tallies, bounds))
    counts = np.tile(pairs.counts / 9, (9, 1))
    # Rounding leaves the mean gap as it is, however narrow.
    mean_gap = float(np.average(pairs.upper - pairs.lower, weights=pairs.counts))
    if not 0 < mean_gap < steps.min() / 2:
        lower, upper = np.sort(starts + (stops - starts) * _CELL_POINTS, axis=0)
        return Spread(lower, upper, counts)
    gaps = _narrow_gaps(pairs.upper - pairs.lower, float(steps.mean()), mean_gap)
    first, last = np.maximum(starts[1], starts[0] + gaps), np.minimum(stops[1], stops[0] + gaps)
    upper = np.minimum(first + (last - first) * _CELL_POINTS[1], stops[1])
    return Spread(np.maximum(upper - gaps, starts[0]), upper, counts, mean_gap)


def _narrow_gaps(rounded: Array, step: float, mean: float) -> Array:
    """Nine quantiles of each true gap, for gaps so narrow that most rows tie.

    The data then tell little but the mean, so the law is taken as the exponential one.
    """
    t = np.linspace(0, 1, 65)[:, None]
    least = np.maximum(rounded - step, 0)
    gaps = least + t * np.minimum(rounded + step - least, 10 * mean)
    weights = np.exp((least - gaps) / mean) * np.maximum(step - np.abs(gaps - rounded), 0)
    running = np.cumsum(weights[1:] + weights[:-1], axis=0)
    # Each row has levels of its own, or no gap would reach the tail.
    levels = _CELL_POINTS[0] + (_GOLDEN * np.arange(len(rounded)) % 1 - 0.5) / 9
    cells = (running < levels[:, None] * running[-1]).sum(axis=1)
    quantiles: Array = least + (cells + 0.5) * (gaps[1] - gaps[0])
    return quantiles


def gap_tally(pairs: Pairs, rows: Spread, ruler: Ruler, resolution: float) -> Gaps:
    """The gaps, rounded to the width that the columns' rounding gives a typical one."""
    if rows.mean_gap:
        pairs = Pairs(rows.lower.ravel(), rows.upper.ravel(), rows.counts.ravel(), exact=False)
        resolution = 2 * rows.mean_gap
    gaps = ruler.gap(pairs.lower, pairs.upper)
    step = float(np.median(ruler.gap(pairs.upper, pairs.upper + resolution)))
    # Even exact gaps that are equal come out of a subtraction with the errors of the values.
    noise = np.median(ruler.gap(pairs.upper, pairs.upper + 16 * np.abs(np.spacing(pairs.upper))))
    unit = max(step, noise, 1e-13 * np.median(gaps), 1e-300)
    resolution = step if step == unit else 0
    values, places = np.unique(np.rint(gaps / unit) * unit, return_inverse=True)
    # Arithmetic can split one value into several, which lie far closer than the others do.
    if not resolution and len(values) > 2 and np.median(np.diff(values)) > 1000 * unit:
        is_new = np.diff(values, prepend=-np.inf) > 16 * unit
        values, places = values[is_new], (np.cumsum(is_new) - 1)[places]
    counts = np.bincount(places, pairs.counts).astype(float)
    tally = Tally(values, counts, resolution)
    found = piled(tally) | _lone_peaks(values, counts, 1.5 * unit)
    is_pile = found & (counts >= _LEAST_PILE * counts.sum())
    is_pile[[0, -1]] = found[[0, -1]]  # at an end, the spline could rise towards it without limit
    of_pairs = np.where(is_pile, values, np.nan)[places]
    return Gaps(tally, is_pile, bool((found & ~is_pile).any()), of_pairs)


def _lone_peaks(values: Array, counts: Array, radius: float) -> Mask:
    """Piles that `piled` misses: next to other piles, or split in two by the columns' rounding."""
    ranks = np.append(0, np.cumsum(counts))
    peaks = (counts >= max(1e-3 * ranks[-1], 5)) & (len(values) > 150)
    ends = values.searchsorted(values[peaks] + radius * np.array([[-1], [1], [-10], [10]]))
    near, around = ranks[ends[1::2]] - ranks[ends[::2]]
    peaks[peaks] = (near > 0.7 * around) & (counts[peaks] > 0.1 * near)
    return peaks & (np.count_nonzero(peaks) <= 2 * MOST_PILES)


def choose_ruler(rows: Spread) -> Ruler:
    """The ruler along which the gap depends least on the level, as judged by its entropy."""
    apart = rows.lower < rows.upper
    lower, upper, counts = rows.lower[apart], rows.upper[apart], rows.counts[apart]
    if len(counts) < 30 or rows.mean_gap:
        return Ruler()
    order = upper.argsort()
    order = order[np.argsort((upper + 1j * lower)[order], stable=True)]  # np.lexsort is slower
    ranks = np.cumsum(counts[order])
    picked = order[ranks.searchsorted(ranks[-1] * (np.arange(600) + 0.5) / 600)]
    lower, upper = lower[picked], upper[picked]
    least, greatest = lower.min(), upper.max()
    span = np.ptp(upper[[60, -60]]) or greatest - least
    poles = [*(least - span * np.array([0.03, 0.3, 1.5])), *(greatest + span * np.array([0.1, 1]))]
    # Where the gap would vanish if it followed its trend, as a ratio's does at zero.
    trend = np.cov(upper - upper[300], upper - lower)[0] if np.ptp(upper) else np.zeros(2)
    if abs(trend[1]) > 1e-3 * trend[0]:
        poles.append(upper.mean() - (upper - lower).mean() * trend[0] / trend[1])
    poles += [0.0] if abs(least) < 30 * span else []
    rulers = [Ruler()]
    for pole in poles:
        if (distance := max(least - pole, pole - greatest)) > 0:
            rulers.append(Ruler(float(pole), float(10 / distance)))

    def entropy(ruler: Ruler) -> float:
        quantiles = np.sort(ruler.gap(lower, upper))[15::38]
        spacings = np.diff(quantiles) + 1e-9 * quantiles[-1]
        return float(np.log(spacings).mean() + ruler.log_stretch(lower).mean())

    entropies = np.array([entropy(ruler) for ruler in rulers])
    entropies[0] -= 0.03  # a plain difference is preferred, unless the gain is clear
    return rulers[entropies.argmin()]
