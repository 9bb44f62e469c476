import json
import subprocess
import sys
from pathlib import Path

import pytest

from analysis.readers import read_signal
from labctl.errors import InstrumentError
from labctl.instruments.connect import open_spectrometer, stop_instrument
from labctl.instruments.topspin.audit import has_ended
from labctl.settings.instruments import load_instrument
from tests.labctl.instruments.samples import FORMATE
from tests.labctl.instruments.topspin.console import ROUTES, make_recall, make_thermal, serve_console, wait_until

ACQUIRE = """
import sys
from pathlib import Path
from labctl.instruments.connect import open_spectrometer
from labctl.settings.instruments import load_instrument
from tests.labctl.instruments.samples import FORMATE
from tests.labctl.instruments.topspin.console import make_thermal

instrument, staging = load_instrument(sys.argv[1]), Path(sys.argv[1]).with_name("staging")
staging.mkdir()
with open_spectrometer(instrument, FORMATE, 0) as spectrometer:
    spectrometer.acquire_data_set(make_thermal(), instrument.make_config(FORMATE), staging, lambda: None)
"""


def kill_while_acquiring(mock, acquisition_duration_s, before_kill=lambda: None):
    mock.topspin.acquisition_duration_s = acquisition_duration_s
    with subprocess.Popen([sys.executable, "-c", ACQUIRE, mock.path], cwd=Path(__file__).parents[4]) as process:
        try:
            wait_until(lambda: mock.topspin.played)
            before_kill()
        finally:
            process.kill()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("version", ["4.3", "3.6"])
def test_an_acquisition_that_outlives_its_process_is_waited_for_and_not_repeated(tmp_path, route, version):
    with serve_console(tmp_path, route, version=version) as mock:
        kill_while_acquiring(mock, acquisition_duration_s=0.7)
        directory = mock.acquire_data_set(make_thermal())
    [data_set] = mock.topspin.played
    assert (directory / "fid").read_bytes() == (data_set / "fid").read_bytes()


@pytest.mark.parametrize(("route", "version"), [("api", "4.3"), ("script", "3.6")])
def test_stop_instrument_stops_only_a_killed_process_acquisition_and_the_run_resumes(tmp_path, route, version):
    with serve_console(tmp_path, route, version=version, timeout_s=600) as mock:
        instrument = load_instrument(mock.path)
        stop_instrument(instrument)
        kill_while_acquiring(mock, acquisition_duration_s=600, before_kill=lambda: stop_instrument(instrument))
        assert (mock.topspin.commands, mock.topspin.acquiring) == (["zg"], True)
        stop_instrument(instrument)
        wait_until(lambda: not mock.topspin.acquiring)
        mock.topspin.acquisition_duration_s = 0
        assert read_signal(mock.acquire_data_set(make_thermal())).scan_count == 2
        stop_instrument(instrument)
    assert mock.topspin.commands == ["zg", "stop", "zg"]


def test_a_finished_acquisition_is_fetched_only_for_the_same_request(tmp_path):
    with serve_console(tmp_path) as mock:
        fid = (mock.acquire_data_set(make_recall((-1, 0))) / "fid").read_bytes()
        (tmp_path / "staging" / "fid").write_bytes(fid[:100])  # As after a kill during the copy.
        assert (mock.acquire_data_set(make_recall((-1, 0))) / "fid").read_bytes() == fid
        assert len(mock.topspin.played) == 1
        mock.acquire_data_set(make_recall((-1, 0)), "another run")
        assert len(mock.topspin.played) == 2
        directory = mock.acquire_data_set(make_recall((1, 0)))
    assert (directory / "fid").read_bytes() == (mock.topspin.played[2] / "fid").read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "played_count"), [(";$DIM", ";an earlier comment\n;$DIM", 1), ("30m", "40m", 2)]
)
def test_a_pending_program_of_another_name_is_fetched_only_if_its_statements_match(tmp_path, old, new, played_count):
    with serve_console(tmp_path) as mock:
        pending_file = mock.acquire_data_set(make_thermal()) / "labctl_ticket.json"
        pending, programs = json.loads(pending_file.read_text()), mock.topspin.nmr_directory / "lists/pp/user"
        name = pending["parameters"]["PULPROG"]
        (programs / "lc_test_0000").write_text((programs / name).read_text().replace(old, new))
        for path in (pending_file, mock.topspin.played[0] / "acqus"):
            path.write_text(path.read_text().replace(name, "lc_test_0000"))
        mock.acquire_data_set(make_thermal())
    assert len(mock.topspin.played) == played_count


def test_the_lock_identifies_the_console_and_ends_with_the_process(tmp_path):
    with serve_console(tmp_path) as mock:
        other = mock.path.with_name("other.toml")
        other.write_text(mock.path.read_text().replace('"api"', '"script"').replace('"topspin"\nd', '"./topspin/"\nd'))

        def assert_locked():
            with (
                pytest.raises(InstrumentError, match="another labctl"),
                open_spectrometer(load_instrument(other), FORMATE, 0),
            ):
                pass

        kill_while_acquiring(mock, acquisition_duration_s=60, before_kill=assert_locked)
        with open_spectrometer(load_instrument(other), FORMATE, 0):
            pass

        mock.edit_file(timeout_s=0.5)
        with pytest.raises(InstrumentError, match="from an interrupted run, may be acquiring until"):
            mock.acquire_data_set(make_thermal(scan_count=4), "another run")
        assert mock.topspin.acquiring


def test_another_run_waits_for_a_killed_one_and_leaves_its_data(tmp_path):
    with serve_console(tmp_path) as mock:
        kill_while_acquiring(mock, acquisition_duration_s=0.5)
        assert read_signal(mock.acquire_data_set(make_thermal(scan_count=4), "another run")).scan_count == 4
    assert [has_ended(data_set) for data_set in mock.topspin.played] == [True, True]
    assert not mock.topspin.dialogs
