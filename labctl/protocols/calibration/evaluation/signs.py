"""The signs of a channel's pulse phases and shape phases, and whether it is the mirror image of another channel."""

from dataclasses import replace
from math import degrees, hypot, sqrt

import numpy as np
from numpy.typing import NDArray

from labctl.protocols.calibration.evaluation.data import MIN_SIGMAS, SeriesData, StepResult, get_sign
from labctl.protocols.calibration.plan import compute_transfer
from labctl.protocols.calibration.steps import get_relative_gamma, list_coupled_spins

# Of the expected signal: the least from which a sign is read.
MIN_PHASE_SIGNAL, MIN_SHAPE_SIGNAL, MIN_TRANSFER_SIGNAL = 0.5, 0.35, 0.2


def evaluate_phase_sign(data: SeriesData) -> StepResult:
    """A pulse phase advanced by 90° retards the signal by 90°."""
    mean = data.means[0]
    fault = "the signal did not follow a 90° step of the pulse phase: check the phase programs and the lock"
    return read_sign(data, -mean.imag, data.mean_errors[0], max(MIN_PHASE_SIGNAL, abs(mean.real)), fault)


def evaluate_shape_phase(data: SeriesData) -> StepResult:
    """Return the sign of a shape's phases and the phase that low power adds to them.

    The step of 90° between the two shapes gives the sign, and their mean phase against the hard pulse the shift.
    """
    reference, series = data.get_reference(data.step.label), data.series
    offsets_hz = reference.center_hz + np.asarray(reference.line_offsets_hz)
    response = compute_pulse_response(series.estimate.weak_field_hz, offsets_hz, series.points[0].time_s)
    power = np.mean(np.abs(response) ** 2)
    first, second = (data.lines * response.conj()).mean(axis=1) / power
    error = np.hypot(*data.mean_errors) / np.sqrt(power) / 2
    phasors = {sign: (first + 1j * sign * second) / 2 for sign in (1, -1)}
    fault = "the signal did not follow a 90° step of a shape's phase: check the shape's power"
    result = read_sign(data, abs(phasors[1]) - abs(phasors[-1]), np.sqrt(2) * error, MIN_SHAPE_SIGNAL, fault)
    if result.fault:
        return result
    # A reversed sign plays the reference's pulse, or the first shape, about −y.
    phasor = phasors[result.sign] * result.sign * data.get_result("phase").sign
    noise_deg = float(np.degrees(error / abs(phasor)))
    return replace(
        result,
        phase_deg=-float(np.angle(phasor, deg=True)),
        phase_err_deg=hypot(noise_deg, degrees(reference.noise_err * sqrt(2 / len(response)))),
        needs_more_scans=not data.has_relay and noise_deg > series.estimate.preset.target_errors["offset"],
    )


def evaluate_transfer(data: SeriesData) -> StepResult:
    """The result's sign is −1 if one channel is the mirror image of the other, though each is consistent by itself.

    Mirroring a channel inverts its polarisation, and so the antiphase signal that it gives to a coupled spin.
    """
    step, sample, delay_s = data.step, data.sample, data.series.points[0].time_s
    reference, index = data.get_reference(step.label), list_coupled_spins(sample, step.label).index(step.observed)
    expected = compute_transfer(tuple(reference.couplings_hz), index, delay_s)
    expected *= np.cos(2 * np.pi * reference.center_hz * delay_s) * data.get_result("phase").sign
    gamma_ratio = get_relative_gamma(sample, step.label) / get_relative_gamma(sample, step.observed)
    evidence = data.means[0].real * get_sign(expected) / gamma_ratio
    fault = f"{step.label} gave no polarisation to {step.observed}: check that both channels transmit"
    error = data.mean_errors[0] / gamma_ratio
    return read_sign(data, evidence, error, MIN_TRANSFER_SIGNAL * max(abs(expected), 0.25), fault)


def compute_pulse_response(
    field_hz: float, offsets_hz: NDArray[np.float64], duration_s: float
) -> NDArray[np.complex128]:
    """Return the signal of lines at `offsets_hz` after a rectangular pulse, over that of a hard 90° pulse.

    >>> compute_pulse_response(250, np.zeros(1), 1e-3).round(9).tolist()
    [(1+0j)]
    """
    rates_hz = np.hypot(field_hz, offsets_hz)
    angles = 2 * np.pi * rates_hz * duration_s
    return np.asarray(field_hz / rates_hz * (np.sin(angles) + 1j * offsets_hz / rates_hz * (1 - np.cos(angles))))


def read_sign(data: SeriesData, evidence: float, error: float, threshold: float, fault: str) -> StepResult:
    """Return the sign of `evidence` if it exceeds `threshold` and its `error`, or else a result with a fault."""
    result = StepResult(data.fit_signal(-1))
    if abs(evidence) > max(threshold, MIN_SIGMAS * error):
        return replace(result, sign=get_sign(evidence))
    if MIN_SIGMAS * error > threshold:
        return replace(result, fault="its signal is too near the noise; take more scans", needs_more_scans=True)
    return replace(result, fault=fault)
