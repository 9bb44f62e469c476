"""From approximate values and hidden signs to Table 1, through the real drivers and the mocks."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import labctl
from labctl.errors import InstrumentError
from labctl.instruments.mocks.detune import detuned
from labctl.protocols.calibration import calibrate
from labctl.settings.calibration import Calibration
from labctl.settings.experiment import Experiment
from labctl.settings.instruments import load_instrument
from labctl.settings.sample import BUILT_IN, load_sample
from tests.labctl.protocols.calibrating import (
    EACH_SIGN,
    ROUTES,
    assert_recovered,
    make_imperfections,
    make_sample,
    no_calibration_page,  # noqa: F401
    serve_mock,
)
from tests.virtual import TABLE_1

pytestmark = pytest.mark.usefixtures("no_report", "no_calibration_page")

# On the VISA bench, an odd number of signs on a channel puts it on the wrong sideband.
REVERSED_SIGNS = {
    "api": ["1H offset", "13C phase", "13C receiver"],
    "script": ["1H phase", "1H offset", "1H receiver", "13C offset"],
    "visa": ["1H receiver"],
}
LABCTL = [sys.executable, "-m", "labctl"]


def get_patterns(printed):
    return [case["patterns"] for case in printed["cases"]]


def calibrate_and_run(directory, route, imperfections, seed=0):
    with serve_mock(route, directory / "mock", imperfections, seed=seed) as (path, _):
        assert_recovered(
            calibrate(path, "formate", directory / "calibration").calibration, load_instrument(path), imperfections
        )
        assert get_patterns(labctl.run(Experiment(instrument=str(path)), directory / "run").to_json()) == TABLE_1


@pytest.mark.parametrize("route", ["api", *(pytest.param(name, marks=pytest.mark.slow) for name in ("script", "visa"))])
def test_calibrate_then_run_gives_table_1(tmp_path, route):
    calibrate_and_run(tmp_path, route, make_imperfections(REVERSED_SIGNS[route]))


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("seed", "sign"), list(enumerate([None, *EACH_SIGN])))
def test_each_hidden_sign_alone(tmp_path, route, seed, sign):
    calibrate_and_run(tmp_path, route, make_imperfections([sign] if sign else [], side=(-1) ** seed), seed)


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("seed", range(10, 14))
def test_seeded_sign_combinations(tmp_path, route, seed):
    calibrate_and_run(tmp_path, route, make_imperfections(detuned(seed).reversed, side=(-1) ** seed), seed)


@pytest.mark.slow
@pytest.mark.parametrize("mock", [["topspin"], ["topspin", "--route", "script"], ["visa"]], ids=ROUTES)
def test_the_commands_as_a_user_types_them(tmp_path, mock):
    def run_command(*arguments):
        return json.loads(subprocess.check_output([*LABCTL, *arguments, "--json"], cwd=tmp_path))

    (tmp_path / "first.toml").write_text('instrument = "mock/instrument.toml"')
    command = [*LABCTL, "mock", *mock, "--out", "mock", "--detune", "5", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            path = tmp_path / json.loads(server.stdout.readline())["instrument"]
            stored = run_command("calibrate", "mock/instrument.toml", "--sample", "formate")["calibration"]
            assert_recovered(Calibration.load(tmp_path / stored), load_instrument(path), detuned(5))
            assert get_patterns(run_command("run", "first.toml")) == TABLE_1
        finally:
            server.terminate()


@pytest.mark.parametrize("route", ["api", "visa"])
def test_a_run_without_a_calibration_is_refused_with_the_command(cli, tmp_path, monkeypatch, route):
    monkeypatch.chdir(tmp_path)
    Path("first.toml").write_text('instrument = "my mock/instrument.toml"')
    with serve_mock(route, tmp_path / "my mock", make_imperfections()):
        refused = cli("run", "first.toml", "--out", "run")
        assert cli("run", "first.toml", "--dry-run").status == 0
    command = shlex.split(refused.err.partition("Make one with: ")[2])
    assert command == ["labctl", "calibrate", str(Path("my mock/instrument.toml")), "--sample", "formate"]
    assert refused.status == 1 and not Path("run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("sign", ["13C phase", "1H phase"])
def test_a_drift_is_followed_on_the_wrong_sideband_and_a_jump_stops_the_run(tmp_path, sign):
    def run_with_drift(drift_hz, out):
        imperfections = make_imperfections([sign], drift_hz={"1H": 30 + drift_hz, "13C": -30 + drift_hz})
        with serve_mock("visa", tmp_path / "mock", imperfections) as (path, _):
            if not drift_hz:
                return calibrate(path, "formate", tmp_path / out)
            return labctl.run(Experiment(instrument=str(path), case=[{"w": -1, "cue": [-1, 0]}]), tmp_path / out)

    assert run_with_drift(0, "calibration").calibration.channels["13C"].carrier_sense == -1
    assert get_patterns(run_with_drift(8, "drifted").to_json()) == TABLE_1[:1]
    with pytest.raises(InstrumentError, match="would act as a cue"):
        run_with_drift(25, "jumped")
    assert not list((tmp_path / "jumped" / "raw").glob("case*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("formate", make_sample(195, (8.4, 1.6, 0.13), (171, 2.7, 0.06))),
        ("chloroform", make_sample(215.15, (7.6, 5.0, 0.8), (76, 9.0, 0.15))),
    ],
)
def test_bursts_of_99_ms_are_enough(tmp_path, name, sample):
    imperfections = make_imperfections(REVERSED_SIGNS["visa"])
    with serve_mock("visa", tmp_path / "mock", imperfections, sample=sample) as (path, _):
        assert load_instrument(path).longest_echo_s < 0.099
        assert_recovered(
            calibrate(path, name, tmp_path / "out").calibration, load_instrument(path), imperfections, sample
        )


@pytest.mark.slow
def test_scans_are_added_on_a_bench(tmp_path):
    """A scope's samples are not tied to its trigger, so the batches of one step start at different times."""
    imperfections = make_imperfections(noise={"1H": 1, "13C": 3})
    with serve_mock("visa", tmp_path / "mock", imperfections) as (path, _):
        calibration = calibrate(path, "formate", tmp_path / "out").calibration
        stated_us = load_instrument(path)["13C"].pulse_90_us
    batches = [labctl.read_signal(path) for path in (tmp_path / "out" / "raw").glob("reference_13c_1*")]
    assert len({signal.group_delay_points for signal in batches}) > 1
    assert calibration.channels["13C"].pulse_90_us == pytest.approx(
        stated_us / imperfections.get_value("rf_scale", "13C"), rel=0.01
    )


@pytest.mark.parametrize(
    "route", [pytest.param("api", marks=pytest.mark.slow), "script", pytest.param("visa", marks=pytest.mark.slow)]
)
def test_dimethyl_phosphite_gives_table_1_with_the_tuned_ramp(tmp_path, route):
    sample = BUILT_IN["dimethyl phosphite"]
    signs = [sign.replace("13C", "31P") for sign in REVERSED_SIGNS[route]]
    imperfections = make_imperfections(signs, isotopes=sample.isotopes)
    with serve_mock(route, tmp_path / "mock", imperfections, sample=sample) as (path, _):
        calibration = calibrate(path, sample, tmp_path / "calibration").calibration
        assert_recovered(calibration, load_instrument(path), imperfections, sample)
        result = labctl.run(Experiment(instrument=str(path), sample=sample, ramp="tuned"), tmp_path / "run")
    assert get_patterns(result.to_json()) == TABLE_1


@pytest.mark.slow
def test_a_t2_far_longer_than_a_burst_is_calibrated(tmp_path):
    sample = make_sample(215.1, (7.6, 19, 7), (76, 25, 0.3))
    with serve_mock("visa", tmp_path / "mock", detuned(1), sample=sample) as (path, _):
        measured = calibrate(path, sample, tmp_path / "out").calibration.spins["1H"]
        assert 1 / measured.t2_s == pytest.approx(1 / 7, abs=0.06)
        assert (
            get_patterns(labctl.run(Experiment(instrument=str(path), sample=sample), tmp_path / "run").to_json())
            == TABLE_1
        )


@pytest.mark.slow
@pytest.mark.parametrize("preset", [None, "fast"])
def test_three_spins_recall_a_pattern_after_calibration(shared, tmp_path, preset):
    sample = load_sample(shared / "registers" / "iodotrifluoroethylene.toml")
    imperfections = make_imperfections(["19F receiver", "19F phase"], isotopes=sample.isotopes)
    cases = [{"cue": cue} for cue in ([1, 1, 0], [0, -1, 1], [0, 0, 0])]
    with serve_mock("api", tmp_path / "mock", imperfections, sample=sample) as (path, _):
        calibrate(path, sample, tmp_path / "calibration", preset=preset)
        experiment = Experiment(instrument=str(path), sample=sample, memory=["++-"], gamma=0.25, case=cases)
        result = labctl.run(experiment, tmp_path / "run")
    assert get_patterns(result.to_json()) == [[[1, 1, -1]], [[-1, -1, 1]], [[-1, -1, 1], [1, 1, -1]]]
