"""The parser: from Bruker text, shapes and parameters to what the transmitters play.

It accepts the part of the language that one-dimensional experiments of hard pulses, shapes and gradients need, on up
to three channels, and rejects the rest by line number.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import lcm, sqrt

import numpy as np
from numpy.typing import NDArray

from pulseprograms.bruker.program import Program
from pulseprograms.bruker.shape_files import read_shape
from pulseprograms.config import SpectrometerConfig
from pulseprograms.errors import ProgramError
from pulseprograms.limits import check_limits
from pulseprograms.timeline import RfSegment, Timeline, make_delay_segment

GRADIENT_SHAPE = "SMSQ10.100"
GRADIENT_FILL = {GRADIENT_SHAPE: 0.9, "SMSQ10.32": 0.9, "SINE.100": 0.637}
MIN_PULSE_S = 1e-6
MAX_CYCLE_LENGTH = 256

_UNIT_S = {"u": 1e-6, "m": 1e-3, "s": 1.0}
_NUMBER = r"\d+(?:\.\d+)?"
_LENGTH = rf"(?:[pd]\d+|{_NUMBER}[ums])(?:\*{_NUMBER})?"
_PULSE = re.compile(rf"\((p\d+(?:\*{_NUMBER})?)(?::sp(\d+))? (ph\d+)\):f(\d)")


@dataclass(frozen=True)
class PhaseSigns:
    """The sign with which a channel plays a phase: from a phase program, and within a shape."""

    phase: int = 1
    offset: int = 1


@dataclass(frozen=True)
class Scan:
    timeline: Timeline
    receiver_deg: float


def read_program(program: Program, signs: Mapping[str, PhaseSigns] | None = None) -> tuple[Scan, ...]:
    """Return the scans of one phase cycle of `program`, as a console with `signs` (by isotope) plays them."""
    parser = _ProgramParser(program, signs or {})
    return tuple(map(parser.parse_scan, range(parser.cycle_length)))


def check_program(program: Program, config: SpectrometerConfig) -> None:
    """Raise unless `program` is within the limits of `config`. Pass the values that a console read back."""
    config.require_channels(program.isotopes[:1], program.name)
    acquisition_time_s = program.get_number("TD") / (2 * program.get_number("SWH"))
    first_scan = _ProgramParser(program, {}).parse_scan(0)  # Only phases differ between scans.
    check_limits(program.name, first_scan.timeline, acquisition_time_s, config)


@dataclass(frozen=True)
class _ChannelPulse:
    isotope: str
    duration_s: float
    drive: NDArray[np.complex128]  # At equal intervals.

    @property
    def step_s(self) -> float:
        return self.duration_s / self.drive.size


class _ProgramParser:
    def __init__(self, program: Program, signs: Mapping[str, PhaseSigns]) -> None:
        self.program, self.signs = program, signs
        self.routing = {str(number): isotope for number, isotope in enumerate(program.isotopes, 1)}
        if not 0 < len(self.routing) == len(set(program.isotopes)):
            raise ProgramError(
                f"{program.name}: the data set routes {list(program.isotopes)}; expected an isotope in NUC1, and a "
                "different one for each further channel"
            )
        self.lengths_s: dict[str, float] = {}
        self.phases_deg: dict[str, list[float]] = {}
        self.power_slots: dict[str, str | None] = {}
        self.is_unblanked = False
        self.body = self._parse_sections(program.text)
        self.cycle_length = lcm(*map(len, self.phases_deg.values()))
        scan_count = program.get_number("NS")
        if self.cycle_length > MAX_CYCLE_LENGTH or scan_count < 1 or scan_count % self.cycle_length:
            raise ProgramError(
                f"{program.name}: NS = {scan_count:g} is no whole number of {self.cycle_length}-step phase cycles"
            )

    def parse_scan(self, scan_index: int) -> Scan:
        self.power_slots, self.is_unblanked = {channel: channel for channel in self.routing}, False
        timeline: list[RfSegment] = []
        for position, (number, line) in enumerate(self.body):
            try:
                if go := re.fullmatch(r"go=(\d+) (ph\d+)", line):
                    self._check_ending(go[1], [line for _, line in self.body[position + 1 :]])
                    return Scan(tuple(timeline), self._get_phase_deg(go[2], "1", scan_index))
                timeline.append(self._parse_line(re.sub(r"^\d+ ", "", line), scan_index))
            except ProgramError as error:
                raise ProgramError(f"{self.program.name}, line {number}: {error}") from None
        raise ProgramError(f"{self.program.name}: it has no go statement, so nothing is recorded")

    def _parse_sections(self, text: str) -> list[tuple[int, str]]:
        """Store the relations and phase programs, and return the numbered lines between `ze` and `exit`."""
        body: list[tuple[int, str]] = []
        section = "header"
        for number, raw_line in enumerate(text.splitlines(), 1):
            line = " ".join(raw_line.partition(";")[0].split())
            if not line or (section == "header" and re.fullmatch(r"#include <(Avance|Grad|Delay)\.incl>", line)):
                continue
            if section == "header" and (match := re.fullmatch(rf'"([pd]\d+) ?= ?({_LENGTH})"', line)):
                self.lengths_s[match[1]] = self._parse_length_s(match[2])
            elif section == "header" and re.fullmatch(r"\d+ ze", line):
                section = "body"
            elif section == "body" and line == "exit":
                section = "phases"
            elif section == "body":
                body.append((number, line))
            elif section == "phases" and (
                match := re.fullmatch(r"(ph\d+) ?= ?(?:\(([1-9]\d*)\) ?)?(\d+(?: \d+)*)", line)
            ):
                self.phases_deg[match[1]] = [360 * int(step) / int(match[2] or 4) for step in match[3].split()]
            else:
                raise ProgramError(f"{self.program.name}, line {number}: unsupported statement {line!r}")
        if section != "phases":
            raise ProgramError(f"{self.program.name}: ze or exit is missing")
        return body

    def _check_ending(self, label: str, remaining_lines: list[str]) -> None:
        if not self.body[0][1].startswith(f"{label} "):
            raise ProgramError("go must loop to the line after ze")
        if self.is_unblanked:
            raise ProgramError("the gradient amplifier is left unblanked")
        write_statement = rf"{_LENGTH} (mc #0 to {label} F0\(zd\)|wr #0)|wr #0"
        if not (len(remaining_lines) == 1 and re.fullmatch(write_statement, remaining_lines[0])):
            raise ProgramError("go must be followed by one line that writes the data")

    def _parse_line(self, line: str, scan_index: int) -> RfSegment:
        if delay := re.fullmatch(rf"(?!p)({_LENGTH})((?: pl\d+:f\d| (?:UN)?BLKGRAD)*)", line):
            for slot, channel in re.findall(r"pl(\d+):f(\d)", delay[2]):
                self._get_isotope(channel)
                self.power_slots[channel] = slot
            if "BLKGRAD" in delay[2]:
                self.is_unblanked = "UNBLKGRAD" in delay[2]
            return make_delay_segment(self._parse_length_s(delay[1]))
        if gradient := re.fullmatch(r"(p\d+):gp(\d+)", line):
            return self._parse_gradient(gradient[1], gradient[2])
        group = re.fullmatch(r"\((center|lalign|ralign) (.*)\)", line)
        alignment, pulses_text = group.groups() if group else ("lalign", line)
        if _PULSE.sub("", pulses_text).strip():
            raise ProgramError(f"unsupported statement {line!r}")
        pulses = [self._parse_pulse(*match, scan_index=scan_index) for match in _PULSE.findall(pulses_text)]
        return _merge_pulses(pulses, {"lalign": 0.0, "center": 0.5, "ralign": 1.0}[alignment])

    def _parse_length_s(self, text: str) -> float:
        name, _, factor = text.partition("*")
        if name[-1] in _UNIT_S:
            length_s = float(name[:-1]) * _UNIT_S[name[-1]]
        elif name in self.lengths_s:
            length_s = self.lengths_s[name]
        else:
            length_s = self._get_non_negative(f"{name[0].upper()} {name[1:]}") * (1e-6 if name[0] == "p" else 1)
        return length_s * float(factor or 1)

    def _get_non_negative(self, parameter: str) -> float:
        value = self.program.get_number(parameter)
        if not 0 <= value < np.inf:
            raise ProgramError(f"{parameter} is {value:g}; expected a finite value of 0 or more")
        return value

    def _get_isotope(self, channel: str) -> str:
        if channel not in self.routing:
            raise ProgramError(f"f{channel} is not routed; the data set routes {', '.join(self.routing.values())}")
        return self.routing[channel]

    def _get_signs(self, channel: str) -> PhaseSigns:
        return self.signs.get(self._get_isotope(channel), PhaseSigns())

    def _get_phase_deg(self, name: str, channel: str, scan_index: int) -> float:
        if name not in self.phases_deg:
            raise ProgramError(f"{name} is not defined")
        phases_deg = self.phases_deg[name]
        return self._get_signs(channel).phase * phases_deg[scan_index % len(phases_deg)]

    def _parse_gradient(self, length: str, slot: str) -> RfSegment:
        shape = self.program.parameters.get(f"GPNAM {slot}")
        if shape not in GRADIENT_FILL:
            raise ProgramError(f"the gradient shape {shape!r} is not installed")
        if not self.is_unblanked:
            raise ProgramError("a gradient needs UNBLKGRAD before it")
        percent = self.program.get_number(f"GPZ {slot}")
        return make_delay_segment(self._parse_length_s(length), percent, GRADIENT_FILL[str(shape)])

    def _load_shape(self, slot: str) -> NDArray[np.complex128]:
        name = str(self.program.parameters.get(f"SPNAM {slot}"))
        if name not in self.program.shapes:
            raise ProgramError(f"the shape {name!r} is not installed")
        return read_shape(name, self.program.shapes[name])

    def _parse_pulse(self, length: str, slot: str, phase: str, channel: str, *, scan_index: int) -> _ChannelPulse:
        isotope, duration_s = self._get_isotope(channel), self._parse_length_s(length)
        if duration_s < MIN_PULSE_S:
            raise ProgramError(f"{length} is shorter than {MIN_PULSE_S * 1e6:g} us")
        if slot:
            points = self._load_shape(slot)
            fractions = (np.arange(points.size) + 0.5) / points.size - self._get_non_negative(f"SPOAL {slot}")
            points = points * np.exp(-2j * np.pi * self.program.get_number(f"SPOFFS {slot}") * fractions * duration_s)
            drive = sqrt(self._get_non_negative(f"SPW {slot}")) * points
            drive = drive if self._get_signs(channel).offset > 0 else drive.conj()
            self.power_slots[channel] = None
        elif self.power_slots[channel] is None:
            raise ProgramError(f"a hard pulse follows a shape on f{channel} with no power set between")
        else:
            drive = np.array([sqrt(self._get_non_negative(f"PLW {self.power_slots[channel]}"))], complex)
        phase_factor = np.exp(1j * np.radians(self._get_phase_deg(phase, channel, scan_index)))
        return _ChannelPulse(isotope, duration_s, drive * phase_factor)


def _merge_pulses(pulses: list[_ChannelPulse], alignment: float) -> RfSegment:
    """Merge pulses on different channels into intervals in which none changes. `alignment` is 0 to start together."""
    isotopes = tuple(pulse.isotope for pulse in pulses)
    if not pulses or len(set(isotopes)) != len(pulses):
        raise ProgramError("a line needs one pulse for each channel that it uses")
    total_s = max(pulse.duration_s for pulse in pulses)
    pulse_edges_s = [
        (total_s - pulse.duration_s) * alignment + np.arange(pulse.drive.size + 1) * pulse.step_s for pulse in pulses
    ]
    merged_edges_s = np.unique(np.round(np.concatenate(pulse_edges_s), 12))
    midpoints_s = (merged_edges_s[1:] + merged_edges_s[:-1]) / 2
    columns = [
        np.concatenate([[0], pulse.drive, [0]])[np.searchsorted(edges_s, midpoints_s)]
        for pulse, edges_s in zip(pulses, pulse_edges_s, strict=True)
    ]
    return RfSegment(isotopes, np.diff(merged_edges_s), np.stack(columns, axis=1))
