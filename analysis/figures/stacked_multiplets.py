"""Columns of stacked multiplets, as in the paper's Fig. 3."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from analysis.figures import Figure, get_axes

TEXT_COLOR, FIT_COLOR, FAINT_COLOR = "#1f2933", "#1f6fb2", "#9aa5b1"
ROW_SPACING = 1.6  # In units of the heights.
MAX_HEIGHT = 1.0  # A solvent peak would otherwise cross the other rows.


class StackedRow(NamedTuple):
    caption: str
    offsets_hz: NDArray[np.float64]
    heights: NDArray[np.float64]


def draw_stacked_multiplets(
    columns: Mapping[str, Sequence[StackedRow]], footnote: str = "", ax: Axes | None = None
) -> matplotlib.figure.Figure:
    """Draw a column for each title in `columns` into the area of `ax`, or a new figure. Higher ppm is on the left."""
    row_count = max(map(len, columns.values()), default=1)
    height_in = 1.0 + 0.85 * row_count
    margins = {"left": 0.02, "right": 0.98, "bottom": 0.65 / height_in, "top": 1 - 0.35 / height_in}
    figure, frame = get_axes(ax or Figure(figsize=(11, height_in)).subplots(gridspec_kw=margins))
    frame.set_axis_off()
    width = 1 / max(len(columns), 1)
    all_axes = [frame.inset_axes(((index + 0.03) * width, 0, 0.94 * width, 1)) for index in range(len(columns))]
    for axes, (title, rows) in zip(all_axes, columns.items(), strict=True):
        axes.set_title(title, fontsize=10, parse_math=False)
        for index, row in enumerate(rows):
            heights = row.heights.clip(-MAX_HEIGHT, MAX_HEIGHT)
            axes.plot(row.offsets_hz, heights - ROW_SPACING * index, color=TEXT_COLOR, lw=0.8)
            y, transform = 0.6 - ROW_SPACING * index, axes.get_yaxis_transform()
            axes.text(0, y, row.caption, transform=transform, fontsize=8, color=TEXT_COLOR, parse_math=False)
        axes.set(ylim=(-ROW_SPACING * (row_count - 1) - 1, 1), yticks=[], xmargin=0)
        axes.invert_xaxis()
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.set_xlabel("Hz from the multiplet's centre", fontsize=8)
    frame.annotate(
        footnote, (1, 0), (0, -42), "axes fraction", "offset points", ha="right", fontsize=8, color=FAINT_COLOR
    )
    return figure
