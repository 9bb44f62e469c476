"""Reduced bases for the 2^N states. A space partitions them into classes, whose members have equal amplitudes."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from labctl.memory.collective_spin import GroupSizes, compute_log_binomials
from labctl.memory.ising import Floats, States, compute_cue_energies
from labctl.memory.problem import RecallProblem

type Indices = NDArray[np.intp]


class SymmetricSpace:
    """Each group of n exchangeable neurons is one axis, whose index 0 to n counts its aligned neurons at +1.

    With `extremes_only`, a group with a positive internal coupling has only the indices 0 and n: its energy is concave
    along its axis, so no ground state lies between. Nothing large is allocated until `energies` is read, so `size` can
    be checked first.
    """

    def __init__(self, problem: RecallProblem, extremes_only: bool = False) -> None:
        self.problem = problem
        sizes = problem.groups.sizes
        is_rigid = problem.couplings.diagonal() > 1e-9 if extremes_only else np.zeros(len(sizes), bool)
        self._strides = np.where(is_rigid, sizes, 1)
        lengths = (sizes // self._strides + 1).tolist()
        halves: tuple[list[int], list[int]] = [], []  # Two sets of axes with about equally many states.
        imbalance = 0.0
        for group in np.argsort(-sizes, kind="stable").tolist():
            halves[imbalance > 0].append(group)
            imbalance += math.log(lengths[group]) * (-1 if imbalance > 0 else 1)
        self._halves, self._axes = halves, halves[0] + halves[1]
        self._lengths = [lengths[group] for group in self._axes]
        self.size = math.prod(self._lengths)
        self.sizes: GroupSizes = tuple(sizes[self._axes].tolist())
        self.halves = self.sizes[: len(halves[0])], self.sizes[len(halves[0]) :]

    @cached_property
    def energies(self) -> Floats:
        """The diagonal of H_p, without the projector of Eq. 11. Only the coupling of the halves needs every class."""
        problem, cue = self.problem, self.problem.groups.cue
        rows, columns = map(self._list_totals, self._halves)
        if problem.is_coupled:
            energies = rows @ -problem.couplings @ columns.T
            energies += problem.compute_coupling_energies(rows)[:, None] - problem.compute_coupling_energies(0 * cue)
            energies += problem.compute_coupling_energies(columns)
            return energies.ravel()
        first, second = (problem.gamma * compute_cue_energies(totals, cue) for totals in (rows, columns))
        energies = np.add.outer(1 + first, second).ravel()
        energies[self.stored_classes] -= problem.rule == "projector"
        return energies

    @cached_property
    def stored_classes(self) -> Indices:
        """The class of each stored pattern, of which it is the only member."""
        return self.classify_states(self.problem.patterns)

    def classify_states(self, states: States) -> Indices:
        """Return the class of each row of `states`, or −1 where `extremes_only` excludes it."""
        up_counts = (self.problem.groups.compute_totals(states).astype(int) + self.problem.groups.sizes) // 2
        classes = np.ravel_multi_index(tuple((up_counts // self._strides).T[self._axes]), self._lengths)
        return np.where(np.any(up_counts % self._strides, axis=1), -1, classes)

    def compute_log_counts(self) -> Floats:
        """Return the natural logarithm of the number of states in each class."""
        sizes = self.problem.groups.sizes
        factors = [[compute_log_binomials(sizes[g])[:: self._strides[g]] for g in half] for half in self._halves]
        return np.add.outer(*(reduce(np.add.outer, half, np.zeros(1)).ravel() for half in factors)).ravel()

    def iterate_members(self, index: int) -> Iterator[States]:
        """Yield the states of class `index`."""
        groups, up_counts = self.problem.groups, self._get_up_counts(index)
        base = np.where((up_counts == groups.sizes)[groups.group_indices], groups.signs, -groups.signs)
        split = np.flatnonzero(up_counts % groups.sizes).tolist()
        return _iterate_flips(base, [(np.flatnonzero(groups.group_indices == g).tolist(), up_counts[g]) for g in split])

    def sample_members(self, index: int, count: int, rng: np.random.Generator) -> States:
        """Return `count` states drawn uniformly from class `index`."""
        groups = self.problem.groups
        states = np.tile(next(self.iterate_members(index)) * groups.signs, (count, 1))
        for group in np.flatnonzero(self._get_up_counts(index) % groups.sizes):
            states[:, groups.group_indices == group] = rng.permuted(states[:, groups.group_indices == group], axis=1)
        return states * groups.signs

    def _get_up_counts(self, index: int) -> Indices:
        up_counts = np.empty(len(self._axes), np.intp)
        up_counts[self._axes] = np.unravel_index(index, self._lengths)
        return up_counts * self._strides

    def _list_totals(self, half: list[int]) -> Floats:
        """Return every group's total, for each state of one half; the other half's are zero."""
        sizes = self.problem.groups.sizes
        axes = [np.arange(-sizes[g], sizes[g] + 1, 2 * self._strides[g]) for g in half]
        totals = np.zeros((math.prod(map(len, axes)), len(sizes)))
        for group, grid in zip(half, np.meshgrid(*axes, indexing="ij"), strict=True):
            totals[:, group] = grid.ravel()
        return totals


class HammingShellSpace:
    """For a projector memory: a class for each stored pattern, then one for each Hamming distance from the cue."""

    def __init__(self, problem: RecallProblem) -> None:
        self.problem = problem
        self.stored_classes = np.arange(len(problem.patterns))
        self._known, self._unknown = np.flatnonzero(problem.cue), np.flatnonzero(problem.cue == 0)
        n, stored_counts = problem.known_count, Counter(self._compute_distances(problem.patterns).tolist())
        log_counts = compute_log_binomials(n) + len(self._unknown) * math.log(2)
        for distance, count in stored_counts.items():
            remaining_count = math.comb(n, distance) * 2 ** len(self._unknown) - count
            log_counts[distance] = math.log(remaining_count) if remaining_count else -np.inf
        self._shells = np.flatnonzero(np.isfinite(log_counts))
        self._log_counts = np.r_[np.zeros(len(self.stored_classes)), log_counts[self._shells]]
        depth = problem.rule == "projector"
        self.energies: Floats = 1 + np.r_[problem.cue_shifts - depth, problem.gamma * (2 * self._shells - n)]
        self.size = len(self.energies)

    def classify_states(self, states: States) -> Indices:
        """Return the class of each row of `states`."""
        shells = len(self.stored_classes) + np.searchsorted(self._shells, self._compute_distances(states))
        stored = map(self.problem.find_pattern_index, states)
        return np.array([shell if index is None else index for shell, index in zip(shells, stored, strict=True)])

    def compute_log_counts(self) -> Floats:
        """Return the natural logarithm of the number of states in each class."""
        return self._log_counts.copy()

    def iterate_members(self, index: int) -> Iterator[States]:
        """Yield the states of class `index`."""
        if index < len(self.stored_classes):
            return iter([self.problem.patterns[index]])
        base = np.where(self.problem.cue, self.problem.cue, np.int8(-1))
        mismatches = self._known.tolist(), self._shells[index - len(self.stored_classes)]
        choices = ([mismatches, (self._unknown.tolist(), up_counts)] for up_counts in range(len(self._unknown) + 1))
        states = (state for choice in choices for state in _iterate_flips(base, choice))
        return (state for state in states if self.problem.find_pattern_index(state) is None)

    def sample_members(self, index: int, count: int, rng: np.random.Generator) -> States:
        """Return `count` states drawn uniformly from class `index`."""
        if index < len(self.stored_classes):
            return np.tile(self.problem.patterns[index], (count, 1))
        agreement = np.where(np.arange(len(self._known)) < self._shells[index - len(self.stored_classes)], -1, 1)
        samples: list[States] = []
        while len(samples) < count:  # Rejection sampling: discard the stored patterns.
            states = rng.choice(np.array([-1, 1], np.int8), (count, self.problem.neuron_count))
            states[:, self._known] = rng.permuted(np.tile(agreement, (count, 1)), axis=1)
            states[:, self._known] *= self.problem.cue[self._known]
            samples += [state for state in states if self.problem.find_pattern_index(state) is None]
        return np.array(samples[:count])

    def _compute_distances(self, states: States) -> Indices:
        return (compute_cue_energies(states, self.problem.cue).astype(int) + self.problem.known_count) // 2


StateSpace = SymmetricSpace | HammingShellSpace


def _iterate_flips(state: States, choices: list[tuple[list[int], int]]) -> Iterator[States]:
    """Yield the state with every choice of k of the neurons flipped, for each (neurons, k). There may be 2^1000."""
    if not choices:
        yield state
        return
    for chosen in itertools.combinations(*choices[0]):
        changed = state.copy()
        changed[list(chosen)] *= -1
        yield from _iterate_flips(changed, choices[1:])
