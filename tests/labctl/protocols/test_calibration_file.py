"""The stored form of a calibration."""

import json
import shutil
import tomllib

import pytest

from labctl.errors import InputError
from labctl.settings.calibration import Calibration, current_calibration
from labctl.settings.setup import Setup

CHANNEL = """
carrier_hz = {carrier_hz}
carrier_err_hz = 0.01
pulse_90_us = 9.5
pulse_90_err_us = 0.003
weak_gain = 1.02
weak_gain_err = 0.001
receiver_phase_deg = -67.2
receiver_phase_err_deg = 0.2
phase_sense = 1
offset_sense = -1
receiver_sense = {receiver_sense}
carrier_sense = 1
made_with = {{ mhz = 200.0, power_w = 20.0 }}
"""
RELAXATION = "t1_s = {}\nt1_err_s = 0.02\nt2_s = 0.1\nt2_err_s = 0.001\n"
HEADER = 'date = 2026-01-07 16:18:13+00:00\nkind = "topspin"\nsimulated = false\n'
# As release 0.1.0 wrote it: a spin and its channel share one table.
FORMAT_1 = f"""{HEADER}j_hz = 195.03
j_err_hz = 0.02
sample = {{ name = "formate", j_hz = 195.0, 1H = {{ ppm = 8.4 }}, 13C = {{ ppm = 171.0 }} }}
[1H]{CHANNEL.format(carrier_hz=1693.09, receiver_sense=-1)}{RELAXATION.format(1.6)}
[13C]{CHANNEL.format(carrier_hz=8617.07, receiver_sense=1)}{RELAXATION.format(2.7)}"""
LIKE_SPINS = f"""{HEADER}j_hz = 7.1
j_err_hz = 0.02
[sample]
name = "AX"
j_hz = 7.0
spins = ["A", "X"]
A = {{ isotope = "1H", ppm = 7.0 }}
X = {{ isotope = "1H", ppm = 3.0 }}
[1H]{CHANNEL.format(carrier_hz=1000.0, receiver_sense=1)}
[spins.A]\noffset_hz = 410.0\noffset_err_hz = 0.01\n{RELAXATION.format(1.6)}
[spins.X]\noffset_hz = -410.0\noffset_err_hz = 0.01\n{RELAXATION.format(2.7)}"""


def parse_calibration(text):
    return Calibration.from_table(tomllib.loads(text), "test.toml")


def test_format_1_is_split_into_channels_and_spins():
    calibration = parse_calibration(FORMAT_1)
    assert calibration.channels["13C"].carrier_hz == 8617.07 and calibration.spins["13C"].t1_s == 2.7
    assert calibration.couplings_hz == {"1H-13C": (195.03, 0.02)}
    assert calibration.measured_sample["1H"].model_dump() == {"isotope": "1H", "ppm": 8.4, "t1_s": 1.6, "t2_s": 0.1}


def test_measured_offsets_become_shifts():
    sample = parse_calibration(LIKE_SPINS).measured_sample
    assert (sample["A"].ppm, sample["X"].ppm, sample.j_hz) == pytest.approx((7.05, 2.95, 7.1))


@pytest.mark.parametrize("text", [FORMAT_1, LIKE_SPINS], ids=["format 1", "like spins"])
def test_toml_and_json_round_trips_keep_the_stored_form(text):
    calibration = parse_calibration(text)
    assert tomllib.loads(calibration.to_toml()) == tomllib.loads(text)
    assert Calibration.model_validate(json.loads(calibration.model_dump_json())) == calibration


@pytest.mark.parametrize(
    ("isotope", "reverse", "expected"),
    [("1H", False, True), ("1H", True, False), ("13C", False, False), ("13C", True, True)],
)
def test_mirroring_combines_the_receiver_and_the_reader(isotope, reverse, expected):
    assert parse_calibration(FORMAT_1).is_mirrored(isotope, reverse=reverse) is expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FORMAT_1.partition("[13C]")[0], "it has the channels 1H and the spins 1H; expected 1H, 13C"),
        (LIKE_SPINS.replace("spins.X", "spins.B"), "the spins A, B; expected 1H and A, X"),
        (FORMAT_1.replace("t1_s = 2.7", ""), r"13C\.t1_s is missing"),
    ],
)
def test_incomplete_file_is_refused(text, message):
    with pytest.raises(InputError, match=f"test.toml: .*{message}"):
        parse_calibration(text)


def test_released_calibration_still_applies(shared, tmp_path):
    directory = shutil.copytree(shared / "released/format-1", tmp_path / "stored", copy_function=shutil.copyfile)
    calibration = current_calibration(directory / "console.toml", "formate")
    setup = Setup.resolve(directory / "experiment.toml")
    assert setup.calibration == calibration == Setup.load(directory / "run" / "settings.toml").calibration
    hydrogen, carbon = setup.config.channels.values()
    assert (hydrogen.pulse_90_us, hydrogen.receiver_sign, carbon.offset_sign) == (9.5276, -1, -1)
    assert (setup.sample.j_hz, setup.sample["13C"].t1_s) == (195.0269, 2.7209)
