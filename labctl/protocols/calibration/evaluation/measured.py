"""Quantities that combine the results of several steps."""

from math import copysign, sqrt

import numpy as np

from labctl.protocols.calibration.evaluation.data import StepResults, get_result
from labctl.protocols.calibration.steps import list_coupled_spins
from labctl.settings.sample import Sample


def resolve_carrier_signs(results: StepResults, sample: Sample) -> dict[str, int]:
    """Return −1 for each isotope whose channel is mirrored, and +1 for the others.

    Transfers give only relative signs, and mirroring all channels is harmless. So the most sensitive channel counts as
    normal, unless the order of like spins shows otherwise.
    """
    signs = dict.fromkeys(sample.isotopes, 1)
    for step, result in results.items():
        if step.kind == "transfer":
            signs[sample[step.label].isotope] = result.sign * signs[sample[step.observed].isotope]
    for step, result in results.items():
        if step.kind == "search" and result.carrier_sign < 0 < signs[sample[step.label].isotope]:
            return {isotope: -sign for isotope, sign in signs.items()}
    return signs


def compute_shift_hz(results: StepResults, sample: Sample, label: str) -> float:
    """Return the resonance of the spin `label` without second-order shifts, which the Hamiltonian adds by itself.

    The multiplets of two like spins Δ apart are centred √(Δ² + J²) apart.
    """
    center_hz = shift_hz = get_result(results, sample, "reference", label).value
    for other in list_coupled_spins(sample, label):
        if sample[other].isotope != sample[label].isotope:
            continue
        distance_hz = center_hz - get_result(results, sample, "reference", other).value
        j_hz, _ = average_coupling(results, sample, label, other)
        shift_hz -= (distance_hz - copysign(sqrt(max(distance_hz**2 - j_hz**2, 0)), distance_hz)) / 2
    return shift_hz


def average_coupling(results: StepResults, sample: Sample, first: str, second: str) -> tuple[float, float]:
    """Return the weighted mean of the splittings that the spins `first` and `second` show, and its error, in Hz."""
    values_hz, errors_hz = [], []
    for label, other in ((first, second), (second, first)):
        fit = get_result(results, sample, "reference", label).multiplets[label]
        index = list_coupled_spins(sample, label).index(other)
        values_hz.append(fit.couplings_hz[index])
        errors_hz.append(max(fit.couplings_err_hz[index], 1e-6))
    weights = 1 / np.square(errors_hz)
    return float(np.average(values_hz, weights=weights)), float(weights.sum() ** -0.5)
