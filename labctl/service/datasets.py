"""Uploads that stay on the server while the spectrum viewer shows them."""

import os
import secrets
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from starlette.datastructures import UploadFile

from labctl.service.jobs import NotFoundError
from labctl.service.uploads import receive_upload

MAX_DATASET_COUNT = 10


class DatasetCache:
    """The most recently used uploads in `directory`. It starts empty."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._names: dict[str, str] = {}  # By id, the least recently used first.
        self._lock = threading.Lock()
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True, exist_ok=True)

    def add_dataset(self, name: str, files: Sequence[UploadFile]) -> str:
        """Store `files` under `name`, and return the new data set's id."""
        dataset_id = secrets.token_hex(8)
        with receive_upload(self.directory, {"data": files}) as upload:
            upload.rename(self.directory / dataset_id)
        with self._lock:
            self._names[dataset_id] = name
            expired_ids = list(self._names)[:-MAX_DATASET_COUNT]
        for expired_id in expired_ids:
            self.remove_dataset(expired_id)
        return dataset_id

    def get_dataset(self, dataset_id: str) -> tuple[str, Path]:
        """Return the name of a data set, and the directory of its files."""
        with self._lock:
            if dataset_id not in self._names:
                raise NotFoundError(f"the data set {dataset_id[:80]!r} has expired; upload it again")
            self._names[dataset_id] = name = self._names.pop(dataset_id)
        return name, self.directory / dataset_id / "data"

    def remove_dataset(self, dataset_id: str) -> None:
        with self._lock:
            is_known = self._names.pop(dataset_id, None) is not None
        if is_known:
            shutil.rmtree(self.directory / dataset_id, ignore_errors=True)

    def close(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)


def link_or_copy(source: str, destination: str) -> None:
    """Make a hard link, or a copy on a file system that has none."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
