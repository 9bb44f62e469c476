"""The HTTP API, and the page's static files. Every error response is `{"error": "one line"}`."""

import sqlite3
import warnings
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.exceptions import HTTPException

from labctl.errors import USER_ERRORS, format_error
from labctl.service.access import AccessMiddleware, make_error_response
from labctl.service.api import datasets, files, instrument, offline, runs, samples
from labctl.service.api.context import ServiceContext
from labctl.service.jobs import ConflictError, NotFoundError, QueueFullError
from labctl.service.worker import TaskError

PAGE_DIRECTORY = Path(__file__).parents[1] / "page"
# Windows takes media types from a registry in which scripts are often plain text.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
STATIC_FILES = {
    path.relative_to(PAGE_DIRECTORY).as_posix(): path
    for path in PAGE_DIRECTORY.rglob("*")
    if path.suffix in MEDIA_TYPES
}
STATUS_CODES: dict[type[Exception], int] = {
    **dict.fromkeys((*USER_ERRORS, TaskError), 422),
    NotFoundError: 404,
    ConflictError: 409,
    QueueFullError: 429,
    OSError: 507,
    sqlite3.OperationalError: 507,
}


class ErrorResponse(BaseModel):
    error: str


def create_app(service: ServiceContext) -> AccessMiddleware:
    """Return the ASGI application of `service`."""
    # FastAPI suppresses this warning about its own fields with `catch_warnings`, which is not thread-safe.
    warnings.simplefilter("ignore", UnsupportedFieldAttributeWarning)
    app = FastAPI(
        title="labctl",
        version=version("nmr-labctl"),
        description="A queue of jobs for one NMR spectrometer. Jobs of every kind are under /api/runs.",
        docs_url=None,  # Both viewers load from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((*STATUS_CODES, HTTPException, RequestValidationError), _handle_error),
    )
    app.state.service = service
    bearer = Security(HTTPBearer(auto_error=False))  # Only for OpenAPI: `AccessMiddleware` checks the token.
    for module in (instrument, samples, datasets, offline, runs, files):
        app.include_router(module.router, dependencies=[bearer], responses={"4XX": {"model": ErrorResponse}})
    app.get("/", include_in_schema=False, name="index")(lambda: _get_static_file("index.html"))
    app.get("/page/{name:path}", include_in_schema=False)(_get_static_file)
    return AccessMiddleware(app, service.policy, (*offline.UPLOAD_PATHS, datasets.DATASETS_PATH))


def _get_static_file(name: str) -> FileResponse:
    if path := STATIC_FILES.get(name):
        return FileResponse(path, media_type=MEDIA_TYPES[path.suffix])
    raise NotFoundError(f"the page has no file {name[:80]!r}")


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return make_error_response(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return make_error_response(422, _format_validation_error(error))
    status_code = next(STATUS_CODES[base] for base in type(error).__mro__ if base in STATUS_CODES)
    return make_error_response(status_code, format_error(error))


def _format_validation_error(error: RequestValidationError) -> str:
    details = error.errors()[0]
    if details["type"] == "json_invalid":
        return f"the body is not valid JSON: {details['ctx']['error']}"
    if isinstance(error.body, bytes):
        return "send the body as JSON, with Content-Type: application/json"
    cause = details["msg"].removeprefix("Value error, ")
    key_path = ".".join(map(str, details["loc"][1:]))
    return f"{key_path}: {cause}" if key_path else cause
