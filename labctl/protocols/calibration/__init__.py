"""Measuring carriers, shifts, couplings, pulses, relaxation times and every sign, from approximate values."""

from labctl.protocols.calibration.manual import calibrate_from, write_calibration_programs
from labctl.protocols.calibration.result import CalibrationResult
from labctl.protocols.calibration.run import calibrate, dry_run, get_resume_error

__all__ = [
    "CalibrationResult",
    "calibrate",
    "calibrate_from",
    "dry_run",
    "get_resume_error",
    "write_calibration_programs",
]
