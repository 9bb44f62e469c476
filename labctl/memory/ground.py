"""The exact ground state of H_p."""

from dataclasses import dataclass

import numpy as np

from labctl.memory.distribution import StateDistribution
from labctl.memory.ising import Floats, mask_lowest_energies
from labctl.memory.limits import Limits
from labctl.memory.problem import RecallProblem
from labctl.memory.spaces import HammingShellSpace, Indices, StateSpace, SymmetricSpace

BYTES_PER_CLASS = 32
SIZE_ADVICE = "use fewer neurons or patterns, or --model hopfield or holographic"


@dataclass(frozen=True)
class GroundSpace:
    """The classes of lowest energy, and Eq. 11's superposition of stored patterns if it has that energy too."""

    energy: float
    classes: Indices
    superposition: Floats | None

    @classmethod
    def from_space(cls, space: StateSpace) -> GroundSpace:
        """Return the ground space of H_p in `space`."""
        eigenstates = space.problem.eigenstates
        if eigenstates is None:
            classes = np.flatnonzero(mask_lowest_energies(space.energies))
            return cls(float(space.energies[classes[0]]), classes, None)
        energies = np.r_[space.energies, eigenstates.energies[0]]
        energies[space.stored_classes] = np.inf
        is_lowest = mask_lowest_energies(energies)
        return cls(
            float(energies.min()), np.flatnonzero(is_lowest[:-1]), eigenstates.vectors[:, 0] if is_lowest[-1] else None
        )

    @property
    def dimension(self) -> int:
        """The number of basis states of the reduced space that it spans."""
        return len(self.classes) + (self.superposition is not None)


def compute_ground_state(problem: RecallProblem, limits: Limits | None = None) -> StateDistribution:
    """Return the ground state of `problem`, within `limits`. Degenerate states are in equal superposition."""
    limits = limits or Limits()
    space: StateSpace = (
        SymmetricSpace(problem, extremes_only=True) if problem.is_coupled else HammingShellSpace(problem)
    )
    limits.check_memory(
        BYTES_PER_CLASS * space.size, f"the ground state of {problem.neuron_count} neurons", SIZE_ADVICE
    )
    ground = GroundSpace.from_space(space)
    log_state_count = np.logaddexp.reduce(space.compute_log_counts()[ground.classes])
    log_state_probabilities = np.full(space.size, -np.inf)
    if ground.superposition is not None:
        log_state_count = np.logaddexp(log_state_count, 0)
        log_state_probabilities[space.stored_classes] = 2 * np.log(np.abs(ground.superposition)) - log_state_count
    log_state_probabilities[ground.classes] = -log_state_count
    return StateDistribution(space, log_state_probabilities, 0.0)
