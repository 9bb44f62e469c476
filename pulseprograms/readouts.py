"""Sequences that end in a read-out of populations."""

from math import sqrt

from pulseprograms.sequence import MINUS_Y, CrusherGradient, Pulse, Rotation, Sequence, Shape, Stage, Y, make_pulse

SIGN_CHECK_STEP_COUNT = 10


def append_readout(stages: tuple[Stage, ...], observe: str, crusher: CrusherGradient | None) -> Sequence:
    """Return `stages` followed by a 90° pulse on the isotope `observe`, whose signal shows populations alone.

    Coherence is dephased by `crusher` or, if that is None, cancelled by a two-step phase cycle.
    """
    if crusher:
        return Sequence((*stages, Stage(f"crush and read {observe}", (crusher, make_pulse(90, Y, observe)))), observe)
    cycled_pulse = Pulse((Rotation(observe, 90, (Y, MINUS_Y)),))
    return Sequence((*stages, Stage(f"read {observe} with a two-step cycle", (cycled_pulse,))), observe, (0, 180))


def make_thermal_reference(observe: str) -> Sequence:
    """Return one 90° pulse on the isotope `observe`, which gives the phase and scale of every other spectrum."""
    return Sequence((Stage(f"read {observe} at thermal equilibrium", (make_pulse(90, Y, observe),)),), observe)


def make_sign_check(observe: str, j_hz: float, crusher: CrusherGradient | None) -> Sequence:
    """Return the inversion of the line of `observe` whose coupled spin is at −1, selected by an offset as a cue is.

    If the signs are right, that is the pseudo-pure reference's line. `j_hz` is signed; for `crusher`, see
    `append_readout`.
    """
    field_hz = abs(j_hz) / sqrt(15)  # The other line, J away, then nutates by 720°.
    step_count = SIGN_CHECK_STEP_COUNT
    shape = Shape((observe,), 0.5 / field_hz / step_count, ((field_hz,),) * step_count, ((-j_hz / 2,),) * step_count)
    return append_readout((Stage("invert the line with the coupled spin at -1", (shape,)),), observe, crusher)


def make_pulse_check(observe: str) -> Sequence:
    """Return one hard 180° pulse on the isotope `observe`. Over the reference, it leaves 2·cos(true 90° flip angle)."""
    return Sequence((Stage(f"check the {observe} flip angle", (make_pulse(180, Y, observe),)),), observe)


def make_phase_check(observe: str, field_hz: float) -> Sequence:
    """Return a 90° pulse of `field_hz` on the isotope `observe`, whose phase shows any shift at low power."""
    shape = Shape((observe,), 0.25 / field_hz, ((1j * field_hz,),), ((0.0,),))
    return Sequence((Stage(f"check the {observe} phase at low power", (shape,)),), observe)
