"""Recalling from uploaded patterns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analysis.readers.archive import extract_archive, is_archive
from labctl.memory import recall
from labctl.memory.options import parse_image_size
from labctl.memory.patterns import Patterns
from labctl.memory.reading import read_patterns
from labctl.memory.results import HolographicResult, RecallBatch, RecallResult, RecallSequence
from labctl.service.abridging import MAX_ARRAY_LENGTH
from labctl.service.jobs import TaskResult
from labctl.service.tasks import TaskContext, emit_progress
from labctl.service.tasks.figure import defer_figure
from labctl.service.worker import EventCallback

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_JSON_VALUE_COUNT = 50_000  # Of all patterns in a result. Beyond it, long patterns are only in recalled.npy.
MAX_DRAWN_COUNT = 6


def recall_upload(context: TaskContext, emit_event: EventCallback) -> TaskResult:
    """Recall each uploaded cue from the uploaded memory, with the options in `context.request`."""
    options = dict(context.request)
    size = parse_image_size(options.pop("size", None))
    memory, cues = (_load_patterns(context, role, size) for role in ("memory", "cue"))
    result = recall(memory, cues, progress=partial(emit_progress, emit_event, doing="recalling"), **options)
    answers = [result] if isinstance(result, RecallResult) else list(result)
    length = memory.rows.shape[1]
    value_count = length * sum(len(answer.results) + 1 for answer in answers)
    include_arrays = length <= MAX_ARRAY_LENGTH or value_count <= MAX_JSON_VALUE_COUNT
    fields: dict[str, Any] = {**result.to_json(include_arrays), "shape": memory.shape}
    if not include_arrays:
        fields["abridged"] = {}
    for answer, answer_fields in zip(answers, fields.get("cues") or fields.get("sequence") or [fields], strict=True):
        answer_fields["best_count"] = len(answer.best)
    result.save(context.output_directory / "recalled.npy", force=True)
    defer_figure(context, f"{__name__}:draw_recall", _select_drawn_answers(result), len(answers))
    return TaskResult(result=fields, summary=_summarize_recall(result))


def draw_recall(result: RecallResult | RecallBatch | RecallSequence, answer_count: int) -> Figure:
    """Return the figure of `result`, which holds the first of `answer_count` cues or steps."""
    figure = result.plot()
    if not isinstance(result, RecallResult) and answer_count > len(result):
        figure.suptitle(f"The first {len(result)} of {answer_count} {result.column}s", fontsize=10)
    return figure


def _select_drawn_answers(result: RecallResult | RecallBatch | RecallSequence) -> Any:
    """Return what the figure needs of `result`. A holographic memory may hold hundreds of megabytes."""
    if isinstance(result, HolographicResult):
        return replace(result, memory=replace(result.memory, values=result.memory.values[:1]))
    if isinstance(result, RecallResult):
        return result
    answers = list(map(_select_drawn_answers, result[: MAX_DRAWN_COUNT - isinstance(result, RecallSequence)]))
    if isinstance(result, RecallSequence):
        return RecallSequence(_select_drawn_answers(result.start), answers)
    return RecallBatch(answers, result.names[:MAX_DRAWN_COUNT])


def _summarize_recall(result: RecallResult | RecallBatch | RecallSequence) -> str:
    if not isinstance(result, RecallResult):
        return f"{len(result)} {result.column}{'s' * (len(result) > 1)}"
    if len(result.best) > 1:
        return "a tie"
    match = result.results[0]
    if match.memory_index is None:
        return "not a stored pattern"
    return match.name or (
        f"memory {match.memory_index}" if result.memory.are_images else f"pattern {match.memory_index + 1}"
    )


def _load_patterns(context: TaskContext, role: str, size: tuple[int, int] | None) -> Patterns:
    with _open_source(context.list_files(role)) as source:
        patterns = read_patterns(source, role, size)
    source_name, notes = context.strip_server_paths((patterns.source, patterns.notes))
    return replace(patterns, source=source_name, notes=notes)


@contextmanager
def _open_source(files: list[Path]) -> Iterator[Path]:
    """Yield the one file, or else the directory of images, which may be in an archive or in further directories."""
    with ExitStack() as stack:
        path = files[0] if len(files) == 1 else files[0].parent
        if path.is_file() and is_archive(path):
            path = stack.enter_context(extract_archive(path))
        while path.is_dir() and len(entries := list(path.glob("[!._]*"))) == 1:
            path = entries[0]
        yield path
