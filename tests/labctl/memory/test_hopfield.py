import numpy as np
import pytest

from labctl.memory import recall
from tests.labctl.memory import dense_reference as dense


@pytest.mark.parametrize("gamma", [0, 0.4])
@pytest.mark.parametrize("rule", ["hebb", "storkey", "projection"])
def test_no_flip_lowers_the_energy_of_a_fixed_point(rule, gamma):
    memory, cue = dense.make_half_cued_memory(0, 6, 12)
    results = recall(memory, cue, model="hopfield", rule=rule, gamma=gamma, top=100).results
    assert sum(match.probability for match in results) == pytest.approx(1)
    for match in results:
        assert np.all(match.pattern * (dense.compute_weights(memory, rule) @ match.pattern + gamma * cue) > -1e-9)


@pytest.mark.parametrize(
    ("patterns", "rule", "is_recalled"), [(20, "hebb", True), (90, "hebb", False), (90, "projection", True)]
)
def test_hebbs_rule_fails_past_its_known_capacity_and_projection_does_not(patterns, rule, is_recalled):
    memory = np.random.default_rng(0).choice([-1, 1], (patterns, 300))
    cue = memory[3] * np.where(np.arange(300) < 20, -1, 1)
    assert (recall(memory, cue, model="hopfield", rule=rule).results[0].memory_index == 3) == is_recalled


def test_the_negative_of_a_pattern_is_named_as_such():
    (best,) = recall(["++++--"], "---?+?", model="hopfield").results
    assert (best.memory_index, best.reversed_index) == (None, 0)
