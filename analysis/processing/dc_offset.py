"""The receiver's DC offset, which gives a spike at the carrier."""

import numpy as np
from numpy.typing import NDArray

from analysis.processing.fourier import transform_fid
from analysis.processing.noise import split_blocks

_MIN_SIGNAL_TO_NOISE = 8  # Of the mean of a quarter of the FID.
_MAX_VARIATION = 0.05  # Between quarters, beyond the noise. A line on resonance decays by more.


def detect_dc_offset(fid: NDArray) -> complex:
    """Return the constant that lasts through the last three quarters of `fid`, or 0 if there is none.

    A constant with no line beside it may be an undecayed line on resonance, and is not reported.
    """
    if len(fid) < 64:
        return 0
    quarters = split_blocks(fid, len(fid) // 4)[1:4]
    window = np.hanning(quarters.shape[1])  # Keeps other lines out of the means.
    means = quarters @ window / window.sum()
    noise = float(np.median(np.abs(transform_fid(quarters[-1], window=window)))) / window.sum()
    offset = complex(means.mean())
    if abs(offset) < _MIN_SIGNAL_TO_NOISE * noise or np.abs(means - offset).max() > 3 * noise + _MAX_VARIATION * abs(
        offset
    ):
        return 0
    heights = np.abs(transform_fid(fid[: quarters.shape[1]] - offset))
    return offset if heights.max() > 5 * np.median(heights) + 1e-6 * abs(offset) * len(fid) else 0
