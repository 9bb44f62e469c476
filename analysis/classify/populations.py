"""Populations from line amplitudes, by generalised least squares."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analysis.classify.controls import Controls
from analysis.classify.multiplet import AveragedMultiplet, RealArray
from analysis.classify.residuals import compute_residuals, estimate_excess_variance
from analysis.classify.systematic import estimate_line_variance

MAX_USEFUL_ERROR = 1.0  # A combination of populations with a larger error counts as undetermined.


@dataclass(frozen=True, eq=False)
class PopulationEstimate:
    """The solution of lines = design · populations, on the scale where the pseudo-pure reference is a pure state.

    Where spins are unobserved or lines coincide, the populations are fixed only within groups of states. It is then
    assumed that the less populated half of every group lies at one common level.
    """

    line_labels: NDArray[np.str_]  # The spin of each line.
    lines: RealArray
    design: RealArray
    noise_covariance: RealArray
    systematic_variance: float  # Of each line.

    @property
    def is_determined(self) -> bool:
        return self._solution[1].shape[1] == 1

    @cached_property
    def estimator(self) -> RealArray:
        """The matrix that takes the lines to the populations' deviation from uniform."""
        estimator, free_directions = self._solution
        # States that move together along every free direction keep their order, whatever is assumed.
        distances = np.linalg.norm(free_directions[:, None] - free_directions, axis=2)
        group_indices = (distances**2 < 1 / len(estimator)).argmax(axis=1)
        deviations, background = estimator @ self.lines, []
        for states in (np.flatnonzero(group_indices == index) for index in set(group_indices.tolist())):
            background += states[np.argsort(deviations[states])[: max(len(states) // 2, 1)]].tolist()
        estimator = estimator - free_directions @ np.linalg.pinv(free_directions[background]) @ estimator[background]
        return estimator - estimator.mean(axis=0)

    @cached_property
    def _solution(self) -> tuple[RealArray, RealArray]:
        """The least-norm estimator, and the directions that the lines leave free, one of which is the total."""
        weighted = np.linalg.solve(self.line_covariance, self.design).T
        precisions, directions = np.linalg.eigh(weighted @ self.design)
        is_fixed = precisions > min(MAX_USEFUL_ERROR**-2, precisions[-1] / 100)
        fixed_directions = directions[:, is_fixed]
        return fixed_directions / precisions[is_fixed] @ fixed_directions.T @ weighted, directions[:, ~is_fixed]

    @property
    def line_covariance(self) -> RealArray:
        return self.noise_covariance + self.systematic_variance * np.eye(len(self.lines))

    @cached_property
    def populations(self) -> RealArray:
        return 1 / len(self.estimator) + self.estimator @ self.lines

    @property
    def errors(self) -> RealArray:
        """The populations' 1σ errors, noise and systematic together."""
        return np.sqrt(np.einsum("sl,lm,sm->s", self.estimator, self.line_covariance, self.estimator))

    @property
    def signal(self) -> float:
        """The norm of the deviation from uniform populations, over that of a pure state."""
        uniform = 1 / len(self.populations)
        return float(np.linalg.norm(self.populations - uniform) / np.sqrt(1 - uniform))

    def compute_errors(self, weights: RealArray) -> tuple[float, float]:
        """Return the noise error and the systematic error of weights · populations."""
        line_weights = weights @ self.estimator
        noise_variance = line_weights @ self.noise_covariance @ line_weights
        return float(np.sqrt(abs(noise_variance))), float(
            np.sqrt(self.systematic_variance * line_weights @ line_weights)
        )

    def split_noise_variance(self, weights: RealArray) -> dict[str, float]:
        """Return each spin's part of the noise variance of weights · populations."""
        line_weights = weights @ self.estimator
        parts = line_weights * (self.noise_covariance @ line_weights)
        return {
            label: float(parts[self.line_labels == label].sum()) for label in dict.fromkeys(self.line_labels.tolist())
        }


def estimate_populations(multiplets: Mapping[str, AveragedMultiplet], controls: Controls) -> PopulationEstimate:
    """Return the populations that `multiplets` show. Each of their spins needs a line assignment in `controls`."""
    scaled = [controls.scale_lines(label, multiplet) for label, multiplet in multiplets.items()]
    lines = np.concatenate([one.values for one in scaled])
    line_labels = np.repeat(list(multiplets), [len(one.values) for one in scaled])
    covariance = np.zeros((len(lines), len(lines)))
    for label, one in zip(multiplets, scaled, strict=True):
        covariance[np.ix_(line_labels == label, line_labels == label)] = one.covariance
    design = np.concatenate([controls.models[label].population_matrix for label in multiplets])
    size = float((np.abs(lines) - 2 * np.sqrt(covariance.diagonal())).max().clip(0))
    misfit_variance = estimate_excess_variance([compute_residuals(lines, covariance, design)])
    variance = max(estimate_line_variance(multiplets, controls, size), misfit_variance)
    return PopulationEstimate(line_labels, lines, design, covariance, variance)
