from contextlib import suppress
from itertools import combinations, product

import numpy as np
import pytest

import labctl
from benchmarks.error_rate import count_verdicts
from labctl.errors import InputError, InstrumentError
from labctl.instruments.virtual import VirtualSpectrometer
from labctl.settings.experiment import Experiment
from labctl.settings.instruments.virtual import VirtualInstrument
from labctl.settings.setup import Setup
from pulseprograms.errors import LimitError
from tests.virtual import FORMATE, TABLE_1

pytestmark = pytest.mark.usefixtures("no_report")

THREE_CASES = [{"w": -1, "cue": [-1, 0]}, {"w": 1, "cue": [0, 1]}, {"w": -1, "cue": [0, 0]}]
THREE_PATTERNS = [TABLE_1[0], TABLE_1[8], TABLE_1[4]]
RELAXED = {
    0: [0.1574, 0.6380, 0.1606, 0.0439],
    2: [0.1522, 0.1540, 0.6493, 0.0445],
    4: [0.1016, 0.3984, 0.3984, 0.1016],
}
SIGNS = [f"{isotope} {sign}" for isotope in ("1H", "13C") for sign in ("phase", "offset", "receiver")]


def make_setup(imperfections=None, seed=3, **experiment):
    setup = Setup.resolve(Experiment.model_validate(experiment), seed)
    return setup.model_copy(
        update={"instrument": VirtualInstrument.model_validate(imperfections or {}).bind_sample(setup.sample)}
    )


def get_patterns(result):
    return [case["patterns"] for case in result.to_json()["cases"]]


def assert_table_1(result):
    assert get_patterns(result) == TABLE_1
    for index, populations in RELAXED.items():
        assert result.cases[index].populations == pytest.approx(populations, abs=0.06)


def test_the_demo_gives_table_1(demo):
    assert_table_1(demo)
    assert {case.scans for case in demo.cases} == {17}
    assert demo.to_json()["simulated"] is True


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_the_demo_for_twenty_seeds(tmp_path, seed):
    assert_table_1(labctl.demo(tmp_path, seed=seed))


def test_temporal_averaging_without_gradients_gives_the_same_table(tmp_path):
    result = labctl.run(make_setup({"limits": {"gradient_percent": 0}}), tmp_path)
    assert_table_1(result)
    assert result.cases[0].scans == 6 + 18  # Three runs of whole two-step cycles.


def test_full_cues_give_the_nearest_memories(tmp_path):
    cases = [{"w": w, "cue": cue} for w in (-1, 1) for cue in product((-1, 1), repeat=2)]
    result = labctl.run(make_setup(case=cases, scans={"1H": 8, "13C": 16}), tmp_path)
    opposite, equal = TABLE_1[4], TABLE_1[9]
    assert get_patterns(result) == [opposite, [[-1, 1]], [[1, -1]], opposite, [[-1, -1]], equal, equal, [[1, 1]]]


def test_ordinary_imperfections_dont_change_the_verdicts(tmp_path):
    imperfections = {"rf_scale": {"1H": 1.04, "13C": 0.96}, "rf_spread": 0.1, "shim_hz": 3, "drift_hz": 0.8}
    assert get_patterns(labctl.run(make_setup(imperfections, case=THREE_CASES), tmp_path)) == THREE_PATTERNS


@pytest.mark.parametrize("drift_hz", [{"1H": 5, "13C": -5}, {"1H": -5, "13C": -5}])
def test_spins_5_hz_off_dont_change_the_verdicts(tmp_path, monkeypatch, drift_hz):
    monkeypatch.setattr("labctl.protocols.recognition.acquire.MIN_DRIFT_HZ", 100)
    result = labctl.run(make_setup({"drift_hz": drift_hz}), tmp_path)
    assert result.controls.reference["13C"].center_hz == pytest.approx(-5, abs=0.5)
    assert get_patterns(result) == TABLE_1


def test_a_small_drift_is_followed(tmp_path):
    result = labctl.run(make_setup({"drift_hz": {"1H": 12, "13C": -9}}, case=THREE_CASES), tmp_path)
    assert [abs(fit.center_hz) < 0.5 for fit in result.controls.reference.values()] == [True, True]
    assert get_patterns(result) == THREE_PATTERNS


def shift_field_before(monkeypatch, acquisition_name, proton_drift_hz):
    acquire_data_set = VirtualSpectrometer.acquire_data_set

    def acquire_with_drift(self, acquisition, *arguments):
        if acquisition.name == acquisition_name:
            hardware = self.console.hardware
            drifts_hz = {"1H": proton_drift_hz, "13C": proton_drift_hz / 3.977}
            table = hardware.instrument.model_dump() | {"drift_hz": drifts_hz}
            self.__init__(VirtualInstrument.model_validate(table), hardware.sample, hardware.seed)
        acquire_data_set(self, acquisition, *arguments)

    monkeypatch.setattr(VirtualSpectrometer, "acquire_data_set", acquire_with_drift)


def test_13c_follows_a_field_that_drifts_during_the_run(tmp_path, monkeypatch):
    shift_field_before(monkeypatch, "case01_1h", 4)
    result = labctl.run(make_setup({"noise": 0.05}, case=THREE_CASES), tmp_path)
    first, last = ([one.fits[0].center_hz for one in result.cases[index].multiplets.values()] for index in (0, -1))
    assert first == pytest.approx([4, 1], abs=0.3)
    assert last == pytest.approx([0, 0], abs=0.3)


def test_a_jump_during_the_run_spoils_its_case_and_stops_the_rest(tmp_path, monkeypatch):
    shift_field_before(monkeypatch, "case02_1h", -22)
    with pytest.raises(InstrumentError, match="from its carrier"):
        labctl.run(make_setup(case=THREE_CASES), tmp_path / "run")
    assert get_patterns(labctl.analyze(tmp_path / "run", tmp_path / "again")) == [THREE_PATTERNS[0], [], []]


@pytest.mark.parametrize(
    ("imperfections", "cause"),
    [
        ({"drift_hz": 20}, "from its carrier"),
        ({"reversed": ["offset"]}, "is reversed"),
        ({"reversed": ["offset"], "weak_phase_deg": 180}, "1H sign check came out inverted"),
        ({"rf_scale": {"1H": 1, "13C": 1.3}, "noise": 0.1}, "flip angle of 13C is off by .3"),
        ({"reversed": ["phase"]}, "is reversed"),
        ({"reversed": ["receiver"], "drift_hz": 5}, "did not follow"),
    ],
)
def test_faults_stop_the_run_before_any_ramp(tmp_path, imperfections, cause):
    with pytest.raises(InstrumentError, match=cause):
        labctl.run(make_setup(imperfections), tmp_path)
    assert not list(tmp_path.glob("raw/case*"))


@pytest.mark.parametrize("imperfections", [{"rf_scale": {"1H": 1, "13C": 0}}, {"noise": 1e5}])
def test_a_dead_channel_or_pure_noise_is_undecided(tmp_path, imperfections):
    result = labctl.run(make_setup(imperfections, max_scans=32), tmp_path)
    assert all("dead" in case.verdict.reason and not case.scans for case in result.cases)


@pytest.mark.slow
@pytest.mark.parametrize("preparation", ["spatial", "temporal"])
@pytest.mark.parametrize("signs", [mix for count in range(7) for mix in combinations(SIGNS, count)], ids=str)
def test_no_mix_of_hidden_signs_gives_a_wrong_pattern(tmp_path, signs, preparation):
    setup = make_setup({"reversed": signs}, case=THREE_CASES, preparation=preparation)
    try:
        assert get_patterns(labctl.run(setup, tmp_path)) == THREE_PATTERNS
    except InstrumentError:
        assert not list(tmp_path.glob("raw/case*"))


def test_the_same_seed_gives_the_same_run(tmp_path):
    first, second, other = (
        labctl.run(make_setup(case=THREE_CASES[:1]), tmp_path / name, seed=seed).cases[0].populations
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    assert first == second != other


def test_what_exceeds_the_limits_leaves_no_file(tmp_path):
    for job in (labctl.run, labctl.program):
        with pytest.raises(LimitError, match="long_pulse_hz"):
            job(make_setup(ramp={"peak_hz": 5000}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_run_directory_is_never_overwritten(demo):
    before = demo.run.read_bytes()
    for job in (lambda: labctl.demo(demo.directory), lambda: labctl.analyze(demo.run, demo.directory)):
        with pytest.raises(InputError, match="never overwritten"):
            job()
    assert demo.run.read_bytes() == before


def test_a_dry_run_gives_the_time():
    dry_run = labctl.dry_run(Experiment())
    assert dry_run.duration_s == pytest.approx((170 + 3 * 18 + 2 * 5) * (13.5 + 1.024 + 0.05), rel=0.01)
    assert dry_run.preset_durations_s == {
        "paper": dry_run.duration_s,
        "fast": pytest.approx(30 * (8 + 1.024 + 0.3), rel=0.02),
    }


def test_a_ramp_that_must_fail_is_refused_unless_it_is_the_users_own(tmp_path, no_report):
    keys = {"sample": FORMATE.model_dump() | {"j_hz": 22.0}, "case": [{"w": -1, "cue": [-1, 0]}]}
    with pytest.raises(InputError, match='Set ramp = "tuned"'):
        labctl.run(labctl.Experiment(**keys), tmp_path / "paper")
    assert not (tmp_path / "paper").exists()
    own = labctl.run(
        labctl.Experiment(ramp={"offset_hz": 100, "duration_ms": 50, "peak_hz": 600}, **keys), tmp_path / "own", seed=1
    )
    assert "In 1 of 1 cases the spins did not end where" in repr(own)


def test_ctrl_c_says_how_to_go_on(tmp_path, cli, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("labctl.protocols.recognition.acquire.RunAcquirer._acquire_case", raise_interrupt)
    assert f"--out {tmp_path} --resume finishes" in cli("demo", "--out", tmp_path).err
    assert "add --resume" in cli("demo", "--out", tmp_path).err


def test_resume_refuses_a_mistyped_directory_but_not_a_run_interrupted_at_once(tmp_path, cli, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "experiment.toml").write_text("case = [{ w = 1, cue = [1, 0] }]")
    arguments = "run", tmp_path / "experiment.toml", "--out", tmp_path / "monday"
    refused = cli(*arguments, "--resume")
    assert refused.status == 1 and "nothing to resume" in refused.err and not (tmp_path / "monday").exists()
    with monkeypatch.context() as patch:
        patch.setattr(Setup, "resolve", raise_interrupt)
        assert cli(*arguments).status != 0
    assert cli(*arguments, "--resume", "--json").json["cases"][0]["patterns"] == [[1, 1]]
    assert not list((tmp_path / "monday").glob("*.partial"))


@pytest.mark.parametrize(("shift_deg", "isotope"), [(45, "1H"), (-135, "13C"), (180, "1H")])
def test_a_phase_shift_at_low_power_stops_the_run(tmp_path, shift_deg, isotope):
    with pytest.raises(InstrumentError, match=f"{isotope} rf at low power is"):
        labctl.run(make_setup({"weak_phase_deg": {isotope: shift_deg}}), tmp_path)
    assert not list(tmp_path.glob("raw/case*"))


@pytest.mark.slow
@pytest.mark.parametrize("ramp", ["paper", "tuned"])
@pytest.mark.parametrize("shifts_deg", [(19, -19), (19, 19), (0, 26), (-12, 0)])
def test_a_phase_shift_that_passes_the_controls_gives_no_wrong_pattern(tmp_path, ramp, shifts_deg):
    imperfections = {"weak_phase_deg": dict(zip(("1H", "13C"), shifts_deg, strict=True))}
    with suppress(InstrumentError):
        labctl.run(make_setup(imperfections, ramp=ramp), tmp_path / "run")
    patterns = get_patterns(labctl.analyze(tmp_path / "run", tmp_path / "again"))
    assert all(found in (expected, []) for found, expected in zip(patterns, TABLE_1, strict=True))


@pytest.mark.parametrize("carbon_scan_count", [0, 16])
@pytest.mark.parametrize(
    ("rf_scales", "case", "preparation"),
    [
        ((0.85, 1.2), {"w": -1, "cue": [0, 0]}, "spatial"),
        ((0.877, 0.833), {"w": 1, "cue": [1, 1]}, "temporal"),
        ((1.155, 1.162), {"w": 1, "cue": [1, 1]}, "temporal"),
        ((0.818, 1.177), {"w": -1, "cue": [1, 1]}, "temporal"),
        ((0.88, 1.03), {"w": -1, "cue": [-1, -1]}, "temporal"),
    ],
)
def test_a_line_that_flip_angle_errors_raise_or_hide_gives_no_wrong_pattern(
    tmp_path, rf_scales, case, preparation, carbon_scan_count
):
    imperfections = {"rf_scale": dict(zip(("1H", "13C"), rf_scales, strict=True))}
    setup = make_setup(imperfections, case=[case], preparation=preparation, scans={"1H": 1, "13C": carbon_scan_count})
    result = labctl.run(setup, tmp_path)
    assert [result.controls.estimate_flip_error(label).value + 1 for label in ("1H", "13C")] == pytest.approx(
        rf_scales, abs=0.05
    )
    assert result.cases[0].verdict.patterns in ((), result.cases[0].prediction.patterns)
    assert result.cases[0].verdict.most_likely


def test_drawn_imperfections_give_no_wrong_pattern():
    counts = [count_verdicts(seed)[1] for seed in (4500, 4501, 4503)]
    assert [count["wrong"] for count in counts] == [0] * 3
    assert sum(count["right"] for count in counts[:2]) == 36  # These have the rf within 5%.


def test_a_failed_preparation_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("pulseprograms.preparations.make_preparation", lambda kind, pair: ((),))
    with pytest.raises(InstrumentError, match="expected one positive line"):
        labctl.run(make_setup(), tmp_path)


def test_a_case_depends_neither_on_the_others_nor_on_the_step_count(tmp_path):
    alone, among_others = (
        labctl.run(make_setup(case=THREE_CASES[:count], ramp={"steps": steps}), tmp_path / str(steps)).to_json()[
            "cases"
        ][0]
        for count, steps in ((1, 100), (3, 101))
    )
    for key in ("populations", "populations_err", "margin", "margin_required"):
        assert alone[key] == pytest.approx(among_others[key], abs=0.005)


def test_automatic_scans_observe_13c_only_to_confirm_two_patterns(tmp_path):
    result = labctl.run(make_setup(ramp="tuned", scans="auto"), tmp_path)
    assert get_patterns(result) == TABLE_1
    assert [case.scans for case in result.cases] == [len(patterns) for patterns in TABLE_1]
    scan_count = sum(signal.scan_count for signal in result.data.signals.values())
    assert result.spectrometer_s == pytest.approx(scan_count * (13.5 + 1.024), rel=0.01)


def test_automatic_scans_grow_with_the_noise(tmp_path):
    result = labctl.run(make_setup({"noise": {"1H": 60, "13C": 2}}, case=THREE_CASES, scans="auto"), tmp_path)
    assert get_patterns(result) == THREE_PATTERNS
    assert np.all([4 <= case.scans <= 512 for case in result.cases])


def test_table_1_on_dimethyl_phosphite(tmp_path):
    result = labctl.run(labctl.Experiment(sample="dimethyl phosphite", ramp="tuned"), tmp_path, seed=1)
    assert get_patterns(result) == TABLE_1
    assert list(result.to_json()["cases"][0]["lines"]) == ["1H", "31P"]
