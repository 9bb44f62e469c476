from itertools import product

import numpy as np
import pytest
import qutip
from scipy.optimize import minimize

from analysis.classify.controls import Estimate
from analysis.tomography import fit_state

PAULIS = [one.full() for one in (qutip.qeye(2), qutip.sigmax(), qutip.sigmay(), qutip.sigmaz())]
OBSERVABLES = np.array([np.kron(h, c) for h, c in product(PAULIS, repeat=2)][1:] * 2)
ERRORS = np.tile([0.05] * 3 + [0.005] * 12, 2)  # What concerns 13C alone is the noisiest.
BELL = np.outer([0, 1, 1, 0], [0, 1, 1, 0]) / 2 + 0j


def compute_expectations(density):
    return np.einsum("kab,ba->k", OBSERVABLES, density).real


def measure_state(density, seed, noise=1.0):
    amplitudes = np.random.default_rng(seed).normal(compute_expectations(density), noise * ERRORS)
    lines = list(map(Estimate, amplitudes, noise * ERRORS, strict=True))
    return fit_state(OBSERVABLES, lines, np.zeros((1, len(lines))), 4), amplitudes


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_the_estimate_is_the_likeliest_physical_state(rank):
    tomogram, amplitudes = measure_state(qutip.rand_dm(4, rank=rank, seed=rank).full(), seed=rank)

    def compute_chi_squared(density):
        return (((compute_expectations(density) - amplitudes) / ERRORS) ** 2).sum()

    def make_density(values):
        root = values.view(complex).reshape(4, 4)
        return root @ root.conj().T / (values @ values)

    best = minimize(lambda values: compute_chi_squared(make_density(values)), np.random.default_rng(0).normal(size=32))
    assert compute_chi_squared(tomogram.density) == pytest.approx(best.fun, abs=0.05)
    assert np.linalg.eigvalsh(tomogram.density).min() > -1e-12 and np.trace(tomogram.density) == pytest.approx(1)


@pytest.mark.slow
def test_error_bars_match_the_scatter():
    state = 0.8 * BELL + 0.05 * np.eye(4)
    estimates = np.array([measure_state(state, seed)[0].estimate_overlap(BELL) for seed in range(100)])
    assert 0.75 < np.sqrt(np.mean(((estimates[:, 0] - 0.85) / estimates[:, 1]) ** 2)) < 1.2


@pytest.mark.parametrize(
    ("state", "noise", "expected"), [(BELL, 1, True), (BELL * np.eye(4), 1, False), (BELL * np.eye(4), 100, None)]
)
def test_a_superposition_is_claimed_only_beyond_the_noise(state, noise, expected):
    assert measure_state(state, 0, noise)[0].is_superposition((-1, 1), (1, -1), sigmas=4) is expected
