"""Listing, streaming, cancelling and resuming jobs of any kind."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, Field

from labctl.service.abridging import LIST_LENGTHS, abridge_value
from labctl.service.api.context import ServiceContext, ServiceDependency
from labctl.service.api.files import list_job_files
from labctl.service.jobs import ACTIVE_STATUSES, Job, JobKind, JobStatus
from labctl.service.queue import JobQueue
from labctl.service.store import JobFilter
from labctl.service.worker import TaskError

POLL_INTERVAL_S = 0.1
POLLS_PER_KEEP_ALIVE = 150

Timestamp = Annotated[AwareDatetime, Field(gt=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))]

router = APIRouter(prefix="/api", tags=["runs"])


class CaseResponse(BaseModel, extra="allow"):
    name: str
    w: int | None
    cue: list[int] | None = Field(description="One entry for each spin; 0 is unknown.")
    verdict: Literal["recognized", "undecided"]
    patterns: list[list[int]]
    most_likely: list[list[int]] | None = Field(None, description="The best patterns, also when undecided.")
    reason: str | None
    notes: list[str] = []
    populations: list[float] | None = Field(description="Of the 2^N states in binary order, −1 first.")
    populations_err: list[float] | None = Field(None, description="1σ, with the systematic part.")
    signal: float | None = Field(None, description="The deviation's size over the pseudo-pure reference's.")
    scans: int


class JobDetail(Job, extra="allow"):
    """A job with its result, in the fields that the command line prints: `cases`, `fits`, `results` and so on."""

    request: dict[str, Any]
    resumable: bool
    resume_error: str | None = Field(description="Why an unfinished job can't be resumed.")
    abridged: dict[str, int] | None = Field(
        None, description="Set if the result is too large to be given whole: the full length of each of its lists."
    )
    files: list[str] = Field(description="Each is at /api/runs/{id}/{name}.")
    cases: list[CaseResponse] | None = Field(None, description="Of a run or an analysis, once it is done.")


class JobList(BaseModel):
    runs: list[Job]
    total: int


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/runs")
def list_runs(
    service: ServiceDependency,
    kind: Annotated[list[JobKind], Query(max_length=10, default_factory=list)],
    status: Annotated[list[JobStatus], Query(max_length=10, default_factory=list)],
    text: Annotated[str, Query(max_length=200, description="Words of the title, id, result or case names.")] = "",
    since: Annotated[Timestamp | None, Query(description="The earliest time of submission, with its zone.")] = None,
    before: Timestamp | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> JobList:
    """Jobs of all kinds, newest first."""
    queue, job_filter = service.queue, JobFilter(kind, status, text, since, before)
    jobs = queue.store.list_jobs(job_filter, limit=limit, offset=offset, newest_first=True)
    return JobList(runs=list(map(queue.attach_progress, jobs)), total=queue.store.count_jobs(job_filter))


@router.get("/runs/{id}")
def get_run(id: str, service: ServiceDependency) -> JobDetail:
    """A job's status and, once it is done, its result."""
    return _build_detail(service.queue, service.queue.get_job(id))


@router.get("/runs/{id}/items")
def list_items(
    id: str,
    service: ServiceDependency,
    key: Literal["cases", "predictions", "fits", "cues", "sequence", "results", "shots"],
    limit: Annotated[int, Query(ge=1, le=100)] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> list[dict[str, Any]]:
    """A page of the list `key` in a job's result, without long arrays."""
    items = service.queue.store.list_result_items(service.queue.get_job(id).id, key, limit, offset)
    return [abridge_value(item, LIST_LENGTHS[1]) for item in items]


@router.post("/runs/{id}/cancel")
def cancel_run(id: str, service: ServiceDependency) -> Job:
    """Cancel a job. A running one stays `running` until its instrument has stopped."""
    service.queue.cancel_job(id)
    return service.queue.get_job(id)


@router.post("/runs/{id}/resume")
def resume_run(id: str, service: ServiceDependency) -> Job:
    """Queue an interrupted job again, or a run or calibration that ended early. Its acquisitions are kept."""
    service.queue.resume_job(id)
    return service.queue.get_job(id)


@router.post("/queue/resume")
def resume_all(service: ServiceDependency) -> JobList:
    """Resume every interrupted job of this instrument, in order of submission."""
    jobs = service.queue.resume_interrupted_jobs()
    return JobList(runs=jobs, total=len(jobs))


@router.get("/runs/{id}/events", response_class=EventStream)
def stream_events(id: str, service: ServiceDependency) -> Response:
    """Server-sent events, from the job's start until it is neither queued nor running.

    `status` is what `GET /api/runs/{id}` gives, sent at each change. `case` is a case's result with its `spectra`.
    """
    service.queue.get_job(id)
    return EventStream(_generate_events(service, id))


async def _generate_events(service: ServiceContext, job_id: str) -> AsyncIterator[str]:
    queue, previous_job, case_count = service.queue, None, 0
    for poll_count in count(1):
        if queue.shutdown_event.is_set():
            return
        job = await run_in_threadpool(queue.get_job, job_id)
        if job.status == "done":
            await _load_missing_spectra(service, job_id)
        if job != previous_job:
            yield f"event: status\ndata: {(await run_in_threadpool(_build_detail, queue, job)).model_dump_json()}\n\n"
        for json_text in await run_in_threadpool(queue.store.list_cases, job_id, case_count):
            case_count += 1
            yield f"event: case\ndata: {json_text}\n\n"
        if job.status not in ACTIVE_STATUSES:
            return
        previous_job = job
        if poll_count % POLLS_PER_KEEP_ALIVE == 0:
            yield ": keep-alive\n\n"
        await asyncio.sleep(POLL_INTERVAL_S)


async def _load_missing_spectra(service: ServiceContext, job_id: str) -> None:
    """Compute the spectra of a finished job from its `run.h5`, if it emitted none while it ran."""
    store, run_file = service.queue.store, service.queue.directory / job_id / "run.h5"
    if await run_in_threadpool(store.list_cases, job_id, limit=1) or not run_file.exists():
        return
    with suppress(TaskError):  # The verdicts remain valid without their spectra.
        run_fields, cases = await service.viewer.run_query("spectra", run_file)
        await run_in_threadpool(lambda: store.put_result(job_id, run_fields | store.get_result(job_id)))
        await run_in_threadpool(store.put_cases, job_id, cases)


def _build_detail(queue: JobQueue, job: Job) -> JobDetail:
    resume_error = queue.get_resume_error(job)
    job_fields = {
        "request": queue.store.get_request(job.id),
        "resumable": not resume_error,
        "resume_error": resume_error if queue.is_unfinished(job) else None,
        "files": list_job_files(queue, job),
    }
    result = queue.store.get_bounded_result(job.id) if job.status == "done" else {}
    # A recall's result has a longer `summary`, which replaces the job's.
    return JobDetail(**job.model_dump() | result | job_fields)
