"""`run.h5`: a run's data and results in one file, which is enough to repeat the analysis."""

import json
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import TypeAdapter

from analysis.signal import Processing, Signal
from labctl.errors import InputError
from labctl.files import write_atomically
from labctl.runs.data import RunData, bind_measurements
from labctl.runs.result import RunResult
from labctl.settings.measurements import Measurements
from labctl.settings.sample import Sample
from labctl.settings.setup import Setup

FORMAT = "labctl run"
FORMAT_VERSION = 2  # Format 1 differs only in `measurements`, which migrates itself.
MAX_SAMPLE_COUNT = 200_000_000
# The keys of a signal's header are fixed by the format, whatever the fields are called.
STORED_KEYS = {
    "spectral_width_hz": "sweep_hz",
    "group_delay_points": "delay_points",
    "isotope": "nucleus",
    "scan_count": "scans",
    "point_count": "points",
    "fid_point_count": "fid_points",
}
FIELD_NAMES = {key: name for name, key in STORED_KEYS.items()}


def write_run(path: Path, result: RunResult) -> None:
    """Write `result` and the data that it was made from to `path`."""
    data = result.data
    with write_atomically(path) as partial_path, h5py.File(partial_path, "w") as file:
        file.attrs.update(
            format=FORMAT, format_version=FORMAT_VERSION, labctl=version("nmr-labctl"), simulated=data.simulated
        )
        file["measurements"] = data.measurements.model_dump_json()
        file["sample"] = data.sample.model_dump_json()
        file["cases"] = json.dumps([case.to_json() for case in result.cases])
        if data.setup:
            file["settings"] = data.setup.model_dump_json()
        for index, (name, signal) in enumerate(data.signals.items()):
            dataset = file.create_dataset(f"signals/{index}", data=signal.samples, fletcher32=True)
            header = {field.name: getattr(signal, field.name) for field in fields(signal) if field.name != "samples"}
            header["processing"] = signal.processing and asdict(signal.processing)
            dataset.attrs.update(path=name, header=json.dumps(_rename_keys(header, STORED_KEYS)))


def read_run(path: Path) -> RunData:
    """Read the `run.h5` at `path`, of this format or an earlier one."""
    path.stat()  # Raises a plain error for a missing file.
    try:
        with h5py.File(path, "r", locking=False) as file:
            return _read_run_data(file, path)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path}: not a complete run.h5 of labctl: {error}") from None


def _read_run_data(file: h5py.File, path: Path) -> RunData:
    if file.attrs.get("format") != FORMAT:
        raise InputError(f"{path}: this HDF5 file was not written by labctl")
    if file.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path}: it has format {file.attrs['format_version']}, which needs a newer labctl")
    if (sample_count := sum(dataset.size for dataset in file["signals"].values())) > MAX_SAMPLE_COUNT:
        raise InputError(
            f"{path}: the 'signals' group declares {sample_count:,} samples; the maximum is {MAX_SAMPLE_COUNT:,}"
        )
    signals = {dataset.attrs["path"]: _read_signal(dataset) for dataset in file["signals"].values()}
    sample = Sample.from_table(json.loads(file["sample"][()]), path)
    measurements = bind_measurements(Measurements.from_table(json.loads(file["measurements"][()]), path), sample, path)
    if missing := [name for _, name in measurements.iterate_paths() if name not in signals]:
        raise InputError(f"{path}: the signal {missing[0]} is missing from it")
    setup = Setup.from_table(json.loads(file["settings"][()]), path) if "settings" in file else None
    return RunData(measurements, sample, signals, setup)


def _read_signal(dataset: h5py.Dataset) -> Signal:
    header = _rename_keys(json.loads(dataset.attrs["header"]), FIELD_NAMES)
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in header.items()
    }
    signal = Signal(samples=np.asarray(dataset, complex), **values)
    return replace(signal, source=dataset.attrs["path"], processing=_PROCESSING.validate_python(signal.processing))


def _rename_keys(table: Any, names: dict[str, str]) -> Any:
    if not isinstance(table, dict):
        return table
    return {names.get(key, key): _rename_keys(value, names) for key, value in table.items()}


_PROCESSING: TypeAdapter[Processing | None] = TypeAdapter(Processing | None)
