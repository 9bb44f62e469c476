import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from analysis.errors import DataError
from analysis.readers import MissingDirection, MissingFrequency, read_signal
from tests.analysis.readers.synthetic import MHZ, SPECTRAL_WIDTH_HZ, find_tallest_ppm, make_fid

FID = make_fid(point_count=128, width_hz=40)
VALUES = np.fft.fftshift(np.fft.fft(FID))
PPM = 4 + (np.arange(128) - 64) * SPECTRAL_WIDTH_HZ / 128 / MHZ


def write_table(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="")
    return path


@given(
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (" ", "."), (" ", ",")]),
    names=st.sampled_from([(), ("ppm", "real", "imag"), ("Frequency(ppm)", "Re", "Im"), ("x", "y", "z")]),
    title=st.sampled_from(["", "Sample 7, 10 µl\n\n", "# exported\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "latin-1", "utf-16"]),
    falling=st.booleans(),
    imag_sign=st.sampled_from([1, -1]),
)
def test_tables_as_people_save_them(tmp_path_factory, style, names, title, ending, encoding, falling, imag_sign):
    separator, decimal = style
    rows = np.column_stack([PPM, VALUES.real, imag_sign * VALUES.imag])[:: -1 if falling else 1]
    lines = [separator.join(names)] + [separator.join(str(x).replace(".", decimal) for x in row) for row in rows]
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_bytes((title + ending.join(lines)).encode(encoding))
    signal = read_signal(path, mhz=MHZ)
    assert signal.samples[0] == approx(VALUES)
    assert (signal.domain, signal.carrier_ppm, signal.spectral_width_hz) == (
        "frequency",
        approx(4),
        approx(SPECTRAL_WIDTH_HZ),
    )


def test_columns_go_by_their_names(tmp_path):
    rows = (f'{i},"a, b",{v.imag},{ppm * MHZ},{v.real}' for i, (ppm, v) in enumerate(zip(PPM, VALUES, strict=True)))
    (tmp_path / "a.csv").write_text("\n".join([",note,Imaginary,Frequency (Hz),Real", *rows]))
    signal = read_signal(tmp_path / "a.csv", mhz=MHZ)
    assert signal.samples[0] == approx(VALUES)
    assert signal.carrier_ppm == approx(4)


def test_a_real_spectrum_gets_its_dispersion(tmp_path):
    signal = read_signal(write_table(tmp_path / "a.csv", "", PPM, VALUES.real), mhz=MHZ)
    assert np.array_equal(signal.samples[0].real, VALUES.real)
    assert signal.samples[0].imag == approx(VALUES.imag, abs=0.03 * VALUES.real.max())


@pytest.mark.parametrize(("name", "per_second"), [("time_s", 1), ("time", 1), ("Time (ms)", 1e3), ("t/µs", 1e6)])
def test_a_fid_needs_its_frequency_and_direction(tmp_path, name, per_second):
    path = write_table(
        tmp_path / "a.csv", f"{name},re,im", np.arange(128) / SPECTRAL_WIDTH_HZ * per_second, FID.real, FID.imag
    )
    with pytest.raises(MissingFrequency, match="--mhz"):
        read_signal(path)
    with pytest.raises(MissingDirection, match="--reverse"):
        read_signal(path, mhz=MHZ)
    assert find_tallest_ppm(read_signal(path, mhz=MHZ, reverse=False)) == approx(0.6, abs=0.01)
    assert find_tallest_ppm(read_signal(path, mhz=MHZ, reverse=True)) == approx(-0.6, abs=0.01)


@pytest.mark.parametrize(("header", "message"), [("", "looks like a FID"), ("time,re,im", "time column has no unit")])
def test_an_unknown_time_unit_is_not_guessed(tmp_path, header, message):
    with pytest.raises(DataError, match=message):
        read_signal(
            write_table(tmp_path / "a.csv", header, np.arange(128) / 2, FID.real, FID.imag), mhz=MHZ, reverse=False
        )


@pytest.mark.parametrize("line", [1, 30, 65, 128])
@pytest.mark.parametrize("damaged", ["4,nan,1", "4,,1", "4,1", "#REF!,1,1", "n/a,1,1"])
def test_a_corrupt_row_is_named(tmp_path, line, damaged):
    path = write_table(tmp_path / "a.csv", "", PPM, VALUES.real, VALUES.imag)
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[: line - 1], damaged, *lines[line:]]))
    with pytest.raises(DataError, match=f"a.csv: line {line} "):
        read_signal(path, mhz=MHZ)


def test_missing_rows_are_noticed(tmp_path):
    kept = np.r_[:40, 50:128]
    with pytest.raises(DataError, match="jumps at line 41"):
        read_signal(write_table(tmp_path / "a.csv", "", PPM[kept], VALUES.real[kept]), mhz=MHZ)


@given(st.text('0123456789,;.\t "\n\n\n-e#ppm', max_size=200))
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_text(text)
    try:
        assert np.isfinite(read_signal(path, mhz=MHZ).samples).all()
    except DataError as error:
        assert str(error).startswith(str(path))


def test_row_numbers_are_not_an_axis(tmp_path):
    signal = read_signal(write_table(tmp_path / "a.csv", "", np.arange(128), PPM, VALUES.real), mhz=MHZ)
    assert signal.carrier_ppm == approx(4)
    with pytest.raises(DataError, match="cannot tell"):
        read_signal(write_table(tmp_path / "a.csv", "", np.arange(1, 129), VALUES.real), mhz=MHZ)


def test_a_second_spectrum_is_not_the_imaginary_part(tmp_path):
    other = np.roll(VALUES.real, 30) - VALUES.real / 2
    with pytest.raises(DataError, match="another spectrum"):
        read_signal(write_table(tmp_path / "a.csv", "ppm,one,two", PPM, VALUES.real, other), mhz=MHZ)


def test_grouped_thousands_are_not_decimals(tmp_path):
    rows = (f"{ppm:.4f}\t{100 * value:,.0f}" for ppm, value in zip(PPM, VALUES.real, strict=True))
    (tmp_path / "a.tsv").write_text("\n".join(rows))
    with pytest.raises(DataError, match="both points and commas"):
        read_signal(tmp_path / "a.tsv", mhz=MHZ)


@pytest.mark.parametrize("axis", ["Frequency", "freq (kHz)"])
def test_a_frequency_in_an_unknown_unit_is_not_taken_for_ppm(tmp_path, axis):
    with pytest.raises(DataError, match="in ppm or Hz"):
        read_signal(write_table(tmp_path / "a.csv", f"{axis},real", PPM, VALUES.real), mhz=MHZ)


def test_a_repeated_axis_column_is_dropped(tmp_path):
    time_us = np.arange(128) * 500
    path = write_table(tmp_path / "a.csv", "Time (us),real,Time (us),imag", time_us, FID.real, time_us, FID.imag)
    assert read_signal(path, mhz=MHZ, reverse=False).samples[0] == approx(FID)


def test_a_line_of_units_belongs_to_the_names_above_it(tmp_path):
    path = write_table(tmp_path / "a.csv", "time,imag,real\nms,a.u.,a.u.", np.arange(128) / 2, FID.imag, FID.real)
    signal = read_signal(path, mhz=MHZ, reverse=False)
    assert (signal.samples[0], signal.spectral_width_hz) == (approx(FID), approx(SPECTRAL_WIDTH_HZ))


@pytest.mark.parametrize("title", ["sample 7", "ethanol, 1H, 500 MHz, 16 scans", ""])
def test_topspins_ascii_spectrum_states_its_frequency(tmp_path, title):
    columns = np.arange(1, 129), VALUES.real[::-1], PPM[::-1] * MHZ, PPM[::-1].round(4)
    signal = read_signal(write_table(tmp_path / "ascii-spec.txt", title, *columns))
    assert (signal.mhz, find_tallest_ppm(signal)) == (approx(MHZ, rel=1e-4), approx(4.6, abs=0.02))
