"""Transmitters, spins and receivers: from a task's parameters, and nothing else, to its FIDs."""

from dataclasses import dataclass, replace
from math import ceil, pi, sqrt
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from labctl.instruments.mocks.spinq.parameters import TaskParameters, WireSegment
from labctl.instruments.virtual.hardware import Carriers, Hardware
from labctl.settings.instruments.spinq import CHANNEL_ISOTOPES, FULL_SCALE_W, SpinQInstrument
from labctl.settings.instruments.virtual import HardwareImperfections
from labctl.settings.sample import BUILT_IN, Sample
from labctl.spin_system import ISOTOPES
from pulseprograms.timeline import RfSegment, Timeline, make_delay_segment

# A permanent magnet's inhomogeneity, in Hz on 1H. The spread acts throughout a scan, through isochromats. The
# Lorentzian acts on the FID alone, and hides that the isochromats are few.
FIELD_SPREAD_HZ, LORENTZIAN_WIDTH_HZ = 25.0, 20.0
TASK_OVERHEAD_S = 2.0
DEAD_TIME_S = 20e-6
MAX_CYCLES_PER_INTERVAL = 1 / 60  # Of a segment's own offset.
MAX_INTERVALS_PER_SEGMENT = 10_000
LINE_AMPLITUDE_RANGE = 50, 3000  # Of a thermal line, in the tablet's arbitrary units.
METHYL_PROTON_COUNT, METHYL_PPM, METHYL_J_HZ = 6, 3.8, 12.0  # Of dimethyl phosphite.


@dataclass
class SpinGroup:
    """Spins that evolve on their own. `weights` is their signal by isotope, relative to that of one spin."""

    hardware: Hardware
    weights: dict[str, int]

    def __post_init__(self) -> None:
        self.states = self.hardware.equilibrium

    def play_timeline(self, timeline: Timeline, carriers_hz: Carriers) -> None:
        self.states = self.hardware.play_timeline(self.states, timeline, carriers_hz)


class MockMagnet:
    """Holds `sample`, whose state carries over from task to task. `seed` draws the receivers' gains and the noise."""

    def __init__(
        self, instrument: SpinQInstrument, sample: Sample, imperfections: HardwareImperfections, seed: int
    ) -> None:
        imperfections = imperfections.model_copy(update={"shim_hz": imperfections.shim_hz or FIELD_SPREAD_HZ})
        self.hardware = Hardware(instrument, sample, imperfections, seed)
        self._rng = np.random.default_rng(seed)
        self._gains = dict(zip(CHANNEL_ISOTOPES, self._rng.uniform(*LINE_AMPLITUDE_RANGE, 2), strict=True))
        self._groups = [SpinGroup(self.hardware, dict.fromkeys(sample.isotopes, 1))]
        if sample == BUILT_IN["dimethyl phosphite"]:
            self._groups.append(_make_methyl_group(self.hardware))

    def play_task(self, parameters: TaskParameters) -> dict[int, NDArray[np.complex128]]:
        """Play `parameters`, and return the FID of each recorded channel by its number."""
        carriers_hz = self._compute_frequencies_hz(parameters.proton_carrier_hz, parameters.phosphorus_carrier_hz)
        timeline = (make_delay_segment(TASK_OVERHEAD_S + parameters.relaxation_s), self._merge_channels(parameters))
        for group in self._groups:
            group.play_timeline(timeline, carriers_hz)
        numbers = (0, 1) if parameters.sample_path < 0 else (parameters.sample_path,)
        fids = {number: self._record_fid(CHANNEL_ISOTOPES[number], parameters) for number in numbers}
        acquisition = make_delay_segment(parameters.point_count / parameters.sample_rate_hz)
        for group in self._groups:
            group.play_timeline((acquisition,), carriers_hz)
        return fids

    def _compute_frequencies_hz(self, *offsets_hz: int) -> dict[str, float]:
        """Return by isotope the frequencies above 0 ppm for the channels' `offsets_hz` from the console's own."""
        channels, get_sign = self.hardware.config.channels, self.hardware.imperfections.get_sign
        return {
            isotope: channels[isotope].carrier_hz + get_sign(isotope, "offset") * offset_hz
            for isotope, offset_hz in zip(CHANNEL_ISOTOPES, offsets_hz, strict=True)
            if isotope in channels
        }

    def _merge_channels(self, parameters: TaskParameters) -> RfSegment:
        """Play the two lists side by side from a common start, whether or not their widths agree."""
        lists = zip(CHANNEL_ISOTOPES, (parameters.pulse.proton, parameters.pulse.phosphorus), strict=True)
        channels = [self._sample_channel(isotope, segments) for isotope, segments in lists]
        ends_us = np.unique(np.concatenate([[0], *(ends_us for ends_us, _ in channels)]))
        drive = [np.append(values, 0)[np.searchsorted(own_ends_us, ends_us[1:])] for own_ends_us, values in channels]
        return RfSegment(CHANNEL_ISOTOPES, np.diff(ends_us).round(4) / 1e6, np.transpose(drive).astype(complex))

    def _sample_channel(
        self, isotope: str, segments: tuple[WireSegment, ...]
    ) -> tuple[NDArray[np.float64], NDArray[np.complex128]]:
        """Return the end in µs and the drive in √W of each interval. An offset's phase restarts in each segment."""
        phase_sign, offset_sign = (self.hardware.imperfections.get_sign(isotope, key) for key in ("phase", "offset"))
        widths_us, drive = [], []
        for segment in segments:
            cycles = offset_sign * segment.offset_hz * segment.width_us / 1e6 * bool(segment.amplitude_percent)
            count = min(max(1, ceil(abs(cycles) / MAX_CYCLES_PER_INTERVAL)), MAX_INTERVALS_PER_SEGMENT)
            # The spins precess clockwise, so a higher frequency is a falling phase.
            phases_rad = phase_sign * np.radians(segment.phase_deg) - 2 * pi * cycles * (np.arange(count) + 0.5) / count
            widths_us += [segment.width_us / count] * count
            drive += list(segment.amplitude_percent / 100 * sqrt(FULL_SCALE_W) * np.exp(1j * phases_rad))
        return np.cumsum(widths_us).round(4), np.array(drive, complex)

    def _record_fid(self, isotope: str, parameters: TaskParameters) -> NDArray[np.complex128]:
        hardware, rate_hz, point_count = self.hardware, parameters.sample_rate_hz, parameters.point_count
        noise = self._rng.normal(size=2 * point_count).view(complex)
        if isotope not in hardware.config.channels:
            return noise
        receivers_hz = self._compute_frequencies_hz(parameters.proton_receiver_hz, parameters.phosphorus_receiver_hz)
        start_s = DEAD_TIME_S + parameters.sample_delay_us / 1e6
        fid = np.zeros(point_count, complex)
        for group in self._groups:
            if weight := group.weights.get(isotope):
                axis = start_s, 1 / rate_hz, point_count
                fid += weight * group.hardware.compute_fid(group.states, isotope, receivers_hz, *axis)
        decay_per_s = pi * LORENTZIAN_WIDTH_HZ * ISOTOPES[isotope].relative_gamma
        fid *= np.exp(-decay_per_s * (start_s + np.arange(point_count) / rate_hz))
        # Less noise makes up for the Lorentzian, so that a line keeps about the virtual spectrometer's precision.
        t2_s = fmean(spin.t2_s for spin in hardware.ensemble.system.get_spins(isotope))
        sigma = hardware.compute_noise_sigma(isotope, rate_hz) / sqrt(1 + decay_per_s * t2_s)
        return self._gains[isotope] * (fid + sigma * noise)


def _make_methyl_group(hardware: Hardware) -> SpinGroup:
    """Return the methyl protons, which no sample file lists: a strong signal between the lines of the 1H doublet."""
    sample, imperfections = hardware.sample, hardware.imperfections
    drifts_hz = {isotope: imperfections.get_value("drift_hz", isotope) for isotope in sample.isotopes}
    drifts_hz["1H"] += METHYL_PPM * hardware.config.channels["1H"].mhz - hardware.config.channels["1H"].carrier_hz
    methyl = replace(
        hardware,
        sample=Sample.model_validate(sample.model_dump() | {"j_hz": METHYL_J_HZ}),
        imperfections=HardwareImperfections.model_validate(imperfections.model_dump() | {"drift_hz": drifts_hz}),
    )
    return SpinGroup(methyl, {"1H": METHYL_PROTON_COUNT})
