"""The states that a ramp on two spins should reach."""

import numpy as np

from labctl.memory.ising import find_ground_states
from labctl.simulation.states import Complex, make_pure_state
from labctl.spin_system import list_basis_states
from pulseprograms.ramps import Cue

PAPER_GAMMA = 0.5


def list_target_patterns(w: int, cue: Cue) -> tuple[tuple[int, ...], ...]:
    """Return the ground states of the paper's Eq. 8 for the weight `w` and `cue`, in binary order.

    >>> list_target_patterns(-1, (-1, 0))
    ((-1, 1),)
    """
    return tuple(find_ground_states([[0, w], [w, 0]], cue, PAPER_GAMMA))


def make_target_state(w: int, cue: Cue) -> Complex:
    """Return the density matrix of the equal superposition of `list_target_patterns(w, cue)`."""
    patterns = list_target_patterns(w, cue)
    return make_pure_state([tuple(state) in patterns for state in list_basis_states(2).tolist()])


# With fields along x alone, flipping both spins turns a cue into its opposite, and negating fields and offset turns
# w = −1 into w = +1. So these three cues of w = −1 represent all ten cases of Table 1, with these weights.
DISTINCT_CUES = np.array([(-1, 0), (0, -1), (0, 0)])
DISTINCT_WEIGHTS = np.array([0.4, 0.4, 0.2])
DISTINCT_TARGETS = np.array([make_target_state(-1, tuple(cue)) for cue in DISTINCT_CUES.tolist()])
