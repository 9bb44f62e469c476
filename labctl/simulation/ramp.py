"""The ramp alone: two unlike spins, from the pure uniform superposition, relaxing towards the identity."""

import numpy as np
from numpy.typing import ArrayLike

from labctl.simulation.hamiltonian import make_hamiltonian
from labctl.simulation.pulse_evolution import make_pulse_evolution
from labctl.simulation.states import Complex, make_uniform_state
from labctl.spin_system import SpinSystem
from pulseprograms.ramps import Cue, Schedule, make_ramp_shape


def simulate_ramp(system: SpinSystem, schedule: Schedule, cue: Cue) -> Complex:
    """Return the density matrix of `system` after `schedule`, in the frame that rotates with the offsets of `cue`."""
    return simulate_ramp_trials(system, schedule, cue, rf_scales=[[1, 1]], detunings_hz=[[0, 0]])[0]


def simulate_ramp_trials(
    system: SpinSystem, schedule: Schedule, cue: Cue, rf_scales: ArrayLike, detunings_hz: ArrayLike
) -> Complex:
    """Return what `simulate_ramp` does for each trial. `rf_scales` and `detunings_hz` are trials × spins."""
    shape = make_ramp_shape(schedule, cue, tuple(isotope.name for isotope in system.isotopes))
    fields_hz = np.asarray(rf_scales)[:, None] * np.array(shape.fields_hz)
    offsets_hz = np.asarray(detunings_hz)[:, None] - np.array(shape.offsets_hz)
    evolution = make_pulse_evolution(make_hamiltonian(system, is_polarized=False), shape.step_s, fields_hz, offsets_hz)
    initial = make_uniform_state(len(system.spins))
    return (initial.ravel() @ evolution.compute_matrices()).reshape(-1, *initial.shape)
