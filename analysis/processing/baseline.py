"""The baseline of a real spectrum, through the regions that hold no line."""

import numpy as np
from numpy.typing import NDArray

from analysis.processing.noise import split_blocks

_BLOCK_COUNT = 256
_MIN_BLOCK_POINT_COUNT = 4
_LAGS = (1, 2, 4, 8)  # In blocks. The longer ones find broad lines, and the wings of strong ones.
_CURVATURE_RATIO = 11  # Over the lower quartile. Pure noise exceeds this in one block of 2,000.
_SMOOTHING_LENGTHS = (32, 16, 8, 5, 3)  # In blocks.
_TENSION_LENGTH = 24  # In blocks. Across a longer gap, the baseline is straight.


def estimate_baseline(values: NDArray) -> NDArray[np.float64]:
    """Return the baseline of the real part of the spectrum `values`.

    It is the stiffest spline under tension that follows the line-free blocks to within their noise, and nmrglue
    interpolates it between the blocks' centres.
    """
    from nmrglue.process.proc_bl import calc_bl_linear

    point_count, block_point_count = len(values), max(len(values) // _BLOCK_COUNT, _MIN_BLOCK_POINT_COUNT)
    if point_count < 16 * block_point_count:
        return np.full(point_count, np.median(values.real))
    means = split_blocks(values.real, block_point_count).mean(axis=1)
    smoothed = _smooth_blocks(means, _find_line_free_blocks(means))
    nodes = [0, *(np.arange(len(means)) * block_point_count + block_point_count // 2), point_count - 1]
    levels = np.zeros(point_count)
    levels[nodes] = np.pad(smoothed, 1, mode="edge")
    return calc_bl_linear(levels, nodes)


def _find_line_free_blocks(means: NDArray) -> NDArray[np.bool_]:
    """Return which blocks have no more curvature than the noise and a rolling baseline explain."""
    is_free = np.ones(len(means), bool)
    for lag in (lag for lag in _LAGS if 8 * lag <= len(means)):
        curvature = np.pad(np.abs(means[: -2 * lag] - 2 * means[lag:-lag] + means[2 * lag :]), lag, mode="edge")
        is_curved = curvature > _CURVATURE_RATIO * np.quantile(curvature, 0.25)
        is_flat = np.convolve(is_curved, np.ones(lag // 2 * 2 + 1), "same") == 0  # A flank has an inflection.
        if (is_free & is_flat).sum() >= len(means) / 8:
            is_free &= is_flat
    return is_free


def _smooth_blocks(means: NDArray, is_free: NDArray) -> NDArray[np.float64]:
    """Return Whittaker's smoother of those `means` that are marked in `is_free`, at every block."""
    slopes, curvatures = (np.diff(np.eye(len(means)), order, axis=0) for order in (1, 2))
    penalty = curvatures.T @ curvatures + slopes.T @ slopes / _TENSION_LENGTH**2
    noise = np.median(np.abs(np.diff(means[is_free], 2))) / 6**0.5  # The median residual that noise alone leaves.
    for length in _SMOOTHING_LENGTHS:
        smoothed = np.linalg.solve(np.diag(is_free) + length**4 * penalty, is_free * means)
        if np.median(np.abs(means - smoothed)[is_free]) <= 1.15 * noise:
            break
    return smoothed
