"""Asymmetric weights, which map each pattern of a cycle to the next one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class CycleWeights:
    """The weights w = Σ ξ^(μ+1)·ξ^μ† / |ξ^μ|² for the rows ξ^μ of `patterns`, of which the last leads to the first.

    With `projection`, the pseudo-inverse replaces ξ^μ† / |ξ^μ|². The two agree for orthogonal patterns, and the
    pseudo-inverse is exact for any linearly independent ones. `centered` ignores each pattern's mean in Hebb's sum.
    The N×N matrix is never built.

    >>> (CycleWeights(np.array([[1, 1, 1, 1], [1, -1, 1, -1]])) @ np.array([1, 1, 1, 1])).tolist()
    [1.0, -1.0, 1.0, -1.0]
    """

    def __init__(self, patterns: NDArray[Any], projection: bool = False, centered: bool = False) -> None:
        rows = patterns.astype(np.result_type(patterns, float))
        self._successors = np.roll(rows, -1, axis=0)
        if projection:
            self._duals = np.linalg.pinv(rows.T, rtol=1e-10)
        else:
            rows -= rows.mean(axis=1, keepdims=True) if centered else 0
            squared_norms = np.vecdot(rows, rows).real
            self._duals = rows.conj() / np.where(squared_norms > 0, squared_norms, 1)[:, None]

    def __matmul__(self, state: NDArray[Any]) -> NDArray[Any]:
        return (self._duals @ state) @ self._successors
