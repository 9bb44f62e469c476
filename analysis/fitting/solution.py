"""A least-squares solution in one window, and the statistics of its residual."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from analysis.fitting.fid import Complex, Mask, Real
from analysis.fitting.model import Line, MultipletModel
from analysis.fitting.window import Window

MAX_FLOOR_RATIO = 3.0  # A receiver's filter leaves the noise at the centre of a spectrum higher than elsewhere.
MAX_SHAPE_CHI2 = 11.0  # For two degrees of freedom: noise exceeds it once in 250 fits.
ROUNDING_LEVEL = 1e-13  # Of the data's power. A smaller residual comes from the solver's own ridge and tolerance.


@dataclass(frozen=True, eq=False)
class Solution:
    """The parameters and complex areas of `model` that best fit `data`, the bins of `window`."""

    window: Window
    model: MultipletModel
    parameters: Real
    free_indices: tuple[int, ...]
    areas: Complex
    shapes: Complex  # Lines × bins, for unit areas.
    data: Complex
    residual: Complex
    inverse: Real  # Of the normal matrix, over the areas' real parts, their imaginary parts, then the free parameters.
    floor_variance: float  # As `residual_variance`, for the noise in the whole spectrum.
    envelope: Complex | None = None  # Multiplies all decays, where the lines are not Lorentzian.

    @cached_property
    def lines_hz(self) -> Real:
        """The target lines' offsets from the carrier."""
        return self.model.compute_lines_hz(self.parameters)[..., : self.model.target_line_count]

    @cached_property
    def widths_hz(self) -> Real:
        """The target lines' widths."""
        return self.model.compute_widths_hz(self.parameters)[..., : self.model.target_line_count]

    @property
    def neighbors(self) -> list[Line]:
        return list(map(Line._make, self.parameters[self.model.target_parameter_count :].reshape(-1, 2).tolist()))

    def list_real_neighbors(self, known_count: int) -> list[bool]:
        """Return whether each neighbour is a line, and not a part of the baseline. The first `known_count` are."""
        return [index < known_count or self.window.contains_line(*line) for index, line in enumerate(self.neighbors)]

    @cached_property
    def residual_variance(self) -> float:
        """The variance of the residual's real or imaginary part in one bin."""
        return float(self.compute_residual_variances())

    @cached_property
    def has_misfit(self) -> bool:
        """Whether the residual is larger or more correlated than white noise, has outliers, or shows a line shape."""
        return bool(self.detect_misfits())

    def compute_residual_variances(self) -> Real:
        """Return `residual_variance`, also for a stack."""
        degrees_of_freedom = 2 * (self.residual.shape[-1] - len(self.window.baselines)) - self.inverse.shape[-1]
        if (basis := self.model.area_basis) is not None:
            degrees_of_freedom += 2 * (self.areas.shape[-1] - len(basis))
        return compute_powers(self.residual) / max(degrees_of_freedom, 1)

    def detect_misfits(self) -> Mask:
        """Return `has_misfit`, also for a stack."""
        residual, count, bin_count = self.residual, self.model.target_line_count, self.residual.shape[-1]
        powers, variances = np.sort(np.abs(residual) ** 2), self.compute_residual_variances()
        total = powers.sum(axis=-1)
        # A Gaussian or skewed part of the lines is the second Laguerre function: each Lorentzian times the square
        # of its all-pass factor.
        slopes = 2j * (self.window.offsets_hz[..., None, :] - self.lines_hz[..., None]) / self.widths_hz[..., None]
        laguerre = self.shapes[..., :count, :] * ((1 - slopes) / (1 + slopes)) ** 2
        pattern = (self.areas[..., :count, None] * laguerre).sum(axis=-2)
        return (total > ROUNDING_LEVEL * compute_powers(self.data)) & (
            (variances > MAX_FLOOR_RATIO * np.asarray(self.floor_variance))
            | (np.abs(np.vecdot(pattern, residual)) ** 2 > MAX_SHAPE_CHI2 * compute_powers(pattern) * variances)
            | (np.abs(np.vecdot(residual[..., :-1], residual[..., 1:])) * math.sqrt(bin_count) > 3 * total)
            | (powers[..., -1] > 25 * powers[..., bin_count // 2])
        )

    @cached_property
    def noise_variance(self) -> float:
        """`residual_variance` without the misfit, which is smooth and so cancels in second differences."""
        if not self.has_misfit:
            return self.residual_variance
        local = float(np.median(np.abs(np.diff(self.residual, 2)) ** 2)) / (12 * math.log(2))
        return min(local, MAX_FLOOR_RATIO * self.floor_variance)

    @cached_property
    def variance(self) -> float:
        """The variance on which the error bars rest.

        Misfit, apodization and zero filling all concentrate the residual at early times, where the lines have their
        weight, so its power there is what perturbs them.
        """
        if not self.has_misfit:
            return self.residual_variance
        powers = np.abs(np.fft.ifft(self.residual)) ** 2
        weights = np.exp(np.linspace(0, -2 * np.pi * self.widths_hz.mean() / self.window.bin_hz, len(powers)))
        return self.residual_variance * max(np.average(powers, weights=weights) / powers.mean(), 1)

    @cached_property
    def shape_norms(self) -> Real:
        """The norm of each target line's shape. An isolated line's area has the error σ / norm."""
        return np.linalg.norm(self.shapes[: self.model.target_line_count], axis=1)

    @cached_property
    def line_sigmas(self) -> Real:
        """Each target line's area in standard errors, if it were isolated."""
        return np.abs(self.areas[: len(self.shape_norms)]) * self.shape_norms / (math.sqrt(self.variance) or math.inf)

    def compute_misfit(self) -> float:
        """Return the rms residual near the target lines, beyond what noise could leave, as a fraction of them."""
        if not self.has_misfit:
            return 0.0
        distances_hz = np.abs(self.window.offsets_hz - self.lines_hz[:, None]).min(axis=0)
        is_near = distances_hz < 3 * max(self.widths_hz.max(), self.window.bin_hz)
        powers, count = np.abs(self.residual) ** 2, self.model.target_line_count
        excess = powers[is_near].sum() - 2 * self.noise_variance * (is_near.sum() + 5 * math.sqrt(is_near.sum()))
        return math.sqrt(max(excess, 0) / (compute_power(self.areas[:count] @ self.shapes[:count]) or math.inf))

    def compute_multiplet_sigmas(self, index: int) -> float:
        """Return the norm of the target multiplet `index` in standard errors."""
        lines = self.model.line_slices[index]
        return math.sqrt(compute_power(self.areas[lines] @ self.shapes[lines]) / (self.variance or math.inf))


def compute_power(values: Complex) -> float:
    """Return the sum of the squared magnitudes of `values`."""
    return float(np.vdot(values, values).real)


def compute_powers(values: Complex) -> Real:
    """Return `compute_power` along the last axis of `values`."""
    return np.vecdot(values, values).real


def stack_solutions(solutions: Sequence[Solution]) -> Solution:
    """Return `solutions`, which share a model and a window layout, as one whose arrays have a leading axis."""
    names = "parameters", "areas", "shapes", "data", "residual", "inverse", "floor_variance"
    arrays: dict[str, Any] = {name: np.array([getattr(solution, name) for solution in solutions]) for name in names}
    window = replace(solutions[0].window, bins=np.array([solution.window.bins for solution in solutions]))
    return replace(solutions[0], window=window, **arrays)
