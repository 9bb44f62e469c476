"""A run's directory, marked before any slow import or computation, so that a run killed at once can be resumed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from labctl.errors import USER_ERRORS, InputError

SETTINGS_FILE = "settings.toml"
MARKER_FILE = "started.partial"  # `create_output_directory` ignores this suffix.


def is_resumable(directory: Path) -> bool:
    """Return whether a run or a calibration was started in `directory`."""
    return (directory / SETTINGS_FILE).exists() or (directory / MARKER_FILE).exists()


@contextmanager
def reserve_directory(out: str | Path | None, *, resume: bool = False) -> Iterator[None]:
    """Mark `out`, if it is new or empty, until the block ends. With `resume`, raise `InputError` unless it is in use.

    If the block refuses its input before it has written anything, nothing is left.
    """
    if out is None:
        yield
        return
    directory = Path(out)
    if resume and not is_resumable(directory):
        raise InputError(
            f"{directory}: nothing was started there, so there is nothing to resume; check the path, or drop --resume"
        )
    new_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    is_unused = bool(new_directories) or (directory.is_dir() and not any(directory.iterdir()))
    if is_unused:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / MARKER_FILE).touch()
    try:
        yield
    except USER_ERRORS:
        if is_unused:
            (directory / MARKER_FILE).unlink(missing_ok=True)
            with suppress(OSError):
                for path in new_directories:
                    path.rmdir()
        raise
    finally:
        if (directory / SETTINGS_FILE).exists():
            (directory / MARKER_FILE).unlink(missing_ok=True)
