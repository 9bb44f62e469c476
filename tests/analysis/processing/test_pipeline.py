from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from analysis.errors import DataError
from analysis.processing import to_spectrum
from analysis.signal import Processing, Signal
from tests.analysis.readers.synthetic import MHZ, SPECTRAL_WIDTH_HZ, make_fid


def make_signal(samples, **fields):
    return Signal("synthetic", np.atleast_2d(samples), "time", SPECTRAL_WIDTH_HZ, MHZ, **fields)


def measure_width_hz(spectrum):
    real = spectrum.values.real
    return np.ptp(spectrum.ppm[real > real.max() / 2]) * MHZ


def test_a_decay_becomes_its_lorentzian():
    spectrum = to_spectrum(make_signal(make_fid(point_count=4096), carrier_ppm=4), phase0_deg=0)
    lorentzian = SPECTRAL_WIDTH_HZ / (8 * np.pi + 2j * np.pi * ((spectrum.ppm - 4) * MHZ - 300))
    assert spectrum.values.real == approx(lorentzian.real, abs=1e-3 * abs(lorentzian).max())


def test_broadening_adds_to_the_width_of_a_fid_or_a_stored_spectrum():
    fid = make_signal(make_fid(point_count=4096))
    stored = replace(fid, samples=to_spectrum(fid, phase0_deg=0).values[None], domain="frequency")
    for signal in (fid, stored):
        spectrum = to_spectrum(signal, broadening_hz=12, zero_fill=8, phase0_deg=0)
        assert measure_width_hz(spectrum) == approx(20, abs=0.2)
        assert len(spectrum.ppm) == 8 * signal.samples.shape[1]


def test_a_gaussian_window_can_undo_the_decay():
    stored = Processing(broadening_hz=-8, window="gaussian", window_shape=0.1, point_count=2**16)
    rate = np.pi * 8 / (2 * 0.1 * 4096 / SPECTRAL_WIDTH_HZ)  # What is left is exp(−rate·t²).
    expected_hz = 2 * np.sqrt(rate * np.log(2)) / np.pi
    assert measure_width_hz(to_spectrum(make_signal(make_fid(point_count=4096), processing=stored))) == approx(
        expected_hz, abs=0.1
    )


@pytest.mark.parametrize("noise", [0, 0.01, 0.3])
@pytest.mark.parametrize("phase_deg", [0, 70, 200])
def test_automatic_phasing_keeps_opposite_lines_opposite(noise, phase_deg):
    fid = make_fid([(300, 1), (105, -0.7)], point_count=2048, group_delay_points=12) * np.exp(
        1j * np.radians(phase_deg)
    )
    fid += noise * np.random.default_rng(1).standard_normal(4096).view(complex)
    spectrum = to_spectrum(make_signal(fid, group_delay_points=12), broadening_hz=8)
    left, right = np.interp([0.6, 0.21], spectrum.ppm, spectrum.values)
    assert np.angle([left, -right], deg=True) == approx([0, 0], abs=20 if noise > 0.1 else 5)
    assert spectrum.sign_is_arbitrary


def test_stored_phases_keep_a_negative_line_negative_until_the_user_changes_them():
    signal = make_signal(-1j * make_fid(), processing=Processing(phase0_deg=90))
    stored, turned = to_spectrum(signal), to_spectrum(signal, phase0_deg=270)
    assert stored.values.real.min() == approx(-abs(stored.values).max(), rel=0.02)
    assert turned.values == approx(-stored.values)
    assert (stored.phase_from, turned.phase_from) == ("file", "user")


def test_a_series_shows_its_strongest_row():
    signal = make_signal(np.outer([1, -3, 2], make_fid()))
    assert (to_spectrum(signal).row, to_spectrum(signal, row=2).row) == (1, 2)


def test_a_zero_fid_gives_a_flat_spectrum():
    assert not to_spectrum(make_signal(np.zeros(64, complex))).values.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"row": 1}, "no row 2"),
        ({"range_ppm": (50, 60)}, "runs from -2.00 to 2.00"),
        ({"zero_fill": 10**9}, "points"),
        ({"broadening_hz": -1e6}, "no finite spectrum"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(DataError, match=message):
        to_spectrum(make_signal(make_fid()), **options)


OFFSETS_HZ = np.array([-830, -590, -370, -300, 40, 260, 610, 700])


def make_late_signal(amplitudes, offsets_hz, missing_points):
    fid = make_fid(
        zip(offsets_hz, amplitudes, strict=True), point_count=2048, group_delay_points=-missing_points, width_hz=3
    )
    return make_signal(1j * fid + np.random.default_rng(0).normal(0, 0.01, 4096).view(complex))


@pytest.mark.parametrize("missing_points", [-3.3, 0.7, 2.64, 5])
@pytest.mark.parametrize("signs", ["++++++++", "++-+--++"])
def test_automatic_phasing_finds_a_steep_first_order_phase(missing_points, signs):
    amplitudes = np.array([int(f"{sign}1") for sign in signs]) * np.linspace(1, 0.5, 8)
    spectrum = to_spectrum(make_late_signal(amplitudes, OFFSETS_HZ, missing_points), zero_fill=16)
    tops = np.interp(OFFSETS_HZ / MHZ, spectrum.ppm, spectrum.values)
    assert np.angle(tops / amplitudes, deg=True) == approx(0, abs=10)
    assert not spectrum.phasing_failed
    assert any("both signs" in note for note in spectrum.notes) == ("-" in signs)


def test_lines_that_no_phase_aligns_are_reported():
    phases = np.exp(1j * np.radians([0, 80, 10, 125, 200, 50, 290, 95]))
    spectrum = to_spectrum(make_late_signal(phases, OFFSETS_HZ, 0), integrate_ppm=[(0, 0.2)])
    assert spectrum.to_json()["phasing_failed"] and "has failed" in spectrum.notes[-1]
    assert "phasing" in spectrum.integrals[0].problem


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_dc_offset_is_removed_but_a_line_on_resonance_is_not(noise):
    fid = make_fid(point_count=4096) + np.random.default_rng(0).normal(0, noise, 8192).view(complex)
    with_offset = to_spectrum(make_signal(fid + 0.2 - 0.1j))
    assert with_offset.tallest_ppm == approx(0.6, abs=0.002) and "DC offset" in with_offset.notes[0]
    for samples in (
        fid + 0.2 * make_fid([(0, 1)], point_count=4096, width_hz=0.15),
        fid - make_fid(point_count=4096) + 1,
    ):
        assert to_spectrum(make_signal(samples)).tallest_ppm == 0


def test_the_axis_is_moved_to_a_known_line():
    signal = make_signal(make_fid([(300, 1), (310, 0.1), (-200, 0.5)], point_count=4096, width_hz=2), carrier_ppm=7)
    spectrum = to_spectrum(signal, shift_reference_ppm=(7.62, 7.26), peaks=True, range_ppm=(6, 6.5))
    assert [peak.ppm for peak in spectrum.peaks] == approx([6.26], abs=2e-4)
    with pytest.raises(DataError, match="expected a peak within"):
        to_spectrum(signal, shift_reference_ppm=(8, 7.26))


def test_a_dominant_solvent_does_not_hide_the_phases_of_a_weak_solute():
    solvent = [(-100 + 10 * index, 100 * weight / 7) for index, weight in enumerate([1, 3, 6, 7, 6, 3, 1])]
    offsets_hz, amplitudes = np.transpose([*solvent, *((hz, 0.8) for hz in OFFSETS_HZ)])
    spectrum = to_spectrum(make_late_signal(amplitudes, offsets_hz, 2.64))
    assert spectrum.processing.phase1_deg == approx(-950, abs=20) and not spectrum.phasing_failed
