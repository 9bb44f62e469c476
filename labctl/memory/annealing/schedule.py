"""The anneal as stages of a fourth-order splitting: evolution under H_p, then a rotation by the driver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from labctl.memory.ising import Floats
from labctl.memory.options import ScheduleKind

# Blanes and Moan's six-stage method: the fractions of a step for H_p, and for the driver between them.
_A = [0.0792036964311957, 0.353172906049774, -0.0420650803577195]
_B = [0.209515106613362, -0.143851773179818]
PROBLEM_FRACTIONS = np.array([*_A, 1 - 2 * sum(_A), *_A[::-1]])
DRIVER_FRACTIONS = np.array([*_B, 0.5 - sum(_B), 0.5 - sum(_B), *_B[::-1]])
RADIANS_PER_STEP = 2.7
MAX_SEGMENT_STEP_COUNT = 64


class Stages(NamedTuple):
    """Stage k is exp(−i·angles[k]·H_i)·exp(−i·durations[k]·H_p)."""

    durations: Floats
    angles: Floats


@dataclass(frozen=True, eq=False)
class AnnealSchedule(ABC):
    """Λ falls from `field` to zero in `time`. At Λ = `crossover_field` the driver is as fast as H_p.

    Each of the `step_count` steps covers an equal part of `total_phase`, so the steps lengthen as the field falls.
    """

    kind: ClassVar[ScheduleKind]

    time: float
    field: float
    crossover_field: float
    step_count: int = 1

    @property
    @abstractmethod
    def total_phase(self) -> float:
        """The measure that the steps divide, in radians: about ∫(Λ + crossover_field)dt."""

    @abstractmethod
    def compute_step_time(self, step: int) -> float:
        """Return the start time of `step`."""

    @abstractmethod
    def compute_fields(self, times: ArrayLike) -> Floats:
        """Return Λ at each of `times`."""

    @abstractmethod
    def compute_fractions(self, fields: ArrayLike) -> Floats:
        """Return t/time at which Λ has each of the values `fields`."""

    @abstractmethod
    def integrate_field(self, start: float, spans: Floats) -> Floats:
        """Return ∫Λ dt over each of the consecutive intervals of length `spans` from the time `start`."""

    @property
    def stage_count(self) -> int:
        return len(DRIVER_FRACTIONS) * self.step_count + 1

    def count_equal_steps(self, first_step: int) -> int:
        """Return how many steps from `first_step` on may have one length."""
        return min(math.ceil(self.step_count / 12), MAX_SEGMENT_STEP_COUNT, self.step_count - first_step)

    def iterate_segments(self, until_step: int | None = None) -> Iterator[Stages]:
        """Yield runs of equal steps up to `until_step`, so that a few phase tables serve a whole run."""
        first_step, last_step = 0, self.step_count if until_step is None else until_step
        carried_duration = 0.0  # A step ends as the next begins, with H_p, so the two are one stage.
        while first_step < last_step:
            count = min(self.count_equal_steps(first_step), last_step - first_step)
            start = self.compute_step_time(first_step)
            step_length = (self.compute_step_time(first_step + count) - start) / count
            durations = np.tile(step_length * PROBLEM_FRACTIONS[:-1], count)
            end_duration = step_length * PROBLEM_FRACTIONS[-1]
            durations[:: len(DRIVER_FRACTIONS)] += np.r_[carried_duration, np.full(count - 1, end_duration)]
            yield Stages(durations, self.integrate_field(start, np.tile(step_length * DRIVER_FRACTIONS, count)))
            first_step, carried_duration = first_step + count, end_duration
        yield Stages(np.array([carried_duration]), np.zeros(1))


class LinearSchedule(AnnealSchedule):
    """The paper's schedule, Λ = field·(1 − t/time)."""

    kind = "linear"

    @property
    def total_phase(self) -> float:
        return self.time * (self.field / 2 + self.crossover_field)

    def compute_step_time(self, step: int) -> float:
        max_frequency = self.field + self.crossover_field
        phase = (self.field / 2 + self.crossover_field) * step / self.step_count
        return self.time * 2 * phase / (max_frequency + math.sqrt(abs(max_frequency**2 - 2 * self.field * phase)))

    def compute_fields(self, times: ArrayLike) -> Floats:
        return self.field * (1 - np.asarray(times, float) / self.time)

    def compute_fractions(self, fields: ArrayLike) -> Floats:
        return 1 - np.asarray(fields, float) / self.field

    def integrate_field(self, start: float, spans: Floats) -> Floats:
        return spans * self.compute_fields(start + np.cumsum(spans) - spans / 2)
