"""What a reader should know beside a case's verdict, although it does not change it."""

from collections.abc import Iterator, Mapping

import numpy as np

from analysis.classify.controls import Controls, Estimate
from analysis.classify.multiplet import AveragedMultiplet
from analysis.classify.populations import PopulationEstimate
from analysis.classify.residuals import compute_residuals, estimate_excess_variance

WEAK_SIGNAL = 0.25
LARGE_QUADRATURE_RATIO = 0.2  # Of the largest line.
LARGE_OFFSET_RATIO = 0.015  # Of the strongest coupling.


def list_case_notes(
    estimate: PopulationEstimate, multiplets: Mapping[str, AveragedMultiplet], controls: Controls
) -> Iterator[str]:
    """Yield a note for a weak signal, for lines in quadrature and for spins off resonance."""
    if controls.pseudo_pure and estimate.signal < WEAK_SIGNAL:
        yield f"weak signal: {estimate.signal:.2f} of the pseudo-pure reference's"
    for label, multiplet in multiplets.items():
        if has_large_quadrature(estimate, multiplet, label, controls):
            yield f"{label} has {np.abs(multiplet.quadratures).max():.3f} of a thermal line in quadrature"
        min_hz = LARGE_OFFSET_RATIO * controls.get_strongest_coupling_hz(label)
        fit = min(multiplet.fits, key=lambda fit: fit.center_err_hz)
        offset_hz = controls.estimate_offset_hz(label, fit if fit.center_err_hz < min_hz else controls.reference[label])
        if offset_hz and offset_hz.has_magnitude_above(min_hz, controls.sigmas / 2):
            yield f"{label} is {offset_hz.value:+.1f} Hz off resonance"
        elif Estimate(fit.shift_hz, fit.center_err_hz).has_magnitude_above(min_hz, controls.sigmas):
            yield f"{label} has moved by {fit.shift_hz:+.1f} Hz since its reference"


def has_large_quadrature(
    estimate: PopulationEstimate, multiplet: AveragedMultiplet, label: str, controls: Controls
) -> bool:
    """Return whether `multiplet`, of the spin `label`, has much in quadrature beside the largest line of `estimate`."""
    line_count = len(multiplet.amplitudes)
    covariance = np.mean([fit.covariance[line_count:, line_count:] for fit in multiplet.fits], axis=0)
    excess = estimate_excess_variance([compute_residuals(multiplet.quadratures, controls.sigmas * covariance)])
    largest_line = np.abs(estimate.lines).max() * controls.scales[label].value
    return bool(np.sqrt(excess * line_count) > LARGE_QUADRATURE_RATIO * largest_line)
