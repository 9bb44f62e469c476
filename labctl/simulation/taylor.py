"""Many small linear systems at once, with exact gradients: the fast path for sweeps, tuning and optimal control.

A step takes a real state vector to exp(Σ weightₖ·Gₖ)·state. The generators G are sparse, so the Taylor series acts
on the state itself, with the systems side by side in vector lanes. Importing this module imports numba.
"""

from collections.abc import Callable
from math import ceil, factorial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.compiling import compile_kernel
from labctl.simulation.states import Real
from labctl.simulation.vectors import LANE_COUNT, broadcast_scalar, load_row, multiply_add, store_row

type Indices = NDArray[np.intp]

MAX_NORM = 8.0  # A longer step is split, since its series would lose digits.
MAX_ORDER = 60


class Contraction(NamedTuple):
    """The sparse sums Σ value·first[i]·second[k]. The terms of sum n run from `starts[n]` to `starts[n + 1]`."""

    starts: NDArray[np.uintp]
    first_indices: Indices
    second_indices: Indices
    values: Real


class TaylorPropagator:
    """Propagates under `generators`, a stack of real matrices, with an error of at most `tolerance` in each step.

    Its methods take `weights` as systems × steps × generators, and `initial` as one vector or one for each system.
    """

    def __init__(self, generators: Real, tolerance: float = 1e-10) -> None:
        self._row_sums = np.abs(generators).sum(axis=2)
        self._max_norms = [(tolerance * factorial(order + 1)) ** (1 / (order + 1)) for order in range(MAX_ORDER)]
        self._forward = _make_contraction(generators.transpose(1, 0, 2))
        self._backward = _make_contraction(generators.transpose(2, 0, 1))
        self._gradient = _make_contraction(generators)

    def propagate_states(self, weights: Real, initial: Real) -> Real:
        """Return the final states, as systems × elements."""
        lanes, states, norms = self._arrange_lanes(weights, initial)
        part_counts = np.ceil(norms / MAX_NORM).clip(1).astype(np.intp)
        lanes /= part_counts[..., None, None]
        _advance_states(self._forward, lanes, part_counts, self._choose_orders(norms / part_counts), states)
        return _from_lanes(states, len(weights))

    def differentiate_states(self, weights: Real, initial: Real) -> tuple[Real, Callable[[Real], Real]]:
        """Return the states at the steps' edges, as systems × edges × elements, and a function for exact gradients.

        That function takes a gradient by the final states to one by `weights`.
        """
        lanes, initial_states, norms = self._arrange_lanes(weights, initial)
        part_count = max(1, ceil(norms.max() / MAX_NORM))
        parts = np.repeat(lanes / part_count, part_count, axis=1)
        orders = np.repeat(self._choose_orders(norms / part_count), part_count, axis=1)
        states = np.empty((len(parts), parts.shape[1] + 1, *initial_states.shape[1:]))
        states[:, 0] = initial_states
        _record_states(self._forward, parts, orders, states)

        def compute_gradients(state_gradients: Real) -> Real:
            gradients, contractions = np.zeros(parts.shape), (self._forward, self._backward, self._gradient)
            _backpropagate_adjoints(*contractions, parts, orders, states, _to_lanes(state_gradients), gradients)
            return _from_lanes(gradients.reshape(*lanes.shape[:2], -1, *lanes.shape[2:]).mean(axis=2), len(weights))

        return _from_lanes(states[:, ::part_count], len(weights)), compute_gradients

    def _arrange_lanes(self, weights: Real, initial: Real) -> tuple[Real, Real, Real]:
        """Return `weights` and `initial` in lanes, and a bound on the norm of each step in each block of lanes."""
        lanes = _to_lanes(weights)
        states = _to_lanes(np.broadcast_to(initial, (len(weights), self._row_sums.shape[1])))
        return lanes, states, _bound_norms(lanes, self._row_sums)

    def _choose_orders(self, norms: Real) -> Indices:
        return np.searchsorted(self._max_norms, norms).clip(1)


def _to_lanes(array: Real) -> Real:
    """From systems × ... to blocks × ... × lanes, padded with zeros."""
    lanes = np.zeros((ceil(len(array) / LANE_COUNT), *array.shape[1:], LANE_COUNT))
    for block, start in zip(np.moveaxis(lanes, -1, 1), range(0, len(array), LANE_COUNT), strict=True):
        block[: len(array) - start] = array[start : start + LANE_COUNT]
    return lanes


def _from_lanes(lanes: Real, system_count: int) -> Real:
    return np.ascontiguousarray(np.moveaxis(lanes, -1, 1)).reshape(-1, *lanes.shape[1:-1])[:system_count]


def _make_contraction(tensor: Real) -> Contraction:
    """Return the sums over the last two axes of `tensor`."""
    outputs, first, second = np.argwhere(tensor).T.copy()
    starts = outputs.searchsorted(np.arange(len(tensor) + 1)).astype(np.uintp)
    return Contraction(starts, first, second, tensor[outputs, first, second])


@compile_kernel(fastmath=True, nogil=True)
def _bound_norms(weights: Real, row_sums: Real) -> Real:
    norms, sums = np.empty(weights.shape[:2]), np.empty(row_sums.shape[1])
    for block, step in np.ndindex(norms.shape):
        sums.fill(0)
        for generator in range(len(row_sums)):
            largest = 0.0
            for lane in range(LANE_COUNT):
                largest = max(largest, abs(weights[block, step, generator, lane]))
            for row in range(len(sums)):
                sums[row] += largest * row_sums[generator, row]
        norms[block, step] = sums.max()
    return norms


@compile_kernel(inline="always")
def _add_contraction(terms: Contraction, scale: float, first: Real, second: Real, addend: Real, result: Real) -> None:
    """Set `result` to `addend` plus `scale` times the sums of `terms`. Each row of an array is one vector."""
    starts, first_indices, second_indices, values = terms
    zero = broadcast_scalar(0.0)
    for row in range(len(starts) - 1):
        total = zero
        for term in range(starts[row], starts[row + 1]):
            factor = multiply_add(broadcast_scalar(values[term]), load_row(first, first_indices[term]), zero)
            total = multiply_add(factor, load_row(second, second_indices[term]), total)
        store_row(result, row, multiply_add(broadcast_scalar(scale), total, load_row(addend, row)))


@compile_kernel(nogil=True)
def _sum_series(forward: Contraction, weights: Real, order: int, state: Real, sums: Real, result: Real) -> None:
    """Advance `state` into `result`, which may be the same array, by Horner's rule. `sums` keeps the partial sums."""
    for row in range(len(state)):
        store_row(sums[order], row, load_row(state, row))
    for power in range(order, 0, -1):
        _add_contraction(forward, 1 / power, weights, sums[power], state, sums[power - 1] if power > 1 else result)


@compile_kernel(nogil=True)
def _advance_states(forward: Contraction, weights: Real, part_counts: Indices, orders: Indices, states: Real) -> None:
    sums = np.empty((MAX_ORDER + 1, *states.shape[1:]))
    for block, step in np.ndindex(orders.shape):
        for _ in range(part_counts[block, step]):
            _sum_series(forward, weights[block, step], orders[block, step], states[block], sums, states[block])


@compile_kernel(nogil=True)
def _record_states(forward: Contraction, weights: Real, orders: Indices, states: Real) -> None:
    sums = np.empty((MAX_ORDER + 1, *states.shape[2:]))
    for block, step in np.ndindex(orders.shape):
        _sum_series(
            forward, weights[block, step], orders[block, step], states[block, step], sums, states[block, step + 1]
        )


@compile_kernel(nogil=True)
def _backpropagate_adjoints(
    forward: Contraction,
    backward: Contraction,
    gradient: Contraction,
    weights: Real,
    orders: Indices,
    states: Real,
    adjoints: Real,
    gradients: Real,
) -> None:
    """Add the derivatives of adjoint·(final state) by `weights` to `gradients`, term by term."""
    sums, one = np.empty((MAX_ORDER + 1, *adjoints.shape[1:])), broadcast_scalar(1.0)
    term, next_term, zeros = np.empty(sums.shape[1:]), np.empty(sums.shape[1:]), np.zeros(sums.shape[1:])
    for block, adjoint in enumerate(adjoints):
        for step in range(weights.shape[1] - 1, -1, -1):
            step_weights, step_gradients, order = weights[block, step], gradients[block, step], orders[block, step]
            _sum_series(forward, step_weights, order, states[block, step], sums, term)
            for row in range(len(term)):
                store_row(term, row, load_row(adjoint, row))
            for power in range(1, order + 1):
                _add_contraction(gradient, 1 / power, term, sums[power], step_gradients, step_gradients)
                _add_contraction(backward, 1 / power, step_weights, term, zeros, next_term)
                term, next_term = next_term, term
                for row in range(len(term)):
                    store_row(adjoint, row, multiply_add(one, load_row(term, row), load_row(adjoint, row)))
