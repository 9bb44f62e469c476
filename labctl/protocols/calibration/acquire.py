"""A calibration on an instrument that labctl controls: each step is planned from the results before it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from analysis.averaging import sum_repeats
from analysis.fitting import Curve
from analysis.readers import read_signal
from analysis.signal import Signal
from labctl.instruments.topspin.data_set import read_status_parameters
from labctl.protocols.calibration.estimate import PriorEstimate
from labctl.protocols.calibration.evaluation import SeriesData, StepResult, evaluate_series
from labctl.protocols.calibration.evaluation.data import MIN_SIGMAS
from labctl.protocols.calibration.plan import UNKNOWN_T1_S, Series
from labctl.protocols.calibration.steps import Step, list_steps
from labctl.protocols.progress import Listener, Progress
from labctl.protocols.scans import accumulate_scans
from labctl.runs.journal import Journal
from pulseprograms.sequence import Acquisition

RELAXATION_KINDS = ("t1", "t2")
MAX_SCAN_FACTOR = 64  # Times a step's minimum scans.
EARLY_ERROR_RATIO = 1.5  # Over the target error. Measuring again discards the early data, so it must gain more.
MAX_PLAN_COUNT = 4  # For one relaxation time.
REPLAN_RATIO = 1.4
MIN_PLANNED_S, MAX_PLANNED_S = 0.005, 120.0  # So that a failed fit can't call for days of delays.


@dataclass
class CalibrationAcquirer:
    """Acquires and evaluates the steps. `reads_delays` is set where the computer times long delays and stores D 7."""

    estimate: PriorEstimate
    journal: Journal
    listener: Listener
    reads_delays: bool
    results: dict[Step, StepResult] = field(default_factory=dict)
    batch_counts: dict[Step, int] = field(default_factory=dict)
    acquisitions: list[Acquisition] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.steps = list_steps(self.estimate.sample)

    def acquire_all(self) -> None:
        """Fill `results`, up to the first step that fails."""
        first_pulse = next(step for step in self.steps if step.kind == "pulse")
        early: dict[Step, StepResult] = {}
        for step in self.steps:
            if step == first_pulse:
                # Nutation needs the right recycle delay, and a T1 from uncalibrated pulses is often precise enough.
                early = {t1: self._measure_relaxation(t1, max_scan_factor=1) for t1 in self.steps if t1.kind == "t1"}
            if (result := early.get(step)) and self._is_final(step, result):
                self.results[step] = result
            else:
                measure = self._measure_relaxation if step.kind in RELAXATION_KINDS else self._measure_step
                self.results[step] = measure(step, MAX_SCAN_FACTOR)
            if self.results[step].fault:
                return
            self._update_estimate(step, self.results[step])

    def _is_final(self, step: Step, result: StepResult) -> bool:
        """Return whether the early T1 in `result` is not worth measuring again with calibrated pulses."""
        is_precise = result.error < EARLY_ERROR_RATIO * self.estimate.preset.target_errors["t1"] * result.value
        return not result.fault and (is_precise or not self._is_affordable(Series(step, self.estimate), 1))

    def _is_affordable(self, series: Series, scan_factor: int) -> bool:
        duration_s = sum(acquisition.duration_s for acquisition, _ in series.make_acquisitions(scan_factor))
        return duration_s < self.estimate.preset.max_refinement_s

    def _update_estimate(self, step: Step, result: StepResult) -> None:
        estimate = self.estimate
        if step.kind == "search":
            self.estimate = replace(estimate, resonances_hz={**estimate.resonances_hz, **result.resonances_hz})
        elif step.kind == "reference":
            couplings_hz = tuple(result.multiplets[step.label].couplings_hz)
            self.estimate = replace(estimate, couplings_hz={**estimate.couplings_hz, step.label: couplings_hz})
        elif step.kind == "pulse":
            isotope = estimate.sample[step.label].isotope
            config = estimate.config.replace_channel(isotope, pulse_90_us=round(result.value, 3))
            self.estimate = replace(estimate, config=config)

    def _measure_relaxation(self, step: Step, max_scan_factor: int) -> StepResult:
        """Measure T1 or T2, again with other delays if it is far from the value that they were planned for."""
        for _ in range(MAX_PLAN_COUNT):
            series, result = Series(step, self.estimate), self._measure_step(step, max_scan_factor)
            if _is_undetermined(result):
                break
            planned_s = self.estimate.relaxation_s[step.kind, step.label] or UNKNOWN_T1_S
            time_s = min(max(result.value, MIN_PLANNED_S), 10 * planned_s, max(planned_s, MAX_PLANNED_S))
            self.estimate = self.estimate.replace_relaxation(step.kind, step.label, time_s)
            if not ((result.fault or result.needs_more_scans) and _needs_other_delays(series, result)):
                break
        return result

    def _measure_step(self, step: Step, max_scan_factor: int) -> StepResult:
        """Acquire `step`, and double its scans while noise limits its result."""
        series = Series(step, self.estimate)
        batches: list[list[tuple[Signal, float]]] = []
        results: list[StepResult] = []

        def acquire_batch(_: Step, scan_factor: int) -> int:
            batches.append(self._acquire_batch(series, scan_factor))
            return scan_factor

        def select_steps() -> list[Step]:
            results.append(result := self._evaluate_batches(series, batches))
            is_affordable = result.fault or self._is_affordable(series, 2 ** (len(batches) - 1))
            return (
                [step] if result.needs_more_scans and is_affordable and not _needs_other_delays(series, result) else []
            )

        accumulate_scans(acquire_batch, select_steps, {step: 1}, max_scan_factor)
        return results[-1]

    def _evaluate_batches(self, series: Series, batches: list[list[tuple[Signal, float]]]) -> StepResult:
        signals, times_s = [], []
        for point in zip(*batches, strict=True):
            repeats, repeat_times_s = zip(*point, strict=True)
            signals.append(sum_repeats(repeats))
            times_s.append(float(np.average(repeat_times_s, weights=[signal.scan_count for signal in repeats])))
        return evaluate_series(SeriesData(series, signals, times_s, self.results))

    def _acquire_batch(self, series: Series, scan_factor: int) -> list[tuple[Signal, float]]:
        """Return each point's signal, and its pulse length or delay in s."""
        batch = self.batch_counts[series.step] = self.batch_counts.get(series.step, 0) + 1
        progress, recorded = Progress(len(self.results), len(self.steps), series.step.title), []
        for point, (acquisition, config) in zip(
            series.points, series.make_acquisitions(scan_factor, batch), strict=True
        ):
            self.listener(progress)
            path = self.journal.directory / self.journal.acquire_data_set(
                acquisition, config, lambda: self.listener(progress)
            )
            recorded.append((read_signal(path), self._read_delay_s(path) or point.time_s))
            self.acquisitions.append(acquisition)
        return recorded

    def _read_delay_s(self, data_set: Path) -> float:
        return float(read_status_parameters(data_set, ["D 7"])["D 7"] or 0) if self.reads_delays else 0.0


def _is_undetermined(result: StepResult) -> bool:
    """Return whether the signal is too weak even to tell on which side of the delays the relaxation time lies."""
    curve = result.fit
    return isinstance(curve, Curve) and bool(np.all(np.abs(curve.amplitudes) < MIN_SIGMAS * curve.errors))


def _needs_other_delays(series: Series, result: StepResult) -> bool:
    """Return whether the relaxation time in `result` calls for other delays than those of `series`."""
    step = series.step
    if step.kind not in RELAXATION_KINDS or _is_undetermined(result):
        return False
    old, new = (
        series.points,
        Series(step, series.estimate.replace_relaxation(step.kind, step.label, result.value)).points,
    )
    return len(old) != len(new) or not 1 / REPLAN_RATIO < new[-1].time_s / old[-1].time_s < REPLAN_RATIO
