"""What comes back through the driver and the mock, against closed forms and the console that plays Bruker files."""

import time
from dataclasses import replace
from math import exp

import numpy as np
import pytest

from analysis.fitting import fit_doublet
from analysis.readers import read_signal
from analysis.readers.bruker import read_parameters
from labctl.instruments.mocks.visa.serving import FULL_RATE_BENCH, LOW_RATE_BENCH
from labctl.instruments.virtual import VirtualSpectrometer
from labctl.settings.instruments import load_instrument
from labctl.settings.instruments.virtual import VirtualInstrument
from pulseprograms.errors import ProgramError
from pulseprograms.readouts import append_readout
from pulseprograms.sequence import Acquisition, Delay, Shape, Stage, X, Y, make_pulse
from tests.labctl.instruments.samples import (
    CARBON_AND_TWO_FLUORINES,
    FORMATE,
    PHOSPHITE,
    THREE_FLUORINES,
    integrate_lines,
    make_acquisition,
    make_recall,
    make_thermal,
)
from tests.labctl.instruments.visa.bench import connect_bench

both_rates = pytest.mark.parametrize("specification", [LOW_RATE_BENCH, FULL_RATE_BENCH], ids=["low rate", "full rate"])
LOWER_SIDEBAND = replace(LOW_RATE_BENCH, if_hz=-LOW_RATE_BENCH.if_hz)


@pytest.mark.parametrize(
    "specification", [LOW_RATE_BENCH, FULL_RATE_BENCH, LOWER_SIDEBAND], ids=["low rate", "full rate", "lower sideband"]
)
def test_lines_lie_at_their_true_shift_wherever_the_carrier_is(tmp_path, specification):
    with connect_bench(tmp_path, {"drift_hz": 20}, specification=specification) as bench:
        bench.config = bench.config.replace_channel("1H", carrier_hz=bench.config.channels["1H"].carrier_hz - 300)
        signal = read_signal(bench.acquire_data_set(make_thermal()))
    doublet = fit_doublet(signal, 200)
    assert (signal.isotope, signal.scan_count, signal.gain, signal.simulated) == ("1H", 1, 32, True)
    assert (signal.samples.size, signal.spectral_width_hz) == (2048, pytest.approx(2000, rel=0.07))
    assert doublet.center_hz == pytest.approx(320, abs=0.02)
    assert doublet.center_ppm == pytest.approx(8.4 + 20 / 200.13, abs=1e-4)
    assert doublet.j_hz == pytest.approx(195, abs=0.02)
    assert doublet.right == pytest.approx(doublet.left, rel=0.01)
    assert abs(doublet.right_quadrature) < 0.02 * doublet.right  # So time starts at the pulse.


@pytest.mark.parametrize(
    "specification", [LOW_RATE_BENCH, FULL_RATE_BENCH, LOWER_SIDEBAND], ids=["low rate", "full rate", "lower sideband"]
)
@pytest.mark.parametrize("observe", FORMATE.isotopes)
def test_a_ramp_gives_the_lines_that_a_console_gives(tmp_path, specification, observe):
    virtual = VirtualInstrument.model_validate({"noise": 1e-3})
    console, doublet = VirtualSpectrometer(virtual, FORMATE, seed=0), None
    for acquisition in (make_thermal(observe), make_recall((0, 1), observe, run_index=1)):
        console.acquire_data_set(acquisition, virtual.make_config(FORMATE), tmp_path, lambda: None)
        doublet = fit_doublet(read_signal(tmp_path), 195, reference=doublet)
    with connect_bench(tmp_path / "mock", specification=specification) as bench:
        bench.config = bench.config.replace_channel("13C", receiver_gain=256)
        played = bench.acquire_doublet(
            make_recall((0, 1), observe, run_index=1), bench.acquire_doublet(make_thermal(observe))
        )
    size = 1 if observe == "1H" else 4
    assert [played.left, played.right] == pytest.approx([doublet.left, doublet.right], abs=0.025 * size)


@pytest.mark.parametrize(
    "sample", [PHOSPHITE, THREE_FLUORINES, CARBON_AND_TWO_FLUORINES], ids=lambda sample: sample.name
)
def test_every_line_of_any_sample_matches_the_virtual_spectrometer(tmp_path, sample):
    isotopes, system = sample.isotopes, sample.spin_system
    with connect_bench(tmp_path / "mock", sample=sample) as bench:
        tables = {name: {"pulse_90_us": channel.pulse_90_us} for name, channel in bench.config.channels.items()}
        virtual = VirtualInstrument.model_validate({"noise": 0, **tables})
        console, offsets_hz = VirtualSpectrometer(virtual, sample, 0), virtual.compute_offsets_hz(sample)

        def acquire_virtual(acquisition):
            console.acquire_data_set(acquisition, virtual.make_config(sample), tmp_path, lambda: None)
            return tmp_path

        for isotope in isotopes:
            labels = sample.get_labels(isotope)
            lines_hz = np.concatenate([offsets_hz[one] + system.compute_transitions(one).offsets_hz for one in labels])
            selective = Shape((isotope,), 12.5e-3, ((20j,),) * 2, ((lines_hz[0],),) * 2)
            options = {"observe": isotope, "spectral_width_hz": 15_000, "point_count": 8192}
            # Populations alone, since the two back ends differ by microseconds between pulses.
            stage = Stage("test", (selective,))
            inversion = Acquisition("test", append_readout((stage,), isotope, None), 2, 60, 8192, 15_000)
            ratios = []
            for acquire in (acquire_virtual, bench.acquire_data_set):
                reference, result = (
                    integrate_lines(read_signal(acquire(acquisition)), lines_hz, sample[labels[0]].t2_s)
                    for acquisition in (replace(make_thermal(**options), recycle_s=60), inversion)
                )
                ratios.append((result / reference).real)
            assert np.abs(ratios[0] - ratios[0][0]).max() > 0.1
            assert ratios[1] == pytest.approx(ratios[0], abs=0.03)


def test_a_channel_that_the_sample_lacks_plays_only_zeros(tmp_path):
    proton = {"mhz": 200.13, "pulse_90_us": 25, "power_w": 20, "lo_mhz": 200, "volts_pp": 1}
    edits = {"1H": proton, "limits.max_power_w": {"1H": 50, "19F": 50}}
    with connect_bench(tmp_path, edits=edits, sample=THREE_FLUORINES) as bench:
        assert "19F on channel 2" in bench.spectrometer.check_connection(bench.config)[-1]
        generator = bench.mock.generator
        assert [generator.memory[n][generator.selected[n]].codes.any() for n in (1, 2)] == [False, True]


def test_weak_rf_alone_stays_weak_on_a_generator_that_normalizes_its_waveforms(tmp_path):
    thirty_degrees = Shape(("1H",), 1 / 12 / 900, ((900j,),))
    with connect_bench(tmp_path) as bench:
        doublet = bench.acquire_doublet(make_acquisition(thirty_degrees), bench.acquire_doublet(make_thermal()))
    assert [doublet.left, doublet.right] == pytest.approx([0.5, 0.5], abs=0.01)


@pytest.mark.parametrize("phase_deg", [135, -60, 180])
def test_the_low_power_phase_shifts_shapes_and_no_hard_pulse(tmp_path, phase_deg):
    def measure_lines(imperfections):
        with connect_bench(tmp_path, imperfections) as bench:
            signals = [read_signal(bench.acquire_data_set(make_acquisition(element))) for element in elements]
        return np.array([integrate_lines(signal, [-97.5, 97.5], 0.13).sum() for signal in signals])

    elements = [make_pulse(70, Y, "1H"), make_pulse(255, Y, "1H"), Shape(("1H",), 0.25 / 600, ((600j,),))]
    ratios = measure_lines({"weak_phase_deg": phase_deg}) / measure_lines({})
    assert ratios == pytest.approx([1, 1, np.exp(-1j * np.radians(phase_deg))], abs=0.01)


def test_noise_is_that_of_the_virtual_spectrometer_and_scans_add_coherently(tmp_path):
    with connect_bench(tmp_path, {"noise": 1}) as bench:
        one, four = bench.acquire_doublet(make_thermal()), bench.acquire_doublet(make_thermal(scan_count=4))
    assert four.left == pytest.approx(one.left, rel=0.02)
    assert four.left_err == pytest.approx(one.left_err / 2, rel=0.15)
    assert 200 < one.left / one.left_err < 450  # 400 if the width were known.


@pytest.mark.parametrize("delay_s", [0.05, 0.1, 3.0])
def test_inversion_recovery_follows_the_measured_delay(tmp_path, delay_s):
    with connect_bench(tmp_path) as bench:
        reference = bench.acquire_doublet(make_thermal())
        directory = bench.acquire_data_set(
            make_acquisition(make_pulse(180, X, "1H"), Delay(delay_s), make_pulse(90, Y, "1H"), scan_count=2)
        )
        burst_count = bench.mock.burst_count - 1
    measured = read_parameters(directory / "acqus").get_text("D").split()[1 + 7]
    assert burst_count == (2 if delay_s < 0.094 else 4)
    assert float(measured) == (0 if delay_s < 0.094 else pytest.approx(delay_s + 0.005, abs=0.005))
    doublet = fit_doublet(read_signal(directory), 195, reference=reference)
    assert doublet.left == pytest.approx(1 - 2 * exp(-(float(measured) or delay_s) / 1.6), abs=0.01)


@both_rates
def test_an_echo_keeps_its_phase_up_to_the_longest_and_is_refused_beyond(tmp_path, specification):
    def make_echo(total_s):
        return make_acquisition(
            make_pulse(90, Y, "1H"), Delay(total_s / 2), make_pulse(180, X, "1H"), Delay(total_s / 2)
        )

    with connect_bench(
        tmp_path, {"drift_hz": 7}, {"generator.longest_burst_ms": 450}, specification=specification
    ) as bench:
        longest_s = load_instrument(bench.path).longest_echo_s
        reference = bench.acquire_doublet(make_thermal())
        for total_s in (0.13, longest_s):
            doublet = bench.acquire_doublet(make_echo(total_s), reference)
            expected = exp(
                -total_s * (1 / 0.13 + 1 / (2 * 2.7))
            )  # Flips of the coupled spin also shorten a line's life.
            assert (doublet.left + doublet.right) / 2 == pytest.approx(expected, abs=0.002)
        with pytest.raises(ProgramError, match="must keep its phase for 460"):
            bench.acquire_data_set(make_echo(0.46))
        assert bench.mock.burst_count == 3


def test_dummy_scans_are_played_and_not_added(tmp_path):
    saturating = replace(make_thermal(), recycle_s=1.0)
    with connect_bench(tmp_path) as bench:
        reference = bench.acquire_doublet(make_thermal())
        bench.acquire_data_set(make_thermal("13C"))
        signal = read_signal(bench.acquire_data_set(replace(saturating, dummy_scan_count=2)))
    assert (bench.mock.burst_count, signal.scan_count) == (5, 1)
    expected = 1 - exp(-(1 + saturating.acquisition_time_s) / 1.6)
    assert fit_doublet(signal, 195, reference=reference).left == pytest.approx(expected, abs=0.015)


def test_only_what_changed_is_uploaded_and_a_full_memory_is_cleared(tmp_path):
    with connect_bench(tmp_path) as bench:
        bench.acquire_data_set(make_recall((1, 0), run_index=1, scan_count=8))
        assert bench.mock.uploaded_byte_count == pytest.approx(
            3 * 2 * 55_300, rel=0.01
        )  # 13C is the same in both steps.
    with connect_bench(tmp_path, specification=FULL_RATE_BENCH) as bench:
        reference = bench.acquire_doublet(make_thermal())
        twice, four_times = (
            bench.acquire_doublet(make_recall((1, 0), scan_count=scans), reference) for scans in (2, 4)
        )
    assert four_times.left == pytest.approx(twice.left, abs=0.002)


def test_the_wall_clock_waits_for_the_spins_and_the_data_still_says_simulated(tmp_path):
    short = replace(make_thermal(scan_count=2), recycle_s=0.2, point_count=256)
    edits = {"mock_clock": False, "limits.min_recycle_s": 0.2}
    with connect_bench(tmp_path, edits=edits) as bench:
        assert not bench.config.simulated
        started = time.monotonic()
        signal = read_signal(bench.acquire_data_set(short))
        assert time.monotonic() - started > short.duration_s
        assert not bench.mock.clock.is_virtual
    assert signal.simulated
    assert fit_doublet(signal, 195).j_hz == pytest.approx(195, abs=0.3)


def test_a_signal_outside_the_spectral_width_is_filtered_and_not_aliased(tmp_path):
    with connect_bench(tmp_path) as bench:
        near = np.abs(np.fft.fft(read_signal(bench.acquire_data_set(make_thermal())).samples)).max()
        bench.config = bench.config.replace_channel("1H", carrier_hz=bench.config.channels["1H"].carrier_hz - 1800)
        far = np.abs(np.fft.fft(read_signal(bench.acquire_data_set(make_thermal())).samples)).max()
    assert far < 0.01 * near
