"""What the papers expect of a case. It goes into the report and can refuse a ramp, but has no part in a verdict."""

from functools import lru_cache

from analysis.classify import select_patterns
from labctl.errors import InputError
from labctl.memory.ising import find_ground_states
from labctl.protocols.compilation import get_expected_patterns
from labctl.protocols.tuning import check_tuned_ramp
from labctl.runs.case_result import Prediction
from labctl.runs.data import RunData
from labctl.settings.experiment import PAPER_GAMMA, Case, LinearRamp
from labctl.settings.measurements import CaseDataSets
from labctl.settings.sample import Sample
from labctl.settings.setup import Setup
from labctl.settings.tuned import TunedRamp
from labctl.simulation.ramp import simulate_ramp
from labctl.simulation.states import get_populations
from labctl.spin_system import SpinSystem
from pulseprograms.ramps import Cue, Schedule


def predict_case(data: RunData, case: CaseDataSets) -> Prediction | None:
    """Return what the labels of `case` lead one to expect, if they say enough."""
    if not case.cue:
        return None
    if data.setup and data.setup.is_compiled:
        if not (case.w or data.setup.protocol.memory):
            return None
        return Prediction(get_expected_patterns(data.setup.protocol, Case(w=case.w, cue=case.cue)), case.predicted)
    return predict_ramp(data.sample, data.setup, case.w, case.cue) if case.w and data.sample.is_unlike_pair else None


def predict_ramp(sample: Sample, setup: Setup | None, w: int, cue: Cue) -> Prediction:
    """Simulate the ramp of `setup`, or else the paper's, with as much relaxation as `sample` states."""
    j_hz = sample.get_spin_pair().j_hz
    schedule = (
        setup.make_schedule(w, cue) if setup else LinearRamp().scale_to_coupling(j_hz).make_schedule(w, cue, j_hz)
    )
    return _simulate_case(sample.spin_system, schedule, w, cue)


def check_ramp(setup: Setup) -> None:
    """Raise `InputError` if a built-in ramp would recall a wrong pattern on this sample. The user's own is played."""
    if isinstance(ramp := setup.protocol.ramp, TunedRamp):
        check_tuned_ramp(setup, ramp)
    elif setup.has_paper_ramp:
        for case in setup.protocol.cases:
            prediction = predict_ramp(setup.sample, setup, case.ramp_weight, case.cue)
            if select_patterns(prediction.populations or ()) not in ((), prediction.patterns):
                raise InputError(
                    f"sample {setup.sample.name!r}: with its J and T2, the paper's ramp would recall a wrong pattern "
                    f'for {case.title}. Set ramp = "tuned", or give your own ramp'
                )


@lru_cache(maxsize=64)
def _simulate_case(system: SpinSystem, schedule: Schedule, w: int, cue: Cue) -> Prediction:
    patterns = tuple(find_ground_states([[0, w], [w, 0]], cue, PAPER_GAMMA))
    return Prediction(patterns, tuple(get_populations(simulate_ramp(system, schedule, cue)).tolist()))
