"""A finished calibration: its stored file and its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from analysis.figures import Figure
from analysis.fitting import Curve, MultipletFit
from labctl.errors import InstrumentError
from labctl.files import write_texts
from labctl.protocols.calibration.evaluation import StepResults
from labctl.protocols.calibration.values import build_calibration
from labctl.runs.report import calibration as calibration_report
from labctl.settings.calibration import Calibration, get_calibration_directory
from labctl.settings.setup import Setup
from pulseprograms.sequence import Acquisition

CALIBRATION_FILE, REPORT_FILE = "calibration.toml", "report.html"
COLUMN_WIDTH = 24


@dataclass(frozen=True, repr=False)
class CalibrationResult:
    """`stored` is the file from which runs read the calibration, and `fits` goes by each step's title."""

    calibration: Calibration
    directory: Path
    stored: Path | None
    fits: dict[str, MultipletFit | Curve]
    scan_count: int
    spectrometer_s: float
    step_notes: list[str]

    @property
    def report(self) -> Path:
        return self.directory / REPORT_FILE

    @property
    def notes(self) -> list[str]:
        notes = self.step_notes + ["These values come from simulated data."] * self.calibration.simulated
        if self.stored:
            return [*notes, f"Runs on this instrument and sample now use {self.stored}"]
        return [*notes, "No run will use them: that needs an instrument file, and simulated data a simulated one."]

    def list_tables(self) -> list[calibration_report.Table]:
        """Return the header and the rows of the channels, the spins and the couplings."""
        return calibration_report.list_calibration_tables(self.calibration)

    def to_json(self) -> dict[str, Any]:
        paths = {"calibration": str(self.stored or self.directory / CALIBRATION_FILE), "report": str(self.report)}
        summary = {
            "stored": bool(self.stored),
            "scans": self.scan_count,
            "spectrometer_s": self.spectrometer_s,
            "notes": self.step_notes,
        }
        return paths | summary | self.calibration.model_dump(mode="json", exclude_none=True)

    def plot(self) -> Figure:
        """Return a figure of each step's data and fit."""
        return calibration_report.plot_calibration(self.fits)

    def __repr__(self) -> str:
        tables = (
            "\n".join("".join(cell.ljust(COLUMN_WIDTH) for cell in row).rstrip() for row in (header, *rows))
            for header, rows in self.list_tables()
        )
        return "\n\n".join([*tables, "\n".join([*self.notes, f"Report: {self.report}"])])


def save_calibration(
    results: StepResults,
    acquisitions: Sequence[Acquisition],
    setup: Setup,
    date: datetime,
    instrument_path: Path | None,
    directory: Path,
) -> CalibrationResult:
    """Write the report into `directory`, and store the calibration beside `instrument_path`.

    `acquisitions` gave `results`, starting at `date`. If one has a fault, `InstrumentError` is raised instead.
    """
    fits = {step.title: result.fit for step, result in results.items()}
    fault = next((f"{step.title}: {result.fault}" for step, result in results.items() if result.fault), None)
    calibration = None if fault else build_calibration(results, setup, date)
    notes = [result.note for result in results.values() if result.note]
    page = calibration_report.render_calibration_page(setup.stated_sample, calibration, fits, fault, notes)
    write_texts(directory, {REPORT_FILE: page})
    if not calibration:
        raise InstrumentError(f"no calibration was stored. {fault}. See {directory / REPORT_FILE}")
    write_texts(directory, {CALIBRATION_FILE: calibration.to_toml()})
    stored = None
    if instrument_path and calibration.simulated == setup.instrument.simulated:
        name = f"{calibration.date:%Y%m%d-%H%M%S-%f}"
        stored = get_calibration_directory(instrument_path, calibration.sample) / f"{name}.toml"
        if not stored.exists():  # Resuming a finished calibration gives the same one.
            write_texts(stored.parent, {f"{name}.html": page, stored.name: calibration.to_toml()})
    scan_count = sum(acquisition.scan_count for acquisition in acquisitions)
    spectrometer_s = sum(acquisition.duration_s for acquisition in acquisitions)
    return CalibrationResult(calibration, directory, stored, fits, scan_count, spectrometer_s, notes)
