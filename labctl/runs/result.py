"""The result of a run, or of an analysis."""

from __future__ import annotations  # So that `inspect.signature` needs no matplotlib.

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from analysis.classify import Controls, format_patterns
from analysis.tables import format_html_table, make_frame
from labctl.runs.case_result import CaseResult
from labctl.runs.cases_csv import flatten_case
from labctl.runs.data import RunData, get_theoretical_left_partner
from labctl.runs.traces import compute_multiplet_trace
from pulseprograms.sequence import Sequence

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

MAX_FILE_NOTE_COUNT = 10


@dataclass(frozen=True, repr=False)
class RunResult:
    directory: Path
    data: RunData
    controls: Controls
    cases: tuple[CaseResult, ...]
    example_sequence: Sequence | None  # One that was played, for the diagram.

    HEADER = ("Case", "Verdict", "Patterns, or the reason", "Populations", "Signal", "Scans")

    @property
    def run(self) -> Path:
        """The path of `run.h5`."""
        return self.directory / "run.h5"

    @property
    def report(self) -> Path:
        """The path of `report.html`."""
        return self.directory / "report.html"

    @property
    def spectrometer_s(self) -> float | None:
        """The instrument's time, controls included, where labctl planned the acquisitions."""
        return self.data.measurements.spectrometer_s

    @property
    def calibration_age(self) -> timedelta | None:
        """The age of the calibration when the data was acquired."""
        setup, date = self.data.setup, self.data.measurements.date
        return date - setup.calibration.date if setup and setup.calibration and date else None

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the table."""
        notes = ["Simulated data: no real spectrometer took part."] if self.data.simulated else []
        if self.data.measurements.stopped:
            notes.append(f"The run stopped early: {self.data.measurements.stopped}.")
        if (age := self.calibration_age) is not None:
            notes.append(f"The calibration was {_format_age(age)} old.")
        if count := sum(
            bool(c.prediction and c.verdict.patterns not in ((), c.prediction.patterns)) for c in self.cases
        ):
            notes.append(
                f"In {count} of {len(self.cases)} cases the spins did not end where the memory and the cue should lead."
            )
        notes += self._list_coverage_notes()
        notes += [f"{path}: {note}." for path, signal in self.data.signals.items() for note in signal.notes][
            :MAX_FILE_NOTE_COUNT
        ]
        if not self.controls.pseudo_pure:
            notes.append(
                "There is no pseudo-pure reference, so the preparation is unchecked and there are no populations."
            )
        return notes

    def list_rows(self) -> list[tuple[str, ...]]:
        """Return the cells of the table whose columns are `HEADER`."""
        return [
            (
                case.name,
                case.verdict.name,
                "; ".join([case.detail, *case.verdict.notes]),
                case.format_populations(),
                "" if case.signal is None else f"{case.signal:.2f}",
                str(case.scans),
            )
            for case in self.cases
        ]

    def to_json(self) -> dict[str, Any]:
        age = self.calibration_age
        return {
            "run": str(self.run),
            "report": str(self.report),
            "simulated": self.data.simulated,
            "spins": list(self.data.sample.labels),
            "spectrometer_s": self.spectrometer_s,
            "calibration_age_s": None if age is None else age.total_seconds(),
            "notes": self.notes,
            "cases": [case.to_json() for case in self.cases],
        }

    def plot(self, ax: Axes | None = None, *, max_case_count: int = 40) -> Figure:
        """Return the first cases' spectra as in the paper's Fig. 3, where a spin at −1 is a negative peak.

        With `ax`, the columns share the area of those axes.
        """
        from analysis.figures.stacked_multiplets import StackedRow, draw_stacked_multiplets

        columns: dict[str, list[StackedRow]] = {}
        for case in sorted(
            [case for case in self.cases if case.multiplets][:max_case_count], key=lambda case: case.w or 0
        ):
            title = f"cue ({', '.join(map(str, case.cue))})" if case.cue else case.name[:30]
            caption = f"{title} → {format_patterns(case.verdict.patterns) or 'undecided'}"
            for label in self.controls.reference:
                offsets_hz = heights = np.empty(0)
                if label in case.multiplets:
                    offsets_hz, heights, _ = compute_multiplet_trace(case.multiplets[label], label, self.controls)
                column = columns.setdefault(f"{label}, w = {case.w:+d}" if case.w else label, [])
                column.append(StackedRow(caption, offsets_hz, -heights))
                caption = ""
        return draw_stacked_multiplets(columns, "simulated data" * self.data.simulated, ax)

    def to_frame(self) -> DataFrame:
        """Return a pandas frame with a row for each case, and the columns of `cases.csv`."""
        labels = self.data.sample.labels
        return make_frame([flatten_case(case.to_json(), labels, simulated=self.data.simulated) for case in self.cases])

    def _repr_html_(self) -> str:
        return format_html_table(
            [dict(zip(self.HEADER, row, strict=True)) for row in self.list_rows()], " ".join(self.notes)
        )

    def __repr__(self) -> str:
        width = max(len(case.name) for case in self.cases)
        lines = (f"{name:{width}}  {verdict:10}  {detail}" for name, verdict, detail, *_ in self.list_rows())
        return "\n".join([*lines, *self.notes, f"Report: {self.report}"])

    def get_left_partner(self, label: str) -> int | None:
        """Return the state of the most strongly coupled spin in the leftmost line of `label`, if that is known."""
        if label not in self.controls.reference_lines:
            return None
        couplings_hz = np.abs(self.data.sample.spin_system.compute_transitions(label).couplings_hz)
        is_reversed = self.controls.reference_lines[label] >> (len(couplings_hz) - 1 - int(couplings_hz.argmax())) & 1
        return get_theoretical_left_partner(self.data.sample, label) * (-1 if is_reversed else 1)

    def _list_coverage_notes(self) -> list[str]:
        """Say which spins are unobserved, and what is then assumed."""
        notes, sample = [], self.data.sample
        measured_isotopes = {sample[label].isotope for label in self.controls.reference}
        for isotope in sample.isotopes:
            if isotope not in measured_isotopes:
                notes.append(
                    f"There is no {isotope} data, so that channel is unchecked: a dead one gives clean, wrong lines."
                )
        for label, fit in self.controls.reference.items():
            if label not in self.controls.reference_lines:
                notes.append(f"Nothing assigns the lines of {label}, so they are left out; give it under [ground].")
            elif self.controls.reference_lines[label] not in (0, len(fit.amplitudes) - 1):
                notes.append(
                    f"The pseudo-pure reference shows other relative signs of the couplings of {label} than "
                    "the sample file; its own are used."
                )
        if count := sum(bool(case.verdict.estimate and not case.verdict.estimate.is_determined) for case in self.cases):
            notes.append(
                f"{count} of {len(self.cases)} cases lack a spin or a resolved coupling, so only population "
                "differences are determined. Their patterns assume that "
                "the states which are no patterns are equally populated."
            )
        return notes


def _format_age(age: timedelta) -> str:
    minutes = max(age.total_seconds(), 0) / 60
    return (
        f"{age.days:,} days"
        if age.days >= 2
        else f"{minutes / 60:.0f} hours"
        if minutes >= 120
        else f"{minutes:.0f} min"
    )
