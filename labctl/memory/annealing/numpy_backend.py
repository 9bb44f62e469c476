"""The transverse anneal in numpy, for states too small to justify loading the compiled kernel."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from labctl.memory import collective_spin
from labctl.memory.annealing.schedule import Stages
from labctl.memory.collective_spin import GroupSizes, count_states
from labctl.memory.spaces import SymmetricSpace

type Amplitudes = NDArray[np.complex128]

MAX_BLOCK_SIZE = 24  # Small spins are rotated together, in matrices of up to this order.
MAX_BATCH_ENTRIES = 2**20  # Rotation matrices are made for many stages at once, up to this many entries.


def evolve_state(space: SymmetricSpace, segments: Iterable[Stages]) -> Amplitudes:
    """Return the amplitudes of the classes of `space` after `segments`, up to a global phase."""
    factors = map(collective_spin.compute_uniform_state, space.sizes)
    state = collective_spin.compute_product_state(factors).astype(complex)
    blocks = partition_spins(space.sizes)
    batch_size = max(1, MAX_BATCH_ENTRIES // max(map(count_states, blocks)) ** 2)
    for durations, angles in segments:
        phases = {duration: np.exp(-1j * duration * space.energies) for duration in set(durations.tolist())}
        for first in range(0, len(angles), batch_size):
            batch = slice(first, first + batch_size)
            rotations = [collective_spin.compute_rotations(block, angles[batch]) for block in blocks]
            for duration, *matrices in zip(durations[batch].tolist(), *rotations, strict=True):
                apply_problem(state, phases[duration], duration, space)
                state = rotate_axes(state, matrices)
    return state


def rotate_axes(state: Amplitudes, matrices: Iterable[Amplitudes]) -> Amplitudes:
    """Return the flat `state` times the tensor product of the symmetric `matrices`."""
    for matrix in matrices:  # Each product moves its axis from first to last.
        state = (state.reshape(len(matrix), -1).T @ matrix).ravel()
    return state


def apply_problem(states: Amplitudes, phases: Amplitudes, duration: float, space: SymmetricSpace) -> None:
    """Apply exp(−i·duration·H_p) in place, along the last axis of `states`. `phases` is that of `space.energies`.

    H_p is diagonal, except on the eigenstates of Eq. 11.
    """
    eigenstates = space.problem.eigenstates
    if eigenstates is None:
        states *= phases
        return
    stored, vectors = space.stored_classes, eigenstates.vectors
    overlaps = states[..., stored] @ vectors
    states[..., stored] -= overlaps @ vectors.T
    states *= phases
    states[..., stored] += (overlaps * np.exp(-1j * duration * eigenstates.energies)) @ vectors.T


def partition_spins(sizes: GroupSizes) -> list[GroupSizes]:
    """Split `sizes` into consecutive blocks of at most `MAX_BLOCK_SIZE` states, or of one spin."""
    blocks: list[GroupSizes] = [sizes[:1]]
    for n in sizes[1:]:
        if count_states((*blocks[-1], n)) <= MAX_BLOCK_SIZE:
            blocks[-1] += (n,)
        else:
            blocks.append((n,))
    return blocks
