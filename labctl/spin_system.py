"""Isotopes, spins, and the coupled spins of one molecule with their transitions.

Neuron −1 is |0⟩, σz = +1: the state that thermal equilibrium favours, also where γ is negative.
Basis states are in binary order, with the first spin as the highest bit.
"""

from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import NDArray

MAX_SPIN_COUNT = 7  # The simulator's density matrix has 4^N entries.


@dataclass(frozen=True)
class Isotope:
    """A spin-½ nucleus. `relative_gamma` is its signed gyromagnetic ratio over that of 1H."""

    name: str
    relative_gamma: float

    def compute_frequency_mhz(self, proton_mhz: float) -> float:
        """Return the frequency of 0 ppm in a magnet where that of 1H is `proton_mhz`.

        >>> round(ISOTOPES["13C"].compute_frequency_mhz(200.13), 4)
        50.3227
        """
        return abs(self.relative_gamma) * proton_mhz


# The magnitudes are IUPAC's frequency ratios Ξ, which also fix each isotope's 0 ppm.
ISOTOPES = {
    isotope.name: isotope
    for isotope in (
        Isotope("1H", 1.0),
        Isotope("13C", 0.25145020),
        Isotope("15N", -0.10136767),
        Isotope("19F", 0.94094011),
        Isotope("31P", 0.40480742),
    )
}


@dataclass(frozen=True)
class Spin:
    """One nucleus of the molecule. An infinite relaxation time means no relaxation."""

    label: str
    isotope: Isotope
    ppm: float | None = None
    t1_s: float = inf
    t2_s: float = inf


@dataclass(frozen=True, eq=False)
class Transitions:
    """One spin's lines under weak coupling, in binary order of the other spins' states."""

    couplings_hz: tuple[float, ...]  # To the other spins, in their order.
    offsets_hz: NDArray[np.float64]  # From the spin's shift, rising with ppm.
    population_matrix: NDArray[np.float64]  # Lines × basis states: the population at −1 less that at +1.


@dataclass(frozen=True)
class SpinSystem:
    """Spins in the neurons' order. `couplings_hz` is the symmetric matrix of signed J, with a zero diagonal."""

    spins: tuple[Spin, ...]
    couplings_hz: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        if len(self.spins) > MAX_SPIN_COUNT:
            raise ValueError(
                f"{len(self.spins)} spins exceed the maximum of {MAX_SPIN_COUNT}, since the memory and time of a "
                "simulation grow at least fourfold with each spin"
            )

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(spin.label for spin in self.spins)

    @property
    def isotopes(self) -> tuple[Isotope, ...]:
        """The distinct isotopes, in the order of their first spins. Each needs one channel."""
        return tuple(dict.fromkeys(spin.isotope for spin in self.spins))

    @property
    def polarizations(self) -> dict[str, float]:
        """By label, each spin's thermal polarization over that of 1H, which is also the ratio of their frequencies."""
        return {spin.label: abs(spin.isotope.relative_gamma) for spin in self.spins}

    def get_spin(self, label: str) -> Spin:
        return self.spins[self.labels.index(label)]

    def get_spins(self, isotope_name: str) -> tuple[Spin, ...]:
        """Return the spins that share the channel of `isotope_name`."""
        return tuple(spin for spin in self.spins if spin.isotope.name == isotope_name)

    def compute_transitions(self, label: str) -> Transitions:
        """Return the lines of the spin `label`. For a positive J, the coupled spin is at +1 in the line at higher ppm.

        >>> pair = SpinSystem((Spin("H", ISOTOPES["1H"]), Spin("C", ISOTOPES["13C"])), ((0, 200), (200, 0)))
        >>> pair.compute_transitions("H").offsets_hz.tolist()
        [-100.0, 100.0]
        >>> pair.compute_transitions("H").population_matrix.tolist()
        [[1.0, 0.0, -1.0, 0.0], [0.0, 1.0, 0.0, -1.0]]
        """
        index, neurons = self.labels.index(label), list_basis_states(len(self.spins))
        identity = np.eye(len(neurons))
        is_lower_state = neurons[:, index] < 0
        couplings_hz = self.couplings_hz[index]
        return Transitions(
            couplings_hz=couplings_hz[:index] + couplings_hz[index + 1 :],
            offsets_hz=neurons[is_lower_state] @ np.array(couplings_hz) / 2,
            population_matrix=identity[is_lower_state] - identity[~is_lower_state],
        )


def list_basis_states(spin_count: int) -> NDArray[np.int64]:
    """Return the neurons' values, −1 or +1, as basis states × spins."""
    return 2 * (np.arange(2**spin_count)[:, None] >> np.arange(spin_count)[::-1] & 1) - 1
