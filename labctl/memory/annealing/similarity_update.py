"""The off-diagonal part of Eq. 11 for `compiled_backend.py`, applied between two passes of the kernel.

The kernel applies the diagonal D of H_p. The rest of exp(−i·t·H_p) is a low-rank update of the stored patterns'
amplitudes. Between passes the row spins still lack their rotation R, so a pattern's amplitude is one row of R times
one column of the state, and its update is that row added to the column. A stage so costs p·√size operations.
"""

import numpy as np
from numpy.typing import NDArray

from labctl.compiling import compile_kernel
from labctl.memory.annealing.kernel import BLOCK, Singles
from labctl.memory.annealing.simd import LANES
from labctl.memory.collective_spin import count_states
from labctl.memory.similarity import Eigenstates
from labctl.memory.spaces import Indices, SymmetricSpace

BLOCK_FLOATS = BLOCK * LANES


class SimilarityUpdate:
    """The update for `space`, whose larger spins have their rotations in the order of `spin_sizes`."""

    def __init__(self, space: SymmetricSpace, eigenstates: Eigenstates, spin_sizes: list[int]) -> None:
        lengths = [count_states(half) for half in space.halves]
        indices = np.unravel_index(space.stored_classes, lengths)
        column_block_count = -(-lengths[1] // LANES)
        block_steps = (column_block_count * BLOCK_FLOATS, BLOCK_FLOATS)
        self._sides, up_counts = [], np.zeros(len(space.stored_classes), int)
        for side, half in enumerate(space.halves):
            rows, columns = np.arange(lengths[side]), indices[1 - side]
            digits = np.column_stack(np.unravel_index(indices[side], [n + 1 for n in half]))
            axes = np.array([(n + 1, 1 + spin_sizes.index(n) if n > 1 else 0) for n in half])
            row_offsets = rows // LANES * block_steps[side] + rows % LANES * 2 * LANES
            column_offsets = columns // LANES * block_steps[1 - side] + columns % LANES
            rotation_rows = np.empty((len(columns), len(rows)), np.float32)
            self._sides.append((axes, digits, row_offsets, column_offsets, rotation_rows))
            up_counts += digits.sum(axis=1)
        self._basis_phases = 1j**up_counts
        self._vectors = eigenstates.vectors * np.conj(self._basis_phases)[:, None]
        self._detunings = eigenstates.energies - space.energies[space.stored_classes, None]
        self._updates: dict[float, NDArray[np.inexact]] = {}
        self._amplitudes = np.zeros(len(self._vectors), complex)

    def update_state(self, state: Singles, side: int, rotations: Singles, duration: float) -> None:
        """Update `state` for a stage of `duration`. Half `side` is along the rows, and still lacks `rotations`."""
        if duration not in self._updates:
            if len(self._updates) > 16:  # A segment has only a few durations.
                self._updates.clear()
            self._updates[duration] = self._vectors * np.expm1(-1j * duration * self._detunings)
        layout, update = self._sides[side], self._updates[duration]
        _update_columns(state.ravel(), rotations, *layout, self._vectors, update, self._amplitudes)

    def read_amplitudes(self, state: Singles, side: int, rotations: Singles) -> NDArray[np.complex128]:
        """Return the stored patterns' amplitudes. The parameters are those of `update_state`."""
        self.update_state(state, side, rotations, 0.0)
        return self._amplitudes * self._basis_phases


@compile_kernel()
def _fill_rotation_row(row: Singles, rotations: Singles, axes: Indices, digits: Indices) -> None:
    """Fill `row` with the tensor product of each spin's matrix row `digits`, from the innermost axis outwards."""
    tangent = rotations[0, 0]
    cosine = 1 / np.sqrt(1 + tangent**2)
    row[0], length = 1, 1
    for axis in range(len(axes) - 1, -1, -1):
        size, slot, digit = axes[axis, 0], axes[axis, 1], digits[axis]
        for k in range(size - 1, -1, -1):
            qubit_entry = cosine if k == digit else cosine * tangent * (digit - k)
            entry = np.float32(rotations[slot, digit * size + k] if slot else qubit_entry)
            for index in range(length):
                row[k * length + index] = row[index] * entry
        length *= size


@compile_kernel(fastmath=True)
def _update_columns(
    state: Singles,
    rotations: Singles,
    axes: Indices,
    digits: Indices,
    row_offsets: Indices,
    column_offsets: Indices,
    rotation_rows: Singles,
    vectors: NDArray[np.complex128],
    update: NDArray[np.complex128],
    amplitudes: NDArray[np.complex128],
) -> None:
    """Read the patterns' `amplitudes` a, and add update·vectors†·a to them."""
    overlaps = np.zeros(vectors.shape[1], np.complex128)
    for pattern, row in enumerate(rotation_rows):
        _fill_rotation_row(row, rotations, axes, digits[pattern])
        column, real, imag = state[column_offsets[pattern] :], 0.0, 0.0
        for index, offset in enumerate(row_offsets):
            real += row[index] * column[offset]
            imag += row[index] * column[offset + LANES]
        amplitudes[pattern] = complex(real, imag)
        for level in range(len(overlaps)):
            overlaps[level] += np.conj(vectors[pattern, level]) * amplitudes[pattern]
    for pattern, row in enumerate(rotation_rows):
        column, change = state[column_offsets[pattern] :], np.complex64(np.sum(update[pattern] * overlaps))
        for index, offset in enumerate(row_offsets):
            column[offset] += row[index] * change.real
            column[offset + LANES] += row[index] * change.imag
