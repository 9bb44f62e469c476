"""Patterns as users bring them: typed lines, text files, arrays and images."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL.Image import Image

from analysis.readers.text import read_text
from labctl.errors import InputError
from labctl.memory.limits import Limits
from labctl.memory.patterns import BYTES_PER_VALUE, Patterns, convert_array
from labctl.memory.reading.images import ImageSize, read_images
from labctl.memory.reading.text import TYPED_LINE, parse_patterns

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm"}
MIN_COLOUR_IMAGE_SIDE = 16  # Pixels a side. A smaller array of this shape is more likely several narrow grey images.

Source = Patterns | str | os.PathLike[str] | Image | Sequence[str | os.PathLike[str] | Image] | ArrayLike


def read_patterns(source: Source, name: str, size: ImageSize | None = None, limits: Limits | None = None) -> Patterns:
    """Read a memory or cues from `source`: a typed line, a path, images or an array.

    A string is a pattern if it has a pattern's syntax and names no file. Messages call a source without a path `name`.
    `size` scales images to (width, height) in pixels, and `limits` bounds the memory used.
    """
    limits = limits or Limits()
    if isinstance(source, Patterns):
        return source
    if isinstance(source, str) and TYPED_LINE.fullmatch(source) and not os.path.exists(source):  # noqa: PTH110
        return parse_patterns(
            source, name
        )  # Unlike Path.exists, the test above accepts a string too long for a file's name.
    if isinstance(source, str | os.PathLike):
        return _read_path(Path(source), size, limits)
    if _is_image(source, size):
        return read_images([source], name, size, limits)
    is_listed = isinstance(source, list | tuple) or (isinstance(source, np.ndarray) and source.ndim > 2)
    items: Any = source if is_listed else ()
    if len(items) and all(_is_image(item, size) for item in items):
        return read_images(items, name, size, limits)
    if len(items) and all(isinstance(item, str | os.PathLike) for item in items):
        return parse_patterns("\n".join(map(str, items)), name)
    return convert_array(source, name, limits)


def _is_image(item: object, size: ImageSize | None) -> bool:
    """A plain matrix may hold rows of patterns, so it counts as an image only if it is to be scaled."""
    if isinstance(item, str | os.PathLike):
        return Path(item).suffix.lower() in IMAGE_SUFFIXES
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf" and item.size:
        is_coloured = item.ndim == 3 and item.shape[2] in (3, 4) and min(item.shape[:2]) >= MIN_COLOUR_IMAGE_SIDE
        return is_coloured or (item.ndim == 2 and size is not None)
    return isinstance(item, Image)


def _read_path(path: Path, size: ImageSize | None, limits: Limits) -> Patterns:
    if path.is_dir():
        files = [file for file in path.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
        if not files:
            raise InputError(f"{path}: the directory has no images; expected PNG, JPEG, BMP or TIFF files")
        return read_images(sorted(files), str(path), size, limits)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return read_images([path], str(path), size, limits)
    if path.suffix.lower() == ".npy":
        try:
            array = np.lib.format.open_memmap(path, mode="r")  # So that its size is checked before it is read.
        except ValueError, EOFError:
            raise InputError(f"{path}: this is not an array of numbers; write it with numpy.save") from None
        patterns = read_patterns(array, str(path), size, limits)
        return replace(patterns, values=np.array(patterns.values))
    limits.check_memory(BYTES_PER_VALUE * path.stat().st_size, str(path), "save it as a .npy array")
    text = read_text(path, path.stat().st_size)
    if "\0" in text or text.startswith("%PDF"):
        kind = "a PDF document" if text.startswith("%PDF") else "binary data"
        raise InputError(f"{path}: this is {kind}, not a pattern file; expected text, a .npy array or an image")
    return parse_patterns(text, str(path))
