"""Read-outs of one spin among like spins.

A hard 90° pulse would mix the populations of all like spins into each line. After a selective one, each of the spin's
lines is one population difference.
"""

from dataclasses import replace

from pulseprograms.compiler.register import MIN_DELAY_S
from pulseprograms.sequence import MINUS_Y, Delay, Sequence, Shape, Stage, Y
from pulseprograms.shapes import fold_phase


def append_selective_readout(stages: tuple[Stage, ...], excitation: Shape) -> Sequence:
    """Return `stages` followed by `excitation`, one spin's 90° pulse about x, in a cycle that cancels coherence.

    Both steps of that cycle are taken for each step of any cycle in `stages`.
    """
    (observe,) = excitation.isotopes
    inner_length = Sequence(stages, observe).cycle_length
    steps = [index // inner_length for index in range(2 * inner_length)]
    readout = replace(excitation, phases_deg=tuple((Y, MINUS_Y)[step] for step in steps))
    title = f"read one {observe} spin with a two-step cycle"
    return Sequence((*stages, Stage(title, (readout,))), observe, tuple(180 * step for step in steps))


def make_selective_sign_check(excitation: Shape, inversion: Shape) -> Sequence:
    """Return a spin echo that inverts one spin's multiplet only if phase programs and shapes have the same sign.

    `excitation` and `inversion` are that spin's 90° and 180° pulses about x. The inversion's phase, which comes from a
    phase program as a cue does, moves the magnetisation from −y to x. With the opposite sign it moves it to −x.
    """
    storage = fold_phase(replace(excitation, phases_deg=(Y,)))
    elements = (excitation, Delay(MIN_DELAY_S), replace(inversion, phases_deg=(135,)), Delay(MIN_DELAY_S), storage)
    return append_selective_readout((Stage("invert one spin by way of a phase program", elements),), excitation)
