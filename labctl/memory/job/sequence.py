"""Recall of a sequence: asymmetric weights turn each recalled state into the cue of the next recall."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.errors import InputError
from labctl.memory.job.holographic import HolographicRecaller
from labctl.memory.job.ising import IsingRecaller
from labctl.memory.job.request import RecallRequest
from labctl.memory.results import RecallResult, RecallSequence
from labctl.memory.transitions import CycleWeights


def recall_sequence(
    recaller: IsingRecaller | HolographicRecaller, start: RecallResult, request: RecallRequest
) -> RecallSequence:
    """Return the `request.sequence` steps that `recaller` recalls after `start`, the result for the user's cue."""
    assert request.sequence is not None
    memory, limits = start.memory, request.limits
    limits.check_memory(request.sequence * (2000 + 100 * start.cue.size), "this sequence", "ask for fewer steps")
    cycle_length = 0 if request.weights is not None else _count_cycle(recaller.patterns, memory.source)
    weights = request.weights if request.weights is not None else _make_weights(recaller, cycle_length, request)
    steps, results_by_state = [start], dict[bytes, RecallResult]()
    for _ in range(request.sequence):
        limits.check_deadline()
        state = steps[-1].results[0].pattern
        if state.tobytes() not in results_by_state:  # A cycle repeats its recalls.
            cue = recaller.convert_local_fields(weights @ state)
            (results_by_state[state.tobytes()],) = recaller.recall_cues(cue[None], f"step {len(steps)}")
        steps.append(results_by_state[state.tobytes()])
    notes = _list_tie_notes(steps[:-1]) + (_list_cycle_notes(steps, cycle_length) if cycle_length else ())
    return RecallSequence(replace(start, notes=start.notes + notes), steps[1:])


def _count_cycle(patterns: NDArray[Any], source: str) -> int:
    """Return the number of patterns in the cycle. A last pattern that repeats the first only closes it."""
    count = len(patterns) - (len(patterns) > 1 and np.array_equal(patterns[0], patterns[-1]))
    first_indices: dict[bytes, int] = {}
    for index, pattern in enumerate(patterns[:count]):
        if (first := first_indices.setdefault(pattern.tobytes(), index)) != index:
            raise InputError(
                f"{source}: patterns {first} and {index} are equal, but a state has only one successor; "
                "give each pattern of the cycle once"
            )
    return count


def _make_weights(recaller: IsingRecaller | HolographicRecaller, count: int, request: RecallRequest) -> CycleWeights:
    patterns, uses_projection = recaller.patterns[:count], request.rule != "hebb"
    description, advice = f"the weights of a cycle of {count} patterns", "use fewer or smaller patterns"
    request.limits.check_memory(64 * patterns.size, description, advice)
    request.limits.check_time(1e-9 * patterns.size * min(patterns.shape) * uses_projection, description, advice)
    return CycleWeights(patterns, uses_projection, request.model == "holographic" and recaller.memory.are_images)


def _list_tie_notes(steps: list[RecallResult]) -> tuple[str, ...]:
    for number, step in enumerate(steps):
        if len(step.best) > 1:
            name = f"step {number}" if number else "the cue"
            return (f"{name} recalls several states about equally, and the sequence continues from the first",)
    return ()


def _list_cycle_notes(steps: list[RecallResult], cycle_length: int) -> tuple[str, ...]:
    indices = [step.results[0].memory_index for step in steps]
    for number, (index, next_index) in enumerate(pairwise(indices), 1):
        if index is None or next_index is None or (index + 1 - next_index) % cycle_length:
            return (f"step {number} does not follow the stored cycle; the patterns may be too many or too correlated",)
    return ()
