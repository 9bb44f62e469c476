"""Fits drawn over their data, each with its residual beneath. The fits supply plain arrays."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from numpy.typing import NDArray

from analysis.figures import Figure, get_axes

DATA_COLOR, FIT_COLOR, PROBLEM_COLOR = "#333333", "#d55e00", "#b00020"
MAX_TITLE_LENGTH = 60
SHIFT_LABEL = "shift (ppm)"


class SpectrumPanel(NamedTuple):
    regions: Sequence[tuple[NDArray, NDArray, NDArray]]  # Rising ppm, the data and the model, from left to right.
    y_label: str


class CurvePanel(NamedTuple):
    times_s: NDArray
    amplitudes: NDArray
    errors: NDArray
    evaluate: Callable[[NDArray], NDArray]  # The fitted curve at given times.
    is_nutation: bool

    @property
    def time_scale(self) -> float:
        return 1e6 if self.is_nutation else 1.0

    @property
    def x_label(self) -> str:
        return "pulse length (µs)" if self.is_nutation else "delay (s)"


class PlottableFit(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def simulated(self) -> bool: ...
    @property
    def problem(self) -> str | None: ...
    def make_panel(self) -> SpectrumPanel | CurvePanel: ...


def plot_fits(fits: Sequence[PlottableFit]) -> Figure:
    """Return a figure with a panel for each of `fits`, in up to three columns."""
    column_count = min(math.ceil(math.sqrt(len(fits))), 3)
    row_count = math.ceil(len(fits) / column_count)
    figure = Figure(figsize=(6.4 * column_count, 4.4 * row_count), layout="constrained")
    for fit, subfigure in zip(fits, figure.subfigures(row_count, column_count, squeeze=False).flat, strict=False):
        _draw_with_residual(subfigure, fit.make_panel())
        label = fit.label if len(fit.label) <= MAX_TITLE_LENGTH else "…" + fit.label[-MAX_TITLE_LENGTH:]
        title = f"{label}{' (simulated)' if fit.simulated else ''}\n{fit.summary}"
        subfigure.suptitle(title.strip(), fontsize=9, parse_math=False)
        subfigure.axes[0].legend(frameon=False, fontsize=8)
        if fit.problem:
            subfigure.supxlabel(fit.problem, color=PROBLEM_COLOR, fontsize=8, wrap=True, parse_math=False)
    return figure


def draw_fit(fit: PlottableFit, ax: Axes) -> matplotlib.figure.Figure:
    """Draw the data and the model of `fit` into the user's axes `ax`, and return their figure."""
    figure, axes = get_axes(ax)
    if isinstance(panel := fit.make_panel(), CurvePanel):
        _draw_curve(axes, panel)
        axes.set(xlabel=panel.x_label, ylabel="amplitude")
    else:
        # A NaN after each region interrupts the curves.
        columns = np.hstack([np.column_stack([region, np.full(3, np.nan)]) for region in reversed(panel.regions)])
        _draw_region(axes, *columns[:, :-1])
        axes.set(xlabel=SHIFT_LABEL, ylabel=panel.y_label)
    if fit.problem:
        axes.set_title(fit.problem, color=PROBLEM_COLOR, fontsize=8, wrap=True, parse_math=False)
    return figure


def _create_axes(subfigure: SubFigure, column_count: int, y_label: str) -> list[tuple[Axes, Axes]]:
    """Return the axes for the data and for the residual in each column."""
    tops, bottoms = subfigure.subplots(2, column_count, sharex="col", sharey="row", height_ratios=[3, 1], squeeze=False)
    tops[0].set_ylabel(y_label)
    bottoms[0].set_ylabel("residual")
    for bottom in bottoms:
        bottom.axhline(0, color=FIT_COLOR, linewidth=0.6)
    return list(zip(tops, bottoms, strict=True))


def _draw_with_residual(subfigure: SubFigure, panel: SpectrumPanel | CurvePanel) -> None:
    if isinstance(panel, CurvePanel):
        [(top, bottom)] = _create_axes(subfigure, 1, "amplitude")
        _draw_curve(top, panel)
        residual = panel.amplitudes - panel.evaluate(panel.times_s)
        bottom.errorbar(panel.times_s * panel.time_scale, residual, panel.errors, fmt=".", color=DATA_COLOR)
        bottom.set_xlabel(panel.x_label)
        return
    axes = _create_axes(subfigure, len(panel.regions), panel.y_label)
    for (top, bottom), (ppm, data, model) in zip(axes, panel.regions, strict=True):
        _draw_region(top, ppm, data, model)
        bottom.plot(ppm, data - model, color=DATA_COLOR, linewidth=0.7)
        bottom.set_xlabel(SHIFT_LABEL)
        bottom.locator_params(axis="x", nbins=8 // len(panel.regions) - 1)


def _draw_region(axes: Axes, ppm: NDArray, data: NDArray, model: NDArray) -> None:
    axes.plot(ppm, data, color=DATA_COLOR, linewidth=1.2, label="data")
    axes.plot(ppm, model, color=FIT_COLOR, linewidth=0.9, label="fit")
    axes.set_xlim(ppm[-1], ppm[0])
    axes.ticklabel_format(axis="x", useOffset=False)


def _draw_curve(axes: Axes, panel: CurvePanel) -> None:
    times_s, scale = panel.times_s, panel.time_scale
    if not panel.is_nutation and 0 < 30 * times_s.min() < times_s.max():
        axes.set_xscale("log")
        smooth_s = np.geomspace(times_s.min(), times_s.max(), 400)
    else:
        smooth_s = np.linspace(0, times_s.max(), 400)
    axes.plot(smooth_s * scale, panel.evaluate(smooth_s), color=FIT_COLOR, label="fit")
    axes.errorbar(
        times_s * scale, panel.amplitudes, panel.errors, fmt="o", color=DATA_COLOR, markersize=4, label="data"
    )
