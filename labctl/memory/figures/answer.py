"""The result of a recall: images for a memory of images, and otherwise bars as in the first paper's Fig. 4."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import NDArray

from analysis.figures import Figure
from labctl.memory.figures import BLUE, GREY
from labctl.memory.output import format_pattern
from labctl.memory.recalled_pattern import RecalledPattern

GREY_COLORMAP = colormaps["gray"].with_extremes(bad="#f2b8a2")  # An unknown pixel is pink.
MAX_CUE_COUNT, MAX_IMAGE_COUNT, MAX_BAR_COUNT = 6, 3, 12
MAX_IMAGE_STEP_COUNT, MAX_ROW_STEP_COUNT = 7, 30


class DrawableResult(Protocol):
    """The members of `RecallResult` that the figure uses."""

    @property
    def cue(self) -> NDArray[Any]: ...
    @property
    def recalled(self) -> NDArray[Any]: ...
    @property
    def results(self) -> Sequence[RecalledPattern]: ...
    def list_all_states(self) -> list[tuple[float, bool]] | None: ...


def draw_answers(results: Sequence[DrawableResult]) -> Figure:
    """Draw a row for each of the first `MAX_CUE_COUNT` of `results`."""
    drawn = results[:MAX_CUE_COUNT]
    if drawn[0].cue.ndim == 2:
        column_count = 2 + min(MAX_IMAGE_COUNT, max(len(result.results) for result in drawn))
        figure = Figure((1.7 * column_count, 2.3 * len(drawn)), layout="constrained")
        for row, result in zip(figure.subplots(len(drawn), column_count, squeeze=False), drawn, strict=True):
            _draw_images(row, result)
    else:
        figure = Figure((7, 0.6 + 2.8 * len(drawn)), layout="constrained")
        for axes, result in zip(figure.subplots(len(drawn), squeeze=False)[:, 0], drawn, strict=True):
            axes.spines[["top", "right"]].set_visible(False)
            if states := result.list_all_states():
                _draw_state_bars(axes, states)
            else:
                _draw_ranking_bars(axes, result.results[:MAX_BAR_COUNT])
    if len(results) > MAX_CUE_COUNT:
        figure.suptitle(f"The first {MAX_CUE_COUNT} of {len(results)} cues", fontsize=10)
    return figure


def draw_steps(results: Sequence[DrawableResult]) -> Figure:
    """Draw the cue and the first recalled patterns of a sequence. `results` starts with the result for the cue."""
    cue, is_image = results[0].cue, results[0].cue.ndim == 2
    drawn = results[: MAX_IMAGE_STEP_COUNT + 1 if is_image else MAX_ROW_STEP_COUNT + 1]
    names = ["Start", *(f"Step {number}" for number in range(1, len(drawn)))]
    labels = [f"{name}: {_format_title(result.results[0])}" for name, result in zip(names, drawn, strict=True)]
    patterns, labels = [cue, *(result.recalled for result in drawn)], ["Cue", *labels]
    if is_image:
        figure = Figure((1.5 * len(patterns), 2.2), layout="constrained")
        for axes, image, label in zip(figure.subplots(1, len(patterns)), patterns, labels, strict=True):
            _draw_image(axes, image, label)
    else:
        figure = Figure((7, 0.9 + 0.28 * len(patterns)), layout="constrained")
        axes = figure.subplots()
        axes.imshow(np.real(patterns), cmap=GREY_COLORMAP, interpolation="nearest", aspect="auto")
        axes.set_yticks(range(len(labels)), [label.replace("\n", ", ") for label in labels], parse_math=False)
        axes.locator_params("x", integer=True)
        axes.set_xlabel("Neuron (black: lowest value; pink: unknown)")
    if len(results) > len(drawn):
        figure.suptitle(f"The first {len(drawn) - 1} of {len(results) - 1} steps", fontsize=10)
    return figure


def _draw_images(row: Sequence[Axes], result: DrawableResult) -> None:
    cue_title = "Cue" + "\npink is unknown" * bool(np.isnan(result.cue).any())
    panels = [(cue_title, result.cue), ("Recalled", result.recalled)]
    panels += [(_format_title(match), match.pattern) for match in result.results]
    for axes in row[len(panels) :]:
        axes.set_axis_off()
    for axes, (title, image) in zip(row, panels, strict=False):
        _draw_image(axes, image.reshape(result.cue.shape), title)


def _draw_image(axes: Axes, image: NDArray[Any], title: str) -> None:
    axes.imshow(np.real(image), cmap=GREY_COLORMAP, interpolation="nearest")
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.set(xticks=[], yticks=[])


def _format_title(match: RecalledPattern) -> str:
    name = match.name or (match.label if match.memory_index is None else f"memory {match.label}")
    score = f"overlap {match.overlap:.2f}" if match.overlap is not None else f"probability {match.probability:.2g}"
    return f"{name}\n{score}"


def _draw_state_bars(axes: Axes, states: list[tuple[float, bool]]) -> None:
    probabilities, is_stored = zip(*states, strict=True)
    bars = axes.bar(np.arange(1, len(states) + 1), probabilities, color=np.where(is_stored, BLUE, GREY))
    axes.bar_label(bars, [f"{value:.3f}" if value > 0.02 else "" for value in probabilities], fontsize=9)
    axes.locator_params("x", integer=True)
    axes.set(xlabel="State, counted from all −1 (blue: stored)", ylabel="Probability")


def _draw_ranking_bars(axes: Axes, matches: Sequence[RecalledPattern]) -> None:
    values = [match.overlap or match.probability or 0 for match in matches]
    colors = [GREY if match.memory_index is None else BLUE for match in matches]
    axes.bar_label(axes.barh(range(len(matches)), values, color=colors), fmt="%.3g", padding=3, fontsize=9)
    texts = [format_pattern(match.pattern) if match.pattern.size <= 32 else None for match in matches]
    labels = [f"{match.label}  {text or ''}".strip() for match, text in zip(matches, texts, strict=True)]
    axes.set_yticks(range(len(matches)), labels, family="monospace", parse_math=False)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set(xlabel="Probability" if matches[0].overlap is None else "Overlap with the cue", ylabel="Memory")
