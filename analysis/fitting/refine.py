"""From starting values to the best solution: the choice of the window, the neighbouring lines and the line shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analysis.fitting.fid import Complex, Fid, Real
from analysis.fitting.lineshape import MAX_VARIANCE_RATIO, fit_shared_shape
from analysis.fitting.model import Line, MultipletModel
from analysis.fitting.shoulders import is_separate_line, is_shared_misfit
from analysis.fitting.solution import Solution
from analysis.fitting.solver import FitTask, solve_task
from analysis.fitting.window import count_useful_points, make_window

MARGIN_WIDTHS = 16  # Further out, the wings add little but neighbours.
CROWDED_MARGIN_WIDTHS = 4
MAX_NEIGHBOR_COUNT = 4  # For each target multiplet.


class FitStart(NamedTuple):
    """Starting values for the target multiplets of `model`, and the offsets of other peaks, tallest first."""

    fid: Fid
    model: MultipletModel
    parameters: Real
    fixed_indices: frozenset[int] = frozenset()
    others_hz: Sequence[float] = ()
    shape_extent_hz: float = 0.0  # How far each line's own side peaks reach. `others_hz` excludes them.
    neighbors: Sequence[Line] = ()  # Lines that join the model wherever they are.
    background: Complex | None = None  # The samples of lines that were subtracted from `fid`.


def refine_fit(start: FitStart, *, fit_shape: bool = True) -> Solution:
    """Return the best solution near `start`. Without `fit_shape`, a misfit adds no neighbours and no line shape."""
    solution = _solve_in_matched_window(start)
    return _reduce_misfit(start, solution) if fit_shape else solution


def count_neighbors(start: FitStart) -> int:
    """Return the number of lines that the fit of `start` begins with, besides its targets."""
    return _make_task(start).model.neighbor_count if len(start.others_hz) else len(start.neighbors)


def _solve_in_matched_window(start: FitStart) -> Solution:
    """Solve, and again in a new window if the fitted widths differ much from those for which the last was made."""
    for _ in range(3):
        solution = _solve_without_strays(_make_task(start))
        is_long_enough = solution.window.point_count > 0.7 * count_useful_points(start.fid, solution.widths_hz.min())
        if is_long_enough and (solution.widths_hz < 2.2 * start.model.compute_widths_hz(start.parameters)).all():
            break
        start = start._replace(parameters=solution.parameters[: len(start.parameters)])
    return solution


def _reduce_misfit(start: FitStart, solution: Solution) -> Solution:
    """Add neighbouring lines, and a shared shape for overlapping lines, while the residual is not white."""
    if not solution.has_misfit:
        return solution
    crowded, max_count = solution, MAX_NEIGHBOR_COUNT * solution.model.target_count + len(start.neighbors)
    while crowded.has_misfit and crowded.model.neighbor_count < max_count:
        if not (larger := _add_neighbor(crowded, start.shape_extent_hz)):
            break
        crowded = larger
    sizes = np.abs(crowded.areas)
    lines_hz = crowded.model.compute_lines_hz(crowded.parameters)[sizes > 0.3 * sizes[: len(crowded.lines_hz)].min()]
    is_crowded = (np.diff(np.sort(lines_hz)) < 1.5 * MARGIN_WIDTHS * solution.widths_hz.max()).any()
    if not solution.free_indices or not is_crowded:
        return crowded  # Separate lines are integrated, whatever their shape.
    shaped = fit_shared_shape(solution)
    if crowded is solution or not shaped.has_misfit:
        return shaped
    return min(shaped, fit_shared_shape(crowded), key=lambda fit: fit.residual_variance * len(fit.areas))


def _make_task(start: FitStart) -> FitTask:
    fid, model, parameters, fixed_indices, others_hz, _, known, _ = start
    lines_hz, widths_hz = model.compute_lines_hz(parameters), model.compute_widths_hz(parameters)
    if not len(others_hz) and not known:
        return FitTask(make_window(fid, lines_hz, widths_hz, MARGIN_WIDTHS, 1), model, parameters, fixed_indices)
    peaks_hz = np.array(
        [hz for hz in others_hz if all(abs(hz - line.hz) > line.width_hz + widths_hz.min() for line in known)]
    )
    distances = (np.abs(peaks_hz[:, None] - lines_hz) / widths_hz).min(axis=1)
    distances /= max(fid.spectral_width_hz / len(fid.samples) / widths_hz.min(), 1)  # Truncation widens every line.
    is_near = (distances < 1.5 * MARGIN_WIDTHS) & is_separate_line(peaks_hz, lines_hz, widths_hz)
    margin_widths, max_count = MARGIN_WIDTHS, MAX_NEIGHBOR_COUNT * model.target_count
    if is_near.sum() > max_count:
        margin_widths = CROWDED_MARGIN_WIDTHS
        is_near &= distances < 2.5 * margin_widths
    neighbors = [*known, *(Line(hz, widths_hz.mean()) for hz in peaks_hz[is_near][:max_count])]
    window = make_window(fid, lines_hz, widths_hz, margin_widths, 2)
    return FitTask(window, model.with_neighbors(len(neighbors)), np.append(parameters, neighbors), fixed_indices)


def _solve_without_strays(task: FitTask) -> Solution:
    """Solve, holding any neighbour that left its position to correct a target's shape or to mimic a baseline."""
    while stray_indices := _list_stray_indices(task, solution := solve_task(task)):
        task = task._replace(fixed_indices=task.fixed_indices | stray_indices)
    return solution


def _list_stray_indices(task: FitTask, solution: Solution) -> set[int]:
    stray_indices = set()
    for index in range(task.model.target_parameter_count, len(task.start), 2):
        offset_hz, width_hz = solution.parameters[index : index + 2]
        lines_hz = task.model.compute_lines_hz(task.start)[: task.model.target_line_count]
        distance_hz = np.abs(lines_hz - task.start[index]).min()
        has_moved = abs(offset_hz - task.start[index]) > distance_hz / 3
        if index in solution.free_indices and (
            has_moved or width_hz > max(1.5 * distance_hz, 2 * task.start[index + 1])
        ):
            stray_indices |= {index, index + 1}
    return stray_indices


def _add_neighbor(solution: Solution, shape_extent_hz: float) -> Solution | None:
    """Add a line at the largest residual, if that is separate from the targets and explains much of the misfit."""
    window, model = solution.window, solution.model
    offset_hz = window.offsets_hz[np.abs(solution.residual).argmax()]
    widths_hz = np.maximum(solution.widths_hz, window.bin_hz)
    if not is_separate_line(np.array([offset_hz]), solution.lines_hz, widths_hz, shape_extent_hz)[0]:
        return None
    if is_shared_misfit(solution, offset_hz):
        return None
    task = FitTask(
        window,
        model.with_neighbors(model.neighbor_count + 1),
        np.append(solution.parameters, [offset_hz, widths_hz.mean()]),
        frozenset(range(model.target_parameter_count)).difference(solution.free_indices),
    )
    larger = _solve_without_strays(task)
    return larger if larger.residual_variance < MAX_VARIANCE_RATIO * solution.residual_variance else None
