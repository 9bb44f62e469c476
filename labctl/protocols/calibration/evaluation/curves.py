"""The values that come from a curve: the hard pulse, the field at low power, T1 and T2."""

from dataclasses import replace
from math import hypot, remainder

import numpy as np
from numpy.typing import NDArray

from analysis.fitting import CurveKind, fit_curve
from labctl.protocols.calibration.evaluation.data import SeriesData, StepResult, get_sign
from labctl.protocols.calibration.evaluation.signs import compute_pulse_response
from labctl.protocols.calibration.steps import list_coupled_spins
from labctl.settings.calibration import MAX_GAIN, MIN_GAIN

MAX_NOISE_SCATTER = 4.5  # Residuals over the noise. Above this the scatter is systematic, and scans don't reduce it.
MIN_RECYCLE_FRACTION = 0.7  # Of the recycle delay that the measured T1 calls for.
MAX_RELEVANT_T2_BURSTS = 8  # No sequence outlasts a burst, so a slower decay need not be known more precisely.


def evaluate_pulse(data: SeriesData) -> StepResult:
    """Return the 90° pulse in µs."""
    result = _evaluate_curve(data, "nutation")
    length_us, stated_us = 1e6 / (4 * result.value), data.series.config.channels[data.series.isotope].pulse_90_us
    fault = (
        f"it is about {length_us:.3g} us, far from the {stated_us:g} in the instrument file: check the tuning, "
        "power_w and pulse_90_us"
    )
    return _convert_result(result, length_us, None if MIN_GAIN <= stated_us / length_us <= MAX_GAIN else fault)


def evaluate_weak_field(data: SeriesData) -> StepResult:
    """Return the field at low power over what the hard pulse predicts."""
    result, channel = _evaluate_curve(data, "nutation"), data.series.config.channels[data.series.isotope]
    reference, pulse = data.get_reference(data.step.label), data.get_result("pulse")
    offsets_hz = reference.center_hz + reference.line_offsets_hz
    field_hz = _solve_field_hz(result.value, offsets_hz)
    gain = field_hz / data.series.estimate.weak_field_hz * channel.weak_gain * pulse.value / channel.pulse_90_us
    fault = f"it is {gain:.2f} of what the hard pulse predicts: check the amplifier's linearity and the shape's power"
    if not MIN_GAIN <= gain <= MAX_GAIN:
        return _convert_result(result, gain, fault)
    if data.step.is_relayed and data.get_result("offset").phase_deg is not None:
        result = _refine_weak_phase(data, result, field_hz, offsets_hz)
    return replace(
        result, value=gain, error=gain * hypot(result.error * result.value / field_hz**2, pulse.error / pulse.value)
    )


def evaluate_t1(data: SeriesData) -> StepResult:
    """Return T1 in s."""
    result, recycle_s = _evaluate_curve(data, "t1"), data.series.recycle_s
    fault = (
        f"it is about {result.value:.3g} s, too long for the recycle delay of {recycle_s:g} s: give it as t1_s in a "
        "sample file, and start again"
    )
    is_saturated = recycle_s < MIN_RECYCLE_FRACTION * data.series.recycle_t1_ratio * result.value
    return _convert_result(result, result.value, fault if is_saturated else None)


def evaluate_t2(data: SeriesData) -> StepResult:
    """Return T2 in s. An echo is antiphase to each coupled spin half of the time, and then decays with its T1 too."""
    result, t1_s = _evaluate_curve(data, "t2"), data.get_result("t1").value
    coupled_t1 = [data.get_result("t1", label) for label in list_coupled_spins(data.sample, data.step.label)]
    rate = 1 / result.value - sum(1 / (2 * t1.value) for t1 in coupled_t1)
    rate_error = hypot(result.error / result.value**2, *(t1.error / (2 * t1.value**2) for t1 in coupled_t1))
    if data.series.is_truncated:  # A decay too slow to observe has a large error, and may come out as none at all.
        rate = max(rate, 1 / t1_s)
    if rate * 2 * t1_s < 1:
        fault = f"it comes out above twice T1 = {t1_s:.3g} s, which is impossible: check the lock, and repeat it"
        return _convert_result(result, result.value, fault)
    return replace(result, value=1 / rate, error=rate_error / rate**2)


def _evaluate_curve(data: SeriesData, curve_kind: CurveKind) -> StepResult:
    times_s, amplitudes, errors = _combine_points(data)
    amplitudes *= get_sign(amplitudes[-1 if curve_kind == "t1" else 0])  # A reversed sign may invert a curve.
    curve = fit_curve(curve_kind, times_s, amplitudes, errors)
    curve = replace(curve, source=data.step.title, simulated=any(signal.simulated for signal in data.signals))
    relative_error = curve.error / curve.value
    if data.series.is_truncated:
        relative_error *= min(1, MAX_RELEVANT_T2_BURSTS * times_s.max() / curve.value)
    scatter = float(np.mean(curve.errors / errors))
    is_noise = scatter < MAX_NOISE_SCATTER
    preset, fault = data.series.estimate.preset, None
    if relative_error > preset.max_errors[data.step.kind]:
        advice = "take more scans" if is_noise else "the points scatter: check the lock, tuning and sample"
        fault = curve.problem or f"it is known only to {relative_error:.1%}; {advice}"
    needs_more_scans = is_noise and (
        fault is not None or relative_error / scatter > preset.target_errors[data.step.kind]
    )
    return StepResult(curve, curve.value, curve.error, fault=fault, needs_more_scans=needs_more_scans)


def _combine_points(data: SeriesData) -> tuple[NDArray[np.float64], ...]:
    """Return a curve's times, amplitudes and errors. The amplitudes are taken along the phase that they share."""
    planned_s = np.array([point.time_s for point in data.series.points])
    membership = np.unique(planned_s)[:, None] == planned_s
    weights = membership * np.array([point.weight for point in data.series.points], complex)
    values = weights @ data.means
    projection = np.exp(-0.5j * np.angle(values @ values))
    noise_weights = (weights * projection).real if data.step.is_relayed else np.abs(weights)
    errors = np.sqrt(noise_weights**2 @ data.mean_errors**2)
    return membership @ np.array(data.times_s) / membership.sum(axis=1), (values * projection).real, errors


def _refine_weak_phase(
    data: SeriesData, result: StepResult, field_hz: float, offsets_hz: NDArray[np.float64]
) -> StepResult:
    """Add the phase at low power, from the two components of a relayed nutation. The earlier step resolves ±180°."""
    coarse, relay, reference = data.get_result("offset"), data.series.relay, data.get_reference(data.step.label)
    assert relay and coarse.phase_deg is not None
    response = np.array([compute_pulse_response(field_hz, offsets_hz, time_s).mean() for time_s in data.times_s])
    response *= np.exp(2j * np.pi * reference.center_hz * relay.delay_s)
    weights = np.array([point.weight for point in data.series.points], complex)
    phasor = (weights if coarse.sign > 0 else weights.conj()) * response.conj() @ data.means
    noise_deg = np.degrees(np.linalg.norm(response * data.mean_errors) / np.sqrt(2) / abs(phasor))
    phase_deg = coarse.phase_deg + remainder(-np.angle(phasor, deg=True) - coarse.phase_deg, 180)
    error_deg = hypot(noise_deg, 360 * reference.center_err_hz * relay.delay_s)
    return replace(result, phase_deg=remainder(phase_deg, 360), phase_err_deg=error_deg)


def _solve_field_hz(rate_hz: float, offsets_hz: NDArray[np.float64]) -> float:
    """Return the field in which lines at `offsets_hz` nutate at a mean `rate_hz`, each weighted by its signal.

    A line at Δ nutates at √(field² + Δ²), and its signal is the field over that rate.
    """
    from scipy.optimize import brentq

    def compute_excess_hz(field_hz: float) -> float:
        return float(1 / np.mean(1 / np.hypot(field_hz, offsets_hz)) - rate_hz)

    lowest_hz = 1e-3 * rate_hz
    return float(brentq(compute_excess_hz, lowest_hz, 2 * rate_hz)) if compute_excess_hz(lowest_hz) < 0 else 0.0


def _convert_result(result: StepResult, value: float, fault: str | None) -> StepResult:
    """Return `result` with another `value` of the same relative error, and with `fault` unless it has one."""
    return replace(result, value=value, error=value * result.error / result.value, fault=result.fault or fault)
