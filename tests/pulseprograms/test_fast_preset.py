import numpy as np
import pytest

import labctl
from labctl.settings.sample import Sample
from labctl.simulation.states import compute_overlap, get_populations, make_product_operator
from pulseprograms import preparations, readouts
from pulseprograms.fast_preset import FastPreset
from pulseprograms.sequence import Sequence
from tests.virtual import TABLE_1, make_console, make_program


def make_preset(j_hz=215.1, spins=("1H", "13C")):
    """Return chloroform with a slowly relaxing 13C, and its preset."""
    tables = {"1H": {"ppm": 8.4, "t1_s": 5, "t2_s": 1.2}, "13C": {"ppm": 171, "t1_s": 18, "t2_s": 0.3}}
    sample = Sample.model_validate({"name": "chloroform", "j_hz": j_hz, "spins": spins, **tables})
    t1_s, t2_s = zip(*((sample[label].t1_s, sample[label].t2_s) for label in spins), strict=True)
    return sample, FastPreset(sample.get_spin_pair(), t1_s, t2_s)


def simulate_scans(sample, sequence, scan_count, **imperfections):
    """Return each scan's state at a recycle delay of 25 s."""
    scans = make_console(sample, **imperfections).iterate_scans(make_program(sequence, scan_count, recycle_s=25))
    return np.array([states.mean(axis=0) for states, _ in scans])


def test_recycle_delay_follows_the_sensitive_spin_in_either_order():
    assert make_preset()[1].recycle_s == make_preset(spins=("13C", "1H"))[1].recycle_s == 25


@pytest.mark.parametrize("kind", ["spatial", "temporal"])
def test_saturation_gives_the_same_pseudo_pure_state_in_every_scan(kind):
    sample, preset = make_preset()
    runs = [
        Sequence((preset.make_saturation(), *run), "1H") for run in preparations.make_preparation(kind, preset.pair)
    ]
    first, _, last = get_populations(np.mean([simulate_scans(sample, run, 3) for run in runs], axis=0))
    assert first[0] - first[1:] == pytest.approx([0.62 if kind == "spatial" else 0.68] * 3, abs=0.015)
    assert last == pytest.approx(first, abs=0.005)


@pytest.mark.parametrize("j_hz", [215.1, -215.1])
def test_enhanced_reference_gains_the_gamma_ratio_in_every_scan(j_hz):
    sample, preset = make_preset(j_hz)
    reference = preset.enhance_control(readouts.make_thermal_reference("13C"))
    for state in simulate_scans(sample, reference, 3):
        assert 2 * state[[1, 3], [0, 2]] == pytest.approx([0.93, 0.93], abs=0.02)  # Thermal is 0.25.


def test_enhanced_pulse_check_measures_the_flip_angle_alone():
    sample, preset = make_preset()
    checks = readouts.make_thermal_reference("13C"), readouts.make_pulse_check("13C")
    states = [
        simulate_scans(sample, preset.enhance_control(check), 1, rf_scale={"1H": 1.1, "13C": 0.9}) for check in checks
    ]
    reference, residual = (compute_overlap(make_product_operator("1x"), state[0]) for state in states)
    assert residual / reference == pytest.approx(2 * np.cos(np.radians(81)), abs=0.01)


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_table_1_with_populations_takes_at_most_20_minutes(tmp_path, seed):
    result = labctl.run(labctl.Experiment(sample=make_preset()[0], preset="fast"), tmp_path, seed=seed).to_json()
    assert [case["patterns"] for case in result["cases"]] == TABLE_1
    assert all(case["populations"] for case in result["cases"])
    assert result["spectrometer_s"] <= 20 * 60
