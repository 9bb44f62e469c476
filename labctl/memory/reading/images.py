"""Image files, Pillow's images and arrays of pixels, as grey levels with NaN where they are transparent."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from labctl.errors import InputError
from labctl.memory.limits import Limits
from labctl.memory.patterns import BYTES_PER_VALUE, WHITE, Patterns, convert_array, fill_masked, format_shape

type ImageSize = tuple[int, int]  # Width and height.
type GreyLevels = NDArray[np.float32]

LUMA = (0.299, 0.587, 0.114)  # As Pillow weighs red, green and blue.


def read_images(items: Sequence[Any], source: str, size: ImageSize | None, limits: Limits) -> Patterns:
    """Read `items` (paths, Pillow images or arrays), scaled to `size` in pixels. Messages call them `source`."""
    names = tuple(Path(item).name for item in items if isinstance(item, str | os.PathLike))
    names = names if len(names) == len(items) else ()
    images = [_read_grey_levels(items[0], source, size, limits)]
    limits.check_memory(BYTES_PER_VALUE * images[0].size * len(items), source, "scale the images down with --size")
    for index, item in enumerate(items[1:], 1):
        limits.check_deadline()
        images.append(_read_grey_levels(item, source, size, limits))
        if images[-1].shape != images[0].shape:
            label, first = (item, names[0]) if names else (f"{source}, image {index}", "the first")
            actual, expected = format_shape(images[-1].shape), format_shape(images[0].shape)
            raise InputError(f"{label}: {actual}, but {first} has {expected}; scale them alike, as by --size 64x64")
    has_8_bit_scale = not any(isinstance(item, np.ndarray) for item in items)
    return replace(convert_array(images, source, limits), names=names, has_8_bit_scale=has_8_bit_scale)


def _read_grey_levels(item: Any, source: str, size: ImageSize | None, limits: Limits) -> GreyLevels:
    limits.check_memory(16 * math.prod(size or ()), source, "use a smaller size")
    if isinstance(item, np.ndarray):
        return _convert_pixels(fill_masked(item), size)
    if isinstance(item, Image.Image):
        return _convert_image(item, size)
    with Path(item).open("rb") as file:
        try:
            image = Image.open(file, formats=("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"))
            limits.check_memory(16 * math.prod(image.size), str(item), "use a smaller image")
            if getattr(image, "is_animated", False) and image.format != "MPO":  # A photo's further frames are extras.
                raise InputError(f"{item}: it holds several frames; save each as a file of its own, in one directory")
            return _convert_image(image, size)
        except OSError, SyntaxError, Image.DecompressionBombError:
            raise InputError(f"{item}: this image cannot be read; save it again as PNG") from None


def _convert_image(image: Image.Image, size: ImageSize | None) -> GreyLevels:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit and float images to 255.
        return _convert_pixels(np.asarray(image, np.float32) / (1 if image.mode == "F" else 257), size)
    grey, alpha = (_resize_layer(layer, size) for layer in image.convert("RGBA").convert("LA").split())
    return np.where(alpha < WHITE / 2, np.nan, grey)


def _convert_pixels(pixels: NDArray[Any], size: ImageSize | None) -> GreyLevels:
    """Keep the array's own scale, which may end at 1 or at 255."""
    if pixels.ndim == 3:
        grey = (pixels[..., :3] @ LUMA).round(9)  # So that white stays exactly white.
        pixels = np.where(pixels[..., 3] <= pixels[..., 3].max() / 2, np.nan, grey) if pixels.shape[2] == 4 else grey
    return _resize_layer(Image.fromarray(pixels.astype(np.float32)), size)


def _resize_layer(layer: Image.Image, size: ImageSize | None) -> GreyLevels:
    return np.array(layer.resize(size, Image.Resampling.BOX) if size else layer, np.float32)
