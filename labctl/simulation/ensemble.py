"""A sample as isochromats: copies of the spin system that differ in their rf field and their static field."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from labctl.simulation.free_evolution import FreeEvolution, make_free_evolution
from labctl.simulation.hamiltonian import Hamiltonian, make_hamiltonian
from labctl.simulation.pathways import Evolution, Gradient, evolve_pathways
from labctl.simulation.pulse_evolution import DEFAULT_TOLERANCE, make_pulse_evolution
from labctl.simulation.states import Complex, Real, make_matrix_units
from labctl.spin_system import SpinSystem

ISOCHROMAT_COUNT = 16
MAX_TABULATED_DIMENSION = 4  # Up to two spins, an evolution is stored as one matrix for each isochromat.


@dataclass(frozen=True)
class SpinEnsemble:
    """The spins of `system`, each `offsets_hz` above its carrier. States are isochromats × density matrices."""

    system: SpinSystem
    offsets_hz: tuple[float, ...]
    rf_spread: float = 0.0  # From the weakest field to the strongest, as a fraction of the mean.
    shim_hz: float = 0.0  # The same for the 1H frequency. Its distribution is asymmetric, which skews the lines.
    tolerance: float = DEFAULT_TOLERANCE
    is_polarized: bool = True  # Otherwise the spins relax towards the identity, as a pure state is modelled.

    @cached_property
    def hamiltonian(self) -> Hamiltonian:
        return make_hamiltonian(self.system, self.is_polarized)

    @cached_property
    def equilibrium(self) -> Complex:
        return np.tile(self.hamiltonian.equilibrium, (len(self._field_errors), 1, 1))

    def make_delay(self, duration_s: float) -> Evolution:
        """Return the evolution during `duration_s` without rf."""
        return _make_delay(self, duration_s)

    def make_evolutions(self, durations_s: ArrayLike, fields_hz: ArrayLike) -> list[Evolution]:
        """Return the evolutions through consecutive intervals that last `durations_s`.

        `fields_hz` is intervals × channels, as x + iy, with the channels in the order of `system.isotopes`.
        """
        fields = np.asarray(fields_hz, complex)
        durations = np.broadcast_to(np.asarray(durations_s, float), len(fields))
        fields, durations = fields[durations > 0], durations[durations > 0]
        is_driven = fields.any(axis=1)
        if not is_driven.any():
            return [self.make_delay(durations.sum())]
        is_delay = ~is_driven & (durations > 2 * durations[is_driven].max())
        edges = [0, *np.flatnonzero(np.diff(is_delay)) + 1, len(durations)]
        return [
            self._make_pulse(durations[start:stop], fields[start:stop])
            if is_driven[start:stop].any()
            else self.make_delay(durations[start:stop].sum())
            for start, stop in pairwise(edges)
        ]

    def evolve_states(self, states: Complex, steps: Sequence[Evolution | Gradient]) -> Complex:
        """Return `states` after `steps`, averaged along the gradients' axis."""
        return evolve_pathways(self.hamiltonian, states, steps)

    def compute_signal(
        self, states: Complex, channel_index: int, start_s: float, dwell_s: float, point_count: int
    ) -> Complex:
        """Return the mean ⟨Σ (σx + iσy)⟩ of one channel's spins in free precession, at `start_s` + n·`dwell_s`.

        A line's amplitude is a population difference. `states` may be a sum over scans with complex weights.
        """
        shifts_hz = self._shifts_hz[:, self.hamiltonian.channel_spins[channel_index].argmax()]
        signal = self._free_evolution.compute_signal(states, channel_index, shifts_hz, start_s, dwell_s, point_count)
        return signal / len(states)

    @cached_property
    def _field_errors(self) -> Real:
        """Both fields fall quadratically across the sample. This is each isochromat's loss, less the mean."""
        count = ISOCHROMAT_COUNT if self.rf_spread or self.shim_hz else 1
        losses = ((np.arange(count) + 0.5) / count) ** 2
        return losses - losses.mean()

    @cached_property
    def _chemical_shifts_hz(self) -> Real:
        """Each spin's offset from the first spin of its channel. No carrier, drift or shim changes it."""
        channel_spins, offsets_hz = self.hamiltonian.channel_spins, np.array(self.offsets_hz)
        return (offsets_hz - offsets_hz[channel_spins.argmax(axis=1)] @ channel_spins).round(7)

    @cached_property
    def _shifts_hz(self) -> Real:
        """The rest of the offsets, as isochromats × spins. It commutes with free evolution."""
        shims_hz = self.shim_hz * np.outer(self._field_errors, self.hamiltonian.gammas)
        return self.offsets_hz - self._chemical_shifts_hz - shims_hz

    @cached_property
    def _free_evolution(self) -> FreeEvolution:
        return make_free_evolution(self.hamiltonian, tuple(self._chemical_shifts_hz))

    def _make_pulse(self, durations_s: Real, fields_hz: Complex) -> Evolution:
        """Pulses that differ only in their channels' phases share one cached evolution."""
        phases_rad = np.angle(fields_hz[(fields_hz != 0).argmax(axis=0), np.arange(fields_hz.shape[1])])
        normalized_hz = (fields_hz * np.exp(-1j * phases_rad)).round(5) + 0.0  # Adding zero clears the sign of −0.0.
        evolve = _make_pulse(self, durations_s.tobytes(), normalized_hz.tobytes())
        if not phases_rad.any():
            return evolve
        rotation = self.hamiltonian.compute_z_rotation(phases_rad @ self.hamiltonian.channel_spins)
        return lambda states: rotation * evolve(rotation.conj() * states)


@lru_cache(maxsize=256)
def _make_delay(ensemble: SpinEnsemble, duration_s: float) -> Evolution:
    dimension, free_evolution = ensemble.hamiltonian.dimension, ensemble._free_evolution
    rotations = ensemble.hamiltonian.compute_z_rotation(-2 * np.pi * duration_s * ensemble._shifts_hz[:, None])
    if dimension > MAX_TABULATED_DIMENSION:
        return lambda states: rotations * free_evolution.evolve_states(states, duration_s)
    images = rotations * free_evolution.evolve_states(make_matrix_units(dimension), duration_s)
    return partial(_multiply_states, images.reshape(-1, dimension**2, dimension**2))


@lru_cache(maxsize=128)
def _make_pulse(ensemble: SpinEnsemble, packed_durations: bytes, packed_fields: bytes) -> Evolution:
    durations_s = np.frombuffer(packed_durations)
    fields_hz = np.frombuffer(packed_fields, complex).reshape(len(durations_s), -1)
    evolution = make_pulse_evolution(
        ensemble.hamiltonian,
        durations_s,
        np.multiply.outer(1 - ensemble.rf_spread * ensemble._field_errors, fields_hz),
        (ensemble._chemical_shifts_hz + ensemble._shifts_hz)[:, None],
        tolerance=ensemble.tolerance,
    )
    if ensemble.hamiltonian.dimension > MAX_TABULATED_DIMENSION:
        return evolution
    return partial(_multiply_states, evolution.compute_matrices())


def _multiply_states(matrices: Complex, states: Complex) -> Complex:
    return (states.reshape(*states.shape[:2], -1) @ matrices).reshape(states.shape)
