"""The vendor-neutral sequence model. A channel is identified by the name of its isotope, such as "1H".

A pulse of phase φ and field ν is the term 2πν·(Ix·cos φ + Iy·sin φ), so 90° about y takes Iz to Ix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import lcm
from string import ascii_lowercase

X, Y, MINUS_X, MINUS_Y = 0, 90, 180, 270


@dataclass(frozen=True)
class Rotation:
    """A hard rotation of all spins of one isotope. Several phases are a cycle, with one for each scan."""

    isotope: str
    flip_deg: float
    phases_deg: tuple[int, ...]


@dataclass(frozen=True)
class Pulse:
    """Hard rotations on one or more channels, centred on one another."""

    rotations: tuple[Rotation, ...]


@dataclass(frozen=True)
class Delay:
    duration_s: float


@dataclass(frozen=True)
class CrusherGradient:
    """A z gradient and its recovery. `strength` is a fraction of the probe's limit."""

    strength: float
    duration_s: float = 1e-3
    recovery_s: float = 200e-6
    lead_in_s: float = 4e-6

    @property
    def total_s(self) -> float:
        return self.lead_in_s + self.duration_s + self.recovery_s


@dataclass(frozen=True)
class Shape:
    """Shaped rf in equal steps. A step adds 2π·(Re field·Ix + Im field·Iy + offset·Iz) on each channel.

    `fields_hz` and `offsets_hz` are steps × `isotopes`. Without `offsets_hz`, each step is one point of the shape.
    `phases_deg` is added to the phase of all its channels. Several phases are a cycle, with one for each scan.
    """

    isotopes: tuple[str, ...]
    step_s: float
    fields_hz: tuple[tuple[complex, ...], ...]
    offsets_hz: tuple[tuple[float, ...], ...] | None = None
    phases_deg: tuple[int, ...] = (0,)

    @property
    def duration_s(self) -> float:
        return self.step_s * len(self.fields_hz)


Element = Pulse | Delay | CrusherGradient | Shape


@dataclass(frozen=True)
class Stage:
    """Elements with one purpose. The title becomes a comment and a label in the diagram."""

    title: str
    elements: tuple[Element, ...]


@dataclass(frozen=True)
class Sequence:
    """One scan, from thermal equilibrium to the opening of the receiver on the isotope `observe`."""

    stages: tuple[Stage, ...]
    observe: str
    receiver_deg: tuple[int, ...] = (0,)

    def __iter__(self) -> Iterator[Element]:
        return (element for stage in self.stages for element in stage.elements)

    @property
    def cycle_length(self) -> int:
        """The number of scans after which all phases repeat."""
        rotations = [rotation for element in self if isinstance(element, Pulse) for rotation in element.rotations]
        cycles = [rotation.phases_deg for rotation in rotations]
        cycles += [element.phases_deg for element in self if isinstance(element, Shape)]
        return lcm(len(self.receiver_deg), *map(len, cycles))

    @property
    def isotopes(self) -> tuple[str, ...]:
        """The isotopes that are pulsed or observed, in the order of their first use."""
        isotopes: list[str] = []
        for element in self:
            if isinstance(element, Pulse):
                isotopes += [rotation.isotope for rotation in element.rotations]
            elif isinstance(element, Shape):
                isotopes += element.isotopes
        return tuple(dict.fromkeys([*isotopes, self.observe]))


@dataclass(frozen=True)
class Acquisition:
    """A sequence and its acquisition parameters: what one data set on a console is made from."""

    name: str
    sequence: Sequence
    scan_count: int
    recycle_s: float
    point_count: int = 2048
    spectral_width_hz: float = 2000.0
    dummy_scan_count: int = 0

    @property
    def acquisition_time_s(self) -> float:
        return self.point_count / self.spectral_width_hz

    @property
    def duration_s(self) -> float:
        """The duration of all scans, without the microseconds of hard pulses."""
        sequence_s = sum(element.duration_s for element in self.sequence if not isinstance(element, Pulse))
        return (self.dummy_scan_count + self.scan_count) * (self.recycle_s + sequence_s + self.acquisition_time_s)


def make_pulse(flip_deg: float, phase_deg: int, *isotopes: str) -> Pulse:
    """Return a hard pulse of `flip_deg` about the axis at `phase_deg`, on each of `isotopes`."""
    return Pulse(tuple(Rotation(isotope, flip_deg, (phase_deg,)) for isotope in isotopes))


def get_run_suffixes(run_count: int) -> list[str]:
    """Return the suffixes that distinguish the names of the `run_count` acquisitions of a temporal average.

    >>> get_run_suffixes(1), get_run_suffixes(3), get_run_suffixes(28)[-3:]
    ([''], ['a', 'b', 'c'], ['z', 'aa', 'ab'])
    """
    if run_count == 1:
        return [""]
    return [prefix + letter for prefix in ("", *ascii_lowercase) for letter in ascii_lowercase][:run_count]
