"""Check, calibration and Table 1 through each real driver and by hand, on mocks with hidden errors and signs."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import tomli_w

from labctl.instruments.mocks.detune import detuned
from labctl.instruments.mocks.topspin import MockTopSpin
from labctl.instruments.mocks.visa import serve_mock_bench
from labctl.instruments.topspin.batch import SCRIPT_FILE
from labctl.settings.instruments.virtual import make_default_tables
from tests.labctl.instruments.topspin.console import wait_until
from tests.virtual import TABLE_1

pytestmark = pytest.mark.slow
LABCTL = [sys.executable, "-m", "labctl"]
FLUORINES = Path(__file__).parents[3] / "data" / "samples" / "iodotrifluoroethylene.toml"
PHOSPHITE = "dimethyl phosphite"


@contextmanager
def serve_mock(directory, route, version, seed, sample):
    """Yield the instrument file, and the TopSpin or the bench behind it."""
    options = {"imperfections": detuned(seed), "sample": sample, "seed": seed}
    if route == "visa":
        with serve_mock_bench(directory, **options) as served:
            yield served
    else:
        mock = MockTopSpin(directory, route=route, version=version, **options)
        with mock.run_server() as path:
            yield path, mock.topspin


def run_command(cli, *arguments):
    result = cli(*arguments)
    assert result.status == 0, result.err
    return result


def list_patterns(result):
    return [sorted(case["patterns"]) for case in result.json["cases"]]


@pytest.mark.parametrize(("route", "seed"), [("api", 2), ("script", 3), ("visa", 4)])
def test_dimethyl_phosphite_gives_table_1_with_the_tuned_ramp(tmp_path, cli, route, seed):
    assert any(sign.startswith(("1H", "31P")) for sign in detuned(seed).reversed)
    experiment = tmp_path / "experiment.toml"
    experiment.write_text(f'sample = "{PHOSPHITE}"\ninstrument = "instrument.toml"\nramp = "tuned"\n')
    with serve_mock(tmp_path, route, "4.3", seed, PHOSPHITE) as (path, _):
        assert "31P" in run_command(cli, "check", path).out
        run_command(cli, "calibrate", path, "--sample", PHOSPHITE, "--out", tmp_path / "calibration")
        assert list_patterns(run_command(cli, "run", experiment, "--out", tmp_path / "run", "--json")) == TABLE_1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
@pytest.mark.parametrize(
    ("route", "version", "seed"),
    [("api", "4.3", 1), ("api", "3.6", 2), ("script", "4.3", 3), ("script", "3.6", 4), ("visa", None, 5)],
)
def test_a_run_gives_table_1_after_a_closed_terminal_and_a_kill(tmp_path, cli, route, version, seed):
    (experiment := tmp_path / "experiment.toml").write_text('instrument = "instrument.toml"\n')
    arguments, raw = ["run", experiment, "--out", tmp_path / "run", "--json"], tmp_path / "run" / "raw"

    def interrupt_run(signal_number, after_pattern, *options):
        with subprocess.Popen([*LABCTL, *arguments, *options]) as process:
            try:
                wait_until(lambda: any(raw.glob(after_pattern)))
                if route == "visa":
                    wait_until(lambda: not mock.generator.is_off)
                else:
                    played_count = len(mock.played)
                    mock.acquisition_duration_s = 3 if signal_number == signal.SIGKILL else 600
                    wait_until(lambda: len(mock.played) > played_count)
            finally:
                for _ in range(3):  # A closed terminal sends SIGHUP from both the shell and the kernel.
                    process.send_signal(signal_number)
                    time.sleep(0.003)

    with serve_mock(tmp_path, route, version, seed, "formate") as (path, mock):
        run_command(cli, "check", path)
        run_command(cli, "calibrate", path, "--sample", "formate", "--out", tmp_path / "calibration")
        interrupt_run(signal.SIGHUP, "case01*")
        assert mock.generator.is_off if route == "visa" else (mock.commands[-1], mock.acquiring) == ("stop", False)
        mock.acquisition_duration_s = 0
        interrupt_run(signal.SIGKILL, "case04*", "--resume")
        mock.acquisition_duration_s = 0
        kept = {fid: fid.read_bytes() for fid in raw.glob("*/fid")}
        assert list_patterns(run_command(cli, *arguments, "--resume")) == TABLE_1
    assert all(fid.read_bytes() == content for fid, content in kept.items())
    assert not (mock.sent_continuous_rf if route == "visa" else mock.dialogs)


def test_a_compiled_memory_of_three_spins_runs_on_topspin_with_every_shape_read_back(tmp_path, cli, monkeypatch):
    experiment = tmp_path / "experiment.toml"
    table = {"sample": str(FLUORINES), "instrument": "instrument.toml", "memory": ["++-"]}
    experiment.write_text(tomli_w.dumps(table | {"case": [{"cue": "+??"}, {"cue": "-?+"}]}))
    with serve_mock(tmp_path, "script", "4.3", 1, FLUORINES) as (path, mock):
        run_command(cli, "calibrate", path, "--sample", FLUORINES, "--out", tmp_path / "calibration")
        result = run_command(cli, "run", experiment, "--out", tmp_path / "run", "--json")
        assert list_patterns(result) == [[[1, 1, -1]], [[-1, -1, 1]]]
        slot_count = len(list(mock.played[-1].glob("spnam*")))
        assert slot_count > 5
        refused, put = f"SPW {slot_count}", mock.set_parameter
        monkeypatch.setattr(mock, "set_parameter", lambda path, name, text: name == refused or put(path, name, text))
        played_count, error = len(mock.played), cli("run", experiment, "--out", tmp_path / "stale").err
    assert f"no rf was sent: as read back from TopSpin ({refused} is 20" in error
    assert "beyond the probe's limits" in error
    assert not any((data_set / f"spnam{slot_count}").exists() for data_set in mock.played[played_count:])


def test_a_manual_calibration_and_experiment_each_take_one_topspin_command(tmp_path, cli):
    instrument, experiment = tmp_path / "console.toml", tmp_path / "experiment.toml"
    instrument.write_text(tomli_w.dumps({"kind": "manual", **make_default_tables(["1H", "13C"])}))
    experiment.write_text('instrument = "console.toml"\n')
    mock = MockTopSpin(tmp_path / "mock", detuned(6), seed=6)
    run_command(cli, "calibrate", instrument, "--sample", "formate", "--out", tmp_path / "calibration")
    mock.run_script(tmp_path / "calibration" / SCRIPT_FILE, "1", "2")
    for acqus in tmp_path.glob("calibration/nmr/*/acqus"):  # Simulated data would not calibrate a real instrument.
        acqus.write_text(acqus.read_text().replace("##$LABCTL_SIMULATED= <yes>\n", ""))
    run_command(cli, "calibrate", "--from", tmp_path / "calibration" / "measurements.toml", "--out", tmp_path / "fits")
    run_command(cli, "program", experiment, "--out", tmp_path / "run")
    mock.run_script(tmp_path / "run" / SCRIPT_FILE, "1", "2")
    analysis = run_command(cli, "analyze", tmp_path / "run" / "measurements.toml", "--out", tmp_path / "out", "--json")
    assert list_patterns(analysis) == TABLE_1
    assert not mock.topspin.dialogs
