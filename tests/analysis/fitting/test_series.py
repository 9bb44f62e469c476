from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from analysis.errors import DataError
from analysis.fitting import fit_curve, fit_series
from tests.analysis.fitting.synthetic import make_signal

SERIES = {
    "t1": (1.6, np.geomspace(10, 0.02, 10), lambda t: 1 - 1.9 * np.exp(-t / 1.6)),
    "t2": (0.13, np.linspace(0.01, 0.4, 10), lambda t: np.exp(-t / 0.13)),
    "nutation": (23e3, 5e-6 * np.arange(1, 17), lambda t: np.sin(2 * np.pi * 23e3 * t) * np.exp(-4e3 * t)),
}


def make_series(kind, noise, drift_hz=0.0):
    _, times_s, curve_model = SERIES[kind]
    rows = [
        make_signal(row, noise, left=area, right=area, center_hz=30 + row * drift_hz, phase=4.0)
        for row, area in enumerate(curve_model(times_s))
    ]
    return replace(rows[0], samples=np.vstack([row.samples for row in rows]), series_s=tuple(times_s))


@pytest.mark.parametrize("kind", SERIES)
def test_error_bars_match_the_scatter(kind):
    truth, times_s, curve_model = SERIES[kind]
    noise = np.random.default_rng(0).normal(0, 0.02, (100, len(times_s)))
    curves = [fit_curve(kind, times_s, curve_model(times_s) + row_noise, 0.02) for row_noise in noise]
    scores = [(curve.value - truth) / curve.error for curve in curves]
    assert (np.mean(scores), np.std(scores)) == approx((0, 0.95), abs=0.3)
    assert not any(curve.problem for curve in curves)


@pytest.mark.parametrize("kind", SERIES)
@pytest.mark.parametrize(("noise", "drift_hz", "tolerance"), [(0.3, 0, 0.1), (0.002, 0.5, 0.01)])
def test_a_series_gives_its_constant_and_signs(kind, noise, drift_hz, tolerance):
    truth, times_s, curve_model = SERIES[kind]
    curve = fit_series(make_series(kind, noise, drift_hz), kind, j_hz=195)
    assert (curve.value, curve.problem) == (approx(truth, rel=tolerance), None)
    assert np.corrcoef(curve.at(times_s), curve_model(times_s))[0, 1] > 0.999


@pytest.mark.parametrize("kind", SERIES)
def test_noise_and_a_zero_signal_give_no_constant(kind):
    signal = make_series(kind, 1000)
    assert fit_series(signal, kind).problem
    assert fit_series(replace(signal, samples=0 * signal.samples), kind).problem


def test_a_wrong_model_or_a_short_series_says_so():
    _, times_s, curve_model = SERIES["nutation"]
    assert "don't follow" in fit_curve("t1", times_s, curve_model(times_s)).problem
    _, times_s, curve_model = SERIES["t1"]
    assert "too early" in fit_curve("t1", times_s / 20, curve_model(times_s / 20)).problem


def test_too_few_times_are_refused():
    with pytest.raises(DataError, match="at least 4"):
        fit_curve("t1", [1, 2, 3, 3], [1, 2, 3, 3])
    with pytest.raises(DataError, match="--times"):
        fit_series(replace(make_series("t1", 0.1), series_s=None), "t1")


def test_another_line_than_the_one_asked_for_says_so():
    assert "no clear line lies near 6.5 ppm" in fit_series(make_series("t1", 0.01), "t1", near_ppm=6.5).problem
