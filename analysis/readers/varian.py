"""Varian and Agilent directories: `fid` beside `procpar`."""

import io
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analysis.errors import DataError
from analysis.readers.files import (
    describe_missing_rows,
    drop_unacquired_rows,
    read_binary,
    require_bytes,
    require_point_count,
    resolve_name,
)
from analysis.readers.options import ReadOptions
from analysis.readers.parameters import Parameters, parse_isotope
from analysis.readers.text import read_text
from analysis.signal import Processing, Signal

_FILE_HEADER_BYTES = 32
_BLOCK_HEADER_BYTES = 28
_MAX_BLOCK_COUNT = 2**17  # nmrglue makes a dict of each block's header.
_DELAY, _PULSE = "3", "6"  # Subtypes of a parameter, in seconds and microseconds.
# A name and ten attributes, of which the ninth says whether it is switched on; then a count and the values.
_PARAMETER = re.compile(r"^(\w+) (\d+)(?: \S+){7} (\d) \d+\s*\n\s*\d+ (.*)", re.MULTILINE)


def read(directory: Path, options: ReadOptions) -> Signal:
    """Read the FID or array of FIDs in `directory`."""
    # nmrglue's parser stops at a blank line or at a µ in Latin-1.
    procpar_path = resolve_name(directory, "procpar")
    records = {
        name: (subtype, values.split())
        for name, subtype, active, values in _PARAMETER.findall(read_text(procpar_path).replace("\r", "\n"))
        if active == "1" and values.strip()
    }
    procpar = Parameters(procpar_path, lambda name: records[name][1][0] if name in records else None)
    spectral_width_hz = procpar.get_positive("sw")
    mhz = options.resolve_mhz(procpar.path, procpar.get_optional("reffrq") or procpar.get_optional("sfrq"))
    samples, scan_count = _read_fid(resolve_name(directory, "fid"))
    # The line at rfl Hz from the right edge has the shift rfp.
    carrier_hz = spectral_width_hz / 2 - procpar.get_number("rfl", spectral_width_hz / 2) + procpar.get_number("rfp", 0)
    return Signal(
        source=str(directory),
        samples=np.conjugate(samples, out=samples),
        domain="time",
        spectral_width_hz=spectral_width_hz,
        mhz=mhz,
        carrier_ppm=carrier_hz / mhz,
        isotope=parse_isotope(procpar.get_text("tn")),
        scan_count=scan_count or procpar.get_count("ct"),
        gain=procpar.get_optional("gain"),
        series_s=_get_series_s(procpar, records, len(samples)),
        processing=_parse_processing(procpar),
        notes=describe_missing_rows(len(samples), procpar.get_count("arraydim") or 1),
    )


def _read_fid(path: Path) -> tuple[NDArray[np.complex128], int]:
    """Return the rows, scaled to one number of scans, and that number."""
    from nmrglue.fileio import varian

    raw = read_binary(path)
    require_bytes(path, _FILE_HEADER_BYTES, len(raw))
    file = io.BytesIO(raw)
    header = varian.fileheader2dic(varian.get_fileheader(file))
    block_count, word_count = header["nblocks"], header["ntraces"] * header["np"]
    header_count, dtype = header["nbheaders"] & 0xF, varian.find_dtype(header)
    if min(block_count, header["ntraces"], word_count, header_count) < 1 or header["np"] % 2:
        raise DataError(f"{path}: this is not a Varian FID, or its header is corrupt")
    block_bytes = header_count * _BLOCK_HEADER_BYTES + word_count * dtype.itemsize
    require_bytes(path, _FILE_HEADER_BYTES + block_count * block_bytes, len(raw))
    require_point_count(path, block_count * header["ntraces"], header["np"] // 2)
    if block_count > _MAX_BLOCK_COUNT:
        raise DataError(f"{path}: {block_count:,} blocks exceed the limit of {_MAX_BLOCK_COUNT:,}")

    block_headers, words = varian.get_nblocks(file, block_count, word_count, header_count, dtype, read_blockhead=True)
    words = drop_unacquired_rows(words)
    exponents, scan_counts = np.array([(h["scale"], h["ctcount"]) for h in block_headers[: len(words)]]).clip(0).T
    factors = 2.0 ** exponents.clip(max=64) * np.where(scan_counts, scan_counts.max() / scan_counts.clip(1), 1)
    samples = np.empty((len(words), word_count // 2), complex)
    for row, block, factor in zip(samples, words, factors, strict=True):  # All at once, it needs several copies.
        row[:] = varian.uninterleave_data(block) * factor
    return samples.reshape(-1, header["np"] // 2), int(scan_counts.max())


def _get_series_s(
    procpar: Parameters, records: dict[str, tuple[str, list[str]]], row_count: int
) -> tuple[float, ...] | None:
    name = procpar.get_text("array")
    subtype, values = records.get(name, ("", []))
    if subtype not in (_DELAY, _PULSE) or len(values) < row_count:
        return None
    return tuple(procpar.parse_number(name, value) * (1e-6 if subtype == _PULSE else 1) for value in values[:row_count])


def _parse_processing(procpar: Parameters) -> Processing:
    right_deg, slope_deg = procpar.get_number("rp", 0), procpar.get_number("lp", 0)
    return Processing(
        broadening_hz=procpar.get_number("lb", 0),
        point_count=(procpar.get_count("fn") or 0) // 2 or None,
        phase0_deg=-(right_deg + slope_deg),
        phase1_deg=slope_deg,
        phased=bool(right_deg or slope_deg) and not procpar.get_optional("lsfid") and not procpar.get_optional("phfid"),
    )
