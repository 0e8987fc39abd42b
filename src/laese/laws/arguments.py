"""What users pass to a law: bounds, names, columns, points and sizes."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from laese.numerics.arrays import Array

MAX_COLUMNS = 100
TIE = 64 * 2.0**-52  # values this close, relative to their size, differ only by arithmetic
CANCELLATION = 1e-11  # the same relative to a column's spread, for differences of larger numbers

Bounds = tuple[float | None, float | None] | Sequence[float | None] | None
Column = int | str
Size = int | tuple[int, ...] | None
# In quotes, so that importing the package does not load numpy.random.
Seed: TypeAlias = (
    "int | np.random.Generator | np.random.RandomState | np.random.SeedSequence | None"
)


def check_bounds(bounds: Bounds) -> tuple[float, float]:
    """`bounds` as (low, high), with an infinity for a side that is None."""
    try:
        low, high = (None, None) if bounds is None else bounds
        limits = (-np.inf if low is None else float(low), np.inf if high is None else float(high))
    except (TypeError, ValueError):
        limits = (np.nan, np.nan)
    if isinstance(bounds, str) or not limits[0] < limits[1]:
        raise ValueError(
            f"bounds must be one pair (low, high) for all columns, with low < high, not {bounds!r}."
            " Use None for an open side."
        )
    return limits


def check_names(names: Sequence[str] | None, d: int) -> tuple[str, ...]:
    """`d` different names, by default x0, x1, ..."""
    if names is None:
        return tuple(f"x{i}" for i in range(d))
    labels = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(labels) != d or len(set(labels)) != d:
        raise ValueError(f"The {d} columns need {d} different names, not {list(labels)}.")
    return labels


def index_of(column: Column, names: Sequence[str]) -> int:
    """The place of a column that is given by name, or by an index that may count from the end."""
    if isinstance(column, str) and column in names:
        return names.index(column)
    if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
        return int(column) % len(names)
    raise ValueError(
        f"There is no column {column!r}. Give one of {list(names)}, "
        f"or an index from 0 to {len(names) - 1}."
    )


def points_of(x: Any, names: Sequence[str]) -> Array:
    """Points as an array (..., d). Named columns are matched by name; d = 1 takes a vector."""
    if not isinstance(x, np.ndarray | list | tuple | float | int):
        x = _by_name(x, names)
    try:
        points = np.asarray(x)
        if points.dtype.kind in "cmM":
            raise TypeError(points.dtype)
        points = points.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The points must be a full table of real numbers ({error}).") from None
    if len(names) == 1 and points.ndim < 2:
        return points[..., None]
    if points.shape[-1:] != (len(names),):
        raise ValueError(
            f"Each point needs {len(names)} coordinates ({', '.join(names)}) on the last axis, "
            f"but the shape is {points.shape}. Give one point a row."
        )
    return points


def _by_name(x: Any, names: Sequence[str]) -> Any:
    """The law's columns of a mapping, a labelled row or a frame; anything else as it is."""
    import narwhals as nw

    frame = nw.from_native(x, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        x = {series.name: series for series in frame.iter_columns()}
    elif not (isinstance(x, Mapping) or (hasattr(x, "keys") and len(names) > 1)):
        return x
    found = {str(label): values for label, values in x.items()}
    if all(name in found for name in names):
        found = {name: found[name] for name in names}
    elif len(found) != len(names) or not (_unnamed(names) or _unnamed(list(found))):
        raise ValueError(
            f"The law has the columns {list(names)}, but the points have {list(found)[:20]}. "
            "Rename them, or pass an array to match by position."
        )
    columns = [c.to_numpy() if isinstance(c, nw.Series) else c for c in found.values()]
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def _unnamed(labels: Sequence[str]) -> bool:
    """Whether these are labels that a library makes up for columns that had none."""
    return all(label in (f"{i}", f"x{i}", f"column_{i}") for i, label in enumerate(labels))


def shape_of(size: Size) -> tuple[int, ...]:
    """The shape that the `size` of `rvs` asks for."""
    lengths = np.atleast_1d(() if size is None else size)
    if len(lengths) and (lengths.dtype.kind not in "iu" or (lengths < 0).any()):
        raise ValueError(f"size must be a whole number of draws, or a tuple of them, not {size!r}.")
    return tuple(lengths.tolist())
