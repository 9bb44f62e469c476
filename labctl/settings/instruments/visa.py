"""A home-built bench: a waveform generator and an oscilloscope, reached through VISA."""

import re
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from labctl.settings.base import AnyCase, Name, Settings
from labctl.settings.instruments.common import ChannelSettings, InstrumentSettings
from labctl.spin_system import ISOTOPES
from pulseprograms.waveform import Transmitter

BENCH_CHANNEL_COUNT = 2
ECHO_OVERHEAD_S = 2e-3  # The part of a burst that is reserved for an echo's pulses and margins.


def _normalize_address(text: str) -> str:
    """Return the canonical spelling of an address, so that two files which name the same instrument agree."""
    from pyvisa.rname import InvalidResourceName, ResourceName

    with suppress(InvalidResourceName):
        if re.fullmatch(r"[\w.:/,%\[\]-]+", address := text.strip(), re.ASCII):
            return str(ResourceName.from_string(re.sub(r"(?i)::(socket|instr)$", lambda end: end[0].upper(), address)))
    raise ValueError(f"{text!r} is not a VISA address such as TCPIP::HOST::5025::SOCKET")


class DeviceSettings(Settings):
    address: Annotated[str, Field(max_length=200), AfterValidator(_normalize_address)]
    timeout_s: float = Field(10, ge=0.05, le=600)


class GeneratorSettings(DeviceSettings):
    model: Name = "33522B"
    rate_msa_s: float = Field(10, ge=0.5, le=250)
    slow_rate_msa_s: float = Field(2, ge=0.5, le=250)
    memory_points: int = Field(1_000_000, ge=1000, le=16_777_216)
    longest_burst_ms: float = Field(99, ge=5, le=10_000)  # The amplifiers' gates stay open for a whole burst.
    external_reference: bool = True


class ScopeSettings(DeviceSettings):
    model: Name = "3000T"
    dead_time_us: float = Field(50, ge=0, le=2000)


class BenchChannel(ChannelSettings):
    lo_mhz: float = Field(gt=0, le=2000)
    volts_pp: float = Field(ge=0.001, le=10)  # From the generator into 50 ohm, for `power_w` at the probe.


class VisaInstrument(InstrumentSettings[BenchChannel]):
    kind: Literal["visa"] = "visa"
    generator: GeneratorSettings
    scope: ScopeSettings
    library: Annotated[Literal["@py", "@ivi"], AnyCase] = "@py"
    mock_clock: bool = False

    @property
    def simulated(self) -> bool:
        return self.mock_clock

    @property
    def wired_isotopes(self) -> tuple[str, ...]:
        """The isotopes on channels 1 and 2. The wiring is by falling frequency, whatever the file or the sample."""
        return tuple(sorted(self.entries, key=lambda isotope: -abs(ISOTOPES[isotope].relative_gamma)))

    @property
    def transmitter(self) -> Transmitter:
        generator = self.generator
        return Transmitter(
            {isotope: self[isotope].lo_mhz for isotope in self.wired_isotopes},
            generator.rate_msa_s * 1e6,
            generator.slow_rate_msa_s * 1e6,
            generator.memory_points,
            generator.longest_burst_ms / 1e3,
        )

    @property
    def longest_echo_s(self) -> float:
        """The maximum sum of a sequence's delays while the spins keep their phase."""
        return self.transmitter.max_burst_s - ECHO_OVERHEAD_S

    @model_validator(mode="after")
    def _check_bench(self) -> Self:
        if len(self.entries) > BENCH_CHANNEL_COUNT:
            raise ValueError(f"a VISA bench has {BENCH_CHANNEL_COUNT} channels, too few for {', '.join(self.entries)}")
        if self.limits.gradient_percent:
            raise ValueError("a VISA bench drives no gradient coil: remove the gradient limits")
        if self.generator.address == self.scope.address:
            raise ValueError(f"the generator and the scope have the same address, {self.scope.address}")
        return self
