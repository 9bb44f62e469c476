"""From an acquisition to Bruker text, shapes and parameters."""

import re
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from pulseprograms.bruker.program import Program
from pulseprograms.bruker.reader import GRADIENT_SHAPE, check_program
from pulseprograms.bruker.shape_files import write_shape
from pulseprograms.config import MAX_CHANNEL_COUNT, SpectrometerConfig
from pulseprograms.errors import ProgramError
from pulseprograms.sequence import Acquisition, CrusherGradient, Delay, Element, Pulse, Rotation, Shape
from pulseprograms.shapes import fold_phase, sample_shape

NOT_FOR_HARDWARE = "NOT FOR HARDWARE: made for a simulated probe. Its powers could harm a real one."
PREFIX = "lc_"  # Of every file that labctl installs on a console.
SWITCHING_DELAY_S = 4e-6  # The least delay after a shape, during which the power is reset.

# The indices that a program may use of each of a console's parameter arrays.
SHAPE_SLOTS, LENGTH_SLOTS, GRADIENT_SLOTS, PHASE_SLOTS = range(1, 64), range(21, 64), range(1, 32), range(1, 31)
RESERVED_PHASE_SLOT_COUNT = 6  # For hard pulses and phase cycles, which can't be folded into a shape file.


def write_program(acquisition: Acquisition, config: SpectrometerConfig) -> Program:
    """Return what a console needs for `acquisition`, after parsing it again and checking it against `config.limits`.

    The observed isotope is routed to f1, and the other channels of `config` follow in their order.
    """
    if not re.fullmatch(r"[a-z0-9_]{1,23}", acquisition.name):
        raise ProgramError(f"{acquisition.name!r} can't name a program: use at most 23 of a-z, 0-9 and _")
    if len(config.channels) > MAX_CHANNEL_COUNT:
        raise ProgramError(
            f"{acquisition.name} has {len(config.channels)} channels; the maximum is {MAX_CHANNEL_COUNT}"
        )
    config.require_channels(acquisition.sequence.isotopes, acquisition.name)
    program = _ProgramWriter(acquisition, config).build_program()
    check_program(program, config)
    return program


class _ProgramWriter:
    """Collects the phase programs, shapes and parameters that the lines refer to."""

    def __init__(self, acquisition: Acquisition, config: SpectrometerConfig) -> None:
        self.acquisition, self.config = acquisition, config
        routing = dict.fromkeys([acquisition.sequence.observe, *config.channels])
        self.channel_numbers = {isotope: number for number, isotope in enumerate(routing, 1)}
        self.power_statements = " ".join(f"pl{number}:f{number}" for number in self.channel_numbers.values())
        self.phase_slots: dict[tuple[int, ...], int] = {}
        self.length_slots: dict[str, int] = {}
        self.shape_slots: dict[tuple[str, str, float], int] = {}
        self.gradient_slots: dict[CrusherGradient, int] = {}
        self.remaining_gradient_count = sum(isinstance(element, CrusherGradient) for element in acquisition.sequence)
        self.is_power_reset_pending = False
        self.shapes: dict[str, str] = {}
        self.parameters: dict[str, float | str] = {}
        self.legend: list[str] = []

    def build_program(self) -> Program:
        acquisition, sequence = self.acquisition, self.acquisition.sequence
        self._set_channel_parameters()
        body = []
        for index, stage in enumerate(sequence.stages, 1):
            following = next((later.elements[0] for later in sequence.stages[index:] if later.elements), None)
            body += ["", _format_comment(stage.title)]
            body += [f"  {line}" for line in self._format_elements(stage.elements, following)]
        lines = [
            *([_format_comment(NOT_FOR_HARDWARE)] if self.config.simulated else []),
            _format_comment(f"Written by labctl. f1 is {sequence.observe} and is recorded; nothing is decoupled."),
            ";$CLASS=HighRes",
            ";$DIM=1D",
            "",
            "#include <Avance.incl>",
            *(["#include <Grad.incl>"] if self.gradient_slots else []),
            "",
            # A shape's length stands in the text, where a stale parameter can't change it.
            *(f'"p{slot}={length}"' for length, slot in self.length_slots.items()),
            "",
            "1 ze",
            "2 30m",
            f"  d1 {self.power_statements}",
            *(["  50u UNBLKGRAD"] if self.gradient_slots else []),
            *body,
            "  go=2 ph31",
            "  30m mc #0 to 2 F0(zd)",
            "exit",
            "",
            *(f"ph{slot}={_format_phase_program(phases)}" for phases, slot in self.phase_slots.items()),
            f"ph31={_format_phase_program(self._apply_phase_sign(sequence.receiver_deg, sequence.observe))}",
            "",
            *self.legend,
            f";ns: a multiple of {sequence.cycle_length}",
        ]
        text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines))
        name = f"{PREFIX}{acquisition.name}_{_compute_digest(text, 4)}"
        receiver_parameters = {
            "NS": acquisition.scan_count,
            "DS": acquisition.dummy_scan_count,
            "TD": 2 * acquisition.point_count,
            "SWH": acquisition.spectral_width_hz,
        }
        return Program(f";{name}\n{text}\n", self.shapes, {"PULPROG": name, **self.parameters, **receiver_parameters})

    def _set_parameter(self, parameter: str, value: float | str, description: str | None = None) -> None:
        if description and parameter not in self.parameters:
            self.legend.append(_format_comment(f"{parameter.replace(' ', '').lower()}: {description}"))
        self.parameters[parameter] = value if isinstance(value, str) else float(f"{value:.9g}")

    def _set_channel_parameters(self) -> None:
        for isotope, number in self.channel_numbers.items():
            channel = self.config.channels[isotope]
            self._set_parameter(f"NUC{number}", isotope)
            self._set_parameter(f"O{number}", round(channel.carrier_hz, 3))
            self._set_parameter(f"P {2 * number - 1}", channel.pulse_90_us, f"{isotope} 90 degree pulse")
            self._set_parameter(f"PLW {number}", channel.power_w, f"{isotope} power for hard pulses")
        self._set_parameter("D 1", self.acquisition.recycle_s, "recycle delay")
        self._set_parameter("RG", self.config.channels[self.acquisition.sequence.observe].receiver_gain)

    def _allocate_slot[K](self, slots: dict[K, int], key: K, indices: range, description: str) -> int:
        """Return the index of `key` in `slots`, which is the next of `indices` if `key` is new."""
        if key not in slots:
            if len(slots) == len(indices):
                raise ProgramError(
                    f"{self.acquisition.name} needs more than {len(indices)} different {description}, the maximum"
                )
            slots[key] = indices[len(slots)]
        return slots[key]

    def _apply_phase_sign(self, phases_deg: tuple[int, ...], isotope: str) -> tuple[int, ...]:
        return tuple(self.config.channels[isotope].phase_sign * phase % 360 for phase in phases_deg)

    def _format_phase(self, phases_deg: tuple[int, ...], isotope: str) -> str:
        signed_phases_deg = self._apply_phase_sign(phases_deg, isotope)
        return f"ph{self._allocate_slot(self.phase_slots, signed_phases_deg, PHASE_SLOTS, 'phase programs')}"

    def _format_elements(self, elements: tuple[Element, ...], following: Element | None) -> list[str]:
        """Return the lines of `elements`. A delay after a shape resets the power itself, so the timing stays exact."""
        lines = []
        for element, next_element in zip(elements, (*elements[1:], following), strict=False):
            lines += self._format_element(element)
            if self.is_power_reset_pending:
                lines[-1] += f" {self.power_statements}"
            is_delay_next = isinstance(next_element, Delay) and next_element.duration_s >= SWITCHING_DELAY_S
            self.is_power_reset_pending = isinstance(element, Shape) and is_delay_next
            if isinstance(element, Shape) and not is_delay_next:
                lines.append(f"{_format_duration(SWITCHING_DELAY_S)} {self.power_statements}")
        return lines

    def _format_element(self, element: Element) -> list[str]:
        match element:
            case Pulse(rotations):
                return [_format_group([self._format_rotation(rotation) for rotation in rotations])]
            case Delay(duration_s):
                return [_format_duration(duration_s)]
            case CrusherGradient():
                return self._format_crusher(element)
            case Shape():
                return [self._format_shape(element)]

    def _format_rotation(self, rotation: Rotation) -> str:
        number = self.channel_numbers[rotation.isotope]
        factor = "" if rotation.flip_deg == 90 else f"*{rotation.flip_deg / 90:.5g}"
        return f"(p{2 * number - 1}{factor} {self._format_phase(rotation.phases_deg, rotation.isotope)}):f{number}"

    def _format_crusher(self, crusher: CrusherGradient) -> list[str]:
        if not self.config.has_gradients:
            raise ProgramError('this instrument has no gradient coil: set preparation = "temporal"')
        slot = self._allocate_slot(self.gradient_slots, crusher, GRADIENT_SLOTS, "gradients")
        self._set_parameter("P 16", crusher.duration_s * 1e6, "gradient pulse")
        self._set_parameter("D 16", crusher.recovery_s, "gradient recovery")
        self._set_parameter(f"GPNAM {slot}", GRADIENT_SHAPE)
        self._set_parameter(f"GPZ {slot}", round(crusher.strength * self.config.limits.gradient_percent, 2), "crusher")
        self.remaining_gradient_count -= 1
        blanking = [] if self.remaining_gradient_count else ["4u BLKGRAD"]
        return [_format_duration(crusher.lead_in_s), f"p16:gp{slot}", "d16", *blanking]

    def _format_shape(self, shape: Shape) -> str:
        length = _format_duration(shape.duration_s)
        length_slot = self._allocate_slot(self.length_slots, length, LENGTH_SLOTS, "lengths of shapes")
        if len(shape.phases_deg) == 1 and len(self.phase_slots) >= len(PHASE_SLOTS) - RESERVED_PHASE_SLOT_COUNT:
            shape = fold_phase(shape)  # It then takes a shape slot instead of a phase program.
        pulses = [
            f"(p{length_slot}:sp{self._install_shape(isotope, fields_hz)} "
            f"{self._format_phase(shape.phases_deg, isotope)}):f{self.channel_numbers[isotope]}"
            for isotope, fields_hz in zip(shape.isotopes, sample_shape(shape, self.config).T, strict=True)
            if fields_hz.any()
        ]
        return _format_group(pulses) if pulses else length

    def _install_shape(self, isotope: str, fields_hz: NDArray[np.complex128]) -> int:
        """Add the shape file and parameters that play `fields_hz` on the channel of `isotope`, and return the slot."""
        peak_hz = float(np.abs(fields_hz).max())
        text = write_shape(fields_hz / peak_hz)
        name = f"{PREFIX}shape_{_compute_digest(text, 8)}"
        power_w = float(f"{self.config.channels[isotope].compute_power_w(peak_hz):.5g}")
        slot = self._allocate_slot(self.shape_slots, (isotope, name, power_w), SHAPE_SLOTS, "shapes")
        self.shapes[name] = text
        self._set_parameter(f"SPNAM {slot}", name)
        self._set_parameter(f"SPW {slot}", power_w, f"{isotope} power for a field of {peak_hz:.1f} Hz")
        self._set_parameter(f"SPOFFS {slot}", 0, "0, as the offset is in the phase of the shape")
        self._set_parameter(f"SPOAL {slot}", 0)
        return slot


def _format_group(pulses: list[str]) -> str:
    return pulses[0] if len(pulses) == 1 else f"(center {' '.join(pulses)})"


def _format_duration(duration_s: float) -> str:
    duration_us = round(duration_s * 1e6, 1)
    return f"{duration_us / 1000:.12g}m" if duration_us >= 10_000 else f"{duration_us:.12g}u"


def _format_phase_program(phases_deg: tuple[int, ...]) -> str:
    if all(phase % 90 == 0 for phase in phases_deg):
        return " ".join(str(phase // 90) for phase in phases_deg)
    return "(360) " + " ".join(map(str, phases_deg))


def _format_comment(text: str) -> str:
    """The C preprocessor reads comments too, so they keep only characters that mean nothing to it."""
    return ";" + re.sub(r"[^A-Za-z0-9 ,.:;()+=-]", " ", text)


def _compute_digest(text: str, length: int) -> str:
    """Names carry a digest of their content, so that a console never plays an older file of the same name."""
    return sha256(text.encode()).hexdigest()[:length]
