"""The linear measurement of lines, on FIDs in closed form."""

import numpy as np
import pytest

from analysis.fitting import ExpectedMultiplet, fit_reference
from analysis.signal import Signal
from labctl.protocols.calibration.evaluation.projection import LineProjector

TIMES_S = np.arange(2048) / 2000


def make_doublet(amplitudes, shift_hz=0.0, noise=0.0, seed=0, scan_count=1):
    """Return lines 200 Hz apart, each with a shoulder, at a receiver phase of 1 rad."""
    lines = np.exp(2j * np.pi * np.outer(np.array([-100, 100]) + 3 + shift_hz, TIMES_S))
    envelope = np.exp(1j - 10 * TIMES_S) * (1 + 0.4 * np.exp(2j * np.pi * 4 * TIMES_S))
    samples = scan_count * np.array(amplitudes) @ lines * envelope
    samples += np.random.default_rng(seed).normal(0, noise, 2 * len(TIMES_S)).view(complex)
    return Signal("test", samples[None], "time", 2000, 200, scan_count=scan_count)


@pytest.fixture(scope="module")
def projector():
    signal = make_doublet([1, 1], noise=1e-3)
    return LineProjector.from_reference(fit_reference(signal, {"H": ExpectedMultiplet((200,))})["H"], signal)


@pytest.mark.parametrize("shift_hz", [0, 1.2])
@pytest.mark.parametrize("amplitudes", [(0.5, 0.5), (-0.3, 0.3), (0.7j, -0.02), (0, 0)])
def test_amplitudes_are_linear_for_any_line_shape_and_follow_a_drift(projector, amplitudes, shift_hz):
    signal = make_doublet(amplitudes, shift_hz, noise=1e-3, scan_count=4)
    assert projector.measure_lines(signal).values == pytest.approx(amplitudes, abs=0.01)


def test_error_matches_the_scatter_without_bias(projector):
    measured = [projector.measure_lines(make_doublet([0.05, 0.05], noise=0.5, seed=seed)) for seed in range(200)]
    means = np.array([lines.values.real.mean() for lines in measured])
    error = measured[0].compute_error(np.full(2, 0.5))
    assert means.std() == pytest.approx(error, rel=0.15) and abs(means.mean() - 0.05) < 3 * error / np.sqrt(len(means))


@pytest.mark.parametrize(("amplitudes", "solvent"), [((1j, 1j), 1), ((0.3, -0.3), -1j), ((0, 0), 1)])
def test_the_flank_of_a_strong_foreign_peak_adds_nothing_to_broad_lines(amplitudes, solvent):
    def make_signal(areas):
        lines = np.exp(2j * np.pi * np.outer([-350, 350, -86, -74], TIMES_S) - 75 * TIMES_S)
        noise = np.random.default_rng(0).normal(0, 1e-3, 2 * len(TIMES_S)).view(complex)
        return Signal("test", (np.array(areas) @ lines + noise)[None], "time", 2000, 27, scan_count=1)

    thermal = make_signal([1, 1, 6, 6])
    projector = LineProjector.from_reference(fit_reference(thermal, {"H": ExpectedMultiplet((700,))})["H"], thermal)
    measured = projector.measure_lines(make_signal([*amplitudes, 6 * solvent, 6 * solvent]))
    assert measured.values == pytest.approx(amplitudes, abs=0.02)
