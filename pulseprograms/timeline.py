"""The output of the transmitters and the gradient coil in one scan, for any instrument."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class RfSegment:
    """Consecutive intervals of constant rf on the channels of `isotopes`. All other channels are off."""

    isotopes: tuple[str, ...]
    durations_s: NDArray[np.float64]
    drive: NDArray[np.complex128]  # Intervals × isotopes. The modulus is in √W, and the angle is the phase.
    gradient_percent: float = 0.0  # At its peak.
    gradient_fill: float = 1.0  # Mean over peak.

    def get_drive(self, isotopes: Sequence[str]) -> NDArray[np.complex128]:
        """Return the drive in √W as intervals × `isotopes`, with zeros for a channel that is off."""
        drive = np.zeros((len(self.durations_s), len(isotopes)), complex)
        for isotope, column in zip(self.isotopes, self.drive.T, strict=True):
            if isotope in isotopes:
                drive[:, isotopes.index(isotope)] = column
        return drive


type Timeline = tuple[RfSegment, ...]


def make_delay_segment(duration_s: float, gradient_percent: float = 0.0, gradient_fill: float = 1.0) -> RfSegment:
    """Return `duration_s` without rf, under a gradient of peak `gradient_percent` and mean/peak `gradient_fill`."""
    return RfSegment((), np.array([duration_s]), np.zeros((1, 0), complex), gradient_percent, gradient_fill)
