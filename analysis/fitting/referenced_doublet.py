"""A doublet against a reference, whose own errors it includes."""

import numpy as np

from analysis.fitting.doublet import Doublet, constrain_to_common_phase, make_doublet
from analysis.fitting.estimate import LineEstimate
from analysis.fitting.fid import Real
from analysis.fitting.multiplet import MultipletFit
from analysis.fitting.referenced import fit_with_reference
from analysis.signal import Signal


def fit_referenced_doublet(signal: Signal, reference: Doublet) -> Doublet:
    """Fit the doublet of `reference` in the one-row `signal`."""
    [[fit]] = fit_with_reference([signal], {"": reference.as_reference}).values()
    amplitudes = np.concatenate([fit.amplitudes, fit.quadratures])
    values, errors = combine_estimates(
        amplitudes, fit.covariance.diagonal(), fit.state.estimate, reference.as_reference
    )
    expected_hz = fit.center_hz - fit.shift_hz
    phases_rad = fit.phases_rad.tolist()
    return make_doublet(
        signal,
        values.tolist(),
        errors.tolist(),
        phases_rad,
        fit.state,
        reference.as_reference,
        expected_hz,
        fit.problem,
    )


def combine_estimates(
    amplitudes: Real, variances: Real, estimate: LineEstimate, reference: MultipletFit
) -> tuple[Real, Real]:
    """Return the values and errors for `make_doublet`, for one data set or a stack.

    `amplitudes` and their `variances` include the quadratures. The errors gain the reference's in scale and phase. The
    positions come from `estimate`, with the lines in one phase if they seem to be.
    """
    scale_variance = reference.covariance[:2, :2].sum() / 4
    phase_variances = reference.covariance.diagonal()[2:] / np.maximum(reference.amplitudes, 1e-6) ** 2
    variances = (
        variances + scale_variance * amplitudes**2 + np.tile(phase_variances, 2) * amplitudes[..., [2, 3, 0, 1]] ** 2
    )
    positions, _ = constrain_to_common_phase(estimate)
    fixed_errors = [reference.couplings_hz[0] / 4, 0.0, reference.couplings_err_hz[0]]
    position_errors = np.where(positions.parameter_errors > 0, positions.parameter_errors, fixed_errors)
    return np.concatenate([amplitudes, positions.parameters], axis=-1), np.concatenate(
        [np.sqrt(variances), position_errors], axis=-1
    )
