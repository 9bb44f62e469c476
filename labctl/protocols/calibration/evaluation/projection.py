"""Line amplitudes by linear least squares, at the positions and width of a thermal reference.

A curve needs amplitudes that are proportional to the signal, through its nulls and for any line shape. A fit that also
searches for the lines does not give that.
"""

from dataclasses import dataclass, replace
from math import log, pi, sqrt
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from analysis.fitting import MultipletFit
from analysis.fitting.fid import Complex, Fid, convert_to_fid
from analysis.processing import transform_fid
from analysis.signal import Signal

DECAY_COUNT = 6  # The FID is used for this many time constants.
MIN_DRIFT_RANGE_HZ = 2.0  # A drift is followed this far, or by one line width.
DRIFT_STEPS_PER_WIDTH = 8
MIN_DRIFT_CHI_SQUARE = 12  # The improvement from which a drift counts as real.
BLOCK_COUNT = 256
RIDGE = 1e-4  # Bounds the difference between lines that are not resolved.
# A foreign peak, such as a solvent's, is fitted too if it is this high and its flank adds this much, in thermal lines.
MIN_FOREIGN_HEIGHT, MIN_FOREIGN_LEAKAGE = 0.2, 0.003
MIN_FOREIGN_SIGMAS = 8
MIN_FOREIGN_DISTANCE = 3  # In line widths. Anything nearer counts as the line's own shape.
MAX_FOREIGN_PEAK_COUNT = 4
# The Lorentzians that make up a foreign peak of any shape, and follow its drift: offsets and widths, in line widths.
FOREIGN_OFFSETS, FOREIGN_WIDTHS = np.array([(-0.7, 1), (0, 1), (0.7, 1), (0, 0.5), (0, 2), (0, 5)]).T


class LineAmplitudes(NamedTuple):
    """Complex amplitudes in thermal lines, and the covariance that noise gives their real or their imaginary parts."""

    values: Complex
    covariance: NDArray[np.float64]

    def compute_error(self, weights: NDArray[np.float64]) -> float:
        """Return the 1σ error of the lines' sum with `weights`."""
        return max(sqrt(weights @ self.covariance @ weights), 1e-12)


@dataclass(frozen=True, eq=False)
class LineProjector:
    """Measures the lines of one multiplet. `scales` are the lines' complex areas per scan at an amplitude of 1.

    `foreign_poles` are fitted too and then discarded, so that the flanks of other peaks don't add to the lines.
    """

    poles: Complex
    scales: Complex
    foreign_poles: Complex

    @classmethod
    def from_reference(cls, fit: MultipletFit, signal: Signal) -> Self:
        """Return the projector whose unit and phases are those of the multiplet `fit` in the thermal `signal`."""
        fid = convert_to_fid(signal)
        width_hz = max(fit.width_hz, 0.25 * fid.spectral_width_hz / len(fid.samples))
        poles = 2j * pi * (fit.center_hz + fit.line_offsets_hz) - pi * width_hz
        foreign_poles = _find_foreign_poles(fid, poles)
        poles += 2j * pi * _estimate_drift_hz(_subtract_foreign(fid, poles, foreign_poles), poles, min_improvement=0)
        phasors = np.exp(1j * fit.phases_rad)
        return cls(
            poles, phasors * cls(poles, phasors, foreign_poles).measure_lines(signal).values.mean(), foreign_poles
        )

    def measure_lines(self, signal: Signal) -> LineAmplitudes:
        """Return the amplitudes in `signal`, which has the reference's carrier and receiver gain."""
        fid, scales = convert_to_fid(signal), self.scales * (signal.scan_count or 1)
        variance = _estimate_noise_variance(fid)
        own_fid = _subtract_foreign(fid, self.poles, self.foreign_poles)
        drift_hz = _estimate_drift_hz(own_fid, self.poles, MIN_DRIFT_CHI_SQUARE * variance)
        basis = _compute_basis(fid, np.concatenate([self.poles + 2j * pi * drift_hz, self.foreign_poles]))
        basis[: len(scales)] *= scales[:, None]
        estimator = _compute_estimator(basis)[: len(scales)]
        values = estimator @ fid.samples[: basis.shape[1]]
        return LineAmplitudes(values, variance * (estimator @ estimator.conj().T).real)


def _compute_estimator(basis: Complex) -> Complex:
    """Return the matrix that takes samples to the least-squares amplitudes of the rows of `basis`."""
    gram = basis.conj() @ basis.T
    return np.asarray(np.linalg.solve(gram + RIDGE * np.diag(gram.diagonal()), basis.conj()), complex)


def _subtract_foreign(fid: Fid, poles: Complex, foreign_poles: Complex) -> Fid:
    """Return the start of `fid` without the lines at `foreign_poles`, as fitted together with those at `poles`."""
    basis = _compute_basis(fid, np.concatenate([poles, foreign_poles]))
    samples = fid.samples[: basis.shape[1]]
    foreign = (_compute_estimator(basis)[len(poles) :] @ samples) @ basis[len(poles) :]
    return replace(fid, samples=samples - foreign)


def _find_foreign_poles(fid: Fid, poles: Complex) -> Complex:
    """Return poles for the peaks of the thermal `fid` whose flanks reach the lines at `poles`, the worst first."""
    width_hz, all_poles = -poles[0].real / pi, poles
    decay = np.abs(_compute_basis(fid, poles[:1])[0])
    samples, size = fid.samples[: len(decay)], 1 << (4 * len(decay)).bit_length()
    frequencies_hz = (np.arange(size) - size // 2) * fid.spectral_width_hz / size
    distances = np.abs(frequencies_hz - poles.imag[:, None] / (2 * pi)).min(axis=0) / width_hz
    min_height = MIN_FOREIGN_SIGMAS * sqrt(_estimate_noise_variance(fid) / (decay @ decay))
    for _ in range(MAX_FOREIGN_PEAK_COUNT):
        basis = _compute_basis(fid, all_poles)
        amplitudes = _compute_estimator(basis) @ samples
        line_height = np.abs(amplitudes[: len(poles)]).mean()
        heights = np.abs(transform_fid(samples - amplitudes @ basis, size, decay)) / (decay @ decay)
        is_peak = (heights > np.roll(heights, 1)) & (heights >= np.roll(heights, -1))
        is_peak &= (heights > max(min_height, MIN_FOREIGN_HEIGHT * line_height)) & (distances > MIN_FOREIGN_DISTANCE)
        leakages = is_peak * heights / np.maximum(distances, 1)
        if leakages.max() <= MIN_FOREIGN_LEAKAGE * line_height:
            break
        peak_hz = frequencies_hz[leakages.argmax()] + FOREIGN_OFFSETS * width_hz
        all_poles = np.concatenate([all_poles, 2j * pi * peak_hz - pi * width_hz * FOREIGN_WIDTHS])
    return all_poles[len(poles) :]


def _compute_basis(fid: Fid, poles: Complex) -> Complex:
    point_count = round(DECAY_COUNT * fid.spectral_width_hz / -poles[0].real)
    return fid.compute_decays(poles, min(point_count, len(fid.samples)))


def _estimate_noise_variance(fid: Fid) -> float:
    """Return the variance of a sample's real part, from the median of the magnitude spectrum."""
    window = np.hanning(fid.fast_point_count)
    spectrum = transform_fid(fid.samples[: len(window)], window=window)
    return float(np.median(np.abs(spectrum)) ** 2 / (log(4) * window @ window))


def _estimate_drift_hz(fid: Fid, poles: Complex, min_improvement: float) -> float:
    """Return the common shift of `poles` that explains the most of `fid`, if it gains `min_improvement` in squares."""
    basis, width_hz = _compute_basis(fid, poles), -poles[0].real / pi
    starts = np.linspace(0, basis.shape[1], min(BLOCK_COUNT, basis.shape[1]), endpoint=False).astype(int)
    blocks = np.add.reduceat(basis.conj() * fid.samples[: basis.shape[1]], starts, axis=1)
    times_s = (starts + np.diff(starts, append=basis.shape[1]) / 2) / fid.spectral_width_hz
    step_hz = width_hz / DRIFT_STEPS_PER_WIDTH
    # Beyond half the distance to the next line, a single line would be taken for its neighbour.
    gaps_hz = np.diff(np.sort(poles.imag)) / (2 * pi)
    range_hz = min(max(MIN_DRIFT_RANGE_HZ, width_hz), *gaps_hz[gaps_hz > width_hz] / 2, np.inf)
    step_count = round(range_hz / step_hz)
    drifts_hz = step_hz * np.arange(-step_count, step_count + 1)
    powers = (np.abs(blocks @ np.exp(-2j * pi * np.outer(times_s, drifts_hz))) ** 2).sum(axis=0)
    best = int(np.clip(powers.argmax(), 1, len(powers) - 2))
    low, peak, high = powers[best - 1 : best + 2]
    fraction = np.clip((high - low) / (2 * (2 * peak - low - high) or np.inf), -1, 1)
    improvement = (peak + (high - low) * fraction / 4 - powers[step_count]) / np.vdot(basis[0], basis[0]).real
    return float(drifts_hz[best] + fraction * step_hz) if improvement > min_improvement else 0.0
