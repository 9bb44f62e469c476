"""The type that every reader returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from analysis.pipe_data import format_pipe_comment, make_pipe_data


@dataclass(frozen=True)
class Processing:
    """The parameters with which the vendor's software transformed the FID, in Bruker's terms.

    The phases are PHC0 and PHC1: at a fraction x of the spectral width from the left edge, a positive line has the
    phase PHC0 + PHC1·x + 180°·`group_delay_points` at t = 0.
    """

    broadening_hz: float = 0.0
    point_count: int | None = None  # After zero filling.
    phase0_deg: float = 0.0
    phase1_deg: float = 0.0
    phased: bool = True  # False if the phases were never set.
    window: str = "exponential"  # Or "gaussian", "sine" or "sine2".
    window_shape: float = 0.0  # The position of the Gaussian's maximum (GB), or the sine's shift (SSB).
    fid_point_count: int | None = None  # The number of FID points that are transformed.
    remove_offset: bool = False  # Whether the receiver's DC offset is subtracted first.
    shift_points: int = 0  # The points that are inserted before the FID or, if negative, dropped from its start.
    prediction_order: int = 0  # The inserted points are predicted with this many coefficients, or else are zeros.


@dataclass(frozen=True, eq=False)
class Signal:
    """One FID or spectrum, or a series of them, summed over its scans and with the same axis for every vendor.

    A FID's line f Hz above the carrier, at higher ppm, evolves as exp(+2πift), with t = 0 at `group_delay_points`.
    A spectrum rises in frequency: point k of n lies (k − n // 2)·`spectral_width_hz` / n above the carrier. It is
    fftshift(fft(FID)), and where the file holds only the real part, the imaginary part is its Hilbert transform.
    """

    source: str
    samples: NDArray[np.complex128] = field(repr=False)  # Rows × points.
    domain: Literal["time", "frequency"]
    spectral_width_hz: float
    mhz: float  # Hz per ppm.
    carrier_ppm: float = 0.0
    group_delay_points: float = 0.0
    isotope: str | None = None  # Spelled as "1H" or "13C".
    scan_count: int | None = None
    gain: float | None = None  # The receiver's setting, in the vendor's unit.
    program: str | None = None  # The pulse program's name.
    series_s: tuple[float, ...] | None = None  # Each row's delay or pulse length.
    processing: Processing | None = None
    simulated: bool = False
    auto_phased: bool = False  # True for a spectrum that was phased automatically: its overall sign is arbitrary.
    series_problem: str | None = None  # Why `series_s` is None, although the data set has a list of times.
    notes: tuple[str, ...] = ()  # What the user should know about how the file was read.

    def get_row(self, index: int) -> Self:
        """Return the row `index` of a series, counted from 0, as a one-row signal."""
        return replace(self, samples=self.samples[index][None], series_s=None)

    def compute_ppm(self, offset_hz: float) -> float:
        """Return the chemical shift of a line `offset_hz` above the carrier."""
        return self.carrier_ppm + offset_hz / self.mhz

    def mirror(self) -> Self:
        """Return the signal with its frequency axis mirrored about the carrier, which invalidates stored phases."""
        samples = self.samples.conj()
        if self.domain == "frequency":
            samples = np.roll(samples[:, ::-1], 1 - samples.shape[1] % 2, axis=1)
        return replace(self, samples=samples, processing=self.processing and replace(self.processing, phased=False))

    def to_nmrglue(self) -> tuple[dict[str, Any], NDArray]:
        """Return nmrglue's NMRPipe `(dic, data)`, for `nmrglue.pipe_proc`. A series gives 2D data."""
        return make_pipe_data(
            self.samples[0] if len(self.samples) == 1 else self.samples,
            is_spectrum=self.domain == "frequency",
            spectral_width_hz=self.spectral_width_hz,
            mhz=self.mhz,
            carrier_ppm=self.carrier_ppm,
            isotope=self.isotope,
            group_delay_points=self.group_delay_points,
            comment=format_pipe_comment(simulated=self.simulated, auto_phased=self.auto_phased),
        )
