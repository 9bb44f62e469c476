"""The peaks from which the fit of a multiplet with unknown couplings starts."""

import math
from collections.abc import Sequence

from analysis.fitting.pattern_search import CenterHint
from analysis.fitting.peaks import MagnitudeSpectrum, Peak

REGION_HZ = 45.0  # On each side of the hint. Further peaks count only in pairs that are symmetric about it.
MAX_HALF_SPAN_HZ = 600.0
MAX_PEAK_COUNT = 20
MIN_HEIGHT_FRACTION = 0.003  # Of the region's tallest peak.
RESOLVED_SIGMAS, RESOLVED_FRACTION = 8.0, 0.05  # Of a peak that counts in the choice of the resolution.


def select_region(
    spectra: Sequence[MagnitudeSpectrum], anchors_hz: Sequence[float], half_range_hz: float, hint: CenterHint
) -> tuple[MagnitudeSpectrum, list[Peak]]:
    """Return the one of `spectra` that resolves most peaks within `half_range_hz` of `anchors_hz`, and those peaks."""

    def rate_region(region: tuple[MagnitudeSpectrum, list[Peak]]) -> tuple[int, float]:
        heights = [peak.sigmas for peak in region[1]]
        threshold = max(RESOLVED_SIGMAS, RESOLVED_FRACTION * max(heights, default=0))
        return sum(height > threshold for height in heights), math.hypot(*heights) / region[0].bin_hz ** 0.4

    return max(((one, _select_peaks(one, anchors_hz, half_range_hz, hint)) for one in spectra), key=rate_region)


def _select_peaks(
    spectrum: MagnitudeSpectrum, anchors_hz: Sequence[float], half_range_hz: float, hint: CenterHint
) -> list[Peak]:
    def compute_distance_hz(peak: Peak) -> float:
        return min(abs(peak.hz - hz) for hz in anchors_hz)

    selected = [peak for peak in spectrum.clear_peaks if compute_distance_hz(peak) < half_range_hz + spectrum.bin_hz]
    if half_range_hz == REGION_HZ:
        selected += _list_symmetric_peaks(spectrum, selected, hint)
    tallest = max((peak.sigmas for peak in selected), default=0)
    selected = [peak for peak in selected if peak.sigmas > MIN_HEIGHT_FRACTION * tallest]
    return sorted(selected, key=compute_distance_hz)[:MAX_PEAK_COUNT]


def _list_symmetric_peaks(spectrum: MagnitudeSpectrum, near: list[Peak], hint: CenterHint) -> list[Peak]:
    """Return the outer lines of a wide multiplet: pairs about the hint, up to the third peak without a mirror."""
    tallest = max((peak.sigmas for peak in near), default=0)
    outer = [peak for peak in spectrum.clear_peaks if peak not in near and peak.sigmas > tallest / 8]
    outer = [peak for peak in outer if abs(peak.hz - hint.hz) < MAX_HALF_SPAN_HZ]
    symmetric: list[Peak] = []
    unpaired_count = 0
    for peak in sorted(outer, key=lambda peak: abs(peak.hz - hint.hz)):
        mirror_hz, tolerance_hz = 2 * hint.hz - peak.hz, 4 * hint.tolerance_hz + spectrum.bin_hz
        if any(abs(other.hz - mirror_hz) < tolerance_hz and 0.4 < other.sigmas / peak.sigmas < 2.5 for other in outer):
            symmetric.append(peak)
        elif (unpaired_count := unpaired_count + 1) > 2:
            break
    return symmetric
