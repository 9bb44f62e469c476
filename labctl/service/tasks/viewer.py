"""The spectrum viewer's queries: what an upload holds, and the spectrum of one of its signals."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.errors import DataError
from analysis.processing import Spectrum, decimate_trace, read_spectrum, to_spectrum
from analysis.readers import Unreadable, read_signal
from analysis.readers.archive import extract_archive, is_archive
from analysis.readers.discovery import find_data_sets
from labctl.errors import InputError
from labctl.service.requests import SpectrumRequest
from labctl.service.uploads import find_analysis_source
from labctl.service.worker import EventCallback

TRACE_POINT_COUNT = 3000
MAX_ROW_COUNT = 24  # Of a series, evenly spaced.
MAX_PEAK_COUNT = 200
MAX_PATH_COUNT = 2000


class ProcessedSignal(NamedTuple):
    strongest: Spectrum
    selected: Spectrum
    rows: dict[int, NDArray[np.float32]]  # Intensities by row index, for a series.
    times_s: tuple[float, ...] | None


def inspect_dataset(directory: Path, emit_event: EventCallback) -> dict[str, Any]:
    """Extract the archives at the top of `directory`, and return the fields of `DatasetResponse` for its contents."""
    for path in list(directory.iterdir()):
        if path.is_file() and is_archive(path):
            with extract_archive(path) as contents:
                path.unlink()
                shutil.copytree(contents, path, copy_function=shutil.move)
    source = None
    with suppress(InputError):
        source = find_analysis_source(directory)
    first, *others = directory.iterdir()
    if source == first and not others:
        return {"analysis": first.name, "signals": [], "signal_count": 0}
    locations = find_data_sets(directory if others else first)
    if not source and len(locations) == 1 and isinstance(locations[0], Unreadable):
        raise locations[0].error
    paths = [Path(location.source) for location in locations if not (source and isinstance(location, Unreadable))]
    signals = [path.relative_to(directory).as_posix() for path in paths[:MAX_PATH_COUNT]]
    return {"analysis": source and source.name, "signals": signals, "signal_count": len(paths)}


def describe_spectrum(directory: Path, request: SpectrumRequest, emit_event: EventCallback) -> dict[str, Any]:
    """Return the JSON of `labctl spectrum` for a signal in `directory`, with its traces within `request.range_ppm`."""
    strongest, spectrum, rows, times_s = _process_signal(directory, request.without_view())
    peaks = spectrum.find_peaks(range_ppm=request.range_ppm)
    tallest_peaks = sorted(sorted(peaks, key=lambda peak: -abs(peak.height))[:MAX_PEAK_COUNT], reverse=True)
    if not spectrum.mhz:
        tallest_peaks = [peak._replace(width_hz=None) for peak in tallest_peaks]
    integrals = tuple(spectrum.integrate(*limits_ppm) for limits_ppm in request.integrate_ppm)

    start, stop = np.searchsorted(spectrum.ppm, sorted(request.range_ppm or (-np.inf, np.inf)))
    indices = np.arange(max(start - 1, 0), min(stop + 1, len(spectrum.ppm)))
    # All rows share the points that keep the extremes of the strongest and the selected one.
    indices = np.union1d(
        *(decimate_trace(indices, s.intensity[indices], TRACE_POINT_COUNT)[0] for s in (strongest, spectrum))
    )
    return replace(spectrum, peaks=tuple(tallest_peaks), integrals=integrals).to_json() | {
        "peak_count": len(peaks),
        "times_s": times_s,
        "ppm": spectrum.ppm[indices].tolist(),
        "intensity": _round_values(spectrum.intensity[indices]),
        "series": [{"row": row + 1, "intensity": _round_values(values[indices])} for row, values in rows.items()],
    }


def export_spectrum(directory: Path, request: SpectrumRequest, suffix: str, emit_event: EventCallback) -> bytes:
    """Return the whole spectrum that `request` selects, as `labctl spectrum --out` writes it for `suffix`."""
    with TemporaryDirectory() as temporary:
        _process_signal(directory, request.without_view()).selected.save(path := Path(temporary, f"spectrum.{suffix}"))
        return path.read_bytes()


@lru_cache(maxsize=1)  # Zooming and integrating ask for the same spectrum again.
def _process_signal(directory: Path, request: SpectrumRequest) -> ProcessedSignal:
    path, read_options = directory / request.path, request.model_dump(include={"mhz", "reverse"})
    options = request.model_dump(include={"broadening_hz", "phase0_deg", "phase1_deg", "baseline"})
    strongest = read_spectrum(path, **read_options, **options)
    if strongest.row_count == 1:
        return ProcessedSignal(strongest, strongest, {}, None)
    if (request.row or 1) > strongest.row_count:
        raise DataError(f"{path}: there is no row {request.row}; expected 1 to {strongest.row_count}")
    signal = read_signal(path, **read_options)
    row_indices = np.linspace(0, strongest.row_count - 1, min(strongest.row_count, MAX_ROW_COUNT)).round().astype(int)
    rows = {
        row: to_spectrum(signal, row=row, like=strongest, **options).intensity.astype(np.float32)
        for row in row_indices.tolist()
    }
    selected = to_spectrum(signal, row=request.row - 1, like=strongest, **options) if request.row else strongest
    return ProcessedSignal(strongest, selected, rows, signal.series_s)


def _round_values(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.5g}") for value in values]
