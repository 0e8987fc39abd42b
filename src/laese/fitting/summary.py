"""A small summary of any number of rows: all that the default fit needs of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from laese.fitting.cells import ColumnTable, Pairs, Step, Tally
from laese.fitting.chunks import is_dask, map_reduce
from laese.fitting.pairs import pair_quota, pairs
from laese.fitting.samples import Sample, Suspect, read_chunk, refuse_degenerate, require_sound
from laese.fitting.sketches import Quota, Sketch, has_repeats
from laese.laws.arguments import Bounds, check_bounds, check_names
from laese.numerics.arrays import Array
from laese.numerics.threads import starting_jobs

Resolution = Step | Sequence[Step] | Array

_WHOLE_ROWS = Quota(2048)
_THREADED_ROWS = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What `summarize` returns. `a + b` is the summary of both chunks, and `sum(parts)` works."""

    names: tuple[str, ...]
    bounds: tuple[float, float]
    resolution: tuple[Step, ...]
    _columns: tuple[ColumnTable, ...]
    _pairs: tuple[Sketch, ...]
    _sketch: Sketch | None

    @property
    def n(self) -> int:
        """The number of rows, each as often as its count says."""
        return int(self._columns[0].table.counts.sum())

    @property
    def d(self) -> int:
        """The number of columns."""
        return len(self.names)

    def column(self, i: int) -> Tally:
        """Column i: exact up to 32,768 distinct values, and in narrow cells past that."""
        return self._tallies[i]

    def pair(self, i: int) -> Pairs:
        """Columns i and i + 1: exact up to 32,768 distinct pairs (8,192 if d > 10), or sampled."""
        return pairs(self._pairs[i], *self._columns[i : i + 2])

    @property
    def sketch(self) -> tuple[Array, Array]:
        """A sample (k, d) of up to 2,048 distinct rows, with their counts (k,). Needs d >= 3."""
        if self._sketch is None:
            raise ValueError("A summary keeps whole rows only for three columns or more.")
        return self._sketch.points.T, self._sketch.counts

    def check(self) -> None:
        """Raise a ValueError if these rows, taken as all the data, are none or constant."""
        constants = {
            name: float(column.least.value)
            for name, column in zip(self.names, self._columns, strict=True)
            if column.least.value == column.greatest.value
        }
        refuse_degenerate(self.n, constants)

    def extended(self, chunk: Any, counts: Any = None) -> "Summary":
        """This summary plus that of `chunk`, which is in memory. It is faster than adding the two.

        >>> summarize([[1, 2], [2, 5]]).extended([[3, 4]], counts=[10]).n
        12
        """
        sample = read_chunk(chunk, counts=counts, bounds=self.bounds, default_names=self.names)
        _require_same("names", self.names, sample.names)
        return _summary_of(sample, self.resolution, self)

    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, Summary):
            return NotImplemented
        for setting in ("names", "bounds", "resolution"):
            _require_same(setting, getattr(self, setting), getattr(other, setting))
        return replace(
            self,
            _columns=tuple(a + b for a, b in zip(self._columns, other._columns, strict=True)),
            _pairs=tuple(a + b for a, b in zip(self._pairs, other._pairs, strict=True)),
            _sketch=self._sketch + other._sketch if self._sketch and other._sketch else None,
        )

    def __radd__(self, other: Literal[0]) -> "Summary":
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Summary of {self.n:,} rows: {' <= '.join(self.names)}, within {self.bounds}"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tallies"}

    @cached_property
    def _tallies(self) -> tuple[Tally, ...]:
        tallies = list(map(ColumnTable.tally, self._columns, self.resolution))
        # A column with too few values to show its rounding takes that of the others, if it fits.
        step = min((tally.resolution for tally in tallies if tally.resolution), default=0.0)
        for i, tally in enumerate(tallies):
            if step and self.resolution[i] == "auto" and not tally.resolution:
                places = np.diff(tally.values) / step
                if len(places) < 10 and np.allclose(places, np.rint(places).clip(1), 0, 1e-3):
                    tallies[i] = replace(tally, resolution=step)
        return tuple(tallies)


def summarize(
    chunk: Any,
    *,
    like: Summary | None = None,
    bounds: Bounds = None,
    counts: Any = None,
    resolution: Resolution = "auto",
    names: Sequence[str] | None = None,
) -> Summary:
    """Summarise ordered rows (n, d), d <= 100, in one pass. The result does not grow with n.

    `chunk` is an array, a data frame, or a Dask array or frame, which is not gathered. It may be
    empty or constant. It may also be a `Summary`, which takes on the settings given here. The sum
    of summaries does not depend on how the rows were ordered or split.

    `bounds`, `counts` and `resolution` are as in `fit`; `resolution` may be one a column. `like`
    supplies the bounds, resolution and names of another summary, so that the two can be added.

    >>> first = summarize([[1, 2], [2, 5]], bounds=(0, None), names=["depth", "length"])
    >>> first + summarize([[3, 4]], counts=[10], like=first)
    Summary of 12 rows: depth <= length, within (0.0, inf)
    """
    if like is not None and not isinstance(like, Summary):
        raise ValueError(f"like must be a Summary, not {type(like).__name__}. Pass an earlier one.")
    if source := like or (chunk if isinstance(chunk, Summary) else None):
        bounds = source.bounds if bounds is None else bounds
        if isinstance(resolution, str) and resolution == "auto":
            resolution = source.resolution
    settings: dict[str, Any] = {"bounds": check_bounds(bounds), "resolution": resolution}
    if isinstance(chunk, Summary):
        if counts is not None:
            raise ValueError("A summary has its counts already. Pass counts to summarize instead.")
        return _with_settings(chunk, names=names, **settings)
    one: Callable[..., Summary] = partial(
        _summarize_chunk, names=names, default_names=like and like.names, **settings
    )
    return map_reduce(one, chunk, counts) if is_dask(chunk, counts) else one(chunk, counts)


def check_resolution(resolution: Resolution, d: int) -> tuple[Step, ...]:
    """One rounding step a column: "auto", or a finite number that is not negative."""
    given = np.asarray(resolution, dtype=object)
    steps = list(given) if given.ndim else [given.item()] * d
    numbers = (int, float, np.integer, np.floating)
    if len(steps) != d or not all(
        not isinstance(step, bool) and 0 <= step < np.inf
        if isinstance(step, numbers)
        else isinstance(step, str) and step == "auto"
        for step in steps
    ):
        raise ValueError(
            f'resolution must be "auto", 0 for none, or the rounding step, not {resolution!r}. '
            f"Give one for all columns, or one for each of the {d}."
        )
    return tuple("auto" if isinstance(step, str) else float(step) for step in steps)


def _summarize_chunk(
    chunk: Any, counts: Any, *, resolution: Resolution, **settings: Any
) -> Summary:
    sample = read_chunk(chunk, counts=counts, **settings)
    return _summary_of(sample, check_resolution(resolution, len(sample.names)), None)


def _summary_of(sample: Sample, steps: tuple[Step, ...], onto: Summary | None) -> Summary:
    """The summary of the sample's rows and those of `onto`. The same pass checks the rows."""
    if len(sample.names) > 1:  # it is the pairs that check
        with suppress(Suspect):
            return _read_once(sample.present(), steps, onto)
    return _read_once(sample.checked(), steps, onto)


def _read_once(sample: Sample, steps: tuple[Step, ...], onto: Summary | None) -> Summary:
    columns, counts, d = list(sample.columns), sample.counts, len(sample.names)
    watch = partial(require_sound, sample.bounds)

    def pair(i: int) -> Sketch:
        before = onto._pairs[i] if onto else None
        return Sketch.of(columns[i : i + 2], counts, pair_quota(d), before, watch)

    def column(i: int) -> ColumnTable:
        first = max(i - 1, 0)
        if d > 1 and has_repeats(columns[first : first + 2]) and (few := started[first]()).exact:
            return ColumnTable.of(few.points[i - first], few.counts)  # the same rows, in less room
        return ColumnTable.of(columns[i], counts, onto._columns[i] if onto else None)

    # A stream has a thread for its reading, and each further one would keep memory of its own.
    threaded = onto is None and columns[0].size >= _THREADED_ROWS
    with starting_jobs(threaded=threaded, spare=1) as start:
        started = [start(pair, i) for i in range(d - 1)]
        tables = [start(column, i) for i in range(d)]
        sketches = tuple(result() for result in started)
        before = onto._sketch if onto else None
        whole = Sketch.of(columns, counts, _WHOLE_ROWS, before) if d > 2 else None
        tallied = tuple(result() for result in tables)
    return Summary(sample.names, sample.bounds, steps, tallied, sketches, whole)


def _with_settings(
    summary: Summary,
    bounds: tuple[float, float],
    resolution: Resolution,
    names: Sequence[str] | None,
) -> Summary:
    least, greatest = summary._columns[0].least.value, summary._columns[-1].greatest.value
    if least < bounds[0] or greatest > bounds[1]:
        raise ValueError(
            f"The summarised rows run from {least} to {greatest}, outside the bounds {bounds}. "
            "Widen the bounds, or pass them to summarize to find the rows."
        )
    return replace(
        summary,
        names=check_names(summary.names if names is None else names, summary.d),
        bounds=bounds,
        resolution=check_resolution(resolution, summary.d),
    )


def _require_same(setting: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise ValueError(
            f"Summaries with different {setting} cannot be added: {ours} and {theirs}. "
            "Give each chunk the same columns in the same order, and pass like=the_first."
        )
