from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from benchmarks.optimal_control import NONE, TASKS, X_180, Y_90, RotationTask
from benchmarks.qutip_model import REGISTERS
from labctl.simulation.optimal_control import RF_SCALES, optimize_pulse
from labctl.simulation.pulse_problem import PulseProblem


def get_arguments(task, max_field_hz):
    system, offsets_hz = REGISTERS[task.register]
    max_fields_hz = {isotope.name: max_field_hz for isotope in system.isotopes}
    return system, offsets_hz, task.make_target(), task.duration_s, max_fields_hz


@pytest.mark.parametrize(
    "task",
    [
        TASKS["3 spins, 180° on F2"],
        TASKS["3 spins, 90° on F2"],
        TASKS["4 spins, 180° on C2, C3"],
        RotationTask("four mixed", 0.6e-3, (Y_90, NONE, Y_90, NONE)),
    ],
)
def test_pulse_is_robust_smooth_and_within_limits_under_exact_propagation(task):
    pulse = optimize_pulse(*get_arguments(task, 10e3), target_infidelity=2e-3)
    infidelities = [task.compute_infidelity(pulse.step_s, scale * pulse.fields_hz) for scale in RF_SCALES]
    assert np.mean(infidelities) == pytest.approx(pulse.infidelity, abs=1e-5)
    assert pulse.infidelity <= 2e-3
    for errors_hz in list(product((-3, 3), repeat=len(task.rotations_deg)))[::3]:
        assert task.compute_infidelity(pulse.step_s, pulse.fields_hz, errors_hz) < infidelities[1] + 1e-3
    assert np.abs(pulse.fields_hz).max() <= 10e3
    assert pulse.step_s * len(pulse.fields_hz) == pytest.approx(task.duration_s)
    power = np.abs(np.fft.fft(pulse.fields_hz, 1024, axis=0)) ** 2
    assert power[np.abs(np.fft.fftfreq(1024, pulse.step_s)) > 27e3].sum() < 0.005 * power.sum()


def test_robust_pulse_tolerates_rf_errors_better_than_a_plain_one():
    task = TASKS["3 spins, 180° on F2"]
    plain, robust = (
        optimize_pulse(*get_arguments(task, 10e3), target_infidelity=1e-3, rf_scales=scales)
        for scales in ([1], RF_SCALES)
    )
    plain_error, robust_error = (
        task.compute_infidelity(pulse.step_s, 1.05 * pulse.fields_hz) for pulse in (plain, robust)
    )
    assert robust_error < plain_error / 3


def test_unreachable_target_is_reported_truthfully_and_stays_within_limits():
    task = RotationTask("three like", 0.2e-3, (X_180,) * 3)
    pulse = optimize_pulse(*get_arguments(task, 1500), rf_scales=[1], max_iterations=25)
    assert np.abs(pulse.fields_hz).max() <= 1500 and pulse.iteration_count == 25
    assert 0.1 < pulse.infidelity == pytest.approx(task.compute_infidelity(pulse.step_s, pulse.fields_hz), abs=1e-5)


def test_gradient_is_exact_and_curvature_matches_it_near_the_optimum():
    task = RotationTask("three unlike", 0.1e-3, (Y_90, NONE, X_180))
    problem = PulseProblem(*get_arguments(task, 8e3), RF_SCALES)  # The guess exceeds this limit.
    coefficients = problem.guess_coefficients(np.random.default_rng(0), 0.01)
    pulse = problem.evaluate_pulse(coefficients)
    gradient, curvature = problem.differentiate_loss(pulse)
    assert not pulse.is_within_limits
    expected = approx_fprime(coefficients, lambda values: problem.evaluate_pulse(values).loss, 1e-7)
    np.testing.assert_allclose(gradient, expected, atol=2e-6)
    hessian = approx_fprime(
        coefficients, lambda values: problem.differentiate_loss(problem.evaluate_pulse(values))[0], 1e-6
    )
    assert np.linalg.norm(curvature - hessian) < 0.1 * np.linalg.norm(hessian)
