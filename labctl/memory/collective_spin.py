"""A group of n exchangeable neurons is one spin n/2, whose state k has k of them at +1."""

import math
from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.memory.ising import Floats

type GroupSizes = tuple[int, ...]

MAX_UNROLLED_GROUP_SIZE = 14  # The kernel has unrolled code for groups up to this size.


def compute_log_binomials(n: int) -> Floats:
    """Return ln C(n, k) for k = 0 to n."""
    log_factorials = np.array([math.lgamma(k + 1) for k in range(n + 1)])
    return log_factorials[-1] - log_factorials - log_factorials[::-1]


def count_states(sizes: GroupSizes) -> int:
    """Return the dimension of the joint space of groups of `sizes`."""
    return math.prod(n + 1 for n in sizes)


def compute_product_state(factors: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Return the tensor product of the spins' states `factors`, with the first as the slowest axis."""
    return reduce(np.multiply.outer, factors).ravel()


def compute_uniform_state(n: int) -> Floats:
    """Return the factor of Eq. 7, the empty memory, for a group of `n` neurons."""
    return np.exp((compute_log_binomials(n) - n * math.log(2)) / 2)


def make_spin_x(n: int) -> Floats:
    """Return ½Σσx over a group of `n` neurons."""
    k = np.arange(n)
    ladder = np.diag(np.sqrt((k + 1) * (n - k)) / 2, 1)
    return ladder + ladder.T


def compute_rotations(sizes: GroupSizes, angles: Floats) -> NDArray[np.inexact]:
    """Return exp(i·angle·½Σσx) on groups of `sizes`, for each of `angles` in radians.

    That is the transverse driver's propagator, up to a global phase.
    """
    values, vectors = _diagonalize_spin_x(sizes)
    return (vectors * np.exp(1j * angles[:, None, None] * values)) @ vectors.T


def compute_real_rotations(n: int, angles: Floats) -> Floats:
    """Return `compute_rotations` for one group of `n` neurons in the basis i^k·|k⟩, where it is real.

    cos(angle·Sx) links only even differences of k and sin(angle·Sx) only odd ones, so one product gives both.
    """
    values, vectors = _diagonalize_spin_x((n,))
    phases = angles[:, None, None] * values
    signs = np.array([1, -1, -1, 1])[(np.arange(n + 1) - np.arange(n + 1)[:, None]) % 4]
    return signs * ((vectors * (np.cos(phases) + np.sin(phases))) @ vectors.T)


@lru_cache(maxsize=32)
def _diagonalize_spin_x(sizes: GroupSizes) -> tuple[Floats, Floats]:
    total = np.zeros((1, 1))
    for n in sizes:
        total = np.kron(total, np.eye(n + 1)) + np.kron(np.eye(len(total)), make_spin_x(n))
    return np.linalg.eigh(total)
