"""From a `Signal` to a `Spectrum`, with the vendor's stored processing wherever no option replaces it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.errors import DataError
from analysis.linear_prediction import prepend_predicted_points
from analysis.processing.baseline import estimate_baseline
from analysis.processing.dc_offset import detect_dc_offset
from analysis.processing.fourier import ComplexArray, apply_phase, apply_window, inverse_transform, transform_fid
from analysis.processing.phasing import AutomaticPhases, estimate_phases
from analysis.processing.spectrum import DEFAULT_THRESHOLD, PhaseSource, Spectrum
from analysis.readers import read_signal
from analysis.readers.options import MissingFrequencyOfShifts
from analysis.signal import Processing, Signal

MAX_POINT_COUNT = 2**23
_MAX_MAGNITUDE = 1e150  # Its square is still finite.
# A reference line is sought within the larger of these distances from where the user saw it.
_REFERENCE_REACH_PPM, _REFERENCE_REACH_FRACTION = 0.05, 0.003


def read_spectrum(
    path: str | Path, *, mhz: float | None = None, reverse: bool | None = None, **options: Any
) -> Spectrum:
    """Read the data set at `path`, as `read_signal` does, and process it with the `options` of `to_spectrum`."""
    try:
        return to_spectrum(read_signal(path, mhz=mhz, reverse=reverse), **options)
    except MissingFrequencyOfShifts:
        if options.get("broadening_hz"):
            raise
    return process_without_frequency(read_signal(path, mhz=1.0, reverse=reverse), **options)


def process_without_frequency(signal: Signal, **options: Any) -> Spectrum:
    """Process a `signal` in ppm that was read at a nominal 1 MHz, and report nothing in Hz."""
    spectrum = to_spectrum(signal, **options)
    note = "the frequency is unknown, so widths are missing and areas are in intensity × ppm; give --mhz"
    return replace(
        spectrum,
        mhz=None,
        peaks=spectrum.peaks and tuple(peak._replace(width_hz=None) for peak in spectrum.peaks),
        processing_notes=spectrum.processing_notes + (note,) * bool(spectrum.peaks or spectrum.integrals),
    )


def to_spectrum(
    signal: Signal,
    *,
    row: int | None = None,
    broadening_hz: float | None = None,
    zero_fill: int | None = None,
    phase0_deg: float | None = None,
    phase1_deg: float | None = None,
    range_ppm: tuple[float, float] | None = None,
    baseline: bool = False,
    shift_reference_ppm: tuple[float, float] | None = None,
    peaks: bool = False,
    threshold: float = DEFAULT_THRESHOLD,
    integrate_ppm: Sequence[tuple[float, float]] = (),
    like: Spectrum | None = None,
) -> Spectrum:
    """Process one `row` of `signal`, counted from 0, or else the strongest. Each option replaces the stored value.

    `broadening_hz` is an exponential window, `zero_fill` multiplies the number of points, and `phase0_deg` and
    `phase1_deg` are Bruker's PHC0 and PHC1. `baseline` subtracts the baseline. `shift_reference_ppm` is a line's
    observed and true shift; all other shifts are given on the corrected axis. `range_ppm` is the part to keep. `peaks`
    lists the peaks above `threshold` times the tallest, and `integrate_ppm` holds the ranges to integrate. `like` is
    another row's spectrum, whose phases and shift correction this row then shares.
    """
    spectrum = _transform_and_phase(signal, row, broadening_hz, zero_fill, phase0_deg, phase1_deg, like)
    if baseline:
        spectrum = replace(
            spectrum, values=spectrum.values - estimate_baseline(spectrum.values), baseline_corrected=True
        )
    if shift_reference_ppm is not None:
        shift_ppm = like.shift_ppm if like else _measure_shift_ppm(spectrum, *shift_reference_ppm)
        spectrum = _add_note(
            replace(spectrum, ppm=spectrum.ppm + shift_ppm, shift_ppm=shift_ppm),
            f"the line at {shift_reference_ppm[1] - shift_ppm:.4f} ppm is set to {shift_reference_ppm[1]:g} ppm",
        )
    elif signal.domain == "time" and not signal.carrier_ppm:
        spectrum = _add_note(spectrum, "it states no shift reference, so the carrier is 0 ppm")
    selection = _select_range(signal.source, spectrum.ppm, range_ppm)

    # The noise and the baseline come from the full spectrum, so these precede the selection.
    integrals = tuple(spectrum.integrate(*limits_ppm) for limits_ppm in integrate_ppm) or None
    listed = tuple(spectrum.find_peaks(threshold, range_ppm)) if peaks else None
    if listed and (weak_count := len(spectrum.find_peaks(0, range_ppm)) - len(listed)):
        spectrum = _add_note(spectrum, f"{weak_count} peak(s) below --threshold {threshold:g} are not listed")
    return replace(
        spectrum, ppm=spectrum.ppm[selection], values=spectrum.values[selection], peaks=listed, integrals=integrals
    )


def _transform_and_phase(
    signal: Signal,
    row: int | None,
    broadening_hz: float | None,
    zero_fill: int | None,
    phase0_deg: float | None,
    phase1_deg: float | None,
    like: Spectrum | None,
) -> Spectrum:
    row_count, acquired_count = signal.samples.shape
    if row is None:
        row = int(np.argmax([np.vdot(samples, samples).real for samples in signal.samples]))
    elif not 0 <= row < row_count:
        raise DataError(f"{signal.source}: there is no row {row + 1}; expected a row from 1 to {row_count}")
    processing, is_fid = _resolve_processing(signal, broadening_hz, zero_fill), signal.domain == "time"
    offset = detect_dc_offset(signal.samples[row]) if is_fid and not processing.remove_offset else 0
    with np.errstate(over="ignore", invalid="ignore"):  # A window that overflows is reported below.
        values = _transform_row(signal, signal.samples[row] - offset, processing)
    if not (np.abs(values).max() < _MAX_MAGNITUDE and math.isfinite((phase0_deg or 0) + (phase1_deg or 0))):
        raise DataError(
            f"{signal.source}: a broadening of {processing.broadening_hz:g} Hz with phases of {phase0_deg or 0:g}° "
            f"and {phase1_deg or 0:g}° gives no finite spectrum"
        )
    notes = [*signal.notes, *["a DC offset of the receiver is removed"] * bool(offset)]
    if like:
        processing, phase_source, has_failed = like.processing, like.phase_from, like.phasing_failed
    else:
        processing, phase_source, automatic = _resolve_phases(processing, values, phase0_deg, phase1_deg)
        has_failed = bool(automatic and automatic.failed)
        if automatic and automatic.has_both_signs and not has_failed:
            notes.append("it has lines of both signs; if the experiment gives none, set --phase1")
    point_count, step_hz = len(values), signal.spectral_width_hz / len(values)
    return Spectrum(
        source=signal.source,
        ppm=signal.carrier_ppm + (np.arange(point_count) - point_count // 2) * step_hz / signal.mhz,
        values=apply_phase(values, -processing.phase0_deg - processing.phase1_deg / 2, processing.phase1_deg),
        mhz=signal.mhz,
        isotope=signal.isotope,
        scan_count=signal.scan_count,
        row=row,
        row_count=row_count,
        processing=processing,
        phase_from="automatic" if signal.auto_phased else phase_source,
        simulated=signal.simulated,
        area_per_point=2 / point_count if is_fid else step_hz,
        resolution_points=point_count / min(processing.fid_point_count or acquired_count, acquired_count)
        if is_fid
        else 0,
        phasing_failed=has_failed,
        processing_notes=tuple(notes),
    )


def _add_note(spectrum: Spectrum, note: str) -> Spectrum:
    return replace(spectrum, processing_notes=(*spectrum.processing_notes, note))


def _measure_shift_ppm(spectrum: Spectrum, observed_ppm: float, true_ppm: float) -> float:
    """Return what moves the line at about `observed_ppm` to `true_ppm`: the nearest of the tall lines there."""
    reach_ppm = max(_REFERENCE_REACH_PPM, _REFERENCE_REACH_FRACTION * float(np.ptp(spectrum.ppm)))
    candidates = spectrum.find_peaks(0.3, (observed_ppm - reach_ppm, observed_ppm + reach_ppm))
    if not (candidates and math.isfinite(true_ppm)):
        raise DataError(
            f"{spectrum.source}: cannot set the line at {observed_ppm:g} ppm to {true_ppm:g} ppm; expected a peak "
            f"within {reach_ppm:.2g} ppm of the first value, as --peaks lists them"
        )
    return true_ppm - min(candidates, key=lambda peak: abs(peak.ppm - observed_ppm)).ppm


def _resolve_processing(signal: Signal, broadening_hz: float | None, zero_fill: int | None) -> Processing:
    """Return the stored or default processing, with the given options and with `point_count` set."""
    is_fid, acquired_count = signal.domain == "time", signal.samples.shape[1]
    processing = signal.processing or Processing(phased=not is_fid)
    if broadening_hz is not None:
        processing = replace(processing, broadening_hz=broadening_hz, window="exponential")
    default_count = min(2 << (acquired_count - 1).bit_length(), MAX_POINT_COUNT) if is_fid else acquired_count
    point_count = (processing.point_count or default_count) if zero_fill is None else zero_fill * acquired_count
    if not 2 <= point_count <= MAX_POINT_COUNT:
        raise DataError(
            f"{signal.source}: the spectrum would have {point_count:,} points; expected 2 to {MAX_POINT_COUNT:,}, "
            "so change --zero-fill"
        )
    return replace(processing, point_count=point_count)


def _resolve_phases(
    processing: Processing, unphased: ComplexArray, phase0_deg: float | None, phase1_deg: float | None
) -> tuple[Processing, PhaseSource, AutomaticPhases | None]:
    """Return `processing` with the user's phases, else the stored ones, else automatic ones, and their origin."""
    if phase0_deg is None and phase1_deg is None:
        if processing.phased:
            return processing, "file", None
        phases = estimate_phases(unphased)
        return replace(processing, phase0_deg=phases.phase0_deg, phase1_deg=phases.phase1_deg), "automatic", phases
    stored = processing if processing.phased else Processing()
    phase0_deg = stored.phase0_deg if phase0_deg is None else phase0_deg
    phase1_deg = stored.phase1_deg if phase1_deg is None else phase1_deg
    return replace(processing, phase0_deg=phase0_deg, phase1_deg=phase1_deg), "user", None


def _transform_row(signal: Signal, samples: ComplexArray, processing: Processing) -> ComplexArray:
    """Return the spectrum of `samples` without the group delay, as Bruker shows it at PHC0 = PHC1 = 0."""
    if signal.domain == "time":
        fid = _prepare_fid(samples, processing, signal.group_delay_points)
    elif processing.point_count == len(samples) and not processing.broadening_hz:
        return samples
    else:
        fid = inverse_transform(samples)
    fid = apply_window(fid, processing, signal.spectral_width_hz, signal.group_delay_points)
    delay_deg = 360 * signal.group_delay_points
    return apply_phase(transform_fid(fid, processing.point_count), -delay_deg / 2, delay_deg)


def _prepare_fid(samples: ComplexArray, processing: Processing, group_delay_points: float) -> ComplexArray:
    fid = samples[: processing.fid_point_count].copy()
    if processing.remove_offset:
        fid -= fid[-(len(fid) // 4) :].mean()
    shift_points = max(min(processing.shift_points, len(fid) // 2), -(len(fid) // 2))
    if shift_points > 0 and processing.prediction_order and not group_delay_points:
        fid = prepend_predicted_points(fid[None], shift_points, processing.prediction_order)[0, : len(fid)]
    elif shift_points:
        fid = np.pad(fid, (max(shift_points, 0), 0))[max(-shift_points, 0) :]
    # An unscaled first point offsets the baseline. Some consoles have halved it already.
    if group_delay_points == 0 and len(fid) > 1 and not 0.45 < abs(fid[0]) / (abs(fid[1]) or 1) < 0.55:
        fid[0] /= 2
    return fid


def _select_range(source: str, ppm: NDArray, range_ppm: tuple[float, float] | None) -> slice:
    if range_ppm is None:
        return slice(None)
    indices = np.flatnonzero((ppm >= min(range_ppm)) & (ppm <= max(range_ppm)))
    if len(indices) < 2:
        raise DataError(
            f"{source}: there are no points from {min(range_ppm):g} to {max(range_ppm):g} ppm; "
            f"the spectrum runs from {ppm[0]:.2f} to {ppm[-1]:.2f}"
        )
    return slice(indices[0], indices[-1] + 1)
