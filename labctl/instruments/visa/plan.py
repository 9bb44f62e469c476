"""An acquisition as the bursts that the bench plays, and their check against the probe's limits."""

from dataclasses import dataclass, field
from math import sqrt
from typing import Self

from labctl.instruments.visa.interfaces import OutputSettings
from labctl.settings.instruments.visa import VisaInstrument
from pulseprograms.config import SpectrometerConfig
from pulseprograms.limits import check_limits
from pulseprograms.sequence import Acquisition
from pulseprograms.timeline import make_delay_segment
from pulseprograms.waveform import Burst, compute_envelope, write_bursts

UNITY_GAIN_RANGE_V = 8.0  # The scope's full screen at a receiver gain of 1.

type ScanBursts = tuple[Burst, ...]


@dataclass(frozen=True)
class BurstPlan:
    acquisition: Acquisition
    config: SpectrometerConfig
    instrument: VisaInstrument
    cycle: tuple[ScanBursts, ...]  # The scans after which the phases repeat.
    _passed_checks: set[tuple[ScanBursts, tuple[OutputSettings, ...]]] = field(default_factory=set)

    @classmethod
    def from_acquisition(cls, acquisition: Acquisition, config: SpectrometerConfig, instrument: VisaInstrument) -> Self:
        """Return the plan, or raise `LimitError` if it exceeds `config.limits` at the requested output settings."""
        indices = range(min(acquisition.sequence.cycle_length, acquisition.scan_count))
        cycle = tuple(write_bursts(acquisition.sequence, index, config, instrument.transmitter) for index in indices)
        plan = cls(acquisition, config, instrument, cycle)
        for scan in cycle:
            plan.check_scan(scan, tuple(map(plan.compute_output, scan)))
        return plan

    @property
    def receiver_channel(self) -> int:
        return self.instrument.wired_isotopes.index(self.acquisition.sequence.observe) + 1

    @property
    def receiver_if_hz(self) -> float:
        return self.cycle[0][-1].if_hz[self.acquisition.sequence.observe]

    @property
    def range_v(self) -> float:
        return UNITY_GAIN_RANGE_V / self.config.channels[self.acquisition.sequence.observe].receiver_gain

    def compute_output(self, burst: Burst) -> OutputSettings:
        """Return the settings at which the full scale of `burst` is each channel's hard-pulse power."""
        volts_pp = []
        for isotope in burst.isotopes:
            stated = self.instrument[isotope]
            power_w = self.config.channels[isotope].power_w if isotope in self.config.channels else stated.power_w
            volts_pp.append(stated.volts_pp * sqrt(power_w / stated.power_w))
        return OutputSettings(burst.rate_hz, tuple(volts_pp))

    def check_scan(self, scan: ScanBursts, outputs: tuple[OutputSettings, ...]) -> None:
        """Raise `LimitError` unless the bursts of `scan`, played with `outputs`, are within the probe's limits."""
        if (scan, outputs) in self._passed_checks:
            return
        timeline = [make_delay_segment(self.acquisition.recycle_s)]
        for burst, output in zip(scan, outputs, strict=True):
            full_scale_w = {
                isotope: self.instrument[isotope].power_w * (volts_pp / self.instrument[isotope].volts_pp) ** 2
                for isotope, volts_pp in zip(burst.isotopes, output.volts_pp, strict=True)
            }
            timeline += [make_delay_segment(burst.delay_s), compute_envelope(burst, output.rate_hz, full_scale_w)]
        check_limits(self.acquisition.name, tuple(timeline), self.acquisition.acquisition_time_s, self.config)
        self._passed_checks.add((scan, outputs))
