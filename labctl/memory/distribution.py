"""The measurement probabilities of a quantum state."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from labctl.memory.ising import Floats, States
from labctl.memory.spaces import StateSpace


@dataclass(frozen=True, eq=False)
class StateDistribution:
    """Natural logarithms of the probability of one state of each class of `space`, and of the ground space."""

    space: StateSpace
    log_state_probabilities: Floats
    log_ground_probability: float

    @property
    def ground_probability(self) -> float:
        return min(1.0, math.exp(self.log_ground_probability))

    def get_probabilities(self, states: States) -> Floats:
        """Return the probability of each row of `states`."""
        classes = self.space.classify_states(np.atleast_2d(states))
        return np.where(classes < 0, 0, np.exp(self.log_state_probabilities[classes]))

    def list_most_probable(self, count: int) -> list[tuple[States, float]]:
        """Return the `count` most probable states, each with the natural logarithm of its probability."""
        excluded_count = max(0, len(self.log_state_probabilities) - count)
        classes = np.sort(np.argpartition(self.log_state_probabilities, excluded_count)[excluded_count:])
        classes = classes[np.argsort(-self.log_state_probabilities[classes], kind="stable")]
        possible = classes[np.isfinite(self.log_state_probabilities[classes])].tolist()
        states = (
            (state, float(self.log_state_probabilities[index]))
            for index in possible
            for state in self.space.iterate_members(index)
        )
        return list(itertools.islice(states, count))

    def sample_states(self, shot_count: int, seed: int = 0) -> list[tuple[States, int]]:
        """Simulate `shot_count` measurements from `seed`. Return each state with its count, most frequent first."""
        rng = np.random.default_rng(seed)
        weights = np.exp(self.log_state_probabilities + self.space.compute_log_counts())
        counts = rng.multinomial(shot_count, weights / weights.sum())
        state_counts: Counter[bytes] = Counter()
        for index in np.flatnonzero(counts).tolist():
            state_counts.update(state.tobytes() for state in self.space.sample_members(index, counts[index], rng))
        return [(np.frombuffer(state, np.int8), count) for state, count in state_counts.most_common()]
