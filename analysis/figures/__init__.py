"""Figures of results. None needs a display."""

import io
from typing import cast

import matplotlib.figure
from matplotlib.axes import Axes


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook displays. Matplotlib's own is displayed only after pyplot has been used."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def get_axes(ax: Axes | None, figsize: tuple[float, float] = (10, 4.5)) -> tuple[matplotlib.figure.Figure, Axes]:
    """Return the user's axes `ax` with their figure, or for None those of a new figure of `figsize` inches."""
    axes = ax or Figure(figsize=figsize, layout="constrained").subplots()
    return cast(matplotlib.figure.Figure, axes.get_figure(root=True)), axes
