"""The Ising energy of the first paper and its ground states, as functions of the neurons s = ±1.

Neuron −1 is |0⟩, so σz = −s, and Eq. 6, Σ ξσz, is −ξ·s here.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labctl.spin_system import list_basis_states

type Floats = NDArray[np.float64]
type States = NDArray[np.int8]

ENERGY_DECIMALS = 10  # Energies that agree to this many decimals are degenerate.


def compute_cue_energies(states: ArrayLike, cue: ArrayLike) -> Floats:
    """Return Eq. 6 for each row of `states`: twice its Hamming distance from `cue`, minus the known neuron count."""
    return -(np.asarray(states, float) @ np.asarray(cue, float))


def compute_ising_energies(states: ArrayLike, weights: ArrayLike, cue: ArrayLike, gamma: float) -> Floats:
    """Return −½ s·w·s − Γ ξ·s (Eqs. 4 to 6) for each row s of `states`.

    `weights` is the N×N matrix w, `cue` is ξ with 0 for an unknown neuron, and `gamma` is Γ in the unit of w.
    """
    neurons = np.asarray(states, float)
    memory_energies = -0.5 * np.sum(neurons @ np.asarray(weights, float) * neurons, axis=-1)
    return memory_energies + gamma * compute_cue_energies(neurons, cue)


def mask_lowest_energies(energies: Floats) -> NDArray[np.bool_]:
    """Return a mask of the `energies` that equal their minimum, to `ENERGY_DECIMALS`."""
    return energies <= energies.min() + 10.0**-ENERGY_DECIMALS


def find_ground_states(weights: ArrayLike, cue: ArrayLike, gamma: float) -> list[tuple[int, ...]]:
    """Return all states of lowest Ising energy in binary order, by enumerating the 2^N states.

    The parameters are those of `compute_ising_energies`. The paper's Eq. 8 is the case N = 2, Γ = 0.5:

    >>> find_ground_states([[0, -1], [-1, 0]], (-1, 0), 0.5)
    [(-1, 1)]
    >>> find_ground_states([[0, -1], [-1, 0]], (0, 0), 0.5)
    [(-1, 1), (1, -1)]
    """
    states = list_basis_states(np.size(cue))
    energies = compute_ising_energies(states, weights, cue, gamma)
    return list(map(tuple, states[mask_lowest_energies(energies)].tolist()))
