"""The options of one recall, and their validation."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from labctl.errors import InputError
from labctl.memory.ising import Floats
from labctl.memory.limits import Limits
from labctl.memory.options import (
    COUPLING_RULES,
    Coding,
    Driver,
    Model,
    ProgressCallback,
    Rule,
    ScheduleKind,
    check_options,
)
from labctl.memory.patterns import Patterns

COUNT_ADVICE = "ask for fewer cues, --top results or --shots"
MAX_WEIGHT = 1e12

_GROUND_OPTIONS = {"driver", "gamma", "field", "shots", "spectrum"}
# The rules that each model stores by, and the options that it uses.
MODELS: dict[str, tuple[tuple[str, ...], set[str]]] = {
    "adiabatic": (get_args(Rule), _GROUND_OPTIONS | {"time", "steps", "schedule", "dephasing"}),
    "ground": (get_args(Rule), _GROUND_OPTIONS),
    "hopfield": (COUPLING_RULES, {"gamma", "shots"}),
    "holographic": (("hebb", "projection"), {"coding"}),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class RecallRequest:
    """The keywords of `recall`. None selects the default."""

    model: Model
    rule: Rule | None
    weights: Floats | None
    driver: Driver | None
    gamma: float | None
    time: float | None
    field: float | None
    steps: int | None
    schedule: ScheduleKind | None
    dephasing: float | None
    coding: Coding | None
    sequence: int | None
    top: int
    shots: int | None
    spectrum: bool | None
    seed: int
    limits: Limits
    progress: ProgressCallback | None

    @property
    def couplings(self) -> Floats | None:
        """The user's weights where they are the Ising couplings, rather than a sequence's transitions."""
        return None if self.sequence else self.weights


def convert_weights(weights: ArrayLike) -> Floats:
    """Return `weights` as a square matrix of floats. Raise InputError for any other shape or a non-finite value."""
    try:
        matrix = np.asarray(weights)
    except ValueError:
        raise InputError("weights: the rows differ in length; expected an N×N matrix") from None
    if matrix.dtype.kind not in "iuf" or matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise InputError(f"weights: expected a real N×N matrix, but got {matrix.dtype} of shape {matrix.shape}")
    if not np.all(np.abs(matrix) <= MAX_WEIGHT):
        raise InputError(f"weights: the largest is {np.abs(matrix).max():g}; expected numbers up to {MAX_WEIGHT:g}")
    return matrix.astype(float)


def validate_request(request: RecallRequest, memory: Patterns, cues: Patterns) -> tuple[str, ...]:
    """Raise InputError if `request` is invalid for `memory` and `cues`, and return notes on what it ignores."""
    check_options(**vars(request))
    rules, used = MODELS[request.model]
    if request.rule not in (None, *rules):
        raise InputError(f"the {request.model} model has no {request.rule} memory; choose {', '.join(rules)}")
    if request.sequence and len(cues.rows) > 1:
        raise InputError(f"{cues.source}: there are {len(cues.rows)} cues, but a sequence starts from one")
    if request.steps and request.time is None and "steps" in used:
        raise InputError("the steps that an anneal needs depend on its time; give --time with --steps")
    all_options = sorted(set().union(*(options for _, options in MODELS.values())))
    unused = [name for name in all_options if name not in used and getattr(request, name) is not None]
    notes = (f"the {request.model} model ignores {', '.join(unused)}",) if unused else ()
    return notes + _validate_weights(request, memory)


def _validate_weights(request: RecallRequest, memory: Patterns) -> tuple[str, ...]:
    neuron_count = memory.rows.shape[1]
    if request.weights is not None and len(request.weights) != neuron_count:
        size = len(request.weights)
        raise InputError(f"weights: the matrix is {size}×{size}, but the patterns have {neuron_count} points")
    if (couplings := request.couplings) is None:
        return ()
    if request.model == "holographic":
        raise InputError("the holographic model stores patterns, and takes weights only for a sequence")
    if request.rule:
        raise InputError(f"both weights and the rule {request.rule!r} define the couplings; give one of them")
    if np.allclose(couplings, couplings.T, atol=1e-9 * np.abs(couplings).max()):
        return ()
    return ("an Ising energy has only the symmetric part of the weights; give `sequence` to use the whole matrix",)
