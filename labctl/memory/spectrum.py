"""The lowest energies along the anneal, and the minimum gap above the ground state.

Only levels that the anneal can reach are counted: those with the exchange symmetry of the empty memory. Where the
ground state of H_p is k-fold, the lowest k levels all end in it, so the gap is the one to level k + 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from labctl.errors import InputError
from labctl.memory import collective_spin
from labctl.memory.hamiltonian import AnnealHamiltonian
from labctl.memory.ising import Floats
from labctl.memory.limits import Limits
from labctl.memory.options import ProgressCallback
from labctl.memory.spaces import SymmetricSpace

MAX_DENSE_SIZE = 400
MIN_LEVEL_COUNT = 4
GRID_POINT_COUNT = 25
MAX_GAP_RATIO = 1.15
MIN_RESOLVED_GAP = 1e-6  # Below this, a difference of two computed energies is mostly rounding error.


@dataclass(frozen=True, eq=False)
class EnergySpectrum:
    """`energies` has a row, and `gaps` an entry, for each of `fields`, the values of Λ in descending order."""

    fields: Floats
    energies: Floats
    gaps: Floats  # At least `MIN_RESOLVED_GAP`.
    log_gap: float  # The natural logarithm of the minimum gap, however small.
    gap_field: float

    @property
    def gap(self) -> float:
        return math.exp(self.log_gap)


def compute_spectrum(
    hamiltonian: AnnealHamiltonian,
    field: float,
    limits: Limits | None = None,
    is_refined: bool = False,
    progress: ProgressCallback | None = None,
) -> EnergySpectrum:
    """Return the lowest levels of `hamiltonian` as Λ falls from `field` to zero, in the energy unit of H_p.

    With `is_refined`, fields are added until neighbouring gaps differ by at most the factor `MAX_GAP_RATIO`.
    `limits` bounds the work, and `progress` is called with (done, total).
    """
    from scipy.optimize import minimize_scalar

    levels, limits = hamiltonian.levels, limits or Limits()
    excited_index, size = (
        (1, len(levels.energies)) if levels else (hamiltonian.ground.dimension, hamiltonian.space.size)
    )
    if excited_index >= size:
        raise InputError("every state is a ground state of this memory and cue, so there is no gap")
    level_count = min(size, max(MIN_LEVEL_COUNT, excited_index + 1))
    solve = levels.compute_lowest_energies if levels else _make_transverse_solver(hamiltonian, level_count, limits)
    energies_by_field: dict[float, Floats] = {}

    def compute_gap(value: float) -> float:
        if value not in energies_by_field:
            limits.check_deadline()
            energies_by_field[value] = solve(value, level_count)
            if progress:
                progress(min(len(energies_by_field), GRID_POINT_COUNT + 10), GRID_POINT_COUNT + 10)
        return float(energies_by_field[value][excited_index] - energies_by_field[value][0])

    # Levels cross where the field is weak, so the grid is densest there.
    grid = np.r_[np.sinh(np.linspace(0, np.arcsinh(field), GRID_POINT_COUNT))[:-1], field].tolist()
    min_index = int(np.argmin([compute_gap(value) for value in grid]))
    bounds = grid[max(min_index - 1, 0)], grid[min(min_index + 1, GRID_POINT_COUNT - 1)]
    # Near an avoided crossing the squared gap is a parabola, whose minimum the search finds quickly.
    options = {"xatol": 1e-8 * field, "maxiter": 30}
    minimize_scalar(lambda value: compute_gap(value) ** 2, bounds=bounds, method="bounded", options=options)
    gap_field = min(energies_by_field, key=compute_gap)
    crossing = hamiltonian.find_narrow_crossing(field)
    if crossing and crossing.log_gap < math.log(MIN_RESOLVED_GAP):
        gap_field, log_gap = crossing.field, crossing.log_gap
    elif compute_gap(gap_field) < MIN_RESOLVED_GAP / 100:
        raise InputError("the gap of this problem is too small to resolve in double precision; use fewer neurons")
    else:
        log_gap = math.log(compute_gap(gap_field))

    def compute_resolved_gap(value: float) -> float:
        return max(compute_gap(value), MIN_RESOLVED_GAP)

    fields = sorted({*energies_by_field, gap_field}, reverse=True)
    fields = _refine_fields(fields, compute_resolved_gap) if is_refined else fields
    gaps = np.array([compute_resolved_gap(value) for value in fields])
    energies = np.array([energies_by_field[value] for value in fields])
    return EnergySpectrum(np.array(fields), energies, gaps, log_gap, gap_field)


def _refine_fields(fields: list[float], compute_gap: Callable[[float], float]) -> list[float]:
    """Bisect the intervals between `fields` in which the gap changes by more than the factor `MAX_GAP_RATIO`."""
    refined, pending = fields[:1], fields[:0:-1]
    while pending:
        is_steep = abs(math.log(compute_gap(pending[-1]) / compute_gap(refined[-1]))) > math.log(MAX_GAP_RATIO)
        if is_steep and refined[-1] - pending[-1] > MIN_RESOLVED_GAP / 100:
            pending.append((pending[-1] + refined[-1]) / 2)
        else:
            refined.append(pending.pop())
    return refined


def _make_transverse_solver(
    hamiltonian: AnnealHamiltonian, level_count: int, limits: Limits
) -> Callable[[float, int], Floats]:
    from scipy import sparse

    space, problem = hamiltonian.space, hamiltonian.problem
    assert isinstance(space, SymmetricSpace)
    description, advice = f"the spectrum of {problem.neuron_count} neurons", "use fewer neurons or patterns"
    limits.check_memory(space.size * (80 * len(space.sizes) + 32 * level_count + 320), description, advice)
    limits.check_time(5e-5 * space.size * level_count, description, advice)
    flips = reduce(sparse.kronsum, [sparse.csr_array(collective_spin.make_spin_x(n)) for n in reversed(space.sizes)])
    driver = (sparse.eye_array(space.size) * problem.neuron_count / 2 - flips).tocsr()
    problem_matrix = sparse.diags_array(space.energies).tocsr()
    if problem.rule == "similarity":
        p = len(space.stored_classes)
        memory = sparse.csr_array((np.full(p, p**-0.5), (np.zeros(p, int), space.stored_classes)), (1, space.size))
        problem_matrix -= memory.T @ memory

    def compute_levels(field: float, level_count: int) -> Floats:
        if field == 0:
            energies = space.energies.copy()
            if problem.rule == "similarity":
                energies[space.stored_classes] = np.linalg.eigvalsh(
                    problem_matrix[space.stored_classes][:, space.stored_classes].toarray()
                )
            return np.sort(energies)[:level_count]
        matrix = field * driver + problem_matrix
        if space.size <= max(MAX_DENSE_SIZE, 4 * level_count):
            return np.linalg.eigvalsh(matrix.toarray())[:level_count]
        return _solve_lanczos(matrix, level_count)

    return compute_levels


def _solve_lanczos(matrix: Any, level_count: int) -> Floats:
    """Return the lowest eigenvalues. Lanczos can miss a degenerate one, so it is repeated with deflation."""
    from scipy.sparse.linalg import aslinearoperator, eigsh

    rng, size = np.random.default_rng(0), matrix.shape[0]
    values, vectors = eigsh(matrix, level_count, which="SA", v0=rng.random(size), ncv=2 * level_count + 20, tol=1e-9)
    while True:
        deflation = aslinearoperator(vectors * (np.ptp(values) + 1)) @ aslinearoperator(vectors.T)
        value, vector = eigsh(aslinearoperator(matrix) + deflation, 1, which="SA", v0=rng.random(size), tol=1e-7)
        if value[0] > np.sort(values)[level_count - 1] - 1e-6:
            return np.sort(values)[:level_count]
        values, vectors = np.r_[values, value], np.c_[vectors, vector]
