from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulseprograms import preparations, ramps, readouts
from pulseprograms.bruker import check_program, read_program, write_program
from pulseprograms.bruker.shape_files import read_shape, write_shape
from pulseprograms.config import Channel, ProbeLimits, SpectrometerConfig
from pulseprograms.errors import LimitError, ProgramError
from pulseprograms.sequence import Acquisition, CrusherGradient, Delay, Sequence, Shape, Stage, X, make_pulse
from pulseprograms.spin_pair import SpinPair

CHANNELS = {
    "1H": Channel(200.13, 0, 10, 20),
    "13C": Channel(50.32, 0, 12, 80),
    "15N": Channel(20.29, 2400, 25, 120),
    "19F": Channel(188.31, -22000, 11, 25),
    "31P": Channel(81.01, 900, 14, 60),
}
LIMITS = ProbeLimits({"1H": 50, "13C": 150, "15N": 200, "19F": 50, "31P": 100}, 100, 1000, 200, 0.05, 1, 80, 2, 0.01)


def make_config(*isotopes):
    return SpectrometerConfig({isotope: CHANNELS[isotope] for isotope in isotopes}, LIMITS)


CONFIG = make_config("1H", "13C")
PAIR = SpinPair(CONFIG.isotopes, (1, 0.25145), 195)


def make_program(sequence, config=CONFIG):
    return write_program(Acquisition("test", sequence, sequence.cycle_length, 13.5), config)


def make_case(observe="1H", **ramp):
    stages = (
        *preparations.make_spatial_preparation(PAIR),
        preparations.make_uniform_superposition(PAIR.isotopes),
        ramps.make_ramp(ramps.make_linear_schedule(-1, **ramp), (1, 0), PAIR.isotopes),
    )
    return readouts.append_readout(stages, observe, CrusherGradient(0.9))


PROGRAM = make_program(make_case())


def test_the_ramps_power_follows_from_the_90_degree_pulse():
    assert PROGRAM.parameters["SPW 1"] == pytest.approx(20 * (4 * 597 * 10e-6) ** 2, rel=1e-4)
    assert PROGRAM.parameters["SPW 2"] == pytest.approx(80 * (4 * 597 * 12e-6) ** 2, rel=1e-4)


def test_the_cue_is_a_phase_that_falls_from_zero():
    cued, blank = (read_shape("", PROGRAM.shapes[PROGRAM.parameters[f"SPNAM {slot}"]]) for slot in (1, 2))
    times_s = (np.arange(1000) + 0.5) * 50e-6
    assert cued / blank == pytest.approx(np.exp(-2j * np.pi * 100 * times_s), abs=1e-5)
    assert blank.real[::10] == pytest.approx(-(99.5 - np.arange(100)) / 99.5, abs=1e-6)


def test_observing_13c_swaps_the_channels():
    parameters = make_program(make_case("13C")).parameters
    assert [parameters[key] for key in ("NUC1", "P 1", "PLW 1", "P 3", "PLW 2")] == ["13C", 12, 80, 10, 20]


def test_reversed_signs_conjugate_the_drive():
    config = CONFIG.replace_channel("1H", phase_sign=-1, offset_sign=-1)
    normal, reversed_ = (
        read_program(make_program(make_case(), config=variant))[0].timeline for variant in (CONFIG, config)
    )
    for expected, actual in zip(normal, reversed_, strict=True):
        assert actual.get_drive(["1H"]) == pytest.approx(expected.get_drive(["1H"]).conj(), abs=1e-5)
        assert actual.get_drive(["13C"]) == pytest.approx(expected.get_drive(["13C"]))


@pytest.mark.parametrize("isotopes", [("19F",), ("1H", "31P"), ("13C", "19F"), ("1H", "13C", "15N")])
def test_each_channel_plays_its_own_pulse_and_power(isotopes):
    fields_hz = tuple(100.0 * number for number in range(1, len(isotopes) + 1))
    elements = (Shape(isotopes, 1e-3, (fields_hz,)), make_pulse(90, X, *isotopes))
    program = make_program(Sequence((Stage("all channels", elements),), isotopes[-1]), make_config(*isotopes))
    assert program.isotopes == (isotopes[-1], *isotopes[:-1])
    shape, pulse = (segment for segment in read_program(program)[0].timeline if segment.isotopes)
    for isotope, field_hz in zip(isotopes, fields_hz, strict=True):
        channel = CHANNELS[isotope]
        hz_per_root_watt = 0.25e6 / channel.pulse_90_us / channel.power_w**0.5
        assert shape.get_drive([isotope]) * hz_per_root_watt == pytest.approx(field_hz, rel=1e-4)
        assert 360 * hz_per_root_watt * pulse.durations_s @ pulse.get_drive([isotope]) == pytest.approx(90)
        assert program.parameters[f"O{program.isotopes.index(isotope) + 1}"] == channel.carrier_hz


def test_missing_channel_is_rejected():
    with pytest.raises(ProgramError, match="needs a channel for 31P; the channels are 1H, 13C"):
        make_program(readouts.make_thermal_reference("31P"))
    with pytest.raises(ProgramError, match="needs a channel for 15N"):
        check_program(replace(PROGRAM, parameters={**PROGRAM.parameters, "NUC2": "15N"}), CONFIG)


def test_equal_shapes_use_one_slot_and_the_slots_are_limited():
    def make_train(fields_hz):
        shapes = tuple(Shape(("1H",), 1e-4, ((field_hz,),)) for field_hz in fields_hz)
        return make_program(Sequence((Stage("train", shapes),), "1H"))

    assert [key for key in make_train([100, 200] * 50).parameters if "SPNAM" in key] == ["SPNAM 1", "SPNAM 2"]
    assert "SPNAM 63" in make_train(range(100, 163)).parameters
    with pytest.raises(ProgramError, match="more than 63 different shapes"):
        make_train(range(100, 164))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"SPW 1": 20}, "hard_pulse_us"),
        ({"PLW 1": 80}, "1H power"),
        ({"PLW 1": 30}, "power_w"),
        ({"P 1": 120}, "hard_pulse_us"),
        ({"GPZ 2": -95}, "gradient_percent"),
        ({"P 16": 5000}, "gradient_ms"),
        ({"D 1": 0.01}, "min_recycle_s"),
        ({"D 1": 0.1, "TD": 128}, "rf_duty"),
    ],
)
def test_values_beyond_the_limits_are_refused(changes, cause):
    with pytest.raises(LimitError, match=cause):
        check_program(replace(PROGRAM, parameters={**PROGRAM.parameters, **changes}), CONFIG)


@pytest.mark.parametrize(
    ("sequence", "cause"),
    [
        (make_case(peak_hz=1500), "long_pulse_hz"),
        (make_case(duration_s=0.3), "long_pulse_ms"),
        (Sequence((Stage("train", (make_pulse(720, X, "1H"), Delay(4e-6)) * 20),), "1H"), "10 x hard_pulse_us"),
    ],
)
def test_unsafe_sequences_are_never_written(sequence, cause):
    with pytest.raises(LimitError, match=cause):
        make_program(sequence)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("  4u pl1:f1 pl2:f2\n", "", "no power set"),
        ("  50u UNBLKGRAD\n", "", "UNBLKGRAD"),
        ("  4u BLKGRAD\n", "", "unblanked"),
        ("ph2=1\n", "", "ph2 is not defined"),
        ("ph31=0", "ph31=0 2", "phase cycles"),
        ("d16", "cpd2:f2", r"line \d+: unsupported statement"),
        (":f2", ":f3", "f3 is not routed"),
        ("p1*0.5", "p1*0.01", "shorter"),
        ("exit", "", "unsupported statement|exit"),
    ],
)
def test_faulty_text_is_refused(old, new, cause):
    with pytest.raises(ProgramError, match=cause):
        read_program(replace(PROGRAM, text=PROGRAM.text.replace(old, new)))


@given(st.data())
def test_damaged_text_raises_only_program_errors(data):
    start = data.draw(st.integers(0, len(PROGRAM.text)))
    text = PROGRAM.text[:start] + data.draw(st.text("pdh0129u*(): \n", max_size=4)) + PROGRAM.text[start + 3 :]
    with suppress(ProgramError):
        assert all(segment.durations_s.min() >= 0 for segment in read_program(replace(PROGRAM, text=text))[0].timeline)


@given(st.lists(st.complex_numbers(max_magnitude=1), min_size=1, max_size=20))
def test_shape_files_keep_their_points(points):
    assert read_shape("", write_shape(np.array(points))) == pytest.approx(points, abs=1e-5)


def test_text_from_outside_never_becomes_program():
    stage = Stage('x\n"plw1=500" /* \' \\', (make_pulse(90, X, "1H"),))
    assert make_program(Sequence((stage,), "1H")).text.count("\n") == make_program(
        readouts.make_thermal_reference("1H")
    ).text.count("\n")
    with pytest.raises(ProgramError, match="can't name a program"):
        write_program(Acquisition("../a;zg", readouts.make_thermal_reference("1H"), 1, 10), CONFIG)
