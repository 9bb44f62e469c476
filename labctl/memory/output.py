"""Patterns and numbers as text, as JSON values and as files."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.errors import InputError
from labctl.memory.patterns import WHITE, Patterns

MAX_PRINTED_LENGTH = 64
IMAGE_OUTPUT_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
LN10 = math.log(10)


def format_pattern(pattern: NDArray[Any]) -> str | None:
    """Return a `pattern` of ±1 as + and -, truncated to `MAX_PRINTED_LENGTH`, or None for other values."""
    if np.iscomplexobj(pattern) or np.any(np.abs(pattern) != 1):
        return None
    text = "".join("+" if value > 0 else "-" for value in pattern[:MAX_PRINTED_LENGTH])
    return text + "..." * (len(pattern) > MAX_PRINTED_LENGTH)


def save_output(output: NDArray[Any], path: Path, memory: Patterns, force: bool = False) -> None:
    """Write `output` to `path`: as an array if it ends in .npy, else as an image on the grey scale of `memory`.

    Only `force` replaces a file that labctl did not write.
    """
    from PIL import Image

    from analysis.output import write_output

    suffix = path.suffix.lower()
    if suffix != ".npy" and not (memory.are_images and suffix in IMAGE_OUTPUT_SUFFIXES):
        raise InputError(f"{path}: the name must end in .npy or, for a memory of images, in .png, .jpg, .bmp or .tif")
    with write_output(path, force=force) as partial, partial.open("wb") as file:
        if suffix == ".npy":
            np.save(file, output)
        else:
            Image.fromarray(_convert_to_8_bit(output, memory)).save(file, Image.registered_extensions()[suffix])


def _convert_to_8_bit(output: NDArray[Any], memory: Patterns) -> NDArray[np.uint8]:
    is_bipolar = output.dtype == np.int8
    value_range = (-1, 1) if is_bipolar else (memory.values.real.min(), memory.values.real.max())
    levels = value_range if memory.has_8_bit_scale and not is_bipolar else (0, WHITE)
    return np.interp(output.real, value_range, levels).round().astype(np.uint8)


def to_json_value(value: Any) -> Any:
    """Return `value` as built-in types, with a complex number as [real, imaginary]."""
    array = np.asarray(value)
    if np.iscomplexobj(array):
        array = np.stack([array.real, array.imag], axis=-1)
    return array.tolist()


def make_log10_fields(name: str, log10: float) -> dict[str, float | None]:
    """Return the JSON fields `name` and `log10_name` for the value 10^`log10`. An overflow gives None."""
    return {name: 10**log10 if log10 < 308 else None, f"log10_{name}": log10}


def format_power_of_ten(log10: float, decimal_count: int = 4) -> str:
    """Format 10^`log10`: with `decimal_count` decimals from 0.001 to 1000, else in scientific notation."""
    if -3 <= log10 < 3:
        return f"{10**log10:.{decimal_count}f}"
    return f"{Decimal(10) ** Decimal(log10):.1e}"  # The value may overflow a float.


def round_to_two_digits(value: float) -> float:
    """Return `value` with two significant digits, so that a printed default can be typed back."""
    return float(f"{value:.2g}")


def append_notes(text: str, notes: tuple[str, ...]) -> str:
    """Return `text`, followed by a line for each of `notes`."""
    return "\n".join([text, *(f"Note: {note}." for note in notes)])


def format_rows(rows: list[dict[str, str]]) -> str:
    """Return `rows` as a text table with their keys as the header and the pattern in the last column."""
    names = sorted(dict.fromkeys(name for row in rows for name in row), key=lambda name: name == "pattern")
    return align_columns([names, *([row.get(name, "") for name in names] for row in rows)], str.ljust)


def align_columns(lines: Sequence[Sequence[str]], justify: Callable[[str, int], str]) -> str:
    """Return the cells of `lines` padded to equal column widths by `justify`, such as `str.ljust`."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(justify, line, widths, strict=True)).rstrip() for line in lines)
