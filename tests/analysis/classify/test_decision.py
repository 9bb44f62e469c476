import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.classify import PopulationEstimate, select_patterns
from analysis.classify.residuals import compute_residuals, estimate_excess_variance

# The lines of the first spin, and then of the second, for the states 00, 01, 10 and 11.
DESIGN = np.array([[1.0, 0, -1, 0], [0, 1, 0, -1], [1, -1, 0, 0], [0, 0, 1, -1]])
LINE_LABELS = np.array(["A", "A", "B", "B"])


@pytest.mark.parametrize(
    ("populations", "expected"),
    [
        ([0.1574, 0.6380, 0.1606, 0.0439], ((-1, 1),)),
        ([0.1016, 0.3984, 0.3984, 0.1016], ((-1, 1), (1, -1))),
        ([0.17, 0.39, 0.39, 0.05], ((-1, 1), (1, -1))),
        ([0.25] * 4, ()),
        ([0.5, 0.3, 0.1, 0.1], ()),
        ([0.55, 0.25, 0.25, -0.05], ()),
        ([0.22, 0.03, 0.03, 0.22, 0.22, 0.03, 0.03, 0.22], ((-1, -1, -1), (-1, 1, 1), (1, -1, -1), (1, 1, 1))),
    ],
)
def test_patterns_stand_above_the_rest_and_are_comparable(populations, expected):
    assert select_patterns(populations, margin=0.02) == expected


@given(st.permutations(range(8)))
def test_the_decision_does_not_depend_on_the_order_of_the_states(order):
    populations = np.array([0.38, 0.33, 0.1, 0.07, 0.05, 0.04, 0.02, 0.01])[order]
    states = [int("".join("01"[neuron > 0] for neuron in pattern), 2) for pattern in select_patterns(populations)]
    assert sorted(order[state] for state in states) == [0, 1]


def test_the_errors_match_the_scatter_of_the_estimates():
    rng, truth, errors = np.random.default_rng(0), np.array([0.1, 0.6, 0.2, 0.1]), np.array([0.01, 0.01, 0.05, 0.05])
    estimates = [
        PopulationEstimate(LINE_LABELS, rng.normal(DESIGN @ truth, errors), DESIGN, np.diag(errors**2), 0.0)
        for _ in range(600)
    ]
    populations = np.array([estimate.populations for estimate in estimates])
    np.testing.assert_allclose(populations.mean(axis=0), truth, atol=0.003)
    np.testing.assert_allclose(populations.std(axis=0), estimates[0].errors, rtol=0.1)


def test_one_spin_alone_assumes_a_common_background():
    estimate = PopulationEstimate(LINE_LABELS[:2], np.array([0.0, -0.6]), DESIGN[:2], np.eye(2) * 1e-6, 0.0)
    assert not estimate.is_determined
    np.testing.assert_allclose(estimate.populations, [0.1, 0.1, 0.1, 0.7], atol=1e-9)


def test_the_residual_shows_only_what_no_populations_explain():
    lines, covariance = DESIGN @ [0.7, 0.1, 0.15, 0.05], np.eye(4) * 1e-8
    assert estimate_excess_variance([compute_residuals(lines, covariance, DESIGN)]) == 0
    excess = estimate_excess_variance([compute_residuals(lines + np.array([0.2, 0, 0, 0]), covariance, DESIGN)])
    assert excess == pytest.approx(0.1**2, rel=1e-3)
