"""The input and the result of a step's evaluation.

Each channel is evaluated as it appears by itself, with its spectra mirrored if raising the carrier raises the lines.
Whether a whole channel is the mirror image of another is applied only to the final values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.fitting import Curve, MultipletFit, fit_with_reference
from analysis.signal import Signal
from labctl.protocols.calibration.evaluation.projection import LineAmplitudes, LineProjector
from labctl.protocols.calibration.plan import Series
from labctl.protocols.calibration.steps import SPIN_KINDS, Kind, Step, list_coupled_spins, select_observed_spin
from labctl.settings.sample import Sample
from labctl.spin_system import list_basis_states

MIN_SIGMAS = 8  # For a line to count as found, and a sign as read.


@dataclass(frozen=True)
class StepResult:
    """`value` and its 1σ `error` are in the unit that the calibration stores. `fit` is what the report shows."""

    fit: MultipletFit | Curve
    value: float = 0.0
    error: float = 0.0
    sign: int = 1
    fault: str | None = None  # Why no calibration may be stored.
    needs_more_scans: bool = False  # Whether noise keeps it from its target error.
    phase_deg: float | None = None  # Of low power relative to hard pulses, where the step measures that.
    phase_err_deg: float = 0.0
    note: str | None = None  # For the user, beside the values.
    multiplets: Mapping[str, MultipletFit] = field(default_factory=dict)  # Of a reference: the channel's spins.
    signal: Signal | None = None  # Of a reference: the data of `multiplets`.
    resonances_hz: Mapping[str, float] = field(default_factory=dict)  # Of a search: see `PriorEstimate`.
    carrier_sign: int = 1  # Of a search: −1 if the order of like spins shows that the channel is mirrored.


type StepResults = Mapping[Step, StepResult]


def get_result(results: StepResults, sample: Sample, kind: Kind, label: str) -> StepResult:
    """Return the result of `kind` for the spin `label` of `sample` or, if `kind` measures a channel, for that."""
    labels = (label,) if kind in SPIN_KINDS else sample.get_labels(sample[label].isotope)
    return next(result for step, result in results.items() if step.kind == kind and step.label in labels)


@dataclass(frozen=True)
class SeriesData:
    """A series as it was recorded: each point's signal and its true time, and the results of the steps before it."""

    series: Series
    signals: Sequence[Signal]
    times_s: Sequence[float]
    results: StepResults

    @property
    def step(self) -> Step:
        return self.series.step

    @property
    def sample(self) -> Sample:
        return self.series.estimate.sample

    @property
    def has_relay(self) -> bool:
        """Whether the curves of the driven spin are detected on another."""
        return select_observed_spin(self.sample, self.step.label) != self.step.label

    def get_result(self, kind: Kind, label: str | None = None) -> StepResult:
        """Return the earlier result of `kind` for the spin `label`, by default the one that is driven."""
        return get_result(self.results, self.sample, kind, label or self.step.label)

    def get_reference(self, label: str) -> MultipletFit:
        """Return the multiplet of the spin `label` at thermal equilibrium, with the carrier on it."""
        return self.get_result("reference", label).multiplets[label]

    def measure_lines(self, label: str) -> list[LineAmplitudes]:
        """Return the lines of the spin `label`, which is on the observed channel, in each signal."""
        reference = self.get_result("reference", self.step.observed)
        assert reference.signal
        projector = LineProjector.from_reference(reference.multiplets[label], reference.signal)
        return [projector.measure_lines(signal) for signal in self._oriented_signals]

    def fit_signal(self, index: int) -> MultipletFit:
        """Return the observed multiplet in the signal `index`, fitted for the report."""
        label = self.step.observed
        return fit_with_reference([self._oriented_signals[index]], {label: self.get_reference(label)})[label][0]

    @property
    def lines(self) -> NDArray[np.complex128]:
        """The observed spin's complex amplitudes, as points × lines."""
        return np.array([lines.values for lines in self._observed_lines])

    @property
    def means(self) -> NDArray[np.complex128]:
        """Each point's mean line. In a relayed step it is the antiphase part, which is real."""
        means = self.lines @ self._weights
        return np.asarray(means.real if self.step.is_relayed else means, complex)

    @property
    def mean_errors(self) -> NDArray[np.float64]:
        """The error that noise gives each of `means`."""
        return np.array([lines.compute_error(self._weights) for lines in self._observed_lines])

    @cached_property
    def _oriented_signals(self) -> list[Signal]:
        return [orient_signal(signal, self.get_result("search", self.step.observed).sign) for signal in self.signals]

    @cached_property
    def _observed_lines(self) -> list[LineAmplitudes]:
        return self.measure_lines(self.step.observed)

    @property
    def _weights(self) -> NDArray[np.float64]:
        """A relay's signal counts as positive in the lines whose frequency the driven spin lowers."""
        step, coupled_spins = self.step, list_coupled_spins(self.sample, self.step.observed)
        states = list_basis_states(len(coupled_spins))
        if not step.is_relayed:
            return np.full(len(states), 1 / len(states))
        j_sign = get_sign(self.sample.get_coupling_hz(step.observed, step.label))
        return np.asarray(-j_sign * states[:, coupled_spins.index(step.label)] / len(states))


def orient_signal(signal: Signal, sign: int) -> Signal:
    """Return `signal`, mirrored about its carrier if `sign` is −1."""
    return signal if sign > 0 else signal.mirror()


def get_sign(value: float) -> int:
    """Return −1 for a negative `value`, and otherwise +1."""
    return -1 if value < 0 else 1
