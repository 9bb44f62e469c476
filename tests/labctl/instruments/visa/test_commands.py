"""The bench's instrument file, and the commands that run on it."""

import json
import random
import re
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from labctl.errors import InputError, InstrumentError
from labctl.instruments.mocks.visa import mock_visa, serve_mock_bench
from labctl.instruments.mocks.visa.serving import FULL_RATE_BENCH, LOW_RATE_BENCH
from labctl.protocols.recognition import run
from labctl.settings.calibration import (
    Calibration,
    ChannelCalibration,
    get_calibration_directory,
    get_channel_conditions,
)
from labctl.settings.instruments import load_instrument
from labctl.settings.instruments.virtual import HardwareImperfections
from pulseprograms.preparations import make_temporal_preparation
from pulseprograms.readouts import append_readout
from pulseprograms.sequence import Acquisition
from tests.labctl.instruments.samples import (
    FORMATE,
    THREE_ISOTOPES,
    make_recall,
    make_thermal,
)
from tests.labctl.instruments.visa.bench import connect_bench, edit_instrument_file
from tests.virtual import TABLE_1

EXAMPLE = Path(__file__).parents[4] / "data" / "instruments" / "visa.toml"
LABCTL = [sys.executable, "-m", "labctl"]
SPIN_KEYS = ("t1_s", "t1_err_s", "t2_s", "t2_err_s")
ONE_CASE = "[[case]]\nw = -1\ncue = [-1, 0]"


def write_experiment(instrument, text=""):
    """Write an experiment file, and a calibration which says that the instrument file is right."""
    stated = load_instrument(instrument)
    table = {
        "date": datetime.now(UTC),
        "kind": "visa",
        "simulated": True,
        "j_hz": 195,
        "j_err_hz": 0,
        "sample": FORMATE,
    }
    for isotope, channel in stated.make_config(FORMATE).channels.items():
        known = vars(channel) | FORMATE[isotope].model_dump()
        table[isotope] = {
            key: known.get(key, int("sense" in key)) for key in (*ChannelCalibration.model_fields, *SPIN_KEYS)
        }
        table[isotope]["made_with"] = get_channel_conditions(stated, isotope)
    (directory := get_calibration_directory(instrument, FORMATE)).mkdir(parents=True)
    (directory / "1.toml").write_text(Calibration.model_validate(table).to_toml())
    path = instrument.with_name("experiment.toml")
    path.write_text(f'instrument = "{instrument.name}"\n{text}\n')
    return path


def list_patterns(result):
    return [sorted(case["patterns"]) for case in result["cases"]]


@pytest.mark.slow
@pytest.mark.parametrize("specification", [LOW_RATE_BENCH, FULL_RATE_BENCH], ids=["low rate", "full rate"])
def test_a_run_gives_table_1_through_transient_faults(tmp_path, cli, specification):
    faults = ["no-trigger@50", "hole@90", "dropped-parameter@200", "stopped@170"]
    with serve_mock_bench(tmp_path, specification=specification, faults=faults) as (path, mock):
        result = cli("run", write_experiment(path), "--out", tmp_path / "run", "--json").json
    assert result["simulated"]
    assert list_patterns(result) == TABLE_1
    assert result["cases"][0]["populations"] == pytest.approx([0.1574, 0.6380, 0.1606, 0.0439], abs=0.04)
    assert not any(fault.remaining_count for fault in mock.faults)
    assert mock.generator.is_off
    assert not mock.sent_continuous_rf


@pytest.mark.slow
def test_a_wrong_sideband_on_one_channel_stops_the_run_before_any_ramp(tmp_path):
    with (
        mock_visa(tmp_path, HardwareImperfections(reversed=["13C receiver"])) as path,
        pytest.raises(InstrumentError, match="pseudo-pure reference"),
    ):
        run(write_experiment(path), tmp_path / "run")
    assert not list((tmp_path / "run" / "raw").glob("case*"))


@pytest.mark.parametrize(
    ("signs", "corrected"), [(["offset"], None), (["1H phase"], "1H"), (["1H phase"], "13C"), (["13C offset"], "13C")]
)
def test_two_wrong_sidebands_are_harmless_and_one_is_corrected_on_either_channel(tmp_path, signs, corrected):
    def measure_lines(bench):
        """The 1H lines after a ramp: the one that the pseudo-pure reference shows, and then the other."""
        reference = bench.acquire_doublet(make_thermal())
        ground = [
            Acquisition("ground", append_readout(stages, "1H", None), 2, 20)
            for stages in make_temporal_preparation(FORMATE.get_spin_pair())
        ]
        lines = []
        for runs in (ground, [make_recall((0, 1), run_index=index) for index in range(3)]):
            fits = [bench.acquire_doublet(one, reference) for one in runs]
            lines.append([sum(fit.left for fit in fits), sum(fit.right for fit in fits)])
        return [line for pair in lines for line in (pair if lines[0][0] > lines[0][1] else pair[::-1])]

    with connect_bench(tmp_path) as bench:
        expected = measure_lines(bench)
    with connect_bench(tmp_path, {"reversed": signs}) as bench:
        if corrected:
            bench.config = bench.config.replace_channel(corrected, phase_sign=-1, offset_sign=-1)
        assert measure_lines(bench) == pytest.approx(expected, abs=0.06)


def test_scans_without_a_common_phase_give_no_pattern(tmp_path):
    with serve_mock_bench(tmp_path) as (path, mock):
        mock.scope.jitter_s = 10e-6
        try:
            result = run(write_experiment(path, f"max_scans = 32\n{ONE_CASE}"), tmp_path / "run").to_json()
        except InstrumentError:
            result = {"cases": []}
    assert not any(list_patterns(result))
    assert not list((tmp_path / "run" / "raw").glob("case*"))


def test_check_and_dry_run_send_no_rf(tmp_path, cli):
    with serve_mock_bench(tmp_path) as (path, mock):
        assert "case01a_1h.scpi" in cli("run", write_experiment(path, ONE_CASE), "--dry-run", "--json").out
        assert mock.uploaded_byte_count == 0
        assert "1H on channel 1: upper sideband at 99.98" in cli("check", path).out
        assert mock.burst_count == 0
        assert mock.generator.is_off


def test_a_missing_channel_is_reported_before_any_command(tmp_path, cli):
    with serve_mock_bench(tmp_path) as (path, mock):
        assert "needs a 31P channel" in cli("check", path, "--sample", "dimethyl phosphite").err
        assert mock.generator["OUTP:SYNC"] == 1  # As at power-on.
    with (
        pytest.raises(InputError, match="has 2 channels, too few for 1H, 13C, 15N"),
        mock_visa(tmp_path, sample=THREE_ISOTOPES),
    ):
        pass


def test_the_mock_command_serves_until_it_is_stopped(tmp_path, cli):
    command = [*LABCTL, "mock", "visa", "--out", tmp_path, "--detune", "1", "--fault", "wrong-model", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            path = json.loads(process.stdout.readline())["instrument"]
            assert "33220A" in cli("check", path).err
            assert cli("check", path, "--json").json["simulated"]
        finally:
            process.terminate()


def test_the_example_is_refused_until_every_blank_is_filled_in(tmp_path, cli):
    with pytest.raises(InputError, match="is missing"):
        load_instrument(EXAMPLE)
    with mock_visa(tmp_path, specification=FULL_RATE_BENCH) as path:
        known, lines, table = load_instrument(path).model_dump(), [], None
        for line in EXAMPLE.read_text().splitlines():
            table = match[1] if (match := re.match(r"\[(\w+)\]", line)) else table
            if (blank := re.match(r"# (\w+) =", line)) and blank[1] != "ppm":
                value = known[table][blank[1]]
                line = f"{blank[1]} = {json.dumps(value, separators=(',', '='))}"
            lines.append(line)
        path.write_text("\n".join(lines))
        assert cli("check", path, "--json").json["simulated"] is False
        assert load_instrument(path).longest_echo_s == pytest.approx(0.097)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"scope.address": "TCPIP::127.0.0.1::1::SOCKET\n*RST"}, "is not a VISA address"),
        ({"scope.address": "127.0.0.1::1::SOCKET"}, "is not a VISA address"),
        ({"scope.model": "DS1054Z"}, "there is a driver for 3000T, but none for 'DS1054Z'"),
        ({"limits.gradient_percent": 9, "limits.gradient_ms": 1, "limits.gradient_duty": 0.1}, "no gradient coil"),
        ({"1H.lo_mhz": 200.13}, "1H carrier is 1.68109 kHz from its local oscillator"),
        ({"generator.memory_points": 16_000_000}, "lower memory_points"),
    ],
)
def test_a_wrong_file_gets_one_line(tmp_path, cli, edits, message):
    with mock_visa(tmp_path) as path:
        edit_instrument_file(path, edits)
        finished = cli("check", path)
    assert (finished.status, finished.err.count("\n")) == (1, 1)
    assert message in finished.err


@pytest.mark.slow
def test_a_run_killed_twenty_times_resumes_to_table_1(tmp_path):
    rng, raw, kept = random.Random(0), tmp_path / "run" / "raw", {}
    with serve_mock_bench(tmp_path) as (path, mock):
        command = [*LABCTL, "run", write_experiment(path), "--out", raw.parent, "--resume", "--json"]
        for _ in range(20):
            target_count = mock.burst_count + rng.randint(1, 14)
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                while mock.burst_count < target_count and process.poll() is None:
                    time.sleep(0.001)
                time.sleep(rng.uniform(0, 0.02))
                process.kill()
            kept = {fid: fid.read_bytes() for fid in raw.glob("*/fid")} | kept
        result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert list_patterns(result) == TABLE_1
    assert kept
    assert all(fid.read_bytes() == content for fid, content in kept.items())
    assert not mock.sent_continuous_rf
