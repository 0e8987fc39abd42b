"""Where the series for a latent law has its knots, and what happens at its ends."""

from dataclasses import replace

import numpy as np

from laese.fitting.cells import Tally, tally
from laese.fitting.extent import Bulk, End, extent_of
from laese.fitting.series import Series
from laese.fitting.tables import distinct
from laese.truncation.likelihood import Regions
from laese.truncation.sample import Range, Sample
from laese.truncation.spans import Spans

_ENOUGH_VALUES = 10
_BLURRED = 0.005  # of the values, at an end where the windows are known only by their cells


def series_for(sample: Sample, regions: Regions) -> Series:
    """The series for this sample. Censored mass beyond an end is a pile there, with no shape."""
    domain = _domain(sample, regions)
    extent = extent_of(_pilot(sample, regions.spans[regions.spans.counts > 0], domain), domain)
    low, high = _end(sample, 0, extent.low, extent.bulk), _end(sample, 1, extent.high, extent.bulk)
    # A pile on a limit lies wholly within the condition, though its rounding cell does not.
    piles = [np.column_stack([extent.piles[:, :2].clip(*sample.condition), extent.piles[:, 2]])]
    for end, unfinished in zip((low, high), sample.unfinished, strict=True):
        if unfinished:
            piles.append(np.array([[*sorted((end.edge, end.bound)), 0.0]]))
    extent = replace(extent, low=low, high=high, piles=np.vstack(piles))
    return Series.over(extent, sample.resolution)


def _domain(sample: Sample, regions: Regions) -> Range:
    """As far as any window reaches, or as the values do where censored mass lies beyond them.

    To stop at the last value would count that value, but not the watch kept beyond it.
    """
    windows = regions[regions.spans.counts < 0]
    watched = sum((cells[~cells.exact] for cells in windows.shared), windows.spans)
    half, (least, greatest) = sample.resolution / 2, sample.reach
    low = least - half if sample.unfinished[0] else float(watched.first.min())
    high = greatest + half if sample.unfinished[1] else float(watched.last.max())
    if sample.blurred:  # the outermost values may lie in no window
        low, high = min(low, least), max(high, greatest)
    return max(low, sample.support[0]), min(high, sample.support[1])


def _end(sample: Sample, side: int, end: End, bulk: Bulk) -> End:
    """The end of the series, mended where it is the data that end there and not the law."""
    outwards, edge = 2 * side - 1, end.bound
    room = abs(sample.support[side] - edge)
    if not sample.unfinished[side] and (end.edge != edge or not room):
        return end
    span = sample.reach[1] - sample.reach[0] + sample.resolution
    step = max(end.step, sample.resolution, abs(edge - end.edge) / 3)
    if sample.blurred:  # close knots would raise a spike on the values outside every window
        step = max(step, abs(edge - float(bulk.at(bulk.n * abs(side - _BLURRED)))))
    # The condition may hold half a cell that no window does. The density goes on level across it.
    unwatched = outwards * (sample.condition[side] - edge) > 0
    bound = sample.condition[side] if unwatched else edge
    bound = edge + outwards * span if sample.unfinished[side] else bound
    return End(
        edge, 100 * span, bound, edge + outwards * float(np.clip(room, step / 8, span)), step
    )


def _pilot(sample: Sample, seen: Spans, domain: Range) -> Tally:
    """Values by which to place the knots."""
    bounded = np.isfinite(seen.first) & np.isfinite(seen.last)
    exact = sample.seen[sample.seen.exact]
    values = tally(exact.first, exact.counts, sample.resolution)
    if len(values.values) >= _ENOUGH_VALUES and exact.total == seen[bounded].total:
        return values
    # Otherwise take even quantiles of the spans' ends. One that many spans start from says little.
    ends = np.clip([seen.first, seen.last], *domain)
    telling = np.isfinite([seen.first, seen.last]) * np.where(ends == domain[0], 0.01, 1)
    counts = seen.counts * np.where(bounded, 0.5, 0.2) * telling
    (points,), counts = distinct(ends[counts > 0][None], counts[counts > 0])
    ranks, size = np.cumsum(counts) - counts / 2, int(np.clip(counts.sum(), _ENOUGH_VALUES, 300))
    points = np.unique(np.interp(np.linspace(ranks[0], ranks[-1], size), ranks, points))
    return Tally(points, np.full(len(points), max(counts.sum() / len(points), 1)), 0.0)
