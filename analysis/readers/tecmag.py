"""Tecmag TNMR files, `.tnt`. nmrglue decodes them after the sizes are checked, since it trusts the header."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.errors import DataError
from analysis.readers.files import (
    describe_missing_rows,
    drop_unacquired_rows,
    read_binary,
    require_bytes,
    require_point_count,
)
from analysis.readers.options import ReadOptions
from analysis.readers.parameters import parse_isotope, parse_seconds
from analysis.readers.spectra import make_spectrum_signal
from analysis.signal import Signal

_TAG_BYTES = 12  # Before each section.
_HEADER_OFFSET = 8 + _TAG_BYTES
_SAMPLES_OFFSET = _HEADER_OFFSET + 1024 + _TAG_BYTES
_MAX_SEQUENCE_BYTES = 2**20  # nmrglue looks for tables byte by byte.


def read(path: Path, options: ReadOptions) -> Signal:
    """Read the FID, spectrum or series at `path`."""
    raw = read_binary(path)
    require_bytes(path, _SAMPLES_OFFSET, len(raw))
    from nmrglue.fileio import tecmag

    header = np.frombuffer(raw, tecmag.TNTTMAG, 1, _HEADER_OFFSET)[0]
    point_count, *outer_counts = header["actual_npts"].tolist()
    row_count, dwell_s = math.prod(outer_counts), float(header["dwell"][0])
    if min(point_count, *outer_counts) < 1 or not dwell_s > 0:
        raise DataError(
            f"{path}: the header is corrupt ({row_count} rows of {point_count} points, {dwell_s:g} s apart)"
        )
    state_offset = _SAMPLES_OFFSET + 8 * row_count * point_count + _TAG_BYTES
    require_bytes(path, state_offset + tecmag.TNTTMG2.itemsize, len(raw))
    require_point_count(path, row_count, point_count)
    try:
        state, stored = tecmag.read(str(path))
    except AssertionError, KeyError, ValueError:
        raise DataError(f"{path}: the sections do not match the sizes in the header; the file is corrupt") from None
    values = drop_unacquired_rows(np.array(stored.T.reshape(row_count, point_count), complex, order="C"))
    scan_count = int(header["actual_scans"])
    if len(values) > 1 and scan_count < header["scans"]:  # Stopped in the middle of the last row.
        values, scan_count = values[:-1] if scan_count and len(values) == row_count else values, int(header["scans"])

    channel = min(max(int(header["obs_channel"]) - 1, 0), 3)
    mhz = options.resolve_mhz(path, float(header["ob_freq"][channel] or header["ob_freq"][0]))
    carrier_ppm = -float(header["ref_freq"]) / mhz
    if state["fft_flag"][0]:
        width_ppm = 1 / dwell_s / mhz
        left_ppm = carrier_ppm + width_ppm / 2
        signal = make_spectrum_signal(path, values, left_ppm, left_ppm - width_ppm * (1 - 1 / point_count), mhz)
    else:
        signal = Signal(str(path), np.conjugate(values, out=values), "time", 1 / dwell_s, mhz, carrier_ppm)
    return replace(
        signal,
        isotope=parse_isotope(header["nuclei"][0].partition(b"\0")[0].decode("latin-1")),
        scan_count=scan_count if scan_count > 0 else None,
        gain=float(header["receiver_gain"]),
        series_s=_read_series_s(path, raw, len(values)),
        notes=describe_missing_rows(len(values), math.prod(header["npts"][1:].tolist())),
    )


def _read_series_s(path: Path, raw: bytes, row_count: int) -> tuple[float, ...] | None:
    """Return the one table of times that the sequence uses. Files keep every table that was ever defined."""
    from nmrglue.fileio import tecmag

    sequence = raw[raw.find(b"PSEQ") :]
    if row_count == 1 or len(sequence) > _MAX_SEQUENCE_BYTES:
        return None
    tables_s = {
        tuple(parse_seconds(entry, path) for entry in entries[:row_count])
        for name, entries in tecmag.guess_tables(str(path), convert_si=False).items()
        if sequence.count(len(name).to_bytes(4, "little") + name.encode()) > 1
        and len(entries) >= row_count
        and all(re.fullmatch(r"[\d.]+[smun]", entry) for entry in entries)
    }
    return tables_s.pop() if len(tables_s) == 1 else None
