"""The anneal as layers exp(−i·c·ΣIx)·exp(−i(a·H_mem + b·H_inp)), with angles that all 3^N cues share.

H_mem = −Σ wᵢₖ·σzᵢ·σzₖ over pairs, and H_inp = Σ ξᵢ·σzᵢ for the cue ξ. The spins start in the uniform superposition.
"""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulseprograms.compiler.register import Floats, list_z_signs, make_rotation_matrices

LAYER_COUNTS = range(3, 9)
RANDOM_START_COUNT = 14
DRIVER_STEP_DEG = 10  # Optimised driver angles are multiples of this, so that memories share their pulses.
SOFTMIN_SHARPNESS = 50.0
TROTTER_LAYER_COUNT = 16
DEGENERACY_TOLERANCE = 1e-9
HADAMARD = np.array([[1, 1], [1, -1]], complex) / np.sqrt(2)


@dataclass(frozen=True)
class Layer:
    memory_angle_rad: float  # a
    cue_angle_rad: float  # b
    driver_deg: int  # c


type Layers = tuple[Layer, ...]


@dataclass(frozen=True)
class LayerCosts:
    """The fractions of the state that a layer loses: by its pulses' errors, and by relaxation while it lasts."""

    pulse_errors: float
    min_relaxation: float  # While its pulses are played.
    per_positive_rad: float  # Of a.
    per_negative_rad: float

    def reverse_signs(self) -> Self:
        return replace(self, per_positive_rad=self.per_negative_rad, per_negative_rad=self.per_positive_rad)


class IdealAnneal:
    """All cues of one memory under perfect gates. Opposite cues behave alike, so it holds one of each pair."""

    def __init__(self, weights: ArrayLike, gamma: float) -> None:
        weights = np.asarray(weights, float)
        signs = list_z_signs(len(weights))
        cues = np.array(list(product((-1, 0, 1), repeat=len(weights))))[: 3 ** len(weights) // 2 + 1]
        self.gamma, self.max_weight = gamma, float(np.abs(weights).max())
        self.memory_energies = _compute_memory_energies(weights)
        self.cue_energies = cues @ signs.T
        energies = self.memory_energies + gamma * self.cue_energies
        is_ground = energies <= energies.min(axis=1, keepdims=True) + DEGENERACY_TOLERANCE
        self.ground_amplitudes = np.sqrt(is_ground / is_ground.sum(axis=1, keepdims=True))
        self.driver_energies = signs.sum(axis=1) / 2  # In the x basis.
        self.to_x_basis = reduce(np.kron, [HADAMARD] * len(weights))

    def compute_fidelity(self, angles_rad: Floats) -> tuple[float, Floats]:
        """Return the cues' soft minimum of the fidelity, and its gradient, for `angles_rad` as (a, b, c) × layers.

        A cue's fidelity is that of its populations with equal populations of its ground states.
        """
        memory_rad, cue_rad, driver_rad = angles_rad[:, :, None, None]
        ising_factors = np.exp(-1j * memory_rad * self.memory_energies) * np.exp(-1j * cue_rad * self.cue_energies)
        driver_factors = np.exp(-1j * driver_rad * self.driver_energies)
        states = np.full(self.cue_energies.shape, self.to_x_basis[0, 0])
        z_states, x_states, z_costates, x_costates = np.empty((4, *ising_factors.shape), complex)
        for index in range(len(ising_factors)):
            z_states[index] = states * ising_factors[index]
            x_states[index] = z_states[index] @ self.to_x_basis * driver_factors[index]
            states = x_states[index] @ self.to_x_basis
        moduli = np.abs(states) + 1e-12
        overlaps = np.sum(self.ground_amplitudes * moduli, axis=1, keepdims=True)
        cue_weights = np.exp(-SOFTMIN_SHARPNESS * overlaps**2)
        costates = 2 * overlaps * cue_weights / cue_weights.sum() * self.ground_amplitudes * states.conj() / moduli
        for index in reversed(range(len(ising_factors))):
            x_costates[index] = costates @ self.to_x_basis
            z_costates[index] = x_costates[index] * driver_factors[index] @ self.to_x_basis
            costates = z_costates[index] * ising_factors[index]
        z_terms, x_terms = (z_costates * z_states).imag, (x_costates * x_states).imag
        gradient = [
            z_terms.sum(axis=1) @ self.memory_energies,
            np.tensordot(z_terms, self.cue_energies),
            x_terms.sum(axis=1) @ self.driver_energies,
        ]
        return -np.log(cue_weights.mean()) / SOFTMIN_SHARPNESS, np.array(gradient)

    def compute_score(self, angles_rad: Floats, costs: LayerCosts) -> tuple[float, Floats]:
        """Return the logarithm of the fidelity that is left after `costs`, and its gradient."""
        fidelity, gradient = self.compute_fidelity(angles_rad)
        rates = np.where(angles_rad[0] > 0, costs.per_positive_rad, costs.per_negative_rad)
        relaxations = np.hypot(rates * angles_rad[0], costs.min_relaxation)
        gradient /= fidelity
        gradient[0] -= rates**2 * angles_rad[0] / relaxations
        return np.log(fidelity) - relaxations.sum() - costs.pulse_errors * len(rates), gradient


def optimize_layers(anneal: IdealAnneal, costs: LayerCosts, layer_count: int | None = None) -> Layers:
    """Return the layers that leave the worst cue the highest fidelity after `costs`, `layer_count` of them if given."""
    if costs.per_negative_rad < costs.per_positive_rad:
        return _reverse_signs(optimize_layers(anneal, costs.reverse_signs(), layer_count))
    rng = np.random.default_rng(0)
    candidates: list[tuple[float, Floats]] = []
    for count in [layer_count] if layer_count else LAYER_COUNTS:
        starts = [_make_linear_angles(anneal, count, 0.5, 1.6), _make_linear_angles(anneal, count, 0.3, 2.0)]
        starts += [_resample_angles(angles_rad, count) for _, angles_rad in candidates[-1:]]
        low, high = np.array([[0, -0.6, -1.8], [0.7 / anneal.max_weight, 0.8, 1.2]])[..., None]
        starts += list(rng.uniform(low, high, (RANDOM_START_COUNT, 3, count)))
        candidates.append(max((_maximize_score(anneal, costs, start) for start in starts), key=_get_score))
    finalists = sorted(candidates, key=_get_score)[-3:]
    return _make_layers(max((_round_drivers(anneal, costs, angles) for _, angles in finalists), key=_get_score)[1])


def make_trotter_layers(anneal: IdealAnneal, costs: LayerCosts, layer_count: int | None = None) -> Layers:
    """Return the paper's scheme: `layer_count` equal steps of H_mem + Γ·H_inp under a field that falls linearly.

    Only the step and the initial field are chosen, as those that score best after `costs`.
    """
    if costs.per_negative_rad < costs.per_positive_rad:
        return _reverse_signs(make_trotter_layers(anneal, costs.reverse_signs(), layer_count))
    candidates = (
        _make_linear_angles(anneal, layer_count or TROTTER_LAYER_COUNT, step_rad, peak_rad)
        for step_rad, peak_rad in product(np.linspace(0.05, 0.7, 14), np.linspace(0.2, 2, 19))
    )
    return _make_layers(max(candidates, key=lambda angles_rad: anneal.compute_score(angles_rad, costs)[0]))


def simulate_layers(weights: Floats, layers: Layers, cues: ArrayLike) -> NDArray[np.complex128]:
    """Return the state vector after perfect `layers` of the N×N `weights`, for each row of `cues`."""
    signs, spin_count = list_z_signs(len(weights)), len(weights)
    memory_energies, cue_energies = _compute_memory_energies(weights), np.asarray(cues) @ signs.T
    states = np.full(cue_energies.shape, 1 / np.sqrt(len(signs)), complex)
    for layer in layers:
        states *= np.exp(-1j * (layer.memory_angle_rad * memory_energies + layer.cue_angle_rad * cue_energies))
        states = states @ make_rotation_matrices(
            np.full(spin_count, np.radians(layer.driver_deg)), np.zeros(spin_count)
        )
    return states


def estimate_fidelity(anneal: IdealAnneal, costs: LayerCosts, layers: Layers) -> float:
    """Return about the fidelity that `layers` leave the worst cues after `costs`."""
    rows = [(layer.memory_angle_rad, layer.cue_angle_rad, np.radians(layer.driver_deg)) for layer in layers]
    return float(np.exp(anneal.compute_score(np.transpose(rows), costs)[0]))


def _compute_memory_energies(weights: Floats) -> Floats:
    signs = list_z_signs(len(weights))
    return -0.5 * np.sum(signs @ weights * signs, axis=1)


def _make_linear_angles(anneal: IdealAnneal, count: int, step_rad: float, peak_rad: float) -> Floats:
    memory_rad = np.full(count, step_rad / max(anneal.max_weight, anneal.gamma))
    return np.array([memory_rad, anneal.gamma * memory_rad, -peak_rad * (1 - (np.arange(count) + 0.5) / count)])


def _resample_angles(angles_rad: Floats, count: int) -> Floats:
    positions = np.linspace(0, angles_rad.shape[1] - 1, count)
    return np.array([np.interp(positions, np.arange(len(row)), row) for row in angles_rad])


def _maximize_score(
    anneal: IdealAnneal, costs: LayerCosts, start_rad: Floats, is_fixed: NDArray[np.bool_] | None = None
) -> tuple[float, Floats]:
    """Return the score and the angles of the local optimum near `start_rad`, changing none where `is_fixed`."""
    from scipy.optimize import minimize

    units = np.array([[1 / anneal.max_weight], [1], [1]])

    def compute_cost(scaled: Floats) -> tuple[float, Floats]:
        score, gradient = anneal.compute_score(scaled.reshape(3, -1) * units, costs)
        return -score, -(gradient * units * (1 if is_fixed is None else ~is_fixed)).ravel()

    options = {"maxiter": 100, "ftol": 1e-5}
    result = minimize(compute_cost, (start_rad / units).ravel(), jac=True, method="L-BFGS-B", options=options)
    return -result.fun, result.x.reshape(3, -1) * units


def _round_drivers(anneal: IdealAnneal, costs: LayerCosts, angles_rad: Floats) -> tuple[float, Floats]:
    """Round the driver angles one at a time, letting all other angles compensate."""
    step_rad, is_fixed = np.radians(DRIVER_STEP_DEG), np.zeros(angles_rad.shape, bool)
    for index in reversed(range(angles_rad.shape[1])):
        angles_rad[2, index] = step_rad * round(angles_rad[2, index] / step_rad)
        is_fixed[2, index] = True
        score, angles_rad = _maximize_score(anneal, costs, angles_rad, is_fixed)
    return score, angles_rad


def _get_score(candidate: tuple[float, Floats]) -> float:
    return candidate[0]


def _make_layers(angles_rad: Floats) -> Layers:
    return tuple(Layer(a, b, round(np.degrees(c))) for a, b, c in angles_rad.T.tolist())


def _reverse_signs(layers: Layers) -> Layers:
    """Return the complex conjugate of `layers`, which leaves the same populations."""
    return tuple(Layer(-layer.memory_angle_rad, -layer.cue_angle_rad, -layer.driver_deg) for layer in layers)
