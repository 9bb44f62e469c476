"""The check of the couplings' relative signs, which a thermal spectrum does not show.

After 90° – delay – 45°, polarisation has moved between spins while a third spin mostly kept its state. So each line
carries the frequency of those lines of the other spins that have the same state of the third. Reversing all signs at
once changes no spectrum, and no result of a run.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from labctl.protocols.calibration.evaluation.correlation_model import ComplexArray, CorrelationModel, Pairs
from labctl.protocols.calibration.evaluation.data import SeriesData, StepResult
from labctl.protocols.calibration.evaluation.projection import LineAmplitudes
from labctl.protocols.calibration.steps import list_coupled_pairs

MODEL_ERROR = 0.02  # In thermal lines: strong coupling and rf inhomogeneity, which the prediction omits.
MIN_CHI_SQUARE_MARGIN = 25
MAX_REVERSED_COUNT = 3  # With the overall sign free, this covers every assignment for four spins.


def evaluate_coupling_signs(data: SeriesData) -> StepResult:
    """Compare the lines with their prediction for the sample file's signs, and for each other assignment."""
    pairs, model = list_coupled_pairs(data.sample), CorrelationModel.from_results(data)
    labels = data.series.estimate.list_like_spins(data.step.observed)
    multiplets = {label: _WhitenedMultiplet.from_lines(data.measure_lines(label)) for label in labels}
    carrier_sign = model.carrier_signs[data.series.observed_isotope]

    def compute_chi_square(reversed_pairs: Pairs) -> float:
        predictions = model.predict_lines(reversed_pairs, [point.time_s for point in data.series.points])
        return sum(
            multiplet.compute_chi_square(predictions[label] if carrier_sign > 0 else predictions[label][:, ::-1].conj())
            for label, multiplet in multiplets.items()
        )

    chi_squares = {
        reversed_pairs: compute_chi_square(reversed_pairs)
        for count in range(min(MAX_REVERSED_COUNT, len(pairs) // 2) + 1)
        for reversed_pairs in combinations(pairs, count)
    }
    # An assignment is excluded only by more than the misfit that the best one leaves unexplained.
    lowest = min(chi_squares.values())
    misfit = max(0, lowest - sum(2 * multiplet.values.size for multiplet in multiplets.values()))
    admissible = [key for key, value in chi_squares.items() if value < lowest + misfit + MIN_CHI_SQUARE_MARGIN]
    shown_fit = data.fit_signal(0)
    if () not in admissible:
        fewest = min(admissible, key=lambda key: (len(key), chi_squares[key]))
        fault = (
            f"the spectra contradict the signs in the sample file, and agree if the sign of {_join_pairs(fewest)} is "
            "reversed: correct j_hz there, and start again"
        )
        return StepResult(shown_fit, fault=fault)
    if unchecked := tuple(pair for pair in pairs if any(pair in key for key in admissible)):
        note = f"The data could not check the sign of {_join_pairs(unchecked)}; the sample file's is used."
        return StepResult(
            shown_fit, note=note, needs_more_scans=data.mean_errors[0] * np.sqrt(data.lines.shape[1]) > MODEL_ERROR
        )
    return StepResult(shown_fit, note="The relative signs of all couplings agree with the sample file.")


@dataclass(frozen=True)
class _WhitenedMultiplet:
    """One spin's lines at each delay, in units of their errors."""

    whitening: NDArray[np.float64]  # Delays × matrices.
    values: ComplexArray

    @classmethod
    def from_lines(cls, points: list[LineAmplitudes]) -> Self:
        variances, axes = np.linalg.eigh([lines.covariance for lines in points])
        whitening = axes.mT / np.sqrt(variances.clip(0) + MODEL_ERROR**2)[..., None]
        return cls(whitening, np.matvec(whitening, [lines.values for lines in points]))

    def compute_chi_square(self, prediction: ComplexArray) -> float:
        """Return χ² of `prediction`, delays × lines, with a free complex factor."""
        expected = np.matvec(self.whitening, prediction)
        explained = abs(np.vdot(expected, self.values)) ** 2 / np.vdot(expected, expected).real
        return float(np.vdot(self.values, self.values).real - explained)


def _join_pairs(pairs: Pairs) -> str:
    return " and ".join("-".join(pair) for pair in pairs)
