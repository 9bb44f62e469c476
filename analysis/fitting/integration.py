"""The lines' integrals, which unlike fitted Lorentzians are independent of the line shape."""

import math
from collections.abc import Sequence

import numpy as np

from analysis.fitting.fid import Complex, Mask, Real, round_to_fast_length
from analysis.fitting.refine import FitStart
from analysis.fitting.shoulders import is_separate_line
from analysis.fitting.solution import Solution
from analysis.fitting.solver import solve_areas

# Half of a line's band is the largest of these.
BAND_WIDTHS = 10
BAND_FRACTION = 0.1  # Of the line's distance from the nearest resolved target line.
EXTENT_BANDS = 3  # Times the reach of its side peaks.

NARROW_BAND_FRACTION = 0.6
FLANK_RATIO = 1.5  # The baseline is read from the end of a band to this multiple of it.
MAX_OTHER_COUNT = 16
MAX_SUBTRACTED_COUNT = 4
BASELINE_POINTS = 4  # A FID's first points are often distorted, which gives the spectrum its baseline.


def integrate_lines(start: FitStart, solution: Solution, min_band_hz: float = 0.0) -> tuple[Complex, Complex] | None:
    """Return the target lines' complex integrals and their covariance, E[δ·δᴴ].

    Each line, the other peaks of `start` included, gets the bins nearest to it. The residual's sum over each band
    corrects the fitted area, and the fitted Lorentzians tell how much of each line lies in the other bands. The bands
    reach at least `min_band_hz` to each side. Returns None if the spectrum is too narrow to hold them.
    """
    fid, target_count = solution.window.fid, solution.model.target_line_count
    width_hz = max(solution.widths_hz.max(), solution.window.bin_hz / 2)
    gaps_hz = np.diff(np.sort(solution.lines_hz))
    band_hz = max(min_band_hz, EXTENT_BANDS * start.shape_extent_hz, BAND_WIDTHS * width_hz)
    band_hz = max(band_hz, BAND_FRACTION * min(gaps_hz[gaps_hz > width_hz], default=0))
    band_hz = min(band_hz, (fid.spectral_width_hz - np.ptp(solution.lines_hz)) / (2 * FLANK_RATIO))
    if band_hz < 2 * width_hz:
        return None
    is_real = [True] * target_count + solution.list_real_neighbors(len(start.neighbors))
    poles, areas = solution.model.compute_poles(solution.parameters)[is_real], solution.areas[is_real]
    poles = np.append(poles, _list_other_poles(solution, start.others_hz, poles.imag / (2 * np.pi)))
    lines_hz = poles.imag / (2 * np.pi)

    # Only enough of the FID is needed to give the narrowest band sharp edges.
    distances_hz = np.abs(lines_hz - solution.lines_hz[:, None])
    resolution_hz = min(band_hz, distances_hz[distances_hz > 0].min(initial=np.inf)) / 12
    point_count = round_to_fast_length(
        min(max(round(fid.spectral_width_hz / resolution_hz), 64), solution.window.point_count)
    )
    decays = fid.compute_decays(poles, point_count)
    fitted = areas[:, None] * decays[: len(areas)]
    integrals = areas[:target_count]
    if solution.envelope is not None:
        fitted *= solution.envelope[:point_count]
    is_distant = (distances_hz.min(axis=0) > FLANK_RATIO * band_hz) & (np.arange(len(poles)) >= len(areas))
    residual = _subtract_lines(
        fid.samples[:point_count] - fitted.sum(axis=0), decays[is_distant][:MAX_SUBTRACTED_COUNT]
    )

    # Zero filling and the taper keep the FID's truncated end out of the integrals.
    taper = np.sin(np.minimum(np.linspace(2, 0, point_count), 1) * np.pi / 2) ** 2
    estimators = []
    for reach_hz in (band_hz, NARROW_BAND_FRACTION * band_hz):
        if (kernels := _make_kernels(lines_hz, reach_hz, fid.spectral_width_hz, 2 * point_count)) is None:
            return None
        weights = np.fft.fft(kernels)[:, :point_count] * taper
        estimators.append(np.linalg.pinv(weights @ decays.T, rtol=1e-6)[:target_count] @ weights)
    wide, narrow = estimators
    if solution.envelope is not None:
        # The envelope's value at t = 0 would be the exact factor, but its broad parts are confounded with the baseline.
        if (kernel := _make_kernels(lines_hz[:1], band_hz, fid.spectral_width_hz, 2 * point_count)) is None:
            return None
        response = np.fft.fft(kernel[0])[:point_count] * taper * decays[0]
        integrals = integrals * (response @ solution.envelope[:point_count] / response.sum())
    hann = np.hanning(point_count)
    noise_power = np.median(np.abs(np.fft.fft(residual * hann)) ** 2) / (math.log(2) * hann @ hann)
    # An integral that depends on the band's width, beyond noise, includes other lines or a curved baseline.
    excess = np.abs((wide - narrow) @ residual) ** 2 - 2 * noise_power * np.vecdot(wide - narrow, wide - narrow).real
    return integrals + wide @ residual, wide @ wide.conj().T * noise_power + np.diag(np.maximum(excess, 0))


def _list_other_poles(solution: Solution, others_hz: Sequence[float], modeled_hz: Real) -> Complex:
    """Return poles for the peaks that are not at `modeled_hz`: the tallest, whose tails reach far, and the nearest."""
    peaks_hz, width_hz = np.array(others_hz, float), solution.widths_hz.mean()
    is_new = (np.abs(peaks_hz[:, None] - modeled_hz) > width_hz + solution.window.bin_hz).all(axis=1)
    peaks_hz = peaks_hz[is_new & is_separate_line(peaks_hz, solution.lines_hz, solution.widths_hz)]
    nearest = np.abs(peaks_hz[:, None] - solution.lines_hz).min(axis=1).argsort()
    selected = np.union1d(nearest[: MAX_OTHER_COUNT // 2], np.arange(len(peaks_hz))[: MAX_OTHER_COUNT // 2])
    return np.pi * (2j * peaks_hz[selected] - width_hz)


def _subtract_lines(samples: Complex, decays: Complex) -> Complex:
    """Subtract each of `decays` times a quadratic in time, so that a tall line's tail goes whatever its true width."""
    if not len(decays):
        return samples
    terms = (decays[:, None] * np.linspace(0, 1, len(samples)) ** np.arange(3)[:, None]).reshape(-1, len(samples))
    areas, _ = solve_areas(terms[:, BASELINE_POINTS:], samples[BASELINE_POINTS:], None)
    return samples - areas @ terms


def _make_kernels(lines_hz: Real, band_hz: float, spectral_width_hz: float, bin_count: int) -> Real | None:
    """Return lines × bins, in FFT order: 1 in each line's band, less the baseline interpolated between the flanks."""
    offsets_hz = np.fft.fftfreq(bin_count, 1 / spectral_width_hz)
    distances_hz = np.abs(_wrap_hz(offsets_hz - lines_hz[:, None], spectral_width_hz))
    nearest_hz = distances_hz.min(axis=0)
    bands = (distances_hz <= nearest_hz + 1e-9) & (nearest_hz <= band_hz)
    is_flank = (nearest_hz > band_hz) & (nearest_hz <= FLANK_RATIO * band_hz)
    if not is_flank.any():
        return None
    kernels = bands.astype(float)
    flank_bins = np.flatnonzero(is_flank)
    for kernel, line_hz in zip(kernels, lines_hz, strict=True):
        above_hz = (offsets_hz[flank_bins] - line_hz) % spectral_width_hz
        (upper, upper_hz), (lower, lower_hz) = (
            _select_flank(side_hz, band_hz) for side_hz in (above_hz, spectral_width_hz - above_hz)
        )
        total = kernel.sum() / (upper_hz + lower_hz)
        kernel[flank_bins[upper]] -= total * lower_hz / upper.sum()
        kernel[flank_bins[lower]] -= total * upper_hz / lower.sum()
    return kernels


def _select_flank(distances_hz: Real, band_hz: float) -> tuple[Mask, float]:
    """Return the mask of the nearest flank among the bins at `distances_hz`, and its mean distance."""
    mask = distances_hz <= distances_hz.min() + (FLANK_RATIO - 1) * band_hz
    return mask, float(distances_hz[mask].mean())


def _wrap_hz(offsets_hz: Real, spectral_width_hz: float) -> Real:
    return offsets_hz - spectral_width_hz * np.rint(offsets_hz / spectral_width_hz)
