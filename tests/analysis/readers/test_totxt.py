import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from analysis.errors import DataError
from analysis.readers import MissingFrequency, read_signal
from tests.analysis.readers.synthetic import find_tallest_ppm

PPM = np.linspace(9, 7.5, 3000)
LINES = sum(height * 1e6 / (1 + 1j * ((PPM - 8.3) * 400 - hz)) for hz, height in ((97.5, 1), (-97.5, -0.5)))
HEADER = """# File created = Monday, January 4, 2027 9:00:00 AM CET
# Spectral Region:
# LEFT = 9.0 ppm. RIGHT = 7.5 ppm.
#
# SIZE = 3000 ( = number of points)
"""
REAL = HEADER + "".join(f"{value:.7E}\n" for value in LINES.real)
COMPLEX = HEADER + "".join(f"{value.real:.7E}{value.imag:+.7E}i\n" for value in LINES)


@pytest.mark.parametrize("text", [REAL, COMPLEX, REAL.replace("\n", "\r\n\r\n")], ids=["real", "complex", "crlf"])
def test_an_export_gives_its_points_and_axis(tmp_path, text):
    (tmp_path / "export.txt").write_bytes(text.encode())
    signal = read_signal(tmp_path / "export.txt", mhz=400)
    assert signal.samples[0].real == approx(LINES.real[::-1], rel=1e-6)
    assert find_tallest_ppm(signal) == approx(8.3 + 97.5 / 400, abs=1e-3)
    with pytest.raises(MissingFrequency):
        read_signal(tmp_path / "export.txt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [(REAL[:9000], "truncated"), (REAL.replace("# LEFT", "# F2LEFT"), "only 1D"), (REAL + "end", "one number")],
    ids=["short", "2D", "text"],
)
def test_a_corrupt_export_is_refused(tmp_path, text, cause):
    (tmp_path / "export.txt").write_text(text)
    with pytest.raises(DataError, match=f"export.txt: .*{cause}"):
        read_signal(tmp_path / "export.txt", mhz=400)


@given(index=st.integers(16, 300), patch=st.text("0123456789.-+Einaf# \n", max_size=12))
def test_any_edit_is_read_or_refused_by_name(tmp_path_factory, index, patch):
    path = tmp_path_factory.mktemp("edit") / "export.txt"
    path.write_text(REAL[:index] + patch + REAL[index + 1 :])
    try:
        assert np.isfinite(read_signal(path, mhz=400).samples).all()
    except DataError as error:
        assert str(error).startswith(str(path))
