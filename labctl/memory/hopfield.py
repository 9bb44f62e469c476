"""The classical Hopfield network, which starts from the cue and lowers its energy by asynchronous updates."""

from collections import Counter

import numpy as np

from labctl.memory.ising import States
from labctl.memory.limits import Limits
from labctl.memory.problem import RecallProblem

FIELD_TOLERANCE = 1e-9


def run_network(
    problem: RecallProblem, run_count: int = 100, seed: int = 0, limits: Limits | None = None
) -> list[tuple[States, int]]:
    """Return the fixed points of `run_count` random update orders from `seed`, with counts, most frequent first.

    An unknown neuron is 0 until its first update, and takes a random sign if its local field is then zero. With Γ = 0
    this is Hopfield's network; otherwise the cue remains as an external field, and the energy is the quantum model's
    H_p.
    """
    limits, rng = limits or Limits(), np.random.default_rng(seed)
    groups, couplings, run_indices = problem.groups, problem.couplings, np.arange(run_count)
    self_couplings = couplings.diagonal()[groups.group_indices]
    aligned = np.tile(problem.cue * groups.signs, (run_count, 1))  # Each neuron multiplied by its sign in its group.
    fields = groups.compute_totals(aligned * groups.signs) @ couplings + problem.gamma * groups.cue
    while np.any((aligned == 0) | (aligned * fields[:, groups.group_indices] - self_couplings < -FIELD_TOLERANCE)):
        for neurons in rng.permuted(np.tile(np.arange(problem.neuron_count), (run_count, 1)), axis=1).T:
            limits.check_deadline()
            old, group = aligned[run_indices, neurons], groups.group_indices[neurons]
            field = fields[run_indices, group] - self_couplings[neurons] * old
            tie_value = np.where(old, old, 2 * rng.integers(2, size=run_count) - 1)
            aligned[run_indices, neurons] = new = np.where(np.abs(field) > FIELD_TOLERANCE, np.sign(field), tie_value)
            changed = np.flatnonzero(new != old)
            fields[changed] += (new - old)[changed, None] * couplings[group[changed]]
    final_counts = Counter(state.tobytes() for state in aligned * groups.signs)
    return [(np.frombuffer(state, np.int8), count) for state, count in final_counts.most_common()]
