"""Images as the magnitudes of their Gabor coefficients, which change little under a small shift or uneven lighting."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage
from skimage.filters import gabor_kernel

type Images = NDArray[np.float32]

SIDE = 48  # Every image is resampled to this many pixels a side, so the wave packets scale with the image.
WAVELENGTHS = (4, 8, 16)  # In those pixels.
ORIENTATION_COUNT = 6
PADDING = 16
STRIDE = 2  # The magnitudes are smooth, so every second one suffices.
COEFFICIENT_COUNT = len(WAVELENGTHS) * ORIENTATION_COUNT * (SIDE // STRIDE) ** 2
MIN_KNOWN_FRACTION = 0.75  # Of a packet's envelope, relative to the best-covered packet of its wavelength.


def compute_gabor_magnitudes(images: NDArray[np.generic]) -> Images:
    """Return `COEFFICIENT_COUNT` magnitudes for each of `images`, with NaN where a packet lies on NaN pixels."""
    return np.array([_transform_image(image.astype(np.float32)).ravel() for image in images])


def _transform_image(image: Images) -> Images:
    is_unknown = np.isnan(image)
    if is_unknown.any():  # The nearest known pixel adds no edge at the boundary.
        image = image[tuple(ndimage.distance_transform_edt(is_unknown, return_distances=False, return_indices=True))]
    padded = np.pad(_resample_image(image - image.mean()), PADDING, "symmetric")
    inside = slice(PADDING + STRIDE // 2, PADDING + SIDE, STRIDE)
    magnitudes = np.abs(fft.ifft2(fft.fft2(padded) * _compute_transfer_functions())[..., inside, inside])
    if is_unknown.any():
        known = _resample_image((~is_unknown).astype(np.float32))
        for wavelength, scale_magnitudes in zip(WAVELENGTHS, magnitudes, strict=True):
            coverage = ndimage.gaussian_filter(known, wavelength / 2)[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
            scale_magnitudes[:, coverage < MIN_KNOWN_FRACTION * coverage.max()] = np.nan
    return magnitudes


def _resample_image(image: Images) -> Images:
    return np.asarray(Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


@cache
def _compute_transfer_functions() -> NDArray[np.complex64]:
    """Return the filters' spectra, as wavelength × orientation × rows × columns."""
    side = SIDE + 2 * PADDING
    kernels = np.zeros((len(WAVELENGTHS), ORIENTATION_COUNT, side, side), np.complex64)
    for scale, orientation in np.ndindex(kernels.shape[:2]):
        kernel = gabor_kernel(1 / WAVELENGTHS[scale], np.pi * orientation / ORIENTATION_COUNT)
        kernel -= np.abs(kernel) * kernel.sum() / np.abs(kernel).sum()  # No response to uniform brightness.
        rows, columns = (np.arange(length) - length // 2 for length in kernel.shape)
        kernels[scale, orientation][np.ix_(rows, columns)] = kernel
    return fft.fft2(kernels)
