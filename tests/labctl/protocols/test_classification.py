"""`labctl analyze` on FIDs that the tests build from known populations."""

import csv

import numpy as np
import pytest

import labctl
from analysis.errors import DataError
from labctl.errors import InputError
from tests.synthetic_states import FORMATE, SyntheticSpectrometer, make_populations

pytestmark = pytest.mark.usefixtures("no_report")

FLUORINES = {
    "name": "three fluorines",
    "j_hz": {"F1-F2": 69.86, "F1-F3": 47.65, "F2-F3": -128.1},
    **{label: {"isotope": "19F", "ppm": ppm} for label, ppm in {"F1": -88.0, "F2": -113.2, "F3": -150.0}.items()},
}
CARBONS = {
    "name": "four carbons, with lines 1.2 Hz apart",
    "j_hz": {"C1-C2": 72.27, "C1-C3": 1.16, "C1-C4": 7.04, "C2-C3": 69.68, "C2-C4": -1.44, "C3-C4": 41.66},
    **{
        label: {"isotope": "13C", "ppm": ppm}
        for label, ppm in {"C1": 166.7, "C2": 122.7, "C3": 144.7, "C4": 17}.items()
    },
}
CHAIN = {
    "name": "a chain, with coincident lines",
    "spins": ["H", "C", "F"],
    "j_hz": {"H-C": 161.3, "C-F": -192.2},
    **{label: {"isotope": name, "ppm": 5.0} for label, name in {"H": "1H", "C": "13C", "F": "19F"}.items()},
}
SINGLE, PAIR = make_populations(2, {1: 0.6}), make_populations(2, {1: 0.3, 2: 0.3})


def analyze_cases(spectrometer, cases, **keys):
    return labctl.analyze(spectrometer.write_measurements(cases, **keys), spectrometer.directory / "out").to_json()[
        "cases"
    ]


def get_states(case, key="patterns"):
    return [int("".join("01"[neuron > 0] for neuron in pattern), 2) for pattern in case[key]]


@pytest.mark.parametrize(
    ("sample", "width_hz"), [(FORMATE, 2), (FLUORINES, 2), (CARBONS, 1.2), (CHAIN, 2)], ids=lambda one: str(one)[10:25]
)
def test_states_and_populations_of_two_to_four_spins(tmp_path, sample, width_hz):
    spectrometer = SyntheticSpectrometer(tmp_path, sample, proton_mhz=200, width_hz=width_hz, dead_time_s=1.3e-3)
    spin_count, last = len(spectrometer.labels), 2 ** len(spectrometer.labels) - 1
    weights = [{last - 1: 0.85}, {1: 0.4, last - 1: 0.4}, {last: 0.6, 0: 0.1}]
    truths = [make_populations(spin_count, one) for one in weights]
    cases = analyze_cases(spectrometer, [spectrometer.acquire_state(truth) for truth in truths])
    assert [get_states(case) for case in cases] == [[last - 1], [1, last - 1], [last]]
    for case, truth in zip(cases, truths, strict=True):
        # Without a coupling between two spins, no line shows their correlation.
        assert case["populations"] == (None if sample is CHAIN else pytest.approx(truth, abs=0.02))
        assert list(case["lines"]) == spectrometer.labels and case["scans"] == 4 * len(spectrometer.mhz)


def test_the_pseudo_pure_reference_overrules_a_wrong_sign_in_the_sample(tmp_path):
    spectrometer = SyntheticSpectrometer(tmp_path, FLUORINES, width_hz=2)
    stated = FLUORINES | {"j_hz": FLUORINES["j_hz"] | {"F2-F3": 128.1}}
    path = spectrometer.write_measurements([spectrometer.acquire_state(make_populations(3, {5: 0.8}))], sample=stated)
    result = labctl.analyze(path, tmp_path / "out")
    assert result.cases[0].verdict.patterns == ((1, -1, 1),)
    assert "other relative signs of the couplings of F2" in " ".join(result.notes)


def test_one_spin_gives_differences_and_a_pattern_under_a_stated_assumption(tmp_path):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    result = labctl.analyze(
        spectrometer.write_measurements([spectrometer.acquire_state(SINGLE, isotopes=["1H"])]), tmp_path / "out"
    )
    (case,) = result.to_json()["cases"]
    assert (case["patterns"], case["populations"]) == ([[-1, 1]], None)
    assert [one["value"] for one in case["population_differences"]] == pytest.approx([0, 0.6], abs=0.01)
    assert "assume that" in " ".join(result.notes)
    (row,) = csv.DictReader((tmp_path / "out/cases.csv").read_text(encoding="utf-8").splitlines())
    assert (row["most_likely"], float(row["population_mp_minus_pp"])) == ("(-1,+1)", pytest.approx(0.6, abs=0.01))


def test_a_noisy_second_spin_never_costs_a_verdict(tmp_path):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    controls = {
        "reference": spectrometer.acquire_state(),
        "ground": spectrometer.acquire_state(make_populations(2, {0: 1})),
    }
    cases = [spectrometer.acquire_state(truth, isotopes=["1H"]) for truth in (SINGLE, PAIR)]
    spectrometer.noise = 3
    cases = [
        case | spectrometer.acquire_state(truth, isotopes=["13C"])
        for case, truth in zip(cases, (SINGLE, PAIR), strict=True)
    ]
    assert [get_states(case) for case in analyze_cases(spectrometer, cases, **controls)] == [[1], [1, 2]]


def test_an_undecided_case_says_what_is_likely_and_what_would_settle_it(tmp_path):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    controls = {
        "reference": spectrometer.acquire_state(),
        "ground": spectrometer.acquire_state(make_populations(2, {0: 1})),
    }
    between = spectrometer.acquire_state(make_populations(2, {1: 0.5, 2: 0.247}))
    spectrometer.noise = 0.75
    ambiguous, noisy = analyze_cases(
        spectrometer, [between, spectrometer.acquire_state(SINGLE, isotopes=["1H"])], **controls
    )
    for case in (ambiguous, noisy):
        assert case["verdict"] == "undecided" and get_states(case, "most_likely") == [1]
        assert case["margin"] < case["margin_required"] and "most likely (-1,+1), by a margin" in case["reason"]
    assert "over (-1,+1) + (+1,-1)" in ambiguous["reason"] and "times the scans on 1H" in noisy["reason"]


@pytest.mark.parametrize("isotopes", [["1H"], ["1H", "13C"]])
@pytest.mark.parametrize(
    ("populations", "factor", "reason"),
    [
        (SINGLE, 0, "no line stands above the noise"),
        (None, 1, "thermal equilibrium"),
        (SINGLE, 3, "receiver gain"),
        (PAIR, 4, "receiver gain"),
    ],
)
def test_faults_that_look_like_a_result_have_no_best_guess(tmp_path, isotopes, populations, factor, reason):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    (case,) = analyze_cases(spectrometer, [spectrometer.acquire_state(populations, isotopes=isotopes, factor=factor)])
    assert (case["verdict"], case["most_likely"]) == ("undecided", None) and reason in case["reason"]


@pytest.mark.parametrize("weight", [0.5, 0.9])
def test_spins_that_show_different_states_or_a_dead_one_stay_undecided(tmp_path, weight):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    protons = spectrometer.acquire_state(make_populations(2, {0: weight}), isotopes=["1H"])
    carbons = [make_populations(2, {state: weight}) for state in (1, 2, 3)] + [make_populations(2, {})]
    cases = analyze_cases(
        spectrometer, [protons | spectrometer.acquire_state(one, isotopes=["13C"]) for one in carbons]
    )
    assert [case["verdict"] for case in cases] == ["undecided"] * 4
    assert "contradict" in cases[0]["reason"]


def test_a_run_with_the_opposite_sign_is_named_and_only_reversed_on_request(tmp_path):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    # The three runs of a temporal average of the state 01.
    runs = 0.25 + np.array([[0.45, 0.75, -0.45, -0.75], [-0.45, 0.75, -0.75, 0.45], [-0.75, 0.75, 0.45, -0.45]])
    case = {"1H": [spectrometer.acquire_state(run)["1H"] for run in runs]}
    case["13C"] = [
        spectrometer.acquire_state(run, factor=sign)["13C"] for run, sign in zip(runs, (1, -1, 1), strict=True)
    ]
    (as_stored,) = analyze_cases(spectrometer, [case])
    assert as_stored["verdict"] == "undecided" and f"if {case['13C'][1]} had the opposite sign" in as_stored["reason"]
    assert len(as_stored["lines"]["13C"]["runs"]) == 3
    corrected = labctl.analyze(
        spectrometer.write_measurements([case], phase_deg={case["13C"][1]: 180}), tmp_path / "again"
    )
    assert corrected.cases[0].verdict.patterns == ((-1, 1),)


def test_a_moved_doublet_is_followed_and_a_moved_single_line_is_undecided(tmp_path):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    cases = [
        spectrometer.acquire_state(PAIR, isotopes=["1H"], shift_hz=70),
        spectrometer.acquire_state(SINGLE, isotopes=["1H"], shift_hz=-120),
    ]
    doublet, single = analyze_cases(spectrometer, cases)
    assert get_states(doublet) == [1, 2] and "1H has moved by +70.0 Hz" in doublet["notes"][0]
    assert (single["verdict"], single["most_likely"]) == ("undecided", None)


def test_a_weak_signal_and_lines_in_quadrature_are_noted(tmp_path):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    cases = [
        spectrometer.acquire_state(make_populations(2, {3: 0.2})),
        spectrometer.acquire_state(SINGLE, factor=np.exp(0.5j)),
    ]
    weak, rotated = analyze_cases(spectrometer, cases)
    assert weak["signal"] == pytest.approx(0.2, abs=0.01) and "weak signal" in weak["notes"][0]
    assert get_states(rotated) == [1] and "in quadrature" in rotated["notes"][0]
    assert min(rotated["populations_err"]) > 3 * max(weak["populations_err"])


def test_two_sigma_intervals_cover_the_truth(tmp_path):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE, width_hz=4, noise=0.05)
    truths = np.random.default_rng(1).dirichlet(np.ones(4), 30)
    cases = analyze_cases(spectrometer, [spectrometer.acquire_state(truth) for truth in truths])
    errors = np.array([case["populations_err"] for case in cases])
    assert np.mean(np.abs([case["populations"] for case in cases] - truths) < 2 * errors) > 0.9
    assert errors.max() < 0.04


def test_data_of_another_isotope_is_refused(tmp_path):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    with pytest.raises((InputError, DataError), match="it holds 13C"):
        analyze_cases(spectrometer, [{"1H": spectrometer.acquire_state(SINGLE)["13C"]}])


def test_an_automatically_phased_table_stays_undecided_after_a_spreadsheet_saved_it(tmp_path, cli):
    spectrometer = SyntheticSpectrometer(tmp_path, FORMATE)
    states = {"reference": None, "ground": make_populations(2, {0: 1}), "case": make_populations(2, {3: 1})}
    for name, populations in states.items():
        cli("spectrum", tmp_path / spectrometer.acquire_state(populations)["1H"], "--out", tmp_path / f"{name}.csv")
    header, *rows = (tmp_path / "case.csv").read_text().splitlines()
    (tmp_path / "case.csv").write_text(
        "\n".join([header, *(",".join(repr(float(x)) for x in row.split(",")) for row in rows)])
    )
    tables = {name: {"1H": f"{name}.csv"} for name in states}
    (case,) = analyze_cases(spectrometer, [tables.pop("case")], mhz={"1H": 100.0}, **tables)
    assert case["verdict"] == "undecided" and "phased automatically" in case["reason"]
