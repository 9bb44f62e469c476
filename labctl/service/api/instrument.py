"""The instrument: what it is, its calibrations, and the jobs that send rf."""

from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from labctl.service.access import MAX_JSON_BYTES, MAX_UPLOAD_BYTES
from labctl.service.api.context import ServiceDependency
from labctl.service.api.samples import resolve_sample
from labctl.service.calibrations import load_calibrations
from labctl.service.jobs import ACTIVE_STATUSES, INSTRUMENT_KINDS, Job, JobKind
from labctl.service.queue import MAX_QUEUED_JOBS, JobQueue
from labctl.service.requests import CalibrationRequest, InstrumentRequest, RunRequest, make_table_validator
from labctl.service.store import JobFilter
from labctl.service.uploads import MAX_FILE_COUNT
from labctl.settings.instruments import load_instrument
from labctl.settings.sample import BUILT_IN

router = APIRouter(prefix="/api", tags=["instrument"])

RunBody = Annotated[RunRequest, make_table_validator(RunRequest)]
CalibrationBody = Annotated[CalibrationRequest, make_table_validator(CalibrationRequest)]


class InstrumentSummary(BaseModel):
    name: str
    kind: str
    simulated: bool
    mhz: dict[str, float] = Field(description="Of 0 ppm, for each isotope that has a channel.")


class InstrumentStatus(BaseModel):
    instrument: InstrumentSummary
    running: Job | None = Field(description="What the instrument is doing.")
    waiting: int = Field(description="Jobs in the instrument's queue.")
    interrupted: int = Field(description="Jobs of any kind that wait to be resumed or cancelled.")
    samples: dict[str, dict[str, Any]] = Field(description="The built-in ones.")
    limits: dict[str, int]
    revision: str = Field(description="Changes with the instrument's settings and its calibrations.")
    samples_revision: str = Field(description="Changes with the saved samples.")


class PreviewResponse(BaseModel):
    simulated: bool
    duration_s: float = Field(description="The spectrometer time. Weak signals add scans to it.")
    acquisitions: list[dict[str, Any]]
    diagram: str = Field(description="The first case's sequence, as a data: URL of a PNG.")
    obstacle: str | None = Field(None, description="Why the run would be refused for now: it needs a calibration.")


class StoredCalibration(BaseModel):
    date: datetime
    age_s: float
    unused_because: str | None = Field(description="Null where runs on its sample use it.")
    calibration: dict[str, Any]


@router.get("/instrument")
def get_instrument(service: ServiceDependency) -> InstrumentStatus:
    """Which instrument the service owns, and what it is doing."""
    queue = service.queue
    settings = load_instrument(queue.instrument)
    if settings.kind == "virtual":  # It supplies channels on demand.
        settings = settings.bind_sample(BUILT_IN["formate"])
    name = settings.name or Path(queue.instrument).stem
    mhz = {isotope: channel.mhz for isotope, channel in settings.items()}
    active = queue.store.list_jobs(JobFilter(INSTRUMENT_KINDS, ACTIVE_STATUSES))
    return InstrumentStatus(
        instrument=InstrumentSummary(name=name, kind=settings.kind, simulated=settings.simulated, mhz=mhz),
        running=next((queue.attach_progress(job) for job in active if job.status == "running"), None),
        waiting=sum(job.status == "queued" for job in active),
        interrupted=queue.store.count_jobs(JobFilter(statuses=["interrupted"])),
        samples={name: sample.model_dump(exclude_none=True) for name, sample in BUILT_IN.items()},
        limits={
            "waiting_jobs": MAX_QUEUED_JOBS,
            "upload_bytes": MAX_UPLOAD_BYTES,
            "upload_files": MAX_FILE_COUNT,
            "json_bytes": MAX_JSON_BYTES,
        },
        revision=queue.compute_revision(),
        samples_revision=sha256(repr(queue.store.list_samples()).encode()).hexdigest()[:16],
    )


@router.post("/runs")
def submit_run(request: RunBody, service: ServiceDependency) -> Job:
    """Queue an experiment, as `labctl run` would play it."""
    return _submit_request(service.queue, "run", request.title, request)


@router.post("/preview")
async def preview_run(request: RunBody, service: ServiceDependency) -> PreviewResponse:
    """Check an experiment against the probe's limits, and say what it would send. No rf is sent."""
    request = await run_in_threadpool(resolve_sample, service.queue, request)
    return PreviewResponse(**await service.previewer.run_query("preview", request, service.queue.instrument))


@router.post("/compilations")
def submit_compilation(request: RunBody, service: ServiceDependency) -> Job:
    """Queue the compilation of an experiment's memory, as `labctl compile` does. No rf is sent."""
    return _submit_request(service.queue, "compilation", f"Compilation of {request.title}", request)


@router.post("/calibrations")
def submit_calibration(request: CalibrationBody, service: ServiceDependency) -> Job:
    """Queue a calibration, as `labctl calibrate` would make it."""
    return _submit_request(service.queue, "calibration", f"Calibration on {request.sample_name}", request)


@router.get("/calibrations")
def list_calibrations(service: ServiceDependency) -> list[StoredCalibration]:
    """The latest calibration for each sample, with its age."""
    queue, stored = service.queue, []
    instrument = load_instrument(queue.instrument)
    for calibration in load_calibrations(queue.instrument, queue.store, queue.directory):
        if queue.instrument == "virtual":
            reason: str | None = "the built-in virtual spectrometer needs none"
        else:
            reason = calibration.get_invalidation_reason(instrument, calibration.sample)
        stored.append(
            StoredCalibration(
                date=calibration.date,
                age_s=calibration.age.total_seconds(),
                unused_because=reason,
                calibration=calibration.model_dump(mode="json", exclude_none=True),
            )
        )
    return stored


def _submit_request(queue: JobQueue, kind: JobKind, title: str, request: InstrumentRequest) -> Job:
    request = resolve_sample(queue, request)
    simulated = load_instrument(queue.instrument).simulated if kind in INSTRUMENT_KINDS else None
    return queue.submit_job(kind, title, request.model_dump(mode="json"), simulated=simulated)
