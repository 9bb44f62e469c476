"""The doublets of many unrelated signals. The plain ones are fitted together, as stacks of arrays.

A signal is plain if its only peaks are strong Lorentzian lines near those of a known doublet. Its result equals that of
`fit_doublet` to within about half its errors. Every other signal goes through `fit_doublet` itself.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from analysis.fitting.assignment import SHIFT_RATIO, SUSPECTED_SCORE, TRIAL_PENALTY, LineTemplate, count_matched_points
from analysis.fitting.doublet import Doublet, constrain_to_common_phase, make_doublet
from analysis.fitting.doublet_fit import fit_doublet
from analysis.fitting.estimate import LineEstimate, estimate_lorentzian_lines
from analysis.fitting.fid import Fid, Mask, Real, convert_to_fid
from analysis.fitting.model import CENTER, FIRST_COUPLING, WIDTH
from analysis.fitting.multiplet import FitState, MultipletFit
from analysis.fitting.peaks import Peak, compute_magnitude_spectra
from analysis.fitting.reference import MAX_IMBALANCE
from analysis.fitting.referenced import WIDTH_SIGMAS, describe_scale_problem
from analysis.fitting.referenced_doublet import combine_estimates
from analysis.fitting.refine import MARGIN_WIDTHS
from analysis.fitting.solution import stack_solutions
from analysis.fitting.solver import FitTask, solve_tasks
from analysis.fitting.template import ReferenceTemplate, get_template
from analysis.fitting.window import Window, make_window
from analysis.signal import Signal

MAX_WIDTH_RATIO = 1.4  # To the known doublet's, up to which its window serves.


class _BatchEntry(NamedTuple):
    index_in_batch: int
    signal: Signal
    fid: Fid


class _PlainStack(NamedTuple):
    entries: list[_BatchEntry]
    template: ReferenceTemplate
    estimate: LineEstimate  # Per scan.
    is_plain: Mask


def fit_doublets(
    signals: Sequence[Signal], j_hz: float, *, near_ppm: float | None = None, reference: Doublet | None = None
) -> list[Doublet]:
    """Return `fit_doublet` of each of the one-row `signals`. Without `reference`, the first one is the known."""
    fit = partial(fit_doublet, j_hz=j_hz, near_ppm=near_ppm, reference=reference)
    known = reference or fit(signals[0])
    doublets = {} if reference else {0: known}
    is_usable = len(signals) > len(doublets) and (reference or not known.problem)
    for stack in _iterate_plain_stacks(signals, known.as_reference) if is_usable else ():
        values, errors, phases_rad, is_plain = (
            _phase_by_reference(stack) if reference else _phase_by_stronger_line(stack)
        )
        rows = zip(stack.entries, values.tolist(), errors.tolist(), phases_rad.tolist(), strict=True)
        for (index, signal, _), *row in itertools.compress(rows, is_plain):
            thermal = known.as_reference if reference else None
            state_source = partial(_compute_state, fit, signal)
            doublets[index] = make_doublet(
                signal, row[0], row[1], row[2], state_source, thermal, stack.template.centers_hz[0]
            )
    return [doublets.get(index) or fit(signal) for index, signal in enumerate(signals)]


def _compute_state(fit: Callable[[Signal], Doublet], signal: Signal) -> FitState:
    return fit(signal).state


def _phase_by_reference(stack: _PlainStack) -> tuple[Real, Real, Real, Mask]:
    """Return the values, errors and phases for `make_doublet`, and whether each row is valid."""
    [reference], template = stack.template.references, stack.template
    displacements_hz = stack.estimate.parameters[:, CENTER] - template.get_phase_origin_hz(0, stack.entries[0].signal)
    phases_rad = reference.phases_rad + reference.phase_slope_rad_per_hz * displacements_hz[:, None]
    phased = stack.estimate.multiply_areas(np.exp(-1j * phases_rad).astype(complex) / reference.unit_area)
    values, errors = combine_estimates(phased.values[:, :4], phased.variances[:, :4], stack.estimate, reference)
    return (
        values,
        errors,
        phases_rad,
        stack.is_plain & (np.abs(displacements_hz) < template.lines.spacings_hz[0] / SHIFT_RATIO),
    )


def _phase_by_stronger_line(stack: _PlainStack) -> tuple[Real, Real, Real, Mask]:
    """Return the same as `_phase_by_reference`. Only two similar lines with one phase, and no others, are valid."""
    estimate, has_common_phase = constrain_to_common_phase(stack.estimate)
    sizes = np.abs(estimate.areas)
    phases_rad = np.angle(np.take_along_axis(estimate.areas, sizes.argmax(axis=1)[:, None], axis=1)).repeat(2, axis=1)
    phased = estimate.multiply_areas(np.exp(-1j * phases_rad).astype(complex))
    is_valid = stack.is_plain & has_common_phase & (sizes.max(axis=1) < MAX_IMBALANCE * sizes.min(axis=1))
    is_valid &= (estimate.parameter_errors[:, FIRST_COUPLING] > 0) & (len(stack.template.lines.others.sigmas) == 0)
    return phased.values, np.sqrt(phased.variances), phases_rad, is_valid


def _iterate_plain_stacks(signals: Sequence[Signal], known: MultipletFit) -> Iterator[_PlainStack]:
    groups = defaultdict(list)
    for index, signal in enumerate(signals):
        fid = convert_to_fid(signal)
        template = get_template((known,), signal, fid)
        if not describe_scale_problem(signal, known.state.header):
            groups[template, len(fid.samples), fid.spectral_width_hz, fid.start_points].append(
                _BatchEntry(index, signal, fid)
            )
    for (template, *_), entries in groups.items():
        if _is_plain_reference(template):
            yield from _fit_plain_signals(entries, template)


def _is_plain_reference(template: ReferenceTemplate) -> bool:
    """Return whether the reference is valid and Lorentzian, with its lines far from each other and from any others."""
    lines = template.lines
    distances_hz = np.abs(lines.others.offsets_hz[:, None] - lines.all_lines_hz)
    is_isolated = not template.neighbors and (distances_hz > 2 * MARGIN_WIDTHS * lines.bin_hz).all()
    is_resolved = np.ptp(lines.all_lines_hz) > 2 * lines.resolution_hz
    return bool(is_isolated and is_resolved and template.shape_factors is None and not template.problems[0])


def _find_plain_shift(peaks: list[Peak], lines: LineTemplate) -> tuple[float, int] | None:
    """Return the small shift that explains all of `peaks`, and the number of lines present, if there is such a one."""
    peaks = [peak for peak in peaks if peak.sigmas**2 / 2 > TRIAL_PENALTY + 2 * SUSPECTED_SCORE]
    lines_hz, max_shift_hz = lines.all_lines_hz.tolist(), lines.spacings_hz[0] / (SHIFT_RATIO + 2)
    matches = [(peak, peak.hz - hz) for peak in peaks for hz in lines_hz if abs(peak.hz - hz) < max_shift_hz]
    if not 0 < len(matches) <= 2 or min(peak.sigmas for peak, _ in matches) < WIDTH_SIGMAS:
        return None
    shift_hz = matches[0][1]
    if abs(matches[-1][1] - shift_hz) > lines.tolerance_hz:
        return None
    known_hz = [*lines_hz, *lines.others.offsets_hz.tolist()]
    is_explained = all(any(abs(peak.hz - shift_hz - hz) < lines.tolerance_hz for hz in known_hz) for peak in peaks)
    return (shift_hz, len(matches)) if is_explained else None


def _fit_plain_signals(entries: list[_BatchEntry], template: ReferenceTemplate) -> Iterator[_PlainStack]:
    """Yield the fits of those `entries` whose peaks are plain, in a stack for each set of fixed parameters."""
    model, first = template.model, entries[0].fid
    spectra = compute_magnitude_spectra(
        [entry.fid for entry in entries], count_matched_points(first, template.width_hz)
    )
    lines_hz, widths_hz = model.compute_lines_hz(template.parameters), model.compute_widths_hz(template.parameters)
    window = make_window(first, lines_hz, widths_hz, MARGIN_WIDTHS, 2 if len(template.lines.others.sigmas) else 1)
    groups = defaultdict(list)
    for entry, spectrum in zip(entries, spectra, strict=True):
        if found := _find_plain_shift(spectrum.peaks, template.lines):
            shift_hz, line_count = found
            moved = Window(entry.fid, window.point_count, window.bins + round(shift_hz / window.bin_hz), window.layout)
            start = template.parameters.copy()
            start[CENTER] += shift_hz
            fixed_indices = frozenset() if line_count == 2 else frozenset({FIRST_COUPLING})
            groups[fixed_indices].append((entry, FitTask(moved, model, start, fixed_indices)))
    for group in groups.values():
        yield _solve_stack([entry for entry, _ in group], [task for _, task in group], template)


def _solve_stack(entries: list[_BatchEntry], tasks: list[FitTask], template: ReferenceTemplate) -> _PlainStack:
    stack = stack_solutions(solve_tasks(tasks))
    estimate = estimate_lorentzian_lines(stack, stack.compute_residual_variances())
    per_scan = np.array([[1 / (entry.signal.scan_count or 1)] * 2 for entry in entries], complex)
    changes_hz = np.abs(stack.parameters - [task.start for task in tasks])
    is_plain = ~stack.detect_misfits() & (changes_hz.max(axis=1) < template.lines.tolerance_hz)
    is_plain &= np.abs(np.log(stack.parameters[:, WIDTH] / template.parameters[WIDTH])) < np.log(MAX_WIDTH_RATIO)
    return _PlainStack(entries, template, estimate.multiply_areas(per_scan), is_plain)
