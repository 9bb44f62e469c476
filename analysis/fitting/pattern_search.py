"""The first-order patterns that could explain a list of lines, each fitted and given a cost.

A cost is roughly −2·log(probability): the misfit's χ² plus the priors.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from analysis.fitting.fid import Mask, Real
from analysis.fitting.line_list import LineList
from analysis.fitting.model import CENTER, FIRST_COUPLING, WIDTH, SpinCounts, get_model, list_spin_projections
from analysis.fitting.patterns import compute_line_weights, compute_roof_patterns
from analysis.fitting.peaks import compute_deviation_cost
from analysis.fitting.solution import Solution, compute_power
from analysis.fitting.solver import FitTask, solve_task

COUPLING_COST = 5.0
LARGE_COUPLING_HZ, LARGE_COUPLING_COST = 22.0, 5.0  # Such couplings are rarer than two unrelated lines.
UNRESOLVED_COST = 6.0  # For a splitting that shows no dip, and so could be a line shape.
OUTER_NEIGHBOR_COST, INNER_NEIGHBOR_COST = 15.0, 20.0  # For a line that the pattern leaves unexplained.
CLUSTER_FRACTION = 0.25  # Of a line's distance from the rest of its pattern.
TYPICAL_ROOF, TYPICAL_QUADRATURE_ROOF = 0.2, 0.25
MIN_COUPLING_WIDTHS = 0.6  # A smaller one can't be told from a line shape at any signal-to-noise ratio.
SHAPE_COST = 12.0  # For a residual that is not white.
SHAPE_MISFIT = 0.002  # Of the multiplet's power. Real line shapes leave this much for each unit of cost.

DIP_POSITIONS = np.linspace(-0.25, 1.25, 13)  # In units of the coupling, from an outermost line inwards.
MAX_PAIR_COUNT = 24
MAX_FIT_COUNT, MAX_ADJACENT_FIT_COUNT = 8, 2
SCREENING_MARGIN = 30.0
HIDDEN_SPLITTING_WIDTHS = 0.6  # The starting value of a splitting that the line list doesn't show.


class CenterHint(NamedTuple):
    hz: float
    tolerance_hz: float

    def compute_cost(self, center_hz: float) -> float:
        return 2 * compute_deviation_cost((center_hz - self.hz) / self.tolerance_hz)


class _Guess(NamedTuple):
    cost: float
    spin_counts: SpinCounts
    parameters: Real
    is_member: Mask  # For each listed line.


@dataclass(frozen=True, eq=False)
class PatternFit:
    """One pattern fitted to a region, beside the listed lines that it doesn't explain."""

    solution: Solution
    is_member: Mask

    @property
    def spin_counts(self) -> SpinCounts:
        return self.solution.model.targets[0]

    @property
    def couplings_hz(self) -> Real:
        return self.solution.parameters[FIRST_COUPLING : self.solution.model.target_parameter_count]

    @property
    def half_span_hz(self) -> float:
        return float(np.ptp(self.solution.lines_hz)) / 2

    @property
    def ranked_spin_counts(self) -> SpinCounts:
        """`spin_counts` in the order of falling couplings."""
        return tuple(self.spin_counts[index] for index in np.argsort(-self.couplings_hz))

    @cached_property
    def roofs(self) -> np.ndarray:
        """Each coupling's complex roof: a doublet's difference over its sum."""
        areas = self.solution.areas[: len(self.solution.lines_hz)]
        return 2 * areas @ list_spin_projections(self.spin_counts) / np.array(self.spin_counts) / (areas.sum() or 1.0)

    @cached_property
    def power(self) -> float:
        count = len(self.solution.lines_hz)
        return compute_power(self.solution.areas[:count] @ self.solution.shapes[:count])

    @cached_property
    def neighbor_fractions(self) -> Real:
        """Each neighbour's area over that of the multiplet's weakest line."""
        areas, count = np.abs(self.solution.areas), len(self.solution.lines_hz)
        return areas[count:] / (areas[:count].sum() * compute_line_weights(self.spin_counts).min() or 1.0)

    @cached_property
    def is_inner_neighbor(self) -> Mask:
        center_hz, width_hz = self.solution.parameters[:2]
        distances_hz = np.abs([line.hz - center_hz for line in self.solution.neighbors])
        return distances_hz < self.half_span_hz + width_hz

    @cached_property
    def has_symmetric_neighbors(self) -> bool:
        """Whether two unexplained lines of its size lie just outside it and symmetrically, as a larger pattern's do."""
        center_hz, width_hz = self.solution.parameters[:2]
        offsets_hz = np.array([line.hz - center_hz for line in self.solution.neighbors])
        is_near = np.abs(offsets_hz) < self.half_span_hz + LARGE_COUPLING_HZ
        offsets_hz = offsets_hz[is_near & (self.neighbor_fractions > 0.15) & (np.abs(offsets_hz) > width_hz)]
        return bool((np.abs(offsets_hz + offsets_hz[:, None]) < width_hz / 2).any())

    @cached_property
    def foreign_line_count(self) -> int:
        """The number of its lines that lie among unexplained lines and far from its others, as in another multiplet."""
        lines_hz = self.solution.lines_hz
        if len(lines_hz) == 1:
            return 0
        gaps_hz = np.sort(np.abs(lines_hz[:, None] - lines_hz))[:, 1:2]
        is_near = np.abs(lines_hz[:, None] - [line.hz for line in self.solution.neighbors]) < CLUSTER_FRACTION * gaps_hz
        return int((is_near @ _weigh_neighbors(self.neighbor_fractions) >= 2).sum())

    @cached_property
    def hidden_splitting_count(self) -> int:
        """The number of couplings, and of differences between two, that don't show as a dip between two peaks."""
        width_hz = max(self.solution.parameters[WIDTH], self.solution.window.bin_hz / 2)
        differences_hz = np.diff(np.sort(self.couplings_hz))
        return sum(not self._has_dip(j_hz, width_hz) for j_hz in self.couplings_hz) + int(
            (differences_hz < 0.6 * width_hz).sum()
        )

    def _has_dip(self, j_hz: float, width_hz: float) -> bool:
        """Return whether the data, less the neighbours, dip between each outermost line and the line `j_hz` inside."""
        if not 0.6 * width_hz < j_hz < 3 * width_hz:
            return j_hz >= 3 * width_hz
        solution, count = self.solution, len(self.solution.lines_hz)
        fid, point_count = solution.window.fid, solution.window.point_count
        poles = solution.model.compute_poles(solution.parameters)
        samples = fid.samples[:point_count] - solution.areas[count:] @ fid.compute_decays(poles[count:], point_count)
        heights = np.zeros(len(DIP_POSITIONS))
        for index, sign in ((solution.lines_hz.argmin(), 1), (solution.lines_hz.argmax(), -1)):
            offsets_hz = solution.lines_hz[index] + sign * j_hz * DIP_POSITIONS
            spectrum = fid.compute_decays(-2j * np.pi * offsets_hz, point_count) @ samples
            heights += (spectrum * np.exp(-1j * np.angle(solution.areas[index]))).real
        rims = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
        return bool((heights < rims).any())


def rank_patterns(lines: LineList, patterns: Sequence[SpinCounts], hint: CenterHint) -> list[tuple[float, PatternFit]]:
    """Fit the most promising of `patterns` to `lines`, and return the fits with their costs, lowest first."""
    guesses = sorted(_iterate_guesses(lines, patterns, hint), key=lambda guess: guess.cost)
    covering = [guess for guess in guesses if _covers_hint(guess, hint)]
    # Adjacent multiplets are fitted too, so that the one at the hint doesn't take their lines.
    adjacent = [guess for guess in guesses if not _covers_hint(guess, hint)]
    selected = _select_distinct(covering)[:MAX_FIT_COUNT] + _select_distinct(adjacent)[:MAX_ADJACENT_FIT_COUNT]
    # The nearest line may be a singlet, however much better an adjacent multiplet explains the region.
    max_cost = covering[0].cost + SCREENING_MARGIN if covering else math.inf
    singlets = [guess for guess in adjacent if not guess.spin_counts and guess.cost < max_cost]
    nearest = min(singlets, key=lambda guess: abs(guess.parameters[CENTER] - hint.hz), default=None)
    if nearest and all(guess is not nearest for guess in selected):
        selected.append(nearest)
    fits = [_fit_guess(lines, guess) for guess in selected]
    for _ in range(2):  # The line list doesn't show splittings below the line width.
        if not fits or not (related := list(_iterate_related_guesses(_rank_fits(fits, hint)[0][1], patterns, fits))):
            break
        fits += [_fit_guess(lines, guess) for guess in related]
    return _rank_fits(fits, hint)


def refine_pattern(lines: LineList, parent: PatternFit, spin_counts: SpinCounts) -> PatternFit:
    """Return the fit of `spin_counts` to the lines of `parent`, which shows too few splittings to start it."""
    center_hz, width_hz = parent.solution.parameters[:2]
    known_hz = sorted(np.repeat(parent.couplings_hz, parent.spin_counts).tolist(), reverse=True)
    known_hz += [HIDDEN_SPLITTING_WIDTHS * width_hz] * sum(spin_counts)
    firsts = itertools.accumulate(spin_counts[:-1], initial=0)
    couplings_hz = [known_hz[first] * (1 - 0.03 * rank) for rank, first in enumerate(firsts)][: len(spin_counts)]
    return _fit_guess(lines, _Guess(0.0, spin_counts, np.array([center_hz, width_hz, *couplings_hz]), parent.is_member))


def _select_distinct(guesses: list[_Guess]) -> list[_Guess]:
    """Return the sorted `guesses` that are competitive, without those that would converge to the same fit."""
    distinct: dict[object, _Guess] = {}
    for guess in itertools.takewhile(lambda guess: guess.cost < guesses[0].cost + SCREENING_MARGIN, guesses):
        steps = np.rint(guess.parameters[FIRST_COUPLING:] / guess.parameters[WIDTH] / 2).tolist()
        distinct.setdefault((guess.is_member.tobytes(), *sorted(zip(guess.spin_counts, steps, strict=True))), guess)
    return list(distinct.values())


def _covers_hint(guess: _Guess, hint: CenterHint) -> bool:
    half_span_hz = np.dot(guess.spin_counts, guess.parameters[FIRST_COUPLING:]) / 2
    return bool(
        abs(guess.parameters[CENTER] - hint.hz) < half_span_hz + guess.parameters[WIDTH] + 2 * hint.tolerance_hz
    )


def _iterate_guesses(lines: LineList, patterns: Sequence[SpinCounts], hint: CenterHint) -> Iterator[_Guess]:
    """Yield each pattern on each plausible pair of outermost lines, with couplings from the distances between lines."""
    offsets_hz, sizes = lines.offsets_hz, np.abs(lines.areas) + 1e-100
    indices = lines.inner_indices or [int(np.abs(offsets_hz - hint.hz).argmin())]
    if () in patterns:
        for index in sorted(indices, key=lambda index: abs(offsets_hz[index] - hint.hz))[:4]:
            yield from _score_guess(lines, (), offsets_hz[index], np.zeros(0), lines.widths_hz[index], hint)
    pairs = sorted(
        itertools.combinations(indices, 2),
        key=lambda pair: (
            hint.compute_cost(offsets_hz[list(pair)].mean()) + 3 * math.log(sizes[pair[0]] / sizes[pair[1]]) ** 2
        ),
    )
    for low, high in pairs[:MAX_PAIR_COUNT]:
        center_hz, span_hz = (offsets_hz[low] + offsets_hz[high]) / 2, offsets_hz[high] - offsets_hz[low]
        width_hz = float(np.median(lines.widths_hz[low : high + 1]))
        inner_hz = offsets_hz[low + 1 : high]
        distances_hz = np.sort(np.minimum(inner_hz - offsets_hz[low], offsets_hz[high] - inner_hz))
        distances_hz = distances_hz[np.diff(distances_hz, prepend=0) > width_hz / 3][:7]
        orders = {order for counts in patterns if counts for order in itertools.permutations(counts)}
        for counts in sorted(orders):
            # The couplings rise, and the largest takes the rest of the span.
            for smaller_hz in itertools.combinations_with_replacement(distances_hz.tolist(), len(counts) - 1):
                largest_hz = (span_hz - np.dot(smaller_hz, counts[:-1])) / counts[-1]
                if largest_hz > max(smaller_hz, default=width_hz) - width_hz / 2:
                    couplings_hz = np.array([*smaller_hz, largest_hz])
                    yield from _score_guess(lines, counts, center_hz, couplings_hz, width_hz, hint)


def _score_guess(
    lines: LineList, spin_counts: SpinCounts, center_hz: float, couplings_hz: Real, width_hz: float, hint: CenterHint
) -> Iterator[_Guess]:
    """Yield the guess, with a rough cost from the listed lines' areas, unless one of its lines is missing."""
    distances_hz = np.abs(center_hz + list_spin_projections(spin_counts) @ couplings_hz - lines.offsets_hz[:, None])
    nearest = distances_hz.argmin(axis=0)
    deviations = distances_hz.min(axis=0) / (
        np.maximum(lines.widths_hz[nearest], lines.window.bin_hz) + 0.005 * couplings_hz.sum()
    )
    if deviations.max() > 1:
        return
    predicted = np.bincount(nearest, compute_line_weights(spin_counts), len(lines.areas))
    is_member, sizes = predicted > 0, np.abs(lines.areas) + 1e-100
    ratios = np.log(sizes[is_member] / predicted[is_member])
    # Half the difference between mirror lines is roof effect.
    symmetric, roof = (ratios + ratios[::-1]) / 2, (ratios - ratios[::-1]) / 2
    cost = 150 * symmetric.var() + 10 * np.mean(roof**2) + 20 * np.mean(deviations**2) + hint.compute_cost(center_hz)
    weakest = sizes[is_member].sum() * compute_line_weights(spin_counts).min()
    is_inner = np.abs(lines.offsets_hz - center_hz) < np.dot(spin_counts, couplings_hz) / 2
    cost += (OUTER_NEIGHBOR_COST * (1 + is_inner) * _weigh_neighbors(sizes / weakest))[~is_member].sum()
    cost += LARGE_COUPLING_COST * (couplings_hz > LARGE_COUPLING_HZ).sum()
    cost += COUPLING_COST * len(spin_counts)
    # A further line within a line's width is part of its shape.
    is_member |= distances_hz.min(axis=1) < 0.75 * width_hz
    # Equal couplings are a saddle point of the fit.
    couplings_hz = couplings_hz + 0.1 * width_hz * (np.arange(len(spin_counts)) - (len(spin_counts) - 1) / 2)
    yield _Guess(cost, spin_counts, np.array([center_hz, width_hz, *couplings_hz]), is_member)


def _weigh_neighbors(fractions: Real) -> Real:
    """Return the weight of each neighbour's cost. One much smaller than the pattern's lines is an impurity."""
    return np.minimum(fractions / 0.3, 1)


def _iterate_related_guesses(
    parent: PatternFit, patterns: Sequence[SpinCounts], tried: list[PatternFit]
) -> Iterator[_Guess]:
    """Yield `parent` with one more small coupling, with one spin split off a group, or without a hidden coupling."""
    counts, couplings_hz = parent.spin_counts, parent.couplings_hz
    center_hz, width_hz = parent.solution.parameters[:2]
    hidden_hz = HIDDEN_SPLITTING_WIDTHS * width_hz
    options = [((*counts, count), [*couplings_hz, hidden_hz / count**0.5], 0.7 * width_hz) for count in (1, 2)]
    for index, count in enumerate(counts):
        for sign in (1, -1)[: min(count - 1, 2)]:
            split_hz = couplings_hz + (np.arange(len(counts)) == index) * sign * hidden_hz / count
            fewer = tuple(n - (i == index) for i, n in enumerate(counts))
            options.append(((*fewer, 1), [*split_hz, split_hz[index] - sign * hidden_hz], width_hz))
    if parent.hidden_splitting_count:
        kept = np.argsort(couplings_hz)[1:]
        options.append((tuple(counts[index] for index in kept), [*couplings_hz[kept]], width_hz))
    allowed = {tuple(sorted(pattern)) for pattern in patterns}
    for new_counts, new_hz, new_width_hz in options:
        is_tried = any(
            sorted(fit.spin_counts) == sorted(new_counts)
            and (fit.is_member == parent.is_member).all()
            and (
                fit.solution.residual_variance < 1.1 * parent.solution.residual_variance
                or len(new_counts) < len(counts)
            )
            for fit in tried
        )
        if tuple(sorted(new_counts)) in allowed and not is_tried:
            yield _Guess(0.0, new_counts, np.array([center_hz, new_width_hz, *new_hz]), parent.is_member)


def _fit_guess(lines: LineList, guess: _Guess) -> PatternFit:
    counts, parameters = guess.spin_counts, guess.parameters
    # The roof of an unresolved coupling can't be told from a shift of the centre.
    has_roof = parameters[FIRST_COUPLING:] > parameters[WIDTH]
    patterns = np.vstack([compute_line_weights(counts), compute_roof_patterns(counts)[has_roof]])
    neighbors = np.column_stack([lines.offsets_hz, lines.widths_hz])[~guess.is_member]
    model = get_model((counts,), len(neighbors), tuple(map(tuple, patterns.tolist())))
    # The neighbours keep their listed positions and widths, so that none can replace a line of the pattern.
    fixed_indices = frozenset(range(len(parameters), len(parameters) + neighbors.size))
    return PatternFit(
        solve_task(FitTask(lines.window, model, np.append(parameters, neighbors), fixed_indices)), guess.is_member
    )


def _rank_fits(fits: list[PatternFit], hint: CenterHint) -> list[tuple[float, PatternFit]]:
    powers = [compute_power(fit.solution.residual) for fit in fits]
    variance = min((fit.solution.residual_variance for fit in fits), default=0.0) + 1e-300
    ranked = []
    for fit, power in zip(fits, powers, strict=True):
        excess, hidden_count = power - min(powers), fit.hidden_splitting_count
        # With a misfit that the line shape may explain, only splittings that show as dips count as evidence.
        cost = SHAPE_COST + excess / (variance + SHAPE_MISFIT * fit.power) + 100 * hidden_count
        if (
            not fit.solution.has_misfit
            and (fit.couplings_hz > MIN_COUPLING_WIDTHS * fit.solution.parameters[WIDTH]).all()
        ):
            cost = min(cost, excess / variance + UNRESOLVED_COST * hidden_count)
        ranked.append((cost + _compute_prior_cost(fit, hint), fit))
    return _keep_nearest_multiplet(sorted(ranked, key=lambda entry: entry[0]), hint)


def _keep_nearest_multiplet(ranked: list[tuple[float, PatternFit]], hint: CenterHint) -> list[tuple[float, PatternFit]]:
    """Select the one of the separate multiplets in `ranked` that is at `hint`. Return it, then its alternatives."""
    separate: list[tuple[float, PatternFit]] = []
    for cost, fit in ranked:
        if not any((fit.is_member & other.is_member).any() for _, other in separate):
            separate.append((cost, fit))
    if not separate:
        return []
    # An impurity at the hint doesn't outweigh a much larger multiplet beside it.
    best = min(
        separate,
        key=lambda entry: (
            hint.compute_cost(entry[1].solution.parameters[CENTER]) - math.log(entry[1].power + 1e-300) / 2
        ),
    )
    is_taken = np.any([fit.is_member for _, fit in separate[: separate.index(best)]], axis=0)
    alternatives = [
        (cost, fit)
        for cost, fit in ranked
        if fit is not best[1] and (fit.is_member & best[1].is_member).any() and not (fit.is_member & is_taken).any()
    ]
    return [best, *alternatives]


def _compute_prior_cost(fit: PatternFit, hint: CenterHint) -> float:
    neighbor_costs = np.where(fit.is_inner_neighbor, INNER_NEIGHBOR_COST, OUTER_NEIGHBOR_COST)
    return float(
        hint.compute_cost(fit.solution.parameters[CENTER])
        + COUPLING_COST * len(fit.spin_counts)
        + LARGE_COUPLING_COST * (fit.couplings_hz > LARGE_COUPLING_HZ).sum()
        + np.sum((fit.roofs.real / TYPICAL_ROOF) ** 2 + np.minimum((fit.roofs.imag / TYPICAL_QUADRATURE_ROOF) ** 2, 9))
        + neighbor_costs @ _weigh_neighbors(fit.neighbor_fractions)
        + OUTER_NEIGHBOR_COST * fit.foreign_line_count  # Taking such a line explains no more than leaving it.
    )
