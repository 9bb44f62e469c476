"""The decision rule: patterns are the states that stand clearly above the rest, and are comparable among themselves.

Sort the populations. The first k states are comparable if their spread is less than the gap below them. The most likely
patterns are the largest such set that holds at most half of the states.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.classify.multiplet import RealArray
from analysis.classify.populations import PopulationEstimate

type Pattern = tuple[int, ...]

MIN_GAP = 0.05  # Imperfect pulses alone leave lines of a few percent.
# In systematic errors. An error splits two equal populations far more easily than it makes two unequal ones equal.
SEPARATION_ALLOWANCE, EQUALITY_ALLOWANCE = 1.0, 0.55
GAP_ALLOWANCE = 0.7
MAX_DEPLETION_RATIO = 0.75  # A few states as far below the rest as the patterns are above is a reversed sign's mark.


@dataclass(frozen=True, eq=False)
class Margin:
    """One inequality that the patterns must satisfy, weights · populations > offset, and how well they do."""

    weights: RealArray
    value: float
    noise_error: float
    allowance: float  # For systematic errors.
    alternative_count: int  # How many of the most populated states are patterns if the inequality fails.

    def compute_required(self, sigmas: float) -> float:
        """Return the value above which the inequality holds beyond doubt."""
        return hypot(sigmas * self.noise_error, self.allowance)

    def is_met(self, sigmas: float) -> bool:
        return self.value > self.compute_required(sigmas)

    @property
    def may_be_met(self) -> bool:
        """Whether it may be only noise that keeps the value below its allowance."""
        return self.value + 2 * self.noise_error > self.allowance


def rank_states(populations: RealArray) -> NDArray[np.intp]:
    return np.argsort(-populations, kind="stable")


def find_likely_states(populations: RealArray) -> NDArray[np.intp]:
    """Return the indices of the most likely patterns.

    >>> find_likely_states(np.array([0.16, 0.64, 0.16, 0.04])), find_likely_states(np.array([0.1, 0.39, 0.41, 0.1]))
    (array([1]), array([2, 1]))
    """
    order = rank_states(populations)
    ranked = populations[order]
    counts = range(1, len(order) // 2 + 1)
    return order[: max(k for k in counts if ranked[k - 1] - ranked[k] >= ranked[0] - ranked[k - 1])]


def compute_margins(estimate: PopulationEstimate, states: NDArray[np.intp]) -> list[Margin]:
    """Return the inequalities that make `states` the patterns of `estimate`."""
    return [
        Margin(weights, float(weights @ estimate.populations) - offset, noise, factor * systematic, alternative_count)
        for weights, offset, factor, alternative_count in _list_inequalities(estimate.populations, states)
        for noise, systematic in [estimate.compute_errors(weights)]
    ]


def select_patterns(populations: ArrayLike, margin: float = 0.0) -> tuple[Pattern, ...]:
    """Return the patterns of exactly known `populations`, or none unless each inequality holds by `margin`.

    >>> select_patterns([0.1, 0.4, 0.4, 0.1]), select_patterns([0.1, 0.5, 0.3, 0.1], margin=0.05)
    (((-1, 1), (1, -1)), ())
    """
    values = np.asarray(populations, float)
    states = find_likely_states(values)
    is_clear = all(weights @ values - offset > margin for weights, offset, *_ in _list_inequalities(values, states))
    return convert_to_patterns(states, len(values)) if is_clear else ()


def convert_to_patterns(states: Sequence[int] | NDArray[np.intp], state_count: int) -> tuple[Pattern, ...]:
    """Return the neurons of the basis states with these indices. The first neuron is the highest bit."""
    bits = range(state_count.bit_length() - 2, -1, -1)
    return tuple(tuple(2 * (int(state) >> bit & 1) - 1 for bit in bits) for state in sorted(states))


def format_patterns(patterns: Sequence[Sequence[int]], separator: str = " + ") -> str:
    """Return patterns as a sum.

    >>> format_patterns([(-1, 1), (1, -1)])
    '(-1,+1) + (+1,-1)'
    """
    return separator.join(f"({','.join(f'{neuron:+d}' for neuron in pattern)})" for pattern in patterns)


def _list_inequalities(populations: RealArray, states: NDArray[np.intp]) -> list[tuple[RealArray, float, float, int]]:
    """Return the weights, the offset, the allowance and the size of the alternative set of each inequality."""
    ranking = rank_states(populations)
    is_pattern = np.isin(ranking, states)
    ranked = np.eye(len(populations))[np.concatenate([ranking[is_pattern], ranking[~is_pattern]])]
    count, half = len(states), len(populations) // 2

    def get_gap(k: int) -> RealArray:
        return ranked[k - 1] - ranked[k]

    def get_spread(k: int) -> RealArray:
        return ranked[0] - ranked[k - 1]

    inequalities = [(get_gap(count), MIN_GAP, GAP_ALLOWANCE, 0)]
    if count > 1:
        inequalities.append((get_gap(count) - get_spread(count), 0.0, EQUALITY_ALLOWANCE, count - 1))
    inequalities += [(get_spread(k) - get_gap(k), 0.0, SEPARATION_ALLOWANCE, k) for k in range(count + 1, half + 1)]
    majorities = range(half + 1, len(populations))
    return inequalities + [(MAX_DEPLETION_RATIO * get_spread(k) - get_gap(k), 0.0, 0.0, k) for k in majorities]
