"""The experiment file: which memories and cues to run, and how."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from labctl.errors import InputError
from labctl.settings.base import AnyCase, Name, PathText, Settings
from labctl.settings.sample import Sample
from labctl.settings.tables import PerSpin
from labctl.settings.tuned import TunedRamp
from labctl.spin_system import MAX_SPIN_COUNT
from pulseprograms.preparations import Preparation
from pulseprograms.ramps import Cue, Schedule, make_linear_schedule

MAX_CASES = 1000
MAX_PATTERN_COUNT = 128
MAX_LAYER_COUNT = 24
DEFAULT_GAMMA = 0.25
PAPER_GAMMA = 0.5  # For w = ±1, which is twice the Hebbian weight of one pattern.
PAPER_DURATION_MS, PAPER_PEAK_HZ, PAPER_OFFSET_HZ = 50.0, 600.0, 100.0
FULL_CUE_OFFSET_HZ = 25.0  # At the paper's offset, a full cue that contradicts the memory would win over it.
PAPER_J_RANGE_HZ = (180.0, 220.0)  # The paper's values are played as they are for these couplings.

Weight = Literal[-1, 1]
Neuron = Literal[-1, 0, 1]
ScanCounts = PerSpin[Annotated[int, Field(ge=0, le=100_000)]]
NEURON_SYMBOLS = {"+": 1, "-": -1, "−": -1, "?": 0}


def _parse_neurons(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    symbols = "".join(value.split())
    if not set(symbols) <= NEURON_SYMBOLS.keys():
        raise ValueError(f'expected +, - and ? as in "++?", or a list as in [1, 1, 0], not {value[:40]!r}')
    return [NEURON_SYMBOLS[symbol] for symbol in symbols]


def _parse_preset(name: Any) -> Any:
    """The paper's protocol is the absence of a preset."""
    name = name.strip().lower() if isinstance(name, str) else name
    if name not in ("fast", "paper", None):
        raise ValueError(f'expected "fast" or "paper", not {name!r}')
    return None if name == "paper" else name


def format_neurons(neurons: tuple[int, ...]) -> str:
    """Return `neurons` as they are typed in a file.

    >>> format_neurons((1, -1, 0))
    '+-?'
    """
    return "".join("?+-"[value] for value in neurons)


_NEURON_COUNT = Field(min_length=2, max_length=MAX_SPIN_COUNT)
CueValues = Annotated[tuple[Neuron, ...], _NEURON_COUNT, BeforeValidator(_parse_neurons)]
Pattern = Annotated[tuple[Weight, ...], _NEURON_COUNT, BeforeValidator(_parse_neurons)]
Patterns = Annotated[tuple[Pattern, ...], Field(min_length=1, max_length=MAX_PATTERN_COUNT)]


class Case(Settings):
    """One cue, for the experiment's `memory` or else for the weight `w` between two spins."""

    name: Name | None = None
    w: Weight | None = None
    cue: CueValues
    tomography: bool = False

    @property
    def ramp_weight(self) -> int:
        """`w`, which every case of a ramp has."""
        assert self.w is not None, "a case of a compiled memory has no ramp"
        return self.w

    @property
    def title(self) -> str:
        if self.w is None:
            return self.name or f"cue={format_neurons(self.cue)}"
        return self.name or f"w={self.w} cue={','.join(map(str, self.cue))}"


TABLE_1 = tuple(
    Case.model_validate({"w": w, "cue": cue}) for w in (-1, 1) for cue in ((-1, 0), (1, 0), (0, -1), (0, 1), (0, 0))
)


class LinearRamp(Settings):
    """The paper's ramp. A value that is not given is the paper's, scaled with J by `scale_to_coupling`."""

    duration_ms: float | None = Field(None, ge=0.1, le=2000)
    steps: int = Field(100, ge=1, le=2000)
    peak_hz: float | None = Field(None, gt=0, le=1e6)
    offset_hz: float | None = Field(None, gt=0, le=2000)
    offset_scale: float = Field(1.0, gt=0, le=20, exclude_if=lambda scale: scale == 1)  # Of the default offsets.

    def scale_to_coupling(self, j_hz: float) -> Self:
        """Return this ramp with the values that it leaves open set for a coupling of `j_hz`.

        >>> LinearRamp().scale_to_coupling(440)
        LinearRamp(duration_ms=25.0, steps=100, peak_hz=1200.0, offset_hz=None, offset_scale=2.0)
        """
        low_hz, high_hz = PAPER_J_RANGE_HZ
        scale = abs(j_hz) / min(max(abs(j_hz), low_hz), high_hz)
        update = {
            "duration_ms": self.duration_ms or min(round(PAPER_DURATION_MS / scale, 2), 2000.0),
            "peak_hz": self.peak_hz or round(PAPER_PEAK_HZ * scale, 1),
            "offset_scale": self.offset_scale if self.offset_scale != 1 else round(scale, 4),
        }
        return self.model_copy(update=update)

    def make_schedule(self, w: int, cue: Cue, j_hz: float) -> Schedule:
        """Return the schedule for the weight `w` and `cue`. Only the sign of `j_hz` counts."""
        return make_linear_schedule(
            w if j_hz > 0 else -w,
            duration_s=(self.duration_ms or PAPER_DURATION_MS) / 1e3,
            step_count=self.steps,
            peak_hz=self.peak_hz or PAPER_PEAK_HZ,
            offset_hz=self.offset_hz or self.offset_scale * (FULL_CUE_OFFSET_HZ if all(cue) else PAPER_OFFSET_HZ),
        )


class Protocol(Settings):
    """An experiment apart from its sample and instrument. `Setup` fills in the defaults that depend on those."""

    preparation: Annotated[Preparation, AnyCase] | None = None  # Unless given: spatial where there is a gradient coil.
    ramp: LinearRamp | TunedRamp | None = None  # Unless given: the paper's, or with the preset the tuned one.
    scans: ScanCounts | Literal["auto"] | None = None  # Unless given: by each spin's sensitivity.
    max_scans: int = Field(512, ge=1, le=100_000)  # On one spin, where noise decides how many are taken.
    recycle_s: float | None = Field(None, gt=0, le=3600)  # Unless given: five times the longest T1.
    preset: Annotated[Literal["fast"] | None, BeforeValidator(_parse_preset)] = None
    memory: Patterns | PathText | None = None  # `Setup` replaces a path by the patterns in that file.
    rule: Annotated[Literal["hebb", "storkey", "projection"], AnyCase] | None = None  # Unless given: "hebb".
    gamma: float | None = Field(None, ge=0.01, le=10)
    angles: Annotated[Literal["optimised", "trotter"], AnyCase] | None = None  # Unless given: "optimised".
    layers: int | None = Field(None, ge=1, le=MAX_LAYER_COUNT)
    cases: tuple[Case, ...] = Field(TABLE_1, alias="case", min_length=1, max_length=MAX_CASES)

    @property
    def patterns(self) -> tuple[tuple[int, ...], ...]:
        """The patterns of `memory`. There are none without a memory, or while it is still a path."""
        return self.memory if isinstance(self.memory, tuple) else ()

    @property
    def cue_strength(self) -> float:
        """Γ, in the unit of the weights."""
        return self.gamma or (DEFAULT_GAMMA if self.memory else PAPER_GAMMA)

    def load_memory(self, directory: Path) -> Self:
        """Return this protocol with the patterns of a memory file, whose path is relative to `directory`."""
        if not isinstance(self.memory, str):
            return self
        from labctl.memory.neurons import read_memory_neurons

        if not (path := directory / self.memory).exists():
            raise InputError(f'{path}: no such file; memory is a file, or a list of patterns such as ["++-", "-+-"]')
        return self.from_table(self.model_dump(exclude_unset=True) | {"memory": read_memory_neurons(path)}, path)

    @classmethod
    def _fill_defaults(cls, table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(memory := table.get("memory"), str) and memory and set(memory) <= NEURON_SYMBOLS.keys():
            return table | {"memory": [memory]}
        return table

    @field_validator("ramp", mode="before")
    @classmethod
    def _parse_ramp(cls, ramp: Any) -> Any:
        """Choose the class here, so that an error describes the form that was meant."""
        if isinstance(ramp, dict):
            return (TunedRamp if "schedules" in ramp else LinearRamp).model_validate(ramp)
        if isinstance(ramp, LinearRamp | TunedRamp | None):
            return ramp
        if (name := str(ramp).strip().lower()) not in ("paper", "tuned"):
            raise ValueError(f'expected "paper", "tuned" or a table such as {{ duration_ms = 50 }}, not {ramp!r}')
        return TunedRamp.model_validate({"schedules": {}}) if name == "tuned" else LinearRamp()

    @field_validator("scans", mode="before")
    @classmethod
    def _parse_scans(cls, scans: Any) -> Any:
        if not isinstance(scans, str):
            return scans
        if scans.strip().lower() != "auto":
            raise ValueError(f'expected "auto", a number or a table such as {{ 1H = 1, 13C = 16 }}, not {scans!r}')
        return "auto"

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.memory and "cases" not in self.model_fields_set:
            raise ValueError('case is missing; a memory needs at least one [[case]] with a cue such as "++?"')
        if self.rule and not self.memory:
            raise ValueError("rule is given, but memory is missing")
        for number, case in enumerate(self.cases, 1):
            if case.w is None and not self.memory:
                raise ValueError(
                    f"case.{number}.w is missing; give w = -1 or 1 for two spins, or a memory for all cases"
                )
            if case.w is not None and self.memory:
                raise ValueError(f"case.{number}.w is {case.w}, but memory sets the weights; remove one of the two")
            if case.w is not None and len(case.cue) != 2:
                raise ValueError(
                    f"case.{number}.cue has {len(case.cue)} neurons, but w couples two; for more, give a memory"
                )
        return self

    @model_validator(mode="after")
    def _check_ramp(self) -> Self:
        if isinstance(self.ramp, TunedRamp) and (titles := [case.title for case in self.cases if all(case.cue)]):
            raise ValueError(
                f'the tuned ramp holds only for cues with an unknown neuron, so {titles[0]!r} needs ramp = "paper"'
            )
        return self


class Experiment(Protocol):
    """The keys of an experiment file, as in `Experiment(ramp="tuned", case=[{"w": -1, "cue": [-1, 0]}])`.

    They are `sample`, `instrument`, `preparation`, `ramp`, `scans`, `max_scans`, `recycle_s`, `preset`,
    `memory`, `rule`, `gamma`, `angles`, `layers` and `case`.
    """

    sample: PathText | Sample = "formate"
    instrument: PathText = "virtual"

    @property
    def protocol(self) -> Protocol:
        return Protocol.model_validate(self.model_dump(exclude={"sample", "instrument"}))

    def __repr__(self) -> str:
        keys = self.model_dump(mode="json", exclude_unset=True)
        return f"Experiment({', '.join(f'{key}={value!r}' for key, value in keys.items())})"

    __str__ = __repr__
