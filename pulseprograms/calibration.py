"""Sequences that measure the instrument and the sample. None needs a gradient, or the signs of a channel.

A curve's sequence leaves its result as transverse magnetisation of the isotope that it drives. That is recorded either
directly or through a `Relay` on a more sensitive isotope.
"""

from dataclasses import dataclass

import numpy as np

from pulseprograms.sequence import (
    MINUS_X,
    MINUS_Y,
    Delay,
    Element,
    Pulse,
    Rotation,
    Sequence,
    Shape,
    Stage,
    X,
    Y,
    make_pulse,
)

ALTERNATING_DEG = (0, 180)
MIXING_FLIP_DEG = 45
RECTANGLE_POINT_COUNT = 10
SELECTIVE_POINT_COUNT = 64


@dataclass(frozen=True)
class Relay:
    """Indirect detection of Sx, as the antiphase signal of the isotope `observe`. `delay_s` is 1/(2J).

    Sx evolves into 2IzSy, is stored as 2IzSz and is read as 2IxSz. A phase cycle cancels the signal of I itself.
    """

    observe: str
    delay_s: float


def make_phase_test(isotope: str) -> Sequence:
    """Return the thermal reference of `isotope` with its pulse phase advanced by 90°."""
    stage = Stage(f"read {isotope} with the phase advanced", (make_pulse(90, MINUS_X, isotope),))
    return Sequence((stage,), isotope)


def make_nutation(isotope: str, flip_deg: float, relay: Relay | None = None) -> Sequence:
    """Return a hard pulse of nominal angle `flip_deg`, whose signal is the sine of the true angle."""
    stage = Stage(f"rotate {isotope} by {flip_deg:g} degrees", (make_pulse(flip_deg, Y, isotope),))
    return _append_detection(stage, isotope, relay)


def make_weak_nutation(
    isotope: str, field_hz: float, duration_s: float, phase_deg: float, relay: Relay | None = None
) -> Sequence:
    """Return a rectangular shape of `field_hz` and `duration_s`, with `phase_deg` written into its points."""
    shape = _make_shape(isotope, np.full(RECTANGLE_POINT_COUNT, field_hz), duration_s, phase_deg)
    return _append_detection(Stage(f"rotate {isotope} at low power", (shape,)), isotope, relay)


def make_inversion_recovery(isotope: str, delay_s: float, relay: Relay | None = None) -> Sequence:
    """Return an inversion, `delay_s` and a read pulse, whose cycle cancels what an imperfect inversion leaves.

    A relay would also pass on the antiphase part of that coherence, so there the inversion is cycled too.
    """
    inversion = Pulse((Rotation(isotope, 180, (X, X, MINUS_X, MINUS_X) if relay else (X,)),))
    elements = (inversion, Delay(delay_s), Pulse((Rotation(isotope, 90, (Y, MINUS_Y)),)))
    return _append_detection(Stage(f"invert {isotope} and let it recover", elements), isotope, relay, ALTERNATING_DEG)


def make_hahn_echo(isotope: str, echo_s: float, relay: Relay | None = None) -> Sequence:
    """Return an echo at `echo_s` that refocuses couplings to other isotopes. EXORCYCLE cancels the unrefocused part."""
    refocusing = Pulse((Rotation(isotope, 180, (X, Y, MINUS_X, MINUS_Y)),))
    elements = (make_pulse(90, Y, isotope), Delay(echo_s / 2), refocusing, Delay(echo_s / 2))
    return _append_detection(Stage(f"make an echo of {isotope}", elements), isotope, relay, ALTERNATING_DEG * 2)


def make_selective_echo(isotope: str, echo_s: float, peak_field_hz: float, phase_deg: float) -> Sequence:
    """Return an echo of the spin on the carrier alone, so that couplings to like spins refocus too.

    The 180° pulse is a Hann shape of `peak_field_hz` and `phase_deg`, and adds its duration to `echo_s`. A shape has
    no phase cycle: the echo is half the difference of two acquisitions whose `phase_deg` differ by 90°.
    """
    envelope = np.sin(np.pi * (np.arange(SELECTIVE_POINT_COUNT) + 0.5) / SELECTIVE_POINT_COUNT) ** 2
    refocusing = _make_shape(isotope, peak_field_hz * envelope, round(1 / peak_field_hz, 6), phase_deg)
    excitation = Pulse((Rotation(isotope, 90, (Y, MINUS_Y)),))
    elements: tuple[Element, ...] = (excitation, Delay(echo_s / 2), refocusing, Delay(echo_s / 2))
    return Sequence((Stage(f"make a selective echo of {isotope}", elements),), isotope, ALTERNATING_DEG)


def make_correlation(isotopes: tuple[str, ...], observe: str, delay_s: float) -> Sequence:
    """Return one increment of COSY-45 on all `isotopes`. The cycle keeps what was transverse during `delay_s`."""
    excitation = Pulse(tuple(Rotation(isotope, 90, (Y, MINUS_Y)) for isotope in isotopes))
    elements = (excitation, Delay(delay_s), make_pulse(MIXING_FLIP_DEG, Y, *isotopes))
    return Sequence((Stage("correlate the coupled spins", elements),), observe, ALTERNATING_DEG)


def _make_shape(isotope: str, amplitudes_hz: np.ndarray, duration_s: float, phase_deg: float) -> Shape:
    fields_hz = amplitudes_hz * np.exp(1j * np.radians(phase_deg))
    return Shape((isotope,), duration_s / len(fields_hz), tuple((field_hz,) for field_hz in fields_hz.tolist()))


def _append_detection(
    stage: Stage, isotope: str, relay: Relay | None, receiver_deg: tuple[int, ...] | None = None
) -> Sequence:
    """Return `stage` with its detection. `receiver_deg` is given if `stage` has a phase cycle of its own."""
    if not relay:
        return Sequence((stage,), isotope, receiver_deg or (0,))
    storage = Pulse((Rotation(isotope, 90, (X,) if receiver_deg else (X, MINUS_X)),))
    elements = (Delay(relay.delay_s), storage, make_pulse(90, Y, relay.observe))
    detection = Stage(f"read {isotope} on {relay.observe}", elements)
    return Sequence((stage, detection), relay.observe, receiver_deg or ALTERNATING_DEG)
