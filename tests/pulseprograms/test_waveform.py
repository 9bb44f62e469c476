from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulseprograms.config import Channel, ProbeLimits, SpectrometerConfig
from pulseprograms.errors import ProgramError
from pulseprograms.ramps import make_linear_schedule, make_ramp_shape
from pulseprograms.sequence import CrusherGradient, Delay, Sequence, Shape, Stage, X, Y, make_pulse
from pulseprograms.waveform import FULL_SCALE, Transmitter, compute_envelope, make_phasor, write_bursts

CONFIG = SpectrometerConfig(
    {"1H": Channel(200, 1681, 10, 20), "13C": Channel(50, 8605, 12.3, 80)},
    ProbeLimits({"1H": 50, "13C": 150}, 100, 1000, 200, 0.05, 1),
)
# 1H is on the upper sideband, and 13C on the lower.
TRANSMITTER = Transmitter({"1H": 199.8, "13C": 50.2}, 10e6, 2e6, 1_000_000, max_gate_s=0.4)
IF_HZ = (201_681, -191_395)


def make_bursts(*elements, config=CONFIG):
    return write_bursts(Sequence((Stage("test", elements),), "1H"), 0, config, TRANSMITTER)


def compute_fields_hz(burst, spin):
    """The field that each code makes in the carrier's frame, with its image."""
    times_s = np.arange(burst.codes.shape[1]) / burst.rate_hz
    full_hz = (25_000, 1e6 / 4 / 12.3)[spin]
    return 2 * burst.codes[spin].astype(float) / FULL_SCALE * full_hz * np.exp(2j * np.pi * IF_HZ[spin] * times_s)


@given(st.floats(-400, 400), st.integers(0, 359), st.floats(0, 1e-4), st.sampled_from([1, -1]))
def test_a_pulse_has_its_angle_and_phase_wherever_it_starts_and_stays_in_range(
    flip_deg, phase_deg, delay_s, hardware_sign
):
    config = CONFIG.replace_channel("13C", phase_sign=hardware_sign)
    (burst,) = make_bursts(Delay(delay_s), make_pulse(flip_deg, phase_deg, "1H", "13C"), config=config)
    for spin, sign in enumerate((1, hardware_sign)):
        rotation_deg = 360 * compute_fields_hz(burst, spin).sum() / burst.rate_hz
        assert rotation_deg == pytest.approx(flip_deg * np.exp(1j * np.radians(sign * phase_deg)), abs=0.01)
    assert not burst.codes[:, [0, -1]].any()


@pytest.mark.parametrize("hardware_sign", [1, -1])
def test_an_offset_moves_the_frequency_and_the_weak_gain_scales_the_field(hardware_sign):
    config = CONFIG.replace_channel("1H", offset_sign=hardware_sign, weak_gain=1.25)
    (burst,) = make_bursts(Shape(("1H",), 0.005, ((500,),) * 10, ((100,),) * 10), config=config)
    spectrum = np.abs(np.fft.rfft(burst.codes[0], 1_000_000))
    assert np.argmax(spectrum) * 10 == pytest.approx(IF_HZ[0] + hardware_sign * 100, abs=10)
    assert burst.codes[0, 5:].max() == round(500 / 1.25 / 25_000 * FULL_SCALE)
    assert (burst.codes[0].min(), burst.codes[0].max()) == (-FULL_SCALE, FULL_SCALE)
    assert not burst.codes[1].any()


def test_the_envelope_bounds_the_energy_closely():
    (burst,) = make_bursts(make_pulse(90, Y, "1H"), make_ramp_shape(make_linear_schedule(1), (1, 0), CONFIG.isotopes))
    segment = compute_envelope(burst, burst.rate_hz, {"1H": 20, "13C": 80})
    energies_j = segment.durations_s @ np.abs(segment.drive) ** 2
    ramps_j = np.array([20 * (600 / 25_000) ** 2, 80 * (600 * 4 * 12.3e-6) ** 2]) * 0.05 / 3
    hard_us = (energies_j - ramps_j) / (20, 80) * 1e6
    assert 10 + 2.7 <= hard_us[0] <= 10 + 3 * 2.7  # Half a cycle lasts 2.7 us, and the scale marker takes one.
    assert hard_us[1] == pytest.approx(2.7, abs=0.1)
    assert segment.durations_s.sum() == pytest.approx(burst.duration_s)


@pytest.mark.parametrize(
    "inversion", [[make_pulse(180, X, "1H")], [make_pulse(90, X, "1H"), make_pulse(180, Y, "1H")] * 2]
)
def test_a_long_delay_along_z_splits_the_scan(inversion):
    first, second = make_bursts(*inversion, Delay(5), make_pulse(90, Y, "1H"))
    assert (first.delay_s, second.delay_s) == (0, 5)
    assert max(first.duration_s, second.duration_s) < 2e-4


def test_an_echo_stays_one_burst_at_the_slow_rate_or_is_refused():
    def make_echo(half_s):
        return make_bursts(make_pulse(90, Y, "1H"), Delay(half_s), make_pulse(180, X, "1H"), Delay(half_s))

    assert [burst.rate_hz for half_s in (0.04, 0.15) for burst in make_echo(half_s)] == [10e6, 2e6]
    with pytest.raises(ProgramError, match="at most 400 ms"):
        make_echo(1000)


def test_a_crusher_gradient_is_refused():
    with pytest.raises(ProgramError, match="no gradient coil"):
        make_bursts(CrusherGradient(0.5))


@pytest.mark.parametrize("rate_hz", [1.7e6, 2e6, 10e6])
def test_the_envelope_of_a_constant_field_is_that_field_at_any_sample_rate(rate_hz):
    sequence = Sequence((Stage("test", (Shape(("1H",), 0.01, ((1000,),), ((350,),)),)),), "1H")
    (burst,) = write_bursts(sequence, 0, CONFIG, replace(TRANSMITTER, rate_hz=rate_hz))
    fields_hz = compute_envelope(burst, rate_hz, {"1H": 1, "13C": 1}).drive[20:-20, 0].real * 25_000
    assert 998 < fields_hz.min() <= fields_hz.max() <= 1000.1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_shape_follows_its_phase_cycle_and_the_low_power_phase(sign):
    config = CONFIG.replace_channel("1H", phase_sign=sign, offset_sign=sign, weak_phase_deg=20)
    sequence = Sequence((Stage("test", (Shape(("1H",), 1e-3, ((250,),), phases_deg=(0, 70)),)),), "1H")
    for scan_index, phase_deg in enumerate((-20, 50)):
        (burst,) = write_bursts(sequence, scan_index, config, TRANSMITTER)
        rotation_deg = 360 * compute_fields_hz(burst, 0).sum() / burst.rate_hz
        assert rotation_deg == pytest.approx(90 * np.exp(1j * np.radians(sign * phase_deg)), abs=0.2)


def test_rows_follow_the_generator_and_a_missing_channel_is_refused():
    carbon_only = SpectrometerConfig({"13C": CONFIG.channels["13C"]}, CONFIG.limits)
    sequence = Sequence((Stage("test", (make_pulse(90, Y, "13C"),)),), "13C")
    (burst,) = write_bursts(sequence, 0, carbon_only, TRANSMITTER)
    assert burst.codes.any(axis=1).tolist() == [False, True]
    assert compute_envelope(burst, burst.rate_hz, {"13C": 80}).drive.max() == pytest.approx(80**0.5)
    with pytest.raises(ProgramError, match="no 13C channel"):
        write_bursts(sequence, 0, carbon_only, replace(TRANSMITTER, lo_mhz={"1H": 199.8}))


def test_the_phasor_keeps_its_phase_over_a_whole_memory():
    exact = np.exp(2j * np.pi * (0.3 + 0.0201681 * np.arange(1_000_000)))
    assert np.abs(make_phasor(0.0201681, 1_000_000, 0.3) - exact).max() < 1e-6
