"""Helpers for the tests of calibrations, hardware runs and resuming."""

from contextlib import contextmanager
from math import remainder

import pytest
import tomli_w

from labctl.instruments.mocks.topspin import MockTopSpin
from labctl.instruments.mocks.visa import serve_mock_bench
from labctl.settings.instruments.virtual import SIGNS, HardwareImperfections
from labctl.settings.sample import Sample
from tests.virtual import FORMATE

ROUTES = ("api", "script", "visa")
EACH_SIGN = [f"{isotope} {sign}" for isotope in FORMATE.isotopes for sign in SIGNS]


@pytest.fixture
def no_calibration_page(monkeypatch):
    """Drawing the page takes most of a calibration's time."""
    monkeypatch.setattr("labctl.runs.report.calibration.render_calibration_page", lambda *_: "")


def make_imperfections(signs=(), side=1, isotopes=FORMATE.isotopes, **more):
    """Return pulses 15% and carriers 30 Hz off, in alternating directions, and low power off in gain and phase."""
    sides = {isotope: side * (-1) ** index for index, isotope in enumerate(isotopes)}
    table = {
        "rf_scale": {isotope: 1 / (1 + 0.15 * sign) for isotope, sign in sides.items()},
        "drift_hz": {isotope: 30 * sign for isotope, sign in sides.items()},
        "weak_rf_scale": dict(zip(isotopes, (1.05, 0.96, 1.03), strict=False)),
        "weak_phase_deg": {isotope: (135 * side, -70, 180)[index] for index, isotope in enumerate(isotopes)},
        "reversed": signs,
    }
    return HardwareImperfections.model_validate(table | more)


def make_sample(j_hz, hydrogen, carbon):
    """Return a 1H–13C sample from each spin's (ppm, T1, T2)."""
    tables = (dict(zip(("ppm", "t1_s", "t2_s"), spin, strict=True)) for spin in (hydrogen, carbon))
    return Sample.model_validate({"name": "tube", "j_hz": j_hz, **dict(zip(("1H", "13C"), tables, strict=True))})


def write_virtual_instrument(directory, imperfections, **more):
    path = directory / "virtual.toml"
    path.write_text(tomli_w.dumps({"kind": "virtual", **imperfections.model_dump(exclude_none=True), **more}))
    return path


@contextmanager
def serve_mock(route, directory, imperfections, **options):
    """Yield a mock's instrument file, and the mock."""
    if route == "visa":
        with serve_mock_bench(directory, imperfections, **options) as served:
            yield served
    else:
        mock = MockTopSpin(directory, imperfections, route=route, **options)
        with mock.run_server() as path:
            yield path, mock.topspin


def assert_recovered(
    calibration, instrument, imperfections, sample=FORMATE, relaxation_tolerance=0.05, phase_tolerance_deg=2
):
    """Compare `calibration` with what the simulation was given: `instrument`, its `imperfections` and `sample`."""
    config, offsets_hz = instrument.make_config(sample), instrument.compute_offsets_hz(sample)
    assert calibration.j_hz == pytest.approx(sample.j_hz, abs=0.1)
    for label, spin in sample.items():
        measured = calibration.spins[label]
        assert (measured.t1_s, measured.t2_s) == pytest.approx((spin.t1_s, spin.t2_s), rel=relaxation_tolerance)
        assert (measured.offset_hz or 0) == pytest.approx(offsets_hz[label], abs=0.2)
    for isotope, stated in config.channels.items():
        measured = calibration.channels[isotope]
        rf_scale = imperfections.get_value("rf_scale", isotope)
        assert measured.pulse_90_us == pytest.approx(stated.pulse_90_us / rf_scale, rel=0.01)
        assert measured.weak_gain == pytest.approx(imperfections.get_value("weak_rf_scale", isotope), rel=0.015)
        if instrument.kind != "visa":  # There a reversed sign mirrors the whole channel, and its carrier too.
            phase_error_deg = (measured.weak_phase_deg or 0) - imperfections.get_value("weak_phase_deg", isotope)
            assert abs(remainder(phase_error_deg, 360)) < phase_tolerance_deg
            carrier_hz = sample.get_center_ppm(isotope) * stated.mhz + imperfections.get_value("drift_hz", isotope)
            assert measured.carrier_hz == pytest.approx(carrier_hz, abs=1.5)
            signs = [getattr(measured, f"{sign}_sense") for sign in (*SIGNS, "carrier")]
            assert signs == [*(imperfections.get_sign(isotope, sign) for sign in SIGNS), 1]
