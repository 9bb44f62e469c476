"""The stored calibrations of the service's instrument."""

from pathlib import Path

from labctl.service.store import JobFilter, JobStore
from labctl.settings.calibration import Calibration, get_calibration_directory
from labctl.settings.sample import BUILT_IN


def list_calibration_files(instrument_path: Path) -> list[Path]:
    """Return the path of the latest calibration for each sample, of the instrument file `instrument_path`."""
    directories = get_calibration_directory(instrument_path, BUILT_IN["formate"]).parent.glob("*/")
    return [path for directory in sorted(directories) for path in sorted(directory.glob("[0-9]*.toml"))[-1:]]


def load_calibrations(instrument: str, store: JobStore, runs_directory: Path) -> list[Calibration]:
    """Return the latest calibration of `instrument` for each sample, the newest first."""
    if instrument == "virtual":  # It has no file to keep calibrations beside, so only its latest job counts.
        jobs = store.list_jobs(JobFilter(["calibration"], ["done"]), limit=1, newest_first=True)
        paths = [path for job in jobs for path in (runs_directory / job.id).glob("calibration.toml")]
    else:
        paths = list_calibration_files(Path(instrument))
    return sorted(map(Calibration.load, paths), key=lambda calibration: calibration.age)


def is_format_1_calibration(directory: Path) -> bool:
    """Return whether version 0.1.0 began the calibration in `directory`. It can only be started again."""
    from labctl.protocols.calibration.run import START_FILE  # Slow to import.

    return any(path.suffix != ".partial" for path in directory.glob("*")) and not (directory / START_FILE).exists()
