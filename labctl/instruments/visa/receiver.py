"""Down-conversion: from the scope's volts at the intermediate frequency to a FID."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from labctl.instruments.visa.interfaces import ScopeTrace
from pulseprograms.waveform import make_phasor

OVERSAMPLING = 16  # Of the first stage, a block average, so that it neither droops nor aliases in the passband.
FILTER_HALF_LENGTH = 24  # Half the length of the second stage, in points of the FID.


@dataclass(frozen=True, eq=False)
class Baseband:
    """A signal in the carrier's frame, in which a line f Hz above the carrier evolves as exp(+2πift)."""

    volts: NDArray[np.complex128]
    start_s: float
    step_s: float

    def __add__(self, other: Self) -> Self:
        """Add `other` on this signal's time grid, since each trigger falls anywhere between two scope samples."""
        point_count = min(len(self.volts), len(other.volts))
        indices = np.arange(point_count) + (self.start_s - other.start_s) / self.step_s
        resampled = np.interp(indices, np.arange(len(other.volts)), other.volts)
        return replace(self, volts=self.volts[:point_count] + resampled)


def mix_down(trace: ScopeTrace, if_hz: float, spectral_width_hz: float) -> Baseband:
    """Multiply `trace` by 2·exp(−2πi·`if_hz`·t), and average in blocks far shorter than 1 / `spectral_width_hz`.

    `if_hz` is negative for the lower sideband.
    """
    block_size = max(1, int(1 / (trace.step_s * spectral_width_hz * OVERSAMPLING)))
    block_count, cycles_per_point = len(trace.volts) // block_size, -if_hz * trace.step_s
    blocks = trace.volts[: block_count * block_size].reshape(block_count, block_size)
    block_phasor = make_phasor(cycles_per_point, block_size) * np.float32(2 / block_size)
    sums = (blocks @ block_phasor.view(np.float32).reshape(block_size, 2)).view(np.complex64)[:, 0]
    sums -= blocks.mean() * block_phasor.sum()  # The scope's DC offset would leave a spur.
    volts = sums * make_phasor(cycles_per_point * block_size, block_count, -if_hz * trace.start_s)
    return Baseband(
        volts.astype(complex), trace.start_s + (block_size - 1) / 2 * trace.step_s, block_size * trace.step_s
    )


def decimate_signal(signal: Baseband, spectral_width_hz: float) -> Baseband:
    """Filter and decimate `signal` to a rate of at least `spectral_width_hz`. The result includes the group delay."""
    factor = max(1, int(1 / (signal.step_s * spectral_width_hz) + 1e-6))
    half_length = FILTER_HALF_LENGTH * factor
    taps = np.sinc(np.arange(-half_length, half_length + 1) / factor) * np.kaiser(2 * half_length + 1, 8)
    windows = sliding_window_view(np.pad(signal.volts, (2 * half_length, 0)), len(taps))[::factor]
    volts = np.einsum("pt,t->p", windows, taps / taps.sum())
    return Baseband(volts, signal.start_s - half_length * signal.step_s, factor * signal.step_s)
