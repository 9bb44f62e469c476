"""The local adiabatic schedule of Roland and Cerf: dΛ/dt ∝ −gap², so the field falls slowly where the gap is small."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicHermiteSpline, PPoly

from labctl.memory.annealing.schedule import AnnealSchedule
from labctl.memory.ising import Floats

MAX_SEGMENT_FREQUENCY_RATIO = 1.2
RADIANS_PER_E_FOLD = 6.0  # A short anneal needs steps to follow Λ, even where they accumulate little phase.
REFINEMENT_GAP = 1e-3  # Below this gap, the splitting's shift of the levels matters.


@dataclass(frozen=True, eq=False, kw_only=True)
class OptimalSchedule(AnnealSchedule):
    """`gaps` are the gaps at `fields`, which descend from `field` to zero densely enough for linear interpolation."""

    kind = "optimal"

    fields: Floats
    gaps: Floats

    @property
    def refinement(self) -> float:
        """The factor on the step count that keeps the fourth-order error in the levels well below the minimum gap.

        The field dwells at the avoided crossing, so a shift of the crossing by a part of its width would spoil it.
        """
        return max(1, REFINEMENT_GAP / max(self.gaps.min(), 1 / self.time)) ** 0.25

    @property
    def total_phase(self) -> float:
        return float(self._phases[-1])

    def compute_step_time(self, step: int) -> float:
        return float(np.interp(self.total_phase * step / self.step_count, self._phases, self._spline.x))

    def compute_fields(self, times: ArrayLike) -> Floats:
        return self._spline(times)

    def compute_fractions(self, fields: ArrayLike) -> Floats:
        return np.interp(-np.asarray(fields, float), -self.fields, self._spline.x) / self.time

    def integrate_field(self, start: float, spans: Floats) -> Floats:
        return np.diff(self._integral(start + np.r_[0, np.cumsum(spans)]))

    def count_equal_steps(self, first_step: int) -> int:
        count = super().count_equal_steps(first_step)
        while count > 1:
            times = [self.compute_step_time(step) for step in (first_step, first_step + count)]
            first_frequency, last_frequency = self.compute_fields(times) + self.crossover_field
            if first_frequency <= MAX_SEGMENT_FREQUENCY_RATIO * last_frequency:
                break
            count //= 2
        return count

    @cached_property
    def _spline(self) -> CubicHermiteSpline:
        """Λ against time. Over an interval in which the gap is linear, ∫dΛ/gap² is ΔΛ/(gap₁·gap₂)."""
        integrals = np.r_[0, np.cumsum(-np.diff(self.fields) / (self.gaps[:-1] * self.gaps[1:]))]
        rate = integrals[-1] / self.time
        return CubicHermiteSpline(integrals / rate, self.fields, -rate * self.gaps**2)

    @cached_property
    def _integral(self) -> PPoly:
        return self._spline.antiderivative()

    @cached_property
    def _phases(self) -> Floats:
        times, frequencies = self._spline.x, self.fields + self.crossover_field
        e_folds = np.log(frequencies[0] / frequencies)
        return self._integral(times) + self.crossover_field * times + RADIANS_PER_E_FOLD * e_folds
