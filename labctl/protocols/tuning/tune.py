"""Tuning a ramp for a sample and an instrument, and checking a schedule before it is played."""

from math import sqrt
from pathlib import Path

from analysis.classify import select_patterns
from labctl.errors import InputError
from labctl.protocols.tuning import trials
from labctl.protocols.tuning.result import CaseOverlaps, TuningResult
from labctl.settings.experiment import TABLE_1, Case, Experiment, LinearRamp
from labctl.settings.sample import Sample
from labctl.settings.setup import Setup
from labctl.settings.tuned import TunedRamp
from labctl.simulation.ramp import simulate_ramp
from labctl.simulation.states import compute_overlap, get_populations
from labctl.simulation.targets import list_target_patterns, make_target_state
from labctl.spin_system import SpinSystem
from pulseprograms.config import SpectrometerConfig
from pulseprograms.limits import HARD_PULSES_PER_SCAN
from pulseprograms.ramps import RampStep

MAX_FIELD_HZ, MAX_OFFSET_HZ = 600.0, 300.0  # The field is the paper's.
MAX_UNSCALED_J_HZ = 250.0  # Above this, both maxima grow in proportion to J.
POPULATION_MARGIN = 0.1  # What the ramp must leave for noise, and for the errors of the preparation and the read-out.
_TABLE_1_WEIGHTS = [(case, case.ramp_weight) for case in TABLE_1]


def tune(sample: str | Path | Sample = "formate", instrument: str | Path = "virtual") -> TuningResult:
    """Return the best ramp for `sample`, within the limits of `instrument` and with its calibration.

    `sample` is built in or a file, and has two unlike spins. `instrument` is "virtual" or a file.
    """
    table = {"sample": sample if isinstance(sample, Sample) else str(sample), "instrument": str(instrument)}
    setup = Setup.resolve(Experiment.from_table(table, "tune"))
    system, ramp = _get_spin_system(setup), _optimize_ramp(setup)
    check_tuned_ramp(setup, ramp)
    overlaps = tuple(_compute_overlaps(system, ramp, case, w) for case, w in _TABLE_1_WEIGHTS)
    return TuningResult(setup.sample.name, ramp, overlaps)


def with_tuned_ramp(setup: Setup) -> Setup:
    """Return `setup` with the schedules of its tuned ramp filled in. Those that it holds already stay."""
    ramp = setup.protocol.ramp
    if not (isinstance(ramp, TunedRamp) and ramp.pending):
        return setup
    return setup.model_copy(update={"protocol": setup.protocol.model_copy(update={"ramp": _optimize_ramp(setup)})})


def check_tuned_ramp(setup: Setup, ramp: TunedRamp) -> None:
    """Raise `InputError` if `ramp`, whoever wrote it, could leave a case wrong or undecided with `setup`."""
    system = _get_spin_system(setup)
    for case, w in _TABLE_1_WEIGHTS:
        populations = get_populations(trials.simulate_trials(system, ramp.schedule(w), case.cue))
        expected = list_target_patterns(w, case.cue)
        if any(select_patterns(row, POPULATION_MARGIN) != expected for row in populations):
            raise InputError(
                f"sample {setup.sample.name!r}: the tuned ramp would not give a safe verdict for {case.title} with the "
                f"rf {trials.RF_ERROR:.0%} or the spins {trials.DETUNING_HZ:g} Hz off. It needs J well above that, T2 "
                "above 1/J, and limits that allow a field near J for a time near 1/J"
            )


def _get_spin_system(setup: Setup) -> SpinSystem:
    setup.sample.get_spin_pair("a tuned ramp")
    setup.sample.require_relaxation_times("a tuned ramp")
    return setup.sample.spin_system


def _optimize_ramp(setup: Setup) -> TunedRamp:
    from labctl.protocols.tuning.optimizer import RampBounds, optimize_schedule  # It imports numba.

    system, config = _get_spin_system(setup), setup.config
    rf_s = min(config.limits.long_pulse_ms / 1e3, config.limits.rf_duty * setup.recycle_s)
    duration_s = max(rf_s / 2, rf_s - HARD_PULSES_PER_SCAN * config.limits.hard_pulse_us / 1e6)
    scale = max(1, abs(system.couplings_hz[0][1]) / MAX_UNSCALED_J_HZ)
    fields_hz = tuple(min(scale * MAX_FIELD_HZ, _compute_max_field_hz(config, isotope)) for isotope in config.isotopes)
    minus = optimize_schedule(system, RampBounds(fields_hz, scale * MAX_OFFSET_HZ, duration_s))
    plus = tuple(RampStep(step.duration_s, -step.offset_hz, tuple(-hz for hz in step.fields_hz)) for step in minus)
    return TunedRamp.from_schedules(config.isotopes, minus, plus)


def _compute_max_field_hz(config: SpectrometerConfig, isotope: str) -> float:
    channel = config.channels[isotope]
    power_w = min(channel.power_w, config.limits.max_power_w[isotope])
    return min(config.limits.long_pulse_hz, sqrt(power_w / channel.compute_power_w(1)))


def _compute_overlaps(system: SpinSystem, ramp: TunedRamp, case: Case, w: int) -> CaseOverlaps:
    target, j_hz = make_target_state(w, case.cue), system.couplings_hz[0][1]
    states = trials.simulate_trials(system, ramp.schedule(w), case.cue)
    overlaps = [compute_overlap(state, target) for state in states]
    paper_schedule = LinearRamp().scale_to_coupling(j_hz).make_schedule(w, case.cue, j_hz)
    return CaseOverlaps(
        case,
        overlap=overlaps[trials.IDEAL_TRIAL],
        with_rf_errors=min(overlaps[trials.RF_ERROR_TRIALS]),
        detuned=min(overlaps[trials.DETUNED_TRIALS]),
        paper=compute_overlap(simulate_ramp(system, paper_schedule, case.cue), target),
    )
