"""Analysing an upload. The paths written in it are checked before any is followed."""

import shutil
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import h5py

from analysis.readers.archive import extract_archive, is_archive
from labctl.errors import InputError
from labctl.protocols import recognition
from labctl.service.jobs import TaskResult
from labctl.service.tasks import TaskContext
from labctl.service.tasks.recognition import make_task_result
from labctl.service.uploads import find_analysis_source, is_outside_upload
from labctl.service.worker import EventCallback
from labctl.settings.base import read_toml

FREE_TEXT_KEYS = ("name", "spins")  # Neither can label a spin, so neither holds a path at any depth.


def analyze_upload(context: TaskContext, emit_event: EventCallback) -> TaskResult:
    """Analyse the uploaded `run.h5`, or the measurements file and its data."""
    shutil.rmtree(context.output_directory, ignore_errors=True)  # An interrupted attempt may have left files.
    first, *others = context.list_files("data")
    is_archived = not others and first.is_file() and is_archive(first)
    with extract_archive(first) if is_archived else nullcontext(first.parent) as directory:
        source = find_analysis_source(directory)
        if source.suffix.lower() == ".toml":
            _validate_paths(source, directory)
        else:
            _validate_hdf5_links(source)
        return make_task_result(recognition.analyze(source, context.output_directory))


def _validate_paths(measurements: Path, directory: Path) -> None:
    """Treat every string in `measurements` as a path, so that no key is overlooked."""
    table = {key: value for key, value in read_toml(measurements).items() if key.lower() != "stopped"}
    for text in _list_strings(table):
        if is_outside_upload(text, measurements.parent.relative_to(directory).as_posix()) or not text.isprintable():
            raise InputError(
                f"{measurements}: {text[:80]!r} lies outside the upload; include it, under a relative path"
            )


def _list_strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key.lower() not in FREE_TEXT_KEYS]
    if isinstance(value, list):
        for item in value:
            yield from _list_strings(item)
    elif isinstance(value, str):
        yield value


def _validate_hdf5_links(run_file: Path) -> None:
    """Refuse external links, external storage and virtual data sets, which all read other files."""

    def find_external_item(name: str, link: object) -> str | None:
        if not isinstance(link, h5py.HardLink):
            return name
        item = file[name]
        return name if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual) else None

    external_name: str | None = "/"
    with suppress(OSError, KeyError, RuntimeError), h5py.File(run_file, "r", locking=False) as file:
        external_name = file.visititems_links(find_external_item)
    if external_name:
        raise InputError(
            f"{run_file}: not a complete run.h5 of labctl: {external_name[:80]} is damaged or lies in another file"
        )
