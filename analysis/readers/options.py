"""The values that the user supplies where a file does not state them."""

from dataclasses import dataclass
from pathlib import Path

from analysis.errors import DataError


class MissingFrequency(DataError):
    """The file does not state the spectrometer frequency."""


class MissingFrequencyOfShifts(MissingFrequency):
    """The frequency is missing, but the axis is in ppm, so operations that need no Hz remain possible."""


class MissingDirection(DataError):
    """A FID of an unknown vendor, whose frequency axis could run in either direction."""


@dataclass(frozen=True)
class ReadOptions:
    """The user's spectrometer frequency in MHz, whether to mirror the frequency axis, and a file's block, from 1."""

    mhz: float | None = None
    reverse: bool | None = None
    block: int | None = None

    def __post_init__(self) -> None:
        if self.mhz is not None and not 0 < self.mhz < 1e4:
            raise DataError(f"--mhz is {self.mhz:g}; expected a frequency in MHz, between 0 and 10,000")

    def resolve_mhz(self, path: Path, stated_mhz: float | None = None, *, axis_in_ppm: bool = False) -> float:
        """Return `stated_mhz`, the frequency in the file `path`, or else the user's."""
        if mhz := stated_mhz or self.mhz:
            return mhz
        error = MissingFrequencyOfShifts if axis_in_ppm else MissingFrequency
        raise error(f"{path}: the file does not state the spectrometer's frequency; give it with --mhz")

    def require_direction(self, path: Path) -> None:
        """Raise MissingDirection for the FID at `path` unless the user has stated `reverse`."""
        if self.reverse is None:
            raise MissingDirection(
                f"{path}: this FID's vendor is unknown, and so is the direction of its axis; give --no-reverse if "
                "positive frequencies are higher ppm (as on Bruker), or --reverse if they are lower (as on Varian). "
                "--reverse mirrors every file, so keep other vendors' files out of that batch"
            )
