"""The state of an acquisition according to `audita.txt`, which TopSpin offers in place of a busy query.

From TopSpin 4.2 on the file is a running log, with entries for parameter changes and for the start. Earlier versions
write it only when an acquisition ends.
"""

import re
from enum import Enum, auto
from pathlib import Path

START_ENTRY, CLOSING_ENTRY, TERMINATION = "acquisition in progress", "created by zg", "terminated by command"


class AcquisitionState(Enum):
    UNKNOWN = auto()  # Not started or, before TopSpin 4.2, possibly running.
    RUNNING = auto()
    COMPLETED = auto()
    TERMINATED = auto()  # By stop or halt.


def read_acquisition_state(data_set: Path) -> AcquisitionState:
    """Return the state of the last acquisition in the audit trail of `data_set`."""
    try:
        text = re.sub(r"(?m)^\$\$.*", "", (data_set / "audita.txt").read_text(encoding="latin-1"))
    except FileNotFoundError, PermissionError:  # Windows denies access while TopSpin writes the file.
        return AcquisitionState.UNKNOWN
    _, start_entry, after_start = text.rpartition(START_ENTRY)
    _, closing_entry, after_closing = after_start.rpartition(CLOSING_ENTRY)
    if closing_entry and "##END" in after_closing:
        is_terminated = TERMINATION in after_closing.partition(">)")[0]
        return AcquisitionState.TERMINATED if is_terminated else AcquisitionState.COMPLETED
    return AcquisitionState.RUNNING if start_entry else AcquisitionState.UNKNOWN


def has_ended(data_set: Path) -> bool:
    """Return whether the acquisition in `data_set` has its closing entry. Its `acqus` may be written later."""
    return read_acquisition_state(data_set) in (AcquisitionState.COMPLETED, AcquisitionState.TERMINATED)
