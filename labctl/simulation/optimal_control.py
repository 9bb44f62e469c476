"""Shaped pulses for a target unitary, by gradient ascent pulse engineering (GRAPE).

The search is Levenberg-Marquardt: it scales the loss's exact gradient by the Gauss-Newton curvature, and so needs about
a tenth of the iterations of L-BFGS.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labctl.simulation.pulse_problem import PulseEvaluation, PulseProblem
from labctl.simulation.states import Complex, Real
from labctl.spin_system import SpinSystem

RF_SCALES = (0.95, 1.0, 1.05)
FIRST_NOISE, RESTART_NOISE = 0.04, 0.3  # Added to the initial guess, as fractions of the maximum field.
INITIAL_DAMPING = 5e-4  # Of the largest curvature.
MAX_REJECTED_STEP_COUNT = 10
STAGNATION_ITERATION_COUNT, STAGNATION_RATIO = 10, 0.9  # A start is abandoned unless its loss falls this fast.


@dataclass(frozen=True, eq=False)
class OptimizedPulse:
    """`fields_hz` is steps × `isotopes`, as x + iy. `infidelity` is the mean of 1 − |tr(target†·U) / 2^N|²."""

    isotopes: tuple[str, ...]
    step_s: float
    fields_hz: Complex
    infidelity: float
    iteration_count: int


def optimize_pulse(
    system: SpinSystem,
    offsets_hz: ArrayLike,
    target: ArrayLike,
    duration_s: float,
    max_fields_hz: Mapping[str, float],
    *,
    target_infidelity: float = 5e-4,
    rf_scales: Sequence[float] = RF_SCALES,
    max_iterations: int = 150,
    seed: int = 0,
) -> OptimizedPulse:
    """Return a pulse for the unitary `target`, with the spins of `system` `offsets_hz` above their carriers.

    It lasts `duration_s`, to within 0.05 µs a step, and drives the isotopes in `max_fields_hz` within those amplitudes.
    The search ends at `target_infidelity`, averaged over `rf_scales`, or after `max_iterations` in all. Whenever it
    stagnates, it restarts from a random pulse drawn with `seed`.
    """
    problem = PulseProblem(system, offsets_hz, target, duration_s, max_fields_hz, rf_scales)
    rng, iteration_count = np.random.default_rng(seed), 0
    pulses: list[tuple[float, Complex]] = []
    while not pulses or (iteration_count < max_iterations and pulses[-1][0] > target_infidelity):
        start = problem.guess_coefficients(rng, RESTART_NOISE if pulses else FIRST_NOISE)
        result, count = _minimize_loss(problem, start, target_infidelity, max_iterations - iteration_count)
        if not result.is_within_limits:
            result = problem.evaluate_pulse(result.coefficients, is_clipped=True)
        pulses.append((result.infidelity, result.fields * problem.max_fields_hz))
        iteration_count += max(1, count)
    infidelity, fields_hz = min(pulses, key=lambda pulse: pulse[0])
    return OptimizedPulse(problem.isotopes, problem.step_s, fields_hz, infidelity, iteration_count)


def _minimize_loss(
    problem: PulseProblem, start: Real, target_infidelity: float, max_iterations: int
) -> tuple[PulseEvaluation, int]:
    """Return the last accepted pulse and the number of iterations."""
    current, damping = problem.evaluate_pulse(start), 0.0
    losses: list[float] = []
    while len(losses) < max_iterations and not (current.infidelity <= target_infidelity and current.is_within_limits):
        if (
            len(losses) >= STAGNATION_ITERATION_COUNT
            and current.loss > STAGNATION_RATIO * losses[-STAGNATION_ITERATION_COUNT]
        ):
            break
        losses.append(current.loss)
        gradient, curvature = problem.differentiate_loss(current)
        damping = damping or INITIAL_DAMPING * curvature.diagonal().max()
        for _ in range(MAX_REJECTED_STEP_COUNT):
            step = -np.linalg.solve(curvature + damping * np.eye(len(start)), gradient)
            trial = problem.evaluate_pulse(current.coefficients + step)
            if trial.loss < current.loss:
                gain = (trial.loss - current.loss) / float(gradient @ step + step @ curvature @ step / 2)
                current, damping = trial, damping * max(1 / 5, 1 - (2 * gain - 1) ** 3)
                break
            damping *= 4
        else:
            break
    return current, len(losses)
