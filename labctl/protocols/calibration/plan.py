"""The acquisitions of one step, as planned from an estimate. All are played with every sign at +1."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.protocols.calibration.estimate import PriorEstimate
from labctl.protocols.calibration.steps import (
    Step,
    get_relative_gamma,
    list_coupled_pairs,
    list_coupled_spins,
    list_steps,
)
from pulseprograms import calibration
from pulseprograms.config import SpectrometerConfig
from pulseprograms.readouts import make_thermal_reference
from pulseprograms.sequence import MINUS_X, Acquisition, Sequence, Y

SENSITIVE_GAMMA = 0.5  # Of that of 1H. An isotope below this starts with more scans.
INSENSITIVE_SCAN_COUNT = 4
PROTON_SEARCH_PPM, OTHER_SEARCH_PPM = 9, 30  # How far from its stated shift a multiplet is found.
SEARCH_SHIFT_HZ = 50.0
USABLE_WIDTH_FRACTION = 0.9  # Of the spectral width: a receiver's filter attenuates the edges.
SELECTIVITY = 3  # The offset of the nearest like spin, over the peak field of a selective pulse.
MAX_TRANSFER_PERIODS = 8
CORRELATION_DELAY_COUNT = 6
# For a sample that states no relaxation times: few liquids need a longer recycle delay, or lie outside these ranges.
UNKNOWN_T1_S, UNKNOWN_T2_S = 20.0, 0.3
UNKNOWN_RECOVERY_DELAYS_S = np.geomspace(0.06, 60, 8)
UNKNOWN_ECHO_TIMES_S = np.geomspace(0.012, 4, 7)


class Point(NamedTuple):
    """One acquisition of a series. A curve's value at `time_s` is the sum of its points' signals times `weight`."""

    sequence: Sequence
    time_s: float = 0.0  # The pulse length or delay.
    weight: complex = 1
    carrier_shift_hz: float = 0.0


@dataclass(frozen=True)
class Series:
    """The acquisitions of `step`."""

    step: Step
    estimate: PriorEstimate

    @property
    def isotope(self) -> str:
        """The isotope that is driven."""
        return self.estimate.sample[self.step.label].isotope

    @property
    def observed_isotope(self) -> str:
        return self.estimate.sample[self.step.observed].isotope

    @cached_property
    def points(self) -> list[Point]:
        match self.step.kind:
            case "search":
                reference = make_thermal_reference(self.isotope)
                return [Point(reference), Point(reference, carrier_shift_hz=SEARCH_SHIFT_HZ)]
            case "reference":
                return [Point(make_thermal_reference(self.isotope))]
            case "pulse":
                return self._plan_nutation()
            case "phase":
                return [Point(calibration.make_phase_test(self.isotope))]
            case "transfer":
                return self._plan_transfer()
            case "signs":
                return self._plan_correlations()
            case "offset":
                return self._plan_shape_phases()
            case "t1":
                return self._plan_recovery()
            case "weak":
                return self._plan_weak_nutation()
            case "t2":
                return self._plan_echoes()

    @cached_property
    def config(self) -> SpectrometerConfig:
        """The channels, with the carriers on the step's spins. The search leaves them where the file puts them."""
        config, step = self.estimate.config, self.step
        if step.kind != "search":
            for isotope, label in ((self.isotope, step.label), (self.observed_isotope, step.observed)):
                config = config.replace_channel(isotope, carrier_hz=self.estimate.resonances_hz[label])
        return config

    @property
    def carrier_hz(self) -> float:
        """The carrier of the isotope that is driven."""
        return self.config.channels[self.isotope].carrier_hz

    @property
    def recycle_t1_ratio(self) -> float:
        """The recycle delay that the step needs, in T1 of the spins that it drives."""
        preset = self.estimate.preset
        return (preset.relayed_recycle_delays if self.step.is_relayed else preset.recycle_delays)[self.step.kind]

    @property
    def recycle_s(self) -> float:
        estimate, step = self.estimate, self.step
        driven = estimate.sample.labels if step.kind == "signs" else estimate.list_like_spins(step.label)
        ratios = dict.fromkeys(estimate.list_like_spins(step.observed), estimate.preset.observed_recycle_delay)
        ratios |= dict.fromkeys(driven, self.recycle_t1_ratio)
        delay_s = max(ratio * (estimate.relaxation_s["t1", label] or UNKNOWN_T1_S) for label, ratio in ratios.items())
        return max(float(f"{delay_s:.3g}"), estimate.config.limits.min_recycle_s)

    @property
    def is_truncated(self) -> bool:
        """Whether the instrument's longest burst, and not T2, ends a series of echoes."""
        return self.step.kind == "t2" and self.points[-1].time_s > 0.85 * self.estimate.max_echo_s

    def make_acquisitions(self, scan_factor: int = 1, batch: int = 1) -> list[tuple[Acquisition, SpectrometerConfig]]:
        """Return each point's acquisition, with `scan_factor` times its minimum scans, and the channels to play it on.

        `batch` counts the repeats of the step from 1, and makes the names unique.
        """
        is_sensitive = get_relative_gamma(self.estimate.sample, self.step.observed) > SENSITIVE_GAMMA
        min_scan_count = 1 if is_sensitive else INSENSITIVE_SCAN_COUNT
        return [
            (
                Acquisition(
                    f"{self.step.name}_{number}" + (f"_{batch}" if batch > 1 else ""),
                    point.sequence,
                    scan_factor * max(point.sequence.cycle_length, min_scan_count),
                    self.recycle_s,
                    *self._select_axis(),
                    self.estimate.dummy_scan_counts[self.observed_isotope],
                ),
                self.config.replace_channel(self.isotope, carrier_hz=self.carrier_hz + point.carrier_shift_hz),
            )
            for number, point in enumerate(self.points, 1)
        ]

    def _select_axis(self) -> tuple[int, float]:
        """Return a run's point count and spectral width, doubled until every line of the channel is within it."""
        estimate, isotope = self.estimate, self.observed_isotope
        channel, (point_count, spectral_width_hz) = self.config.channels[isotope], estimate.axes[isotope]
        extent_hz = max(
            abs(estimate.resonances_hz[label] - channel.carrier_hz) + np.abs(estimate.couplings_hz[label]).sum() / 2
            for label in estimate.list_like_spins(self.step.observed)
        )
        if self.step.kind == "search":
            extent_hz += (PROTON_SEARCH_PPM if isotope == "1H" else OTHER_SEARCH_PPM) * channel.mhz
        else:
            extent_hz /= USABLE_WIDTH_FRACTION
        factor = 2 ** max(0, ceil(log2(2 * extent_hz / spectral_width_hz)))
        return factor * point_count, factor * spectral_width_hz

    @property
    def relay(self) -> calibration.Relay | None:
        """The indirect detection of the step, if it has one."""
        if not self.step.is_relayed:
            return None
        j_hz = self.estimate.get_coupling_hz(self.step.observed, self.step.label)
        return calibration.Relay(self.observed_isotope, 1 / (2 * abs(j_hz)))

    def _plan_nutation(self) -> list[Point]:
        degree_s = self.config.channels[self.isotope].pulse_90_us / 90e6
        max_flip_deg = self.config.limits.hard_pulse_us * 0.95e-6 / degree_s
        flips_deg = scale_to_limit(np.array(self.estimate.preset.hard_flips_deg), max_flip_deg).round().tolist()
        return [Point(calibration.make_nutation(self.isotope, deg, self.relay), deg * degree_s) for deg in flips_deg]

    def _plan_weak_nutation(self) -> list[Point]:
        """A relay passes one component of the signal, whose phase is not known, so there both are acquired."""
        field_hz, rate_hz = self.estimate.weak_field_hz, self.estimate.compute_effective_field_hz(self.step.label)
        flips_deg = np.array(self.estimate.preset.weak_flips_deg)
        durations_s = scale_to_limit(flips_deg / 360 / rate_hz, self.config.limits.long_pulse_ms * 0.9e-3)
        weights = {Y: 1, MINUS_X: 1j} if self.relay else {Y: 1}
        return [
            Point(calibration.make_weak_nutation(self.isotope, field_hz, time_s, deg, self.relay), time_s, weight)
            for time_s in round_times(durations_s)
            for deg, weight in weights.items()
        ]

    def _plan_shape_phases(self) -> list[Point]:
        """Plan a weak 90° pulse twice, with the phases in its shape 90° apart. Offsets are played as such phases."""
        [time_s] = round_times(np.array([1 / (4 * self.estimate.compute_effective_field_hz(self.step.label))]))
        return [
            Point(calibration.make_weak_nutation(self.isotope, self.estimate.weak_field_hz, time_s, phase_deg), time_s)
            for phase_deg in (Y, MINUS_X)
        ]

    def _plan_recovery(self) -> list[Point]:
        t1_s = self.estimate.relaxation_s["t1", self.step.label]
        delays_s = round_times(
            np.array(self.estimate.preset.recovery_delays) * t1_s if t1_s else UNKNOWN_RECOVERY_DELAYS_S
        )
        return [Point(calibration.make_inversion_recovery(self.isotope, s, self.relay), s) for s in delays_s]

    def _plan_echoes(self) -> list[Point]:
        estimate, label = self.estimate, self.step.label
        t2_s = estimate.relaxation_s["t2", label]
        times_s = np.array(estimate.preset.echo_times) * t2_s if t2_s else UNKNOWN_ECHO_TIMES_S
        others = [other for other in estimate.list_like_spins(label) if other != label]
        if not others:
            max_echo_s = 0.99 * estimate.max_echo_s - (self.relay.delay_s if self.relay else 0)
            echoes_s = round_times(scale_to_limit(times_s, max_echo_s))
            return [Point(calibration.make_hahn_echo(self.isotope, s, self.relay), s) for s in echoes_s]
        distance_hz = min(abs(estimate.resonances_hz[other] - estimate.resonances_hz[label]) for other in others)
        field_hz = min(estimate.weak_field_hz, distance_hz / SELECTIVITY)
        return [
            Point(calibration.make_selective_echo(self.isotope, time_s, field_hz, phase_deg), time_s, weight)
            for time_s in round_times(scale_to_limit(times_s, 0.99 * estimate.max_echo_s - 1 / field_hz))
            for phase_deg, weight in {Y: 0.5, MINUS_X: -0.5}.items()
        ]

    def _plan_correlations(self) -> list[Point]:
        """Plan delays from the strongest coupling's time scale to the weakest's, as far as the signal lasts."""
        estimate, sample = self.estimate, self.estimate.sample
        sizes_hz = [abs(sample.get_coupling_hz(*pair)) for pair in list_coupled_pairs(sample)]
        t2_s = min(estimate.relaxation_s["t2", label] or UNKNOWN_T2_S for label in sample.labels)
        longest_s = min(1 / (2 * min(sizes_hz)), t2_s / 2, 0.9 * estimate.max_echo_s)
        delays_s = round_times(np.geomspace(1 / (3 * max(sizes_hz)), longest_s, CORRELATION_DELAY_COUNT))
        return [Point(calibration.make_correlation(sample.isotopes, self.isotope, s), s) for s in delays_s]

    def _plan_transfer(self) -> list[Point]:
        """Plan the odd multiple of 1/(2J) at which the other couplings of the driven spin cost the least signal."""
        estimate, step = self.estimate, self.step
        index = list_coupled_spins(estimate.sample, step.label).index(step.observed)
        delays_s = (2 * np.arange(MAX_TRANSFER_PERIODS) + 1) / (2 * abs(estimate.couplings_hz[step.label][index]))
        delay_s = max(
            delays_s[delays_s <= max(delays_s[0], 0.9 * estimate.max_echo_s)],
            key=lambda s: abs(compute_transfer(estimate.couplings_hz[step.label], index, s)) * (delays_s[0] / s) ** 0.2,
        )
        relay = calibration.Relay(self.observed_isotope, float(delay_s))
        return [Point(calibration.make_nutation(self.isotope, 90, relay), relay.delay_s)]


def plan_series(estimate: PriorEstimate) -> list[Series]:
    """Return the series of every step, all planned from `estimate`."""
    return [Series(step, estimate) for step in list_steps(estimate.sample)]


def compute_transfer(couplings_hz: tuple[float, ...], index: int, delay_s: float) -> float:
    """Return the part of Sx that is antiphase to the coupled spin `index` alone, after `delay_s` of `couplings_hz`.

    >>> compute_transfer((200.0,), 0, 1 / 400)
    1.0
    """
    angles = np.pi * np.abs(couplings_hz) * delay_s
    return float(np.sin(angles[index]) * np.cos(np.delete(angles, index)).prod())


def scale_to_limit(values: NDArray[np.number], limit: float) -> NDArray[np.float64]:
    """Return `values`, scaled down if the largest exceeds `limit`."""
    return np.asarray(values * min(1.0, limit / values.max()), float)


def round_times(times_s: NDArray[np.float64]) -> list[float]:
    """Round `times_s` to values that every instrument plays exactly."""
    return [round(float(f"{time_s:.3g}"), 6) for time_s in times_s]
