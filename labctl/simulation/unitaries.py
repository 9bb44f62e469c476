"""Propagators without relaxation, for many intervals of constant rf at once.

With its rf phases rotated away, an interval's Hamiltonian is real, and the intervals of a pulse differ in only a few
variables. So a few Hamiltonians are diagonalized, and Chebyshev interpolation gives the other exponentials.
"""

from collections.abc import Callable
from functools import reduce
from itertools import count, product
from math import lgamma, log, prod

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from labctl.simulation.hamiltonian import Hamiltonian
from labctl.simulation.states import Complex, Real

CHUNK_ELEMENT_COUNT = 2**15  # Of the matrices in use at one time, so that they fit the processor's cache.
MIN_INTERVALS_PER_NODE = 3  # With fewer, diagonalizing every interval is as fast.
MAX_INTERPOLATED_RAD = 20.0


def multiply_intervals(
    hamiltonian: Hamiltonian, durations_s: Real, fields_hz: Complex, offsets_hz: Real, tolerance: float
) -> Complex:
    """Return the propagator of each row of consecutive intervals, with an error of `tolerance` in each interval.

    `durations_s` is rows × intervals, `fields_hz` adds an axis of channels, and `offsets_hz` one of spins.
    """
    dimension = hamiltonian.dimension
    operators = np.concatenate(
        [[hamiltonian.coupling_hz], hamiltonian.drive_operators[:, 0].real, -hamiltonian.spin_operators[:, 2].real]
    )
    weights = np.concatenate([np.ones((*durations_s.shape, 1)), np.abs(fields_hz), offsets_hz], axis=-1)
    weights *= 2 * np.pi * durations_s[..., None]
    is_padding = durations_s == 0
    weights[is_padding] = weights[~is_padding][0]  # Zeros would widen the range to interpolate over.
    exponentiate = _choose_exponential(operators, weights.reshape(-1, len(operators)), tolerance)
    frames = _compute_frames(hamiltonian, fields_hz)
    frame_steps = frames.conj()
    frame_steps[:, 1:] *= frames[:, :-1]
    propagators = np.empty((len(weights), dimension, dimension), complex)
    length = durations_s.shape[1]
    row_count = max(1, CHUNK_ELEMENT_COUNT // (length * dimension**2))
    for start in range(0, len(weights), row_count):
        rows = slice(start, start + row_count)
        factors = exponentiate(slice(start * length, rows.stop * length)).reshape(-1, length, dimension, dimension)
        factors[is_padding[rows]] = np.eye(dimension)
        factors *= frame_steps[rows, :, None]
        propagators[rows] = multiply_factors(factors)
    return frames[:, -1, :, None] * propagators


def multiply_factors(factors: Complex) -> Complex:
    """Return the product of the matrices `factors` along the second axis, with the first of them on the right."""
    while (length := factors.shape[1]) > 1:
        products = factors[:, 1::2] @ factors[:, : length - 1 : 2]
        if length % 2:
            products[:, -1] = factors[:, -1] @ products[:, -1]
        factors = products
    return factors[:, 0]


def _compute_frames(hamiltonian: Hamiltonian, fields_hz: Complex) -> Complex:
    """Return the diagonal of the z rotation that takes x to each channel's phase, up to a common factor."""
    amplitudes_hz = np.abs(fields_hz)
    phasors = fields_hz * (1 / amplitudes_hz.clip(1e-300)) + (amplitudes_hz == 0)
    frames = np.ones((hamiltonian.dimension, *fields_hz.shape[:-1]), complex)
    for bit, channel_index in enumerate(hamiltonian.channel_spins.argmax(axis=0)[::-1]):
        np.multiply(frames[: 2**bit], phasors[..., channel_index], out=frames[2**bit : 2 ** (bit + 1)])
    return np.ascontiguousarray(np.moveaxis(frames, 0, -1))


def _exponentiate_exactly(operators: Real, weights: Real) -> Complex:
    values, vectors = np.linalg.eigh(np.tensordot(weights, operators, 1))
    return np.asarray((vectors * np.exp(-1j * values)[:, None]) @ vectors.mT, complex)


def _choose_exponential(operators: Real, weights: Real, tolerance: float) -> Callable[[slice], Complex]:
    """Return the faster function from a slice of the rows of `weights` to exp(−i·Σ weight·operator)."""
    norms = np.abs(operators).sum(axis=2).max(axis=1).clip(1e-30)
    deviations = (weights - weights.mean(axis=0)) * norms
    axes = np.linalg.eigh(deviations.T @ deviations).eigenvectors.T  # The principal components.
    coordinates = (axes * norms) @ weights.T
    centers, radii = (coordinates.max(axis=1) + coordinates.min(axis=1)) / 2, np.ptp(coordinates, axis=1) / 2
    ranges_rad = radii * np.abs(axes).sum(axis=1)
    node_counts = [_count_nodes(range_rad, tolerance) for range_rad in np.minimum(ranges_rad, MAX_INTERPOLATED_RAD)]
    if ranges_rad.max() > MAX_INTERPOLATED_RAD or prod(node_counts) * MIN_INTERVALS_PER_NODE > len(weights):
        return lambda rows: _exponentiate_exactly(operators, weights[rows])
    nodes = centers + radii * np.array(list(product(*map(chebpts1, node_counts))))
    table = _exponentiate_exactly(operators, nodes @ axes / norms).reshape(*node_counts, -1).view(float)
    polynomials = [np.ones((1, len(weights)))]
    for index, node_count in enumerate(node_counts):
        if node_count > 1:
            to_coefficients = np.linalg.inv(chebvander(chebpts1(node_count), node_count - 1))
            table = np.moveaxis(np.tensordot(to_coefficients, table, (1, index)), 0, index)
            polynomials.append(chebvander((coordinates[index] - centers[index]) / radii[index], node_count - 1).T)
    table = table.reshape(len(nodes), -1)
    return lambda rows: (reduce(_multiply_rows, [values[:, rows] for values in polynomials]).T @ table).view(complex)


def _multiply_rows(first: Real, second: Real) -> Real:
    """Return the product of each row of `first` with each row of `second`."""
    return (first[:, None] * second).reshape(-1, first.shape[1])


def _count_nodes(range_rad: float, tolerance: float) -> int:
    """Return the least n for which the error of interpolating exp(i·`range_rad`·x), 2·(range/2)ⁿ/n!, is tolerable."""
    log_ratio = log(max(range_rad / 2, 1e-300))
    return next(n for n in count(1) if n * log_ratio - lgamma(n + 1) < log(tolerance / 2))
