"""The problem Hamiltonian of Eq. 4, H_p = H_mem + Γ·H_inp."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from labctl.memory import similarity
from labctl.memory.groups import NeuronGroups
from labctl.memory.ising import Floats, States, compute_cue_energies, compute_ising_energies
from labctl.memory.options import COUPLING_RULES, Rule
from labctl.memory.weights import LEARNING_RULES

DEFAULT_COUPLING_GAMMA = 0.4  # The best mean recall over partial and noisy cues; see docs/memories.md.


@dataclass(frozen=True, eq=False)
class RecallProblem:
    """A memory and a cue. `patterns` are distinct rows of ±1, `cue` has 0 for an unknown neuron, and `gamma` is Γ."""

    patterns: States
    cue: States
    rule: Rule | Literal["custom"]
    gamma: float
    weights: Floats | None = None  # For the rule "custom": symmetric, with a zero diagonal.
    uses_symmetry: bool = True

    @classmethod
    def from_arrays(
        cls, patterns: States, cue: States, rule: Rule = "hebb", gamma: float | None = None
    ) -> RecallProblem:
        """Return the problem for any integer arrays. If `gamma` is None, use the default Γ of `rule`."""
        if gamma is None:
            gamma = get_default_gamma(rule, int(np.count_nonzero(cue)))
        return cls(np.asarray(patterns, np.int8), np.asarray(cue, np.int8), rule, gamma)

    @classmethod
    def from_weights(cls, weights: Floats, patterns: States, cue: States, gamma: float | None = None) -> RecallProblem:
        """Return the problem of Eq. 5 with the symmetric part of the N×N `weights`. `patterns` only label states."""
        symmetric = (weights + weights.T) / 2
        np.fill_diagonal(symmetric, 0)
        problem = cls.from_arrays(patterns, cue, gamma=gamma)
        return cls(problem.patterns, problem.cue, "custom", problem.gamma, symmetric, uses_symmetry=False)

    @property
    def neuron_count(self) -> int:
        return len(self.cue)

    @property
    def known_count(self) -> int:
        return int(np.count_nonzero(self.cue))

    @property
    def is_coupled(self) -> bool:
        """Whether the memory is Eq. 5, rather than a projector."""
        return self.rule in COUPLING_RULES or self.weights is not None

    @property
    def gamma_bound(self) -> float | None:
        """Appendix B's upper bound on Γ for the nearest memory to be the ground state, or None if none applies."""
        if self.rule == "hebb" and len(self.patterns) == 1:
            return 1 - self.known_count / (2 * self.neuron_count)
        return 1 / (2 * self.known_count) if self.rule == "projector" and self.known_count else None

    @cached_property
    def groups(self) -> NeuronGroups:
        find_groups = NeuronGroups.from_patterns if self.uses_symmetry else NeuronGroups.from_single_neurons
        return find_groups(self.patterns, self.cue)

    @cached_property
    def couplings(self) -> Floats:
        """The weights between the groups."""
        if self.weights is not None:
            return self.weights
        return LEARNING_RULES[self.rule](self.groups.columns, self.groups.sizes.astype(float))

    @cached_property
    def cue_shifts(self) -> Floats:
        """The energy Γ·H_inp of each stored pattern."""
        return self.gamma * compute_cue_energies(self.patterns, self.cue)

    @cached_property
    def eigenstates(self) -> similarity.Eigenstates | None:
        """The superpositions of stored patterns that diagonalise Eq. 11, or None for a diagonal memory."""
        return similarity.compute_eigenstates(self.cue_shifts) if self.rule == "similarity" else None

    @cached_property
    def _pattern_indices(self) -> dict[bytes, int]:
        return {pattern.tobytes(): index for index, pattern in enumerate(self.patterns)}

    def find_pattern_index(self, state: States) -> int | None:
        """Return the row of `patterns` that equals `state`, or None."""
        return self._pattern_indices.get(state.astype(np.int8).tobytes())

    def compute_coupling_energies(self, totals: Floats) -> Floats:
        """Return H_p from the groups' `totals`, without the self-couplings that the totals include."""
        self_coupling = self.groups.sizes @ self.couplings.diagonal()
        return compute_ising_energies(totals, self.couplings, self.groups.cue, self.gamma) + self_coupling / 2

    def compute_energies(self, states: States) -> Floats:
        """Return ⟨s|H_p|s⟩ for each row s of `states`."""
        if self.is_coupled:
            return self.compute_coupling_energies(self.groups.compute_totals(states))
        depth = 1 if self.rule == "projector" else 1 / len(self.patterns)
        is_stored = np.array([self.find_pattern_index(state) is not None for state in states])
        return 1 - depth * is_stored + self.gamma * compute_cue_energies(states, self.cue)


def get_default_gamma(rule: Rule, known_count: int) -> float:
    """Return a Γ for `rule` and a cue of `known_count` known neurons, within Appendix B's bounds."""
    if rule == "projector":  # The second-nearest memory and the cue itself then have the same excitation energy.
        return 1 / (2 * known_count + 2)
    if rule == "similarity":  # The maximum that keeps the ground state in the span of any set of patterns.
        return 1 / (2 * max(known_count, 1))
    return DEFAULT_COUPLING_GAMMA
