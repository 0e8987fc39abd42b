"""What rounding does where a value meets a limit.

The cell of values that round to a limit may be observable wholly, by half or not at all. That
depends on whether rows were selected before or after rounding, and a wrong guess biases the law.
"""

from dataclasses import replace

import numpy as np

from laese.numerics.arrays import Array, Mask
from laese.truncation.likelihood import Regions
from laese.truncation.sample import Sample
from laese.truncation.spans import Spans, count_up_to

_OFF_LATTICE = 0.125  # in steps
_BELIEFS = np.array([0.3, 0.4, 0.3])  # that none of a cell is observable, half of it, or the whole


def regions_of(sample: Sample) -> Regions:
    """What was seen and the windows, with each rounded value as its cell."""
    seen, windows, step = sample.seen, sample.windows, sample.resolution
    spans = seen + replace(windows, counts=-windows.counts)
    if not step:
        return Regions(spans)
    origin = float(seen.first[np.argmax(seen.counts * seen.exact)])
    is_window = spans.counts < 0
    censored = ~is_window & ~spans.exact
    split, (left_at_once, earliness) = split_cells(sample), _short_stays(sample)
    left_at_once = np.append(left_at_once, np.zeros(len(windows.counts), bool))
    outlived = (1 - split) / 2 - split * earliness * (spans.last == np.inf)
    ends, shared, ties = [], [], []
    for side, sign in enumerate((1, -1)):
        limits = (spans.first, spans.last)[side]
        marks = np.resize((sample.parts.at_low, sample.parts.at_high)[side], len(limits))
        at_limit = is_window | (marks & censored & (spans.last < np.inf))
        tied = sample.ties[side]
        if side == 0 and _starts_at_floor(sample):
            limits = np.where(at_limit & (limits <= sample.support[0]), -np.inf, limits)
            tied = tied[tied.first > sample.support[0]]
        # In steps from the origin, and growing towards the inside of the span.
        places = sign * (limits - origin) / step
        on = np.where(at_limit, _on_lattice(places, at_limit), _on_lattice(places, censored))
        # Ties show that the limits were rounded, even where only means of several are kept.
        averaged = at_limit & np.isfinite(places) & (tied.total > 0 and sample.blurred)
        on = (on | averaged) & ~spans.exact
        outer = np.select([averaged, on], [places, np.rint(places)], np.ceil(places - 1e-9)) - 0.5
        whole = _is_whole(sample, side, tied.total)
        # An interval (a, b] of whole cells leaves out the cell of a and holds that of b.
        own = places + np.where(censored, sign * on * outlived, -0.5)
        # A row censored in its entry cell may yet fail in the last two thirds of the part watched.
        brief = left_at_once & on & (side == 0) & (not whole)
        places = np.where(at_limit | brief, outer + on * (not whole), own)
        ends.append(origin + sign * step * places)
        if tied.total and not whole and (edge := on & at_limit).any():
            cells = np.where(edge | brief, [outer + brief * (1 - split * 2 / 3), outer + 1], 0)
            first, last = np.sort(origin + sign * step * cells, axis=0)
            shared.append(Spans(first, last, spans.counts))
            # A window of a single cell has no edge cell, so its tie says nothing of the share.
            single = is_window & spans.exact & np.isfinite(limits)
            ties.append(max(tied.total + spans[single].total, 0))
    first = np.where(censored & (ends[0] <= sample.support[0]), -np.inf, ends[0])
    return Regions(
        Spans(first, np.maximum(ends[1], first), spans.counts), shared, ties, origin, step
    )


def _is_whole(sample: Sample, side: int, ties: float) -> bool:
    """Whether a limit's own cell is wholly observable. If not, its share is 0 or else fitted."""
    dated = sample.axis.kind != "numbers"  # a day that is in a window is wholly in it
    if ties:
        return dated
    return not sample.strict[side] and (dated or sample.closed != "auto")


def _short_stays(sample: Sample) -> tuple[Mask, float]:
    """Which rows were censored in the cell where they entered, and how early the others were.

    The first left late in their cell, two thirds through it. All together are spread evenly, so the
    others left this many steps before the middle. It matters where follow-up lasts a few cells.
    """
    seen = sample.seen
    censored = (seen.last == np.inf) & (seen.first > sample.support[0])
    at_once = censored & sample.parts.at_low
    return at_once, min(seen[at_once].total / max(seen[censored & ~at_once].total, 1), 2) / 6


def split_cells(sample: Sample) -> float:
    """The chance that entry and censoring came before rounding, and so cut cells in two.

    A censored row then outlived only half of its own cell. The sign of it is the number of rows
    that fail in the cell where they enter: about half of what the hazard there leads one to expect.
    """
    if not sample.resolution or sample.axis.kind != "numbers":
        return 0.0
    if sample.truncated[1] or not sample.truncated[0]:
        return 1.0
    entries = sample.windows[sample.windows.first > sample.support[0]].merged()
    seen, at_entry, t = sample.seen, sample.parts.at_low, entries.first

    def ending_here(kept: Mask) -> Array:
        points = (seen.first[kept], seen.counts[kept], t)
        return count_up_to(*points) - count_up_to(*points, strictly=True)

    ends = seen.exact | (seen.last == np.inf)
    events = ending_here(seen.exact & ~at_entry)  # among the rows that entered earlier
    at_risk = count_up_to(sample.windows.first, sample.windows.counts, t, strictly=True)
    at_risk -= count_up_to(seen.first, seen.counts, t, strictly=True)
    # Where cells are cut, a row that leaves misses half of its last cell, or a third of its first.
    watched = at_risk - ending_here(ends & ~at_entry) * (0.5 + _short_stays(sample)[1])
    watched_anew = entries.counts / 2 - ending_here(ends & at_entry) / 3
    half = watched_anew @ (events / np.maximum(watched, 0.5))
    # Follow-up of a cell or two gives as many ties either way, and then cut cells are the likelier.
    whole = max(entries.counts @ (events / np.maximum(at_risk, 1)), 1.4 * half)
    means = np.array([0, max(half, 0), whole]) + 1e-6
    ties = ending_here(seen.exact & at_entry).sum()
    log_beliefs = np.log(_BELIEFS) + ties * np.log(means) - means
    return float(np.exp(log_beliefs[1] - np.logaddexp.reduce(log_beliefs)))


def _on_lattice(places: Array, among: Mask) -> Mask:
    """Which of these places were rounded like the values: none, if most are not whole numbers."""
    among = among & np.isfinite(places)
    near = among & (np.abs((np.where(among, places, 0) + 0.5) % 1 - 0.5) < _OFF_LATTICE)
    return near if 2 * near.sum() > among.sum() else np.zeros_like(near)


def _starts_at_floor(sample: Sample) -> bool:
    """Whether many rows enter at the very start, 0 say, and values are seen there: not rounding."""
    floor, windows = sample.support[0], sample.windows
    at_floor = windows[windows.first == floor].total
    next_up = windows[(windows.first > floor) & (windows.first < floor + 1.5 * sample.resolution)]
    return at_floor > 1.5 * next_up.total and sample.seen.last.min() == floor
