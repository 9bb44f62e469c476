import math

import numpy as np
import pytest
from pytest import approx

from labctl.errors import InputError
from labctl.memory import spectrum as module
from labctl.memory.adiabatic import Annealer
from labctl.memory.hamiltonian import AnnealHamiltonian
from labctl.memory.problem import RecallProblem
from labctl.memory.spectrum import compute_spectrum
from tests.labctl.memory import dense_reference as dense


@pytest.mark.parametrize("max_dense_size", [0, 400])
@pytest.mark.parametrize("rule", ["hebb", "projector", "similarity"])
def test_levels_are_those_of_the_full_matrix(rule, max_dense_size, monkeypatch):
    monkeypatch.setattr(module, "MAX_DENSE_SIZE", max_dense_size)
    memory, cue = dense.make_half_cued_memory(0, 9, 6)
    annealer = Annealer(RecallProblem.from_arrays(memory, cue, rule))
    assert annealer.space.size == 64  # No two neurons can be exchanged, so every level is listed.
    actual = annealer.get_spectrum(5)
    first, problem_matrix = (
        dense.make_driver_matrix("transverse", 6),
        dense.make_problem_matrix(memory, cue, rule, annealer.problem.gamma),
    )
    levels = np.array(
        [
            np.linalg.eigvalsh(5 * (1 - s) * first + problem_matrix)
            for s in np.r_[1 - actual.fields / 5, np.linspace(0, 1, 400)]
        ]
    )
    assert actual.energies == approx(levels[: len(actual.fields), : actual.energies.shape[1]], abs=1e-6)
    above = dense.find_ground_space(problem_matrix)[1].shape[1]
    assert actual.gap == approx(np.min(levels[:, above] - levels[:, 0]), rel=1e-4)


@pytest.mark.parametrize("rule", ["hebb", "projector", "similarity"])
def test_the_projector_drivers_levels_are_those_that_the_empty_memory_overlaps(rule):
    memory, cue = dense.make_half_cued_memory(0, 3, 6)
    annealer = Annealer(RecallProblem.from_arrays(memory, cue, rule), "projector")
    matrix = 1.5 * dense.make_driver_matrix("projector", 6) + dense.make_problem_matrix(
        memory, cue, rule, annealer.problem.gamma
    )
    energies, vectors = np.linalg.eigh(matrix)
    assert annealer.hamiltonian.levels.compute_lowest_energies(1.5, 4) == approx(
        energies[np.abs(vectors.sum(axis=0)) > 1e-7][:4]
    )


@pytest.mark.parametrize("neuron_count", [10, 30, 60, 1000, 5000])
def test_with_no_cue_the_gap_is_grovers(neuron_count):
    memory = np.random.default_rng(0).choice([-1, 1], (4, neuron_count))
    actual = compute_spectrum(
        AnnealHamiltonian(RecallProblem.from_arrays(memory, np.zeros(neuron_count), "projector"), "projector"), 5
    )
    assert actual.log_gap == approx(math.log(2) + (math.log(4) - neuron_count * math.log(2)) / 2, abs=0.003)
    assert actual.gap_field == approx(1, abs=0.01)


def test_a_flat_landscape_has_no_gap():
    with pytest.raises(InputError, match="no gap"):
        compute_spectrum(AnnealHamiltonian(RecallProblem.from_arrays(np.array([[1, 1], [1, -1]]), np.zeros(2))), 5)
