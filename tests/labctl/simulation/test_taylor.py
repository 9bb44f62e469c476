import numpy as np
import pytest

from benchmarks.qutip_model import FORMATE, QutipModel
from labctl.simulation.liouvillian import make_ramp_propagator, make_weights, vectorize_states
from labctl.simulation.states import make_pure_state, make_uniform_state

PROPAGATOR = make_ramp_propagator(FORMATE)
INITIAL = vectorize_states(make_uniform_state(2))


def draw_ramps(ramp_count, step_count, max_step_s):
    rng = np.random.default_rng(ramp_count)
    fields_hz = rng.normal(0, 400, (ramp_count, step_count, 2))
    return rng.uniform(0, max_step_s, ramp_count), fields_hz, rng.normal(0, 200, (ramp_count, 1, 2))


@pytest.mark.parametrize(("ramp_count", "step_count", "max_step_s"), [(1, 1, 1e-6), (70, 20, 5e-4), (3, 4, 0.05)])
def test_series_matches_qutip(ramp_count, step_count, max_step_s):
    steps_s, fields_hz, offsets_hz = draw_ramps(ramp_count, step_count, max_step_s)
    states = PROPAGATOR.propagate_states(make_weights(steps_s, fields_hz, offsets_hz), INITIAL)
    for index in (0, -1):
        model = QutipModel(FORMATE, -offsets_hz[index, 0])
        expected = model.evolve_state(make_uniform_state(2), steps_s[index], fields_hz[index], is_polarized=False)
        np.testing.assert_allclose(states[index], vectorize_states(expected), atol=1e-7)


@pytest.mark.parametrize("max_step_s", [3e-4, 5e-3])
def test_gradients_match_finite_differences(max_step_s):
    weights = make_weights(*draw_ramps(2, 3, max_step_s))
    targets = vectorize_states(np.array([make_pure_state([0, 1, 1, 0]), make_pure_state([1, 1j, 0, 0])]))
    states, compute_gradients = PROPAGATOR.differentiate_states(weights, INITIAL)
    gradients = compute_gradients(targets)

    def compute_overlaps(weights):
        return (PROPAGATOR.propagate_states(weights, INITIAL) * targets).sum(axis=1)

    np.testing.assert_allclose(states[:, -1], PROPAGATOR.propagate_states(weights, INITIAL), atol=1e-9)
    for step, generator in np.ndindex(3, 5):
        delta = np.zeros_like(weights)
        delta[:, step, generator] = size = 1e-5 if generator else 1e-7
        difference = (compute_overlaps(weights + delta) - compute_overlaps(weights - delta)) / (2 * size)
        assert gradients[:, step, generator] == pytest.approx(difference, rel=1e-4, abs=1e-5)
