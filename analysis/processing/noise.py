"""The noise level of a processed spectrum, whose points are correlated by zero filling and by the window."""

import numpy as np
from numpy.typing import NDArray

_BLOCK_COUNT = 16
_MIN_BLOCK_POINT_COUNT = 16
_QUIET_FRACTION = 0.25  # Of the blocks, at least this many are taken to hold no line.


def split_blocks(values: NDArray, block_point_count: int) -> NDArray:
    """Return `values` as rows of `block_point_count` points, without the remainder."""
    return values[: len(values) // block_point_count * block_point_count].reshape(-1, block_point_count)


def estimate_noise(intensity: NDArray) -> float:
    """Return the standard deviation of the noise in one point of the real spectrum `intensity`.

    >>> round(estimate_noise(np.random.default_rng(0).normal(5, 2, 50_000)), 1)
    2.0
    """
    point_count = min(max(len(intensity) // _BLOCK_COUNT, _MIN_BLOCK_POINT_COUNT), len(intensity))
    blocks = split_blocks(intensity, point_count)
    trends, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, point_count), min(2, point_count - 1)))
    squares = ((blocks - blocks @ trends @ trends.T) ** 2).sum(axis=1)
    deviations = np.sqrt(squares / (point_count - trends.shape[1]))
    # The blocks near the quiet ones are averaged, since a quantile alone is biased low.
    return float(deviations[deviations <= 1.5 * np.quantile(deviations, _QUIET_FRACTION)].mean())


def estimate_sum_noise(intensity: NDArray, point_count: int) -> float:
    """Return the standard deviation of the sum of `point_count` adjacent points of `intensity`."""
    block_point_count = max(min(point_count, len(intensity) // 128), 1)
    sums = split_blocks(intensity, block_point_count).sum(axis=1)
    if len(sums) < 8:
        return estimate_noise(intensity) * point_count**0.5
    curvatures = np.abs(sums[:-4] - 2 * sums[2:-2] + sums[4:])  # Adjacent sums may still be correlated.
    # 40% of a normal distribution lie within 0.524σ. The upper quantiles belong to the lines.
    return float(np.quantile(curvatures, 0.4) / 0.524 * (point_count / block_point_count / 6) ** 0.5)
