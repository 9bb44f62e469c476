import re

import numpy as np
import pytest

from analysis.readers import read_signal
from labctl.errors import InstrumentError
from labctl.instruments.topspin import spectrometer
from labctl.instruments.topspin.data_set import read_status_parameters
from labctl.instruments.virtual import VirtualSpectrometer
from labctl.settings.instruments.virtual import HardwareImperfections, VirtualInstrument
from pulseprograms.errors import LimitError, ProgramError
from pulseprograms.readouts import make_thermal_reference
from pulseprograms.sequence import Acquisition, Delay, Shape, X, Y, make_pulse
from tests.labctl.instruments.samples import (
    CARBON_AND_TWO_FLUORINES,
    FORMATE,
    PHOSPHITE,
    THREE_FLUORINES,
    THREE_ISOTOPES,
    make_acquisition,
)
from tests.labctl.instruments.topspin.console import ROUTES, make_recall, make_thermal, serve_console, wait_until

both_routes = pytest.mark.parametrize("route", ROUTES)
both_versions = pytest.mark.parametrize("version", ["4.3", "3.6"])


@both_routes
@pytest.mark.parametrize("isotope", ["1H", "13C"])
def test_the_fid_matches_the_virtual_spectrometer(tmp_path, route, isotope):
    imperfections = {"noise": 0, "drift_hz": 7, "rf_scale": 0.9, "reversed": ["1H offset", "13C receiver", "phase"]}
    virtual, acquisition = VirtualInstrument.model_validate(imperfections), make_recall(observe=isotope)
    VirtualSpectrometer(virtual, FORMATE, 0).acquire_data_set(
        acquisition, virtual.make_config(FORMATE), tmp_path, lambda: None
    )
    with serve_console(tmp_path / "mock", route, HardwareImperfections.model_validate(imperfections)) as mock:
        signal = read_signal(mock.acquire_data_set(acquisition))
    expected = read_signal(tmp_path).samples
    assert (signal.isotope, signal.scan_count, signal.simulated, mock.topspin.dialogs) == (isotope, 2, True, [])
    assert np.abs(signal.samples - expected).max() < 0.01 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("sample", "route"),
    [
        (PHOSPHITE, "api"),
        (THREE_ISOTOPES, "api"),
        (THREE_ISOTOPES, "script"),
        (THREE_FLUORINES, "script"),
        (CARBON_AND_TWO_FLUORINES, "api"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_every_channel_of_any_sample_matches_the_virtual_spectrometer(tmp_path, sample, route):
    imperfections = {"noise": 0, "drift_hz": 7, "reversed": [f"{sample.isotopes[-1]} phase"]}
    virtual, isotopes = VirtualInstrument.model_validate(imperfections), sample.isotopes
    shape = Shape(isotopes, 1e-3, (tuple(100j * (1 + index) for index in range(len(isotopes))),))
    elements = (make_pulse(60, Y, *isotopes), Delay(2e-3), shape, make_pulse(40, X, *isotopes))
    with serve_console(
        tmp_path / "mock", route, HardwareImperfections.model_validate(imperfections), sample=sample
    ) as mock:
        for isotope in isotopes:
            acquisition = make_acquisition(*elements, observe=isotope, spectral_width_hz=15_000)
            VirtualSpectrometer(virtual, sample, 0).acquire_data_set(acquisition, mock.config, tmp_path, lambda: None)
            signal, expected = read_signal(mock.acquire_data_set(acquisition, isotope)), read_signal(tmp_path).samples
            assert signal.isotope == isotope
            assert np.abs(signal.samples - expected).max() < 0.01 * np.abs(expected).max()
    assert not mock.topspin.dialogs


def test_a_stale_power_on_the_third_channel_is_refused_before_rf(tmp_path, monkeypatch):
    with serve_console(tmp_path, sample=THREE_ISOTOPES) as mock:
        put = mock.topspin.set_parameter
        monkeypatch.setattr(
            mock.topspin, "set_parameter", lambda path, name, text: name == "PLW 3" or put(path, name, text)
        )
        with pytest.raises(LimitError, match=r"PLW 3 is 160, not 80.*the 13C power"):
            mock.acquire_data_set(make_acquisition(make_pulse(90, Y, "13C"), observe="15N"))
    assert not mock.topspin.played


def test_rounded_gain_and_spectral_width_are_accepted_and_recorded(tmp_path):
    with serve_console(tmp_path) as mock:
        acquisition = Acquisition("trial", make_thermal_reference("1H"), 1, 13.5, spectral_width_hz=7001)
        signal = read_signal(
            mock.acquire_data_set(acquisition, config=mock.config.replace_channel("1H", receiver_gain=100))
        )
    assert signal.gain == pytest.approx(101.59)
    assert 0 < abs(signal.spectral_width_hz - 7001) < 2


@both_routes
@pytest.mark.parametrize("fault", ["early-return", "dropped-parameter", "late-status"])
@both_versions
def test_a_transient_fault_does_not_change_the_fid(tmp_path, route, version, fault):
    noiseless = HardwareImperfections.model_validate({"noise": 0})
    with serve_console(tmp_path, route, noiseless, version=version, faults=[fault]) as mock:
        faulty, clean = (mock.acquire_data_set(make_thermal(), name) for name in ("faulty", "clean"))
    assert (faulty / "fid").read_bytes() == (clean / "fid").read_bytes()
    assert (faulty / "acqus").read_text() == (clean / "acqus").read_text()
    assert mock.topspin.commands == ["zg", "zg"]
    assert bool(mock.topspin.dialogs) == (fault == "dropped-parameter")


@both_routes
@pytest.mark.parametrize(
    ("version", "fault", "message"),
    [
        ("4.3", "halted", "stopped at the console, by stop or halt"),
        ("3.6", "halted", "stopped at the console after 1 of 2 scans"),
        ("4.3", "edited", "D 1 is 40, not 20"),
        ("4.3", "overflow", "overflowed at RG = 32; lower receiver_gain of 1H"),
        ("4.3", "full-disk", "2048 of 32768 bytes"),
        ("3.6", "full-disk", "2048 of 16384 bytes"),
        ("4.3", "stopped", "stopped at the console, by stop or halt"),
        ("3.6", "stopped", "no data by the deadline"),
        ("4.3", "faulty-program", "no data by the deadline"),
        ("4.3", "late-reply", "did not answer zg"),
        ("4.3", "cut-connection", "(failed at|did not answer) zg"),
        ("3.6", "cut-connection", "(failed at|did not answer) zg"),
    ],
)
def test_a_fault_is_named_and_followed_by_stop_and_the_next_attempt_succeeds(tmp_path, route, version, fault, message):
    needs_timeout = "zg" in message or "deadline" in message
    with serve_console(tmp_path, route, version=version, faults=[fault], timeout_s=1 if needs_timeout else 20) as mock:
        mock.topspin.acquisition_duration_s = 60 * ("zg" in message)
        with pytest.raises(InstrumentError, match=message):
            mock.acquire_data_set(make_thermal())
        wait_until(lambda: not mock.topspin.acquiring)
        assert mock.topspin.commands[-1] == "stop"
        assert not (tmp_path / "staging" / "fid").exists()
        mock.topspin.acquisition_duration_s = 0
        mock.edit_file(timeout_s=20)
        directory = mock.acquire_data_set(make_thermal())
    assert (directory / "fid").read_bytes() == (mock.topspin.played[-1] / "fid").read_bytes()
    assert read_signal(directory).scan_count == 2


def test_too_high_a_gain_overflows(tmp_path):
    with serve_console(tmp_path) as mock, pytest.raises(InstrumentError, match="overflowed at RG = 1024"):
        mock.acquire_data_set(make_thermal(), config=mock.config.replace_channel("1H", receiver_gain=1024))


@both_routes
@both_versions
def test_ctrl_c_stops_the_acquisition(tmp_path, route, version):
    def raise_interrupt():
        if mock.topspin.played:
            raise KeyboardInterrupt

    with serve_console(tmp_path, route, version=version) as mock:
        mock.topspin.acquisition_duration_s = 60
        with pytest.raises(KeyboardInterrupt):
            mock.acquire_data_set(make_thermal(), on_poll=raise_interrupt)
        wait_until(lambda: not mock.topspin.acquiring)
    assert not list((tmp_path / "staging").iterdir())


@both_versions
def test_a_stop_that_comes_while_zg_still_loads_is_repeated(tmp_path, monkeypatch, version):
    def raise_interrupt():
        if mock.topspin.acquiring:
            raise KeyboardInterrupt

    monkeypatch.setattr(spectrometer, "STARTUP_S", 1.0)
    with serve_console(tmp_path, version=version) as mock:
        mock.edit_file(mock_clock=False)
        mock.topspin.startup_s, mock.topspin.acquisition_duration_s = 0.3, 60
        with pytest.raises(KeyboardInterrupt):
            mock.acquire_data_set(make_thermal(), on_poll=raise_interrupt)
        wait_until(lambda: not mock.topspin.acquiring)


def test_a_stop_that_the_audit_trail_does_not_confirm_is_reported_and_remembered(tmp_path, monkeypatch):
    with serve_console(tmp_path, timeout_s=0.5) as mock, monkeypatch.context() as patch:
        mock.topspin.acquisition_duration_s = 60
        patch.setattr(mock.topspin, "stop_acquisition", lambda: None)
        with pytest.raises(InstrumentError, match=r"MAY STILL BE ACQUIRING.*still shows an acquisition in progress"):
            mock.acquire_data_set(make_thermal())
        patch.undo()
        mock.topspin.acquisition_duration_s = 0
        mock.edit_file(timeout_s=20)
        assert read_signal(mock.acquire_data_set(make_thermal(scan_count=4), "another run")).scan_count == 4
    assert not mock.topspin.dialogs


def test_a_template_that_ran_the_same_program_does_not_supply_the_status(tmp_path):
    with serve_console(tmp_path, version="3.6", faults=["late-status@2", "halted@2"]) as mock:
        first = mock.acquire_data_set(make_thermal(), "first")
        mock.edit_file(templates={"1H": str(first), "13C": "topspin/data/templates/2"})
        with pytest.raises(InstrumentError, match="after 1 of 2 scans"):
            mock.acquire_data_set(make_thermal())


def test_a_failed_stop_is_reported(tmp_path, monkeypatch):
    with serve_console(tmp_path, faults=["cut-connection"], timeout_s=1) as mock, monkeypatch.context() as patch:
        mock.topspin.acquisition_duration_s = 60
        patch.setattr(mock.topspin, "stop_acquisition", lambda: wait_until(lambda: not mock.topspin.acquiring))
        with pytest.raises(InstrumentError, match="MAY STILL BE ACQUIRING: type stop"):
            mock.acquire_data_set(make_thermal())


@both_routes
@pytest.mark.parametrize(
    ("refused", "isotope", "message"),
    [
        ("SPW 1", "1H", r"SPW 1 is 20, .* the longest 1H rf .* above hard_pulse_us"),
        ("PLW 2", "13C", r"the 1H power \(W\) is 160, above max_power_w"),
        ("GPZ 1", "1H", "strongest gradient"),
        ("D 1", "1H", "below min_recycle_s"),
    ],
)
def test_a_dangerous_stale_value_is_refused_before_rf(tmp_path, monkeypatch, route, refused, isotope, message):
    with serve_console(tmp_path, route) as mock:
        put = mock.topspin.set_parameter
        monkeypatch.setattr(
            mock.topspin, "set_parameter", lambda path, name, text: name == refused or put(path, name, text)
        )
        with pytest.raises(LimitError, match=f"no rf was sent: .*{message}"):
            mock.acquire_data_set(make_recall(observe=isotope))
    assert not mock.topspin.played


def test_a_harmless_stale_value_is_refused_too(tmp_path, monkeypatch):
    with serve_console(tmp_path) as mock:
        put = mock.topspin.set_parameter
        monkeypatch.setattr(
            mock.topspin, "set_parameter", lambda path, name, text: name == "O2" or put(path, name, text)
        )
        with pytest.raises(InstrumentError, match="twice refused values: O2 is"):
            mock.acquire_data_set(make_thermal())
    assert not mock.topspin.played


@pytest.mark.parametrize(
    ("old", "new", "message"), [("p21=50m", "p21=900m", "long_pulse_ms"), ("p21=50m", "p21=40m", "has changed")]
)
def test_the_installed_text_is_what_is_checked(tmp_path, monkeypatch, old, new, message):
    def get_after_edit(data_set, name):
        for program in (mock.topspin.nmr_directory / "lists/pp/user").iterdir():
            program.write_text(program.read_text().replace(old, new))
        return original_get(data_set, name)

    with serve_console(tmp_path) as mock:
        original_get = mock.topspin.get_parameter
        monkeypatch.setattr(mock.topspin, "get_parameter", get_after_edit)
        with pytest.raises((LimitError, InstrumentError), match=message):
            mock.acquire_data_set(make_recall())
    assert not mock.topspin.played


def test_a_ramp_at_hard_pulse_power_never_reaches_the_console(tmp_path):
    with serve_console(tmp_path) as mock, pytest.raises(LimitError, match="hard_pulse_us"):
        mock.acquire_data_set(make_recall(peak_hz=25_000))
    assert not mock.topspin.played
    assert not list((mock.topspin.nmr_directory / "lists/pp/user").iterdir())


@pytest.mark.parametrize("name", ['a"b', "a;zg", "a\nzg", "../a"])
def test_a_name_never_becomes_a_command_or_a_path(tmp_path, name):
    with serve_console(tmp_path) as mock, pytest.raises(ProgramError, match=re.escape(repr(name))):
        mock.acquire_data_set(Acquisition(name, make_thermal_reference("1H"), 1, 13.5))
    assert [path.name for path in (tmp_path / "topspin/data").iterdir()] == ["templates"]


@pytest.mark.parametrize("name", ["gaba_13c", "t1ir_600mhz", "qcpmg_float64"])
def test_the_status_of_measured_data_sets_is_read_as_nmrglue_reads_it(nmr_data, name):
    from nmrglue.fileio.bruker import read_jcamp

    directory = nmr_data / "bruker" / name
    acqus = read_jcamp(str(directory / "acqus"))
    expected = {name: acqus[name] for name in ("PULPROG", "NUC1", "NS", "TD0", "RG", "O1")}
    expected |= {"SWH": acqus["SW_h"], "P 1": acqus["P"][1], "D 16": acqus["D"][16], "PLW 2": acqus["PLW"][2]}
    expected["SPNAM 1"] = (acqus["SPNAM"][1] if "SPNAM" in acqus else acqus["SPNAM1"]) or ""
    assert read_status_parameters(directory, expected) == expected


def test_a_real_console_has_a_deadline_that_includes_the_scans(tmp_path):
    with serve_console(tmp_path) as mock:
        mock.edit_file(mock_clock=False, timeout_s=1)
        mock.topspin.acquisition_duration_s = 1.2
        assert read_signal(mock.acquire_data_set(make_thermal())).scan_count == 2


@both_routes
def test_a_console_that_keeps_refusing_powers_gets_no_zg(tmp_path, route):
    with serve_console(tmp_path, route, faults=["refused-parameter@2"]) as mock:
        mock.acquire_data_set(make_thermal(), "first")
        with pytest.raises(LimitError, match="PLW 1 is 160, not 20"):
            mock.acquire_data_set(make_recall())
    assert len(mock.topspin.played) == 1
