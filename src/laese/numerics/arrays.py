"""Names for the array types, and a quicker `np.clip`."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def clipped(x: Array, low: Array | float, high: Array | float) -> Array:
    """`np.clip`, which lacks the vector loops of these two and takes five times as long."""
    return np.minimum(np.maximum(x, low), high)
