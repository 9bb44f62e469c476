"""The text that TopSpin's `totxt` writes: the limits in comments, then the spectrum from left to right."""

import re
from pathlib import Path

import numpy as np

from analysis.errors import DataError
from analysis.readers.files import MAX_TABLE_BYTES
from analysis.readers.options import ReadOptions
from analysis.readers.spectra import make_spectrum_signal
from analysis.readers.text import list_data_lines, read_text
from analysis.signal import Signal

_SHIFT = r"(-?\d{1,9}(?:\.\d+)?(?:E-\d+)?) ppm"


def read(path: Path, options: ReadOptions) -> Signal:
    """Read the 1D spectrum at `path`."""
    text = read_text(path, MAX_TABLE_BYTES)
    limits = re.search(rf"# LEFT = {_SHIFT}\. RIGHT = {_SHIFT}", text)
    size = re.search(r"# SIZE = (\d{1,9})", text)
    if not (limits and size):
        raise DataError(f"{path}: it lacks LEFT, RIGHT or SIZE; of TopSpin's text exports, only 1D spectra are read")
    try:
        # With the imaginary part, a row is like 1.5E7-2.5E6i.
        values = np.array([line.strip().replace("i", "j") for line in list_data_lines(text).values()], complex)
    except ValueError:
        raise DataError(f"{path}: below its comments, each line should hold one number") from None
    if len(values) != int(size[1]):
        raise DataError(f"{path}: SIZE is {size[1]} but it holds {len(values)} points; it is truncated or corrupt")
    return make_spectrum_signal(
        path, values, float(limits[1]), float(limits[2]), options.resolve_mhz(path, axis_in_ppm=True)
    )
