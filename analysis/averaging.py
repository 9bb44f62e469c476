"""Signal averaging: repeats of one pulse program, summed into one signal."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analysis.errors import DataError
from analysis.signal import Signal

MAX_JITTER_POINTS = 0.05  # A scope's samples are not tied to its trigger. This much shifts a line's phase by about 1°.


def sum_repeats(repeats: Sequence[Signal]) -> Signal:
    """Return the sum of one-row `repeats`, which must have the same axis and receiver gain."""
    first = repeats[0]
    for repeat in repeats:
        if len(repeat.samples) != 1:
            raise DataError(f"{repeat.source}: holds a series of {len(repeat.samples)} rows; expected one spectrum")
        jitter_points = abs(repeat.group_delay_points - first.group_delay_points)
        if _get_layout(repeat) != _get_layout(first) or jitter_points > MAX_JITTER_POINTS:
            raise DataError(
                f"{repeat.source}: its axis or receiver gain differs from that of {first.source}; "
                "expected repeats of one acquisition, since they are added"
            )
    samples = np.sum([repeat.samples for repeat in repeats], axis=0)
    return replace(first, samples=samples, scan_count=sum(repeat.scan_count or 1 for repeat in repeats))


def _get_layout(signal: Signal) -> tuple[object, ...]:
    return signal.samples.shape, signal.domain, signal.spectral_width_hz, signal.carrier_ppm, signal.gain
