"""Zip and tar archives, extracted only after their table of contents has been checked against the limits."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

from analysis.errors import DataError

MAX_BYTES = 4 * 2**30
MAX_FILE_COUNT = 200_000
MAX_DEPTH = 50
# Spectrometer data compresses about threefold. Small archives are exempt: an unfinished series is mostly zeros.
MAX_RATIO = 50
RATIO_EXEMPT_BYTES = 64 * 2**20

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_OPENER_BY_SIGNATURE: dict[bytes, Callable] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_EXTRACTION_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, NotImplementedError, UnicodeError, OSError),
)


class _Member(NamedTuple):
    name: str
    size: int
    is_link: bool
    info: Any


def is_archive(path: Path) -> bool:
    """Return whether the name of `path` is that of a zip or tar archive."""
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


@contextmanager
def extract_archive(path: Path, member_path: Path = Path()) -> Iterator[Path]:
    """Yield a temporary directory with the contents of the archive `path`, or with its data set at `member_path`."""
    with TemporaryDirectory(prefix="labctl-") as directory:
        try:
            with path.open("rb") as file:
                head = file.read(8)
            if head.startswith(b"PK") or path.suffix.lower() == ".zip":
                _extract_zip(path, member_path, directory)
            else:
                open_file = next((f for start, f in _OPENER_BY_SIGNATURE.items() if head.startswith(start)), open)
                _extract_tar(path, open_file, member_path, directory)
        except _EXTRACTION_ERRORS as error:
            raise DataError(f"{path}: cannot extract this archive ({error})") from None
        yield Path(directory)


def _extract_zip(path: Path, member_path: Path, directory: str) -> None:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            info.filename = info.filename.replace("\\", "/")  # As PowerShell's Compress-Archive writes them.
        members = [_Member(i.filename, i.file_size, i.external_attr >> 28 == 0xA, i) for i in archive.infolist()]
        infos = _select_members(path, member_path, members)
        # Python bounds the output of no other method.
        if any(i.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or i.flag_bits & 1 for i in infos):
            raise DataError(
                f"{path}: this zip is encrypted or compressed by an unsupported method; extract it yourself"
            )
        archive.extractall(directory, infos)


def _extract_tar(path: Path, open_file: Callable, member_path: Path, directory: str) -> None:
    """A tar has no table of contents, so it is decompressed first, up to the size limit."""
    with open_file(path, "rb") as source, TemporaryFile() as plain:
        while chunk := source.read(2**20):
            _require_size(path, plain.tell() + plain.write(chunk), 0)
        plain.seek(0)
        with tarfile.open(fileobj=plain, mode="r:") as archive:
            infos = islice(archive, MAX_FILE_COUNT + 1)
            members = [_Member(i.name.removeprefix("./"), i.size, not (i.isfile() or i.isdir()), i) for i in infos]
            _require_size(path, 0, len(members))
            archive.extractall(directory, _select_members(path, member_path, members), filter="data")


def _select_members(path: Path, member_path: Path, members: list[_Member]) -> list[Any]:
    """Validate and return the members in the directory nearest to `member_path`; `pdata` needs the files above it."""
    parts = list(takewhile(lambda part: part.lower() != "pdata", member_path.parts))
    for depth in range(len(parts), 0, -1):
        prefix = "/".join([*parts[:depth], ""])
        if selected := [member for member in members if member.name.startswith(prefix)]:
            members = selected
            break
    _require_size(path, sum(member.size for member in members), len(members))
    for member in members:
        name = PureWindowsPath(member.name)  # Parses drive letters too.
        if name.anchor or ".." in name.parts or member.is_link:
            raise DataError(f"{path}: the entry {member.name[:80]!r} is a link, or points outside the archive")
        if len(name.parts) > MAX_DEPTH:
            raise DataError(f"{path}: this archive's directories are nested more than {MAX_DEPTH} deep")
    return [member.info for member in members]


def _require_size(path: Path, size: int, file_count: int) -> None:
    limit = min(MAX_BYTES, max(RATIO_EXEMPT_BYTES, MAX_RATIO * path.stat().st_size))
    if size > limit or file_count > MAX_FILE_COUNT:
        raise DataError(
            f"{path}: this archive expands to more than its limit of {limit / 2**20:,.0f} MiB or {MAX_FILE_COUNT:,} "
            "files; if you trust it, extract it yourself"
        )
