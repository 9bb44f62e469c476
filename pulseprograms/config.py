"""The properties of an instrument on which a sequence's powers, phases and limits depend."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from pulseprograms.errors import ProgramError

MAX_CHANNEL_COUNT = 3


@dataclass(frozen=True)
class Channel:
    """The transmitter and receiver of one isotope. A sign of −1 means that the hardware reverses that quantity."""

    mhz: float  # At 0 ppm.
    carrier_hz: float  # Above `mhz`.
    pulse_90_us: float
    power_w: float
    weak_gain: float = 1.0  # The field at ramp power, over what the hard pulse predicts.
    phase_sign: int = 1
    offset_sign: int = 1
    receiver_sign: int = 1  # The raw data stays as it is, and the analysis mirrors it.
    receiver_gain: float = 32.0
    weak_phase_deg: float = 0.0  # Of shapes relative to hard pulses, once the signs are allowed for.

    @property
    def hard_field_hz(self) -> float:
        return 1e6 / (4 * self.pulse_90_us)

    def compute_power_w(self, field_hz: float) -> float:
        """Return the power of a shaped pulse whose peak field is `field_hz`."""
        return self.power_w * (field_hz / (self.weak_gain * self.hard_field_hz)) ** 2


@dataclass(frozen=True)
class ProbeLimits:
    """The probe's ratings. Rf above `long_pulse_hz` counts as a hard pulse; duty cycles are fractions of a scan."""

    max_power_w: Mapping[str, float]  # By isotope.
    hard_pulse_us: float
    long_pulse_hz: float
    long_pulse_ms: float
    rf_duty: float
    min_recycle_s: float
    gradient_percent: float = 0.0  # Zero where there is no coil.
    gradient_ms: float = 0.0
    gradient_duty: float = 0.0


@dataclass(frozen=True)
class SpectrometerConfig:
    """The channels of the sample's isotopes, by isotope name, and the probe's limits."""

    channels: Mapping[str, Channel]
    limits: ProbeLimits
    simulated: bool = False  # Its powers belong to no real probe.

    @property
    def isotopes(self) -> tuple[str, ...]:
        return tuple(self.channels)

    @property
    def has_gradients(self) -> bool:
        return self.limits.gradient_percent > 0

    def replace_channel(self, isotope: str, **changes: Any) -> Self:
        """Return a copy in which the channel of `isotope` has the field values `changes`."""
        return replace(self, channels={**self.channels, isotope: replace(self.channels[isotope], **changes)})

    def require_channels(self, isotopes: Iterable[str], program_name: str) -> None:
        """Raise `ProgramError`, naming `program_name`, unless each of `isotopes` has a channel."""
        if missing := [isotope for isotope in isotopes if isotope not in self.channels]:
            raise ProgramError(
                f"{program_name} needs a channel for {', '.join(missing)}; the channels are {', '.join(self.channels)}"
            )
