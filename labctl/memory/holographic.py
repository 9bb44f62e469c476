"""The second paper's memory: patterns are waves ψ^k, and a cue Ψ comes back as Σ c^k·ψ^k with c^k = ⟨ψ^k|Ψ⟩.

That is its Eq. 3, which is two products with the stored waves. The N×N hologram of its Eq. 1 is never built.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labctl.errors import InputError
from labctl.memory.options import Coding, check_options
from labctl.memory.patterns import fill_masked

type Waves = NDArray[Any]  # Rows in single precision, complex unless the coding is in real amplitudes.
type Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False, repr=False)
class Reconstruction:
    """Each array has a row for each cue."""

    coefficients: Waves  # c^k, between the cue and each pattern, both normalised.
    overlaps: NDArray[np.float32]  # The similarity on the cue's known points: 1 for a match, −1 for its negative.
    recalled: Waves  # The output wave, decoded.
    cross_talk: NDArray[np.float32]  # The norm of the other patterns' part of the output, over the nearest one's.

    @property
    def nearest(self) -> NDArray[np.intp]:
        return self.overlaps.argmax(axis=1)

    def __repr__(self) -> str:
        return f"nearest {self.nearest}, with the overlaps {self.overlaps.max(axis=1).round(3)}"


class Hologram:
    """Store `patterns` (rows or images) once in a `coding`, and recall from any number of cues.

    With `projection` the output is the least-squares mixture of the patterns, which has no cross-talk even if they are
    correlated. `centered` subtracts each pattern's mean, since an image's brightness carries little information.
    """

    def __init__(
        self, patterns: ArrayLike, coding: Coding = "amplitude", projection: bool = False, centered: bool = False
    ) -> None:
        check_options(coding=coding)
        self.coding, self.projection = coding, projection
        self._given_as_waves = np.iscomplexobj(patterns)
        self._uses_sigmoid = coding in ("phase", "both") and not self._given_as_waves
        self._centered = (centered and coding == "amplitude") or coding == "gabor"
        patterns = np.asarray(patterns)
        rows = patterns.reshape(len(patterns), -1)
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            raise InputError(f"pattern {finite.argmin()} holds NaN or an infinite value; only a cue may be unknown")
        if coding == "gabor" and (patterns.ndim != 3 or self._given_as_waves):
            raise InputError(
                f"gabor coding stores real images, but the patterns are {patterns.dtype} of shape {patterns.shape}; "
                "give images, or choose another coding"
            )
        self._point_count, self._images = rows.shape[1], patterns if coding == "gabor" else None
        self.waves = self._encode_values(self._extract_features(rows), None)[0]
        self._norms = _compute_norms(self.waves)

    def recall(self, cues: ArrayLike) -> Reconstruction:
        """Return the reconstruction from each of `cues`, shaped like the patterns. NaN is unknown."""
        cues, point_count = fill_masked(cues), self._point_count
        if point_count not in (math.prod(cues.shape[-1:]), math.prod(cues.shape[-2:])):
            raise InputError(f"the cues have the shape {cues.shape}, but a pattern has {point_count} points")
        cues = self._extract_features(cues.reshape(-1, point_count))
        known = ~np.isnan(cues)
        waves, mean, spread = self._encode_values(np.where(known, cues, 0), known)
        norms = _compute_norms(waves)
        products = (waves.conj() @ self.waves.T).conj()
        coefficients = products / np.outer(norms, self._norms)
        # A global phase means nothing for waves, but for coded values it would make a negative equal its positive.
        similarity = np.abs(products) if self._given_as_waves else products.real
        overlaps = similarity / (norms[:, None] * self._compute_masked_norms(known))
        weights, offset = self._fit_mixture(waves, known) if self.projection else (products / self._norms**2, 0)
        output = weights @ self.waves
        nearest = overlaps.argmax(axis=1)
        signal = weights[np.arange(len(weights)), nearest, None] * self.waves[nearest]
        cross_talk = _compute_norms(output - signal, 0) / _compute_norms(signal)
        if self._images is None:
            recalled = self._decode_waves(output, mean + offset, spread)
        else:  # Magnitudes cannot be inverted, so the output is the image whose wave a measurement would select.
            recalled = self._images[nearest].reshape(len(nearest), -1).astype(np.float32)
        return Reconstruction(coefficients, overlaps, recalled, cross_talk)

    def _extract_features(self, rows: Waves) -> Waves:
        if self._images is None:
            return rows
        from labctl.memory.gabor import compute_gabor_magnitudes

        return compute_gabor_magnitudes(rows.reshape(-1, *self._images.shape[1:]))

    def _encode_values(self, values: Waves, known: Mask | None) -> tuple[Waves, Any, Any]:
        """Return the waves, and the mean and spread that the coding removed."""
        values = values.astype(np.complex64 if np.iscomplexobj(values) else np.float32, copy=False)
        if self._given_as_waves:
            forms = {"amplitude": np.abs, "phase": np.sign, "both": np.asarray}
            return forms[self.coding](values), 0, 1  # type: ignore[operator]
        if not (self._uses_sigmoid or self._centered):
            return values, 0, 1
        count = values.shape[1] if known is None else known.sum(axis=1, keepdims=True, dtype=np.float32)
        mean = values.sum(axis=1, keepdims=True) / count
        deviations = values - mean if known is None else (values - mean) * known
        if not self._uses_sigmoid:
            return deviations, mean, 1
        spread = _compute_norms(deviations)[:, None] / count**0.5
        scores = deviations / spread
        waves = _make_unit_waves(compute_sigmoid_phases(scores))
        if self.coding == "both":  # The amplitude is the deviation from the mean.
            waves *= np.abs(scores)
        return (waves if known is None else waves * known), mean, spread

    def _decode_waves(self, waves: Waves, mean: Any, spread: Any) -> Waves:
        if not self._uses_sigmoid:
            return waves + mean
        cycles = np.clip(np.angle(-waves) / (2 * np.pi) + 0.5, 0.01, 0.99)
        return mean + spread * np.log(cycles / (1 - cycles))

    def _compute_masked_norms(self, known: Mask) -> NDArray[np.float32]:
        """Return each stored wave's norm on each cue's known points."""
        if known.all():
            return self._norms
        masks = (known[:1] if np.all(known == known[0]) else known).astype(np.float32)
        counts = masks.sum(axis=1, keepdims=True)
        squares = counts / known.shape[1] * self._norms**2 if self._power is None else masks @ self._power.T
        if self._centered:
            squares -= (masks @ self.waves.T) ** 2 / counts
        return np.sqrt(np.where(squares > 1e-6 * self._norms**2, squares, np.inf))

    @cached_property
    def _power(self) -> NDArray[np.float32] | None:
        """|ψ|² at each point, or None if it is the same everywhere, which saves a third product."""
        power = np.square(np.abs(self.waves) if np.iscomplexobj(self.waves) else self.waves)
        return None if np.ptp(power) <= 1e-5 * power.flat[0] else power

    def _fit_mixture(self, waves: Waves, known: Mask) -> tuple[Waves, Any]:
        """Return the least-squares weights of the stored waves on the known points, and the offset of the mean."""
        weights = np.empty((len(waves), len(self.waves)), self.waves.dtype)
        offset = np.zeros((len(waves), 1), np.float32)
        for mask, cues in _group_by_mask(known):
            basis = self.waves[:, mask].astype(np.result_type(self.waves, float))
            means = basis.mean(axis=1, keepdims=True) if self._centered else np.zeros((len(basis), 1))
            basis -= means
            inverse = np.linalg.pinv(basis @ basis.conj().T, rtol=1e-10, hermitian=True)
            weights[cues] = waves[cues][:, mask] @ basis.conj().T @ inverse
            offset[cues] = -(weights[cues] @ means).real
        return weights, offset


def compute_sigmoid_phases(scores: NDArray[Any]) -> NDArray[Any]:
    """Return 2π / (1 + exp(−z)) for standard scores z, which spreads bell-shaped values evenly around the circle."""
    return np.pi * (1 + np.tanh(scores / 2))


def _make_unit_waves(phases: NDArray[np.float32]) -> Waves:
    waves = np.empty(phases.shape, np.complex64)
    waves.real, waves.imag = np.cos(phases), np.sin(phases)  # Several times faster than a complex exponential.
    return waves


def _compute_norms(waves: Waves, zero_replacement: float = 1) -> NDArray[np.float32]:
    norms = np.sqrt(np.vecdot(waves, waves).real)
    return np.where(norms > 0, norms, zero_replacement)


def _group_by_mask(known: Mask) -> Iterator[tuple[Mask, list[int]]]:
    cues: dict[bytes, list[int]] = {}
    for index, mask in enumerate(known):
        cues.setdefault(mask.tobytes(), []).append(index)
    return ((known[indices[0]], indices) for indices in cues.values())
