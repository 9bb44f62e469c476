"""The fit of multiplets against their thermal references, which frees only what the signal can determine."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from analysis.fitting.assignment import RunAssignment, SpinAssignment, assign_runs, pick_peaks
from analysis.fitting.background import subtract_background
from analysis.fitting.estimate import LineEstimate, estimate_lines, estimate_lorentzian_lines
from analysis.fitting.fid import Fid, convert_to_fid
from analysis.fitting.integration import BAND_WIDTHS
from analysis.fitting.model import CENTER, FIRST_COUPLING, WIDTH, Line
from analysis.fitting.multiplet import FitState, MultipletFit
from analysis.fitting.peaks import CLEAR_PEAK_SIGMAS, Peak
from analysis.fitting.reference import make_reference, validate_reference
from analysis.fitting.refine import FitStart, refine_fit
from analysis.fitting.shoulders import measure_shape_extent_hz
from analysis.fitting.solution import Solution
from analysis.fitting.template import ReferenceTemplate, get_template
from analysis.fitting.unresolved import align_unresolved_lines, compute_exchange_covariance, limit_overlapping_lines
from analysis.signal import Signal

# What a multiplet needs, in standard errors, for each parameter to be freed.
CENTER_SIGMAS = 6.7
WIDTH_SIGMAS = 10.0
COUPLING_SIGMAS = 6.0  # In every line.

MAX_COUPLING_CHANGE = 0.03  # Relative.
MAX_PHASE_ERROR_RAD = math.pi / 2  # A larger error changes a line's sign.


def fit_with_reference(
    runs: Sequence[Signal], references: Mapping[str, MultipletFit], other_spins: Sequence[MultipletFit] = ()
) -> dict[str, tuple[MultipletFit, ...]]:
    """Fit each spin label of `references` in each of `runs`, the one-row signals of one temporal average.

    The multiplets may have moved anywhere in the spectrum. `other_spins` are the references of further spins of this
    isotope, which have read-outs of their own, and whose lines the signals may hold too; the search then stops halfway
    to them. Raises DataError for a signal of another nucleus.
    """
    # Fitted along, the other spins explain their own peaks and help to find the shift.
    candidates = [*other_spins, *_list_omitted_spins([*references.values(), *other_spins])]
    visible = [fit for fit in candidates if not validate_reference(fit) and all(_is_inside(fit, run) for run in runs)]
    fitted = (*references.values(), *visible)
    fids = [convert_to_fid(signal) for signal in runs]
    templates = [get_template(fitted, signal, fid) for signal, fid in zip(runs, fids, strict=True)]
    peaks = [
        pick_peaks(fid, template.width_hz, signal.scan_count or 1)
        for signal, fid, template in zip(runs, fids, templates, strict=True)
    ]
    # A read-out that selects one spin misses it after a shift towards the next, so a line there is that other spin's.
    distances_hz = [abs(own.center_hz - other.center_hz) for own in references.values() for other in other_spins]
    spans_hz = [sum(map(abs, fit.couplings_hz)) for fit in references.values()]
    max_shift_hz = max(min(distances_hz, default=math.inf) / 2, *spans_hz)
    assignments = assign_runs(peaks, [replace(template.lines, max_shift_hz=max_shift_hz) for template in templates])
    fits = list(map(_fit_run, runs, fids, templates, assignments, strict=True))
    return {label: tuple(run[index] for run in fits) for index, label in enumerate(references)}


def _list_omitted_spins(references: Sequence[MultipletFit]) -> list[MultipletFit]:
    """Return the spins that were fitted together with `references`, but are not among them or at their shifts."""
    omitted: list[MultipletFit] = []
    for state in dict.fromkeys(fit.state for fit in references):
        for index in range(state.model.target_count):
            center_ppm = state.header.compute_ppm(state.parameters[state.model.parameter_slices[index].start])
            known = [*references, *omitted]
            if all(abs(center_ppm - fit.center_ppm) * state.header.mhz > 1 + 5 * fit.width_hz for fit in known):
                omitted.append(make_reference(state, index))
    return omitted


def _is_inside(reference: MultipletFit, signal: Signal) -> bool:
    offset_hz = (reference.center_ppm - signal.carrier_ppm) * signal.mhz
    return abs(offset_hz) + np.abs(reference.line_offsets_hz).max() < signal.spectral_width_hz / 2


def _make_start(fid: Fid, template: ReferenceTemplate, assignment: RunAssignment) -> FitStart:
    parameters, fixed_indices = template.parameters.copy(), set()
    for index, spin in enumerate(assignment.spins):
        parameters[template.model.parameter_slices[index].start + CENTER] += spin.shift_hz
        heights = spin.peak_sigmas.tolist()
        has_all_lines = len(heights) >= len(template.references[index].amplitudes)
        strength = max(math.hypot(*heights), CENTER_SIGMAS) if heights else 0.0  # The peaks were accepted.
        fixed_indices |= _list_fixed_indices(template, index, strength, min(heights) if has_all_lines else 0.0)
    lines_hz, tolerance_hz = template.model.compute_lines_hz(parameters), template.lines.tolerance_hz
    known_peaks: list[Peak] = []
    new_peaks: list[Peak] = []
    for hz, sigmas, is_other in zip(*assignment.peaks[:2], assignment.is_other, strict=True):
        if sigmas > CLEAR_PEAK_SIGMAS:
            (known_peaks if is_other else new_peaks).append(Peak(hz, sigmas))
    # The reference shows the sample's impurities, so a new peak beside even a single line is taken for its shape.
    extent_hz = max(template.shape_extent_hz, measure_shape_extent_hz(new_peaks, lines_hz, tolerance_hz, 1))
    others_hz = [peak.hz for peak in known_peaks if np.abs(peak.hz - lines_hz).min() > tolerance_hz]
    others_hz += [peak.hz for peak in new_peaks if np.abs(peak.hz - lines_hz).min() > max(tolerance_hz, extent_hz)]
    neighbors = [Line(line.hz + assignment.common_shift_hz, line.width_hz) for line in template.neighbors]
    return FitStart(fid, template.model, parameters, frozenset(fixed_indices), others_hz, extent_hz, neighbors)


def _list_fixed_indices(template: ReferenceTemplate, index: int, sigmas: float, weakest_sigmas: float) -> set[int]:
    """Return the parameters that a multiplet of strength `sigmas` leaves at the values of the reference `index`."""
    reference, first = template.references[index], template.model.parameter_slices[index].start
    own_first = reference.state.model.parameter_slices[reference.index].start
    is_free = [sigmas >= CENTER_SIGMAS, sigmas >= WIDTH_SIGMAS]
    is_free += [
        is_free[WIDTH] and weakest_sigmas >= COUPLING_SIGMAS and own_first + offset in reference.state.free_indices
        for offset in range(FIRST_COUPLING, FIRST_COUPLING + len(reference.couplings_hz))
    ]
    return {first + offset for offset, free in enumerate(is_free) if not free}


def _free_determined_parameters(template: ReferenceTemplate, start: FitStart, solution: Solution) -> Solution:
    """Fit again if `solution` shows lines that peak picking missed, such as much wider or merged ones."""
    if not start.fixed_indices or not solution.has_misfit:
        return solution
    fixed_indices = start.fixed_indices.intersection(
        parameter_index
        for index, lines in enumerate(template.model.line_slices)
        for parameter_index in _list_fixed_indices(
            template, index, solution.compute_multiplet_sigmas(index), solution.line_sigmas[lines].min()
        )
    )
    if fixed_indices == start.fixed_indices:
        return solution
    return refine_fit(
        start._replace(parameters=solution.parameters[: len(start.parameters)], fixed_indices=fixed_indices)
    )


def _fit_run(signal: Signal, fid: Fid, template: ReferenceTemplate, assignment: RunAssignment) -> list[MultipletFit]:
    start = subtract_background(_make_start(fid, template, assignment))
    solution = _free_determined_parameters(template, start, refine_fit(start))
    solution, relabeling_hz = align_unresolved_lines(template, start, solution)
    estimate = estimate_lines(start, solution, template.shape_factors, BAND_WIDTHS * template.width_hz)
    line_area = max(reference.unit_area for reference in template.references) * (signal.scan_count or 1)
    estimate = limit_overlapping_lines(estimate, solution, line_area)
    if any(spin.suspected_shift_hz is not None for spin in assignment.spins):
        estimate = _widen_for_suspected_lines(estimate, start, assignment)
    state = FitState.from_solution(signal, start, solution, estimate)
    return [
        _describe_multiplet(state, template, index, spin, relabeling_hz) for index, spin in enumerate(assignment.spins)
    ]


def _widen_for_suspected_lines(estimate: LineEstimate, start: FitStart, assignment: RunAssignment) -> LineEstimate:
    """Add to each area's variance the square of its change if the multiplets lie at their suspected shifts."""
    parameters = start.parameters.copy()
    for spin, part in zip(assignment.spins, start.model.parameter_slices, strict=True):
        if spin.suspected_shift_hz is not None:
            parameters[part.start + CENTER] += spin.suspected_shift_hz - spin.shift_hz
    alternative = estimate_lorentzian_lines(refine_fit(start._replace(parameters=parameters)))
    return estimate.add_area_covariance(np.diag(np.tile(np.abs(alternative.areas - estimate.areas) ** 2, 2)))


def _describe_multiplet(
    state: FitState, template: ReferenceTemplate, index: int, spin: SpinAssignment, relabeling_hz: float
) -> MultipletFit:
    reference, signal, estimate = template.references[index], state.header, state.select_estimate(index)
    first_index = state.model.parameter_slices[index].start
    center_hz, _, *couplings_hz = estimate.parameters.tolist()
    errors = estimate.parameter_errors.tolist()
    shift_hz = center_hz - template.centers_hz[index]
    displacement_hz = center_hz - template.get_phase_origin_hz(index, signal)
    phases_rad = reference.phases_rad + reference.phase_slope_rad_per_hz * displacement_hz
    area = reference.unit_area * state.scan_count
    phased = estimate.multiply_areas(np.exp(-1j * phases_rad) / area)

    covariance = phased.compute_amplitude_covariance()
    covariance += compute_exchange_covariance(
        reference, phased.areas, template.lines.resolution_hz, spin.alternative_distance_hz, relabeling_hz
    )

    largest_hz = max(map(abs, couplings_hz), default=0.0)
    problem = (
        template.problems[index]
        or describe_scale_problem(signal, reference.state.header)
        or _describe_shift_problem(reference, spin, shift_hz, template.lines.spacings_hz[index])
        or _describe_coupling_problem(reference, couplings_hz, errors[FIRST_COUPLING:])
        or _describe_phase_problem(reference, displacement_hz, template.lines.spacings_hz[index])
    )
    return MultipletFit(
        source=signal.source,
        center_hz=center_hz,
        center_err_hz=errors[CENTER] if first_index in state.free_indices else max(largest_hz / 4, reference.width_hz),
        center_ppm=signal.compute_ppm(center_hz),
        shift_hz=shift_hz,
        couplings_hz=tuple(couplings_hz),
        couplings_err_hz=tuple(
            errors[offset] if first_index + offset in state.free_indices else known_error
            for offset, known_error in enumerate(reference.couplings_err_hz, FIRST_COUPLING)
        ),
        width_hz=float(state.parameters[first_index + WIDTH]),
        amplitudes=phased.values[: phased.line_count],
        quadratures=phased.values[phased.line_count : 2 * phased.line_count],
        covariance=covariance,
        noise_err=float(state.noise_errors[state.model.line_slices[index]].mean()) / area,
        phases_rad=phases_rad,
        phase_slope_rad_per_hz=reference.phase_slope_rad_per_hz,
        unit_area=reference.unit_area,
        simulated=signal.simulated or reference.simulated,
        problem=problem,
        state=state,
        index=index,
    )


def describe_scale_problem(signal: Signal, reference: Signal) -> str | None:
    """Return why the amplitudes of `signal` can't be compared with those of `reference`, or None."""
    if signal.domain != reference.domain:
        return "one of the data set and the reference is a FID and the other a spectrum, so their scales differ"
    if signal.auto_phased:
        return "it was phased automatically, so its sign is lost; use its FID, or give it the reference's --phase"
    if signal.gain and reference.gain and not math.isclose(signal.gain, reference.gain, rel_tol=1e-3):
        return f"the receiver gain is {signal.gain:g} but the reference's is {reference.gain:g}, so their scales differ"
    return None


def _describe_shift_problem(
    reference: MultipletFit, spin: SpinAssignment, shift_hz: float, spacing_hz: float
) -> str | None:
    largest_hz = max(map(abs, reference.couplings_hz), default=0.0)
    if spin.alternative_distance_hz > largest_hz / 4:
        return (
            f"the lines cannot be assigned: they lie {spin.shift_hz:+.1f} or {spin.alternative_shift_hz:+.1f} Hz from "
            "the reference's positions; check the lock, and record the reference again"
        )
    midpoint_hz = max(spacing_hz, largest_hz / 2) / 2  # A solvent line often lies there.
    if abs(shift_hz - spin.shift_hz) > np.clip(2 * reference.width_hz, midpoint_hz / 2, midpoint_hz):
        return (
            f"the fit moved {shift_hz - spin.shift_hz:+.1f} Hz from the assigned peaks; check for other lines near them"
        )
    return None


def _describe_coupling_problem(
    reference: MultipletFit, couplings_hz: list[float], errors_hz: list[float]
) -> str | None:
    for j_hz, error_hz, known_hz in zip(couplings_hz, errors_hz, reference.couplings_hz, strict=True):
        if abs(j_hz - known_hz) > MAX_COUPLING_CHANGE * abs(known_hz) + reference.width_hz / 2 + 3 * error_hz:
            return (
                f"J is {j_hz:.1f} Hz but the reference's is {known_hz:.1f} Hz; check for other lines, or another sample"
            )
    return None


def _describe_phase_problem(reference: MultipletFit, displacement_hz: float, spacing_hz: float) -> str | None:
    """Check that no sign depends on how the reference's first-order phase is extrapolated to the moved lines."""
    slope = abs(reference.phase_slope_rad_per_hz)
    alias = 2 * math.pi / spacing_hz  # The opposite slope, alias − slope, gives the same phases at the lines.
    error_rad = abs(displacement_hz) * (alias if alias - slope < 2 * slope else slope)
    if error_rad < MAX_PHASE_ERROR_RAD:
        return None
    return (
        f"the lines lie {displacement_hz:+.0f} Hz from the reference's offset, which leaves their first-order phase "
        f"uncertain by {math.degrees(error_rad):.0f}°; record the reference at the same offset"
    )
