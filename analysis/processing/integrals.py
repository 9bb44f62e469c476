"""Integrals of a real spectrum, with their errors and the faults that would make them wrong."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.processing.noise import estimate_noise, estimate_sum_noise

_MAX_BASELINE_FRACTION = 0.05  # Of the area.
_MAX_EDGE_FRACTION = 0.1  # Of the tallest point. A Lorentzian cut at this height has lost a tenth of its area there.


class Integral(NamedTuple):
    """The `area` over `range_ppm` with its 1σ error from the noise, and any `problem` that makes it unreliable."""

    range_ppm: tuple[float, float]
    area: float
    area_err: float
    problem: str | None = None


def integrate_range(
    ppm: NDArray, intensity: NDArray, baseline: NDArray, range_ppm: tuple[float, float], area_per_point: float
) -> Integral:
    """Integrate `intensity` over `range_ppm`, in which a point of height 1 has `area_per_point`.

    `baseline` is not subtracted; it serves only to find a problem.
    """
    low_ppm, high_ppm = sorted(map(float, range_ppm))
    step_ppm = (ppm[-1] - ppm[0]) / (len(ppm) - 1)
    inside = slice(np.searchsorted(ppm, low_ppm - step_ppm / 2), np.searchsorted(ppm, high_ppm + step_ppm / 2))
    # A point at either end counts by the fraction of its step that lies in the range.
    weights = (
        np.minimum(ppm[inside] + step_ppm / 2, high_ppm) - np.maximum(ppm[inside] - step_ppm / 2, low_ppm)
    ) / step_ppm
    total, baseline_total = float(weights @ intensity[inside]), float(weights @ baseline[inside])
    error = estimate_sum_noise(intensity, len(weights))
    heights = np.abs(intensity[inside] - baseline[inside])
    problem = None
    if abs(baseline_total) > max(_MAX_BASELINE_FRACTION * abs(total), 3 * error):
        problem = f"the baseline contributes {baseline_total * area_per_point:.3g} to the area; give --baseline"
    elif heights[[0, -1]].max() > max(_MAX_EDGE_FRACTION * heights.max(), 5 * estimate_noise(intensity)):
        problem = f"the limit at {low_ppm if heights[0] > heights[-1] else high_ppm:g} ppm cuts a line; move it"
    return Integral((low_ppm, high_ppm), total * area_per_point, error * area_per_point, problem)
