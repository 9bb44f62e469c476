import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from analysis.errors import DataError
from analysis.processing import read_spectrum
from analysis.readers import files, read_signal
from tests.analysis.readers.synthetic import SPECTRAL_WIDTH_HZ, find_tallest_ppm, make_fid, write_bruker_data_set

ROWS = np.round(1000 * np.outer([1, 2, 3, 4], make_fid(point_count=100)))


@given(
    dtype=st.sampled_from(["<i4", ">i4", "<f8", ">f8"]),
    row_count=st.integers(1, 4),
    point_count=st.integers(8, 300),
    exponent=st.integers(-10, 10),
)
def test_samples_are_read_scaled_and_without_padding(tmp_path_factory, dtype, row_count, point_count, exponent):
    stored = (
        np.random.default_rng(point_count)
        .integers(-(2**31), 2**31, (row_count, 2 * point_count))
        .astype(float)
        .view(complex)
    )
    directory = write_bruker_data_set(tmp_path_factory.mktemp("set"), stored, dtype=dtype, NC=exponent)
    assert np.array_equal(read_signal(directory).samples, stored * 2.0**exponent)


def test_the_axis_follows_the_stored_reference_unless_it_is_stale(tmp_path):
    assert find_tallest_ppm(read_signal(write_bruker_data_set(tmp_path / "a"))) == approx(4.6, abs=0.002)
    assert find_tallest_ppm(read_signal(write_bruker_data_set(tmp_path / "b", procs={"SF": 500.0005}))) == approx(
        3.6, abs=0.002
    )
    assert find_tallest_ppm(read_signal(write_bruker_data_set(tmp_path / "c", procs={"SF": 125.7}))) == approx(
        4.6, abs=0.002
    )
    assert find_tallest_ppm(read_signal(write_bruker_data_set(tmp_path / "d", procs={"REVERSE": "yes"}))) == approx(
        3.4, abs=0.002
    )


def test_gain_scans_and_the_mark_of_a_simulation(tmp_path):
    signal = read_signal(write_bruker_data_set(tmp_path / "a", RG=64, LABCTL_SIMULATED="<yes>"), mhz=60)
    assert (signal.gain, signal.scan_count, signal.simulated, signal.mhz, signal.isotope) == (64, 4, True, 500, "1H")
    assert not read_signal(write_bruker_data_set(tmp_path / "b")).simulated


@pytest.mark.parametrize("rest", [b"", bytes(2048), b"\x01" * 100], ids=["missing", "zeros", "part of a row"])
def test_a_series_stopped_early_keeps_its_complete_rows(tmp_path, rest):
    directory = write_bruker_data_set(tmp_path, ROWS)
    (directory / "ser").write_bytes((directory / "ser").read_bytes()[:2048] + rest)
    (directory / "vdlist").write_bytes(b"\xef\xbb\xbf20m\r\n\r\n1,5 s\r\n3\r\n4\r\n")
    signal = read_signal(directory)
    assert np.array_equal(signal.samples, ROWS[:2])
    assert signal.series_s == approx((0.02, 1.5))
    assert signal.notes == ("only 2 of 4 rows were acquired",)


@pytest.mark.parametrize(
    ("lists", "acqus", "expected_us"),
    [
        ({"vplist": "5\n10u\n0.015m\n20µ"}, {}, (5, 10, 15, 20)),
        ({"lists/vd/recovery": "1m\n2m\n3m\n4m", "lists/vd/old": "9"}, {"VDLIST": "<recovery>"}, (1e3, 2e3, 3e3, 4e3)),
        ({"lists/vp/widths": "1\n2\n3\n4"}, {"VPLIST": "<widths>", "VDLIST": "<../../acqus>"}, (1, 2, 3, 4)),
        ({"vdlist": "1m\n2m"}, {}, (1000, 2000, 1000, 2000)),
        ({"vdlist": "1", "vplist": "1\n2\n3\n4"}, {}, (1, 2, 3, 4)),
        ({}, {"P": "(0..2)\n0 7 3", "INP": "(0..2)\n0 2 0"}, (7, 9, 11, 13)),
        ({"pulseprogram": "1 ze\n d1 ipu2"}, {"P": "(0..2)\n0 7 3", "INP": "(0..2)\n0 2 1"}, (3, 4, 5, 6)),
        ({}, {"P": "(0..2)\n0 7 3", "INP": "(0..2)\n0 2 1"}, None),
        (
            {"vclist": "2\n4\n6\n8"},
            {"PULPROG": "<cpmg>", "D": "(0..20)\n" + "1e-3 " * 21, "P": "(0..2)\n0 10 20"},
            (4040, 8080, 12120, 16160),
        ),
    ],
)
def test_the_times_of_a_series(tmp_path, lists, acqus, expected_us):
    directory = write_bruker_data_set(tmp_path, ROWS, **acqus)
    for name, text in lists.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="latin-1")
    assert read_signal(directory).series_s == (expected_us and approx(np.array(expected_us) * 1e-6))


@given(ending=st.sampled_from([b"\n", b"\r\n", b"\r", b"\n\n", b" \t\n", b"\n$$ 10 \xb5s\n"]), bom=st.booleans())
def test_acqus_as_editors_save_it(tmp_path_factory, ending, bom):
    directory = write_bruker_data_set(tmp_path_factory.mktemp("set"))
    clean = repr(read_signal(directory))
    (directory / "acqus").write_bytes(b"\xef\xbb\xbf" * bom + (directory / "acqus").read_bytes().replace(b"\n", ending))
    assert repr(read_signal(directory)) == clean


def test_acqus_truncated_anywhere_is_refused_or_right(tmp_path):
    directory = write_bruker_data_set(tmp_path)
    complete, clean = (directory / "acqus").read_bytes(), repr(read_signal(directory))
    for length in range(len(complete)):
        (directory / "acqus").write_bytes(complete[:length])
        try:
            assert repr(read_signal(directory)) == clean
        except DataError as error:
            assert "acqus" in str(error)
    (directory / "acqus").write_bytes(complete[: complete.index(b"0 0 0 0\n")])
    with pytest.raises(DataError, match="truncated inside the array D"):
        read_signal(directory)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"TD": 2048}, "fid: TD in acqus declares 8,192 bytes but the file holds 4,096"),
        ({"TD": 2**40}, "fid: TD in acqus declares"),
        ({"SW_h": "wide"}, "acqus: SW_h is 'wide'; expected a number"),
        ({"AQ_mod": 0}, "qf"),
        ({"rows": np.full(64, np.nan), "dtype": "<f8"}, "sample 1 is NaN"),
    ],
)
def test_bad_sets_are_refused(tmp_path, changes, message):
    with pytest.raises(DataError, match=message):
        read_signal(write_bruker_data_set(tmp_path, **changes))


def test_importing_the_packages_loads_no_heavy_library():
    script = "import sys, analysis.processing; print({'scipy', 'nmrglue', 'matplotlib', 'bs4'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_single_precision_samples(tmp_path):
    assert read_signal(write_bruker_data_set(tmp_path, ROWS, dtype=">f4", DTYPA=1)).samples == approx(ROWS)


@pytest.mark.parametrize(
    ("text", "problem"),
    [("1\n2\n3\n", "vdlist has 3 entries for 4 rows"), ("1\nlong\n", "vdlist: 'long' is not a time")],
)
def test_a_wrong_delay_list_gives_a_problem_and_no_times(tmp_path, text, problem):
    (write_bruker_data_set(tmp_path, ROWS) / "vdlist").write_text(text)
    signal = read_signal(tmp_path)
    assert signal.series_s is None and signal.series_problem.startswith(problem)


def test_analog_mode_has_no_group_delay(tmp_path):
    delays = [
        read_signal(write_bruker_data_set(tmp_path, GRPDLY=68, DIGMOD=mode)).group_delay_points for mode in (0, 1)
    ]
    assert delays == [0, 68]


@pytest.mark.parametrize(("row_count", "point_count"), [(1, 100), (1, 4096), (3, 4096)])
def test_a_text_mode_transfer_is_refused(tmp_path, row_count, point_count):
    rows = np.random.default_rng(0).integers(-(2**31), 2**31, (row_count, 2 * point_count)).astype(float).view(complex)
    path = write_bruker_data_set(tmp_path, rows) / ("ser" if row_count > 1 else "fid")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(DataError, match="text-mode transfer"):
        read_signal(tmp_path)


def test_sequential_acquisition_leaves_no_mirror_image(tmp_path):
    lines = [(300, 1), (-700, 0.5)]
    expected, later = (1e6 * make_fid(lines, group_delay_points=delay) for delay in (0, -0.5))
    signal = read_signal(write_bruker_data_set(tmp_path, np.round(expected.real + 1j * later.imag), AQ_mod=2))
    assert signal.samples[0, :400] == approx(expected[:400], abs=1e3)


@pytest.mark.parametrize(
    ("delay_points", "acqus", "procs"),
    [
        (-11, {}, {"ME_mod": 4, "TDoff": -22, "NCOEF": 16}),
        (7, {}, {"TDoff": 14}),
        (20, {"GRPDLY": 20}, {"PKNL": "no", "PHC1": 7200, "PHC0": 0}),
    ],
    ids=["backward prediction", "left shift", "delay in PHC1"],
)
def test_stored_phases_hold_after_the_stored_shift_of_the_fid(tmp_path, delay_points, acqus, procs):
    offsets_hz = np.array([330, 45, -610])
    fid = make_fid([(hz, 1e6) for hz in offsets_hz], point_count=1024, group_delay_points=delay_points)
    directory = write_bruker_data_set(tmp_path, fid.round(), procs={"PH_mod": 1, "SI": 16384} | procs, **acqus)
    spectrum = read_spectrum(directory)
    tops = np.interp(4 + offsets_hz / 500, spectrum.ppm, spectrum.values)
    assert tops == approx([1e6 * SPECTRAL_WIDTH_HZ / (8 * np.pi)] * 3, rel=0.05)


def test_a_row_above_the_limit_is_refused_before_it_is_decoded(tmp_path):
    directory = write_bruker_data_set(tmp_path, TD=2 * files.MAX_ROW_POINT_COUNT + 256)
    with (directory / "fid").open("wb") as file:
        file.truncate(8 * files.MAX_ROW_POINT_COUNT + 1024)
    with pytest.raises(DataError, match="exceed the limit of 8,388,608 points in a row"):
        read_signal(directory)
