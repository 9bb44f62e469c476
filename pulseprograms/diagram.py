"""A sequence as it is drawn in papers: one row for each channel, with time not to scale."""

from collections.abc import Mapping
from itertools import pairwise
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pulseprograms.sequence import CrusherGradient, Delay, Element, Pulse, Sequence, Shape

GRADIENT_ROW_Y, ROW_SPACING = 0.5, 2.0
AXIS_NAMES = {0: "x", 90: "y", 180: "−x", 270: "−y"}
LINE_COLOR, SHAPE_COLOR, MUTED_COLOR = "#1f2933", "#1f6fb2", "#9aa5b1"


def draw_sequence(sequence: Sequence) -> Figure:
    """Return the diagram of `sequence`, with its stages' titles above the channels."""
    isotopes = sequence.isotopes
    row_y = {isotope: ROW_SPACING * (len(isotopes) - index) for index, isotope in enumerate(isotopes)}
    title_y = ROW_SPACING * len(isotopes) + 1.8
    figure = Figure(figsize=(11, 1.3 + 0.85 * len(isotopes)))
    axes = figure.add_axes((0.04, 0.02, 0.95, 0.96), ylim=(-0.4, title_y + 1))
    axes.set_axis_off()
    x = 0.3
    for stage in sequence.stages:
        start_x = x
        if sum(isinstance(element, Shape) for element in stage.elements) > 1:
            x += _draw_shape_train(axes, stage.elements, x, row_y)
        else:
            for element in stage.elements:
                x += _draw_element(axes, element, x, row_y)
        x = max(x, start_x + 2.8)
        axes.plot([start_x, x - 0.3], [title_y, title_y], color=MUTED_COLOR, lw=1)
        title = fill(stage.title, int(6.2 * (x - start_x)), break_long_words=False)
        _draw_label(axes, (start_x + x - 0.3) / 2, title_y + 0.1, title)
    times = np.linspace(0, 2.5, 200)
    fid = 0.7 * np.exp(-1.5 * times) * np.cos(16 * times)
    axes.plot(x + times, row_y[sequence.observe] + fid, color=LINE_COLOR, lw=1)
    for name, y in (row_y | {"Gz": GRADIENT_ROW_Y}).items():
        axes.plot([0, x + 2.5], [y, y], color=LINE_COLOR, lw=0.6)
        axes.text(-0.2, y, name, ha="right", va="center")
    axes.set_xlim(0, x + 2.5)
    return figure


def _draw_element(axes: Axes, element: Element, x: float, row_y: Mapping[str, float]) -> float:
    """Draw `element` from `x` on, and return its width."""
    top_y = max(row_y.values())
    match element:
        case Pulse(rotations):
            for rotation in rotations:
                y = row_y[rotation.isotope]
                axes.bar(x + 0.3, 0.9, 0.1 + rotation.flip_deg / 450, y, color=LINE_COLOR)
                phases = ",".join(AXIS_NAMES.get(phase, f"{phase}°") for phase in rotation.phases_deg)
                _draw_label(axes, x + 0.3, y + 1, f"{rotation.flip_deg:.0f}° {phases}")
            return 0.9
        case Delay(duration_s):
            _draw_label(axes, x + 0.45, top_y - 0.55, f"{duration_s * 1e3:.3g} ms")
            return 1.2
        case CrusherGradient(strength):
            axes.bar(x + 0.35, strength, 0.6, GRADIENT_ROW_Y, color=MUTED_COLOR)
            return 1.0
        case Shape():
            fields_hz = np.abs(element.fields_hz)
            edges = x + np.linspace(0, 4, len(fields_hz) + 1)
            for isotope, column_hz in zip(element.isotopes, fields_hz.T, strict=True):
                heights = row_y[isotope] + 0.9 * column_hz / (fields_hz.max() or 1)
                axes.stairs(heights, edges, baseline=row_y[isotope], fill=True, color=SHAPE_COLOR)
            _draw_label(axes, x + 2, top_y + 1, f"{element.duration_s * 1e3:.3g} ms, up to {fields_hz.max():.0f} Hz")
            return 4.3


def _draw_shape_train(axes: Axes, elements: tuple[Element, ...], x: float, row_y: Mapping[str, float]) -> float:
    """Draw the shapes and gradients of `elements` from `x` on, with their times to scale, and return the width."""
    width = 2.5
    durations_s = [0 if isinstance(element, Pulse) else element.duration_s for element in elements]
    edges = x + width * np.cumsum([0, *durations_s]) / sum(durations_s)
    peak_hz = max(np.abs(element.fields_hz).max() for element in elements if isinstance(element, Shape)) or 1
    for element, (start, end) in zip(elements, pairwise(edges), strict=True):
        if isinstance(element, CrusherGradient):
            axes.bar(start, element.strength, end - start, GRADIENT_ROW_Y, align="edge", color=MUTED_COLOR)
        elif isinstance(element, Shape):
            for isotope, field_hz in zip(element.isotopes, np.abs(element.fields_hz).max(axis=0), strict=True):
                axes.bar(start, 0.9 * field_hz / peak_hz, end - start, row_y[isotope], align="edge", color=SHAPE_COLOR)
    _draw_label(axes, x + width / 2, max(row_y.values()) + 1, f"{sum(durations_s) * 1e3:.3g} ms")
    return width + 0.3


def _draw_label(axes: Axes, x: float, y: float, text: str) -> None:
    axes.text(x, y, text, ha="center", va="bottom", fontsize=8, color=LINE_COLOR)
