"""Grey-level cues on another scale than the memory's, or with their unknown part painted over."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.memory.bipolar import BipolarScale
from labctl.memory.patterns import WHITE, Patterns

MIN_BLACK_FRACTION = 0.15  # Of the cue.
MIN_PAINTED_FRACTION = 0.02
MIN_PAINTED_PIXEL_COUNT = 16  # Among fewer pixels, one level can dominate by chance.
MIN_SPIKE_RATIO = 3  # The painted level's pixel count over that of the next most frequent grey.
BLACK_WHITE_MARGIN = 1 / 16  # Of the range. Clipping and compression make spikes there.
PAINT_TOLERANCE = 2 / WHITE  # Of the range, for JPEG's rounding.
SAMPLED_PIXEL_COUNT = 64


def match_grey_scale(cues: Patterns, memory: Patterns) -> Patterns:
    """Rescale `cues` whose levels end at 1 to a `memory` whose levels end at 255, and the reverse."""
    if not _are_real_images(cues, memory) or BipolarScale.from_memory(memory):  # That class rescales black and white.
        return cues
    memory_max, cue_max = (np.fmax.reduce(patterns.values, axis=None) for patterns in (memory, cues))
    if 0 < cue_max <= 1 and memory_max > WHITE / 4:
        factor, operation = float(WHITE), "multiplied"
    elif memory_max <= 1 and cue_max > WHITE / 4:
        factor, operation = 1 / WHITE, "divided"
    else:
        return cues
    note = f"{cues.source}: its grey levels were {operation} by {WHITE} to match the memory"
    return replace(cues, values=cues.values * np.float32(factor), notes=(*cues.notes, note))


def mask_painted_areas(cues: Patterns, memory: Patterns) -> Patterns:
    """Set to NaN each area of `cues` that has one uniform grey, unless an image of `memory` is uniform there too."""
    if not _are_real_images(cues, memory):
        return cues
    scale = BipolarScale.from_memory(memory)
    memory_range = float(memory.values.min()), float(memory.values.max())
    cue_max = np.fmax.reduce(cues.values, axis=None)
    # A black and white memory takes cues on either scale.
    white = (WHITE if cue_max > WHITE / 4 else 1) if scale or memory_range[0] >= 0 else memory_range[1]
    grey_range = min(0, memory_range[0]), max(white, memory_range[1]) if not scale else white
    areas = np.array([_find_painted_area(cue, memory.rows, grey_range, bool(scale)) for cue in cues.rows])
    if not areas.any():
        return cues
    note = f"{cues.source}: {areas.mean(axis=1).max():.0%} of a cue is painted in one grey, and is read as unknown"
    values = np.where(areas.reshape(cues.values.shape), np.float32("nan"), cues.values)
    return replace(cues, values=values, notes=(*cues.notes, note))


def list_black_area_notes(cues: Patterns, memory: Patterns) -> tuple[str, ...]:
    """Return a note if one of `cues` has far more pixels at 0 than any image of `memory`."""
    fraction = np.mean(cues.rows == 0, axis=1).max() if memory.are_images else 0
    if fraction < MIN_BLACK_FRACTION or memory.values.real.min() < 0:
        return ()
    if fraction < MIN_BLACK_FRACTION + np.mean(memory.rows == 0, axis=1).max():
        return ()
    return (f"{cues.source}: {fraction:.0%} of a cue is 0, which counts as black; unknown is NaN, or transparent",)


def _are_real_images(cues: Patterns, memory: Patterns) -> bool:
    return memory.are_images and not np.iscomplexobj(cues.values) and not np.iscomplexobj(memory.values)


def _find_painted_area(
    cue: NDArray[Any], images: NDArray[Any], grey_range: tuple[float, float], is_black_and_white: bool
) -> NDArray[np.bool_]:
    """Paint is a spike in the histogram of the greys of `cue` that none of the stored `images` explains."""
    black, white = grey_range
    margin, no_area = BLACK_WHITE_MARGIN * (white - black), np.zeros(len(cue), bool)
    levels, counts = np.unique(cue[(cue > black + margin) & (cue < white - margin)], return_counts=True)
    second_count, count = np.sort(np.r_[0, 0, counts])[-2:]
    is_only_grey = is_black_and_white and len(levels) == 1
    min_count = max(MIN_PAINTED_FRACTION * len(cue), MIN_PAINTED_PIXEL_COUNT, MIN_SPIKE_RATIO * second_count)
    if count < min_count and not is_only_grey:
        return no_area
    level = float(levels[counts.argmax()])
    is_extreme = level in (np.nanmin(cue), np.nanmax(cue))  # Then it may be the ink or the paper of a faded copy.
    if is_extreme and is_black_and_white:
        return no_area
    pixels = images[:, np.flatnonzero(cue == level)[:: max(1, count // SAMPLED_PIXEL_COUNT)]]
    medians = np.median(pixels, axis=1)
    is_uniform = np.mean(pixels == medians[:, None], axis=1) >= 0.9
    is_grey = (medians > black + margin) & (medians < white - margin)
    if np.any(is_uniform & (is_grey | is_extreme)) and not is_black_and_white:
        return no_area
    return np.abs(cue - level) <= PAINT_TOLERANCE * (white - black)
