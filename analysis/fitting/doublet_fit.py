"""The doublet fit: signed areas with error bars, by itself or against a reference."""

import cmath
import math
from dataclasses import replace

import numpy as np

from analysis.errors import DataError
from analysis.fitting.background import subtract_background
from analysis.fitting.doublet import LEFT, RIGHT, Doublet, constrain_to_common_phase, make_doublet
from analysis.fitting.doublet_search import PositionHint, find_doublet
from analysis.fitting.doublet_validation import estimate_mismatch_error, validate_assignment, validate_line_shapes
from analysis.fitting.estimate import estimate_lines
from analysis.fitting.fid import Real, compute_offset_hz, convert_to_fid
from analysis.fitting.model import CENTER, FIRST_COUPLING, WIDTH, Line, get_model
from analysis.fitting.multiplet import FitState
from analysis.fitting.referenced_doublet import fit_referenced_doublet
from analysis.fitting.refine import FitStart, refine_fit
from analysis.fitting.solution import Solution
from analysis.signal import Signal

PRESENT_SIGMAS = 4.5  # Of a second line that was searched for.
MAX_J_FRACTION = 0.8  # Of the spectral width.


def fit_doublet(
    signal: Signal, j_hz: float, *, near_ppm: float | None = None, reference: Doublet | None = None
) -> Doublet:
    """Fit the doublet in a one-row FID or spectrum.

    `j_hz` and `near_ppm` are starting values. `reference`, the fit of the thermal spectrum, replaces both, gives each
    line its phase, and makes 1 the mean of its two lines. Without it the stronger line is called positive.
    """
    if not 0 < j_hz < MAX_J_FRACTION * signal.spectral_width_hz:
        raise DataError(
            f"{signal.source}: a splitting of {j_hz:g} Hz does not fit the spectral width of "
            f"{signal.spectral_width_hz:g} Hz; expected 0 to {MAX_J_FRACTION * signal.spectral_width_hz:g} Hz"
        )
    return fit_referenced_doublet(signal, reference) if reference else _fit_without_reference(signal, j_hz, near_ppm)


def _fit_without_reference(signal: Signal, j_hz: float, near_ppm: float | None) -> Doublet:
    fid, model = convert_to_fid(signal), get_model(((1,),))
    hint = None if near_ppm is None else _make_hint(signal, near_ppm, j_hz)
    found = find_doublet(fid, j_hz, hint)
    if found:
        is_paired, fixed_j = len(found.members) == 2, frozenset({FIRST_COUPLING})
        parameters = np.array([found.center_hz, found.width_hz, found.j_hz])
        lines_hz, extent_hz = model.compute_lines_hz(parameters), found.shape_extent_hz
        others_hz = [peak.hz for peak in found.other_peaks if np.abs(peak.hz - lines_hz).min() > extent_hz]
        fixed_indices = frozenset() if is_paired else fixed_j
        start = FitStart(fid, model, parameters, fixed_indices, others_hz, extent_hz, found.subtracted_lines)
        solution = refine_fit(start)
        if solution.model.neighbor_count and (solution.has_misfit or solution.envelope is not None):
            measured = start._replace(parameters=np.where(model.roles == WIDTH, solution.parameters[:3], parameters))
            if (reduced := subtract_background(measured)) is not measured:
                start, solution = reduced, refine_fit(reduced)
        if is_paired and solution.line_sigmas.min() < PRESENT_SIGMAS:
            start = start._replace(parameters=_start_from_stronger_line(solution, j_hz, hint), fixed_indices=fixed_j)
            solution = refine_fit(start)
        elif is_paired and (exchanged := _exchange_with_neighbor(start, solution)):
            start, solution = exchanged, refine_fit(exchanged)
            found = found._replace(center_hz=start.parameters[CENTER], j_hz=start.parameters[FIRST_COUPLING])
    else:
        parameters = np.array([hint.hz if hint else 0.0, j_hz / 50, j_hz])
        start = FitStart(fid, model, parameters, frozenset({CENTER, WIDTH, FIRST_COUPLING}))
        solution = refine_fit(start)

    state = FitState.from_solution(signal, start, solution, estimate_lines(start, solution))
    estimate, has_common_phase = constrain_to_common_phase(state.estimate)
    stronger = cmath.phase(max(estimate.areas.tolist(), key=abs))
    phases_rad = np.array([
        stronger + (0.0 if has_common_phase else math.remainder(cmath.phase(area) - stronger, math.pi))
        for area in estimate.areas.tolist()
    ])  # fmt: skip
    phased = estimate.multiply_areas(np.exp(-1j * phases_rad).astype(complex) / state.scan_count)
    errors = np.sqrt(phased.variances)
    errors[4:] = np.where(np.isin(range(3), solution.free_indices), errors[4:], j_hz / 4)
    doublet = make_doublet(signal, phased.values.tolist(), errors.tolist(), phases_rad.tolist(), state)
    problem = validate_assignment(doublet, solution, found, hint, j_hz)
    if mismatch_error := estimate_mismatch_error(solution):
        errors[:4] = np.hypot(errors[:4], mismatch_error * np.tile(np.abs(phased.areas), 2))
        doublet = make_doublet(signal, phased.values.tolist(), errors.tolist(), phases_rad.tolist(), state)
    if problem:
        return replace(doublet, problem=problem, is_assigned=False)
    problem = validate_line_shapes(doublet, solution)
    return replace(doublet, problem=problem) if problem else doublet


def _exchange_with_neighbor(start: FitStart, solution: Solution) -> FitStart | None:
    """Return a new start if one line is much the larger, and a neighbour beside it equals the other line."""
    sizes, lines_hz = np.abs(solution.areas), solution.lines_hz.copy()
    smaller, larger = sizes[:2].argsort()
    for size, neighbor in zip(sizes[2:], solution.neighbors, strict=True):
        is_beside = abs(neighbor.hz - lines_hz[larger]) < 0.15 * solution.parameters[FIRST_COUPLING]
        if is_beside and sizes[larger] > 1.5 * sizes[smaller] and 0.75 < size / sizes[smaller] < 1.33:
            displaced, lines_hz[larger] = Line(lines_hz[larger], solution.parameters[WIDTH]), neighbor.hz
            parameters = np.array([lines_hz.mean(), neighbor.width_hz, lines_hz[LEFT] - lines_hz[RIGHT]])
            return start._replace(parameters=parameters, neighbors=[displaced, *start.neighbors])
    return None


def _make_hint(signal: Signal, near_ppm: float, j_hz: float) -> PositionHint:
    tolerance_hz = 0.01 * signal.mhz + j_hz / 50
    return PositionHint(compute_offset_hz(signal, near_ppm), tolerance_hz, tolerance_hz + j_hz / 2)


def _start_from_stronger_line(solution: Solution, j_hz: float, hint: PositionHint | None) -> Real:
    """Return parameters for the stronger line alone, on the side that puts the centre nearer `hint` or the carrier."""
    line_hz = solution.lines_hz[solution.line_sigmas.argmax()]
    center_hz = line_hz - math.copysign(j_hz / 2, line_hz - (hint.hz if hint else 0))
    return np.array([center_hz, solution.parameters[WIDTH], j_hz])
