"""A simulation of the steps that `labctl compile --json` prints. It shares no code with the product."""

from functools import reduce
from itertools import combinations, product

import numpy as np

HALF_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2
RELAXATION_INTERVAL_S = 2e-4


def embed_operator(operator, index, spin_count):
    return reduce(np.kron, [operator if other == index else np.eye(2) for other in range(spin_count)])


def simulate_steps(sample, offsets_hz, steps, rf_scale=1.0):
    """Return the populations after `steps`, from |0...0⟩, for the TOML table `sample`, relaxing to the identity."""
    labels = list(offsets_hz)
    isotopes = [sample[label].get("isotope", label) for label in labels]
    operators = np.array(
        [[embed_operator(one, index, len(labels)) for one in HALF_PAULI] for index in range(len(labels))]
    )
    static_hz = -np.tensordot(list(offsets_hz.values()), operators[:, 2], 1)
    for first, second in combinations(range(len(labels)), 2):
        j_hz = sample["j_hz"]
        j_hz = j_hz.get(f"{labels[first]}-{labels[second]}", 0) if isinstance(j_hz, dict) else j_hz
        axes = range(3) if isotopes[first] == isotopes[second] else [2]
        static_hz = static_hz + j_hz * sum(operators[first, axis] @ operators[second, axis] for axis in axes)
    fields_hz = rf_scale * np.array([[step.get(isotope, (0, 0)) for isotope in isotopes] for step in steps])
    energies_hz, vectors = np.linalg.eigh(static_hz + np.tensordot(fields_hz, operators[:, :2], 2))
    # Dephasing by σx, σy and σz at these rates decays z by 1/T1, and x and y by 1/T2.
    t1_s, t2_s = (np.array([sample[label][key] for label in labels]) for key in ("t1_s", "t2_s"))
    rates = np.stack([1 / (4 * t1_s), 1 / (4 * t1_s), 1 / (2 * t2_s) - 1 / (4 * t1_s)], axis=1).reshape(-1, 1, 1)
    paulis = 2 * operators.reshape(-1, *static_hz.shape)
    state, pending_s = np.zeros_like(static_hz), 0.0
    state[0, 0] = 1
    for step, energies, basis in zip(steps, energies_hz, vectors, strict=True):
        unitary = basis * np.exp(-2j * np.pi * energies * step["duration_s"]) @ basis.conj().T
        state, pending_s = unitary @ state @ unitary.conj().T, pending_s + step["duration_s"]
        if pending_s >= RELAXATION_INTERVAL_S or step is steps[-1]:
            state, pending_s = state + pending_s * np.sum(rates * (paulis @ state @ paulis - state), axis=0), 0.0
    return state.diagonal().real


def mask_hebbian_ground_states(patterns, cue, gamma=0.25):
    """Return which basis states minimise the Hopfield energy of `patterns`, given as text, with `cue`."""
    memory = np.array([[1 if symbol == "+" else -1 for symbol in pattern] for pattern in patterns])
    states = np.array(list(product((-1, 1), repeat=len(cue))))
    energies = -np.sum((states @ memory.T) ** 2, axis=1) / (2 * len(cue)) - gamma * states @ cue
    return np.isclose(energies, energies.min())
