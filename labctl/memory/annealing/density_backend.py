"""The anneal with dephasing: dρ/dt = −i[H, ρ] + (rate/2)·Σ(σz ρ σz − ρ), so each neuron's coherence decays at `rate`.

Independent dephasing breaks the exchange symmetry, so ρ has all 4^N entries. It multiplies entry (s, s') by
exp(−rate·t·Hamming(s, s')), which commutes with a diagonal H_p and so joins its stage of the splitting.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from labctl.errors import InputError
from labctl.memory import collective_spin
from labctl.memory.annealing import numpy_backend
from labctl.memory.annealing.schedule import Stages
from labctl.memory.distribution import StateDistribution
from labctl.memory.ground import GroundSpace
from labctl.memory.limits import Limits
from labctl.memory.options import Driver
from labctl.memory.problem import RecallProblem
from labctl.memory.spaces import SymmetricSpace

type DensityMatrix = NDArray[np.complex128]

MAX_NEURON_COUNT = 10
BYTES_PER_ENTRY = 128


def check_size(neuron_count: int, limits: Limits) -> None:
    """Raise InputError if a density matrix of `neuron_count` neurons exceeds `MAX_NEURON_COUNT` or `limits`."""
    if neuron_count > MAX_NEURON_COUNT:
        raise InputError(
            f"dephasing takes at most {MAX_NEURON_COUNT} neurons, since the density matrix has 4^N entries, but the "
            f"patterns have {neuron_count}; use shorter patterns, or omit --dephasing"
        )
    limits.check_memory(BYTES_PER_ENTRY * 4**neuron_count, f"dephasing {neuron_count} neurons", "use fewer neurons")


def estimate_stage_ns(neuron_count: int) -> int:
    """Return the estimated nanoseconds for one stage on `neuron_count` neurons."""
    return 40_000 + 4 * neuron_count * 4**neuron_count


def evolve_state(problem: RecallProblem, driver: Driver, rate: float, segments: Iterable[Stages]) -> StateDistribution:
    """Return the state of `problem` after `segments` under `driver`, with the dephasing `rate` 1/T2."""
    space = SymmetricSpace(replace(problem, uses_symmetry=False))
    distances = np.bitwise_count(np.arange(space.size)[:, None] ^ np.arange(space.size))
    blocks = numpy_backend.partition_spins(space.sizes)
    density = np.full((space.size, space.size), 1 / space.size, complex)
    for durations, angles in segments:
        # Half of the decay comes on each side of H_p, since Eq. 11's H_p is not diagonal.
        half_decays = {duration: np.exp(-rate * duration / 2 * distances) for duration in set(durations.tolist())}
        rotations = [collective_spin.compute_rotations(block, angles) for block in blocks]
        for duration, angle, *matrices in zip(durations.tolist(), angles.tolist(), *rotations, strict=True):
            density *= half_decays[duration]
            _apply_problem(density, duration, space)
            density *= half_decays[duration]
            if driver == "projector":
                _apply_projector_driver(density, angle)
            else:
                conjugates = [matrix.conj() for matrix in matrices]
                density = numpy_backend.rotate_axes(density, matrices + conjugates).reshape(density.shape)
    return _make_distribution(density, space)


def _apply_problem(density: DensityMatrix, duration: float, space: SymmetricSpace) -> None:
    """Compute U·ρ·U† in place. H_p is real and symmetric, so U† is the evolution for −`duration`."""
    phases = np.exp(-1j * duration * space.energies)
    numpy_backend.apply_problem(density.T, phases, duration, space)
    numpy_backend.apply_problem(density, phases.conj(), -duration, space)


def _apply_projector_driver(density: DensityMatrix, angle: float) -> None:
    """Conjugate with 1 + (exp(i·angle) − 1)·|un⟩⟨un| in place."""
    density += np.expm1(1j * angle) * density.mean(axis=0)
    density += np.expm1(-1j * angle) * density.mean(axis=1, keepdims=True)


def _make_distribution(density: DensityMatrix, space: SymmetricSpace) -> StateDistribution:
    ground, probabilities = GroundSpace.from_space(space), density.diagonal().real.clip(0)
    ground_probability = probabilities[ground.classes].sum()
    if ground.superposition is not None:
        stored = density[np.ix_(space.stored_classes, space.stored_classes)]
        ground_probability += (ground.superposition @ stored @ ground.superposition).real
    return StateDistribution(space, np.log(probabilities), float(np.log(ground_probability)))
