"""The virtual spectrometer's file, and the imperfections of simulated hardware."""

import re
from collections.abc import Iterable, Mapping
from math import ceil
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, PositiveFloat

from labctl.settings.base import Settings, find_key
from labctl.settings.instruments.common import InstrumentSettings, LimitSettings
from labctl.settings.sample import Sample
from labctl.settings.tables import IsotopeTable, PerIsotope
from labctl.spin_system import ISOTOPES

SIGNS = ("phase", "offset", "receiver")
IDEAL_VALUES = {"noise": 1.0, "drift_hz": 0.0, "rf_scale": 1.0, "weak_rf_scale": 1.0, "weak_phase_deg": 0.0}
DEFAULT_PROTON_MHZ = 200.13  # The paper's magnet.

# A probe that doesn't exist, with one coil for the high band (1H and 19F) and one for all other isotopes.
MIN_HIGH_BAND_GAMMA = 0.9
HIGH_BAND_CHANNEL, HIGH_BAND_MAX_POWER_W = {"pulse_90_us": 10.0, "power_w": 20.0}, 50.0
LOW_BAND_CHANNEL, LOW_BAND_MAX_POWER_W = {"pulse_90_us": 12.0, "power_w": 80.0}, 150.0
COMPILED_PULSE_LIMITS = {"long_pulse_hz": 10_000.0, "long_pulse_ms": 500.0}


def _normalize_sign(text: str) -> str:
    words = re.findall(r"[A-Z0-9]+", text.upper())
    isotopes = [word for word in words if word in ISOTOPES]
    signs = [word.lower() for word in words if word not in ISOTOPES]
    if len(isotopes) > 1 or len(signs) != 1 or signs[0] not in SIGNS:
        raise ValueError(f'{text!r} is not one of {", ".join(SIGNS)}, alone or after an isotope, as in "13C offset"')
    return " ".join(isotopes + signs)


def _make_ideal_field(key: str) -> Any:
    return Field(IDEAL_VALUES[key], validate_default=True)


class HardwareImperfections(Settings):
    """How simulated hardware differs from what its file says. Only the simulation reads these."""

    noise: PerIsotope[Annotated[float, Field(ge=0, le=1e9)]] = _make_ideal_field("noise")
    receiver_phase_deg: PerIsotope[float] | None = None  # Drawn from the seed unless given.
    drift_hz: PerIsotope[Annotated[float, Field(ge=-1e4, le=1e4)]] = _make_ideal_field("drift_hz")
    rf_scale: PerIsotope[Annotated[float, Field(ge=0, le=10)]] = _make_ideal_field("rf_scale")
    weak_rf_scale: PerIsotope[Annotated[float, Field(ge=0.5, le=1.4)]] = _make_ideal_field("weak_rf_scale")
    weak_phase_deg: PerIsotope[Annotated[float, Field(ge=-360, le=360)]] | None = None  # Stored only if given.
    rf_spread: float = Field(0, ge=0, le=1)
    shim_hz: float = Field(0, ge=0, le=100)
    reversed: tuple[Annotated[str, AfterValidator(_normalize_sign)], ...] = ()

    def get_value(self, key: str, isotope: str) -> float:
        """Return the imperfection `key`, one of `IDEAL_VALUES`, on the channel of `isotope`."""
        table = getattr(self, key)
        value = table.get(isotope) if table else None
        return IDEAL_VALUES[key] if value is None else value

    def get_sign(self, isotope: str, sign: str) -> int:
        """Return −1 if `sign`, one of `SIGNS`, is reversed on the channel of `isotope`, or else 1."""
        return -1 if sign in self.reversed or f"{isotope} {sign}" in self.reversed else 1


class VirtualLimits(LimitSettings):
    """The limits of the simulated probe, which alone have defaults."""

    max_power_w: IsotopeTable[PositiveFloat] = Field({}, validate_default=True)
    hard_pulse_us: PositiveFloat = 100.0
    long_pulse_hz: PositiveFloat = 1000.0
    long_pulse_ms: PositiveFloat = 200.0
    rf_duty: float = Field(0.05, gt=0, le=1)
    min_recycle_s: PositiveFloat = 1.0
    gradient_percent: float = Field(80.0, ge=0, le=100)
    gradient_ms: float = Field(2.0, ge=0)
    gradient_duty: float = Field(0.01, ge=0, le=1)


class VirtualInstrument(InstrumentSettings, HardwareImperfections):
    """A file that needs only `kind`. `bind_sample` supplies a channel for each isotope of the sample."""

    model_config = ConfigDict(extra="allow")

    kind: Literal["virtual"] = "virtual"
    proton_mhz: float = Field(DEFAULT_PROTON_MHZ, ge=1, le=2000)
    limits: VirtualLimits = VirtualLimits()

    @property
    def simulated(self) -> bool:
        return True

    def admit_compiled_pulses(self) -> Self:
        """Return these settings with the limits that the file leaves open raised to `COMPILED_PULSE_LIMITS`."""
        limits = VirtualLimits.model_validate(COMPILED_PULSE_LIMITS | self.limits.model_dump(exclude_unset=True))
        return self.model_copy(update={"limits": limits})

    def bind_sample(self, sample: Sample) -> Self:
        """Return these settings with the channels, limits and imperfections spelled out for `sample`."""
        table = (self if sample.is_unlike_pair else self.admit_compiled_pulses()).model_dump(exclude_none=True)
        table |= {isotope: {} for isotope in sample.isotopes if isotope not in self}
        for key in IDEAL_VALUES.keys() & table.keys():
            table[key] = {isotope: self.get_value(key, isotope) for isotope in sample.isotopes}
        return InstrumentSettings.bind_sample(self.model_validate(table), sample)

    @classmethod
    def _fill_defaults(cls, table: dict[str, Any]) -> dict[str, Any]:
        isotopes = [key for key, value in table.items() if key in ISOTOPES and isinstance(value, Mapping)]
        try:
            proton_mhz = min(max(1, float(table.get("proton_mhz", DEFAULT_PROTON_MHZ))), 2000)
        except TypeError, ValueError:  # The field's own validation reports it.
            proton_mhz = DEFAULT_PROTON_MHZ
        defaults = make_default_tables(isotopes, proton_mhz)
        filled = table | {isotope: _merge_tables(defaults[isotope], table[isotope]) for isotope in isotopes}
        if isinstance(limits := table.get("limits", {}), Mapping):
            limits = _merge_tables({"max_power_w": {}}, limits)
            if isinstance(powers_w := limits["max_power_w"], Mapping):
                limits["max_power_w"] = _merge_tables(defaults["limits"]["max_power_w"], powers_w)
            filled["limits"] = limits
        return filled


def make_default_tables(isotopes: Iterable[str], proton_mhz: float = DEFAULT_PROTON_MHZ) -> dict[str, dict[str, Any]]:
    """Return the simulated probe's table for each of `isotopes`, and its `limits`, in a magnet of `proton_mhz`.

    >>> make_default_tables(["13C"])["13C"]
    {'mhz': 50.3228, 'pulse_90_us': 12.0, 'power_w': 80.0}
    """
    tables: dict[str, dict[str, Any]] = {}
    max_power_w = {}
    for name in isotopes:
        is_high_band = ISOTOPES[name].relative_gamma > MIN_HIGH_BAND_GAMMA
        mhz = ceil(round(ISOTOPES[name].compute_frequency_mhz(proton_mhz) * 1e4, 3)) / 1e4  # Up to the next 100 Hz.
        tables[name] = {"mhz": mhz, **(HIGH_BAND_CHANNEL if is_high_band else LOW_BAND_CHANNEL)}
        max_power_w[name] = HIGH_BAND_MAX_POWER_W if is_high_band else LOW_BAND_MAX_POWER_W
    return tables | {"limits": VirtualLimits().model_dump() | {"max_power_w": max_power_w}}


def _merge_tables(defaults: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
    """Return `defaults` updated from `table`, whose keys may be in any letter case."""
    return {**defaults, **{find_key(key, defaults) or key: value for key, value in table.items()}}
