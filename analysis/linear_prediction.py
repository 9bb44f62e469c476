"""Backward linear prediction, with nmrglue: the points of a FID before its first sample."""

import numpy as np
from numpy.typing import NDArray

_MAX_PREDICTED_COUNT = 128
_MAX_ORDER = 64
_BASIS_POINT_COUNT = 512


def prepend_predicted_points(rows: NDArray, point_count: int, order: int) -> NDArray[np.complex128]:
    """Return the FIDs `rows` with `point_count` points before each, predicted with `order` coefficients.

    Where the FIDs are too short or the count too large for a prediction, the points are zeros, which keep the phases.
    """
    from nmrglue.process.proc_lp import lp

    basis = np.asarray(rows[:, :_BASIS_POINT_COUNT], complex)
    order = min(order, _MAX_ORDER, basis.shape[1] // 4)
    if point_count > min(_MAX_PREDICTED_COUNT, basis.shape[1] // 4) or not np.isfinite(basis).all():
        return np.hstack([np.zeros((len(rows), point_count), complex), rows])
    extended = lp(basis, pred=point_count, order=order, mode="b", append="before", bad_roots=None)
    return np.hstack([extended[:, :point_count], rows])
