"""Lines too close to be told apart by their peaks: which of them a signal belongs to, and how certain that is."""

import itertools
import math

import numpy as np

from analysis.fitting.estimate import LineEstimate, convert_to_real_matrix
from analysis.fitting.fid import Complex, Real
from analysis.fitting.model import CENTER, list_spin_projections, make_block_diagonal
from analysis.fitting.multiplet import MultipletFit
from analysis.fitting.refine import FitStart, refine_fit
from analysis.fitting.solution import Solution, compute_power
from analysis.fitting.solver import solve_areas
from analysis.fitting.template import ReferenceTemplate

MAX_DIFFERENCE = 10.0  # The prior on the difference between two overlapping lines, in reference lines.
MIN_GAP_WIDTHS = 0.25  # Closer lines count as coincident, since their gap rests on the line shape.
RELABELING_RATIO = 3.0  # A shift this many times smaller than a gap is taken not to have relabelled its lines.
SHIFT_SCATTER_WIDTHS = 0.03  # By which spins of one data set may differ in their shift.
DECISIVE_CHI2, DECISIVE_SIGMAS = 16.0, 4.0


def align_unresolved_lines(template: ReferenceTemplate, start: FitStart, solution: Solution) -> tuple[Solution, float]:
    """Choose among shifts that differ by the gap between unresolved lines, so that all spins share one.

    If only the lower or only the upper line of each such pair is present, either shift fits that spin equally well.
    Also returns the largest gap between lines that the remaining doubt could relabel.
    """
    model, lines = solution.model, template.lines
    if not any((np.diff(lines_hz) <= lines.resolution_hz).any() for lines_hz in lines.lines_hz):
        return solution, 0.0
    center_indices = np.array([part.start + CENTER for part in template.model.parameter_slices])
    shifts_hz = solution.parameters[center_indices] - template.centers_hz
    is_free = np.isin(center_indices, solution.free_indices)
    gaps_hz = [np.diff(lines_hz) for lines_hz in lines.lines_hz]
    gaps_hz = [gaps[(gaps > MIN_GAP_WIDTHS * lines.width_hz) & (gaps <= lines.resolution_hz)] for gaps in gaps_hz]
    if not any(len(gaps) for gaps in itertools.compress(gaps_hz, is_free)):
        return solution, 0.0
    aliases_hz = [hz + np.array([0, *gaps, *-gaps]) for hz, gaps in zip(shifts_hz, gaps_hz, strict=True)]
    candidates_hz = np.unique(np.concatenate([[0.0], *itertools.compress(aliases_hz, is_free)]).round(6))

    # The targets' areas are fitted at each common shift, with the widths of the free solution.
    parameters = np.tile(solution.parameters, (len(candidates_hz) + 1, 1))
    parameters[1:, center_indices] = np.add.outer(candidates_hz, template.centers_hz)
    window = solution.window
    phasors = np.exp(window.bins * (-2j * np.pi / window.point_count))[None]
    powers = []
    for poles in model.compute_poles(parameters):
        shapes, _ = window.compute_lorentzians(poles[None], phasors)
        powers.append(compute_power(solve_areas(shapes[0], solution.data, None)[1]))
    free_power, common_powers = powers[0], np.array(powers[1:])
    # Each empty line fits other noise at each shift, which scatters the χ² by √8 for every line.
    chi2_margin = DECISIVE_CHI2 + DECISIVE_SIGMAS * math.sqrt(8 * model.target_line_count)
    margin = chi2_margin * solution.variance + SHIFT_SCATTER_WIDTHS**2 * compute_power(solution.data)
    if common_powers.min() > free_power + margin:
        return solution, RELABELING_RATIO * float(np.abs(shifts_hz[is_free]).max())

    # Of shifts that fit equally well, the smallest is taken, as the best of its neighbourhood.
    is_tied = common_powers < common_powers.min() + margin
    smallest_hz = min(candidates_hz[is_tied], key=abs)
    is_same = np.abs(candidates_hz - smallest_hz) < min(np.concatenate(gaps_hz)) / 2
    best = np.where(is_same, common_powers, np.inf).argmin()
    if np.abs(shifts_hz - candidates_hz[best])[is_free].max() > MIN_GAP_WIDTHS * lines.width_hz / 2:
        solution = refine_fit(start._replace(parameters=parameters[1 + best, : len(start.parameters)]))
    return solution, RELABELING_RATIO * abs(float(candidates_hz[best])) if (is_tied & ~is_same).any() else 0.0


def limit_overlapping_lines(estimate: LineEstimate, solution: Solution, line_area: float) -> LineEstimate:
    """Apply a wide prior to the difference between adjacent overlapping lines, which the data may leave unbounded."""
    lines_hz, limit_hz = solution.lines_hz.tolist(), max(solution.widths_hz.max(), solution.window.bin_hz)
    order = sorted(range(len(lines_hz)), key=lines_hz.__getitem__)
    pairs = [(low, high) for low, high in itertools.pairwise(order) if lines_hz[high] - lines_hz[low] < limit_hz]
    if not pairs:
        return estimate
    identity = np.eye(len(lines_hz))
    rows = convert_to_real_matrix(np.array([identity[low] - identity[high] for low, high in pairs]))
    variance = (MAX_DIFFERENCE * line_area) ** 2 * np.eye(len(rows))
    return estimate.apply_constraint(rows, rows @ estimate.values[: 2 * len(lines_hz)], variance)[0]


def compute_exchange_covariance(
    reference: MultipletFit,
    amplitudes: Complex,
    resolution_hz: float,
    alternative_distance_hz: float,
    relabeling_hz: float,
) -> Real | float:
    """Return the covariance that stands for lines that may have exchanged their complex `amplitudes`.

    These are the lines that a shift by `alternative_distance_hz` relabels, and those unresolved ones, within
    `resolution_hz`, whose gap is below `relabeling_hz` or is not significant in `reference`.
    """
    offsets_hz, covariance = reference.line_offsets_hz.tolist(), np.zeros((len(amplitudes),) * 2)
    projections = list_spin_projections((1,) * len(reference.couplings_hz))
    for first, second in itertools.combinations(range(len(offsets_hz)), 2):
        if (gap_hz := abs(offsets_hz[first] - offsets_hz[second])) > alternative_distance_hz + resolution_hz:
            continue
        gap_error_hz = np.linalg.norm((projections[first] - projections[second]) * reference.couplings_err_hz)
        if alternative_distance_hz or gap_hz <= max(
            4 * gap_error_hz, relabeling_hz, MIN_GAP_WIDTHS * reference.width_hz
        ):
            pair = [first, second]
            covariance[np.ix_(pair, pair)] += np.array([[1, -1], [-1, 1]]) * max(1, *np.abs(amplitudes[pair])) ** 2
    return make_block_diagonal([covariance] * 2) if covariance.any() else 0.0
