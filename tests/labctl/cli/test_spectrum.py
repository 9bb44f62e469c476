import csv

import numpy as np
import pytest
from pytest import approx

from analysis.processing import read_spectrum
from tests.analysis.readers.synthetic import make_fid, write_bruker_data_set


def test_a_table_in_a_range(cli, tmp_path):
    done = cli(
        "spectrum", write_bruker_data_set(tmp_path / "1"), "--out", tmp_path / "a.csv", "--range", 5, 4, "--json"
    )
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    assert table.dtype.names == ("ppm", "real", "imag", "auto_phased")
    assert table["ppm"][[0, table["real"].argmax(), -1]] == approx([4, 4.6, 5], abs=0.005)
    assert done.json["sign_is_arbitrary"] and "arbitrary" in done.err


def test_a_simulation_says_so_in_every_output(cli, tmp_path):
    directory = write_bruker_data_set(tmp_path / "1", LABCTL_SIMULATED="<yes>")
    assert "simulated" in cli("spectrum", directory, "--out", tmp_path / "a.png").out
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "simulated" in read_spectrum(directory).plot().axes[0].get_title()
    cli("spectrum", directory, "--out", tmp_path / "a.csv")
    assert cli("spectrum", tmp_path / "a.csv", "--json").json["simulated"]


def test_the_frequency_is_asked_for_only_when_it_matters(cli, tmp_path):
    cli("spectrum", write_bruker_data_set(tmp_path / "1"), "--out", tmp_path / "a.csv")
    described = cli("spectrum", tmp_path / "a.csv", "--json").json
    assert (described["mhz"], described["tallest_ppm"]) == (None, approx(4.6, abs=0.005))
    refused = cli("spectrum", tmp_path / "a.csv", "--broadening", 2)
    assert refused.status == 1 and "--mhz" in refused.err


def test_data_is_not_overwritten(cli, tmp_path):
    directory, ours, theirs = write_bruker_data_set(tmp_path / "1"), tmp_path / "ours.csv", tmp_path / "theirs.csv"
    assert [cli("spectrum", directory, "--out", ours).status for _ in range(2)] == [0, 0]
    assert "this is the input" in cli("spectrum", ours, "--out", ours, "--force").err
    theirs.write_text("ppm,real,imag\n1,2,3\n")
    assert cli("spectrum", directory, "--out", theirs).status == 1
    assert theirs.read_text() == "ppm,real,imag\n1,2,3\n"
    assert cli("spectrum", directory, "--out", theirs, "--force").status == 0


def test_tables_hold_the_mean_of_the_scans(cli, tmp_path):
    for scans in (1, 8):
        directory = write_bruker_data_set(tmp_path / str(scans), np.round(1e6 * scans * make_fid()), NS=scans)
        cli("spectrum", directory, "--phase", 0, "--out", tmp_path / f"{scans}.csv")
    one, eight = (np.loadtxt(tmp_path / f"{scans}.csv", delimiter=",", skiprows=1)[:, 1].max() for scans in (1, 8))
    assert eight == approx(one, rel=1e-4)


def test_a_sign_lost_to_automatic_phasing_is_not_reported(cli, tmp_path):
    noise = np.random.default_rng(0).normal(0, 1e3, 1024).view(complex)
    for name, (left, right) in {"thermal": (1, 1), "case": (0, -0.5)}.items():
        directory = write_bruker_data_set(
            tmp_path / name, np.round(1e6 * make_fid([(300, left), (100, right)]) + noise)
        )
        cli("spectrum", directory, "--phase", 0, "--out", tmp_path / f"{name}.csv")
    cli("spectrum", directory, "--out", tmp_path / "auto.csv")
    options = ["--j", 200, "--mhz", 500, "--reference", tmp_path / "thermal.csv", "--json"]
    kept, lost = cli("fit", tmp_path / "case.csv", tmp_path / "auto.csv", *options).json
    assert (kept["right"], kept["problem"]) == (approx(-0.5, abs=0.01), None)
    assert "its sign is lost" in lost["problem"]


def test_peaks_and_several_integrals(cli, tmp_path):
    directory = write_bruker_data_set(tmp_path, np.round(4e6 * make_fid([(300, 1), (-500, 3)], 4096, width_hz=2)))
    arguments = ["spectrum", directory, "--phase", 0, "--peaks", "--integrate", 4.5, 4.7, "--integrate", 3.1, 2.9]
    result = cli(*arguments, "--json").json
    assert [peak["ppm"] for peak in result["peaks"]] == approx([4.6, 3], abs=1e-4)
    assert [integral["area"] for integral in result["integrals"]] == approx([1e6, 3e6], rel=0.02)
    assert f"relative {result['integrals'][1]['relative']:.3f}" in cli(*arguments).out


def test_a_directory_of_sets_goes_to_every_output(cli, tmp_path):
    for number in (1, 2, 10):
        write_bruker_data_set(tmp_path / "sets" / str(number), np.round(1e6 * make_fid([(50 * number, 1)])))
    (tmp_path / "sets" / "2" / "fid").write_bytes(b"short")
    (tmp_path / "sets" / "notes.md").write_text("notes")
    outputs = [argument for name in ("all.png", "all.csv", "{name}.jdx") for argument in ("--out", tmp_path / name)]
    for _ in range(2):
        result = cli("spectrum", tmp_path / "sets", *outputs, "--json")
        assert [entry.get("tallest_ppm") for entry in result.json] == [
            approx(4.1, abs=0.005),
            None,
            approx(5, abs=0.005),
        ]
    assert result.status == 1 and "notes.md" in result.err and "truncated" in result.err
    assert sorted(path.name for path in tmp_path.glob("*.*")) == ["1.jdx", "10.jdx", "all.csv", "all.png"]
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [row["path"] for row in rows[::1024]] == [str(tmp_path / "sets" / name) for name in ("1", "10")]
    refused = cli("spectrum", tmp_path / "sets", "--out", tmp_path / "new.csv", "--out", tmp_path / "all.jdx")
    assert "{name}.jdx" in refused.err and not (tmp_path / "new.csv").exists()


def test_all_rows_of_a_series_have_one_phase(cli, tmp_path):
    directory = write_bruker_data_set(tmp_path, np.round(1e6j * np.outer([-0.8, 0.2, 1], make_fid())))
    heights = [
        entry["peaks"][0]["height"] for entry in cli("spectrum", directory, "--all-rows", "--peaks", "--json").json
    ]
    assert np.divide(heights, heights[2]) == approx([-0.8, 0.2, 1], abs=0.01) and heights[2] > 0


@pytest.mark.parametrize("name", ["thesis.pdf", "a.png", "a.svg", "a.jdx", "a.ft1"])
def test_no_format_replaces_a_foreign_file(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    arguments = ["spectrum", write_bruker_data_set(tmp_path / "1"), "--out", tmp_path / name]
    assert "--force" in cli(*arguments).err and (tmp_path / name).read_text() == "mine"
    assert [cli(*arguments, "--force").status, cli(*arguments).status] == [0, 0]
