"""A free line shape that all lines share, for skewed lines that overlap."""

from dataclasses import replace

import numpy as np
from numpy.polynomial.laguerre import lagvander

from analysis.fitting.model import CENTER, WIDTH
from analysis.fitting.solution import Solution
from analysis.fitting.solver import compute_step, solve_areas

DEGREE = 7
STEP_COUNT = 8
MAX_VARIANCE_RATIO = 0.8  # A larger model is accepted only if it lowers the residual variance this much.


def fit_shared_shape(solution: Solution, degree: int = DEGREE) -> Solution:
    """Multiply all decays by a polynomial of `degree`, so that no line's foot is counted in another's area.

    Laguerre polynomials are orthogonal to the exponential decay, so the areas keep their scale. The first replaces a
    change of width, and has no imaginary part, which would be a change of position. Returns `solution` itself if the
    polynomial gains too little.
    """
    window, model, parameters = solution.window, solution.model, solution.parameters.copy()
    width_hz = solution.widths_hz.mean()
    free = [i for i in solution.free_indices if i >= model.target_parameter_count or model.roles[i] != WIDTH]
    times_s = window.fid.compute_times_s(window.point_count)
    terms = lagvander(2 * np.pi * width_hz * times_s, degree).T[1:]
    weights = np.zeros(len(terms), complex)
    best = solution
    for _ in range(STEP_COUNT):
        decays = window.fid.compute_decays(model.compute_poles(parameters), window.point_count)
        envelope = (1 + weights @ terms).astype(complex)
        shapes = window.transform_decays(decays * envelope)
        areas, residual = solve_areas(shapes, solution.data, model.area_basis)
        by_weight = window.transform_decays(terms * (areas @ decays))
        by_parameter = model.pole_matrix[free] * areas @ decays * (envelope * times_s)
        derivatives = np.concatenate([window.transform_decays(by_parameter), by_weight, 1j * by_weight[1:]])
        _, step, inverse, change = compute_step(shapes, derivatives, residual, model.area_basis)
        trial = replace(
            solution, parameters=parameters.copy(), free_indices=tuple(free), areas=areas, shapes=shapes,
            residual=residual, inverse=inverse, envelope=envelope,
        )  # fmt: skip
        best = min(best, trial, key=lambda candidate: candidate.residual_variance)
        if np.vdot(change, change).real < trial.residual_variance:
            break
        moves, real, imaginary = np.split(step, [len(free), len(free) + len(terms)])
        fraction = 1 / max(4 * np.abs(moves).max(initial=0) / width_hz, 1)
        parameters[free] += fraction * moves
        parameters = np.where(model.roles == CENTER, parameters, np.copysign(parameters, solution.parameters))
        weights += fraction * (real + 1j * np.append(0, imaginary))
    return best if best.residual_variance < MAX_VARIANCE_RATIO * solution.residual_variance else solution
