"""The lines that a correlation sequence gives, for any signs of the couplings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from labctl.protocols.calibration.evaluation.data import SeriesData
from labctl.protocols.calibration.evaluation.measured import average_coupling, resolve_carrier_signs
from labctl.protocols.calibration.steps import get_relative_gamma, list_coupled_pairs, list_coupled_spins
from labctl.settings.sample import Sample
from labctl.spin_system import list_basis_states
from pulseprograms.calibration import MIXING_FLIP_DEG

type Pairs = tuple[tuple[str, str], ...]
type ComplexArray = NDArray[np.complex128]


@dataclass(frozen=True)
class CorrelationModel:
    """The measured spin system under weak coupling, in the frame of the step's carriers. Mappings go by label."""

    sample: Sample
    carrier_signs: Mapping[str, int]  # By isotope.
    offsets_hz: Mapping[str, float]
    widths_hz: Mapping[str, float]
    couplings_hz: Mapping[tuple[str, str], float]
    stated_pulses_s: Mapping[str, float]  # The 90° pulse as played,
    true_pulses_s: Mapping[str, float]  # and as measured.

    @classmethod
    def from_results(cls, data: SeriesData) -> CorrelationModel:
        sample, signs = data.sample, resolve_carrier_signs(data.results, data.sample)
        channels = {label: data.series.config.channels[spin.isotope] for label, spin in sample.items()}
        return cls(
            sample,
            signs,
            {
                label: signs[sample[label].isotope] * (data.get_result("reference", label).value - channel.carrier_hz)
                for label, channel in channels.items()
            },
            {label: data.get_reference(label).width_hz for label in sample.labels},
            {pair: average_coupling(data.results, sample, *pair)[0] for pair in list_coupled_pairs(sample)},
            {label: channel.pulse_90_us / 1e6 for label, channel in channels.items()},
            {label: data.get_result("pulse", label).value / 1e6 for label in sample.labels},
        )

    def predict_lines(self, reversed_pairs: Pairs, delays_s: list[float]) -> dict[str, ComplexArray]:
        """Return each spin's signal as delays × lines, up to a factor, with the signs of `reversed_pairs` reversed.

        The lines are in the order that the sample file's signs give them.
        """
        labels = self.sample.labels
        projections = dict(zip(labels, -list_basis_states(len(labels)).T / 2, strict=True))
        energies_hz = -sum(self.offsets_hz[label] * projections[label] for label in labels) + sum(
            (-j_hz if pair in reversed_pairs else j_hz) * projections[pair[0]] * projections[pair[1]]
            for pair, j_hz in self.couplings_hz.items()
        )
        mixing = _make_tensor_product(self._compute_rotation(label, MIXING_FLIP_DEG) for label in labels)
        states = []
        for delay_s in delays_s:
            evolution = mixing * np.exp(-2j * np.pi * energies_hz * delay_s)
            states.append(evolution @ self._compute_coherence(delay_s) @ evolution.conj().T)
        return {label: np.array([self._read_lines(rho, label, reversed_pairs) for rho in states]) for label in labels}

    def _compute_rotation(self, label: str, flip_deg: float) -> ComplexArray:
        """Return the propagator of the spin `label` over a pulse about y, centred on the longest of all channels."""
        duration_s, longest_s = (
            flip_deg / 90 * s for s in (self.stated_pulses_s[label], max(self.stated_pulses_s.values()))
        )
        field_hz, offset_hz = 1 / (4 * self.true_pulses_s[label]), self.offsets_hz[label]
        rate_hz = np.hypot(field_hz, offset_hz)
        axis = np.array([[-offset_hz, -1j * field_hz], [1j * field_hz, offset_hz]]) / rate_hz
        angle = np.pi * rate_hz * duration_s
        precession = np.diag(np.exp(np.array([1j, -1j]) * np.pi * offset_hz * (longest_s - duration_s) / 2))
        return np.asarray(precession @ (np.cos(angle) * np.eye(2) - 1j * np.sin(angle) * axis) @ precession)

    def _compute_coherence(self, delay_s: float) -> ComplexArray:
        """Return the transverse part that the first pulse leaves and the cycle keeps, decayed over `delay_s`."""
        terms = []
        for label in self.sample.labels:
            rotation = self._compute_rotation(label, 90)
            transverse = rotation @ np.diag([1, -1]) @ rotation.conj().T * (1 - np.eye(2))
            size = get_relative_gamma(self.sample, label) * np.exp(-np.pi * self.widths_hz[label] * delay_s)
            terms.append(
                _make_tensor_product(size * transverse if one == label else np.eye(2) for one in self.sample.labels)
            )
        return np.asarray(np.sum(terms, axis=0))

    def _read_lines(self, state: ComplexArray, label: str, reversed_pairs: Pairs) -> ComplexArray:
        labels, coupled_spins = self.sample.labels, list_coupled_spins(self.sample, label)
        neurons = list_basis_states(len(labels))[:, labels.index(label)]
        lines = state[neurons < 0, neurons > 0].reshape((2,) * (len(labels) - 1))
        others = list(enumerate(other for other in labels if other != label))
        lines = np.flip(lines, tuple(axis for axis, other in others if {label, other} in map(set, reversed_pairs)))
        return np.asarray(lines.sum(tuple(axis for axis, other in others if other not in coupled_spins)).ravel())


def _make_tensor_product(factors: Iterable[NDArray[np.inexact]]) -> ComplexArray:
    return np.asarray(reduce(np.kron, factors), complex)
