"""The types that describe a job, and the errors of operations on jobs."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

JobKind = Literal["run", "calibration", "compilation", "analysis", "fit", "recall"]
JobStatus = Literal["queued", "running", "done", "failed", "cancelled", "interrupted"]

INSTRUMENT_KINDS: tuple[JobKind, ...] = ("run", "calibration")
OFFLINE_KINDS: tuple[JobKind, ...] = ("compilation", "analysis", "fit", "recall")
ACTIVE_STATUSES: tuple[JobStatus, ...] = ("queued", "running")


class JobProgress(BaseModel, frozen=True):
    done: int
    total: int
    doing: str


class Job(BaseModel, frozen=True):
    id: str = Field(description="Also the name of its directory.")
    kind: JobKind
    title: str
    status: JobStatus
    submitted: datetime
    started: datetime | None = None
    finished: datetime | None = None
    simulated: bool | None = Field(None, description="Null until it is known.")
    summary: str | None = Field(None, description="The result, in a few words.")
    error: str | None = Field(None, description="Why it failed or was interrupted.")
    progress: JobProgress | None = Field(None, description="Only while it runs.")


class TaskResult(BaseModel, frozen=True):
    """The return value of a job's task. `result` is what the command line prints with `--json`."""

    result: dict[str, Any]
    summary: str
    simulated: bool | None = None


def summarize_cases(cases: Sequence[dict[str, Any]]) -> str:
    """Return a job's `summary` for the JSON of its `cases`."""
    return f"{sum(case['verdict'] == 'recognized' for case in cases)} of {len(cases)} recognized"


class NotFoundError(LookupError):
    """There is no such job or file."""


class ConflictError(RuntimeError):
    """The job's status does not allow the operation."""


class QueueFullError(RuntimeError):
    """The maximum number of jobs is already queued."""
