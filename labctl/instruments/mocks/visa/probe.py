"""Mixers, amplifiers, probe and spins: the signal path from the generator's outputs to the scope's inputs.

Each isotope's spins are kept in the frame of their true centre frequency, whose phase is that of the IF at the last
burst's first sample.
"""

from cmath import rect
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import ceil, prod, radians

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import maximum_filter1d

from labctl.instruments.mocks.visa.generator import FULL_SCALE, ChannelOutput
from labctl.instruments.mocks.visa.scope import SignalSource
from labctl.instruments.virtual.hardware import Hardware
from labctl.settings.instruments.virtual import SIGNS, HardwareImperfections
from labctl.settings.instruments.visa import VisaInstrument
from labctl.settings.sample import Sample
from labctl.simulation.pathways import Evolution, Gradient
from labctl.spin_system import ISOTOPES
from pulseprograms.timeline import RfSegment, make_delay_segment
from pulseprograms.waveform import make_phasor

PROTON_SIGNAL_V = 0.024  # At the scope, of all lines of one thermal 1H spin.
MAX_NOISE_DENSITY_V = 1.75e-5  # Per √Hz at noise = 1. More would clip at the default receiver gain.
RINGING_S, RINGING_V = 30e-6, 5.0
MIN_HARD_AMPLITUDE = 0.55  # Of `volts_pp`. Any weaker pulse has the phase shift of low power.
STRONG_FIELD_HZ = 1500.0
STRONG_INTERVAL_CYCLES = 1 / 24  # Strong rf is averaged over this much nutation.
# Weak rf is averaged, and the FID interpolated, over at most this time and this fraction of a line's period.
WEAK_INTERVAL_S, WEAK_INTERVAL_CYCLES = 250e-6, 0.025
FID_INTERVAL_S, FID_INTERVAL_CYCLES = 100e-6, 0.02


@dataclass(frozen=True)
class SpinSnapshot:
    """The spins' states at the end of the burst from `start_s` to `end_s`."""

    states: NDArray[np.complex128]
    start_s: float
    end_s: float


class MockProbe:
    """`image_ratio` is the amplitude of the mixers' rejected sideband, relative to the passed one."""

    def __init__(
        self,
        instrument: VisaInstrument,
        sample: Sample,
        imperfections: HardwareImperfections,
        seed: int,
        image_ratio: float,
    ) -> None:
        self.instrument, self.image_ratio = instrument, image_ratio
        # The signs and the low-power phase arise in the signal path, which this class models.
        shared = HardwareImperfections.model_validate(imperfections.model_dump(exclude={"reversed", "weak_phase_deg"}))
        self.hardware = Hardware(instrument, sample, shared, seed)
        config = self.hardware.config
        self._weak_phases_deg = {name: imperfections.get_value("weak_phase_deg", name) for name in config.isotopes}
        drifts_hz = {isotope: imperfections.get_value("drift_hz", isotope) for isotope in config.isotopes}
        self._frame_hz = {isotope: config.channels[isotope].carrier_hz + hz for isotope, hz in drifts_hz.items()}
        # The frame's frequency minus the local oscillator's. A reversed sign puts the oscillator on the other side.
        self.if_hz = {
            isotope: prod(imperfections.get_sign(isotope, sign) for sign in SIGNS)
            * instrument.transmitter.compute_if_hz(isotope, config)
            + drift_hz
            for isotope, drift_hz in drifts_hz.items()
        }
        self._line_v = {isotope: self._compute_line_v(isotope) for isotope in config.isotopes}
        self._max_line_offset_hz = max(
            1.0,
            *(
                abs(offset_hz) + sample.spin_system.compute_transitions(label).offsets_hz.max()
                for label, offset_hz in instrument.compute_offsets_hz(sample).items()
            ),
        )
        self._snapshot = SpinSnapshot(self.hardware.equilibrium, -1.0, -1.0)
        self._get_steps = lru_cache(16)(self._compile_burst)
        self._get_baseband = lru_cache(4)(self._demodulate_output)

    def play_burst(self, outputs: tuple[ChannelOutput | None, ...], start_s: float) -> float:
        """Play the generator's `outputs` through open gates from `start_s`, and return the burst's end time."""
        previous = self._snapshot
        gap_s = max(start_s - previous.end_s, 1e-9)
        # The IF restarts with each burst, while the spins have precessed relative to the oscillators.
        carriers_hz = {
            isotope: self._frame_hz[isotope] - if_hz * (start_s - previous.start_s) % 1 / gap_s
            for isotope, if_hz in self.if_hz.items()
        }
        states = self.hardware.play_timeline(previous.states, (make_delay_segment(gap_s),), carriers_hz)
        states = self.hardware.ensemble.evolve_states(states, self._get_steps(outputs))
        self._snapshot = SpinSnapshot(states, start_s, start_s + max(output.duration_s for output in outputs if output))
        return self._snapshot.end_s

    def get_signal_source(self) -> SignalSource:
        """Return the receivers' signal after the last burst."""
        return partial(self._compute_signal, self._snapshot)

    def _compute_line_v(self, isotope: str) -> float:
        """Return the voltage of one thermal line of `isotope` at the scope."""
        line_count = 2 ** (len(self.hardware.sample.labels) - 1)
        ideal = replace(self.hardware, imperfections=HardwareImperfections.model_validate({}))
        return min(
            PROTON_SIGNAL_V * ISOTOPES[isotope].relative_gamma ** 2 / line_count,
            MAX_NOISE_DENSITY_V / ideal.compute_noise_sigma(isotope, spectral_width_hz=1),
        )

    def _compute_signal(
        self, snapshot: SpinSnapshot, channel: int, start_s: float, step_s: float, point_count: int
    ) -> tuple[NDArray[np.float32], float]:
        volts = np.zeros(point_count, np.float32)
        isotope = dict(enumerate(self.instrument.wired_isotopes, 1)).get(channel)
        if isotope not in self.if_hz:
            return volts, 0.0
        gate_index, settled_index = (
            min(point_count, max(0, ceil((snapshot.end_s + delay_s - start_s) / step_s))) for delay_s in (0, RINGING_S)
        )
        volts[gate_index:settled_index] = RINGING_V
        if settled_index < point_count:
            volts[settled_index:] = self._modulate_fid(
                snapshot, isotope, start_s + settled_index * step_s, step_s, point_count - settled_index
            )
        return volts, self.hardware.compute_noise_sigma(isotope, spectral_width_hz=1) * self._line_v[isotope]

    def _modulate_fid(
        self, snapshot: SpinSnapshot, isotope: str, start_s: float, step_s: float, point_count: int
    ) -> NDArray[np.float32]:
        """Return the FID of `isotope` in volts at the IF, interpolated linearly within blocks of samples."""
        block_size = ceil(min(FID_INTERVAL_S, FID_INTERVAL_CYCLES / self._max_line_offset_hz) / step_s)
        if_hz, block_count, block_s = self.if_hz[isotope], ceil(point_count / block_size), block_size * step_s
        fid = self._line_v[isotope] * self.hardware.compute_fid(
            snapshot.states, isotope, self._frame_hz, start_s - snapshot.end_s, block_s, block_count + 1
        )
        block_phasor = make_phasor(if_hz * block_s, block_count, if_hz * (start_s - snapshot.start_s))
        sample_phasor, fraction = make_phasor(if_hz * step_s, block_size), np.arange(block_size) / block_size
        endpoints = np.stack([fid[:-1] * block_phasor, fid[1:] * block_phasor], axis=1).astype(np.complex64)
        weights = np.stack([sample_phasor * (1 - fraction), sample_phasor * fraction], axis=1)
        return (endpoints.view(np.float32) @ weights.conj().astype(np.complex64).view(np.float32).T).ravel()[
            :point_count
        ]

    def _compile_burst(self, outputs: tuple[ChannelOutput | None, ...]) -> list[Evolution | Gradient]:
        return self.hardware.compile_timeline((self._make_segment(outputs),), self._frame_hz)

    def _make_segment(self, outputs: tuple[ChannelOutput | None, ...]) -> RfSegment:
        """Return the rf that `outputs` produce at the sample's isotopes."""
        isotopes, wiring = (
            self.hardware.config.isotopes,
            dict(zip(self.instrument.wired_isotopes, outputs, strict=False)),
        )
        rate_hz = max(output.rate_hz for output in outputs if output)
        point_count = round(max(output.duration_s for output in outputs if output) * rate_hz)
        drive, is_active = np.zeros((len(isotopes), point_count), np.complex64), np.zeros(point_count, bool)
        for row, isotope in zip(drive, isotopes, strict=True):
            if (output := wiring[isotope]) and output.peak_v and output.waveform.codes.any():
                baseband, is_nonzero = self._get_baseband(isotope, output)
                if output.rate_hz != rate_hz:
                    indices = (np.arange(int(output.duration_s * rate_hz)) * output.rate_hz / rate_hz).astype(int)
                    baseband, is_nonzero = baseband[indices], is_nonzero[indices]
                row[: len(baseband)] = baseband
                is_active[: len(baseband)] |= is_nonzero
        starts = self._find_interval_starts(drive, is_active, rate_hz)
        counts = np.diff(starts, append=point_count)
        return RfSegment(
            isotopes, counts / rate_hz, (np.add.reduceat(drive, starts, axis=1) / counts).T.astype(complex)
        )

    def _find_interval_starts(
        self, drive: NDArray[np.complex64], is_active: NDArray[np.bool_], rate_hz: float
    ) -> NDArray[np.intp]:
        """Return the indices at which intervals of nearly constant `drive` start."""
        channels = self.hardware.config.channels.values()
        hz_per_root_watt = [channel.hard_field_hz / np.sqrt(channel.power_w) for channel in channels]
        field_hz = np.array(hz_per_root_watt, np.float32) @ np.abs(drive)
        weak_interval_s = min(WEAK_INTERVAL_S, WEAK_INTERVAL_CYCLES / self._max_line_offset_hz)
        weak_starts = np.arange(0, len(is_active), ceil(weak_interval_s * rate_hz))
        has_rf = np.logical_or.reduceat(is_active, weak_starts)
        is_strong = field_hz > STRONG_FIELD_HZ
        strong_indices = np.flatnonzero(is_strong)
        strong_intervals = np.cumsum(field_hz[strong_indices]) // (rate_hz * STRONG_INTERVAL_CYCLES)
        starts = (
            [0],
            weak_starts[has_rf | np.roll(has_rf, 1)],
            np.flatnonzero(np.diff(is_strong)) + 1,
            strong_indices[1:][np.diff(strong_intervals) > 0],
        )
        return np.unique(np.concatenate(starts))

    def _demodulate_output(
        self, isotope: str, output: ChannelOutput
    ) -> tuple[NDArray[np.complex64], NDArray[np.bool_]]:
        """Return the rf in √W in the spins' frame, after the output filter and the mixer, and where codes aren't 0."""
        codes, if_hz = np.tile(output.waveform.codes, output.cycle_count), self.if_hz[isotope]
        if abs(if_hz) > output.rate_hz / 2:  # These samples have no component near the spins' frequency.
            return np.zeros(len(codes), np.complex64), codes != 0
        channel = self.instrument[isotope]
        samples = codes.astype(np.float32) * (2 * output.peak_v / FULL_SCALE / channel.volts_pp)
        if phase_deg := self._weak_phases_deg[isotope]:
            # The power range is chosen for a whole pulse. By the instantaneous amplitude, the edges and ripples of a
            # pulse of a few cycles would count as low power.
            is_hard = maximum_filter1d(np.abs(samples), ceil(output.rate_hz / abs(if_hz))) > MIN_HARD_AMPLITUDE
            hard, weak = (self._mix_samples(samples * mask, if_hz, output) for mask in (is_hard, ~is_hard))
            baseband = hard + weak * rect(1, radians(phase_deg))
        else:
            baseband = self._mix_samples(samples, if_hz, output)
        return baseband * channel.power_w**0.5, codes != 0

    def _mix_samples(self, samples: NDArray[np.float32], if_hz: float, output: ChannelOutput) -> NDArray[np.complex64]:
        """Return the complex amplitude of `samples` at `if_hz`, after the filter of `output` and the mixer."""
        fft_size = fft.next_fast_len(len(samples) + 1024, real=True)
        spectrum = fft.rfft(samples, fft_size)
        spectrum *= _compute_filter_response(output.filter, np.arange(len(spectrum), dtype=np.float32) / fft_size)
        upper = 2 * fft.ifft(spectrum, fft_size)[: len(samples)]
        passed, rejected = (upper.conj(), upper) if if_hz > 0 else (upper, upper.conj())
        mixed = passed + self.image_ratio * rejected if self.image_ratio else passed
        return mixed * make_phasor(if_hz / output.rate_hz, len(samples))


def _compute_filter_response(name: str, cycles_per_sample: NDArray[np.float32]) -> NDArray[np.floating]:
    if name == "OFF":
        return np.sinc(cycles_per_sample)
    if name == "STEP":
        return 2 ** (-0.5 * (cycles_per_sample / 0.13) ** 2)
    return 1 / np.sqrt(1 + np.square(np.square(np.square(cycles_per_sample / 0.27))))
