"""An acquisition as the parameters of its tasks, checked against the probe's limits and the protocol's ranges."""

from dataclasses import dataclass
from math import ceil
from typing import Any, Self

import numpy as np

from labctl.instruments.spinq.segments import make_segments
from labctl.settings.instruments.spinq import (
    CHANNEL_ISOTOPES,
    FULL_SCALE_W,
    POINT_COUNTS,
    SAMPLE_RATES_HZ,
    SpinQInstrument,
)
from pulseprograms.config import SpectrometerConfig
from pulseprograms.errors import ProgramError
from pulseprograms.limits import check_limits
from pulseprograms.sequence import Acquisition
from pulseprograms.timeline import RfSegment, make_delay_segment

CHANNEL_PREFIXES = ("h", "p")  # Of the keys of a task's parameters, in the order of `CHANNEL_ISOTOPES`.
MAX_RELAXATION_S = 30
MAX_CARRIER_OFFSET_HZ = 1000


@dataclass(frozen=True)
class TaskPlan:
    acquisition: Acquisition
    config: SpectrometerConfig  # With the carriers as they are played, in whole Hz from the console's frequencies.
    sample_rate_hz: int
    point_count: int
    cycle: tuple[dict[str, Any], ...]  # The parameters of the scans after which the phases repeat.

    @classmethod
    def from_acquisition(
        cls, acquisition: Acquisition, config: SpectrometerConfig, instrument: SpinQInstrument
    ) -> Self:
        """Return the plan, or raise `LimitError` for `config.limits` and `ProgramError` for the console's ranges."""
        name, sequence = acquisition.name, acquisition.sequence
        config.require_channels(sequence.isotopes, name)
        sample_rate_hz, point_count = _select_axis(acquisition)
        # The console times the whole recycle delay, so that it also holds after another user's task.
        relaxation_s = min(ceil(acquisition.recycle_s), MAX_RELAXATION_S)
        parameters = {
            "compute_type": 0,
            "stepList": [],
            "makePps": False,
            "gradient": [],
            "relaxation_time": relaxation_s,
            "samplePath": CHANNEL_ISOTOPES.index(sequence.observe),
            "sampleFre": sample_rate_hz,
            "sampleCount": point_count,
            "sampleDelay": 0,
        }
        for isotope, prefix in zip(CHANNEL_ISOTOPES, CHANNEL_PREFIXES, strict=True):
            offset_hz = 0
            if isotope in config.channels:
                offset_hz, config = _round_carrier(isotope, config, instrument)
            parameters |= {f"{prefix}_freShift": offset_hz, f"{prefix}_freDemo": offset_hz}
        cycle = []
        for scan_index in range(min(sequence.cycle_length, acquisition.dummy_scan_count + acquisition.scan_count)):
            segments = make_segments(sequence, scan_index, config, max(0, acquisition.recycle_s - relaxation_s))
            check_limits(name, (make_delay_segment(relaxation_s), segments), point_count / sample_rate_hz, config)
            if (segment_count := len(segments.durations_s)) > instrument.max_segments:
                raise ProgramError(
                    f"{name} has {segment_count} segments on each channel, above max_segments = "
                    f"{instrument.max_segments}"
                )
            cycle.append(parameters | {"pulse": _format_segments(segments)})
        return cls(acquisition, config, sample_rate_hz, point_count, tuple(cycle))

    def get_parameters(self, scan_index: int) -> dict[str, Any]:
        """Return the task's parameters for the scan `scan_index`, which is negative for a dummy scan."""
        return self.cycle[scan_index % len(self.cycle)]

    def compute_duration_s(self, scan_index: int) -> float:
        """Return the time that the console needs to play and record the scan `scan_index`."""
        parameters = self.get_parameters(scan_index)
        segments_s = sum(segment["width"] for segment in parameters["pulse"]["hPulse"]) / 1e6
        return parameters["relaxation_time"] + segments_s + self.point_count / self.sample_rate_hz


def _select_axis(acquisition: Acquisition) -> tuple[int, int]:
    """Return the lowest sample rate that covers the spectral width, and the fewest points that cover the FID."""
    rates_hz = [rate_hz for rate_hz in SAMPLE_RATES_HZ if rate_hz >= acquisition.spectral_width_hz]
    if not rates_hz:
        raise ProgramError(
            f"{acquisition.name} needs a spectral width of {acquisition.spectral_width_hz:g} Hz; the maximum is "
            f"{SAMPLE_RATES_HZ[-1]} Hz"
        )
    min_count = round(acquisition.acquisition_time_s * rates_hz[0])
    return rates_hz[0], next((count for count in POINT_COUNTS if count >= min_count), POINT_COUNTS[-1])


def _round_carrier(
    isotope: str, config: SpectrometerConfig, instrument: SpinQInstrument
) -> tuple[int, SpectrometerConfig]:
    """Return the carrier of `isotope` in whole Hz above the console's frequency, and `config` with that carrier."""
    console_hz = (instrument[isotope].ppm or 0) * instrument[isotope].mhz
    offset_hz = round(config.channels[isotope].carrier_hz - console_hz)
    if abs(offset_hz) > MAX_CARRIER_OFFSET_HZ:
        raise ProgramError(
            f"the {isotope} carrier is {offset_hz:+d} Hz from the console's frequency; the maximum is "
            f"{MAX_CARRIER_OFFSET_HZ} Hz. Calibrate the frequency on the tablet, and run labctl calibrate again"
        )
    return offset_hz, config.replace_channel(isotope, carrier_hz=console_hz + offset_hz)


def _format_segments(segments: RfSegment) -> dict[str, list[dict[str, float]]]:
    """Return each channel's list of segments. An idle channel has an amplitude of 0, so that the lists stay aligned."""
    drive, widths_us = segments.get_drive(CHANNEL_ISOTOPES).T, (segments.durations_s * 1e6).round(3).tolist()
    # The limit check tolerates a rounding error, which the console might not.
    amplitudes = np.minimum(100 * np.abs(drive) / FULL_SCALE_W**0.5, 100).round(4)
    phases_deg = np.where(amplitudes > 0, np.angle(drive, deg=True).round(3) % 360, 0).round(3)
    return {
        f"{prefix}Pulse": [
            {"width": width_us, "am": amplitude, "phase": phase_deg, "freshift": 0.0}
            for width_us, amplitude, phase_deg in zip(widths_us, *columns, strict=True)
        ]
        for prefix, *columns in zip(CHANNEL_PREFIXES, amplitudes.tolist(), phases_deg.tolist(), strict=True)
    }
