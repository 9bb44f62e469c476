import numpy as np
import pytest
from pytest import approx
from scipy import stats

from labctl.studies.gamma import sweep_gamma
from labctl.studies.holographic import measure_codings


def test_random_waves_follow_the_signal_to_noise_theory():
    point_count, pattern_count, noise = 256, 128, 5
    study = measure_codings(points=point_count, loads=[0.5], noises=[0, noise], ensemble="waves", trials=30, jobs=1)
    clean, noisy = study.rows
    for coding in "amplitude", "phase", "both":  # Each other pattern adds cross-talk of power 1/N.
        assert clean[f"{coding}_fidelity"] == approx(1.5 / np.sqrt(1.5**2 + 0.5), abs=0.015)
    # The cued pattern's overlap must exceed p − 1 others, all of which are nearly Gaussian.
    quantiles = stats.norm.ppf(np.linspace(0.001, 0.999, 999))
    scores = (np.sqrt(point_count) + noise * quantiles) / np.hypot(1, noise)
    assert noisy["amplitude_recall"] == approx(np.mean(stats.norm.cdf(scores) ** (pattern_count - 1)), abs=0.06)
    assert noisy["both_recall"] > noisy["amplitude_recall"] + 0.1


def test_the_holographic_command_writes_every_coding(cli, tmp_path):
    options = "--points", 32, "--loads", "0.25,2", "--noises", "0,3", "--trials", 3, "--jobs", 1, "--json"
    first, *_, last = cli("study", "holographic", "--out", tmp_path, *options).json["rows"]
    for coding in "amplitude", "phase", "both":
        assert first[f"{coding}_recall"] == 1 > 0.7 > last[f"{coding}_recall"]
    assert (tmp_path / "holographic.png").exists()


def test_the_worst_cue_fails_exactly_at_appendix_bs_bounds(cli, tmp_path):
    rows = cli(
        "study", "gamma", "--out", tmp_path, "--neurons", 8, "--known", 0.75, "--trials", 7, "--jobs", 1, "--json"
    ).json["rows"]
    bounds = {"hebb": 1 - 6 / 16, "projector": 1 / 12}
    assert {row["memory"]: row["gamma_bound"] for row in rows} == approx(bounds)
    assert [row["worst"] for row in rows] == [float(row["gamma"] < bounds[row["memory"]]) for row in rows]


def test_the_projector_bound_holds_for_several_patterns():
    study = sweep_gamma(neurons=8, patterns=4, known=0.75, rules=["projector"], gammas=[0.08, 0.6], trials=30, jobs=1)
    assert study.rows[0]["nearest"] == 1 > 0.7 > study.rows[1]["nearest"]


@pytest.mark.parametrize(
    "options",
    [
        ["gamma", "--memory", "oja"],
        ["gamma", "--gammas", "-1"],
        ["gamma", "--known", 0],
        ["holographic", "--loads", "0"],
        ["holographic", "--noises", "nan"],
        ["holographic", "--points", 10**6],
    ],
)
def test_invalid_options_give_a_one_line_error(cli, tmp_path, options):
    finished = cli("study", *options, "--out", tmp_path, "--jobs", 1)
    assert (finished.status, finished.err.count("\n")) == (1, 1)
