"""The pseudo-pure state of N spins, from two blocks of selective rotations and free evolution.

Each block ends in a coherence filter: a crusher gradient or, without a coil, a phase cycle of all pulses before it.
Neither removes the zero-quantum coherence of like spins, so the optimiser has to avoid making any that survives.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from pulseprograms.compiler.register import (
    CLOCK_DECIMALS,
    MIN_DELAY_S,
    Floats,
    PulseSource,
    PulseTarget,
    Register,
    list_z_signs,
    make_delay_between,
    make_rotation_matrices,
)
from pulseprograms.crushers import choose_crushers
from pulseprograms.sequence import CrusherGradient, Element, Stage

BLOCK_COUNT = 2
PULSES_PER_BLOCK = {2: 2, 3: 3, 4: 5}  # By spin count.
CYCLE_STEP_COUNTS = {2: 2, 3: 2, 4: 3}  # Of each block's phase cycle, by spin count.
START_COUNT = 6
IMPURITY_WEIGHT = 12.0  # Of the squared deviation from a pseudo-pure state, against the signal.
DETUNINGS_HZ = (-1.5, 1.5)


@dataclass(frozen=True)
class PreparationCircuit:
    """Rotations in each spin's own rotating frame, and the time from each one's centre to the next one's."""

    flips_deg: tuple[tuple[float, ...], ...]
    phases_deg: tuple[tuple[float, ...], ...]
    periods_s: tuple[float, ...]
    has_gradients: bool


def optimize_preparation(register: Register, max_pulse_s: float, *, has_gradients: bool) -> PreparationCircuit:
    """Return the circuit with the purest and strongest state, with room for pulses that last up to `max_pulse_s`."""
    from scipy.optimize import minimize

    model = _PreparationModel(register, has_gradients)
    angle_count = model.pulse_count * register.spin_count
    min_periods_s = np.full(model.pulse_count, max_pulse_s + MIN_DELAY_S)
    if has_gradients:
        min_periods_s[model.block_ends] += CrusherGradient(1).total_s + MIN_DELAY_S
    bounds = [(None, None)] * (2 * angle_count) + [(period_s / model.time_unit_s, None) for period_s in min_periods_s]
    rng = np.random.default_rng(0)
    results = []
    for _ in range(START_COUNT):
        periods = min_periods_s / model.time_unit_s + rng.uniform(0.1, 1, model.pulse_count)
        start = np.concatenate([rng.uniform(0.5, 2, angle_count), rng.uniform(0, 2 * np.pi, angle_count), periods])
        options = {"maxiter": 300, "maxcor": 20, "ftol": 1e-7}
        results.append(minimize(model.compute_cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options))
    flips_rad, phases_rad, periods_s = model.unpack_parameters(min(results, key=lambda result: result.fun).x)
    flips_deg = (np.degrees(flips_rad) + 180) % 360 - 180
    return PreparationCircuit(
        tuple(map(tuple, flips_deg.tolist())),
        tuple(map(tuple, np.degrees(phases_rad).tolist())),
        tuple(periods_s.round(CLOCK_DECIMALS).tolist()),
        has_gradients,
    )


def compile_preparation(register: Register, circuit: PreparationCircuit, get_pulses: PulseSource) -> tuple[Stage, ...]:
    """Return the stages that play `circuit` on `register`. Without gradients their shapes have a phase cycle."""
    centers_s = np.cumsum([0, *circuit.periods_s[:-1]])
    phases_deg = (circuit.phases_deg - 360 * np.outer(centers_s, register.offsets_hz)) % 360
    targets = list(map(PulseTarget, circuit.flips_deg, map(tuple, phases_deg.tolist()), strict=True))
    shapes = [pulse.shape for pulse in get_pulses(targets)]
    block_size, step_count = len(shapes) // BLOCK_COUNT, CYCLE_STEP_COUNTS[register.spin_count]
    crushers = choose_crushers(register.relative_gammas, BLOCK_COUNT) if circuit.has_gradients else ()
    cycle_deg = np.array(list(product(range(0, 360, 360 // step_count), repeat=BLOCK_COUNT)))
    blocks: list[list[Element]] = [[] for _ in range(BLOCK_COUNT)]
    for index, shape in enumerate(shapes):
        block_index, is_last = index // block_size, index == len(shapes) - 1
        cycled_shape = shape if crushers else replace(shape, phases_deg=tuple(cycle_deg[:, block_index].tolist()))
        gradients = [crushers[block_index]] if crushers and (index + 1) % block_size == 0 else []
        if is_last:
            blocks[block_index] += [cycled_shape, *gradients]
        else:
            period_s = circuit.periods_s[index] - sum(gradient.total_s for gradient in gradients)
            blocks[block_index] += [cycled_shape, make_delay_between(shape, shapes[index + 1], period_s), *gradients]
    return tuple(Stage(f"preparation {number}", tuple(block)) for number, block in enumerate(blocks, 1))


class _PreparationModel:
    """The deviation density matrix under perfect rotations, for each of `DETUNINGS_HZ`."""

    def __init__(self, register: Register, has_gradients: bool) -> None:
        self.spin_count, self.decay_rate_hz = register.spin_count, register.decay_rate_hz
        block_size = PULSES_PER_BLOCK[self.spin_count]
        self.pulse_count = BLOCK_COUNT * block_size
        self.block_ends = slice(block_size - 1, None, block_size)
        signs, gammas = list_z_signs(self.spin_count), np.array(register.relative_gammas)
        couplings_hz = np.array(register.couplings_hz)
        self.time_unit_s = 1 / (np.pi * np.abs(couplings_hz).max(axis=1).min())
        coupling_energies_hz = np.sum(signs @ couplings_hz * signs, axis=1) / 8
        self.energies_rad_s = 2 * np.pi * (coupling_energies_hz + np.outer(DETUNINGS_HZ, signs.sum(axis=1) / 2))
        orders = (signs[:, None] - signs) / 2
        if has_gradients:
            self.filter = np.abs(orders @ gammas) < 1e-9
        else:
            self.filter = orders.sum(axis=2) % CYCLE_STEP_COUNTS[self.spin_count] == 0
        dimension = len(signs)
        self.target = np.diag(np.eye(dimension)[0] - 1 / dimension) / np.sqrt(1 - 1 / dimension)
        thermal = np.diag(signs @ gammas).astype(complex)
        self.thermal = thermal / np.vdot(self.target, thermal).real  # So that the largest possible signal is 1.
        single_spin = np.pi * np.eye(self.spin_count)
        x_operators, y_operators = (
            0.5j * make_rotation_matrices(single_spin, 0 * single_spin + phase) for phase in (0, np.pi / 2)
        )
        z_operators = -1j * (x_operators @ y_operators - y_operators @ x_operators)
        self.operators = np.stack([x_operators, y_operators, z_operators])

    def unpack_parameters(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        flips_rad, phases_rad = parameters[: -self.pulse_count].reshape(2, self.pulse_count, self.spin_count)
        return flips_rad, phases_rad, parameters[-self.pulse_count :] * self.time_unit_s

    def compute_cost(self, parameters: Floats) -> tuple[float, Floats]:
        """Return impurity less signal plus relaxation, and its exact gradient."""
        flips_rad, phases_rad, periods_s = self.unpack_parameters(parameters)
        rotations = make_rotation_matrices(flips_rad, phases_rad)
        inverses = rotations.conj().mT
        phasors = np.exp(-1j * periods_s[:, None, None] * self.energies_rad_s)
        factors = phasors[..., None] * phasors[..., None, :].conj()
        factors[self.block_ends] *= self.filter
        states, costates = np.empty((2, *factors.shape), complex)
        state: NDArray[np.complex128] = self.thermal
        for index in range(self.pulse_count):
            states[index] = rotations[index] @ state @ inverses[index]
            state = states[index] * factors[index]
        signals = np.tensordot(state.real, self.target)
        impurity = state - signals[:, None, None] * self.target
        cost = (IMPURITY_WEIGHT * np.vdot(impurity, impurity).real - signals.sum()) / len(signals)
        costate = (2 * IMPURITY_WEIGHT * impurity - self.target) / len(signals)
        for index in reversed(range(self.pulse_count)):
            costates[index] = costate * factors[index].conj()
            costate = inverses[index] @ costates[index] @ rotations[index]
        # A further exp(−iε·G) just after a rotation changes the cost by ε·Im tr(G·product).
        products = 2 * states @ costates
        x, y, z = np.tensordot(self.operators.conj(), products.sum(axis=1), ((2, 3), (1, 2))).imag.mT
        cosines, sines = np.cos(phases_rad), np.sin(phases_rad)
        flip_gradient = x * cosines + y * sines
        phase_gradient = np.sin(flips_rad) * (y * cosines - x * sines) + (1 - np.cos(flips_rad)) * z
        period_gradient = np.tensordot(products.diagonal(0, 2, 3).imag, self.energies_rad_s) + self.decay_rate_hz
        gradient = np.concatenate([flip_gradient.ravel(), phase_gradient.ravel(), period_gradient * self.time_unit_s])
        return cost + self.decay_rate_hz * periods_s.sum(), gradient
