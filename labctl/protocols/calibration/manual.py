"""A calibration that an operator runs by hand: all steps are planned at once, from the stated values."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import tomli_w
from pydantic import BeforeValidator

from analysis.readers import read_signal
from analysis.signal import Signal
from labctl.errors import InputError
from labctl.files import create_output_directory, write_texts
from labctl.instruments.topspin.batch import SHEET_FILE, BatchEntry, render_batch_files
from labctl.instruments.topspin.data_set import read_status_parameters
from labctl.instruments.topspin.parameters import list_differences
from labctl.protocols.calibration.estimate import PriorEstimate
from labctl.protocols.calibration.evaluation import SeriesData, StepResult, evaluate_series
from labctl.protocols.calibration.format_1 import Format1Series, evaluate_format_1_series
from labctl.protocols.calibration.plan import Series, plan_series
from labctl.protocols.calibration.result import CalibrationResult, save_calibration
from labctl.protocols.calibration.run import resolve_setup
from labctl.protocols.calibration.steps import Step
from labctl.protocols.recognition.export import ProgramExport
from labctl.protocols.recognition.manifest import MEASUREMENTS_FILE
from labctl.reservation import SETTINGS_FILE
from labctl.settings.base import PathText, Settings
from labctl.settings.calibration import get_channel_conditions
from labctl.settings.instruments import load_instrument
from labctl.settings.sample import Sample, load_sample
from labctl.settings.setup import Setup
from pulseprograms.bruker import Program, write_program

SCAN_FACTOR = 2  # Scans can't be added where noise calls for them, so there are more from the start.
CARRIER_STEP = "Keep the carriers as given, even if the lines are off centre."
LAST_STEP = f"Run `labctl calibrate --from {MEASUREMENTS_FILE}`."
MEASUREMENTS_HEADER = f"""\
# The paths are the experiment numbers of {SHEET_FILE}, in its order. Correct any that differ; all are needed.
# You may raise NS, by a whole factor. Keep {SETTINGS_FILE} beside this file: it records what was played.

"""
FREE_PARAMETERS = ("NS", "DS", "RG", "TD", "SWH")  # The analysis reads them, or doesn't depend on them.


class CalibrationMeasurements(Settings):
    """The measurements file of a manual calibration. `data` holds each step's paths, by the step's name."""

    format: Literal[1, 2] = 1  # Release 0.1.0 wrote no such key.
    instrument: PathText
    data: dict[Annotated[str, BeforeValidator(str.lower)], tuple[PathText, ...]]


def write_calibration_programs(
    instrument: str | Path, sample: str | Path | Sample, out: str | Path, *, preset: str | None = None
) -> ProgramExport:
    """Write the programs, TopSpin script, parameter sheet and measurements file into the new directory `out`.

    The other parameters are those of `calibrate`.
    """
    setup = resolve_setup(instrument, sample, preset=preset)
    estimate = PriorEstimate.from_setup(setup)
    entries: list[BatchEntry] = []
    paths = {}
    for series in plan_series(estimate):
        planned = series.make_acquisitions(SCAN_FACTOR)
        paths[series.step.name] = [f"nmr/{len(entries) + number}" for number in range(1, len(planned) + 1)]
        entries += [
            BatchEntry(write_program(one, config), series.step.title, one.duration_s) for one, config in planned
        ]
    measurements = {"format": 2, "instrument": Path(instrument).resolve().as_posix(), "data": paths}
    files = render_batch_files(entries, estimate.config, LAST_STEP, CARRIER_STEP) | {
        SETTINGS_FILE: setup.to_toml(),
        MEASUREMENTS_FILE: MEASUREMENTS_HEADER + tomli_w.dumps(measurements),
    }
    directory = create_output_directory(out, "programs")
    write_texts(directory, files)
    duration_s = sum(entry.duration_s for entry in entries)
    return ProgramExport(directory, [entry.program for entry in entries], duration_s, setup.instrument.simulated)


def calibrate_from(
    measurements: str | Path,
    out: str | Path | None = None,
    *,
    instrument: str | Path | None = None,
    sample: str | Path | Sample | None = None,
) -> CalibrationResult:
    """Evaluate the data that the file `measurements` names, and store the calibration. The report goes into `out`.

    Give `instrument` if its file has moved. A `sample` is only compared with that of the programs.
    """
    path = Path(measurements)
    listing, setup = CalibrationMeasurements.load(path), Setup.load(path.parent / SETTINGS_FILE)
    instrument_path = Path(instrument) if instrument else path.parent / listing.instrument
    _require_unchanged_instrument(instrument_path, setup, path)
    if sample and load_sample(sample) != setup.stated_sample:
        raise InputError(f"{path}: its programs were written for another sample, {setup.sample.name!r}")
    plan, evaluate = plan_series(PriorEstimate.from_setup(setup)), evaluate_series
    if listing.format == 1 and setup.sample.is_unlike_pair:
        plan, evaluate = [Format1Series(series.step, series.estimate) for series in plan], evaluate_format_1_series
    signals = {series.step: _read_series(series, listing, path) for series in plan}
    _require_constant_gains(plan, signals)
    results: dict[Step, StepResult] = {}
    for series in plan:
        times_s = [point.time_s for point in series.points]
        results[series.step] = evaluate(SeriesData(series, signals[series.step], times_s, results))
        if results[series.step].fault:
            break
    acquisitions = [
        replace(acquisition, scan_count=signal.scan_count or 1)
        for series in plan
        for (acquisition, _), signal in zip(series.make_acquisitions(), signals[series.step], strict=True)
    ]
    directory = create_output_directory(out, "calibration")
    return save_calibration(results, acquisitions, setup, datetime.now(UTC), instrument_path, directory)


def _require_unchanged_instrument(instrument_path: Path, setup: Setup, measurements_path: Path) -> None:
    if not instrument_path.is_file():
        raise InputError(f"{instrument_path}: no such file; correct instrument in {measurements_path}")
    current, stored = load_instrument(instrument_path).bind_sample(setup.sample), setup.instrument
    if current.kind != stored.kind or any(
        get_channel_conditions(current, isotope) != get_channel_conditions(stored, isotope)
        for isotope in setup.sample.isotopes
    ):
        raise InputError(
            f"{instrument_path}: its kind, powers or frequencies are not those that the programs were written for, "
            f"which {measurements_path.parent / SETTINGS_FILE} records"
        )


def _require_constant_gains(plan: list[Series], signals: dict[Step, list[Signal]]) -> None:
    """Every amplitude is relative to the thermal reference of its channel."""
    references: dict[str, Signal] = {}
    for series in plan:
        for signal in signals[series.step] if series.step.kind != "search" else []:
            reference = references.setdefault(series.observed_isotope, signal)
            if (signal.domain, signal.gain) != (reference.domain, reference.gain):
                raise InputError(
                    f"{signal.source}: RG is {signal.gain}; expected a FID with the {reference.gain} of "
                    f"{reference.source}, since their amplitudes are compared"
                )


def _read_series(series: Series, listing: CalibrationMeasurements, path: Path) -> list[Signal]:
    names, planned = listing.data.get(series.step.name, ()), series.make_acquisitions()
    if len(names) != len(planned):
        raise InputError(f"{path}: {series.step.name} under [data] needs {len(planned)} paths, not {len(names)}")
    signals = []
    for name, (acquisition, config) in zip(names, planned, strict=True):
        if not (data_set := path.parent / name).exists():
            raise InputError(f"{data_set}: no such directory; copy that experiment there, or correct it in {path}")
        signals.append(signal := read_signal(data_set))
        if differences := _compare_parameters(data_set, write_program(acquisition, config), listing.format > 1):
            raise InputError(
                f"{data_set}: it was not run as {SHEET_FILE} gives {acquisition.name}: {'; '.join(differences)}"
            )
        if (signal.scan_count or 0) % (cycle_length := acquisition.sequence.cycle_length):
            raise InputError(
                f"{data_set}: NS is {signal.scan_count}; expected a multiple of its phase cycle, {cycle_length}"
            )
    return signals


def _compare_parameters(data_set: Path, program: Program, compare_digests: bool) -> list[str]:
    """Return where `acqus` differs from `program`. An operator's error would pass for a property of the instrument.

    The names of programs and shapes end in a digest of their text, which differs between formats.
    """
    if not (data_set / "acqus").is_file():
        return []
    expected = {name: value for name, value in program.parameters.items() if name not in FREE_PARAMETERS}
    actual = read_status_parameters(data_set, expected)
    compared = {name: value for name, value in expected.items() if actual[name] != ""}
    if not compare_digests:
        compared = {name: value for name, value in compared.items() if not name.startswith("SPNAM")}
        if str(actual["PULPROG"]).startswith(program.name.rpartition("_")[0] + "_"):
            del compared["PULPROG"]
    return list_differences(compared, actual)
