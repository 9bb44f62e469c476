"""Uploaded files. Their names, and the paths written in them, stay inside the upload's directory."""

import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from tempfile import mkdtemp

from starlette.datastructures import UploadFile

from labctl.errors import InputError
from labctl.files import flush_file
from labctl.settings.base import read_toml

MAX_NAME_BYTES = 200
MAX_DEPTH = 16
MAX_FILE_COUNT = 1000  # Starlette refuses a form with more.
# Separators, drives and device names, on Linux or Windows.
UNSAFE_NAME = re.compile(r"\.\.|[/\\:\x00-\x1f]|^[ .]*$|^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)


@contextmanager
def receive_upload(parent: Path, groups: Mapping[str, Sequence[UploadFile]]) -> Iterator[Path]:
    """Yield a new directory in `parent`, with a subdirectory for each of `groups`. It is removed unless it is moved."""
    directory = Path(mkdtemp(dir=parent))
    try:
        for group, files in groups.items():
            (directory / group).mkdir()
            for file in files:
                _save_file(file, directory / group)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def is_outside_upload(path: str, base_directory: str = "") -> bool:
    """Return whether `path`, relative to `base_directory` within an upload, could leave it. No file is accessed."""
    windows_path = PureWindowsPath(path)  # Parses both separators, and drives.
    target = posixpath.normpath(posixpath.join(base_directory, windows_path.as_posix()))
    return bool(windows_path.anchor) or path.startswith("~") or target.split("/")[0] == ".."


def describe_upload(files: Sequence[UploadFile]) -> str:
    """Return a title for `files`: the first file or top directory, and the number of others."""
    first, *others = dict.fromkeys((file.filename or "").split("/")[0] for file in files)
    return first + f" and {len(others)} more" * bool(others)


def find_analysis_source(directory: Path) -> Path:
    """Return the one measurements file or `run.h5` beneath `directory`, or raise `InputError`."""
    files = [path for path in directory.rglob("*") if path.is_file() and not path.name.startswith("._")]
    tables = [path for path in files if path.suffix.lower() == ".toml" and _is_measurements_file(path)]
    for candidates in (
        [path for path in files if path.name.lower() == "measurements.toml"],
        [path for path in files if path.suffix.lower() in (".h5", ".hdf5")],
        tables or [path for path in files if path.suffix.lower() == ".toml" and len(files) == 1],
    ):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError("send one run.h5, or one measurements.toml together with the data that it names")


def _is_measurements_file(path: Path) -> bool:
    with suppress(InputError):
        return "reference" in map(str.lower, read_toml(path))
    return False


def _save_file(file: UploadFile, directory: Path) -> None:
    name = file.filename or ""
    parts = name.split("/")
    if len(parts) > MAX_DEPTH or not all(map(_is_safe_name, parts)):
        raise InputError(
            f"{name[:80]!r}: expected a name or a relative path, with at most {MAX_NAME_BYTES} bytes in each part, "
            "and without '..', a backslash or a colon"
        )
    path = directory.joinpath(*parts)
    if path.exists() or any(parent.is_file() for parent in path.parents):
        raise InputError(f"{name}: two files have this name; send their directories, or a zip of them")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as destination:
        shutil.copyfileobj(file.file, destination)
    flush_file(path)
    for member in _list_zip_members(path):
        if is_outside_upload(member) or ".." in PureWindowsPath(member).parts:
            raise InputError(f"{name}: the entry {member[:80]!r} points outside the zip")


def _is_safe_name(name: str) -> bool:
    return name.isprintable() and len(name.encode()) <= MAX_NAME_BYTES and not UNSAFE_NAME.search(name)


def _list_zip_members(path: Path) -> list[str]:
    # The reader reports any other fault of a zip.
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError), zipfile.ZipFile(path) as archive:
        return archive.namelist()
    return []
