"""Z gradients, by coherence pathways.

The state at height z along the sample is Σ ρₖ·exp(−2πi·k·z), where k counts the turns of phase along the sample.
A gradient adds to k in proportion to each element's coherence order, weighted by γ, so the zero-quantum coherence of
like spins survives it. Only the pathways that later gradients can bring back to the coil are kept. Once
those gradients can cancel fewer windings than there are pathways, the pathways are summed for each of those windings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.simulation.hamiltonian import Hamiltonian
from labctl.simulation.states import Complex

type Evolution = Callable[[Complex], Complex]  # Of isochromats × pathways × density matrices.
type Windings = NDArray[np.int64]

UNITS_PER_TURN = 32
COIL_WIDTH = 0.18  # The standard deviation of the coil's Gaussian sensitivity along z, over the sample's length.
MAX_VISIBLE_TURNS = 4  # The coil sees 4e-5 of a pathway with this winding.
MIN_AMPLITUDE = 1e-7


@dataclass(frozen=True)
class Gradient:
    """A gradient pulse that winds 1H by `turns` along the sample. It takes no time, and commutes with delays."""

    turns: float


def evolve_pathways(hamiltonian: Hamiltonian, states: Complex, steps: Sequence[Evolution | Gradient]) -> Complex:
    """Return `states`, one density matrix for each isochromat, after `steps` and averaged along z by the coil.

    What is still dephased at the end is discarded, as diffusion erases it before the next scan.
    """
    plans = iter(_plan_gradients(hamiltonian, tuple(step for step in steps if isinstance(step, Gradient))))
    pathways = _Pathways(states[:, None], np.zeros(1, np.int64), is_averaged=False)
    for step in steps:
        if isinstance(step, Gradient):
            pathways = _apply_gradient(pathways, next(plans))
        else:
            pathways = pathways._replace(states=step(pathways.states))
    return pathways.states[:, 0]


class _Pathways(NamedTuple):
    states: Complex  # Isochromats × windings.
    windings: Windings  # Rising from zero. The pathway of −k is the adjoint of that of k.
    is_averaged: bool  # Whether each state is already the coil's weighted sum of the pathways near its winding.


class _GradientPlan(NamedTuple):
    increments: Windings
    masks: NDArray[np.bool_]  # The elements of ρ that gain each increment.
    refocused: Windings  # Rising from zero: the windings that the later gradients can cancel.


def _apply_gradient(pathways: _Pathways, plan: _GradientPlan) -> _Pathways:
    states = np.concatenate([pathways.states[:, :0:-1].conj().mT, pathways.states], axis=1)
    candidates = np.add.outer(np.concatenate([-pathways.windings[:0:-1], pathways.windings]), plan.increments)
    margin = 0 if pathways.is_averaged else MAX_VISIBLE_TURNS * UNITS_PER_TURN
    is_visible = plan.refocused.searchsorted(candidates - margin) < plan.refocused.searchsorted(candidates + margin + 1)
    sources, orders = np.nonzero(is_visible & (candidates >= 0))
    if len(sources) == 1:  # Only the winding 0, as well-chosen crushers leave it.
        return pathways._replace(states=states[:, sources] * plan.masks[orders], windings=pathways.windings[:1])
    windings, targets = np.unique(candidates[sources, orders], return_inverse=True)
    result = np.zeros((len(states), len(windings), *states.shape[2:]), complex)
    for order in np.unique(orders):
        result[:, targets[orders == order]] += states[:, sources[orders == order]] * plan.masks[order]
    pathways = _drop_empty_pathways(_Pathways(result, windings, pathways.is_averaged))
    if pathways.is_averaged or len(pathways.windings) < len(plan.refocused):
        return pathways
    return _drop_empty_pathways(_average_pathways(pathways, plan.refocused))


def _average_pathways(pathways: _Pathways, windings: Windings) -> _Pathways:
    """Return what the coil would see of `pathways` after gradients that cancel each of `windings`."""
    distances = np.array([np.subtract.outer(windings, pathways.windings), np.add.outer(windings, pathways.windings)])
    sensitivities = np.exp(-2 * (np.pi * COIL_WIDTH * distances / UNITS_PER_TURN) ** 2)
    sensitivities[1, :, 0] = 0  # The winding 0 is its own mirror image.
    isochromat_count, _, *matrix_shape = pathways.states.shape
    sums = sensitivities[:, None] @ pathways.states.reshape(isochromat_count, len(pathways.windings), -1)
    direct, mirrored = sums.reshape(2, isochromat_count, len(windings), *matrix_shape)
    return _Pathways(direct + mirrored.conj().mT, windings, is_averaged=True)


def _drop_empty_pathways(pathways: _Pathways) -> _Pathways:
    is_kept = (pathways.windings == 0) | (np.abs(pathways.states).max(axis=(0, 2, 3)) > MIN_AMPLITUDE)
    return _Pathways(pathways.states[:, is_kept], pathways.windings[is_kept], pathways.is_averaged)


@lru_cache(maxsize=64)
def _plan_gradients(hamiltonian: Hamiltonian, gradients: tuple[Gradient, ...]) -> list[_GradientPlan]:
    levels = hamiltonian.gammas @ hamiltonian.magnetic_numbers
    orders = np.subtract.outer(levels, levels).round(12)
    plans, refocused = [], np.zeros(1, np.int64)
    for gradient in reversed(gradients):
        windings = np.round(orders * gradient.turns * UNITS_PER_TURN).astype(np.int64)
        increments = np.unique(windings)
        plans.append(_GradientPlan(increments, windings == increments[:, None, None], refocused[refocused >= 0]))
        refocused = np.unique(np.subtract.outer(refocused, increments))
    return plans[::-1]
