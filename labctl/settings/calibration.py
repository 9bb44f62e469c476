"""What `labctl calibrate` measured, and where it is stored: beside the instrument file, a directory for each sample."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    AwareDatetime,
    Field,
    NonNegativeFloat,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from labctl.settings.base import Settings
from labctl.settings.instruments import Instrument, load_instrument
from labctl.settings.sample import Sample, load_sample
from labctl.spin_system import ISOTOPES
from pulseprograms.config import SpectrometerConfig

# Of a measured field over the stated one. Beyond these the hardware is faulty, and no power may be derived from it.
MIN_GAIN, MAX_GAIN = 0.6, 1.6

Sign = Literal[-1, 1]
CouplingHz = Annotated[float, Field(ge=-1e4, le=1e4)]


class ChannelCalibration(Settings):
    """One isotope's transmitter and receiver. Errors are 1σ. `pulseprograms.config.Channel` defines gain and signs."""

    carrier_hz: float
    carrier_err_hz: NonNegativeFloat
    pulse_90_us: float = Field(ge=0.5, le=2000)
    pulse_90_err_us: NonNegativeFloat
    weak_gain: float = Field(ge=MIN_GAIN, le=MAX_GAIN)
    weak_gain_err: NonNegativeFloat
    weak_phase_deg: float | None = Field(None, ge=-180, le=180)  # None in a file of release 0.1.0.
    weak_phase_err_deg: NonNegativeFloat | None = None
    receiver_phase_deg: float  # Informative only: each run takes its phase from its own reference.
    receiver_phase_err_deg: NonNegativeFloat
    phase_sense: Sign
    offset_sense: Sign
    receiver_sense: Sign
    carrier_sense: Sign  # −1 where raising `carrier_hz` lowers the carrier, as on the wrong sideband.
    made_with: dict[str, float]  # The powers and frequencies of the instrument file.


class SpinCalibration(Settings):
    """One spin's shift and relaxation times. Errors are 1σ. A channel's only spin lies on its carrier."""

    offset_hz: float | None = Field(None, ge=-1e6, le=1e6)  # Above the carrier of a channel with several spins.
    offset_err_hz: NonNegativeFloat | None = None
    t1_s: float = Field(ge=1e-3, le=1000)
    t1_err_s: NonNegativeFloat
    t2_s: float = Field(ge=1e-3, le=1000)
    t2_err_s: NonNegativeFloat


class Calibration(Settings):
    """`channels` goes by isotope, `spins` by label, and `j_hz` is one number or a table of pairs, as in the sample.

    In TOML and JSON each channel is a top-level table, which a spin that is named after its isotope shares.
    """

    date: AwareDatetime
    kind: str
    simulated: bool
    j_hz: CouplingHz | dict[str, CouplingHz]
    j_err_hz: NonNegativeFloat | dict[str, NonNegativeFloat]
    channels: dict[str, ChannelCalibration]
    spins: dict[str, SpinCalibration]
    sample: Sample  # As its file stated it.

    @classmethod
    def _split_isotope_tables(cls, table: Mapping[str, Any]) -> dict[str, Any]:
        tables = {key: value for key, value in table.items() if key in ISOTOPES and isinstance(value, Mapping)}
        if not tables or not isinstance(spins := table.get("spins", {}), Mapping):
            return dict(table)
        channels, spins = {}, dict(spins)
        for isotope, values in tables.items():
            channels[isotope] = {key: value for key, value in values.items() if key not in SpinCalibration.model_fields}
            if spin := {key: value for key, value in values.items() if key in SpinCalibration.model_fields}:
                spins[isotope] = spin
        general = {key: value for key, value in table.items() if key not in tables}
        return general | {"channels": channels, "spins": spins}

    @model_validator(mode="wrap")
    @classmethod
    def _read_stored_form(cls, table: Any, handler: Any) -> Any:
        return handler(cls._split_isotope_tables(table) if isinstance(table, Mapping) else table)

    @model_serializer(mode="wrap")
    def _write_stored_form(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        table = handler(self)
        spins = table.pop("spins")
        channels = {isotope: values | spins.pop(isotope, {}) for isotope, values in table.pop("channels").items()}
        return table | channels | ({"spins": spins} if spins else {})

    @model_validator(mode="after")
    def _require_sample_tables(self) -> Self:
        isotopes = self.sample.isotopes
        if set(self.channels) != set(isotopes) or set(self.spins) != set(self.sample.labels):
            raise ValueError(
                f"it has the channels {', '.join(self.channels)} and the spins {', '.join(self.spins)}; expected "
                f"{', '.join(isotopes)} and {', '.join(self.sample.labels)}, as in its sample. Calibrate again"
            )
        return self

    @property
    def age(self) -> timedelta:
        return datetime.now(UTC) - self.date

    @property
    def couplings_hz(self) -> dict[str, tuple[float, float]]:
        """Each coupling and its error, by a pair of labels such as "1H-13C"."""
        pair = "-".join(self.sample.labels)
        values_hz, errors_hz = (one if isinstance(one, dict) else {pair: one} for one in (self.j_hz, self.j_err_hz))
        return {pair: (value_hz, errors_hz.get(pair, 0.0)) for pair, value_hz in values_hz.items()}

    @property
    def measured_sample(self) -> Sample:
        """The sample with the measured couplings, relaxation times and, where spins share a channel, shifts."""
        table = self.sample.model_dump()
        table["j_hz"] = self.j_hz
        for label, measured in self.spins.items():
            channel = self.channels[self.sample[label].isotope]
            table[label] |= {"t1_s": measured.t1_s, "t2_s": measured.t2_s}
            if measured.offset_hz is not None:
                table[label]["ppm"] = (channel.carrier_hz + measured.offset_hz) / channel.made_with["mhz"]
        return Sample.from_table(table, "the calibration")

    def apply_to(self, config: SpectrometerConfig) -> SpectrometerConfig:
        """Return `config` with the measured carriers, pulses, gains, phases and signs."""
        for isotope, channel in self.channels.items():
            config = config.replace_channel(
                isotope,
                carrier_hz=channel.carrier_hz,
                pulse_90_us=channel.pulse_90_us,
                weak_gain=channel.weak_gain,
                weak_phase_deg=channel.weak_phase_deg or 0.0,
                phase_sign=channel.phase_sense,
                offset_sign=channel.offset_sense,
                receiver_sign=channel.receiver_sense,
            )
        return config

    def is_mirrored(self, isotope: str, *, reverse: bool) -> bool:
        """Return whether a spectrum of `isotope` runs against the convention when it is read with `reverse`.

        If it doesn't, a positive coupling puts the coupled spin at +1 in the line at higher ppm.
        """
        return (self.channels[isotope].receiver_sense < 0) != reverse

    def get_invalidation_reason(self, instrument: Instrument, sample: Sample) -> str | None:
        """Return why this calibration doesn't hold for `instrument` and `sample`, or None if it does."""
        if self.kind != instrument.kind:
            return f"it was made on a {self.kind} instrument"
        if self.simulated != instrument.simulated:
            return "it was made on " + ("a simulated instrument" if self.simulated else "real hardware")
        if self.sample != sample:
            return "the sample file changed"
        instrument = instrument.bind_sample(sample)
        for isotope, channel in self.channels.items():
            stored, current = channel.made_with, get_channel_conditions(instrument, isotope)
            if changed := [key for key in stored | current if stored.get(key) != current.get(key)]:
                return f"{' and '.join(changed)} of {isotope} changed"
            if not MIN_GAIN <= instrument[isotope].pulse_90_us / channel.pulse_90_us <= MAX_GAIN:
                return f"pulse_90_us of {isotope} is now far from the measured {channel.pulse_90_us:.4g}"
        return None

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_none=True))


def get_channel_conditions(instrument: Instrument, isotope: str) -> dict[str, float]:
    """Return the powers and frequencies in the `isotope` table of `instrument`, on which a calibration depends."""
    return instrument[isotope].model_dump(include={"mhz", "ppm", "power_w", "lo_mhz", "volts_pp"}, exclude_none=True)


def get_calibration_directory(instrument_file: Path, sample: Sample) -> Path:
    """Return the directory of all calibrations of `instrument_file` on `sample`. Their names sort by date."""
    slug = re.sub(r"[^a-z0-9]+", "-", sample.name.lower()).strip("-")[:40]
    name = f"{slug}-{sha256(sample.name.encode()).hexdigest()[:6]}"  # A sample's name is arbitrary text.
    file = instrument_file.resolve() if instrument_file.is_symlink() else instrument_file
    return file.with_name(f"{file.stem}.calibrations") / name.lstrip("-")


def load_newest_calibration(instrument_file: Path, sample: Sample) -> Calibration | None:
    """Return the last calibration stored for `instrument_file` and `sample`, whether or not it still holds."""
    path = max(get_calibration_directory(instrument_file, sample).glob("[0-9]*.toml"), default=None)
    return Calibration.load(path) if path else None


def current_calibration(instrument_file: str | Path, sample: str | Path | Sample) -> Calibration | None:
    """Return the calibration that a run on `instrument_file` and `sample` would use. It has a `date` and an `age`."""
    sample = load_sample(sample)
    newest = load_newest_calibration(Path(instrument_file), sample)
    if not newest or newest.get_invalidation_reason(load_instrument(instrument_file), sample):
        return None
    return newest
