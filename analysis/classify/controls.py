"""The control measurements, and what follows from them: each spin's scale and line assignment, and the pulse errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import acos, atan2, exp, hypot, pi, sqrt
from typing import NamedTuple

import numpy as np

from analysis.classify.multiplet import AveragedMultiplet, RealArray
from analysis.classify.residuals import Residuals, compute_residuals, estimate_excess_variance
from analysis.fitting import MultipletFit

ASSIGNMENT_PREFERENCE = 1.1  # For the sample's own signs, which decides between lines that are not resolved.


class Estimate(NamedTuple):
    value: float
    error: float

    def has_magnitude_above(self, limit: float, sigmas: float) -> bool:
        """Return whether the magnitude is above `limit` by more than `sigmas` errors."""
        return abs(self.value) - limit > sigmas * self.error


@dataclass(frozen=True, eq=False)
class SpinModel:
    """What is known of one spin's multiplet before any measurement. Line 0 has every coupled spin at −1."""

    population_matrix: RealArray  # Lines × basis states: it takes populations to line amplitudes.
    max_scale: float  # The largest line that any pseudo-pure state can have, in thermal lines.
    expected_offset_hz: float | None = None  # From the carrier, where the pulses rely on it.
    is_mirrored: bool | None = None  # Whether the spectrum is the theory's mirror image, where that is stated.


class ScaledLines(NamedTuple):
    """One spin's population differences in the model's line order, with the pseudo-pure reference's as 1."""

    values: RealArray
    covariance: RealArray


@dataclass(frozen=True, eq=False)
class Controls:
    """Each mapping goes by spin label. A spin needs a thermal reference to be observed; all else is optional."""

    models: Mapping[str, SpinModel]
    reference: Mapping[str, MultipletFit]
    pseudo_pure: Mapping[str, AveragedMultiplet] = field(default_factory=dict)
    sign_check: Mapping[str, AveragedMultiplet] = field(default_factory=dict)
    pulse_check: Mapping[str, AveragedMultiplet] = field(default_factory=dict)  # After a hard 180° pulse.
    phase_check: Mapping[str, AveragedMultiplet] = field(default_factory=dict)  # After a 90° pulse at low power.
    requires_sign_check: bool = False
    inverts_all_lines: bool = False  # Whether the sign check should, or only the pseudo-pure reference's line.
    sigmas: float = 4.0  # How many noise errors make a difference significant.

    @cached_property
    def reference_lines(self) -> dict[str, int]:
        """For each spin whose assignment is known, the index of the fitted line that has every coupled spin at −1."""
        stated = {
            label: (len(model.population_matrix) - 1) * model.is_mirrored
            for label, model in self.models.items()
            if model.is_mirrored is not None and label in self.reference
        }
        return stated | {label: _find_single_line(multiplet)[0] for label, multiplet in self.pseudo_pure.items()}

    @cached_property
    def scales(self) -> dict[str, Estimate]:
        """The pseudo-pure reference's line in thermal lines. Where it is not measured, the other spins' imply it."""
        measured = {
            label: _find_single_line(multiplet, self._line_gains[label][0])[1]
            for label, multiplet in self.pseudo_pure.items()
        }
        efficiency = np.mean([scale.value / self.models[label].max_scale for label, scale in measured.items()] or 1)
        return {label: Estimate(efficiency * model.max_scale, 0.0) for label, model in self.models.items()} | measured

    @cached_property
    def leakage(self) -> list[Residuals]:
        """What the pseudo-pure reference leaves in its empty lines, relative to its own line."""
        lines = [self.scale_lines(label, multiplet) for label, multiplet in self.pseudo_pure.items()]
        return [compute_residuals(values[1:], covariance[1:, 1:]) for values, covariance in lines]

    def scale_lines(self, label: str, multiplet: AveragedMultiplet) -> ScaledLines:
        """Return the lines of `multiplet` as population differences. The errors include those of the controls."""
        gains, gain_variances = self._line_gains[label]
        scale = self.scales[label]
        factors = 1 / (gains * scale.value)
        values = multiplet.amplitudes * factors
        covariance = multiplet.covariance * np.outer(factors, factors) + np.diag(gain_variances * values**2)
        covariance += np.outer(values, values) * (scale.error / scale.value) ** 2
        # Reversing one coupling's sign reverses that bit of the line index.
        order = np.arange(len(values)) ^ self.reference_lines[label]
        return ScaledLines(values[order], covariance[np.ix_(order, order)])

    def estimate_flip_error(self, label: str) -> Estimate:
        """Return the relative error of the hard pulses' flip angle θ, from sin 2θ / sin θ = 2·cos θ."""
        ratio, _, error = self._compute_mean_line(label, self.pulse_check[label])
        return Estimate(acos(np.clip(ratio / 2, -1, 1)) * 2 / pi - 1, error / pi)

    def estimate_phase_shift_rad(self, label: str) -> Estimate:
        """Return the phase of the rf at low power, relative to that of hard pulses."""
        amplitude, quadrature, error = self._compute_mean_line(label, self.phase_check[label])
        reference_error = self.estimate_reference_error(label)
        size = hypot(amplitude, quadrature)
        return Estimate(atan2(quadrature, amplitude), hypot(atan2(error, size), reference_error))

    def estimate_inversion_loss(self, label: str) -> Estimate:
        """Return the fraction by which the sign check falls short of a complete inversion."""
        multiplet, reference = self.sign_check[label], self.reference[label]
        if self.inverts_all_lines:
            amplitude, _, error = self._compute_mean_line(label, multiplet)
            return Estimate(1 + amplitude, hypot(error, self.estimate_reference_error(label)))
        inverted = self.reference_lines[label]
        upright = len(multiplet.amplitudes) - 1 - inverted
        # The pulse lasts √15/2J. For half of that the spins relax, at most as fast as the FID decays.
        survival = exp(-pi * reference.width_hz * sqrt(15) / (4 * np.abs(reference.couplings_hz).max()))
        error = hypot(multiplet.errors[inverted], survival * multiplet.errors[upright])
        size = max(abs(multiplet.amplitudes[upright]), error, 1e-9)
        return Estimate(survival + multiplet.amplitudes[inverted] / size, error / size)

    def estimate_reference_error(self, label: str) -> float:
        """Return the relative error of the thermal line, which is the unit of all amplitudes of `label`."""
        line_count = len(self.reference[label].amplitudes)
        return sqrt(abs(self.reference[label].covariance[:line_count, :line_count].sum())) / line_count

    def estimate_offset_hz(self, label: str, fit: MultipletFit) -> Estimate | None:
        """Return how far `fit` lies from where the pulses expect the spin, or None if they expect nothing."""
        expected_hz = self.models[label].expected_offset_hz
        return None if expected_hz is None else Estimate(fit.center_hz - expected_hz, fit.center_err_hz)

    def get_strongest_coupling_hz(self, label: str) -> float:
        return float(np.abs(self.reference[label].couplings_hz).max())

    @cached_property
    def _line_gains(self) -> dict[str, tuple[RealArray, RealArray]]:
        """Each line's thermal size and its variance. A roof effect makes the sizes differ; noise alone does not."""
        gains = {}
        for label, fit in self.reference.items():
            line_count = len(fit.amplitudes)
            covariance = fit.covariance[:line_count, :line_count]
            spread = estimate_excess_variance([compute_residuals(fit.amplitudes, covariance, np.ones((line_count, 1)))])
            weights = spread / (spread + covariance.diagonal() + 1e-30)
            gains[label] = (1 + weights * (fit.amplitudes - 1)).clip(0.1), weights * covariance.diagonal()
        return gains

    def _compute_mean_line(self, label: str, multiplet: AveragedMultiplet) -> tuple[float, float, float]:
        """Return the mean amplitude, the mean quadrature and the error of either."""
        error = sqrt(abs(multiplet.covariance.sum())) / len(multiplet.amplitudes)
        return float(multiplet.amplitudes.mean()), float(multiplet.quadratures.mean()), error


def _find_single_line(multiplet: AveragedMultiplet, gains: RealArray | float = 1.0) -> tuple[int, Estimate]:
    """Return the index and the amplitude of the one line that best explains `multiplet`."""
    amplitudes = multiplet.amplitudes / gains
    # The added variance keeps one precise combination of overlapping lines from outweighing the others.
    floor = (0.05 * np.abs(amplitudes.sum())) ** 2 + 1e-18
    precision = np.linalg.inv(multiplet.covariance + floor * np.eye(len(amplitudes)))
    weights = precision / precision.diagonal()[:, None]
    sizes = weights @ amplitudes
    scores = np.abs(sizes) * np.sqrt(precision.diagonal())
    scores[[0, -1]] *= ASSIGNMENT_PREFERENCE
    index = int(scores.argmax())
    return index, Estimate(
        float(sizes[index]) or 1e-9, sqrt(abs(weights[index] @ multiplet.covariance @ weights[index]))
    )
