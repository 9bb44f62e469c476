"""Shapes as an instrument plays them: amplitude and phase alone, with the offsets folded into the phase."""

from dataclasses import replace
from math import ceil

import numpy as np
from numpy.typing import NDArray

from pulseprograms.config import SpectrometerConfig
from pulseprograms.sequence import Shape

MIN_POINTS_PER_STEP = 10
MAX_CYCLES_PER_POINT = 1 / 60  # Coarser phase steps would cost more than 0.05% of the field.


def sample_shape(shape: Shape, config: SpectrometerConfig) -> NDArray[np.complex128]:
    """Return the field in Hz at equal steps, as points × `shape.isotopes`, corrected for the channels of `config`.

    A term 2π·o(t)·Iz is the phase −2π∫o dt, from zero, taken at the middle of each point.
    """
    fields_hz = np.array(shape.fields_hz, complex)
    if shape.offsets_hz is not None:
        step_cycles = np.array(shape.offsets_hz) * shape.step_s
        points_per_step = max(MIN_POINTS_PER_STEP, ceil(np.abs(step_cycles).max() / MAX_CYCLES_PER_POINT))
        cycles = np.repeat(shape.offsets_hz, points_per_step, axis=0) * shape.step_s / points_per_step
        fields_hz = np.repeat(fields_hz, points_per_step, axis=0)
        fields_hz *= np.exp(-2j * np.pi * (np.cumsum(cycles, axis=0) - cycles / 2))
    channels = [config.channels[isotope] for isotope in shape.isotopes]
    fields_hz *= np.exp(-1j * np.radians([channel.weak_phase_deg for channel in channels]))
    is_normal = [channel.offset_sign > 0 for channel in channels]
    return np.where(is_normal, fields_hz, fields_hz.conj())


def fold_phase(shape: Shape, scan_index: int = 0) -> Shape:
    """Return `shape` as it is played in the scan `scan_index`, with that scan's phase multiplied into its fields."""
    phase_deg = shape.phases_deg[scan_index % len(shape.phases_deg)]
    fields_hz = np.array(shape.fields_hz) * np.exp(1j * np.radians(phase_deg))
    return replace(shape, fields_hz=tuple(map(tuple, fields_hz.tolist())), phases_deg=(0,))
