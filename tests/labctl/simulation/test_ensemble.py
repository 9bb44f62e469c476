from itertools import combinations
from operator import mul

import numpy as np
import pytest
from scipy.linalg import expm

from benchmarks.qutip_model import FORMATE, IDEAL_FORMATE, REGISTERS, QutipModel, make_system
from labctl.simulation.ensemble import SpinEnsemble
from labctl.simulation.pathways import COIL_WIDTH, Gradient
from labctl.simulation.states import compute_overlap, make_product_operator, make_pure_state, make_uniform_state


def draw_state(system, rng):
    return make_pure_state(rng.normal(size=2 * 2 ** len(system.spins)).view(complex))


def draw_fields_hz(system, rng, step_count, sigma_hz):
    return rng.normal(0, sigma_hz, (step_count, 2 * len(system.isotopes))).view(complex)


def play_intervals(ensemble, state, durations_s, fields_hz):
    states = np.broadcast_to(state, ensemble.equilibrium.shape)
    return ensemble.evolve_states(states, ensemble.make_evolutions(durations_s, fields_hz))


def measure_operator(states, letters):
    return compute_overlap(make_product_operator(letters), states.mean(axis=0))


@pytest.mark.parametrize("name", REGISTERS)
def test_pulses_and_delays_match_qutip(name):
    system, offsets_hz = REGISTERS[name]
    rng = np.random.default_rng(0)
    state, idle_hz = draw_state(system, rng), draw_fields_hz(system, rng, 1, 0)
    parts = [
        (4e-6, draw_fields_hz(system, rng, 120, 3000)),
        (0.04, idle_hz),
        (1e-5, draw_fields_hz(system, rng, 1, 20_000)),
        (3e-3, draw_fields_hz(system, rng, 2, 300)),
    ]
    durations_s = np.concatenate([np.full(len(fields), duration_s) for duration_s, fields in parts])
    fields_hz = np.concatenate([fields for _, fields in parts])
    expected = QutipModel(system, offsets_hz).evolve_state(state, durations_s, fields_hz)
    (actual,) = play_intervals(SpinEnsemble(system, offsets_hz), state, durations_s, fields_hz)
    assert np.abs(actual - expected).max() < 1e-4


@pytest.mark.parametrize("name", REGISTERS)
def test_long_delay_and_fid_match_qutip(name):
    system, offsets_hz = REGISTERS[name]
    model, ensemble = QutipModel(system, offsets_hz), SpinEnsemble(system, offsets_hz)
    state, idle_hz = draw_state(system, np.random.default_rng(1)), np.zeros((1, len(system.isotopes)))
    expected = model.evolve_state(state, 0.31, idle_hz)
    assert np.abs(play_intervals(ensemble, state, 0.31, idle_hz) - expected).max() < 1e-5
    x, y = (drive.full() / np.pi for drive in model.drives[-2:])
    signal = ensemble.compute_signal(state[None], len(system.isotopes) - 1, 0.01, 1e-3, 301)
    assert signal[-1] == pytest.approx(np.trace((x + 1j * y) @ expected), abs=1e-4)


def test_isochromats_match_separate_simulations():
    rng = np.random.default_rng(2)
    state, durations_s = draw_state(FORMATE, rng), np.append(np.full(200, 5e-5), 0.02)
    fields_hz = np.append(np.linspace(600, 0, 200) * np.exp(0.03j * np.arange(200) + 1j), 0)[:, None] * [1, 0.9j]
    states = play_intervals(SpinEnsemble(FORMATE, (5.0, 0.0), rf_spread=0.2, shim_hz=30), state, durations_s, fields_hz)
    losses = ((np.arange(16) + 0.5) / 16) ** 2
    for index in (0, 15):
        loss = losses[index] - losses.mean()
        model = QutipModel(FORMATE, (5 - 30 * loss, -30 * loss * 0.2514502))
        assert np.abs(states[index] - model.evolve_state(state, durations_s, fields_hz * (1 - 0.2 * loss))).max() < 1e-4


def test_inversion_recovers_with_t1():
    ensemble = SpinEnsemble(FORMATE, (0.0, 0.0))
    states = play_intervals(ensemble, ensemble.equilibrium, [1e-9, 1.0], [[5e8, 0], [0, 0]])
    ratio = measure_operator(states, "z1") / measure_operator(ensemble.equilibrium, "z1")
    assert ratio == pytest.approx(1 - 2 * np.exp(-1 / 1.6), abs=1e-5)


def test_gradient_dephases_and_opposite_gradient_refocuses():
    ensemble, states = SpinEnsemble(IDEAL_FORMATE, (0.0, 0.0)), make_uniform_state(2)[None]
    np.testing.assert_allclose(ensemble.evolve_states(states, [Gradient(80)]), [np.eye(4) / 4], atol=1e-9)
    np.testing.assert_allclose(ensemble.evolve_states(states, [Gradient(80), Gradient(-80)]), states, atol=1e-9)


def test_gradient_leaves_zero_quantum_coherence_of_like_spins_only():
    states = make_pure_state([0, 1, 1, 0])[None]
    like, unlike = (SpinEnsemble(make_system(["1H", name], [10]), (0.0, 0.0)) for name in ("1H", "19F"))
    assert like.evolve_states(states, [Gradient(300)])[0, 1, 2] == pytest.approx(0.5)
    assert unlike.evolve_states(states, [Gradient(300)])[0, 1, 2] == pytest.approx(0)


@pytest.mark.parametrize("all_turns", [(6, 12, -6, 2), (3, 1), (20, 8, 8, -20, 16)])
def test_pathways_match_an_average_over_slices(all_turns):
    """The gradients are weak and commensurate, so that many echoes form."""
    system, offsets_hz = make_system(["1H", "1H", "13C"], [12, 140, -5]), (200.0, -150.0, 0.0)
    rng = np.random.default_rng(3)
    state, fields_hz = draw_state(system, rng), draw_fields_hz(system, rng, len(all_turns), 400)
    ensemble, model = SpinEnsemble(system, offsets_hz), QutipModel(system, offsets_hz)
    heights = np.linspace(-1, 1, 601)
    steps, slices = [], state
    for turns, fields in zip(all_turns, fields_hz, strict=True):
        steps += [Gradient(turns), *ensemble.make_evolutions(1e-3, [fields])]
        hamiltonian = (model.static + sum(map(mul, fields.view(float).tolist(), model.drives, strict=True))).full()
        winding = np.exp(-2j * np.pi * turns * np.outer(heights, model.deviation.diagonal()))
        unitaries = expm(-1e-3j * hamiltonian) * winding[:, None]
        slices = unitaries @ slices @ unitaries.conj().mT
    expected = np.average(slices, axis=0, weights=np.exp(-((heights / COIL_WIDTH) ** 2) / 2))
    assert np.abs(ensemble.evolve_states(state[None], steps) - expected).max() < 1e-3


def test_shim_error_shortens_the_fid_but_not_the_echo():
    ensemble = SpinEnsemble(IDEAL_FORMATE, (0.0, 0.0), shim_hz=20)
    durations_s = [1e-9, 8 / 195, 1e-9, 8 / 195]
    decayed, echo = (
        play_intervals(ensemble, ensemble.equilibrium, durations_s, [[2.5e8j, 0], [0, 0], [refocusing_hz, 0], [0, 0]])
        for refocusing_hz in (0, 5e8)
    )
    assert abs(measure_operator(decayed, "x1")) < 1
    assert measure_operator(echo, "x1") == pytest.approx(2, abs=1e-4)


def test_shim_error_scales_with_gamma():
    ensemble = SpinEnsemble(make_system(["1H", "13C"], [0]), (0.0, 0.0), shim_hz=20)
    states = np.broadcast_to(make_uniform_state(2), ensemble.equilibrium.shape)
    hydrogen = ensemble.compute_signal(states, 0, 0, 0.01, 6)
    assert abs(hydrogen[-1]) < 0.7 * abs(hydrogen[0])
    assert ensemble.compute_signal(states, 1, 0, 0.01 / 0.2514502, 6) == pytest.approx(hydrogen)


@pytest.mark.slow
def test_seven_weakly_coupled_spins_give_the_first_order_fid():
    couplings_hz = np.random.default_rng(4).uniform(-8, 8, 21)
    offsets_hz = (-15000.0, -11300.0, -5200.0, 900.0, 4100.0, 9700.0, 15000.0)
    system = make_system(["13C"] * 7, couplings_hz, 1000, 0.5)
    ensemble = SpinEnsemble(system, offsets_hz)
    states = play_intervals(ensemble, ensemble.equilibrium, [30, 1e-9], [[0], [2.5e8j]])
    times_s = np.arange(200) * 5e-4
    lines = np.exp(-2j * np.pi * np.outer(offsets_hz, times_s) - times_s / 0.5)
    for pair, j_hz in zip(combinations(range(7), 2), couplings_hz, strict=True):
        lines[list(pair)] *= np.cos(np.pi * j_hz * times_s)
    signal = ensemble.compute_signal(states, 0, 0, 5e-4, 200) / (64 * 0.2514502)
    assert np.abs(signal - lines.sum(axis=0)).max() < 0.02
