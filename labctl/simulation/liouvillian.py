"""Ramps on two spins, with fields along x, for the `TaylorPropagator`: a state is a real vector."""

from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from labctl.simulation.hamiltonian import make_hamiltonian
from labctl.simulation.states import PAULI_LETTERS, Complex, Real, make_product_operator
from labctl.simulation.taylor import TaylorPropagator
from labctl.spin_system import SpinSystem

FIELDS, OFFSETS = slice(1, 3), slice(3, 5)  # Among the generators, with one for each spin.

_BASIS = np.array([make_product_operator(first + second) / 2 for first, second in product(PAULI_LETTERS, repeat=2)])


def vectorize_states(states: Complex) -> Real:
    """Return the density matrices `states` in an orthonormal basis of product operators, so that tr(ρρ′) is v·v′."""
    return np.einsum("kab,...ba->...k", _BASIS, states).real


@lru_cache(maxsize=16)
def make_ramp_propagator(system: SpinSystem) -> TaylorPropagator:
    """Return the propagator that has the coupling and relaxation of `system`, then 1 Hz of Ix, Sx, Iz, Sz."""
    hamiltonian = make_hamiltonian(system)
    operators = np.concatenate([[hamiltonian.coupling_hz], *hamiltonian.spin_operators.swapaxes(0, 1)[::2]])[:, None]
    generators = vectorize_states(-2j * np.pi * (operators @ _BASIS - _BASIS @ operators)).mT
    generators[0] -= np.diag(np.add.outer(*np.insert(hamiltonian.relaxation_rates, 0, 0, axis=1)).ravel())
    return TaylorPropagator(generators)


def make_weights(step_s: ArrayLike, fields_hz: ArrayLike, offsets_hz: ArrayLike) -> Real:
    """Return the generators' weights as ramps × steps × 5, for steps of `step_s` in each ramp.

    `fields_hz` and `offsets_hz` broadcast to ramps × steps × spins. An offset is the term +Iz, as in a `Shape`.
    """
    fields, offsets = np.broadcast_arrays(fields_hz, offsets_hz)
    weights = np.concatenate([np.ones((*fields.shape[:-1], 1)), fields, offsets], axis=-1)
    weights *= np.reshape(step_s, (-1, 1, 1))
    return weights
