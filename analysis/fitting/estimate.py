"""The target lines' complex areas and parameters with their joint covariance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from analysis.fitting.fid import Complex, Real
from analysis.fitting.integration import integrate_lines
from analysis.fitting.refine import FitStart
from analysis.fitting.solution import Solution

# The prior on the relative difference between a line's integral and its Lorentzian area: a mixture of Gaussians.
SHAPE_ERRORS = np.array([0.0, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0])
SHAPE_ERROR_WEIGHTS = np.array([16, 8, 4, 2, 1, 0.5, 0.25])
INDIVIDUAL_FRACTION = 0.3  # Of that variance, for each line by itself. The lines share the rest.

# The errors that remain after integration, as fractions of the correction and of the Lorentzian fit's misfit error.
CORRECTION_ERROR = 0.1
MISFIT_ERROR = 0.7
TAIL_ERROR = 0.1  # Of the area of a neighbour that coincides with a line.
BACKGROUND_ERROR = 0.015  # Of the area that a subtracted neighbour's tail would add to a line.

MIN_AMPLITUDE_ERROR = 1e-6


@dataclass(frozen=True, eq=False)
class LineEstimate:
    """`values` holds the areas' real parts, then their imaginary parts, then the parameters.

    The arrays may have a leading axis for several data sets.
    """

    values: Real
    covariance: Real
    line_count: int

    @property
    def areas(self) -> Complex:
        return self.values[..., : self.line_count] + 1j * self.values[..., self.line_count : 2 * self.line_count]

    @property
    def area_covariance(self) -> Real:
        return self.covariance[..., : 2 * self.line_count, : 2 * self.line_count]

    @property
    def variances(self) -> Real:
        return np.abs(self.covariance.diagonal(axis1=-2, axis2=-1))

    @property
    def parameters(self) -> Real:
        return self.values[..., 2 * self.line_count :]

    @property
    def parameter_errors(self) -> Real:
        return np.sqrt(self.variances[..., 2 * self.line_count :])

    def compute_amplitude_covariance(self) -> Real:
        """Return `area_covariance`, made exactly symmetric and invertible, for areas in units of a reference line."""
        symmetric = (self.area_covariance + self.area_covariance.mT) / 2
        return symmetric + MIN_AMPLITUDE_ERROR**2 * np.eye(2 * self.line_count)

    def select_multiplet(self, lines: slice, parameters: slice) -> Self:
        """Return the marginal estimate of one multiplet's `lines` and `parameters`."""
        count = self.line_count
        if lines.stop - lines.start == count:
            return self
        line_indices = np.arange(lines.start, lines.stop)
        indices = np.concatenate([line_indices, count + line_indices, 2 * count + np.r_[parameters]])
        return type(self)(self.values[..., indices], self.covariance[..., indices[:, None], indices], len(line_indices))

    def multiply_areas(self, factors: Complex) -> Self:
        """Return the estimate with each line's area multiplied by its entry of `factors`."""
        matrix, size = np.zeros_like(self.covariance) + np.eye(self.values.shape[-1]), 2 * self.line_count
        matrix[..., :size, :size] = convert_to_real_matrix(factors[..., None] * np.eye(self.line_count))
        return type(self)(np.matvec(matrix, self.values), matrix @ self.covariance @ matrix.mT, self.line_count)

    def add_area_covariance(self, covariance: Real) -> Self:
        total = self.covariance.copy()
        total[..., : 2 * self.line_count, : 2 * self.line_count] += covariance
        return type(self)(self.values, total, self.line_count)

    def apply_constraint(self, rows: Real, deviations: Real, covariance: Real | None = None) -> tuple[Self, Real]:
        """Return the estimate given that `rows` @ areas should fall by `deviations`, and that constraint's χ².

        `rows` spans the areas' real and imaginary parts. `covariance` is the uncertainty of the constraint itself.
        """
        size, identity = 2 * self.line_count, np.eye(rows.shape[-2])
        own = 0 * identity if covariance is None else covariance
        cross = self.covariance[..., :size] @ rows.mT
        total = rows @ cross[..., :size, :] + own
        weights = np.linalg.inv(total + (1e-13 * np.linalg.trace(total)[..., None, None] + 1e-200) * identity)
        gain = cross @ weights
        transfer = np.zeros_like(self.covariance) + np.eye(self.values.shape[-1])
        transfer[..., :size] -= gain @ rows
        updated = transfer @ self.covariance @ transfer.mT + gain @ own @ gain.mT  # Joseph's form stays positive.
        posterior = type(self)(self.values - np.matvec(gain, deviations), (updated + updated.mT) / 2, self.line_count)
        return posterior, np.vecdot(deviations, np.matvec(weights, deviations))


def convert_to_real_matrix(matrix: Complex) -> Real:
    """Return the real matrix that acts on (real parts, imaginary parts) as `matrix` acts on complex numbers."""
    halves = [np.concatenate(half, axis=-1) for half in ((matrix.real, -matrix.imag), (matrix.imag, matrix.real))]
    return np.concatenate(halves, axis=-2)


def convert_to_complex_covariance(covariance: Real) -> Complex:
    """Return E[δ·δᴴ] from the `covariance` of real parts, then imaginary parts."""
    count = len(covariance) // 2
    real = covariance[:count, :count] + covariance[count:, count:]
    return real + 1j * (covariance[count:, :count] - covariance[:count, count:])


def estimate_lorentzian_lines(solution: Solution, variances: Real | None = None) -> LineEstimate:
    """Return the least-squares estimate of the target lines in `solution`. A stack needs its rows' `variances`."""
    model, all_count = solution.model, solution.areas.shape[-1]
    count, parameter_count = model.target_line_count, model.target_parameter_count
    free = [index for index in solution.free_indices if index < parameter_count]
    source = np.array(
        [*range(count), *range(all_count, all_count + count), *range(2 * all_count, 2 * all_count + len(free))]
    )
    target = np.array([*range(2 * count), *(2 * count + index for index in free)])
    areas = solution.areas[..., :count]
    values = np.concatenate([areas.real, areas.imag, solution.parameters[..., :parameter_count]], axis=-1)
    covariance = np.zeros((*values.shape, values.shape[-1]))
    covariance[..., target[:, None], target] = solution.inverse[..., source[:, None], source]
    return LineEstimate(
        values, covariance * (solution.variance if variances is None else variances[:, None, None]), count
    )


def estimate_lines(
    start: FitStart, solution: Solution, shape_factors: Complex | None = None, min_band_hz: float = 0.0
) -> LineEstimate:
    """Return the lines' areas, corrected towards their integrals as far as the noise allows.

    `shape_factors` is each line's expected integral over its Lorentzian area, as a reference shows it. With neither
    that nor a misfit the lines are Lorentzian, and the least-squares areas are the best estimate. Each integral
    reaches at least `min_band_hz` to each side.
    """
    estimate = estimate_lorentzian_lines(solution)
    if solution.model.neighbor_count and (solution.has_misfit or solution.envelope is not None):
        estimate = estimate.add_area_covariance(np.diag(np.tile(_compute_tail_errors(start, solution), 2) ** 2))
    if start.background is not None:
        errors = _compute_background_errors(start.background, solution)
        estimate = estimate.add_area_covariance(np.diag(np.tile(errors, 2) ** 2))
    if shape_factors is not None:
        estimate = estimate.multiply_areas(shape_factors)
    elif not solution.has_misfit and solution.envelope is None and not start.shape_extent_hz:
        return estimate
    integrated = integrate_lines(start, solution, min_band_hz)
    if integrated is None or not estimate.areas.any():
        return estimate
    integrals, noise_covariance = integrated
    # A misfit shows that the shape is not Lorentzian, but a reference's shape factor accounts for most of that.
    errors = np.hypot(SHAPE_ERRORS, solution.compute_misfit() * (1 if shape_factors is None else 0.3))
    correction, covariance = _shrink_correction(estimate.areas, integrals - estimate.areas, noise_covariance, errors)
    covariance += np.diag(np.abs(CORRECTION_ERROR * correction) ** 2) * 2

    size = 2 * estimate.line_count
    values = estimate.values.copy()
    values[:size] += np.concatenate([correction.real, correction.imag])
    scales = np.ones(len(values))
    scales[:size] = max(MISFIT_ERROR, np.sqrt(min(solution.noise_variance / (solution.variance or 1.0), 1)))
    corrected = LineEstimate(values, estimate.covariance * np.outer(scales, scales), estimate.line_count)
    return corrected.add_area_covariance(convert_to_real_matrix(covariance) / 2)


def _compute_tail_errors(start: FitStart, solution: Solution) -> Real:
    """Return the error in each target's area from the neighbours' tails beneath it, whose shape is uncertain."""
    offsets_hz, widths_hz = np.transpose(solution.neighbors)
    sizes = np.abs(solution.areas[len(solution.lines_hz) :]) * solution.list_real_neighbors(len(start.neighbors))
    summed_hz = solution.widths_hz[:, None] + widths_hz
    overlaps = summed_hz / np.hypot(summed_hz, 2 * (solution.lines_hz[:, None] - offsets_hz))
    return TAIL_ERROR * np.sqrt(overlaps**3 @ sizes**2)


def _compute_background_errors(background: Complex, solution: Solution) -> Real:
    """Return the error in each target's area from the subtraction of `background`, whose tails are extrapolated."""
    poles = solution.model.compute_poles(solution.parameters)[: solution.model.target_line_count]
    decays = solution.window.fid.compute_decays(poles, solution.window.point_count)
    return BACKGROUND_ERROR * np.abs(np.vecdot(decays, background[: decays.shape[1]]) / np.vecdot(decays, decays))


def _shrink_correction(
    areas: Complex, differences: Complex, noise_covariance: Complex, shape_errors: Real
) -> tuple[Complex, Complex]:
    """Return the posterior mean and covariance of the true `differences` between the integrals and `areas`."""
    powers = np.abs(areas) ** 2
    structure = np.outer(areas, areas.conj()) + INDIVIDUAL_FRACTION * np.diag(powers + 0.05 * powers.max())
    priors = shape_errors[:, None, None] ** 2 * structure
    totals = (
        priors + noise_covariance + (1e-12 * powers.max() + 1e-9 * noise_covariance.trace().real) * np.eye(len(areas))
    )
    inverses = np.linalg.inv(totals)
    log_weights = -np.vecdot(differences, inverses @ differences).real - np.linalg.slogdet(totals).logabsdet
    weights = SHAPE_ERROR_WEIGHTS * np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    means = priors @ inverses @ differences
    mean = weights @ means
    spread = (means - mean).T * weights @ (means - mean).conj()
    return mean, np.tensordot(weights, priors - priors @ inverses @ priors, 1) + spread
