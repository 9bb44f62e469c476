import tomllib
from datetime import timedelta
from itertools import compress, product
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.errors import InputError, InstrumentError
from labctl.instruments.mocks.detune import detuned
from labctl.instruments.virtual import VirtualSpectrometer
from labctl.protocols.calibration import calibrate
from labctl.settings.calibration import Calibration, current_calibration, get_calibration_directory
from labctl.settings.experiment import Experiment
from labctl.settings.instruments import load_instrument
from labctl.settings.measurements import Measurements
from labctl.settings.setup import Setup
from pulseprograms.errors import LimitError
from tests.labctl.protocols.calibrating import (
    EACH_SIGN,
    assert_recovered,
    make_imperfections,
    make_sample,
    no_calibration_page,  # noqa: F401
    serve_mock,
    write_virtual_instrument,
)
from tests.virtual import FORMATE, TABLE_1

pytestmark = pytest.mark.usefixtures("no_report", "no_calibration_page")

DATA = Path(__file__).parents[3] / "data"
IMPERFECTIONS = make_imperfections(["1H receiver", "1H offset", "13C phase"])
CUED = [{"w": -1, "cue": [-1, 0]}, {"w": 1, "cue": [0, 1]}]


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    directory = tmp_path_factory.mktemp("calibrated")
    path = write_virtual_instrument(directory, IMPERFECTIONS)
    return path, calibrate(path, "formate", directory / "first", seed=1)


@pytest.fixture
def instrument_copy(calibrated, tmp_path):
    """The calibrated instrument file, where a test may change it."""
    path, result = calibrated
    stored = tmp_path / result.stored.relative_to(path.parent)
    stored.parent.mkdir(parents=True)
    stored.write_text(result.stored.read_text())
    return write_virtual_instrument(tmp_path, IMPERFECTIONS)


def calibrate_and_compare(directory, imperfections, seed=1):
    path = write_virtual_instrument(directory, imperfections)
    result = calibrate(path, "formate", directory / "out", seed=seed)
    assert_recovered(result.calibration, load_instrument(path), imperfections)
    return result


def test_hidden_errors_are_recovered_in_few_scans(calibrated):
    path, result = calibrated
    assert_recovered(result.calibration, load_instrument(path), IMPERFECTIONS)
    assert result.scan_count < 200


def test_calibration_is_stored_with_its_date_and_plots(calibrated):
    path, result = calibrated
    assert current_calibration(path, "formate") == result.calibration == Calibration.load(result.stored)
    assert timedelta(0) < result.calibration.age < timedelta(hours=1)
    assert current_calibration(path, "chloroform") is None
    page = result.stored.with_suffix(".html").read_text(encoding="utf-8")
    assert "data:image/png" in page and "simulated" in page
    assert len(result.plot().axes) == 17


@pytest.mark.slow
@pytest.mark.parametrize("chosen", list(product((0, 1), repeat=6)), ids=str)
def test_every_mix_of_signs_is_found(tmp_path, chosen):
    seed = int("".join(map(str, chosen)), 2)
    calibrate_and_compare(
        tmp_path, make_imperfections(list(compress(EACH_SIGN, chosen)), side=(-1) ** sum(chosen)), seed
    )


@pytest.mark.slow
def test_the_error_bars_match_the_scatter(tmp_path):
    pulls = []
    for seed in range(30):
        (directory := tmp_path / str(seed)).mkdir()
        imperfections = detuned(seed)
        measured = calibrate_and_compare(directory, imperfections, seed).calibration
        carbon = measured.channels["13C"]
        pulls.append([
            (measured.j_hz - 195) / measured.j_err_hz,
            (carbon.pulse_90_us - 12 / imperfections.rf_scale["13C"]) / carbon.pulse_90_err_us,
            (measured.spins["1H"].t1_s - 1.6) / measured.spins["1H"].t1_err_s,
            (measured.spins["13C"].t1_s - 2.7) / measured.spins["13C"].t1_err_s,
            (measured.spins["1H"].t2_s - 0.13) / measured.spins["1H"].t2_err_s,
            (measured.spins["13C"].t2_s - 0.06) / measured.spins["13C"].t2_err_s,
        ])  # fmt: skip
    assert np.sqrt(np.mean(np.square(pulls), axis=0)) == pytest.approx(1, abs=0.45)


@pytest.mark.parametrize(
    "angle_deg", [90, 180, *(pytest.param(deg, marks=pytest.mark.slow) for deg in range(-165, 180, 30))]
)
def test_low_power_phase_is_corrected_at_any_angle(tmp_path, angle_deg):
    signs = EACH_SIGN[angle_deg // 15 % 6 :: 2]
    imperfections = make_imperfections(signs, weak_phase_deg={"1H": angle_deg, "13C": -angle_deg})
    calibrate_and_compare(tmp_path, imperfections)
    result = labctl.run(Experiment(instrument=str(tmp_path / "virtual.toml")), tmp_path / "run", seed=2)
    assert [case["patterns"] for case in result.to_json()["cases"]] == TABLE_1


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_fast_preset_takes_under_an_hour_on_slow_chloroform(tmp_path, seed):
    sample = make_sample(215.1, (7.6, 5.0, 1.2), (77, 18.0, 0.3))
    path = write_virtual_instrument(tmp_path, detuned(seed))
    result = calibrate(path, sample, tmp_path / "out", seed=seed, preset="fast")
    assert result.spectrometer_s < 3600
    assert_recovered(
        result.calibration,
        load_instrument(path),
        detuned(seed),
        sample,
        relaxation_tolerance=0.08,
        phase_tolerance_deg=3,
    )
    run = labctl.run(Experiment(instrument=str(path), sample=sample, preset="fast"), tmp_path / "run", seed=seed)
    assert [case["patterns"] for case in run.to_json()["cases"]] == TABLE_1


def test_lines_some_ppm_from_the_hint_are_found(tmp_path):
    calibrate_and_compare(tmp_path, make_imperfections(["13C receiver"], drift_hz={"1H": -3 * 200, "13C": 6 * 50}))


def test_noise_adds_scans(tmp_path):
    assert calibrate_and_compare(tmp_path, make_imperfections(noise=2.5)).scan_count > 250


def test_poor_line_shape_adds_no_scans(tmp_path):
    assert calibrate_and_compare(tmp_path, make_imperfections(shim_hz=3, rf_spread=0.1)).scan_count < 200


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("chloroform", make_sample(215.15, (7.6, 10.9, 3.3), (79, 18.8, 0.35))),
        pytest.param("chloroform", make_sample(209.1, (7.26, 45, 6), (77, 60, 0.2)), marks=pytest.mark.slow),
        pytest.param("chloroform", make_sample(215, (9.9, 0.3, 0.1), (73, 0.2, 0.03)), marks=pytest.mark.slow),
        pytest.param("formate", make_sample(195, (8.4, 12, 2), (171, 16, 3)), marks=pytest.mark.slow),
    ],
)
def test_relaxation_times_may_be_unknown_or_wrong(tmp_path, name, sample):
    with serve_mock("api", tmp_path / "mock", IMPERFECTIONS, sample=sample) as (path, _):
        measured = calibrate(path, name, tmp_path / "out").calibration
        assert_recovered(measured, load_instrument(path), IMPERFECTIONS, sample)
        assert Setup.resolve(Experiment(instrument=str(path), sample=name)).recycle_s == 5 * max(
            measured.spins["1H"].t1_s, measured.spins["13C"].t1_s
        )


@pytest.mark.parametrize(
    ("imperfections", "cause"),
    [
        ({"rf_scale": {"1H": 1, "13C": 0}}, "13C receiver sign: no multiplet of 13C with J of about 195"),
        ({"rf_scale": {"1H": 0.5, "13C": 1}}, "1H 90° pulse: it is about 20 us"),
        ({"weak_rf_scale": {"1H": 1, "13C": 0.52}}, "13C field at ramp power: it is 0.52"),
    ],
)
def test_failure_stores_nothing_and_reports_the_cause(tmp_path, imperfections, cause):
    path = write_virtual_instrument(tmp_path, make_imperfections(**imperfections))
    with pytest.raises(InstrumentError, match=f"no calibration was stored. {cause}"):
        calibrate(path, "formate", tmp_path / "out", seed=1)
    assert not list(tmp_path.rglob("calibration.toml")) and not get_calibration_directory(path, FORMATE).exists()


def test_wrong_sample_is_detected_and_shown_in_the_report(tmp_path, monkeypatch):
    monkeypatch.undo()
    other = make_sample(215.15, (7.6, 1, 0.1), (171, 1, 0.1))
    with (
        serve_mock("api", tmp_path / "mock", IMPERFECTIONS, sample=other) as (path, _),
        pytest.raises(InstrumentError) as error,
    ):
        calibrate(path, "formate", tmp_path / "out")
    assert "check which sample is in the magnet" in str(error.value)
    assert "No calibration was stored" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_plan_fits_tight_limits_or_is_refused_before_rf(tmp_path, monkeypatch):
    path = write_virtual_instrument(tmp_path, IMPERFECTIONS)
    text = path.read_text()
    path.write_text(f"{text}[limits]\nhard_pulse_us = 40\nlong_pulse_hz = 600\n")
    assert_recovered(
        calibrate(path, "formate", tmp_path / "out", seed=1).calibration, load_instrument(path), IMPERFECTIONS
    )
    path.write_text(f"{text}[limits]\nhard_pulse_us = 20\n")
    monkeypatch.delattr(VirtualSpectrometer, "acquire_data_set")
    with pytest.raises(LimitError, match="hard_pulse_us"):
        calibrate(path, "formate", tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_run_applies_and_records_the_calibration(calibrated, tmp_path):
    path, result = calibrated
    run = labctl.run(Experiment(instrument=str(path)), tmp_path, seed=2)
    assert [case["patterns"] for case in run.to_json()["cases"]] == TABLE_1
    saved = Setup.load(tmp_path / "settings.toml")
    assert saved.calibration == result.calibration
    assert (saved.sample.j_hz, saved.sample["13C"].t1_s) == (
        result.calibration.j_hz,
        result.calibration.spins["13C"].t1_s,
    )
    assert saved.config.channels["1H"].pulse_90_us == result.calibration.channels["1H"].pulse_90_us


def test_a_calibration_does_not_move_the_virtual_spins(instrument_copy, tmp_path):
    [stored] = get_calibration_directory(instrument_copy, FORMATE).iterdir()
    stored.write_text(Calibration.load(stored).model_copy(update={"j_hz": 198.0}).to_toml())
    result = labctl.run(Experiment(instrument=str(instrument_copy), case=CUED), tmp_path / "run", seed=2)
    assert result.cases[0].to_json()["lines"]["1H"]["offsets_hz"] == pytest.approx([97.5, -97.5], abs=0.1)


def test_new_calibration_supersedes_without_overwriting(instrument_copy, tmp_path):
    [old] = get_calibration_directory(instrument_copy, FORMATE).iterdir()
    text, imperfections = old.read_text(), make_imperfections(side=-1)
    new = calibrate_and_compare(tmp_path, imperfections)
    assert current_calibration(instrument_copy, "formate") == new.calibration and old.read_text() == text


@pytest.mark.parametrize(
    ("change", "cause"),
    [("[13C]\npower_w = 70", "power_w of 13C changed"), ("[1H]\nmhz = 200.2", "mhz of 1H changed")],
)
def test_changed_power_or_frequency_invalidates_it(instrument_copy, tmp_path, change, cause):
    instrument_copy.write_text(instrument_copy.read_text() + change)
    experiment = Experiment(instrument=str(instrument_copy))
    assert current_calibration(instrument_copy, "formate") is None
    with pytest.raises(InputError, match=f"{cause}. Make one with: labctl calibrate .*virtual.toml --sample formate$"):
        labctl.run(experiment, tmp_path / "run")
    with pytest.raises(InputError, match=cause):
        labctl.program(experiment, tmp_path / "programs")
    assert labctl.dry_run(experiment).acquisitions


def test_symlink_to_the_instrument_file_uses_its_calibrations(instrument_copy, tmp_path):
    try:
        (tmp_path / "linked.toml").symlink_to(instrument_copy)
    except OSError:
        pytest.skip("this account cannot make links")
    assert (
        current_calibration(tmp_path / "linked.toml", "formate").date
        == current_calibration(instrument_copy, "formate").date
    )


@pytest.mark.slow
def test_simulated_calibration_is_refused_on_hardware(tmp_path):
    with serve_mock("api", tmp_path / "mock", IMPERFECTIONS) as (path, _):
        calibrate(path, "formate", tmp_path / "out")
        path.write_text(path.read_text().replace("mock_clock = true", ""))
        with pytest.raises(InputError, match="made on a simulated instrument"):
            labctl.run(Experiment(instrument=str(path)), tmp_path / "run")


def test_an_edited_gain_cannot_raise_the_power(instrument_copy):
    [stored] = get_calibration_directory(instrument_copy, FORMATE).iterdir()
    stored.write_text(stored.read_text().replace("weak_gain = 1.0", "weak_gain = 0.0"))
    with pytest.raises(InputError, match=r"1H\.weak_gain"):
        Setup.resolve(Experiment(instrument=str(instrument_copy)))


def test_any_name_of_a_sample_stays_in_its_directory(tmp_path):
    names = ["../../up", "a/b", "A/B", "'; x\n", "nul", "名"]
    directories = {
        get_calibration_directory(tmp_path / "a.toml", FORMATE.model_copy(update={"name": name})) for name in names
    }
    assert len(directories) == len(names) and {directory.parent for directory in directories} == {
        tmp_path / "a.calibrations"
    }


@pytest.mark.parametrize("mirrored", [True, False])
def test_calibration_assigns_lines_without_a_pseudo_pure_reference(calibrated, tmp_path, mirrored):
    path, calibration = calibrated
    labctl.run(Experiment(instrument=str(path), case=CUED), tmp_path / "run", seed=2)
    table = tomllib.loads((tmp_path / "run" / "measurements.toml").read_text())
    kept = {key: table[key] for key in ("sample", "reference", "case", *["reverse"] * mirrored)}
    for name, more in {"without": {}, "with": {"calibration": str(calibration.stored)}}.items():
        (tmp_path / "run" / f"{name}.toml").write_text(Measurements.model_validate(kept | more).to_toml())
    assert not labctl.analyze(tmp_path / "run" / "without.toml", tmp_path / "without").cases[0].verdict.patterns
    result = labctl.analyze(tmp_path / "run" / "with.toml", tmp_path / "with")
    again = labctl.analyze(result.run, tmp_path / "again")
    for one in (result, again):
        assert [case["patterns"] for case in one.to_json()["cases"]] == [TABLE_1[0], TABLE_1[8]]


def test_the_command_on_the_example_file(cli, tmp_path):
    path = tmp_path / "virtual.toml"
    path.write_text((DATA / "instruments" / "virtual.toml").read_text())
    printed = cli("calibrate", path, "--sample", "formate", "--out", tmp_path / "out", "--seed", 1, "--json").json
    assert printed["simulated"] and printed["j_hz"] == pytest.approx(195, abs=0.1)
    instrument = load_instrument(path)
    assert_recovered(Calibration.load(Path(printed["calibration"])), instrument, instrument)
    assert cli("calibrate", path).status == 2
    refused = cli("calibrate", path, "--sample", "chloroform")
    assert refused.status == 1 and "a sample file with t1_s and t2_s" in refused.err
