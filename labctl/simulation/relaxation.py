"""Relaxation alone, under which each product operator decays at the sum of its spins' rates."""

from collections.abc import Callable
from functools import cache, lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from labctl.simulation.hamiltonian import Hamiltonian
from labctl.simulation.states import Complex, Real

type Relaxation = Callable[[Complex, Complex], Complex]  # From density matrices and their traces.


@lru_cache(maxsize=256)
def make_relaxation(hamiltonian: Hamiltonian, duration_s: float) -> Relaxation:
    """Return relaxation towards the equilibrium of `hamiltonian` for `duration_s`."""
    dimension = hamiltonian.dimension
    permutation, hadamard = _make_pauli_transform(len(hamiltonian.spin_operators))
    # One spin's operators are arranged as [[1, x], [z, y]].
    factors = np.exp(-duration_s * np.insert(hamiltonian.relaxation_rates, 0, 0, axis=1)[:, [[0, 1], [3, 2]]])
    decays = np.repeat(reduce(np.kron, factors), 2, axis=1) / dimension  # For real and imaginary parts.

    def damp_states(states: Complex) -> Complex:
        coefficients = hadamard @ states.reshape(-1, dimension**2).take(permutation, axis=1).view(float)
        coefficients *= decays
        elements = (hadamard @ coefficients).view(complex).reshape(-1, dimension**2)
        return elements.take(permutation, axis=1).reshape(states.shape)

    if not hamiltonian.is_polarized:
        return lambda states, traces: damp_states(states)
    recovery = hamiltonian.equilibrium - damp_states(hamiltonian.equilibrium)
    return lambda states, traces: damp_states(states) + traces * recovery


@cache
def _make_pauli_transform(spin_count: int) -> tuple[NDArray[np.intp], Real]:
    """The Hadamard transform over a of ρ[a, a XOR b] gives, up to phases, the coefficients of the product operators."""
    rows = np.arange(2**spin_count)[:, None]
    return rows * len(rows) + (rows ^ rows.T), (-1.0) ** np.bitwise_count(rows & rows.T)
