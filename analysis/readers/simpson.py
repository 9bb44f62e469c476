"""SIMPSON's text files: `SIMP`, parameters such as `NP` and `SW`, and the complex points between `DATA` and `END`."""

import re
from pathlib import Path

import numpy as np

from analysis.errors import DataError
from analysis.readers.files import MAX_TABLE_BYTES
from analysis.readers.numeric_table import parse_numeric_table
from analysis.readers.options import ReadOptions
from analysis.readers.parameters import Parameters
from analysis.readers.spectra import make_spectrum_signal
from analysis.readers.text import read_text
from analysis.signal import Signal


def read(path: Path, options: ReadOptions) -> Signal:
    """Read the FID or spectrum at `path`."""
    preamble, marker, body = read_text(path, MAX_TABLE_BYTES).partition("DATA")
    header = Parameters(path, dict(re.findall(r"\b(\w{1,20}) ?= ?(\S+)", preamble)).get)
    if header.get_text("FORMAT") == "BINARY":
        raise DataError(f"{path}: this SIMPSON file is binary; save it without -binary")
    values = parse_numeric_table(preamble + marker + body.partition("END")[0], path).values
    row_count, point_count = header.get_count("NI") or 1, int(header.get_positive("NP"))
    if values.shape != (row_count * point_count, 2):
        raise DataError(
            f"{path}: NP and NI declare {row_count * point_count:,} complex points but it holds {len(values):,} "
            f"rows of {values.shape[1]} numbers; it is truncated or corrupt"
        )
    samples = np.ascontiguousarray(values).view(complex).reshape(row_count, point_count)
    spectral_width_hz, mhz = header.get_positive("SW"), options.resolve_mhz(path)
    carrier_hz = header.get_number("REF", 0)
    options.require_direction(path)  # The sign of a shift depends on the simulation's conventions.
    if header.get_text("TYPE") != "SPE":
        return Signal(str(path), samples, "time", spectral_width_hz, mhz, carrier_hz / mhz)
    first_hz = carrier_hz - spectral_width_hz / 2
    last_hz = first_hz + spectral_width_hz * (1 - 1 / point_count)
    return make_spectrum_signal(path, samples, first_hz / mhz, last_hz / mhz, mhz)
