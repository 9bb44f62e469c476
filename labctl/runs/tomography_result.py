"""The result of one case's tomography."""

from __future__ import annotations  # So that a notebook shows signatures as they are written.

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from analysis.classify.controls import Estimate
from analysis.tomography import ComplexArray, Tomogram
from labctl.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATE_KINDS = {True: "a superposition", False: "a mixture", None: "superposition undecided"}


@dataclass(frozen=True, eq=False)
class TomographyResult:
    scan_count: int
    tomogram: Tomogram | None = None
    reason: str | None = None  # Why there is none.
    coherence: Estimate | None = None  # Between the verdict's patterns, if it names two.
    superposition: bool | None = None
    expected: ComplexArray | None = None  # What the case's labels lead one to expect. Only the overlaps use it.

    @property
    def estimates(self) -> dict[str, Estimate | None]:
        """`mixture_overlap` is what a classical mixture with the same populations would give."""
        tomogram, expected = self.tomogram, self.expected
        return {
            "overlap": tomogram.estimate_overlap(expected) if tomogram and expected is not None else None,
            "mixture_overlap": tomogram.estimate_overlap(expected * np.eye(4))
            if tomogram and expected is not None
            else None,
            "coherence": self.coherence,
            "purity": tomogram.purity if tomogram else None,
        }

    @property
    def summary(self) -> str:
        if not self.tomogram:
            return f"no tomography: {self.reason}"
        name = "purity" if self.expected is None else "overlap"
        value, error = self.estimates[name] or (0, 0)
        return f"{name} {value:.3f} ± {error:.3f}" + (f", {STATE_KINDS[self.superposition]}" if self.coherence else "")

    def to_json(self) -> dict[str, Any]:
        tomogram = self.tomogram
        return {
            "reason": self.reason,
            "real": tomogram and tomogram.density.real.tolist(),
            "real_err": tomogram and tomogram.resamples.real.std(axis=0).tolist(),
            "imag": tomogram and tomogram.density.imag.tolist(),
            "imag_err": tomogram and tomogram.resamples.imag.std(axis=0).tolist(),
            **{name: estimate and estimate.value for name, estimate in self.estimates.items()},
            **{f"{name}_err": estimate and estimate.error for name, estimate in self.estimates.items()},
            "superposition": self.superposition,
            "scans": self.scan_count,
        }

    def plot(self, title: str = "") -> Figure:
        """Return the density matrix as two fields of bars."""
        from analysis.figures.tomography import draw_density_matrix

        if not self.tomogram:
            raise InputError(self.summary)
        return draw_density_matrix(self.tomogram.density, self.expected, title)
