"""From each step's signals to its value or sign: the one analysis for automatic and manual calibrations."""

from collections.abc import Callable

from labctl.protocols.calibration.evaluation import coupling_signs, curves, resonances, signs
from labctl.protocols.calibration.evaluation.data import SeriesData, StepResult, StepResults, get_result
from labctl.protocols.calibration.steps import Kind

__all__ = ["SeriesData", "StepResult", "StepResults", "evaluate_series", "get_result"]

EVALUATORS: dict[Kind, Callable[[SeriesData], StepResult]] = {
    "search": resonances.evaluate_search,
    "reference": resonances.evaluate_reference,
    "pulse": curves.evaluate_pulse,
    "phase": signs.evaluate_phase_sign,
    "transfer": signs.evaluate_transfer,
    "signs": coupling_signs.evaluate_coupling_signs,
    "offset": signs.evaluate_shape_phase,
    "t1": curves.evaluate_t1,
    "weak": curves.evaluate_weak_field,
    "t2": curves.evaluate_t2,
}


def evaluate_series(data: SeriesData) -> StepResult:
    """Return what the signals in `data` measure."""
    return EVALUATORS[data.step.kind](data)
