"""The raw data of a run. A data set appears in `raw/` complete, by one rename, and never changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from labctl.errors import InputError
from labctl.files import flush_file, write_texts
from labctl.instruments.spectrometer import Spectrometer
from pulseprograms.config import SpectrometerConfig
from pulseprograms.sequence import Acquisition


@dataclass(frozen=True)
class Journal:
    directory: Path
    spectrometer: Spectrometer

    def acquire_data_set(
        self, acquisition: Acquisition, config: SpectrometerConfig, on_poll: Callable[[], None]
    ) -> str:
        """Acquire, unless an earlier attempt did. Return the data set's path relative to `directory`."""
        path = f"raw/{acquisition.name}"
        if not (self.directory / path).exists():
            write_texts(self.directory / "programs", self.spectrometer.render_files(acquisition, config))
            staging_directory = self.directory / "pending" / acquisition.name
            staging_directory.mkdir(parents=True, exist_ok=True)
            self.spectrometer.acquire_data_set(acquisition, config, staging_directory, on_poll)
            for file in filter(Path.is_file, staging_directory.rglob("*")):
                flush_file(file)
            (self.directory / "raw").mkdir(exist_ok=True)
            staging_directory.rename(self.directory / path)
        return path


@contextmanager
def open_journal(directory: Path, spectrometer: Spectrometer) -> Iterator[Journal]:
    """Yield the journal of `directory`, which no other process may write meanwhile."""
    lock = FileLock(directory / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{directory}: another process is writing this run; wait until it ends") from None
    try:
        yield Journal(directory, spectrometer)
    finally:
        lock.release()
        with suppress(OSError):  # It stays while it holds an unfinished acquisition.
            (directory / "pending").rmdir()
