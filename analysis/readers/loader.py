"""From paths to validated signals."""

import importlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.errors import DataError
from analysis.readers.archive import extract_archive
from analysis.readers.discovery import DataSetLocation, Unreadable, find_data_sets
from analysis.readers.options import ReadOptions
from analysis.readers.spectra import require_finite
from analysis.signal import Signal

_MIN_POINT_COUNT = 8
_MHZ_TOLERANCE = 1e-3  # Relative: 200 stands for 200.13.
_MAX_NAMED_SKIP_COUNT = 10


def read_signal(path: str | Path, *, mhz: float | None = None, reverse: bool | None = None) -> Signal:
    """Read one data set. `path` is its directory, a file in it, or an archive of it.

    `mhz` applies only where the file states no frequency. `reverse` mirrors the axis about the carrier, and must be
    True or False for a FID of an unknown vendor.
    """

    def require_one(sources: list[str]) -> None:
        if len(sources) > 1:
            raise DataError(f"{path}: this holds {len(sources)} data sets; name one of them, such as {sources[0]}")

    locations = find_data_sets(Path(path))
    require_one([location.source for location in locations])
    [signal] = _read_location(locations[0], ReadOptions(mhz, reverse), require_one, lambda path: None)
    if isinstance(signal, Unreadable):
        raise signal.error
    return signal


def read_signals(
    paths: Iterable[str | Path] | str | Path,
    *,
    mhz: float | None = None,
    reverse: bool | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    warn: Callable[[str], None] = lambda message: None,
) -> Iterator[Signal | Unreadable]:
    """Yield every data set at or beneath `paths`, one at a time; an unreadable one does not stop the rest.

    `mhz` and `reverse` are as in `read_signal`. `progress` is called with the counts of finished and of all sets,
    before the first set and after each. The total grows when an archive holds several sets. `warn` is called
    after the last set, with a message that names the files and directories that were skipped, if there are any.
    """
    options = ReadOptions(mhz, reverse)
    paths = [paths] if isinstance(paths, str | Path) else paths
    skipped: list[Path] = []
    locations = [location for path in paths for location in find_data_sets(Path(path), skipped.append)]
    done_count, total_count = 0, len(locations)

    def count_members(sources: list[str]) -> None:
        nonlocal total_count
        total_count += len(sources) - 1

    progress(done_count, total_count)
    for location in locations:
        for signal in _read_location(location, options, count_members, skipped.append):
            yield signal
            progress(done_count := done_count + 1, total_count)
    if skipped:
        names = ", ".join(map(str, skipped[:_MAX_NAMED_SKIP_COUNT])) + ", …" * (len(skipped) > _MAX_NAMED_SKIP_COUNT)
        warn(f"skipped {len(skipped)} path(s) that a batch does not take as data: {names}; name one to read it")


def _read_location(
    location: DataSetLocation | Unreadable,
    options: ReadOptions,
    on_archive: Callable[[list[str]], None],
    on_skip: Callable[[Path], None],
) -> Iterator[Signal | Unreadable]:
    """Yield the data set at `location`, or those in an archive, whose sources are first passed to `on_archive`."""
    if isinstance(location, Unreadable) or location.format != "archive":
        yield _read_data_set(location, options)
        return
    try:
        with extract_archive(location.path, location.member_path) as directory:
            members = find_data_sets(
                directory / location.member_path, lambda path: on_skip(location.path / path.relative_to(directory))
            )
            on_archive([member.source.replace(str(directory), str(location.path)) for member in members])
            for member in members:
                yield _replace_prefix(_read_data_set(member, options), str(directory), str(location.path))
    except DataError as error:
        yield Unreadable.from_error(location.path, error)


def _read_data_set(location: DataSetLocation | Unreadable, options: ReadOptions) -> Signal | Unreadable:
    if isinstance(location, Unreadable):
        return location
    try:
        if location.format == "archive":
            raise DataError(f"{location.path}: an archive inside an archive is not opened; extract the outer one")
        if location.member_path.name:
            options = replace(options, block=int(location.member_path.name))
        with np.errstate(all="ignore"):  # Samples that are not finite get a message of their own.
            signal = importlib.import_module(f"analysis.readers.{location.format}").read(location.path, options)
        _validate_signal(signal)
    except (DataError, OSError) as error:
        return Unreadable.from_error(location.path, error)
    if options.mhz and not math.isclose(options.mhz, signal.mhz, rel_tol=_MHZ_TOLERANCE):
        note = f"--mhz {options.mhz:g} is ignored, since the file states {signal.mhz:.6g} MHz"
        signal = replace(signal, notes=(*signal.notes, note))
    return signal.mirror() if options.reverse else signal


def _replace_prefix(result: Signal | Unreadable, old: str, new: str) -> Signal | Unreadable:
    """Return `result` with the path of the user's archive, `new`, instead of that of the temporary directory, `old`."""
    if isinstance(result, Unreadable):
        result = replace(result, error=type(result.error)(str(result.error).replace(old, new)))
    else:
        result = replace(result, notes=tuple(note.replace(old, new) for note in result.notes))
    return replace(result, source=result.source.replace(old, new))


def _validate_signal(signal: Signal) -> None:
    row_count, point_count = signal.samples.shape
    if row_count == 0 or point_count - signal.group_delay_points < _MIN_POINT_COUNT:
        raise DataError(
            f"{signal.source}: too few points for a signal ({row_count * point_count}); expected at least "
            f"{_MIN_POINT_COUNT} after the group delay"
        )
    if not (1e-6 < signal.spectral_width_hz < 1e12 and 1e-6 < signal.mhz < 1e6 and abs(signal.carrier_ppm) < 1e12):
        raise DataError(
            f"{signal.source}: a spectral width of {signal.spectral_width_hz:g} Hz at {signal.mhz:g} MHz, centred on "
            f"{signal.carrier_ppm:g} ppm, is out of range"
        )
    require_finite(signal.source, signal.samples)
