"""Interface for TopSpin commands: query the version, set parameters, start or stop an acquisition."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

MOCK_VERSION = "labctl mock"


class TopSpinConnection(Protocol):
    """Each call returns or raises `InstrumentError` within the timeout, and never receives another call's reply."""

    def get_version(self) -> str: ...

    def set_parameters(self, data_set: Path, values: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
        """Open `data_set`, set `values`, and return the console's values of the parameters `names`."""

    def start_acquisition(self, data_set: Path) -> None:
        """Send `zg` for `data_set`. Returning implies neither that the acquisition started nor that it ended."""

    def stop_acquisition(self) -> None:
        """Send `stop`, after every earlier command."""
