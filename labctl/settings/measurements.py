"""The measurements file: which raw data is what."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import tomlkit
from pydantic import AwareDatetime, BeforeValidator, Field, PositiveFloat, model_validator

from labctl.settings.base import AnyCase, Name, PathText, Settings, describe_unknown_key, find_key
from labctl.settings.experiment import MAX_CASES, Neuron, Weight
from labctl.settings.sample import Sample
from labctl.settings.tables import SpinTable
from labctl.spin_system import MAX_SPIN_COUNT

FORMAT_1_THRESHOLDS = ("max_signal", "min_lone_line")  # Stored by release 0.1.0. The classifier has no use for them.
CONTROL_KEYS = ("reference", "pulse_check", "phase_check", "ground", "signs")


def _wrap_path(value: Any) -> Any:
    if isinstance(value, int | float):
        raise ValueError(f'a path needs quotes, such as "nmr/{value}"')
    return [value] if isinstance(value, str) else value


# The outer list is a temporal average. An inner one holds repeats of one program, which are added.
Repeats = Annotated[tuple[PathText, ...], BeforeValidator(_wrap_path), Field(min_length=1)]
Runs = Annotated[tuple[Repeats, ...], BeforeValidator(_wrap_path), Field(min_length=1)]
Basis = Annotated[Literal["xx", "xy", "xz", "yx", "yy", "yz", "zx", "zy", "zz"], AnyCase]


class DataSets(SpinTable[Runs]):
    """The paths of one state's data sets, by spin label."""

    program: Name | None = None  # The prefix of its pulse programs' names, if labctl wrote them.

    def iterate_paths(self) -> Iterator[tuple[str, str]]:
        """Yield (spin label, path) for every data set."""
        return ((label, path) for label, runs in self.items() for repeats in runs for path in repeats)


class SignCheckDataSets(DataSets):
    confirmed: bool = False
    inverts_all_lines: bool = False  # As a selective pulse does. Otherwise only the pseudo-pure reference's line.


class CaseDataSets(DataSets):
    name: Name | None = None
    w: Weight | None = None
    cue: tuple[Neuron, ...] | None = Field(None, min_length=2, max_length=MAX_SPIN_COUNT)
    predicted: tuple[float, ...] | None = None  # The populations of a simulation, for the report.
    cued: bool = True  # False where no offset was played, so that its sign doesn't matter.
    frame_deg: SpinTable[float] = SpinTable[float]()  # The z rotation that was left out of the sequence.
    tomography: dict[Basis, DataSets] = Field(default={})


class Measurements(Settings):
    sample: PathText | Sample
    settings: PathText | None = None  # What was played, which the classifier never sees.
    calibration: PathText | None = None  # It gives the line assignment, where there is no pseudo-pure reference.
    date: AwareDatetime | None = None
    spectrometer_s: float | None = Field(None, ge=0)
    stopped: str | None = Field(None, max_length=2000)  # Why some cases have no data.
    sigmas: float = Field(4.0, ge=4, le=100)
    on_resonance: bool = False
    offset_hz: SpinTable[float] = SpinTable[float]()  # With `on_resonance`: from the carrier, where that is not 0.
    mhz: SpinTable[PositiveFloat] = SpinTable[PositiveFloat]()
    ppm: SpinTable[float] = SpinTable[float]()
    left_partner: SpinTable[Weight] = SpinTable[Weight]()
    reverse: SpinTable[bool] = SpinTable[bool]()
    phase_deg: dict[PathText, float] = Field(default={})  # By path: the data's phase relative to its reference.
    reference: DataSets
    pulse_check: DataSets = DataSets()
    phase_check: DataSets = DataSets()
    ground: DataSets = DataSets()
    signs: SignCheckDataSets | None = None
    cases: tuple[CaseDataSets, ...] = Field(alias="case", min_length=1, max_length=MAX_CASES)

    @model_validator(mode="before")
    @classmethod
    def _migrate_format_1(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        return {key: value for key, value in table.items() if not find_key(str(key), FORMAT_1_THRESHOLDS)}

    def bind_sample(self, sample: Sample) -> Self:
        """Return a copy whose tables go by the labels of `sample`, or raise `ValueError` if they don't fit it."""
        bound: Self = _bind_labels(self, sample, "")
        for label in dict.fromkeys(label for label, _ in bound.iterate_paths()):
            if label not in bound.reference:
                raise ValueError(f"[reference] needs {label}: the phase and scale of every result come from it")
        for number, case in enumerate(bound.cases, 1):
            if not (case.entries or self.stopped):
                raise ValueError(f"case {number} names no data; expected a path for {' or '.join(sample.labels)}")
            if case.cue and len(case.cue) != len(sample.labels):
                raise ValueError(f"case {number}: cue has {len(case.cue)} entries; expected {len(sample.labels)}")
            if case.predicted and len(case.predicted) != 2 ** len(sample.labels):
                raise ValueError(f"case {number}: predicted needs {2 ** len(sample.labels)} populations")
            if case.tomography and len(sample.labels) != 2:
                raise ValueError(f"case {number}: tomography needs two spins, but the sample has {len(sample.labels)}")
        if unknown := sorted(self.phase_deg.keys() - {path for _, path in bound.iterate_paths()}):
            raise ValueError(f"[phase_deg] has {unknown[0]!r}, which no table names; spell the path as it stands there")
        return bound

    def iterate_paths(self) -> Iterator[tuple[str, str]]:
        """Yield (spin label, path) for every data set."""
        for table in self.iterate_tables():
            yield from table.iterate_paths()

    def iterate_tables(self) -> Iterator[DataSets]:
        yield from (table for key in CONTROL_KEYS if (table := getattr(self, key)) is not None)
        for case in self.cases:
            yield from (case, *case.tomography.values())

    def to_toml(self) -> str:
        """Return the file, with single paths out of their lists."""
        table = _unwrap_paths(self.model_dump(mode="json", exclude_defaults=True))
        if isinstance(self.sample, Sample):
            table["sample"] = self.sample.model_dump(mode="json", exclude_none=True)
        if self.signs:
            table["signs"]["confirmed"] = self.signs.confirmed
        return tomlkit.dumps(table)


def _bind_labels(value: Any, sample: Sample, location: str) -> Any:
    """Respell the keys of every table within `value`. An isotope's name stands for all its spins."""
    if isinstance(value, dict):
        return {key: _bind_labels(item, sample, f"{location}{key}.") for key, item in value.items()}
    if isinstance(value, tuple) and all(isinstance(item, Settings) for item in value):
        return tuple(_bind_labels(item, sample, f"case.{number}.") for number, item in enumerate(value, 1))
    if isinstance(value, Sample) or not isinstance(value, Settings):
        return value
    fields = {
        name: _bind_labels(getattr(value, name), sample, f"{location}{name}.") for name in type(value).model_fields
    }
    copy = value.model_copy(update=fields)
    if isinstance(value, SpinTable) and isinstance(copy, SpinTable):
        for key, entry in value.items():
            if not find_key(key, [*sample.labels, *sample.isotopes]):
                message = describe_unknown_key(key, [*sample.labels, *value.get_field_keys()], {"": entry})
                raise ValueError(f"{location.rstrip('.')}: {message}")
        entries = {label: value.get(label if label in value else spin.isotope) for label, spin in sample.items()}
        copy.entries.clear()
        copy.entries.update({label: entry for label, entry in entries.items() if entry is not None})
    return copy


def _unwrap_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unwrap_paths(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [_unwrap_paths(item) for item in value]
    return items[0] if len(items) == 1 and isinstance(items[0], str) else items
