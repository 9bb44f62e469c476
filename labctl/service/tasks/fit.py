"""Fitting uploaded data sets."""

from dataclasses import replace
from functools import partial
from typing import Any

from analysis.fitting import Failure, fit_files
from analysis.fitting.output import open_outputs
from analysis.fitting.result import FitResult
from analysis.fitting.table import FitKind
from labctl.errors import InputError
from labctl.service.jobs import TaskResult
from labctl.service.tasks import TaskContext, emit_progress
from labctl.service.tasks.figure import defer_figure
from labctl.service.worker import EventCallback

MAX_PANEL_COUNT = 4  # More are too small to read in the page.


def fit_upload(context: TaskContext, emit_event: EventCallback) -> TaskResult:
    """Fit each uploaded signal, or the one at the request's `path`, with the options in `context.request`."""
    options = dict(context.request)
    relative_path = options.pop("path", None)
    path = context.upload_directory / "data" / relative_path if relative_path else context.find_input("data")
    notes: list[str] = []
    fits: list[dict[str, Any]] = []
    drawn_fits: list[FitResult] = []
    entries = fit_files(
        path or (),
        reference=context.find_input("reference"),
        progress=partial(emit_progress, emit_event, doing="fitting"),
        warn=notes.append,
        **options,
    )
    kind: FitKind = "multiplet" if options.get("multiplet") else options["series"]
    with open_outputs([context.output_directory / "fits.csv"], kind, force=True) as write_entry:
        for entry in entries:
            entry = replace(entry, source=context.strip_server_paths(entry.source))
            if isinstance(entry, Failure):
                entry = replace(entry, error=context.strip_server_paths(entry.error))
            elif len(drawn_fits) < MAX_PANEL_COUNT:
                drawn_fits.append(entry)
            write_entry(entry)
            fits.append(entry.to_json())
        if not drawn_fits:
            raise InputError(fits[0]["error"])
    defer_figure(context, "analysis.figures.fit:plot_fits", drawn_fits)
    valid_count = sum(not (fit.get("error") or fit["problem"]) for fit in fits)
    first_summary = drawn_fits[0].problem or drawn_fits[0].summary
    return TaskResult(
        result=context.strip_server_paths({"fits": fits, "notes": notes}),
        summary=first_summary if len(fits) == 1 else f"{valid_count} of {len(fits)} fitted well",
        simulated=any(fit.get("simulated") for fit in fits),
    )
