import csv
import math

import pytest
from pytest import approx

from labctl.errors import InputError
from labctl.studies.capacity import capacity
from labctl.studies.gap import gap


def test_recall_falls_with_the_load(cli, tmp_path):
    finished = cli(
        "study", "capacity", "--out", tmp_path, "--neurons", 8, "--patterns", 5, "--trials", 8, "--jobs", 1, "--json"
    )
    first, *_, last = finished.json["rows"]
    for model in ("hopfield", "hopfield_cued", "ground", "adiabatic"):
        assert first[model] > 0.95 > 0.8 > last[model]
        assert last[f"{model}_err"] > 0
    table = list(csv.DictReader((tmp_path / "capacity.csv").read_text().splitlines()))
    assert [float(row["ground"]) for row in table] == [row["ground"] for row in finished.json["rows"]]
    assert (tmp_path / "capacity.png").exists()


def test_the_table_depends_only_on_the_seed():
    options = {"neurons": 6, "trials": 3, "time": 5}
    assert (
        capacity(jobs=1, **options).rows == capacity(jobs=2, **options).rows != capacity(jobs=1, seed=1, **options).rows
    )


def test_a_search_halves_its_gap_with_every_two_neurons(cli, tmp_path):
    options = ["--memory", "projector", "--driver", "projector", "--trials", 2, "--jobs", 1, "--json"]
    small, large = cli("study", "gap", "--out", tmp_path, "--neurons", "100,2100", *options).json["rows"]
    assert large["log10_gap"] - small["log10_gap"] == approx(-1000 * math.log10(2), abs=0.05)
    assert large["log10_time"] - small["log10_time"] == approx(2000 * math.log10(2), abs=0.05)
    assert large["log10_optimal_time"] - small["log10_optimal_time"] == approx(1000 * math.log10(2), abs=0.05)


def test_one_hebbian_pattern_keeps_its_gap():
    study = gap(neurons=[4, 12], patterns=1, trials=2, jobs=1)
    assert all(row["gap"] > 0.5 and row["time"] < 100 and row["unfinished"] == 0 for row in study.rows)
    assert all(axes.has_data() for axes in study.plot().axes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["capacity", "--neurons", 3, "--patterns", 9], "cannot hold"),
        (["capacity", "--neurons", 80, "--trials", 2], "GiB"),
        (["gap", "--field", 0], "positive"),
    ],
)
def test_an_impossible_study_is_refused(cli, tmp_path, options, message):
    finished = cli("study", *options, "--out", tmp_path, "--jobs", 1)
    assert finished.status == 1
    assert message in finished.err


def test_python_checks_options_as_the_command_does():
    with pytest.raises(InputError, match="gamma"):
        capacity(neurons=4, trials=2, gamma=math.nan, jobs=1)


def test_several_sizes_give_the_rows_of_each_size_alone(cli, tmp_path):
    options = "--neurons", "6,4", "--trials", 3, "--time", 5, "--jobs", 1, "--json"
    rows = cli("study", "capacity", "--out", tmp_path, *options).json["rows"]
    assert rows == [row for size in (4, 6) for row in capacity(neurons=size, trials=3, time=5, jobs=1).rows]
