"""A tuned ramp and its simulated overlaps."""

from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from labctl.settings.experiment import Case
from labctl.settings.tuned import TunedRamp

if TYPE_CHECKING:
    from analysis.figures import Figure


@dataclass(frozen=True)
class CaseOverlaps:
    """A case's simulated overlaps with the target state, under relaxation. Those with errors are the worst trial's."""

    case: Case
    overlap: float
    with_rf_errors: float
    detuned: float
    paper: float

    def get_values(self) -> dict[str, float]:
        """Return the overlaps by their names in JSON."""
        return {name: value for name, value in vars(self).items() if name != "case"}


@dataclass(frozen=True, repr=False)
class TuningResult:
    """The `ramp` that was tuned for `sample`, and its overlaps in the ten cases of Table 1."""

    sample: str
    ramp: TunedRamp
    cases: tuple[CaseOverlaps, ...]

    HEADER = ("Case", "Overlap", "Rf 5% off", "3 Hz off", "Paper's ramp")

    @property
    def duration_s(self) -> float:
        return round(sum(step.duration_s for step in self.ramp.schedule(-1)), 9)

    @property
    def mean_overlap(self) -> float:
        return fmean(case.overlap for case in self.cases)

    @property
    def paper_mean_overlap(self) -> float:
        return fmean(case.paper for case in self.cases)

    def format_rows(self) -> list[tuple[str, ...]]:
        """Return the cells under `HEADER`."""
        return [(row.case.title, *(f"{value:.3f}" for value in row.get_values().values())) for row in self.cases]

    def to_json(self) -> dict[str, Any]:
        """Return what `labctl tune --json` prints."""
        return {
            **self.ramp.model_dump(mode="json"),
            "sample": self.sample,
            "duration_s": self.duration_s,
            "mean_overlap": self.mean_overlap,
            "paper_mean_overlap": self.paper_mean_overlap,
            "cases": [{"w": row.case.w, "cue": list(row.case.cue), **row.get_values()} for row in self.cases],
        }

    def plot(self) -> Figure:
        """Return a figure of the schedule for w = −1. That for w = +1 is its negative."""
        from analysis.figures import Figure

        schedule = self.ramp.schedule(-1)
        edges_ms = np.linspace(0, self.duration_s * 1e3, len(schedule) + 1)
        controls_hz = np.real([(*step.fields_hz, step.offset_hz) for step in schedule]).T
        figure = Figure(figsize=(7, 3.2), layout="constrained")
        axes = figure.subplots()
        axes.axhline(0, color="0.85", linewidth=0.6)
        labels = [*(f"{isotope} field" for isotope in self.ramp.schedules.minus[0].entries), "the cue's offset"]
        for values_hz, label in zip(controls_hz, labels, strict=True):
            axes.stairs(values_hz, edges_ms, baseline=None, linewidth=1.5, label=label)
        axes.set(xlabel="Time (ms)", ylabel="Hz", xlim=(0, edges_ms[-1]))
        axes.set_title(f"The tuned ramp for {self.sample}, w = −1", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside right center", frameon=False)
        return figure

    def __repr__(self) -> str:
        return (
            f"{self.sample}: {len(self.ramp.schedule(-1))} steps in {self.duration_s * 1e3:g} ms give a simulated mean "
            f"overlap of {self.mean_overlap:.3f}; the paper's ramp gives {self.paper_mean_overlap:.3f}"
        )
