"""Calibration on other isotopes, and on more than two spins."""

import pytest

from labctl.errors import InstrumentError
from labctl.protocols.calibration import calibrate
from labctl.protocols.calibration.steps import list_steps
from labctl.settings.experiment import Experiment
from labctl.settings.instruments import load_instrument
from labctl.settings.sample import Sample, load_sample
from labctl.settings.setup import Setup
from tests.labctl.protocols.calibrating import (
    assert_recovered,
    make_imperfections,
    no_calibration_page,  # noqa: F401
    serve_mock,
    write_virtual_instrument,
)

pytestmark = pytest.mark.usefixtures("no_calibration_page")


def make_register(j_hz, **spins):
    """Return a sample from each spin's (isotope, ppm, T1, T2)."""
    tables = {label: dict(zip(("isotope", "ppm", "t1_s", "t2_s"), spin, strict=True)) for label, spin in spins.items()}
    return Sample.model_validate({"name": "register", "j_hz": j_hz, **tables})


AMIDE = make_register(-92.0, H=("1H", 8.1, 1.2, 0.15), N=("15N", 120, 2.0, 0.15))
FLUORIDE = make_register(48.0, H=("1H", 5.3, 1.2, 0.15), F=("19F", -195, 0.9, 0.12))
THREE_CHANNELS = make_register(
    {"H-C": 161.3, "H-F": 47.6, "C-F": -192.2},
    H=("1H", 5.3, 2.0, 0.19),
    F=("19F", -195, 1.5, 0.15),
    C=("13C", 85, 3.0, 0.18),
)
LIKE_SPINS = make_register(
    {"F1-F2": 69.9, "F1-F3": 47.6, "F2-F3": -128.1},
    F1=("19F", -100, 1.5, 0.19),
    F2=("19F", -111, 2.0, 0.15),
    F3=("19F", -128, 1.2, 0.17),
)


def calibrate_and_compare(directory, sample, imperfections):
    path = write_virtual_instrument(directory, imperfections)
    calibration = calibrate(path, sample, directory / "out", seed=1).calibration
    assert_recovered(calibration, load_instrument(path), imperfections, sample)
    return path, calibration


@pytest.mark.parametrize(
    ("sample", "signs"),
    [(AMIDE, ["15N phase", "15N receiver", "1H offset"]), (FLUORIDE, ["19F offset", "1H receiver"])],
    ids=["15N", "19F"],
)
def test_other_isotopes_are_calibrated(tmp_path, sample, signs):
    noise = {"15N": 0.1}
    calibrate_and_compare(tmp_path, sample, make_imperfections(signs, isotopes=sample.isotopes, noise=noise))


def test_three_channels_are_calibrated(tmp_path):
    signs = ["1H phase", "19F receiver", "13C offset", "13C phase"]
    imperfections = make_imperfections(signs, isotopes=THREE_CHANNELS.isotopes, noise={"13C": 0.05})
    calibrate_and_compare(tmp_path, THREE_CHANNELS, imperfections)


def test_like_spins_get_their_own_shifts_which_runs_then_use(tmp_path):
    """The sample in the magnet differs from its file by up to 0.6 ppm and 2 Hz, and in every relaxation time."""
    stated = make_register(
        {"F1-F2": 68.0, "F1-F3": 48.5, "F2-F3": -127.0},
        F1=("19F", -100.4, 2.0, 0.15),
        F2=("19F", -110.4, 2.0, 0.15),
        F3=("19F", -127.6, 2.0, 0.15),
    )
    imperfections = make_imperfections(["19F receiver", "19F phase"], isotopes=["19F"])
    with serve_mock("api", tmp_path / "mock", imperfections, sample=LIKE_SPINS) as (path, _):
        result = calibrate(path, stated, tmp_path / "out", preset="fast")
        calibration = result.calibration
        assert_recovered(calibration, load_instrument(path), imperfections, LIKE_SPINS)
        setup = Setup.resolve(Experiment(instrument=str(path), sample=stated))
        mhz = setup.config.channels["19F"].mhz
    assert result.step_notes == ["The relative signs of all couplings agree with the sample file."]
    assert setup.offsets_hz == pytest.approx({"F1": 14 * mhz, "F2": 3 * mhz, "F3": -14 * mhz}, abs=0.1)
    assert setup.sample["F2"].ppm == pytest.approx(-111 + 30 / mhz, abs=0.002)


def test_only_a_spin_with_one_coupling_to_a_sensitive_spin_is_relayed():
    def list_relayed_steps(sample):
        return [(step.kind, step.label, step.observed) for step in list_steps(sample) if step.is_relayed]

    assert ("t1", "N", "H") in list_relayed_steps(AMIDE)
    assert list_relayed_steps(FLUORIDE) == [("transfer", "F", "H")]
    assert list_relayed_steps(THREE_CHANNELS) == [("transfer", "C", "H"), ("transfer", "F", "C")]
    assert not list_relayed_steps(LIKE_SPINS)


def reverse_couplings(sample, *pairs):
    j_hz = {pair: -value if pair in pairs else value for pair, value in sample.j_hz.items()}
    return Sample.model_validate(sample.model_dump() | {"j_hz": j_hz})


def calibrate_on_mock(directory, stated, sample, route="api", signs=(), **more):
    """Calibrate with the file `stated`, while the magnet holds `sample`."""
    imperfections = make_imperfections(signs, isotopes=sample.isotopes, **more)
    with serve_mock(route, directory / "mock", imperfections, sample=sample) as (path, _):
        return calibrate(path, stated, directory / "out", preset="fast")


@pytest.mark.parametrize(
    ("sample", "pair"),
    [
        (LIKE_SPINS, "F1-F3"),
        pytest.param(LIKE_SPINS, "F2-F3", marks=pytest.mark.slow),
        pytest.param(THREE_CHANNELS, "F-C", marks=pytest.mark.slow),
        pytest.param(THREE_CHANNELS, "H-F", marks=pytest.mark.slow),
    ],
)
def test_wrong_sign_of_a_coupling_is_refused_by_name(tmp_path, sample, pair):
    with pytest.raises(InstrumentError, match=f"agree if the sign of {pair} is reversed"):
        calibrate_on_mock(tmp_path, reverse_couplings(sample, pair), sample, signs=["19F receiver", "19F offset"])


@pytest.mark.slow
def test_overall_sign_of_the_couplings_is_free(tmp_path):
    stated = reverse_couplings(LIKE_SPINS, *LIKE_SPINS.j_hz)
    assert calibrate_on_mock(tmp_path, stated, LIKE_SPINS).calibration.j_hz == pytest.approx(stated.j_hz, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("signs", [["19F receiver"], ["1H phase"], ["1H offset", "19F phase"]])
def test_like_spins_keep_their_order_on_the_wrong_sideband(tmp_path, signs):
    sample = make_register(
        {"H-A": 52.0, "H-B": 9.0, "A-B": -160.0},
        H=("1H", 6.0, 1.5, 0.19),
        A=("19F", -100, 1.5, 0.19),
        B=("19F", -115, 2.0, 0.15),
    )
    result = calibrate_on_mock(tmp_path, sample, sample, "visa", signs)
    spins = result.calibration.spins
    assert result.step_notes == ["The relative signs of all couplings agree with the sample file."]
    assert (spins["A"].t1_s, spins["B"].t1_s) == pytest.approx((1.5, 2.0), rel=0.1)


def test_signs_that_no_spectrum_shows_are_reported_as_unchecked(tmp_path):
    chain = Sample.model_validate(LIKE_SPINS.model_dump() | {"j_hz": {"F1-F2": 69.9, "F2-F3": -128.1}})
    [note] = calibrate(
        write_virtual_instrument(tmp_path, make_imperfections(isotopes=["19F"])),
        chain,
        tmp_path / "out",
        seed=1,
        preset="fast",
    ).step_notes
    assert "could not check the sign of F1-F2 and F2-F3" in note


@pytest.mark.slow
@pytest.mark.parametrize("name", ["iodotrifluoroethylene", "13c-iodotrifluoroethylene", "crotonic-acid"])
def test_shared_registers_are_calibrated_through_topspin(shared, tmp_path, name):
    sample = load_sample(shared / "registers" / f"{name}.toml")
    imperfections = make_imperfections(["19F receiver", "19F offset", "13C phase"], isotopes=sample.isotopes)
    with serve_mock("api", tmp_path / "mock", imperfections, sample=sample) as (path, _):
        calibration = calibrate(path, sample, tmp_path / "out").calibration
        assert_recovered(
            calibration, load_instrument(path), imperfections, sample, relaxation_tolerance=0.12, phase_tolerance_deg=5
        )
