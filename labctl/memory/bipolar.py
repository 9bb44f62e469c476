"""Conversion of a user's values to the neurons −1 and +1, and to "unknown"."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.errors import InputError
from labctl.memory.ising import States
from labctl.memory.patterns import LEADING_ZEROS_ADVICE, WHITE, Patterns

UNKNOWN_GREY_TOLERANCE = 1 / 16  # In a cue for black and white images, a grey this near the middle is unknown.


def require_complete(memory: Patterns) -> Patterns:
    """Return `memory` with transparent pixels set to white. Raise InputError for any other unknown point."""
    if memory.notation == "numbers" and memory.shape == (1,) and np.abs(memory.values).max() > 1:
        raise InputError(f"{memory.source}: each line has one number; expected a pattern on each{LEADING_ZEROS_ADVICE}")
    if memory.values.dtype.kind not in "fc" or not (unknown := np.isnan(memory.values)).any():
        return memory
    if memory.has_8_bit_scale:
        return replace(memory, values=np.where(unknown, WHITE, memory.values))
    pattern = np.argwhere(unknown)[0, 0] + 1
    raise InputError(f"{memory.source}: pattern {pattern} has an unknown or empty point; only a cue may have those")


@dataclass(frozen=True)
class BipolarScale:
    """The two values that represent −1 and +1."""

    low: float
    high: float

    @classmethod
    def from_memory(cls, memory: Patterns) -> BipolarScale | None:
        """Return the scale of a `memory` of ±1, of 0 and 1, or of black and white, and None for any other."""
        for low, high in ((-1, 1), (0, 1), (0, WHITE)):
            if all(np.all((values == low) | (values == high)) for values in (memory.rows[:1], memory.rows)):
                return cls(low, high)
        return None

    def normalize_values(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Map `values` linearly, `low` to −1 and `high` to +1."""
        return (values.astype(np.float32) - (self.low + self.high) / 2) / ((self.high - self.low) / 2)

    def denormalize_values(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Map `values` linearly, −1 to `low` and +1 to `high`."""
        return (values.astype(np.float32) + 1) * ((self.high - self.low) / 2) + self.low

    def normalize_cues(self, cues: Patterns, is_mid_grey_unknown: bool = True) -> NDArray[np.float32]:
        """Return the rows of `cues` on the scale −1 to +1, with NaN at unknown points.

        The midpoint is unknown too, except in grey levels without `is_mid_grey_unknown`.
        """
        rows, scale = cues.rows, self
        if cues.has_8_bit_scale:
            scale = BipolarScale(0, WHITE)
        elif np.any(rows == -1) and np.all(np.isnan(rows) | (rows == 0) | (np.abs(rows) == 1)):
            scale = BipolarScale(-1, 1)
        elif self.high == WHITE and np.any(rows == 1) and not np.any(rows > 1):
            scale = BipolarScale(0, 1)
        unit = scale.normalize_values(rows)
        if scale.high == WHITE and not is_mid_grey_unknown:
            return unit
        return np.where(np.abs(unit) <= (UNKNOWN_GREY_TOLERANCE if scale.high == WHITE else 0), np.nan, unit)


def resolve_zeros(cues: Patterns, memory: Patterns) -> Patterns:
    """Replace each 0 of `cues` by NaN or −1 where their notation defines it and `memory` is bipolar.

    Beside 1 and a mark for unknown points, a 0 can only be the neuron −1.
    """
    values = cues.values
    if cues.has_8_bit_scale or np.iscomplexobj(values) or not (scale := BipolarScale.from_memory(memory)):
        return cues
    if cues.notation == "signs":
        return replace(cues, values=np.where(values == 0, np.nan, values))
    is_unknown = np.isnan(values)
    is_binary = cues.notation == "binary" or (is_unknown.any() and np.all(is_unknown | (values == 0) | (values == 1)))
    return replace(cues, values=np.where(values == 0, -1, values)) if is_binary and scale.low < 0 else cues


def convert_memory(memory: Patterns) -> tuple[States, tuple[str, ...]]:
    """Return the rows of `memory` as ±1, with notes on the conversion."""
    scale, notes = _get_threshold_scale(memory), []
    if BipolarScale.from_memory(memory) is None:
        notes.append(f"{memory.source}: the images were binarised at {(scale.low + scale.high) / 2:g}")
    elif scale == BipolarScale(0, 1):
        notes.append(f"{memory.source}: 0 represents the neuron −1; mark an unknown point of the cue with ?")
    return np.where(scale.normalize_values(memory.rows) > 0, np.int8(1), np.int8(-1)), tuple(notes)


def convert_cues(cues: Patterns, memory: Patterns) -> States:
    """Return the rows of `cues` for `memory` as ±1, with 0 at unknown points."""
    if not np.iscomplexobj(cues.values):
        scale = BipolarScale.from_memory(memory)
        unit = scale.normalize_cues(cues) if scale else _get_threshold_scale(memory).normalize_values(cues.rows)
        if memory.are_images or np.all(np.isnan(unit) | (np.abs(unit) == 1)):
            return np.sign(np.nan_to_num(unit)).astype(np.int8)
    raise InputError(f"{cues.source}: this model takes a cue of +, - and ?; for other values use --model holographic")


def _get_threshold_scale(memory: Patterns) -> BipolarScale:
    scale = BipolarScale.from_memory(memory)
    if np.iscomplexobj(memory.values) or not (scale or memory.are_images):
        raise InputError(f"{memory.source}: this model stores patterns of ±1; for other values use --model holographic")
    scale = scale or BipolarScale(float(memory.values.min()), float(memory.values.max()))
    if scale.low == scale.high:
        raise InputError(f"{memory.source}: the images are uniformly {scale.low:g}; expected at least two levels")
    return scale
