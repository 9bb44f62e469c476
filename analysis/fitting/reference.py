"""The thermal reference: each line's phase, the unit of amplitude, and the check that it can give them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from analysis.errors import DataError
from analysis.fitting.dominant_lines import Remainder, has_dominant_line, iterate_remainders
from analysis.fitting.estimate import (
    LineEstimate,
    convert_to_complex_covariance,
    convert_to_real_matrix,
    estimate_lines,
)
from analysis.fitting.fid import Complex, Fid, Real, convert_to_fid
from analysis.fitting.model import (
    CENTER,
    FIRST_COUPLING,
    WIDTH,
    compute_line_offsets_hz,
    get_model,
)
from analysis.fitting.multiplet import ExpectedMultiplet, FitState, MultipletFit
from analysis.fitting.reference_search import MultipletCandidate, find_multiplets
from analysis.fitting.refine import FitStart
from analysis.fitting.solution import Solution
from analysis.fitting.thermal import fit_thermal_lines
from analysis.signal import Signal

MIN_SIGNAL_TO_NOISE = 5.5
MAX_IMBALANCE = 3.0  # The largest line over the smallest, besides the roof effect.
MAX_SPAN_FRACTION = 0.95  # Of the spectral width.
FIXED_COUPLING_ERROR = 0.02  # Relative, for a coupling that keeps its expected value.

# The prior on a thermal line's relative deviation from the smooth model, and its correlation length in line widths.
LINE_DEVIATION = 0.5
CORRELATION_WIDTHS = 4.0
MAX_PHASE_TURNS = 4  # Across a multiplet.


def fit_reference(signal: Signal, expected: Mapping[str, ExpectedMultiplet]) -> dict[str, MultipletFit]:
    """Fit the thermal multiplet of each spin label in `expected` to the one-row `signal`.

    The whole spectrum is searched. Each fit's amplitudes average 1; `validate_reference` says whether it is usable.
    """
    for label, multiplet in expected.items():
        if not (span_hz := np.abs(multiplet.couplings_hz).sum()) < MAX_SPAN_FRACTION * signal.spectral_width_hz:
            raise DataError(
                f"{signal.source}: the {label} multiplet spans {span_hz:g} Hz, which does not fit the spectral width "
                f"of {signal.spectral_width_hz:g} Hz; check the sample's couplings"
            )
    fid = convert_to_fid(signal)
    fits = _fit_found_multiplets(signal, fid, Remainder(fid), expected)
    line_count = sum(len(fit.amplitudes) for fit in fits.values())
    if any(map(validate_reference, fits.values())) and has_dominant_line(fid, line_count // 2):
        # A solvent line beside a multiplet may have hidden one of its lines.
        for remainder in iterate_remainders(fid):
            retry = _fit_found_multiplets(signal, fid, remainder, expected)
            line_area = max(fit.unit_area * fit.state.scan_count for fit in retry.values())
            if remainder.largest_area > MAX_IMBALANCE * line_area and not any(map(validate_reference, retry.values())):
                return retry
    return fits


def _fit_found_multiplets(
    signal: Signal, fid: Fid, remainder: Remainder, expected: Mapping[str, ExpectedMultiplet]
) -> dict[str, MultipletFit]:
    """Search `remainder` for the `expected` multiplets, and fit them to the whole `fid`."""
    multiplets = list(expected.values())
    hints_hz = [
        None if one.center_ppm is None else (one.center_ppm - signal.carrier_ppm) * signal.mhz for one in multiplets
    ]
    search = find_multiplets(remainder, [multiplet.couplings_hz for multiplet in multiplets], hints_hz, signal.mhz)

    model = get_model(tuple((1,) * len(multiplet.couplings_hz) for multiplet in multiplets))
    is_missing = np.zeros(len(model.roles), bool)
    defaults = np.zeros(len(model.roles))  # For a spin that was not found, and for unresolved couplings.
    parameters = defaults.copy()
    for multiplet, hint_hz, found, part in zip(
        multiplets, hints_hz, search.candidates, model.parameter_slices, strict=True
    ):
        center_hz = hint_hz if hint_hz is not None and abs(hint_hz) < signal.spectral_width_hz / 2 else 0.0
        defaults[part] = center_hz, 4 * fid.spectral_width_hz / len(fid.samples), *multiplet.couplings_hz
        parameters[part] = (found.center_hz, found.error_hz, *found.couplings_hz) if found else defaults[part]
        is_missing[part] = not found

    start, solution = fit_thermal_lines(
        FitStart(fid, model, parameters, neighbors=remainder.lines), defaults, is_missing, search.peaks
    )
    state = FitState.from_solution(signal, start, solution, estimate_lines(start, solution))
    fits = {}
    for index, (label, multiplet) in enumerate(expected.items()):
        fit = make_reference(state, index)
        problem = _describe_search_problem(
            fit, multiplet, search.candidates[index], search.alternatives_hz[index], solution
        )
        fits[label] = replace(fit, problem=problem)
    return fits


def validate_reference(fit: MultipletFit) -> str | None:
    """Return why `fit` cannot give other data sets their phases and scale, or None if it can."""
    if fit.problem:
        return fit.problem
    if fit.signal_to_noise < MIN_SIGNAL_TO_NOISE:
        return (
            f"the reference's weakest line has a signal-to-noise ratio of {fit.signal_to_noise:.1f}, and "
            f"{MIN_SIGNAL_TO_NOISE:g} is needed; check the channel and that the sample is at thermal equilibrium, "
            "or add scans"
        )
    errors = np.minimum(fit.amplitudes_err, 2 * fit.noise_err)
    if (fit.amplitudes - errors).max() > MAX_IMBALANCE * _compute_roof_ratio(fit) * (fit.amplitudes + errors).min():
        return (
            f"the reference's lines range from {fit.amplitudes.min():.2f} to {fit.amplitudes.max():.2f} of their mean, "
            "but thermal lines are about equal; record it at thermal equilibrium"
        )
    return None


@lru_cache(maxsize=32)
def make_reference(state: FitState, index: int) -> MultipletFit:
    """Return the multiplet `index` of `state` as a reference: each line in its own phase, with a mean of 1."""
    estimate, slope = _apply_smooth_prior(state.select_estimate(index))
    phases_rad = np.angle(estimate.areas)
    area = float(np.abs(estimate.areas).mean()) or 1.0
    phased = estimate.multiply_areas(np.exp(-1j * phases_rad).astype(complex) / area)
    center_hz, _, *couplings_hz = estimate.parameters.tolist()
    errors, first_index = estimate.parameter_errors.tolist(), state.model.parameter_slices[index].start
    couplings_err_hz = (
        error
        if first_index + offset in state.free_indices
        else FIXED_COUPLING_ERROR * abs(couplings_hz[offset - FIRST_COUPLING])
        for offset, error in enumerate(errors[FIRST_COUPLING:], FIRST_COUPLING)
    )
    return MultipletFit(
        source=state.header.source,
        center_hz=center_hz,
        center_err_hz=errors[CENTER] if first_index in state.free_indices else state.fid.spectral_width_hz / 2,
        center_ppm=state.header.compute_ppm(center_hz),
        shift_hz=0.0,
        couplings_hz=tuple(couplings_hz),
        couplings_err_hz=tuple(couplings_err_hz),
        width_hz=float(state.parameters[first_index + WIDTH]),
        amplitudes=phased.areas.real,
        quadratures=np.zeros(estimate.line_count),
        covariance=phased.compute_amplitude_covariance(),
        noise_err=float(state.noise_errors[state.model.line_slices[index]].mean()) / area,
        phases_rad=phases_rad,
        phase_slope_rad_per_hz=slope,
        unit_area=area / state.scan_count,
        simulated=state.header.simulated,
        problem=None,
        state=state,
        index=index,
    )


def _apply_smooth_prior(estimate: LineEstimate) -> tuple[LineEstimate, float]:
    """Let equal lines with a first-order phase supply what the data leave undetermined. Also return that phase's slope.

    A resolved line keeps its own area and phase, since the prior is far wider than its error.
    """
    areas, width_hz = estimate.areas, abs(estimate.parameters[WIDTH])
    offsets_hz = compute_line_offsets_hz(estimate.parameters[FIRST_COUPLING:])
    distances = ((offsets_hz - offsets_hz[:, None]) / width_hz) ** 2 / 2
    correlation = np.exp(-distances / CORRELATION_WIDTHS**2) + 0.02 * np.exp(-distances) + 1e-6 * np.eye(len(areas))
    noise = convert_to_complex_covariance(estimate.area_covariance)
    size = float(np.abs(correlation @ areas / correlation.sum(axis=1)).mean())
    if not size:
        return estimate, 0.0
    prior = (LINE_DEVIATION * size) ** 2 * correlation
    weights = np.linalg.inv(noise + np.diag(prior.diagonal()))
    slope, smooth = _fit_first_order_phase(areas, weights, offsets_hz, width_hz)
    deviations = areas - smooth
    posterior, _ = estimate.apply_constraint(
        np.eye(2 * len(areas)),
        np.concatenate([deviations.real, deviations.imag]),
        convert_to_real_matrix(prior + size**2 * np.outer(smooth, smooth.conj()) / (np.abs(smooth[0]) ** 2 or 1.0)) / 2,
    )
    return posterior, slope


def _fit_first_order_phase(
    areas: Complex, weights: Complex, offsets_hz: Real, width_hz: float
) -> tuple[float, Complex]:
    """Return the slope in rad/Hz, the smallest of its aliases, and the equal lines that best fit `areas`."""
    gaps_hz = np.diff(np.sort(offsets_hz))
    gap_hz, span_hz = min(gaps_hz[gaps_hz > width_hz], default=math.inf), np.ptp(offsets_hz) or 1.0
    max_deg = round(180 * min(span_hz / gap_hz, 2 * MAX_PHASE_TURNS))
    turns = np.arange(-max_deg, max_deg + 1) / 360
    patterns = np.exp(2j * np.pi * np.outer(turns, offsets_hz / span_hz))
    weighted = patterns.conj() @ weights
    projections, norms = weighted @ areas, (weighted * patterns).sum(axis=1).real
    best = (np.abs(projections) ** 2 / norms - 0.5 * turns**2).argmax()
    return float(2 * np.pi * turns[best] / span_hz), patterns[best] * projections[best] / norms[best]


def _compute_roof_ratio(fit: MultipletFit) -> float:
    """Return the largest line over the smallest that strong coupling to the data set's other spins can cause."""
    model, ratio = fit.state.model, 1.0
    for index, part in enumerate(model.parameter_slices[: model.target_count]):
        center_hz, _, *couplings_hz = fit.state.parameters[part].tolist()
        shared_hz = [abs(j) for j in fit.couplings_hz if any(math.isclose(j, k, rel_tol=0.05) for k in couplings_hz)]
        if index != fit.index and any(shared_hz):
            sine = max(shared_hz) / math.hypot(max(shared_hz), center_hz - fit.center_hz)
            ratio *= (1 + sine) / max(1 - sine, 0.01)
    return ratio


def _describe_search_problem(
    fit: MultipletFit,
    expected: ExpectedMultiplet,
    found: MultipletCandidate | None,
    alternative_hz: float | None,
    solution: Solution,
) -> str | None:
    header, largest_hz = fit.state.header, np.abs(expected.couplings_hz).max(initial=0)
    if not found or (not found.is_resolved and largest_hz > 2 * max(fit.width_hz, 2 * solution.window.bin_hz)):
        low, high = (header.compute_ppm(sign * header.spectral_width_hz / 2) for sign in (-1, 1))
        couplings = ", ".join(f"{j_hz:g}" for j_hz in expected.couplings_hz) or "0"
        return (
            f"the reference shows no multiplet with J = {couplings} Hz between {low:.2f} and {high:.2f} ppm; "
            "check the channel, the sample's couplings and that the sample is at thermal equilibrium, or add scans"
        )
    is_own = np.zeros(len(solution.lines_hz), bool)
    is_own[solution.model.line_slices[fit.index]] = True
    if (np.abs(solution.lines_hz[is_own, None] - solution.lines_hz[~is_own]) < fit.width_hz / 2).any(axis=1).all():
        return f"the reference's lines at {fit.center_ppm:.3f} ppm are also another spin's; check the sample's spins"
    if alternative_hz is not None:
        return (
            f"the multiplets at {fit.center_ppm:.3f} and {header.compute_ppm(alternative_hz):.3f} ppm of the reference "
            "match this spin equally well; state its chemical shift"
        )
    return None
