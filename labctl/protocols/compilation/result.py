"""The job of `labctl compile`: a compiled experiment's predictions as a table, as JSON and as OpenQASM."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from analysis.output import MARK, validate_output, write_output_text
from labctl.errors import InputError
from labctl.memory.ising import Floats
from labctl.protocols.compilation.experiment import CompiledExperiment, compile_setup
from labctl.protocols.compilation.prediction import list_steps
from labctl.protocols.compilation.pulses import ProgressCallback
from labctl.settings.experiment import Case, Experiment, format_neurons
from labctl.settings.setup import Setup
from labctl.simulation.states import Complex
from labctl.spin_system import list_basis_states
from pulseprograms.bruker import write_program
from pulseprograms.compiler.layers import Layers
from pulseprograms.compiler.qasm import format_qasm
from pulseprograms.sequence import Sequence, Shape, Stage

MIN_LISTED_POPULATION = 0.03


@dataclass(frozen=True, eq=False)
class CompiledCase:
    """One cue's anneal, from the pseudo-pure state to the read-out."""

    case: Case
    expected_patterns: tuple[tuple[int, ...], ...]
    populations: Floats  # Predicted, with relaxation.
    ground_population: float
    weights: Floats
    layers: Layers
    stages: tuple[Stage, ...]
    isotopes: tuple[str, ...]

    @cached_property
    def steps(self) -> tuple[Floats, Complex]:
        """The durations in s, and the fields in Hz as steps × isotopes."""
        return list_steps((element for stage in self.stages for element in stage.elements), self.isotopes)

    @property
    def duration_s(self) -> float:
        return round(float(self.steps[0].sum()), 9)

    def to_json(self) -> dict[str, Any]:
        durations_s, fields_hz = self.steps
        steps = [
            {"duration_s": duration_s}
            | {isotope: [hz.real, hz.imag] for isotope, hz in zip(self.isotopes, row_hz, strict=True) if hz}
            for duration_s, row_hz in zip(durations_s.tolist(), fields_hz.round(3).tolist(), strict=True)
        ]
        layers = [
            {
                "a_rad": layer.memory_angle_rad,
                "b_rad": layer.cue_angle_rad,
                "c_rad": float(np.radians(layer.driver_deg)),
            }
            for layer in self.layers
        ]
        return {
            "name": self.case.title,
            "w": self.case.w,
            "cue": list(self.case.cue),
            "expected": list(map(list, self.expected_patterns)),
            "populations": self.populations.round(5).tolist(),
            "ground_population": round(self.ground_population, 5),
            "duration_s": self.duration_s,
            "weights": self.weights.tolist(),
            "layers": layers,
            "steps": steps,
        }

    def format_row(self) -> tuple[str, ...]:
        """Return this case's row under `CompilationResult.HEADER`."""
        states = list(map(format_neurons, list_basis_states(len(self.case.cue)).tolist()))
        ranked = sorted(zip(self.populations.tolist(), states, strict=True), reverse=True)
        return (
            self.case.title,
            " ".join(map(format_neurons, self.expected_patterns)),
            f"{self.ground_population:.3f}",
            ", ".join(
                f"{state} {population:.2f}" for population, state in ranked if population >= MIN_LISTED_POPULATION
            ),
            f"{len(self.layers)} in {self.duration_s * 1e3:.1f} ms",
        )


@dataclass(frozen=True)
class RfLoad:
    """One channel's rf in its longest scan, preparation and read-out included."""

    duration_ms: float
    peak_hz: float
    energy_mj: float


@dataclass(frozen=True, eq=False)
class CompilationResult:
    """What `labctl compile` reports."""

    HEADER: ClassVar = ("Case", "Ground states", "On them", "Predicted populations", "Layers")

    experiment: CompiledExperiment
    cases: tuple[CompiledCase, ...]
    rf_loads: dict[str, RfLoad]  # By isotope.

    def format_rows(self) -> list[tuple[str, ...]]:
        """Return a row for each case under `HEADER`."""
        return [case.format_row() for case in self.cases]

    def format_summary(self) -> str:
        """Return the lines about the preparation and each channel's rf."""
        setup, quality = self.experiment.setup, self.experiment.preparation_quality
        lines = [
            f"The {setup.preparation} preparation correlates at {quality.correlation:.3f} with the pseudo-pure state, "
            f"with {quality.signal_fraction:.0%} of the largest possible signal."
        ]
        lines += [
            f"{isotope} rf in a scan: {load.duration_ms:.1f} ms of the {setup.config.limits.long_pulse_ms:g} allowed, "
            f"up to {load.peak_hz:.0f} Hz, {load.energy_mj:.3g} mJ."
            for isotope, load in self.rf_loads.items()
        ]
        return "\n".join(lines)

    def __str__(self) -> str:
        lines = [
            f"{title}: {ground} on {states}; layers: {layers}"
            for title, states, ground, _, layers in self.format_rows()
        ]
        return "\n".join([*lines, self.format_summary()])

    def to_json(self) -> dict[str, Any]:
        setup, quality = self.experiment.setup, self.experiment.preparation_quality
        return {
            "sample": setup.sample.name,
            "offsets_hz": dict(zip(setup.sample.labels, self.experiment.library.offsets_hz, strict=True)),
            "gamma": setup.protocol.cue_strength,
            "preparation": {"kind": setup.preparation, **vars(quality)},
            "rf": {isotope: vars(load) for isotope, load in self.rf_loads.items()},
            "cases": [case.to_json() for case in self.cases],
        }

    def write_qasm(self, directory: str | Path, *, force: bool = False) -> list[Path]:
        """Write each case's layers as OpenQASM 2 into `directory`. `force` replaces files that labctl didn't write."""
        paths = [Path(directory) / f"case{number:02d}.qasm" for number in range(1, len(self.cases) + 1)]
        for path in paths:
            validate_output(path, force=force)
        for path, case in zip(paths, self.cases, strict=True):
            comment = f"{MARK}, for the cue {format_neurons(case.case.cue)}."
            write_output_text(path, format_qasm(case.weights, case.layers, case.case.cue, comment), force=force)
        return paths


def compile_memory(
    experiment: Experiment | Setup | str | Path, progress: ProgressCallback | None = None
) -> CompilationResult:
    """Compile `experiment`, or the experiment file at that path, check it against the limits and predict each case.

    `progress` is called with (done, total, doing), and cancels by raising.
    """
    setup = Setup.resolve(experiment)
    setup.reject_invalid_calibration()
    source = f"{experiment}: " if isinstance(experiment, str | Path) else ""
    if not setup.is_compiled:
        raise InputError(
            f'{source}it plays a ramp, which needs no compiling. For layers, give a memory such as memory = ["+-"]'
        )
    try:
        compiled = compile_setup(setup, progress)
    except InputError as error:
        raise InputError(f"{source}{error}") from None
    cases = tuple(_describe_case(compiled, case) for case in setup.protocol.cases)
    return CompilationResult(compiled, cases, _check_rf_loads(compiled))


def _describe_case(compiled: CompiledExperiment, case: Case) -> CompiledCase:
    memory, populations = compiled.memories[case.w], compiled.predict_populations(case)
    return CompiledCase(
        case,
        compiled.get_expected_patterns(case),
        populations,
        float(populations[compiled.get_ground_mask(case)].sum()),
        memory.weights,
        memory.layers,
        compiled.make_anneal(case),
        compiled.setup.sample.isotopes,
    )


def _check_rf_loads(compiled: CompiledExperiment) -> dict[str, RfLoad]:
    """Return each channel's load, or raise `LimitError`. A cue changes only phases, so one case stands for all."""
    setup = compiled.setup
    cases = {case.w: case for case in setup.protocol.cases}.values()
    loads = {}
    for isotope, channel in setup.config.channels.items():
        sequences = [compiled.make_case(case, label) for case in cases for label in setup.sample.get_labels(isotope)]
        longest = max(sequences, key=lambda sequence: _compute_rf_duration_s(sequence, isotope))
        write_program(setup.make_acquisition("case", longest, 1), setup.config)
        durations_s, fields_hz = list_steps(longest, setup.config.isotopes)
        amplitudes_hz = np.abs(fields_hz[:, setup.config.isotopes.index(isotope)])
        loads[isotope] = RfLoad(
            duration_ms=round(1e3 * _compute_rf_duration_s(longest, isotope), 3),
            peak_hz=round(float(amplitudes_hz.max()), 1),
            energy_mj=round(1e3 * channel.compute_power_w(1) * float(durations_s @ amplitudes_hz**2), 3),
        )
    return loads


def _compute_rf_duration_s(sequence: Sequence, isotope: str) -> float:
    return sum(element.duration_s for element in sequence if isinstance(element, Shape) and isotope in element.isotopes)
