"""A physical density matrix of two spins, with error bars, from populations read in several bases.

It describes the pseudo-pure part of the sample, on the scale where the pseudo-pure reference is the pure state (−1,−1).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analysis.classify import AveragedMultiplet, Controls, Pattern
from analysis.classify.controls import Estimate

type ComplexArray = NDArray[np.complex128]
type RealArray = NDArray[np.float64]

RESAMPLE_COUNT = 200
ITERATION_COUNT = 100
MAX_MISFIT = 0.15  # Of the pseudo-pure reference's line, beyond noise. Imperfect pulses leave a few percent.
MIN_COHERENCE = 0.1  # Imperfect read-out pulses can make less than this from a mixture.

# The columns are a spin's states −1 and +1 along each axis.
_KETS = {"x": np.array([[1, 1], [1, -1]]) / 2**0.5, "y": np.array([[1, 1], [1j, -1j]]) / 2**0.5, "z": np.eye(2)}


class ReconstructionError(Exception):
    """Why the read-outs give no density matrix."""


@dataclass(frozen=True, eq=False)
class Tomogram:
    density: ComplexArray
    resamples: ComplexArray  # What the same analysis gives with the noise drawn again.

    def estimate_quantity(self, quantity: Callable[[ComplexArray], RealArray]) -> Estimate:
        """Return `quantity`, a function of a stack of density matrices, with its error."""
        return Estimate(float(quantity(self.density[None])[0]), float(quantity(self.resamples).std()))

    def estimate_overlap(self, other: ComplexArray) -> Estimate:
        """Return tr(ρ·other)."""
        return self.estimate_quantity(lambda stack: np.einsum("nab,ba->n", stack, other).real)

    @property
    def purity(self) -> Estimate:
        return self.estimate_quantity(lambda stack: (np.abs(stack) ** 2).sum(axis=(1, 2)))

    def estimate_coherence(self, first: Pattern, second: Pattern) -> Estimate:
        """Return 2·|⟨first|ρ|second⟩|, which is 1 for their even superposition and 0 for any mixture of them."""
        row, column = (2 * (pattern[0] > 0) + (pattern[1] > 0) for pattern in (first, second))
        return self.estimate_quantity(lambda stack: 2 * np.abs(stack[:, row, column]))

    def is_superposition(self, first: Pattern, second: Pattern, sigmas: float) -> bool | None:
        """Return whether two patterns are superposed and not merely mixed, or None if noise hides that."""
        value, error = self.estimate_coherence(first, second)
        return value > MIN_COHERENCE if abs(value - MIN_COHERENCE) > sigmas * error else None


def reconstruct_state(
    multiplets: Mapping[str, Mapping[str, AveragedMultiplet]], controls: Controls, frame_deg: tuple[float, ...] = (0, 0)
) -> Tomogram:
    """Return the likeliest state, rotated about each spin's z by `frame_deg`. `multiplets` go by basis, then spin."""
    if controls.pseudo_pure.keys() != controls.models.keys():
        raise ReconstructionError("it needs a pseudo-pure reference on both spins")
    lines: list[Estimate] = []
    observables, labels = [], []
    for basis, by_spin in multiplets.items():
        for label, multiplet in by_spin.items():
            if multiplet.problem:
                raise ReconstructionError(f"{label} in the basis {basis}: {multiplet.problem}")
            # The spin's whole polarisation in the reference is the unit, so that no state is purer than that.
            unit = controls.scale_lines(label, controls.pseudo_pure[label]).values.sum()
            values = controls.scale_lines(label, multiplet).values / unit
            errors = multiplet.errors[np.arange(2) ^ controls.reference_lines[label]] / controls.scales[label].value
            lines += map(Estimate, values, errors, strict=True)
            observables += [_make_observable(basis, row, frame_deg) for row in controls.models[label].population_matrix]
            labels += [label] * len(values)
    if not lines or np.linalg.matrix_rank(_flatten_matrices(np.array(observables))) < 15:
        first, second = controls.models
        raise ReconstructionError(f"it needs {first} in all nine bases, and {second} in xx, yy and zz")
    scale_errors = [scale.error / scale.value * (np.array(labels) == label) for label, scale in controls.scales.items()]
    return fit_state(np.array(observables), lines, np.array(scale_errors), controls.sigmas)


def fit_state(observables: ComplexArray, lines: list[Estimate], scale_errors: RealArray, sigmas: float) -> Tomogram:
    """Fit tr(ρ·observable) to each of `lines`. A row of `scale_errors` is a relative error common to some lines."""
    design, (amplitudes, errors) = _flatten_matrices(observables), np.transpose(lines)
    errors = np.hypot(errors, 0.01 * errors.max() + 1e-9)  # Very unequal weights would make the fit ill-conditioned.
    weighted = design / errors[:, None]
    (density,) = _solve_constrained(weighted, amplitudes[None] / errors)
    common_errors = scale_errors * amplitudes
    misfit = np.abs(design @ _flatten_matrices(density) - amplitudes)
    total_errors = np.hypot(errors, np.linalg.norm(common_errors, axis=0))
    if (misfit - sigmas * total_errors).max() > MAX_MISFIT:
        raise ReconstructionError(
            f"no state fits the read-outs, which are off by up to {misfit.max():.2f}: check their order and the pulses"
        )
    # Lines that disagree by more than their noise show the pulses' errors, and widen the error bars.
    solution, *_ = np.linalg.lstsq(design / total_errors[:, None], amplitudes / total_errors)
    inflation = max(1, np.linalg.norm((design @ solution - amplitudes) / total_errors) / np.sqrt(len(lines) - 15))
    noise = np.concatenate([np.diag(inflation * errors), common_errors])
    resampled = amplitudes + np.random.default_rng(0).standard_normal((RESAMPLE_COUNT, len(noise))) @ noise
    return Tomogram(density, _solve_constrained(weighted, resampled / errors))


def _make_observable(basis: str, population_weights: RealArray, frame_deg: tuple[float, ...]) -> ComplexArray:
    first, second = (
        np.diag([1, np.exp(1j * np.radians(deg))]) @ _KETS[axis] for axis, deg in zip(basis, frame_deg, strict=True)
    )
    kets = np.kron(first, second)
    return np.asarray(kets * population_weights @ kets.conj().T, complex)


def _flatten_matrices(matrices: ComplexArray) -> RealArray:
    """Return Hermitian matrices as real vectors, whose dot product is the trace of their product."""
    return matrices.reshape(*matrices.shape[:-2], 16).view(float)


def _solve_constrained(design: RealArray, data: RealArray) -> ComplexArray:
    """Return the density matrix of least squares for each row of `data`, by ADMM.

    Clipping the eigenvalues of the unconstrained solution would spread the noisier spin's errors over all entries.
    """
    hessian = design.T @ design
    penalty = np.exp(np.log(np.linalg.eigvalsh(hessian)[-15:]).mean())
    inverse = np.linalg.inv(hessian + penalty * np.eye(32))
    physical, dual = data @ np.linalg.pinv(design).T + _flatten_matrices(np.eye(4, dtype=complex)) / 4, 0.0
    for _ in range(ITERATION_COUNT):
        unconstrained = (data @ design + penalty * (physical - dual)) @ inverse + dual
        density = _project_to_density(unconstrained.view(complex).reshape(-1, 4, 4))
        previous, physical = physical, _flatten_matrices(density)
        previous_dual, dual = dual, unconstrained - physical
        if max(np.abs(physical - previous).max(), np.abs(dual - previous_dual).max()) < 1e-5:
            break
    return density


def _project_to_density(matrices: ComplexArray) -> ComplexArray:
    """Lower all eigenvalues alike, until the positive ones sum to 1, and drop the others."""
    values, vectors = np.linalg.eigh(matrices)
    shift = ((values[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, 5)).max(axis=1, keepdims=True)
    return vectors * (values - shift).clip(0)[:, None] @ vectors.conj().transpose(0, 2, 1)
