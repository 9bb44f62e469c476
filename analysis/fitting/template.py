"""What the references of one or more spins predict for another data set."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from analysis.errors import DataError
from analysis.fitting.assignment import MAX_PEAK_COUNT, LineTemplate, PeakTable, count_matched_points, pick_peaks
from analysis.fitting.fid import Complex, Fid, Real, compute_offset_hz
from analysis.fitting.model import Line, MultipletModel, get_model
from analysis.fitting.multiplet import FitState, MultipletFit
from analysis.fitting.peaks import CLEAR_PEAK_SIGMAS
from analysis.fitting.reference import validate_reference
from analysis.fitting.shoulders import is_separate_line
from analysis.signal import Signal


@dataclass(frozen=True, eq=False)
class ReferenceTemplate:
    """The `references`, with their centres at `centers_hz` from a data set's carrier."""

    references: tuple[MultipletFit, ...]
    centers_hz: tuple[float, ...]
    bin_hz: float

    @cached_property
    def model(self) -> MultipletModel:
        return get_model(tuple((1,) * len(reference.couplings_hz) for reference in self.references))

    @cached_property
    def parameters(self) -> Real:
        pairs = zip(self.references, self.centers_hz, strict=True)
        return np.array([value for fit, center_hz in pairs for value in (center_hz, fit.width_hz, *fit.couplings_hz)])

    @cached_property
    def problems(self) -> list[str | None]:
        return [validate_reference(reference) for reference in self.references]

    @cached_property
    def width_hz(self) -> float:
        return _get_search_width_hz(self.references)

    @cached_property
    def shape_extent_hz(self) -> float:
        return max(reference.state.shape_extent_hz for reference in self.references)

    @cached_property
    def lines(self) -> LineTemplate:
        lines_hz = self.model.compute_lines_hz(self.parameters)
        widths_hz = np.maximum(self.model.compute_widths_hz(self.parameters), self.bin_hz)
        tables = []
        for state, displacement_hz in self._displacements_hz.items():
            peaks = pick_peaks(state.fid, self.width_hz, state.scan_count)
            tables.append(peaks._replace(offsets_hz=peaks.offsets_hz + displacement_hz))
        others = PeakTable(*np.hstack(tables))
        is_other = (others.sigmas > CLEAR_PEAK_SIGMAS) & is_separate_line(
            others.offsets_hz, lines_hz, widths_hz, self.shape_extent_hz
        )
        is_other |= (np.abs(others.offsets_hz[:, None] - [line.hz for line in self.neighbors]) < self.width_hz).any(
            axis=1
        )
        others = others.select_peaks(is_other).select_peaks(slice(MAX_PEAK_COUNT))
        return LineTemplate(
            lines_hz=tuple(np.sort(lines_hz[part]) for part in self.model.line_slices),
            line_area=min(reference.unit_area for reference in self.references),
            width_hz=self.width_hz,
            bin_hz=self.bin_hz,
            others=others.select_peaks(others.offsets_hz.argsort()),
            has_side_peaks=self.shape_extent_hz > 0,
        )

    @cached_property
    def neighbors(self) -> list[Line]:
        """The other lines that the references' fits needed."""
        return [
            Line(line.hz + shift_hz, line.width_hz)
            for state, shift_hz in self._displacements_hz.items()
            for line in state.neighbors
            if np.abs(line.hz + shift_hz - self.model.compute_lines_hz(self.parameters)).min() > self.width_hz
        ]

    @cached_property
    def shape_factors(self) -> Complex | None:
        """Each line's integral over its Lorentzian area, or None if all references are Lorentzian."""
        if all(reference.state.is_lorentzian for reference in self.references):
            return None
        factors = []
        for reference in self.references:
            state, phasors = reference.state, np.exp(1j * reference.phases_rad)
            lines = state.model.line_slices[reference.index]
            lorentzian = np.vdot(phasors, state.lorentzian_areas[lines])
            factors += [np.vdot(phasors, state.estimate.areas[lines]) / lorentzian if lorentzian else 1] * len(phasors)
        return np.array(factors)

    def get_phase_origin_hz(self, index: int, signal: Signal) -> float:
        """Return the offset in `signal` at which the multiplet `index` would have the reference's phases."""
        # A first-order phase depends on the offset from the carrier, which a cropped table doesn't give.
        return self.references[index].center_hz if signal.domain == "time" else self.centers_hz[index]

    @property
    def _displacements_hz(self) -> dict[FitState, float]:
        """For each reference data set, what to add to its offsets to get the data set's."""
        return {fit.state: hz - fit.center_hz for fit, hz in zip(self.references, self.centers_hz, strict=True)}


def get_template(references: tuple[MultipletFit, ...], signal: Signal, fid: Fid) -> ReferenceTemplate:
    """Return `references` on the axis of `signal`, whose FID is `fid`. Raise DataError if it is another nucleus."""
    centers_hz = []
    for reference in references:
        _validate_nucleus(signal, reference.state)
        # On one carrier, offsets compare even if only one of the two spectra has had its ppm scale corrected.
        has_same_carrier = abs(_compute_carrier_hz(signal) - _compute_carrier_hz(reference.state.header)) < 1
        centers_hz.append(reference.center_hz if has_same_carrier else compute_offset_hz(signal, reference.center_ppm))
    bin_hz = fid.spectral_width_hz / count_matched_points(fid, _get_search_width_hz(references))
    return _make_template(references, tuple(centers_hz), bin_hz)


_make_template = lru_cache(maxsize=16)(ReferenceTemplate)


def _get_search_width_hz(references: tuple[MultipletFit, ...]) -> float:
    """Return the median width. Lines that outlast the FID are as wide as its resolution."""
    widths_hz = sorted(
        max(fit.width_hz, 0.25 * fit.state.fid.spectral_width_hz / len(fit.state.fid.samples)) for fit in references
    )
    return widths_hz[(len(widths_hz) - 1) // 2]


def _compute_carrier_hz(signal: Signal) -> float:
    return signal.mhz * (1e6 + signal.carrier_ppm)


def _validate_nucleus(signal: Signal, state: FitState) -> None:
    reference = state.header
    advice = f"in the reference {reference.source}, so this is another nucleus; expected data of the same nucleus"
    if signal.isotope and reference.isotope and signal.isotope != reference.isotope:
        raise DataError(f"{signal.source}: the isotope {signal.isotope} does not match {reference.isotope} {advice}")
    if not math.isclose(signal.mhz, reference.mhz, rel_tol=0.01):
        raise DataError(f"{signal.source}: {signal.mhz:.1f} MHz does not match {reference.mhz:.1f} MHz {advice}")
    # A table names no isotope. Cropping changes its span and zero filling its spacing, but only another nucleus both.
    span_ratio = signal.spectral_width_hz / reference.spectral_width_hz
    spacing_ratio = span_ratio * state.point_count / signal.samples.shape[1]
    is_table = signal.domain == "frequency" and not signal.isotope
    if is_table and min(abs(math.log2(span_ratio)), abs(math.log2(spacing_ratio))) > 1.5:
        ours, theirs = (one.spectral_width_hz / one.mhz for one in (signal, reference))
        raise DataError(f"{signal.source}: an axis of {ours:.0f} ppm does not match {theirs:.0f} ppm {advice}")
