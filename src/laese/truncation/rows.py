"""Checked rows of truncated data.

Throughout this package a row is (start, stop, low, high), and n rows are an array (4, n). The true
value is `start` if `stop` equals it, and otherwise lies in (start, stop]. The row is in the data
only because that value lies between `low` and `high`. An open end is infinite.
"""

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np

from laese.errors import refuse_rows
from laese.fitting.columns import read_columns
from laese.fitting.samples import LARGEST, check_counts, spread
from laese.laws.arguments import TIE
from laese.numerics.arrays import Array, Mask
from laese.truncation.axis import Axis

Closed = Literal["auto", "both", "left", "right", "neither"]

_PRINTED = 1e-5  # of the spread: months / 12, saved with six decimals, miss a tie by about this
_DURATION_HINT = (
    "The usual cause is a duration given in place of an exit time: give entry + duration, "
    "on the same scale as the window."
)

Refusal = Callable[[Mask, str, str], None]


def check_rows(
    axis: Axis,
    columns: dict[str, Any],
    bounds: tuple[float, float],
    closed: Closed,
) -> tuple[Array, Array | None]:
    """Rows (4, n) and their positive counts (n,) or None, or a ValueError that says why not.

    `columns` holds "value", and None or a column for "until", "event", "low", "high" and "counts".
    A value that misses its limit only by rounding error is a tie, and the limit is moved onto it.
    """
    if closed not in get_args(Closed):
        raise ValueError(f"closed must be one of {get_args(Closed)}, not {closed!r}.")
    given, epsilon = _read(axis, columns)
    value = given["value"]
    counts = columns["counts"]
    weights = None if counts is None else check_counts(counts, len(value)).copy()
    present = True if weights is None else weights > 0

    def refuse(bad: Mask, problem: str, remedy: str) -> None:
        def detail(row: int) -> str:
            return ", ".join(
                f"{name} {given[name][row]:g}"
                if name == "event"
                else f"{name} {axis.format(x, 12) if (x := given[name][row]) == x else 'NaN'}"
                for name in given
            )

        if bad.any():
            refuse_rows(bad & present, problem, detail, remedy)

    rows = np.empty((4, len(value)))
    rows[0], rows[1] = value, _stops(given, refuse)
    rows[2], rows[3] = given.get("low", -np.inf), given.get("high", np.inf)
    for side in given.keys() & {"low", "high"}:
        refuse(np.isnan(given[side]), "missing a limit (NaN)", "Use -inf or inf for no limit.")
    if len(value):
        _fit_windows(rows, max(TIE, 2 * epsilon), bounds, refuse)
    exact = rows[0] == rows[1]
    for limit, shut in ((rows[2], ("right", "neither")), (rows[3], ("left", "neither"))):
        if closed in shut:
            remedy = f"closed={closed!r} rules that out: leave closed at 'auto'."
            refuse(exact & (rows[0] == limit), "on an edge of the window", remedy)
    if weights is None or weights.all():
        return rows, weights
    return rows[:, present], weights[present]


def noise(x: Array, scale: float) -> Array:
    """How far arithmetic may have moved each x from an equal, in data of this spread."""
    size = np.minimum(np.abs(x), LARGEST)
    return np.asarray(TIE * size + 1e-9 * np.minimum(size, scale))


def _read(axis: Axis, columns: dict[str, Any]) -> tuple[dict[str, Array], float]:
    """The columns that were given, each (n,), and the coarsest precision among them."""
    read = {
        name: (_events(data), 0.0) if name == "event" else axis.column(data, name)
        for name, data in columns.items()
        if name == "value" or (data is not None and name != "counts")
    }
    value = read["value"][0]
    if not value.ndim:
        raise ValueError("Expected a column of values, not a single one.")
    for name, (column, _) in read.items():
        if column.ndim and len(column) != len(value):
            raise ValueError(
                f"There are {len(value)} values, but {name} has {len(column)} entries. "
                "Give one entry a row, or one for all."
            )
    given = {name: np.broadcast_to(column, value.shape) for name, (column, _) in read.items()}
    return given, max(epsilon for _, epsilon in read.values())


def _events(data: Any) -> Array:
    array = np.asarray(data)
    if array.dtype == object:
        array = np.array([int(cell) if isinstance(cell, bool) else cell for cell in array.flat])
    if array.dtype.kind not in "biuf":
        array = read_columns(np.atleast_1d(array), "event").values
    return array.reshape(-1) if array.ndim else array


def _stops(given: dict[str, Array], refuse: Refusal) -> Array:
    """The upper end of each value: itself, `until`, or infinity if it is censored."""
    value = given["value"]
    stop = given.get("until", value)
    if "event" in given:
        event = given["event"]
        censored = event == 0
        remedy = "Use 1 where the value was seen and 0 where the true value is above it."
        refuse(~censored & (event != 1), "given an event that is not 0 or 1", remedy)
        if "until" in given:
            stop = np.where(np.isnan(stop), value, stop)  # the event says what the blank means
            censored &= stop == value
        stop = np.where(censored, np.inf, stop)
    if not (np.abs(value) <= LARGEST).all():
        refuse(np.isnan(value), "missing a value (NaN)", "Drop those rows, or fill them in.")
        below = (value == -np.inf) & np.isfinite(stop)
        refuse((np.abs(value) > LARGEST) & ~below, "infinite", "Drop those rows, or correct them.")
    if "until" in given:
        remedy = "Repeat the value there if it is exact, or use inf if it has no upper end."
        refuse(np.isnan(stop), "missing `until` (NaN)", remedy)
        refuse(
            stop < value * (1 - TIE * np.sign(value)),
            "given an `until` below the value",
            "Check the column order.",
        )
        stop = np.maximum(stop, value)
    return stop


def _fit_windows(rows: Array, tie: float, bounds: tuple[float, float], refuse: Refusal) -> None:
    """Refuse rows outside their windows or the bounds, and cut censored values to their windows."""
    start, stop, low, high = rows
    if not ((start < low) | (stop > high) | (start < bounds[0]) | (start > bounds[1])).any():
        return
    # A row censored above was under watch at its start; any other need only reach its window.
    reach = np.where(stop == np.inf, start, stop)
    slack = tie * np.minimum(np.abs(reach), LARGEST) + _PRINTED * spread(reach)
    refuse(low - slack > high, "given a window with low above high", "Give it as (low, high).")
    refuse((reach + slack < low) | (start - slack > high), "outside the window", _DURATION_HINT)
    outside = (stop + slack < bounds[0]) | (start - slack > bounds[1])
    refuse(outside, f"outside the bounds {bounds}", "Widen the bounds, or correct those rows.")
    at_limit = (stop == np.inf) & (start >= high)
    if at_limit.sum() >= max(5, np.count_nonzero(stop == np.inf)):
        remedy = (
            "The end of follow-up censors a row but does not keep it out of the data: "
            "leave out the window's high limit."
        )
        refuse(at_limit, "censored at the very end of the window", remedy)

    np.minimum(start, bounds[1], out=start)
    np.maximum(start, bounds[0], out=start, where=start > -np.inf)
    np.minimum(stop, bounds[1], out=stop, where=stop < np.inf)
    np.maximum(stop, start, out=stop)
    np.minimum(low, np.where(stop == np.inf, start, stop), out=low)
    np.maximum(high, start, out=high)
    np.maximum(start, low, out=start)
    np.minimum(stop, high, out=stop)
