"""The classical step estimates: the masses that maximise the likelihood with no smoothness at all.

Every span here is closed: an open end has been moved to the next float.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from laese.numerics.arrays import Array, Mask
from laese.truncation.spans import Spans, count_up_to

_MOST_ROUNDS = 1500
_MOST_WORK = 3e8  # rounds times spans, so that a huge sample ends within a minute
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Steps:
    """`masses` (m,) that lie between `starts` and `points`, which are equal for an exact value."""

    starts: Array
    points: Array
    masses: Array
    settled: bool = True

    @property
    def loose(self) -> Mask:
        """Where there is censored mass that could lie however far out."""
        return np.asarray((np.isinf(self.starts) | np.isinf(self.points)) & (self.masses > 1e-9))

    def mirrored(self) -> Self:
        return type(self)(-self.points[::-1], -self.starts[::-1], self.masses[::-1], self.settled)


def product_limit(seen: Spans, windows: Spans, after: float) -> Steps:
    """For low limits and right censoring, given a value above `after`. Cost O(n log n)."""
    events = seen[seen.exact & (seen.first > after)]
    points, places = np.unique(events.first, return_inverse=True)
    counts = np.bincount(places, events.counts, len(points))
    gone = np.where(seen.exact, np.nextafter(seen.first, np.inf), seen.first)
    at_risk = count_up_to(windows.first, windows.counts, points) - count_up_to(
        gone, seen.counts, points
    )
    # On cells, a value may come just before the centroid of its own window.
    hazards = np.divide(counts, at_risk, out=np.zeros(len(points)), where=at_risk >= counts)
    survival = np.cumprod(np.append(1.0, 1 - hazards))
    masses = survival[:-1] * hazards
    censored = seen.first[~seen.exact]
    if not len(censored) or (len(points) and points[-1] > censored.max()):
        return Steps(points, points, masses)
    starts = np.append(points, censored.max())
    return Steps(starts, np.append(points, np.inf), np.append(masses, survival[-1]))


def self_consistent(seen: Spans, windows: Spans) -> Steps:
    """For any censoring and any windows, by iteration. Each round costs O(n).

    Each mass becomes its expected count over its exposure, which never lowers the likelihood. That
    hardly moves mass within wide intervals, so those take a Newton step on the CDF as well.
    """
    starts, points = _innermost(seen, windows)
    in_seen, in_window = _Cover(seen, starts, points), _Cover(windows, starts, points)

    def improve(log_masses: Array) -> tuple[Array, float]:
        masses = np.exp(log_masses - log_masses.max())
        (shares, fit), (exposure, cost) = in_seen.weigh(masses), in_window.weigh(masses)
        masses *= np.divide(shares, exposure, out=np.zeros(len(masses)), where=exposure > 0)
        return np.log(np.maximum(masses / masses.sum(), _TINY)), fit - cost

    def pooled(log_masses: Array) -> Array:
        """The iterative convex minorant of Groeneboom: each point of the CDF moves as if alone."""
        from scipy.optimize import isotonic_regression

        masses = np.exp(log_masses) / np.exp(log_masses).sum()
        (shares, fit), (exposure, cost) = in_seen.weigh(masses), in_window.weigh(masses)
        bends = in_seen.bends(masses) + in_window.bends(masses) + 1e-9
        alone = np.cumsum(masses)[:-1] - np.diff(shares - exposure) / bends
        cdf = isotonic_regression(alone, weights=bends).x.clip(0, 1)
        for length in (1, 0.5, 0.1):
            trial = (1 - length) * masses + length * np.diff(cdf, prepend=0, append=1)
            if in_seen.weigh(trial)[1] - in_window.weigh(trial)[1] > fit - cost:
                return np.asarray(np.log(np.maximum(trial, _TINY)))
        return log_masses

    here, longest = np.zeros(len(points)), 4.0
    for done in range(min(_MOST_ROUNDS, 1 + int(_MOST_WORK / len(seen.counts)))):
        if not in_seen.single.all() and (done < 50 or done % 10 == 0):  # it soon has done its part
            here = pooled(here)
        once, _ = improve(here)
        twice, to_beat = improve(once)
        if (change := np.abs(np.exp(twice) - np.exp(once)).sum()) < 1e-11:
            break
        # Squared extrapolation: plain rounds crawl where windows are narrow or intervals wide.
        step, bend, weights = once - here, twice - 2 * once + here, np.exp(twice)
        length = np.clip(np.sqrt(weights @ step**2 / (weights @ bend**2 + _TINY)), 1, longest)
        leap, value = improve(here + np.clip(2 * length * step + length**2 * bend, -30, 30))
        here, longest = (leap, 2 * longest) if value >= to_beat else (twice, max(length / 4, 2))
        longest = min(longest, 1e6)
    return Steps(starts, points, np.exp(twice), bool(change < 1e-6))


def _innermost(seen: Spans, windows: Spans) -> tuple[Array, Array]:
    """The only intervals that can hold mass (Turnbull 1976, as corrected by Frydman 1994)."""
    lefts = np.append(seen.first, np.nextafter(windows.last[windows.last < np.inf], np.inf))
    rights = np.append(seen.last, np.nextafter(windows.first[windows.first > -np.inf], -np.inf))
    marks = np.append(lefts, rights)
    order = np.argsort(marks, kind="stable")
    turns = np.flatnonzero((order[:-1] < len(lefts)) & (order[1:] >= len(lefts)))
    starts, points = marks[order[turns]], marks[order[turns + 1]]
    begun = count_up_to(seen.first, seen.counts, starts)
    held = begun > count_up_to(seen.last, seen.counts, points, strictly=True)
    return starts[held], points[held]


class _Cover:
    """Which of the innermost intervals lie in each span."""

    def __init__(self, spans: Spans, starts: Array, points: Array) -> None:
        first, stop = (
            starts.searchsorted(spans.first),
            points.searchsorted(spans.last, side="right"),
        )
        held, size = first < stop, len(points) + 1
        keys, places = np.unique(first[held] * size + stop[held], return_inverse=True)
        self._first, self._stop = np.divmod(keys, size)
        self._counts = np.bincount(places, spans.counts[held])
        self.single = self._stop == self._first + 1

    def weigh(self, masses: Array) -> tuple[Array, float]:
        """Each interval's sum of count / mass over its spans, and the sum of count * log(mass)."""
        size, inside = len(masses), self._inside(masses)
        weights = self._counts / np.maximum(inside, 1e-200)
        wide = weights * ~self.single
        changes = np.bincount(self._first, wide, size + 1) - np.bincount(self._stop, wide, size + 1)
        sums = np.maximum(np.cumsum(changes)[:-1], 0) + np.bincount(
            self._first, weights - wide, size
        )
        return np.asarray(sums, float), float(self._counts @ np.log(inside))

    def bends(self, masses: Array) -> Array:
        """Between each two intervals, the sum of count / mass**2 over spans that end there."""
        terms, size = self._counts / np.maximum(self._inside(masses), 1e-100) ** 2, len(masses) + 1
        sums = np.bincount(self._first, terms, size) + np.bincount(self._stop, terms, size)
        return np.asarray(sums[1:-1], float)

    def _inside(self, masses: Array) -> Array:
        running = np.append(0.0, np.cumsum(masses))
        inside = np.maximum(running[self._stop] - running[self._first], 1e-13 * running[-1])
        # A difference of running sums would lose a mass that is tiny beside the rest.
        return np.where(self.single, np.maximum(masses[self._first], _TINY), inside)
