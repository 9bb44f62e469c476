"""The assignment of a data set's peaks to a reference's lines, after a frequency shift of any size.

Each trial shift is scored by the peaks that it explains: the spins' lines, whatever their signs, and the reference's
other peaks, such as solvent lines. Scores are log-likelihood ratios.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from analysis.fitting.fid import Fid, Indices, Mask, Real, round_to_fast_length
from analysis.fitting.peaks import CLEAR_PEAK_SIGMAS, compute_magnitude_spectrum
from analysis.fitting.shoulders import MAX_EXTENT_FRACTION

TRIAL_PENALTY = 7.0  # The logarithm of the number of positions at which noise could make a peak.
MAX_PEAK_SCORE = 12.0  # However tall a peak is, an unrelated line may lie there by chance. Reached at 6.2σ.
NEAR_SCORE = 8.0  # Enough for a shift that is small beside the line spacing.
SUSPECTED_SCORE = 2.5  # Noise reaches this, at a small shift, once in a few hundred fits.
DECISIVE_MARGIN = 5.0
SHIFT_RATIO = 6.0  # Of two shifts that explain the same peaks, one this many times smaller is taken.

EXPECTED_TOLERANCES = 3
MINOR_PEAK_FRACTION = 0.1  # A smaller peak, relative to the tallest, counts in proportion to its area.
SAME_SIZE_WEIGHT, SMALLER_WEIGHT = 1.2, 0.7  # For a peak on one of the reference's other peaks.
TALL_PEAK_RATIO = 1.5
MAX_PEAK_COUNT = 24  # Besides two for each line.
ANCHOR_PEAK_COUNT = 6  # The tallest peaks, from which the trial shifts are made.


class PeakTable(NamedTuple):
    """Peaks, tallest first."""

    offsets_hz: Real
    sigmas: Real
    areas: Real  # Per scan.

    def select_peaks(self, mask: Mask | Indices | slice) -> PeakTable:
        return PeakTable(*(column[mask] for column in self))


@dataclass(frozen=True, eq=False)
class LineTemplate:
    """The positions of a reference's lines on a data set's axis."""

    lines_hz: tuple[Real, ...]  # Of each spin, rising.
    line_area: float  # Of the weakest spin's mean line, per scan.
    width_hz: float
    bin_hz: float  # Of the spectrum in which peaks are picked.
    others: PeakTable  # In rising frequency.
    has_side_peaks: bool  # Then the tallest peak of a line need not be the one that the reference was fitted to.
    max_shift_hz: float = math.inf

    @cached_property
    def all_lines_hz(self) -> Real:
        return np.sort(np.concatenate(self.lines_hz))

    @cached_property
    def tolerance_hz(self) -> float:
        """The largest distance between a peak and the line that explains it."""
        resolution_hz = self.bin_hz + self.width_hz / 2
        gaps_hz = np.concatenate([np.diff(lines_hz) for lines_hz in self.lines_hz])
        return resolution_hz + 0.01 * min(gaps_hz[gaps_hz > resolution_hz], default=0)

    @cached_property
    def resolution_hz(self) -> float:
        """The largest gap at which two lines, if they are opposite, may give only one peak."""
        return max(self.tolerance_hz, 2.5 * self.bin_hz)

    @cached_property
    def spacings_hz(self) -> list[float]:
        """Each spin's smallest resolved line spacing. A single line gets one that allows it ten tolerances of shift."""
        default_hz = 10 * (SHIFT_RATIO + 1) * self.tolerance_hz
        gaps_hz = [np.diff(lines_hz) for lines_hz in self.lines_hz]
        return [float(min(gaps[gaps > self.resolution_hz], default=default_hz)) for gaps in gaps_hz]


class SpinAssignment(NamedTuple):
    """The shift of one spin's multiplet in one data set."""

    shift_hz: float
    peak_sigmas: Real  # Of the peaks that its lines explain.
    alternative_shift_hz: float | None = None  # The most distant other shift that cannot be excluded.
    suspected_shift_hz: float | None = None  # That of peaks too weak to accept and too strong to ignore.
    is_decisive: bool = False  # Whether the peaks alone exclude every other assignment.

    @property
    def alternative_distance_hz(self) -> float:
        return 0.0 if self.alternative_shift_hz is None else abs(self.alternative_shift_hz - self.shift_hz)


class RunAssignment(NamedTuple):
    spins: list[SpinAssignment]
    common_shift_hz: float
    peaks: PeakTable
    is_other: Mask  # Whether one of the reference's other peaks explains each of `peaks`.


class _Trials(NamedTuple):
    shifts_hz: Real  # The first is the expected shift.
    scores: Real
    clear_scores: Real  # Of the clear peaks alone.
    matches: Mask  # Trials × peaks: whether a spin's line explains the peak.
    deviations_hz: Real  # Trials × peaks: from the nearest line.


def count_matched_points(fid: Fid, width_hz: float) -> int:
    """Return the number of samples whose magnitude spectrum best shows lines of `width_hz`."""
    return round_to_fast_length(min(max(round(fid.spectral_width_hz / width_hz), 128), len(fid.samples)))


def pick_peaks(fid: Fid, width_hz: float, scan_count: int) -> PeakTable:
    """Return the peaks of `fid`, through the matched filter for `width_hz` or, if none is clear, a wider one."""
    spectrum = compute_magnitude_spectrum(fid, count_matched_points(fid, width_hz))
    if not spectrum.clear_peaks:
        wider = compute_magnitude_spectrum(fid, count_matched_points(fid, 6 * spectrum.bin_hz))
        if wider.peaks and wider.peaks[0].sigmas ** 2 / 2 > TRIAL_PENALTY + MAX_PEAK_SCORE:
            spectrum = wider
    offsets_hz, sigmas = np.array(spectrum.peaks).reshape(-1, 2).T
    return PeakTable(offsets_hz, sigmas, sigmas * (spectrum.compute_area_per_sigma(width_hz) / scan_count))


def assign_runs(runs: Sequence[PeakTable], templates: Sequence[LineTemplate]) -> list[RunAssignment]:
    """Return each spin's shift in each of `runs`, which drift little from one another, given each run's template."""
    tables = [
        peaks.select_peaks(slice(MAX_PEAK_COUNT + 2 * len(template.all_lines_hz)))
        for peaks, template in zip(runs, templates, strict=True)
    ]
    trials = [
        _score_shifts(peaks, one, one.all_lines_hz, 0.0, one.others)
        for peaks, one in zip(tables, templates, strict=True)
    ]

    def choose_common_shift(index: int, own: _Trials, origin_hz: float) -> SpinAssignment:
        return _choose_shift(own, tables[index], templates[index], min(templates[index].spacings_hz), origin_hz)

    commons = [choose_common_shift(index, own, 0.0) for index, own in enumerate(trials)]
    if len(runs) > 1 and not all(common.is_decisive for common in commons):
        drift_hz = min(templates[0].spacings_hz) / 4
        trials = [_add_support(own, [one for one in trials if one is not own], drift_hz) for own in trials]
        commons = [old if old.is_decisive else choose_common_shift(i, trials[i], 0.0) for i, old in enumerate(commons)]
        if decisive_hz := [common.shift_hz for common in commons if common.is_decisive]:
            origin_hz = float(np.median(decisive_hz))
            for index, (peaks, template) in enumerate(zip(tables, templates, strict=True)):
                if not commons[index].is_decisive:
                    own = _score_shifts(peaks, template, template.all_lines_hz, origin_hz, template.others)
                    commons[index] = choose_common_shift(index, own, origin_hz)
    return list(map(_assign_spins, tables, templates, commons, strict=True))


def _assign_spins(peaks: PeakTable, template: LineTemplate, common: SpinAssignment) -> RunAssignment:
    """Assign each spin by itself, from the `common` shift, to the peaks that nothing else explains."""
    if len(template.lines_hz) == 1 and not len(template.others.sigmas):
        return RunAssignment([common], common.shift_hz, peaks, np.zeros(len(peaks.sigmas), bool))
    stationary, moved = _weigh_other_peaks(peaks, template, template.others, np.array([0.0, common.shift_hz]))
    is_other = (stationary > 0) | (moved > 0)
    moved_hz = peaks.offsets_hz - common.shift_hz
    distances_hz = np.abs([_find_nearest(moved_hz, lines_hz)[1] for lines_hz in template.lines_hz])
    is_on_spin = distances_hz < template.tolerance_hz
    is_beside_spin = is_on_spin | (distances_hz < MAX_EXTENT_FRACTION * np.array(template.spacings_hz)[:, None])
    spins = []
    for index, (lines_hz, spacing_hz) in enumerate(zip(template.lines_hz, template.spacings_hz, strict=True)):
        is_explained = is_other | np.delete(is_beside_spin, index, axis=0).any(axis=0)
        own = peaks.select_peaks((is_on_spin[index] | ~is_explained) & ~_is_tall_other(peaks, template, moved))
        trials = _score_shifts(own, template, lines_hz, common.shift_hz, None)
        spin = _choose_shift(trials, own, template, spacing_hz, common.shift_hz)
        if common.is_decisive and trials.scores[0] >= trials.scores.max() - 1:
            # No other shift explains more than that of the other lines.
            spin = spin._replace(alternative_shift_hz=None)
        is_settled = spin.is_decisive or spin.alternative_shift_hz is not None
        spins.append(spin if is_settled else spin._replace(alternative_shift_hz=common.alternative_shift_hz))
    return RunAssignment(spins, common.shift_hz, peaks, is_other)


def _score_shifts(
    peaks: PeakTable, template: LineTemplate, lines_hz: Real, origin_hz: float, others: PeakTable | None
) -> _Trials:
    """Score `origin_hz`, and every shift that puts one of the tallest `peaks` on one of `lines_hz` or `others`."""
    has_others = others is not None and len(others.sigmas) > 0
    known_hz = np.concatenate([lines_hz, others.offsets_hz]) if others and has_others else lines_hz
    trial_shifts_hz = peaks.offsets_hz[:ANCHOR_PEAK_COUNT, None] - known_hz
    shifts_hz = np.append(origin_hz, trial_shifts_hz[np.abs(trial_shifts_hz) < template.max_shift_hz])
    _, deviations_hz = _find_nearest(peaks.offsets_hz - shifts_hz[:, None], lines_hz)
    matches = np.abs(deviations_hz) < template.tolerance_hz
    weights = matches.astype(float)
    if others and has_others:
        other_weights = _weigh_other_peaks(peaks, template, others, shifts_hz)
        matches &= ~_is_tall_other(peaks, template, other_weights)
        # A spur, such as the receiver's DC offset, stays where it was.
        stationary = np.minimum(_weigh_other_peaks(peaks, template, others, np.zeros(1)), 1)
        weights = np.maximum(np.maximum(weights, stationary), other_weights)
    tallest = min(max(peaks.areas[:1].sum(), template.line_area / 20), template.line_area)
    limits = MAX_PEAK_SCORE * np.minimum(peaks.areas / (MINOR_PEAK_FRACTION * tallest), 1)
    scores = np.maximum(np.minimum(peaks.sigmas**2 / 2 - TRIAL_PENALTY, limits), 0)
    totals = weights @ scores
    if matches[np.abs(shifts_hz - origin_hz) < EXPECTED_TOLERANCES * template.tolerance_hz, :1].any():
        totals -= scores[0] * (weights[:, 0] == 0)  # The tallest peak is hardly where a line is expected by chance.
    return _Trials(shifts_hz, totals, weights @ (scores * (peaks.sigmas > CLEAR_PEAK_SIGMAS)), matches, deviations_hz)


def _weigh_other_peaks(peaks: PeakTable, template: LineTemplate, others: PeakTable, shifts_hz: Real) -> Real:
    """Return how well `others` explain each peak, as shifts × peaks. A sequence may shrink them, not enlarge them."""
    if not len(others.sigmas):
        return np.zeros((len(shifts_hz), len(peaks.sigmas)))
    indices, deviations_hz = _find_nearest(peaks.offsets_hz - shifts_hz[:, None], others.offsets_hz)
    ratios = peaks.areas / others.areas[indices]
    is_explained = (np.abs(deviations_hz) < template.tolerance_hz) & (ratios < 3)
    return np.where(is_explained, np.where(ratios > 0.5, SAME_SIZE_WEIGHT, SMALLER_WEIGHT), 0.0)


def _is_tall_other(peaks: PeakTable, template: LineTemplate, other_weights: Real) -> Mask:
    """Return whether each peak is a solvent line so tall that it says nothing of a spin's line beneath it."""
    return (other_weights == SAME_SIZE_WEIGHT) & (peaks.areas > TALL_PEAK_RATIO * template.line_area)


def _add_support(own: _Trials, others: Sequence[_Trials], drift_hz: float) -> _Trials:
    """Add to the best of `own` scores those of the other runs at shifts within `drift_hz`."""
    is_contender = own.scores >= max(own.scores.max() - DECISIVE_MARGIN, MAX_PEAK_SCORE)
    support = sum(
        np.where(np.abs(own.shifts_hz[:, None] - other.shifts_hz) < drift_hz, other.scores, 0).max(axis=1)
        for other in others
    )
    return own._replace(
        scores=own.scores + is_contender * support, clear_scores=own.clear_scores + is_contender * support
    )


def _choose_shift(
    trials: _Trials, peaks: PeakTable, template: LineTemplate, spacing_hz: float, origin_hz: float
) -> SpinAssignment:
    """Choose among `trials`. Where several explain the same peaks, only a shift near `origin_hz` is accepted."""
    shifts_hz, scores, clear_scores, matches, deviations_hz = trials
    distances_hz, best_score = np.abs(shifts_hz - origin_hz), scores.max()
    if clear_scores.max() < MAX_PEAK_SCORE:
        near_scores = np.where(distances_hz <= spacing_hz / (SHIFT_RATIO + 1), scores, 0)
        index = near_scores.argmax()
        if near_scores[index] >= NEAR_SCORE:
            return SpinAssignment(float(shifts_hz[index]), peaks.sigmas[matches[index]])
        is_suspected = near_scores[index] > SUSPECTED_SCORE and distances_hz[index] > template.width_hz / 2
        return SpinAssignment(origin_hz, np.zeros(0), None, float(shifts_hz[index]) if is_suspected else None)

    # Among the many trials, some collect weak peaks by chance. Only a clear peak can exclude the expected shift.
    is_tied = scores >= best_score - DECISIVE_MARGIN
    is_near = distances_hz < template.tolerance_hz
    is_tied |= is_near & (clear_scores >= clear_scores[scores.argmax()] - DECISIVE_MARGIN) & (clear_scores > 0)
    nearest_hz = shifts_hz[np.where(is_tied, distances_hz, np.inf).argmin()]
    # Close shifts give the same labels, or differ only in unresolved lines, which the fit tells apart.
    is_equivalent = np.abs(shifts_hz - nearest_hz) < max(spacing_hz / 2, template.resolution_hz)
    is_best = is_equivalent & (scores >= scores[is_equivalent].max() - 1)
    peak_powers = peaks.sigmas**2
    powers = matches @ peak_powers
    index = np.where(
        is_best & (powers >= (0.05 if template.has_side_peaks else 0.7) * powers[is_best].max()), distances_hz, np.inf
    ).argmin()
    shift_hz = float(shifts_hz[index] + (matches[index] * deviations_hz[index]) @ peak_powers / (powers[index] or 1))
    chosen = SpinAssignment(shift_hz, peaks.sigmas[matches[index]])

    alternatives_hz = shifts_hz[is_tied & ~is_equivalent]
    if not len(alternatives_hz):
        if best_score > SAME_SIZE_WEIGHT * MAX_PEAK_SCORE:
            return chosen._replace(is_decisive=True)
        alternatives_hz = np.array(
            [shift_hz - math.copysign(spacing_hz, shift_hz - origin_hz)]
        )  # One peak proves nothing.
    distance_hz = abs(shift_hz - origin_hz)
    ratio = 2 if distance_hz < template.width_hz else SHIFT_RATIO
    alternatives_hz = alternatives_hz[np.abs(alternatives_hz - origin_hz) < ratio * distance_hz]
    if not len(alternatives_hz):
        return chosen
    return chosen._replace(alternative_shift_hz=float(alternatives_hz[np.abs(alternatives_hz - shift_hz).argmax()]))


def _find_nearest(offsets_hz: Real, sorted_hz: Real) -> tuple[Indices, Real]:
    """Return the index of the nearest of `sorted_hz` for each of `offsets_hz`, and the deviation from it."""
    indices = np.searchsorted((sorted_hz[1:] + sorted_hz[:-1]) / 2, offsets_hz)
    return indices, offsets_hz - sorted_hz[indices]
