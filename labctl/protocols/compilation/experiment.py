"""A compiled experiment: the sequences of its controls and cases, and what each case is predicted to give."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from labctl.errors import InputError
from labctl.memory.ising import Floats
from labctl.protocols.compilation.cache import load_or_compute
from labctl.protocols.compilation.error_cancellation import cancel_pulse_errors
from labctl.protocols.compilation.memory import compute_weights, explain_poor_recall, get_expected_patterns, plan_layers
from labctl.protocols.compilation.prediction import PreparationQuality, predict_populations, predict_preparation
from labctl.protocols.compilation.pulses import ProgressCallback, PulseLibrary
from labctl.settings.experiment import Case, Weight, format_neurons
from labctl.settings.setup import Setup
from labctl.spin_system import list_basis_states
from pulseprograms.compiler.anneal import CompiledAnneal, compile_anneal
from pulseprograms.compiler.layers import Layers
from pulseprograms.compiler.preparation import (
    PULSES_PER_BLOCK,
    PreparationCircuit,
    compile_preparation,
    optimize_preparation,
)
from pulseprograms.compiler.readouts import append_selective_readout, make_selective_sign_check
from pulseprograms.compiler.register import PulseTarget
from pulseprograms.ramps import Cue
from pulseprograms.sequence import Sequence, Shape, Stage

MAX_COMPILED_SPIN_COUNT = max(PULSES_PER_BLOCK)
MIN_PREPARATION_CORRELATION = 0.95
MIN_POPULATION_RATIO = 2.0  # Of a case's weakest ground state to any other state.


@dataclass(frozen=True)
class CompiledMemory:
    weights: Floats
    layers: Layers
    anneal: CompiledAnneal


@dataclass(frozen=True, eq=False)
class CompiledExperiment:
    """Every sequence ends in a selective read-out, so only the multiplet of the spin `label` is meaningful in it."""

    setup: Setup
    library: PulseLibrary
    memories: dict[Weight | None, CompiledMemory]  # By the cases' `w`, which is None for the experiment's `memory`.
    preparation: tuple[Stage, ...]
    preparation_quality: PreparationQuality
    excitations: dict[str, Shape]  # By label.
    _populations: dict[tuple[int | None, Cue], Floats] = field(default_factory=dict)

    def make_thermal_reference(self, label: str) -> Sequence:
        """Return the read-out of the spin `label` at thermal equilibrium."""
        return append_selective_readout((), self.excitations[label])

    def make_pseudo_pure_reference(self, label: str) -> Sequence:
        """Return the preparation, read out on the spin `label`."""
        return append_selective_readout(self.preparation, self.excitations[label])

    def make_sign_check(self, label: str) -> Sequence:
        """Return a sequence that inverts all lines of the spin `label`, unless its channel would reverse a cue."""
        inversions = next(iter(self.memories.values())).anneal.inversions
        return make_selective_sign_check(self.excitations[label], inversions[self.setup.sample.labels.index(label)])

    def make_anneal(self, case: Case) -> tuple[Stage, ...]:
        """Return what `case` plays between the pseudo-pure state and the read-out."""
        return self.memories[case.w].anneal.make_stages(case.cue)

    def make_case(self, case: Case, label: str) -> Sequence:
        """Return the preparation and the anneal of `case`, read out on the spin `label`."""
        return append_selective_readout(self.preparation + self.make_anneal(case), self.excitations[label])

    def get_expected_patterns(self, case: Case) -> tuple[tuple[int, ...], ...]:
        """Return the ground states of `case`."""
        return get_expected_patterns(self.setup.protocol, case)

    def get_ground_mask(self, case: Case) -> NDArray[np.bool_]:
        """Return which of the 2^N basis states are ground states of `case`."""
        patterns = self.get_expected_patterns(case)
        return np.array([tuple(state) in patterns for state in list_basis_states(len(case.cue)).tolist()])

    def predict_populations(self, case: Case) -> Floats:
        """Return the 2^N populations that the anneal of `case` makes of the pure state, with relaxation."""
        if (key := (case.w, case.cue)) not in self._populations:
            stages = self.make_anneal(case)
            self._populations[key] = predict_populations(self.library.system, self.library.offsets_hz, stages)
        return self._populations[key]

    @cached_property
    def preparation_signal(self) -> dict[str, float]:
        """By label, the pseudo-pure state's one line over the sum of that spin's thermal multiplet."""
        gammas = self.library.register.relative_gammas
        signal = self.preparation_quality.signal_fraction * sum(gammas) / (2 ** len(gammas) - 1)
        return {label: signal / gamma for label, gamma in zip(self.setup.sample.labels, gammas, strict=True)}


def compile_setup(setup: Setup, progress: ProgressCallback | None = None) -> CompiledExperiment:
    """Return the compiled experiment of `setup`, reusing what the cache holds.

    `progress` is called with (done, total, doing), and cancels by raising. Raises `InputError` with the reason if the
    sample can't recall the memory.
    """
    _validate_cases(setup)
    setup.sample.require_relaxation_times("compiling a memory")
    offsets_hz = tuple(round(offset_hz, 4) for offset_hz in setup.offsets_hz.values())
    library = PulseLibrary(
        setup.sample.spin_system, offsets_hz, setup.config, progress or (lambda done, total, doing: None)
    )
    labels, cases = setup.sample.labels, setup.protocol.cases
    try:
        memories = {w: _compile_memory(setup, library, case) for w, case in {case.w: case for case in cases}.items()}
        preparation, quality = _compile_preparation(setup, library)
        targets = [PulseTarget.for_spin(index, 90, len(labels)) for index in range(len(labels))]
        excitations = {
            label: pulse.shape
            for label, pulse in zip(labels, library.get_pulses(targets, "the read-out pulses"), strict=True)
        }
        experiment = CompiledExperiment(setup, library, memories, preparation, quality, excitations)
        for index, case in enumerate(cases):
            library.report_progress(index, len(cases), "predicting the cases")
            _check_prediction(experiment, case)
    except InputError as error:
        raise InputError(f"sample {setup.sample.name!r}: {error}") from None
    return experiment


def _validate_cases(setup: Setup) -> None:
    protocol, spin_count = setup.protocol, len(setup.sample.labels)
    spins = f"the sample {setup.sample.name!r} has {spin_count} spins"
    if spin_count > MAX_COMPILED_SPIN_COUNT:
        raise InputError(f"{spins}; memories are compiled for at most {MAX_COMPILED_SPIN_COUNT}")
    if not protocol.memory and spin_count > 2:
        raise InputError(
            f'{spins}, so the experiment needs a memory, such as memory = ["{"+" * spin_count}"], and no w'
        )
    for pattern in protocol.patterns:
        if len(pattern) != spin_count:
            raise InputError(f"the pattern {format_neurons(pattern)} of memory has {len(pattern)} neurons, but {spins}")
    for number, case in enumerate(protocol.cases, 1):
        if len(case.cue) != spin_count:
            raise InputError(f"case.{number}.cue has {len(case.cue)} neurons, but {spins}")
        if case.tomography:
            raise InputError(f"case.{number}.tomography needs two unlike spins with a weight w, not a compiled memory")
    if setup.preparation == "spatial" and not setup.config.has_gradients:
        raise InputError('this instrument has no gradient coil: set preparation = "temporal"')


def _compile_memory(setup: Setup, library: PulseLibrary, case: Case) -> CompiledMemory:
    weights, register = compute_weights(setup.protocol, case), library.register
    library.report_progress(0, 1, "choosing the layers' angles")
    layers = plan_layers(setup.protocol, weights, library)
    get_pulses = partial(library.get_pulses, title="the anneal's pulses")

    def compute_anneal() -> CompiledAnneal:
        return cancel_pulse_errors(compile_anneal(register, weights, layers, get_pulses), library, weights, layers)

    anneal = load_or_compute(CompiledAnneal, (library.key, register, weights.tolist(), layers), compute_anneal)
    return CompiledMemory(weights, layers, anneal)


def _compile_preparation(setup: Setup, library: PulseLibrary) -> tuple[tuple[Stage, ...], PreparationQuality]:
    register, has_gradients = library.register, setup.preparation == "spatial"
    key = library.key, register, has_gradients
    library.report_progress(0, 1, "designing the pseudo-pure preparation")
    optimize = partial(optimize_preparation, register, library.durations_s[-1], has_gradients=has_gradients)
    circuit = load_or_compute(PreparationCircuit, key, optimize)
    stages = compile_preparation(register, circuit, partial(library.get_pulses, title="the preparation's pulses"))
    predict = partial(predict_preparation, library.system, library.offsets_hz, stages)
    quality = load_or_compute(PreparationQuality, (key, library.system), predict)
    if quality.correlation < MIN_PREPARATION_CORRELATION:
        raise InputError(
            f"the prepared state would correlate at {quality.correlation:.2f} with the pseudo-pure state; "
            f"expected at least {MIN_PREPARATION_CORRELATION}. Its couplings must join all spins, and be far above 1/T2"
        )
    return stages, quality


def _check_prediction(experiment: CompiledExperiment, case: Case) -> None:
    """Raise `InputError` if the ground states of `case` would not stand clearly above the other states."""
    populations, is_ground = experiment.predict_populations(case), experiment.get_ground_mask(case)
    weakest, strongest_other = populations[is_ground].min(), populations[~is_ground].max(initial=0)
    if weakest < MIN_POPULATION_RATIO * strongest_other:
        raise InputError(
            f"{case.title} would leave {weakest:.2f} on a ground state and {strongest_other:.2f} on another state; "
            f"expected at least {MIN_POPULATION_RATIO:g} times as much on the first. "
            + explain_poor_recall(experiment.memories[case.w].weights, experiment.library)
        )
