"""Offline jobs, which need no instrument and never wait for it. Each takes a multipart form."""

import shutil
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Annotated, Any, Self

from fastapi import APIRouter, File, UploadFile
from pydantic import Field, model_validator

from labctl.service.api.context import ServiceContext, ServiceDependency
from labctl.service.datasets import link_or_copy
from labctl.service.jobs import Job, JobKind
from labctl.service.requests import FitOptions, RecallOptions
from labctl.service.uploads import describe_upload, receive_upload
from labctl.settings.base import Settings

UPLOAD_PATHS = FITS_PATH, ANALYSES_PATH, RECALLS_PATH = "/api/fits", "/api/analyses", "/api/recalls"

router = APIRouter(tags=["offline"])


class DataForm(Settings):
    file: list[UploadFile] = Field([], description="Files or archives. A name may be a relative path.")
    dataset: str | None = Field(None, description="Instead of files: the id from POST /api/datasets.")

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if bool(self.file) == bool(self.dataset):
            raise ValueError("give either file or dataset")
        return self


class FitForm(FitOptions, DataForm):
    reference: list[UploadFile] = Field([], description="The thermal spectrum, for each line's phase and the scale.")

    @model_validator(mode="after")
    def _validate_reference(self) -> Self:
        if self.reference and (self.series or self.multiplet):
            raise ValueError("reference is for a doublet with j_hz, and excludes series and multiplet")
        return self


class RecallForm(RecallOptions):
    memory: list[UploadFile] = Field([], description="A text file, a .npy array, images or a zip of images.")
    memory_text: str | None = Field(None, description="Instead of a file: a pattern on each line, such as +-+-.")
    cue: list[UploadFile] = Field([], description="The damaged pattern, in any of the memory's forms.")
    cue_text: str | None = Field(None, description="Instead of a file: a line such as +-??.")

    @model_validator(mode="after")
    def _validate_sources(self) -> Self:
        if bool(self.memory) == bool(self.memory_text) or bool(self.cue) == bool(self.cue_text):
            raise ValueError("give the memory and the cue, each either as files or as text")
        return self


@router.post(FITS_PATH)
def submit_fit(form: Annotated[FitForm, File()], service: ServiceDependency) -> Job:
    """Fit a doublet or multiplets in each uploaded signal, or a series' constant, as `labctl fit` does."""
    options = form.model_dump(include=set(FitOptions.model_fields))
    if form.near_ppm and len(form.near_ppm) == 1:
        options["near_ppm"] = form.near_ppm[0]
    return _submit_upload(service, "fit", options, {"data": form.file, "reference": form.reference}, form.dataset)


@router.post(ANALYSES_PATH)
def submit_analysis(form: Annotated[DataForm, File()], service: ServiceDependency) -> Job:
    """Analyse a run.h5, or a measurements file and its data, as `labctl analyze` does."""
    return _submit_upload(service, "analysis", {}, {"data": form.file}, form.dataset)


@router.post(RECALLS_PATH)
def submit_recall(form: Annotated[RecallForm, File()], service: ServiceDependency) -> Job:
    """Recall a stored pattern from a cue, as `labctl recall` does."""
    groups = {
        "cue": form.cue or _wrap_text(form.cue_text, "typed cue"),
        "memory": form.memory or _wrap_text(form.memory_text, "typed memory"),
    }
    return _submit_upload(service, "recall", form.model_dump(include=set(RecallOptions.model_fields)), groups)


def _wrap_text(text: str | None, name: str) -> list[UploadFile]:
    """Return `text` as an uploaded file called `name`, so that it is never interpreted as a path."""
    return [UploadFile(BytesIO((text or "").encode(errors="replace")), filename=name)]


def _submit_upload(
    service: ServiceContext,
    kind: JobKind,
    options: dict[str, Any],
    groups: Mapping[str, Sequence[UploadFile]],
    dataset_id: str | None = None,
) -> Job:
    with receive_upload(service.queue.upload_directory, groups) as directory:
        if dataset_id:
            name, source = service.datasets.get_dataset(dataset_id)
            shutil.copytree(source, directory / "data", copy_function=link_or_copy, dirs_exist_ok=True)
        else:
            name = describe_upload(next(iter(groups.values())))
        subject = options["path"] if options.get("path") not in (None, ".") else name
        return service.queue.submit_job(kind, f"{kind.capitalize()} of {subject}", options, directory)
