"""The function through which every output file is written: atomically, and never over a file of another origin.

labctl recognizes its own files by their contents, so nothing is recorded elsewhere: by `MARK` in a comment or in the
metadata, or, in a format that has neither, by the header.
"""

from __future__ import annotations

import errno
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.errors import DataError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARK = "Written by labctl"
PARTIAL_SUFFIX = ".partial"
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")

_HEAD_BYTES = 2048
# Readers of these formats ignore bytes after the data, so the mark is appended where the writer could not set it.
_TRAILER_SUFFIXES = (".npy", ".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
# A PDF's metadata are at its end. A document that embeds a figure copies them, but does not start as matplotlib's does.
_MATPLOTLIB_PDF = re.compile(rb"%PDF-1\.\d\n%\xac\xdc \xab\xba\n")
_TAIL_BYTES = 2**18


def flush_file(path: Path) -> None:
    """Flush the file at `path` to the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def write_atomically(path: Path, partial: Path | None = None) -> Iterator[Path]:
    """Yield `partial`, by default a path beside `path`, to write, and rename it to `path` once it is complete."""
    partial = partial or path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            flush_file(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # A full disk names no file.
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def validate_output(
    path: str | Path, *, force: bool = False, signature: str | None = None, inputs: Iterable[str | Path] = ()
) -> None:
    """Raise DataError or OSError if `write_output` would refuse `path`. Call it before a long computation."""
    path = Path(path)
    if not path.exists():
        if not (parent := next(parent for parent in path.absolute().parents if parent.exists())).is_dir():
            raise NotADirectoryError(errno.ENOTDIR, f"{parent} is not a directory", str(path))
        return
    if not path.is_file():
        raise DataError(f"{path}: this is a directory or a device; expected the name of a file")
    if any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise DataError(f"{path}: this is the input; choose another name")
    if not force and path.stat().st_size and not _is_labctl_file(path, signature):
        raise DataError(f"{path}: this file holds other data; choose another name, or give --force")
    if not os.access(path, os.W_OK):  # A rename would ignore the file's own permissions.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


@contextmanager
def write_output(
    path: str | Path, *, force: bool = False, signature: str | None = None, inputs: Iterable[str | Path] = ()
) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` once it is complete.

    An existing file is replaced only if it is empty, carries `MARK`, or starts with a match of the regular expression
    `signature`; or if `force` is set. A file among `inputs` is never replaced.
    """
    inputs = list(inputs)
    validate_output(path, force=force, signature=signature, inputs=inputs)
    target = Path(path).resolve() if Path(path).is_symlink() else Path(path)
    prefix = f".labctl-{zlib.crc32(os.fsencode(target.name)):08x}"
    # A unique name keeps two commands that write one file from mixing their contents.
    with write_atomically(target, target.with_name(f"{prefix}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")) as partial:
        yield partial
        if target.suffix.lower() in _TRAILER_SUFFIXES and not _is_labctl_file(partial, None):
            with partial.open("ab") as file:
                file.write(MARK.encode())
        validate_output(path, force=force, signature=signature, inputs=inputs)
        if target.exists():
            shutil.copymode(target, partial)
    for stale in target.parent.glob(f"{prefix}.*{PARTIAL_SUFFIX}"):  # Left by a killed command.
        with suppress(OSError):
            stale.unlink()


def write_output_text(
    path: str | Path, text: str, *, force: bool = False, signature: str | None = None, inputs: Iterable[str | Path] = ()
) -> None:
    """Write `text` to `path` in UTF-8, with the keywords of `write_output`."""
    with write_output(path, force=force, signature=signature, inputs=inputs) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def save_figure(
    figure: Figure, path: str | Path, *, force: bool = False, inputs: Iterable[str | Path] = (), dpi: float = 150
) -> None:
    """Write `figure` to `path`, in the format of its suffix and at `dpi`, with the keywords of `write_output`."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*FIGURE_SUFFIXES, *_TRAILER_SUFFIXES) or suffix in (".npy", ".bmp"):
        raise DataError(f"{path}: a figure is saved as .png, .svg, .pdf, .jpg or .tif")
    metadata = {"Software" if suffix == ".png" else "Creator": MARK} if suffix in FIGURE_SUFFIXES else None
    with write_output(path, force=force, inputs=inputs) as partial:
        figure.savefig(partial, format=suffix[1:], dpi=dpi, metadata=metadata)


def _is_labctl_file(path: Path, signature: str | None) -> bool:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        tail = file.read()
    if head.startswith(b"%PDF"):
        return bool(_MATPLOTLIB_PDF.match(head)) and f"/Creator ({MARK})".encode() in tail
    if signature and re.match(signature, head.decode("latin-1")):
        return True
    return MARK.encode() in head or tail.endswith(MARK.encode())
