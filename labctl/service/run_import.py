"""Imports finished runs that the queue has no record of, such as those of the command line in the same directory."""

import json
import os
import sqlite3
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from labctl.service.jobs import Job, summarize_cases
from labctl.service.queue import JobQueue
from labctl.settings.sample import Sample

POLL_INTERVAL_S = 10


def watch_runs_directory(queue: JobQueue) -> None:
    """Import each new run in `queue.directory`, until `queue` shuts down."""
    while not queue.shutdown_event.is_set():
        with suppress(OSError, sqlite3.Error):
            # The directory is listed before the database, so every job of the queue's own is known.
            for name in sorted(set(os.listdir(queue.directory)) - queue.store.list_job_ids()):  # noqa: PTH208
                if name.isprintable() and ".." not in name and not queue.shutdown_event.is_set():
                    with suppress(OSError, KeyError, ValueError, TypeError):  # Not a run directory.
                        _import_run(queue, queue.directory / name)
        queue.shutdown_event.wait(POLL_INTERVAL_S)


def _import_run(queue: JobQueue, directory: Path) -> None:
    modified = datetime.fromtimestamp((directory / "run.h5").stat().st_mtime, UTC)
    import h5py  # Most services never need it.

    with h5py.File(directory / "run.h5", "r", locking=False) as file:
        cases, simulated = json.loads(file["cases"][()]), bool(file.attrs["simulated"])
        sample = Sample.model_validate_json(file["sample"][()])
    job = Job(
        id=directory.name,
        kind="run" if (directory / "raw").exists() else "analysis",
        title=directory.name,
        status="done",
        submitted=modified,
        finished=modified,
        simulated=simulated,
        summary=summarize_cases(cases),
    )
    queue.store.put_result(job.id, {"spins": sample.labels, "sample": sample.model_dump(), "cases": cases})
    queue.store.add_job(job, {})
