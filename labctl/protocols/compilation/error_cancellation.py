"""The choice of the inversions' base phases, so that the pulses' small errors cancel instead of adding up.

The criterion is how closely the pulses play the ideal layers, over all cues and with the rf 5% high and low.
"""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from labctl.memory.ising import Floats
from labctl.protocols.compilation.prediction import compute_propagators
from labctl.protocols.compilation.pulses import PulseLibrary
from labctl.simulation.hamiltonian import make_hamiltonian
from labctl.simulation.states import Complex
from pulseprograms.compiler.anneal import CompiledAnneal, CompiledLayer
from pulseprograms.compiler.layers import Layers, simulate_layers
from pulseprograms.sequence import Element

RF_SCALES = (0.95, 1.0, 1.05)
PHASE_CHANGES_DEG = (90, 180, 270)
SWEEP_COUNT = 3
ERROR_EXPONENT = 3  # Weights the worst cues.


def cancel_pulse_errors(
    anneal: CompiledAnneal, library: PulseLibrary, weights: Floats, layers: Layers
) -> CompiledAnneal:
    """Return `anneal`, which plays `layers` of `weights` with the pulses of `library`, with better base phases."""
    hamiltonian = make_hamiltonian(library.system)
    cues = np.array(list(product((-1, 0, 1), repeat=len(weights))))
    ideal_moduli = np.abs(simulate_layers(weights, layers, cues))
    channel_numbers = hamiltonian.channel_spins.T @ hamiltonian.channel_spins @ hamiltonian.magnetic_numbers
    phase_factors = np.exp(
        -1j * np.radians(np.arange(360))[:, None, None] * channel_numbers
    )  # Degrees × spins × states.

    @cache
    def get_propagators(element: Element) -> Complex:
        """Return the transposed unitaries, by rf scale."""
        return compute_propagators(library.system, library.offsets_hz, element, RF_SCALES).mT

    def list_propagators(layer: CompiledLayer) -> list[Complex]:
        # A delay commutes with a channel's phase, so it can join the pulse after it.
        shapes = [*(anneal.inversions[spin] for spin in layer.scheme.inverted_spins), layer.driver]
        return [
            get_propagators(delay) @ get_propagators(shape) for delay, shape in zip(layer.delays, shapes, strict=True)
        ]

    propagators, compiled = list(map(list_propagators, anneal.layers)), list(anneal.layers)

    def play_layer(states: Complex, index: int, layer: CompiledLayer) -> Complex:
        phases_deg = layer.compute_phases_deg(cues).T
        for spin, phase_deg, propagator in zip(
            layer.scheme.inverted_spins, phases_deg, propagators[index], strict=False
        ):
            factors = phase_factors[phase_deg, spin]
            states = states * factors.conj() @ propagator * factors
        return states @ propagators[index][-1]

    def compute_error(states: Complex, index: int, layer: CompiledLayer) -> float:
        """Return the error at the end if `layer` is played on `states` in the place of the layer `index`."""
        for later_index, later in enumerate([layer, *compiled[index + 1 :]], index):
            states = play_layer(states, later_index, later)
        return float(np.mean((1 - np.sum(np.abs(states) * ideal_moduli, axis=-1) ** 2) ** ERROR_EXPONENT))

    for sweep in range(SWEEP_COUNT):
        library.report_progress(sweep, SWEEP_COUNT, "cancelling the pulses' errors")
        states = np.repeat(get_propagators(anneal.excitation)[:, :1], len(cues), axis=1)
        for index in range(len(compiled)):
            error = compute_error(states, index, compiled[index])
            for position, change_deg in product(range(len(compiled[index].base_phases_deg)), PHASE_CHANGES_DEG):
                phases_deg = list(compiled[index].base_phases_deg)
                phases_deg[position] = (phases_deg[position] + change_deg) % 360
                candidate = replace(compiled[index], base_phases_deg=tuple(phases_deg))
                if (candidate_error := compute_error(states, index, candidate)) < error:
                    compiled[index], error = candidate, candidate_error
            states = play_layer(states, index, compiled[index])
    return replace(anneal, layers=tuple(compiled))
