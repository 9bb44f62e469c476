"""Bruker's JCAMP-DX shape files: rows of amplitude in percent and phase in degrees."""

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pulseprograms.errors import ProgramError


def write_shape(points: NDArray[np.complex128]) -> str:
    """Return the file for `points`, whose largest modulus is 1."""
    return _format_shape_file(points.astype(complex).tobytes())


@lru_cache(maxsize=64)  # A run plays the same few shapes in many programs.
def _format_shape_file(point_bytes: bytes) -> str:
    points = np.frombuffer(point_bytes, complex)
    amplitudes = 100 * np.abs(points)
    phases_deg = np.round(np.angle(points, deg=True), 4) % 360
    header = {
        "TITLE": "labctl shape",
        "JCAMP-DX": "5.00 Bruker JCAMP library",
        "DATA TYPE": "Shape Data",
        "ORIGIN": "labctl",
        "OWNER": "<labctl>",
        "DATE": "2000/01/01",  # Fixed, so that equal shapes are equal files.
        "TIME": "00:00:00",
        "MINX": f"{amplitudes.min():.6E}",
        "MAXX": f"{amplitudes.max():.6E}",
        "MINY": f"{phases_deg.min():.6E}",
        "MAXY": f"{phases_deg.max():.6E}",
        "$SHAPE_EXMODE": "Excitation",
        "$SHAPE_TOTROT": f"{90:.6E}",
        "$SHAPE_BWFAC": f"{1:.6E}",
        "$SHAPE_INTEGFAC": f"{amplitudes.mean() / 100:.6E}",
        "$SHAPE_MODE": "0",
        "NPOINTS": len(points),
        "XYPOINTS": "(XY..XY)",
    }
    rows = (f"{a:.6E}, {phase:.6E}" for a, phase in zip(amplitudes.tolist(), phases_deg.tolist(), strict=True))
    return "\n".join([*(f"##{key}= {value}" for key, value in header.items()), *rows, "##END=", ""])


@lru_cache(maxsize=64)
def read_shape(name: str, text: str) -> NDArray[np.complex128]:
    """Return the points in `text`, the shape file `name`, with 100% as a modulus of 1."""
    match = re.search(r"##NPOINTS=\s*(\d+).*?##XYPOINTS=[^\n]*\n(.*?)##END", text, re.DOTALL)
    if not match:
        raise ProgramError(f"shape {name}: NPOINTS, XYPOINTS or END is missing")
    try:
        amplitudes, phases_deg = np.array(match[2].replace(",", " ").split(), float).reshape(int(match[1]), 2).T
    except ValueError:
        raise ProgramError(f"shape {name}: expected {match[1]} rows of amplitude and phase") from None
    if not (amplitudes.size and np.all((amplitudes >= 0) & (amplitudes <= 100) & np.isfinite(phases_deg))):
        raise ProgramError(f"shape {name}: it needs amplitudes between 0 and 100, and finite phases")
    points = amplitudes / 100 * np.exp(1j * np.radians(phases_deg))
    points.flags.writeable = False
    return points
