"""The spins that a memory is compiled for, and the shaped pulses that the compiler builds its sequences from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pulseprograms.sequence import Delay, Shape

type Floats = NDArray[np.float64]

CLOCK_DECIMALS = 7  # Delays are whole multiples of 0.1 µs.
MIN_DELAY_S = 5e-6  # Between two shapes, for the console to switch.


@dataclass(frozen=True)
class Register:
    """Weakly coupled spins in the neurons' order: H = 2π[−Σ fᵢ·Izᵢ + Σ Jᵢₖ·Izᵢ·Izₖ] between pulses."""

    isotopes: tuple[str, ...]  # Of each spin.
    relative_gammas: tuple[float, ...]  # Magnitudes, over that of 1H.
    offsets_hz: tuple[float, ...]  # Above each spin's carrier.
    couplings_hz: tuple[tuple[float, ...], ...]
    decay_rate_hz: float  # The fraction of a typical state that relaxation takes per second.

    @property
    def spin_count(self) -> int:
        return len(self.isotopes)


@dataclass(frozen=True)
class PulseTarget:
    """A rotation of each spin about an axis in the xy plane.

    The pulse must act as free evolution for half its duration, these rotations at once, and free evolution again.
    """

    flips_deg: tuple[float, ...]
    phases_deg: tuple[float, ...]

    @classmethod
    def for_spin(cls, index: int, flip_deg: float, spin_count: int) -> Self:
        """Return the rotation of the spin `index` alone by `flip_deg` about x."""
        return cls(tuple(float(flip_deg) * (other == index) for other in range(spin_count)), (0.0,) * spin_count)

    @classmethod
    def for_all_spins(cls, flip_deg: float, spin_count: int) -> Self:
        """Return the rotation of all spins by `flip_deg` about x."""
        return cls((float(flip_deg),) * spin_count, (0.0,) * spin_count)


@dataclass(frozen=True)
class ShapedPulse:
    """The shape for a `PulseTarget`. Part of its error is exp(−i·Σ error·σz·σz) just before the rotations."""

    shape: Shape
    zz_errors_rad: tuple[float, ...]  # By pair of spins. The rf weakens the couplings among the spins that it spares.
    infidelity: float  # The mean for the rf at 95%, 100% and 105%.


type PulseSource = Callable[[Sequence[PulseTarget]], list[ShapedPulse]]


def list_z_signs(spin_count: int) -> Floats:
    """Return the diagonals of σz as basis states × spins. A neuron's value is the opposite of its sign here."""
    return 1.0 - 2 * (np.arange(2**spin_count)[:, None] >> np.arange(spin_count)[::-1] & 1)


def make_rotation_matrices(flips_rad: Floats, phases_rad: Floats) -> NDArray[np.complex128]:
    """Return the unitaries that rotate each spin by `flips_rad` about the axis at `phases_rad`, both ... × spins."""
    cosines, sines, phasors = np.cos(flips_rad / 2), -1j * np.sin(flips_rad / 2), np.exp(1j * phases_rad)
    factors = np.stack([cosines, sines / phasors, sines * phasors, cosines], axis=-1).reshape(*cosines.shape, 2, 2)
    product, *others = np.moveaxis(factors, -3, 0)
    for factor in others:
        product = product[..., :, None, :, None] * factor[..., None, :, None, :]
        product = product.reshape(*factor.shape[:-2], 2 * product.shape[-2], -1)
    return product


def make_delay_between(before: Shape, after: Shape, period_s: float) -> Delay:
    """Return the delay that puts the centres of the shapes `before` and `after` `period_s` apart."""
    return Delay(round(period_s - (before.duration_s + after.duration_s) / 2, CLOCK_DECIMALS))
