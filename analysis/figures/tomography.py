"""A density matrix as the usual two fields of bars."""

import numpy as np
from numpy.typing import NDArray

from analysis.figures import Figure

TICKS = ("−−", "−+", "+−", "++")
POSITIVE, NEGATIVE, OUTLINE = "#5b9bd5", "#e8973f", "#1f2933"
WIDTH = 0.6


def draw_density_matrix(density: NDArray[np.complex128], expected: NDArray[np.complex128] | None, title: str) -> Figure:
    """Draw the real and imaginary parts, with those of `expected` as outlines."""
    figure = Figure(figsize=(9, 4))
    figure.subplots_adjust(left=0, right=0.95, bottom=0.06, top=0.9, wspace=0)
    rows, columns = np.indices((4, 4)).reshape(2, -1) - WIDTH / 2
    z_max = 1.0 if max(np.abs(one).max() for one in (density, expected) if one is not None) > 0.55 else 0.5
    for position, (part, name) in enumerate([(np.real, "Re ρ"), (np.imag, "Im ρ")], 1):
        axes = figure.add_subplot(1, 2, position, projection="3d", elev=24, azim=-32, computed_zorder=False)
        heights = part(density).ravel()
        axes.bar3d(rows, columns, 0, WIDTH, WIDTH, heights, color=np.where(heights < 0, NEGATIVE, POSITIVE).tolist())
        if expected is not None and (is_nonzero := np.abs(ideal := part(expected).ravel()) > 1e-6).any():
            outline = {"color": (0, 0, 0, 0), "edgecolor": OUTLINE, "linewidth": 0.5, "shade": False}
            axes.bar3d(rows[is_nonzero], columns[is_nonzero], 0, WIDTH, WIDTH, ideal[is_nonzero], **outline)
        axes.set_xticks(range(4), TICKS)
        axes.set_yticks(range(4), TICKS)
        axes.set_zlim(min(0, density.real.min(), density.imag.min()), z_max)
        axes.tick_params(labelsize=9, pad=0)
        axes.set_title(name, fontsize=10, y=0.97)
    figure.suptitle(title, fontsize=11, parse_math=False)
    return figure
