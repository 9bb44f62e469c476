"""Density matrices under rf and relaxation.

The coherent evolution is exact. Relaxation is slow, so it acts only between blocks of intervals (Strang splitting).
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labctl.simulation.hamiltonian import Hamiltonian
from labctl.simulation.relaxation import Relaxation, make_relaxation
from labctl.simulation.states import Complex, Real, make_matrix_units
from labctl.simulation.unitaries import CHUNK_ELEMENT_COUNT, multiply_factors, multiply_intervals

DEFAULT_TOLERANCE = 2e-5
MAX_BLOCK_LENGTH = 256  # Intervals.
MAX_BLOCK_RAD = 2.8  # Of a spin's rotation. At π the samples of its relaxation would be aliased.
MAX_ADDED_INTERVAL_COUNT = 100_000


@dataclass(frozen=True, eq=False)
class PulseEvolution:
    """A pulse as a unitary for each block and isochromat, with relaxation before, between and after the blocks."""

    unitaries: Complex
    relaxations: list[Relaxation]

    def __call__(self, states: Complex) -> Complex:
        """Return `states`, given as isochromats × any number of density matrices, after the pulse."""
        traces = np.trace(states, axis1=2, axis2=3)[..., None, None]
        states = self.relaxations[0](states, traces)
        unitaries = self.unitaries[:, :, None]
        for unitary, adjoint, relax in zip(unitaries, unitaries.conj().mT, self.relaxations[1:], strict=True):
            states = relax(unitary @ states @ adjoint, traces)
        return states

    def compute_matrices(self) -> Complex:
        """Return, for each isochromat, the matrix that multiplies a flattened density matrix from the right."""
        block_count, isochromat_count, dimension, _ = self.unitaries.shape
        units, size = make_matrix_units(dimension), dimension**2
        traces = np.trace(units, axis1=1, axis2=2)[:, None, None]
        tables = {relax: relax(units, traces).reshape(size, size).T for relax in set(self.relaxations)}
        product = tables[self.relaxations[0]]
        chunk_length = max(1, CHUNK_ELEMENT_COUNT // (isochromat_count * size**2))
        for start in range(0, block_count, chunk_length):
            unitaries = self.unitaries[start : start + chunk_length].swapaxes(0, 1)
            rotations = unitaries[..., :, None, :, None] * unitaries.conj()[..., None, :, None, :]
            decays = np.array([tables[relax] for relax in self.relaxations[1 + start : 1 + start + chunk_length]])
            product = multiply_factors(decays @ rotations.reshape(isochromat_count, -1, size, size)) @ product
        return np.ascontiguousarray(product.mT)


def make_pulse_evolution(
    hamiltonian: Hamiltonian,
    durations_s: ArrayLike,
    fields_hz: ArrayLike,
    offsets_hz: ArrayLike,
    tolerance: float = DEFAULT_TOLERANCE,
) -> PulseEvolution:
    """Return the evolution through consecutive intervals of constant rf, which last `durations_s`.

    `fields_hz` is isochromats × intervals × channels, and `offsets_hz` broadcasts to isochromats × intervals × spins.
    `tolerance` bounds, roughly, the error in an element of a true density matrix.
    """
    fields = np.asarray(fields_hz, complex)
    isochromat_count, dimension = len(fields), hamiltonian.dimension
    offsets = np.broadcast_to(np.asarray(offsets_hz, float), (*fields.shape[:2], len(hamiltonian.spin_operators)))
    durations = np.broadcast_to(np.asarray(durations_s, float), fields.shape[1])
    indices, lengths_s = _divide_into_blocks(hamiltonian, durations, fields, offsets, tolerance)
    unitaries = multiply_intervals(
        hamiltonian,
        np.tile(lengths_s, (isochromat_count, 1)),
        fields.take(indices, axis=1).reshape(-1, indices.shape[1], fields.shape[2]),
        offsets.take(indices, axis=1).reshape(-1, indices.shape[1], offsets.shape[2]),
        min(1e-8, tolerance / 10 / indices.size),
    )
    relaxation_s, kinds = np.unique(np.convolve(lengths_s.sum(axis=1), [0.5, 0.5]).round(11), return_inverse=True)
    relaxations = [make_relaxation(hamiltonian, duration_s) for duration_s in relaxation_s.tolist()]
    unitaries = unitaries.reshape(isochromat_count, -1, dimension, dimension).swapaxes(0, 1)
    return PulseEvolution(unitaries, [relaxations[kind] for kind in kinds.tolist()])


def _divide_into_blocks(
    hamiltonian: Hamiltonian, durations_s: Real, fields_hz: Complex, offsets_hz: Real, tolerance: float
) -> tuple[NDArray[np.intp], Real]:
    """Split long intervals. Return the parts' indices and lengths as blocks × parts; the last is padded with zeros."""
    rate, coupling_hz = hamiltonian.relaxation_rates.max(), np.abs(hamiltonian.coupling_hz).sum(axis=1).max()
    nutations = 2 * np.pi * (np.abs(fields_hz).max(axis=0).max(axis=1) + coupling_hz)
    # Relaxation is integrated by the trapezoidal rule, with an error of rate·nutation·h² / 12 for blocks of length h.
    blocks_per_s = np.sqrt(rate * nutations / (12 * tolerance))
    if rate * durations_s.sum() > tolerance:
        rotations = np.hypot(nutations, 2 * np.pi * np.abs(offsets_hz).max(axis=0).max(axis=1))
        blocks_per_s = np.maximum(blocks_per_s, rotations / MAX_BLOCK_RAD)
    block_fractions = durations_s * blocks_per_s
    block_fractions *= MAX_ADDED_INTERVAL_COUNT / max(block_fractions.sum(), MAX_ADDED_INTERVAL_COUNT)
    part_counts = np.ceil(block_fractions).astype(np.intp).clip(1)
    max_length = int(1 / max((block_fractions / part_counts).max(), 1 / MAX_BLOCK_LENGTH))
    indices = np.repeat(np.arange(len(durations_s)), part_counts)
    block_count = ceil(len(indices) / max_length)
    positions = np.arange(block_count * ceil(len(indices) / block_count)).reshape(block_count, -1)
    padded = indices[np.minimum(positions, len(indices) - 1)]
    return padded, (durations_s / part_counts)[padded] * (positions < len(indices))
