"""The last check before rf: a scan's timeline against the probe's limits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulseprograms.config import SpectrometerConfig
from pulseprograms.errors import LimitError
from pulseprograms.timeline import Timeline

ROUNDING_TOLERANCE = 1.001  # Powers and lengths are rounded when they are written to files.
HARD_PULSES_PER_SCAN = 10  # So that a train of hard pulses can't add up to a long one.


class _LimitedQuantity(NamedTuple):
    description: str
    value: float
    limit_key: str
    limit: float


def check_limits(name: str, timeline: Timeline, acquisition_time_s: float, config: SpectrometerConfig) -> None:
    """Raise `LimitError`, listing every violation, unless this scan can repeat indefinitely within `config.limits`.

    `timeline` includes the recycle delay, `acquisition_time_s` follows it, and `name` identifies it in the message.
    """
    config.require_channels(dict.fromkeys(isotope for segment in timeline for isotope in segment.isotopes), name)
    durations_s = np.concatenate([segment.durations_s for segment in timeline])
    powers_w = np.abs(np.concatenate([segment.get_drive(config.isotopes) for segment in timeline])) ** 2
    period_s = durations_s.sum() + acquisition_time_s
    quantities = [
        *(
            quantity
            for isotope, power_w in zip(config.isotopes, powers_w.T, strict=True)
            for quantity in _measure_rf(isotope, power_w, durations_s, period_s, config)
        ),
        *_measure_gradients(timeline, period_s, config),
    ]
    violations = [
        f"{description} is {value:.4g}, above {key} = {limit:.4g}"
        for description, value, key, limit in quantities
        if not value <= limit * ROUNDING_TOLERANCE
    ]
    recycle_s, min_recycle_s = _find_longest_run_s(powers_w.sum(axis=1) == 0, durations_s), config.limits.min_recycle_s
    if recycle_s * ROUNDING_TOLERANCE < min_recycle_s:
        violations.append(f"the recycle delay (s) is {recycle_s:.4g}, below min_recycle_s = {min_recycle_s:.4g}")
    if violations:
        raise LimitError(f"{name} is beyond the probe's limits: {'; '.join(violations)}")


def _measure_rf(
    isotope: str,
    power_w: NDArray[np.float64],
    durations_s: NDArray[np.float64],
    period_s: float,
    config: SpectrometerConfig,
) -> Iterator[_LimitedQuantity]:
    channel, limits = config.channels[isotope], config.limits
    rf_s = durations_s[power_w > 0].sum()
    is_hard = power_w > channel.compute_power_w(limits.long_pulse_hz) * ROUNDING_TOLERANCE
    yield _LimitedQuantity(f"the {isotope} power (W)", power_w.max(), "max_power_w", limits.max_power_w[isotope])
    yield _LimitedQuantity(f"the {isotope} power (W)", power_w.max(), "the channel's power_w", channel.power_w)
    hard_rf = f"{isotope} rf stronger than long_pulse_hz = {limits.long_pulse_hz:g}"
    longest_us, total_us = _find_longest_run_s(is_hard, durations_s) * 1e6, durations_s[is_hard].sum() * 1e6
    if longest_us > limits.hard_pulse_us * ROUNDING_TOLERANCE:
        yield _LimitedQuantity(f"the longest {hard_rf} (us)", longest_us, "hard_pulse_us", limits.hard_pulse_us)
    else:
        key, max_total_us = f"{HARD_PULSES_PER_SCAN} x hard_pulse_us", HARD_PULSES_PER_SCAN * limits.hard_pulse_us
        yield _LimitedQuantity(f"all {hard_rf} in a scan (us)", total_us, key, max_total_us)
    yield _LimitedQuantity(f"the {isotope} rf in a scan (ms)", rf_s * 1e3, "long_pulse_ms", limits.long_pulse_ms)
    yield _LimitedQuantity(f"the {isotope} duty cycle", rf_s / period_s, "rf_duty", limits.rf_duty)


def _measure_gradients(timeline: Timeline, period_s: float, config: SpectrometerConfig) -> Iterator[_LimitedQuantity]:
    limits = config.limits
    if gradients := [segment for segment in timeline if segment.gradient_percent]:
        lengths_s = [segment.durations_s.sum() for segment in gradients]
        peak_percent = max(abs(segment.gradient_percent) for segment in gradients)
        duty_cycle = sum(lengths_s) / period_s
        yield _LimitedQuantity("the strongest gradient (%)", peak_percent, "gradient_percent", limits.gradient_percent)
        yield _LimitedQuantity("the longest gradient (ms)", max(lengths_s) * 1e3, "gradient_ms", limits.gradient_ms)
        yield _LimitedQuantity("the gradient duty cycle", duty_cycle, "gradient_duty", limits.gradient_duty)


def _find_longest_run_s(mask: NDArray[np.bool_], durations_s: NDArray[np.float64]) -> float:
    """Return the longest total of consecutive `durations_s` for which `mask` is true."""
    return float(np.bincount(np.cumsum(~mask), durations_s * mask).max())
