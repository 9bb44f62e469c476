"""The search for a doublet whose J is known roughly, and whose lines may have any size and sign."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from analysis.fitting.dominant_lines import Remainder, iterate_remainders
from analysis.fitting.fid import Fid
from analysis.fitting.model import Line
from analysis.fitting.peaks import (
    CLEAR_PEAK_SIGMAS,
    PAIR_SIGMAS,
    Peak,
    compute_deviation_cost,
)
from analysis.fitting.shoulders import SHOULDER_FRACTION, measure_shape_extent_hz

# A cost is roughly −log(probability).
SINGLE_LINE_COST = 6.0  # As unlikely as a splitting 40% off.
HINTED_SINGLE_LINE_COST = 4.0  # A position J/2 from the hint supports a single line.
MAX_HINTED_SIGMAS = 300  # A greater height adds no support, or a solvent line would outweigh the doublet at the hint.
MIN_COST_GAIN = 0.2  # Lines too narrow for one resolution gain 0.35 at the next.
ALTERNATIVE_COST = 1.5  # Another pair whose cost is higher by less than this could as well be the doublet.
UNBALANCED_ALTERNATIVE_COST = 1.0  # The same for a pair of which one peak is over three times the other.
SUBTRACTION_COST = 0.3
MAX_PEAK_COUNT = 24
DOMINANT_RATIO = 10.0
REMNANT_PAIR_WIDTHS = 4.0


class PositionHint(NamedTuple):
    """An expected offset: read from this spectrum within `tolerance_hz`, or known within `coarse_tolerance_hz`."""

    hz: float
    tolerance_hz: float
    coarse_tolerance_hz: float

    def compute_cost(self, offset_hz: float) -> float:
        deviation_hz = offset_hz - self.hz
        coarse_cost = 2 + compute_deviation_cost(deviation_hz / self.coarse_tolerance_hz)
        return min(compute_deviation_cost(deviation_hz / self.tolerance_hz), coarse_cost)


class _Pairing(NamedTuple):
    cost: float
    center_hz: float
    j_hz: float
    peaks: tuple[Peak, ...]


class DoubletCandidate(NamedTuple):
    cost: float
    center_hz: float
    j_hz: float
    members: tuple[Peak, ...]  # Its one or two peaks, the taller first.
    width_hz: float
    other_peaks: list[Peak]
    has_third_line: bool  # A line of similar height lies one more splitting away, as in a triplet.
    alternative_hz: float | None  # The centre of another pair of clear lines that is nearly as probable.
    shape_extent_hz: float  # How far the side peaks reach that both lines share.
    subtracted_lines: tuple[Line, ...]  # Tall lines that hid it.


def find_doublet(fid: Fid, j_hz: float, hint: PositionHint | None) -> DoubletCandidate | None:
    """Return the most probable doublet of about `j_hz`, looking beneath the tallest lines if it is not evident."""
    # The coarsest spectra are needed only for very wide lines.
    best = _search_resolutions(Remainder(fid), j_hz, hint, min(j_hz, fid.spectral_width_hz / 64))
    if not best or len(best.members) < 2:
        best = _search_resolutions(Remainder(fid), j_hz, hint, j_hz)
    for remainder in iterate_remainders(fid) if best and not _is_evident(best) else ():
        found = _search_resolutions(remainder, j_hz, hint, j_hz)
        if (
            best
            and found
            and len(found.members) == 2
            and found.cost < best.cost - SUBTRACTION_COST
            and not _is_remnant(found)
        ):
            best = found
        if best and best.subtracted_lines and _is_evident(best):
            break
    return best


def _is_remnant(found: DoubletCandidate) -> bool:
    """Return whether both lines flank a subtracted line so closely that they are what its shape left behind."""
    return any(
        all(abs(peak.hz - line.hz) < REMNANT_PAIR_WIDTHS * (line.width_hz + found.width_hz) for peak in found.members)
        for line in found.subtracted_lines
    )


def _is_evident(found: DoubletCandidate) -> bool:
    """Return whether `found` is a pair of similar lines, and no other peak is tall enough to hide a better one."""
    tallest = max(peak.sigmas for peak in (*found.members, *found.other_peaks))
    is_balanced = len(found.members) == 2 and found.members[0].sigmas < 2 * found.members[1].sigmas
    return is_balanced and tallest < DOMINANT_RATIO * found.members[-1].sigmas


def _search_resolutions(
    remainder: Remainder, j_hz: float, hint: PositionHint | None, spacing_hz: float
) -> DoubletCandidate | None:
    """Return the best pairing in `remainder`, raising the resolution from `spacing_hz` while that lowers the cost."""
    best = None
    coarser_peaks: list[Peak] = []
    for spectrum in remainder.iterate_resolutions(spacing_hz):
        pairings = sorted(_iterate_pairings(spectrum.peaks, j_hz, hint))
        gain = (best.cost if best else math.inf) - pairings[0].cost if pairings else -math.inf
        clear = spectrum.clear_peaks
        if gain > 0:
            cost, center_hz, splitting_hz, members = pairings[0]
            # A broad line shows only at a coarser resolution.
            broad = [old for old in coarser_peaks if all(abs(old.hz - new.hz) > 8 * spectrum.bin_hz for new in clear)]
            others = [peak for peak in clear if peak not in members] + broad
            lines_hz = center_hz + np.array([-0.5, 0.5]) * splitting_hz
            best = DoubletCandidate(
                cost, center_hz, splitting_hz, members, spectrum.bin_hz, others,
                any(_is_third_line(peak, pairings[0]) for peak in others), _find_alternative_hz(pairings, j_hz),
                measure_shape_extent_hz(clear, lines_hz, spectrum.bin_hz), remainder.lines,
            )  # fmt: skip
        if best and len(best.members) == 2 and not best.other_peaks and gain < MIN_COST_GAIN:
            break
        coarser_peaks = clear[:MAX_PEAK_COUNT]
    return best


def _find_alternative_hz(pairings: list[_Pairing], j_hz: float) -> float | None:
    best, *others = pairings
    for cost, center_hz, _, peaks in others:
        is_clear_pair = len(peaks) == 2 and peaks[1].sigmas > max(CLEAR_PEAK_SIGMAS, peaks[0].sigmas / 6)
        is_shoulder = abs(center_hz - best.center_hz) <= j_hz / 3
        margin = ALTERNATIVE_COST if peaks[0].sigmas < 3 * peaks[-1].sigmas else UNBALANCED_ALTERNATIVE_COST
        if is_clear_pair and cost < best.cost + margin and not is_shoulder:
            return center_hz
    return None


def _is_third_line(peak: Peak, pairing: _Pairing) -> bool:
    deviation_hz = abs(peak.hz - pairing.center_hz) - 1.5 * pairing.j_hz
    return abs(deviation_hz) < min(pairing.j_hz / 10, 2) and 0.25 < peak.sigmas / pairing.peaks[0].sigmas < 4


def _iterate_pairings(peaks: list[Peak], j_hz: float, hint: PositionHint | None) -> Iterator[_Pairing]:
    """Yield each pair of `peaks`, and each single peak as either line, with its cost."""

    def compute_position_cost(center_hz: float) -> float:
        # With no hint, the carrier only breaks the tie between the two sides of a single line.
        return hint.compute_cost(center_hz) if hint else 1e-9 * abs(center_hz)

    if hint:
        peaks = [peak for peak in peaks if abs(peak.hz - hint.hz) < j_hz + 5 * hint.coarse_tolerance_hz]
    peaks = peaks[:MAX_PEAK_COUNT]
    shoulder_hz = SHOULDER_FRACTION * j_hz
    peaks = [a for rank, a in enumerate(peaks) if all(abs(a.hz - b.hz) > shoulder_hz for b in peaks[:rank])]
    for tall, short in itertools.combinations(peaks, 2):
        center_hz, splitting_hz = (tall.hz + short.hz) / 2, abs(tall.hz - short.hz)
        if 0.6 < splitting_hz / j_hz < 1.6 and math.hypot(tall.sigmas, short.sigmas) > PAIR_SIGMAS:
            cost = compute_deviation_cost((splitting_hz - j_hz) / (1.5 + 0.06 * j_hz)) + compute_position_cost(
                center_hz
            )
            cost += 0.5 * math.log(tall.sigmas / short.sigmas**2) + 2.5 * max(CLEAR_PEAK_SIGMAS - short.sigmas, 0)
            yield _Pairing(cost, center_hz, splitting_hz, (tall, short))
    line_cost, max_sigmas = (HINTED_SINGLE_LINE_COST, MAX_HINTED_SIGMAS) if hint else (SINGLE_LINE_COST, math.inf)
    for peak in peaks:
        if peak.sigmas > CLEAR_PEAK_SIGMAS:
            cost = line_cost - 0.5 * math.log(min(peak.sigmas, max_sigmas))
            for center_hz in (peak.hz - j_hz / 2, peak.hz + j_hz / 2):
                yield _Pairing(cost + compute_position_cost(center_hz), center_hz, j_hz, (peak,))
