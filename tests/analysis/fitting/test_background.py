"""Broad doublets around a tall Gaussian solvent peak, as in the 1H spectra of a 1H-31P desktop instrument."""

import numpy as np
import pytest
from pytest import approx

from analysis.fitting import ExpectedMultiplet, fit_doublet, fit_reference, fit_with_reference
from tests.analysis.fitting.synthetic import make_signal

J_HZ = 697.0


def make_gaussian_signal(random, left, right, width_hz, solvent_area):
    width_hz, center_hz = width_hz * random.uniform(0.8, 1.3), random.uniform(25, 55)
    return make_signal(
        random.integers(10**6),
        left=left,
        right=right,
        j_hz=J_HZ,
        center_hz=center_hz,
        width_hz=0,
        others=[(solvent_area, center_hz + 1, 0)],
        envelope=lambda t: np.exp(-((np.pi * width_hz * t) ** 2) / (4 * np.log(2))),
    )


@pytest.mark.parametrize("width_hz", [30, 45])
@pytest.mark.parametrize("solvent_area", [6, 12])
def test_a_gaussian_solvent_peak_neither_attracts_the_lines_nor_inflates_their_errors(width_hz, solvent_area):
    random = np.random.default_rng([width_hz, solvent_area])
    thermal = make_gaussian_signal(random, 1, 1, width_hz, solvent_area)
    references, doublet = fit_reference(thermal, {"H": ExpectedMultiplet((J_HZ,))}), fit_doublet(thermal, J_HZ)
    for left, right in [(0.6, 0), (-0.3, 0.3), (0.03, -0.33)]:
        signal = make_gaussian_signal(random, left, right, width_hz, solvent_area)
        [fit] = fit_with_reference([signal], references)["H"]
        assert (fit.amplitudes, fit.problem) == (approx([right, left], abs=0.08), None)
        assert fit.amplitudes_err.max() < 0.04
        fit = fit_doublet(signal, J_HZ, reference=doublet)
        assert ((fit.left, fit.right), fit.problem) == (approx((left, right), abs=0.08), None)


def test_the_trace_includes_the_subtracted_peak():
    fit = fit_doublet(make_gaussian_signal(np.random.default_rng(0), 1, 1, 30, 12), J_HZ)
    _, data, model = fit.trace(J_HZ)
    assert len(fit.state.background) > 0
    assert np.abs(data - model).max() < 0.02 * data.max()


def test_a_lorentzian_solvent_line_is_fitted_as_a_neighbour():
    fit = fit_doublet(make_signal(j_hz=J_HZ, width_hz=30, others=[(12, 31, 30)]), J_HZ)
    assert (len(fit.state.background), len(fit.state.neighbors)) == (0, 1)
    assert (fit.left, fit.right) == approx((1, 1), abs=0.02)
