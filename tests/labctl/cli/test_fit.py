import csv

import numpy as np
import pytest
from pytest import approx

from tests.analysis.fitting.synthetic import make_lines_signal, make_signal


def save_spectrum(path, signal):
    values = np.fft.fftshift(np.fft.fft(signal.samples[0]))
    ppm = 8 + np.fft.fftshift(np.fft.fftfreq(len(values), 1 / 2000)) / 500
    np.savetxt(path, np.column_stack([ppm, values.real, values.imag]), delimiter=",")


@pytest.fixture
def spectra(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in {"thermal": {}, "=case": {"left": 0, "right": -0.5}}.items():
        save_spectrum(f"{name}.csv", make_signal(**lines))
    return tmp_path


def test_a_bad_file_gets_its_own_entry_and_the_rest_go_on(cli, spectra):
    done = cli("fit", "gone.csv", "=case.csv", "--j", 200, "--mhz", 500, "--reference", "thermal.csv", "--json")
    bad, good = done.json
    assert (done.status, set(bad)) == (1, {"path", "error"})
    assert (good["left"], good["right"], good["center_ppm"]) == approx((0, -0.5, 8.06), abs=0.01)


def test_the_table_says_that_the_sign_is_arbitrary(cli, spectra):
    done = cli("fit", "thermal.csv", "--j", 200, "--mhz", 500)
    assert (done.status, float(done.out.splitlines()[1].split()[1])) == (0, approx(195, abs=0.01))
    assert "sign is arbitrary" in done.err


def test_writes_csv_and_a_plot(cli, spectra):
    for _ in range(2):  # Its own files may be replaced.
        assert cli("fit", "=case.csv", "--j", 195, "--mhz", 500, "--out", "fits.csv", "--out", "fits.png").status == 0
    [row] = csv.DictReader((spectra / "fits.csv").read_text("utf-8").splitlines())
    assert (row["path"], row["error"]) == ("'=case.csv", "")
    assert (spectra / "fits.png").read_bytes().startswith(b"\x89PNG")


def test_measured_data_is_not_overwritten(cli, spectra):
    before = (spectra / "thermal.csv").read_bytes()
    done = cli("fit", "thermal.csv", "--j", 195, "--mhz", 500, "--out", "thermal.csv")
    assert (done.status, (spectra / "thermal.csv").read_bytes()) == (1, before)


def test_a_reference_with_one_line_is_refused(cli, spectra):
    done = cli("fit", "thermal.csv", "--j", 195, "--mhz", 500, "--reference", "=case.csv")
    assert (done.status, done.out) == (1, "")
    assert "=case.csv: the reference is doubtful: only one line" in done.err


def test_needs_j_or_a_series(cli, spectra):
    assert cli("fit", "thermal.csv").status == 2


def test_a_series_gives_its_rows_or_its_constant(cli, nmr_data, tmp_path):
    path = nmr_data / "bruker/t1ir_600mhz"
    assert [entry["row"] for entry in cli("fit", path, "--j", 7, "--json").json] == list(range(1, 11))
    [entry] = cli("fit", path, "--series", "T1", "--near", 3.156, "--json", "--out", tmp_path / "t1.svg").json
    assert entry["t1_s"] == approx(1.26, rel=0.03)
    doubled = ",".join(str(2 * time) for time in entry["times_s"])
    [slower] = cli("fit", path, "--series", "t1", "--near", 3.156, "--times", doubled, "--json").json
    assert slower["t1_s"] == approx(2 * entry["t1_s"])


def test_a_mistyped_path_leaves_the_earlier_table(cli, spectra):
    cli("fit", "thermal.csv", "--j", 195, "--mhz", 500, "--out", "fits.csv")
    assert cli("fit", "termal.csv", "--j", 195, "--mhz", 500, "--out", "fits.csv").status == 1
    assert "thermal.csv" in (spectra / "fits.csv").read_text("utf-8")


@pytest.fixture
def multiplets(spectra):
    offsets_hz, areas = [-53.5, -46.5, 93, 100, 107], [1, 1, 0.75, 1.5, 0.75]
    save_spectrum("two.csv", make_lines_signal(offsets_hz, areas))
    return "two.csv"


@pytest.mark.parametrize(
    "options",
    [
        ["--multiplet", "auto", "--near", 8.2, "--near", 7.9],
        ["--near", 8.2, 7.9, "--multiplet", "auto"],
        ["--near", 8.2, "--multiplet", "t", "--near", 7.9, "--multiplet", "D"],
    ],
)
def test_each_near_gives_a_multiplet(cli, multiplets, options):
    triplet, doublet = cli("fit", multiplets, "--mhz", 500, *options, "--json").json
    assert [(entry["multiplicity"], entry["problem"]) for entry in (triplet, doublet)] == [("t", None), ("d", None)]
    assert (*triplet["couplings_hz"], triplet["area"] / doublet["area"]) == approx((7, 1.5), abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        ["--j", 7, "--j", 8],
        ["--j", 7, "--multiplet", "d"],
        ["--multiplet", "d", "--multiplet", "t"],
        ["--multiplet", "x"],
        ["--multiplet", "d", "--reference", "thermal.csv"],
        ["--j", 7, "--times", "1,2"],
    ],
)
def test_an_option_that_would_be_ignored_is_refused(cli, multiplets, options):
    assert cli("fit", multiplets, "--mhz", 500, *options).status == 2


@pytest.mark.parametrize("name", ["thesis.pdf", "photo.png", "notes.csv"])
def test_a_foreign_file_is_replaced_only_with_force(cli, spectra, name):
    (spectra / name).write_text("years of work", "utf-8")
    arguments = "fit", "thermal.csv", "--j", 195, "--mhz", 500, "--out", name
    assert (cli(*arguments).status, (spectra / name).read_text("utf-8")) == (1, "years of work")
    assert (cli(*arguments, "--force").status, cli(*arguments).status) == (0, 0)


def test_one_data_set_for_each_delay_is_a_series(cli, spectra):
    times_s = [0.1, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 6, 8]
    (spectra / "series").mkdir()
    for number, time_s in enumerate(times_s, 1):
        area = 1 - 2 * np.exp(-time_s / 1.2)
        save_spectrum(f"series/{number}.csv", make_signal(number, left=area, right=0, point_count=1024))
    arguments = "fit", "series", "--series", "t1", "--mhz", 500
    [entry] = cli(*arguments, "--times", ",".join(map(str, times_s)), "--json", "--out", "t1.csv").json
    assert (entry["path"], entry["t1_s"], entry["problem"]) == ("series", approx(1.2, rel=0.01), None)
    rows = list(csv.DictReader((spectra / "t1.csv").read_text("utf-8").splitlines()))
    assert [(float(row["time_s"]), float(row["amplitude"])) for row in rows] == list(
        zip(times_s, entry["amplitudes"], strict=True)
    )
    assert "11 one-row data sets" in cli(*arguments, "--times", "1,2,3,4").err


def test_a_contradicting_mhz_is_named(cli, nmr_data):
    done = cli("fit", nmr_data / "bruker/aspirin_1h", "--multiplet", "s", "--mhz", 500, "--json")
    assert "--mhz 500 is ignored" in done.err and "--mhz 500 is ignored" in done.json[0]["notes"][0]


class TestSharedCases:
    @pytest.fixture
    def fit(self, cli, nmr_data, monkeypatch):
        monkeypatch.chdir(nmr_data.parent / "cases")
        return lambda *arguments: cli("fit", *arguments, "--json").json

    def test_a_solvent_line_beside_the_doublet(self, fit):
        [entry] = fit("solvent-line/1", "--j", 195)
        assert (entry["j_hz"], entry["left"], entry["problem"]) == (
            approx(195, abs=0.05),
            approx(entry["right"], rel=0.01),
            None,
        )

    def test_a_moved_doublet(self, fit):
        [entry] = fit("shifted-lines/doublet", "--j", 195, "--reference", "shifted-lines/reference")
        assert (entry["left"], entry["right"], entry["shift_hz"]) == approx((1, 1, 70), abs=0.02)

    def test_half_of_a_dd(self, fit):
        [half] = fit("dd-reported-as-doublet/1", "--j", 9, "--near", 9.439)
        [whole] = fit("dd-reported-as-doublet/1", "--multiplet", "auto", "--near", 9.439)
        assert "a dd at 9.4394 ppm" in half["problem"]
        assert (whole["center_ppm"], whole["area"]) == (approx(9.4394, abs=1e-4), approx(4 * half["left"], rel=0.01))

    def test_measured_multiplets_against_mnova(self, fit):
        entries = fit("measured-multiplets/dichloroaniline.jdx", "--multiplet", "auto", "--near", 7.25, 7.03, 6.68)
        expected = [(7.2457, "d", [2.350]), (7.0287, "dd", [8.577, 2.364]), (6.6843, "d", [8.556])]
        for entry, (ppm, name, couplings_hz) in zip(entries, expected, strict=True):
            assert (entry["center_ppm"], entry["multiplicity"], entry["problem"]) == (approx(ppm, abs=5e-4), name, None)
            assert entry["couplings_hz"] == approx(couplings_hz, abs=0.15)
            assert entry["area"] == approx(entries[1]["area"], rel=0.05)

    @pytest.mark.parametrize(
        ("name", "options", "message"),
        [
            ("strychnine_1h", ["--j", 195], "by chance"),
            ("aspirin_1h", ["--j", 215], "by chance"),
            ("aspirin_1h", ["--j", 8, "--near", 2.29], "J is not measured"),
            ("aspirin_1h", ["--j", 8], "around 8.03 ppm"),
        ],
    )
    def test_no_such_doublet(self, fit, name, options, message):
        assert message in fit(f"../nmr-data/bruker/{name}", *options)[0]["problem"]

    @pytest.mark.parametrize(
        ("arguments", "key", "expected_s"),
        [
            (["series-in-separate-files/series", "--series", "t1", "--times", "0.1,0.3,0.7,1.5,3,8"], "t1_s", 1.2),
            (["topspin-4-lists/1", "--series", "t1"], "t1_s", 1.2),
            (["spinsolve-t2-times/T2", "--series", "t2"], "t2_s", 0.3),
        ],
    )
    def test_series(self, fit, arguments, key, expected_s):
        assert fit(*arguments)[0][key] == approx(expected_s, rel=0.01)

    def test_a_short_vdlist(self, fit):
        assert "vdlist has 8 entries for 11 rows" in fit("short-vdlist-not-named/1", "--series", "t1")[0]["error"]
