"""The data sets that a path stands for, and the format of each."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from analysis.errors import DataError
from analysis.readers.archive import is_archive
from analysis.readers.text import decode_text

_EXPECTED_FORMATS = (
    "expected Bruker, Varian, Spinsolve, JCAMP-DX, JEOL, Tecmag, NMRPipe or SIMPSON "
    "data, TopSpin's text, a table of numbers such as ppm,real,imag, or a zip or tar of them"
)
UNSUPPORTED_FORMAT = f"this is not in a supported format; {_EXPECTED_FORMATS}"

# A batch takes the files with these suffixes. The format of a file is decided by its contents.
_JCAMP_SUFFIXES = (".dx", ".jdx", ".jcamp", ".jcm")
_DATA_SUFFIXES = (
    *(".csv", ".tsv", *_JCAMP_SUFFIXES, ".jdf", ".tnt", ".1d", ".2d"),
    *(".fid", ".ft", ".ft1", ".ft2", ".pipe", ".spe"),
)
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_DESCRIPTION_BY_SUFFIX = {
    ".pdf": "a PDF document",
    **dict.fromkeys([".docx", ".doc", ".odt", ".pptx"], "an office document"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".tif", ".tiff", ".svg"], "an image"),
    ".mnova": "an Mnova document, from which JCAMP-DX can be exported",
}
_FORMAT_BY_SIGNATURE = {
    rb"PK\x03\x04": "archive",
    rb"JEOL\.NMR": "jeol",
    rb"TNT1": "tecmag",
    rb"SORPATAD": "spinsolve",
    rb".{8}(\x7b\x14\x16\x40|\x40\x16\x14\x7b)": "nmrpipe",  # 2.345, in either byte order.
}
_FORMAT_BY_FIRST_TEXT = {"##": "jcamp", "# File created =": "totxt", "SIMP": "simpson"}
# The files that vendors write into a data set's directory, and that stand for the set.
_VENDOR_FILE = re.compile(
    r"[^.]+|.*\.(par|xml|temp|info|ased|output|precomp|script|log|prop|mac|pt1)|(audit[ap]|parm|ct1t2|peak|delaytimes)\.txt",
    re.IGNORECASE,
)


class DataSetLocation(NamedTuple):
    """The path of a data set, and the name of the module that reads it."""

    path: Path
    format: str
    member_path: Path = Path()  # The requested part of an archive, or block of a JCAMP-DX file.

    @property
    def source(self) -> str:
        return str(self.path / self.member_path)


@dataclass(frozen=True)
class Unreadable:
    """A data set of a batch that could not be read."""

    source: str
    error: DataError

    @classmethod
    def from_error(cls, path: Path, error: DataError | OSError) -> Self:
        """Return the entry for `path`, with an OSError reworded as a DataError."""
        if isinstance(error, OSError):
            error = DataError(f"{error.filename or path}: {error.strerror or error}")
        return cls(str(path), error)


def find_data_sets(
    path: Path, on_skip: Callable[[Path], None] = lambda path: None
) -> list[DataSetLocation | Unreadable]:
    """Return the data set that `path` is or belongs to, or else all those beneath it, with 2 before 10.

    `on_skip` is called with each file or directory beneath `path` that is part of no returned set. Archives are not
    opened.
    """
    try:
        if not path.is_dir():
            return [_locate_file(path)]
        if data_sets := list(_scan_directory(path, on_skip)):
            return data_sets
        raise DataError(f"{path}: this directory holds no NMR data in a supported format")
    except (DataError, OSError) as error:
        return [Unreadable.from_error(path, error)]


def _locate_file(path: Path) -> DataSetLocation:
    if not path.is_file():
        container = next((parent for parent in path.parents if parent.is_file()), None)
        if container and ".." not in (member_path := path.relative_to(container)).parts:
            location = _locate_file(container)
            if location.format == "archive" or (location.format == "jcamp" and str(member_path).isdecimal()):
                return location._replace(member_path=member_path)
        raise DataError(f"{path}: no such file or directory")
    if is_archive(path):
        return DataSetLocation(path, "archive")
    if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
        raise DataError(f"{path}: spreadsheets are not read; save the sheet as CSV")
    if description := _DESCRIPTION_BY_SUFFIX.get(path.suffix.lower()):
        raise DataError(f"{path}: this is {description}; {_EXPECTED_FORMATS}")
    if _VENDOR_FILE.fullmatch(path.name) and (format_name := _detect_directory_format(_list_entries(path.parent))):
        return DataSetLocation(path.parent, format_name)
    return DataSetLocation(path, _detect_file_format(path))


def _detect_file_format(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    text = decode_text(head).lstrip()
    matches = [name for signature, name in _FORMAT_BY_SIGNATURE.items() if re.match(signature, head, re.DOTALL)]
    if matches:
        return matches[0]
    if "\0" in text:
        raise DataError(f"{path}: {UNSUPPORTED_FORMAT}")
    if path.suffix.lower() in (".csv", ".tsv"):  # Its title may start with anything.
        return "table"
    if path.suffix.lower() in _JCAMP_SUFFIXES and "##" in text:
        return "jcamp"
    return next((name for prefix, name in _FORMAT_BY_FIRST_TEXT.items() if text.startswith(prefix)), "table")


def _list_entries(directory: Path) -> list[os.DirEntry]:
    with os.scandir(directory) as listing:
        return [entry for entry in listing if not entry.name.startswith((".", "__MACOSX"))]


def _detect_directory_format(entries: list[os.DirEntry]) -> str | None:
    names = {entry.name.lower() for entry in entries if entry.name.lower() == "pdata" or entry.is_file()}
    if "procpar" in names:
        return "varian"
    if names & {"acqus", "acqu", "procs", "pdata", "ser", "fid"}:
        return "bruker"
    return "spinsolve" if "acqu.par" in names and any(name.endswith((".1d", ".2d")) for name in names) else None


def _scan_directory(directory: Path, on_skip: Callable[[Path], None]) -> Iterator[DataSetLocation | Unreadable]:
    try:
        entries = _list_entries(directory)
    except OSError as error:
        yield Unreadable.from_error(directory, error)
        return
    if format_name := _detect_directory_format(entries):
        yield DataSetLocation(directory, format_name)
        for entry in entries:  # Exports of the set are part of it, but a set in a subdirectory is another measurement.
            is_candidate = entry.is_dir(follow_symlinks=False) and entry.name.lower() not in ("pdata", "lists")
            if is_candidate and any(_scan_directory(directory / entry.name, lambda path: None)):
                on_skip(directory / entry.name)
        return
    if not entries:
        on_skip(directory)
    for entry in sorted(entries, key=lambda entry: _make_natural_sort_key(entry.name)):
        path = directory / entry.name
        if entry.is_dir() and not (entry.is_symlink() and _is_cyclic_link(path)):
            yield from _scan_directory(path, on_skip)
        elif entry.is_file() and (path.suffix.lower() in _DATA_SUFFIXES or is_archive(path)):
            yield from find_data_sets(path)
        else:
            on_skip(path)


def _is_cyclic_link(link: Path) -> bool:
    target = link.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in link.absolute().parents)


def _make_natural_sort_key(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]
