"""Density matrices and product operators, in binary order with the first spin as the highest bit.

A state has trace 1. It is a true density matrix, or the identity's part plus the deviation that NMR observes, at any
scale: the equations of motion are linear, and add the thermal polarization in proportion to the trace.
"""

from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Real = NDArray[np.float64]
type Complex = NDArray[np.complex128]

PAULI_LETTERS = "1xyz"
PAULI_MATRICES = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def make_product_operator(letters: str) -> Complex:
    """Return the Kronecker product of Pauli matrices that `letters` names, with one of 1, x, y and z for each spin.

    >>> make_product_operator("z1").diagonal().real.tolist()
    [1.0, 1.0, -1.0, -1.0]
    """
    return reduce(np.kron, [PAULI_MATRICES[PAULI_LETTERS.index(letter)] for letter in letters])


def make_pure_state(ket: ArrayLike) -> Complex:
    """Return the density matrix of the state vector `ket`, which need not be normalized."""
    vector = np.asarray(ket, complex)
    return np.outer(vector, vector.conj()) / np.vdot(vector, vector).real


def make_uniform_state(spin_count: int) -> Complex:
    """Return the equal superposition of all basis states of `spin_count` spins."""
    return make_pure_state(np.ones(2**spin_count))


def get_populations(states: Complex) -> Real:
    """Return the diagonals of `states`, whose last two axes are density matrices."""
    return states.diagonal(axis1=-2, axis2=-1).real


def compute_overlap(first: Complex, second: Complex) -> float:
    """Return tr(ρρ′) of the density matrices `first` and `second`."""
    return float(np.vdot(first, second).real)


def make_matrix_units(dimension: int) -> Complex:
    """Return the `dimension`² matrices with a single 1, in the order of a flattened matrix's elements."""
    return np.eye(dimension**2, dtype=complex).reshape(-1, dimension, dimension)
