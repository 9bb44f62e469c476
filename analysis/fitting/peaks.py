"""Peaks of a magnitude spectrum, found before anything is known of their phase or width."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from analysis.fitting.fid import Fid, Real
from analysis.processing import find_peak_indices, transform_fid

MIN_PEAK_SIGMAS = 3.7  # A peak this high may complete a multiplet.
CLEAR_PEAK_SIGMAS = 5.5  # Noise hardly ever reaches this, anywhere in a spectrum.
PAIR_SIGMAS = 7.3  # Nor this, with two peaks at a given spacing together.

_ADJACENT_BINS = np.array([-3, -1, 0, 1, 3, -8, -6, -4, 4, 6, 8])


class Peak(NamedTuple):
    hz: float  # From the carrier.
    sigmas: float


@dataclass(frozen=True, eq=False)
class MagnitudeSpectrum:
    """The magnitude spectrum of a FID's first points. It is a matched filter for lines about `bin_hz` wide."""

    bin_hz: float
    noise: float  # The standard deviation of a bin's real or imaginary part.
    sigmas: Real  # Each bin's magnitude over `noise`, in rising frequency.
    peaks: list[Peak]  # Tallest first.

    @property
    def clear_peaks(self) -> list[Peak]:
        return [peak for peak in self.peaks if peak.sigmas > CLEAR_PEAK_SIGMAS]

    def interpolate_sigmas(self, offsets_hz: Real) -> Real:
        """Return the magnitude at `offsets_hz` from the carrier, in standard deviations of the noise."""
        positions = offsets_hz / self.bin_hz + len(self.sigmas) // 2
        below = np.floor(positions).astype(int)
        lower, upper = self.sigmas.take(below, mode="wrap"), self.sigmas.take(below + 1, mode="wrap")
        return lower + (positions - below) * (upper - lower)

    def compute_area_per_sigma(self, width_hz: float) -> float:
        """Return the area of a line of `width_hz` whose peak is one standard deviation high."""
        return self.noise / _compute_line_response(len(self.sigmas), width_hz / self.bin_hz)


def compute_magnitude_spectrum(fid: Fid, point_count: int) -> MagnitudeSpectrum:
    """Transform the first `point_count` samples of `fid`, and pick the peaks."""
    return compute_magnitude_spectra([fid], point_count)[0]


def compute_magnitude_spectra(fids: Sequence[Fid], point_count: int) -> list[MagnitudeSpectrum]:
    """Return `compute_magnitude_spectrum` of each of `fids`, which share a spectral width."""
    spectra = transform_fid(np.array([fid.samples[:point_count] for fid in fids]), window=_make_taper(point_count))
    heights, bin_hz = np.abs(spectra), fids[0].spectral_width_hz / point_count
    noises = _estimate_rayleigh_scales(heights[:, :: max(point_count // 1024, 1)])
    if point_count <= 256:  # Wide lines may fill so few bins, but they cancel in second differences.
        noises = np.minimum(noises, 3 * _estimate_rayleigh_scales(np.abs(np.diff(spectra, 2))))
    noises = np.maximum(noises, 1e-6 * heights.max(axis=1) + 1e-300)  # Rounding errors make no peaks.
    sigmas = heights / noises[:, None]
    rows, indices = np.divmod(find_peak_indices(sigmas.ravel(), MIN_PEAK_SIGMAS), point_count)
    surroundings = sigmas[rows[:, None], (indices[:, None] + _ADJACENT_BINS) % point_count].tolist()
    peaks: list[list[Peak]] = [[] for _ in fids]
    for row, index, surrounding in zip(rows.tolist(), indices.tolist(), surroundings, strict=True):
        far_below, below, top, above, far_above, *distant = surrounding
        prominence = top - (far_below + far_above) / 2
        if below < top >= above and prominence > max(min(5, 0.35 * top), 0.05 * top):  # Not a ripple on a flank.
            position = index + (above - below) / (4 * top - 2 * below - 2 * above)
            # Noise on a strong line's tail must not pass for a clear peak.
            pedestal = max(statistics.median(distant) - 2, 0) if top < 3 * CLEAR_PEAK_SIGMAS else 0
            if top - pedestal > MIN_PEAK_SIGMAS:
                peaks[row].append(Peak((position - point_count // 2) * bin_hz, top - pedestal))
    return [
        MagnitudeSpectrum(bin_hz, noise, row, sorted(row_peaks, key=lambda peak: -peak.sigmas))
        for noise, row, row_peaks in zip(noises.tolist(), sigmas, peaks, strict=True)
    ]


def iterate_resolutions(fid: Fid, spacing_hz: float) -> Iterator[MagnitudeSpectrum]:
    """Yield spectra of `fid`, from the coarsest that resolves lines `spacing_hz` apart to that of the whole FID."""
    point_count = 2 ** math.ceil(math.log2(max(4 * fid.spectral_width_hz / spacing_hz, 64)))
    while point_count < 0.75 * len(fid.samples):
        yield compute_magnitude_spectrum(fid, point_count)
        point_count *= 4
    yield compute_magnitude_spectrum(fid, fid.fast_point_count)


def find_sharpest_spectrum(spectra: Sequence[MagnitudeSpectrum]) -> MagnitudeSpectrum:
    """Return the one of `spectra` whose resolution best matches the tallest line, or else the finer one."""
    return max(spectra, key=lambda spectrum: spectrum.peaks[0].sigmas / spectrum.bin_hz**0.25 if spectrum.peaks else 0)


def compute_deviation_cost(sigmas: float) -> float:
    """Return −log(probability) of a deviation by `sigmas`: σ²/2 when small, with heavy tails for a poor estimate."""
    return 3 * math.log1p(sigmas**2 / 6)


def _estimate_rayleigh_scales(magnitudes: Real) -> Real:
    """Return σ of complex Gaussian noise from the lowest third of each row of `magnitudes`, where peaks hardly are."""
    index = magnitudes.shape[1] // 3
    return np.partition(magnitudes, index)[:, index] / 0.9


@lru_cache(maxsize=32)
def _make_taper(point_count: int) -> Real:
    """Return a window that starts from zero, which removes the baseline and a magnitude spectrum's long tails."""
    time = np.linspace(0, 1, point_count)
    return -np.expm1(-10 * time) * (1 - time) ** 3


@lru_cache(maxsize=32)
def _compute_line_response(point_count: int, width_bins: float) -> float:
    return float(_make_taper(point_count) @ np.exp(np.linspace(0, -np.pi * width_bins, point_count)))
