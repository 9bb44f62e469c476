"""The record of an acquisition that was started on the console, which continues even if labctl is killed."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from labctl.errors import InstrumentError
from labctl.files import write_text

PENDING_FILE = "labctl_ticket.json"


class PendingAcquisition(BaseModel, frozen=True):
    data_set: Path
    deadline: float  # Unix time.
    parameters: dict[str, float | str]  # PULPROG and SPNAM end in a digest of the file that they name.

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Return the record stored at `path`, or None if there is no such file."""
        try:
            return cls.model_validate_json(path.read_bytes()) if path.is_file() else None
        except ValidationError:
            raise InstrumentError(
                f"{path}: not a valid record of a pending acquisition; delete it once the console is idle"
            ) from None

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=1))
