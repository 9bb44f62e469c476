"""Layers as pulses and delays. A cue changes nothing but the phase of one inversion of each spin in each layer.

An inversion with the phase φ is one about x after a rotation of −2φ about z. Inversions about x commute with the
driver, so a spin may stay inverted from one layer to the next; all are upright at the end.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pulseprograms.compiler.layers import Layers
from pulseprograms.compiler.refocusing import RefocusingScheme, find_refocusing_scheme
from pulseprograms.compiler.register import Floats, PulseSource, PulseTarget, Register, make_delay_between
from pulseprograms.ramps import Cue
from pulseprograms.sequence import Delay, Shape, Stage, Y


@dataclass(frozen=True)
class CompiledLayer:
    """A layer's refocusing scheme, the delay before each of its pulses, and the driver pulse that ends it."""

    cue_angle_rad: float
    scheme: RefocusingScheme
    delays: tuple[Delay, ...]
    precession_rad: tuple[float, ...]  # Of each spin about z, as far as the scheme leaves its offset unrefocused.
    base_phases_deg: tuple[int, ...]  # Of the inversions. They change nothing but how the pulses' errors add up.
    driver: Shape

    def compute_phases_deg(self, cues: ArrayLike) -> NDArray[np.int64]:
        """Return the phase of each inversion, as `cues` × inversions. A spin's first completes its z rotation."""
        spins = self.scheme.inverted_spins
        signs = self.scheme.signs[range(len(spins)), spins]
        # Half turns of a base phase rotate nothing, so only the rest is compensated.
        base_rad = np.bincount(spins, -2 * signs * np.radians(np.mod(self.base_phases_deg, 180)))
        missing_rad = 2 * self.cue_angle_rad * np.asarray(cues) - self.precession_rad - base_rad
        first_indices = [spins.index(spin) for spin in range(len(base_rad))]
        phases_deg = np.tile(self.base_phases_deg, (len(missing_rad), 1))
        phases_deg[:, first_indices] += np.degrees(-signs[first_indices] * missing_rad / 2).round().astype(int)
        return phases_deg % 360


@dataclass(frozen=True)
class CompiledAnneal:
    """All that is played for one memory between the pseudo-pure state and the read-out."""

    excitation: Shape
    inversions: tuple[Shape, ...]  # For each spin.
    layers: tuple[CompiledLayer, ...]

    def make_stages(self, cue: Cue) -> tuple[Stage, ...]:
        """Return the excitation and the layers, with the z rotations of `cue`."""
        stages = [Stage("uniform superposition", (self.excitation,))]
        for number, layer in enumerate(self.layers, 1):
            phases_deg = layer.compute_phases_deg([cue])[0].tolist()
            inversions = (
                replace(self.inversions[spin], phases_deg=(phase_deg,))
                for spin, phase_deg in zip(layer.scheme.inverted_spins, phases_deg, strict=True)
            )
            pairs = zip(layer.delays, (*inversions, layer.driver), strict=True)
            stages.append(Stage(f"layer {number}", tuple(element for pair in pairs for element in pair)))
        return tuple(stages)


def compile_anneal(register: Register, weights: Floats, layers: Layers, get_pulses: PulseSource) -> CompiledAnneal:
    """Return the pulses and delays that play `layers` of the N×N `weights` on `register`, with all base phases 0."""
    spin_count = register.spin_count
    targets = [PulseTarget.for_spin(spin, 180, spin_count) for spin in range(spin_count)]
    flips_deg = [90, *(abs(_reduce_driver_deg(layer.driver_deg)) for layer in layers)]
    pulses = get_pulses(targets + [PulseTarget.for_all_spins(flip_deg, spin_count) for flip_deg in flips_deg])
    shapes = [pulse.shape for pulse in pulses]
    inversions, rotations = shapes[:spin_count], shapes[spin_count:]
    compiled: list[CompiledLayer] = []
    signs = np.ones(spin_count, int)
    # Backwards, since the final signs are fixed, whereas inversions leave the initial superposition as it is.
    for layer, (previous, driver) in reversed(list(zip(layers, pairwise(rotations), strict=True))):
        reduced_deg = _reduce_driver_deg(layer.driver_deg)
        signs *= -1 if (layer.driver_deg - reduced_deg) % 360 else 1
        scheme = find_refocusing_scheme(
            register,
            -layer.memory_angle_rad * weights,
            tuple(signs.tolist()),
            pulses[:spin_count],
            (previous.duration_s, driver.duration_s),
        )
        neighbors = pairwise([previous, *(inversions[spin] for spin in scheme.inverted_spins), driver])
        compiled_layer = CompiledLayer(
            layer.cue_angle_rad,
            scheme,
            tuple(
                make_delay_between(*pair, period_s) for pair, period_s in zip(neighbors, scheme.periods_s, strict=True)
            ),
            tuple((-2 * np.pi * np.array(register.offsets_hz) * (scheme.periods_s @ scheme.signs)).tolist()),
            (0,) * len(scheme.inverted_spins),
            replace(driver, phases_deg=(180 * (reduced_deg < 0),)),
        )
        compiled.insert(0, compiled_layer)
        signs = scheme.signs[0].astype(int)
    return CompiledAnneal(replace(rotations[0], phases_deg=(Y,)), tuple(inversions), tuple(compiled))


def _reduce_driver_deg(driver_deg: int) -> int:
    """Return the angle within ±90° that differs from `driver_deg` by inversions of all spins."""
    return (driver_deg + 90) % 180 - 90
