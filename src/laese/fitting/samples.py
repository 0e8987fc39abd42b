"""Checked rows: finite, in order and within their bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from laese.errors import refuse_rows
from laese.fitting.columns import Apart, read_apart, read_columns, too_wide
from laese.fitting.tables import BLOCK, Block, blocks
from laese.laws.arguments import CANCELLATION, MAX_COLUMNS, TIE, Bounds, check_bounds, check_names
from laese.numerics.arrays import Array, Mask

LARGEST = 1e300  # so that a difference cannot overflow
_LARGEST_COUNT = 2.0**53


@dataclass(frozen=True, eq=False)
class Sample:
    """d `columns` (n,), with `counts` (n,) or None for ones, and the precision that they came in.

    Once `checked`, the rows are in order within `bounds`, and the counts positive. An open side of
    `bounds` is infinite. The numbers may be the caller's own: do not write to them.
    """

    columns: Apart
    counts: Array | None
    names: tuple[str, ...]
    bounds: tuple[float, float]
    epsilon: float

    @cached_property
    def values(self) -> Array:
        """The rows (n, d)."""
        return np.asarray(self.columns).T

    def checked(self) -> "Sample":
        """The present rows with their broken ties restored, or a `RowError`."""
        suspects = _suspects(self.columns, self.bounds)
        if self.counts is not None:
            suspects &= self.counts > 0
        if not suspects.any():
            return self.present()
        _refuse_faults(self, suspects)
        return replace(self, columns=_mended(self.columns, suspects, self.bounds)).present()

    def present(self) -> "Sample":
        """Without the rows whose count is 0."""
        if self.counts is None or self.counts.all():
            return self
        kept = self.counts > 0
        return replace(self, columns=[x[kept] for x in self.columns], counts=self.counts[kept])


class Suspect(Exception):
    """Some row needs the closer look that `Sample.checked` takes."""


def require_sound(bounds: tuple[float, float], block: Block) -> Block:
    """The block, if its rows are plainly finite, in order and within bounds."""
    if not _are_sound(block[0], bounds).all():
        raise Suspect
    return block


def check_sample(
    data: Any, *, bounds: Bounds = None, counts: Any = None, names: Sequence[str] | None = None
) -> Sample:
    """The rows of an array or a frame of at most 100 columns, or a ValueError that says why not.

    `counts` is an array or the name of a column; rows with count 0 are absent. A value that
    arithmetic has pushed just past its neighbour or its bound is put back on it. A float64 array
    is copied only for that, or to drop absent rows. Time is linear in the size of the data.

    >>> check_sample([[0.1, 8 - 7.9], [1, 2]], bounds=(0, None)).values
    array([[0.1, 0.1],
           [1. , 2. ]])
    """
    sample = read_chunk(data, bounds=bounds, counts=counts, names=names).checked()
    n = len(sample.columns[0]) if sample.counts is None else int(sample.counts.sum())
    constants = {
        name: float(column[0])
        for name, column in zip(sample.names, sample.columns, strict=True)
        if n and column[0] == column[-1] and column.min() == column.max()
    }
    refuse_degenerate(n, constants)
    return sample


def read_chunk(
    data: Any,
    *,
    bounds: Bounds = None,
    counts: Any = None,
    names: Sequence[str] | None = None,
    default_names: tuple[str, ...] | None = None,
) -> Sample:
    """A part of the data, which may be empty or constant. All but its values are checked.

    `default_names` serve if neither `names` nor the data give any.
    """
    limits = check_bounds(bounds)
    columns, found, epsilon = read_apart(data)
    n = len(columns[0])
    if isinstance(counts, str):
        if not found or counts not in found or len(found) == 1:
            raise ValueError(
                f"counts={counts!r} must name a column beside the values, but the columns are "
                f"{list(found) if found else 'unnamed'}. Name one of them, or give an array."
            )
        named = dict(zip(found, columns, strict=True))
        counts = named.pop(counts)
        found, columns = tuple(named), list(named.values())
    if len(columns) > MAX_COLUMNS:
        raise too_wide(len(columns))
    names = found or default_names if names is None else names
    if n == 0 and len(columns) == 1 and not found and names is not None:
        columns = np.empty((len(names), 0))  # an empty list has no width of its own
    names = check_names(names, len(columns))
    weights = None if counts is None else check_counts(counts, n)
    return Sample(columns, weights, names, limits, epsilon)


def check_counts(counts: Any, n: int) -> Array:
    """`counts` as (n,) floats that are whole and not negative."""
    table = read_columns(np.asarray(counts, float) if _is_mask(counts) else counts, "counts").values
    if table.shape != (n, 1):
        raise ValueError(f"There are {table.size} counts for {n} rows. Give one count a row.")
    weights = table[:, 0]
    bad = np.empty(n, dtype=bool)
    for first in range(0, n, BLOCK):
        block = weights[first : first + BLOCK]
        bad[first : first + BLOCK] = np.rint(np.clip(block, 0, _LARGEST_COUNT)) != block
    refuse_rows(
        bad,
        "given a count that is not a whole number from 0 to 2**53",
        lambda row: f"count {weights[row]}",
        "A count says how often its row was seen; it is not a weight.",
    )
    return weights


def refuse_degenerate(n: int, constants: dict[str, float]) -> None:
    """Raise if there are no rows, or if there is a column that holds only the given value."""
    if n == 0:
        raise ValueError(
            "The data have no rows (0 with a count above zero). Check how they were selected."
        )
    for name, value in constants.items():
        raise ValueError(
            f"Column {name!r} is constant: {n} of {n} rows hold {value}, from row 0 on. "
            "A density needs values that differ: leave the column out, or give more rows."
        )


def _is_mask(counts: Any) -> bool:
    return str(getattr(counts, "dtype", "")) == "bool"


def _are_sound(points: Array, bounds: tuple[float, float]) -> Mask:
    sound: Mask = points[0] >= max(bounds[0], -LARGEST)
    for lower, upper in pairwise([*points, min(bounds[1], LARGEST)]):
        sound &= lower <= upper
    return sound


def _suspects(columns: Apart, bounds: tuple[float, float]) -> Mask:
    sound = [_are_sound(points, bounds) for points, _ in blocks(list(columns), None)]
    return ~np.concatenate([np.ones(0, dtype=bool), *sound])


def _mended(columns: Apart, suspects: Mask, bounds: tuple[float, float]) -> Apart:
    """The columns with their broken ties restored. Only those that change are copied."""
    mended, floor = list(columns), np.array(bounds[0])
    for i, column in enumerate(columns):
        floor = np.clip(column[suspects], floor, bounds[1])
        if (floor != column[suspects]).any():
            mended[i] = column.copy()
            mended[i][suspects] = floor
    return mended


def _refuse_faults(sample: Sample, suspects: Mask) -> None:
    """Raise for the first kind of fault among the suspect rows that is more than a tie."""
    columns, names, bounds = sample.columns, sample.names, sample.bounds
    tie = max(TIE, 2 * sample.epsilon)
    rows = np.array([column[suspects] for column in columns]).T

    def refuse(bad: Mask, problem: str, remedy: str, shown: int = 1) -> None:
        mask = np.zeros_like(suspects)
        mask[suspects] = bad.any(axis=1)

        def detail(row: int) -> str:
            first = int(np.argmax(bad) % bad.shape[1])
            return " > ".join(f"{names[i]} {columns[i][row]}" for i in range(first, first + shown))

        refuse_rows(mask, problem, detail, remedy)

    refuse(np.isnan(rows), "missing a value (NaN)", "Drop those rows, or fill them in.")
    refuse(np.isinf(rows), "infinite", "Drop those rows, or correct them.")
    refuse(np.abs(rows) > LARGEST, f"beyond {LARGEST:g} in size", "Drop or rescale them.")
    slack = tie * np.abs(rows) + CANCELLATION * np.array([*map(spread, columns)])
    swapped = rows[:, :-1] - rows[:, 1:] > np.maximum(slack[:, :-1], slack[:, 1:])
    refuse(swapped, "out of order", "Check the column order.", shown=2)
    outside = (rows + slack < bounds[0]) | (rows - slack > bounds[1])
    refuse(outside, f"outside the bounds {bounds}", "Widen the bounds, or correct those rows.")


def spread(column: Array) -> float:
    """A rough spread of the finite values (n,), which neither a wild row nor a pile decides."""
    some = column[:: column.size // 4096 + 1]
    seen = np.unique(some[np.abs(some) <= LARGEST])
    return float(np.median(np.abs(seen - seen[seen.size // 2]))) if seen.size > 2 else 0.0
