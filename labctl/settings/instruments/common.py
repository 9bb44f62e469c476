"""The keys that the files of all kinds of instrument have in common."""

from itertools import combinations
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from labctl.errors import InputError
from labctl.settings.base import Name, Settings
from labctl.settings.sample import Sample
from labctl.settings.tables import IsotopeTable, PerIsotope
from labctl.spin_system import ISOTOPES
from pulseprograms.config import MAX_CHANNEL_COUNT, Channel, ProbeLimits, SpectrometerConfig

FREQUENCY_RATIO_TOLERANCE = 0.02


class LimitSettings(Settings):
    """These have no defaults: they come from the probe's data sheet. See `pulseprograms.config.ProbeLimits`."""

    max_power_w: IsotopeTable[PositiveFloat]
    hard_pulse_us: PositiveFloat
    long_pulse_hz: PositiveFloat
    long_pulse_ms: PositiveFloat
    rf_duty: float = Field(gt=0, le=1)
    min_recycle_s: PositiveFloat
    gradient_percent: float = Field(0, ge=0, le=100)
    gradient_ms: float = Field(0, ge=0)
    gradient_duty: float = Field(0, ge=0, le=1)

    @model_validator(mode="after")
    def _check_gradient_limits(self) -> Self:
        if self.gradient_percent and not (self.gradient_ms and self.gradient_duty):
            raise ValueError("a gradient coil needs gradient_ms and gradient_duty beside gradient_percent")
        if 0 < self.gradient_percent <= 1:
            raise ValueError(
                f"gradient_percent is {self.gradient_percent:g}, too weak to dephase; it runs from 0 to 100, not to 1"
            )
        return self


class ChannelSettings(Settings):
    """The table of one isotope."""

    mhz: float = Field(gt=0, le=2000)  # At 0 ppm.
    pulse_90_us: float = Field(ge=1, le=1000)
    power_w: PositiveFloat
    ppm: float | None = Field(None, ge=-1000, le=1000)  # The carrier, where the sample's shifts are not near enough.
    receiver_gain: PositiveFloat = 32.0
    dummy_scans: int | None = Field(None, ge=0, le=1000)
    points: int | None = Field(None, ge=256, le=2**20)  # Complex.
    spectral_width_hz: float | None = Field(None, ge=100, le=1e6)


class InstrumentSettings[C: ChannelSettings = ChannelSettings](IsotopeTable[C]):
    """An instrument file, with a table of type `C` for each isotope that it has a channel for."""

    name: Name | None = None
    limits: LimitSettings

    @property
    def simulated(self) -> bool:
        """Whether the instrument has no real probe."""
        return False

    def resolve_paths(self, path: Path) -> Self:
        """Return these settings with the paths in them, which are relative to the file `path`, made absolute."""
        return self

    def admit_compiled_pulses(self) -> Self:
        """Return these settings for a compiled memory. A real probe's limits stay as its file gives them."""
        return self

    def bind_sample(self, sample: Sample) -> Self:
        """Return these settings with every `PerIsotope` value spelled out for the isotopes of `sample`.

        Raises `InputError` if a channel is lacking. Binding the result again changes nothing.
        """
        if len(sample.isotopes) > MAX_CHANNEL_COUNT:
            raise InputError(
                f"the sample {sample.name!r} needs a channel for each of {', '.join(sample.isotopes)}; "
                f"the maximum is {MAX_CHANNEL_COUNT} channels"
            )
        if missing := [isotope for isotope in sample.isotopes if isotope not in self]:
            raise InputError(
                f"the sample {sample.name!r} needs a {missing[0]} channel, but the instrument has only "
                f"{', '.join(self.entries)}. If the probe has one, add [{missing[0]}] and its max_power_w to the file"
            )
        tables = {name: value for name, value in vars(self).items() if isinstance(value, PerIsotope)}
        try:
            update = {name: table.broadcast_entries(sample.isotopes, name) for name, table in tables.items()}
        except ValueError as error:
            raise InputError(f"{error}, which the sample {sample.name!r} needs") from None
        return self.model_copy(update=update)

    def make_config(self, sample: Sample) -> SpectrometerConfig:
        """Return the channels for `sample` as the file describes them, each carrier centred on its isotope's spins."""
        instrument, channels = self.bind_sample(sample), {}
        for isotope in sample.isotopes:
            channel = instrument[isotope]
            ppm = sample.get_center_ppm(isotope) if channel.ppm is None else channel.ppm
            channels[isotope] = Channel(
                channel.mhz,
                (ppm or 0) * channel.mhz,
                channel.pulse_90_us,
                channel.power_w,
                receiver_gain=channel.receiver_gain,
            )
        return SpectrometerConfig(channels, ProbeLimits(**instrument.limits.model_dump()), self.simulated)

    def compute_offsets_hz(self, sample: Sample) -> dict[str, float]:
        """Return by label each spin's offset above the carrier that `make_config(sample)` gives its isotope."""
        instrument = self.bind_sample(sample)
        return {
            label: ((spin.ppm or 0) - (sample.get_center_ppm(spin.isotope) or 0)) * instrument[spin.isotope].mhz
            for label, spin in sample.items()
        }

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        if not (self.entries or self.simulated):
            raise ValueError("the instrument has no channel; expected a table for each isotope, such as [1H]")
        if missing := [isotope for isotope in self.entries if isotope not in self.limits.max_power_w]:
            raise ValueError(f"limits.max_power_w.{missing[0]} is missing")
        for (first, first_channel), (second, second_channel) in combinations(self.items(), 2):
            expected_mhz = first_channel.mhz * abs(ISOTOPES[second].relative_gamma / ISOTOPES[first].relative_gamma)
            if not self.simulated and abs(second_channel.mhz / expected_mhz - 1) > FREQUENCY_RATIO_TOLERANCE:
                raise ValueError(
                    f"{second}.mhz is {second_channel.mhz:g}; expected about {expected_mhz:.4g} in a magnet where "
                    f"{first}.mhz is {first_channel.mhz:g}"
                )
        return self
