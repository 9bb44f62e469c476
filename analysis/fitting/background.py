"""The subtraction of tall neighbours that are not Lorentzian, whose misfit would otherwise attract the target lines."""

import math
from dataclasses import replace

import numpy as np
from numpy.polynomial.laguerre import lagvander

from analysis.fitting.fid import Complex, Fid, Mask
from analysis.fitting.refine import FitStart, count_neighbors, refine_fit
from analysis.fitting.shoulders import is_separate_line
from analysis.fitting.solution import Solution, compute_power
from analysis.fitting.solver import solve_areas
from analysis.fitting.window import MAX_POINT_COUNT

MIN_AREA_RATIO = 2.0  # Of a tall neighbour to the largest target line.
MIN_DISTANCE_WIDTHS = 4.0  # In the neighbour's widths. The shape of a nearer one is confounded with the targets.
TALL_DEGREE, OTHER_DEGREE = 7, 5  # Of the polynomials in time that multiply the decays.
DECAY_TIME_COUNT = 2 * TALL_DEGREE + 4  # The Laguerre functions up to TALL_DEGREE vanish after this.
MIN_SHAPE_CHI2 = 10 * TALL_DEGREE  # For each tall neighbour. Noise gives a fifth of this.
SKIPPED_POINT_COUNT = 2  # They hold the spectrum's baseline.


def subtract_background(start: FitStart) -> FitStart:
    """Return `start` with its tall, separate, non-Lorentzian neighbours moved from `fid` to `background`.

    Each is fitted with a free shape of its own while the targets keep their starting positions. Returns `start` itself
    if there is no such neighbour.
    """
    if not count_neighbors(start):
        return start
    solution = refine_fit(start._replace(fixed_indices=frozenset(range(len(start.parameters)))), fit_shape=False)
    is_tall, poles = _select_tall_neighbors(start, solution), solution.model.compute_poles(solution.parameters)
    if not is_tall.any() or (background := _fit_free_shapes(start.fid, poles, is_tall)) is None:
        return start
    offsets_hz, widths_hz = poles[is_tall].imag / (2 * np.pi), poles[is_tall].real / -np.pi

    def is_retained(offset_hz: float) -> bool:
        return bool((np.abs(offset_hz - offsets_hz) > widths_hz + solution.window.bin_hz).all())

    reduced = start._replace(
        fid=replace(start.fid, samples=start.fid.samples - background),
        others_hz=list(filter(is_retained, start.others_hz)),
        neighbors=[line for line in start.neighbors if is_retained(line.hz)],
        background=background,
    )
    # The misfit distorted the targets' widths, and with them the background, so both are fitted once more.
    parameters = refine_fit(reduced, fit_shape=False).parameters[: len(start.parameters)]
    poles[: start.model.target_line_count] = start.model.compute_poles(parameters)
    if (background := _fit_free_shapes(start.fid, poles, is_tall)) is None:
        return start
    fid = replace(start.fid, samples=start.fid.samples - background)
    return reduced._replace(fid=fid, parameters=parameters, background=background)


def _select_tall_neighbors(start: FitStart, solution: Solution) -> Mask:
    """Return whether each line of `solution` is a tall neighbour, apart from the targets, that may cause its misfit."""
    model, sizes = solution.model, np.abs(solution.areas)
    offsets_hz, widths_hz = model.compute_lines_hz(solution.parameters), model.compute_widths_hz(solution.parameters)
    distances_hz = np.abs(offsets_hz[:, None] - solution.lines_hz).min(axis=1)
    return (
        solution.has_misfit
        & np.array([False] * model.target_line_count + solution.list_real_neighbors(len(start.neighbors)))
        & (sizes > MIN_AREA_RATIO * sizes[: model.target_line_count].max())
        & (distances_hz > MIN_DISTANCE_WIDTHS * np.maximum(widths_hz, solution.window.bin_hz))
        & is_separate_line(offsets_hz, solution.lines_hz, solution.widths_hz, start.shape_extent_hz)
    )


def _fit_free_shapes(fid: Fid, poles: Complex, is_tall: Mask) -> Complex | None:
    """Return the part of `fid` at the `poles` that are `is_tall`, or None if Lorentzians fit it as well."""
    duration_s = DECAY_TIME_COUNT / -poles[is_tall].real.max()
    point_count = min(max(math.ceil(duration_s * fid.spectral_width_hz), 256), len(fid.samples), MAX_POINT_COUNT)
    times_s = fid.compute_times_s(point_count)

    def fit_polynomials(tall_degree: int) -> tuple[Complex, Complex]:
        degrees = np.where(is_tall, tall_degree, OTHER_DEGREE)
        terms = np.concatenate([
            decay * lagvander(-2 * pole.real * times_s, degree).T
            for pole, decay, degree in zip(poles, fid.compute_decays(poles, point_count), degrees, strict=True)
        ])  # fmt: skip
        weights, residual = solve_areas(
            terms[:, SKIPPED_POINT_COUNT:], fid.samples[SKIPPED_POINT_COUNT:point_count], None
        )
        return (weights * is_tall.repeat(degrees + 1)) @ terms, residual

    # Degree 1 only corrects a Lorentzian's position and width.
    (_, lorentzian_residual), (samples, residual) = fit_polynomials(1), fit_polynomials(TALL_DEGREE)
    gain = compute_power(lorentzian_residual) - compute_power(residual)
    if gain <= MIN_SHAPE_CHI2 * is_tall.sum() * compute_power(residual) / (2 * len(residual)):
        return None
    return np.pad(samples, (0, len(fid.samples) - point_count))
