"""What the driver sends and the mock plays, against closed forms and the virtual Bruker console."""

import json
from dataclasses import replace

import numpy as np
import pytest

from analysis.readers import read_signal
from labctl.instruments.spinq import SpinQSpectrometer
from labctl.instruments.spinq.plan import TaskPlan
from labctl.instruments.spinq.session import open_session
from labctl.instruments.virtual import VirtualSpectrometer
from labctl.settings.instruments.virtual import VirtualInstrument
from pulseprograms.errors import LimitError, ProgramError
from pulseprograms.preparations import make_preparation, make_uniform_superposition
from pulseprograms.ramps import RampStep, make_ramp
from pulseprograms.readouts import append_readout
from pulseprograms.sequence import CrusherGradient, Delay, Pulse, Rotation, Sequence, Shape, Stage, make_pulse
from tests.labctl.instruments.samples import PHOSPHITE, integrate_lines, make_acquisition, make_thermal
from tests.labctl.instruments.spinq.tablet import J_HZ, PAIR, measure_doublet, serve_tablet


@pytest.fixture
def served(tmp_path):
    with serve_tablet(tmp_path) as served:
        yield served


def render_parameters(served, acquisition, config=None):
    [text] = SpinQSpectrometer(served.instrument).render_files(acquisition, config or served.config).values()
    return [json.loads(line) for line in text.splitlines()]


def list_segments(parameters, key):
    return [(segment["width"], segment["am"], segment["phase"]) for segment in parameters["pulse"][key]]


def test_pulses_are_centred_and_both_lists_have_the_same_widths(served):
    pulse = Pulse((Rotation("1H", 90, (90,)), Rotation("31P", 180, (270,))))
    [parameters] = render_parameters(served, make_acquisition(pulse, Delay(1e-3), Delay(2e-3), observe="31P"))
    assert list_segments(parameters, "hPulse") == [(20, 0, 0), (40, 100, 90), (20, 0, 0), (3000, 0, 0)]
    assert list_segments(parameters, "pPulse") == [(20, 100, 270), (40, 100, 270), (20, 100, 270), (3000, 0, 0)]
    assert (parameters["makePps"], parameters["samplePath"], parameters["relaxation_time"]) == (False, 1, 20)


def test_a_long_recycle_delay_continues_in_segments_of_at_most_20_s(served):
    [parameters] = render_parameters(served, replace(make_thermal(), recycle_s=75))
    assert parameters["relaxation_time"] == 30
    assert list_segments(parameters, "hPulse") == [(15e6, 0, 0)] * 3 + [(40, 100, 90)]


def test_600_hz_is_9_6_percent(served):
    [parameters] = render_parameters(served, make_acquisition(Shape(("1H",), 1e-4, ((600j,),) * 5)))
    assert list_segments(parameters, "hPulse") == [(500, 9.6, 90)]


def test_a_receiver_phase_cycle_adds_up_on_a_reversed_channel(tmp_path):
    phases_deg = (0, 90, 180, 270)
    sequence = Sequence((Stage("read", (Pulse((Rotation("1H", 90, phases_deg),)),)),), "1H", phases_deg)
    acquisition = replace(make_thermal(), sequence=sequence, recycle_s=30)
    with serve_tablet(tmp_path, reversed=["receiver"]) as served:
        config = served.config.replace_channel("1H", receiver_sign=-1)
        single = served.acquire_signal(acquisition, config)
        cycled = served.acquire_signal(replace(acquisition, scan_count=4, dummy_scan_count=1), config)
        assert served.tablet.played_count == 6
    assert cycled.scan_count == 4 and cycled.simulated
    assert measure_doublet(cycled) == pytest.approx(measure_doublet(single), rel=5e-3)


@pytest.mark.parametrize(("signs", "center_hz"), [([], -50), (["offset"], 50), (["receiver"], 50), (["phase"], -50)])
def test_the_lines_move_against_the_carrier_unless_a_sign_is_reversed(tmp_path, signs, center_hz):
    with serve_tablet(tmp_path, reversed=signs) as served:
        carrier_hz = served.config.channels["1H"].carrier_hz
        signal = served.acquire_signal(
            make_thermal(), served.config.replace_channel("1H", carrier_hz=carrier_hz + 50.3)
        )
    frequencies_hz = np.fft.fftfreq(40_000, 1e-4)
    spectrum = np.abs(np.fft.fft(signal.samples[0], 40_000))
    peaks_hz = [frequencies_hz[(spectrum * (side * frequencies_hz > 0)).argmax()] for side in (-1, 1)]
    assert peaks_hz == pytest.approx([center_hz - J_HZ / 2, center_hz + J_HZ / 2], abs=1)
    assert signal.carrier_ppm * signal.mhz == pytest.approx(carrier_hz + 50, abs=0.01)


@pytest.mark.parametrize(("signs", "expected"), [([], -1j), (["phase"], 1j), (["receiver"], 1j)])
def test_a_phase_step_retards_the_signal_unless_a_sign_is_reversed(tmp_path, signs, expected):
    with serve_tablet(tmp_path, reversed=signs) as served:
        first, second = (served.acquire_signal(make_acquisition(make_pulse(90, deg, "1H"))) for deg in (0, 90))
    assert measure_doublet(second) / measure_doublet(first) == pytest.approx([expected] * 2, abs=0.01)


def test_the_amplitude_scale_is_hidden_in_the_mock(tmp_path):
    with serve_tablet(tmp_path, rf_scale=1 / 3) as served:
        first, second = (served.acquire_signal(make_acquisition(make_pulse(deg, 0, "1H"))) for deg in (90, 270))
    assert abs(measure_doublet(first) / measure_doublet(second)) == pytest.approx([0.5] * 2, abs=0.01)


@pytest.mark.parametrize("line_index", [0, 1])
def test_a_segment_offset_excites_the_line_at_that_offset(served, line_index):
    segment = {"width": 5000, "am": 0.8, "phase": 0, "freshift": (line_index - 0.5) * J_HZ}  # 50 Hz, so 90°.
    parameters = render_parameters(served, make_thermal())[0] | {"pulse": {"hPulse": [segment], "pPulse": []}}
    with open_session(served.instrument) as session:
        curves = session.run_task("offset", parameters, 0).curves
    thermal = served.acquire_signal(make_thermal())
    selective = replace(thermal, samples=(curves["0", "fidRe"] + 1j * curves["0", "fidIm"])[None, :-1])
    ratios = abs(measure_doublet(selective) / measure_doublet(thermal))
    assert ratios[line_index] == pytest.approx(1, abs=0.02) and ratios[1 - line_index] < 0.15


@pytest.mark.parametrize("observe", ["1H", "31P"])
def test_a_recall_gives_the_lines_of_the_virtual_bruker_console(served, tmp_path, observe):
    pair = PAIR.get_spin_pair()
    schedule = tuple(RampStep(2e-4, 40.0 * index, (1200 - 100.0 * index,) * 2) for index in range(12))
    ramp = make_ramp(schedule, (-1, 0), pair.isotopes)
    stages = (*make_preparation("temporal", pair)[-1], make_uniform_superposition(pair.isotopes), ramp)
    thermal = replace(make_thermal(observe), recycle_s=60)
    recall = replace(
        thermal, sequence=(sequence := append_readout(stages, observe, None)), scan_count=sequence.cycle_length
    )
    tables = {isotope: {"pulse_90_us": 40} for isotope in PAIR.isotopes}
    limits = {"hard_pulse_us": 250, "long_pulse_hz": 1500}
    virtual = VirtualInstrument.model_validate({"noise": 0, "limits": limits, **tables}).bind_sample(PAIR)

    def measure_virtual(acquisition):
        VirtualSpectrometer(virtual, PAIR, 0).acquire_data_set(acquisition, virtual.make_config(PAIR), tmp_path, None)
        return integrate_lines(read_signal(tmp_path), [-J_HZ / 2, J_HZ / 2], PAIR[observe].t2_s)

    expected = measure_virtual(recall) / measure_virtual(thermal)
    measured = measure_doublet(served.acquire_signal(recall)) / measure_doublet(served.acquire_signal(thermal))
    assert abs(expected[0] - expected[1]) > 0.2
    assert measured == pytest.approx(expected, abs=0.05 * abs(expected).max())


def test_dimethyl_phosphite_has_broad_lines_and_its_methyl_protons(tmp_path):
    with serve_tablet(tmp_path, sample=PHOSPHITE, shim_hz=0) as served:
        fid = served.acquire_signal(make_thermal()).samples[0]
    frequencies_hz, spectrum = np.fft.fftfreq(10_000, 1e-4), np.fft.fft(fid / fid[0], 10_000).real
    assert frequencies_hz[spectrum.argmax()] == pytest.approx((3.8 - 6.8) * 27, abs=8)
    line = spectrum[(frequencies_hz > 250) & (frequencies_hz < 450)] - 0.5
    assert 20 < (line > line.max() / 2).sum() < 45


@pytest.mark.parametrize(
    ("element", "error", "message"),
    [
        (make_pulse(720, 0, "31P"), LimitError, "is 320, above hard_pulse_us = 250"),
        (Shape(("1H",), 0.03, ((100,),)), LimitError, "is 30, above long_pulse_ms = 20"),
        (Shape(("1H",), 1e-5, ((7000,),)), LimitError, "above the channel's power_w"),
        (Shape(("1H",), 1e-6, ((100,), (200,)) * 501), ProgramError, "1002 segments .* above max_segments = 1000"),
        (CrusherGradient(0.5), ProgramError, 'set preparation = "temporal"'),
        (make_pulse(90, 0, "13C"), ProgramError, "needs a channel for 13C"),
    ],
)
def test_nothing_is_submitted_beyond_a_limit(served, element, error, message):
    with pytest.raises(error, match=message):
        served.acquire_signal(make_acquisition(element))
    assert served.tablet.submitted_count == 0


def test_the_ranges_of_the_protocol_are_kept(served):
    plan = TaskPlan.from_acquisition(make_thermal(spectral_width_hz=24e3), served.config, served.instrument)
    assert (plan.sample_rate_hz, plan.point_count) == (50_000, 8192)
    with pytest.raises(ProgramError, match="the maximum is 100000 Hz"):
        render_parameters(served, make_thermal(spectral_width_hz=2e5))
    with pytest.raises(ProgramError, match=r"carrier is \+1316 Hz from the console's frequency"):
        render_parameters(served, make_thermal(), served.config.replace_channel("1H", carrier_hz=1500))
