"""Output directories, and the files that labctl keeps in them. A file named by the user uses `analysis.output`."""

from collections.abc import Mapping
from datetime import datetime
from itertools import count
from pathlib import Path

from analysis.output import PARTIAL_SUFFIX, flush_file, write_atomically
from labctl.errors import InputError

__all__ = [
    "DEFAULT_PARENT",
    "create_output_directory",
    "flush_file",
    "require_unused_directory",
    "write_atomically",
    "write_text",
    "write_texts",
]

DEFAULT_PARENT = Path("labctl-runs")


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, in UTF-8."""
    with write_atomically(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_texts(directory: Path, texts: Mapping[str, str]) -> None:
    """Write each of `texts` to `directory`, under its key."""
    for name, text in texts.items():
        write_text(directory / name, text)


def create_output_directory(path: str | Path | None, stem: str) -> Path:
    """Create the directory `path`, which must be absent or empty, or for None one named by the time and `stem`."""
    if path is None:
        name = f"{datetime.now():%Y%m%d-%H%M%S}-{stem}"
        paths = (DEFAULT_PARENT / (f"{name}-{number}" if number > 1 else name) for number in count(1))
        path = next(path for path in paths if not path.exists())
    directory = Path(path)
    require_unused_directory(directory)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def require_unused_directory(path: str | Path | None) -> None:
    """Raise `InputError` if `path` is given and holds anything but partial files."""
    if path is None or not (directory := Path(path)).exists():
        return
    if not (directory.is_dir() and all(item.suffix == PARTIAL_SUFFIX for item in directory.iterdir())):
        raise InputError(f"{directory}: it exists already, and is never overwritten; choose a new directory")
