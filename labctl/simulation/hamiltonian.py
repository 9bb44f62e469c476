"""The terms of a spin system's equation of motion, dρ/dt = −i[H, ρ] − R(ρ − ρ_eq).

H = 2π[−Σ fᵢ·Izᵢ + Σ Jᵢₖ·Iᵢ·Iₖ + Σ (x·Ixᵢ + y·Iyᵢ)], where fᵢ is a spin's offset above its carrier and x + iy is the
field of its channel. Between unlike isotopes the coupling is IzIz alone. R relaxes each spin independently.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations

import numpy as np

from labctl.simulation.states import Complex, Real, make_product_operator
from labctl.spin_system import SpinSystem


@dataclass(frozen=True, eq=False)
class Hamiltonian:
    """The operators of H / 2π and the rates of R. Channels are in the order of `SpinSystem.isotopes`."""

    spin_operators: Complex  # Spins × (Ix, Iy, Iz).
    coupling_hz: Real
    channel_spins: Real  # Channels × spins: 1 where the channel drives the spin.
    relaxation_rates: Real  # Spins × (1/T2, 1/T2, 1/T1), per second.
    gammas: Real  # |γ| over that of 1H. A negative γ only mirrors the channel's frame.
    is_polarized: bool  # Whether ρ_eq holds Σ |γᵢ|·Izᵢ beside the identity.

    @property
    def dimension(self) -> int:
        return len(self.coupling_hz)

    @property
    def magnetic_numbers(self) -> Real:
        """The diagonals of Iz, as spins × basis states."""
        return self.spin_operators[:, 2].diagonal(axis1=1, axis2=2).real

    @property
    def drive_operators(self) -> Complex:
        """Each channel's Σ Ix and Σ Iy, as channels × 2 matrices."""
        return np.tensordot(self.channel_spins, self.spin_operators[:, :2], 1)

    @property
    def equilibrium(self) -> Complex:
        return np.diag(1 / self.dimension + self.is_polarized * self.gammas @ self.magnetic_numbers).astype(complex)

    def compute_static_hz(self, offsets_hz: Real) -> Real:
        """Return H / 2π without rf, with each spin `offsets_hz` above its carrier."""
        return self.coupling_hz - np.diag(offsets_hz @ self.magnetic_numbers)

    def compute_z_rotation(self, angles_rad: Real) -> Complex:
        """Return the factor on each element of ρ when spins rotate about z by `angles_rad`, given as ... × spins."""
        phases = np.exp(-1j * (angles_rad @ self.magnetic_numbers))
        return phases[..., :, None] * phases[..., None, :].conj()


@lru_cache(maxsize=32)
def make_hamiltonian(system: SpinSystem, is_polarized: bool = True) -> Hamiltonian:
    """Return the operators and relaxation rates of `system`. Unless `is_polarized`, it relaxes to the identity."""
    operators = make_spin_operators(len(system.spins))
    coupling_hz = np.zeros(operators.shape[2:])
    for first, second in combinations(range(len(system.spins)), 2):
        axes = slice(0 if system.spins[first].isotope == system.spins[second].isotope else 2, 3)
        product = (operators[first, axes] @ operators[second, axes]).sum(axis=0).real
        coupling_hz += system.couplings_hz[first][second] * product
    return Hamiltonian(
        spin_operators=operators,
        coupling_hz=coupling_hz,
        channel_spins=np.array(
            [[spin.isotope == isotope for spin in system.spins] for isotope in system.isotopes], float
        ),
        relaxation_rates=1 / np.array([(spin.t2_s, spin.t2_s, spin.t1_s) for spin in system.spins]),
        gammas=np.abs([spin.isotope.relative_gamma for spin in system.spins]),
        is_polarized=is_polarized,
    )


@cache
def make_spin_operators(spin_count: int) -> Complex:
    """Return Ix, Iy and Iz of each of `spin_count` spins, as spins × 3 matrices."""
    return np.array([
        [make_product_operator(("1" * index + axis).ljust(spin_count, "1")) / 2 for axis in "xyz"]
        for index in range(spin_count)
    ])  # fmt: skip
