"""The best values so far, from which a calibration plans its next acquisitions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import hypot, inf
from typing import Self

from labctl.protocols.calibration.presets import DEFAULT_PRESET, FAST_PRESET, CalibrationPreset
from labctl.protocols.calibration.steps import Kind, list_coupled_spins
from labctl.settings.sample import Sample
from labctl.settings.setup import Setup
from pulseprograms.config import SpectrometerConfig

RAMP_FIELD_HZ = 600.0
MAX_LIMIT_FRACTION = 0.7  # Of `long_pulse_hz`: the true field is not yet known, and must not pass that limit.


@dataclass(frozen=True)
class PriorEstimate:
    """Each mapping goes by spin label. `config` has every sign at +1, and the carriers of the instrument file."""

    sample: Sample
    config: SpectrometerConfig
    resonances_hz: Mapping[str, float]  # The value of `carrier_hz` that puts a spin on resonance.
    couplings_hz: Mapping[str, tuple[float, ...]]  # To the spins of `list_coupled_spins`.
    relaxation_s: Mapping[tuple[Kind, str], float | None]  # By "t1" or "t2" and label.
    axes: Mapping[str, tuple[int, float]]  # By isotope: a run's point count and spectral width in Hz.
    dummy_scan_counts: Mapping[str, int]  # By isotope.
    max_echo_s: float
    preset: CalibrationPreset

    @classmethod
    def from_setup(cls, setup: Setup) -> Self:
        """Start from the instrument file, so that correcting it always helps, and from the sample as last measured."""
        sample, stated, instrument = setup.sample, setup.stated_sample, setup.instrument
        config = instrument.make_config(stated)
        resonances_hz = {
            label: config.channels[stated[label].isotope].carrier_hz + offset_hz
            for label, offset_hz in instrument.compute_offsets_hz(stated).items()
        }
        relaxation_s: dict[tuple[Kind, str], float | None] = {}
        for label, spin in sample.items():
            relaxation_s |= {("t1", label): spin.t1_s, ("t2", label): spin.t2_s}
        couplings_hz = {
            label: tuple(sample.get_coupling_hz(label, other) for other in list_coupled_spins(stated, label))
            for label in sample.labels
        }
        axes = {name: (setup.get_point_count(name), setup.get_spectral_width_hz(name)) for name in sample.isotopes}
        dummy_scan_counts = {name: instrument[name].dummy_scans or 0 for name in sample.isotopes}
        max_echo_s = instrument.longest_echo_s if instrument.kind == "visa" else inf
        preset = FAST_PRESET if setup.protocol.preset == "fast" else DEFAULT_PRESET
        return cls(
            stated, config, resonances_hz, couplings_hz, relaxation_s, axes, dummy_scan_counts, max_echo_s, preset
        )

    @property
    def weak_field_hz(self) -> float:
        """The field at which low power is measured."""
        return min(RAMP_FIELD_HZ, MAX_LIMIT_FRACTION * self.config.limits.long_pulse_hz)

    def compute_effective_field_hz(self, label: str) -> float:
        """Return the rms rate at which the lines of the spin `label` nutate in `weak_field_hz`."""
        return hypot(self.weak_field_hz, *(j_hz / 2 for j_hz in self.couplings_hz[label]))

    def get_coupling_hz(self, label: str, other: str) -> float:
        """Return the coupling to the spin `other`, as the multiplet of the spin `label` shows it."""
        return self.couplings_hz[label][list_coupled_spins(self.sample, label).index(other)]

    def list_like_spins(self, label: str) -> tuple[str, ...]:
        """Return the labels of all spins on the channel of the spin `label`, itself included."""
        return self.sample.get_labels(self.sample[label].isotope)

    def replace_relaxation(self, kind: Kind, label: str, time_s: float) -> Self:
        """Return a copy in which the spin `label` has `time_s` as its "t1" or "t2"."""
        return replace(self, relaxation_s={**self.relaxation_s, (kind, label): time_s})
