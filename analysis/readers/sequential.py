"""FIDs of sequential acquisition, in which each imaginary sample is taken half a dwell time after the real one."""

import numpy as np
from numpy.typing import NDArray

from analysis.linear_prediction import prepend_predicted_points

_MARGIN_POINT_COUNT = 32
_PREDICTION_ORDER = 32


def align_sequential_samples(rows: NDArray) -> NDArray[np.complex128]:
    """Return the FIDs `rows` with their imaginary parts interpolated to the times of their real parts."""
    # An abrupt start would ring under Fourier interpolation, so a predicted margin fades it in.
    imaginary = prepend_predicted_points(rows.imag, _MARGIN_POINT_COUNT, _PREDICTION_ORDER).real
    imaginary[:, :_MARGIN_POINT_COUNT] *= np.hanning(2 * _MARGIN_POINT_COUNT + 1)[:_MARGIN_POINT_COUNT]
    length = imaginary.shape[1]
    padded_length = 2 ** length.bit_length()
    delayed = np.fft.irfft(np.fft.rfft(imaginary, padded_length) * np.exp(-1j * np.pi * np.fft.rfftfreq(padded_length)))
    return rows.real + 1j * delayed[:, _MARGIN_POINT_COUNT:length]
