"""Limits, faults and interruptions."""

import socket
import threading

import pytest

from analysis.readers import read_signal
from labctl.errors import InstrumentError
from labctl.instruments.connect import open_spectrometer, stop_instrument
from labctl.instruments.mocks.visa import BenchFault, serve_mock_bench
from labctl.instruments.mocks.visa.server import create_listener, format_address
from labctl.instruments.visa import connection, spectrometer
from labctl.settings.instruments import load_instrument
from labctl.settings.instruments.visa import DeviceSettings
from pulseprograms.errors import LimitError, ProgramError
from pulseprograms.sequence import Acquisition
from tests.labctl.instruments.samples import (
    FORMATE,
    make_recall,
    make_thermal,
)
from tests.labctl.instruments.visa.bench import connect_bench, edit_instrument_file

TRANSIENT_FAULTS = [
    "late-reply",
    "no-reply",
    "cut-block",
    "cut-connection",
    "dropped-parameter",
    "no-trigger",
    "stopped",
    "hole",
]
SHORT_TIMEOUT_S = 0.25


@pytest.mark.parametrize("name", TRANSIENT_FAULTS)
def test_a_transient_fault_repeats_one_scan_and_does_not_affect_the_data(tmp_path, name, caplog):
    with connect_bench(tmp_path, timeout_s=SHORT_TIMEOUT_S) as bench:
        reference = bench.acquire_doublet(make_thermal())
        clean = bench.acquire_doublet(make_recall((-1, 0)), reference)
        bench.acquire_data_set(make_recall((1, 0)))  # Its waveform and its record must not be reused for the next ones.
        bench.mock.faults.append(fault := BenchFault.from_text(name))
        again = bench.acquire_doublet(make_recall((-1, 0)), reference)
        assert bench.is_safe
    assert fault.remaining_count == 0
    assert "repeating a scan" in caplog.text
    assert [again.left, again.right] == pytest.approx([clean.left, clean.right], abs=0.003)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("late-reply", "no complete reply within timeout_s"),
        ("cut-block", "failed at WAV:DATA"),
        ("dropped-parameter", 'reports SOUR1:FUNC:ARB "EXP_RISE"; expected'),
        ("no-trigger", "check the cable from Sync"),
        ("stopped", "stopped before its record was complete"),
        ("hole", "holes"),
        ("clipping", "lower the 1H receiver_gain"),
        ("lost-reference", "loop is unlocked.*check the 10 MHz reference"),
    ],
)
def test_a_persistent_fault_ends_in_an_error_with_everything_off_and_no_data(tmp_path, name, message):
    with connect_bench(tmp_path, timeout_s=SHORT_TIMEOUT_S) as bench:
        bench.mock.faults.append(BenchFault.from_text(name, remaining_count=100))
        with pytest.raises(InstrumentError, match=message):
            bench.acquire_data_set(make_thermal())
        assert bench.is_safe
    assert not list(tmp_path.rglob("fid"))


@pytest.mark.parametrize(
    ("instrument", "key"),
    [
        *(("generator", key) for key in ("FORM:BORD", "FUNC", "FUNC:ARB:SRAT", "FUNC:ARB:PTP", "FUNC:ARB:FILT")),
        *(("generator", key) for key in ("TRIG:SOUR", "BURS:STAT", "ROSC:SOUR")),
        *(("scope", key) for key in ("TRIG:SWE", "TRIG:SLOP", "CHAN:PROB", "CHAN:IMP", "CHAN:RANG", "TIM:POS")),
    ],
)
def test_no_rf_is_sent_while_a_setting_is_dropped(tmp_path, instrument, key):
    with connect_bench(tmp_path) as bench:
        bench.mock.faults.append(BenchFault("dropped-parameter", instrument, key, remaining_count=100))
        with pytest.raises((InstrumentError, LimitError)):
            bench.acquire_data_set(make_thermal())
        assert bench.is_safe
        assert bench.mock.burst_count == 0


def test_a_reference_that_is_missing_or_lost_during_the_last_fid_is_an_error(tmp_path):
    with connect_bench(tmp_path) as bench:
        bench.mock.faults.append(BenchFault("lost-reference", "scope", "WAV:DATA?"))
        with pytest.raises(InstrumentError, match=r"580.*check the 10 MHz reference"):
            bench.acquire_data_set(make_thermal())
        with pytest.raises(InstrumentError, match=r"560.*check the 10 MHz reference"):
            bench.acquire_data_set(make_thermal())
        assert bench.mock.burst_count == 1


def test_stop_instrument_switches_off_what_a_killed_process_left_on(tmp_path):
    with serve_mock_bench(tmp_path) as (path, mock):
        mock.generator.values["OUTP", 1] = 1
        stop_instrument(load_instrument(path))
        assert (mock.generator.is_off, mock.scope.is_running) == (True, False)


def test_a_signal_too_large_for_the_range_is_refused(tmp_path):
    with connect_bench(tmp_path) as bench:
        bench.config = bench.config.replace_channel("1H", receiver_gain=500)
        with pytest.raises(InstrumentError, match=r"clipped at its range of 0\.016 V"):
            bench.acquire_data_set(make_thermal())


def test_a_scope_too_slow_for_the_if_is_refused(tmp_path):
    with connect_bench(tmp_path) as bench:
        bench.mock.scope.max_rate_hz = 200e3
        with pytest.raises(InstrumentError, match="but the 1H IF needs"):
            bench.acquire_data_set(make_thermal())


@pytest.mark.parametrize(("peak_hz", "message"), [(10_000, "above hard_pulse_us"), (25_000, "above the channel's")])
def test_a_ramp_at_hard_pulse_power_is_refused_before_anything_is_sent(tmp_path, peak_hz, message):
    with connect_bench(tmp_path, edits={"13C.pulse_90_us": 25}) as bench:
        with pytest.raises(LimitError, match=message):
            bench.acquire_data_set(make_recall((1, 0), peak_hz=peak_hz))
        assert bench.mock.uploaded_byte_count == bench.mock.burst_count == 0


def test_the_13c_power_written_for_1h_is_refused(tmp_path):
    with connect_bench(tmp_path, edits={"1H.power_w": 80}) as bench:
        with pytest.raises(LimitError, match=r"1H power \(W\) is 80, above max_power_w"):
            bench.acquire_data_set(make_recall((1, 0), "13C"))
        assert bench.mock.burst_count == 0


@pytest.mark.parametrize("load_ohm", [50, 9.9e37, 10])
def test_the_13c_amplitude_read_back_from_the_1h_channel_is_refused(tmp_path, load_ohm):
    with connect_bench(tmp_path) as bench:
        acquisition = make_recall((1, 0), "13C", scan_count=1)
        bench.acquire_data_set(acquisition)
        generator = bench.mock.generator
        generator.values["VOLT", 1], generator.values["OUTP:LOAD", 1] = generator["VOLT", 2], load_ohm
        with pytest.raises(LimitError, match=r"1H power \(W\) is 80, above max_power_w"):
            bench.acquire_data_set(acquisition)
        assert bench.mock.burst_count == 1
        assert bench.is_safe


def test_a_setting_changed_during_the_recycle_delay_is_detected_before_the_burst(tmp_path):
    with connect_bench(tmp_path) as bench:
        with pytest.raises(InstrumentError, match="changed its rate or amplitude"):
            bench.acquire_data_set(
                make_thermal(), on_poll=lambda: bench.mock.generator.values.update({("VOLT", 1): 9.0})
            )
        assert bench.mock.burst_count == 0


def test_a_stray_trigger_is_not_taken_for_the_scan(tmp_path):
    with connect_bench(tmp_path) as bench:
        scope, clock = bench.mock.scope, bench.mock.clock
        with pytest.raises(InstrumentError, match="triggered or stopped before the burst"):
            bench.acquire_data_set(make_thermal(), on_poll=lambda: scope.receive_gate(clock.now_s, clock.now_s))


def test_ctrl_c_at_any_exchange_leaves_everything_off_and_the_next_acquisition_right(tmp_path, monkeypatch):
    countdown = [-1]
    read = connection.MessageBasedResource.read

    def read_or_interrupt(self, *args, **kwargs):
        countdown[0] -= 1
        if countdown[0] == 0:
            raise KeyboardInterrupt  # With the reply pending.
        return read(self, *args, **kwargs)

    monkeypatch.setattr(connection.MessageBasedResource, "read", read_or_interrupt)
    with connect_bench(tmp_path) as bench:
        reference = bench.acquire_doublet(make_thermal())
        for exchange in range(3, -countdown[0] - 1):  # The first two are the identity queries.
            bench.spectrometer.bench.abort_scan(KeyboardInterrupt())
            countdown[0] = exchange
            with pytest.raises(KeyboardInterrupt):
                bench.acquire_data_set(make_thermal())
            assert bench.is_safe
        assert exchange > 30
        assert bench.acquire_doublet(make_thermal(), reference).left == pytest.approx(1, abs=0.003)


def test_a_generator_that_cannot_be_switched_off_is_reported(tmp_path):
    with connect_bench(tmp_path, timeout_s=SHORT_TIMEOUT_S) as bench:
        bench.acquire_data_set(make_thermal())
        bench.mock.faults.append(BenchFault("no-reply", "generator", "SYST:ERR?", remaining_count=100))
        with pytest.raises(InstrumentError, match="switch them and the amplifiers off by hand"):
            bench.acquire_data_set(make_thermal())


def test_a_full_disk_leaves_everything_off(tmp_path, monkeypatch):
    def raise_disk_full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(spectrometer, "write_data_set", raise_disk_full)
    with connect_bench(tmp_path) as bench:
        with pytest.raises(OSError, match="No space"):
            bench.acquire_data_set(make_thermal())
        assert bench.is_safe


@pytest.mark.parametrize("role", ["generator", "scope"])
def test_a_wrong_model_and_a_real_one_on_the_mock_clock_get_no_command(tmp_path, role):
    with connect_bench(tmp_path) as bench:
        mock = bench.mock
        mock.faults.append(BenchFault("wrong-model", role, "*IDN?"))
        with pytest.raises(InstrumentError, match=f"the {role} .* check its address and model"):
            bench.acquire_data_set(make_thermal())
        mock.instruments[role].identity = mock.instruments[role].identity.replace(connection.MOCK_SERIAL, "MY5200")
        with pytest.raises(InstrumentError, match=f"the {role} .* remove mock_clock"):
            bench.acquire_data_set(make_thermal())
        assert mock.generator["OUTP:SYNC"] == 1  # As at power-on.
        assert not mock.clock.is_virtual


def test_a_refused_connection_names_the_instrument(tmp_path):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        with pytest.raises(InstrumentError, match=r"the scope at .* check that it is on"):
            connection.VisaConnection(
                "scope", DeviceSettings(address=format_address(closed_port)), ".", "@py"
            ).open_resource()


def test_an_upload_to_an_instrument_that_stops_reading_ends(monkeypatch):
    monkeypatch.setattr(connection, "MIN_UPLOAD_BYTES_PER_S", 1e9)
    with create_listener() as listener:
        peers = []

        def send_identity():
            peers.append(listener.accept()[0])
            peers[0].sendall(b"frozen\n")

        threading.Thread(target=send_identity).start()
        frozen = connection.VisaConnection(
            "generator", DeviceSettings(address=format_address(listener), timeout_s=SHORT_TIMEOUT_S), "frozen", "@py"
        )
        with pytest.raises(InstrumentError, match="failed at DATA"):
            frozen.send_block("DATA ", bytes(32_000_000))
        peers[0].close()


def test_one_instrument_has_one_driver_however_its_address_is_spelled(tmp_path):
    with serve_mock_bench(tmp_path) as (path, _), open_spectrometer(load_instrument(path), FORMATE, 0):
        address = load_instrument(path).scope.address.replace("TCPIP0::127.0.0.1", "tcpip::localhost")
        edit_instrument_file(path, {"scope.address": address})
        with (
            pytest.raises(InstrumentError, match="another labctl"),
            open_spectrometer(load_instrument(path), FORMATE, 0),
        ):
            pass


def test_names_become_neither_commands_nor_paths(tmp_path):
    named = Acquisition('../"a";\nOUTP1 ON;*TRG', make_thermal().sequence, 1, recycle_s=20)
    with connect_bench(tmp_path) as bench:
        with pytest.raises(ProgramError, match="can't name a file"):
            bench.spectrometer.render_files(named, bench.config)
        directory = bench.acquire_data_set(named)
        assert bench.mock.burst_count == 1
    assert read_signal(directory).scan_count == 1
    assert "TRG" not in (directory / "acqus").read_text()
