"""The first paper written out in full matrices, sharing no code with the product."""

import itertools
from functools import reduce

import numpy as np
from scipy.integrate import solve_ivp

X, Z = np.array([[0.0, 1], [1, 0]]), np.diag([1.0, -1])


def list_states(neuron_count):
    return np.array(list(itertools.product([-1, 1], repeat=neuron_count)), np.int8)


def make_half_cued_memory(seed, pattern_count, neuron_count):
    """Return distinct random patterns, and the first half of the first."""
    memory = list_states(neuron_count)[
        np.random.default_rng(seed).choice(2**neuron_count, pattern_count, replace=False)
    ]
    return memory, memory[0] * (np.arange(neuron_count) < neuron_count // 2)


def compute_weights(memory, rule):
    memory, n = memory.astype(float), memory.shape[1]
    w = np.zeros((n, n))
    if rule == "storkey":
        for xi in memory:
            h = np.array(
                [[sum(w[i, k] * xi[k] for k in range(n) if k not in (i, j)) for j in range(n)] for i in range(n)]
            )
            w = w + (np.outer(xi, xi) - xi[:, None] * h.T - h * xi) / n
    else:
        w = memory.T @ memory / n if rule == "hebb" else np.linalg.pinv(memory) @ memory
    return w - np.diag(w.diagonal())


def embed_operator(operator, neuron, neuron_count):
    return reduce(np.kron, [operator if k == neuron else np.eye(2) for k in range(neuron_count)])


def make_problem_matrix(memory, cue, rule, gamma):
    n = len(cue)
    z = [embed_operator(Z, i, n).diagonal() for i in range(n)]
    kets = np.array([reduce(np.kron, [np.eye(2)[int(value > 0)] for value in pattern]) for pattern in memory])
    if rule == "projector":
        stored = np.eye(2**n) - kets.T @ kets
    elif rule == "similarity":
        stored = np.eye(2**n) - np.outer(kets.sum(0), kets.sum(0)) / len(memory)
    else:
        w = compute_weights(memory, rule)
        stored = np.diag(-0.5 * sum(w[i, j] * z[i] * z[j] for i in range(n) for j in range(n)))
    return stored + gamma * np.diag(sum(cue[i] * z[i] for i in range(n)))


def make_driver_matrix(kind, n):
    if kind == "projector":
        return np.eye(2**n) - 2.0**-n
    return sum(np.eye(2**n) - embed_operator(X, i, n) for i in range(n)) / 2


def solve_schroedinger(driver_matrix, problem_matrix, time, field):
    start = np.full(len(problem_matrix), len(problem_matrix) ** -0.5, complex)

    def compute_derivative(t, psi):
        return -1j * (field * (1 - t / time) * (driver_matrix @ psi) + problem_matrix @ psi)

    return solve_ivp(compute_derivative, (0, time), start, "DOP853", t_eval=[time], rtol=1e-8, atol=1e-10).y[:, 0]


def find_ground_space(problem_matrix):
    energies, vectors = np.linalg.eigh(problem_matrix)
    return energies[0], vectors[:, energies < energies[0] + 1e-9]
