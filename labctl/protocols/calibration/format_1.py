"""The steps in which a manual calibration of release 0.1.0 differs, so that data acquired from it can be evaluated.

It read the offset sign from a selective inversion, and did not measure the phase at low power.
"""

from functools import cached_property

import numpy as np

from labctl.protocols.calibration.evaluation import SeriesData, StepResult, evaluate_series
from labctl.protocols.calibration.evaluation.signs import read_sign
from labctl.protocols.calibration.plan import Point, Series, round_times, scale_to_limit
from pulseprograms.calibration import make_weak_nutation
from pulseprograms.readouts import make_sign_check
from pulseprograms.sequence import Y

MIN_CONTRAST = 0.4  # In thermal lines.


class Format1Series(Series):
    @cached_property
    def points(self) -> list[Point]:
        estimate = self.estimate
        if self.step.kind == "offset":
            return [Point(make_sign_check(self.isotope, estimate.couplings_hz[self.step.label][0], crusher=None))]
        if self.step.kind == "weak":
            durations_s = np.array(estimate.preset.weak_flips_deg) / 360 / estimate.weak_field_hz
            return [
                Point(make_weak_nutation(self.isotope, estimate.weak_field_hz, time_s, Y, self.relay), time_s)
                for time_s in round_times(scale_to_limit(durations_s, self.config.limits.long_pulse_ms * 0.9e-3))
            ]
        return Series(self.step, estimate).points


def evaluate_format_1_series(data: SeriesData) -> StepResult:
    """Return what the signals of a `Format1Series` measure. Its selective pulse is aimed at the line of lower ppm."""
    if data.step.kind != "offset":
        return evaluate_series(data)
    lower, higher = data.lines[0].real
    fault = "the selective pulse did not invert one line: check the shape's power"
    return read_sign(data, higher - lower, 2 * data.mean_errors[0], MIN_CONTRAST, fault)
