"""The acquisitions of a run, in order: the controls, and then the cases.

Each choice depends only on the raw data so far, so a resumed run retraces its steps through the journal.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from analysis.classify import Controls
from analysis.classify.quality import validate_controls, validate_sign_checks, validate_thermal_reference
from analysis.fitting import MultipletFit
from analysis.readers import read_signal
from analysis.signal import Signal
from labctl.protocols.progress import Listener, Progress
from labctl.protocols.recognition.analyze import evaluate_case
from labctl.protocols.recognition.fitter import MultipletFitter
from labctl.protocols.recognition.manifest import make_measurements
from labctl.protocols.recognition.plan import CONTROL_TITLES, Plan, Readouts
from labctl.protocols.recognition.precision import list_noisy_spins
from labctl.protocols.scans import accumulate_scans
from labctl.runs.case_result import CaseResult
from labctl.runs.data import RunData
from labctl.runs.journal import Journal
from labctl.spin_system import ISOTOPES
from pulseprograms.sequence import Acquisition

MIN_DRIFT_HZ = 1.0  # Less is not followed.
MAX_DRIFT_HZ, MAX_DRIFT_RATIO = 15.0, 0.05  # Or of J, if that is more. Beyond, something changed since the calibration.
MAX_CALIBRATED_FLIP_ERROR = 0.06


class RunStopped(Exception):
    """No further case may be played. `is_fault` says whether the data shows a fault, and not just too little signal."""

    def __init__(self, reason: str, *, is_fault: bool) -> None:
        super().__init__(reason)
        self.is_fault = is_fault


@dataclass
class RunAcquirer:
    plan: Plan
    journal: Journal
    listener: Listener
    control_tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    case_tables: list[dict[str, Any]] = field(default_factory=list)
    signals: dict[str, Signal] = field(default_factory=dict)
    fitter: MultipletFitter = field(default_factory=MultipletFitter)
    batch_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    spectrometer_s: float = 0.0

    def __post_init__(self) -> None:
        self.setup, self.config = self.plan.setup, self.plan.setup.config
        self.progress = Progress(0, len(CONTROL_TITLES) + len(self.setup.protocol.cases), "starting")

    def get_run_data(self, stopped: str | None = "it is still running", case_indices: range | None = None) -> RunData:
        """Return what has been acquired, for `case_indices` or all cases. `stopped` says why it is not everything."""
        keys = {
            "stopped": stopped,
            "date": datetime.now(UTC).replace(microsecond=0),
            "spectrometer_s": round(self.spectrometer_s, 3),
        }
        measurements = make_measurements(self.plan, self.control_tables | keys, self.case_tables, case_indices)
        signals = {path: self.signals[path] for _, path in measurements.iterate_paths()}
        return RunData(measurements, self.setup.sample, signals, self.setup)

    def acquire_all(self) -> None:
        """Acquire the whole plan, or raise `RunStopped`."""
        controls = self._acquire_controls()
        for index, case in enumerate(self.setup.protocol.cases):
            self.progress = Progress(len(CONTROL_TITLES) + index, self.progress.total, case.title)
            result = self._acquire_case(index, controls)
            self.listener(replace(self.progress, done=self.progress.done + 1, case=result))
            self._follow_field(result, controls)

    def _acquire_controls(self) -> Controls:
        self._acquire_references()
        if any((drifts_hz := self._measure_drifts()).values()):
            self._move_carriers(drifts_hz)
            self._acquire_references()
            if any(abs(drift_hz) > 2 * MIN_DRIFT_HZ for drift_hz in self._measure_drifts().values()):
                raise RunStopped("the lines did not follow the carrier: run labctl calibrate", is_fault=True)
        for key in list(self.plan.controls)[1:]:
            has_enough_scans = self._acquire_control(key)
            controls = self._fit_controls()
            is_precise = has_enough_scans and not list_noisy_spins(controls, "reference")
            sign_error = validate_sign_checks(controls) if key == "signs" else None
            if reason := validate_controls(controls) or sign_error or self._validate_calibration(controls):
                raise RunStopped(f"{reason}: run labctl calibrate" if is_precise else reason, is_fault=is_precise)
        return controls

    def _acquire_references(self) -> None:
        self._acquire_control("reference")
        controls = self._fit_controls()
        for label, fit in controls.reference.items():
            if reason := validate_thermal_reference(label, fit):
                is_fault = label not in list_noisy_spins(controls, "reference")
                raise RunStopped(reason, is_fault=is_fault)

    def _acquire_control(self, key: str) -> bool:
        """Acquire the control `key` afresh. Return whether it became precise enough within `max_scans`."""
        self.progress = Progress(list(CONTROL_TITLES).index(key), self.progress.total, CONTROL_TITLES[key])
        readouts, table = self.plan.controls[key], self.control_tables.setdefault(key, {})
        return self._acquire_readouts(readouts, table, readouts, lambda: list_noisy_spins(self._fit_controls(), key))

    def _acquire_case(self, index: int, controls: Controls) -> CaseResult:
        def evaluate_so_far() -> CaseResult:
            return evaluate_case(self.get_run_data(case_indices=range(index, index + 1)), self.fitter, controls, 0)

        table: dict[str, Any] = {}
        self.case_tables.append(table)
        readouts = self.plan.make_case_readouts(index)
        if self.setup.protocol.scans == "auto":
            self._acquire_readouts(
                readouts, table, self.plan.first_labels, lambda: evaluate_so_far().verdict.next_spins
            )
        else:
            self._acquire_readouts(readouts, table, readouts)
        for basis, basis_readouts in self.plan.make_tomography_readouts(index).items():
            self._acquire_readouts(
                basis_readouts, table.setdefault("tomography", {}).setdefault(basis, {}), basis_readouts
            )
        return evaluate_so_far()

    def _acquire_readouts(
        self,
        readouts: Readouts,
        table: dict[str, Any],
        initial_labels: Iterable[str],
        select_labels: Callable[[], Iterable[str]] = tuple,
    ) -> bool:
        """Acquire `initial_labels`, and then more while `select_labels` asks. Enter the data sets' paths in `table`."""
        paths: dict[str, list[list[str]]] = {}

        def acquire_batch(label: str, scan_count: int) -> int:
            readout = readouts[label]
            self.batch_counts[readout.name, label] += 1
            acquisitions = self.plan.make_acquisitions(readout, scan_count, self.batch_counts[readout.name, label])
            table[label] = paths.setdefault(label, [[] for _ in acquisitions])
            for repeats, acquisition in zip(table[label], acquisitions, strict=True):
                repeats.append(self._acquire_data_set(acquisition))
            return sum(acquisition.scan_count for acquisition in acquisitions)

        initial_counts = {label: readouts[label].scan_count for label in initial_labels}
        return accumulate_scans(acquire_batch, select_labels, initial_counts, self.setup.protocol.max_scans)

    def _acquire_data_set(self, acquisition: Acquisition) -> str:
        self.listener(self.progress)
        path = self.journal.acquire_data_set(acquisition, self.config, lambda: self.listener(self.progress))
        is_mirrored = self.config.channels[acquisition.sequence.observe].receiver_sign < 0
        signal = read_signal(self.journal.directory / path, reverse=is_mirrored)
        self.signals[path] = replace(signal, source=path)
        self.spectrometer_s += acquisition.duration_s * (signal.scan_count or 1) / acquisition.scan_count
        return path

    def _fit_controls(self) -> Controls:
        return self.fitter.fit_controls(self.get_run_data(case_indices=range(1)))

    def _validate_calibration(self, controls: Controls) -> str | None:
        for label in controls.pulse_check if self.setup.calibration else ():
            if (flip_error := controls.estimate_flip_error(label)).has_magnitude_above(MAX_CALIBRATED_FLIP_ERROR, 3):
                return (
                    f"the flip angle of {label} is {flip_error.value:+.0%} off its calibration, which no longer holds"
                )
        return None

    def _measure_drifts(self) -> dict[str, float]:
        """Return by isotope how far the spins lie from where the carriers expect them, which is 0 unless clear."""
        controls, sample = self._fit_controls(), self.setup.sample
        labels = {isotope: sample.get_labels(isotope)[0] for isotope in sample.isotopes}
        return {
            isotope: _measure_drift_hz(controls, label, controls.reference[label]) for isotope, label in labels.items()
        }

    def _follow_field(self, result: CaseResult, controls: Controls) -> None:
        """Move all carriers by the drift on which the case's most precise spins agree. It is proportional to γ."""
        fits = {label: multiplet.fits[0] for label, multiplet in result.multiplets.items() if not multiplet.problem}
        gammas = self.setup.sample.spin_system.polarizations
        errors_hz = {label: fit.center_err_hz / gammas[label] for label, fit in fits.items()}
        if precise := [label for label in fits if errors_hz[label] <= 3 * min(errors_hz.values())]:
            label = min(precise, key=lambda label: abs(fits[label].shift_hz) / gammas[label])
            proton_drift_hz = _measure_drift_hz(controls, label, fits[label]) / gammas[label]
            isotopes = self.config.isotopes
            self._move_carriers({name: proton_drift_hz * abs(ISOTOPES[name].relative_gamma) for name in isotopes})

    def _move_carriers(self, drifts_hz: dict[str, float]) -> None:
        for isotope, drift_hz in drifts_hz.items():
            carrier_hz = self.config.channels[isotope].carrier_hz + self.setup.get_carrier_sign(isotope) * drift_hz
            self.config = self.config.replace_channel(isotope, carrier_hz=carrier_hz)


def _measure_drift_hz(controls: Controls, label: str, fit: MultipletFit) -> float:
    offset_hz = controls.estimate_offset_hz(label, fit)
    if not offset_hz or abs(offset_hz.value) < max(MIN_DRIFT_HZ, 4 * offset_hz.error):
        return 0.0
    if abs(offset_hz.value) > max(MAX_DRIFT_HZ, MAX_DRIFT_RATIO * controls.get_strongest_coupling_hz(label)):
        cause = f"{label} lies {offset_hz.value:+.1f} Hz from its carrier, which would act as a cue"
        raise RunStopped(f"{cause}: check the lock, and run labctl calibrate", is_fault=True)
    return round(offset_hz.value, 2)
