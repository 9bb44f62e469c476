"""The shaped pulses of one molecule on one probe, optimised by GRAPE when they are first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from math import ceil, sqrt

import numpy as np

from labctl.errors import InputError
from labctl.protocols.compilation.cache import load_or_compute
from labctl.protocols.compilation.prediction import compute_propagators
from labctl.simulation.hamiltonian import make_hamiltonian
from labctl.simulation.states import Complex, Real
from labctl.spin_system import SpinSystem
from pulseprograms.compiler.register import PulseTarget, Register, ShapedPulse, list_z_signs, make_rotation_matrices
from pulseprograms.config import SpectrometerConfig
from pulseprograms.sequence import Shape

DURATION_GRID_S = 20e-6
NUTATIONS_PER_PULSE = 3.5  # At the strongest field, in the shortest pulse that is tried.
BEATS_PER_PULSE = 2.0  # Between the two closest like spins.
DURATION_FACTORS = (1.0, 1.4, 2.0)
MAX_PULSE_S = 20e-3
TARGET_INFIDELITY, MAX_INFIDELITY = 2e-4, 0.02
INFIDELITY_PER_S = 2.5  # What a longer pulse must gain, since relaxation goes on meanwhile.
MAX_ITERATIONS = 40
MAX_POWER_RATIO = 0.25  # Of the hard pulse. Nearer to it, an amplifier compresses and shifts the phase.
FIELD_HEADROOM = 0.995  # For the rounding of shapes and powers.
MIN_STATE_PURITY = 0.9  # The weight of an eigenstate's main basis state, below which lines are no longer neurons.
COHERENCE_FRACTION = 0.3  # Of Σ 1/T2 and Σ 1/T1: what the decay of a typical state of an anneal comes to.

type ProgressCallback = Callable[[int, int, str], None]


@dataclass(frozen=True)
class PulseLibrary:
    """The pulses for `system`, with each spin `offsets_hz` above its carrier, within the limits of `config`."""

    system: SpinSystem
    offsets_hz: tuple[float, ...]
    config: SpectrometerConfig
    report_progress: ProgressCallback

    @cached_property
    def max_fields_hz(self) -> dict[str, float]:
        """The strongest field of a shape on each channel."""
        limits, fields_hz = self.config.limits, {}
        for isotope, channel in self.config.channels.items():
            power_ratio = min(MAX_POWER_RATIO, limits.max_power_w[isotope] / channel.power_w)
            amplifier_hz = channel.weak_gain * channel.hard_field_hz * sqrt(power_ratio)
            fields_hz[isotope] = FIELD_HEADROOM * min(limits.long_pulse_hz, amplifier_hz)
        return fields_hz

    @cached_property
    def key(self) -> object:
        """All that a pulse depends on besides its target."""
        isotopes = [spin.isotope.name for spin in self.system.spins]
        return isotopes, self.system.couplings_hz, self.offsets_hz, self.max_fields_hz

    @cached_property
    def register(self) -> Register:
        """The spins as their eigenstates show them, with the second-order shifts of strong coupling."""
        spins, (energies_hz, _) = self.system.spins, self._eigenstates
        offsets_hz = -2 * energies_hz @ list_z_signs(len(spins)) / len(energies_hz)
        return Register(
            isotopes=tuple(spin.isotope.name for spin in spins),
            relative_gammas=tuple(abs(spin.isotope.relative_gamma) for spin in spins),
            offsets_hz=tuple((offsets_hz.round(5) + 0.0).tolist()),
            couplings_hz=self.system.couplings_hz,
            decay_rate_hz=COHERENCE_FRACTION * sum(1 / spin.t2_s + 1 / spin.t1_s for spin in spins),
        )

    @cached_property
    def durations_s(self) -> tuple[float, ...]:
        """The durations that are tried for a pulse, in rising order."""
        shortest_s = NUTATIONS_PER_PULSE / min(self.max_fields_hz.values())
        for (first, first_hz), (second, second_hz) in combinations(
            zip(self.system.spins, self.offsets_hz, strict=True), 2
        ):
            if first.isotope == second.isotope:
                shortest_s = max(shortest_s, BEATS_PER_PULSE / abs(first_hz - second_hz))
        if shortest_s * DURATION_FACTORS[-1] > MAX_PULSE_S:
            raise InputError(f"selective pulses would last {shortest_s * 1e3:.3g} ms or more. {self.format_remedy()}")
        return tuple(
            round(DURATION_GRID_S * ceil(shortest_s * factor / DURATION_GRID_S), 9) for factor in DURATION_FACTORS
        )

    def get_pulses(self, targets: Sequence[PulseTarget], title: str) -> list[ShapedPulse]:
        """Return a pulse for each of `targets`, from the cache or the optimiser. `title` names them in the progress."""
        pulses, distinct_targets = {}, dict.fromkeys(targets)
        for index, target in enumerate(distinct_targets):
            self.report_progress(index, len(distinct_targets), f"optimising {title}")
            pulse = load_or_compute(ShapedPulse, (self.key, target), partial(self._optimize_pulse, target))
            if pulse.infidelity > MAX_INFIDELITY:
                raise InputError(
                    f"one of {title} reaches a fidelity of only {1 - pulse.infidelity:.3f}; expected at least "
                    f"{1 - MAX_INFIDELITY}. {self.format_remedy()}"
                )
            pulses[target] = pulse
        return [pulses[target] for target in targets]

    @cached_property
    def _eigenstates(self) -> tuple[Real, Real]:
        """The energies in Hz and the eigenvectors of free evolution, in the order of the nearest basis states."""
        hamiltonian = make_hamiltonian(self.system)
        # Moving each channel by its own large amount changes no eigenvector, and separates their degenerate states.
        separations_hz = 1e6 * 10.0 ** np.arange(len(hamiltonian.channel_spins)) @ hamiltonian.channel_spins
        vectors = np.linalg.eigh(hamiltonian.compute_static_hz(self.offsets_hz + separations_hz)).eigenvectors
        vectors = vectors[:, np.abs(vectors).argmax(axis=1)]
        if (purity := vectors.diagonal() ** 2).min() < MIN_STATE_PURITY:
            raise InputError(
                f"the like spins are strongly coupled in this magnet: an eigenstate holds only {purity.min():.2f} of "
                f"its pattern; expected at least {MIN_STATE_PURITY}. Use a stronger magnet or another sample"
            )
        vectors *= np.sign(vectors.diagonal())
        return (vectors.T @ hamiltonian.compute_static_hz(np.array(self.offsets_hz)) @ vectors).diagonal(), vectors

    def _make_unitary(self, target: PulseTarget, duration_s: float) -> Complex:
        energies_hz, vectors = self._eigenstates
        half_evolution = vectors * np.exp(-1j * np.pi * duration_s * energies_hz)
        rotation = make_rotation_matrices(np.radians(target.flips_deg), np.radians(target.phases_deg))
        return half_evolution @ rotation @ half_evolution.T

    def _measure_zz_errors(self, shape: Shape, target: PulseTarget) -> tuple[float, ...]:
        _, vectors = self._eigenstates
        propagator = compute_propagators(self.system, self.offsets_hz, shape, [1])[0]
        errors = (vectors.T @ self._make_unitary(target, shape.duration_s).conj().T @ propagator @ vectors).diagonal()
        phases_rad = np.angle(errors / errors.mean())
        pairs = combinations(list_z_signs(len(self.system.spins)).T, 2)
        return tuple(-float(np.mean(phases_rad * first * second)) for first, second in pairs)

    def _optimize_pulse(self, target: PulseTarget) -> ShapedPulse:
        """Return the pulse of the least cost among `durations_s`."""
        from labctl.simulation.optimal_control import optimize_pulse

        driven = {
            spin.isotope.name for spin, flip_deg in zip(self.system.spins, target.flips_deg, strict=True) if flip_deg
        }
        if not driven:
            return ShapedPulse(Shape(self.config.isotopes[:1], DURATION_GRID_S, ((0j,),)), (), 0.0)
        max_fields_hz = {isotope: field_hz for isotope, field_hz in self.max_fields_hz.items() if isotope in driven}
        pulses: list[ShapedPulse] = []
        for duration_s in self.durations_s:
            if any(_compute_cost(pulse) < TARGET_INFIDELITY + INFIDELITY_PER_S * duration_s for pulse in pulses):
                break
            result = optimize_pulse(
                self.system,
                self.offsets_hz,
                self._make_unitary(target, duration_s),
                duration_s,
                max_fields_hz,
                target_infidelity=TARGET_INFIDELITY,
                max_iterations=MAX_ITERATIONS,
            )
            shape = Shape(result.isotopes, result.step_s, tuple(map(tuple, result.fields_hz.round(3).tolist())))
            pulses.append(ShapedPulse(shape, self._measure_zz_errors(shape, target), float(result.infidelity)))
        return min(pulses, key=_compute_cost)

    def format_remedy(self) -> str:
        """Return what limits the pulses, for the end of an error message."""
        return (
            f"The shapes are limited to {min(self.max_fields_hz.values()):.0f} Hz by long_pulse_hz and the channels' "
            "powers. They need a field, and shift differences, well above the couplings: raise long_pulse_hz if the "
            "probe allows it, or use a stronger magnet"
        )


def _compute_cost(pulse: ShapedPulse) -> float:
    """Return the loss by `pulse`, without the zz errors, for which refocusing periods can make up."""
    return pulse.infidelity - sum(np.square(pulse.zz_errors_rad)) + INFIDELITY_PER_S * pulse.shape.duration_s
