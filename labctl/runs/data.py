"""All that an analysis needs, in memory: the measurements file and the signals that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from analysis.averaging import sum_repeats
from analysis.readers import MissingDirection, MissingFrequency, read_signal
from analysis.signal import Signal
from labctl.errors import InputError
from labctl.settings.calibration import Calibration
from labctl.settings.measurements import DataSets, Measurements, Runs
from labctl.settings.sample import Sample, load_sample
from labctl.settings.setup import Setup
from labctl.spin_system import ISOTOPES
from pulseprograms.bruker.writer import PREFIX
from pulseprograms.sequence import get_run_suffixes


@dataclass(frozen=True)
class RunData:
    measurements: Measurements  # Bound to `sample`.
    sample: Sample
    signals: Mapping[str, Signal]  # By their paths in `measurements`.
    setup: Setup | None  # What was played, where that is known.

    @property
    def simulated(self) -> bool:
        return any(signal.simulated for signal in self.signals.values())

    def sum_runs(self, runs: Runs) -> list[Signal]:
        """Return one signal for each of `runs`: the sum of its repeats, corrected by their stated phases."""
        return [sum_repeats([self._correct_phase(path) for path in repeats]) for repeats in runs]

    def _correct_phase(self, path: str) -> Signal:
        signal, phase_deg = self.signals[path], self.measurements.phase_deg.get(path)
        return replace(signal, samples=signal.samples * np.exp(-1j * np.radians(phase_deg))) if phase_deg else signal


def read_run_data(path: Path) -> RunData:
    """Read the measurements file at `path`, and all that it names."""
    measurements = Measurements.load(path)
    sample = load_sample(measurements.sample, path)
    measurements = bind_measurements(measurements, sample, path)
    labels: dict[str, str] = {}
    for label, name in measurements.iterate_paths():
        if sample[labels.setdefault(name, label)].isotope != sample[label].isotope:
            raise InputError(f"{path}: {name} is named for both {labels[name]} and {label}, which differ in isotope")
    signals = {name: _read_data_set(path, name, label, measurements, sample) for name, label in labels.items()}
    for table in measurements.iterate_tables():
        if table.program:
            _check_program_names(table, signals, sample, path)
    if measurements.calibration:
        measurements = _apply_calibration(measurements, path.parent / measurements.calibration, signals, sample)
    settings_path = path.parent / measurements.settings if measurements.settings else None
    setup = Setup.load(settings_path) if settings_path and settings_path.is_file() else None
    return RunData(measurements, sample, signals, setup)


def bind_measurements(measurements: Measurements, sample: Sample, source: Path) -> Measurements:
    """Return `measurements` bound to `sample`, or raise `InputError` that names the file `source`."""
    try:
        return measurements.bind_sample(sample)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


def get_theoretical_left_partner(sample: Sample, label: str) -> int:
    """Return the state of the most strongly coupled spin in the leftmost line of `label`, on an unmirrored console."""
    return 1 if max((sample.get_coupling_hz(label, other) for other in sample.labels), key=abs) > 0 else -1


def _check_program_names(table: DataSets, signals: Mapping[str, Signal], sample: Sample, path: Path) -> None:
    """Catch a data set that was filed under the wrong number, and a run that is missing from a temporal average."""
    for label, runs in table.items():
        if len(runs) not in (1, 3):
            raise InputError(f"{path}: {table.program} names {len(runs)} runs for {label}; a temporal average has 3")
        tags = sample.get_file_tag(label), sample[label].isotope.lower()
        for suffix, repeats in zip(get_run_suffixes(len(runs)), runs, strict=True):
            prefixes = tuple(f"{table.program}{suffix}_{tag}_" for tag in tags)
            for name in repeats:
                if (program := signals[name].program or "").startswith(PREFIX) and not program.startswith(prefixes):
                    raise InputError(f"{path}: {name} was run with {program}, but is named for {prefixes[0]}*")


def _apply_calibration(
    measurements: Measurements, path: Path, signals: Mapping[str, Signal], sample: Sample
) -> Measurements:
    """Write the calibration's line assignment into the measurements, so that `run.h5` needs no other file."""
    calibration = Calibration.load(path)
    if calibration.simulated and not all(signal.simulated for signal in signals.values()):
        raise InputError(f"{path}: this calibration is simulated, and says nothing of measured data")
    if missing := [isotope for isotope in sample.isotopes if isotope not in calibration.channels]:
        raise InputError(
            f"{path}: this calibration has no {missing[0]} channel, which the sample {sample.name!r} needs"
        )
    left_partner = {
        label: get_theoretical_left_partner(sample, label)
        * (-1 if calibration.is_mirrored(spin.isotope, reverse=bool(measurements.reverse.get(label))) else 1)
        for label, spin in sample.items()
    }
    return measurements.model_copy(update={"left_partner": measurements.left_partner.model_validate(left_partner)})


def _read_data_set(path: Path, name: str, label: str, measurements: Measurements, sample: Sample) -> Signal:
    data_path, isotope = path.parent / name, sample[label].isotope
    if not data_path.exists():
        raise InputError(
            f"{data_path}: no such file or directory; correct it in {path}, or delete it there if it wasn't run"
        )
    try:
        signal = read_signal(data_path, mhz=measurements.mhz.get(label), reverse=measurements.reverse.get(label))
    except MissingFrequency:
        raise InputError(f"{data_path}: it states no frequency; give {label} under [mhz] in {path}") from None
    except MissingDirection:
        raise InputError(f"{data_path}: its axis may run either way; give {label} under [reverse] in {path}") from None
    if signal.isotope and signal.isotope != isotope and (signal.isotope in ISOTOPES or signal.isotope[0].isdigit()):
        raise InputError(f"{data_path}: it holds {signal.isotope}, but {path} names it for {label}; expected {isotope}")
    return replace(signal, source=name)  # So that a result is the same wherever its directory lies.
