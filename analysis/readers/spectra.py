"""Stored spectra, converted to the convention of `Signal`."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analysis.errors import DataError
from analysis.readers.files import MAX_SPECTRUM_POINT_COUNT, require_point_count
from analysis.signal import Signal


def make_spectrum_signal(path: Path, values: NDArray, first_ppm: float, last_ppm: float, mhz: float) -> Signal:
    """Return real or complex `values`, evenly spaced from `first_ppm` to `last_ppm` in either order, as a signal."""
    values = np.atleast_2d(values)
    point_count = values.shape[1]
    if point_count < 2 or first_ppm == last_ppm:
        raise DataError(f"{path}: the spectrum's axis has no width")
    require_point_count(path, len(values), point_count, MAX_SPECTRUM_POINT_COUNT)
    require_finite(path, values)
    step_ppm = abs(last_ppm - first_ppm) / (point_count - 1)
    rising = values if last_ppm > first_ppm else values[:, ::-1]
    return Signal(
        source=str(path),
        samples=_correct_imaginary_sign(rising) if rising.imag.any() else _add_dispersion(rising.real),
        domain="frequency",
        spectral_width_hz=step_ppm * point_count * mhz,
        mhz=mhz,
        carrier_ppm=min(first_ppm, last_ppm) + point_count // 2 * step_ppm,
    )


def find_uneven_step(axis: NDArray) -> int | None:
    """Return the index that follows the most uneven step of `axis`, or None if its steps are even but for rounding."""
    even, step = np.linspace(axis[0], axis[-1], len(axis), retstep=True)
    rounding = next((10.0**-digits for digits in range(1, 9) if np.array_equal(axis.round(digits), axis)), 0)
    if not np.abs(axis - even).max() > 0.25 * abs(step) + rounding:
        return None
    return int(np.abs(np.diff(axis) - step).argmax()) + 1


def require_finite(path: Path | str, values: NDArray) -> None:
    """Raise DataError, naming `path` and the sample, if any of `values` is NaN or infinite."""
    if not np.isfinite(values).all():
        index = np.nonzero(~np.isfinite(values))[-1][0]
        raise DataError(f"{path}: sample {index + 1} is NaN or infinite")


def _add_dispersion(real: NDArray) -> NDArray[np.complex128]:
    """Add the imaginary part that makes the FID zero before t = 0."""
    point_count = real.shape[1]
    fid = np.fft.ihfft(real.astype(float))
    fid[:, 1 : (point_count + 1) // 2] *= 2
    return real + 1j * np.fft.fft(fid, point_count).imag


def _correct_imaginary_sign(values: NDArray) -> NDArray[np.complex128]:
    """Correct the sign of the imaginary part, on which programs differ: with the wrong one the FID runs backwards."""
    values = values.astype(np.complex128)
    forwards, backwards = _measure_causality(np.fft.ifft(values))
    return values.conj() if backwards > forwards else values


def are_two_spectra(first: NDArray, second: NDArray) -> bool:
    """Return whether `second` cannot be the imaginary part of `first`, because their FID would extend to t < 0."""
    fid = np.fft.ifft(np.atleast_2d(first + 1j * second))
    heights, noise = _measure_causality(fid), float(np.median(np.abs(fid)))
    return bool(second.any()) and min(heights) > max(0.7 * max(heights), 10 * noise)


def _measure_causality(fid: NDArray) -> tuple[float, float]:
    """Return the height of the tallest line at t > 0, and that at t < 0."""
    return _measure_tallest_line(fid[:, 1:]), _measure_tallest_line(fid[:, :0:-1])


def _measure_tallest_line(fid: NDArray) -> float:
    """Return the height, against white noise, of the tallest line of any width at the start of a FID."""
    lengths = {max(fid.shape[1] // fraction, 1) for fraction in (2, 8, 32, 128)}
    return max(np.abs(np.fft.fft(fid[:, :n], 2 ** n.bit_length())).max() / n**0.5 for n in lengths)
