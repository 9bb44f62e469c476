"""CSV and other columns of text: an axis in ppm, Hz or time, the real part and perhaps the imaginary part."""

import re
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analysis import spectrum_csv
from analysis.errors import DataError
from analysis.readers.files import MAX_TABLE_BYTES
from analysis.readers.numeric_table import parse_numeric_table
from analysis.readers.options import ReadOptions
from analysis.readers.spectra import are_two_spectra, find_uneven_step, make_spectrum_signal
from analysis.readers.text import read_text
from analysis.signal import Signal

_SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
# What a column holds, by the words in its name. The first match counts.
_ROLES = {
    "simulated": "simulated",
    "auto_phased": "autophased",
    "imag": "im|imag|imaginary|imaginaries",
    "real": "re|real|reals|intensity|amplitude|signal",
    "ppm": "ppm",
    "hz": "hz",
    "ms": "ms|msec|milliseconds?",
    "us": "us|usec|microseconds?",
    "s": "s|sec|seconds?",
    "time": "t|time",
    "shift": "shift",
    "frequency": "freq|frequency|khz|mhz",
    "index": "index|point",
}


def read(path: Path, options: ReadOptions) -> Signal:
    """Read the FID or spectrum in the table at `path`."""
    text = read_text(path, MAX_TABLE_BYTES)
    header, numbers, line_numbers = parse_numeric_table(text, path)
    if len(numbers) < 2:
        raise DataError(f"{path}: the table has one row of numbers; expected one row for each point")
    columns = _assign_roles(path, *_drop_repeated_axes(_name_topspin_columns(header, numbers), numbers))
    unit = next(iter(columns))
    axis = columns[unit]
    _require_even_steps(path, axis, line_numbers)
    values = columns["real"] + 1j * columns.get("imag", 0)
    if unit in _SECONDS_PER_UNIT:
        signal = _make_fid(path, axis * _SECONDS_PER_UNIT[unit], values, options)
    else:
        mhz = options.resolve_mhz(path, _infer_mhz(columns), axis_in_ppm=unit != "hz")
        per_ppm = mhz if unit == "hz" else 1
        signal = make_spectrum_signal(path, values, float(axis[0] / per_ppm), float(axis[-1] / per_ppm), mhz)
    return replace(
        signal,
        simulated=bool(np.any(columns.get("simulated"))),
        auto_phased=bool(np.any(columns.get("auto_phased"))) or spectrum_csv.has_capital_exponents(text),
    )


def _name_topspin_columns(header: list[str], numbers: NDArray) -> list[str]:
    """Return `header`, or the names for TopSpin's `convbin2asc` output, which has only the title above its columns."""
    if numbers.shape[1] != 4 or len(numbers) < 8 or not np.array_equal(numbers[:, 0], np.arange(len(numbers)) + 1):
        return header
    is_linear = np.ptp(np.diff(numbers[:, 2:], axis=0), axis=0) < np.ptp(numbers[:, 2:], axis=0) / 20
    is_monotonic = np.abs(np.diff(numbers[:, 2:], axis=0)).sum(axis=0) < 1.01 * np.ptp(numbers[:, 2:], axis=0)
    is_hz_then_ppm = np.ptp(numbers[:, 2]) > 1.01 * np.ptp(numbers[:, 3])
    return ["index", "real", "hz", "ppm"] if is_linear.all() and is_monotonic.all() and is_hz_then_ppm else header


def _drop_repeated_axes(header: list[str], numbers: NDArray) -> tuple[list[str], NDArray]:
    """Return the table without copies of its first column, which some programs write before each further column."""
    is_kept = [i == 0 or not np.array_equal(column, numbers[:, 0]) for i, column in enumerate(numbers.T)]
    return list(compress(header, is_kept)), numbers[:, is_kept]


def _infer_mhz(columns: dict[str, NDArray]) -> float | None:
    """Return the frequency that a table states by having its axis both in Hz and in ppm."""
    has_both = "hz" in columns and "ppm" in columns and np.ptp(columns["ppm"]) > 0
    return float(np.ptp(columns["hz"]) / np.ptp(columns["ppm"])) if has_both else None


def _detect_role(name: str) -> str | None:
    words = re.findall("[a-z]+", re.sub("[µμ](?=s)", "u", re.sub(r"auto[\W_]phased", "autophased", name.lower())))
    return next((role for role, names in _ROLES.items() if any(re.fullmatch(names, word) for word in words)), None)


def _assign_roles(path: Path, header: list[str], numbers: NDArray) -> dict[str, NDArray]:
    """Return the columns by role, with the axis first and under the name of its unit."""
    columns = list(numbers.T)
    roles = [_detect_role(name) for name in header]
    if roles[0] is None and columns[0][0] in (0, 1) and np.all(np.diff(columns[0]) == 1):
        roles[0] = "index"  # Row numbers often have no name.
    if "time" in roles:
        # Read as milliseconds, a step this short would be a spectral width above 1 MHz.
        if not 0 < np.ptp(columns[roles.index("time")]) / (len(numbers) - 1) < 0.99e-3:
            raise DataError(f"{path}: the time column has no unit; name it time_s, time_ms or time_us")
        roles[roles.index("time")] = "s"
    named = {role: column for role, column in zip(roles, columns, strict=True) if role}
    unnamed = [column for role, column in zip(roles, columns, strict=True) if not role]
    unit = next((unit for unit in ("ppm", "shift", "hz", *_SECONDS_PER_UNIT) if unit in named), None)
    if unit is None and "frequency" in named:
        raise DataError(f"{path}: the frequency column should be in ppm or Hz, and have that unit in its name")
    missing = [role for role in ("real", "imag") if role not in named]
    # Unnamed columns are taken in the order axis, real, imaginary. With more columns, the choice is ambiguous.
    spare_count = len(unnamed) - (unit is None)
    has_duplicates = len(named) + len(unnamed) < len(columns)
    if (
        has_duplicates
        or spare_count < ("real" in missing)
        or (spare_count > len(missing) and (missing or unit is None))
    ):
        raise DataError(f"{path}: cannot tell what the columns hold; put a header such as ppm,real,imag above them")
    axis = named[unit] if unit else unnamed.pop(0)
    named |= zip(missing, unnamed, strict=False)
    if unit is None and _could_be_fid(axis, named["real"] + 1j * named.get("imag", 0)):
        raise DataError(f"{path}: this looks like a FID; put the header time_s,real,imag (or time_ms, or ppm) above it")
    if (
        unit not in _SECONDS_PER_UNIT
        and "imag" in missing
        and "imag" in named
        and are_two_spectra(named["real"], named["imag"])
    ):
        raise DataError(
            f"{path}: the last column seems to be another spectrum; delete it, or name it imag if it is that"
        )
    return {unit or "ppm": axis} | named


def _could_be_fid(axis: NDArray, values: NDArray) -> bool:
    """A FID starts at about t = 0, and is tallest there, or else sharper after a Fourier transform than before."""

    def compute_sharpness(array: NDArray) -> float:
        return float(np.abs(array).max() / (np.linalg.norm(array) or 1))

    centred = values - values.mean()
    decays = int(np.abs(values).argmax()) < 2 + len(values) / 50
    return 0 <= axis[0] < 0.05 * axis[-1] and (
        decays or compute_sharpness(np.fft.fft(centred)) > 1.5 * compute_sharpness(centred)
    )


def _require_even_steps(path: Path, axis: NDArray, line_numbers: list[int]) -> None:
    if (index := find_uneven_step(axis)) is not None:
        raise DataError(
            f"{path}: the axis jumps at line {line_numbers[index]}; it must run in even steps, with no rows missing"
        )


def _make_fid(path: Path, times_s: NDArray, values: NDArray, options: ReadOptions) -> Signal:
    if not values.imag.any():
        raise DataError(f"{path}: a FID needs an imaginary column, or its lines could lie either side of the carrier")
    if times_s[-1] <= times_s[0]:
        raise DataError(f"{path}: the time column should rise")
    mhz = options.resolve_mhz(path)
    options.require_direction(path)
    spectral_width_hz = float((len(times_s) - 1) / (times_s[-1] - times_s[0]))
    return Signal(
        str(path),
        values[None],
        "time",
        spectral_width_hz,
        mhz,
        group_delay_points=max(0.0, -float(times_s[0]) * spectral_width_hz),
    )
