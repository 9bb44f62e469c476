"""The simulated magnet, probe and receivers, with imperfections that are hidden from the software that drives them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import log, radians, sqrt
from statistics import fmean
from typing import Any

import numpy as np

from labctl.settings.instruments.common import InstrumentSettings
from labctl.settings.instruments.virtual import HardwareImperfections
from labctl.settings.sample import Sample
from labctl.simulation.ensemble import SpinEnsemble
from labctl.simulation.pathways import Evolution, Gradient
from labctl.simulation.states import Complex, Real
from labctl.spin_system import ISOTOPES
from pulseprograms.config import SpectrometerConfig
from pulseprograms.timeline import Timeline

FULL_GRADIENT_HZ = 410e3  # 1H, along 18 mm of sample at 5.35 G/mm.
PHASE_TRANSITION_AMPLITUDES = 0.55, 0.7  # Of a hard pulse. The low-power phase shift fades out between them.
TOLERANCE = 2e-3  # Of the simulation. The paper's ramp is then right to 3e-4, an eighth of the default noise on 1H.
# A thermal line's signal-to-noise ratio in one scan at noise = 1. It is a power of γ, from 400 on 1H to 8 on 13C.
PROTON_SIGNAL_TO_NOISE = 400.0
SENSITIVITY_EXPONENT = log(8 / PROTON_SIGNAL_TO_NOISE, ISOTOPES["13C"].relative_gamma)

type Carriers = Mapping[str, float]  # In Hz above each isotope's 0 ppm.


@dataclass(frozen=True)
class Hardware:
    """`instrument` holds the true pulse lengths and frequencies, before `imperfections`. `seed` draws receiver phases.

    A state is an array with a density matrix for each isochromat.
    """

    instrument: InstrumentSettings[Any]
    sample: Sample
    imperfections: HardwareImperfections
    seed: int

    @cached_property
    def config(self) -> SpectrometerConfig:
        return self.instrument.make_config(self.sample)

    @cached_property
    def ensemble(self) -> SpinEnsemble:
        """The spins, with their offsets above the 0 ppm of their isotopes."""
        self.sample.require_relaxation_times("a simulated spectrometer")
        stated_hz, channels = self.instrument.compute_offsets_hz(self.sample), self.config.channels
        offsets_hz = (
            channels[spin.isotope].carrier_hz
            + stated_hz[label]
            + self.imperfections.get_value("drift_hz", spin.isotope)
            for label, spin in self.sample.items()
        )
        rf_spread, shim_hz = self.imperfections.rf_spread, self.imperfections.shim_hz
        return SpinEnsemble(self.sample.spin_system, tuple(offsets_hz), rf_spread, shim_hz, TOLERANCE)

    @property
    def equilibrium(self) -> Complex:
        return self.ensemble.equilibrium

    @cached_property
    def excitation_key(self) -> Hashable:
        """Equal for all hardware on which a program leaves the spins in the same state."""
        return self.ensemble, self._amplifiers.tobytes(), self.imperfections.reversed

    def play_timeline(self, states: Complex, timeline: Timeline, carriers_hz: Carriers) -> Complex:
        """Return `states` after `timeline`, in the frame that rotates with `carriers_hz`."""
        return self.ensemble.evolve_states(states, self.compile_timeline(timeline, carriers_hz))

    def compile_timeline(self, timeline: Timeline, carriers_hz: Carriers) -> list[Evolution | Gradient]:
        """Return the steps of `timeline` for `ensemble.evolve_states`, in the frame that rotates with `carriers_hz`."""
        ensemble, delay_s = self._get_rotating_frame(carriers_hz), 0.0
        steps: list[Evolution | Gradient] = []
        for segment in timeline:
            duration_s = float(segment.durations_s.sum())
            if segment.drive.any():
                steps += [ensemble.make_delay(delay_s)] if delay_s else []
                fields_hz = self._compute_fields_hz(segment.get_drive(self.config.isotopes))
                steps += ensemble.make_evolutions(segment.durations_s, fields_hz)
                delay_s = 0.0
            else:
                delay_s += duration_s
            if area_s := segment.gradient_percent / 100 * segment.gradient_fill * duration_s:
                steps.append(Gradient(FULL_GRADIENT_HZ * area_s))
        return [*steps, ensemble.make_delay(delay_s)] if delay_s else steps

    def compute_fid(
        self, states: Complex, isotope: str, carriers_hz: Carriers, start_s: float, dwell_s: float, point_count: int
    ) -> Complex:
        """Return the noiseless FID of `isotope` at `start_s` + n·`dwell_s` after `states`, in units of a thermal line.

        It is the conjugate of ⟨I₊⟩ in the frame of `carriers_hz`, at the receiver's own phase.
        """
        index = self.config.isotopes.index(isotope)
        signal = self._get_rotating_frame(carriers_hz).compute_signal(states, index, start_s, dwell_s, point_count)
        fid = signal.conj() * np.exp(1j * self._receiver_phases_rad[index]) / abs(ISOTOPES[isotope].relative_gamma)
        return fid if self.imperfections.get_sign(isotope, "receiver") > 0 else fid.conj()

    def compute_noise_sigma(self, isotope: str, spectral_width_hz: float) -> float:
        """Return one scan's standard deviation in each real or imaginary sample, in units of a thermal line."""
        t2_s = fmean(spin.t2_s for spin in self.ensemble.system.get_spins(isotope))
        signal_to_noise = PROTON_SIGNAL_TO_NOISE * abs(ISOTOPES[isotope].relative_gamma) ** SENSITIVITY_EXPONENT
        return self.imperfections.get_value("noise", isotope) * sqrt(spectral_width_hz * t2_s / 2) / signal_to_noise

    @cached_property
    def _receiver_phases_rad(self) -> Real:
        isotopes, stated_deg = self.config.isotopes, self.imperfections.receiver_phase_deg
        drawn_deg = np.random.default_rng(self.seed).uniform(0, 360, len(isotopes))
        return np.radians([stated_deg[isotope] for isotope in isotopes] if stated_deg else drawn_deg)

    @cached_property
    def _amplifiers(self) -> Real:
        """Each channel's full drive in √W, its field there in Hz, and its relative gain and phase at low power."""
        columns = []
        for isotope, channel in self.config.channels.items():
            keys = "rf_scale", "weak_rf_scale", "weak_phase_deg"
            rf_scale, weak_gain, phase_deg = (self.imperfections.get_value(key, isotope) for key in keys)
            columns.append((sqrt(channel.power_w), channel.hard_field_hz * rf_scale, weak_gain, radians(phase_deg)))
        return np.transpose(columns)

    def _compute_fields_hz(self, drive: Complex) -> Complex:
        """Return the field of `drive`, in √W. Compression and attenuators give weak rf its own gain and phase."""
        full_drive, full_field_hz, weak_gain, weak_phase_rad = self._amplifiers
        fraction = drive / full_drive
        amplitudes = np.minimum(np.abs(fraction), 1)
        phases_rad = weak_phase_rad * np.interp(amplitudes, PHASE_TRANSITION_AMPLITUDES, (1, 0))
        return fraction * full_field_hz * (weak_gain + (1 - weak_gain) * amplitudes**2) * np.exp(1j * phases_rad)

    def _get_rotating_frame(self, carriers_hz: Carriers) -> SpinEnsemble:
        """A channel that `carriers_hz` lacks is not routed, so its frame is arbitrary."""
        isotopes = [spin.isotope.name for spin in self.ensemble.system.spins]
        frame_hz = (carriers_hz.get(isotope, self.config.channels[isotope].carrier_hz) for isotope in isotopes)
        return _subtract_carriers(self.ensemble, tuple(frame_hz))


@lru_cache(maxsize=16)
def _subtract_carriers(ensemble: SpinEnsemble, carriers_hz: tuple[float, ...]) -> SpinEnsemble:
    return replace(ensemble, offsets_hz=tuple(np.subtract(ensemble.offsets_hz, carriers_hz).tolist()))
