"""Running and previewing an experiment, and computing the spectra of its cases."""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from labctl.errors import InputError
from labctl.protocols import recognition
from labctl.protocols.progress import Progress
from labctl.protocols.recognition.analyze import evaluate_run
from labctl.protocols.recognition.plan import Plan
from labctl.runs.case_result import CaseResult
from labctl.runs.hdf5 import read_run
from labctl.runs.report.pages import encode_figure
from labctl.runs.result import RunResult
from labctl.runs.traces import compute_multiplet_trace
from labctl.service.jobs import TaskResult, summarize_cases
from labctl.service.requests import RunRequest
from labctl.service.tasks import CaseEvent, TaskContext, emit_progress
from labctl.service.worker import EventCallback
from labctl.settings.setup import Setup
from pulseprograms.diagram import draw_sequence


def run_experiment(context: TaskContext, emit_event: EventCallback) -> TaskResult:
    """Run or resume the experiment in `context.request`, and emit its progress and each case's result."""
    request, case_indices = RunRequest.model_validate(context.request), count()

    def report_progress(progress: Progress) -> None:
        if progress.case:
            emit_event(_make_case_event(next(case_indices), progress.case))
        emit_progress(emit_event, progress.done, progress.total, progress.doing)

    experiment, directory = request.make_experiment(context.instrument), context.output_directory
    result = recognition.run(
        experiment, directory, seed=request.seed, resume=context.has_started, listener=report_progress
    )
    return make_task_result(result)


def preview_experiment(request: RunRequest, instrument: str, emit_event: EventCallback) -> dict[str, Any]:
    """Return the fields of `PreviewResponse` for `request` on `instrument`."""
    setup = Setup.resolve(request.make_experiment(instrument), request.seed)
    if setup.instrument.kind == "virtual":
        setup.stated_sample.require_relaxation_times("the virtual spectrometer")
    plan = Plan(setup)
    preview = recognition.dry_run(plan.setup).to_json()
    preview["diagram"] = encode_figure(draw_sequence(plan.example_sequence))
    try:
        setup.require_calibration()
    except InputError as error:
        preview["obstacle"] = str(error)
    return preview


def load_spectra(run_file: Path, emit_event: EventCallback) -> tuple[dict[str, Any], list[CaseEvent]]:
    """Return the JSON result of `run_file`, and each case with its spectra."""
    result = evaluate_run(read_run(run_file), run_file.parent)
    return make_task_result(result).result, [_make_case_event(index, case) for index, case in enumerate(result.cases)]


def make_task_result(result: RunResult) -> TaskResult:
    """Return the JSON of `result` without the server's paths, and with the sample's constants."""
    fields = {key: value for key, value in result.to_json().items() if key not in ("run", "report")}
    fields["sample"] = result.data.sample.model_dump(mode="json", exclude_none=True)
    return TaskResult(result=fields, summary=summarize_cases(fields["cases"]), simulated=fields["simulated"])


def _make_case_event(index: int, case: CaseResult) -> CaseEvent:
    spectra = {}
    for label, multiplet in case.multiplets.items():
        trace = compute_multiplet_trace(multiplet, label, case.controls)
        curves = {"offsets_hz": trace.offsets_hz, "heights": trace.data, "model": trace.model}
        spectra[label] = {name: np.nan_to_num(curve).round(4).tolist() for name, curve in curves.items()}
    return CaseEvent(index, to_json({"number": index, **case.to_json(), "spectra": spectra}).decode())
