"""A data set on the console's disk: its creation from a template, and the validation of the acquired files."""

import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from analysis.errors import DataError
from analysis.readers.bruker import read_parameters
from labctl.errors import InstrumentError
from labctl.instruments.spectrometer import PollCallback
from labctl.instruments.topspin.audit import AcquisitionState, read_acquisition_state
from labctl.instruments.topspin.parameters import list_differences, parse_parameters
from labctl.instruments.topspin.polling import wait_until
from pulseprograms.bruker import Parameters

# Without the template's fid and audit trail, which would be mistaken for a finished acquisition.
TEMPLATE_FILES = ("acqu", "acqus", "pdata/1/proc", "pdata/1/procs", "pdata/1/outd")
SETTLING_S = 3.0  # For the last writes after the closing audit entry. Up to 0.8 s has been seen.


def copy_template(template: Path, data_set: Path, title: str) -> None:
    """Create the directory `data_set` with the parameter files of `template` and the given `title`.

    The copied `acqus` names no program, so that it can't be mistaken for the one that the acquisition writes.
    """
    if not (template / "acqu").is_file():
        raise InstrumentError(f"{template}: no acqu file; expected a template's numbered data set directory")
    (data_set / "pdata" / "1").mkdir(parents=True)
    for name in TEMPLATE_FILES:
        if (template / name).is_file():
            shutil.copyfile(template / name, data_set / name)
    if (acqus := data_set / "acqus").is_file():
        acqus.write_bytes(re.sub(rb"(?<=##\$PULPROG= <)[^>]*", b"", acqus.read_bytes()))
    (data_set / "pdata" / "1" / "title").write_text(f"{title}\n", encoding="ascii")


def read_status_parameters(data_set: Path, names: Iterable[str]) -> Parameters:
    """Return the parameters `names`, such as "P 1", from the `acqus` of `data_set`. A missing one is ""."""
    acqus = read_parameters(data_set / "acqus")

    def get_text(name: str) -> str:
        key, _, index = name.replace("SWH", "SW_h").partition(" ")
        entries = re.findall(r"<[^>]*>|\S+", (acqus.lookup(key) or "").partition(")")[2]) if index else []
        # TopSpin 3.0 still writes SPNAM1 and its like as scalars.
        return entries[int(index)] if index and int(index) < len(entries) else acqus.get_text(key + index)

    return parse_parameters({name: get_text(name) for name in names})


def validate_data_set(data_set: Path, requested: Parameters, timeout_s: float, on_poll: PollCallback) -> str | None:
    """Return the message of the first failed check of the ended `data_set` against `requested`, or None.

    The console may write `acqus` after the closing audit entry, so this waits for it for up to `timeout_s`.
    """
    if read_acquisition_state(data_set) is AcquisitionState.TERMINATED:
        return "it was stopped at the console, by stop or halt"
    if not wait_until(lambda: _has_status_file(data_set), time.time() + max(timeout_s, SETTLING_S), on_poll):
        return "it ended, but TopSpin wrote no complete acqus; check whether the disk is full"
    wait_until(lambda: not _validate_files(data_set, requested), time.time() + SETTLING_S, on_poll)
    return _validate_files(data_set, requested)


def _has_status_file(data_set: Path) -> bool:
    try:
        text = (data_set / "acqus").read_bytes()
    except FileNotFoundError, PermissionError:
        return False
    return b"##END" in text and b"##$PULPROG= <>" not in text


def _validate_files(data_set: Path, requested: Parameters) -> str | None:
    try:
        status = read_status_parameters(data_set, [*requested, "DTYPA"])
    except (DataError, OSError) as error:  # It may be in the middle of being rewritten.
        return f"its acqus can't be read: {error}"
    if isinstance(status["NS"], float) and status["NS"] < float(requested["NS"]):
        return f"it was stopped at the console after {status['NS']:g} of {requested['NS']:g} scans"
    if differences := list_differences(requested, status):
        return f"it ran with other parameters than were set: {'; '.join(differences)}"
    fid = data_set / "fid"
    size = fid.stat().st_size if fid.is_file() else 0
    if size < (expected_size := int(status["TD"]) * (8 if status["DTYPA"] == 2 else 4)):
        return f"its fid has {size} of {expected_size} bytes; check whether the disk is full"
    if any(re.search(rb"<adcOverflow>\s*yes", info.read_bytes(), re.I) for info in data_set.glob("adcInfo*.xml")):
        return (
            f"the receiver overflowed at RG = {status['RG']:g}; "
            f"lower receiver_gain of {status['NUC1']}, and start a new run"
        )
    return None
