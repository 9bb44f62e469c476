from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from analysis.errors import DataError
from analysis.readers import MissingDirection, asdf, read_signal
from tests.analysis.readers.synthetic import MHZ, SPECTRAL_WIDTH_HZ, find_tallest_ppm, make_fid


def encode_number(number, positive, negative):
    digits = str(abs(number))
    return (negative if number < 0 else positive)[int(digits[0])] + digits[1:]


def encode_sqz(number):
    return encode_number(number, "@ABCDEFGHI", " abcdefghi")


def encode_dup(items):
    runs = [(item, len(list(run))) for item, run in groupby(items)]
    return "".join(item + (encode_number(count, " STUVWXYZs", "") if count > 1 else "") for item, count in runs)


def encode_table(values, form, width):
    if form == "DIFDUP":  # Each line starts with the last one's end.
        lines = [values[start : start + width + 1] for start in range(0, len(values), width)]
        steps = [[encode_number(b - a, "%JKLMNOPQR", " jklmnopqr") for a, b in pairwise(line)] for line in lines]
        return ["7" + encode_sqz(line[0]) + encode_dup(items) for line, items in zip(lines, steps, strict=True)]
    format_line = {
        "AFFN": lambda line: "".join(f" {value:.8E}" for value in line),
        "PAC": lambda line: "".join(f"{value:+}" for value in line),
        "SQZDUP": lambda line: encode_dup(map(encode_sqz, line)),
    }[form]
    return ["7" + format_line(values[start : start + width]) for start in range(0, len(values), width)]


@pytest.mark.parametrize("form", ["AFFN", "PAC", "SQZDUP", "DIFDUP"])
@given(values=st.lists(st.integers(-2, 2) | st.integers(-(10**8), 10**8), min_size=1), width=st.integers(1, 30))
def test_every_form_decodes_to_what_was_encoded(form, values, width):
    assert asdf.decode_table(encode_table(values, form, width), len(values)).tolist() == values


def write_spectrum_file(path, lines, point_count, labels=""):
    path.write_text(
        f"##TITLE= made\n##DATA TYPE= NMR SPECTRUM\n##.OBSERVE FREQUENCY= 100\n{labels}##XUNITS= HZ\n##FIRSTX= 900\n"
        f"##LASTX= 0\n##NPOINTS= {point_count}\n##XYDATA= (X++(Y..Y))\n" + "\n".join(lines) + "\n##END=\n"
    )
    return path


@pytest.mark.parametrize(
    ("labels", "expected_ppm"),
    [
        ("", 7),
        ("##$OFFSET= 8\n", 6),
        ("##.SHIFT REFERENCE= (INTERNAL, TMS, 1, 8)\n", 6),
        ("##$REFERENCE_POINT= 100\n", 6),
    ],
)
def test_a_spectrum_in_hz_is_referenced(tmp_path, labels, expected_ppm):
    assert find_tallest_ppm(read_signal(write_spectrum_file(tmp_path / "a.dx", ["900@@I@Y"], 10, labels))) == approx(
        expected_ppm
    )


@pytest.mark.parametrize(
    ("lines", "point_count", "message"),
    [
        (["0A" + "s" + "9" * 12], 10, "expands to more than 10 points"),
        (["0As999999999"], 10**10, "more than the limit"),
        (["0AJJJ", "3IJJJ"], 7, "check value"),
        (["0 1 2 3"], 10, "declares 10 points but a table holds 3"),
        (["0 1 2 3 4 5"], 2, "more than the 2 points"),
        (["0ABCD"] * 3, 2, "more than the 2 points"),
        (["0 1 2 ? 4"], 4, "corrupt"),
    ],
)
def test_bad_tables_are_refused(tmp_path, lines, point_count, message):
    with pytest.raises(DataError, match=f"a.dx: .*{message}"):
        read_signal(write_spectrum_file(tmp_path / "a.dx", lines, point_count))


def write_fid_file(path, origin):
    fid = np.round(1000 * make_fid(point_count=128))
    pages = "".join(
        f"##PAGE= N={number}\n##DATA TABLE= (X++({symbol}..{symbol})), XYDATA\n"
        + "\n".join(encode_table(part.astype(int).tolist(), "DIFDUP", 10))
        + "\n"
        for number, symbol, part in [(1, "R", fid.real), (2, "I", fid.imag)]
    )
    path.write_text(
        f"##TITLE= made\n##DATA TYPE= NMR FID\n##ORIGIN= {origin}\n##.OBSERVE FREQUENCY= {MHZ}\n##NTUPLES= NMR FID\n"
        f"##SYMBOL= X, R, I\n##VAR_DIM= 128, 128, 128\n##UNITS= SECONDS, ,\n##FIRST= 0, 0, 0\n"
        f"##LAST= {127 / SPECTRAL_WIDTH_HZ}, 0, 0\n{pages}##END NTUPLES= NMR FID\n##END=\n"
    )
    return path


def test_the_direction_of_a_fid_comes_from_its_vendor_or_the_user(tmp_path):
    assert find_tallest_ppm(read_signal(write_fid_file(tmp_path / "a.dx", "Bruker BioSpin"))) == approx(0.6, abs=0.01)
    assert find_tallest_ppm(read_signal(write_fid_file(tmp_path / "a.dx", "Magritek"))) == approx(-0.6, abs=0.01)
    with pytest.raises(MissingDirection):
        read_signal(write_fid_file(tmp_path / "a.dx", "home-built"))
    assert find_tallest_ppm(read_signal(tmp_path / "a.dx", reverse=True)) == approx(-0.6, abs=0.01)


@pytest.mark.parametrize(("point", "ppm"), [(1, 1.0), (10, 10.0), (4, 4.0)])
def test_a_rising_axis_in_hz_is_referenced(tmp_path, point, ppm):
    path = write_spectrum_file(
        tmp_path / "a.dx", ["0@@I@Y"], 10, f"##.SHIFT REFERENCE= (INTERNAL, TMS, {point}, {ppm})\n"
    )
    path.write_text(path.read_text().replace("FIRSTX= 900", "FIRSTX= 300").replace("LASTX= 0", "LASTX= 1200"))
    assert find_tallest_ppm(read_signal(path)) == approx(3)


def test_every_block_can_be_read_and_the_choice_is_stated(tmp_path):
    blocks = [
        write_spectrum_file(tmp_path / "a.dx", [line], 10, f"##.OBSERVE NUCLEUS= ^{isotope}\n").read_text()
        for line, isotope in [("900@@I@Y", "1H"), ("900@I@Z", "13C")]
    ]
    (tmp_path / "a.dx").write_text(f"##TITLE= both\n##DATA TYPE= LINK\n{''.join(blocks)}##END=\n")
    first, second = read_signal(tmp_path / "a.dx"), read_signal(tmp_path / "a.dx" / "2")
    assert (first.isotope, second.isotope, find_tallest_ppm(second)) == ("1H", "13C", approx(8))
    assert "block 1 of 2" in first.notes[0] and f"{second.source} (13C spectrum)" in first.notes[0]
    with pytest.raises(DataError, match="no block 3"):
        read_signal(tmp_path / "a.dx" / "3")


@pytest.mark.parametrize("separator", ["\n", "; ", " "])
def test_pairs_of_x_and_y_must_be_evenly_spaced(tmp_path, separator):
    def write_pairs(x_values):
        path = write_spectrum_file(tmp_path / "a.dx", [separator.join(f"{x}, {int(x == 700)}" for x in x_values)], 10)
        path.write_text(path.read_text().replace("XYDATA= (X++(Y..Y))", "XYPOINTS= (XY..XY)"))
        return path

    assert find_tallest_ppm(read_signal(write_pairs(range(900, -1, -100)))) == approx(7)
    with pytest.raises(DataError, match="jumps at point 10"):
        read_signal(write_pairs([*range(900, 0, -100), -500]))
