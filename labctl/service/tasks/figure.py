"""Figures that are drawn when they are first requested, since drawing can take longer than the job."""

import pickle
import pkgutil
from typing import Any

from labctl.errors import InputError
from labctl.files import write_atomically
from labctl.service.tasks import TaskContext
from labctl.service.worker import EventCallback


def defer_figure(context: TaskContext, function: str, *arguments: Any) -> None:
    """Store the call that returns the job's figure. `function` is `module:function`, which is not imported yet."""
    with write_atomically(context.figure_source) as partial_path, partial_path.open("wb") as file:
        pickle.dump((function, arguments), file)


def draw_deferred_figure(context: TaskContext, emit_event: EventCallback) -> None:
    """Write the job's `figure.png`, unless an earlier request has done so."""
    if (path := context.output_directory / "figure.png").exists():
        return
    try:
        function_name, arguments = pickle.loads(context.figure_source.read_bytes())
        function = pkgutil.resolve_name(function_name)
    except pickle.UnpicklingError, AttributeError, ImportError:
        raise InputError(f"{context.job_id}: another version of labctl ran it; repeat the job for a figure") from None
    with write_atomically(path) as partial_path:
        function(*arguments).savefig(partial_path, format="png", dpi=130)
    context.figure_source.unlink()
