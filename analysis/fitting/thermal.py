"""The least-squares fit of thermal multiplets, from starting positions that may be many line widths off."""

import numpy as np

from analysis.fitting.background import subtract_background
from analysis.fitting.estimate import estimate_lorentzian_lines
from analysis.fitting.fid import Mask, Real, round_to_fast_length
from analysis.fitting.model import (
    FIRST_COUPLING,
    WIDTH,
    MultipletModel,
    compute_line_offsets_hz,
    get_model,
    make_block_diagonal,
)
from analysis.fitting.peaks import Peak
from analysis.fitting.refine import FitStart, refine_fit
from analysis.fitting.shoulders import measure_shape_extent_hz
from analysis.fitting.solution import Solution

CLUSTER_FRACTION = 0.25  # Of the largest coupling. Closer lines are equal while the positions are sought.
UNRESOLVED_WIDTHS = 0.75  # Closer lines stay equal.
MEASURABLE_WIDTHS = 1.5  # A smaller coupling keeps its expected value.
COUPLING_PRIOR = 0.04  # Relative.


def fit_thermal_lines(
    start: FitStart, expected: Real, is_missing: Mask, peaks: list[Peak]
) -> tuple[FitStart, Solution]:
    """Return the final start and solution. The widths in `start` are the errors of its positions.

    The resolution is raised in steps, by fitting ever more of the FID, so that each step starts near its minimum.
    `expected` supplies the couplings that the data cannot; the parameters in `is_missing` stay fixed.
    """
    fid, model, parameters = start.fid, start.model, start.parameters
    is_width, is_coupling = model.roles == WIDTH, model.roles == FIRST_COUPLING
    largest_hz = [np.abs(expected[part][FIRST_COUPLING:]).max(initial=0) for part in model.parameter_slices]
    clustered_model = _tie_close_lines(model, parameters, CLUSTER_FRACTION * np.array(largest_hz))
    resolution_hz, lines_hz = parameters[is_width].max(), model.compute_lines_hz(parameters)
    others_hz = [peak.hz for peak in peaks if np.abs(peak.hz - lines_hz).min() > resolution_hz]

    def hold_small_couplings(parameters: Real, limits_hz: Real | float) -> tuple[Real, frozenset[int]]:
        is_small = is_coupling & (np.abs(expected) < limits_hz)
        return np.where(is_small, expected, parameters), frozenset(np.flatnonzero(is_missing | is_small).tolist())

    point_count = max(round(fid.spectral_width_hz / resolution_hz), 64)
    while True:
        shortened = fid.copy_start(round_to_fast_length(min(point_count, len(fid.samples))))
        resolution_hz = fid.spectral_width_hz / len(shortened.samples)
        parameters = np.where(is_width, np.maximum(parameters, resolution_hz / 4), parameters)
        parameters, fixed_indices = hold_small_couplings(
            parameters, np.maximum(resolution_hz / 2, parameters[model.width_indices] / 2)
        )
        # A position that is already known better than this resolution could only get worse.
        is_known = ~is_width & (start.parameters[model.width_indices] < resolution_hz / 4)
        fixed_indices |= frozenset(np.flatnonzero(is_known).tolist())
        solution = refine_fit(
            FitStart(shortened, clustered_model, parameters, fixed_indices, others_hz, neighbors=start.neighbors),
            fit_shape=False,
        )
        parameters = _apply_coupling_prior(solution, expected)
        if point_count >= len(fid.samples) or resolution_hz < parameters[is_width].min():
            break
        point_count *= 2 if clustered_model.area_patterns else 4

    widths_hz = np.maximum(parameters[model.width_indices], fid.spectral_width_hz / len(fid.samples) / 2)
    parameters, fixed_indices = hold_small_couplings(parameters, MEASURABLE_WIDTHS * widths_hz)
    lines_hz = model.compute_lines_hz(parameters)
    extent_hz = measure_shape_extent_hz(peaks, lines_hz, 1.5 * float(np.median(widths_hz)))
    others_hz = [peak.hz for peak in peaks if np.abs(peak.hz - lines_hz).min() > extent_hz]
    final_model = _tie_close_lines(model, parameters, UNRESOLVED_WIDTHS * widths_hz[is_width])
    start = FitStart(fid, final_model, parameters, fixed_indices, others_hz, extent_hz, start.neighbors)
    start = subtract_background(start)
    return start, refine_fit(start)


def _tie_close_lines(model: MultipletModel, parameters: Real, gaps_hz: Real) -> MultipletModel:
    """Return `model` with one area for each run of lines that are closer than their multiplet's entry of `gaps_hz`."""
    blocks = []
    for part, gap_hz in zip(model.parameter_slices, gaps_hz, strict=True):
        offsets_hz = compute_line_offsets_hz(parameters[part][FIRST_COUPLING:])
        sorted_hz = np.sort(offsets_hz)
        starts_hz = sorted_hz[1:][np.diff(sorted_hz) > gap_hz]
        blocks.append(np.eye(len(starts_hz) + 1)[:, np.searchsorted(starts_hz, offsets_hz, side="right")])
    basis = make_block_diagonal(blocks)
    if len(basis) == model.target_line_count:
        return model
    return get_model(model.targets, 0, tuple(map(tuple, basis.tolist())))


def _apply_coupling_prior(solution: Solution, expected: Real) -> Real:
    """Return the targets' parameters, with the couplings drawn towards `expected` as far as they are undetermined."""
    model, estimate = solution.model, estimate_lorentzian_lines(solution)
    parameters, covariance = estimate.parameters.copy(), estimate.covariance[-len(expected) :, -len(expected) :]
    for part in model.parameter_slices[: model.target_count]:
        # Exchanging two couplings leaves the spectrum unchanged, so they are ranked as expected.
        couplings = slice(part.start + FIRST_COUPLING, part.stop)
        order = np.abs(parameters[couplings]).argsort()[np.abs(expected[couplings]).argsort().argsort()]
        signs = np.where(parameters[couplings][order] * expected[couplings] < 0, -1, 1)
        values = signs * parameters[couplings][order]
        block = covariance[couplings, couplings][np.ix_(order, order)] * np.outer(signs, signs)
        prior = np.diag((COUPLING_PRIOR * expected[couplings]) ** 2 + 1e-12)
        parameters[couplings] = values + block @ np.linalg.solve(block + prior, expected[couplings] - values)
    return parameters
