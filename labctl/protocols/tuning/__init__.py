"""The best ramp for two unlike spins. It is a shortcut to the paper's final states, and is not adiabatic."""

from labctl.protocols.tuning.result import TuningResult
from labctl.protocols.tuning.tune import check_tuned_ramp, tune, with_tuned_ramp

__all__ = ["TuningResult", "check_tuned_ramp", "tune", "with_tuned_ramp"]
