"""A first-order multiplet that was fitted without a reference, with its multiplicity."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from analysis.fitting.fid import Real
from analysis.fitting.formatting import format_with_error
from analysis.fitting.multiplet import FitState
from analysis.fitting.result import FitResult

if TYPE_CHECKING:
    from analysis.figures.fit import SpectrumPanel

PANEL_POINT_COUNT = 1200


@dataclass(frozen=True, repr=False)
class Multiplet(FitResult):
    """A multiplet's position, couplings and whole area per scan. Errors are 1σ."""

    source: str
    multiplicity: str  # Such as "dd", with a letter for each of `couplings_hz`.
    center_ppm: float
    center_hz: float  # From the carrier.
    center_err_hz: float
    couplings_hz: tuple[float, ...]  # Falling.
    couplings_err_hz: tuple[float, ...]
    roofs: tuple[float, ...]  # For each coupling: its lines at higher ppm less those at lower ppm, over their sum.
    width_hz: float  # Full width at half height.
    area: float
    area_err: float
    simulated: bool
    notes: tuple[str, ...]
    problem: str | None  # Why these numbers would mislead.
    state: FitState = field(compare=False)
    row: int | None = None  # In a series, from 1.

    @property
    def summary(self) -> str:
        couplings = ", ".join(map(format_with_error, self.couplings_hz, self.couplings_err_hz, strict=True))
        area = f"area {format_with_error(self.area, self.area_err)}"
        return f"{self.center_ppm:.4f} ppm ({self.multiplicity}{f', J = {couplings} Hz' if couplings else ''}), {area}"

    def compute_trace(self, offsets_hz: Real) -> tuple[Real, Real]:
        """Return the phased data and model at `offsets_hz` from the centre, in area per scan and Hz."""
        state, count = self.state, self.state.model.target_line_count
        lines_hz = state.model.compute_lines_hz(state.parameters)[:count]
        areas = state.lorentzian_areas[:count]
        phases_rad = np.angle(areas / (areas.sum() or 1))
        # A phase that is linear across the multiplet doesn't distort its close lines.
        line = np.polyfit(lines_hz - self.center_hz, phases_rad, min(count - 1, 1))
        phases_rad = np.angle(areas.sum()) + np.polyval(line, lines_hz - self.center_hz)
        data, model = state.compute_trace(self.center_hz + offsets_hz, lines_hz, phases_rad)
        return data / state.scan_count, model / state.scan_count

    def to_json(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in MULTIPLET_COLUMNS[1:]}
        return {"path": self.source} | {
            name: list(one) if isinstance(one, tuple) else one for name, one in values.items()
        }

    def make_panel(self) -> SpectrumPanel:
        from analysis.figures.fit import SpectrumPanel

        state = self.state
        half_span_hz = np.ptp(state.model.compute_lines_hz(state.parameters)[: state.model.target_line_count]) / 2
        margin_hz = 8 * max(self.width_hz, state.fid.spectral_width_hz / len(state.fid.samples))
        offsets_hz = np.linspace(-1, 1, PANEL_POINT_COUNT) * (half_span_hz + margin_hz)
        ppm = self.center_ppm + offsets_hz / state.header.mhz
        return SpectrumPanel([(ppm, *self.compute_trace(offsets_hz))], "area per Hz")

    def __repr__(self) -> str:
        return f"{self.label}: {self.summary}" + (f"; {self.problem}" if self.problem else "")


MULTIPLET_COLUMNS = [
    "path",
    "row",
    *(one.name for one in fields(Multiplet) if one.compare and one.name not in ("source", "row")),
]
