"""Quantities that should be zero, and the systematic error that they reveal beyond their noise."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from analysis.classify.multiplet import RealArray

NOISE_FACTOR = 2.0  # Of the noise variance that is subtracted, so that noise alone seldom passes for an error.
TYPICAL_VARIANCE = 0.05**2  # Residuals much noisier than this say little, and get little weight.


class Residuals(NamedTuple):
    """Uncorrelated values whose expectation is zero, with their noise variances."""

    values: RealArray
    variances: RealArray

    def scale_by(self, factor: float) -> Residuals:
        return Residuals(self.values * factor, self.variances * factor**2)


def compute_residuals(values: RealArray, covariance: RealArray, design: RealArray | None = None) -> Residuals:
    """Return the components of `values` that no combination of the columns of `design` explains."""
    basis = np.eye(len(values))
    if design is not None:
        vectors, singular_values, _ = np.linalg.svd(design)
        basis = vectors[:, np.count_nonzero(singular_values > 1e-9) :]
    variances, rotation = np.linalg.eigh(basis.T @ covariance @ basis)
    return Residuals(values @ basis @ rotation, variances.clip(0))


def estimate_excess_variance(groups: Iterable[Residuals]) -> float:
    """Return the variance that `groups` have in common beyond their noise.

    >>> round(estimate_excess_variance([Residuals(np.array([0.1, -0.1]), np.zeros(2))]) ** 0.5, 3)
    0.1
    """
    values, variances = np.concatenate([np.empty((2, 0)), *map(np.array, groups)], axis=1)
    if not values.size:
        return 0.0
    weights = (variances + TYPICAL_VARIANCE) ** -2
    return max(0.0, float(np.average(values**2 - NOISE_FACTOR * variances, weights=weights)))
