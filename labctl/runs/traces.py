"""A multiplet's spectrum and fit as curves, for the figures, the report and the web page."""

from typing import NamedTuple

import numpy as np

from analysis.classify import AveragedMultiplet, Controls
from analysis.classify.multiplet import RealArray

BASELINE_POINT_COUNT = 161
LINE_PROFILE = np.sinh(np.linspace(-3, 3, 41)) / 2  # In line widths from a line: dense at its top, sparse in its wings.


class MultipletTrace(NamedTuple):
    """Heights are relative to a Lorentzian with the pseudo-pure reference's area and the thermal reference's width."""

    offsets_hz: RealArray  # From the multiplet's centre, rising.
    data: RealArray
    model: RealArray


def compute_multiplet_trace(multiplet: AveragedMultiplet, label: str, controls: Controls) -> MultipletTrace:
    """Return the trace of `multiplet`, which belongs to the spin `label`."""
    reference = controls.reference[label]
    lines_hz = np.asarray(reference.line_offsets_hz)
    half_span_hz = 1.4 * np.abs(lines_hz).max() + 5 * reference.width_hz
    near_lines_hz = np.add.outer(lines_hz, reference.width_hz * LINE_PROFILE)
    offsets_hz = np.union1d(np.linspace(-half_span_hz, half_span_hz, BASELINE_POINT_COUNT), near_lines_hz)
    offsets_hz = offsets_hz[np.abs(offsets_hz) <= half_span_hz]
    height = abs(controls.scales[label].value) * 2 / (np.pi * reference.width_hz)
    return MultipletTrace(offsets_hz, *multiplet.compute_trace(offsets_hz) / height)
