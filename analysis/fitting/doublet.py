"""A fitted doublet: the multiplet of one coupling, with its lines named left and right."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from analysis.fitting.estimate import LineEstimate
from analysis.fitting.fid import Mask, Real
from analysis.fitting.formatting import format_with_error
from analysis.fitting.multiplet import TRACE_ZERO_FILL, FitState, MultipletFit
from analysis.fitting.reference import make_reference
from analysis.fitting.result import FitResult
from analysis.signal import Signal

if TYPE_CHECKING:
    from analysis.figures.fit import SpectrumPanel

RIGHT, LEFT = range(2)  # The lines' indices in the multiplet, for a positive J.
SAME_PHASE_SIGMAS = 3.5


@dataclass(frozen=True, repr=False)
class Doublet(FitResult):
    """Two lines J apart; left is the one at higher ppm. Amplitudes are signed areas per scan, and errors are 1σ."""

    source: str
    center_hz: float  # From the carrier.
    center_err_hz: float
    center_ppm: float
    shift_hz: float | None  # From the reference's centre.
    j_hz: float
    j_err_hz: float
    width_hz: float  # Full width at half height.
    left: float
    left_err: float
    right: float
    right_err: float
    left_quadrature: float  # left + 1j·left_quadrature rotates as the samples do.
    left_quadrature_err: float
    right_quadrature: float
    right_quadrature_err: float
    phase_deg: float  # Of a positive line, at the centre.
    referenced: bool  # If False, the overall sign is arbitrary.
    simulated: bool
    notes: tuple[str, ...]
    problem: str | None  # Why these numbers would mislead.
    state_source: FitState | Callable[[], FitState] = field(compare=False)  # A batch defers the state.
    phases_rad: tuple[float, float] = field(compare=False)  # Of a positive right and left line.
    unit_area: float = field(compare=False)  # The area per scan that an amplitude of 1 stands for.
    is_assigned: bool = field(default=True, compare=False)  # If False, `problem` also bars it as a reference.
    row: int | None = None  # In a series, from 1.

    @cached_property
    def state(self) -> FitState:
        return self.state_source if isinstance(self.state_source, FitState) else self.state_source()

    @cached_property
    def as_reference(self) -> MultipletFit:
        """This doublet as a thermal reference, for `validate_reference` and `fit_with_reference`."""
        reference = make_reference(self.state, 0)
        return (
            reference if self.is_assigned else replace(reference, problem=f"the reference is doubtful: {self.problem}")
        )

    @property
    def summary(self) -> str:
        return (
            f"J = {format_with_error(self.j_hz, self.j_err_hz)} Hz, "
            f"left {format_with_error(self.left, self.left_err)}, right {format_with_error(self.right, self.right_err)}"
        )

    def trace(self, half_span_hz: float, around_hz: float | None = None) -> tuple[Real, Real, Real]:
        """Return offsets from the carrier, the phased real spectrum and the fitted curve.

        They cover `half_span_hz` on each side of `around_hz`, by default the centre. Heights are in the amplitudes'
        unit per Hz, so that a line's area is its amplitude.
        """
        fid = self.state.fid
        step_hz = fid.spectral_width_hz / (TRACE_ZERO_FILL * len(fid.samples))
        half_count = min(max(half_span_hz / step_hz, 4), fid.spectral_width_hz / step_hz / 2)
        middle = (self.center_hz if around_hz is None else around_hz) / step_hz
        offsets_hz = np.arange(np.ceil(middle - half_count), middle + half_count) * step_hz
        lines_hz = [self.center_hz - self.j_hz / 2, self.center_hz + self.j_hz / 2]
        data, model = self.state.compute_trace(offsets_hz, lines_hz, self.phases_rad)
        area = self.unit_area * self.state.scan_count
        return offsets_hz, data / area, model / area

    def to_json(self) -> dict[str, Any]:
        return (
            {"path": self.source}
            | {name: getattr(self, name) for name in DOUBLET_COLUMNS[1:]}
            | {"notes": [*self.notes]}
        )

    def make_panel(self) -> SpectrumPanel:
        """Return the arrays that `plot` draws. Distant lines get a region each, or their shapes would be too narrow."""
        from analysis.figures.fit import SpectrumPanel

        margin_hz, half_hz = max(8 * self.width_hz, self.j_hz / 50), self.j_hz / 2
        if half_hz > 1.5 * margin_hz:
            traces = [self.trace(margin_hz, self.center_hz + sign * half_hz) for sign in (1, -1)]
        else:
            traces = [self.trace(half_hz + margin_hz)]
        header = self.state.header
        regions = [(header.carrier_ppm + offsets_hz / header.mhz, data, model) for offsets_hz, data, model in traces]
        return SpectrumPanel(regions, "amplitude per Hz" + ("" if self.referenced else " (sign arbitrary)"))

    def __repr__(self) -> str:
        sign = "" if self.referenced else " (overall sign arbitrary)"
        problem = f"; {self.problem}" if self.problem else ""
        return f"{self.label}: {self.center_ppm:.4f} ppm, {self.summary}{sign}{problem}"


DOUBLET_COLUMNS = [
    "path",
    "row",
    *(one.name for one in fields(Doublet) if one.compare and one.name not in ("source", "row")),
]


def constrain_to_common_phase(estimate: LineEstimate) -> tuple[LineEstimate, Mask]:
    """Give both lines one phase, up to sign, unless the data contradict it. That halves the variance of J.

    Also returns whether they were given one.
    """
    right, left = estimate.areas[..., RIGHT], estimate.areas[..., LEFT]
    gradient = np.stack([left.imag, -right.imag, -left.real, right.real], axis=-1)[..., None, :]
    constrained, chi2 = estimate.apply_constraint(gradient, (left * right.conj()).imag[..., None])
    is_common = np.asarray(chi2 < SAME_PHASE_SIGMAS**2)
    values = np.where(is_common[..., None], constrained.values, estimate.values)
    return LineEstimate(
        values, np.where(is_common[..., None, None], constrained.covariance, estimate.covariance), 2
    ), is_common


def make_doublet(
    signal: Signal,
    values: list[float],
    errors: list[float],
    phases_rad: list[float],
    state_source: FitState | Callable[[], FitState],
    reference: MultipletFit | None = None,
    expected_hz: float = 0.0,
    problem: str | None = None,
) -> Doublet:
    """Return the doublet of `signal`. `values` and `errors` are in the order of a phased `LineEstimate`.

    `expected_hz` is where `reference`, if there is one, puts the centre.
    """
    right, left, right_quadrature, left_quadrature, center_hz, width_hz, j_hz = values
    right_err, left_err, right_quadrature_err, left_quadrature_err, center_err_hz, _, j_err_hz = errors
    difference_rad = math.remainder(phases_rad[LEFT] - phases_rad[RIGHT], math.tau)
    return Doublet(
        source=signal.source,
        center_hz=center_hz,
        center_err_hz=center_err_hz,
        center_ppm=signal.compute_ppm(center_hz),
        shift_hz=center_hz - expected_hz if reference else None,
        j_hz=j_hz,
        j_err_hz=j_err_hz,
        width_hz=width_hz,
        left=left,
        left_err=left_err,
        right=right,
        right_err=right_err,
        left_quadrature=left_quadrature,
        left_quadrature_err=left_quadrature_err,
        right_quadrature=right_quadrature,
        right_quadrature_err=right_quadrature_err,
        phase_deg=math.remainder(math.degrees(phases_rad[RIGHT] + difference_rad / 2), 360),
        referenced=reference is not None,
        simulated=signal.simulated or (reference is not None and reference.simulated),
        notes=signal.notes,
        problem=problem,
        state_source=state_source,
        phases_rad=(phases_rad[RIGHT], phases_rad[LEFT]),
        unit_area=reference.unit_area if reference else 1.0,
    )
