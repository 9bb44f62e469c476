"""Failures that a user can mend. Each message is one line that names the file or instrument, and the cause."""

from analysis.errors import DataError
from pulseprograms.errors import ProgramError


class InputError(ValueError):
    """A file, option or request is wrong."""


class InstrumentError(RuntimeError):
    """An instrument failed, refused, or gave results that make it unsafe to go on."""


USER_ERRORS = (InputError, InstrumentError, DataError, ProgramError, OSError)


def format_error(error: BaseException) -> str:
    """Return the one line that a user sees for any of `USER_ERRORS`."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines())
