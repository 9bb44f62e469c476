"""JCAMP-DX FIDs and spectra, as XYDATA, XYPOINTS or NTUPLES, alone or inside a LINK block."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.errors import DataError
from analysis.linear_prediction import prepend_predicted_points
from analysis.readers import asdf, bruker
from analysis.readers.files import MAX_JCAMP_BYTES
from analysis.readers.options import ReadOptions
from analysis.readers.parameters import Parameters, parse_isotope
from analysis.readers.sequential import align_sequential_samples
from analysis.readers.spectra import find_uneven_step, make_spectrum_signal
from analysis.readers.text import read_text
from analysis.signal import Processing, Signal

MAX_VALUE_COUNT = 2**23
_MAX_LABEL_COUNT = 100_000
# Whether positive frequencies are lower ppm, by a word in the vendor's name.
_IS_MIRRORED = {"bruker": False, "nanalysis": False, "qmagnetics": False}
_IS_MIRRORED |= {"magritek": True, "oxfordinstruments": True, "varian": True, "agilent": True}


class _DataTable(NamedTuple):
    page: str
    text: str


@dataclass
class _Block:
    labels: dict[str, str] = field(default_factory=dict)
    tables: list[_DataTable] = field(default_factory=list)


class _BlockData(NamedTuple):
    rows: NDArray
    first: float
    last: float
    unit: str
    series_s: tuple[float, ...] | None = None


def read(path: Path, options: ReadOptions) -> Signal:
    """Read the file at `path`."""
    blocks = [b for b in _parse_blocks(path) if b.tables and "NMR" in b.labels.get("DATATYPE", "NMR").upper()]
    if not blocks:
        raise DataError(f"{path}: this holds no JCAMP-DX table of an NMR FID or spectrum")
    if options.block is not None and not 1 <= options.block <= len(blocks):
        raise DataError(f"{path}: there is no block {options.block}; expected a block from 1 to {len(blocks)}")
    # Where a file has both, the spectrum carries its owner's processing.
    index = options.block - 1 if options.block else min(range(len(blocks)), key=lambda i: _is_fid(blocks[i]))
    signal = _read_block(path, blocks[index], options)
    names = [_describe_block(block) for block in blocks]
    others = [f"{path / str(i + 1)} ({name})" for i, name in enumerate(names) if i != index]
    note = f"block {index + 1} of {len(blocks)} ({names[index]}); for another, name {' or '.join(others[:5])}"
    source = path / str(options.block) if options.block else path
    return replace(signal, source=str(source), notes=(note,) if others and not options.block else ())


def _is_fid(block: _Block) -> bool:
    return "FID" in block.labels.get("DATATYPE", "").upper()


def _describe_block(block: _Block) -> str:
    isotope = parse_isotope(block.labels.get(".OBSERVENUCLEUS", ""))
    return f"{isotope or ''} {'FID' if _is_fid(block) else 'spectrum'}".strip()


def _read_block(path: Path, block: _Block, options: ReadOptions) -> Signal:
    labels = Parameters(path, lambda name: _strip_comments(block.labels.get(_normalize_label(name), "")))
    private = Parameters(path, lambda name: labels.lookup("$" + name))  # Most vendors use Bruker's names.
    data = _read_ntuples(labels, block.tables) if "SYMBOL" in block.labels else _read_xydata(labels, block.tables[0])
    scan_count = labels.get_count(".AVERAGES") or private.get_count("NS") or private.get_count("QM_NSCANS")
    if data.unit in ("HZ", "PPM"):
        signal = _make_spectrum(data, labels, private, options)
    elif data.unit == "SECONDS":
        signal = _make_fid(data, labels, private, _detect_vendor(block), options)
    else:
        raise DataError(f"{path}: the axis is in {data.unit[:20]!r}; expected SECONDS, HZ or PPM")
    stores_mean = scan_count and _detect_vendor(block) == "magritek"
    return replace(
        signal,
        samples=signal.samples * (scan_count or 1) if stores_mean else signal.samples,
        simulated=private.get_text("LABCTL_SIMULATED") == "yes",
        auto_phased=private.get_text("LABCTL_AUTO_PHASED") == "yes",
        isotope=parse_isotope(labels.get_text(".OBSERVE NUCLEUS")),
        scan_count=scan_count,
        gain=private.get_optional("RG"),
        series_s=data.series_s,
    )


def _normalize_label(label: str) -> str:
    return re.sub(r"[\s/_-]", "", label).upper()


def _strip_comments(text: str) -> str:
    return re.sub(r"\$\$.*", "", text)


def _parse_blocks(path: Path) -> Iterator[_Block]:
    """Yield each block. Of a label that recurs, as for a second dimension, the first value counts."""
    text = read_text(path, MAX_JCAMP_BYTES).replace("\r", "\n")
    if text.count("##") > _MAX_LABEL_COUNT:
        raise DataError(f"{path}: this has more than the limit of {_MAX_LABEL_COUNT:,} labels")
    block, page = _Block(), ""
    for record in re.split(r"(?m)^[ \t]*##", text)[1:]:
        name, _, value = record.partition("=")
        label = _normalize_label(name)
        if label in ("TITLE", "END"):
            yield block
            block = _Block()
        elif label == "PAGE":
            page = _strip_comments(value).strip()
        elif label in ("XYDATA", "XYPOINTS", "DATATABLE"):
            block.tables.append(_DataTable(page, value))
        else:
            block.labels.setdefault(label, value)
    if block.tables:
        raise DataError(f"{path}: the file is truncated before its ##END; copy it again")


def _detect_vendor(block: _Block) -> str | None:
    """Return whose software wrote the file. Mnova keeps the origin's name, but need not keep its conventions."""
    words = _normalize_label(
        "".join(block.labels.get(label, "") for label in ("JCAMPDX", "ORIGIN", "SPECTROMETERDATASYSTEM"))
    )
    return None if "MESTRE" in words else next((vendor for vendor in _IS_MIRRORED if vendor.upper() in words), None)


def _decode_table(
    path: Path, table: _DataTable, declared_count: float, remaining_count: int = MAX_VALUE_COUNT
) -> NDArray[np.float64]:
    if declared_count > MAX_VALUE_COUNT or remaining_count <= 0:
        raise DataError(f"{path}: the header declares more than the limit of {MAX_VALUE_COUNT:,} numbers")
    form, *lines = [line for line in _strip_comments(table.text).splitlines() if line.strip()] or [""]
    if "++" not in form:
        raise DataError(f"{path}: labctl reads tables of the form (X++(Y..Y)) or (XY..XY), not {form.strip()[:30]!r}")
    try:
        values = asdf.decode_table(lines, int(declared_count))
    except ValueError as error:
        raise DataError(f"{path}: a table is corrupt: {str(error)[:100]}") from None
    if abs(len(values) - declared_count) > 1 or not len(values):  # VNMR counts one too many.
        raise DataError(f"{path}: the header declares {declared_count:,.0f} points but a table holds {len(values):,}")
    return values


def _read_xydata(labels: Parameters, table: _DataTable) -> _BlockData:
    unit, y_factor = labels.get_text("XUNITS").upper(), labels.get_number("YFACTOR", 1)
    if re.match(r"\s*\(\s*XY", table.text):
        x, y = _decode_pairs(labels.path, table, labels.get_positive("NPOINTS"))
        first, last = x[[0, -1]] * labels.get_number("XFACTOR", 1)
        return _BlockData(y[None] * y_factor, float(first), float(last), unit)
    values = _decode_table(labels.path, table, labels.get_positive("NPOINTS")) * y_factor
    return _BlockData(values[None], labels.get_number("FIRSTX"), labels.get_number("LASTX"), unit)


def _decode_pairs(path: Path, table: _DataTable, declared_count: float) -> NDArray[np.float64]:
    """Return the x and the y values of a table of the form (XY..XY), which must be evenly spaced."""
    if 2 * declared_count > MAX_VALUE_COUNT:
        raise DataError(f"{path}: the header declares more than the limit of {MAX_VALUE_COUNT:,} numbers")
    items = _strip_comments(table.text).partition(")")[2].translate(str.maketrans(",;()", "    "))
    try:
        numbers = np.array(items.split(maxsplit=MAX_VALUE_COUNT), float)
    except ValueError as error:
        raise DataError(f"{path}: a table is corrupt: {str(error)[:100]}") from None
    if len(numbers) != 2 * declared_count:
        raise DataError(
            f"{path}: the header declares {declared_count:,.0f} points but a table holds {len(numbers) / 2:,.9g}"
        )
    if (index := find_uneven_step(numbers[::2])) is not None:
        raise DataError(f"{path}: x jumps at point {index + 1}; expected a spectrum in even steps, not a list of peaks")
    return numbers.reshape(-1, 2).T


def _read_ntuples(labels: Parameters, tables: list[_DataTable]) -> _BlockData:
    symbols = [symbol.strip().upper() for symbol in labels.get_text("SYMBOL").split(",")]

    def get_variable(symbol: str) -> Parameters:
        """Return one variable's column of the header."""
        return Parameters(
            labels.path, lambda name: dict(zip(symbols, labels.get_text(name).split(","), strict=False)).get(symbol)
        )

    parts: dict[bool, list[NDArray]] = {False: [], True: []}
    pages, remaining_count = [], MAX_VALUE_COUNT
    for table in tables:
        names = re.match(r"\s*\((\w+)\+\+\((\w+)", table.text.upper())
        axis, ordinate = (get_variable(name) for name in (names.groups() if names else (symbols[0], "")))
        values = _decode_table(labels.path, table, axis.get_positive("VAR_DIM"), remaining_count) * ordinate.get_number(
            "FACTOR", 1
        )
        imaginary = "IMAG" in ordinate.get_text("VAR_NAME").upper() or ordinate.get_text("SYMBOL").upper() == "I"
        parts[imaginary].append(values)
        pages += [] if imaginary else [table.page.partition("=")]
        remaining_count -= len(values)
    real, imag = parts[False], parts[True]
    if len(imag) not in (0, len(real)) or len({len(values) for values in real + imag}) > 1:
        raise DataError(f"{labels.path}: the real and imaginary pages differ in number or length")
    timed = len(pages) > 1 and get_variable(pages[0][0].strip().upper()).get_text("UNITS").upper() == "SECONDS"
    return _BlockData(
        np.array(real) + 1j * np.array(imag) if imag else np.array(real),
        axis.get_number("FIRST"),
        axis.get_number("LAST"),
        axis.get_text("UNITS").upper(),
        tuple(labels.parse_number("PAGE", time) for _, _, time in pages) if timed else None,
    )


def _find_left_edge_ppm(
    labels: Parameters, private: Parameters, width_ppm: float, step_count: int, mhz: float, *, is_rising: bool = False
) -> float | None:
    """Return the highest shift of a spectrum that spans `width_ppm` in `step_count` steps, if it is referenced."""
    if (offset := private.get_optional("OFFSET")) is not None:
        return offset
    if (zero_hz := private.get_optional("REFERENCE_POINT")) is not None:  # How far 0 ppm lies from the right edge.
        return width_ppm - zero_hz / mhz
    *_, point, shift = ["", *labels.get_text(".SHIFT REFERENCE").strip("()").split(",")]
    if not (point.strip() and shift.strip()):
        return None
    fraction = (labels.parse_number(".SHIFT REFERENCE", point) - 1) / max(step_count, 1)
    if not 0 <= fraction <= 1:
        return None
    return labels.parse_number(".SHIFT REFERENCE", shift) + width_ppm * (1 - fraction if is_rising else fraction)


def _make_spectrum(data: _BlockData, labels: Parameters, private: Parameters, options: ReadOptions) -> Signal:
    stated_mhz = private.get_optional("SF") or labels.get_optional(".OBSERVE FREQUENCY")
    mhz = options.resolve_mhz(labels.path, stated_mhz, axis_in_ppm=data.unit == "PPM")
    first, last = data.first, data.last
    if data.unit == "HZ":
        first, last = first / mhz, last / mhz
        step_count = data.rows.shape[1] - 1
        left = _find_left_edge_ppm(labels, private, abs(first - last), step_count, mhz, is_rising=first < last)
        shift = 0.0 if left is None else left - max(first, last)
        first, last = first + shift, last + shift
    return make_spectrum_signal(labels.path, data.rows, first, last, mhz)


def _make_fid(
    data: _BlockData, labels: Parameters, private: Parameters, vendor: str | None, options: ReadOptions
) -> Signal:
    path, point_count = labels.path, data.rows.shape[1]
    if not np.iscomplexobj(data.rows) or data.last <= data.first:
        raise DataError(f"{path}: a FID needs real and imaginary pages, and a rising time axis")
    spectral_width_hz = private.get_optional("SW_h") or (point_count - 1) / (data.last - data.first)
    carrier_mhz = options.resolve_mhz(path, private.get_optional("SFO1") or labels.get_optional(".OBSERVE FREQUENCY"))
    mhz = bruker.get_zero_ppm_mhz(carrier_mhz, private, private)
    carrier_ppm = (carrier_mhz / mhz - 1) * 1e6
    if math.isclose(mhz, carrier_mhz, rel_tol=1e-12):
        left_ppm = _find_left_edge_ppm(labels, private, spectral_width_hz / mhz, point_count, mhz)
        carrier_ppm = 0.0 if left_ppm is None else left_ppm - spectral_width_hz / mhz / 2
    if vendor is None:
        options.require_direction(path)
    is_sequential = "SEQUENTIAL" in labels.get_text(".ACQUISITION MODE").upper()
    samples = align_sequential_samples(data.rows) if is_sequential else data.rows
    samples = samples.conj() if vendor and _IS_MIRRORED[vendor] else samples
    if vendor == "bruker":
        # With a factor of 1, the table holds the integers of the fid file.
        unscaled = np.array_equal(data.rows, data.rows.round())
        samples = samples * (bruker.get_scale(private, "NC") if unscaled else 1)
        samples = samples.conj() if bruker.is_reversed(private) else samples
    elif (stored := bruker.parse_processing(private, 0)) and stored.prediction_order and stored.shift_points:
        # The header says how many points the dead time has cost. With them, the FID starts at t = 0.
        missing_count = min(stored.shift_points, point_count)
        samples = prepend_predicted_points(samples, missing_count, stored.prediction_order)[:, :point_count]
    group_delay_points = bruker.get_group_delay(private)
    return Signal(
        source=str(path),
        samples=samples,
        domain="time",
        spectral_width_hz=spectral_width_hz,
        mhz=mhz,
        carrier_ppm=carrier_ppm,
        group_delay_points=group_delay_points,
        processing=_parse_processing(private, vendor, group_delay_points),
    )


def _parse_processing(private: Parameters, vendor: str | None, group_delay_points: float) -> Processing | None:
    stored = bruker.parse_processing(private, group_delay_points) if private.get_text("SI") else None
    if stored is None or vendor == "bruker":
        return stored
    # Other vendors count TDeff and SI in their own ways.
    return replace(
        stored, point_count=None, fid_point_count=None, shift_points=0, phased=stored.phased and vendor == "nanalysis"
    )
