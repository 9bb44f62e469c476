"""The mock TopSpin gets the exported files, and nothing else."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.errors import InputError, InstrumentError
from labctl.instruments.mocks.detune import detuned
from labctl.instruments.mocks.topspin import MockTopSpin
from labctl.instruments.topspin.batch import SCRIPT_FILE
from labctl.instruments.virtual.console import Console
from labctl.instruments.virtual.hardware import Hardware
from labctl.protocols.calibration import calibrate, calibrate_from, write_calibration_programs
from labctl.settings.calibration import current_calibration
from labctl.settings.experiment import Experiment
from labctl.settings.instruments import load_instrument
from pulseprograms.bruker import Program
from tests.labctl.protocols.calibrating import (
    assert_recovered,
    make_imperfections,
    make_sample,
    no_calibration_page,  # noqa: F401
)
from tests.virtual import FORMATE, TABLE_1

pytestmark = pytest.mark.usefixtures("no_report", "no_calibration_page")

MANUAL = Path(__file__).with_name("manual.toml")
IMPERFECTIONS = make_imperfections(["1H phase", "13C offset", "13C receiver"])


def remove_simulation_marks(directory):
    """Let the data in `directory` stand for a real console's."""
    for acqus in directory.glob("nmr/*/acqus"):
        acqus.write_text(acqus.read_text().replace("##$LABCTL_SIMULATED= <yes>\n", ""))


def run_script(directory, imperfections, sample=FORMATE, seed=1):
    """Run the TopSpin script in `directory`, on a mock with the probe of the manual instrument."""
    mock = MockTopSpin(directory.with_name(f"{directory.name}-mock"), imperfections, sample=sample, seed=seed)
    mock.topspin.console = Console(Hardware(load_instrument(MANUAL), sample, imperfections, seed))
    mock.run_script(directory / SCRIPT_FILE)
    remove_simulation_marks(directory)


def run_released_sheet(directory, imperfections):
    """Type the parameters of release 0.1.0's sheet into the virtual console."""
    console = Console(Hardware(load_instrument(MANUAL), FORMATE, imperfections, seed=1))
    shapes = {path.name: path.read_text() for path in (directory / "wave" / "user").iterdir()}
    for section in (directory / "parameters.md").read_text().split("## Data set")[1:]:
        common = dict(re.findall(r"^\| ([A-Z][A-Z\d ]*) \| (\S+)", section, re.M))
        for number, row in re.findall(r"^\| (\d+) \| (.*) \|", section, re.M):
            typed = common | dict(re.findall(r"([A-Z][A-Z\d ]*) = ([^ ,]+)", row))
            values = {key: float(text) if re.fullmatch(r"[-\d.e]+", text) else text for key, text in typed.items()}
            (data_set := directory / "nmr" / number).mkdir(parents=True)
            program = Program((directory / "pp" / "user" / typed["PULPROG"]).read_text(), shapes, values)
            console.acquire_data_set(program, data_set, np.random.default_rng(int(number)))
    remove_simulation_marks(directory)


def run_manual_calibration(directory, imperfections, name="formate", sample=FORMATE, seed=1, preset=None):
    path = Path(shutil.copy(MANUAL, directory))
    write_calibration_programs(path, name, directory / "export", preset=preset)
    run_script(directory / "export", imperfections, sample, seed)
    return path, directory / "export" / "measurements.toml"


@pytest.fixture(scope="module")
def acquired(tmp_path_factory):
    return run_manual_calibration(tmp_path_factory.mktemp("acquired"), IMPERFECTIONS)[0].parent


@pytest.fixture
def files(acquired, tmp_path):
    shutil.copytree(acquired, tmp_path, dirs_exist_ok=True)
    measurements = tmp_path / "export" / "measurements.toml"
    measurements.write_text(measurements.read_text().replace(acquired.as_posix(), ".."))
    return tmp_path / "manual.toml", measurements


def test_one_round_calibrates_and_the_programs_then_give_table_1(cli, files, tmp_path):
    path, measurements = files
    assert cli("calibrate", "--from", measurements, "--out", tmp_path / "out", "--json").json["stored"]
    assert_recovered(current_calibration(path, "formate"), load_instrument(path), IMPERFECTIONS)
    labctl.program(Experiment(instrument=str(path)), tmp_path / "experiment")
    run_script(tmp_path / "experiment", IMPERFECTIONS)
    result = labctl.analyze(tmp_path / "experiment" / "measurements.toml", tmp_path / "analysis")
    assert [case["patterns"] for case in result.to_json()["cases"]] == TABLE_1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("name", "sample"), [("formate", FORMATE), ("chloroform", make_sample(215.15, (7.6, 10.9, 3.3), (76, 18.8, 0.35)))]
)
def test_seeded_errors_are_found_in_one_round(tmp_path, seed, name, sample):
    path, measurements = run_manual_calibration(tmp_path, detuned(seed), name, sample, seed)
    measured = calibrate_from(measurements, tmp_path / "out").calibration
    assert_recovered(measured, load_instrument(path), detuned(seed), sample)


def test_lines_far_from_the_carrier_give_the_shift_to_set(tmp_path):
    _, measurements = run_manual_calibration(
        tmp_path, make_imperfections(["1H receiver"], drift_hz={"1H": 200, "13C": 0})
    )
    with pytest.raises(InstrumentError, match=r"set ppm = 8\.900 under \[1H\]"):
        calibrate_from(measurements, tmp_path / "out")


def test_simulated_data_is_not_stored_for_a_real_console(files, tmp_path):
    path, measurements = files
    acqus = measurements.parent / "nmr" / "1" / "acqus"
    acqus.write_text(acqus.read_text().replace("##END", "##$LABCTL_SIMULATED= <yes>\n##END"))
    result = calibrate_from(measurements, tmp_path / "out")
    assert result.calibration.simulated and not result.stored and not current_calibration(path, "formate")


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("export/measurements.toml", '"nmr/8"', '"nmr/9"', "PULPROG is 'lc_pulse_1h_3"),
        ("export/measurements.toml", '"nmr/8"', '"nmr/800"', "no such directory"),
        ("export/measurements.toml", '"nmr/8",', "", "pulse_1h under .data. needs 6 paths, not 5"),
        ("export/nmr/8/acqus", "##$O2= 17", "##$O2= 18", "O2 is 18204.789, not 17204.789"),
        ("export/nmr/13/acqus", "##$NS= 4", "##$NS= 3", "NS is 3; expected a multiple"),
        ("export/nmr/8/acqus", "##$RG= 32", "##$RG= 64", "RG is 64.0; expected a FID with the 32.0"),
        ("manual.toml", "power_w = 10 ", "power_w = 9 ", "not those that the programs were written for"),
    ],
)
def test_operator_error_is_refused(files, tmp_path, file, old, new, cause):
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        calibrate_from(files[1], tmp_path / "out")


def test_the_command_writes_programs_and_never_drives_the_console(cli, tmp_path):
    printed = cli("calibrate", MANUAL, "--sample", "chloroform", "--out", tmp_path, "--json").json
    assert {path.name for path in (tmp_path / "pp" / "user").iterdir()} == set(printed["programs"])
    with pytest.raises(InputError, match="--out DIR"):
        calibrate(MANUAL, "formate")


def test_data_acquired_from_the_released_programs_is_evaluated(tmp_path):
    """The archive holds what release 0.1.0 wrote for this instrument file and formate."""
    path, directory = Path(shutil.copy(MANUAL, tmp_path)), tmp_path / "export"
    shutil.unpack_archive(MANUAL.with_name("released_manual_calibration.tar.xz"), directory)
    imperfections = make_imperfections(["1H phase", "13C offset", "13C receiver"], weak_phase_deg=0)
    run_released_sheet(directory, imperfections)
    measurements = directory / "measurements.toml"
    calibration = calibrate_from(measurements, tmp_path / "out").calibration
    assert_recovered(calibration, load_instrument(path), imperfections)
    assert calibration.channels["13C"].weak_phase_deg is None and current_calibration(path, "formate") == calibration
    measurements.write_text(measurements.read_text().replace('"nmr/8"', '"nmr/9"'))
    with pytest.raises(InputError, match="PULPROG is 'lc_pulse_1h_3"):
        calibrate_from(measurements, tmp_path / "misfiled")
