"""Appendix A: under Eq. 11 the ground state ranks every stored pattern by its distance from the cue.

Both functions take `cue_shifts`, Γ times each stored pattern's cue energy. On the stored patterns H_p is
1 − |m⟩⟨m| + diag(cue_shifts), where |m⟩ is their equal superposition.
"""

from typing import NamedTuple

import numpy as np

from labctl.memory.ising import Floats


class Eigenstates(NamedTuple):
    energies: Floats  # Ascending.
    vectors: Floats  # Stored patterns × eigenstates.


def compute_eigenstates(cue_shifts: Floats) -> Eigenstates:
    """Return the eigenstates that overlap |m⟩. Equidistant patterns have one amplitude, so there are at most n + 1."""
    levels, level_indices, counts = np.unique(cue_shifts, return_inverse=True, return_counts=True)
    memory = np.sqrt(counts / len(cue_shifts))
    energies, vectors = np.linalg.eigh(np.diag(1 + levels) - np.outer(memory, memory))
    return Eigenstates(energies, (vectors / np.sqrt(counts)[:, None])[level_indices])


def compute_perturbation_series(cue_shifts: Floats, order: int = 1) -> tuple[float, Floats]:
    """Return the ground state by perturbation theory in Γ: its energy to `order` + 1, and the probabilities to `order`.

    The first order is Eq. 13.

    >>> compute_perturbation_series(0.1 * np.array([-5, -3, -1]))[1].round(4).tolist()
    [0.4675, 0.3247, 0.2078]
    """
    memory = np.full(len(cue_shifts), len(cue_shifts) ** -0.5)
    states, energies = [memory], [memory @ (cue_shifts * memory)]
    for _ in range(order):
        source = np.array(energies) @ np.array(states[::-1]) - cue_shifts * states[-1]
        states.append(source - memory * (memory @ source))  # Every excited level lies 1 above the ground.
        energies.append(memory @ (cue_shifts * states[-1]))
    weights = np.sum(states, axis=0) ** 2
    return float(sum(energies)), weights / weights.sum()
