"""Writes `audita.txt` as each TopSpin version does."""

import re
from datetime import datetime
from pathlib import Path

from labctl.instruments.bruker_data_set import Version, format_version

FIRST_RUNNING_LOG_VERSION = (4, 2, 0)
END_RECORD = "##END=\n"


class AuditTrail:
    """The log of `data_set`. Before TopSpin `version` 4.2 it has only the entry that closes an acquisition."""

    def __init__(self, data_set: Path, version: Version) -> None:
        self.path, self.version = data_set / "audita.txt", version
        self.is_running_log = version >= FIRST_RUNNING_LOG_VERSION

    def log_parameter(self, name: str, text: str) -> None:
        if self.is_running_log:
            self._append_entry("cprserver", f"changed parameter F1 {name.replace(' ', '')} to {text}")

    def log_start(self) -> None:
        if self.is_running_log:
            self._append_entry("go4", "acquisition in progress")

    def log_end(self, command: str | None = None) -> None:
        """Close an acquisition that completed, or that `command`, stop or halt, terminated."""
        if self.is_running_log:
            outcome = f"terminated by command '{command}'" if command else "completed"
            self._append_entry("go4", f"created by zg on 'labctl mock'\n       {outcome} at {_format_now()}")
        elif command != "stop":
            self.path.unlink(missing_ok=True)
            self._append_entry("go4", "created by zg")

    def _append_entry(self, process: str, description: str) -> None:
        version = format_version(self.version)
        if self.path.is_file():
            text = self.path.read_text().removesuffix(END_RECORD)
        else:
            text = f"##TITLE= Audit trail, {version}\n##JCAMPDX= 5.01\n##ORIGIN= labctl mock\n##AUDIT TRAIL=\n"
        number = len(re.findall(r"(?m)^\(", text)) + 1
        entry = f"({number:4d},<{_format_now()}>,<nmr>,<mock>,<{process}>,<{version}>,\n      <{description}>)\n"
        self.path.write_text(text + entry + END_RECORD)


def _format_now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")
