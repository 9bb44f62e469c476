"""JEOL Delta files, `.jdf`.

nmrglue's reader is not used: it concatenates the numbers that give the filter's delay, cannot read the small 2D layout
of a series, and unpacks each sample into a Python object.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from analysis.errors import DataError
from analysis.readers.files import (
    describe_missing_rows,
    drop_unacquired_rows,
    read_binary,
    require_bytes,
    require_point_count,
)
from analysis.readers.options import ReadOptions
from analysis.readers.parameters import Parameters, parse_isotope
from analysis.readers.spectra import make_spectrum_signal
from analysis.signal import Signal

# Each field's type and offset. Arrays have an entry for each of eight axes.
_HEADER = np.dtype(  # type: ignore[call-overload]
    {
        "little_endian": ("u1", 8),
        "layout": ("u1", 14),
        "axis_type": ("8u1", 24),
        "unit": ("(8,2)i1", 32),
        "point_counts": ("8>u4", 176),
        "first": ("8>u4", 208),
        "last": ("8>u4", 240),
        "axis_start": ("8>f8", 272),
        "axis_stop": ("8>f8", 336),
        "mhz": ("8>f8", 1064),
        "parameters_offset": (">u4", 1212),
        "list_offset": ("8>u4", 1220),
        "list_bytes": ("8>u4", 1252),
        "samples_offset": (">u4", 1284),
    }
)
_PARAMETER = np.dtype(
    [("class", "V4"), ("exponent", "i2"), ("unit", "(5,2)i1"), ("value", "V16"), ("type", "i4"), ("name", "S28")]
)
_MAX_PARAMETER_COUNT = 10_000
_MAX_POINT_COUNT = 2**25  # Reordering the tiles needs several copies.
_TILE_EDGES = {1: 1, 2: 32, 12: 4}  # By layout: 1D, 2D and small 2D.
_COMPLEX = (3, 4)
_HERTZ, _PPM, _SECOND = 13, 26, 28


def read(path: Path, options: ReadOptions) -> Signal:
    """Read the FID, spectrum or series at `path`."""
    raw = read_binary(path)
    require_bytes(path, _HEADER.itemsize, len(raw))
    header = np.frombuffer(raw, _HEADER, 1)[0]
    parameters = _read_parameters(path, raw, header)
    values = _read_rows(path, raw, header)
    mhz = options.resolve_mhz(path, float(header["mhz"][0]))
    unit = header["unit"][0][1]
    if unit in (_PPM, _HERTZ):
        to_ppm = _get_unit_factor(header["unit"][0]) / (mhz if unit == _HERTZ else 1)
        ends = float(header["axis_start"][0] * to_ppm), float(header["axis_stop"][0] * to_ppm)
        signal = make_spectrum_signal(path, values, *ends, mhz)
    elif np.iscomplexobj(values):
        spectral_width_hz, carrier_ppm = parameters.get_positive("x_sweep"), parameters.get_number("x_offset", 0)
        signal = Signal(
            str(path), values, "time", spectral_width_hz, mhz, carrier_ppm, _compute_group_delay(parameters)
        )
    else:
        raise DataError(f"{path}: this FID has no imaginary part")
    scan_count = parameters.get_count("total_scans") or parameters.get_count("scans")
    return replace(
        signal,
        samples=signal.samples * (scan_count or 1),  # Delta stores the mean.
        isotope=parse_isotope(parameters.get_text("x_domain")),
        scan_count=scan_count,
        gain=parameters.get_optional("recvr_gain"),
        series_s=_read_series_s(path, raw, header, len(values)),
        notes=describe_missing_rows(len(values), int(header["last"][1]) - int(header["first"][1]) + 1),
    )


def _get_byte_order(header: np.void) -> Literal["<", ">"]:
    return "<" if header["little_endian"] else ">"


def _get_unit_factor(unit: NDArray) -> float:
    """Return the factor of a unit's prefix: 1 is milli, and -1 kilo."""
    return 1e-3 ** int(unit[0] >> 4)


def _read_parameters(path: Path, raw: bytes, header: np.void) -> Parameters:
    order, start = _get_byte_order(header), int(header["parameters_offset"]) + 16
    require_bytes(path, start, len(raw))
    count = min(int(np.frombuffer(raw, order + "u4", 1, start - 8)[0]) + 1, _MAX_PARAMETER_COUNT)
    count = min(count, (len(raw) - start) // _PARAMETER.itemsize)
    records = np.frombuffer(raw, _PARAMETER.newbyteorder(order), count, start)
    by_name = {record["name"].decode("latin-1").strip().lower(): record for record in records}

    def find_value(name: str) -> str | None:
        if (record := by_name.get(name)) is None:
            return None
        value = record["value"].tobytes()
        if number_type := {1: "i4", 2: "f8"}.get(record["type"]):
            number = float(np.frombuffer(value, order + number_type, 1)[0])
            number *= float(f"1e{record['exponent']}") * _get_unit_factor(record["unit"][0])
            in_hz = name == "x_offset" and record["unit"][0][1] == _HERTZ  # It is usually set in ppm.
            return str(number / header["mhz"][0] if in_hz else number)
        return value.decode("latin-1").strip("\0")

    return Parameters(path, find_value)


def _read_rows(path: Path, raw: bytes, header: np.void) -> NDArray:
    edge, (point_count, row_count) = _TILE_EDGES.get(header["layout"] & 0x3F), header["point_counts"][:2].tolist()
    if edge is None or not point_count * row_count or point_count % edge or row_count % edge:
        raise DataError(f"{path}: labctl reads JEOL files of one or two dimensions, and this is neither")
    dtype = np.dtype(_get_byte_order(header) + ("f4" if header["layout"] >> 6 else "f8"))
    part_count = 2 if header["axis_type"][0] in _COMPLEX else 1
    require_bytes(path, int(header["samples_offset"]) + part_count * row_count * point_count * dtype.itemsize, len(raw))
    require_point_count(path, row_count, point_count, _MAX_POINT_COUNT)
    tiles = np.frombuffer(raw, dtype, part_count * row_count * point_count, int(header["samples_offset"]))
    planes = (
        tiles.reshape(part_count, row_count // edge, point_count // edge, edge, edge)
        .swapaxes(2, 3)
        .reshape(part_count, row_count, point_count)
    )
    valid_slices = [slice(int(header["first"][axis]), int(header["last"][axis]) + 1) for axis in (1, 0)]
    planes = planes[:, valid_slices[0], valid_slices[1]].astype(float)
    if not planes.size:
        raise DataError(f"{path}: the header marks no samples as valid")
    return drop_unacquired_rows(planes[0] - 1j * planes[1] if part_count == 2 else planes[0])


def _compute_group_delay(parameters: Parameters) -> float:
    """Each stage of the filter delays by half its length, at its input rate."""
    if parameters.get_text("digital_filter").upper() == "FALSE":
        return 0.0
    factors = [parameters.parse_number("factors", word) for word in parameters.get_text("factors").split()]
    lengths = [parameters.parse_number("orders", word) for word in parameters.get_text("orders").split()[1:]]
    if len(lengths) != len(factors) or min(factors + lengths, default=1) < 1:
        raise DataError(f"{parameters.path}: the filter's orders and factors do not match")
    return sum((length - 1) / 2 / math.prod(factors[stage:]) for stage, length in enumerate(lengths))


def _read_series_s(path: Path, raw: bytes, header: np.void, row_count: int) -> tuple[float, ...] | None:
    if row_count == 1 or header["unit"][1][1] != _SECOND:
        return None
    first, last = int(header["first"][1]), int(header["last"][1])
    if header["list_bytes"][1]:
        start = int(header["list_offset"][1]) + 8 * first
        require_bytes(path, start + 8 * row_count, len(raw))
        times = np.frombuffer(raw, ">f8", row_count, start)
    else:
        times = header["axis_start"][1] + (header["axis_stop"][1] - header["axis_start"][1]) * np.arange(row_count) / (
            last - first
        )
    return tuple((times * _get_unit_factor(header["unit"][1])).tolist())
