"""The instrument file, and the commands from `labctl mock spinq` to Table 1."""

import json
import re
import subprocess
import sys
from math import remainder
from pathlib import Path

import pytest

import labctl
from labctl.errors import InputError, InstrumentError
from labctl.instruments.mocks.detune import detuned
from labctl.instruments.mocks.spinq import serve_mock_tablet
from labctl.protocols.calibration import calibrate
from labctl.settings.calibration import current_calibration
from labctl.settings.experiment import Experiment
from labctl.settings.instruments import load_instrument
from labctl.settings.instruments.virtual import SIGNS
from tests.labctl.instruments.samples import PHOSPHITE
from tests.labctl.instruments.topspin.console import wait_until
from tests.labctl.protocols.calibrating import make_imperfections, no_calibration_page  # noqa: F401
from tests.virtual import TABLE_1

EXAMPLE = Path(__file__).parents[4] / "data" / "instruments" / "spinq.toml"
LABCTL = [sys.executable, "-m", "labctl"]
PASSWORD = "Xq7-secret-41"
BLANKS = ["'Tablet.Lab'", 22.5, 9.11, 250, 1500, 20, 0.01, 1]


def write_filled_example(directory, old="", new=""):
    values = iter(BLANKS)
    text = re.sub(r"(?m)^# (\w+) =", lambda match: f"{match[1]} = {next(values)} ", EXAMPLE.read_text("utf-8"))
    (path := directory / "spinq.toml").write_text(text.replace(old, new, 1), "utf-8")
    return path


def list_patterns(printed):
    return [case["patterns"] for case in printed["cases"]]


def test_the_example_is_refused_until_it_is_filled_in(tmp_path):
    with pytest.raises(InputError, match="missing"):
        load_instrument(EXAMPLE)
    instrument = load_instrument(write_filled_example(tmp_path, "amplitude_percent = 100", "amplitude_percent = 40"))
    bound = instrument.bind_sample(PHOSPHITE)
    assert (bound.host, bound.simulated, bound["1H"].ppm) == ("tablet.lab", False, 6.8)
    assert bound["1H"].power_w == pytest.approx(0.16)
    assert bound.bind_sample(PHOSPHITE) == bound


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("port = 8181", f"Password = '{PASSWORD}'", "remove password, .* set LABCTL_SPINQ_PASSWORD"),
        ("Tablet.Lab", "10.0.0.5:8181", "expected one without a port"),
        ("amplitude_percent = 100", "power_w = 20", "set amplitude_percent instead"),
        ("amplitude_percent = 100", "points = 16000", "points is 16000; expected one of 1024"),
        ("[31P]", "[13C]", "a Gemini Lab has no 13C channel"),
        ("[limits]", "[limits]\ngradient_percent = 50\ngradient_ms = 1\ngradient_duty = 0.1", "no gradients"),
    ],
)
def test_a_wrong_file_gets_one_message(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as error:
        load_instrument(write_filled_example(tmp_path, old, new))
    assert PASSWORD not in str(error.value)


def test_check_sends_no_task_and_a_run_needs_a_calibration(tmp_path, cli):
    (experiment := tmp_path / "run.toml").write_text(
        'sample = "dimethyl phosphite"\ninstrument = "instrument.toml"\nramp = "tuned"'
    )
    with serve_mock_tablet(tmp_path) as (path, tablet):
        checked, refused = cli("check", path), cli("run", experiment, "--out", tmp_path / "run")
        assert tablet.submitted_count == 0
    assert checked.status == 0 and "31P on channel 1 at 10.929800 MHz" in checked.out
    assert refused.status == 1 and "labctl calibrate" in refused.err
    assert not path.exists()


@pytest.mark.parametrize(
    ("options", "message"), [(["--sample", "formate"], "needs 13C"), (["--fault", "fire"], "not one of busy-queue")]
)
def test_the_mock_refuses_wrong_options(tmp_path, cli, options, message):
    result = cli("mock", "spinq", "--out", tmp_path, *options)
    assert result.status == 1 and message in result.err


def calibrate_and_run(directory, imperfections, seed=0, **experiment):
    with serve_mock_tablet(directory, imperfections, seed=seed) as (path, _):
        calibration = calibrate(path, PHOSPHITE, directory / "calibration").calibration
        experiment = Experiment(instrument=str(path), sample=PHOSPHITE, ramp="tuned", **experiment)
        result = labctl.run(experiment, directory / "run")
    assert calibration.j_hz == pytest.approx(PHOSPHITE.j_hz, abs=1)
    for isotope, channel in calibration.channels.items():
        assert channel.pulse_90_us == pytest.approx(40 / imperfections.get_value("rf_scale", isotope), rel=0.01)
        assert channel.weak_gain == pytest.approx(imperfections.get_value("weak_rf_scale", isotope), rel=0.03)
        # The calibration takes the carrier of 1H as normal, and so may describe the mirror image of the console.
        phase_deg = channel.weak_phase_deg * imperfections.get_sign("1H", "offset")
        assert abs(remainder(phase_deg - imperfections.get_value("weak_phase_deg", isotope), 360)) < 3
        measured, spin = calibration.spins[isotope], PHOSPHITE[isotope]
        assert (measured.t1_s, measured.t2_s) == pytest.approx((spin.t1_s, spin.t2_s), rel=0.05)
    return list_patterns(result.to_json())


@pytest.mark.usefixtures("no_report", "no_calibration_page")
def test_hidden_signs_are_calibrated_and_no_file_holds_the_password(tmp_path, monkeypatch):
    monkeypatch.setenv("LABCTL_SPINQ_PASSWORD", PASSWORD)
    imperfections = make_imperfections(["1H receiver", "31P phase", "31P offset"], isotopes=PHOSPHITE.isotopes)
    cases = [{"w": -1, "cue": [-1, 0]}, {"w": 1, "cue": [0, 1]}]
    assert calibrate_and_run(tmp_path, imperfections, case=cases) == [TABLE_1[0], TABLE_1[8]]
    assert (tmp_path / "run" / "run.h5").is_file()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.usefixtures("no_report", "no_calibration_page")
@pytest.mark.parametrize(
    ("seed", "sign"), list(enumerate(f"{isotope} {sign}" for isotope in PHOSPHITE.isotopes for sign in SIGNS))
)
def test_each_hidden_sign_alone_gives_table_1(tmp_path, seed, sign):
    imperfections = detuned(seed).model_copy(update={"reversed": (sign,)})
    assert calibrate_and_run(tmp_path, imperfections, seed) == TABLE_1


@pytest.mark.slow
@pytest.mark.usefixtures("no_calibration_page")
@pytest.mark.parametrize("rf_scale", [0.4, 2.5])
def test_an_amplitude_scale_far_from_the_file_stores_no_calibration(tmp_path, rf_scale):
    imperfections = make_imperfections(isotopes=PHOSPHITE.isotopes, rf_scale=rf_scale)
    with serve_mock_tablet(tmp_path, imperfections) as (path, _):
        with pytest.raises(InstrumentError):
            calibrate(path, PHOSPHITE, tmp_path / "calibration")
        assert current_calibration(path, PHOSPHITE) is None


@pytest.mark.slow
def test_the_commands_give_table_1_after_a_kill_in_the_calibration_and_in_the_run(tmp_path):
    def run_command(*arguments):
        return json.loads(subprocess.check_output([*LABCTL, *arguments, "--json"], cwd=tmp_path))

    def count_queued_tasks():
        return int(re.search(r"queue: (\d+)", run_command("check", instrument)["findings"][-1])[1])

    def kill_and_resume(*arguments):
        with subprocess.Popen([*LABCTL, *arguments], cwd=tmp_path) as process:
            try:
                wait_until(lambda: any("stalled" in task.faults for task in tablet.queue))
            finally:
                process.kill()
        kept = {path: path.read_bytes() for path in (tmp_path / arguments[-1]).glob("raw/*/fid")}
        assert kept and count_queued_tasks() == 1
        printed = run_command(*arguments, "--resume")
        assert count_queued_tasks() == 0 and all(path.read_bytes() == data for path, data in kept.items())
        return printed

    (tmp_path / "table1.toml").write_text(
        'sample = "dimethyl phosphite"\ninstrument = "instrument.toml"\nramp = "tuned"'
    )
    with serve_mock_tablet(tmp_path, detuned(3), seed=3, faults=["stalled@20"]) as (instrument, tablet):
        kill_and_resume("calibrate", instrument, "--sample", "dimethyl phosphite", "--out", "calibration")
        tablet.faults.append(("stalled", tablet.submitted_count + 40))
        assert list_patterns(kill_and_resume("run", "table1.toml", "--out", "run")) == TABLE_1
        assert tablet.cancelled_count == 2


@pytest.mark.slow
def test_the_mock_command_serves_until_it_is_terminated(tmp_path, cli):
    command = [*LABCTL, "mock", "spinq", "--out", tmp_path, "--detune", "1", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            path = json.loads(server.stdout.readline())["instrument"]
            assert cli("check", path, "--json").json["kind"] == "spinq"
        finally:
            server.terminate()
    assert sys.platform == "win32" or (server.returncode == 0 and not Path(path).exists())
