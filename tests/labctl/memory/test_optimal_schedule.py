import math

import numpy as np
import pytest
from pytest import approx
from scipy.integrate import solve_ivp

from labctl.memory import recall
from labctl.memory.adiabatic import Annealer
from labctl.memory.problem import RecallProblem
from tests.labctl.memory import dense_reference as dense


def make_search(neuron_count, schedule_kind="optimal"):
    """Return Grover's search for one state: a projector memory and driver, with no cue."""
    problem = RecallProblem.from_arrays(np.ones((1, neuron_count)), np.zeros(neuron_count), "projector")
    return Annealer(problem, "projector", schedule_kind=schedule_kind)


@pytest.mark.parametrize("neuron_count", [6, 20, 36])
def test_the_search_schedule_is_the_tangent_of_roland_and_cerf(neuron_count):
    fraction = 2.0**-neuron_count  # The squared gap is (Λ − centre)² + min_gap².
    centre, min_gap = 1 - 2 * fraction, 2 * math.sqrt(fraction * (1 - fraction))
    times = np.linspace(0, 100, 51)
    expected = np.interp(times, [0, 100], np.arctan((np.array([10, 0]) - centre) / min_gap))
    fields = make_search(neuron_count).make_schedule(100, 10).compute_fields(times)
    assert np.arctan((fields - centre) / min_gap) == approx(expected, abs=0.03)


@pytest.mark.parametrize("rule", ["hebb", "similarity"])
def test_the_anneal_solves_the_schroedinger_equation_with_the_local_adiabatic_condition(rule):
    memory, cue = dense.make_half_cued_memory(0, 9, 5)
    driver, problem = dense.make_driver_matrix("transverse", 5), dense.make_problem_matrix(memory, cue, rule, 0.2)
    excited_index = dense.find_ground_space(problem)[1].shape[1]
    fields = np.linspace(0, 6, 1500)
    levels = np.linalg.eigvalsh(fields[:, None, None] * driver + problem)
    slowness = (levels[:, excited_index] - levels[:, 0]) ** -2
    slowness *= 12 / np.trapezoid(slowness, fields)

    def compute_derivative(field, state):
        return 1j * np.interp(field, fields, slowness) * ((field * driver + problem) @ state)

    state = solve_ivp(compute_derivative, (6, 0), np.full(32, 32**-0.5, complex), rtol=1e-7, atol=1e-9).y[:, -1]
    result = recall(memory, cue, rule=rule, gamma=0.2, time=12, field=6, schedule="optimal")
    assert result.outcome.space.size == 32  # No symmetry hides a level.
    assert result.outcome.get_probabilities(dense.list_states(5)) == approx(np.abs(state) ** 2, abs=2e-3)


@pytest.mark.parametrize("error", [0.5, 0.1, 0.01])
def test_the_closed_form_time_gives_its_probability_where_the_linear_schedule_fails(error):
    optimal, linear = make_search(22), make_search(22, "linear")
    time = math.exp(optimal.estimate_log_time(10, error))
    assert optimal.run(optimal.make_schedule(time, 10)).ground_probability == approx(1 - error, abs=0.005)
    assert linear.run(linear.make_schedule(time, 10)).ground_probability < 0.01


def test_a_large_search_reports_the_square_root_of_the_linear_time():
    memory = np.random.default_rng(0).choice([-1, 1], (3, 1000))
    result = recall(
        memory, memory[0] * (np.arange(1000) < 500), rule="projector", driver="projector", schedule="optimal"
    )
    assert result.to_json()["log10_time_needed"] == approx(500 * math.log10(2), abs=1)


def test_the_spectrum_is_reported_against_the_schedules_own_time():
    options = {"rule": "projector", "driver": "projector", "time": 50, "field": 10, "spectrum": True}
    linear, optimal = (
        recall(["+" * 12], "?" * 12, schedule=kind, **options).to_json() for kind in ("linear", "optimal")
    )
    assert (linear["gap_fraction"], optimal["gap_fraction"]) == approx((0.9, 0.5), abs=0.02)
    assert (optimal["schedule"], optimal["gap"]) == ("optimal", approx(1 / 32, rel=1e-3))
