"""Read-outs that determine the density matrix of two unlike spins.

Each rotates one axis of each spin to z and then reads populations as usual. So no quadrature is read, whose sign would
depend on the receiver. A basis names the axes in the neurons' order.
"""

from itertools import product

from pulseprograms.sequence import MINUS_Y, Pulse, Rotation, Shape, Stage, X

BASES = tuple(map("".join, product("xyz", repeat=2)))
_PHASE_TO_Z = {"x": MINUS_Y, "y": X}


def select_observed_spins(basis: str, spins: tuple[str, ...]) -> tuple[str, ...]:
    """Return which of the two `spins` to observe in `basis`.

    The first shows all but the three components of the second alone, so the second is read in three bases only.
    """
    return spins if basis[0] == basis[1] else spins[:1]


def make_basis_rotation(basis: str, isotopes: tuple[str, ...]) -> tuple[Stage, ...]:
    """Return the stage, if any is needed, that rotates the axes `basis` of `isotopes` to z."""
    rotations = tuple(
        Rotation(isotope, 90, (_PHASE_TO_Z[axis],))
        for isotope, axis in zip(isotopes, basis, strict=True)
        if axis != "z"
    )
    return (Stage(f"rotate the basis {basis} to z", (Pulse(rotations),)),) if rotations else ()


def compute_frame_deg(shape: Shape) -> dict[str, float]:
    """Return by isotope the z rotation that is left out because the offsets of `shape` are played as rf phase."""
    offsets_hz = shape.offsets_hz or ((0.0,) * len(shape.isotopes),)
    return {
        isotope: round(360 * sum(column_hz) * shape.step_s % 360, 3)
        for isotope, column_hz in zip(shape.isotopes, zip(*offsets_hz, strict=True), strict=True)
    }
