"""Gradient ascent on the mean overlap of the ten cases, under relaxation and errors.

The fields stay along x, so that a cue and its opposite fare alike and the blank cue's two patterns keep equal weights.
Frequencies are in units of J and times in units of 1/|J|, which makes one search suit every sample and either sign.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import floor

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from threadpoolctl import threadpool_limits

from labctl.protocols.tuning.trials import DETUNINGS_HZ, RF_SCALES
from labctl.simulation.liouvillian import FIELDS, OFFSETS, make_ramp_propagator, make_weights, vectorize_states
from labctl.simulation.states import Real, make_uniform_state
from labctl.simulation.targets import DISTINCT_CUES, DISTINCT_TARGETS, DISTINCT_WEIGHTS
from labctl.spin_system import SpinSystem
from pulseprograms.ramps import RampStep, Schedule

STEP_COUNT = 16
STEP_GRID_S = 10e-6  # So that consoles and generators can time a step's ten points exactly.
INITIAL_DURATIONS = (0.7, 1.1, 1.8)  # Of the linear ramps that the search starts from.
MAX_DURATION, MAX_FIELD, MAX_OFFSET = 4.0, 5.0, 2.5  # Beyond these, errors cost more than the speed gains.
ROUGHNESS_PENALTY = 2e-5  # Many schedules are equally good. This prefers the smoothest, which suits an amplifier.

# Each cue in each trial.
_CUES, _TARGETS = (
    np.repeat(rows, len(RF_SCALES), axis=0) for rows in (DISTINCT_CUES, vectorize_states(DISTINCT_TARGETS))
)
_RF_SCALES, _DETUNINGS_HZ = (np.tile(rows, (len(DISTINCT_CUES), 1)) for rows in (RF_SCALES, DETUNINGS_HZ))
_WEIGHTED_TARGETS = _TARGETS * np.repeat(DISTINCT_WEIGHTS, len(RF_SCALES))[:, None] / len(RF_SCALES)
_INITIAL_STATE = vectorize_states(make_uniform_state(2))


@dataclass(frozen=True)
class RampBounds:
    max_fields_hz: tuple[float, ...]
    max_offset_hz: float
    max_duration_s: float


@lru_cache(maxsize=16)
def optimize_schedule(system: SpinSystem, bounds: RampBounds) -> Schedule:
    """Return the best schedule for w = −1 that the search finds for `system` within `bounds`."""
    j_hz = system.couplings_hz[0][1]
    rate_hz = abs(j_hz)
    useful_hz = rate_hz * np.array([MAX_FIELD, MAX_FIELD, MAX_OFFSET])
    max_controls = np.floor(10 * np.minimum([*bounds.max_fields_hz, bounds.max_offset_hz], useful_hz)) / 10 / rate_hz
    max_duration = min(MAX_DURATION, bounds.max_duration_s * rate_hz)
    min_duration = min(max_duration, STEP_COUNT * STEP_GRID_S * rate_hz)

    def minimize_loss(duration: float, controls: Real, duration_range: tuple[float, float]) -> OptimizeResult:
        box = [duration_range, *[(-limit, limit) for limit in max_controls] * STEP_COUNT]
        start = np.clip(np.append(duration, controls), *np.transpose(box))
        options = {"maxiter": 400, "ftol": 1e-8, "maxcor": 20}
        return minimize(compute_loss, start, args=(system,), jac=True, method="L-BFGS-B", bounds=box, options=options)

    linear = np.linspace((-2, -2, 0.7), (0, 0, 0.7), STEP_COUNT)
    with threadpool_limits(1):  # Threads only slow down matrices this small.
        results = (minimize_loss(initial, linear, (min_duration, max_duration)) for initial in INITIAL_DURATIONS)
        best = min(results, key=lambda result: result.fun).x
        step_s = round(max(1, floor(best[0] / rate_hz / STEP_COUNT / STEP_GRID_S)) * STEP_GRID_S, 9)
        duration = step_s * STEP_COUNT * rate_hz
        controls_hz = minimize_loss(duration, best[1:], (duration, duration)).x[1:].reshape(STEP_COUNT, 3) * j_hz
    return tuple(
        RampStep(step_s, offset_hz, tuple(fields_hz)) for *fields_hz, offset_hz in controls_hz.round(1).tolist()
    )


def compute_loss(values: Real, system: SpinSystem) -> tuple[float, Real]:
    """Return the error in percent, and its gradient by `values`: the duration, then each step's x, x′ and offset."""
    j_hz, duration, controls = system.couplings_hz[0][1], values[0], values[1:].reshape(STEP_COUNT, 3)
    step_s, controls_hz = duration / abs(j_hz) / STEP_COUNT, controls * j_hz
    offsets_hz = controls_hz[:, 2:] * _CUES[:, None] + _DETUNINGS_HZ[:, None]
    weights = make_weights(step_s, controls_hz[:, :2] * _RF_SCALES[:, None], offsets_hz)
    states, compute_gradients = make_ramp_propagator(system).differentiate_states(weights, _INITIAL_STATE)
    weight_gradients = compute_gradients(-_WEIGHTED_TARGETS)
    field_gradients = np.einsum("rsn,rn->sn", weight_gradients[..., FIELDS], _RF_SCALES)
    offset_gradients = np.einsum("rsn,rn->s", weight_gradients[..., OFFSETS], _CUES)
    jumps = np.diff(controls, axis=0)
    penalty_gradients = -2 * ROUGHNESS_PENALTY * np.diff(jumps, axis=0, prepend=0, append=0)
    gradients = np.column_stack([field_gradients, offset_gradients]) * step_s * j_hz + penalty_gradients
    error = 1 - np.vdot(states[:, -1], _WEIGHTED_TARGETS) + ROUGHNESS_PENALTY * (jumps**2).sum()
    return 100 * error, 100 * np.append((weight_gradients * weights).sum() / duration, gradients)
