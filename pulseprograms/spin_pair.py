"""Two coupled spins of different isotopes, which hard pulses address individually."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SpinPair:
    """The isotopes in the neurons' order, their signed gyromagnetic ratios over that of 1H, and the signed J."""

    isotopes: tuple[str, str]
    relative_gammas: tuple[float, float]
    j_hz: float
