"""Least squares by variable projection: Gauss–Newton in the parameters, with the areas solved exactly at each step.

Data sets whose windows have one layout are solved together, as one stack of arrays.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.fitting.fid import Complex, Indices, Mask, Real
from analysis.fitting.model import FIRST_COUPLING, WIDTH, MultipletModel, make_block_diagonal
from analysis.fitting.solution import Solution, compute_powers
from analysis.fitting.window import Window

MAX_STEP_COUNT = 40
MAX_HALVING_COUNT = 6
CHI2_TOLERANCE = 0.3  # The last step is taken too, and leaves a far smaller error.
RIDGE = 1e-8  # Gives what the data leave undetermined a large variance instead of a singular matrix.


class FitTask(NamedTuple):
    """One least-squares problem: `model` in `window`, from `start`, with the parameters `fixed_indices` held."""

    window: Window
    model: MultipletModel
    start: Real
    fixed_indices: frozenset[int] = frozenset()


def solve_task(task: FitTask) -> Solution:
    """Return the least-squares solution of `task`."""
    return solve_tasks([task])[0]


def solve_areas(shapes: Complex, data: Complex, basis: Real | None) -> tuple[Complex, Complex]:
    """Return the areas in the span of `basis` that fit `shapes` (… × lines × bins) to `data`, and the residual."""
    patterns = shapes if basis is None else basis @ shapes
    conjugates = patterns.conj()
    weights = np.matvec(_invert_normal_matrix(conjugates @ patterns.mT), np.matvec(conjugates, data))
    return weights if basis is None else weights @ basis, data - np.matvec(patterns.mT, weights)


def compute_step(
    shapes: Complex, derivatives: Complex, residual: Complex, basis: Real | None
) -> tuple[Complex, Real, Real, Complex]:
    """Return the Gauss–Newton step in the areas and the parameters, the normal matrix's inverse and the model's change.

    `derivatives` is the model's derivative by each free parameter, as … × parameters × bins.
    """
    patterns = shapes if basis is None else basis @ shapes
    jacobian = np.concatenate([patterns, 1j * patterns, derivatives], axis=-2).view(float)
    inverse = _invert_normal_matrix(jacobian @ jacobian.mT)
    step = np.matvec(inverse, np.matvec(jacobian, residual.view(float)))
    change = np.vecmat(step, jacobian).view(complex)
    if basis is not None:
        expansion = make_block_diagonal([basis, basis, np.eye(derivatives.shape[-2])])
        step, inverse = step @ expansion, expansion.T @ inverse @ expansion
    count = shapes.shape[-2]
    return step[..., :count] + 1j * step[..., count : 2 * count], step[..., 2 * count :], inverse, change


class _Iterate(NamedTuple):
    """The state of the unfinished data sets. Every field has one row for each."""

    task_indices: Indices
    data: Complex
    phasors: Complex
    parameters: Real
    shapes: Complex
    derivatives: Complex
    areas: Complex
    residual: Complex
    power: Real

    def select_rows(self, mask: Mask) -> _Iterate:
        return self if mask.all() else _Iterate._make(values[mask] for values in self)


def solve_tasks(tasks: Sequence[FitTask]) -> list[Solution]:
    """Return the solution of each of `tasks`, which differ only in their samples, their bins and their start."""
    window, model, start, fixed_indices = tasks[0]
    free_indices = tuple(index for index in range(len(start)) if index not in fixed_indices)
    free = list(free_indices)
    free_matrix = model.pole_matrix[free]
    solutions: dict[int, Solution] = {}

    def compute_iterate(task_indices: Indices, data: Complex, phasors: Complex, parameters: Real) -> _Iterate:
        shapes, derivatives = window.compute_lorentzians(model.compute_poles(parameters), phasors)
        areas, residual = solve_areas(shapes, data, model.area_basis)
        power = compute_powers(residual)
        return _Iterate(task_indices, data, phasors, parameters, shapes, derivatives, areas, residual, power)

    def store_solutions(mask: Mask, parameters: Real, areas: Complex, residual: Complex) -> None:
        for row in np.flatnonzero(mask).tolist():
            index = int(current.task_indices[row])
            solutions[index] = Solution(
                tasks[index].window, model, parameters[row], free_indices, areas[row], current.shapes[row],
                current.data[row], residual[row], inverse[row], floor_variances[index],
            )  # fmt: skip

    bins = np.array([task.window.bins for task in tasks])
    spectra = np.fft.fft([task.window.fid.samples[: window.point_count] for task in tasks])
    floor_variances = _estimate_floor_variances(spectra)
    rows = np.arange(len(tasks))
    current = compute_iterate(
        rows,
        window.remove_baseline(spectra[rows[:, None], bins % window.point_count]),
        np.exp(bins * (-2j * np.pi / window.point_count)),
        np.array([task.start for task in tasks]),
    )
    is_stalled = np.zeros(len(tasks), bool)
    for step_index in range(MAX_STEP_COUNT + 1):
        by_parameter = free_matrix * current.areas[:, None] @ current.derivatives
        area_step, step, inverse, change = compute_step(
            current.shapes, by_parameter, current.residual, model.area_basis
        )
        proposed = current.parameters.copy()
        proposed[:, free] += step
        limited = _limit_step(window, model, current.parameters, proposed)
        tolerance = CHI2_TOLERANCE * current.power / (2 * bins.shape[1]) + 1e-16 * compute_powers(current.data)
        has_converged = (limited == proposed).all(axis=1) & (compute_powers(change) <= tolerance)
        store_solutions(has_converged, proposed, current.areas + area_step, current.residual - change)
        is_finished = has_converged | is_stalled | (step_index == MAX_STEP_COUNT)
        store_solutions(is_finished & ~has_converged, current.parameters, current.areas, current.residual)
        if is_finished.all():
            break
        previous, limited, tolerance = current.select_rows(~is_finished), limited[~is_finished], tolerance[~is_finished]
        for halving_count in range(MAX_HALVING_COUNT + 1):
            current = compute_iterate(*previous[:3], limited)
            is_worse = ~(current.power <= previous.power)
            if not is_worse.any():
                break
            fraction = 0.5 if halving_count < MAX_HALVING_COUNT - 1 else 0.0
            limited = np.where(
                is_worse[:, None], previous.parameters + fraction * (limited - previous.parameters), limited
            )
        is_stalled = previous.power - current.power <= tolerance / 10
    return [solutions[index] for index in range(len(tasks))]


def _estimate_floor_variances(spectra: Complex) -> list[float]:
    """Return the noise variance of each of `spectra` from a sample of second differences, in which tails cancel."""
    step = max(spectra.shape[1] // 256, 1)
    powers = np.abs(spectra[:, :-2:step] - 2 * spectra[:, 1:-1:step] + spectra[:, 2::step]) ** 2
    middle = powers.shape[1] // 2
    return (np.partition(powers, middle)[:, middle] / (12 * math.log(2))).tolist()


def _limit_step(window: Window, model: MultipletModel, current: Real, proposed: Real) -> Real:
    """Move no line by more than its width plus one bin, keep the widths positive, and keep each coupling's sign."""
    extent = current[:, model.width_indices] + window.bin_hz
    extent = np.where(model.roles == FIRST_COUPLING, np.minimum(extent, np.abs(current) / 2), extent)
    is_width = model.roles == WIDTH
    lower = np.where(is_width, np.maximum(current / 4, window.bin_hz / 1000), current - extent)
    upper = np.where(is_width, np.minimum(3 * extent, window.fid.spectral_width_hz / 4), current + extent)
    return np.minimum(np.maximum(proposed, np.minimum(lower, current)), np.maximum(upper, current))


def _invert_normal_matrix(normal: NDArray) -> NDArray:
    diagonal = np.einsum("...ii->...i", normal)
    diagonal *= 1 + RIDGE
    diagonal += 1e-100
    inverse = np.linalg.inv(normal)
    return (inverse + inverse.mT.conj()) / 2
