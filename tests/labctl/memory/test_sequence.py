import pickle

import numpy as np
import pytest
from pytest import approx
from scipy.linalg import hadamard

from labctl.errors import InputError
from labctl.memory import recall
from labctl.memory.transitions import CycleWeights
from tests.labctl.memory import dense_reference as dense

MODELS = ["adiabatic", "ground", "hopfield", "holographic"]
CYCLE = hadamard(8)[[1, 2, 4]]


def list_indices(sequence):
    return [step.results[0].memory_index for step in sequence]


def sum_outer_products(patterns):
    return sum(np.outer(patterns[(k + 1) % len(patterns)], patterns[k]) for k in range(len(patterns)))


def test_the_weights_are_the_sum_of_outer_products():
    rng = np.random.default_rng(0)
    patterns, state = rng.choice([-1, 1], (5, 20)), rng.choice([-1, 1], 20)
    assert CycleWeights(patterns) @ state == approx(sum_outer_products(patterns) @ state / 20)
    assert CycleWeights(patterns, projection=True) @ patterns[4] == approx(patterns[0])


@pytest.mark.parametrize("rule", [None, "hebb"])
@pytest.mark.parametrize("model", MODELS)
def test_a_damaged_cue_starts_the_cycle_after_its_pattern(model, rule):
    cue, options = CYCLE[1] * (np.arange(8) < 6), {"time": 40} if model == "adiabatic" else {}
    sequence = recall(CYCLE, cue, model=model, rule=rule, sequence=7, **options)
    assert (sequence.start.results[0].memory_index, list_indices(sequence)) == (1, [2, 0, 1, 2, 0, 1, 2])
    assert not sequence.notes


@pytest.mark.parametrize("model", ["ground", "hopfield"])
def test_correlated_patterns_follow_the_cycle_by_default_and_hebbs_failure_is_reported(model):
    memory = np.where(np.random.default_rng(0).random((5, 16)) < 0.25, -1, 1)
    assert list_indices(recall(memory, memory[3], model=model, sequence=6)) == [4, 0, 1, 2, 3, 4]
    assert "does not follow" in repr(recall(memory, memory[3], model=model, rule="hebb", sequence=6))


@pytest.mark.parametrize("coding", ["amplitude", "phase", "both", "gabor"])
def test_images_form_a_cycle_in_every_coding(coding):
    images = np.random.default_rng(0).uniform(0, 255, (4, 24, 24))
    sequence = recall(images, images[2:3], coding=coding, sequence=3)
    assert list_indices(sequence) == [3, 0, 1]
    assert np.corrcoef(sequence.recalled[1].ravel(), images[0].ravel())[0, 1] > 0.99
    assert all(axes.has_data() for axes in sequence.plot().axes)


def test_the_command_prints_the_usual_object_for_each_step(cli, tmp_path):
    np.savetxt(tmp_path / "cycle.txt", CYCLE)
    options = "recall", tmp_path / "cycle.txt", "--cue", "+-+-+-??", "--model", "ground", "--json"
    steps = cli(*options, "--sequence", 2, "--plot", tmp_path / "steps.png").json["sequence"]
    assert [step["results"][0]["pattern"] for step in steps] == CYCLE[1:].tolist()
    assert set(steps[0]) == set(cli(*options).json)


def test_a_repeated_pattern_may_only_close_the_cycle():
    assert list_indices(recall(CYCLE[[0, 1, 2, 0]], CYCLE[2], model="ground", sequence=2)) == [0, 1]
    with pytest.raises(InputError, match="patterns 0 and 2 are equal"):
        recall(CYCLE[[0, 1, 0, 2]], CYCLE[0], model="ground", sequence=2)


@pytest.mark.parametrize("model", MODELS)
def test_own_weights_define_the_order(model):
    sequence = recall(CYCLE, CYCLE[0], model=model, weights=sum_outer_products(CYCLE).T, sequence=3, time=40)
    assert list_indices(sequence) == [2, 1, 0]


def test_own_weights_are_annealed_with_their_symmetric_part():
    weights, cue, states = (
        np.random.default_rng(0).normal(size=(5, 5)),
        np.array([1, -1, 0, 0, 1]),
        dense.list_states(5),
    )
    energies = -0.5 * (np.sum(states @ weights * states, axis=1) - np.trace(weights)) - 0.4 * states @ cue
    state = dense.solve_schroedinger(dense.make_driver_matrix("transverse", 5), np.diag(energies), 6, 5)
    result = recall(None, cue, weights=weights, time=6, field=5)
    assert result.outcome.get_probabilities(states) == approx(np.abs(state) ** 2, abs=1e-3)
    assert "symmetric part" in result.notes[0]
    assert result.plot("landscape").axes
    assert recall(None, cue, weights=weights, model="ground").recalled.tolist() == states[energies.argmin()].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.ones((8, 7))}, "N×N"),
        ({"weights": np.ones((7, 7))}, "7×7, but the patterns have 8"),
        ({"weights": np.full((8, 8), np.nan)}, "nan"),
        ({"weights": np.ones((8, 8)), "rule": "hebb"}, "give one of them"),
        ({"weights": np.ones((8, 8)), "model": "holographic"}, "only for a sequence"),
        ({"sequence": 0}, "positive"),
        ({"sequence": 10**12}, "GiB"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        recall(CYCLE, CYCLE[0], **{"model": "ground"} | options)


@pytest.mark.parametrize("model", MODELS)
def test_results_can_be_pickled_and_listed_without_arrays(model):
    sequence = recall(CYCLE, CYCLE[0], model=model, sequence=1, shots=5, time=5)
    assert pickle.loads(pickle.dumps(sequence)).to_json() == sequence.to_json()
    for key in "'pattern'", "'recalled'":
        assert key not in str(sequence.to_json(include_arrays=False))
