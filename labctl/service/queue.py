"""The job queue. It has two workers: one for the instrument, and one for offline jobs."""

import logging
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from labctl.errors import InputError
from labctl.service.calibrations import list_calibration_files
from labctl.service.jobs import (
    ACTIVE_STATUSES,
    INSTRUMENT_KINDS,
    OFFLINE_KINDS,
    ConflictError,
    Job,
    JobKind,
    JobProgress,
    QueueFullError,
    TaskResult,
)
from labctl.service.resuming import get_settings_conflict
from labctl.service.store import JobFilter, JobStore
from labctl.service.tasks import TASKS, CaseEvent, TaskContext
from labctl.service.worker import TaskCancelled, TaskError, TaskInputError, Worker, WorkerDiedError

MAX_QUEUED_JOBS = 200  # For each worker.
STATE_DIRECTORY, DATABASE_FILE = ".service", "queue.sqlite"
INTERRUPTED_MESSAGE = "the service stopped before this job was finished"


@dataclass
class WorkerQueue:
    """The jobs of `kinds`, which `worker` executes in order of submission."""

    kinds: tuple[JobKind, ...]
    worker: Worker
    cancel_event: threading.Event = field(default_factory=threading.Event)  # Of the running job.


class JobQueue:
    """The jobs in the runs `directory`. A status changes only under `_condition`, so each job is started once."""

    def __init__(self, directory: Path, instrument: str, store: JobStore) -> None:
        self.directory, self.instrument, self.store = directory, instrument, store
        self.state_directory = directory / STATE_DIRECTORY
        self.upload_directory, self.temporary_directory = self.state_directory / "uploads", self.state_directory / "tmp"
        self.shutdown_event = threading.Event()
        instrument_lock = self.state_directory / "instrument.lock"
        self._worker_queues = (
            WorkerQueue(INSTRUMENT_KINDS, Worker(self.temporary_directory / "instrument", instrument_lock)),
            WorkerQueue(OFFLINE_KINDS, Worker(self.temporary_directory / "offline")),
        )
        self._progress: dict[str, JobProgress] = {}
        self._condition = threading.Condition()

    def submit_job(
        self,
        kind: JobKind,
        title: str,
        request: dict[str, Any],
        upload: Path | None = None,
        simulated: bool | None = None,
    ) -> Job:
        """Store and queue a job. The directory `upload` is moved into the queue's state."""
        with self._condition:
            self._require_capacity(kind)
            job_id = f"{datetime.now():%Y%m%d-%H%M%S}-{kind}-{secrets.token_hex(4)}"
            if upload:
                upload.rename(self.upload_directory / job_id)
            now = datetime.now(UTC)
            job = Job(id=job_id, kind=kind, title=title, status="queued", submitted=now, simulated=simulated)
            self.store.add_job(job, request, self.instrument if kind in INSTRUMENT_KINDS else None)
            self._condition.notify_all()
        return job

    def get_job(self, job_id: str) -> Job:
        return self.attach_progress(self.store.get_job(job_id))

    def make_context(self, job_id: str) -> TaskContext:
        return TaskContext(self.store.get_request(job_id), self.instrument, self.state_directory, job_id)

    def compute_revision(self) -> str:
        """Return a digest that changes with the instrument file and with its calibrations."""
        if self.instrument == "virtual":
            return ""
        paths = [Path(self.instrument), *list_calibration_files(Path(self.instrument))]
        return sha256(b"".join(path.read_bytes() for path in paths if path.exists())).hexdigest()[:16]

    def attach_progress(self, job: Job) -> Job:
        return job.model_copy(update={"progress": self._progress.get(job.id)}) if job.status == "running" else job

    def cancel_job(self, job_id: str) -> None:
        """Cancel a job. A running one keeps that status until its instrument has stopped."""
        with self._condition:
            job = self.store.get_job(job_id)
            if job.status == "running":
                self._get_worker_queue(job.kind).cancel_event.set()
            elif job.status in ("queued", "interrupted"):
                self._finish_job(job_id, status="cancelled", error=None)
            elif job.status != "cancelled":
                raise ConflictError(f"{job_id} can't be cancelled: its status is {job.status}")

    def resume_job(self, job_id: str) -> None:
        """Queue a job again. That is no error if it is queued or running already, as after a repeated request."""
        if (job := self.store.get_job(job_id)).status in ACTIVE_STATUSES:
            return
        if reason := self.get_resume_error(job):
            raise ConflictError(f"{job_id} can't be resumed: {reason}")
        with self._condition:
            if self.store.get_job(job_id) != job:  # Another client was faster.
                return
            if job.status != "interrupted":  # An interrupted job has already been admitted.
                self._require_capacity(job.kind)
            self.store.update_job(job_id, status="queued", error=None, finished=None)
            self._condition.notify_all()

    def resume_interrupted_jobs(self) -> list[Job]:
        """Queue every interrupted job that can be resumed, and return those jobs."""
        interrupted = self.store.list_jobs(JobFilter(statuses=["interrupted"]))
        job_ids = [job.id for job in interrupted if not self.get_resume_error(job)]
        for job_id in job_ids:
            self.resume_job(job_id)
        return list(map(self.store.get_job, job_ids))

    def is_unfinished(self, job: Job) -> bool:
        """Return whether `job` was interrupted, or is a run or calibration that ended before its report."""
        has_ended_early = job.kind in INSTRUMENT_KINDS and job.status in ("failed", "cancelled")
        return job.status == "interrupted" or (
            has_ended_early and not (self.directory / job.id / "report.html").exists()
        )

    def get_resume_error(self, job: Job) -> str | None:
        """Return why `job` can't be resumed, or None if it can."""
        if not self.is_unfinished(job):
            return f"its status is {job.status}"
        if self.store.get_instrument(job.id) not in (None, self.instrument):
            return "it was submitted to another instrument"
        if job.kind not in INSTRUMENT_KINDS:
            return None
        if self.store.get_result(job.id).get("refused_revision") == self.compute_revision():
            return "it was refused, and the instrument's settings and calibrations have not changed since"
        context = self.make_context(job.id)
        return get_settings_conflict(job.kind, context) if context.has_started else None

    @contextmanager
    def run_workers(self) -> Iterator[None]:
        """Execute jobs for the duration of the context."""
        orphans = self.store.list_jobs(JobFilter(INSTRUMENT_KINDS, ["running"]))
        self._recover_jobs()
        instrument_queue, offline_queue = self._worker_queues
        threads = [
            threading.Thread(target=self._process_jobs, args=(instrument_queue, orphans)),
            threading.Thread(target=self._process_jobs, args=(offline_queue, [])),
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.close()
            for thread in threads:
                thread.join()

    def close(self) -> None:
        with self._condition:
            self.shutdown_event.set()
            for queue in self._worker_queues:
                queue.cancel_event.set()
            self._condition.notify_all()

    def _recover_jobs(self) -> None:
        """Mark as interrupted each job that was running or would send rf, and delete orphaned files."""
        for job in self.store.list_jobs(JobFilter(statuses=ACTIVE_STATUSES)):
            if job.status == "running" or job.kind in INSTRUMENT_KINDS:
                self.store.update_job(job.id, status="interrupted", error=INTERRUPTED_MESSAGE)
        pending_ids = {job.id for job in self.store.list_jobs(JobFilter(OFFLINE_KINDS, ("queued", "interrupted")))}
        self.upload_directory.mkdir(exist_ok=True)
        for upload in self.upload_directory.iterdir():
            if upload.name not in pending_ids:
                shutil.rmtree(upload, ignore_errors=True)
        for figure_source in self.state_directory.glob("figures/*"):
            if not (self.directory / figure_source.name).exists():
                figure_source.unlink()

    def _process_jobs(self, queue: WorkerQueue, orphans: list[Job]) -> None:
        with closing(queue.worker):
            for orphan in orphans:  # Its worker may have been killed together with the previous service.
                if self.store.get_instrument(orphan.id) == self.instrument:
                    error_text = f"{INTERRUPTED_MESSAGE}; {self._stop_instrument()}"
                    with self._condition:
                        if self.store.get_job(orphan.id).status == "interrupted":
                            self.store.update_job(orphan.id, error=error_text)
            while not self.shutdown_event.is_set():
                try:
                    if job := self._claim_job(queue):
                        self._finish_job(job.id, **self._execute_job(queue, job))
                except (sqlite3.Error, OSError) as error:  # As on a full disk. The thread must survive it.
                    logging.getLogger(__name__).error("can't write the queue's database: %s", error)
                    self.shutdown_event.wait(1)

    def _claim_job(self, queue: WorkerQueue) -> Job | None:
        with self._condition:
            for orphan in self.store.list_jobs(JobFilter(queue.kinds, ["running"])):
                self._finish_job(orphan.id, status="interrupted", error="the queue's database could not be written")
            while not self.shutdown_event.is_set():
                for job in self.store.list_jobs(JobFilter(queue.kinds, ["queued"]), limit=1):
                    queue.cancel_event.clear()
                    self.store.update_job(job.id, status="running", started=datetime.now(UTC))
                    return job
                self._condition.wait()
        return None

    def _execute_job(self, queue: WorkerQueue, job: Job) -> dict[str, Any]:
        """Run the task of `job`, and return the columns that record its end."""

        def handle_event(event: JobProgress | CaseEvent) -> None:
            if isinstance(event, JobProgress):
                self._progress[job.id] = event
            else:
                self.store.put_cases(job.id, [event])

        context = self.make_context(job.id)
        try:
            output: TaskResult = queue.worker.run_task(TASKS[job.kind], (context,), queue.cancel_event, handle_event)
        except TaskCancelled:
            if self.shutdown_event.is_set():
                return {"status": "interrupted", "error": INTERRUPTED_MESSAGE}
            return {"status": "cancelled"}
        except TaskError as error:
            message = context.strip_server_paths(str(error))
            if isinstance(error, TaskInputError) and job.kind in INSTRUMENT_KINDS and not context.has_started:
                self.store.put_result(job.id, {"refused_revision": self.compute_revision()})
            if isinstance(error, WorkerDiedError):
                message += f"; {self._stop_instrument() if job.kind in INSTRUMENT_KINDS else 'it may be out of memory'}"
            return {"status": "interrupted" if self.shutdown_event.is_set() else "failed", "error": message}
        finally:
            self._progress.pop(job.id, None)
        self.store.put_result(job.id, output.result)
        return {"status": "done", "summary": output.summary, "simulated": output.simulated}

    def _stop_instrument(self) -> str:
        """Stop what a dead worker left running, from a new process. Return the outcome as a phrase."""
        if self.instrument != "virtual":
            try:
                self._get_worker_queue("run").worker.run_task(TASKS["stop"], (self.instrument,), threading.Event())
            except TaskError as error:
                logging.getLogger(__name__).error("can't stop the instrument: %s", error)
                return f"the instrument may still be acquiring, so check it: {error}"
        return "the instrument is stopped"

    def _finish_job(self, job_id: str, **columns: Any) -> None:
        with self._condition:
            self.store.update_job(job_id, finished=datetime.now(UTC), **columns)
        if columns["status"] != "interrupted":
            shutil.rmtree(self.upload_directory / job_id, ignore_errors=True)

    def _get_worker_queue(self, kind: JobKind) -> WorkerQueue:
        return next(queue for queue in self._worker_queues if kind in queue.kinds)

    def _require_capacity(self, kind: JobKind) -> None:
        if self.store.count_jobs(JobFilter(self._get_worker_queue(kind).kinds, ["queued"])) >= MAX_QUEUED_JOBS:
            raise QueueFullError(f"{MAX_QUEUED_JOBS} jobs are already queued, which is the maximum; try again later")


@contextmanager
def open_queue(directory: Path, instrument: str) -> Iterator[JobQueue]:
    """Yield the running queue of the runs `directory`, locked against other services.

    `instrument` is "virtual" or the absolute path of an instrument file.
    """
    state_directory = directory.resolve() / STATE_DIRECTORY
    state_directory.mkdir(parents=True, exist_ok=True)
    database = state_directory / DATABASE_FILE
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(state_directory / "service.lock", timeout=0))
            store = stack.enter_context(closing(JobStore(database)))
        except Timeout:
            raise InputError(f"{directory}: another labctl serve is using it; stop that, or change --runs") from None
        except sqlite3.Error as error:
            raise InputError(f"{database}: {error}; move it away, and finished runs are imported again") from None
        queue = JobQueue(state_directory.parent, instrument, store)
        with queue.run_workers():
            yield queue
