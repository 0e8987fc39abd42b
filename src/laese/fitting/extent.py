"""Where a column's law lives: its piles, its bulk, and what happens at each end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from laese.fitting.cells import Tally
from laese.numerics.arrays import Array, Indices, Mask

MOST_PILES = 8
MOST_WILD_VALUES = 3
NARROW = 0.02  # of the bulk's spread: a cell that is narrower than the spline can easily follow

# In tail scales: how far the free part runs on past the last value of a thinning tail, and how near
# a bound must be for it to run up to that.
MARGIN = 8.0
NEAR = 14.0

_POWERS = np.linspace(-1.5, 1.5, 25)


@dataclass(frozen=True)
class End:
    """One end of the stretch on which the log-density is free.

    Beyond `edge` it falls off with the given `scale`, as far as `bound`. A power law at this end
    has its origin at `pole`, just outside the edge, or else at about `onset`, inside it. `step` is
    the finest detail worth having there.
    """

    edge: float
    scale: float
    bound: float
    pole: float
    step: float
    onset: float | None = None

    def lowered(self, distance: float) -> Self:
        """A lower end, with room for values that are blurred this far past it."""
        shift = min(distance, self.edge - self.bound)
        if shift <= 0:
            return self
        step, scale = max(self.step, shift), max(self.scale, shift)
        pole = min(self.pole, self.edge - shift - step / 2)
        return replace(self, edge=self.edge - shift, scale=scale, pole=pole, step=step)

    def mirrored(self) -> Self:
        onset = None if self.onset is None else -self.onset
        return type(self)(-self.edge, self.scale, -self.bound, -self.pole, self.step, onset)


@dataclass(frozen=True, eq=False)
class Bulk:
    """The quantile function of a column's values, linear between `values` at `ranks`."""

    ranks: Array
    values: Array
    n: float

    def at(self, ranks: Array | float) -> Array:
        return np.asarray(np.interp(ranks, self.ranks, self.values))

    @cached_property
    def median(self) -> float:
        return float(self.at(self.n / 2))

    @cached_property
    def spread(self) -> float:
        """The interquartile range."""
        return float(self.at(0.75 * self.n) - self.at(0.25 * self.n))

    def mirrored(self) -> Self:
        return type(self)(self.n - self.ranks[::-1], -self.values[::-1], self.n)


@dataclass(frozen=True, eq=False)
class Extent:
    """`piles` has a row (start, stop, share) for each value that holds far more than its share."""

    bulk: Bulk
    low: End
    high: End
    piles: Array
    distinct: int

    def cells(self, values: Array, resolution: float) -> Array:
        """The starts and stops, (2, n), of the stretches that these values stand for."""
        cells: Array = values + resolution * np.array([[-0.5], [0.5]])
        for start, stop, _ in self.piles:
            cells[:, (start <= values) & (values <= stop)] = [[start], [stop]]
        return cells

    def in_pile(self, values: Array) -> Mask:
        """Which of the values lie in a pile's cell."""
        starts, stops = self.cells(values.ravel(), 0)
        return np.asarray(starts < stops).reshape(values.shape)

    @property
    def seen(self) -> tuple[float, float]:
        """The range of the bulk and the piles."""
        ends = np.append(self.bulk.values[[0, -1]], self.piles[:, :2])
        return float(ends.min()), float(ends.max())


def extent_of(tally: Tally, bounds: tuple[float, float], is_pile: Mask | None = None) -> Extent:
    is_pile = piled(tally) if is_pile is None else is_pile
    values, counts = tally.values[~is_pile], tally.counts[~is_pile]
    tame = slice(_wild(values, counts), len(values) - _wild(-values[::-1], counts[::-1]))
    values, counts = values[tame], counts[tame]
    floor, cap = reach([tally], bounds)
    half = tally.resolution / 2
    ranks = np.cumsum(counts)
    if half:
        cells = np.clip(np.column_stack([values - half, values + half]), floor, cap)
        bulk = Bulk(np.column_stack([ranks - counts, ranks]).ravel(), cells.ravel(), ranks[-1])
    else:
        bulk = Bulk(ranks - counts / 2, values, ranks[-1])

    centres = tally.values[is_pile]
    radii = half or _pile_radii(tally.values, np.flatnonzero(is_pile), bulk.spread)
    cells = np.clip(np.column_stack([centres - radii, centres + radii]), floor, cap)
    shares = tally.counts[is_pile] / tally.counts.sum()
    low = _lower_end(bulk, bounds[0], floor, tally.resolution)
    high = _lower_end(bulk.mirrored(), -bounds[1], -cap, tally.resolution).mirrored()
    return Extent(bulk, low, high, np.column_stack([cells, shares]), len(values))


def reach(tallies: Sequence[Tally], bounds: tuple[float, float]) -> tuple[float, float]:
    """The bounds, or zero: data of one sign most likely measure what cannot change sign."""
    if tallies[0].counts.sum() < 8:
        return bounds
    floor = max(bounds[0], 0.0 if tallies[0].values[0] >= 0 else -np.inf)
    cap = min(bounds[1], 0.0 if tallies[-1].values[-1] <= 0 else np.inf)
    return floor, cap


def is_scattered(tally: Tally) -> bool:
    """Whether the values are spaced as exact draws are, not evenly as rounded or binned ones."""
    if tally.resolution or not tally.exact or len(tally.values) < 3:
        return False
    return bool(np.abs(np.diff(np.log(np.diff(tally.values[:500])))).mean() > 0.6)


def piled(tally: Tally) -> Mask:
    counts = tally.counts
    spared = 5 if tally.resolution else 2  # values that must be left for the bulk
    if len(counts) <= spared or counts.max() < max(5, 1e-3 * counts.sum()):
        return np.zeros(len(counts), bool)
    around = np.concatenate([counts[2:0:-1], counts, counts[-2:-4:-1]])
    neighbours = np.sort([around[:-4], around[1:-3], around[3:-1], around[4:]], axis=0)
    # Two piles may be next to each other, but on a lattice that is how a narrow peak looks.
    usual = neighbours[-1 if tally.resolution else -2]
    ratio = np.full(len(counts), 5.0)
    ratio[[0, -1]] = 2.5 if tally.resolution else 4
    surprise = counts * np.log(counts / usual) - counts + usual
    found: Mask = (counts > ratio * usual) & (counts > 1e-3 * counts.sum())
    found &= surprise > (8 if tally.resolution else 4)
    most = min(MOST_PILES, len(counts) - spared)
    found[np.argsort(-counts * found, kind="stable")[most:]] = False
    return found


def _pile_radii(values: Array, places: Indices, spread: float) -> Array:
    """A pile of exact values becomes a cell so narrow that no other value falls in it."""
    around = np.concatenate([[-np.inf], values, [np.inf]])
    centres = values[places]
    room = np.minimum(centres - around[places], around[places + 2] - centres)
    radii: Array = np.maximum(
        np.minimum(room / 3, 1e-4 * spread), 256 * np.abs(np.spacing(centres))
    )
    return radii


def _wild(values: Array, counts: Array) -> int:
    """How many of the lowest values lie so far out that only the tail need reach them."""
    ranks = np.cumsum(counts)
    middle = int(ranks.searchsorted(ranks[-1] / 2))
    quartiles = values[ranks.searchsorted(ranks[-1] * np.array([0.25, 0.75]))]
    for wild in range(min(MOST_WILD_VALUES, middle // 3), 0, -1):
        reach = max(values[middle] - values[wild], quartiles[1] - quartiles[0])
        few = ranks[wild - 1] <= min(MOST_WILD_VALUES, ranks[-1] / 8, 1 + ranks[-1] / 400)
        if few and values[wild] - values[wild - 1] > 4.3 * reach:
            return wild
    return 0


def _lower_tail(bulk: Bulk) -> tuple[float, float]:
    """The scale on which the law fades below its least value, and how abruptly it ends.

    In any tail, j times the j-th spacing from the end is about exponential with mean
    scale * j ** power. The power is 1 at a hard edge, 0 in an exponential tail, and below 0 in a
    heavy one. Both are posterior means.
    """
    ranks = np.arange(1, int(np.clip(bulk.n / 3, min(4, bulk.n - 1), 60)) + 1)
    spacings = ranks * np.diff(bulk.at(bulk.ranks[0] + np.append(0, ranks)))
    least = 256 * abs(float(np.spacing(bulk.values[0])))
    scales = np.maximum((spacings * ranks ** -_POWERS[:, None]).mean(axis=1), least)
    log_weights = -len(ranks) * np.log(scales) - _POWERS * np.log(ranks).sum() - _POWERS**2
    weights = np.exp(log_weights - log_weights.max())
    return float(weights @ scales / weights.sum()), float(weights @ _POWERS / weights.sum())


def _lower_end(bulk: Bulk, bound: float, floor: float, resolution: float) -> End:
    least, span = float(bulk.values[0]), float(bulk.values[-1] - bulk.values[0])
    scale, power = _lower_tail(bulk)
    margin = min(MARGIN * scale, 1.5 * span) * float(np.clip((0.85 - power) / 0.45, 0, 1))
    room = least - floor
    if room <= (NEAR * scale if floor == bound else max(4 * scale, margin)):
        step = max(room, scale / 8, resolution / 16) / 2
        # The more rows have kept to one side of zero, the less mass is left for the other.
        return End(
            floor, scale / float(np.clip(bulk.n**2 / 20, 2, 200)), bound, floor - step / 2, step
        )
    step = max(scale, resolution)
    pole = floor if room < 1.3 * span else least - margin - step / 2
    # A tail that is not heavy may be a power law that starts a little way out.
    onset = least - 2 * scale if power > -0.1 and margin > 2 * scale else None
    return End(least - margin, scale, bound, min(pole, least - margin - step / 2), step, onset)
