"""A case's weights and ground states, and the layers that anneal them on a molecule."""

from dataclasses import dataclass
from itertools import combinations, permutations
from math import inf

import numpy as np

from labctl.errors import InputError
from labctl.memory.ising import Floats, find_ground_states
from labctl.memory.weights import compute_weight_matrix
from labctl.protocols.compilation.cache import load_or_compute
from labctl.protocols.compilation.pulses import PulseLibrary
from labctl.settings.experiment import Case, Protocol
from pulseprograms.compiler.layers import (
    IdealAnneal,
    LayerCosts,
    Layers,
    estimate_fidelity,
    make_trotter_layers,
    optimize_layers,
)
from pulseprograms.compiler.refocusing import INVERSION_COST, compute_min_duration_s

MIN_FIDELITY = 0.5  # Of the worst cues, as estimated before any pulse is optimised.
MIN_REORDERING_GAIN = 1.5  # Another order of the spins is suggested if it is this many times as fast.
MAX_HARMLESS_DECAY = 0.2  # Below this, relaxation is not named as the cause of a failure.
TYPICAL_LAYER_COUNT = 4
TYPICAL_ZZ_ANGLE_RAD = 1.5  # What the strongest weight's pair needs over all layers.


@dataclass(frozen=True)
class LayerPlan:
    layers: Layers
    fidelity: float  # An estimate for the worst cues, with relaxation and pulse errors.


def compute_weights(protocol: Protocol, case: Case) -> Floats:
    """Return the N×N weights of `case`: those of `protocol.memory`, or its own `w` between two spins."""
    if case.w is not None:
        return np.array([[0.0, case.w], [case.w, 0.0]])
    return compute_weight_matrix(protocol.patterns, protocol.rule or "hebb").round(12) + 0.0


def get_expected_patterns(protocol: Protocol, case: Case) -> tuple[tuple[int, ...], ...]:
    """Return the ground states of the weights and the cue of `case`, in binary order."""
    return tuple(find_ground_states(compute_weights(protocol, case), case.cue, protocol.cue_strength))


def plan_layers(protocol: Protocol, weights: Floats, library: PulseLibrary) -> Layers:
    """Return the layers of `protocol` for `weights`, on the spins and with the pulses of `library`.

    Raises `InputError` with the reason if the molecule can't recall this memory.
    """
    if not weights.any():
        raise InputError("the patterns of memory cancel to weights of 0, which store nothing; remove a pattern")
    register = library.register
    couplings_hz = np.array(register.couplings_hz)
    pulse_count, pulses_s = _estimate_layer_pulses(library)

    def compute_plan() -> LayerPlan:
        durations_s = [compute_min_duration_s(couplings_hz, sign * weights) for sign in (-1, 1)]
        if inf in durations_s:
            return LayerPlan((), 0.0)
        relaxations = (register.decay_rate_hz * duration_s for duration_s in (pulses_s, *durations_s))
        costs = LayerCosts(pulse_count * INVERSION_COST, *relaxations)
        anneal = IdealAnneal(weights, protocol.cue_strength)
        make_layers = make_trotter_layers if protocol.angles == "trotter" else optimize_layers
        layers = make_layers(anneal, costs, protocol.layers)
        return LayerPlan(layers, estimate_fidelity(anneal, costs, layers))

    key = (
        register,
        weights.tolist(),
        protocol.cue_strength,
        protocol.angles == "trotter",
        protocol.layers,
        library.durations_s[1],
    )
    plan = load_or_compute(LayerPlan, key, compute_plan)
    if plan.fidelity < MIN_FIDELITY:
        raise InputError(
            f"the worst cues of this memory would leave only {plan.fidelity:.2f} on their patterns; expected at least "
            f"{MIN_FIDELITY}. {explain_poor_recall(weights, library)}"
        )
    return plan.layers


def explain_poor_recall(weights: Floats, library: PulseLibrary) -> str:
    """Return what limits the recall of `weights` with `library`, and any faster order of the spins."""
    register, labels = library.register, library.system.labels
    couplings_hz, weights = np.array(register.couplings_hz), weights / np.abs(weights).max()

    def estimate_duration_s(order: tuple[int, ...]) -> float:
        ordered_hz = couplings_hz[np.ix_(order, order)]
        return min(compute_min_duration_s(ordered_hz, sign * TYPICAL_ZZ_ANGLE_RAD * weights) for sign in (-1, 1))

    durations_s = {order: estimate_duration_s(order) for order in permutations(range(len(labels)))}
    duration_s = durations_s[tuple(range(len(labels)))]
    pulses_s = TYPICAL_LAYER_COUNT * _estimate_layer_pulses(library)[1]
    if max(duration_s, pulses_s) * register.decay_rate_hz < MAX_HARMLESS_DECAY:
        return (
            "The molecule is fast enough, but the layers don't separate this memory's lowest states: change gamma, "
            "rule, angles or layers, or store fewer patterns"
        )
    if pulses_s > duration_s:
        return f"Its pulses alone take about {pulses_s:.2g} s, while the spins relax. {library.format_remedy()}"
    pairs = (pair for pair in combinations(range(len(labels)), 2) if weights[pair])
    first, second = min(pairs, key=lambda pair: abs(couplings_hz[pair] / weights[pair]))
    cause = (
        f"The weight between neurons {first + 1} and {second + 1} needs the coupling {labels[first]}-{labels[second]}, "
        f"and {couplings_hz[first, second]:.3g} Hz is too weak"
    )
    if duration_s < inf:
        cause += f": the anneal would take about {duration_s:.2g} s, and relaxation {1 / register.decay_rate_hz:.2g} s"
    best_order = min(durations_s, key=lambda order: round(durations_s[order], 9))
    if durations_s[best_order] * MIN_REORDERING_GAIN >= duration_s:
        return f"{cause}. No other order of the spins is much faster; store other patterns, or use another sample"
    spins = ", ".join(f'"{labels[index]}"' for index in best_order)
    return f"{cause}. With spins = [{spins}] in the sample it would take about {durations_s[best_order]:.2g} s"


def _estimate_layer_pulses(library: PulseLibrary) -> tuple[int, float]:
    """Return the typical number of pulses in a layer, and their total duration in s."""
    pulse_count = 2 * library.register.spin_count
    return pulse_count, pulse_count * library.durations_s[1]
