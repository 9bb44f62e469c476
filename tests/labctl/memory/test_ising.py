import pytest

from labctl.errors import InputError
from labctl.memory.ising import find_ground_states
from labctl.memory.neurons import read_cue_neurons
from labctl.memory.weights import compute_weight_matrix
from tests.labctl.memory import dense_reference as dense

TABLE_1 = [
    ((-1, 0), [(-1, 1)], [(-1, -1)]),
    ((1, 0), [(1, -1)], [(1, 1)]),
    ((0, -1), [(1, -1)], [(-1, -1)]),
    ((0, 1), [(-1, 1)], [(1, 1)]),
    ((0, 0), [(-1, 1), (1, -1)], [(-1, -1), (1, 1)]),
]


def find_pair_ground_states(w, cue, gamma=0.5):
    return find_ground_states([[0, w], [w, 0]], cue, gamma)


@pytest.mark.parametrize(("cue", "opposite", "equal"), TABLE_1)
def test_table_1(cue, opposite, equal):
    assert find_pair_ground_states(-1, cue) == opposite
    assert find_pair_ground_states(1, cue) == equal


def test_a_full_cue_gives_the_nearest_memories():
    assert find_pair_ground_states(-1, (1, -1)) == [(1, -1)]
    assert find_pair_ground_states(-1, (1, 1)) == [(-1, 1), (1, -1)]


def test_a_large_gamma_makes_the_cue_the_ground_state():
    assert find_pair_ground_states(-1, (1, 1), gamma=1.03) == [(1, 1)]


@pytest.mark.parametrize("neuron_count", [3, 4, 7])
def test_ground_states_are_those_of_the_full_matrix(neuron_count):
    memory, cue = dense.make_half_cued_memory(0, 3, neuron_count)
    energies = dense.make_problem_matrix(memory, cue, "hebb", 0.25).diagonal()
    expected = dense.list_states(neuron_count)[energies < energies.min() + 1e-9]
    assert find_ground_states(compute_weight_matrix(memory), cue, 0.25) == list(map(tuple, expected.tolist()))


@pytest.mark.parametrize("cue", [[1, 2, 0], ["++?", "+-?"]])
def test_a_cue_of_neurons_is_one_row_of_bipolar_values(cue):
    with pytest.raises(InputError, match="case 1: expected one cue"):
        read_cue_neurons(cue, "case 1")
