"""One line's signed amplitude in each row of a series, and the constant that they give."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.errors import DataError
from analysis.fitting.curves import Curve, CurveKind, fit_curve
from analysis.fitting.doublet_search import PositionHint
from analysis.fitting.fid import Complex, Fid, Real, compute_offset_hz, convert_to_fid
from analysis.fitting.peaks import Peak, compute_magnitude_spectrum
from analysis.processing import transform_fid
from analysis.signal import Signal

BAND_WIDTHS = 4  # At least, on each side of the line, where no neighbour is nearer.
MAX_SAMPLE_COUNT = 2**24  # Of all rows together, which bounds the memory of their spectra.
MAX_DISTANCE_PPM = 0.2  # From `near_ppm`.


def fit_series(signal: Signal, kind: CurveKind, *, near_ppm: float | None = None, j_hz: float | None = None) -> Curve:
    """Fit T1, T2 or the nutation rate to the line near `near_ppm`, or else the strongest.

    With `j_hz`, a doublet's other line counts too. The times are the signal's `series_s`. All rows share one phase,
    which makes the recovered end of a T1 series positive, and the start of the others.
    """
    if len(signal.samples) == 1:
        raise DataError(f"{signal.source}: holds one row, and a series needs several")
    if signal.series_s is None:
        cause = signal.series_problem or "doesn't state its rows' delays or pulse lengths"
        raise DataError(f"{signal.source}: {cause}; give the times with --times")
    fids = [convert_to_fid(signal.get_row(index)) for index in range(len(signal.samples))]
    tolerance_hz = 1 + 0.01 * signal.mhz + (j_hz or 0) / 2
    hint = None if near_ppm is None else PositionHint(compute_offset_hz(signal, near_ppm), tolerance_hz, tolerance_hz)
    lines_hz, half_band_hz, width_hz = _choose_bands(max(fids, key=lambda fid: np.var(fid.samples)), hint, j_hz)
    amplitudes, error = _measure_amplitudes(fids, lines_hz, half_band_hz, width_hz)
    try:
        curve = fit_curve(
            kind, signal.series_s, amplitudes / (signal.scan_count or 1), error / (signal.scan_count or 1)
        )
    except DataError as cause:
        raise DataError(f"{signal.source}: {cause}") from None
    is_other_line = hint and abs(lines_hz[0] - hint.hz) > tolerance_hz + MAX_DISTANCE_PPM * signal.mhz + width_hz
    sign = math.copysign(1, -curve.weights[0] if kind == "t1" else curve.weights[0])
    return replace(
        curve,
        amplitudes=sign * curve.amplitudes,
        weights=tuple(sign * weight for weight in curve.weights),
        source=signal.source,
        center_ppm=signal.compute_ppm(sum(lines_hz) / len(lines_hz)),
        simulated=signal.simulated,
        notes=signal.notes,
        problem=f"no clear line lies near {near_ppm:g} ppm, and this is another" if is_other_line else curve.problem,
    )


def stack_signals(signals: Sequence[Signal], times_s: Sequence[float] | None) -> Signal:
    """Return the one-row `signals` as one series, per scan, with one of `times_s` for each in order."""
    first, count = signals[0], len(signals)
    if count == 1:
        raise DataError(f"{first.source}: holds one row, and a series needs several rows or data sets")
    source = str(
        next(
            (
                parent
                for parent in Path(first.source).parents
                if all(Path(one.source).is_relative_to(parent) for one in signals)
            ),
            ".",
        )
    )
    if times_s is None or len(times_s) != count:
        given = "no --times was given" if times_s is None else f"--times has {len(times_s)} entries"
        raise DataError(
            f"{source}: a series of the {count} one-row data sets from {first.source} to {signals[-1].source} needs a "
            f"time for each, in that order, but {given}"
        )
    for signal in signals:
        if signal.auto_phased:
            raise DataError(f"{signal.source}: it was phased automatically, so its sign is lost; use its FID")
        for name, value in _describe_axis(signal).items():
            if value != (expected := _describe_axis(first)[name]):
                raise DataError(
                    f"{signal.source}: its {name} is {value}, but that of {first.source} is {expected}; "
                    f"one series needs equal settings"
                )
    samples = np.concatenate([signal.samples for signal in signals])
    samples /= np.array([[signal.scan_count or 1] for signal in signals])
    return replace(
        first,
        source=source,
        samples=samples,
        scan_count=None,
        series_s=tuple(times_s),
        simulated=any(signal.simulated for signal in signals),
        notes=tuple(dict.fromkeys(note for signal in signals for note in signal.notes)),
    )


def _describe_axis(signal: Signal) -> dict[str, object]:
    return {
        "domain": signal.domain,
        "point count": signal.samples.shape[1],
        "spectral width": f"{signal.spectral_width_hz:.6g} Hz",
        "frequency": f"{signal.mhz:.2f} MHz",
        "carrier": f"{signal.carrier_ppm:.2f} ppm",
        "group delay": f"{signal.group_delay_points:.1f} points",
        "receiver gain": signal.gain,
    }


def _choose_bands(fid: Fid, hint: PositionHint | None, j_hz: float | None) -> tuple[list[float], float, float]:
    """Return the lines to integrate, half the band around each, and the width that best matches them."""

    def compute_score(peak: Peak) -> float:
        return math.log(peak.sigmas) - (hint.compute_cost(peak.hz) if hint else 0)

    lengths = [fid.fast_point_count, *(2**power for power in range(6, math.ceil(math.log2(len(fid.samples)))))]
    peaks_by_length = {point_count: compute_magnitude_spectrum(fid, point_count).clear_peaks for point_count in lengths}
    found = [
        (compute_score(peak), point_count, peak) for point_count, peaks in peaks_by_length.items() for peak in peaks
    ]
    if not found:
        return [hint.hz if hint else 0.0], fid.spectral_width_hz / 16, fid.spectral_width_hz / 64
    _, point_count, line = max(found)
    width_hz = fid.spectral_width_hz / point_count
    others = [peak for peak in peaks_by_length[point_count] if peak != line and peak.sigmas > line.sigmas / 10]
    coupled_lines_hz = [peak.hz for peak in others if j_hz and abs(abs(peak.hz - line.hz) / j_hz - 1) < 0.1][:1]
    max_half_band_hz = min((abs(peak.hz - line.hz) / 3 for peak in others), default=fid.spectral_width_hz / 4)
    widths = max(BAND_WIDTHS, line.sigmas / 20)  # A strong line tolerates the noise of a wide band.
    return [line.hz, *coupled_lines_hz], min(widths * width_hz, max_half_band_hz), width_hz


def _measure_amplitudes(
    fids: list[Fid], lines_hz: list[float], half_band_hz: float, width_hz: float
) -> tuple[Real, float]:
    """Return each row's area in the bands, and its standard error.

    Rows of one shape are best compared by projecting on that shape. Where drift or radiation damping changes it, only
    the integral holds, though with more noise.
    """
    spectral_width_hz = fids[0].spectral_width_hz
    point_count = min(
        round(spectral_width_hz * max(8 / half_band_hz, 2 / width_hz)),
        MAX_SAMPLE_COUNT // len(fids),
        *(fid.fast_point_count for fid in fids),
    )
    spectra = transform_fid(np.array([fid.samples[:point_count] for fid in fids])) * (2 / point_count)
    noise = float(np.median(np.abs(np.diff(spectra, 2)))) / math.sqrt(12 * math.log(2))
    half = max(round(half_band_hz * point_count / spectral_width_hz), 2)
    offsets = np.arange(-half - half // 2, half + half // 2 + 1)
    is_inside = np.abs(offsets) <= half
    kernel = np.where(is_inside, 1, -is_inside.sum() / (~is_inside).sum())  # The flanks take out the baseline.
    offsets += point_count // 2
    bands = [
        spectra.take(round(hz * point_count / spectral_width_hz) + offsets, axis=1, mode="wrap") for hz in lines_hz
    ]
    integrals = np.transpose([band @ kernel for band in bands])
    _, size, _ = _extract_common_factor(integrals)
    weights, strength, residual_power = _extract_common_factor(
        np.hstack([band - band.mean(axis=1, keepdims=True) for band in bands])
    )
    degrees_of_freedom = (len(fids) - 1) * (2 * len(bands) * (len(offsets) - 1) - 1)
    if strength and residual_power < noise**2 * (1.2 * degrees_of_freedom + 4 * math.sqrt(2 * degrees_of_freedom)):
        return weights * size, noise * size / strength
    return _extract_common_factor(integrals)[0] * size, noise * float(np.linalg.norm(kernel))


def _extract_common_factor(rows: Complex) -> tuple[Real, float, float]:
    """Write rows as real multiples of one: return unit weights, the size of that part and the power left over."""
    weights, sizes, _ = np.linalg.svd(np.ascontiguousarray(rows).view(float), full_matrices=False)
    return weights[:, 0], float(sizes[0]), float(sizes[1:] @ sizes[1:])
