"""Refocusing: periods of free evolution, separated by selective inversions, that give each pair its zz angle.

During a period each spin is upright (+1) or inverted (−1), so J acts with the product of two signs, and an offset with
one. The zz angle θ of a pair stands for exp(−iθ·σz·σz).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import exp, inf
from random import Random

import numpy as np

from pulseprograms.compiler.register import CLOCK_DECIMALS, MIN_DELAY_S, Floats, Register, ShapedPulse

INVERSION_COST = 7e-4  # The fraction of the state that one selective inversion loses.
OFFSET_ERROR_HZ = 3.0  # Offsets are refocused as far as an error of this size makes it worth the pulses.
COHERENT_ERROR_WEIGHT = 2.0  # Errors of angles add up over the layers before they are squared.
SEARCH_STEPS_PER_PAIR = 700


@dataclass(frozen=True)
class RefocusingScheme:
    """The spins that are inverted in turn, and the periods before, between and after the inversions' centres."""

    inverted_spins: tuple[int, ...]
    periods_s: tuple[float, ...]
    final_signs: tuple[int, ...]

    @property
    def signs(self) -> Floats:
        """Each spin's sign in each period, as periods × spins."""
        return _list_signs(self.inverted_spins, self.final_signs)


def compute_min_duration_s(couplings_hz: Floats, zz_angles_rad: Floats) -> float:
    """Return the least time in which instant inversions give the N×N `zz_angles_rad`, or infinity if none can."""
    from scipy.optimize import linprog

    first, second = np.triu_indices(len(couplings_hz), 1)
    signs = np.array(list(product((1, -1), repeat=len(couplings_hz))))
    rates = (np.pi / 2 * couplings_hz[first, second] * signs[:, first] * signs[:, second]).T
    result = linprog(np.ones(len(signs)), A_eq=rates, b_eq=zz_angles_rad[first, second])
    return float(result.fun) if result.success else inf


def find_refocusing_scheme(
    register: Register,
    zz_angles_rad: Floats,
    final_signs: tuple[int, ...],
    inversions: Sequence[ShapedPulse],
    neighbor_durations_s: tuple[float, float],
) -> RefocusingScheme:
    """Return the scheme that gives the N×N `zz_angles_rad` with the least loss, and inverts every spin at least once.

    The periods leave room for each spin's pulse in `inversions` and make up for its zz errors. They also leave room for
     the pulses before and after the scheme, which last
    `neighbor_durations_s`. The loss counts wrong angles, unrefocused offsets, relaxation and pulses. For an order of
    inversions, non-negative least squares gives the best periods; simulated annealing searches the orders.
    """
    from scipy.optimize import nnls

    spin_count = register.spin_count
    first, second = np.triu_indices(spin_count, 1)
    zz_rates = COHERENT_ERROR_WEIGHT * np.pi / 2 * np.array(register.couplings_hz)[first, second]
    zz_errors = COHERENT_ERROR_WEIGHT * np.array([inversion.zz_errors_rad for inversion in inversions])
    # The last row's squared residual is 1 + decay rate × duration, to first order.
    targets = np.concatenate([COHERENT_ERROR_WEIGHT * zz_angles_rad[first, second], np.zeros(spin_count), [-1]])

    @cache
    def solve_periods(inverted_spins: tuple[int, ...]) -> tuple[float, Floats]:
        signs = _list_signs(inverted_spins, final_signs)
        pair_signs = signs[:, first] * signs[:, second]
        matrix = np.empty((len(targets), len(signs)))
        matrix[: len(first)] = (zz_rates * pair_signs).T
        matrix[len(first) : -1] = COHERENT_ERROR_WEIGHT * np.pi * OFFSET_ERROR_HZ * signs.T
        matrix[-1] = register.decay_rate_hz / 2
        before_s, after_s = neighbor_durations_s
        pulses_s = np.array([before_s, *(inversions[spin].shape.duration_s for spin in inverted_spins), after_s])
        min_periods_s = (pulses_s[1:] + pulses_s[:-1]) / 2 + MIN_DELAY_S
        remainders = targets - matrix @ min_periods_s
        remainders[: len(first)] -= np.sum(zz_errors.take(inverted_spins, axis=0) * pair_signs[:-1], axis=0)
        extra_s, residual = nnls(matrix, remainders, maxiter=1000)
        return residual**2 - 1 + INVERSION_COST * len(inverted_spins), min_periods_s + extra_s

    random = Random(0)
    best = current = tuple(range(spin_count)) * 2
    step_count = SEARCH_STEPS_PER_PAIR * len(first)
    for step in range(step_count):
        candidate = _mutate_order(current, spin_count, random)
        if len(set(candidate)) < spin_count:
            continue
        temperature = 0.05 * 0.01 ** (step * 4 / step_count % 1)  # Four coolings.
        increase = solve_periods(candidate)[0] - solve_periods(current)[0]
        if increase < 0 or random.random() < exp(-increase / temperature):
            current = candidate
            best = min(best, current, key=lambda order: solve_periods(order)[0])
    return RefocusingScheme(best, tuple(solve_periods(best)[1].round(CLOCK_DECIMALS).tolist()), final_signs)


def _list_signs(inverted_spins: tuple[int, ...], final_signs: tuple[int, ...]) -> Floats:
    factors = np.ones((len(inverted_spins) + 1, len(final_signs)))
    factors[range(len(inverted_spins)), inverted_spins] = -1
    factors[-1] = final_signs
    return np.cumprod(factors[::-1], axis=0)[::-1]


def _mutate_order(order: tuple[int, ...], spin_count: int, random: Random) -> tuple[int, ...]:
    """Return `order` after one to three random insertions and deletions, with at most four inversions for each spin."""
    spins, spin = list(order), random.randrange(spin_count)
    for _ in range(random.randint(1, 3)):
        if random.random() < 0.5 and len(spins) < 4 * spin_count:
            spins.insert(random.randint(0, len(spins)), spin)
        elif spins:
            spin = spins.pop(random.randrange(len(spins)))
    return tuple(spins)
