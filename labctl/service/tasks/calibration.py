"""Calibrating the service's instrument."""

import secrets

from labctl.protocols import calibration
from labctl.service.calibrations import is_format_1_calibration
from labctl.service.jobs import TaskResult
from labctl.service.requests import CalibrationRequest
from labctl.service.tasks import TaskContext, emit_progress
from labctl.service.worker import EventCallback


def run_calibration(context: TaskContext, emit_event: EventCallback) -> TaskResult:
    """Calibrate `context.instrument` on the sample in `context.request`, or resume that calibration."""
    request = CalibrationRequest.model_validate(context.request)
    if is_format_1_calibration(directory := context.output_directory):  # Raw data is never deleted.
        directory.rename(directory.with_name(f"{directory.name}-unfinished-{secrets.token_hex(2)}"))
    result = calibration.calibrate(
        context.instrument,
        request.get_sample(),
        directory,
        seed=request.seed,
        preset=request.preset,
        resume=context.has_started,
        listener=lambda progress: emit_progress(emit_event, progress.done, progress.total, progress.doing),
    )
    measured = result.calibration
    fields = {
        "calibration": measured.model_dump(mode="json"),
        "stored": bool(result.stored),
        "scans": result.scan_count,
        "spectrometer_s": result.spectrometer_s,
        "notes": result.step_notes,
    }
    summary = "J = " + ", ".join(f"{j_hz:.2f} ± {error_hz:.2f}" for j_hz, error_hz in measured.couplings_hz.values())
    return TaskResult(result=fields, summary=f"{summary} Hz", simulated=measured.simulated)
