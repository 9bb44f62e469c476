"""The distinction between a line's own shoulders or side peaks, which poor shims cause, and separate lines."""

from collections.abc import Sequence

import numpy as np

from analysis.fitting.fid import Mask, Real
from analysis.fitting.peaks import Peak
from analysis.fitting.solution import Solution

# A peak this close to a line, in line widths or as a fraction of the line's spacing, is always part of its shape.
SHOULDER_WIDTHS = 2.5
SHOULDER_FRACTION = 0.04

MAX_EXTENT_FRACTION = 0.3  # Of the line spacing.
MIN_SIDE_PEAK_RATIO, MAX_SIDE_PEAK_RATIO = 0.08, 4.0  # A side peak's height over its line's.
PRESENT_FRACTION = 0.4  # Of the tallest line. A smaller line's side peaks may be lost in noise.


def is_separate_line(offsets_hz: Real, lines_hz: Real, widths_hz: Real, shape_extent_hz: float = 0.0) -> Mask:
    """Return whether each of `offsets_hz` is too far from all `lines_hz` to be part of their shape."""
    spacings_hz = _compute_spacings_hz(lines_hz, widths_hz)
    limits_hz = np.maximum(SHOULDER_WIDTHS * widths_hz, SHOULDER_FRACTION * np.nan_to_num(spacings_hz, posinf=0))
    return (np.abs(offsets_hz[:, None] - lines_hz) > np.maximum(limits_hz, shape_extent_hz)).all(axis=1)


def measure_shape_extent_hz(
    peaks: Sequence[Peak], lines_hz: Real, tolerance_hz: float, min_line_count: int = 2
) -> float:
    """Return how far the side peaks reach that accompany most of `lines_hz` at the same offset, or 0 if none do.

    A peak within `tolerance_hz` of a position lies on it. At least `min_line_count` lines must be present.
    """
    if len(peaks) < 2:
        return 0.0
    offsets_hz, heights = np.array(peaks).T
    distances_hz = np.abs(offsets_hz - lines_hz[:, None])
    is_main = (distances_hz < tolerance_hz).any(axis=0)
    if is_main.all() or not is_main.any():
        return 0.0
    is_present = is_main & (heights > PRESENT_FRACTION * heights[is_main].max())
    if is_present.sum() < min_line_count:
        return 0.0
    sides_hz = offsets_hz - offsets_hz[is_present, None]  # Present lines × peaks.
    ratios = heights / heights[is_present, None]
    limit_hz = MAX_EXTENT_FRACTION * np.median(_compute_spacings_hz(lines_hz, np.full(len(lines_hz), tolerance_hz)))
    if len(sides_hz) == 1:
        limit_hz /= 3  # No second line confirms the side peak.
    is_near = (np.abs(sides_hz) < min(limit_hz, 40 * tolerance_hz)) & (ratios < MAX_SIDE_PEAK_RATIO)
    candidates_hz = sides_hz[is_near & ~is_main & (ratios > MIN_SIDE_PEAK_RATIO)]
    is_match = (np.abs(sides_hz - candidates_hz[:, None, None]) < tolerance_hz) & (ratios > MIN_SIDE_PEAK_RATIO / 2)
    line_counts = (is_match & is_near).any(axis=2).sum(axis=1)
    shared_hz = candidates_hz[line_counts > len(sides_hz) / 2]
    return float(np.abs(shared_hz).max()) + 2 * tolerance_hz if len(shared_hz) else 0.0


def is_shared_misfit(solution: Solution, offset_hz: float) -> bool:
    """Return whether the residual at `offset_hz` recurs at the same distance from most lines, in proportion to them."""
    sizes = np.abs(solution.areas[: len(solution.lines_hz)]) * solution.shape_norms
    is_present = sizes > PRESENT_FRACTION * sizes.max()
    lines_hz, sizes = solution.lines_hz[is_present], sizes[is_present]
    if not len(lines_hz):
        return False
    nearest = np.abs(offset_hz - lines_hz).argmin()
    side_hz = offset_hz - lines_hz[nearest]
    ratios = np.interp(lines_hz + side_hz, solution.window.offsets_hz, np.abs(solution.residual), 0, 0) / sizes
    spacing_hz = np.median(_compute_spacings_hz(solution.lines_hz, solution.widths_hz))
    is_near = abs(side_hz) < (MAX_EXTENT_FRACTION if len(lines_hz) == 1 else 1) * spacing_hz
    return bool(is_near and ratios[nearest] < 1 and np.mean(ratios > ratios[nearest] / 2) > 0.5)


def _compute_spacings_hz(lines_hz: Real, widths_hz: Real) -> Real:
    """Return each line's distance from the nearest line that is resolved from it."""
    distances_hz = np.abs(lines_hz - lines_hz[:, None])
    return np.where(distances_hz > widths_hz, distances_hz, np.inf).min(axis=0)
