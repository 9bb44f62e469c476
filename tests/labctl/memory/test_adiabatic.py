import math
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

from labctl.errors import InputError
from labctl.memory import Limits, recall
from labctl.memory.adiabatic import Annealer
from labctl.memory.annealing import compiled_backend, numpy_backend
from labctl.memory.problem import RecallProblem
from tests.labctl.memory import dense_reference as dense

RULES = ["hebb", "storkey", "projection", "projector", "similarity"]
DRIVERS = ["transverse", "projector"]


def compute_total_variation(one, other):
    return np.abs(one - other).sum() / 2


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("pattern_count", "neuron_count", "gamma"), [(1, 1, 0.3), (2, 2, 0.5), (3, 6, 0.1), (9, 5, 0.8)]
)
def test_the_anneal_solves_the_schroedinger_equation(rule, driver, pattern_count, neuron_count, gamma):
    memory, cue = dense.make_half_cued_memory(neuron_count, pattern_count, neuron_count)
    problem_matrix = dense.make_problem_matrix(memory, cue, rule, gamma)
    state = dense.solve_schroedinger(dense.make_driver_matrix(driver, neuron_count), problem_matrix, 8, 4)
    result = recall(memory, cue, rule=rule, driver=driver, gamma=gamma, time=8, field=4, top=2**neuron_count)
    actual = {tuple(match.pattern): match.probability for match in result.results}
    assert (
        compute_total_variation(
            np.array([actual[tuple(s)] for s in dense.list_states(neuron_count)]), np.abs(state) ** 2
        )
        < 1e-3
    )
    energy, ground = dense.find_ground_space(problem_matrix)
    assert result.ground_energy == approx(energy)
    assert result.outcome.ground_probability == approx(np.sum(np.abs(state @ ground) ** 2), abs=1e-3)


def test_the_compiled_anneal_agrees_with_qutip():
    qutip = pytest.importorskip("qutip")
    memory, cue = dense.make_half_cued_memory(0, 14, 12)
    annealer = Annealer(RecallProblem.from_arrays(memory, cue, gamma=0.3))
    assert annealer.space.size == 4096  # No symmetry to help, and just large enough for the kernel.
    spins = dense.list_states(12)
    energies = -0.5 * np.sum(spins @ dense.compute_weights(memory, "hebb") * spins, axis=1) - 0.3 * spins @ cue
    flips = sum(qutip.expand_operator(qutip.sigmax(), [2] * 12, neuron) for neuron in range(12))
    hamiltonian = [qutip.qdiags(energies, 0, dims=flips.dims), [flips, lambda t: -2.5 * (1 - t / 6)]]
    state = qutip.sesolve(hamiltonian, qutip.Qobj(np.full(4096, 1 / 64), dims=[[2] * 12, [1]]), np.linspace(0, 6, 7))
    actual = annealer.run(annealer.make_schedule(6, 5)).get_probabilities(spins)
    assert compute_total_variation(actual, np.abs(state.final_state.full().ravel()) ** 2) < 1e-3


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize(
    "sizes", [(14, 13, 12, 1), (11, 10, 9, 8, 7), (6, 5, 4, 3, 2, 1), (2, 2, *[1] * 14), (40, 17, 15, 2, 1), (300, 20)]
)
@pytest.mark.parametrize("rule", ["hebb", "similarity"])
def test_the_kernel_agrees_with_double_precision_for_every_size_of_group(rule, sizes, thread_count, monkeypatch):
    monkeypatch.setattr(compiled_backend, "AMPLITUDES_PER_THREAD", 1)
    monkeypatch.setattr(compiled_backend.numba.config, "NUMBA_NUM_THREADS", thread_count)
    memory = np.repeat(dense.list_states(5)[: len(sizes)], sizes, axis=0).T
    annealer = Annealer(RecallProblem.from_arrays(np.unique(memory, axis=0), memory[1], rule))
    space, schedule = annealer.space, annealer.make_schedule(1 if max(sizes) < 100 else 0.1, 5)
    assert sorted(space.sizes) == sorted(sizes)
    for until in (2, None):
        actual, stored = compiled_backend.evolve_state(space, schedule.iterate_segments(until))
        expected = numpy_backend.evolve_state(space, schedule.iterate_segments(until))
        assert compute_total_variation(actual, np.abs(expected) ** 2) < 1e-5
        if rule == "similarity":
            assert stored == approx(expected[space.stored_classes], rel=1e-3, abs=1e-7)


@pytest.mark.parametrize(
    ("rule", "pattern_count", "neuron_count", "time", "field"),
    [("hebb", 6, 16, 20, 5), ("hebb", 4, 8, 400, 5), ("projection", 3, 12, 60, 20), ("projector", 3, 10, 150, 10)],
)
def test_the_default_steps_have_converged(rule, pattern_count, neuron_count, time, field):
    annealer = Annealer(RecallProblem.from_arrays(*dense.make_half_cued_memory(1, pattern_count, neuron_count), rule))
    schedule, states = annealer.make_schedule(time, field), dense.list_states(neuron_count)
    finer = annealer.run(annealer.make_schedule(time, field, 2 * schedule.step_count))
    assert (
        compute_total_variation(annealer.run(schedule).get_probabilities(states), finer.get_probabilities(states))
        < 2e-3
    )


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_defaults_reach_appendix_a(driver):
    result = recall(["-----", "---+-", "--+-+"], "-----", rule="similarity", driver=driver, top=3)
    assert result.outcome.ground_probability > 0.995
    assert [match.probability for match in result.results] == approx([0.476, 0.308, 0.216], abs=0.01)


def test_equidistant_patterns_are_recalled_in_superposition():
    first, second = recall(["++--", "+-+-", "---+"], "+??-", rule="projector", top=2).results
    assert {first.memory_index, second.memory_index} == {0, 1}
    assert first.probability == approx(second.probability) == approx(0.5, abs=0.01)


def test_forty_neurons_recall_one_of_three_patterns():
    memory = np.random.default_rng(2).choice([-1, 1], (3, 40))
    best = recall(memory, memory[1] * (np.arange(40) < 20), time=20).results[0]
    assert best.memory_index == 1
    assert best.probability > 0.6


@pytest.mark.parametrize("neuron_count", [1000, 3000])
def test_a_large_projector_anneal_reports_the_required_time(neuron_count):
    memory = np.random.default_rng(0).choice([-1, 1], (100, neuron_count))
    cue = memory[7] * (np.arange(neuron_count) < neuron_count // 2)
    assert recall(memory, cue, model="ground", rule="projector").results[0].memory_index == 7
    result = recall(memory, cue, rule="projector", driver="projector")
    assert "Nothing is recalled yet" in str(result)
    assert result.to_json()["log10_time_needed"] == approx(neuron_count * math.log10(2), abs=1)
    assert result.results[0].log10_probability == approx(-neuron_count * math.log10(2), abs=3)


@pytest.mark.parametrize("rule", ["projector", "similarity"])
def test_the_landau_zener_time_gives_the_predicted_probability(rule):
    annealer = Annealer(RecallProblem.from_arrays(*dense.make_half_cued_memory(3, 3, 13), rule), "projector")
    time = math.exp(annealer.estimate_log_time(3, error=0.5))
    assert annealer.run(annealer.make_schedule(time, 3)).ground_probability == approx(0.5, abs=0.03)


@pytest.mark.parametrize(("rule", "driver"), [("hebb", "transverse"), ("projector", "projector")])
def test_shots_follow_the_probabilities(rule, driver):
    options = {"rule": rule, "driver": driver, "time": 2, "shots": 40_000, "top": 64}
    result = recall(*dense.make_half_cued_memory(0, 2, 6), **options)
    observed = {tuple(match.pattern): match.count for match in result.shots}
    assert sum(observed.values()) == 40_000
    for match in result.results:
        expected = 40_000 * match.probability
        assert abs(observed.get(tuple(match.pattern), 0) - expected) < 5 * math.sqrt(expected + 1)
    assert result.to_json() == recall(*dense.make_half_cued_memory(0, 2, 6), **options).to_json()


@pytest.mark.parametrize("model", ["adiabatic", "ground"])
def test_too_large_a_problem_is_refused_with_the_memory_it_needs(model):
    memory = np.random.default_rng(0).choice([-1, 1], (30, 1100))
    with pytest.raises(InputError, match=r"would need \d.\d+e\+3\d\d GiB"):
        recall(memory, memory[0], model=model)


def test_memory_and_time_limits_are_enforced():
    memory, cue = dense.make_half_cued_memory(0, 12, 16)
    with pytest.raises(InputError, match="GiB"):
        recall(memory, cue, limits=Limits(memory_bytes=2**20))
    with pytest.raises(InputError, match="would take"):
        recall(memory, cue, time=1e5, limits=Limits(seconds=5))
    annealer = Annealer(RecallProblem.from_arrays(memory, cue), limits=Limits(seconds=5, start_time_s=-math.inf))
    with pytest.raises(InputError, match="stopped"):
        annealer.run(annealer.make_schedule(1))


def test_a_small_problem_loads_no_heavy_library():
    script = "import sys, labctl.memory as m; m.recall(['+-'], '+?'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "scipy", "matplotlib"} & set(loaded)
