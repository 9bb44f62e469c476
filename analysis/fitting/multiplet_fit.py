"""The fit of a first-order multiplet whose couplings, and perhaps multiplicity, are unknown."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analysis.errors import DataError
from analysis.fitting.estimate import estimate_lines
from analysis.fitting.fid import Fid, compute_offset_hz, convert_to_fid
from analysis.fitting.line_list import LineList, decompose_region
from analysis.fitting.lineshape import fit_shared_shape
from analysis.fitting.model import CENTER, FIRST_COUPLING, WIDTH, SpinCounts
from analysis.fitting.multiplet import FitState
from analysis.fitting.named_multiplet import Multiplet
from analysis.fitting.pattern_search import CenterHint, PatternFit, rank_patterns, refine_pattern
from analysis.fitting.patterns import AUTO_PATTERNS, format_multiplicity, parse_multiplicity
from analysis.fitting.peaks import MagnitudeSpectrum, iterate_resolutions
from analysis.fitting.refine import FitStart
from analysis.fitting.region import REGION_HZ, select_region
from analysis.signal import Signal

HINT_TOLERANCE_PPM, MIN_HINT_TOLERANCE_HZ = 0.005, 2.0
SHAPE_DEGREE = 3  # Enough for a Gaussian or skewed line, and too low to imitate a resolved coupling.

MIN_SIGMAS = 6.0
MAX_MISFIT = 0.3
MAX_ROOF = 0.8
MAX_COUPLING_ERROR = 0.25  # Relative.
AMBIGUOUS_COST = 3.0  # Another pattern whose cost is higher by less than this is as probable.
BETTER_COST = 8.0  # A pattern whose cost is lower by this much contradicts the requested one.


def fit_multiplet(
    signal: Signal,
    multiplicity: str = "auto",
    *,
    near_ppm: float | None = None,
    range_ppm: tuple[float, float] | None = None,
) -> Multiplet:
    """Fit one first-order multiplet in the one-row `signal`, with its roof effect.

    `multiplicity` is "auto", or a name such as "s", "t" or "dd". The multiplet is centred near `near_ppm`, or lies
    within `range_ppm`; with neither, it is that of the tallest line.
    """
    requested = parse_multiplicity(multiplicity)
    fid = convert_to_fid(signal)
    spectra = list(iterate_resolutions(fid, REGION_HZ))
    hint, half_range_hz = _make_hint(signal, spectra, near_ppm, range_ppm)
    spectrum, peaks = select_region(spectra, [hint.hz], half_range_hz, hint)
    lines = decompose_region(fid, [peak.hz for peak in peaks] or [hint.hz], spectrum.bin_hz)
    patterns = [*AUTO_PATTERNS, *([] if requested is None else [requested])]
    ranked = rank_patterns(lines, patterns, hint)
    if requested is None:
        fit, problem = ranked[0][1], _describe_ambiguity(signal, ranked)
    else:
        fit, problem = _select_requested(signal, lines, ranked, requested, hint)

    if fit.solution.has_misfit:
        fit = replace(fit, solution=fit_shared_shape(fit.solution, SHAPE_DEGREE))
    solution = fit.solution
    others_hz = [peak.hz for peak in spectrum.clear_peaks if peak not in peaks]
    start = FitStart(fid, solution.model, solution.parameters, others_hz=others_hz)
    state = FitState.from_solution(signal, start, solution, estimate_lines(start, solution))
    estimate, count = state.estimate, state.estimate.line_count
    phased = estimate.multiply_areas(np.exp(-1j * np.angle(solution.areas[:count])).astype(complex) / state.scan_count)
    order, errors = np.argsort(-fit.couplings_hz), np.minimum(estimate.parameter_errors, fid.spectral_width_hz)
    center_hz = float(solution.parameters[CENTER])
    return Multiplet(
        source=signal.source,
        multiplicity=format_multiplicity(fit.ranked_spin_counts),
        center_ppm=signal.compute_ppm(center_hz),
        center_hz=center_hz,
        center_err_hz=float(errors[CENTER]),
        couplings_hz=tuple(fit.couplings_hz[order].tolist()),
        couplings_err_hz=tuple(errors[FIRST_COUPLING:][order].tolist()),
        roofs=tuple(fit.roofs.real[order].tolist()),
        width_hz=float(solution.parameters[WIDTH]),
        area=float(phased.areas.real.sum()),
        area_err=math.sqrt(abs(phased.covariance[:count, :count].sum())),
        simulated=signal.simulated,
        notes=signal.notes,
        problem=_validate_pattern(signal, fit, errors[FIRST_COUPLING:], hint, bool(peaks), problem),
        state=state,
    )


def identify_pattern(fid: Fid, lines_hz: Sequence[float], hint: CenterHint) -> PatternFit | None:
    """Return the most probable pattern among the peaks around `lines_hz`, if there are any."""
    spectrum, peaks = select_region(list(iterate_resolutions(fid, REGION_HZ)), lines_hz, REGION_HZ, hint)
    if not peaks:
        return None
    return rank_patterns(decompose_region(fid, [peak.hz for peak in peaks], spectrum.bin_hz), AUTO_PATTERNS, hint)[0][1]


def describe_pattern(signal: Signal, fit: PatternFit) -> str:
    """Return `fit` in words, such as "a dd at 7.0287 ppm (J = 8.58, 2.36 Hz)"."""
    name, ppm = format_multiplicity(fit.ranked_spin_counts), signal.compute_ppm(fit.solution.parameters[CENTER])
    couplings = ", ".join(f"{j_hz:.2f}" for j_hz in sorted(fit.couplings_hz, reverse=True))
    return f"{'a singlet' if name == 's' else f'a {name}'} at {ppm:.4f} ppm" + (
        f" (J = {couplings} Hz)" if couplings else ""
    )


def _make_hint(
    signal: Signal, spectra: Sequence[MagnitudeSpectrum], near_ppm: float | None, range_ppm: tuple[float, float] | None
) -> tuple[CenterHint, float]:
    """Return the expected centre, and half the width of the region around it."""
    tolerance_hz = max(HINT_TOLERANCE_PPM * signal.mhz, MIN_HINT_TOLERANCE_HZ)
    if near_ppm is not None and range_ppm is not None:
        raise DataError("give near_ppm or range_ppm, not both")
    if range_ppm is not None:
        low_hz, high_hz = sorted(compute_offset_hz(signal, ppm) for ppm in range_ppm)
        half_range_hz = (high_hz - low_hz) / 2
        return CenterHint(low_hz + half_range_hz, max(half_range_hz / 2, tolerance_hz)), half_range_hz
    if near_ppm is not None:
        return CenterHint(compute_offset_hz(signal, near_ppm), tolerance_hz), REGION_HZ
    tallest = max(
        (peak for spectrum in spectra for peak in spectrum.peaks[:1]), key=lambda peak: peak.sigmas, default=None
    )
    return CenterHint(tallest.hz if tallest else 0.0, REGION_HZ / 4), REGION_HZ


def _describe_ambiguity(signal: Signal, ranked: list[tuple[float, PatternFit]]) -> str | None:
    best_cost, best = ranked[0]
    for cost, other in ranked[1:]:
        has_same_name = other.ranked_spin_counts == best.ranked_spin_counts
        is_same = has_same_name and (other.is_member == best.is_member).all()
        if cost < best_cost + AMBIGUOUS_COST and not is_same and not other.hidden_splitting_count:
            advice = "select its lines with --range" if has_same_name else "name one with --multiplet"
            return f"the pattern can't be told from {describe_pattern(signal, other)}; {advice}"
    return None


def _select_requested(
    signal: Signal, lines: LineList, ranked: list[tuple[float, PatternFit]], requested: SpinCounts, hint: CenterHint
) -> tuple[PatternFit, str | None]:
    """Return the best fit of the pattern `requested`, and the problem if the data show another."""
    best_cost, best = ranked[0]
    matching = [(cost, fit) for cost, fit in ranked if sorted(fit.spin_counts) == sorted(requested)]
    if not matching:
        matching = [(math.inf, fit) for _, fit in rank_patterns(lines, [requested], hint)]
    cost, fit = matching[0] if matching else (math.inf, refine_pattern(lines, best, requested))
    # The user may know a splitting that the data hardly show. Its error bar then says how well it is measured.
    is_finer = (
        fit.is_member >= best.is_member
    ).all() and fit.solution.residual_variance < 1.2 * best.solution.residual_variance
    if cost < best_cost + BETTER_COST or (is_finer and sum(requested) >= sum(best.spin_counts)):
        return fit, None
    return fit, f"the lines are better explained as {describe_pattern(signal, best)}"


def _validate_pattern(
    signal: Signal,
    fit: PatternFit,
    errors_hz: np.ndarray,
    hint: CenterHint,
    has_peaks: bool,
    choice_problem: str | None,
) -> str | None:
    """Return the message of the first failed check on `fit`, or None. `choice_problem` is that of its multiplicity."""
    solution = fit.solution
    center_hz, width_hz = solution.parameters[:2]
    if not has_peaks or fit.power < MIN_SIGMAS**2 * solution.noise_variance:
        return "no line stands above the noise near that shift"
    if abs(center_hz - hint.hz) > fit.half_span_hz + 2 * width_hz + 4 * hint.tolerance_hz:
        return f"no multiplet lies at {signal.compute_ppm(hint.hz):.3f} ppm, and this is the nearest"
    misfit = solution.compute_misfit()
    unexplained = fit.neighbor_fractions[fit.is_inner_neighbor]
    if (unexplained > 0.4).sum() > 1:
        return f"{(unexplained > 0.4).sum()} more lines lie within it, so it overlaps another or is not first-order"
    if choice_problem:
        return choice_problem
    if fit.has_symmetric_neighbors:
        return "further lines lie symmetrically around it, so it may be part of a multiplet that is not first-order"
    if misfit > MAX_MISFIT:
        return f"no first-order pattern describes the data: the residual is {misfit:.0%} of the fit"
    if (np.abs(fit.roofs.real) > MAX_ROOF).any():
        return "its lines differ more than a roof effect explains, so they may be unrelated or antiphase; use --j"
    if (errors_hz > MAX_COUPLING_ERROR * fit.couplings_hz).any() or (fit.couplings_hz < width_hz / 4).any():
        return f"a coupling is not resolved at this line width of {width_hz:.2f} Hz"
    return None
