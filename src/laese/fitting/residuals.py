"""Where a column's data depart from its fitted marginal."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from laese.fitting.cells import Tally
from laese.fitting.series import FINEST_IN_CELLS
from laese.numerics.arrays import Array, Indices
from laese.numerics.piecewise import Piecewise
from laese.numerics.product import blocks_of
from laese.numerics.quadrature import TO_RUNNING, UNIT_WEIGHTS, Grid

MOST_CUTS, MOST_DETAILS = 4096, 4

# On top of the logarithm of the number of runs. Knots put where noise misfits would fit the noise.
SURPRISE = 5.5


@dataclass(frozen=True, eq=False)
class Residuals:
    """The rows seen and expected below each of the `cuts`, which lie between the values."""

    cuts: Array
    seen: Array
    expected: Array
    n: float

    @classmethod
    def of(cls, tally: Tally, grid: Grid, masses: Array) -> Self:
        """Against the marginal that has these `masses` at the grid's nodes."""
        before = np.cumsum(masses.sum(axis=1)) - masses.sum(axis=1)
        cdf = Piecewise.through(grid, before[:, None] + (masses / UNIT_WEIGHTS) @ TO_RUNNING)
        values, seen = tally.values, np.cumsum(tally.counts)
        stride = 1 + len(values) // MOST_CUTS
        cuts = (values[:-1] + np.diff(values) / 2)[::stride]
        return cls(cuts, seen[:-1:stride], seen[-1] * cdf(cuts), seen[-1])

    @property
    def distance(self) -> float:
        """The largest distance between the two CDFs."""
        return float(np.abs(self.seen - self.expected).max() / self.n)

    def details(self, knots: Array, resolution: float) -> Array:
        """Rows (start, stop, step) for stretches that misfit because the knots are too far apart.

        Runs of 1, 2, 4, ... values are scanned for too many rows or too few, as at a narrow peak,
        and for a surplus in one half and a lack in the other, as at a jump.
        """
        count = len(self.cuts)
        lengths = [2**k for k in range(max(count // 4, 1).bit_length())]
        firsts = [np.arange(0, count - length, max(length // 4, 1)) for length in lengths]
        sizes = [len(first) for first in firsts]
        first = np.concatenate(firsts)
        last = first + np.repeat(lengths, sizes)
        middle = (first + last) // 2
        left, right = self._surprise(first, middle), self._surprise(middle, last)
        peak = np.abs(self._surprise(first, last))
        # Two surprises side by side are much rarer than one of their joint size.
        jump = (2 * np.minimum(np.abs(left), np.abs(right)) + 4.3) * (left * right < 0)
        surprise = np.maximum(peak, jump)
        threshold = np.repeat(np.log(np.maximum(sizes, 1)), sizes) + SURPRISE
        threshold += 1e-5 * self.n  # less is not worth another fit, however sure
        if not (surprise > threshold).any():
            return np.empty((0, 3))
        # Heaping and duplicates make counts vary everywhere, and more knots are no cure for that.
        for scale in blocks_of(sizes):
            if scale.stop - scale.start > 60:
                surprise[scale] /= max(np.median(peak[scale]) / 0.3, 1)

        trim = (last - first) // 3 * (jump > peak)
        first, last = first + trim, last - trim
        starts, stops = self.cuts[first], self.cuts[last]
        steps = np.maximum((stops - starts) / 3.1, FINEST_IN_CELLS * resolution)
        # Values that lie far apart, as when rounded to two digits, say nothing of finer detail.
        apart = (stops - starts) / (last - first)
        steps = np.maximum(steps, np.where(apart > 1.5 * resolution, 1.3 * apart, 0))
        spacing = np.diff(knots)[knots[1:-1].searchsorted((starts + stops) / 2)]
        within = (knots[0] <= starts) & (stops <= knots[-1])
        excess = np.where(within & (steps < spacing / 2), surprise - threshold, 0)
        details: list[tuple[float, float, float]] = []
        while len(details) < MOST_DETAILS and excess.max() > 0:
            worst = excess.argmax()
            details.append((starts[worst], stops[worst], steps[worst]))
            excess[(first < last[worst]) & (last > first[worst])] = 0
        return np.reshape(details, (-1, 3))

    def _surprise(self, first: Indices, last: Indices) -> Array:
        """Half the Poisson deviance between those cuts, negative where rows are lacking."""
        seen = self.seen[last] - self.seen[first] + 1e-9
        expected = np.maximum(self.expected[last] - self.expected[first], 1e-9)
        return np.copysign(seen * np.log(seen / expected) - seen + expected, seen - expected)
