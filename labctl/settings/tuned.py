"""A tuned ramp as a run's settings record it, so that resuming and analysing never tune again."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from labctl.settings.base import Settings
from labctl.settings.tables import IsotopeTable
from pulseprograms.ramps import Cue, RampStep, Schedule

MAX_FREQUENCY_HZ = 5000
MAX_STEP_COUNT = 2000

Frequency = Annotated[float, Field(ge=-MAX_FREQUENCY_HZ, le=MAX_FREQUENCY_HZ)]


class StepSettings(IsotopeTable[tuple[Frequency, Frequency]]):
    """A `pulseprograms.ramps.RampStep`, with each isotope's field as [x, y]."""

    duration_s: float = Field(ge=1e-6, le=1)
    offset_hz: Frequency


class Schedules(Settings):
    """One schedule for each w. Both are empty until the ramp has been tuned."""

    minus: tuple[StepSettings, ...] = Field((), alias="-1", max_length=MAX_STEP_COUNT)
    plus: tuple[StepSettings, ...] = Field((), alias="1", max_length=MAX_STEP_COUNT)

    @model_validator(mode="after")
    def _check_both_present(self) -> Self:
        if bool(self.minus) != bool(self.plus):
            raise ValueError('only one schedule is given; expected one for each of "-1" and "1"')
        return self


class TunedRamp(Settings):
    """The value of `ramp = "tuned"`, or of a table with `schedules`."""

    schedules: Schedules = Schedules()

    @classmethod
    def from_schedules(cls, isotopes: Sequence[str], minus: Schedule, plus: Schedule) -> Self:
        """Return the ramp that plays `minus` for w = −1 and `plus` for w = +1, whose fields are those of `isotopes`."""
        tables = [[_make_step_table(step, isotopes) for step in schedule] for schedule in (minus, plus)]
        return cls.model_validate({"schedules": dict(zip(("-1", "1"), tables, strict=True))})

    @property
    def pending(self) -> bool:
        """Whether the ramp has yet to be tuned."""
        return not self.schedules.minus

    def schedule(self, w: int, cue: Cue = (0, 0)) -> Schedule:
        """Return the schedule of the memory `w`, with the fields in the order of their keys. It suits every `cue`."""
        steps = self.schedules.plus if w > 0 else self.schedules.minus
        return tuple(
            RampStep(step.duration_s, step.offset_hz, tuple(complex(*field) for field in step.entries.values()))
            for step in steps
        )

    def order_channels(self, isotopes: Sequence[str]) -> Self:
        """Return a copy with each step's fields in the order of `isotopes`, or raise `ValueError` if it has others."""
        table = self.model_dump()
        for step in (*self.schedules.minus, *self.schedules.plus):
            if set(step.entries) != set(isotopes):
                raise ValueError(
                    f"ramp.schedules has a step with fields for {', '.join(step.entries) or 'no isotope'}; "
                    f"expected the sample's {' and '.join(isotopes)}"
                )
        for step_table in (*table["schedules"]["-1"], *table["schedules"]["1"]):
            step_table.update({isotope: step_table.pop(isotope) for isotope in isotopes})
        return self.model_validate(table)


def _make_step_table(step: RampStep, isotopes: Sequence[str]) -> dict[str, Any]:
    fields = ((field.real + 0.0, field.imag + 0.0) for field in step.fields_hz)  # Adding zero clears the sign of −0.0.
    return {"duration_s": step.duration_s, "offset_hz": step.offset_hz, **dict(zip(isotopes, fields, strict=True))}
