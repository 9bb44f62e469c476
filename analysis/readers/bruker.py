"""Bruker directories: `fid` or `ser` beside `acqus`, or only a processed `1r` beside `procs`.

nmrglue decodes the samples. Its parameter parser is not used: it hangs on a truncated file, stops at a blank line and
takes milliseconds.
"""

import io
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from analysis.errors import DataError
from analysis.readers.bruker_series import SeriesTimes, read_series_times
from analysis.readers.files import (
    MAX_SPECTRUM_POINT_COUNT,
    describe_missing_rows,
    drop_unacquired_rows,
    read_binary,
    require_bytes,
    require_point_count,
    resolve_name,
)
from analysis.readers.options import ReadOptions
from analysis.readers.parameters import Parameters, parse_isotope
from analysis.readers.sequential import align_sequential_samples
from analysis.readers.spectra import make_spectrum_signal
from analysis.readers.text import read_text
from analysis.signal import Processing, Signal

_BLOCK_BYTES = 1024  # Each row of a series starts on a new block.
_SINGLE_CHANNEL, _SEQUENTIAL = 0, 2  # Values of AQ_mod.
_BACKWARD_PREDICTION = (3, 4)  # Values of ME_mod.
_WINDOWS = {1: "exponential", 2: "gaussian", 3: "sine", 4: "sine2"}


def read(path: Path, options: ReadOptions) -> Signal:
    """Read an experiment's directory at `path`, or one of its `pdata/N` directories for that processing."""
    is_pdata = path.parent.name.lower() == "pdata"
    directory = path.parents[1] if is_pdata else path
    files = {entry.name.lower(): entry for entry in directory.iterdir()}
    pdata = _find_first_pdata(files["pdata"]) if not is_pdata and "pdata" in files else path
    if "fid" not in files and "ser" not in files:
        return _read_processed(pdata, directory)

    if "acqus" not in files:
        raise DataError(f"{directory}: the samples have no acqus (Bruker) or procpar (Varian) beside them; copy it too")
    acqus = read_parameters(files["acqus"])
    has_procs = pdata is not directory and resolve_name(pdata, "procs").is_file()
    procs = read_parameters(resolve_name(pdata, "procs")) if has_procs else None
    planned_count = _count_planned_rows(files) if "ser" in files else 1
    samples = _read_rows(files.get("ser") or files["fid"], acqus, planned_count)
    planned_count = planned_count or len(samples)
    series = read_series_times(directory, acqus, len(samples), planned_count) if "ser" in files else SeriesTimes()
    group_delay_points = get_group_delay(acqus)
    carrier_mhz = options.resolve_mhz(acqus.path, acqus.get_optional("SFO1") or acqus.get_optional("BF1"))
    zero_mhz = get_zero_ppm_mhz(carrier_mhz, acqus, procs)
    return Signal(
        source=str(directory),
        samples=samples.conj() if procs and is_reversed(procs) else samples,
        domain="time",
        spectral_width_hz=acqus.get_optional("SW_h") or acqus.get_positive("SW") * carrier_mhz,
        mhz=zero_mhz,
        carrier_ppm=(carrier_mhz / zero_mhz - 1) * 1e6,
        group_delay_points=group_delay_points,
        isotope=parse_isotope(acqus.get_text("NUC1")),
        scan_count=acqus.get_count("NS"),
        gain=acqus.get_optional("RG"),
        program=acqus.get_text("PULPROG") or None,
        series_s=series.times_s,
        series_problem=series.problem,
        notes=(*describe_missing_rows(len(samples), planned_count), *series.notes),
        processing=parse_processing(procs, group_delay_points) if procs else None,
        simulated=_is_simulated(acqus),
    )


def read_parameters(path: Path) -> Parameters:
    """Read the parameter file `path`, such as `acqus`. Values are parsed on access."""
    text = read_text(path)
    if "##$" not in text:
        raise DataError(f"{path}: this is not a Bruker parameter file, as it has no ##$ lines")
    if "##END" not in text[-200:]:
        _require_complete_last_record(path, text)

    def find_value(name: str) -> str | None:
        label = f"##${name}="
        if (start := text.find(label)) < 0:
            return None
        end = text.find("##", start + 2)
        return text[start + len(label) : end if end > 0 else None].partition("$$")[0]

    return Parameters(path, find_value)


def get_group_delay(acqus: Parameters) -> float:
    """Return the digital filter's delay in points."""
    if acqus.get_optional("DIGMOD") == 0:  # Analog filters only: GRPDLY is left from an earlier experiment.
        return 0.0
    if (stated := acqus.get_number("GRPDLY", -1)) > 0:
        return stated
    version, decimation = acqus.get_count("DSPFVS"), acqus.get_count("DECIM") or 1
    if not version or decimation == 1 or (version >= 14 and stated == 0):
        return 0.0
    from nmrglue.fileio.bruker import bruker_dsp_table

    if decimation not in bruker_dsp_table.get(version, {}):
        raise DataError(f"{acqus.path}: no GRPDLY, and no known delay for DSPFVS {version} with DECIM {decimation}")
    return float(bruker_dsp_table[version][decimation])


def get_zero_ppm_mhz(carrier_mhz: float, acqus: Parameters, procs: Parameters | None) -> float:
    """Return the frequency of 0 ppm. An SF far from the basic frequency was left by some other experiment."""
    basic_mhz = acqus.get_optional("BF1") or carrier_mhz - acqus.get_number("O1", 0) * 1e-6
    if basic_mhz <= 0:
        raise DataError(f"{acqus.path}: the basic frequency BF1 is {basic_mhz:g}; expected a positive number")
    referenced_mhz = procs.get_number("SF", 0) if procs else 0
    return referenced_mhz if math.isclose(referenced_mhz, basic_mhz, rel_tol=2e-3) else basic_mhz


def parse_processing(procs: Parameters, group_delay_points: float) -> Processing | None:
    """Return the processing stored in `procs`, or None if the FID was never transformed."""
    phases = procs.get_number("PHC0", 0), procs.get_number("PHC1", 0)
    applied = procs.get_optional("PH_mod") == 1
    if procs.get_optional("FT_mod") == 0 and not applied:
        return None
    window = _WINDOWS.get(int(procs.get_number("WDW", 1)))
    # Without PKNL, TopSpin leaves the filter's delay in the spectrum, and the user's PHC1 has taken it out.
    includes_delay = procs.get_text("PKNL") == "no" and phases[1] > 180 * group_delay_points
    is_predicted, shift_points = (
        procs.get_optional("ME_mod") in _BACKWARD_PREDICTION,
        -int(procs.get_number("TDoff", 0) / 2),
    )
    return Processing(
        broadening_hz=procs.get_number("LB", 0) if window in ("exponential", "gaussian") else 0.0,
        point_count=procs.get_count("FTSIZE") or procs.get_count("SI"),
        phase0_deg=phases[0],
        phase1_deg=phases[1] - 360 * group_delay_points * includes_delay,
        phased=(applied or any(phases)) and not is_reversed(procs),
        window=window or "exponential",
        window_shape=procs.get_number("GB" if window == "gaussian" else "SSB", 0),
        fid_point_count=(procs.get_count("TDeff") or 0) // 2 or None,
        remove_offset=procs.get_optional("BC_mod") in (1, 2),
        shift_points=max(shift_points, 0) if is_predicted else shift_points,  # A positive TDoff replaces points.
        prediction_order=(procs.get_count("NCOEF") or 16) if is_predicted else 0,
    )


def is_reversed(procs: Parameters) -> bool:
    """Return whether `procs` mirrors the frequency axis."""
    return procs.get_text("REVERSE").lower() == "yes"


def get_scale(parameters: Parameters, name: str) -> float:
    """Return the power of two by which stored integers are multiplied; `name` is the exponent's parameter."""
    if abs(exponent := parameters.get_number(name, 0)) > 200:
        raise DataError(f"{parameters.path}: a scale of 2^{name} = 2^{exponent:g} is out of range")
    return 2.0**exponent


def _require_complete_last_record(path: Path, text: str) -> None:
    name, _, value = text.rpartition("##")[2].lstrip("$").partition("=")
    array = re.match(r"\s*\(0\.\.(\d{1,9})\)", value)
    if array and len(value[array.end() :].split()) <= int(array[1]):
        raise DataError(f"{path}: the file is truncated inside the array {name[:40]}; copy it again")
    if not text.endswith(("\n", "\r")):
        raise DataError(f"{path}: the file is truncated in the middle of a line; copy it again")


def _is_simulated(acqus: Parameters) -> bool:
    return acqus.get_text("LABCTL_SIMULATED") == "yes"


def _find_first_pdata(pdata: Path) -> Path:
    first = pdata / "1"
    return first if first.is_dir() else min(pdata.glob("[0-9]*"), key=lambda p: p.name.zfill(9), default=first)


def _get_sample_dtype(parameters: Parameters, kind: str, order: str) -> np.dtype:
    code = {0: "i4", 1: "f4", 2: "f8"}.get(int(parameters.get_number(kind, 0)))
    if code is None:
        raise DataError(
            f"{parameters.path}: {kind} {parameters.get_text(kind)} is not a known sample type; expected 0, 1 or 2"
        )
    return np.dtype((">" if parameters.get_number(order, 0) else "<") + code)


def _count_planned_rows(files: dict[str, Path]) -> int | None:
    """Return the product of the indirect dimensions' TD, or None without them."""
    paths = [path for name, path in files.items() if re.fullmatch("acqu[2-8]s", name)]
    return math.prod(math.ceil(read_parameters(path).get_positive("TD")) for path in paths) if paths else None


def _read_rows(path: Path, acqus: Parameters, planned_count: int | None) -> NDArray[np.complex128]:
    if (mode := acqus.get_number("AQ_mod", 3)) == _SINGLE_CHANNEL:
        raise DataError(f"{acqus.path}: AQ_mod is qf, which labctl cannot read; export the spectrum instead")
    dtype = _get_sample_dtype(acqus, "DTYPA", "BYTORDA")
    declared_count = max(int(acqus.get_positive("TD")), 2)
    word_count = declared_count // 2 * 2
    raw = read_binary(path)
    require_bytes(path, word_count * dtype.itemsize, len(raw), f"TD in {acqus.path.name}")
    row_count, stride = _compute_layout(path, declared_count * dtype.itemsize, planned_count, len(raw))
    require_point_count(path, row_count, word_count // 2)
    stored = sliding_window_view(_decode_words(raw, dtype), word_count)[:: stride // dtype.itemsize][:row_count]
    factor = get_scale(acqus, "NC") * (acqus.get_number("NS", 1) if acqus.get_text("scaledByNS") == "yes" else 1)
    samples = np.multiply(drop_unacquired_rows(stored), factor, dtype=float, order="C").view(np.complex128)
    if mode != _SEQUENTIAL:
        return samples
    require_point_count(
        path, len(samples), word_count // 2, MAX_SPECTRUM_POINT_COUNT
    )  # The interpolation needs as much memory.
    return align_sequential_samples(samples)


def _decode_words(raw: bytes, dtype: np.dtype) -> NDArray:
    """Return the complete words in `raw`. nmrglue has no 32-bit floats, so it reads those as integers."""
    from nmrglue.fileio.bruker import get_data

    file = io.BytesIO(raw[: len(raw) - len(raw) % dtype.itemsize])
    return get_data(file, big=dtype.str[0] == ">", isfloat=dtype.itemsize == 8).view(dtype)


def _compute_layout(path: Path, row_bytes: int, planned_count: int | None, size: int) -> tuple[int, int]:
    """Return the number of complete rows in a `fid` or `ser` of `size` bytes, and their stride in bytes."""
    padded_bytes = -(-row_bytes // _BLOCK_BYTES) * _BLOCK_BYTES
    if planned_count and size == planned_count * row_bytes:
        return planned_count, row_bytes
    row_count = max((size - row_bytes) // padded_bytes + 1, 1)
    # A series may be copied while a row is being written, but a finished file ends with a row or with a block.
    if planned_count and size > (planned_count - 1) * padded_bytes + row_bytes and size % _BLOCK_BYTES:
        raise DataError(
            f"{path}: its size of {size:,} bytes fits neither TD ({planned_count * row_bytes:,} bytes) nor its padding "
            f"({planned_count * padded_bytes:,}); a text-mode transfer does this, so copy it again in binary mode"
        )
    return min(planned_count or row_count, row_count), padded_bytes


def _read_processed(pdata: Path, directory: Path) -> Signal:
    if not resolve_name(pdata, "1r").is_file():
        raise DataError(f"{directory}: this Bruker directory holds no fid, ser or 1r")
    procs = read_parameters(resolve_name(pdata, "procs"))
    dtype, point_count = _get_sample_dtype(procs, "DTYPP", "BYTORDP"), int(procs.get_positive("SI"))

    def read_part(name: str) -> NDArray[np.float64]:
        raw = read_binary(resolve_name(pdata, name))
        require_bytes(pdata / name, point_count * dtype.itemsize, len(raw), "SI in procs")
        require_point_count(pdata / name, 1, point_count)
        return _decode_words(raw, dtype)[:point_count] * get_scale(procs, "NC_proc")

    values = read_part("1r") - 1j * read_part("1i") if resolve_name(pdata, "1i").is_file() else read_part("1r")
    mhz, left_ppm = procs.get_positive("SF"), procs.get_number("OFFSET")
    right_ppm = left_ppm - procs.get_positive("SW_p") / mhz * (1 - 1 / len(values))
    signal = make_spectrum_signal(directory, values, left_ppm, right_ppm, mhz)
    if not resolve_name(directory, "acqus").is_file():
        return replace(signal, isotope=parse_isotope(procs.get_text("AXNUC")))
    acqus = read_parameters(resolve_name(directory, "acqus"))
    return replace(
        signal,
        isotope=parse_isotope(acqus.get_text("NUC1")),
        scan_count=acqus.get_count("NS"),
        gain=acqus.get_optional("RG"),
        simulated=_is_simulated(acqus),
    )
