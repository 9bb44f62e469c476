"""A SpinQ Gemini Lab, reached through the TCP server on its tablet."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from labctl.settings.base import Name
from labctl.settings.instruments.common import ChannelSettings, InstrumentSettings, LimitSettings
from labctl.settings.sample import Sample
from labctl.settings.tables import IsotopeTable

CHANNEL_ISOTOPES = ("1H", "31P")  # By the console's channel number.
SAMPLE_RATES_HZ = (10_000, 20_000, 50_000, 100_000)
POINT_COUNTS = (1024, 2048, 4096, 8192)
PASSWORD_VARIABLE = "LABCTL_SPINQ_PASSWORD"
# The console takes amplitudes in percent and states no power, so 100% counts as this power in the limit checks.
FULL_SCALE_W = 1.0


def _normalize_host(text: str) -> str:
    host = text.strip().lower()
    if not re.fullmatch(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?", host):
        raise ValueError(f'{text!r} is not an IPv4 address or a host name; expected one without a port, as "10.0.0.5"')
    return host


class SpinQLimits(LimitSettings):
    max_power_w: IsotopeTable[PositiveFloat] = Field(
        dict.fromkeys(CHANNEL_ISOTOPES, FULL_SCALE_W), validate_default=True
    )


class SpinQChannel(ChannelSettings):
    """`ppm` is the shift of the console's own frequency, from which carrier offsets count."""

    amplitude_percent: float = Field(100, ge=1, le=100)  # Of hard pulses.
    power_w: PositiveFloat = FULL_SCALE_W  # Derived from `amplitude_percent`.
    points: int = 4096
    spectral_width_hz: float = SAMPLE_RATES_HZ[0]

    @model_validator(mode="after")
    def _check_axis_and_derive_power(self) -> Self:
        for key, allowed in (("points", POINT_COUNTS), ("spectral_width_hz", SAMPLE_RATES_HZ)):
            if (value := getattr(self, key)) not in allowed:
                raise ValueError(f"{key} is {value:g}; expected one of {', '.join(map(str, allowed))}")
        power_w = FULL_SCALE_W * (self.amplitude_percent / 100) ** 2
        if "power_w" in self.model_fields_set and self.power_w != power_w:
            raise ValueError("a SpinQ console takes no power_w; set amplitude_percent instead")
        vars(self)["power_w"] = power_w
        return self


class SpinQInstrument(InstrumentSettings[SpinQChannel]):
    """It has no password, since these settings are stored with every run. See `PASSWORD_VARIABLE`."""

    kind: Literal["spinq"] = "spinq"
    host: Annotated[str, Field(max_length=253), AfterValidator(_normalize_host)]
    port: int = Field(8181, ge=1, le=65535)
    account: Name = "labctl"
    timeout_s: float = Field(30, ge=0.05, le=600)  # For a reply, and for a task beyond its own duration.
    queue_timeout_s: float = Field(1800, ge=0.05, le=86_400)  # For other users' tasks to end.
    max_segments: int = Field(1000, ge=10, le=50_000)  # On one channel in one task.
    mock_clock: bool = False  # Tasks take no real time. Only a mock accepts it.
    limits: SpinQLimits

    @property
    def simulated(self) -> bool:
        return self.mock_clock

    def bind_sample(self, sample: Sample) -> Self:
        """Return these settings with each `ppm` spelled out. By default the console is on the lines of `sample`."""
        table = self.model_dump(exclude_none=True)
        for isotope in set(sample.isotopes) & set(self.entries):
            table[isotope].setdefault("ppm", sample.get_center_ppm(isotope) or 0.0)
        return InstrumentSettings.bind_sample(self.model_validate(table), sample)

    @classmethod
    def _normalize_extra_key(cls, key: str, value: Any) -> str:
        if key.strip().casefold() == "password":
            raise ValueError(f"remove password, since runs store this file's values; set {PASSWORD_VARIABLE} instead")
        if (isotope := super()._normalize_extra_key(key, value)) not in CHANNEL_ISOTOPES:
            raise ValueError(f"a Gemini Lab has no {isotope} channel; expected {' and '.join(CHANNEL_ISOTOPES)}")
        return isotope

    @model_validator(mode="after")
    def _check_gradient_limits(self) -> Self:
        if self.limits.gradient_percent:
            raise ValueError("labctl plays no gradients on a Gemini Lab: remove the gradient limits")
        return self
