"""The two-spin preparations under ideal pulses, by a simulation that shares nothing with the product's."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.linalg import expm

from labctl.spin_system import ISOTOPES
from pulseprograms.crushers import choose_crushers
from pulseprograms.preparations import make_preparation
from pulseprograms.sequence import Delay, Pulse
from pulseprograms.spin_pair import SpinPair

HALF_PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2
OPERATORS = np.kron(HALF_PAULI, np.eye(2)), np.kron(np.eye(2), HALF_PAULI)
IZ, SZ = OPERATORS[0][2], OPERATORS[1][2]
ISOTOPE_PAIRS = list(combinations(ISOTOPES, 2))


def simulate_ideal_run(stages, pair):
    state = abs(pair.relative_gammas[0]) * IZ + abs(pair.relative_gammas[1]) * SZ
    for element in (element for stage in stages for element in stage.elements):
        if isinstance(element, Pulse):
            generator = 0
            for rotation in element.rotations:
                x, y, _ = OPERATORS[pair.isotopes.index(rotation.isotope)]
                phase = np.radians(rotation.phases_deg[0])
                generator += np.radians(rotation.flip_deg) * (np.cos(phase) * x + np.sin(phase) * y)
        elif isinstance(element, Delay):
            generator = 2 * np.pi * pair.j_hz * element.duration_s * IZ @ SZ
        else:
            state, generator = np.diag(state.diagonal()), 0 * IZ
        state = expm(-1j * generator) @ state @ expm(1j * generator)
    return state


@pytest.mark.parametrize("isotopes", [*ISOTOPE_PAIRS, ("13C", "1H")])
@pytest.mark.parametrize("j_hz", [697.4, -94.0])
@pytest.mark.parametrize(("kind", "efficiency"), [("spatial", 6**0.5 / 8), ("temporal", 1 / 3)])
def test_any_unlike_pair_reaches_the_pseudo_pure_state(isotopes, j_hz, kind, efficiency):
    pair = SpinPair(isotopes, tuple(ISOTOPES[name].relative_gamma for name in isotopes), j_hz)
    state = np.mean([simulate_ideal_run(stages, pair) for stages in make_preparation(kind, pair)], axis=0)
    expected = efficiency * np.abs(pair.relative_gammas).sum() * (IZ + SZ + 2 * IZ @ SZ)
    np.testing.assert_allclose(state, expected, atol=1e-12)


@pytest.mark.parametrize("isotopes", ISOTOPE_PAIRS)
def test_no_crusher_refocuses_another(isotopes):
    gammas = tuple(ISOTOPES[name].relative_gamma for name in isotopes)
    strengths = [crusher.strength for crusher in choose_crushers(gammas)]
    orders = [np.dot(pair, gammas) for pair in product((-1, 0, 1), repeat=2)]
    dephasing = min(abs(np.dot(pathway, strengths)) for pathway in product(orders, repeat=3) if any(pathway))
    assert max(strengths) <= 1
    assert dephasing > (0.005 if isotopes == ("13C", "15N") else 0.008)
