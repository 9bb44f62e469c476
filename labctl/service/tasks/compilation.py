"""Compiling a memory. The pulses are cached, so a preview and a run of the same memory reuse them."""

from functools import partial

from pydantic_core import to_json

from labctl.files import write_text
from labctl.protocols.compilation import compile_memory
from labctl.service.jobs import TaskResult
from labctl.service.requests import RunRequest
from labctl.service.tasks import TaskContext, emit_progress
from labctl.service.worker import EventCallback


def compile_experiment(context: TaskContext, emit_event: EventCallback) -> TaskResult:
    """Compile the experiment in `context.request`. Its thousands of `steps` are only in `compiled.json`."""
    experiment = RunRequest.model_validate(context.request).make_experiment(context.instrument)
    result = compile_memory(experiment, partial(emit_progress, emit_event))
    fields = result.to_json()
    write_text(context.output_directory / "compiled.json", to_json(fields).decode())
    predictions = [{key: value for key, value in case.items() if key != "steps"} for case in fields.pop("cases")]
    sample = result.experiment.setup.sample
    fields |= {"predictions": predictions, "sample": sample.model_dump(), "spins": sample.labels}
    min_population = min(case["ground_population"] for case in predictions)
    return TaskResult(result=fields, summary=f"at least {min_population:.2f} on the ground states, as predicted")
