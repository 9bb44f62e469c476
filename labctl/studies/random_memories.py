"""Random memories for the studies, each with a cue for one of its patterns."""

import numpy as np
from numpy.typing import ArrayLike

from labctl.errors import InputError
from labctl.memory.figures import BLUE, GREEN, GREY, ORANGE
from labctl.memory.options import Rule, check_options
from labctl.memory.problem import RecallProblem

COLORS = (GREY, GREEN, BLUE, ORANGE)


def make_random_problem(
    seed: tuple[int, ...],
    neuron_count: int,
    pattern_count: int,
    rule: Rule,
    known_fraction: float,
    noise: float,
    gamma: float | None,
) -> RecallProblem:
    """Draw `pattern_count` distinct patterns from `seed`, and a cue for pattern 0.

    The cue gives the first `known_fraction` of the neurons, each inverted with probability `noise`.
    """
    rng = np.random.default_rng(seed)
    drawn: dict[bytes, np.ndarray] = {}
    while len(drawn) < pattern_count:
        pattern = rng.choice(np.array([-1, 1], np.int8), neuron_count)
        drawn[pattern.tobytes()] = pattern
    stored = np.array(list(drawn.values()))
    cue = (
        stored[0]
        * (np.arange(neuron_count) < round(known_fraction * neuron_count))
        * np.where(rng.random(neuron_count) < noise, -1, 1)
    )
    return RecallProblem.from_arrays(stored, cue, rule, gamma)


def validate_study(
    neuron_count: int, pattern_count: int, known_fraction: float, noise: float, trial_count: int, **options: object
) -> None:
    """Raise InputError if a study's sizes, fractions or `options` of `recall` are out of range."""
    check_options(**options)
    if neuron_count < 2 or pattern_count < 1 or pattern_count.bit_length() > neuron_count:
        raise InputError(
            f"{neuron_count} neurons cannot hold {pattern_count} patterns; give more neurons or fewer patterns"
        )
    if not (0 <= known_fraction <= 1 and 0 <= noise <= 1):
        raise InputError(f"known is {known_fraction} and noise is {noise}; both must lie between 0 and 1")
    validate_trial_count(trial_count)


def validate_trial_count(trial_count: int) -> None:
    """Raise InputError if `trial_count` is too small for an error bar."""
    if trial_count < 2:
        raise InputError(f"trials is {trial_count}; an error bar needs at least 2")


def summarize_mean(name: str, values: ArrayLike) -> dict[str, float]:
    """Return the columns `name` and `name_err`: the mean of `values`, and its standard error."""
    standard_error = np.std(np.asarray(values), ddof=1) / np.sqrt(np.size(values))
    return {name: round(float(np.mean(np.asarray(values))), 6), f"{name}_err": round(float(standard_error), 6)}
