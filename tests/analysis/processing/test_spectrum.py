"""Peaks, integrals, the baseline and the exports, against closed forms and against nmrglue's readers."""

import inspect
import sys

import nmrglue
import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

from analysis.errors import DataError
from analysis.processing import Spectrum, plot_spectra, read_spectrum, to_spectrum
from analysis.readers import read_signal
from analysis.signal import Signal
from tests.analysis.readers.synthetic import MHZ, SPECTRAL_WIDTH_HZ, make_fid

LINES = [(600.1, 1.0), (207.3, 0.6), (200.0, 0.6), (-400.2, -0.3), (-700.0, 0.04)]


def make_signal(lines=LINES, *, seed=0, noise=0.003, first_points=0, point_count=8192, width_hz=2, **fields):
    fid = make_fid(lines, point_count=point_count, width_hz=width_hz)
    fid += np.random.default_rng(seed).normal(0, noise, 2 * point_count).view(complex)
    fid[1:4] += first_points  # Corrupt first points give a rolling baseline.
    return Signal("<b>/$1$", 4 * fid[None], "time", SPECTRAL_WIDTH_HZ, MHZ, 5, isotope="1H", scan_count=4, **fields)


def test_peaks_have_the_shifts_heights_and_widths_of_their_lorentzians():
    shifts_ppm, heights, widths_hz = np.transpose(to_spectrum(make_signal(), phase0_deg=0, peaks=True).peaks)
    offsets_hz, amplitudes = np.transpose(LINES)
    assert shifts_ppm == approx(5 + offsets_hz / MHZ, abs=2e-4)
    assert heights == approx(amplitudes * SPECTRAL_WIDTH_HZ / (2 * np.pi), rel=0.04)
    assert widths_hz == approx(2, rel=0.07)


def test_a_threshold_says_how_many_peaks_it_hides():
    spectrum = to_spectrum(make_signal(), phase0_deg=0, peaks=True, threshold=0.1)
    assert len(spectrum.peaks) == 4 and "1 peak(s) below" in spectrum.notes[0]


@pytest.mark.parametrize("options", [{}, {"zero_fill": 8}, {"broadening_hz": 10}])
def test_noise_has_no_peaks(options):
    assert [to_spectrum(make_signal([(0, 0)], seed=seed), **options).find_peaks(0) for seed in range(5)] == [[]] * 5


@pytest.mark.parametrize("zero_fill", [2, 8])
def test_truncation_ripple_gives_no_peaks(zero_fill):
    spectrum = to_spectrum(make_signal(LINES[:1], point_count=512, width_hz=0.5), phase0_deg=0, zero_fill=zero_fill)
    assert spectrum.intensity.min() < -0.1 * spectrum.intensity.max() or zero_fill == 2
    assert [peak.ppm for peak in spectrum.find_peaks()] == approx([6.2], abs=0.002)


@pytest.mark.parametrize("options", [{}, {"zero_fill": 4}, {"broadening_hz": 3}])
def test_an_integral_is_the_lorentzians_area_within_its_error(options):
    fraction = 2 / np.pi * np.arctan(100 / (2 + options.get("broadening_hz", 0)))
    signals = (make_signal([(600, 1)], seed=seed, noise=0.02, point_count=4096) for seed in range(40))
    integrals = [to_spectrum(signal, phase0_deg=0, **options).integrate(6.3, 6.1) for signal in signals]
    scores = [(integral.area - fraction) / integral.area_err for integral in integrals]
    assert abs(np.mean(scores)) < 0.6 and 0.7 < np.std(scores) < 1.4
    assert not any(integral.problem for integral in integrals)


def test_a_rolling_baseline_is_a_problem_until_it_is_subtracted():
    options = {"phase0_deg": 0, "integrate_ppm": [(6.1, 6.3), (5.3, 5.5), (4.1, 4.3)]}
    clean = to_spectrum(make_signal(), **options).integrals
    rolling = make_signal(first_points=np.array([3, -2j, 1.5]))
    assert all("--baseline" in integral.problem for integral in to_spectrum(rolling, **options).integrals)
    corrected = to_spectrum(rolling, baseline=True, **options).integrals
    assert [integral.area for integral in corrected] == approx([integral.area for integral in clean], abs=0.02)
    assert not any(integral.problem for integral in clean + corrected)


def test_a_limit_within_a_line_is_a_problem_and_one_outside_the_spectrum_is_refused():
    spectrum = to_spectrum(make_signal(), phase0_deg=0)
    assert "limit at 6.202 ppm cuts a line" in spectrum.integrate(6.1, 6.202).problem
    with pytest.raises(DataError, match=r"from 3\.000 to 7\.000"):
        spectrum.integrate(6, 8)


def test_measured_integrals_count_aspirins_protons(nmr_data):
    ranges_ppm = [(2.1, 2.5), (6.95, 7.17), (7.42, 7.65), (7.93, 8.13)]
    spectrum = read_spectrum(nmr_data / "bruker/aspirin_1h", baseline=True, integrate_ppm=ranges_ppm)
    assert [3 * row["relative"] for row in spectrum.to_json()["integrals"]] == approx([3, 1, 1, 1], rel=0.08)


@pytest.mark.parametrize("range_ppm", [None, (4.0001, 6.5), (4.0004, 6.5)])
def test_nmrglue_reads_the_exports(tmp_path, range_ppm):
    spectrum = to_spectrum(make_signal(), phase0_deg=0, range_ppm=range_ppm)
    for name in ("a.ft1", "a.jdx"):
        spectrum.save(tmp_path / name)
    for dic, data in (nmrglue.pipe.read(str(tmp_path / "a.ft1")), spectrum.to_nmrglue()):
        assert nmrglue.pipe.make_uc(dic, data).ppm_scale()[::-1] == approx(spectrum.ppm, abs=2e-6)
        np.testing.assert_allclose(data.real[::-1], spectrum.intensity, rtol=1e-6)
    dic, data = nmrglue.jcampdx.read(str(tmp_path / "a.jdx"))
    np.testing.assert_allclose(data[::-1], spectrum.intensity, atol=1e-6)
    assert [float(dic[name][0]) / MHZ for name in ("LASTX", "FIRSTX")] == approx(spectrum.ppm[[0, -1]])
    assert nmrglue.jcampdx.guess_udic(dic, data)[0]["label"] == "1H"


@pytest.mark.parametrize("name", ["a.csv", "a.jdx", "a.ft1"])
@pytest.mark.parametrize("is_flagged", [False, True])
def test_an_export_keeps_the_axis_the_points_and_the_flags(tmp_path, name, is_flagged):
    spectrum = to_spectrum(make_signal(point_count=1024, simulated=is_flagged), phase0_deg=None if is_flagged else 0)
    spectrum.save(tmp_path / name)
    restored = read_spectrum(tmp_path / name)
    np.testing.assert_allclose([restored.ppm, restored.intensity], [spectrum.ppm, spectrum.intensity], atol=5e-5)
    assert (restored.simulated, restored.sign_is_arbitrary) == (is_flagged, is_flagged)


def test_nmrglue_processes_a_signal_to_the_same_shifts(tmp_path):
    dic, data = nmrglue.pipe_proc.ft(*make_signal().to_nmrglue())
    assert nmrglue.pipe.make_uc(dic, data).ppm(data.real.argmax()) == approx(6.2002, abs=3e-4)
    series = Signal("series", np.outer([1, 2, 3], make_fid()), "time", SPECTRAL_WIDTH_HZ, MHZ, 5, 2.5)
    nmrglue.pipe.write(str(tmp_path / "a.fid"), *series.to_nmrglue())
    restored = read_signal(tmp_path / "a.fid")
    assert (restored.samples, restored.group_delay_points) == (approx(series.samples, abs=1e-6), 2.5)


def test_frames_need_pandas(monkeypatch):
    pytest.importorskip("pandas")
    spectrum = to_spectrum(make_signal(), phase0_deg=0, integrate_ppm=[(6.1, 6.3)])
    assert spectrum.to_frame().set_index("ppm")["real"].idxmax() == spectrum.tallest_ppm
    assert spectrum.to_frame("peaks").shape == (5, 3)
    assert spectrum.to_frame("integrals")["area"][0] == approx(1, abs=0.02)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        spectrum.to_frame()


def test_a_notebook_gets_tables_in_which_a_name_stays_text():
    html = to_spectrum(make_signal(), phase0_deg=0, peaks=True)._repr_html_()
    assert html.count("<tr>") == 2 + 6 and "&lt;b&gt;" in html and "<b>" not in html


def test_plots_go_into_the_users_axes():
    spectrum, figure = to_spectrum(make_signal(), phase0_deg=0, peaks=True), Figure()
    left, right = figure.subplots(1, 2)
    assert spectrum.plot(ax=left) is plot_spectra([spectrum] * 3, "overlay", ax=right) is figure
    assert left.xaxis_inverted() and len(left.texts) == 5 and len(right.lines) == 3 and not figure.texts


def test_every_method_has_a_signature():
    methods = [member for name, member in vars(Spectrum).items() if inspect.isfunction(member) and name[0] != "_"]
    assert all("self" in inspect.signature(method).parameters for method in methods) and Spectrum.plot in methods
