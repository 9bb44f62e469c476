"""Fewer points for a drawing, without the loss of any peak."""

import numpy as np
from numpy.typing import NDArray


def decimate_trace(x: NDArray, y: NDArray, max_point_count: int) -> tuple[NDArray, NDArray]:
    """Return at most `max_point_count` points of the trace (`x`, `y`): the minimum and maximum of each bin, in order.

    >>> decimate_trace(np.arange(8), np.array([0, 5, 1, 1, 2, 2, -3, 1]), 4)[1].tolist()
    [0, 5, 2, -3]
    """
    if len(y) <= max_point_count:
        return x, y
    bin_point_count = -(-len(y) // max(max_point_count // 2, 1))
    bins = np.pad(y, (0, -len(y) % bin_point_count), mode="edge").reshape(-1, bin_point_count)
    starts = np.arange(len(bins)) * bin_point_count
    indices = np.unique(np.concatenate([starts + bins.argmin(axis=1), starts + bins.argmax(axis=1)]))
    return x[indices], y[indices]
