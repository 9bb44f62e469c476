"""Automatic phasing, for display. It cannot determine the overall sign, so no result may depend on it.

Lines of opposite sign stay opposite, which nmrglue's autops, by penalizing negative points, would not allow.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.processing.noise import split_blocks
from analysis.processing.region_phases import RegionPhases, measure_region_phases

_MAX_SLOPE_DEG = 180  # Too small to invert one line of a doublet.
_MAX_WIDE_SLOPE_DEG = 2160  # Six dwell times between t = 0 and the first sample.
# Of the regions' mean phase error. Spectra that were phased in the vendors' programs measure 1° to 11°.
_GOOD_ERROR_DEG, _MAX_ERROR_DEG = 6, 15
_MIN_REGION_COUNT = 4  # A steep first-order phase aligns fewer regions by chance.


class AutomaticPhases(NamedTuple):
    """Bruker's PHC0 and PHC1, whether they leave lines out of phase, and whether they leave lines of both signs."""

    phase0_deg: float
    phase1_deg: float
    failed: bool
    has_both_signs: bool


def estimate_phases(values: NDArray) -> AutomaticPhases:
    """Return the phases that make the lines of the spectrum `values` absorptive, and the tallest one positive."""
    regions = measure_region_phases(values)
    bins = split_blocks(values, len(values) // 1024 + 1).mean(axis=1)
    has_wings = np.abs(bins - bins.mean()).max() > 35 * np.median(np.abs(np.diff(bins)))  # Else they are lost in noise.
    phases_deg = _minimize_dispersion_deg(bins) if has_wings else _fit_region_phases_deg(regions, 0)
    for max_slope_deg in (_MAX_SLOPE_DEG, _MAX_WIDE_SLOPE_DEG):
        if (error_deg := regions.compute_error_deg(*phases_deg)) > _GOOD_ERROR_DEG:
            fitted_deg = _fit_region_phases_deg(regions, max_slope_deg)
            is_better = regions.compute_error_deg(*fitted_deg) < min(0.6 * error_deg, _MAX_ERROR_DEG)
            if is_better and _is_determined(regions, *fitted_deg):
                phases_deg = fitted_deg
    phase0_deg, phase1_deg = phases_deg
    real = (values * np.exp(-1j * np.radians(phase0_deg + phase1_deg * np.linspace(1, 0, len(values))))).real
    is_inverted = bool(real.max() < -real.min())
    failed = regions.compute_error_deg(*phases_deg) > _MAX_ERROR_DEG
    has_both_signs = regions.compute_minority_weight(*phases_deg) > 0.1
    return AutomaticPhases((phase0_deg + 180 * is_inverted) % 360, phase1_deg, failed, has_both_signs)


def _minimize_dispersion_deg(values: NDArray) -> tuple[float, float]:
    """Return the phases that leave the minimum area of either sign above the baseline: dispersion has wide wings."""
    from scipy.optimize import brute

    from_left = np.linspace(1, 0, len(values))
    pivot = from_left[np.abs(values).argmax()]
    values = values / np.abs(values).max()

    def compute_area(phases_deg: NDArray) -> float:
        at_pivot, slope = phases_deg
        if abs(slope) > _MAX_SLOPE_DEG:
            return math.inf
        real = (values * np.exp(-1j * np.radians(at_pivot + slope * (from_left - pivot)))).real
        return np.abs(real - np.median(real)).sum() * (1 + 0.02 * abs(slope) / 360)  # In doubt, no slope.

    at_pivot, slope = brute(compute_area, (slice(3, 180, 6), slice(-155, _MAX_SLOPE_DEG, 30)))
    return float(at_pivot - slope * pivot), float(slope)


def _fit_region_phases_deg(regions: RegionPhases, max_slope_deg: float) -> tuple[float, float]:
    """Return the PHC0 and PHC1 that best align `regions`, with a preference for a small PHC1."""
    slopes_deg = np.arange(-max_slope_deg, max_slope_deg + 1.0)
    rotated = regions.apply_correction(0, slopes_deg)
    doubled = rotated**2 @ regions.weights  # Doubling the angles ignores each region's sign.
    scores = np.abs(doubled) - np.abs(slopes_deg) / 36_000
    if max_slope_deg > _MAX_SLOPE_DEG:  # Steep slopes that fit alike differ in which regions they invert.
        scores += 0.3 * np.abs(rotated @ regions.weights)
    return float(np.angle(doubled[scores.argmax()], deg=True) / 2), float(slopes_deg[scores.argmax()])


def _is_determined(regions: RegionPhases, phase0_deg: float, phase1_deg: float) -> bool:
    """Return whether `regions` are numerous enough that these phases do not fit them by chance."""
    if abs(phase1_deg) <= _MAX_SLOPE_DEG:
        return True
    if (region_count := len(regions.positions)) < _MIN_REGION_COUNT:
        return False
    # With either sign allowed, random phases have a mean error of 45° ± 26°/√(n − 2). This lies 3.5σ below that.
    is_significant = regions.compute_error_deg(phase0_deg, phase1_deg) < 45 - 90 / math.sqrt(region_count - 2)
    return is_significant or regions.compute_minority_weight(phase0_deg, phase1_deg) < 0.05
