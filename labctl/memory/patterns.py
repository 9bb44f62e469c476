"""A memory's patterns, or some cues, as one array."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from labctl.errors import InputError
from labctl.memory.limits import Limits

BYTES_PER_VALUE = 48  # A value, and the working copies that any model makes of it.
WHITE = 255
LEADING_ZEROS_ADVICE = ". A spreadsheet drops the leading zeros of 0110, so write -++- or format the cells as text"

# In "signs" (+-0) a 0 is unknown, and in "binary" (0110, booleans) it is −1. "numbers" (text) and "array" don't say.
type Notation = Literal["signs", "binary", "numbers", "array"]


@dataclass(frozen=True, eq=False)
class Patterns:
    """`values` has a pattern, a row or an image, at each index of its first axis. NaN is unknown."""

    values: NDArray[Any]
    source: str
    names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    has_8_bit_scale: bool = False  # Whether the values are known to run from black, 0, to `WHITE`.
    notation: Notation = "array"
    empty_margins: tuple[int, int] = (0, 0)  # The empty columns left and right of a table, which `values` omits.

    @property
    def rows(self) -> NDArray[Any]:
        return self.values.reshape(len(self.values), math.prod(self.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def are_images(self) -> bool:
        return len(self.shape) == 2

    def get_name(self, index: int) -> str | None:
        """Return the name of pattern `index`, or None if the patterns have no names."""
        return self.names[index] if self.names else None

    def reshape_like(self, memory: Patterns) -> Patterns:
        """Return these cues in the shape of the patterns of `memory`. Raise InputError if the sizes differ."""
        size = math.prod(memory.shape)
        is_flattened = not (self.are_images and memory.are_images) and math.prod(self.shape) == size
        is_single_cue = self.values.shape in (memory.shape, (size, 1))
        if self.shape == memory.shape or is_flattened or is_single_cue:
            values = self.values.reshape(-1, *memory.shape)
            return replace(self, values=values, names=self.names if len(values) == len(self.values) else ())
        left, right = self.empty_margins
        if not self.are_images and left <= (missing_count := size - self.shape[0]) <= left + right:
            values = np.pad(self.values, ((0, 0), (left, missing_count - left)), constant_values=np.nan)
            return replace(self, values=values.reshape(-1, *memory.shape))
        advice = "scale them alike with --size" if self.are_images else "give every point, with ? for an unknown one"
        if "binary" in (self.notation, memory.notation):
            advice += LEADING_ZEROS_ADVICE
        elif abs(math.prod(self.shape) - size) == 1 and "numbers" in (self.notation, memory.notation):
            advice += ", and save a table with a header or without its index column"
        actual, expected = format_shape(self.shape), format_shape(memory.shape)
        raise InputError(
            f"{self.source}: the cue has {actual}, but the patterns of {memory.source} have {expected}; {advice}"
        )


def convert_array(source: Any, name: str, limits: Limits) -> Patterns:
    """Validate the array-like `source` against `limits`, and return its patterns. Messages call it `name`."""
    try:
        values = fill_masked(source)
    except ValueError:
        raise InputError(
            f"{name}: the patterns differ in length; make them equally long, or give images a size"
        ) from None
    if values.dtype.kind not in "biufc" or not 1 <= values.ndim <= 3 or not values.size:
        raise InputError(
            f"{name}: expected numbers as a row, rows or images, but got {values.dtype} of shape {values.shape}"
        )
    limits.check_memory(BYTES_PER_VALUE * values.size, name, "use fewer or smaller patterns")
    if values.dtype.kind in "fc" and np.isinf(values).any():
        raise InputError(f"{name}: a value is infinite; use NaN or ? for an unknown point of a cue")
    is_binary = values.dtype.kind in "bu" and values.max() <= 1  # These types cannot hold −1, so 0 takes its role.
    values = np.atleast_2d(values.astype(np.int8) if is_binary else values)
    return Patterns(values, name, notation="binary" if is_binary else "array")


def fill_masked(source: Any) -> NDArray[Any]:
    """Return `source` as an array, with NaN wherever it or one of its items is masked."""
    items = source if isinstance(source, list | tuple) else [source]
    if any(hasattr(item, "mask") and hasattr(item, "filled") for item in items):
        return (np.ma.asarray(source) * np.float32(1)).filled(np.nan)
    return np.asarray(source)


def format_shape(shape: tuple[int, ...]) -> str:
    """Return the `shape` of one pattern as text for a message."""
    return f"{shape[1]}×{shape[0]} pixels" if len(shape) == 2 else f"{shape[0]} point{'s' * (shape[0] != 1)}"
