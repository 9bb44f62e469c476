"""The annealing ramp of two unlike spins: a schedule that holds the memory, played with a cue."""

from dataclasses import dataclass

from pulseprograms.errors import ProgramError
from pulseprograms.sequence import Shape, Stage

type Cue = tuple[int, ...]  # For each neuron −1, +1, or 0 for unknown.


@dataclass(frozen=True)
class RampStep:
    """H = 2π[J·IzSz + offset·(ξ₁Iz + ξ₂Sz) + x·Ix + y·Iy + x′·Sx + y′·Sy], with each neuron's field as x + iy."""

    duration_s: float
    offset_hz: float
    fields_hz: tuple[complex, ...]


type Schedule = tuple[RampStep, ...]


def make_linear_schedule(
    w: int, *, duration_s: float = 0.05, step_count: int = 100, peak_hz: float = 600.0, offset_hz: float = 100.0
) -> Schedule:
    """Return the paper's ramp: a field that falls from `peak_hz` to zero, sampled at the middle of each step.

    `offset_hz` is the cue's strength, and `w` the memory's weight times the sign of J. J cannot change sign, so for
    w = +1 every other term does, and the spins follow the highest eigenstate.
    """
    fields_hz = (w * peak_hz * (1 - (index + 0.5) / step_count) for index in range(step_count))
    return tuple(RampStep(duration_s / step_count, -w * offset_hz, (field_hz, field_hz)) for field_hz in fields_hz)


def make_ramp_shape(schedule: Schedule, cue: Cue, isotopes: tuple[str, ...]) -> Shape:
    """Return the shape that plays `schedule` with `cue` on `isotopes`, which are in the neurons' order."""
    if len(durations_s := {step.duration_s for step in schedule}) != 1:
        raise ProgramError(f"the ramp's steps have {len(durations_s)} different values of duration_s; expected one")
    offsets_hz = tuple(tuple(step.offset_hz * value for value in cue) for step in schedule)
    return Shape(isotopes, schedule[0].duration_s, tuple(step.fields_hz for step in schedule), offsets_hz)


def make_ramp(schedule: Schedule, cue: Cue, isotopes: tuple[str, ...]) -> Stage:
    """Return the stage that holds `make_ramp_shape(schedule, cue, isotopes)`."""
    return Stage(f"ramp with the cue {tuple(cue)}", (make_ramp_shape(schedule, cue, isotopes),))
