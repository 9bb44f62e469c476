"""SpectrumPeak picking, with nmrglue."""

import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.processing.noise import estimate_noise

_MIN_SIGNAL_TO_NOISE = 6  # Of the height, and of the prominence over the valley to a taller peak.


class SpectrumPeak(NamedTuple):
    """A maximum, or with a negative `height` a minimum. `width_hz`, at half height, is None without a frequency."""

    ppm: float
    height: float
    width_hz: float | None


def find_peak_indices(heights: NDArray, threshold: float) -> NDArray[np.intp]:
    """Return the indices of the local maxima of the 1D array `heights` that exceed `threshold`.

    >>> find_peak_indices(np.array([0.0, 3, 1, 2, 0, 1, 0]), 1.5).tolist()
    [1, 3]
    """
    from nmrglue.analysis.peakpick import find_all_thres_fast

    return np.array(find_all_thres_fast(heights, threshold, (1,)), np.intp).reshape(-1)


def pick_peaks(
    ppm: NDArray, intensity: NDArray, baseline: NDArray, mhz: float | None, resolution_points: float = 0.0
) -> list[SpectrumPeak]:
    """Return the peaks of either sign above the noise of `intensity` and its `baseline`, by falling `ppm`.

    `resolution_points` is the reciprocal of the acquisition time, in points. The ripple of that period, which a
    truncated FID leaves round each line, gives no peaks.
    """
    smoothed = _suppress_ripple(intensity, resolution_points)
    threshold = max(_MIN_SIGNAL_TO_NOISE * estimate_noise(smoothed), 1e-6 * np.abs(smoothed).max())
    step_ppm = float(ppm[-1] - ppm[0]) / (len(ppm) - 1)
    peaks = []
    for sign in (1, -1):
        indices = _find_prominent_indices(sign * smoothed, threshold)
        # The crests and troughs of a rolling baseline are no peaks.
        excesses = sign * (smoothed[indices] - baseline[indices])
        indices = indices[excesses > np.maximum(threshold, 0.3 * np.abs(baseline[indices]))]
        for position, height, width in _measure_peaks(sign * intensity, indices, round(resolution_points / 2)):
            width_hz = width * step_ppm * mhz if mhz else None
            peaks.append(SpectrumPeak(float(ppm[0] + position * step_ppm), sign * height, width_hz))
    return sorted(peaks, reverse=True)


def _suppress_ripple(intensity: NDArray, period_points: float) -> NDArray:
    """Return the spectrum that a cos⁴ window over the acquisition time would have given."""
    if period_points <= 1:
        return intensity
    fractions = np.minimum(np.fft.rfftfreq(len(intensity)) * period_points, 1)
    return np.fft.irfft(np.fft.rfft(intensity) * np.cos(np.pi / 2 * fractions) ** 4, len(intensity))


def _find_prominent_indices(heights: NDArray, threshold: float) -> NDArray[np.intp]:
    from scipy.signal import peak_prominences

    indices = find_peak_indices(heights, threshold)
    indices = indices[(indices > 0) & (indices < len(heights) - 1)]
    indices = indices[heights[indices] > heights[indices - 1]]  # One index for each flat top.
    with warnings.catch_warnings(action="ignore"):  # A step, with no prominence, is dropped below.
        prominences = peak_prominences(heights, indices, wlen=2**16)[0]
    return indices[prominences > threshold]


def _measure_peaks(heights: NDArray, indices: NDArray, reach: int) -> Iterator[tuple[float, float, float]]:
    """Yield the position, height and width, in points, of the maximum within `reach` of each of `indices`."""
    valleys = [0, *(low + int(heights[low:high].argmin()) for low, high in pairwise(indices)), len(heights) - 1]
    for index, (low, high) in zip(indices, pairwise(valleys), strict=False):
        start = max(index - reach, low, 1)
        index = start + int(heights[start : max(min(index + reach + 1, high), start + 1)].argmax())
        left, top, right = heights[index - 1 : index + 2]
        is_maximum = max(left, right) <= top and left + right < 2 * top
        shift = (right - left) / (2 * top - left - right) / 2 if is_maximum else 0.0
        height = top + (right - left) * shift / 4
        sides = [
            _find_half_width(heights[low : index + 1][::-1], height),
            _find_half_width(heights[index : high + 1], height),
        ]
        # Where a neighbour hides one side, the other is doubled; where both are hidden, the valleys bound the width.
        half_widths = [side + sign * shift for side, sign in zip(sides, (1, -1), strict=True) if side is not None]
        yield float(index + shift), float(height), float(2 * np.mean(half_widths) if half_widths else high - low)


def _find_half_width(flank: NDArray, height: float) -> float | None:
    """Return how many points from its start `flank` falls to half of `height`, or None if it does not."""
    index = int((flank < height / 2).argmax())
    return index - (height / 2 - flank[index]) / (flank[index - 1] - flank[index]) if index else None
