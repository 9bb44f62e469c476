from itertools import product

import numpy as np
import pytest
from scipy.optimize import check_grad

import labctl
from benchmarks.qutip_model import FORMATE, QutipModel, make_system
from labctl.errors import InputError, InstrumentError
from labctl.protocols.calibration import calibrate
from labctl.protocols.recognition.plan import Plan
from labctl.protocols.tuning import optimizer, tune
from labctl.settings.experiment import TABLE_1 as CASES
from labctl.settings.experiment import Experiment
from labctl.settings.sample import Sample
from labctl.settings.setup import Setup
from labctl.settings.tuned import TunedRamp
from pulseprograms.ramps import make_linear_schedule
from tests.labctl.protocols.calibrating import ROUTES, make_imperfections, make_sample, serve_mock
from tests.labctl.protocols.test_recognition import THREE_CASES, THREE_PATTERNS, get_patterns, make_setup
from tests.virtual import TABLE_1

pytestmark = pytest.mark.usefixtures("no_report")

BASIS_STATES = [[-1, -1], [-1, 1], [1, -1], [1, 1]]


def compute_qutip_overlaps(schedules, rf_scales=(1, 1)):
    """Play the printed steps on formate, from the formula in the manual alone."""
    overlaps = []
    for case, patterns in zip(CASES, TABLE_1, strict=True):
        state = np.full((4, 4), 0.25)
        for step in schedules[str(case.w)]:
            model = QutipModel(FORMATE, [-step["offset_hz"] * value for value in case.cue])
            fields_hz = np.multiply(rf_scales, [complex(*step["1H"]), complex(*step["13C"])])
            state = model.evolve_state(state, step["duration_s"], [fields_hz], is_polarized=False)
        ket = np.array([pattern in patterns for pattern in BASIS_STATES]) / len(patterns) ** 0.5
        overlaps.append((ket @ state @ ket).real)
    return overlaps


def test_formate_schedules_meet_their_targets_in_qutip(cli):
    printed = cli("tune", "--sample", "formate", "--json").json
    overlaps = compute_qutip_overlaps(printed["schedules"])
    assert np.mean(overlaps) >= 0.96 and min(overlaps) >= 0.92
    assert [case["overlap"] for case in printed["cases"]] == pytest.approx(overlaps, abs=1e-4)
    for step in printed["schedules"]["-1"] + printed["schedules"]["1"]:
        assert max(np.hypot(*step["1H"]), np.hypot(*step["13C"])) <= 600 and abs(step["offset_hz"]) <= 300


@pytest.mark.slow
@pytest.mark.parametrize("rf_scales", list(product((0.95, 1, 1.05), repeat=2)))
def test_schedules_tolerate_rf_errors_in_qutip(rf_scales):
    assert min(compute_qutip_overlaps(tune().to_json()["schedules"], rf_scales)) >= 0.90


def test_tuning_is_reproducible():
    first = tune()
    optimizer.optimize_schedule.cache_clear()
    assert tune() == first
    assert first.plot().axes


@pytest.mark.parametrize("j_hz", [195, -700])
def test_gradient_of_the_loss_is_exact(j_hz):
    values = np.append(1.2, np.random.default_rng(0).normal(0, 1, 3 * optimizer.STEP_COUNT))
    system, compute_loss = make_system(["1H", "13C"], [j_hz], (1.6, 2.7), (0.13, 0.06)), optimizer.compute_loss
    assert check_grad(lambda x: compute_loss(x, system)[0], lambda x: compute_loss(x, system)[1], values) < 1e-3


@pytest.mark.parametrize(
    ("j_hz", "t2_s"),
    [(140, 0.02), *(pytest.param(*pair, marks=pytest.mark.slow) for pair in product((140, 215, 250), (0.015, 0.1, 3)))],
)
def test_other_couplings_and_relaxation_times_give_table_1(tmp_path, j_hz, t2_s):
    sample = make_sample(j_hz, (7.6, 4, t2_s), (76, 5, t2_s))
    tuned = tune(sample)
    assert tuned.mean_overlap > max(0.8, tuned.paper_mean_overlap)
    assert get_patterns(labctl.run(make_setup(sample=sample, ramp="tuned", scans="auto"), tmp_path)) == TABLE_1


@pytest.mark.parametrize("preparation", ["spatial", pytest.param("temporal", marks=pytest.mark.slow)])
def test_dimethyl_phosphite_gives_table_1(tmp_path, preparation):
    setup = make_setup(sample="dimethyl phosphite", ramp="tuned", preparation=preparation)
    assert get_patterns(labctl.run(setup, tmp_path)) == TABLE_1


@pytest.mark.parametrize(
    ("isotopes", "j_hz"),
    [
        (("15N", "1H"), -92),
        pytest.param(("19F", "31P"), -1050, marks=pytest.mark.slow),
        pytest.param(("1H", "19F"), 48, marks=pytest.mark.slow),
    ],
)
def test_any_two_unlike_spins_give_table_1(tmp_path, isotopes, j_hz):
    spins = {isotope: {"t1_s": 2, "t2_s": 0.15} for isotope in isotopes}
    sample = Sample.model_validate({"name": "pair", "spins": isotopes, "j_hz": j_hz, **spins})
    setup = make_setup({"noise": {"15N": 0.02}}, sample=sample, ramp="tuned")
    assert get_patterns(labctl.run(setup, tmp_path)) == TABLE_1


def test_ramp_stays_within_the_probes_limits(tmp_path):
    (tmp_path / "weak.toml").write_text('kind = "virtual"\n[limits]\nlong_pulse_hz = 250\nlong_pulse_ms = 5')
    tuned = tune("formate", tmp_path / "weak.toml")
    assert tuned.duration_s < 5e-3 and tuned.mean_overlap > 0.85
    assert 200 < max(abs(field) for step in tuned.ramp.schedule(1) for field in step.fields_hz) <= 250


def test_unsafe_ramp_is_never_played(tmp_path):
    short_t2 = make_sample(195, (8, 1, 0.002), (171, 1, 0.002))
    swapped = TunedRamp.from_schedules(("1H", "13C"), make_linear_schedule(1), make_linear_schedule(-1))
    for setup in make_setup(sample=short_t2, ramp="tuned"), make_setup(ramp=swapped):
        for job in labctl.run, labctl.program:
            with pytest.raises(InputError, match="would not give a safe verdict"):
                job(setup, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_written_schedules_are_matched_to_the_sample_by_isotope():
    step = {"13c": [2, 0], "duration_s": 1e-3, "offset_hz": 0, "1H": [1, 0]}
    ramp = {"schedules": {"-1": [step], "1": [step]}}
    assert make_setup(ramp=ramp).make_schedule(1, (0, 0))[0].fields_hz == (1, 2)
    with pytest.raises(InputError, match="expected the sample's 1H and 31P"):
        make_setup(ramp=ramp, sample="dimethyl phosphite")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ramp = "tuned"\n[[case]]\nw = -1\ncue = [1, 1]', "'w=-1 cue=1,1' needs ramp = \"paper\""),
        ('ramp = "tuned"\nsample = "chloroform"', "a tuned ramp needs t1_s and t2_s"),
        ('ramp = "tunde"', '"paper", "tuned" or a table'),
        ("ramp = { step = 5 }", "'steps'"),
        ("ramp = { steps = 0 }", "ramp.steps: input should be greater"),
    ],
)
def test_refusal_names_the_cause(cli, tmp_path, text, message):
    (tmp_path / "experiment.toml").write_text(text)
    result = cli("run", tmp_path / "experiment.toml", "--dry-run")
    assert result.status == 1 and message in result.err


@pytest.mark.parametrize("preparation", ["spatial", pytest.param("temporal", marks=pytest.mark.slow)])
def test_played_ramp_puts_nine_tenths_on_the_patterns(tmp_path, preparation):
    result = labctl.run(make_setup({"noise": 0.1}, ramp="tuned", preparation=preparation), tmp_path)
    assert get_patterns(result) == TABLE_1
    for case, patterns in zip(result.cases, TABLE_1, strict=True):
        assert sum(case.populations[BASIS_STATES.index(pattern)] for pattern in patterns) >= 0.90


def test_resuming_and_analysing_never_tune_again(tmp_path, monkeypatch):
    experiment = Experiment(ramp="tuned", case=THREE_CASES)

    def interrupt_run(progress):
        if progress.case:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        labctl.run(experiment, tmp_path / "run", listener=interrupt_run)
    export = labctl.program(experiment, tmp_path / "set")
    for directory in tmp_path / "run", export.directory:
        assert Setup.load(directory / "settings.toml").protocol.ramp == tune().ramp
    monkeypatch.delattr(optimizer, "optimize_schedule")
    with pytest.raises(InputError, match="protocol"):
        labctl.run(Experiment(case=THREE_CASES), tmp_path / "run", resume=True)
    assert get_patterns(labctl.run(experiment, tmp_path / "run", resume=True)) == THREE_PATTERNS
    assert get_patterns(labctl.analyze(tmp_path / "run/run.h5", tmp_path / "again")) == THREE_PATTERNS


def test_plan_tunes_a_pending_ramp():
    assert Plan(make_setup(ramp="tuned")).setup.make_schedule(1, (0, 0)) == tune().ramp.schedule(1)


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_every_back_end_plays_the_ramp_with_its_calibration(tmp_path, route):
    cases = [THREE_CASES[0], *(case | {"tomography": True} for case in THREE_CASES[1:])]
    with serve_mock(route, tmp_path / "mock", make_imperfections(["1H receiver", "13C phase"])) as (path, _):
        calibrate(path, "formate", tmp_path / "calibration")
        result = labctl.run(Experiment(instrument=str(path), ramp="tuned", case=cases), tmp_path / "run")
        assert result.data.setup.protocol.ramp == tune("formate", path).ramp != tune().ramp
    assert get_patterns(result) == THREE_PATTERNS
    states = [case["tomography"] for case in result.to_json()["cases"][1:]]
    assert all(state["overlap"] > 0.87 for state in states) and states[1]["superposition"]


def count_recognized(patterns):
    """Return the number of decided cases of Table 1, none of which may be wrong."""
    assert all(actual in ([], expected) for actual, expected in zip(patterns, TABLE_1, strict=True))
    return sum(map(bool, patterns))


def run_automatic_scans(directory, ramp, noise, seed):
    result = labctl.run(make_setup({"noise": noise}, seed, ramp=ramp, scans="auto"), directory / ramp)
    return sum(case.scans for case in result.cases), count_recognized(get_patterns(result))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_ten_cases_take_at_most_42_scans(tmp_path, seed):
    scan_count, recognized_count = run_automatic_scans(tmp_path, "tuned", 1, seed)
    assert scan_count <= 42 and recognized_count == 10


@pytest.mark.slow
@pytest.mark.parametrize("noise", [4, 16])
def test_tuned_ramp_needs_fewer_scans_than_the_papers_over_three_seeds(tmp_path, noise):
    tuned, paper = (
        np.sum([run_automatic_scans(tmp_path / str(seed), ramp, noise, seed) for seed in range(3)], axis=0)
        for ramp in ("tuned", "paper")
    )
    assert tuned[0] < paper[0] and tuned[1] == 30


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "seed"), [(16, 17), *product((18, 22, 64, 1000), range(3))])
def test_noise_alone_never_raises_an_instrument_error(tmp_path, noise, seed):
    scan_count, _ = run_automatic_scans(tmp_path, "tuned", noise, seed)
    assert scan_count <= 10 * 2 * 512


@pytest.mark.parametrize(
    "imperfections",
    [
        {"rf_scale": {"1H": 0.96, "13C": 1.04}, "drift_hz": 0.9, "rf_spread": 0.05, "shim_hz": 2},
        pytest.param({"noise": {"1H": 64}}, marks=pytest.mark.slow),
        pytest.param({"weak_rf_scale": {"1H": 1.05, "13C": 0.95}}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_small_imperfections_leave_every_case_recognized(tmp_path, imperfections):
    assert get_patterns(labctl.run(make_setup(imperfections, ramp="tuned", scans="auto"), tmp_path)) == TABLE_1


@pytest.mark.slow
def test_large_imperfections_give_no_wrong_pattern_and_not_only_refusals(tmp_path):
    settings = [
        *({"noise": {"1H": noise}} for noise in (200, 500, 2000)),
        *({"weak_rf_scale": {"1H": first, "13C": second}} for first, second in product((0.55, 0.8, 1.4), repeat=2)),
        *({"rf_scale": {"1H": first, "13C": second}} for first, second in product((0, 0.7, 0.8, 1.2), repeat=2)),
        *({"drift_hz": {"1H": first, "13C": second}} for first, second in product((-14, 0.9), (-0.9, 14))),
    ]
    recognized_count = 0
    for index, imperfections in enumerate(settings):
        try:
            result = labctl.run(make_setup(imperfections, ramp="tuned", scans="auto"), tmp_path / str(index))
        except InstrumentError:
            assert not list(tmp_path.glob(f"{index}/raw/case*"))
        else:
            recognized_count += count_recognized(get_patterns(result))
    assert recognized_count >= 20
