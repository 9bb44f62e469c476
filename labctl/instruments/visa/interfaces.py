"""The interfaces of a generator driver and a scope driver. Each isotope has the same channel number on both."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from labctl.instruments.visa.connection import VisaConnection
from labctl.settings.instruments.visa import GeneratorSettings
from pulseprograms.waveform import Burst


@dataclass(frozen=True)
class OutputSettings:
    """The generator settings that determine how much rf a burst's codes produce."""

    rate_hz: float
    volts_pp: tuple[float, ...]  # Of full scale into 50 ohm, for each channel from channel 1.


@dataclass(frozen=True, eq=False)
class ScopeTrace:
    volts: NDArray[np.float32]  # Infinite where the scope clipped, and NaN where it has no sample.
    start_s: float  # From the trigger.
    step_s: float


class Generator(Protocol):
    MODEL_PATTERN: ClassVar[str]  # A regular expression that the reply to *IDN? must match.

    def __init__(self, connection: VisaConnection, settings: GeneratorSettings) -> None: ...

    def reset_state(self) -> None:
        """From any state, prepare to play one burst for each trigger, with the outputs and the gate off."""

    def load_burst(self, burst: Burst, output: OutputSettings) -> None:
        """Make the next trigger play `burst` with the settings `output`."""

    def read_output(self, burst: Burst) -> OutputSettings:
        """Return the settings that the instrument reports. Raise unless a trigger would play `burst` once."""

    def enable_outputs(self, burst: Burst) -> None:
        """Switch on the outputs that `burst` has codes for, and leave the gate off."""

    def set_gate(self, enabled: bool) -> None:
        """Set whether bursts open the amplifiers' gates."""

    def trigger_burst(self, duration_s: float) -> None:
        """Play the loaded burst, and return when it has ended."""

    def disable_outputs(self) -> None:
        """Switch off the gate and all outputs, and verify it."""

    def list_commands(self, burst: Burst, output: OutputSettings) -> list[str]:
        """Return the commands that would load and play `burst`, without sending any."""


class Scope(Protocol):
    MODEL_PATTERN: ClassVar[str]

    def __init__(self, connection: VisaConnection) -> None: ...

    def reset_state(self) -> None: ...

    def configure_channel(self, channel: int, range_v: float, acquisition_time_s: float) -> None:
        """Prepare to record `channel` from the gate's falling edge, and verify the settings."""

    def start(self) -> None:
        """Start a single acquisition."""

    def is_armed(self) -> bool:
        """Return whether the scope has become ready for the trigger since the last call."""

    def is_running(self) -> bool: ...

    def was_triggered(self) -> bool:
        """Return whether a trigger has occurred since the last call."""

    def fetch_trace(self) -> ScopeTrace: ...

    def stop(self) -> None: ...
