"""The request bodies. None of them names a path on the server, an instrument or a probe limit."""

import secrets
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from labctl.errors import InputError
from labctl.memory.options import Coding, Driver, Model, Rule, ScheduleKind, parse_image_size
from labctl.service.uploads import is_outside_upload
from labctl.settings.base import Name, Settings
from labctl.settings.experiment import TABLE_1, Experiment, Protocol
from labctl.settings.sample import BUILT_IN, Sample, find_built_in_sample
from labctl.settings.tuned import TunedRamp


def make_table_validator(model: type[Settings]) -> BeforeValidator:
    """Return a validator for `model` whose messages read like those for a settings file."""
    return BeforeValidator(lambda table: model.from_table(table, "request"))


def validate_name(name: str) -> None:
    """Raise `InputError` if `name` could be read as a parent directory."""
    if ".." in name:
        raise InputError(f"a name may not contain '..', as {name[:80]!r} does")


def _validate_upload_path(path: str) -> str:
    if ".." in path or is_outside_upload(path) or not path.isprintable():
        raise ValueError(f"{path[:80]!r} lies outside the upload; expected one of the data set's signals")
    return path


def _parse_sample(sample: Any) -> Any:
    if isinstance(sample, Mapping | Sample):
        return Sample.model_validate(sample)
    return built_in.name if (built_in := find_built_in_sample(str(sample))) else sample


UploadPath = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_validate_upload_path)]
Ppm = Annotated[float, Field(ge=-1e6, le=1e6)]


class InstrumentRequest(Settings):
    sample: Annotated[Name | Sample, BeforeValidator(_parse_sample)] = Field(
        "formate", description="The name of a built-in or saved sample, or a table.", examples=list(BUILT_IN)
    )
    seed: Annotated[int, BeforeValidator(lambda seed: secrets.randbits(31) if seed is None else seed)] = Field(
        None, ge=0, lt=2**63, validate_default=True, description="Of the virtual spectrometer. Drawn unless given."
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_instrument_keys(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and {"instrument", "limits"} & {key.lower() for key in table}:
            raise ValueError("the instrument and its limits are chosen when the service starts, and never by a request")
        return table

    @property
    def sample_name(self) -> str:
        return self.sample.name if isinstance(self.sample, Sample) else self.sample

    def get_sample(self) -> Sample:
        """Return the built-in sample or the table. A name is never passed on, since it could be read as a path."""
        return self.sample if isinstance(self.sample, Sample) else BUILT_IN[self.sample]

    @model_validator(mode="after")
    def _validate_sample_name(self) -> Self:
        validate_name(self.sample_name)
        return self


class CalibrationRequest(InstrumentRequest):
    preset: Literal["fast"] | None = Field(None, description="For the least spectrometer time.")


class RunRequest(Protocol, InstrumentRequest):
    """An experiment file's keys except `instrument`, and `seed`. With no `case`, it is the paper's Table 1."""

    @model_validator(mode="after")
    def _validate_case_names(self) -> Self:
        for case in self.cases:
            validate_name(case.title)
        return self

    @model_validator(mode="after")
    def _reject_memory_path(self) -> Self:
        if isinstance(self.memory, str):
            raise ValueError('memory: expected a list of patterns such as ["++-", "-+-"]; a request names no file')
        return self

    @property
    def title(self) -> str:
        cases = self.cases[0].title if len(self.cases) == 1 else f"{len(self.cases)} cases"
        tuned = ", tuned" if isinstance(self.ramp, TunedRamp) else ""
        preset = ", fast" * (self.preset == "fast")
        return f"{'Table 1' if self.cases == TABLE_1 else cases} on {self.sample_name}{tuned}{preset}"

    def make_experiment(self, instrument: str) -> Experiment:
        """Return this request as an experiment on the service's `instrument`."""
        table = self.model_dump(exclude={"seed"}) | {"sample": self.get_sample(), "instrument": instrument}
        return Experiment.from_table(table, "request")


class SignalOptions(Settings):
    """What a data file may leave unstated."""

    mhz: float | None = Field(None, gt=0, lt=1e4, description="For a file that does not state it.")
    reverse: bool | None = Field(None, description="Whether to mirror the axis, for a FID of an unknown vendor.")


class SpectrumRequest(SignalOptions):
    """The options of `labctl spectrum`, for one signal of an uploaded data set."""

    path: UploadPath = Field(description="One of the data set's `signals`.")
    row: int | None = Field(None, ge=1, description="Of a series, from 1. By default the strongest.")
    broadening_hz: float | None = Field(None, ge=-1e6, le=1e6)
    phase0_deg: float | None = Field(None, ge=-1e6, le=1e6)
    phase1_deg: float | None = Field(None, ge=-1e6, le=1e6)
    baseline: bool = False
    range_ppm: tuple[Ppm, Ppm] | None = Field(None, description="Limits the traces and the peaks.")
    integrate_ppm: tuple[tuple[Ppm, Ppm], ...] = Field((), max_length=100)

    def without_view(self) -> Self:
        """Return the part of this request that determines the spectrum."""
        return self.model_copy(update={"range_ppm": None, "integrate_ppm": ()})


class FitOptions(SignalOptions):
    """The options of `labctl fit`."""

    path: UploadPath | None = Field(None, description="Fit only this signal of the upload.")
    j_hz: float | None = Field(None, gt=0, le=1e4, description="A doublet's splitting, as a starting value.")
    multiplet: str | None = Field(None, max_length=10, description="auto, or a multiplicity such as dd.")
    near_ppm: list[Ppm] | None = Field(None, max_length=100, description="The approximate shift of each multiplet.")
    range_ppm: list[Ppm] | None = Field(None, min_length=2, max_length=2, description="The region of a multiplet.")
    series: Literal["t1", "t2", "nutation"] | None = Field(None, description="Fit this constant to the rows.")
    times_s: list[float] | None = Field(None, description="The rows' delays or pulse lengths, instead of the file's.")

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if not (self.series or self.j_hz or self.multiplet):
            raise ValueError("give j_hz for a doublet, multiplet or series")
        if self.times_s and not self.series:
            raise ValueError("times_s is for a series")
        if self.multiplet and (self.series or self.j_hz):
            raise ValueError("multiplet excludes j_hz and series")
        if self.range_ppm and (self.near_ppm or not self.multiplet):
            raise ValueError("range_ppm is for a multiplet, instead of near_ppm")
        return self


class RecallOptions(Settings):
    """The options of `labctl recall`, with its defaults. `rule` is its `--memory`."""

    model: Model | None = None
    rule: Rule | None = None
    driver: Driver | None = None
    coding: Coding | None = None
    schedule: ScheduleKind | None = None
    gamma: float | None = None
    time: float | None = None
    field: float | None = None
    dephasing: float | None = None
    steps: int | None = Field(None, ge=1, le=10**9)
    sequence: int | None = Field(None, ge=1, le=1000, description="Store a cycle, and recall this many steps.")
    size: str | None = Field(None, description="Scale every image to this size in pixels, such as 64x48.")
    spectrum: bool = False
    top: int = Field(5, ge=1, le=1000)
    shots: int | None = Field(None, ge=1, le=10**6)
    seed: int = Field(0, ge=0, lt=2**63)

    @field_validator("size")
    @classmethod
    def _validate_size(cls, size: str | None) -> str | None:
        parse_image_size(size)
        return size
