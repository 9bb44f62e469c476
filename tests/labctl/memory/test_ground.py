import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from labctl.memory import recall, similarity
from labctl.memory.ground import compute_ground_state
from labctl.memory.problem import RecallProblem
from labctl.memory.weights import compute_weight_matrix
from tests.labctl.memory import dense_reference as dense

APPENDIX_A = ["-----", "---+-", "--+-+"]
RULES = ["hebb", "storkey", "projection", "projector", "similarity"]


@st.composite
def generate_cases(draw, max_pattern_count=5):
    neuron_count = draw(st.integers(1, 7))
    indices = draw(st.lists(st.integers(0, 2**neuron_count - 1), min_size=1, max_size=max_pattern_count, unique=True))
    cue = draw(st.lists(st.sampled_from([-1, 0, 1]), min_size=neuron_count, max_size=neuron_count))
    return dense.list_states(neuron_count)[indices], np.array(cue)


def enumerate_ground_states(memory, cue, rule, gamma):
    energies = dense.make_problem_matrix(memory, cue, rule, gamma).diagonal()
    return {tuple(state) for state in dense.list_states(len(cue))[energies < energies.min() + 1e-9]}


def find_nearest(pattern_count, cue):
    return {tuple(pattern) for pattern in pattern_count[pattern_count @ cue == max(pattern_count @ cue)]}


def test_appendix_a():
    results = recall(APPENDIX_A, "-----", model="ground", rule="similarity", gamma=0.1).results
    assert [match.memory_index for match in results] == [0, 1, 2]
    assert [match.probability for match in results] == approx([0.4757, 0.3083, 0.2160], abs=5e-5)
    assert [match.first_order for match in results] == approx([0.4675, 0.3247, 0.2078], abs=5e-5)


def test_the_series_has_the_papers_energy_and_converges_to_the_exact_state():
    distances = np.array([0, 1, 2, 2, 4])
    shifts = 0.03 * (2 * distances - 5)
    second_order = 0.03 * (2 * distances.mean() - 5) - 4 * 0.03**2 * distances.var()
    assert similarity.compute_perturbation_series(shifts, 1)[0] == approx(second_order)
    (energy, probabilities), exact = (
        similarity.compute_perturbation_series(shifts, 14),
        similarity.compute_eigenstates(shifts),
    )
    assert energy == approx(exact.energies[0], abs=1e-10)
    assert probabilities == approx(exact.vectors[:, 0] ** 2, abs=1e-9)


@given(generate_cases(max_pattern_count=1), st.floats(0.01, 0.999))
def test_below_its_bound_one_hebbian_memory_gives_the_nearer_of_itself_and_its_negative(case, fraction):
    memory, cue = case
    problem = RecallProblem.from_arrays(memory, cue)
    assert problem.gamma < problem.gamma_bound == 1 - np.count_nonzero(cue) / (2 * len(cue))
    lowest = enumerate_ground_states(memory, cue, "hebb", fraction * problem.gamma_bound)
    assert lowest == find_nearest(np.vstack([memory, -memory]), cue)


@given(generate_cases().filter(lambda case: case[1].any()), st.floats(0.01, 0.999))
def test_below_its_bound_the_projector_memory_gives_all_the_nearest_patterns(case, fraction):
    memory, cue = case
    problem = RecallProblem.from_arrays(memory, cue, "projector")
    assert problem.gamma < problem.gamma_bound == 1 / (2 * np.count_nonzero(cue))
    assert enumerate_ground_states(memory, cue, "projector", fraction * problem.gamma_bound) == find_nearest(
        memory, cue
    )


@pytest.mark.parametrize(("rule", "cue", "gamma"), [("hebb", "++--", 0.51), ("projector", "----", 0.13)])
def test_above_the_bound_the_worst_case_cue_is_the_ground_state_with_a_note(rule, cue, gamma):
    result = recall(["++++"], cue, model="ground", rule=rule, gamma=gamma)
    assert result.results[0].pattern.tolist() == [1 if symbol == "+" else -1 for symbol in cue]
    assert "bound" in result.notes[0]


@pytest.mark.parametrize("rule", RULES)
@given(case=generate_cases(), gamma=st.sampled_from([0, 0.07, 0.4, 1.3]))
def test_the_ground_state_is_that_of_the_full_matrix(rule, case, gamma):
    memory, cue = case
    _, vectors = dense.find_ground_space(dense.make_problem_matrix(memory, cue, rule, gamma))
    outcome = compute_ground_state(RecallProblem.from_arrays(memory, cue, rule, gamma))
    expected = np.mean(vectors**2, axis=1)
    assert outcome.get_probabilities(dense.list_states(len(cue))) == approx(expected, abs=1e-9)
    listed = {tuple(state) for state, _ in outcome.list_most_probable(2 ** len(cue))}
    assert listed == {tuple(state) for state in dense.list_states(len(cue))[expected > 1e-14]}


@pytest.mark.parametrize("rule", RULES[:3])
@given(case=generate_cases())
def test_weights_follow_their_definitions(rule, case):
    assert compute_weight_matrix(case[0], rule) == approx(dense.compute_weights(case[0], rule), abs=1e-9)


def test_a_few_patterns_have_an_exact_ground_state_at_any_length():
    memory = np.random.default_rng(0).choice([-1, 1], (3, 5000))
    (best,) = recall(memory, memory[2] * (np.arange(5000) < 500), model="ground").results
    assert (best.memory_index, best.probability) == (2, 1)
