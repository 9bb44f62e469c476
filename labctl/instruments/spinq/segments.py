"""From a sequence to segments of constant amplitude and phase, whose widths are the same on both channels."""

from math import ceil

import numpy as np

from pulseprograms.config import SpectrometerConfig
from pulseprograms.errors import ProgramError
from pulseprograms.sequence import Delay, Element, Pulse, Rotation, Sequence, Shape
from pulseprograms.shapes import sample_shape
from pulseprograms.timeline import RfSegment, make_delay_segment

MAX_WIDTH_S = 20.0
WIDTH_DECIMALS = 9  # Of a second.


def make_segments(sequence: Sequence, scan_index: int, config: SpectrometerConfig, lead_in_s: float) -> RfSegment:
    """Return step `scan_index` of the phase cycle of `sequence`, after a delay of `lead_in_s`, on `config.isotopes`.

    Equal neighbours are merged, and no interval is empty or longer than `MAX_WIDTH_S`.
    """
    parts = [make_delay_segment(lead_in_s), *(_convert_element(element, scan_index, config) for element in sequence)]
    durations_s = np.concatenate([part.durations_s for part in parts]).round(WIDTH_DECIMALS)
    drive = np.concatenate([part.get_drive(config.isotopes) for part in parts])[durations_s > 0]
    starts = np.flatnonzero(np.diff(drive, axis=0, prepend=np.nan).any(axis=1))
    merged_s = np.add.reduceat(durations_s[durations_s > 0], starts)
    split_counts = np.array([ceil(duration_s / MAX_WIDTH_S) for duration_s in merged_s], int)
    widths_s = np.repeat(merged_s / split_counts, split_counts)
    return RfSegment(config.isotopes, widths_s, np.repeat(drive[starts], split_counts, axis=0))


def _convert_element(element: Element, scan_index: int, config: SpectrometerConfig) -> RfSegment:
    match element:
        case Delay():
            return make_delay_segment(element.duration_s)
        case Pulse():
            return _convert_pulse(element, scan_index, config)
        case Shape():
            return _convert_shape(element, scan_index, config)
    raise ProgramError('labctl plays no gradients on a Gemini Lab: set preparation = "temporal"')


def _convert_pulse(pulse: Pulse, scan_index: int, config: SpectrometerConfig) -> RfSegment:
    """Centre the rotations on one another, with an interval between each two edges."""
    half_widths_s, drives = [], []
    for rotation in pulse.rotations:
        channel = config.channels[rotation.isotope]
        half_widths_s.append(abs(rotation.flip_deg) / 90 * channel.pulse_90_us / 2e6)
        axis = _get_axis(rotation, scan_index) ** channel.phase_sign
        drives.append(np.sign(rotation.flip_deg) * channel.power_w**0.5 * axis)
    edges_s = np.unique([*half_widths_s, *np.negative(half_widths_s)])
    is_on = np.abs(edges_s[1:] + edges_s[:-1])[:, None] / 2 < half_widths_s
    return RfSegment(tuple(rotation.isotope for rotation in pulse.rotations), np.diff(edges_s), is_on * drives)


def _convert_shape(shape: Shape, scan_index: int, config: SpectrometerConfig) -> RfSegment:
    fields_hz, axis = sample_shape(shape, config), _get_axis(shape, scan_index)
    channels = [config.channels[isotope] for isotope in shape.isotopes]
    drive = fields_hz * [channel.compute_power_w(1) ** 0.5 * axis**channel.phase_sign for channel in channels]
    return RfSegment(shape.isotopes, np.full(len(drive), shape.duration_s / len(drive)), drive)


def _get_axis(pulse: Rotation | Shape, scan_index: int) -> complex:
    return np.exp(1j * np.radians(pulse.phases_deg[scan_index % len(pulse.phases_deg)]))
