"""The search for several spins' thermal multiplets, in which every line is present, by their known couplings."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from analysis.fitting.dominant_lines import Remainder
from analysis.fitting.fid import Real
from analysis.fitting.model import compute_line_offsets_hz
from analysis.fitting.peaks import (
    CLEAR_PEAK_SIGMAS,
    MIN_PEAK_SIGMAS,
    PAIR_SIGMAS,
    MagnitudeSpectrum,
    Peak,
    compute_deviation_cost,
    find_sharpest_spectrum,
)

COUPLING_ERROR = 0.02  # The relative error of an expected coupling, with heavy tails.
MAX_SPAN_ERROR = 0.25
MAX_COUPLING_ERROR = 0.17  # After scaling all couplings to the span.
# A coupling below both this fraction of the largest and this size is left to the fit, and is best unresolved here.
MINOR_COUPLING_FRACTION, MINOR_COUPLING_HZ = 0.2, 12.0
RESOLVED_BINS = 3  # The smallest splitting that gives two peaks in a magnitude spectrum.
RELATIVE_SHIFT_ERROR_PPM = 0.1
COMMON_SHIFT_ERROR_PPM = 0.2

# A cost is roughly −log(probability).
UNRESOLVED_COUPLING_COST = 2.0
MAX_COMMON_SHIFT_COST = 6.0  # A referencing error may have any size.
SHARED_LINES_COST = 14.0  # For two spins on the same lines.
ALTERNATIVE_COST = 1.5  # Another assignment whose cost is higher by less than this is as probable.

MAX_PEAK_COUNT = 24  # Besides two for each expected line.
MAX_PAIR_COUNT = 40
MAX_CANDIDATE_COUNT = 8
BEAM_WIDTH = 32


class MultipletCandidate(NamedTuple):
    cost: float
    center_hz: float
    couplings_hz: tuple[float, ...]
    width_hz: float  # That which its spectrum's resolution matches.
    lines_hz: Real
    error_hz: float  # Of the lines' positions, which unresolved couplings displace.
    is_resolved: bool = True  # False for a single peak, which is the multiplet only if it is wide enough.


class ReferenceSearch(NamedTuple):
    candidates: list[MultipletCandidate | None]  # One for each spin.
    alternatives_hz: list[float | None]  # Each spin's centre in another assignment that is as probable.
    peaks: list[Peak]  # All clear peaks, tallest first.


def find_multiplets(
    remainder: Remainder, couplings_hz: Sequence[Sequence[float]], hints_hz: Sequence[float | None], mhz: float
) -> ReferenceSearch:
    """Assign a multiplet to each spin, from its `couplings_hz` and its expected offset in `hints_hz`, if known."""
    fid = remainder.fid
    largest_hz = max((abs(j_hz) for spin in couplings_hz for j_hz in spin), default=0.0)
    spectra = list(remainder.iterate_resolutions(largest_hz or fid.spectral_width_hz))
    peak_count = MAX_PEAK_COUNT + 2 * sum(2 ** len(spin) for spin in couplings_hz)
    options = [_list_candidates(spectra, np.array(spin, float), peak_count) for spin in couplings_hz]
    (best_cost, best), *others = _rank_assignments(options, hints_hz, mhz)
    close_assignments = [assignment for cost, assignment in others if cost < best_cost + ALTERNATIVE_COST]
    alternatives_hz = [
        next(
            (
                other.center_hz
                for assignment in close_assignments
                if (other := assignment[index]) and _is_distinct(other, best, index)
            ),
            None,
        )
        for index in range(len(best))
    ]
    sharpest = find_sharpest_spectrum(spectra)
    bin_hz = min([sharpest.bin_hz, *(candidate.width_hz for candidate in best if candidate)])
    peaks: list[Peak] = []
    for spectrum in [spectrum for spectrum in reversed(spectra) if spectrum.bin_hz >= bin_hz][:2]:
        # A broad line shows only at a coarser resolution.
        peaks += [new for new in spectrum.clear_peaks if all(abs(new.hz - old.hz) > 8 * bin_hz for old in peaks)]
    return ReferenceSearch(list(best), alternatives_hz, peaks)


def _list_candidates(spectra: list[MagnitudeSpectrum], couplings_hz: Real, peak_count: int) -> list[MultipletCandidate]:
    """Return the distinct candidates of lowest cost, over all resolutions."""
    candidates = [one for spectrum in spectra for one in _iterate_patterns(spectrum, couplings_hz, peak_count)]
    if not candidates:
        offsets_hz, expected = compute_line_offsets_hz(couplings_hz), tuple(couplings_hz.tolist())
        candidates = [
            MultipletCandidate(
                -math.log(peak.sigmas), peak.hz, expected, spectrum.bin_hz, peak.hz + offsets_hz, spectrum.bin_hz, False
            )
            for spectrum in spectra
            for peak in spectrum.clear_peaks[:MAX_CANDIDATE_COUNT]
        ]
    shoulder_hz = np.abs(couplings_hz).max(initial=0) / 16
    distinct: list[MultipletCandidate] = []
    for new in sorted(candidates, key=lambda candidate: candidate.cost):
        if all(abs(new.center_hz - old.center_hz) > max(shoulder_hz, new.width_hz, old.width_hz) for old in distinct):
            distinct.append(new)
    return distinct[:MAX_CANDIDATE_COUNT]


def _iterate_patterns(spectrum: MagnitudeSpectrum, couplings_hz: Real, peak_count: int) -> Iterator[MultipletCandidate]:
    """Yield a candidate for each pair of peaks that could be the multiplet's outermost lines."""
    sizes_hz = np.abs(couplings_hz)
    is_major = sizes_hz > min(MINOR_COUPLING_FRACTION * sizes_hz.max(initial=0), MINOR_COUPLING_HZ)
    is_resolved = is_major & (sizes_hz > RESOLVED_BINS * spectrum.bin_hz)
    span_hz, unresolved_hz = sizes_hz[is_resolved].sum(), sizes_hz[~is_resolved].sum()
    tolerance_hz = COUPLING_ERROR * span_hz + unresolved_hz + spectrum.bin_hz / 2
    pairs = []
    for tall, short in itertools.combinations(spectrum.peaks[:peak_count] if span_hz else [], 2):
        deviation_hz = abs(tall.hz - short.hz) - span_hz
        if abs(deviation_hz) < MAX_SPAN_ERROR * span_hz and math.hypot(tall.sigmas, short.sigmas) > PAIR_SIGMAS:
            cost = compute_deviation_cost(deviation_hz / tolerance_hz)
            pairs.append((cost + math.log(tall.sigmas / short.sigmas**2), cost, *sorted((tall.hz, short.hz))))
    for _, cost, low_hz, high_hz in sorted(pairs)[:MAX_PAIR_COUNT]:
        scaled_hz = sizes_hz[is_resolved] * (high_hz - low_hz) / span_hz
        resolved_hz = _measure_couplings(spectrum, low_hz, high_hz, scaled_hz)
        center_hz = (low_hz + high_hz) / 2
        heights = spectrum.interpolate_sigmas(center_hz + compute_line_offsets_hz(resolved_hz))
        shortest = max(heights.min(), 0.1)
        if shortest < MIN_PEAK_SIGMAS / 2:
            continue
        deviations = (resolved_hz - scaled_hz) / (COUPLING_ERROR * scaled_hz + spectrum.bin_hz / 2)
        cost += sum(map(compute_deviation_cost, deviations.tolist()))
        cost += math.log(heights.max() / shortest**2) + 2.5 * max(CLEAR_PEAK_SIGMAS - shortest, 0)
        cost += UNRESOLVED_COUPLING_COST * np.count_nonzero(~is_resolved & (is_major | (sizes_hz > spectrum.bin_hz)))
        error_hz = spectrum.bin_hz + unresolved_hz
        resolved_hz = np.where(
            np.abs(resolved_hz - sizes_hz[is_resolved]) < error_hz / 2, sizes_hz[is_resolved], resolved_hz
        )
        found_hz = couplings_hz.copy()
        found_hz[is_resolved] = np.copysign(resolved_hz, couplings_hz[is_resolved])
        lines_hz = center_hz + compute_line_offsets_hz(found_hz)
        yield MultipletCandidate(cost, center_hz, tuple(found_hz.tolist()), spectrum.bin_hz, lines_hz, error_hz)


def _measure_couplings(spectrum: MagnitudeSpectrum, low_hz: float, high_hz: float, expected_hz: Real) -> Real:
    """Return the couplings of the multiplet from `low_hz` to `high_hz`, from the smallest up, in the expected order."""
    order = expected_hz.argsort()
    found_hz: list[float] = []
    inner_hz = np.zeros(1)  # The lines that the couplings found so far put inside each outermost line.
    for j_hz in expected_hz[order[:-1]].tolist():
        step_count = math.ceil(3 * MAX_COUPLING_ERROR * j_hz / spectrum.bin_hz)
        errors = np.linspace(-MAX_COUPLING_ERROR, MAX_COUPLING_ERROR, 2 * step_count + 1)
        distances_hz = np.add.outer(j_hz * (1 + errors), inner_hz)
        heights = spectrum.interpolate_sigmas(low_hz + distances_hz) * spectrum.interpolate_sigmas(
            high_hz - distances_hz
        )
        scores = np.log(heights + 1).mean(axis=1) - 0.1 * np.log1p((errors / COUPLING_ERROR) ** 2)
        found_hz.append(j_hz * (1 + errors[scores.argmax()]))
        inner_hz = np.append(inner_hz, inner_hz + found_hz[-1])
    return np.sort([*found_hz, high_hz - low_hz - sum(found_hz)])[order.argsort()]


type _Assignment = tuple[MultipletCandidate | None, ...]


def _rank_assignments(
    options: list[list[MultipletCandidate]], hints_hz: Sequence[float | None], mhz: float
) -> list[tuple[float, _Assignment]]:
    """Return the assignments of one candidate to each spin with their costs, lowest first, by a beam search."""
    beam: list[tuple[float, float, _Assignment]] = [(0.0, 0.0, ())]  # The cost with and without the hints.
    for candidates in options:
        extended = []
        choices: list[MultipletCandidate | None] = [*candidates] or [None]
        for (_, cost, assignment), new in itertools.product(beam, choices):
            if new:
                cost += new.cost + sum(_compute_overlap_cost(new, old) for old in assignment if old)
            longer = (*assignment, new)
            extended.append((cost + _compute_hint_cost(longer, hints_hz, mhz), cost, longer))
        beam = sorted(extended, key=lambda entry: entry[0])[:BEAM_WIDTH]
    return [(total, assignment) for total, _, assignment in beam]


def _is_distinct(other: MultipletCandidate, assignment: _Assignment, index: int) -> bool:
    """Return whether `other` is another multiplet than that of the spin `index`, and not a shoulder of its lines."""
    if not (chosen := assignment[index]) or other is chosen:
        return False
    is_occupied = any(abs(one.center_hz - other.center_hz) < other.width_hz for one in assignment if one)
    return is_occupied or abs(other.center_hz - chosen.center_hz) > np.abs(chosen.couplings_hz).max(initial=0) / 3


def _compute_overlap_cost(first: MultipletCandidate, second: MultipletCandidate) -> float:
    is_close = np.abs(first.lines_hz[:, None] - second.lines_hz) < max(first.width_hz, second.width_hz)
    return SHARED_LINES_COST * max(is_close.any(axis=0).mean(), is_close.any(axis=1).mean()) ** 2


def _compute_hint_cost(assignment: _Assignment, hints_hz: Sequence[float | None], mhz: float) -> float:
    """Return the cost of the centres' deviations from their hints, which may share a referencing error."""
    deviations_ppm = [
        (candidate.center_hz - hint_hz) / mhz
        for candidate, hint_hz in zip(assignment, hints_hz, strict=False)
        if candidate and hint_hz is not None
    ]
    return min(
        (
            min(compute_deviation_cost(common_ppm / COMMON_SHIFT_ERROR_PPM), MAX_COMMON_SHIFT_COST)
            + sum(compute_deviation_cost((ppm - common_ppm) / RELATIVE_SHIFT_ERROR_PPM) for ppm in deviations_ppm)
            for common_ppm in deviations_ppm
        ),
        default=0.0,
    )
