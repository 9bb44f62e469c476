"""Files that were once misread, each with its known result."""

import numpy as np
import pytest
from pytest import approx

from analysis.processing import read_spectrum
from analysis.readers import read_signal


@pytest.fixture(scope="module")
def cases(nmr_data):
    if not (directory := nmr_data.parent / "cases").is_dir():
        pytest.skip("the cases are not at ../shared/cases")
    return directory


@pytest.mark.parametrize(
    ("path", "line_count", "tallest_ppm"),
    [
        ("bruker-analog-mode-stale-grpdly/1", 2, 8.927),
        ("bruker-backward-prediction-phases/1", 3, 7.540),
        ("autophase-inverts-lines/1", 8, 6.941),
        ("jcamp-sequential-fid/fid.jdx", 2, 3.0),
        ("jcamp-rising-hz-reference/spectrum.jdx", 2, 6.826),
        ("jcamp-second-spectrum-ignored/link.jdx", 2, 6.826),
        ("jcamp-second-spectrum-ignored/link.jdx/2", 2, 136.523),
        ("jcamp-xy-pairs/xypoints.jdx", 2, 6.826),
        ("topspin-ascii-spec/ascii-spec.txt", 2, 6.826),
        ("table-repeated-time-column/fid.csv", 2, 1.825),
        ("simpson-text/pair.fid", 2, 1.825),
        ("dc-offset-tallest-line/1", 2, 10.264),
    ],
)
def test_each_line_is_upright_at_its_shift(cases, path, line_count, tallest_ppm):
    spectrum = read_spectrum(cases / path, mhz=200, reverse=False, peaks=True)
    assert np.sign([peak.height for peak in spectrum.peaks]).tolist() == [1] * line_count
    assert spectrum.tallest_ppm == approx(tallest_ppm, abs=0.002)


def test_series_state_their_times_or_why_not(cases):
    assert read_signal(cases / "topspin-4-lists/1").series_s == approx(0.05 * 2 ** np.arange(8))
    assert read_signal(cases / "spinsolve-t2-times/T2").series_s == approx(0.064 * np.arange(1, 13))
    assert read_signal(cases / "short-vdlist-not-named/1").series_problem == "vdlist has 8 entries for 11 rows"
    assert "only 4 of 8 rows were acquired" in read_spectrum(cases / "stopped-series-no-note/1").notes
