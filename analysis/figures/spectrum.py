"""Spectra in the NMR convention, with higher ppm on the left: one with its peaks and integrals, or several."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from analysis.figures import get_axes

_MAX_PEAK_LABEL_COUNT = 40
_MAX_TRACE_LABEL_COUNT = 30
_LABEL_SPACING = 0.014  # Between peak labels, as a fraction of the axis.


class SpectrumTrace(NamedTuple):
    """The real part of a spectrum at rising `ppm`."""

    label: str
    ppm: NDArray
    intensity: NDArray
    isotope: str | None
    notes: Sequence[str]


def plot_spectrum(
    trace: SpectrumTrace,
    peaks: Sequence[tuple[float, float]] = (),
    integrals: Sequence[tuple[tuple[float, float], str]] = (),
    ax: Axes | None = None,
) -> Figure:
    """Draw `trace` into `ax` or a new figure, with `peaks` as (ppm, height) and `integrals` as (limits, label)."""
    figure, axes = get_axes(ax)
    axes.axhline(0, color="0.85", linewidth=0.6, zorder=0)
    axes.plot(trace.ppm, trace.intensity, linewidth=0.7, label=trace.label.replace("$", r"\$"))
    axes.set_ymargin(0.08)  # Room for the integrals' labels.
    for range_ppm, label in integrals:
        axes.axvspan(*range_ppm, color="C2", alpha=0.12, linewidth=0)
        axes.text(
            sum(range_ppm) / 2, 0.005, label, transform=axes.get_xaxis_transform(), clip_on=True,
            color="C2", fontsize="small", ha="center", va="bottom",
        )  # fmt: skip
    if peaks:
        _label_peaks(axes, peaks, trace.ppm[0], trace.ppm[-1])
    _format_axes(axes, [trace], trace.notes)
    if ax is None:
        figure.suptitle(trace.label, parse_math=False)
    return figure


def plot_traces(
    traces: Sequence[SpectrumTrace], layout: Literal["stack", "overlay"] = "stack", ax: Axes | None = None
) -> Figure:
    """Draw `traces` on one scale into `ax` or a new figure: overlaid, or stacked with the first at the bottom."""
    is_stack = layout == "stack"
    figure, axes = get_axes(ax, (10, min(3.5 + 0.5 * len(traces), 12) if is_stack else 4.5))
    # A few traces stand clear of each other; many overlap, so that each remains tall enough to read.
    offset = is_stack * (max(np.ptp(trace.intensity) for trace in traces) or 1) * min(1.05, 6 / len(traces))
    label_step = -(-len(traces) // _MAX_TRACE_LABEL_COUNT)
    labels = [trace.label.replace("$", r"\$") for trace in traces]
    colors = (
        colormaps["tab10"](range(10)) if len(traces) <= 10 else colormaps["viridis"](np.linspace(0, 0.9, len(traces)))
    )
    lines = [
        axes.plot(trace.ppm, trace.intensity + index * offset, linewidth=0.7, color=colors[index])[0]
        for index, trace in enumerate(traces)
    ]
    shared_notes = [note for note in traces[0].notes if all(note in trace.notes for trace in traces)]
    other_notes = dict.fromkeys(note for trace in traces for note in trace.notes if note not in shared_notes)
    _format_axes(axes, traces, [*shared_notes, *(f"in some: {note}" for note in list(other_notes)[:3])])
    if is_stack:
        axes.set_yticks(np.arange(0, len(traces), label_step) * offset, labels[::label_step], fontsize="small")
        axes.set_ylabel("")
    else:
        axes.legend(
            lines[::label_step], labels[::label_step], fontsize="small", frameon=False, ncols=1 + len(traces) // 16
        )
    return figure


def _format_axes(axes: Axes, traces: Sequence[SpectrumTrace], notes: Sequence[str]) -> None:
    isotopes = ", ".join(dict.fromkeys(trace.isotope for trace in traces if trace.isotope))
    axes.set_xlim(max(trace.ppm[-1] for trace in traces), min(trace.ppm[0] for trace in traces))
    axes.set_xlabel(f"{isotopes} shift (ppm)" if isotopes else "Shift (ppm)")
    axes.set_ylabel("Intensity per scan (arbitrary units)")
    axes.spines[["top", "right"]].set_visible(False)
    if notes:
        axes.set_title("; ".join(notes), color="0.35", fontsize="small", parse_math=False, wrap=True)


def _label_peaks(axes: Axes, peaks: Sequence[tuple[float, float]], low_ppm: float, high_ppm: float) -> None:
    """Label the tallest `peaks` in a row above the spectrum, spread so that no two labels overlap."""
    shifts, heights = np.transpose(sorted(sorted(peaks, key=lambda peak: -abs(peak[1]))[:_MAX_PEAK_LABEL_COUNT]))
    spacing = _LABEL_SPACING * (high_ppm - low_ppm)
    offsets = spacing * np.arange(len(shifts))
    # The nearest positions with that spacing are the isotonic regression of the shifts less the offsets.
    positions = (
        isotonic_regression(shifts - offsets).x.clip(low_ppm + spacing, high_ppm - spacing - offsets[-1]) + offsets
    )
    bottom, top = axes.get_ylim()
    axes.set_ylim(bottom, top + 0.25 * (top - bottom))
    axes.plot(shifts, heights, "|", color="C3", markersize=4, markeredgewidth=0.6)
    for shift, position in zip(shifts, positions, strict=True):
        axes.plot(
            [shift, shift, position], top + (top - bottom) * np.array([-0.02, 0.01, 0.07]), color="0.6", linewidth=0.4
        )
        axes.text(
            position, top + 0.08 * (top - bottom), f"{shift:.3f}", rotation=90, fontsize=7, ha="center", va="bottom"
        )
