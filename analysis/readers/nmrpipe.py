"""NMRPipe files of one or two dimensions, as FIDs or spectra."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.errors import DataError
from analysis.pipe_data import AUTO_PHASED_FLAG, SIMULATED_FLAG
from analysis.readers.files import read_binary, require_bytes, require_point_count
from analysis.readers.options import ReadOptions
from analysis.readers.parameters import Parameters, parse_isotope
from analysis.readers.spectra import make_spectrum_signal
from analysis.signal import Signal

_HEADER_BYTES = 2048


def read(path: Path, options: ReadOptions) -> Signal:
    """Read the file at `path`."""
    raw = read_binary(path)
    require_bytes(path, _HEADER_BYTES, len(raw))
    from nmrglue.fileio import pipe

    header_words, words = pipe.get_fdata_data(raw[: len(raw) // 4 * 4])
    # Through nmrglue's table of offsets: its reader fails on a title that is not UTF-8, and only warns of truncation.
    header = Parameters(path, lambda name: str(float(header_words[int(pipe.fdata_dic[name])])))
    if header.get_number("FDDIMCOUNT") not in (1, 2) or header.get_number("FDDIMORDER1") not in (1, 2):
        raise DataError(f"{path}: labctl reads NMRPipe files of one or two dimensions, and this is neither")
    axis = f"FDF{header.get_number('FDDIMORDER1'):.0f}"
    point_count, part_count = header.get_count("FDSIZE") or 1, 1 if header.get_number(f"{axis}QUADFLAG") == 1 else 2
    row_count = (header.get_count("FDSPECNUM") or 1) if header.get_number("FDDIMCOUNT") == 2 else 1
    require_bytes(path, _HEADER_BYTES + 4 * row_count * part_count * point_count, len(raw))
    require_point_count(path, row_count, point_count)
    stored = words[: row_count * part_count * point_count].reshape(row_count, part_count * point_count)
    values = pipe.unappend_data(stored).astype(np.complex128) if part_count == 2 else stored

    spectral_width_hz, mhz = (
        header.get_positive(f"{axis}SW"),
        options.resolve_mhz(path, header.get_number(f"{axis}OBS")),
    )
    if header.get_number(f"{axis}FTFLAG"):
        right_hz = header.get_number(f"{axis}ORIG")
        signal = make_spectrum_signal(
            path, values, (right_hz + spectral_width_hz * (1 - 1 / point_count)) / mhz, right_hz / mhz, mhz
        )
    elif part_count == 2:
        group_delay_points = max(header.get_number("FDDMXVAL"), 0) if header.get_number("FDDMXFLAG") != -1 else 0.0
        signal = Signal(
            str(path), values, "time", spectral_width_hz, mhz, header.get_number(f"{axis}CAR"), group_delay_points
        )
    else:
        raise DataError(f"{path}: this FID has no imaginary part")
    label_offset = 4 * int(pipe.fdata_dic[f"{axis}LABEL"])
    return replace(
        signal,
        isotope=parse_isotope(raw[label_offset : label_offset + 8].decode("latin-1")),
        simulated=SIMULATED_FLAG.encode() in raw[:_HEADER_BYTES],
        auto_phased=AUTO_PHASED_FLAG.encode() in raw[:_HEADER_BYTES],
    )
