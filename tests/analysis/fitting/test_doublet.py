import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from analysis.errors import DataError
from analysis.fitting import fit_doublet
from tests.analysis.fitting.synthetic import LINE_SHAPES, compute_j_bound, compute_noise, make_signal


def measure_scatter(trial_count, peak_snr, referenced, **doublet):
    """Return J's scatter and bias in units of the bound, and how often each error bar covers the truth."""
    truth = {"j_hz": 195.0, "left": 1.0, "right": 1.0, "width_hz": 2.4} | doublet
    noise = 2000 / (np.pi * truth["width_hz"]) / np.sqrt(4096) / peak_snr  # In the plain transform.
    deviations, errors = [], []
    for seed in range(trial_count):
        position = dict(
            zip(("center_hz", "phase"), np.random.default_rng([seed, 1]).uniform(-300, 300, 2), strict=True)
        )
        thermal = make_signal(seed + trial_count, noise, **position | truth | {"left": 1, "right": 1})
        reference = fit_doublet(thermal, truth["j_hz"]) if referenced else None
        fit = fit_doublet(make_signal(seed, noise, **position | truth), 1.03 * truth["j_hz"], reference=reference)
        deviations.append([getattr(fit, name) - truth[name] for name in ("j_hz", "left", "right")])
        errors.append([fit.j_err_hz, fit.left_err, fit.right_err])
    j_deviations = np.array(deviations)[:, 0] / compute_j_bound(noise, **truth)
    return j_deviations.std(), j_deviations.mean(), (np.abs(deviations) < errors).mean(axis=0)


@pytest.mark.parametrize("trial_count", [300, pytest.param(4000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("peak_snr", "referenced", "doublet"),
    [(10, False, {}), (10, True, {"right": -1}), (1000, False, {"right": -0.4}), (30, False, {"j_hz": 8.0})],
)
def test_j_reaches_the_cramer_rao_bound_and_bars_cover_the_truth(trial_count, peak_snr, referenced, doublet):
    spread, bias, coverage = measure_scatter(trial_count, peak_snr, referenced, **doublet)
    assert spread < 1.15
    assert abs(bias) < 3.5 / np.sqrt(trial_count)
    assert coverage == approx(0.68, abs=0.05 if trial_count > 1000 else 0.09)


@pytest.mark.parametrize(
    "settings",
    [
        {"point_count": 32768},
        {"point_count": 1001, "spectral_width_hz": 700.0},
        {"width_hz": 0.2},
        {"width_hz": 20.0},
        {"scan_count": 16},
    ],
)
def test_areas_per_scan_do_not_depend_on_the_acquisition(settings):
    fit = fit_doublet(make_signal(noise=0.002, left=3, right=-2, group_delay_points=67.98, **settings), 200)
    assert (fit.left, fit.right, fit.j_hz, fit.center_hz) == approx((3, -2, 195, 30), abs=0.01)
    assert (fit.center_ppm, fit.phase_deg) == approx((8.06, np.degrees(0.7)), rel=0.01)
    assert fit.problem is None


@pytest.mark.parametrize("skew", ["shoulder", "z2 shim", "drift"])
@pytest.mark.parametrize("right", [1, 0.5, -0.3])
def test_skewed_lines_keep_their_ratio(skew, right):
    fit = fit_doublet(make_signal(right=right, envelope=LINE_SHAPES[skew]), 195)
    assert fit.right / fit.left == approx(right, rel=0.02)
    assert fit.left_err > 3 * fit_doublet(make_signal(right=right), 195).left_err


def test_overlapping_skewed_lines_keep_their_ratio():
    fit = fit_doublet(make_signal(noise=0.003, right=0.5, j_hz=9.0, width_hz=1.5, envelope=LINE_SHAPES["shoulder"]), 9)
    assert fit.right / fit.left == approx(0.5, rel=0.02)


@pytest.mark.parametrize("solvent", [(100, -400, 3), (100, 30, 1), (3, 150, 2), (30, 500, 60)])
def test_finds_the_doublet_beside_a_solvent_line_and_a_sloping_baseline(solvent):
    signal = make_signal(right=-0.5, others=[solvent])
    signal.samples[0, :2] += 40, -25j
    fit = fit_doublet(signal, 200)
    assert (fit.left, fit.right, fit.j_hz) == approx((1, -0.5, 195), abs=0.025)


def test_a_huge_solvent_line_never_passes_for_the_doublet_at_near():
    solvents = [(area, offset_hz, 6) for area in (1e3, 1e4) for offset_hz in (-370, -137, 64, 530)]
    fits = [fit_doublet(make_signal(noise=0.1, others=[solvent]), 195, near_ppm=8.06) for solvent in solvents]
    accepted = [(fit.left, fit.right) for fit in fits if not fit.problem]
    assert len(accepted) >= 7
    assert accepted == [approx((1, 1), abs=0.1)] * len(accepted)


def test_a_lone_line_at_near_itself_has_no_side():
    assert "J/2 from --near" in fit_doublet(make_signal(right=0), 195, near_ppm=8.255).problem


def test_near_chooses_among_doublets():
    signal = make_signal(j_hz=7.0, others=[(5, 80, 2.4), (5, 87, 2.4)])
    assert fit_doublet(signal, 7, near_ppm=8.06).center_hz == approx(30, abs=0.05)
    assert fit_doublet(signal, 7, near_ppm=8.16).center_hz == approx(83.5, abs=0.05)


@pytest.mark.parametrize(("left", "right"), [(1, 0), (0, 1)])
def test_near_gives_a_lone_line_its_side(left, right):
    signal = make_signal(left=left, right=right)
    fit = fit_doublet(signal, 195, near_ppm=8.07)
    assert (fit.left, fit.right, fit.problem) == (approx(left, abs=0.01), approx(right, abs=0.01), None)
    assert "side is a guess" in fit_doublet(signal, 195).problem


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"left": 0, "right": 0}, "no line"),
        ({"right": 1j}, "relative sign"),
        ({"right": 2, "others": [(1, -262.5, 2.4)]}, "multiplet"),
        ({"right": 0, "others": [(1, -67.5, 6)]}, "Hz wide"),
        ({"right": 0.1}, "10 times the other"),
        ({"right": 0.5, "j_hz": 140.0}, "not about 195"),
        ({"left": 0, "right": 0, "others": [(1, hz, 1) for hz in (-101, -94, 94, 101)]}, "a dd at 8.0000 ppm"),
    ],
)
def test_a_misleading_fit_says_so(settings, message):
    assert message in fit_doublet(make_signal(**settings), 195).problem


@pytest.mark.parametrize("zero_fill", [1, 4])
def test_a_spectrum_gives_what_its_fid_gives(zero_fill):
    fid = make_signal(noise=0.3, right=-0.5)
    spectrum = np.fft.fftshift(np.fft.fft(fid.samples, 4096 * zero_fill)) * 2 / fid.spectral_width_hz
    ours, theirs = fit_doublet(replace(fid, samples=spectrum, domain="frequency"), 195), fit_doublet(fid, 195)
    assert (ours.left, ours.right, ours.left_err) == approx((theirs.left, theirs.right, theirs.left_err), rel=0.01)


def test_the_trace_is_in_absorption_with_the_amplitude_as_its_area():
    fit = fit_doublet(make_signal(left=2, right=-1, group_delay_points=70.4, phase=2.5), 195)
    hz, data, model = fit.trace(195)
    assert np.trapezoid(data[hz > 30], hz[hz > 30]) == approx(2, rel=0.03)
    assert data.min() == approx(-2 / (np.pi * 2.4), rel=0.03)
    assert np.abs(data - model).max() < 0.01 * data.max()


def test_invalid_input_is_refused_by_name():
    signal = make_signal()
    for bad, options in [
        (replace(signal, samples=signal.samples * np.nan), {}),
        (replace(signal, samples=signal.samples[:, :8]), {}),
        (replace(signal, samples=np.tile(signal.samples, (2, 1))), {}),
        (replace(signal, spectral_width_hz=100.0), {}),
        (signal, {"near_ppm": 50}),
        (replace(signal, mhz=125.0), {"reference": fit_doublet(signal, 195)}),
    ]:
        with pytest.raises(DataError, match=r"^synthetic: "):
            fit_doublet(bad, 195, **options)


class TestWithReference:
    reference = fit_doublet(make_signal(1, left=7, right=7, scan_count=4), 195)

    def fit_lines(self, seed=0, left=0, right=0, **settings):
        return fit_doublet(make_signal(seed, left=7 * left, right=7 * right, **settings), 195, reference=self.reference)

    @pytest.mark.parametrize("drift_hz", [-25, 0, 9, 25])
    @pytest.mark.parametrize(("left", "right"), [(1, 0), (0, 1), (-1, 0), (0, -1), (0.5, -0.5), (-0.2, -0.6)])
    def test_signs_and_sides_hold(self, left, right, drift_hz):
        fit = self.fit_lines(left=left, right=right, center_hz=30 + drift_hz, noise=compute_noise(60 / 7))
        assert (fit.left, fit.right, fit.problem) == (approx(left, abs=0.08), approx(right, abs=0.08), None)

    @pytest.mark.parametrize("trial_count", [500, pytest.param(20000, marks=pytest.mark.slow)])
    @pytest.mark.parametrize("sigmas", [0, 3])
    def test_weak_lines_are_unbiased_and_noise_makes_no_line(self, sigmas, trial_count):
        fits = [self.fit_lines(seed, left=sigmas, noise=7 * compute_noise(1)) for seed in range(trial_count)]
        scores = np.array([((fit.left - sigmas) / fit.left_err, fit.right / fit.right_err) for fit in fits])
        assert scores.mean(axis=0) == approx(0, abs=0.15)
        assert scores.std(axis=0) == approx(1, abs=0.1)
        assert (np.abs(scores[:, 1]) > 4).sum() <= 1 + trial_count / 5000
        assert not any(fit.problem for fit in fits)

    def test_a_zero_signal_gives_zero(self):
        fit = self.fit_lines(noise=0)
        assert (fit.left, fit.right, fit.problem) == (0, 0, None)
        json.dumps(fit.to_json(), allow_nan=False)

    def test_each_line_takes_its_phase_from_the_same_line(self):
        reference = fit_doublet(make_signal(right=np.exp(0.8j)), 195)
        fit = fit_doublet(make_signal(1, left=0.3 + 0.4j, right=-0.5j * np.exp(0.8j)), 195, reference=reference)
        assert (fit.left, fit.left_quadrature, fit.right, fit.right_quadrature) == approx((0.3, 0.4, 0, -0.5), abs=0.01)

    @pytest.mark.parametrize("drift_hz", [-20, 0, 20])
    @pytest.mark.parametrize("solvent", [(4, 20, 2.4), (4, -40, 12), (0.05, 20, 2.4)])
    def test_a_solvent_line_is_never_taken_for_the_absent_one(self, solvent, drift_hz):
        area, from_left_hz, width_hz = solvent

        def make_with_solvent(seed, shift_hz, **lines):
            other = (area, 127.5 + from_left_hz + shift_hz, width_hz)
            return make_signal(seed, center_hz=30 + shift_hz, others=[other], **lines)

        reference = fit_doublet(make_with_solvent(0, 0), 195, near_ppm=8.06)
        for right in (0, -0.5):
            fit = fit_doublet(make_with_solvent(1, drift_hz, left=0, right=right), 195, reference=reference)
            assert (fit.left, fit.right) == approx((0, right), abs=0.02)

    @pytest.mark.parametrize("thermal", [{"left": 0, "right": 0}, {"right": 0}, {"right": 0.2}])
    def test_a_bad_reference_shows(self, thermal):
        reference = fit_doublet(make_signal(**thermal), 195)
        assert "reference" in fit_doublet(make_signal(1), 195, reference=reference).problem

    def test_another_gain_shows(self):
        reference = fit_doublet(replace(make_signal(), gain=32), 195)
        assert "gain" in fit_doublet(replace(make_signal(1), gain=64), 195, reference=reference).problem


@pytest.mark.parametrize("distance_hz", [-30, -8.5, 8.5, 15])
@pytest.mark.parametrize("area", [3, 40])
def test_a_strong_line_beside_the_doublet_does_not_capture_it(area, distance_hz):
    signal = make_signal(others=[(area, 127.5 + distance_hz, 2.4)])
    fit = fit_doublet(signal, 195)
    assert (fit.left, fit.right, fit.j_hz, fit.problem) == (
        approx(1, abs=0.02),
        approx(1, abs=0.02),
        approx(195, abs=0.05),
        None,
    )
    case = fit_doublet(
        make_signal(1, left=-0.5, right=0.3, others=[(area, 127.5 + distance_hz, 2.4)]), 195, reference=fit
    )
    assert (case.left, case.right, case.problem) == (approx(-0.5, abs=0.02), approx(0.3, abs=0.02), None)


@pytest.mark.parametrize("shape", LINE_SHAPES)
def test_the_area_of_a_skewed_line_is_its_integral(shape):
    fit = fit_doublet(make_signal(noise=0.003, envelope=LINE_SHAPES[shape]), 195)
    assert (fit.left, fit.right) == approx((1, 1), abs=min(0.06, 4 * fit.left_err))


def test_a_single_line_gives_no_small_coupling():
    assert "J is not measured" in fit_doublet(make_signal(right=0, j_hz=8.0), 8, near_ppm=8.06).problem
