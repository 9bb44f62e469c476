"""The decomposition of a spectral region into single Lorentzian lines, before any pattern is assumed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.fitting.fid import Complex, Fid, Real
from analysis.fitting.model import get_model
from analysis.fitting.solution import Solution
from analysis.fitting.solver import FitTask, solve_task
from analysis.fitting.window import Window, count_useful_points, make_window

MAX_LINE_COUNT = 24
MARGIN_WIDTHS = 10
NEW_LINE_SIGMAS = 4.5
SHAPE_FRACTION = 0.15  # Of the height of the lines at a position. A smaller residual is their shape.
MIN_HEIGHT_FRACTION = 0.01  # Of the tallest line.
MAX_OUTSIDE_BINS = 30
MERGE_WIDTHS = 0.6
OPPOSED_MERGE_RATIO = 2.5


class LineList(NamedTuple):
    """Lines in rising frequency, and the window in which they were fitted."""

    window: Window
    offsets_hz: Real
    widths_hz: Real
    areas: Complex

    @property
    def inner_indices(self) -> list[int]:
        """The lines that lie in the window. The others are tails of distant lines."""
        return [
            index
            for index, line in enumerate(zip(self.offsets_hz, self.widths_hz, strict=True))
            if self.window.contains_line(*line)
        ]


def decompose_region(fid: Fid, peaks_hz: Sequence[float], width_hz: float) -> LineList:
    """Fit a line of about `width_hz` at each of `peaks_hz`, and add lines wherever the residual shows one."""
    lines = np.array([(hz, width_hz) for hz in peaks_hz])
    for _ in range(3):
        window = make_window(fid, lines[:, 0], np.full(len(lines), width_hz), MARGIN_WIDTHS, 2)
        solution = _add_missing_lines(_solve_lines(window, lines), width_hz)
        heights = np.abs(solution.areas) * solution.shape_norms
        lines = solution.parameters.reshape(-1, 2)
        fitted_hz = float(np.median(lines[heights >= heights.max() / 5, 1]))
        if window.point_count > 0.6 * count_useful_points(fid, fitted_hz) and fitted_hz < 2.5 * width_hz:
            break
        width_hz = max(fitted_hz, window.bin_hz / 2)
        lines = lines[heights >= MIN_HEIGHT_FRACTION * heights.max()]
    order = solution.lines_hz.argsort()
    return LineList(window, solution.lines_hz[order], solution.widths_hz[order], solution.areas[order])


def _solve_lines(window: Window, lines: Real) -> Solution:
    """Fit `lines`, given as offsets and widths, dropping any that ends as a part of a taller one's shape."""
    while True:
        solution = solve_task(FitTask(window, get_model(((),) * len(lines)), lines.ravel()))
        lines = solution.parameters.reshape(-1, 2)
        outside_hz = np.abs(lines[:, :1] - window.offsets_hz).min(axis=1)
        if outside_hz.max() > MAX_OUTSIDE_BINS * window.bin_hz and len(lines) > 1:
            lines = np.delete(lines, outside_hz.argmax(), axis=0)  # It only imitates the baseline.
            continue
        widths_hz = np.maximum(lines[:, 1], window.bin_hz / 2)
        distances = np.abs(lines[:, :1] - lines[:, 0]) / np.sqrt(np.outer(widths_hz, widths_hz))
        # Lines of one signal share their phase, so a pair that doesn't is a derivative of one line.
        distances[np.cos(np.angle(np.outer(solution.areas, solution.areas.conj()))) < 0.5] /= OPPOSED_MERGE_RATIO
        np.fill_diagonal(distances, np.inf)
        pair = list(np.unravel_index(distances.argmin(), distances.shape))
        if distances.min() > MERGE_WIDTHS:
            return solution
        heights = np.abs(solution.areas[pair]) * solution.shape_norms[pair]
        lines = np.delete(lines, pair[heights.argmin()], axis=0)


def _add_missing_lines(solution: Solution, width_hz: float) -> Solution:
    window, rejected_hz = solution.window, list[float]()
    while len(solution.areas) < MAX_LINE_COUNT and len(rejected_hz) < 3:
        widths_hz = np.maximum(solution.widths_hz, window.bin_hz)
        heights = np.abs(solution.areas) * np.abs(solution.shapes).max(axis=1)
        envelope = heights @ (1 / (1 + ((window.offsets_hz - solution.lines_hz[:, None]) / widths_hz[:, None]) ** 2))
        floor = max(NEW_LINE_SIGMAS * math.sqrt(solution.noise_variance), MIN_HEIGHT_FRACTION * heights.max())
        is_open = (np.abs(window.offsets_hz[:, None] - rejected_hz) > width_hz).all(axis=1)
        excess = is_open * np.abs(solution.residual) * (np.abs(solution.residual) > floor + SHAPE_FRACTION * envelope)
        if not excess.any():
            break
        offset_hz = window.offsets_hz[excess.argmax()]
        lines = np.append(solution.parameters, [offset_hz, width_hz]).reshape(-1, 2)
        larger = _solve_lines(window, lines)
        if len(larger.areas) > len(solution.areas) and larger.residual_variance < solution.residual_variance:
            solution = larger
        else:
            rejected_hz.append(offset_hz)
    return solution
