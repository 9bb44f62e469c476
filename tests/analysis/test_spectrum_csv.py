import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.processing import read_spectrum
from analysis.readers import read_signal
from analysis.spectrum_csv import format_rows
from tests.analysis.readers.synthetic import MHZ, write_bruker_data_set


def resave_as_spreadsheet(path):
    header, *rows = csv.reader(path.read_text().splitlines())
    lines = [";".join(header)] + [";".join(f"{float(cell):.6G}".replace(".", ",") for cell in row) for row in rows]
    path.write_text("\r\n".join(lines), encoding="utf-8-sig", newline="")


def resave_with_pandas(path):
    pytest.importorskip("pandas").read_csv(path).to_csv(path)


@pytest.mark.parametrize("resave", [resave_as_spreadsheet, resave_with_pandas])
@pytest.mark.parametrize("phase0_deg", [None, 0])
def test_the_mark_of_automatic_phasing_survives_saving_again(tmp_path, resave, phase0_deg):
    read_spectrum(write_bruker_data_set(tmp_path / "1"), phase0_deg=phase0_deg).save(tmp_path / "a.csv")
    resave(tmp_path / "a.csv")
    assert read_signal(tmp_path / "a.csv", mhz=MHZ).auto_phased == (phase0_deg is None)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("exponent", "eE")
def test_capital_exponents_mark_an_automatically_phased_table_of_the_first_release(tmp_path, exponent, newline):
    spectrum = read_spectrum(write_bruker_data_set(tmp_path / "1"))
    columns = np.column_stack([spectrum.ppm, spectrum.values.real, spectrum.values.imag])
    np.savetxt(tmp_path / "a.csv", columns, f"%.9{exponent}", ",", newline, "ppm,real,imag", comments="")
    assert read_signal(tmp_path / "a.csv", mhz=MHZ).auto_phased == (exponent == "E")


@given(
    st.lists(
        st.floats(-1e280, 1e280).filter(lambda x: abs(x) > 1e-280) | st.sampled_from([0.0, 1e5, 9.9999999996]),
        min_size=1,
    )
)
def test_numbers_are_formatted_with_ten_digits(numbers):
    text = b"".join(format_rows(np.array(numbers), np.array(numbers) * (1 - 1j), b"")).decode()
    cells = [line.split(",") for line in text.splitlines()]
    assert np.array(cells, float) == pytest.approx(np.outer(numbers, [1, 1, -1]), rel=6e-10, abs=0)
    assert all(cell == f"{float(cell):.9e}" for row in cells for cell in row)
