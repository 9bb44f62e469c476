"""From the thermal equilibrium |γ₁|·Iz + |γ₂|·Sz of two unlike spins to the pseudo-pure state a·(Iz + Sz + 2IzSz).

Each spin's z axis points along its thermal polarisation, so a negative γ, as of 15N, changes nothing here.
"""

from typing import Literal

from pulseprograms.crushers import choose_crushers
from pulseprograms.sequence import MINUS_X, MINUS_Y, Delay, Element, Stage, X, Y, make_pulse
from pulseprograms.spin_pair import SpinPair

Preparation = Literal["spatial", "temporal"]


def make_preparation(kind: Preparation, pair: SpinPair) -> tuple[tuple[Stage, ...], ...]:
    """Return the stages of each run of the preparation `kind` for `pair`. The runs' mean is the state (−1,−1)."""
    return (make_spatial_preparation(pair),) if kind == "spatial" else make_temporal_preparation(pair)


def make_spatial_preparation(pair: SpinPair) -> tuple[Stage, ...]:
    """Return one run with a = 0.306·(|γ₁| + |γ₂|): the coupling first equalises the two polarisations."""
    isotopes, (x, minus_x) = pair.isotopes, _get_x_phases(pair)
    quarter_period, half_period = Delay(1 / (4 * abs(pair.j_hz))), Delay(1 / (2 * abs(pair.j_hz)))
    first_crusher, second_crusher, _ = choose_crushers(pair.relative_gammas)
    mixing = (quarter_period, make_pulse(90, Y, *isotopes), quarter_period, make_pulse(90, minus_x, *isotopes))
    purification = (make_pulse(45, x, *isotopes), half_period, make_pulse(30, MINUS_Y, *isotopes))
    return (
        Stage("equalise the polarisations", (make_pulse(90, x, *isotopes), *mixing, first_crusher)),
        Stage("make the pseudo-pure state", (*purification, second_crusher)),
    )


def make_temporal_preparation(pair: SpinPair) -> tuple[tuple[Stage, ...], ...]:
    """Return three runs with a = (|γ₁| + |γ₂|)/3: the cyclic permutations of the three other populations."""
    x, _ = _get_x_phases(pair)

    def make_controlled_not(target: str) -> tuple[Element, ...]:
        return make_pulse(90, Y, target), Delay(1 / (2 * abs(pair.j_hz))), make_pulse(90, x, target)

    first, second = map(make_controlled_not, pair.isotopes)
    forwards = Stage("permute the populations forwards", second + first)
    backwards = Stage("permute the populations backwards", first + second)
    return (), (forwards,), (backwards,)


def make_uniform_superposition(isotopes: tuple[str, ...]) -> Stage:
    """Return the 90° pulse on `isotopes` that takes the pseudo-pure state to the superposition of all patterns."""
    return Stage("rotate to the uniform superposition", (make_pulse(90, Y, *isotopes),))


def _get_x_phases(pair: SpinPair) -> tuple[int, int]:
    """Return the phases that act as x and −x. Exchanging them conjugates the propagator, as reversing J does."""
    return (X, MINUS_X) if pair.j_hz > 0 else (MINUS_X, X)
