"""File reading with size limits, which lie far above what a spectrometer writes."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analysis.errors import DataError

MAX_BINARY_BYTES = 512 * 2**20
MAX_JCAMP_BYTES = 64 * 2**20
MAX_TABLE_BYTES = 32 * 2**20
MAX_PARAMETER_BYTES = 4 * 2**20
# With these limits, reading and processing need less than 4 GiB.
MAX_ROW_POINT_COUNT = 2**23
MAX_FID_POINT_COUNT = 2**26
MAX_SPECTRUM_POINT_COUNT = 2**24

_BARE_LINE_FEED = re.compile(rb"\n(?<!\r\n)")


def resolve_name(directory: Path, *names: str) -> Path:
    """Return the path of `names` beneath `directory`, in any letter case: old disks and discs give FID and ACQUS."""
    for name in names:
        path = directory / name
        if not path.exists() and directory.is_dir():
            path = next((entry for entry in directory.iterdir() if entry.name.lower() == name.lower()), path)
        directory = path
    return directory


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Return the contents of `path`. Raise DataError if it is empty or larger than `max_bytes`."""
    size = path.stat().st_size
    if size == 0:
        raise DataError(f"{path}: the file is empty")
    if size > max_bytes:
        raise DataError(
            f"{path}: {size / 2**20:,.1f} MiB exceeds the limit of {max_bytes // 2**20} MiB for this format"
        )
    with path.open("rb", buffering=0) as file:
        return file.read()


def read_binary(path: Path) -> bytes:
    """Return the contents of the binary data file `path`. Raise DataError if a text-mode transfer has altered it."""
    raw = read_bytes(path, MAX_BINARY_BYTES)
    # In measured samples, one LF byte in 256 follows a CR. A converted file no longer ends on a block boundary.
    if len(raw) % 1024 and not _BARE_LINE_FEED.search(raw) and (count := raw.count(b"\n")) >= 16:
        raise DataError(
            f"{path}: each of its {count:,} LF bytes follows a CR, so a text-mode transfer has changed its size and "
            "its samples; copy it again in binary mode"
        )
    return raw


def require_bytes(path: Path, declared_bytes: float, actual_bytes: int, header_name: str = "the header") -> None:
    """Raise DataError if `path` is shorter than its header declares. Call it before allocating that size."""
    if declared_bytes > actual_bytes:
        raise DataError(
            f"{path}: {header_name} declares {declared_bytes:,.15g} bytes but the file holds {actual_bytes:,}; "
            "it is truncated or corrupt"
        )


def require_point_count(path: Path, row_count: int, point_count: int, max_count: int = MAX_FID_POINT_COUNT) -> None:
    """Raise DataError if `row_count` rows of `point_count` points exceed the limits. Call it before converting them."""
    if point_count > MAX_ROW_POINT_COUNT or row_count * point_count > max_count:
        raise DataError(
            f"{path}: {row_count:,} row(s) of {point_count:,} points exceed the limit of {MAX_ROW_POINT_COUNT:,} "
            f"points in a row and {max_count:,} in all"
        )


def drop_unacquired_rows(rows: NDArray) -> NDArray:
    """Return `rows` without the trailing rows of zeros that a stopped series leaves."""
    return rows if len(rows) == 1 else rows[: np.flatnonzero(rows.any(axis=1)).max(initial=0) + 1]


def describe_missing_rows(acquired_count: int, planned_count: int) -> tuple[str, ...]:
    """Return the note for a series of which `acquired_count` of `planned_count` rows were acquired, if it needs one."""
    return (f"only {acquired_count} of {planned_count} rows were acquired",) if acquired_count < planned_count else ()
