"""What compiled pulses do to the molecule, with the full Hamiltonian and relaxation towards the identity."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from labctl.simulation.hamiltonian import make_hamiltonian
from labctl.simulation.pulse_evolution import PulseEvolution, make_pulse_evolution
from labctl.simulation.states import Complex, Real
from labctl.simulation.unitaries import multiply_intervals
from labctl.spin_system import SpinSystem
from pulseprograms import sequence
from pulseprograms.sequence import CrusherGradient, Delay, Element, Shape, Stage
from pulseprograms.shapes import fold_phase

TOLERANCE = 3e-4  # Of a population, for each element.


@dataclass(frozen=True)
class PreparationQuality:
    correlation: float  # Of the deviation density matrix with that of the pure state (−1, ..., −1).
    signal_fraction: float  # Of the most that unitaries and averaging can give.


def list_steps(elements: Iterable[Element], isotopes: Sequence[str]) -> tuple[Real, Complex]:
    """Return the durations in s and the fields in Hz, as steps × `isotopes`, of shapes and delays in the first scan.

    A gradient counts as a delay.
    """
    durations_s, fields_hz = [], []
    for element in elements:
        if isinstance(element, Shape):
            durations_s += [element.step_s] * len(element.fields_hz)
            fields_hz.append(np.zeros((len(element.fields_hz), len(isotopes)), complex))
            fields_hz[-1][:, list(map(isotopes.index, element.isotopes))] = fold_phase(element).fields_hz
        elif isinstance(element, Delay | CrusherGradient):
            durations_s.append(element.duration_s if isinstance(element, Delay) else element.total_s)
            fields_hz.append(np.zeros((1, len(isotopes)), complex))
        else:
            raise TypeError(f"{element!r} is a hard pulse; a compiled sequence has only shapes")
    return np.array(durations_s), np.concatenate(fields_hz)


def compute_propagators(
    system: SpinSystem, offsets_hz: Sequence[float], element: Element, rf_scales: Sequence[float]
) -> Complex:
    """Return the unitary of a shape or a delay, without relaxation, for each of `rf_scales`."""
    durations_s, fields_hz = list_steps([element], [isotope.name for isotope in system.isotopes])
    shape = len(rf_scales), len(durations_s)
    return multiply_intervals(
        make_hamiltonian(system),
        np.broadcast_to(durations_s, shape),
        np.multiply.outer(rf_scales, fields_hz),
        np.broadcast_to(offsets_hz, (*shape, len(offsets_hz))),
        tolerance=1e-8,
    )


def predict_populations(system: SpinSystem, offsets_hz: tuple[float, ...], stages: tuple[Stage, ...]) -> Real:
    """Return the populations after `stages` from the pure state (−1, ..., −1), with the spins at `offsets_hz`."""
    state = np.zeros((2 ** len(system.spins),) * 2, complex)
    state[0, 0] = 1
    return _evolve_state(system, offsets_hz, stages, state, 0).diagonal().real


def predict_preparation(
    system: SpinSystem, offsets_hz: tuple[float, ...], stages: tuple[Stage, ...]
) -> PreparationQuality:
    """Return the quality of the state that `stages` make of thermal equilibrium, as the mean over their phase cycle."""
    hamiltonian = make_hamiltonian(system)
    thermal = np.diag(hamiltonian.gammas @ hamiltonian.magnetic_numbers).astype(complex)
    scan_indices = range(sequence.Sequence(stages, "").cycle_length)
    state = np.mean([_evolve_state(system, offsets_hz, stages, thermal, index) for index in scan_indices], axis=0)
    overlap = state[0, 0].real / np.sqrt(1 - 1 / len(state))
    return PreparationQuality(float(overlap / np.linalg.norm(state)), float(state[0, 0].real / thermal[0, 0].real))


def _evolve_state(
    system: SpinSystem, offsets_hz: tuple[float, ...], stages: tuple[Stage, ...], state: Complex, scan_index: int
) -> Complex:
    """Return `state` after `stages` in the scan `scan_index`. A gradient removes all coherence that it dephases."""
    hamiltonian = make_hamiltonian(system)
    gradient_orders = hamiltonian.gammas @ hamiltonian.magnetic_numbers
    states = state[None, None]
    for element in (element for stage in stages for element in stage.elements):
        if isinstance(element, Shape):
            phase_rad = np.radians(element.phases_deg[scan_index % len(element.phases_deg)])
            # Rotating the spins of an idle channel too changes nothing, since their evolution commutes with it.
            rotation = hamiltonian.compute_z_rotation(np.full(len(offsets_hz), phase_rad))
            evolve = _make_evolution(system, offsets_hz, replace(element, phases_deg=(0,)))
            states = rotation * evolve(rotation.conj() * states)
        else:
            states = _make_evolution(system, offsets_hz, element)(states)
        if isinstance(element, CrusherGradient):
            states = states * np.isclose(gradient_orders[:, None], gradient_orders)
    return states[0, 0]


@lru_cache(maxsize=256)
def _make_evolution(system: SpinSystem, offsets_hz: tuple[float, ...], element: Element) -> PulseEvolution:
    durations_s, fields_hz = list_steps([element], [isotope.name for isotope in system.isotopes])
    hamiltonian = make_hamiltonian(system, is_polarized=False)
    return make_pulse_evolution(hamiltonian, durations_s, fields_hz[None], offsets_hz, TOLERANCE)
