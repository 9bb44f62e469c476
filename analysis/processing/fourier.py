"""Window, zero filling, Fourier transform and phase of plain arrays, along the last axis, with nmrglue.

Each function imports nmrglue itself: the import takes most of a second, which only commands that process data pay.
"""

import numpy as np
from numpy.typing import NDArray

from analysis.signal import Processing

type ComplexArray = NDArray[np.complex128]


def transform_fid(samples: NDArray, point_count: int | None = None, window: NDArray | None = None) -> ComplexArray:
    """Return the spectrum of `samples` times `window`, zero-filled or truncated to `point_count` points.

    Point k of n lies (k − n // 2) / n of the spectral width above the carrier.

    >>> abs(transform_fid(np.exp(2j * np.pi * np.arange(4) / 4))).round().tolist()
    [0.0, 0.0, 0.0, 4.0]
    """
    from nmrglue.process import proc_base

    fid = np.asarray(samples if window is None else samples * window, complex)[..., :point_count]
    return proc_base.fft(proc_base.zf_size(fid, point_count) if point_count and point_count > fid.shape[-1] else fid)


def inverse_transform(spectrum: NDArray) -> ComplexArray:
    """Return the FID whose `transform_fid` is `spectrum`."""
    from nmrglue.process import proc_base

    return proc_base.ifft(np.asarray(spectrum, complex))


def apply_window(
    fid: ComplexArray, processing: Processing, spectral_width_hz: float, group_delay_points: float = 0.0
) -> ComplexArray:
    """Return `fid` times the window of `processing`. An exponential window is 1 at `group_delay_points`."""
    from nmrglue.process import proc_base

    rate, shape = processing.broadening_hz / spectral_width_hz, processing.window_shape
    if processing.window in ("sine", "sine2"):
        return proc_base.sp(fid, off=1 / shape if shape >= 2 else 0, pow=2 if processing.window == "sine2" else 1)
    if processing.window == "gaussian" and shape > 0:
        return proc_base.gmb(fid, a=np.pi * rate, b=-np.pi * rate / (2 * shape * fid.shape[-1]))
    return proc_base.em(fid, lb=rate) * np.exp(np.pi * rate * group_delay_points) if rate else fid


def apply_phase(spectrum: ComplexArray, center_deg: float, slope_deg: float = 0.0) -> ComplexArray:
    """Advance the phase of `spectrum` by `center_deg` at the carrier, rising by `slope_deg` over the spectral width."""
    from nmrglue.process import proc_base

    point_count = spectrum.shape[-1]
    return proc_base.ps(spectrum, p0=center_deg - slope_deg * (point_count // 2) / point_count, p1=slope_deg)
