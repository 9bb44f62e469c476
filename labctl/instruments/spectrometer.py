"""The interface between the protocols and every instrument back end."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from pulseprograms.config import SpectrometerConfig
from pulseprograms.sequence import Acquisition

type PollCallback = Callable[[], None]  # Called often while a driver waits. It raises to cancel the acquisition.


class Spectrometer(Protocol):
    def check_connection(self, config: SpectrometerConfig) -> list[str]:
        """Test the connection and each channel of `config` without rf.

        Return one line for each passed test, or raise `InstrumentError`.
        """

    def render_files(self, acquisition: Acquisition, config: SpectrometerConfig) -> dict[str, str]:
        """Return what `acquisition` would send, as text by file name, or raise `LimitError`. Nothing is sent."""

    def acquire_data_set(
        self, acquisition: Acquisition, config: SpectrometerConfig, directory: Path, on_poll: PollCallback
    ) -> None:
        """Write a Bruker data set into `directory`, or raise with the outputs off and the acquisition stopped.

        `directory` exists, and may contain files from a killed attempt at the same acquisition.
        """

    def close(self) -> None: ...


class HardwareSpectrometer(Spectrometer, Protocol):
    """A `Spectrometer` whose instrument outlives the process that drives it."""

    def stop_pending_acquisition(self) -> None:
        """Stop whatever a killed labctl left running, or raise `InstrumentError` if that can't be confirmed."""
