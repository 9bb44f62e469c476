"""The bins of a spectrum near given lines, with a polynomial baseline projected out."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from analysis.fitting.fid import Complex, Fid, Indices, Real
from analysis.fitting.model import make_block_diagonal

DECAY_TIME_COUNT = 5  # Later points hold 0.3% of the information on a frequency.
MAX_POINT_COUNT = 2**19  # Bounds the memory for a line that hardly decays.
MIN_MARGIN_BINS = 12  # On each side of a line.

type Layout = tuple[tuple[int, int], ...]  # The bin count and the baseline's degree of each contiguous region.


@dataclass(frozen=True, eq=False)
class Window:
    """Bins of the unweighted DFT of a FID's first `point_count` samples, in which noise is white."""

    fid: Fid
    point_count: int
    bins: Indices
    layout: Layout

    @property
    def bin_hz(self) -> float:
        return self.fid.spectral_width_hz / self.point_count

    @property
    def offsets_hz(self) -> Real:
        return self.bins.astype(float) * self.bin_hz

    @property
    def baselines(self) -> Complex:
        """The orthonormal baseline polynomials, as rows."""
        return _make_baselines(self.layout)

    def contains_line(self, offset_hz: float, width_hz: float) -> bool:
        """Return whether a line at `offset_hz` of `width_hz` lies in the window, down to half its height."""
        edges = np.rint((offset_hz + np.array([-0.5, 0, 0.5]) * (width_hz + 2 * self.bin_hz)) / self.bin_hz)
        return bool((edges[:, None] == self.bins).any(axis=1).all())

    def remove_baseline(self, spectra: Complex) -> Complex:
        """Project the baseline polynomials out of the last axis of `spectra`."""
        baselines, rows = self.baselines, spectra.reshape(-1, len(self.bins))
        return (rows - rows @ baselines.T @ baselines).reshape(spectra.shape)

    def transform_decays(self, decays: Complex) -> Complex:
        """Return the window's bins of `decays`, whose last axis has `point_count` samples."""
        return self.remove_baseline(np.fft.fft(decays).take(self.bins, axis=-1, mode="wrap"))

    def compute_lorentzians(self, poles: Complex, phasors: Complex) -> tuple[Complex, Complex]:
        """Return the DFT of exp(pole·t) and its derivative by the pole, as data sets × lines × bins.

        `poles` is data sets × lines. `phasors` is exp(−2πi·bin/`point_count`), as data sets × bins.
        """
        step = poles[..., None] / self.fid.spectral_width_hz
        start, end = self.fid.start_points, self.fid.start_points + self.point_count
        first, last = np.exp(step * start), np.exp(step * end)
        series = 1 / (1 - np.exp(step) * phasors[:, None])  # A geometric series, truncated at `end`.
        shapes = (first - last) * series
        derivatives = (shapes - (first * (1 - start) - last * (1 - end))) * series
        return self.remove_baseline(shapes), self.remove_baseline(derivatives) / self.fid.spectral_width_hz


def make_window(fid: Fid, lines_hz: Real, widths_hz: Real, margin_widths: float, degree: int) -> Window:
    """Select `margin_widths` line widths on each side of each line.

    Each contiguous region gets a baseline of at least `degree`, which absorbs the tails of distant lines.
    """
    point_count = count_useful_points(fid, float(widths_hz.min()))
    bin_hz = fid.spectral_width_hz / point_count
    centers = [round(hz / bin_hz) for hz in lines_hz.tolist()]
    margins = [max(round(margin_widths * hz / bin_hz), MIN_MARGIN_BINS) for hz in widths_hz.tolist()]
    outer_margin = max(point_count - (max(centers) - min(centers)) - 1, 0) // 2  # No bin may count twice.
    lowest, highest = min(centers) - outer_margin, max(centers) + outer_margin
    regions: list[list[int]] = []  # The first bin, the last bin and the baseline's degree.
    for first, last in sorted((max(c - m, lowest), min(c + m, highest)) for c, m in zip(centers, margins, strict=True)):
        if regions and first <= regions[-1][1]:
            regions[-1][1:] = max(last, regions[-1][1]), degree + 1
        else:
            regions.append([first, last, degree])
    bins = np.concatenate([np.arange(first, last + 1) for first, last, _ in regions])
    return Window(fid, point_count, bins, tuple((last + 1 - first, order) for first, last, order in regions))


def count_useful_points(fid: Fid, width_hz: float) -> int:
    """Return the number of samples in which a line of `width_hz` decays, rounded up to a fast FFT length."""
    point_count = max(DECAY_TIME_COUNT * fid.spectral_width_hz / (math.pi * width_hz), 128)
    step = 2 ** (int(math.log2(point_count)) - 2)
    return min(math.ceil(point_count / step) * step, fid.fast_point_count, MAX_POINT_COUNT)


@lru_cache(maxsize=256)
def _make_baselines(layout: Layout) -> Complex:
    blocks = [np.linalg.qr(np.vander(np.linspace(-1, 1, count), degree + 1)).Q.T for count, degree in layout]
    return make_block_diagonal(blocks).astype(complex)
