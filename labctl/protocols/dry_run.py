"""What a protocol would send, without sending it."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from labctl.instruments.connect import create_driver
from labctl.settings.setup import Setup
from pulseprograms.bruker import write_program
from pulseprograms.config import SpectrometerConfig
from pulseprograms.sequence import Acquisition, Sequence


@dataclass(frozen=True, repr=False)
class DryRun:
    """What would be sent, checked against the limits. Weak signals add scans to it."""

    acquisitions: list[Acquisition]
    files: list[dict[str, str]]  # For each acquisition.
    simulated: bool
    preset_durations_s: dict[str, float] = field(default_factory=dict)  # By "paper" and "fast", where both apply.

    HEADER = ("Acquisition", "Scans", "Time", "Sends")

    @property
    def duration_s(self) -> float:
        return sum(acquisition.duration_s for acquisition in self.acquisitions)

    def list_rows(self) -> list[tuple[str, ...]]:
        return [
            (
                acquisition.name,
                str(acquisition.scan_count),
                _format_duration(acquisition.duration_s),
                _describe_sequence(acquisition.sequence),
            )
            for acquisition in self.acquisitions
        ]

    def to_json(self) -> dict[str, Any]:
        acquisitions = [
            {"name": one.name, "scans": one.scan_count, "duration_s": one.duration_s, "files": list(files)}
            for one, files in zip(self.acquisitions, self.files, strict=True)
        ]
        return {
            "simulated": self.simulated,
            "duration_s": self.duration_s,
            "preset_durations_s": self.preset_durations_s,
            "acquisitions": acquisitions,
        }

    def __repr__(self) -> str:
        duration = _format_duration(self.duration_s)
        summary = f"{len(self.acquisitions)} acquisitions within the probe's limits; {duration} of spectrometer time"
        presets = ", ".join(f"{name} {_format_duration(time_s)}" for name, time_s in self.preset_durations_s.items())
        return f"{summary}\nBy preset: {presets}" if presets else summary


def build_dry_run(setup: Setup, planned: list[tuple[Acquisition, SpectrometerConfig]]) -> DryRun:
    """Check each acquisition against the limits, without touching the instrument."""
    if setup.instrument.kind == "manual":
        files = [write_program(acquisition, config).get_files() for acquisition, config in planned]
    else:
        spectrometer = create_driver(setup.instrument, setup.stated_sample, setup.seed)
        files = [spectrometer.render_files(acquisition, config) for acquisition, config in planned]
    return DryRun([acquisition for acquisition, _ in planned], files, setup.instrument.simulated)


def _format_duration(duration_s: float) -> str:
    return str(timedelta(seconds=round(duration_s)))


def _describe_sequence(sequence: Sequence) -> str:
    return "; ".join(stage.title for stage in sequence.stages)
