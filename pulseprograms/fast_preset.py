"""The sequences of `preset = "fast"` for two unlike spins, I with the larger |γ| and S with the smaller.

Every signal comes from the polarization of I. So the recycle delay need only be five times the T1 of I, and a scan on S
gains γ_I / γ_S. No sequence needs a gradient.
"""

from dataclasses import dataclass, replace

from pulseprograms.sequence import MINUS_X, Delay, Element, Sequence, Stage, X, Y, make_pulse
from pulseprograms.spin_pair import SpinPair

RECYCLE_T1_COUNT = 5
DECAY_T2_COUNT = 5


@dataclass(frozen=True)
class FastPreset:
    """The sequences for `pair`, whose spins have the relaxation times `t1_s` and `t2_s`, in the neurons' order."""

    pair: SpinPair
    t1_s: tuple[float, ...]
    t2_s: tuple[float, ...]

    @property
    def sensitive_isotope(self) -> str:
        return self.pair.isotopes[self._sensitive_index]

    @property
    def insensitive_isotope(self) -> str:
        return self.pair.isotopes[1 - self._sensitive_index]

    @property
    def recycle_s(self) -> float:
        return RECYCLE_T1_COUNT * self.t1_s[self._sensitive_index]

    def make_saturation(self) -> Stage:
        """Return the stage before any preparation. It leaves S with a small polarization, the same in every scan."""
        return Stage(f"saturate {self.insensitive_isotope}", (make_pulse(90, Y, self.insensitive_isotope), self._decay))

    def enhance_control(self, sequence: Sequence) -> Sequence:
        """Return `sequence`, which starts from thermal equilibrium, so that it depends on the polarization of I alone.

        If it observes S, that spin first receives the polarization of I.
        """
        if sequence.observe != self.insensitive_isotope:
            return sequence
        transfer = Stage(f"transfer the polarisation to {sequence.observe}", (*self._swap, self._decay))
        return replace(sequence, stages=(transfer, *sequence.stages))

    @property
    def _decay(self) -> Delay:
        """The delay in which the coherence of S dies away."""
        return Delay(round(DECAY_T2_COUNT * self.t2_s[1 - self._sensitive_index], 3))

    @property
    def _swap(self) -> tuple[Element, ...]:
        """Evolution under IySy and then IxSx, each for 1/2J, exchanges the polarizations for either sign of J."""
        isotopes, half_period = self.pair.isotopes, Delay(1 / (2 * abs(self.pair.j_hz)))
        first, second, third = (make_pulse(90, phase_deg, *isotopes) for phase_deg in (X, Y, MINUS_X))
        return first, half_period, second, half_period, third

    @property
    def _sensitive_index(self) -> int:
        first, second = map(abs, self.pair.relative_gammas)
        return int(second > first)
