"""The annealing Hamiltonian of Eq. 3, Λ·H_i + H_p: the space that holds its evolution, and its energy scales."""

import math
from functools import cached_property

import numpy as np

from labctl.memory.annealing.projector_driver import AvoidedCrossing, ProjectorLevels
from labctl.memory.ground import GroundSpace
from labctl.memory.options import Driver
from labctl.memory.problem import RecallProblem
from labctl.memory.spaces import HammingShellSpace, StateSpace, SymmetricSpace


class AnnealHamiltonian:
    """A `problem` and a `driver`, in the smallest space. Only the properties allocate arrays of the space's size."""

    def __init__(self, problem: RecallProblem, driver: Driver = "transverse") -> None:
        self.problem, self.driver = problem, driver
        needs_groups = problem.is_coupled or driver == "transverse"
        self.space: StateSpace = SymmetricSpace(problem) if needs_groups else HammingShellSpace(problem)

    @cached_property
    def ground(self) -> GroundSpace:
        return GroundSpace.from_space(self.space)

    @cached_property
    def levels(self) -> ProjectorLevels | None:
        """The distinct levels that the projector driver couples, or None for the transverse driver."""
        return ProjectorLevels(self.space) if self.driver == "projector" else None

    def find_narrow_crossing(self, field: float) -> AvoidedCrossing | None:
        """Return the projector driver's narrow avoided crossing, if it has one at a Λ below `field`."""
        crossing = self.levels.find_narrow_crossing() if self.levels else None
        return crossing if crossing and crossing.field < field else None

    @cached_property
    def spread(self) -> float:
        """The size of H_p's perturbation of the driver's ground state: the initial error is (spread / field)²."""
        problem = self.problem
        if self.levels:
            fractions, energies = self.levels.fractions, self.levels.energies
            return math.sqrt(fractions @ (energies - fractions @ energies) ** 2)
        cue_variance = problem.gamma**2 * problem.known_count
        if not problem.is_coupled:
            return math.sqrt(cue_variance + len(problem.patterns) * 2.0**-problem.neuron_count)
        sizes, squares = problem.groups.sizes, problem.couplings**2
        pair_variance = (sizes @ squares @ sizes - sizes @ squares.diagonal()) / 2
        return math.sqrt(cue_variance + pair_variance / 4)  # Flipping a pair costs twice the field.

    @cached_property
    def field_range(self) -> tuple[float, float]:
        """The initial fields at which the initial error is 5% and 0.05%."""
        depth = self.levels.fractions @ self.levels.energies - self.levels.energies[0] if self.levels else 0
        min_field = max(5, 4.5 * self.spread, 3 * depth)  # The projector driver's crossing is at Λ near the depth.
        return min_field, max(2 * min_field, 45 * self.spread)

    @cached_property
    def problem_frequency(self) -> float:
        """The highest frequency of H_p across the driver's transitions: between any levels, or of one flip."""
        problem = self.problem
        if self.levels:
            return 2 + float(np.ptp(self.levels.energies))
        if not problem.is_coupled:
            return 3 * (1 + problem.gamma)
        roots, couplings = np.sqrt(problem.groups.sizes), problem.couplings
        modes = np.linalg.eigvalsh(couplings * np.outer(roots, roots) - np.diag(couplings.diagonal()))
        return 2.3 * (float(np.abs(modes).max()) + problem.gamma)

    @property
    def driver_frequency(self) -> float:
        """The highest frequency of the driver across H_p's transitions, over Λ. A projector flips every neuron."""
        if self.levels:
            return 1
        neuron_count = self.problem.neuron_count
        return max(1, (neuron_count / 12) ** (1 / 8) if self.problem.is_coupled else 0.4 * neuron_count)
