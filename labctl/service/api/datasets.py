"""The spectrum viewer: an upload is kept for a while, and processed on request."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from pydantic_core import to_json

from labctl.service.api.context import ServiceDependency
from labctl.service.requests import SpectrumRequest
from labctl.service.tasks import strip_server_paths
from labctl.service.uploads import describe_upload
from labctl.service.worker import TaskError
from labctl.settings.base import Settings

DATASETS_PATH = "/api/datasets"

router = APIRouter(prefix=DATASETS_PATH, tags=["viewer"])


class DatasetForm(Settings):
    file: list[UploadFile] = Field(min_length=1, description="Files or archives. A name may be a relative path.")


class DatasetResponse(BaseModel):
    id: str
    name: str
    analysis: str | None = Field(description="The run.h5 or measurements file in it, for POST /api/analyses.")
    signals: list[str] = Field(description="The paths of its first 2,000 data sets.")
    signal_count: int


@router.post("")
async def upload_dataset(form: Annotated[DatasetForm, File()], service: ServiceDependency) -> DatasetResponse:
    """Store an upload for the viewer, for fits and for analyses, and say what it holds."""
    name = describe_upload(form.file)
    dataset_id = await run_in_threadpool(service.datasets.add_dataset, name, form.file)
    try:
        contents = await service.viewer.run_query("inspection", service.datasets.get_dataset(dataset_id)[1])
    except TaskError:
        await run_in_threadpool(service.datasets.remove_dataset, dataset_id)
        raise
    return DatasetResponse(id=dataset_id, name=name, **contents)


@router.post("/{id}/spectrum", response_model=dict[str, Any])
async def get_spectrum(id: str, request: SpectrumRequest, service: ServiceDependency) -> Response:
    """The result of `labctl spectrum --peaks`, with the traces `ppm`, `intensity` and `series`."""
    result = await service.viewer.run_query("spectrum", service.datasets.get_dataset(id)[1], request)
    for key in ("path", "notes"):
        result[key] = strip_server_paths(result[key], service.queue.state_directory)
    return Response(to_json(result, inf_nan_mode="null"), media_type="application/json")


@router.post("/{id}/export", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def export_spectrum(
    id: str, request: SpectrumRequest, service: ServiceDependency, format: Literal["csv", "jdx"] = "csv"
) -> Response:
    """Every point of the processed spectrum, as a table or as JCAMP-DX."""
    content = await service.viewer.run_query("export", service.datasets.get_dataset(id)[1], request, format)
    return Response(content, media_type="text/plain")
