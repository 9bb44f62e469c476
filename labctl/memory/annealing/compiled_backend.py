"""The transverse anneal of a large state, in single precision and with one pass over memory for each stage.

The state is a matrix, with half of the spins along its rows and half along its columns. A pass ends the last stage's
rotation on the row spins, applies H_p, begins this stage's rotation on the same spins, and transposes the matrix; the
next pass does the same for the other half. In the basis i^k·|k⟩ the rotations are real, which halves their cost.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from labctl.memory import collective_spin
from labctl.memory.annealing.kernel import BLOCK, MAX_FUSED_QUBITS, Singles, run_pass
from labctl.memory.annealing.numpy_backend import MAX_BATCH_ENTRIES
from labctl.memory.annealing.schedule import Stages
from labctl.memory.annealing.simd import LANES
from labctl.memory.annealing.similarity_update import SimilarityUpdate
from labctl.memory.collective_spin import GroupSizes
from labctl.memory.ising import Floats
from labctl.memory.spaces import SymmetricSpace

MAX_CHUNK_ROWS = 256  # 32 KiB.
MIN_AMPLITUDE = 1e-9  # Smaller factors of the initial state are zero, since subnormal products are slow.
AMPLITUDES_PER_THREAD = 2**18  # With fewer, waking a thread costs more than it saves.


@dataclass(frozen=True)
class _PassPlan:
    """The parameters of a pass with one half of the spins along the rows."""

    qubit_count: int
    energies: Singles  # Tile, row, lane.
    layout: tuple[int, int, int, int]
    outer: NDArray[np.int64]
    inner: NDArray[np.int64]


def evolve_state(space: SymmetricSpace, segments: Iterable[Stages]) -> tuple[Singles, NDArray[np.complex128] | None]:
    """Return the probabilities of the classes of `space` after `segments`, and Eq. 11's stored amplitudes or None."""
    halves, eigenstates = space.halves, space.problem.eigenstates
    energies = space.energies.reshape(collective_spin.count_states(halves[0]), -1)
    spin_sizes = sorted({n for n in space.sizes if n > 1})
    row_block_count, column_block_count = (-(-length // LANES) for length in energies.shape)
    plans = (
        _plan_pass(halves[0], spin_sizes, energies, column_block_count * BLOCK, BLOCK),
        _plan_pass(halves[1], spin_sizes, energies.T, BLOCK, column_block_count * BLOCK),
    )
    update = SimilarityUpdate(space, eigenstates, spin_sizes) if eigenstates else None
    state = _make_uniform_state(halves, row_block_count, column_block_count)
    thread_count = max(1, min(numba.config.NUMBA_NUM_THREADS, energies.size // AMPLITUDES_PER_THREAD))  # type: ignore[attr-defined]
    tiles = [_allocate_aligned((max(row_block_count, column_block_count), BLOCK, LANES)) for _ in range(thread_count)]
    side = 0
    with ThreadPoolExecutor(thread_count) as pool:
        for duration, before, after, cosine_product in _iterate_passes(spin_sizes, segments):
            if update:
                update.update_state(state, side, before, duration)
            plan = plans[side]
            cycles, scale = np.float32(duration / (-2 * np.pi)), np.float32(cosine_product**plan.qubit_count)
            arguments = plan.energies, plan.layout, plan.outer, plan.inner, before, after, cycles, scale
            edges = [len(plan.energies) * index // thread_count for index in range(thread_count + 1)]
            jobs = [(state, tile, *arguments, *edges[index : index + 2]) for index, tile in enumerate(tiles)]
            futures = [pool.submit(run_pass, *job) for job in jobs[1:]]
            run_pass(*jobs[0])
            for future in futures:
                future.result()
            side = 1 - side
    del plans, plan, arguments, jobs  # Their tables are as large as the result.
    stored_amplitudes = update.read_amplitudes(state, side, after) if update else None
    probabilities = _compute_probabilities(state, transposed=side == 1)[: energies.shape[0], : energies.shape[1]]
    return probabilities.ravel(), stored_amplitudes


def _iterate_passes(
    spin_sizes: Sequence[int], segments: Iterable[Stages]
) -> Iterator[tuple[float, Singles, Singles, float]]:
    """Yield each stage's duration, the rotations before and after it, and the product of their qubits' cosines."""
    batch_size = max(1, MAX_BATCH_ENTRIES // (max(spin_sizes, default=0) + 1) ** 2)
    before, before_cosine = _tabulate_rotations(spin_sizes, np.zeros(1))[0], 1.0
    for durations, angles in segments:
        for first in range(0, len(angles), batch_size):
            batch = slice(first, first + batch_size)
            rotations, cosines = _tabulate_rotations(spin_sizes, angles[batch]), np.cos(angles[batch] / 2).tolist()
            for duration, after, after_cosine in zip(durations[batch].tolist(), rotations, cosines, strict=True):
                yield duration, before, after, before_cosine * after_cosine
                before, before_cosine = after, after_cosine


def _plan_pass(
    sizes: GroupSizes, spin_sizes: Sequence[int], energies: Floats, block_step: int, tile_step: int
) -> _PassPlan:
    """Plan the rotations from the innermost axis outwards, as (size, stride in vectors, slot of the rotation)."""
    qubit_count = sizes.count(1)  # They come last.
    run_count = -(-qubit_count // MAX_FUSED_QUBITS)
    shapes = [(2 ** ((qubit_count + run) // run_count), 0) for run in reversed(range(run_count))]
    shapes += [(n + 1, 1 + spin_sizes.index(n)) for n in reversed(sizes) if n > 1]
    ends = np.cumprod([size for size, _ in shapes])
    axes = np.array([(size, 2 * end // size, slot) for (size, slot), end in zip(shapes, ends, strict=True)], np.int64)
    inner = int(np.sum(ends <= MAX_CHUNK_ROWS))
    layout = len(energies), int(ends[inner - 1]), block_step, tile_step
    return _PassPlan(qubit_count, _tile_energies(energies), layout, axes[inner:], axes[:inner])


def _tile_energies(energies: Floats) -> Singles:
    rows, columns = energies.shape
    table = _allocate_aligned((-(-columns // LANES), rows + -rows % LANES, LANES))
    for tile, first in zip(table, range(0, columns, LANES), strict=True):
        tile[:rows, : columns - first] = energies[:, first : first + LANES]
    return table


def _make_uniform_state(
    halves: tuple[GroupSizes, GroupSizes], row_block_count: int, column_block_count: int
) -> Singles:
    """Return Eq. 7 as blocks: row block, column block, row, real or imaginary, column."""
    factors = []
    for half in halves:
        spin_states = (collective_spin.compute_uniform_state(n) / 1j ** np.arange(n + 1) for n in half)
        factor = collective_spin.compute_product_state(spin_states).astype(np.complex64)
        factor[np.abs(factor) < MIN_AMPLITUDE] = 0
        factors.append(np.pad(factor, (0, -len(factor) % LANES)).reshape(-1, LANES))
    state = _allocate_aligned((row_block_count, column_block_count, LANES, 2, LANES))
    for blocks, rows in zip(state, factors[0], strict=True):
        amplitudes = rows[:, None] * factors[1][:, None, :]
        blocks[:, :, 0], blocks[:, :, 1] = amplitudes.real, amplitudes.imag
    return state


def _tabulate_rotations(spin_sizes: Sequence[int], angles: Floats) -> Singles:
    """Return, for each angle, the qubits' tangent in slot 0 and then each larger spin's matrix."""
    table = np.zeros((len(angles), 1 + len(spin_sizes), (max(spin_sizes, default=0) + 1) ** 2), np.float32)
    table[:, 0, 0] = np.tan(angles / 2)
    for slot, n in enumerate(spin_sizes, 1):
        table[:, slot, : (n + 1) ** 2] = collective_spin.compute_real_rotations(n, angles).reshape(len(angles), -1)
    return table


def _compute_probabilities(state: Singles, transposed: bool) -> Singles:
    np.square(state, out=state)
    result = np.empty((len(state), LANES, state.shape[1], LANES), np.float32)
    np.add(state[:, :, :, 0], state[:, :, :, 1], out=result.transpose((0, 2, 3, 1) if transposed else (0, 2, 1, 3)))
    result /= result.sum()  # Rounding lets the norm drift by about 1e-7 a stage.
    return result.reshape(len(state) * LANES, -1)


def _allocate_aligned(shape: tuple[int, ...]) -> Singles:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + LANES, np.float32)
    offset = -buffer.ctypes.data // 4 % LANES
    return buffer[offset : offset + size].reshape(shape)
