"""The systematic error of a line, as the data itself shows it. The unit is the pseudo-pure reference's line."""

from collections.abc import Mapping
from math import pi, sqrt

import numpy as np

from analysis.classify.controls import Controls, Estimate
from analysis.classify.multiplet import AveragedMultiplet
from analysis.classify.residuals import Residuals, compute_residuals, estimate_excess_variance

MIN_ERROR = 0.015  # Relaxation during the preparation and the read-out leaves this much with perfect pulses.
PULSE_ERROR_GAIN = 0.6  # The line error for each unit of inversion that the pulses lose.
UNOBSERVED_SPIN_FACTOR = 2.2  # Pulse errors also tilt the background, which is then assumed to be level.
OFFSET_ERROR_GAIN = 0.5  # The line error for an offset of J, which acts as a cue.


def estimate_line_variance(multiplets: Mapping[str, AveragedMultiplet], controls: Controls, size: float) -> float:
    """Return the systematic variance of one line of a state whose largest line is `size`."""
    # Errors of the preparation shrink with the signal that carries them.
    leakage = [residuals.scale_by(min(size, 1)) for residuals in controls.leakage]
    quadratures = [
        _compute_quadrature_residuals(one, controls.scales[label].value) for label, one in multiplets.items()
    ]
    pulse_error = PULSE_ERROR_GAIN * sum(compute_pulse_loss(controls, label) for label in controls.reference)
    pulse_error *= 1 if multiplets.keys() == controls.models.keys() else UNOBSERVED_SPIN_FACTOR
    offset_error = OFFSET_ERROR_GAIN * sum(_compute_relative_offset(controls, label) for label in controls.reference)
    return MIN_ERROR**2 + estimate_excess_variance(leakage + quadratures) + pulse_error**2 + offset_error**2


def compute_pulse_loss(controls: Controls, label: str) -> float:
    """Return the fraction of an inversion that the pulses of `label` lose. It is second order in their errors."""
    losses = [0.0]
    if label in controls.pulse_check:
        flip_error = controls.estimate_flip_error(label)
        losses.append(pi**2 / 2 * (abs(flip_error.value) + flip_error.error) ** 2)
    if label in controls.sign_check and label in controls.reference_lines:
        inversion_loss = controls.estimate_inversion_loss(label)
        losses.append(inversion_loss.value - 2 * inversion_loss.error)
    phase_shift_rad = controls.estimate_phase_shift_rad(label) if label in controls.phase_check else Estimate(0, 0)
    return max(losses) + _subtract_noise(phase_shift_rad) ** 2 / 2


def _compute_quadrature_residuals(multiplet: AveragedMultiplet, scale: float) -> Residuals:
    """Take each run by itself, so that a scatter between the runs counts even where it cancels in their mean."""
    line_count, run_count = len(multiplet.amplitudes), len(multiplet.fits)
    runs = [compute_residuals(fit.quadratures, fit.covariance[line_count:, line_count:]) for fit in multiplet.fits]
    mean_squares, variances = np.mean([(run.values**2, run.variances) for run in runs], axis=0)
    return Residuals(np.sqrt(mean_squares), variances).scale_by(1 / (scale * sqrt(run_count)))


def _compute_relative_offset(controls: Controls, label: str) -> float:
    offset_hz = controls.estimate_offset_hz(label, controls.reference[label])
    return _subtract_noise(offset_hz) / controls.get_strongest_coupling_hz(label) if offset_hz else 0.0


def _subtract_noise(estimate: Estimate) -> float:
    return sqrt(max(0, estimate.value**2 - estimate.error**2))
