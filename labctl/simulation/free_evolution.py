"""Delays of any length, and FIDs, from the eigenmodes of the equation of motion without rf.

In the Hamiltonian's eigenbasis, relaxation links few elements of ρ whose frequencies are close. The 4^N elements
therefore fall into small independent groups, and each group is diagonalized alone.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import ceil, isqrt

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from labctl.simulation.hamiltonian import Hamiltonian
from labctl.simulation.states import Complex, Real

SECULAR_TOLERANCE = 2e-6  # A link is neglected if its rate over the difference in angular frequency is below this.
MIN_RATE = 1e-9  # Per second: above the rounding errors of the eigenvectors.
MIN_MODE_WEIGHT = 1e-7  # In a FID, relative to the strongest mode.
ZEEMAN_HZ = 1e6 * np.sqrt([1, 2, 3, 5, 7])  # Stand-ins for the carriers, which keep coherence orders from mixing.


class FreeEvolution:
    """The evolution under `hamiltonian` without rf, with each spin `offsets_hz` above its carrier."""

    def __init__(self, hamiltonian: Hamiltonian, offsets_hz: Real) -> None:
        self._hamiltonian = hamiltonian
        static_hz = hamiltonian.compute_static_hz(offsets_hz)
        carriers_hz = ZEEMAN_HZ[: len(hamiltonian.channel_spins)] @ hamiltonian.channel_spins
        self._basis = basis = np.linalg.eigh(hamiltonian.compute_static_hz(offsets_hz + carriers_hz)).eigenvectors
        energies = 2 * np.pi * (basis.T @ static_hz @ basis).diagonal()
        angular_frequencies = np.subtract.outer(energies, energies)
        jumps = basis.T @ _make_jump_operators(hamiltonian) @ basis
        diagonal = -1j * angular_frequencies.ravel() - (jumps**2).sum() / len(basis)
        self._rates = np.empty(diagonal.size, complex)
        groups, modes, inverses = [], [], []
        for indices in _group_elements(jumps, angular_frequencies):
            rows, columns = np.divmod(indices[:, :, None], len(basis))
            links = sum(jump[rows, rows.mT] * jump[columns, columns.mT] for jump in jumps)
            self._rates[indices], vectors = np.linalg.eig(links + diagonal[indices, None] * np.eye(indices.shape[1]))
            groups.append(indices)
            modes.append(vectors)
            inverses.append(np.linalg.inv(vectors))
        self._from_modes, self._to_modes = _assemble_blocks(groups, modes), _assemble_blocks(groups, inverses)

    def evolve_states(self, states: Complex, duration_s: float) -> Complex:
        """Return `states`, whose last two axes are density matrices, after `duration_s`."""
        equilibrium = np.trace(states, axis1=-2, axis2=-1)[..., None, None] * self._hamiltonian.equilibrium
        amplitudes = self._decompose_states(states - equilibrium) * np.exp(self._rates * duration_s)[:, None]
        return equilibrium + self._basis @ (self._from_modes @ amplitudes).T.reshape(states.shape) @ self._basis.T

    def compute_signal(
        self, states: Complex, channel_index: int, shifts_hz: Real, start_s: float, dwell_s: float, point_count: int
    ) -> Complex:
        """Return ⟨Σ (σx + iσy)⟩ of one channel's spins, summed over `states`, at `start_s` + n·`dwell_s`.

        In each of `states`, these spins have an additional offset from `shifts_hz`.
        """
        x, y = self._hamiltonian.drive_operators[channel_index]
        weights = (self._basis.T @ (2 * (x + 1j * y)) @ self._basis).T.ravel() @ self._from_modes
        is_visible = np.abs(weights) > MIN_MODE_WEIGHT * np.abs(weights).max()
        amplitudes = (weights[:, None] * self._decompose_states(states))[is_visible].ravel()
        rates = np.subtract.outer(self._rates[is_visible], 2j * np.pi * shifts_hz).ravel()
        # With times on a square grid, one matrix product replaces nearly all the exponentials.
        width = isqrt(point_count) + 1
        coarse = np.exp(np.outer(start_s + np.arange(ceil(point_count / width)) * width * dwell_s, rates))
        fine = np.exp(np.outer(rates, np.arange(width) * dwell_s))
        return ((coarse * amplitudes) @ fine).ravel()[:point_count]

    def _decompose_states(self, states: Complex) -> Complex:
        """Return the amplitudes as modes × states."""
        return self._to_modes @ (self._basis.T @ states @ self._basis).reshape(-1, self._rates.size).T


@lru_cache(maxsize=16)
def make_free_evolution(hamiltonian: Hamiltonian, offsets_hz: tuple[float, ...]) -> FreeEvolution:
    """Return the `FreeEvolution` for `hamiltonian` and `offsets_hz`, from a cache."""
    return FreeEvolution(hamiltonian, np.array(offsets_hz))


def _make_jump_operators(hamiltonian: Hamiltonian) -> Real:
    """Return the Lindblad operators I₊, I₋ and Iz of each spin, scaled to its relaxation rates."""
    x, y, z = hamiltonian.spin_operators.swapaxes(0, 1)
    transverse, _, longitudinal = hamiltonian.relaxation_rates.T[:, :, None, None]
    raising = (x + 1j * y).real * np.sqrt(longitudinal / 2)
    return np.concatenate([raising, raising.mT, z.real * np.sqrt(np.maximum(2 * transverse - longitudinal, 0))])


def _group_elements(jumps: Real, angular_frequencies: Real) -> Iterator[NDArray[np.intp]]:
    """Yield the flat indices of the linked elements of ρ, as groups × elements, for each size of group."""
    dimension, links = len(angular_frequencies), []
    for row, row_frequencies in enumerate(angular_frequencies):
        rates = np.tensordot(jumps[:, row], jumps, (0, 0)).swapaxes(0, 1)
        gaps = np.abs(np.subtract.outer(row_frequencies, angular_frequencies))
        links.append(sparse.csr_array((np.abs(rates) > MIN_RATE + SECULAR_TOLERANCE * gaps).reshape(dimension, -1)))
    _, labels = connected_components(sparse.vstack(links), directed=False)
    indices = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)[labels[indices]]
    return (indices[sizes == size].reshape(-1, size) for size in np.unique(sizes))


def _assemble_blocks(groups: list[NDArray[np.intp]], blocks: list[Complex]) -> sparse.csr_array:
    rows = np.concatenate([np.repeat(indices, indices.shape[1], axis=1).ravel() for indices in groups])
    columns = np.concatenate([np.tile(indices, indices.shape[1]).ravel() for indices in groups])
    return sparse.csr_array((np.concatenate([block.ravel() for block in blocks]), (rows, columns)))
