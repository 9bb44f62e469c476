"""A spin's expected multiplet, and its fit."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from analysis.fitting.estimate import LineEstimate
from analysis.fitting.fid import Complex, Fid, Real
from analysis.fitting.model import Line, MultipletModel, compute_line_offsets_hz
from analysis.fitting.refine import FitStart
from analysis.fitting.solution import Solution
from analysis.processing import transform_fid
from analysis.signal import Signal
from analysis.tables import format_html_table, make_frame

if TYPE_CHECKING:
    from pandas import DataFrame

TRACE_ZERO_FILL = 4


@dataclass(frozen=True)
class ExpectedMultiplet:
    """One spin's signed couplings, and a hint of its chemical shift.

    Its 2^M lines are in binary order of the coupled spins' states s = ∓1, with the first coupling as the highest bit,
    at the centre + Σ s·J/2.
    """

    couplings_hz: tuple[float, ...]
    center_ppm: float | None = None


@dataclass(frozen=True, eq=False)
class FitState:
    """What the fit of one data set retains, to be drawn and to serve as a reference."""

    header: Signal  # The signal without its samples.
    point_count: int  # Of the whole signal.
    fid: Fid  # Only the part in which the lines last.
    background: Complex  # The part of `fid` that was subtracted before the fit. Empty if there is none.
    model: MultipletModel
    parameters: Real
    free_indices: tuple[int, ...]
    lorentzian_areas: Complex  # Of the targets' lines, then the neighbours'.
    envelope: Complex | None
    is_lorentzian: bool
    shape_extent_hz: float
    estimate: LineEstimate
    noise_errors: Real  # Of each target line's area, from noise alone, if the line were isolated.
    neighbors: tuple[Line, ...]  # Those that are real lines. Others only serve as a baseline.

    @classmethod
    def from_solution(cls, signal: Signal, start: FitStart, solution: Solution, estimate: LineEstimate) -> Self:
        fid, background = solution.window.fid.copy_start(2 * solution.window.point_count), np.zeros(0, complex)
        if start.background is not None:
            background = start.background[: len(fid.samples)].copy()
            fid = replace(fid, samples=fid.samples + background)
        return cls(
            header=replace(signal, samples=np.empty((1, 0), complex)),
            point_count=signal.samples.shape[1],
            fid=fid,
            background=background,
            model=solution.model,
            parameters=solution.parameters,
            free_indices=solution.free_indices,
            lorentzian_areas=solution.areas,
            envelope=solution.envelope,
            is_lorentzian=solution.envelope is None and not solution.has_misfit and not start.shape_extent_hz,
            shape_extent_hz=start.shape_extent_hz,
            estimate=estimate,
            noise_errors=solution.noise_variance**0.5 / solution.shape_norms,
            neighbors=tuple(itertools.compress(solution.neighbors, solution.list_real_neighbors(len(start.neighbors)))),
        )

    @property
    def scan_count(self) -> int:
        return self.header.scan_count or 1

    def select_estimate(self, index: int) -> LineEstimate:
        """Return the estimate of the target multiplet `index`."""
        return self.estimate.select_multiplet(self.model.line_slices[index], self.model.parameter_slices[index])

    def compute_trace(
        self, offsets_hz: Real, lines_hz: Sequence[float] | Real, phases_rad: Sequence[float] | Real
    ) -> tuple[Real, Real]:
        """Return the absorption spectra of the data and the model at `offsets_hz` from the carrier, in area per Hz.

        The phase is `phases_rad` at `lines_hz`, and is interpolated between them.
        """
        axis_hz, spectra = self._spectra
        order = np.argsort(lines_hz)
        phase = np.interp(offsets_hz, np.take(lines_hz, order), np.unwrap(np.take(phases_rad, order)))
        phase += 2 * np.pi * offsets_hz * self.fid.start_points / self.fid.spectral_width_hz
        data, model = ((np.interp(offsets_hz, axis_hz, row) * np.exp(-1j * phase)).real for row in spectra)
        return data - _estimate_baseline(offsets_hz, data - model), model

    @cached_property
    def _spectra(self) -> tuple[Real, Complex]:
        point_count, spectral_width_hz = len(self.fid.samples), self.fid.spectral_width_hz
        poles = self.model.compute_poles(self.parameters)
        target_count = self.model.target_line_count
        is_drawn = [
            *[True] * target_count,
            *np.isin(self.parameters[self.model.target_parameter_count :: 2], [line.hz for line in self.neighbors]),
        ]
        lines = self.fid.compute_decays(poles[is_drawn], point_count)
        if self.envelope is not None:
            lines *= np.pad(self.envelope, (0, point_count - len(self.envelope)), mode="edge")
        window = np.sin(np.minimum(np.linspace(4, 0, point_count), 1) * np.pi / 2) ** 2  # An abrupt end would ring.
        window[0] = 0.5 + self.fid.start_points  # The first point stands for the time from zero on.
        decays = np.stack([self.fid.samples, self.lorentzian_areas[is_drawn] @ lines])
        decays[1, : len(self.background)] += self.background
        bin_count = TRACE_ZERO_FILL * point_count
        axis_hz = (np.arange(bin_count) - bin_count // 2) * spectral_width_hz / bin_count
        return axis_hz, transform_fid(decays, bin_count, window) * (2 / spectral_width_hz)


@dataclass(frozen=True, eq=False)
class MultipletFit:
    """One spin's lines in one data set. Arrays are in the line order of `ExpectedMultiplet`, and errors are 1σ.

    Amplitudes are per scan, in units of the reference's mean line, and each line has the phase of the reference's.
    """

    source: str
    center_hz: float  # From the carrier.
    center_err_hz: float
    center_ppm: float
    shift_hz: float  # From the reference's centre.
    couplings_hz: tuple[float, ...]
    couplings_err_hz: tuple[float, ...]
    width_hz: float  # Full width at half height.
    amplitudes: Real
    quadratures: Real  # amplitudes + 1j·quadratures rotates as the samples do.
    covariance: Real = field(repr=False)  # Of the amplitudes, then the quadratures, without the reference's error.
    noise_err: float  # Of an isolated line's amplitude, from noise alone.
    phases_rad: Real = field(repr=False)  # Of each line when its amplitude is positive.
    phase_slope_rad_per_hz: float = field(repr=False)  # The reference's first-order phase.
    unit_area: float = field(repr=False)  # The area per scan that an amplitude of 1 stands for.
    simulated: bool
    problem: str | None  # Why the amplitudes are meaningless.
    state: FitState = field(repr=False)
    index: int = field(repr=False)  # Among the multiplets of `state`.

    @property
    def line_offsets_hz(self) -> Real:
        """Each line's offset from the centre."""
        return compute_line_offsets_hz(self.couplings_hz)

    @property
    def amplitudes_err(self) -> Real:
        return np.sqrt(np.abs(self.covariance.diagonal()[: len(self.amplitudes)]))

    @property
    def signal_to_noise(self) -> float:
        """The weakest line's amplitude over `noise_err`. In a reference, unresolved lines share theirs equally."""
        return float(np.abs(self.amplitudes).min()) / max(self.noise_err, 1e-12)

    @property
    def phase_deg(self) -> float:
        """The phase of a positive line at the centre."""
        phasors = np.exp(1j * (self.phases_rad - self.phase_slope_rad_per_hz * self.line_offsets_hz))
        return float(np.angle(phasors.sum(), deg=True))

    @property
    def phase_err_deg(self) -> float:
        """The error of `phase_deg`, for a reference."""
        count = len(self.amplitudes)
        return float(np.degrees(np.arctan2(abs(self.covariance[count:, count:].sum()) ** 0.5, self.amplitudes.sum())))

    def list_rows(self) -> list[dict[str, Any]]:
        """Return a table row for each line."""
        ppm = self.center_ppm + self.line_offsets_hz / self.state.header.mhz
        values = np.column_stack([ppm, self.line_offsets_hz, self.amplitudes, self.amplitudes_err, self.quadratures])
        names = "ppm", "offset_hz", "amplitude", "amplitude_err", "quadrature"
        return [dict(zip(names, row, strict=True)) for row in values.tolist()]

    def to_frame(self) -> DataFrame:
        """Return the lines as a pandas frame."""
        return make_frame(self.list_rows())

    def _repr_html_(self) -> str:
        return format_html_table(self.list_rows(), ": ".join(filter(None, [self.source, self.problem])))

    def compute_trace(self, offsets_hz: ArrayLike) -> tuple[Real, Real]:
        """Return the phased data and model at `offsets_hz` from the centre, in amplitude per Hz."""
        data, model = self.state.compute_trace(
            self.center_hz + np.asarray(offsets_hz, float), self.center_hz + self.line_offsets_hz, self.phases_rad
        )
        area = self.unit_area * self.state.scan_count
        return data / area, model / area


def _estimate_baseline(offsets_hz: Real, residual: Real) -> Real:
    """Return the straight line through the medians of the two halves of `residual`, which peaks hardly move."""
    if len(offsets_hz) < 8:
        return np.zeros_like(residual)
    (x0, x1), (y0, y1) = ([np.median(half) for half in np.array_split(values, 2)] for values in (offsets_hz, residual))
    return y0 + (y1 - y0) * (offsets_hz - x0) / (x1 - x0)
