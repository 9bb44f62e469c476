"""The rf and frequency errors that a tuned ramp must tolerate."""

from functools import lru_cache
from itertools import product

import numpy as np

from labctl.simulation.ramp import simulate_ramp_trials
from labctl.simulation.states import Complex
from labctl.spin_system import SpinSystem
from pulseprograms.ramps import Cue, Schedule

RF_ERROR = 0.05
DETUNING_HZ = 3.0

# A row for each trial and a column for each spin: no error, then the corners of each kind of error.
_CORNERS = np.array(list(product((-1, 1), repeat=2)))
RF_SCALES = 1 + RF_ERROR * np.concatenate([[(0, 0)], _CORNERS, 0 * _CORNERS])
DETUNINGS_HZ = DETUNING_HZ * np.concatenate([[(0, 0)], 0 * _CORNERS, _CORNERS])
IDEAL_TRIAL, RF_ERROR_TRIALS, DETUNED_TRIALS = 0, slice(1, 5), slice(5, 9)


@lru_cache(maxsize=32)
def simulate_trials(system: SpinSystem, schedule: Schedule, cue: Cue) -> Complex:
    """Return the density matrix of `system` after `schedule` with `cue`, for each trial."""
    return simulate_ramp_trials(system, schedule, cue, RF_SCALES, DETUNINGS_HZ)
