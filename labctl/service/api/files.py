"""A job's output files. Only the names in `MEDIA_TYPES` are served."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from labctl.runs.cases_csv import format_cases_csv
from labctl.service.api.context import ServiceDependency
from labctl.service.jobs import ACTIVE_STATUSES, Job, NotFoundError
from labctl.service.queue import JobQueue

MEDIA_TYPES = {
    "report.html": "text/html",
    "run.h5": "application/x-hdf5",
    "cases.csv": "text/csv",
    "fits.csv": "text/csv",
    "figure.png": "image/png",
    "recalled.npy": "application/octet-stream",
    "compiled.json": "application/json",
    "result.json": "application/json",
}
INLINE_FILES = ("report.html", "figure.png")
# A report holds users' text. In a sandbox it runs no script, and does not share the page's origin.
REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"

router = APIRouter(prefix="/api/runs/{id}", tags=["files"])


def list_job_files(queue: JobQueue, job: Job) -> list[str]:
    """Return the names of the files that can be downloaded for `job`, including those that are made on request."""
    if job.status in ACTIVE_STATUSES:
        return []
    directory, is_done = queue.directory / job.id, job.status == "done"
    is_generated = {
        "result.json": is_done,
        "cases.csv": is_done and job.kind in ("run", "analysis"),
        "figure.png": is_done and directory.exists() and queue.make_context(job.id).figure_source.exists(),
    }
    return [name for name in MEDIA_TYPES if is_generated.get(name) or (directory / name).is_file()]


@router.get("/links")
def get_links(id: str, service: ServiceDependency) -> dict[str, str]:
    """For each of a job's files, a signed URL that needs no token, for an hour."""
    names = list_job_files(service.queue, service.queue.get_job(id))
    return {name: service.policy.create_signed_link(f"/api/runs/{id}/{name}") for name in names}


def _make_file_route(name: str) -> Callable[..., Awaitable[Response]]:
    async def get_file(id: str, service: ServiceDependency) -> Response:
        queue, job = service.queue, await run_in_threadpool(service.queue.get_job, id)
        if name not in await run_in_threadpool(list_job_files, queue, job):
            raise NotFoundError(f"{id} has no {name}; its status is {job.status}")
        path, headers = queue.directory / id / name, {"Content-Security-Policy": REPORT_POLICY}
        if name not in INLINE_FILES:
            headers["Content-Disposition"] = f"attachment; filename*=utf-8''{quote(f'{id}-{name}')}"
        if name in ("result.json", "cases.csv") and job.status == "done":
            return Response(await run_in_threadpool(_format_result, queue, job, name), 200, headers, MEDIA_TYPES[name])
        if name == "figure.png" and not path.exists():
            await service.viewer.run_query("figure", await run_in_threadpool(queue.make_context, id))
        return FileResponse(path, headers=headers, media_type=MEDIA_TYPES[name])

    return get_file


def _format_result(queue: JobQueue, job: Job, name: str) -> str:
    if name == "result.json":
        return queue.store.get_result_text(job.id)
    result = queue.store.get_result(job.id)
    return format_cases_csv(result["cases"], result["spins"], simulated=job.simulated)


for _name, _media_type in MEDIA_TYPES.items():
    router.get(
        f"/{_name}",
        name=f"get_{_name.replace('.', '_')}",
        response_class=Response,
        responses={200: {"content": {_media_type: {}}}},
    )(_make_file_route(_name))
