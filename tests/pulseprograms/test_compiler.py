"""The compiler on plain arrays, with perfect pulses."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import check_grad

from pulseprograms.compiler.anneal import compile_anneal
from pulseprograms.compiler.layers import IdealAnneal, Layer, LayerCosts, make_trotter_layers, simulate_layers
from pulseprograms.compiler.preparation import _PreparationModel
from pulseprograms.compiler.refocusing import compute_min_duration_s
from pulseprograms.compiler.register import Register, ShapedPulse, list_z_signs, make_rotation_matrices
from pulseprograms.sequence import Shape

COUPLINGS_HZ = np.array([[0, 69.86, 47.65], [69.86, 0, -128.1], [47.65, -128.1, 0]])
REGISTER = Register(("19F",) * 3, (0.94,) * 3, (5837.0, 0.0, -4321.5), tuple(map(tuple, COUPLINGS_HZ)), 1.3)
WEIGHTS = (np.ones((3, 3)) - np.eye(3)) / 3


def make_instant_pulses(targets):
    """Return pulses of 1 µs whose one step holds each spin's flip angle in degrees."""
    return [ShapedPulse(Shape(REGISTER.isotopes, 1e-6, (target.flips_deg,)), (0, 0, 0), 0) for target in targets]


def simulate_instant_pulses(stages):
    signs = list_z_signs(3)
    energies_hz = np.sum(signs @ COUPLINGS_HZ * signs, axis=1) / 8 - signs @ REGISTER.offsets_hz / 2
    state = np.eye(8, dtype=complex)[0]
    for element in (element for stage in stages for element in stage.elements):
        half_evolution = np.exp(-1j * np.pi * energies_hz * element.duration_s)
        rotation = np.eye(8)
        if isinstance(element, Shape):
            rotation = make_rotation_matrices(np.radians(element.fields_hz[0]), np.radians(element.phases_deg * 3))
        state = half_evolution * (rotation @ (half_evolution * state))
    return state


def test_uniform_couplings_match_an_independent_linear_programme():
    durations_s = sorted(compute_min_duration_s(COUPLINGS_HZ, sign * 3 * WEIGHTS) for sign in (1, -1))
    assert 2 / np.pi / np.array(durations_s) == pytest.approx([36, 23], abs=0.6)


def test_a_missing_coupling_takes_forever():
    assert compute_min_duration_s(COUPLINGS_HZ * (COUPLINGS_HZ > 0), WEIGHTS) == np.inf


def test_refocused_layers_equal_the_ideal_ones_for_every_cue():
    layers = (Layer(0.9, 0.4, -130), Layer(-1.4, 1.1, 40), Layer(0.5, -0.3, 200))
    anneal = compile_anneal(REGISTER, WEIGHTS, layers, make_instant_pulses)
    cues = list(product((-1, 0, 1), repeat=3))
    for cue, expected in zip(cues, simulate_layers(WEIGHTS, layers, cues), strict=True):
        assert abs(np.vdot(expected, simulate_instant_pulses(anneal.make_stages(cue)))) ** 2 > 0.995


def test_trotter_layers_are_equal_steps_under_a_falling_field():
    layers = make_trotter_layers(IdealAnneal(WEIGHTS, 0.25), LayerCosts(0, 1e-6, 0, 0), 24)
    assert {round(layer.cue_angle_rad / layer.memory_angle_rad, 9) for layer in layers} == {0.25}
    assert len({layer.memory_angle_rad for layer in layers}) == 1
    assert np.ptp(np.diff([layer.driver_deg for layer in layers])) <= 1
    assert abs(simulate_layers(WEIGHTS, layers, [(1, 1, 0)])[0, -1]) ** 2 > 0.9


def test_gradient_of_the_layers_score():
    anneal, costs = IdealAnneal(WEIGHTS, 0.25), LayerCosts(0.01, 0.01, 0.02, 0.03)
    start = np.random.default_rng(1).uniform(-1, 1, 12)

    def compute_score(angles):
        return anneal.compute_score(angles.reshape(3, 4), costs)

    assert check_grad(lambda x: compute_score(x)[0], lambda x: compute_score(x)[1].ravel(), start) < 1e-5


@pytest.mark.parametrize("has_gradients", [True, False])
def test_gradient_of_the_preparations_cost(has_gradients):
    compute_cost = _PreparationModel(REGISTER, has_gradients).compute_cost
    start = np.random.default_rng(1).uniform(0.1, 2, 6 * 7)
    assert check_grad(lambda x: compute_cost(x)[0], lambda x: compute_cost(x)[1], start) < 1e-4
