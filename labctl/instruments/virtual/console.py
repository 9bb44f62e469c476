"""A Bruker console on simulated hardware. It is given text, shapes and parameters, and nothing else."""

from cmath import rect
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from math import radians
from pathlib import Path

import numpy as np

from labctl.instruments.bruker_data_set import write_data_set, write_program_copy
from labctl.instruments.virtual.hardware import Carriers, Hardware
from labctl.simulation.states import Complex
from pulseprograms.bruker import PhaseSigns, Program, read_program
from pulseprograms.timeline import make_delay_segment

FILTER_DELAY_POINTS = 67.98
DEAD_TIME_S = 6.5e-6
THERMAL_LINE_COUNTS = 1000.0  # In one scan at a receiver gain of 1.
STEADY_STATE_TOLERANCE = 1e-6  # Of the thermal polarization of 1H.


@dataclass(frozen=True)
class Console:
    hardware: Hardware

    def iterate_scans(self, program: Program) -> Iterator[tuple[Complex, float]]:
        """Play `program` from thermal equilibrium. Yield each scan's states and receiver phase in degrees, at `go`."""
        hardware, carriers_hz = self.hardware, _get_carriers_hz(program)
        hardware.config.require_channels(program.isotopes[:1], program.name)
        get_sign = hardware.imperfections.get_sign
        signs = {name: PhaseSigns(get_sign(name, "phase"), get_sign(name, "offset")) for name in program.isotopes}
        cycle = read_program(program, signs)
        # Each scan begins with the acquisition of the one before, which leaves thermal equilibrium as it is.
        acquisition = make_delay_segment(program.get_number("TD") / 2 / program.get_number("SWH"))
        steps = [hardware.compile_timeline((acquisition, *scan.timeline), carriers_hz) for scan in cycle]
        history, is_steady = [hardware.equilibrium], False
        for scan_index in range(-int(program.get_number("DS")), int(program.get_number("NS"))):
            phase_index = scan_index % len(cycle)
            if is_steady:
                states = history[0]
            else:
                states = hardware.ensemble.evolve_states(history[-1], steps[phase_index])
                is_steady = len(history) > len(cycle) and np.abs(states - history[1]).max() < STEADY_STATE_TOLERANCE
            history = [*history, states][-len(cycle) - (not is_steady) :]
            if scan_index >= 0:
                yield states, cycle[phase_index].receiver_deg

    def record_fid(self, program: Program, rng: np.random.Generator) -> Complex:
        """Return the FID of `program`, summed over its scans and digitally filtered, with noise from `rng`."""
        isotope, spectral_width_hz = program.isotopes[0], program.get_number("SWH")
        point_count = int(program.get_number("TD")) // 2
        contents = program.text, tuple(program.shapes.items()), tuple(program.parameters.items())
        states = _sum_scans(_Playback((self.hardware.excitation_key, contents), self, program))
        carriers_hz, dwell_s = _get_carriers_hz(program), 1 / spectral_width_hz
        fid = self.hardware.compute_fid(states, isotope, carriers_hz, DEAD_TIME_S, dwell_s, point_count)
        sigma = self.hardware.compute_noise_sigma(isotope, spectral_width_hz) * np.sqrt(program.get_number("NS"))
        noise = rng.normal(0, sigma, 2 * point_count).view(complex)
        return (_apply_filter_delay(fid) + noise) * THERMAL_LINE_COUNTS * program.get_number("RG")

    def acquire_data_set(self, program: Program, directory: Path, rng: np.random.Generator) -> None:
        """Play `program`, with noise from `rng`, and write its data set into `directory`."""
        fid, channels = self.record_fid(program, rng), self.hardware.config.channels
        base_mhz = {f"BF{number}": channels[isotope].mhz for number, isotope in enumerate(program.isotopes, 1)}
        write_data_set(
            directory, fid, {**program.parameters, **base_mhz}, group_delay_points=FILTER_DELAY_POINTS, simulated=True
        )
        write_program_copy(directory, program)


@dataclass(frozen=True)
class _Playback:
    """A program on a console. Playbacks with equal keys differ at most in the receiver and its noise."""

    key: Hashable
    console: Console = field(compare=False)
    program: Program = field(compare=False)


@lru_cache(maxsize=256)
def _sum_scans(playback: _Playback) -> Complex:
    states = np.zeros_like(playback.console.hardware.equilibrium)
    for scan_states, receiver_deg in playback.console.iterate_scans(playback.program):
        states += scan_states * rect(1, -radians(receiver_deg))
    return states


def _get_carriers_hz(program: Program) -> Carriers:
    return {isotope: program.get_number(f"O{number}") for number, isotope in enumerate(program.isotopes, 1)}


def _apply_filter_delay(fid: Complex) -> Complex:
    """Delay a signal that starts abruptly, as a filter of linear phase does, ringing included."""
    spectrum = np.fft.fft(fid, 2 * fid.size) - fid[0] / 2
    return np.fft.ifft(spectrum * _compute_filter_response(spectrum.size))[: fid.size]


@lru_cache(maxsize=4)
def _compute_filter_response(point_count: int) -> Complex:
    return np.exp(-2j * np.pi * np.fft.fftfreq(point_count) * FILTER_DELAY_POINTS)
