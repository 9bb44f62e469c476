"""Instrument files. Each kind has its module."""

from pathlib import Path
from typing import Annotated, get_args

from pydantic import Field

from labctl.errors import InputError
from labctl.settings.base import find_key, read_toml
from labctl.settings.instruments.manual import ManualInstrument
from labctl.settings.instruments.spinq import SpinQInstrument
from labctl.settings.instruments.topspin import TopSpinInstrument
from labctl.settings.instruments.virtual import VirtualInstrument
from labctl.settings.instruments.visa import VisaInstrument

AnyKind = ManualInstrument | SpinQInstrument | TopSpinInstrument | VirtualInstrument | VisaInstrument
Instrument = Annotated[AnyKind, Field(discriminator="kind")]
KINDS = {model.model_fields["kind"].default: model for model in get_args(AnyKind)}


def get_instrument_path(instrument: str | Path, relative_to: Path | None = None) -> Path | None:
    """Return the path `instrument`, which is relative to the file `relative_to`, or None for the built-in "virtual"."""
    if str(instrument).strip().lower() == "virtual":
        return None
    return relative_to.parent / instrument if relative_to else Path(instrument)


def load_instrument(instrument: str | Path, relative_to: Path | None = None) -> Instrument:
    """Return the built-in "virtual", or the settings at the path `instrument`, relative to the file `relative_to`."""
    if not (path := get_instrument_path(instrument, relative_to)):
        return VirtualInstrument.model_validate({})
    if relative_to and not path.is_file():
        raise InputError(f'{relative_to}: the instrument {str(instrument)!r} is neither "virtual" nor a file')
    table = read_toml(path)
    kind = str(table.pop(find_key("kind", table) or "kind", "")).strip().lower()
    if kind not in KINDS:
        raise InputError(f"{path}: kind must be one of {', '.join(KINDS)}" + (f", not {kind!r}" if kind else ""))
    return KINDS[kind].from_table(table, path).resolve_paths(path.resolve())
