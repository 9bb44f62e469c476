"""The result of one case."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from analysis.classify import AveragedMultiplet, Classification, Controls, Pattern, format_patterns
from analysis.classify.decision import convert_to_patterns
from analysis.classify.populations import MAX_USEFUL_ERROR
from labctl.runs.tomography_result import TomographyResult


@dataclass(frozen=True)
class Prediction:
    """What a case's labels lead one to expect. It is shown beside the verdict, and has no part in it."""

    patterns: tuple[Pattern, ...]
    populations: tuple[float, ...] | None


@dataclass(frozen=True, repr=False)
class CaseResult:
    name: str
    w: int | None
    cue: tuple[int, ...] | None
    multiplets: Mapping[str, AveragedMultiplet]  # By spin label.
    controls: Controls
    verdict: Classification
    prediction: Prediction | None
    tomography: TomographyResult | None = None

    @property
    def scans(self) -> int:
        """The scans on all spins. A data set that serves several spins counts once."""
        counts = {one.fits[0].source: one.scan_count for one in self.multiplets.values()}
        return sum(counts.values()) + (self.tomography.scan_count if self.tomography else 0)

    @property
    def populations(self) -> list[float] | None:
        """In binary order. None unless a pseudo-pure reference gives the scale, and the lines determine them all."""
        estimate = self.verdict.estimate
        return estimate.populations.tolist() if estimate and estimate.is_determined and self._has_scale else None

    @property
    def populations_err(self) -> list[float] | None:
        return self.verdict.estimate.errors.tolist() if self.verdict.estimate and self.populations else None

    @property
    def signal(self) -> float | None:
        return self.verdict.estimate.signal if self.verdict.estimate and self._has_scale else None

    @property
    def population_differences(self) -> list[dict[str, Any]] | None:
        """What the observed lines determine, where that is less than all populations."""
        estimate = self.verdict.estimate
        if not estimate or estimate.is_determined or not self._has_scale:
            return None
        errors = np.sqrt(estimate.line_covariance.diagonal())
        return [
            {
                "of": list(convert_to_patterns([row.argmax()], len(row))[0]),
                "minus": list(convert_to_patterns([row.argmin()], len(row))[0]),
                "value": float(value),
                "err": float(error),
            }
            for row, value, error in zip(estimate.design, estimate.lines, errors, strict=True)
            if error < MAX_USEFUL_ERROR
        ]

    @property
    def detail(self) -> str:
        """The patterns, or why there are none, with the tomography's result."""
        detail = self.verdict.reason or format_patterns(self.verdict.patterns)
        return f"{detail}; {self.tomography.summary}" if self.tomography else detail

    def format_populations(self, max_count: int = 4) -> str:
        """Return all populations or differences with their largest error, or the `max_count` largest of many."""
        if self.populations and self.populations_err:
            labels = [_format_state(index, len(self.populations)) for index in range(len(self.populations))]
            values, errors = self.populations, self.populations_err
        elif differences := self.population_differences:
            labels = [f"p({_format_signs(one['of'])})-p({_format_signs(one['minus'])})" for one in differences]
            values, errors = [one["value"] for one in differences], [one["err"] for one in differences]
        else:
            return ""
        indices = sorted(np.argsort(-np.abs(values))[:max_count])
        cells = [f"{labels[index]} {values[index]:5.2f}" for index in indices]
        return f"{'  '.join(cells)}  ± {max(errors[index] for index in indices):.2f}"

    def __repr__(self) -> str:
        return f"{self.name}: {self.verdict.name}, {'; '.join([self.detail, *self.verdict.notes])}"

    def to_json(self) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "name": self.name,
            "w": self.w,
            "cue": list(self.cue) if self.cue else None,
            "verdict": verdict.name,
            "patterns": [list(pattern) for pattern in verdict.patterns],
            "reason": verdict.reason,
            "most_likely": verdict.most_likely and [list(pattern) for pattern in verdict.most_likely],
            "margin": verdict.margin and verdict.margin.value,
            "margin_required": verdict.margin and verdict.margin.compute_required(self.controls.sigmas),
            "populations": self.populations,
            "populations_err": self.populations_err,
            "population_differences": self.population_differences,
            "signal": self.signal,
            "notes": list(verdict.notes),
            "scans": self.scans,
            "tomography": self.tomography and self.tomography.to_json(),
            "lines": {label: describe_lines(one, label, self.controls) for label, one in self.multiplets.items()},
        }

    @property
    def _has_scale(self) -> bool:
        return bool(self.controls.pseudo_pure)


def describe_lines(multiplet: AveragedMultiplet, label: str, controls: Controls) -> dict[str, Any]:
    """Return the lines of the spin `label` from left to right, in thermal lines. The errors include the reference's."""
    order = multiplet.display_order
    amplitudes = multiplet.amplitudes[order].tolist()
    errors = np.hypot(multiplet.errors, multiplet.amplitudes * controls.estimate_reference_error(label))[order].tolist()
    lines = {
        "offsets_hz": np.asarray(multiplet.fits[0].line_offsets_hz)[order].tolist(),
        "amplitudes": amplitudes,
        "amplitudes_err": errors,
        "quadratures": multiplet.quadratures[order].tolist(),
        "runs": [
            {"path": fit.source, "amplitudes": fit.amplitudes[order].tolist(), "shift_hz": float(fit.shift_hz)}
            for fit in multiplet.fits
        ],
    }
    if len(order) == 2:
        return {"left": amplitudes[0], "left_err": errors[0], "right": amplitudes[1], "right_err": errors[1]} | lines
    return lines


def _format_signs(pattern: Pattern) -> str:
    return "".join("-+"[neuron > 0] for neuron in pattern)


def _format_state(index: int, state_count: int) -> str:
    return _format_signs(convert_to_patterns([index], state_count)[0])
