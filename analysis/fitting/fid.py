"""Conversion of a one-row signal to a FID that starts at its first point."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from analysis.errors import DataError
from analysis.processing import inverse_transform
from analysis.signal import Signal

type Complex = NDArray[np.complex128]
type Real = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]

MIN_POINT_COUNT = 32


@dataclass(frozen=True, eq=False)
class Fid:
    """Samples in which a line of area a, offset f and width w is a·exp(2πift − πwt).

    The sample `index` lies at t = (`index` + `start_points`) / `spectral_width_hz`.
    """

    samples: Complex
    spectral_width_hz: float
    start_points: float = 0.0

    @property
    def fast_point_count(self) -> int:
        """The number of samples, rounded down to a fast FFT length."""
        return round_to_fast_length(len(self.samples))

    def compute_times_s(self, point_count: int) -> Real:
        """Return the times of the first `point_count` samples."""
        return (np.arange(point_count) + self.start_points) / self.spectral_width_hz

    def compute_decays(self, poles: Complex, point_count: int) -> Complex:
        """Return exp(pole·t) as `poles` × the first `point_count` samples."""
        # The product of a coarse and a fine grid needs far fewer exponentials.
        block_size, steps = math.isqrt(point_count) + 1, poles[:, None] / self.spectral_width_hz
        coarse = np.exp(steps * (np.arange(0, point_count, block_size) + self.start_points))
        decays = coarse[:, :, None] * np.exp(steps * np.arange(block_size))[:, None]
        return decays.reshape(len(poles), coarse.shape[1] * block_size)[:, :point_count]

    def copy_start(self, point_count: int) -> Fid:
        """Return a copy of the first `point_count` samples, which lets the rest be freed."""
        return Fid(self.samples[:point_count].copy(), self.spectral_width_hz, self.start_points)


def convert_to_fid(signal: Signal) -> Fid:
    """Remove the group delay from the FID in `signal`, or transform its spectrum back to the time domain."""
    if len(signal.samples) != 1:
        raise DataError(f"{signal.source}: holds {len(signal.samples)} rows, expected 1; fit one row at a time")
    samples, first_index = signal.samples[0], math.ceil(signal.group_delay_points)
    if len(samples) - first_index < MIN_POINT_COUNT:
        raise DataError(
            f"{signal.source}: holds {max(len(samples) - first_index, 0)} usable points; "
            f"a fit needs at least {MIN_POINT_COUNT}"
        )
    if not np.isfinite(samples.sum()):
        raise DataError(f"{signal.source}: some samples are NaN or infinite")
    if signal.domain == "frequency":
        samples = inverse_transform(samples) * (signal.spectral_width_hz / 2)  # Areas are intensity × Hz.
        return Fid(_remove_zero_filling(samples), signal.spectral_width_hz)
    return Fid(
        samples[first_index:] if samples[-1] else _remove_zero_filling(samples[first_index:]),
        signal.spectral_width_hz,
        first_index - signal.group_delay_points,
    )


def compute_offset_hz(signal: Signal, ppm: float) -> float:
    """Return the offset of `ppm` above the carrier of `signal`. Raise DataError if it is outside the spectrum."""
    offset_hz = (ppm - signal.carrier_ppm) * signal.mhz
    if not abs(offset_hz) <= signal.spectral_width_hz / 2:
        low, high = (signal.compute_ppm(sign * signal.spectral_width_hz / 2) for sign in (-1, 1))
        cause = "" if signal.carrier_ppm else "; it states no shift reference, so its carrier is 0 ppm"
        raise DataError(f"{signal.source}: {ppm:g} ppm is outside its spectrum, {low:.2f} to {high:.2f} ppm{cause}")
    return offset_hz


@lru_cache(maxsize=1024)
def round_to_fast_length(point_count: int) -> int:
    """Return the largest length up to `point_count` with no prime factor above 7. Others transform ten times slower.

    >>> round_to_fast_length(4021)
    4000
    """
    return next(length for length in range(point_count, 0, -1) if pow(2 * 3 * 5 * 7, 32, length) == 0)


def _remove_zero_filling(samples: Complex) -> Complex:
    """Truncate `samples` where the level, noise included, drops a hundredfold."""
    block_size = len(samples) // 32
    levels = np.median(np.abs(samples[: 32 * block_size]).reshape(32, block_size), axis=1)
    drops = np.flatnonzero(levels[2:] < levels[1:-1] / 100)
    return samples[: max((drops[0] + 2) * block_size, MIN_POINT_COUNT)] if block_size > 3 and drops.size else samples
