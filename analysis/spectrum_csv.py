"""The CSV file in which labctl saves a spectrum, and how such a file is recognized."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# The header alone would also match measured data. Few other programs write ten digits with an exponent.
SIGNATURE = (
    r"ppm,real,imag(?:,simulated)?(?:,auto_phased)?(?:,row,path)?\s+(?:-?\d\.\d{9}(?P<exponent>[eE])[-+]\d+[,\s]){3}"
)
_CHUNK_ROW_COUNT = 2**14


def write_spectrum_csv(path: Path, ppm: NDArray, values: NDArray, *, simulated: bool, auto_phased: bool) -> None:
    """Write the columns ppm, real and imag to `path`, and a column of ones for each flag that is set.

    Unlike a comment or a number format, a column survives being loaded and saved by another program.
    """
    flags = ["simulated"] * simulated + ["auto_phased"] * auto_phased
    with path.open("wb") as file:
        file.write(",".join(["ppm", "real", "imag", *flags]).encode() + b"\n")
        file.writelines(format_rows(ppm, values, b",1" * len(flags)))


def format_rows(ppm: NDArray, values: NDArray, ending: bytes) -> Iterator[bytes]:
    """Yield chunks of lines, each of a shift, the real and imaginary part of its value, and `ending`.

    The digits are computed for whole arrays, which is several times as fast as `numpy.savetxt` with "%.9e".

    >>> next(format_rows(np.array([7.26]), np.array([-1e-3 + 0j]), b",1"))
    b'7.260000000e+00,-1.000000000e-03,0.000000000e+00,1\\n'
    """
    for start in range(0, len(ppm), _CHUNK_ROW_COUNT):
        rows = slice(start, start + _CHUNK_ROW_COUNT)
        cells = _format_numbers(np.column_stack([ppm[rows], values[rows].real, values[rows].imag]))
        cells[:, -1, -1] = ord("\n")
        yield cells.tobytes().replace(b"\0", b"").replace(b"\n", ending + b"\n")


def has_capital_exponents(text: str) -> bool:
    """Return whether `text` is a table that labctl 0.1.0 marked as automatically phased, by writing E for e."""
    match = re.match(SIGNATURE, text)
    return bool(match and match["exponent"] == "E")


def _format_numbers(numbers: NDArray) -> NDArray[np.uint8]:
    """Return the characters of each finite number as "%.9e" and a comma, along a new axis, padded with NUL."""
    magnitudes = np.where(np.abs(numbers) < 1e-290, 0, np.abs(numbers))
    exponents = np.floor(np.log10(np.where(magnitudes, magnitudes, 1)) + 2.1715e-11).astype(
        np.int64
    )  # 9.9999999995 rounds up.
    mantissas = np.round(magnitudes * 10.0 ** (9 - exponents)).clip(max=10**10 - 1).astype(np.int64)
    cells = np.tile(np.frombuffer(b"-0.000000000e+000,", np.uint8), (*numbers.shape, 1))
    for positions, remainder in (([1, *range(3, 12)], mantissas), ([14, 15, 16], np.abs(exponents))):
        for position in reversed(positions):
            quotient = remainder // 10
            cells[..., position] = remainder - 10 * quotient + ord("0")
            remainder = quotient
    cells[..., 0] *= numbers < 0
    cells[..., 13] = np.where(exponents < 0, ord("-"), ord("+"))
    cells[..., 14] *= np.abs(exponents) >= 100
    return cells
