"""The samples that requests can name: built in, saved by a client, or known from a calibration."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, UploadFile
from pydantic import BaseModel

from labctl.errors import InputError
from labctl.service.api.context import ServiceDependency
from labctl.service.calibrations import load_calibrations
from labctl.service.jobs import ConflictError, NotFoundError
from labctl.service.queue import JobQueue
from labctl.service.requests import InstrumentRequest, make_table_validator, validate_name
from labctl.settings.base import Settings
from labctl.settings.sample import BUILT_IN, Sample, find_built_in_sample

MAX_SAMPLE_COUNT = 1000

router = APIRouter(prefix="/api/samples", tags=["samples"])


class SampleEntry(BaseModel):
    source: Literal["built in", "calibration", "saved"]
    sample: dict[str, Any]
    is_calibrated: bool = False


class SampleFileForm(Settings):
    file: UploadFile


def resolve_sample[R: InstrumentRequest](queue: JobQueue, request: R) -> R:
    """Return `request` with the name of a saved sample replaced by its table, which a job then keeps."""
    if isinstance(request.sample, Sample) or request.sample in BUILT_IN:
        return request
    if table := queue.store.list_samples().get(request.sample):
        return request.model_copy(update={"sample": Sample.from_table(table, "the saved sample")})
    raise InputError(
        f"sample: expected {', '.join(BUILT_IN)}, the name of a saved sample or a table with a sample file's keys, "
        f"not {request.sample[:80]!r}"
    )


@router.get("")
def list_samples(service: ServiceDependency) -> list[SampleEntry]:
    """Each sample once. A saved one takes precedence over a calibrated one of its name."""
    queue = service.queue
    calibrated = [
        calibration.sample for calibration in load_calibrations(queue.instrument, queue.store, queue.directory)
    ]
    entries = {name: SampleEntry(source="built in", sample=_dump_sample(sample)) for name, sample in BUILT_IN.items()}
    for sample in calibrated:
        if sample != BUILT_IN.get(sample.name):
            entries[sample.name] = SampleEntry(source="calibration", sample=_dump_sample(sample))
    for name, table in queue.store.list_samples().items():
        entries[name] = SampleEntry(source="saved", sample=table)
    for sample in calibrated:
        entries[sample.name].is_calibrated = entries[sample.name].sample == _dump_sample(sample)
    return list(entries.values())


@router.post("")
def save_sample(
    sample: Annotated[Sample, make_table_validator(Sample)], service: ServiceDependency, replace: bool = False
) -> SampleEntry:
    """Save a sample under its name. A different one of that name is overwritten only with `replace`."""
    validate_name(sample.name)
    saved, table = service.queue.store.list_samples(), _dump_sample(sample)
    if find_built_in_sample(sample.name):
        raise ConflictError(f"{sample.name!r} is the name of a built-in sample; choose another name")
    if not replace and saved.get(sample.name, table) != table:
        raise ConflictError(f"another sample is saved as {sample.name!r}; choose another name, or edit that sample")
    if sample.name not in saved and len(saved) >= MAX_SAMPLE_COUNT:
        raise ConflictError(f"{MAX_SAMPLE_COUNT} samples are saved, which is the maximum; delete some")
    service.queue.store.put_sample(sample.name, table)
    return SampleEntry(source="saved", sample=table)


@router.delete("")
def delete_sample(name: str, service: ServiceDependency) -> SampleEntry:
    """Delete a saved sample. Jobs and calibrations keep their own copies."""
    if not (table := service.queue.store.list_samples().get(name)):
        raise NotFoundError(f"no sample is saved as {name[:80]!r}")
    service.queue.store.delete_sample(name)
    return SampleEntry(source="saved", sample=table)


@router.post("/parse")
def parse_sample_file(form: Annotated[SampleFileForm, File()], service: ServiceDependency) -> dict[str, Any]:
    """The table in an uploaded sample file. Nothing is saved."""
    with TemporaryDirectory() as directory:
        (path := Path(directory, "sample.toml")).write_bytes(form.file.file.read())
        try:
            return _dump_sample(Sample.load(path))
        except InputError as error:
            raise InputError(str(error).replace(str(path), (form.file.filename or "the file")[:80])) from None


def _dump_sample(sample: Sample) -> dict[str, Any]:
    return sample.model_dump(mode="json", exclude_none=True)
