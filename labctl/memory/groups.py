"""Groups of exchangeable neurons."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labctl.memory.ising import Floats, States


@dataclass(frozen=True)
class NeuronGroups:
    """The sets of neurons whose columns of the memory and the cue agree up to a sign."""

    group_indices: NDArray[np.intp]  # One for each neuron.
    signs: States  # The factor that aligns each neuron with its group.
    sizes: NDArray[np.intp]
    columns: Floats  # Patterns × groups.
    cue: Floats

    @classmethod
    def from_patterns(cls, patterns: States, cue: States) -> NeuronGroups:
        """Return the groups of `patterns` (rows of ±1) and `cue` (±1, or 0 for unknown)."""
        signs = patterns[0]
        aligned_columns = np.ascontiguousarray((np.vstack([patterns, cue]) * signs).T)
        keys = aligned_columns.view(f"V{aligned_columns.shape[1]}").ravel()
        _, first_neurons, group_indices, sizes = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        columns = aligned_columns[first_neurons].T.astype(float)
        return cls(group_indices, signs, sizes, columns[:-1], columns[-1])

    @classmethod
    def from_single_neurons(cls, patterns: States, cue: States) -> NeuronGroups:
        """Return a group for each neuron of `patterns` and `cue`, for dynamics without the exchange symmetry."""
        ones = np.ones(len(cue), np.intp)
        return cls(np.arange(len(cue)), ones.astype(np.int8), ones, patterns.astype(float), cue.astype(float))

    def compute_totals(self, states: States) -> Floats:
        """Return each group's sum of aligned neurons, for each row of `states`."""
        order = np.argsort(self.group_indices, kind="stable")
        starts = np.cumsum(self.sizes) - self.sizes
        return np.add.reduceat((states * self.signs)[:, order], starts, axis=1, dtype=float)
