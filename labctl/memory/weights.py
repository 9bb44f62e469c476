"""Learning rules, which compute the couplings from the patterns.

Neurons with the same column of the pattern matrix get the same couplings, so each rule takes the distinct `columns`
(patterns × groups) and the `group_sizes`. Entry (g, h) of its result couples a neuron of group g to another neuron of
group h. The matrix of an image memory then has only as many rows as there are distinct columns.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from labctl.memory.ising import Floats


def compute_hebb_couplings(columns: Floats, group_sizes: Floats) -> Floats:
    """Return Eq. 1, the correlations of the patterns."""
    return columns.T @ columns / group_sizes.sum()


def compute_storkey_couplings(columns: Floats, group_sizes: Floats) -> Floats:
    """Return Storkey's couplings, which subtract from each pattern the local fields of the earlier patterns."""
    couplings = np.zeros((len(group_sizes), len(group_sizes)))
    for pattern in columns:
        local_fields = couplings @ (group_sizes * pattern) - couplings.diagonal() * pattern
        correction = np.outer(local_fields, pattern)
        # The last term excludes a pair's own coupling from its local fields.
        couplings += (np.outer(pattern, pattern) - correction - correction.T + 2 * couplings) / group_sizes.sum()
    return couplings


def compute_projection_couplings(columns: Floats, group_sizes: Floats) -> Floats:
    """Return the projector on the span of the patterns, under which correlated patterns are stable too."""
    return np.linalg.pinv(columns * np.sqrt(group_sizes), rtol=1e-10) @ columns / np.sqrt(group_sizes)[:, None]


LEARNING_RULES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "hebb": compute_hebb_couplings,
    "storkey": compute_storkey_couplings,
    "projection": compute_projection_couplings,
}


def compute_weight_matrix(patterns: ArrayLike, rule: str = "hebb") -> Floats:
    """Return the N×N matrix w of Eq. 5, with a zero diagonal.

    `patterns` has one row of ±1 for each pattern, and `rule` is a key of `LEARNING_RULES`.

    >>> compute_weight_matrix([[1, -1]]).tolist()
    [[0.0, -0.5], [-0.5, 0.0]]
    """
    columns = np.asarray(patterns, float)
    weights = LEARNING_RULES[rule](columns, np.ones(columns.shape[1]))
    np.fill_diagonal(weights, 0)
    return weights
