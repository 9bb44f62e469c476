"""The loss that optimal control minimizes, with its exact gradient and its Gauss-Newton curvature.

Each channel's field, as a fraction of its maximum, is a short sine series. So it is band-limited, and zero at both
ends. The loss is the mean infidelity over the rf scales, plus penalties on high frequencies and on excess amplitude.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from labctl.simulation.hamiltonian import make_hamiltonian
from labctl.simulation.states import Complex, Real
from labctl.simulation.taylor import TaylorPropagator
from labctl.spin_system import SpinSystem

MAX_STEP_S, STEP_GRID_S = 10e-6, 1e-7
MIN_STEP_COUNT, MIN_STEPS_PER_CYCLE = 8, 5  # Of the spin furthest from its carrier.
SERIES_TOLERANCE = 1e-7
EXTRA_CYCLE_COUNT = 10  # The band reaches this many cycles per pulse beyond the furthest spin.
PENALIZED_AMPLITUDE = 0.97
AMPLITUDE_PENALTY, ROUGHNESS_PENALTY = 1.0, 1e-4


@dataclass(frozen=True, eq=False)
class PulseEvaluation:
    coefficients: Real  # Flattened from harmonics × channels × (x, y).
    fields: Complex  # Steps × channels, as fractions of the maxima.
    propagators: Complex  # Rf scales × the steps' edges, each transposed.
    overlaps: Complex  # tr(target†·U) / 2^N for each rf scale.
    infidelity: float
    loss: float
    compute_gradients: Callable[[Real], Real]

    @property
    def is_within_limits(self) -> bool:
        return bool(np.abs(self.fields).max() <= 1)


class PulseProblem:
    """The loss of a pulse. The parameters are those of `optimal_control.optimize_pulse`."""

    def __init__(
        self,
        system: SpinSystem,
        offsets_hz: ArrayLike,
        target: ArrayLike,
        duration_s: float,
        max_fields_hz: Mapping[str, float],
        rf_scales: Sequence[float],
    ) -> None:
        hamiltonian = self._hamiltonian = make_hamiltonian(system)
        channels = [index for index, isotope in enumerate(system.isotopes) if isotope.name in max_fields_hz]
        self.isotopes = tuple(system.isotopes[index].name for index in channels)
        self.max_fields_hz = np.array([max_fields_hz[isotope] for isotope in self.isotopes], float)
        self._channel_spins, self._offsets_hz = hamiltonian.channel_spins[channels], np.asarray(offsets_hz, float)
        self._target, self._rf_scales = np.asarray(target, complex), np.array(rf_scales, float)
        cycle_count = np.abs(self._channel_spins * self._offsets_hz).max() * duration_s
        step_count = max(
            ceil(round(duration_s / MAX_STEP_S, 6)), ceil(MIN_STEPS_PER_CYCLE * cycle_count), MIN_STEP_COUNT
        )
        self.step_s = round(round(duration_s / step_count / STEP_GRID_S) * STEP_GRID_S, 12)
        self._times = (np.arange(step_count) + 0.5) / step_count
        harmonics = np.arange(1, min(step_count // 2, ceil(2 * (cycle_count + EXTRA_CYCLE_COUNT))) + 1)
        self._basis = np.sin(np.pi * np.outer(self._times, harmonics))
        self._edge_basis = (np.pad(self._basis, ((1, 0), (0, 0))) + np.pad(self._basis, ((0, 1), (0, 0)))) / 2
        self._roughness = np.repeat(ROUGHNESS_PENALTY * (harmonics / harmonics[-1]) ** 2, 2 * len(channels))
        self._static_hz = hamiltonian.compute_static_hz(self._offsets_hz)
        drives_hz = hamiltonian.drive_operators[channels] * self.max_fields_hz[:, None, None, None]
        self._raising_rad = 2 * np.pi * self.step_s * (drives_hz[:, 0] + 1j * drives_hz[:, 1])
        generators = -2j * np.pi * self.step_s * np.array([self._static_hz, *np.concatenate(drives_hz)])
        real_generators = np.kron(generators.real, np.eye(2)) + np.kron(generators.imag, [[0, -1], [1, 0]])
        self._propagator = TaylorPropagator(real_generators, SERIES_TOLERANCE)

    def guess_coefficients(self, rng: np.random.Generator, noise: float) -> Real:
        """Return a Hann pulse at each spin's frequency, for its part of the target, plus `noise` drawn from `rng`."""
        duration_s, operators = self.step_s * len(self._times), self._hamiltonian.spin_operators
        energies_hz, eigenstates = np.linalg.eigh(self._static_hz)
        half_backwards = (eigenstates * np.exp(1j * np.pi * duration_s * energies_hz)) @ eigenstates.T
        rotation = half_backwards @ self._target @ half_backwards
        matrices = np.einsum("saij,sbji->sab", operators, rotation @ operators @ rotation.conj().T).real
        left, _, right = np.linalg.svd(matrices)
        left[..., 2] *= np.linalg.det(left @ right)[:, None]  # The nearest proper rotation, for any target.
        vectors = Rotation.from_matrix(left @ right).as_rotvec()
        # An inversion can turn either way. Neighbouring spins need less rf if they turn the same way.
        vectors[(np.linalg.norm(vectors, axis=1) > 0.999 * np.pi) & (vectors @ (1, 0.3, 0) < 0)] *= -1
        x, y, _ = vectors.T
        envelope = np.sin(np.pi * self._times[:, None]) ** 2 / (np.pi * duration_s)
        tones = np.exp(-2j * np.pi * duration_s * np.outer(self._times - 0.5, self._offsets_hz)) * (x + 1j * y)
        fields = envelope * tones @ self._channel_spins.T / self.max_fields_hz
        coefficients = (2 / len(self._times) * self._basis.T @ fields).view(float)
        return (coefficients + rng.normal(0, noise / np.sqrt(len(coefficients)), coefficients.shape)).ravel()

    def evaluate_pulse(self, coefficients: Real, is_clipped: bool = False) -> PulseEvaluation:
        """Propagate the pulse of `coefficients`. If `is_clipped`, its amplitudes are first cut to their maxima."""
        dimension, trial_count = len(self._target), len(self._rf_scales)
        fields = (self._basis @ coefficients.reshape(self._basis.shape[1], -1)).view(complex)
        if is_clipped:
            fields = fields / np.maximum(np.abs(fields) * (1 + 1e-12), 1)
        weights = np.insert(self._rf_scales[:, None, None] * fields.view(float), 0, 1, axis=2)
        columns = np.tile(np.eye(dimension, dtype=complex), (trial_count, 1)).view(float)
        states, compute_gradients = self._propagator.differentiate_states(weights.repeat(dimension, axis=0), columns)
        propagators = states.view(complex).reshape(trial_count, dimension, -1, dimension).swapaxes(1, 2)
        overlaps = (propagators[:, -1] * self._target.T.conj()).sum(axis=(1, 2)) / dimension
        infidelity = float(1 - np.mean(np.abs(overlaps) ** 2))
        loss = (
            infidelity + AMPLITUDE_PENALTY * np.mean(_compute_excess(fields) ** 2) + self._roughness @ coefficients**2
        )
        return PulseEvaluation(coefficients, fields, propagators, overlaps, infidelity, float(loss), compute_gradients)

    def differentiate_loss(self, pulse: PulseEvaluation) -> tuple[Real, Real]:
        """Return the exact gradient of the loss of `pulse` by its coefficients, and the approximate Hessian."""
        dimension = len(self._target)
        scale = 2 / len(self._rf_scales) / dimension
        adjoints = np.ascontiguousarray(-scale * pulse.overlaps[:, None, None] * self._target.T)
        weight_gradients = pulse.compute_gradients(adjoints.view(float).reshape(-1, 2 * dimension))[..., 1:]
        gradient = (self._basis.T @ np.tensordot(self._rf_scales.repeat(dimension), weight_gradients, 1)).ravel()
        jacobian, (excess, excess_jacobian) = self._compute_jacobian(pulse), self._linearize_excess(pulse.fields)
        penalty = 2 * AMPLITUDE_PENALTY / pulse.fields.size
        return (
            gradient + 2 * self._roughness * pulse.coefficients + penalty * excess @ excess_jacobian,
            scale * (jacobian @ jacobian.T)
            + np.diag(2 * self._roughness)
            + penalty * excess_jacobian.T @ excess_jacobian,
        )

    def _compute_jacobian(self, pulse: PulseEvaluation) -> Real:
        """Return ∫ U†·∂H·U dt for each coefficient, by the trapezoidal rule, each flattened to a real vector."""
        transposed = np.ascontiguousarray(pulse.propagators.swapaxes(0, 1))
        rows = transposed.conj().reshape(-1, len(self._target))
        edges = np.stack(
            [(rows @ raising).reshape(transposed.shape) @ transposed.mT for raising in self._raising_rad], 1
        )
        sums = (self._edge_basis.T @ edges.reshape(len(edges), -1).view(float)).view(complex)
        sums = sums.reshape(-1, *transposed.shape[1:]) * self._rf_scales[:, None, None] / 2
        x, y = sums + sums.conj().mT, (sums - sums.conj().mT) / 1j
        return np.stack([x.real + x.imag, y.real + y.imag], axis=1).reshape(len(pulse.coefficients), -1)

    def _linearize_excess(self, fields: Complex) -> tuple[Real, Real]:
        """Return the amplitudes' excess where there is any, and its derivatives by the coefficients."""
        excess = _compute_excess(fields)
        steps, channels = np.nonzero(excess)
        directions = np.eye(fields.shape[1])[channels] * np.sign(fields[steps, channels])[:, None]
        jacobian = self._basis[steps, :, None] * directions.view(float)[:, None]
        return excess[steps, channels], jacobian.reshape(len(steps), len(self._roughness))


def _compute_excess(fields: Complex) -> Real:
    return np.maximum(np.abs(fields) - PENALIZED_AMPLITUDE, 0)
