"""From a sequence to the samples that a waveform generator plays into single-sideband mixers.

A field F at the carrier is the voltage Re[F*·exp(2πi·IF·t)]. The intermediate frequency IF is the carrier minus the
local oscillator, so it is negative for the lower sideband, and t runs from the burst's first sample through all pulses.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import ceil, cos, isqrt, pi, sin

import numpy as np
from numpy.typing import NDArray

from pulseprograms.config import Channel, SpectrometerConfig
from pulseprograms.errors import LimitError, ProgramError
from pulseprograms.sequence import CrusherGradient, Delay, Element, Pulse, Rotation, Sequence, Shape
from pulseprograms.shapes import sample_shape
from pulseprograms.timeline import RfSegment

FULL_SCALE = 32767  # The code of a hard pulse's peak.
CODE_ROUNDING = 0.75  # The most by which rounding to codes raises an estimated amplitude.
MARGIN_S = 20e-6  # Without rf at each end of a burst, while the amplifiers' gates switch.
MIN_IF_HZ = 20e3
MIN_SAMPLES_PER_CYCLE = 8  # With fewer, the generator's filter attenuates the pulses.
LONG_DELAY_S = 0.095  # A longer delay splits the scan into two bursts if the spins are longitudinal.


@dataclass(frozen=True)
class Transmitter:
    """The properties of the generator and the mixers on which the samples depend."""

    lo_mhz: Mapping[str, float]  # By isotope, in the order of the generator's channels.
    rate_hz: float
    slow_rate_hz: float  # For bursts that don't fit the memory at `rate_hz`.
    memory_point_count: int
    max_gate_s: float

    @property
    def max_burst_s(self) -> float:
        return min(self.max_gate_s, self.memory_point_count / min(self.rate_hz, self.slow_rate_hz))

    def compute_if_hz(self, isotope: str, config: SpectrometerConfig) -> float:
        """Return the signed intermediate frequency of the carrier that `config` gives `isotope`."""
        channel = config.channels[isotope]
        return (channel.mhz - self.lo_mhz[isotope]) * 1e6 + channel.carrier_hz

    def check_intermediate_frequencies(self, config: SpectrometerConfig, rate_hz: float) -> None:
        """Raise `ProgramError` unless the generator can play every carrier of `config` at the sample rate `rate_hz`."""
        max_if_hz = rate_hz / MIN_SAMPLES_PER_CYCLE
        for isotope in config.isotopes:
            if isotope not in self.lo_mhz:
                raise ProgramError(f"the generator has no {isotope} channel; its channels are {', '.join(self.lo_mhz)}")
            if not MIN_IF_HZ <= (if_hz := abs(self.compute_if_hz(isotope, config))) <= max_if_hz:
                raise ProgramError(
                    f"the {isotope} carrier is {if_hz / 1e3:.6g} kHz from its local oscillator, but at "
                    f"{rate_hz / 1e6:g} MSa/s it must be {MIN_IF_HZ / 1e3:g} to {max_if_hz / 1e3:g} kHz away: "
                    "check mhz, lo_mhz and the generator's rates"
                )


@dataclass(frozen=True, eq=False)
class Burst:
    """What one trigger plays. Its phase is unrelated to that of any other burst."""

    codes: NDArray[np.int16]  # `isotopes` × points.
    isotopes: tuple[str, ...]  # Of the generator's channels. One that the sample lacks has only zeros.
    rate_hz: float
    if_hz: Mapping[str, float]  # For the sample's isotopes.
    delay_s: float = 0.0  # Since the previous burst of the scan.

    @property
    def duration_s(self) -> float:
        return self.codes.shape[1] / self.rate_hz


def write_bursts(
    sequence: Sequence, scan_index: int, config: SpectrometerConfig, transmitter: Transmitter
) -> tuple[Burst, ...]:
    """Return the bursts of step `scan_index` of the phase cycle of `sequence`. The receiver opens after the last."""
    config.require_channels(sequence.isotopes, "the sequence")
    parts = _split_at_long_delays(sequence, scan_index, min(LONG_DELAY_S, 0.95 * transmitter.max_burst_s))
    return tuple(_make_burst(elements, delay_s, scan_index, config, transmitter) for delay_s, elements in parts)


def compute_envelope(burst: Burst, rate_hz: float, full_scale_w: Mapping[str, float]) -> RfSegment:
    """Return the rf of `burst` as the peak amplitude in each half cycle.

    `rate_hz` is the sample rate at which it is played, and `full_scale_w` the power of the largest code, by isotope.
    """
    isotopes, point_count = tuple(burst.if_hz), burst.codes.shape[1]
    steps_rad = [2 * pi * abs(if_hz) / burst.rate_hz for if_hz in burst.if_hz.values()]
    starts = np.arange(0, point_count, ceil(pi / min(steps_rad)))
    amplitudes = [
        _compute_peak_amplitudes(burst.codes[burst.isotopes.index(isotope)], step_rad, starts)
        for isotope, step_rad in zip(isotopes, steps_rad, strict=True)
    ]
    drive = np.transpose(amplitudes) * np.sqrt([full_scale_w[isotope] for isotope in isotopes]) + 0j
    return RfSegment(isotopes, np.diff(starts, append=point_count) / rate_hz, drive)


def make_phasor(cycles_per_point: float, point_count: int, start_cycles: float = 0.0) -> NDArray[np.complex64]:
    """Return exp(2πi·(`start_cycles` + n·`cycles_per_point`)) for n below `point_count`.

    It is computed as an outer product, in a tenth of the time of `exp`.
    """
    side = isqrt(point_count) + 1
    cycles = np.arange(side) * cycles_per_point
    coarse, fine = (np.exp(2j * pi * part).astype(np.complex64) for part in (start_cycles + cycles * side, cycles))
    return np.outer(coarse, fine).ravel()[:point_count]


def _compute_peak_amplitudes(
    codes: NDArray[np.int16], step_rad: float, starts: NDArray[np.intp]
) -> NDArray[np.floating]:
    """Return the peak of a sinusoid of `step_rad` per sample in each block from `starts`, as a fraction of full scale.

    A crest may lie between samples, but two samples a quarter cycle apart determine it. Of the earlier and the later
    pair, one lies clear of any step in amplitude or phase, so the smaller estimate is taken.
    """
    lag, in_phase = round(pi / 2 / step_rad), codes.astype(np.float32)
    projection = in_phase * cos(lag * step_rad)
    earlier, later = (np.abs(np.roll(in_phase, shift) - projection) for shift in (lag, -lag))
    quadrature = np.minimum(earlier, later) / sin(lag * step_rad)
    crests = np.sqrt(np.maximum.reduceat(in_phase**2 + quadrature**2, starts))
    return np.clip((crests - CODE_ROUNDING) / FULL_SCALE, 0, 1)


def _split_at_long_delays(
    sequence: Sequence, scan_index: int, min_delay_s: float
) -> Iterator[tuple[float, list[Element]]]:
    """Yield each burst's preceding delay and elements. Only longitudinal spins have no phase to lose in between."""
    delay_s = 0.0
    elements: list[Element] = []
    for element in sequence:
        if isinstance(element, Delay) and element.duration_s > min_delay_s and _is_longitudinal(elements, scan_index):
            yield delay_s, elements
            delay_s, elements = element.duration_s, []
        else:
            elements.append(element)
    yield delay_s, elements


def _is_longitudinal(elements: list[Element], scan_index: int) -> bool:
    """Return whether `elements` are hard pulses alone, which leave each spin along +z or −z."""
    spinors: dict[str, NDArray[np.complex128]] = {}
    for element in elements:
        if not isinstance(element, Pulse):
            return False
        for rotation in element.rotations:
            half_rad, axis = np.radians(rotation.flip_deg) / 2, _get_axis(rotation, scan_index)
            unitary = cos(half_rad) * np.eye(2) - 1j * sin(half_rad) * np.array([[0, axis.conjugate()], [axis, 0]])
            spinors[rotation.isotope] = unitary @ spinors.get(rotation.isotope, np.array([1, 0j]))
    return all(2 * abs(up * down) < 0.1 for up, down in spinors.values())


def _get_axis(pulse: Rotation | Shape, scan_index: int) -> complex:
    return complex(np.exp(1j * np.radians(pulse.phases_deg[scan_index % len(pulse.phases_deg)])))


def _make_burst(
    elements: list[Element], delay_s: float, scan_index: int, config: SpectrometerConfig, transmitter: Transmitter
) -> Burst:
    if any(isinstance(element, CrusherGradient) for element in elements):
        raise ProgramError('this instrument has no gradient coil: set preparation = "temporal"')
    for rate_hz in (transmitter.rate_hz, transmitter.slow_rate_hz):
        transmitter.check_intermediate_frequencies(config, rate_hz)
        if_hz = {isotope: transmitter.compute_if_hz(isotope, config) for isotope in config.isotopes}
        sampler = _ElementSampler(config, rate_hz, if_hz, scan_index)
        edges = sampler.compute_edges(elements)
        point_count = edges[-1] + edges[0]
        if point_count / rate_hz > transmitter.max_burst_s:
            raise ProgramError(
                f"the sequence must keep its phase for {point_count / rate_hz * 1e3:.5g} ms, but a burst lasts at most "
                f"{transmitter.max_burst_s * 1e3:.5g} ms: shorten it, or see the generator's longest_burst_ms"
            )
        if point_count <= transmitter.memory_point_count:
            break
    codes = np.zeros((len(transmitter.lo_mhz), point_count), np.int16)
    rows = dict(zip(transmitter.lo_mhz, codes, strict=True))
    for element, start, stop in zip(elements, edges, edges[1:], strict=False):
        for isotope, first_index, samples in sampler.sample_element(element, start, stop):
            rows[isotope][first_index : first_index + len(samples)] = np.rint(samples * FULL_SCALE)
    for isotope, row in rows.items():
        if row.any():
            row[1:5] = _make_scale_marker(2 * pi * if_hz[isotope] / rate_hz)
    return Burst(codes, tuple(rows), rate_hz, if_hz, delay_s)


def _make_scale_marker(step_rad: float) -> NDArray[np.float64]:
    """Return four codes that reach both ends of the range, and have no component at `step_rad` per sample.

    Without them, a generator that normalises each waveform would play weak rf at hard-pulse power.
    """
    side = sin(step_rad / 2) / sin(3 * step_rad / 2)
    return np.rint(np.array([side, -1, 1, -side]) * FULL_SCALE)


@dataclass(frozen=True)
class _ElementSampler:
    """Samples the elements of one burst, as fractions of full scale."""

    config: SpectrometerConfig
    rate_hz: float
    if_hz: Mapping[str, float]
    scan_index: int

    def compute_edges(self, elements: list[Element]) -> list[int]:
        """Return the index at which each of `elements` starts, and the one at which the last ends."""
        lengths = [
            max(self._get_length_range(rotation)[-1] for rotation in element.rotations)
            if isinstance(element, Pulse)
            else element.duration_s * self.rate_hz
            for element in elements
        ]
        return [round(edge) for edge in np.cumsum([ceil(MARGIN_S * self.rate_hz), *lengths])]

    def sample_element(
        self, element: Element, start: int, stop: int
    ) -> Iterator[tuple[str, int, NDArray[np.floating]]]:
        """Yield (isotope, first index, samples) for each channel of `element`, which spans `start` to `stop`."""
        if isinstance(element, Pulse):
            for rotation in element.rotations:
                yield rotation.isotope, *self._sample_rotation(rotation, start, stop)
        elif isinstance(element, Shape):
            for isotope, fields_hz in zip(element.isotopes, sample_shape(element, self.config).T, strict=True):
                channel = self.config.channels[isotope]
                axis = _get_axis(element, self.scan_index) ** channel.phase_sign
                amplitudes = _normalize_fields(fields_hz * axis, isotope, channel)
                repeat_counts = np.diff(np.linspace(start, stop, len(amplitudes) + 1).round().astype(int))
                carrier = self._make_carrier(isotope, start, stop)
                yield isotope, start, (np.repeat(amplitudes.conj(), repeat_counts) * carrier).real

    def _make_carrier(self, isotope: str, start: int, stop: int) -> NDArray[np.complex64]:
        cycles_per_point = self.if_hz[isotope] / self.rate_hz
        return make_phasor(cycles_per_point, stop - start, start * cycles_per_point)

    def _compute_area(self, rotation: Rotation) -> float:
        """Return the area of `rotation` in points at full scale."""
        return rotation.flip_deg / 90 * self.config.channels[rotation.isotope].pulse_90_us * 1e-6 * self.rate_hz

    def _get_length_range(self, rotation: Rotation) -> range:
        """Return the lengths in points among which `_sample_rotation` finds its own, for any phase."""
        area = abs(self._compute_area(rotation))
        max_image = 1 / abs(sin(2 * pi * self.if_hz[rotation.isotope] / self.rate_hz))
        return range(max(2, int(area - max_image)), ceil(area + max_image) + 2)

    def _sample_rotation(self, rotation: Rotation, start: int, stop: int) -> tuple[int, NDArray[np.floating]]:
        """Return the first index and the samples of the shortest centred pulse whose IF component is `rotation`.

        A pulse of a few cycles overlaps its own negative frequencies, which would cause an error of several degrees.
        """
        axis = _get_axis(rotation, self.scan_index) ** self.config.channels[rotation.isotope].phase_sign
        target = self._compute_area(rotation) * axis.conjugate()
        for point_count in self._get_length_range(rotation):
            first_index = start + (stop - start - point_count) // 2
            carrier = self._make_carrier(rotation.isotope, first_index, first_index + point_count)
            image = complex(np.sum(carrier**2)).conjugate()
            amplitude = (point_count * target - image * target.conjugate()) / (point_count**2 - abs(image) ** 2)
            if abs(amplitude) <= 1:
                break
        return first_index, (amplitude * carrier).real


def _normalize_fields(fields_hz: NDArray[np.complex128], isotope: str, channel: Channel) -> NDArray[np.complex64]:
    """Return `fields_hz` as fractions of full scale, or raise `LimitError` if they exceed it."""
    full_scale_hz, peak_hz = channel.weak_gain * channel.hard_field_hz, np.abs(fields_hz).max()
    if not peak_hz <= full_scale_hz:
        raise LimitError(
            f"a {isotope} field of {peak_hz:.5g} Hz needs {channel.compute_power_w(peak_hz):.4g} W, "
            f"above the channel's power_w = {channel.power_w:.4g}"
        )
    return (fields_hz / full_scale_hz).astype(np.complex64)
