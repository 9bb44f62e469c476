"""A run's `report.html`."""

import json
from collections.abc import Mapping
from pathlib import Path

from analysis.classify import AveragedMultiplet, format_patterns
from labctl.files import write_text
from labctl.runs.case_result import Prediction
from labctl.runs.report.pages import encode_figure, render_page
from labctl.runs.report.panels import MultipletPanel, make_panel
from labctl.runs.result import RunResult
from labctl.spin_system import list_basis_states
from pulseprograms.diagram import draw_sequence

FIGURE_CASE_COUNT = 20


def write_report(path: Path, result: RunResult) -> None:
    """Write the report of `result` to `path`."""
    data, controls = result.data, result.controls

    def make_panels(
        multiplets: Mapping[str, AveragedMultiplet], prediction: Prediction | None = None
    ) -> list[MultipletPanel]:
        return [make_panel(multiplet, label, controls, prediction) for label, multiplet in multiplets.items()]

    control_multiplets = {
        "Thermal reference": {label: AveragedMultiplet((fit,), 1) for label, fit in controls.reference.items()},
        "Pulse check": controls.pulse_check,
        "Phase check": controls.phase_check,
        "Pseudo-pure reference": controls.pseudo_pure,
        "Sign check": controls.sign_check,
    }
    table_1 = _make_table_1(result)
    has_spectra = any(case.multiplets for case in result.cases)
    page = render_page(
        "run.html",
        result=result,
        controls=controls,
        sample=data.sample,
        states=[tuple(state) for state in list_basis_states(len(data.sample.labels)).tolist()],
        table_1=table_1,
        format_patterns=format_patterns,
        paper_figure=table_1 and has_spectra and encode_figure(result.plot(max_case_count=FIGURE_CASE_COUNT)),
        control_panels={
            title: make_panels(multiplets) for title, multiplets in control_multiplets.items() if multiplets
        },
        case_panels=[make_panels(case.multiplets, case.prediction) for case in result.cases],
        densities=[
            encode_figure(case.tomography.plot(case.name))
            for case in result.cases
            if case.tomography and case.tomography.tomogram
        ],
        diagram=result.example_sequence and encode_figure(draw_sequence(result.example_sequence)),
        settings=json.dumps(
            (data.setup or data.sample).model_dump(mode="json", exclude_none=True), indent=2, ensure_ascii=False
        ),
        measurements=data.measurements.to_toml(),
    )
    write_text(path, page)


def _make_table_1(result: RunResult) -> dict[tuple[int, ...], dict[int, list[str]]]:
    """Return the labelled cases' results by cue and then by w."""
    table: dict[tuple[int, ...], dict[int, list[str]]] = {}
    for case in result.cases:
        if case.w and case.cue:
            table.setdefault(case.cue, {-1: [], 1: []})[case.w].append(
                format_patterns(case.verdict.patterns) or "undecided"
            )
    return table
