"""Magritek's Spinsolve and Prospa directories: `data.1d` or `data.2d` beside `acqu.par`."""

import math
import re
import struct
from dataclasses import replace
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
from analysis.readers.spectra import make_spectrum_signal
from analysis.readers.text import read_text
from analysis.signal import Signal

# For each type of file: its samples, and whether an axis comes before them.
_TYPES = {500: ("<f4", False), 501: ("<c8", False), 502: ("<f8", False), 503: ("<f4", True), 504: ("<c8", True)}


def read(path: Path, options: ReadOptions) -> Signal:
    """Read the directory at `path`, or one of its data files."""
    acqu = _read_parameters(resolve_name(path if path.is_dir() else path.parent, "acqu.par"))
    file = _find_data_file(path, acqu) if path.is_dir() else path
    axis, values = _read_array(file)
    isotope = parse_isotope(acqu.get_text("nucleus") or acqu.get_text("rxChannel"))
    mhz = options.resolve_mhz(acqu.path, acqu.get_optional("b1Freq") or acqu.get_optional(f"b1Freq{isotope}"))
    if not file.name.lower().startswith("spectrum"):
        signal = _make_fid(file, values, acqu, mhz)
    elif axis is None:
        raise DataError(f"{file}: this spectrum has no axis; read the FID beside it")
    else:
        signal = make_spectrum_signal(file, values, float(axis[0]), float(axis[-1]), mhz)

    series_s = _compute_series_s(acqu, len(values))
    # Without a series, as many rows as scans are the single scans of a phase cycle.
    scan_count = 1 if series_s is None and len(values) == acqu.get_count("nrScans") else acqu.get_count("nrScans")
    scan_factor = scan_count if scan_count and acqu.get_text("accumulate") != "yes" else 1
    return replace(
        signal,
        source=str(path),
        samples=signal.samples * scan_factor,
        isotope=isotope,
        scan_count=scan_count,
        gain=acqu.get_optional("rxGain"),
        series_s=series_s,
        notes=describe_missing_rows(len(values), acqu.get_count("nrSteps") or 1)
        if file.suffix.lower() == ".2d"
        else (),
    )


def _read_parameters(path: Path) -> Parameters:
    pairs = (line.partition("=") for line in read_text(path).splitlines())
    # Prospa marks a double with a trailing d.
    values = {name.strip().lower(): re.sub(r"(?<=\d)d$", "", value.strip()) for name, _, value in pairs}
    return Parameters(path, lambda name: values.get(name.lower()))


def _find_data_file(directory: Path, acqu: Parameters) -> Path:
    names = ["data.2d"] if acqu.get_count("nrSteps") else []
    names += ["data.1d", "fid.1d", "data.2d", "spectrum_processed.1d", "spectrum.1d"]
    for name in names:
        if (path := resolve_name(directory, name)).is_file():
            return path
    raise DataError(f"{directory}: there is no data.1d or data.2d here; name the file to read")


def _read_array(path: Path) -> tuple[NDArray | None, NDArray]:
    """Return the file's axis, if it has one, and its rows."""
    raw = read_binary(path)
    if not raw.startswith(b"SORPATAD") or len(raw) < 32:
        raise DataError(f"{path}: this is not a Spinsolve or Prospa data file")
    dimension_count = 3 if raw[8:12] == b"0.1V" else 4
    data_type, point_count, *outer_counts = struct.unpack_from(f"<{1 + dimension_count}I", raw, 12)
    row_count, offset = math.prod(outer_counts), 16 + 4 * dimension_count
    if data_type not in _TYPES or not row_count * point_count:
        raise DataError(f"{path}: the header is corrupt (type {data_type}, {row_count} rows of {point_count} points)")
    dtype, has_axis = _TYPES[data_type]
    samples_offset = offset + 4 * point_count * has_axis
    size = samples_offset + row_count * point_count * np.dtype(dtype).itemsize
    require_bytes(path, size, len(raw))
    require_point_count(path, row_count, point_count)
    if (data_type, row_count, offset, size, path.suffix) == (504, 1, 32, len(raw), ".1d"):
        from nmrglue.fileio import spinsolve  # It assumes this layout, which is Spinsolve's, for every file.

        header, samples = spinsolve.read(str(path.parent.absolute()), path.name, acqupar="", procpar="")
        return header["spectrum"]["xaxis"], samples[None]
    values = np.frombuffer(raw, dtype, row_count * point_count, samples_offset).reshape(row_count, point_count)
    return np.frombuffer(raw, "<f4", point_count, offset) if has_axis else None, drop_unacquired_rows(values)


def _make_fid(path: Path, values: NDArray, acqu: Parameters, mhz: float) -> Signal:
    if not np.iscomplexobj(values):
        raise DataError(f"{path}: this holds real numbers only, so it is not a FID")
    spectral_width_hz = _get_spectral_width_hz(acqu)
    carrier_hz = acqu.get_number("lowestFrequency", -spectral_width_hz / 2) + spectral_width_hz / 2
    return Signal(str(path), np.conjugate(values, dtype=complex), "time", spectral_width_hz, mhz, carrier_hz / mhz)


def _get_spectral_width_hz(acqu: Parameters) -> float:
    """The dwell time is exact, but in µs or ms by version; the bandwidth is in kHz, but may be rounded."""
    if acqu.get_optional("bandwidth") is None:
        return 1e6 / acqu.get_positive("dwellTime")
    bandwidth_hz, dwell_us = acqu.get_positive("bandwidth") * 1e3, acqu.get_number("dwellTime", 0)
    return 1e6 / dwell_us if math.isclose(bandwidth_hz * dwell_us, 1e6, rel_tol=0.02) else bandwidth_hz


def _compute_series_s(acqu: Parameters, row_count: int) -> tuple[float, ...] | None:
    spacing = acqu.get_text("delaySpacing") or {"yes": "log", "no": "lin"}.get(acqu.get_text("logspace"))
    step_count = acqu.get_count("nrSteps") or 0
    if not 1 < row_count <= step_count:
        return None
    if (echo_count := acqu.get_count("echoesPerStep")) and (echo_us := acqu.get_optional("tEcho")):  # A T2 series.
        return tuple((np.arange(1, row_count + 1) * echo_count * echo_us / 1e6).tolist())
    if spacing not in ("lin", "log") or not acqu.get_text("maxDelay"):
        return None
    fractions = np.arange(row_count) / (step_count - 1)
    last_ms = acqu.get_positive("maxDelay")
    if spacing == "log":
        delays_ms = acqu.get_positive("minDelay") ** (1 - fractions) * last_ms**fractions
    else:
        delays_ms = acqu.get_number("minDelay") * (1 - fractions) + last_ms * fractions
    return tuple((delays_ms / 1e3).tolist())
