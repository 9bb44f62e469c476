"""The checks of a doublet fit without a reference. A smaller misfit only widens the error bars."""

import math

import numpy as np

from analysis.fitting.doublet import LEFT, RIGHT, Doublet
from analysis.fitting.doublet_search import DoubletCandidate, PositionHint
from analysis.fitting.estimate import estimate_lorentzian_lines
from analysis.fitting.model import FIRST_COUPLING, get_model
from analysis.fitting.multiplet_fit import describe_pattern, identify_pattern
from analysis.fitting.pattern_search import CenterHint
from analysis.fitting.patterns import format_multiplicity
from analysis.fitting.solution import Solution
from analysis.fitting.solver import FitTask, solve_task

MIN_SIGMAS = 5.0
MAX_MISFIT = 0.35  # Residual over model, in rms near the lines. Badly shimmed lines reach about 0.25.
MAX_PHASE_DIFFERENCE_DEG = 60
MAX_J_DEVIATION = 0.17  # From the starting value, unless the lines are equal and alone.
ROOF_AREA_RATIO = 1.5  # Above this, MAX_J_DEVIATION falls with the square of the lines' area ratio.
SMALL_MISFIT = 0.08
MAX_WIDTH_RATIO = 1.3
MAX_AREA_RATIO = 6.0  # Unless --near confirms the pair.
MAX_CHANCE_COUNT = 0.15  # The expected number of unrelated pairs that match as well.
MULTIPLET_RANGE_HZ = 22.0  # A peak of similar height this close to a line may belong to the same multiplet.
MAX_SPLITTING_ROOF = 0.2  # A more unequal splitting of both lines is their shape.

# The relative errors of the areas of lines that are not Lorentzian.
MIN_SHAPE_ERROR = 0.01
WIDTH_MISMATCH_ERROR = 0.7  # Times the logarithm of the lines' width ratio.
AREA_MISMATCH_ERROR = 0.4  # Times their phase difference in radians or the logarithm of their area ratio, if smaller.


def validate_assignment(
    doublet: Doublet, solution: Solution, found: DoubletCandidate | None, hint: PositionHint | None, j_hz: float
) -> str | None:
    """Return why the lines of `doublet` may not be those that were sought with `j_hz` and `hint`, or None."""
    if not found or math.hypot(*solution.line_sigmas) < MIN_SIGMAS:
        return "no line stands above the noise" + (" near that shift" if hint else "")
    is_paired = FIRST_COUPLING in solution.free_indices
    if (
        problem := _describe_larger_multiplet(doublet, solution, found)
        if is_paired
        else _describe_single_line(doublet, found, hint)
    ):
        return problem
    strongest_hz = solution.lines_hz[solution.line_sigmas.argmax()]
    moved_hz = abs(abs(strongest_hz - found.center_hz) - found.j_hz / 2)
    if moved_hz > found.j_hz / 8 + 2 * found.width_hz or not 0.65 < doublet.j_hz / found.j_hz < 1.5:
        if found.members[0].sigmas > MAX_AREA_RATIO * found.members[-1].sigmas:
            return "only one line was found, with no peak of its size about J from it, so J is not measured"
        return "the fit ended far from the peaks where it began; check --j and --near"
    if found.has_third_line:
        return "another line follows at the same spacing, so this is part of a larger multiplet; try --multiplet auto"
    if found.alternative_hz is not None and not hint:
        alternative_ppm = doublet.state.header.compute_ppm(found.alternative_hz)
        return f"the lines around {alternative_ppm:.2f} ppm could as well be the doublet; choose with --near"
    return _describe_unrelated_lines(doublet, solution, found, hint, j_hz) if is_paired else None


def validate_line_shapes(doublet: Doublet, solution: Solution) -> str | None:
    """Return the message of the first failed check on the lines' phases and shapes, which a reference needn't pass."""
    if _compute_phase_difference_deg(doublet) > MAX_PHASE_DIFFERENCE_DEG and FIRST_COUPLING in solution.free_indices:
        return "the lines are neither in phase nor opposite, so their relative sign is uncertain; give --reference"
    if doublet.width_hz > doublet.j_hz:
        return "the lines are wider than their splitting, so the doublet is not resolved"
    if (misfit := solution.compute_misfit()) > MAX_MISFIT:
        return f"two lines of one width don't describe the data: the residual is {misfit:.0%} of the fit"
    return None


def estimate_mismatch_error(solution: Solution) -> float:
    """Return the areas' relative error from a misfit that may be another line, hidden beneath one of them.

    Such a line makes the two differ in width, or in both size and phase.
    """
    if not solution.has_misfit or FIRST_COUPLING not in solution.free_indices:
        return 0.0
    (right_hz, left_hz), error = _fit_separate_widths(solution)
    width_mismatch = math.sqrt(max(math.log(left_hz / right_hz) ** 2 - error**2, 0))
    log_ratio = np.log((solution.areas[LEFT] or 1.0) / (solution.areas[RIGHT] or 1.0) + 0j)
    area_mismatch = min(abs(log_ratio.real), abs(math.remainder(log_ratio.imag, math.pi)))
    return math.hypot(MIN_SHAPE_ERROR, WIDTH_MISMATCH_ERROR * width_mismatch, AREA_MISMATCH_ERROR * area_mismatch)


def _compute_phase_difference_deg(doublet: Doublet) -> float:
    return abs(math.degrees(doublet.phases_rad[LEFT] - doublet.phases_rad[RIGHT]))


def _describe_single_line(doublet: Doublet, found: DoubletCandidate, hint: PositionHint | None) -> str | None:
    if not hint:
        return "only one line was found, so J is not measured and its side is a guess; give --near or --reference"
    if doublet.j_hz < 6 * hint.tolerance_hz:
        return "only one line was found, so J is not measured, and --near is too coarse to give its side"
    # Only its position tells it from a singlet, and among several peaks one may lie there by chance.
    if abs(doublet.center_hz - hint.hz) > hint.tolerance_hz / (2 if found.other_peaks else 1):
        return "only one line was found, and it doesn't lie J/2 from --near, which is the doublet's centre"
    return None


def _describe_larger_multiplet(doublet: Doublet, solution: Solution, found: DoubletCandidate) -> str | None:
    """Name the multiplet that the two lines are part of, if lines of their size lie around them."""
    range_hz = max(MULTIPLET_RANGE_HZ, min(2 * doublet.j_hz, 2 * MULTIPLET_RANGE_HZ))
    heights = [peak.sigmas for peak in found.members]
    nearby_hz = [
        peak.hz
        for peak in found.other_peaks
        if min(heights) / 4 < peak.sigmas < 4 * max(heights) and np.abs(peak.hz - solution.lines_hz).min() < range_hz
    ]
    if len(nearby_hz) < (1 if doublet.j_hz < range_hz else 2):
        return None
    hint = CenterHint(doublet.center_hz, range_hz / 2)
    pattern = identify_pattern(solution.window.fid, solution.lines_hz.tolist(), hint)
    if not pattern or pattern.spin_counts in ((), (1,)) or pattern.solution.compute_misfit() > MAX_MISFIT / 2:
        return None
    distances_hz = np.abs(solution.lines_hz[:, None] - pattern.solution.lines_hz)
    is_part = (distances_hz.min(axis=1) < doublet.width_hz).all() and distances_hz.min(axis=0).max() > doublet.width_hz
    if not is_part or (
        doublet.j_hz > range_hz and np.abs(pattern.roofs[pattern.couplings_hz.argmin()]) > MAX_SPLITTING_ROOF
    ):
        return None
    name = format_multiplicity(pattern.ranked_spin_counts)
    description = describe_pattern(doublet.state.header, pattern)
    return f"these lines are part of a larger multiplet, {description}; use --multiplet {name}"


def _describe_unrelated_lines(
    doublet: Doublet, solution: Solution, found: DoubletCandidate, hint: PositionHint | None, j_hz: float
) -> str | None:
    """Check that the two lines are not two others that happen to lie about J apart."""
    advice = "so they may be unrelated; " + ("give --reference" if hint else "give --near or --reference")
    smaller, larger = sorted(
        abs(complex(*pair))
        for pair in ((doublet.left, doublet.left_quadrature), (doublet.right, doublet.right_quadrature))
    )
    deviation_hz = abs(doublet.j_hz - j_hz)
    is_at_hint = hint is not None and abs(doublet.center_hz - hint.hz) < min(hint.tolerance_hz, j_hz / 6)
    is_confirmed = is_at_hint and deviation_hz < 0.01 * j_hz
    if larger > MAX_AREA_RATIO * smaller and not is_confirmed:
        return f"one line is {larger / (smaller or larger):.0f} times the other, {advice}"
    if min(doublet.left_err, doublet.right_err) > larger / 2:
        return "other lines overlap it so much that its areas are not determined"
    sizes, larger_hz = np.abs(solution.areas), solution.lines_hz[np.abs(solution.areas[:2]).argmax()]
    is_crowded = any(
        abs(line.hz - larger_hz) < 3 * (line.width_hz + doublet.width_hz) and size > sizes[:2].max() / 2
        for line, size in zip(solution.neighbors, sizes[2:], strict=True)
    )
    if larger > 2 * smaller and is_crowded and solution.has_misfit:
        return f"the larger line overlaps another, {advice}"
    is_well_described = solution.compute_misfit() < SMALL_MISFIT
    has_shared_shape = solution.envelope is not None and is_well_described
    is_balanced = larger < 1.3 * smaller
    if not (doublet.state.is_lorentzian and is_balanced and not solution.model.neighbor_count) and not has_shared_shape:
        (right_hz, left_hz), error = _fit_separate_widths(solution)
        if abs(math.log(left_hz / right_hz)) > max(math.log(MAX_WIDTH_RATIO), 3 * error):
            return f"the lines are {left_hz:.2f} and {right_hz:.2f} Hz wide, {advice}"
    if hint and abs(doublet.center_hz - hint.hz) > hint.coarse_tolerance_hz + 2 * hint.tolerance_hz:
        return f"the lines are centred {abs(doublet.center_hz - hint.hz):.0f} Hz from --near; check --j and --near"
    similar_hz = [peak.hz for peak in found.other_peaks if peak.sigmas > min(one.sigmas for one in found.members) / 3]
    if larger > 1.8 * smaller and _compute_phase_difference_deg(doublet) > MAX_PHASE_DIFFERENCE_DEG / 2:
        return f"the lines differ in both size and phase, {advice}"
    is_evident = is_balanced and is_well_described and not similar_hz
    max_deviation_hz = (
        MAX_J_DEVIATION * j_hz * min(ROOF_AREA_RATIO * smaller / (larger or 1.0), 1) ** 2 + 2 * doublet.j_err_hz
    )
    if deviation_hz > max_deviation_hz and not is_evident and not is_confirmed:
        return f"the lines are {doublet.j_hz:.1f} Hz apart, not about {j_hz:g}, {advice}"
    # Among many peaks, some pair has about the right splitting and balance by chance.
    extent_hz = max(np.ptp([*similar_hz, *solution.lines_hz]), solution.window.fid.spectral_width_hz / 2)
    chance_count = math.comb(len(similar_hz) + 2, 2) * 4 * (deviation_hz + 0.01 * j_hz) / extent_hz
    chance_count *= min((0.1 + math.log(larger / (smaller or larger))) / 2, 1)
    if hint:
        chance_count *= min(2 * (abs(doublet.center_hz - hint.hz) + hint.tolerance_hz) / extent_hz, 1)
    if chance_count > MAX_CHANCE_COUNT:
        return (
            f"among {len(similar_hz) + 2} peaks two may lie {doublet.j_hz:.1f} Hz apart by chance; choose with --near"
        )
    return None


def _fit_separate_widths(solution: Solution) -> tuple[list[float], float]:
    """Return the two lines' widths when each has its own, and the error of their ratio's logarithm."""
    neighbors = solution.neighbors
    start = np.append(np.column_stack([solution.lines_hz, solution.widths_hz]), neighbors)
    task = FitTask(solution.window, get_model(((), ()), len(neighbors)), start, frozenset(range(4, len(start))))
    estimate = estimate_lorentzian_lines(solve_task(task))
    widths_hz = np.maximum(estimate.parameters[1::2], solution.window.bin_hz / 4)
    return widths_hz.tolist(), float(np.linalg.norm(estimate.parameter_errors[1::2] / widths_hz))
