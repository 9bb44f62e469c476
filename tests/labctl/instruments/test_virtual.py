from dataclasses import replace

import nmrglue
import numpy as np
import pytest

from analysis.readers import read_signal
from labctl.errors import InputError
from labctl.settings.instruments.virtual import VirtualInstrument
from labctl.settings.sample import Sample
from labctl.simulation.ramp import simulate_ramp
from labctl.simulation.states import compute_overlap, get_populations, make_product_operator, make_uniform_state
from pulseprograms import preparations, ramps, readouts
from pulseprograms.bruker import write_program
from pulseprograms.sequence import Acquisition, CrusherGradient, Sequence
from tests.virtual import CONFIG, FORMATE, make_console, make_program, simulate_program, simulate_stages

SLOW = {"ppm": 8.4, "t1_s": 1000, "t2_s": 1000}
UNRELAXING = Sample.model_validate({"name": "ideal", "j_hz": 195, "1H": SLOW, "13C": SLOW | {"ppm": 171}})
FLUORINE = {"isotope": "19F", "t1_s": 5, "t2_s": 0.1}
THREE_SPINS = Sample.model_validate(
    {
        "name": "two 19F and one 15N",
        "j_hz": {"A-B": -60, "A-15N": 24, "B-15N": 100},
        "A": FLUORINE | {"ppm": -88},
        "B": FLUORINE | {"ppm": -98},
        "15N": {"t1_s": 5, "t2_s": 0.1},
    }
)
PAIR = FORMATE.get_spin_pair()
SPATIAL = preparations.make_spatial_preparation(PAIR)
UNIFORM = preparations.make_uniform_superposition(PAIR.isotopes)
CRUSHER = CrusherGradient(0.9)
CARBON_POLARIZATION = 0.2514502


def get_coefficients(state, axis):
    """Return the coefficients of I, S and 2IS along one axis, in units of the thermal polarization of 13C."""
    operators = map(make_product_operator, (axis + "1", "1" + axis, axis * 2))
    return np.array([compute_overlap(operator, state) for operator in operators]) / 2 / CARBON_POLARIZATION


def acquire_signal(directory, program, **imperfections):
    directory.mkdir()
    make_console(**imperfections).acquire_data_set(
        program, directory, np.random.default_rng(directory.name.encode()[0])
    )
    return read_signal(directory)


def test_spatial_amplitude_without_relaxation():
    coefficients = get_coefficients(simulate_stages(SPATIAL, sample=UNRELAXING), "z")
    assert coefficients.mean() == pytest.approx(1.524, abs=0.001)
    assert coefficients == pytest.approx([1.524] * 3, rel=0.01)  # The coupling acts during the pulses too.


def test_temporal_averaging_reaches_the_bound():
    states = [simulate_stages(run, sample=UNRELAXING) for run in preparations.make_temporal_preparation(PAIR)]
    assert get_coefficients(np.mean(states, axis=0), "z") == pytest.approx([1.659] * 3, abs=0.005)


@pytest.mark.parametrize("kind", ["spatial", "temporal"])
def test_preparation_leaves_the_papers_initial_state(kind):
    states = [simulate_stages((*run, UNIFORM)) for run in preparations.make_preparation(kind, PAIR)]
    deviation, expected = np.mean(states, axis=0) - np.eye(4) / 4, make_uniform_state(2) - np.eye(4) / 4
    amplitude = compute_overlap(deviation, expected) / compute_overlap(expected, expected)
    assert amplitude / 2 / CARBON_POLARIZATION > 1.40
    assert np.linalg.norm(deviation / amplitude - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize(("w", "cue"), [(-1, (-1, 0)), (1, (0, 1)), (1, (-1, -1))])
def test_shape_files_play_the_ramps_hamiltonian(w, cue):
    schedule = ramps.make_linear_schedule(w, duration_s=0.0437)  # No whole number of turns.
    played = simulate_stages((*SPATIAL, UNIFORM, ramps.make_ramp(schedule, cue, PAIR.isotopes)), sample=UNRELAXING)
    populations = 0.25 + (get_populations(played) - 0.25) / (2 * 1.524 * CARBON_POLARIZATION)
    expected = get_populations(simulate_ramp(UNRELAXING.spin_system, schedule, cue))
    assert populations == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize(("old", "new"), [("ph4=3", "ph4=1"), ("2564.1u", "1282.1u"), ("p1*0.5", "p1*0.7")])
def test_editing_the_text_changes_the_result(old, new):
    program = make_program(Sequence(SPATIAL, "1H"))
    edited = replace(program, text=program.text.replace(old, new))
    assert np.abs(simulate_program(edited) - simulate_program(program)).max() > 0.02


def test_phase_cycle_cancels_what_the_crusher_removes(tmp_path):
    schedule = ramps.make_linear_schedule(-1, duration_s=0.002, step_count=4)
    stages = (UNIFORM, ramps.make_ramp(schedule, (1, 0), PAIR.isotopes))
    crushed, cycled = (
        acquire_signal(
            tmp_path / name, make_program(readouts.append_readout(stages, "1H", crusher), 2), noise=0
        ).samples
        for name, crusher in (("crushed", CRUSHER), ("cycled", None))
    )
    assert np.abs(crushed - cycled).max() < 0.02 * np.abs(crushed).max()


def test_nmrglue_sees_a_line_above_the_carrier_at_a_positive_frequency(tmp_path):
    acquire_signal(tmp_path / "a", make_program(readouts.append_readout(SPATIAL, "1H", CRUSHER)), drift_hz=20)
    header, fid = nmrglue.bruker.read(str(tmp_path / "a"), read_pulseprogram=False, read_procs=False)
    peak_hz = np.fft.fftfreq(fid.size, 1 / header["acqus"]["SW_h"])[np.abs(np.fft.fft(fid)).argmax()]
    assert peak_hz == pytest.approx(20 - 195 / 2, abs=1)  # The pseudo-pure state shows the line at lower ppm.
    assert np.abs(fid[:60]).max() < 0.2 * np.abs(fid[68:72]).max()  # The filter's delay.


@pytest.mark.parametrize(
    ("isotope", "centers_hz", "couplings_hz"),
    [("19F", (1882.5, -1882.5), ((60, 24), (60, 100))), ("15N", (0,), ((24, 100),))],
)
def test_thermal_spectrum_of_three_spins_has_unit_lines_at_the_first_order_frequencies(
    isotope, centers_hz, couplings_hz
):
    settings = {"proton_mhz": 400.13, "noise": 0, "receiver_phase_deg": 0, "drift_hz": {"19F": 7}}
    console = make_console(THREE_SPINS, **settings)
    acquisition = Acquisition("test", readouts.make_thermal_reference(isotope), 1, 25, 8192, 8000.0)
    fid = console.record_fid(write_program(acquisition, console.hardware.config), np.random.default_rng(0)) / 32_000
    times_s = (np.arange(fid.size) - 67.98) / 8000
    for center_hz, (first_hz, second_hz) in zip(centers_hz, couplings_hz, strict=True):
        for offset_hz in np.add.outer([first_hz, -first_hz], [second_hz, -second_hz]).ravel() / 2:
            line_hz = center_hz + offset_hz + 7 * (isotope == "19F")
            line = np.exp((2j * np.pi * line_hz - 10) * times_s) * (times_s > 0)
            assert (np.vdot(line, fid) / np.vdot(line, line)).real == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(("isotope", "scan_count", "expected"), [("1H", 1, 400), ("13C", 16, 32)])
def test_noise_has_the_stated_size_and_averages_down(tmp_path, isotope, scan_count, expected):
    program = make_program(readouts.make_thermal_reference(isotope), scan_count)
    noisy, clean = (acquire_signal(tmp_path / str(noise), program, noise=noise) for noise in (1, 0))
    line_norm = np.linalg.norm(clean.samples) / np.sqrt(2)
    assert line_norm / (noisy.samples - clean.samples).real.std() == pytest.approx(expected, rel=0.05)
    assert noisy.simulated


def test_short_recycle_delay_saturates_later_scans():
    program = make_program(readouts.make_thermal_reference("13C"), 6, recycle_s=1)
    first, *_, last = (get_coefficients(states[0], "x")[1] for states, _ in make_console().iterate_scans(program))
    assert last / first == pytest.approx(1 - np.exp(-(1 + 0.03 + 1.024) / 2.7), abs=1e-3)


def test_steady_state_keeps_the_phase_cycle():
    program = make_program(readouts.append_readout((), "1H", None), 20)
    signs = [np.sign(get_coefficients(states[0], "x")[0]) for states, _ in make_console().iterate_scans(program)]
    assert signs == [1, -1] * 10


def test_console_does_not_correct_a_wrong_pulse_length():
    config = CONFIG.replace_channel("1H", pulse_90_us=10 / 3)
    state = simulate_program(make_program(readouts.make_thermal_reference("1H"), config=config))
    assert get_coefficients(state, "x")[0] == pytest.approx(3.977 * np.sin(np.radians(30)), abs=0.01)


@pytest.mark.parametrize("field_hz", [200, 900])
def test_weak_phase_shift_rotates_shapes_and_not_hard_pulses(field_hz):
    def measure_phase_deg(sequence, **imperfections):
        state = simulate_program(make_program(sequence), **imperfections)
        return np.degrees(np.arctan2(get_coefficients(state, "y")[0], get_coefficients(state, "x")[0]))

    shift = {"weak_phase_deg": {"1H": 135}}
    assert measure_phase_deg(readouts.make_phase_check("1H", field_hz)) == pytest.approx(0, abs=0.1)
    assert measure_phase_deg(readouts.make_phase_check("1H", field_hz), **shift) == pytest.approx(135, abs=0.1)
    assert measure_phase_deg(readouts.make_thermal_reference("1H"), **shift) == pytest.approx(0, abs=0.1)


def test_binding_a_sample_supplies_channels_and_keeps_stated_values():
    table = {"proton_mhz": 400, "19f": {"Power_W": 15}, "limits": {"long_pulse_ms": 80}, "rf_scale": {"15n": 1.1}}
    bound = VirtualInstrument.model_validate(table).bind_sample(THREE_SPINS)
    assert (bound["19F"].power_w, bound["15N"].mhz) == (15, pytest.approx(40.547, abs=1e-3))
    assert (bound.limits.long_pulse_hz, bound.limits.long_pulse_ms) == (10_000, 80)
    assert bound.rf_scale.entries == {"19F": 1, "15N": 1.1}
    assert bound.bind_sample(THREE_SPINS) == bound == VirtualInstrument.model_validate(bound.model_dump())
    assert VirtualInstrument().bind_sample(FORMATE).limits.long_pulse_hz == 1000
    assert VirtualInstrument().admit_compiled_pulses().bind_sample(FORMATE).limits.long_pulse_hz == 10_000


def test_settings_stored_by_the_first_release_equal_the_bound_defaults():
    """`--resume` compares the two."""
    stored = {
        **{key: {"1H": 1, "13C": 1} for key in ("noise", "rf_scale", "weak_rf_scale")},
        "drift_hz": {"1H": 0, "13C": 0},
        "1H": {"mhz": 200.13, "pulse_90_us": 10, "power_w": 20},
        "13C": {"mhz": 50.3228, "pulse_90_us": 12, "power_w": 80},
    }
    assert VirtualInstrument.model_validate(stored) == VirtualInstrument().bind_sample(FORMATE)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"proton_mhz": "high"}, "proton_mhz"),
        ({"proton_mhz": float("nan")}, "proton_mhz"),
        ({"noise": {"2H": 1}}, "2H"),
        ({"reversed": ["31P gain"]}, "is not one of phase, offset, receiver"),
        ({"1H": 200}, "1H"),
        ({"limits": {"max_power_w": 5}}, "max_power_w"),
    ],
)
def test_invalid_settings_are_named(table, message):
    with pytest.raises(InputError, match=message):
        VirtualInstrument.from_table({"13C": {}} | table, "virtual.toml")
