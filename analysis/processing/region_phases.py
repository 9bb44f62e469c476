"""The phase of each separate line or multiplet of a spectrum."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.processing.fourier import inverse_transform, transform_fid

_MAX_FID_POINT_COUNT = 2**18
_MAX_REGION_COUNT = 200
_MIN_HEIGHT_FRACTION = 0.02  # Of the tallest line nearby, and of the tallest of all.
_MIN_SOLUTE_FRACTION = 0.001  # Of the tallest of all, where that is a dominant solvent.
_MIN_SOLUTE_REGION_COUNT = 4
_NEARBY_FRACTION = 0.04  # Of the spectral width.


class RegionPhases(NamedTuple):
    """The regions of a spectrum that hold lines."""

    positions: NDArray  # From the left edge, as fractions of the spectral width.
    phasors: NDArray  # Of magnitude 1.
    weights: NDArray  # They sum to 1.

    def apply_correction(self, phase0_deg: float, phase1_deg: float | NDArray) -> NDArray:
        """Return the phasors after a correction by PHC0 and PHC1; for an array of PHC1, a row for each."""
        return self.phasors * np.exp(-1j * np.radians(phase0_deg + np.multiply.outer(phase1_deg, self.positions)))

    def compute_error_deg(self, phase0_deg: float, phase1_deg: float) -> float:
        """Return the regions' mean distance from absorption of either sign, after a correction by PHC0 and PHC1."""
        return float(self.weights @ np.abs(np.angle(self.apply_correction(phase0_deg, phase1_deg) ** 2, deg=True)) / 2)

    def compute_minority_weight(self, phase0_deg: float, phase1_deg: float) -> float:
        """Return the weight of the regions with the rarer sign, after a correction by PHC0 and PHC1."""
        weight = float(self.weights @ (self.apply_correction(phase0_deg, phase1_deg).real > 0))
        return min(weight, 1 - weight)


def measure_region_phases(values: NDArray) -> RegionPhases:
    """Return the regions of the spectrum `values` that hold clear lines, or else its tallest point.

    The lines of a multiplet turn each other through their wings, in opposite directions, so only a region as a whole
    has a reliable phase.
    """
    fid = inverse_transform(values)[: min(len(values) // 2, _MAX_FID_POINT_COUNT)]
    decays_points = np.maximum(len(fid) / 2.0 ** np.arange(3, 10), 2)
    matched_points = max(decays_points, key=lambda points: np.abs(_transform_window(fid, points, 1)).max())
    decay_points = min(4 * matched_points, decays_points[0])  # Sharper than matched, to keep multiplets apart.
    strong = _measure_regions(fid, decay_points, _MIN_HEIGHT_FRACTION)
    if strong is None:
        matched = _transform_window(fid, matched_points, 0)
        index = np.abs(matched).argmax()[None]
        return RegionPhases(1 - index / len(matched), np.exp(1j * np.angle(matched[index])), np.ones(1))
    if np.count_nonzero(np.diff(np.sort(strong.positions)) > _NEARBY_FRACTION) >= 3:
        return strong
    # Beside a dominant solvent, many weak lines are a solute. A few are more likely spurs, which have no phase.
    for points in dict.fromkeys([decay_points, decays_points[0]]):
        weak = _measure_regions(fid, points, _MIN_SOLUTE_FRACTION)
        if weak and _count_distant(weak, strong) >= _MIN_SOLUTE_REGION_COUNT:
            return weak
    return strong


def _count_distant(regions: RegionPhases, others: RegionPhases) -> int:
    """Return how many of `regions` are near none of `others`."""
    return int((np.abs(regions.positions[:, None] - others.positions).min(axis=1) > _NEARBY_FRACTION).sum())


def _transform_window(fid: NDArray, decay_points: float, power: int) -> NDArray:
    """Transform `fid` with the window t^power·exp(−t/decay), at equal noise. A power of 1 shortens the wings."""
    times = np.arange(1, min(math.ceil(10 * decay_points), len(fid)) + 1)
    window = times**power * np.exp(-times / decay_points)
    return transform_fid(fid[: len(window)], 2 << len(window).bit_length(), window / np.linalg.norm(window))


def _measure_regions(fid: NDArray, decay_points: float, min_fraction: float) -> RegionPhases | None:
    """Return the regions that exceed the noise and `min_fraction` of the tallest line, under one window, or None."""
    from scipy import ndimage

    heights, spectrum = np.abs(_transform_window(fid, decay_points, 1)), _transform_window(fid, decay_points, 0)
    width, noise = max(int(len(heights) / (np.pi * decay_points)), 1), float(np.median(heights))
    nearby = ndimage.maximum_filter1d(heights, int(2 * _NEARBY_FRACTION * len(heights)) + 1)
    is_line = heights > np.maximum(_MIN_HEIGHT_FRACTION * nearby, max(4 * noise, min_fraction * heights.max()))
    labels, _ = ndimage.label(ndimage.maximum_filter1d(is_line, 4 * width + 1))
    regions = [region for (region,) in ndimage.find_objects(labels) if heights[region].max() > 6 * noise]
    if not regions:
        return None
    regions = sorted(regions, key=lambda region: -heights[region].max())[:_MAX_REGION_COUNT]
    scale = np.abs(spectrum).max()
    parts = [spectrum[region] / scale for region in regions]
    if len(parts) > 1:  # The chord between a region's ends stands for the wings of the other regions.
        parts = [part - np.linspace(part[:width].mean(), part[-width:].mean(), len(part)) for part in parts]
    centers, phasors = zip(*map(_measure_region, parts), strict=True)
    indices = np.add([region.start for region in regions], centers)
    tops = np.array([heights[region].max() for region in regions])
    weights = np.sqrt(tops.clip(max=20 * np.median(tops)))  # A solvent must not outweigh all other lines.
    return RegionPhases(1 - indices / len(heights), np.array(phasors), weights / weights.sum())


def _measure_region(values: NDArray) -> tuple[float, complex]:
    """Return the centre of the lines in `values` and their phasor."""
    powers = np.abs(values) ** 2
    phasor = np.exp(0.5j * np.angle(powers @ values**2))  # Squared, lines of opposite sign do not cancel.
    center = np.arange(len(values)) @ powers**2 / (powers @ powers or 1)
    return float(center), complex(phasor if (powers @ values / phasor).real > 0 else -phasor)
