"""The compiled pass of `compiled_backend.py`: everything that a stage does to a tile while the tile is in the cache.

A tile is 16 columns of the state matrix. Each of its rows is two vectors, the real parts and the imaginary parts, so
every lane does the same work and nothing crosses lanes until the tile is written back, transposed.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from labctl.compiling import compile_kernel
from labctl.memory.annealing.simd import LANES, RuntimeIndex, SimdVector, VectorArray, trace_intrinsic
from labctl.memory.collective_spin import MAX_UNROLLED_GROUP_SIZE
from labctl.memory.ising import Floats

type Singles = NDArray[np.float32]

BLOCK = 2 * LANES  # Vectors in a 16×16 block of amplitudes.
MAX_FUSED_QUBITS = 3  # Rotated together. A fourth would put 16 vectors in one set of a 12-way cache.


@trace_intrinsic
def _load_block(
    tile: VectorArray, row: RuntimeIndex, state: VectorArray, block: RuntimeIndex, scale: SimdVector
) -> None:
    for k in range(BLOCK):
        tile[row * 2 + k] = state[block + k] * scale


@trace_intrinsic
def _store_transposed(tile: VectorArray, row: RuntimeIndex, state: VectorArray, block: RuntimeIndex) -> None:
    low, high = ([index + side for index in range(half, half + 8) for side in (0, LANES)] for half in (0, 8))
    for part in range(2):
        rows = [tile[row * 2 + (2 * k + part)] for k in range(LANES)]
        for _ in range(4):  # Four perfect shuffles exchange the four bits of the row with those of the lane.
            rows = [rows[k].shuffle_lanes(rows[k + 8], lanes) for k in range(8) for lanes in (low, high)]
        for k, vector in enumerate(rows):
            state[block + (2 * k + part)] = vector


@trace_intrinsic
def _rotate_qubits(
    tile: VectorArray,
    start: RuntimeIndex,
    length: RuntimeIndex,
    size: RuntimeIndex,
    stride: RuntimeIndex,
    tangent: SimdVector,
) -> None:
    """Apply [[1, −t], [t, 1]] to each of several qubits: one instruction a vector, with the cosines left for later."""
    for count in size.emit_cases(2**qubits for qubits in range(1, MAX_FUSED_QUBITS + 1)):
        for indices in _iterate_fibers(start, length, count, stride):
            vectors = [tile[index] for index in indices]
            for bit in (1 << shift for shift in range(count.bit_length() - 1)):
                for k in (k for k in range(count) if not k & bit):
                    down, up = vectors[k], vectors[k + bit]
                    vectors[k], vectors[k + bit] = down - up * tangent, up + down * tangent
            for index, vector in zip(indices, vectors, strict=True):
                tile[index] = vector


@trace_intrinsic
def _rotate_spin(
    tile: VectorArray,
    start: RuntimeIndex,
    length: RuntimeIndex,
    size: RuntimeIndex,
    stride: RuntimeIndex,
    matrix: VectorArray,
) -> None:
    for count in size.emit_cases(range(3, MAX_UNROLLED_GROUP_SIZE + 2)):
        for indices in _iterate_fibers(start, length, count, stride):
            vectors = [tile[index] for index in indices]
            for i, index in enumerate(indices):
                tile[index] = reduce(
                    add, (vector * matrix.load_scalar(i * count + k) for k, vector in enumerate(vectors))
                )


def _iterate_fibers(
    start: RuntimeIndex, length: RuntimeIndex, count: int, stride: RuntimeIndex
) -> Iterator[list[RuntimeIndex]]:
    """Loop over the sets of `count` vectors that differ only along one axis."""
    for outer in length.emit_loop(stride * count):
        for inner in stride.emit_loop():
            yield [start + outer + inner + stride * k for k in range(count)]


@trace_intrinsic
def _shift_phases(
    tile: VectorArray,
    first_row: RuntimeIndex,
    row_count: RuntimeIndex,
    energies: VectorArray,
    cycles: SimdVector,
    state: VectorArray,
    next_tile: RuntimeIndex,
    block_step: RuntimeIndex,
) -> None:
    """Multiply by exp(2πi·cycles·E). Two polynomials cost less than reading a table of phases from memory.

    This loop is all arithmetic, so it also prefetches the next tile's amplitudes.
    """
    cosine = _fit_even_polynomial(lambda x: np.cos(2 * np.pi * x), 6)
    sine = _fit_even_polynomial(lambda x: np.sin(2 * np.pi * x) / x, 5)
    for count in row_count.emit_loop():
        row = first_row + count
        energies.prefetch_vector(row + row_count)
        for part in range(2):
            state.prefetch_vector(next_tile + row // LANES * block_step + row % LANES * 2 + part)
        x = energies[row] * cycles
        x -= x.round_lanes()
        cos, sin = _evaluate_polynomial(cosine, x * x), _evaluate_polynomial(sine, x * x) * x
        real, imag = tile[row * 2], tile[row * 2 + 1]
        tile[row * 2], tile[row * 2 + 1] = real * cos - imag * sin, real * sin + imag * cos


def _fit_even_polynomial(function: Callable[[Floats], Floats], degree: int) -> list[float]:
    """Return an even function on −½ to ½ as a polynomial in x², highest power first, good to single precision."""
    series = Chebyshev.interpolate(lambda square: function(np.sqrt(square)), degree, domain=[0, 0.25])
    return series.convert(kind=Polynomial).coef[::-1].tolist()


def _evaluate_polynomial(coefficients: list[float], x: SimdVector) -> SimdVector:
    return reduce(lambda total, term: total * x + term, coefficients[2:], x * coefficients[0] + coefficients[1])


@compile_kernel()
def _rotate_large_spin(tile: Singles, start: int, length: int, size: int, stride: int, rotation: Singles) -> None:
    """Rotate a spin that has no unrolled code, by BLAS products on the tile."""
    matrix, width = rotation[: size * size].reshape(size, size), stride * LANES
    product = np.empty(size * width, np.float32)
    for first in range(start * LANES, (start + length) * LANES, len(product)):
        block = tile.ravel()[first : first + len(product)]
        np.dot(matrix, block.reshape(size, width), product.reshape(size, width))
        for index in range(len(product)):
            block[index] = product[index]


@compile_kernel("void(f4[:, :, ::1], i8, i8, i8[:, ::1], f4[:, ::1])")
def _rotate_axes(tile: Singles, start: int, length: int, axes: NDArray[np.int64], rotations: Singles) -> None:
    for axis in range(len(axes)):
        size, stride, slot = axes[axis, 0], axes[axis, 1], axes[axis, 2]
        if slot == 0:
            _rotate_qubits(tile, start, length, size, stride, rotations[0, 0])
        elif size <= MAX_UNROLLED_GROUP_SIZE + 1:
            _rotate_spin(tile, start, length, size, stride, rotations[slot])
        else:
            _rotate_large_spin(tile, start, length, size, stride, rotations[slot])


@compile_kernel(nogil=True)
def run_pass(
    state: Singles,
    tile: Singles,
    energies: Singles,
    layout: tuple[int, int, int, int],
    outer: NDArray[np.int64],
    inner: NDArray[np.int64],
    before: Singles,
    after: Singles,
    cycles: np.float32,
    scale: np.float32,
    first_tile: int,
    last_tile: int,
) -> None:
    """Rotate the row axes by `before`, shift the phases, rotate by `after`, and transpose each block in place."""
    row_count, chunk_rows, block_step, tile_step = layout
    padded = energies.shape[1]
    for column in range(first_tile, last_tile):
        table = energies[column]
        for row in range(0, padded, LANES):
            _load_block(tile, row, state, column * tile_step + row // LANES * block_step, scale)
        _rotate_axes(tile, 0, 2 * row_count, outer, before)
        for row in range(0, row_count, chunk_rows):  # A chunk holds the inner axes, and fits in the first-level cache.
            _rotate_axes(tile, 2 * row, 2 * chunk_rows, inner, before)
            _shift_phases(tile, row, chunk_rows, table, cycles, state, (column + 1) * tile_step, block_step)
            _rotate_axes(tile, 2 * row, 2 * chunk_rows, inner, after)
        _rotate_axes(tile, 0, 2 * row_count, outer, after)
        for row in range(0, padded, LANES):
            _store_transposed(tile, row, state, column * tile_step + row // LANES * block_step)
