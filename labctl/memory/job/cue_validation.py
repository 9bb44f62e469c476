"""Cues that allow several answers: through a tie, or through 0s that may mean −1 as well as unknown."""

import numpy as np

from labctl.errors import InputError
from labctl.memory.bipolar import BipolarScale
from labctl.memory.output import MAX_PRINTED_LENGTH
from labctl.memory.patterns import Patterns
from labctl.memory.results import RecallResult


def list_tie_notes(result: RecallResult) -> tuple[str, ...]:
    """Return a note if the cue of `result` is blank, or its best patterns tie."""
    if np.isnan(result.cue).all():
        return ("the cue is blank, so the result shows the memory alone",)
    return ("the best results tie, so the cue does not determine one pattern",) * (len(result.best) > 1)


def mask_ambiguous_cues(cues: Patterns, memory: Patterns) -> list[bool]:
    """Return for each of `cues` whether its 0s could be −1 as well as unknown, against a `memory` of ±1.

    `cues` must have passed through `bipolar.resolve_zeros`, which leaves only the 0s that the notation doesn't define.
    """
    rows = cues.rows
    if cues.has_8_bit_scale or np.any(rows == -1) or BipolarScale.from_memory(memory) != BipolarScale(-1, 1):
        return [False] * len(rows)
    return (np.any(rows == 0, axis=1) & np.all((rows == 0) | (rows == 1), axis=1)).tolist()


def validate_ambiguous_cue(result: RecallResult, cues: Patterns, index: int) -> tuple[str, ...]:
    """Return a note on cue `index` of `cues`, whose 0s were read as unknown to give `result`.

    Raise InputError unless the recalled patterns are also the nearest ones with 0 read as −1. An array against an
    array of ±1 is exempt: there, a product with a mask is the usual way to make a partial cue.
    """
    cue, memory = cues.rows[index], result.memory
    name = cues.source if len(cues.rows) == 1 else f"{cues.source}, cue {index + 1}"
    if not cues.notation == memory.notation == "array":
        overlaps = memory.rows @ (2.0 * cue - 1)
        if not all(m.memory_index is not None and overlaps[m.memory_index] == overlaps.max() for m in result.best):
            shown, ellipsis = cue[:MAX_PRINTED_LENGTH], "..." * (len(cue) > MAX_PRINTED_LENGTH)
            full, partial = ("".join(np.where(shown, "+", symbol)) + ellipsis for symbol in "-?")
            raise InputError(
                f"{name}: its 0s are ambiguous beside the ±1 of {memory.source}; "
                f"write {full} if 0 is the neuron −1, or {partial} if 0 is unknown"
            )
    return (f"{name}: 0 is read as unknown; write -1 for the neuron −1",)
