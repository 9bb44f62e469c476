"""A multiplet as the polylines of a small SVG, which takes a fraction of a millisecond where a figure takes 80."""

from typing import Any, NamedTuple

import numpy as np

from analysis.classify import AveragedMultiplet, Controls
from analysis.classify.multiplet import RealArray
from labctl.runs.case_result import Prediction, describe_lines
from labctl.runs.traces import compute_multiplet_trace

WIDTH, HEIGHT = 2000, 800  # Of the viewBox.


class MultipletPanel(NamedTuple):
    label: str
    half_span_hz: float
    polylines: dict[str, str]  # The `points` attribute, by CSS class.
    lines: dict[str, Any]  # As in the JSON of a case.


def make_panel(
    multiplet: AveragedMultiplet, label: str, controls: Controls, prediction: Prediction | None = None
) -> MultipletPanel:
    """Return the data, the fit, the residual and any predicted spectrum of the spin `label`."""
    offsets_hz, data, model = compute_multiplet_trace(multiplet, label, controls)
    curves = {"data": data, "fit": model}
    if prediction and prediction.populations and label in controls.pseudo_pure:
        curves["predicted"] = _compute_predicted_spectrum(offsets_hz, np.array(prediction.populations), label, controls)
    # States of similar size share the scale of the pseudo-pure reference's line.
    limit = max(np.abs(model).max(), np.abs(data).max(), 0.6)
    curves = {"residual": data - model - 0.8 * limit} | curves
    x = np.rint(WIDTH / 2 * (1 - offsets_hz / offsets_hz[-1]))
    polylines = {
        name: " ".join(
            map(str, np.column_stack([x, np.rint(HEIGHT / 2 * (1 - 0.95 * y / limit))]).astype(int).ravel().tolist())
        )
        for name, y in curves.items()
    }
    return MultipletPanel(label, float(offsets_hz[-1]), polylines, describe_lines(multiplet, label, controls))


def _compute_predicted_spectrum(
    offsets_hz: RealArray, populations: RealArray, label: str, controls: Controls
) -> RealArray:
    reference, amplitudes = controls.reference[label], controls.models[label].population_matrix @ populations
    amplitudes = amplitudes[np.arange(len(amplitudes)) ^ controls.reference_lines[label]]
    detunings = (offsets_hz - np.asarray(reference.line_offsets_hz)[:, None]) / (reference.width_hz / 2)
    return amplitudes @ (1 / (1 + detunings**2))
