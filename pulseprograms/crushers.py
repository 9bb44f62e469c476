"""Strengths of successive crusher gradients, chosen so that none refocuses what another dephased."""

from functools import cache
from itertools import combinations, product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulseprograms.sequence import CrusherGradient

DEFAULT_STRENGTHS = (0.25, 0.45, 0.9)
MIN_DEPHASING = 0.02  # Of what the strongest allowed gradient does to 1H: about six turns along the sample.
STRENGTH_GRID = np.arange(4, 41) / 40


@cache
def choose_crushers(relative_gammas: tuple[float, ...], count: int = 3) -> tuple[CrusherGradient, ...]:
    """Return `count` crushers for one spin of each of `relative_gammas` (gyromagnetic ratios over that of 1H).

    They are the three default ones if those dephase every coherence pathway by `MIN_DEPHASING`, or else those that
    dephase the worst pathway most.

    >>> [crusher.strength for crusher in choose_crushers((1.0, 0.25145))]
    [0.25, 0.45, 0.9]
    """
    strengths = DEFAULT_STRENGTHS
    if count != len(strengths) or compute_min_dephasing(strengths, relative_gammas) < MIN_DEPHASING:
        candidates = np.array(list(combinations(STRENGTH_GRID, count)))
        strengths = candidates[compute_min_dephasing(candidates, relative_gammas).argmax()].tolist()
    return tuple(map(CrusherGradient, strengths))


def compute_min_dephasing(strengths: ArrayLike, relative_gammas: tuple[float, ...]) -> NDArray[np.float64]:
    """Return the least |Σ strength · γ-weighted coherence order| over all pathways that any crusher can dephase.

    The last axis of `strengths` counts the crushers, and `relative_gammas` has an entry for each spin.
    """
    strengths = np.asarray(strengths, float)
    orders = np.array(list(product((-1, 0, 1), repeat=len(relative_gammas)))) @ relative_gammas
    pathways = np.array(list(product(np.unique(orders.round(9)), repeat=strengths.shape[-1])))
    pathways = pathways[: len(pathways) // 2]  # The middle one has the order 0 throughout; the rest mirror these.
    return np.abs(strengths @ pathways.T).min(axis=-1)
