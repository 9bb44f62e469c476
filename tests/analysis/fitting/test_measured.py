"""Measured data, against the values that come with it."""

import json

import pytest
from pytest import approx

from analysis.errors import DataError
from analysis.fitting import fit_doublet, fit_multiplet, fit_series
from analysis.readers import read_signal


@pytest.fixture(scope="module")
def known(nmr_data):
    return {entry["path"]: entry["known"] for entry in json.loads((nmr_data / "MANIFEST.json").read_text("utf-8"))}


@pytest.mark.parametrize(
    "path",
    [
        "bruker/strychnine_1h",
        "bruker/cyclosporin_1h",
        "spinsolve/dichloromethane_60mhz",
        "jcamp/nanalysis_ibuprofen/fid.jdx",
        "jcamp/qmagnetics_ibuprofen/fid.jdx",
        "jcamp/mnova_rutin/spectrum.jdx",
    ],
)
def test_couplings(nmr_data, known, path):
    signal = read_signal(nmr_data / path)
    tms = known[path].get("tms_offset_ppm_from_carrier")
    for doublet in known[path]["doublets"]:
        ppm = doublet["ppm"] + (signal.carrier_ppm + tms if tms else 0)
        for start in (0.87, 1, 1.15):
            fit = fit_doublet(signal, start * doublet["j_hz"], near_ppm=round(ppm, 2))
            assert fit.j_hz == approx(doublet["j_hz"], abs=0.15 if path.startswith("bruker") else 0.4)
            assert (fit.center_ppm, fit.problem) == (approx(ppm, abs=0.01), None)


def test_a_crowded_spectrum_asks_which_pair_is_meant(nmr_data):
    signal = read_signal(nmr_data / "spinsolve/dichloromethane_60mhz")
    assert "--near" in fit_doublet(signal, 195).problem


def test_residual_chloroform_beside_a_multiplet_is_a_singlet(nmr_data):
    fit = fit_multiplet(read_signal(nmr_data / "varian/cdcl3_1h.fid"), near_ppm=7.26)
    assert (fit.multiplicity, fit.center_ppm, fit.problem) == ("s", approx(7.271, abs=0.001), None)


def test_a_table_of_the_other_nucleus_is_named(nmr_data):
    h, c = (read_signal(nmr_data / f"spinsolve_csv/chloroform13c_pps_00/P0_{one}.csv", mhz=62.375) for one in "HC")
    with pytest.raises(DataError, match=r"P0_C.csv.*another nucleus"):
        fit_doublet(c, 215, reference=fit_doublet(h, 215))


@pytest.mark.parametrize("nucleus", ["1H", "13C"])
def test_chloroform_runs(nmr_data, known, nucleus):
    def read_run(state, run):
        expected = known[f"spinsolve_csv/chloroform13c_pps_{state}"][nucleus]
        path = nmr_data / f"spinsolve_csv/chloroform13c_pps_{state}/{run}_{nucleus[-1]}.csv"
        return read_signal(path, mhz=expected["mhz"]), expected["runs"][run]

    reference = fit_doublet(read_run("00", "P0")[0], 215)
    for state in ("00", "01", "10", "11"):
        for run in ("P0", "P1", "P2"):
            signal, expected = read_run(state, run)
            fit = fit_doublet(signal, 215, reference=reference)
            assert (fit.j_hz, fit.problem) == (approx(expected["j_hz"], abs=0.4), None)
            assert fit.center_ppm == approx(expected["centre_ppm"], abs=0.01)
            assert fit.left * expected["left"] > 0 and fit.right * expected["right"] > 0


@pytest.mark.parametrize(
    ("path", "kind", "near_ppm", "key", "tolerance"),
    [
        ("bruker/t1ir_600mhz", "t1", 3.156, "t1_s", 0.03),
        ("jcamp/nanalysis_t1/t1.jdx", "t1", None, "t1_s", 0.03),
        ("bruker/t1_water_15mhz", "t1", None, "t1_s", 0.25),
        ("bruker/nutation_19f", "nutation", None, "fitted_nutation_hz", 0.01),
    ],
)
def test_series(nmr_data, known, path, kind, near_ppm, key, tolerance):
    curve = fit_series(read_signal(nmr_data / path), kind, near_ppm=near_ppm)
    assert (curve.value, curve.problem) == (approx(known[path][key], rel=tolerance), None)
