"""One spin's multiplet in one state, averaged over the runs of a temporal average."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.fitting import MultipletFit

type RealArray = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class AveragedMultiplet:
    """Amplitudes are in thermal lines. Lines drift between runs, so the fits are averaged, never the spectra."""

    fits: tuple[MultipletFit, ...]
    scan_count: int

    @cached_property
    def amplitudes(self) -> RealArray:
        return np.mean([fit.amplitudes for fit in self.fits], axis=0)

    @cached_property
    def quadratures(self) -> RealArray:
        return np.mean([fit.quadratures for fit in self.fits], axis=0)

    @cached_property
    def covariance(self) -> RealArray:
        """Of `amplitudes`, from the noise of these runs alone."""
        line_count = len(self.amplitudes)
        return np.mean([fit.covariance[:line_count, :line_count] for fit in self.fits], axis=0) / len(self.fits)

    @property
    def errors(self) -> RealArray:
        return np.sqrt(self.covariance.diagonal())

    @property
    def display_order(self) -> NDArray[np.intp]:
        """The lines' indices from left to right, that is, by falling ppm."""
        return np.argsort(-np.asarray(self.fits[0].line_offsets_hz), kind="stable")

    @property
    def problem(self) -> str | None:
        return next((f"{fit.source}: {fit.problem}" for fit in self.fits if fit.problem), None)

    def compute_trace(self, offsets_hz: RealArray) -> RealArray:
        """Return the spectrum and the fitted curve at `offsets_hz` from the multiplet's centre."""
        return np.mean([fit.compute_trace(offsets_hz) for fit in self.fits], axis=0)

    def format_lines(self) -> str:
        """Return the amplitudes from left to right."""
        return ", ".join(f"{amplitude:+.3f}" for amplitude in self.amplitudes[self.display_order])


def format_multiplets(multiplets: Mapping[str, AveragedMultiplet]) -> str:
    """Return the lines of `multiplets`, each after its spin label."""
    return "; ".join(f"{label} {multiplet.format_lines()}" for label, multiplet in multiplets.items())
