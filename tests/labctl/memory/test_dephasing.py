import numpy as np
import pytest
from pytest import approx

from labctl.errors import InputError
from labctl.memory import recall
from tests.labctl.memory import dense_reference as dense


@pytest.mark.parametrize("rate", [0.03, 0.6])
@pytest.mark.parametrize("driver", ["transverse", "projector"])
@pytest.mark.parametrize(("rule", "neuron_count"), [("hebb", 4), ("projector", 3), ("similarity", 3)])
def test_the_anneal_agrees_with_qutips_master_equation(rule, neuron_count, driver, rate):
    qutip = pytest.importorskip("qutip")
    memory, cue = dense.make_half_cued_memory(1, 3, neuron_count)
    problem, size = dense.make_problem_matrix(memory, cue, rule, 0.15), 2**neuron_count
    hamiltonian = [
        qutip.Qobj(problem),
        [qutip.Qobj(dense.make_driver_matrix(driver, neuron_count)), lambda t: 4 - t / 2],
    ]
    jumps = [
        qutip.Qobj((rate / 2) ** 0.5 * dense.embed_operator(dense.Z, k, neuron_count)) for k in range(neuron_count)
    ]
    hamiltonian[0], hamiltonian[1][0] = hamiltonian[0].to("csr"), hamiltonian[1][0].to("csr")
    start = qutip.Qobj(np.full((size, size), 1 / size))
    density = qutip.mesolve(
        hamiltonian, start, np.linspace(0, 8, 9), [jump.to("csr") for jump in jumps]
    ).final_state.full()
    result = recall(memory, cue, rule=rule, driver=driver, gamma=0.15, time=8, field=4, dephasing=rate)
    actual = result.outcome.get_probabilities(dense.list_states(neuron_count))
    assert np.abs(actual - density.diagonal().real).sum() / 2 < 1e-3
    ground = dense.find_ground_space(problem)[1]
    assert result.outcome.ground_probability == approx(np.trace(ground.T @ density @ ground).real, abs=1e-3)


@pytest.mark.parametrize("schedule", ["linear", "optimal"])
@pytest.mark.parametrize("rate", [0.003, 0.1])
def test_the_default_time_is_the_best_one(rate, schedule):
    def compute_probability(time):
        result = recall(["++-", "+-+"], "?+?", dephasing=rate, schedule=schedule, time=time)
        return result.outcome.ground_probability

    scan = [compute_probability(time) for time in np.geomspace(0.5, 200, 14)]
    assert max(scan) > max(scan[0], scan[-1]) + 0.05
    assert compute_probability(None) > max(scan) - 0.01


def test_too_many_neurons_are_refused():
    with pytest.raises(InputError, match="at most 10 neurons"):
        recall(["+" * 40], "+" * 40, dephasing=0.1)
