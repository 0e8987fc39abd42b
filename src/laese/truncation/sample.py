"""Truncated rows as the estimates read them, and what those rows can identify."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np

from laese.fitting.cells import Step, tally
from laese.fitting.grids import BitGrid
from laese.fitting.samples import refuse_degenerate, spread
from laese.numerics.arrays import Array, Mask
from laese.truncation.axis import Axis
from laese.truncation.rows import Closed, noise
from laese.truncation.spans import Parts, Spans, count_up_to, quantile
from laese.truncation.steps import product_limit
from laese.truncation.summary import TruncatedSummary

_ENOUGH_TO_FINISH = 5  # values after the last censored one
_LARGE_STEP = 0.04

Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Sample:
    """`rows` (4, m) and `counts` (m,) are the whole rows, or else cells of them.

    In that case `margins` holds the groups of their `Parts` more finely. `resolution` is the
    step to which the exact values were rounded, or 0.
    """

    axis: Axis
    bounds: Range
    closed: Closed
    resolution: float
    rows: Array
    counts: Array
    margins: tuple[Spans, ...] = ()

    @classmethod
    def of(cls, summary: TruncatedSummary, resolution: Step) -> Self:
        refuse_degenerate(summary.n, {})
        rows, counts = summary.rows.points, summary.rows.counts
        settings = (summary.axis, summary.bounds, summary.closed)
        if summary.margins:
            step = reduce(add, (t.points for t in summary.margins[1:])).tally(resolution).resolution
            margins = _aligned_spans([tables.spans() for tables in summary.margins], step)
            return cls(*settings, step, _cell_corners(summary), counts, margins)
        seen = rows[0] == rows[1]
        step = tally(rows[0, seen], counts[seen], resolution).resolution
        return cls(*settings, step, _aligned(rows, step), counts)

    def with_rows(self, rows: Array, counts: Array | None) -> Self:
        """The sample of these checked rows, under the same settings."""
        counts = np.ones(rows.shape[1]) if counts is None else counts
        return replace(self, rows=_aligned(rows, self.resolution), counts=counts, margins=())

    @property
    def exact(self) -> bool:
        return not self.margins

    @property
    def blurred(self) -> bool:
        """Whether windows with two limits are known only by the centroids of their cells."""
        return not self.exact and all(self.truncated)

    @cached_property
    def parts(self) -> Parts:
        return Parts.joined(self.margins) if self.margins else Parts.of(self.rows, self.counts)

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    @property
    def flaw(self) -> str | None:
        """Why no law can be fitted to these rows, if so."""
        seen = self.seen
        if (seen.last == np.inf).all() or (seen.first == -np.inf).all():
            return (
                f"All {self.n} rows are censored on the same side, so the data show no value. "
                "Check that event is 1 where the value was seen, and 0 where it was censored."
            )
        if self.reach[0] == self.reach[1] or len(seen.merged().counts) == 1:
            held = " to ".join(dict.fromkeys(map(self.axis.format, self.reach)))
            return (
                f"The data are constant: {self.n} of {self.n} rows hold {held}. "
                "A density needs values that differ."
            )
        if self.n in (ties.total for ties in self.ties):
            return (
                f"All {self.n} values equal a limit of their window, so the rows say nothing of "
                "the law. Check that the value and the limit are different columns."
            )
        return None

    @cached_property
    def seen(self) -> Spans:
        seen = self.parts.seen
        return replace(seen, last=np.where(seen.last >= self._far_limit, np.inf, seen.last))

    @cached_property
    def windows(self) -> Spans:
        windows = self.parts.windows
        if self._far_limit == np.inf:
            return windows
        return replace(windows, last=np.full_like(windows.last, np.inf))

    @cached_property
    def ties(self) -> tuple[Spans, Spans]:
        """The exact values that equal their low limit, and those that equal their high one."""
        seen, parts = self.seen, self.parts
        return seen[seen.exact & parts.at_low], seen[seen.exact & parts.at_high]

    @cached_property
    def truncated(self) -> tuple[bool, bool]:
        """Whether any row has a low limit, and whether any has a high one."""
        windows = self.parts.windows
        return bool(windows.first.max() > -np.inf), bool(windows.last.min() < np.inf)

    @cached_property
    def strict(self) -> tuple[bool, bool]:
        """Whether the low and the high limit shut out a tie. By custom, late entry alone does."""
        if self.closed == "auto":
            return not self.truncated[1], False
        return self.closed in ("right", "neither"), self.closed in ("left", "neither")

    @cached_property
    def reach(self) -> Range:
        """The least and the greatest number among the values and the ends of censored ones."""
        ends = np.append(self.seen.first, self.seen.last)
        ends = ends[np.isfinite(ends)]
        return float(ends.min()), float(ends.max())

    @cached_property
    def support(self) -> Range:
        """The bounds. Data of one sign most likely measure something that cannot change sign."""
        (least, greatest), (low, high) = self.reach, self.bounds
        positive = least >= 0 and self.seen.last.min() >= 0 and greatest > 0
        return (0.0 if positive and low == -np.inf else low), high

    @cached_property
    def unfinished(self) -> tuple[bool, bool]:
        """Whether censored mass lies below the first value, and beyond the last."""
        below = _unfinished(self.seen.mirrored(), self.windows.mirrored())
        return below, _unfinished(self.seen, self.windows)

    @cached_property
    def condition(self) -> Range:
        """What lies outside every window cannot be known, so each answer is conditional on this.

        Past the last value few windows may still be open, so the condition stops there, unless
        half of them go further. Late entry is by custom conditional on the first entry.
        """
        windows, (least, greatest) = self.parts.windows, self.reach
        low, high = float(windows.first.min()), float(windows.last.max())
        if low > -np.inf:
            usual = quantile(windows.first, windows.counts, 0.5) if self.truncated[1] else low
            low = max(min(usual, least), self.support[0])
        if high < np.inf:
            high = min(max(quantile(windows.last, windows.counts, 0.5), greatest), self.support[1])
        return low, high

    @cached_property
    def identified_range(self) -> Range:
        """From the first value to the last. Under late entry, watch begins before the first."""
        least, greatest = self.reach
        entries = self.windows.first[self.windows.first > -np.inf]
        if self.truncated[1] or not (entries >= min(least, 0)).any():
            return least, greatest
        return min(least, max(float(entries.min()), 0.0 if least >= 0 else -np.inf)), greatest

    def at_risk(self, t: Array) -> Array:
        """The rows that say something about the law at t, as the step estimates count them."""
        from_above, from_below = self._links(t)
        if not self.truncated[1]:
            return from_above
        if not self.truncated[0]:
            return from_below
        opened = count_up_to(self.windows.first, self.windows.counts, t)
        return opened - count_up_to(self.windows.last, self.windows.counts, t, strictly=True)

    @cached_property
    def gaps(self) -> Array:
        """A row (start, stop, links) for each stretch that rows do not link in both directions.

        The masses on the two sides of a point can be compared only if some row above it could
        have been below, and some row below it could have been above. `links` counts the
        directions that do hold, 0 or 1.
        """
        ends = np.concatenate(
            [self.seen.first, self.seen.last, self.windows.first, self.windows.last]
        )
        points = np.unique(ends[(ends >= self.identified_range[0]) & (ends <= self.reach[1])])
        if not self.exact or len(points) < 2:
            return np.empty((0, 3))
        middles = points[:-1] + np.diff(points) / 2
        from_above, from_below = self._links(middles)
        broken: Mask = (from_above == 0) & (middles < self.seen.first.max()) | (
            (from_below == 0) & (middles > self.seen.last.min())
        )
        starts, stops = (
            np.flatnonzero(np.diff(broken, prepend=False, append=False)).reshape(-1, 2).T
        )
        linked = from_above + from_below > 0
        links = [linked[start:stop].all() for start, stop in zip(starts, stops, strict=True)]
        return np.column_stack([points[starts], points[stops], links])

    def _links(self, t: Array) -> tuple[Array, Array]:
        """The rows at or above t whose windows reach down to it, and the reverse."""
        seen, windows, (strict_low, strict_high) = self.seen, self.windows, self.strict
        entered = count_up_to(windows.first, windows.counts, t, strictly=strict_low)
        left = count_up_to(windows.last, windows.counts, t, strictly=not strict_high)
        from_above = entered - count_up_to(seen.first, seen.counts, t, strictly=True)
        from_below = count_up_to(seen.last, seen.counts, t) - left
        return np.maximum(from_above, 0), np.maximum(from_below, 0)

    @cached_property
    def _far_limit(self) -> float:
        """The least high limit, if censored rows reach it and it lies beyond all that was seen.

        Such rows are censored as if there were no limit: nothing shows how their mass is spread.
        """
        seen, limit = self.parts.seen, float(self.parts.windows.last.min())
        cut = self.parts.at_high[seen.last >= limit]
        return limit if seen.first.max() < limit and cut.any() and cut.all() else np.inf


def _unfinished(seen: Spans, windows: Spans) -> bool:
    censored = seen.last == np.inf
    if not censored.any():
        return False
    later = seen[seen.first > seen.first[censored].max()].total
    if not 0 < later < _ENOUGH_TO_FINISH:
        return not later
    # The step estimate then ends at zero, but only by chance if its last step is a large one.
    points = replace(seen, last=np.where(censored, np.inf, seen.first))
    middle = np.nextafter(quantile(seen.first, seen.counts, 0.5), -np.inf)
    return bool(product_limit(points, windows, middle).masses[-1] > _LARGE_STEP)


def _aligned(numbers: Array, step: float) -> Array:
    """The same array, with numbers that differ only by arithmetic or printing made equal."""
    finite = np.isfinite(numbers)
    points, places = np.unique(numbers[finite], return_inverse=True)
    slack = np.maximum(noise(points, spread(points)), 1e-4 * step)
    leads = np.diff(points, prepend=-np.inf) > slack
    aligned = numbers.copy()
    aligned[finite] = points[leads][np.cumsum(leads) - 1][places]
    return aligned


def _aligned_spans(parts: list[Spans], step: float) -> tuple[Spans, ...]:
    ends = np.hstack([[spans.first, spans.last] for spans in parts])
    pieces = np.split(_aligned(ends, step), np.cumsum([len(s.counts) for s in parts[:-1]]), axis=1)
    return tuple(Spans(p[0], p[1], s.counts) for p, s in zip(pieces, parts, strict=True))


def _cell_corners(summary: TruncatedSummary) -> Array:
    """The rows' cells on one grid for all four columns, so that their order is that of the rows."""
    grids = summary.rows.grids or ()
    coarsest = reduce(BitGrid.join, grids)
    return coarsest.split(summary.rows.points)[0]
