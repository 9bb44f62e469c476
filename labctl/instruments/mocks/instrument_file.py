"""The instrument file that a mock writes once it is ready."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from labctl.errors import InputError
from labctl.files import write_text
from labctl.settings.instruments.virtual import VirtualInstrument, make_default_tables
from labctl.settings.sample import Sample

HEADER = "# Written by labctl mock. NOT FOR HARDWARE: its powers and limits belong to no real probe.\n"


def make_probe_tables(sample: Sample) -> dict[str, dict[str, Any]]:
    """Return the channel tables and the limits that the virtual spectrometer has for `sample`."""
    limits = VirtualInstrument.model_validate({}).bind_sample(sample).limits
    return make_default_tables(sample.isotopes) | {"limits": limits.model_dump()}


def claim_instrument_file(directory: Path) -> Path:
    """Return the path of the instrument file in `directory`, after removing an earlier mock's file.

    The file's existence then signals that the mock is ready.
    """
    path = directory / "instrument.toml"
    if path.exists() and not path.read_text(encoding="utf-8", errors="replace").startswith(HEADER):
        raise InputError(f"{path}: no mock wrote this file, so it is not overwritten; choose another directory")
    directory.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    return path


def write_instrument_file(path: Path, table: Mapping[str, Any]) -> None:
    """Write `table` to `path` as TOML, under a header that marks it as a mock's."""
    write_text(path, HEADER + tomli_w.dumps(table))
