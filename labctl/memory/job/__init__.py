"""`recall`, the one function behind the command, the service and the notebook."""

from __future__ import annotations  # So that a notebook shows signatures as they are written.

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from labctl.errors import InputError
from labctl.memory import bipolar
from labctl.memory.job import cue_validation, grey_levels
from labctl.memory.job.holographic import HolographicRecaller
from labctl.memory.job.ising import IsingRecaller
from labctl.memory.job.request import RecallRequest, convert_weights, validate_request
from labctl.memory.job.sequence import recall_sequence
from labctl.memory.limits import Limits
from labctl.memory.options import Coding, Driver, Model, ProgressCallback, Rule, ScheduleKind
from labctl.memory.patterns import Patterns
from labctl.memory.reading import Source, read_patterns
from labctl.memory.results import RecallBatch, RecallResult, RecallSequence


def recall(
    memory: Source | None,
    cue: Source,
    *,
    model: Model | None = None,
    rule: Rule | None = None,
    weights: ArrayLike | None = None,
    driver: Driver | None = None,
    gamma: float | None = None,
    time: float | None = None,
    field: float | None = None,
    steps: int | None = None,
    schedule: ScheduleKind | None = None,
    dephasing: float | None = None,
    coding: Coding | None = None,
    sequence: int | None = None,
    top: int = 5,
    shots: int | None = None,
    spectrum: bool = False,
    seed: int = 0,
    size: int | tuple[int, int] | None = None,
    limits: Limits | None = None,
    progress: ProgressCallback | None = None,
) -> RecallResult | RecallBatch | RecallSequence:
    """Store some patterns, and recall the one that a partial or damaged cue represents.

    Energies are in the unit of the weights, and times in ħ over that unit. docs/memories.md has the defaults.

    Args:
        memory: A text file, a .npy file, a directory or list of images, a list of lines, or an array. A matrix holds a
            pattern in each row, so put a single image in a list. It may be None if `weights` is given.
        cue: The same, or a line such as "-+-?". `?`, NaN, a bipolar 0 and a masked or transparent pixel are unknown.
            Several cues give a `RecallBatch`.
        model: By default "holographic" for images and analogue values, and "adiabatic" for patterns of ±1.
        rule: How the patterns are stored; the command's `--memory`.
        weights: An N×N matrix. Its symmetric part replaces the rule's couplings or, with `sequence`, the whole matrix
            maps each state to the next cue.
        driver: The anneal's initial Hamiltonian H_i.
        gamma: The cue's weight Γ.
        time: The anneal's length.
        field: The driver's initial strength Λ.
        steps: The number of splitting steps, at least as many as convergence needs.
        schedule: The course of Λ in time.
        dephasing: Each neuron's dephasing rate 1/T2 during the anneal.
        coding: The holographic model's waves.
        sequence: Store the patterns as a cycle, and return a `RecallSequence` of this many steps after the cue.
        top: The number of results to list.
        shots: The number of simulated measurements, or of the Hopfield network's runs.
        spectrum: Whether to compute the lowest levels and the minimum gap.
        seed: For the shots and the Hopfield network.
        size: Scale every image to (width, height) pixels.
        limits: The maximum memory and time.
        progress: Called with (done, total).

    >>> recall(["++--", "+-+-"], "+-??").results[0].pattern.tolist()
    [1, -1, 1, -1]
    """
    limits = (limits or Limits()).restart_timer()
    size = (size, size) if isinstance(size, int) else size
    weight_matrix = None if weights is None else convert_weights(weights)
    if memory is not None:
        stored = bipolar.require_complete(read_patterns(memory, "the memory", size, limits))
    elif weight_matrix is not None and sequence is None:
        stored = Patterns(np.empty((0, len(weight_matrix)), np.int8), "the weights")
    else:
        raise InputError("the memory is None; give patterns, which only `weights` without `sequence` can replace")
    cues = bipolar.resolve_zeros(read_patterns(cue, "the cue", size, limits).reshape_like(stored), stored)
    cues = grey_levels.mask_painted_areas(grey_levels.match_grey_scale(cues, stored), stored)
    if model is None:
        is_bipolar = not stored.are_images and not coding and bipolar.BipolarScale.from_memory(stored)
        model = "adiabatic" if is_bipolar or (weights is not None and sequence is None) else "holographic"
    request = RecallRequest(
        model=model,
        rule=rule,
        weights=weight_matrix,
        driver=driver,
        gamma=gamma,
        time=time,
        field=field,
        steps=steps,
        schedule=schedule,
        dephasing=dephasing,
        coding=coding,
        sequence=sequence,
        top=top,
        shots=shots,
        spectrum=spectrum or None,
        seed=seed,
        limits=limits,
        progress=progress,
    )
    return _run_request(request, stored, cues)


def _run_request(
    request: RecallRequest, memory: Patterns, cues: Patterns
) -> RecallResult | RecallBatch | RecallSequence:
    notes = memory.notes + cues.notes + grey_levels.list_black_area_notes(cues, memory)
    notes += validate_request(request, memory, cues)
    recaller = (HolographicRecaller if request.model == "holographic" else IsingRecaller)(memory, request)
    results, is_ambiguous = [], cue_validation.mask_ambiguous_cues(cues, memory)
    for index, result in enumerate(recaller.recall_cues(recaller.convert_cues(cues), cues.source)):
        cue_notes = cue_validation.validate_ambiguous_cue(result, cues, index) if is_ambiguous[index] else ()
        results.append(replace(result, notes=notes + result.notes + cue_notes + cue_validation.list_tie_notes(result)))
    if request.sequence:
        return recall_sequence(recaller, results[0], request)
    return results[0] if len(results) == 1 else RecallBatch(results, cues.names or tuple(map(str, range(len(results)))))
