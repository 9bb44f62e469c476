"""The workers' tasks, each of which calls the command line's function. Only workers import the modules here."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from labctl.reservation import is_resumable
from labctl.service.jobs import JobProgress
from labctl.service.worker import EventCallback

TASKS = {
    "run": f"{__name__}.recognition:run_experiment",
    "preview": f"{__name__}.recognition:preview_experiment",
    "spectra": f"{__name__}.recognition:load_spectra",
    "compilation": f"{__name__}.compilation:compile_experiment",
    "calibration": f"{__name__}.calibration:run_calibration",
    "stop": f"{__name__}.instrument:stop_acquisition",
    "analysis": f"{__name__}.analysis:analyze_upload",
    "fit": f"{__name__}.fit:fit_upload",
    "recall": f"{__name__}.recall:recall_upload",
    "figure": f"{__name__}.figure:draw_deferred_figure",
    "inspection": f"{__name__}.viewer:inspect_dataset",
    "spectrum": f"{__name__}.viewer:describe_spectrum",
    "export": f"{__name__}.viewer:export_spectrum",
}


@dataclass(frozen=True)
class TaskContext:
    """The input of a job's task."""

    request: dict[str, Any]
    instrument: str
    state_directory: Path
    job_id: str

    @property
    def output_directory(self) -> Path:
        return self.state_directory.parent / self.job_id

    @property
    def upload_directory(self) -> Path:
        return self.state_directory / "uploads" / self.job_id

    @property
    def figure_source(self) -> Path:
        """The file from which `figure.png` is drawn when it is first requested."""
        return self.state_directory / "figures" / self.job_id

    @property
    def has_started(self) -> bool:
        """Whether an earlier attempt left files to resume from."""
        return is_resumable(self.output_directory)

    def list_files(self, group: str) -> list[Path]:
        """Return the uploaded files and directories of `group`, such as "data" or "reference"."""
        return sorted((self.upload_directory / group).iterdir())

    def find_input(self, group: str) -> Path | None:
        """Return the one upload of `group`, or else their directory: Bruker's fid and acqus are one data set."""
        files = self.list_files(group)
        return files[0].parent if len(files) > 1 else next(iter(files), None)

    def strip_server_paths(self, value: Any) -> Any:
        return strip_server_paths(value, self.state_directory)


def strip_server_paths(value: Any, state_directory: Path) -> Any:
    """Return the text or JSON `value` with files named as the client knows them, without the server's directories."""
    if isinstance(value, dict):
        return {key: strip_server_paths(item, state_directory) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(strip_server_paths(item, state_directory) for item in value)
    if not isinstance(value, str) or str(state_directory.parent) not in value:
        return value
    # uploads/JOB/GROUP, datasets/ID/data, or tmp/WORKER/DIRECTORY for an extracted archive.
    prefix = re.escape(str(state_directory)) + r"(?:[/\\][\w-]+){3}([/\\])?"
    text = re.sub(prefix, lambda match: "" if match[1] else "the upload", value)
    return text.replace(f"{state_directory.parent}{os.sep}", "")


def emit_progress(emit_event: EventCallback, done: int, total: int, doing: str) -> None:
    """Report to the service that `done` of `total` steps are finished. It raises if the task is cancelled."""
    emit_event(JobProgress(done=done, total=total, doing=doing))


class CaseEvent(NamedTuple):
    case_index: int
    json_text: str  # The case's result, with its spectra.
