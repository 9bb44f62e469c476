"""The projector driver, 1 − |un⟩⟨un|, which distinguishes states only by their energy.

So H is diag(E) − Λ·|u⟩⟨u| + Λ on the distinct levels E of H_p, where u² is the fraction of the empty memory in each. A
fraction can be 2^−N and underflow, so it is stored as a logarithm, and an amplitude relative to its initial value.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from labctl.memory.annealing.schedule import Stages
from labctl.memory.ising import ENERGY_DECIMALS, Floats
from labctl.memory.spaces import StateSpace

type Gains = NDArray[np.complex128]


@dataclass(frozen=True)
class AvoidedCrossing:
    """The avoided crossing of the empty memory with the ground state, in a closed form for a narrow gap."""

    field: float
    log_gap: float
    slope: float  # Of the two levels' difference, against Λ.

    def estimate_log_linear_time(self, field: float, error: float) -> float:
        """Return ln of the time in which a linear ramp from `field` loses only `error`, by Landau–Zener."""
        return math.log(-2 * math.log(error) * field * self.slope / math.pi) - 2 * self.log_gap

    def estimate_log_optimal_time(self, error: float) -> float:
        """Return ln of the time T in which the optimal schedule loses only `error` = 1/cosh²(gap·T/2)."""
        return math.log(2 * math.acosh(error**-0.5)) - self.log_gap


class ProjectorLevels:
    """The distinct energies of H_p that the empty memory overlaps, ascending."""

    def __init__(self, space: StateSpace) -> None:
        self.space = space
        energies, log_counts = space.energies, space.compute_log_counts()
        self._eigenstates = space.problem.eigenstates
        if self._eigenstates:  # Eq. 11's eigenstates replace the stored patterns.
            log_counts[space.stored_classes] = -np.inf
            energies = np.r_[energies, self._eigenstates.energies]
            log_counts = np.r_[log_counts, 2 * np.log(np.abs(self._eigenstates.vectors.sum(axis=0)))]
        is_present = np.isfinite(log_counts)
        _, first, level_indices = np.unique(
            energies[is_present].round(ENERGY_DECIMALS), return_index=True, return_inverse=True
        )
        self.energies: Floats = energies[is_present][first]
        self.log_fractions = np.full(len(first), -np.inf)
        np.logaddexp.at(
            self.log_fractions, level_indices, log_counts[is_present] - space.problem.neuron_count * math.log(2)
        )
        self._level_indices = np.zeros(len(energies), int)
        self._level_indices[is_present] = level_indices

    @cached_property
    def fractions(self) -> Floats:
        return np.exp(self.log_fractions)

    def evolve_state(self, segments: Iterable[Stages]) -> Gains:
        """Return each class's amplitude after `segments`, in units of its initial value 2^(−N/2)."""
        gains, fractions = np.ones(len(self.energies), complex), self.fractions.astype(complex)
        for durations, angles in segments:
            phases = {duration: np.exp(-1j * duration * self.energies) for duration in set(durations.tolist())}
            for duration, coefficient in zip(durations.tolist(), np.expm1(1j * angles).tolist(), strict=True):
                gains *= phases[duration]
                gains += coefficient * fractions.dot(gains)
        gains, size = gains[self._level_indices], len(self.space.energies)
        if self._eigenstates:
            gains[self.space.stored_classes] = self._eigenstates.vectors @ (
                gains[size:] * self._eigenstates.vectors.sum(axis=0)
            )
        return gains[:size]

    def compute_lowest_energies(self, field: float, level_count: int) -> Floats:
        """Return the `level_count` lowest energies at Λ = `field`, by bisection of Λ·Σ u²/(E − x) = 1."""
        high = self.energies[:level_count]
        low = np.r_[high[0] - field, high[:-1]]
        with np.errstate(divide="ignore", invalid="ignore"):
            for _ in range(60):
                middle = (low + high) / 2
                is_below = field * (1 / (self.energies - middle[:, None]) @ self.fractions) < 1
                low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return high + field

    def find_narrow_crossing(self) -> AvoidedCrossing | None:
        """Return the crossing if its gap is so small that only two levels take part, else None."""
        if len(self.energies) < 2:
            return None
        excitations = self.energies[1:] - self.energies[0]
        first, second = (self.fractions[1:] @ excitations**-power for power in (1, 2))
        log_gap = math.log(2) + (self.log_fractions[0] - math.log(second)) / 2
        is_narrow = log_gap < math.log(excitations[0] / 4)
        return AvoidedCrossing(float(1 / first), float(log_gap), float(first**2 / second)) if is_narrow else None
