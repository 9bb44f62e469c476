"""Recall by the holographic model."""

from collections.abc import Iterator

import numpy as np

from labctl.errors import InputError
from labctl.memory.bipolar import BipolarScale
from labctl.memory.holographic import Hologram, Mask, Waves
from labctl.memory.ising import Floats
from labctl.memory.job.request import COUNT_ADVICE, RecallRequest
from labctl.memory.options import Rule
from labctl.memory.patterns import Patterns
from labctl.memory.recalled_pattern import RecalledPattern
from labctl.memory.results import HolographicResult

GABOR_TRANSFORM_S = 2e-3  # For one image.


class HolographicRecaller:
    """Stores `memory` once, and recalls from any cues under the options of `request`."""

    def __init__(self, memory: Patterns, request: RecallRequest) -> None:
        _check_range(memory)
        self.memory, self.patterns, self._request = memory, memory.rows, request
        self._coding = request.coding or ("both" if np.iscomplexobj(memory.values) else "amplitude")
        self._hologram: Hologram | None = None

    def convert_cues(self, cues: Patterns) -> Waves:
        """Return the rows of `cues` in the memory's own values, with NaN wherever they are unknown."""
        _check_range(cues)
        if np.iscomplexobj(self.patterns):
            return cues.rows
        if np.iscomplexobj(cues.values):
            raise InputError(
                f"{cues.source}: the cue is complex, but {self.memory.source} is real; store complex patterns too"
            )
        scale = BipolarScale.from_memory(self.memory)
        if scale is None:
            return cues.rows
        # Gabor coding is for uneven lighting, under which paper and ink pass through mid-grey.
        return scale.denormalize_values(scale.normalize_cues(cues, is_mid_grey_unknown=self._coding != "gabor"))

    def convert_local_fields(self, local_fields: Waves) -> Waves:
        """Return the cue that the product `local_fields` of the weights and a state gives: that wave itself."""
        return local_fields

    def recall_cues(self, cues: Waves, source: str) -> Iterator[HolographicResult]:
        """Yield the result for each row of `cues`, as `convert_cues` gives them. Messages call them `source`."""
        memory, known = self.memory, ~np.isnan(cues)
        if not known.any(axis=1).all():
            hint = "" if memory.are_images else ", or put a single image in a list"
            raise InputError(f"{source}: a cue with no known point matches nothing; give some of its points{hint}")
        # Images are correlated, which blurs the Hebbian output. Projection corrects that while there are few of them.
        are_few_images = memory.are_images and 2 * len(self.patterns) <= known.sum(axis=1).min()
        rule = self._request.rule or ("projection" if are_few_images and self._coding != "gabor" else "hebb")
        self._check_cost(known, rule)
        self._hologram = self._hologram or Hologram(memory.values, self._coding, centered=memory.are_images)
        self._hologram.projection = rule == "projection"
        reconstruction = self._hologram.recall(cues)
        is_blurred = (reconstruction.cross_talk > 1) & (self._coding != "gabor")  # That output is one stored image.
        for index, overlaps in enumerate(reconstruction.overlaps):
            yield HolographicResult(
                model="holographic",
                rule=rule,
                memory=memory,
                cue=cues[index].reshape(memory.shape),
                results=_list_nearest(memory, overlaps, reconstruction.coefficients[index], self._request.top),
                notes=_list_notes(source, overlaps, bool(is_blurred[index])),
                coding=self._coding,
                output=reconstruction.recalled[index].reshape(memory.shape),
                cross_talk=float(reconstruction.cross_talk[index]),
            )

    def _check_cost(self, known: Mask, rule: Rule) -> None:
        (cue_count, point_count), pattern_count = known.shape, len(self.patterns)
        required_bytes, expected_s = 0, 0.0
        if self._coding == "gabor":
            from labctl.memory.gabor import COEFFICIENT_COUNT

            point_count += COEFFICIENT_COUNT
            required_bytes, expected_s = (
                24 * pattern_count * point_count,
                GABOR_TRANSFORM_S * (pattern_count + cue_count),
            )
        fit_count = len({mask.tobytes() for mask in known}) if rule == "projection" else 0
        required_bytes += cue_count * (48 * (pattern_count + point_count) + 400 * min(self._request.top, pattern_count))
        required_bytes += 40 * pattern_count**2 * bool(fit_count)
        self._request.limits.check_memory(required_bytes, "this recall", COUNT_ADVICE)
        expected_s += 1e-10 * pattern_count * point_count * cue_count
        expected_s += 1e-10 * fit_count * pattern_count**2 * (point_count + 20 * pattern_count)
        self._request.limits.check_time(expected_s, "this recall", "use fewer cues or patterns, or --memory hebb")


def _list_notes(source: str, overlaps: Floats, is_blurred: bool) -> tuple[str, ...]:
    if -overlaps.min() > 1.5 * max(overlaps.max(), 0.25):
        return (f"{source}: a cue is most like the negative of pattern {overlaps.argmin()}",)
    if overlaps.max() <= 0:
        return (f"{source}: a cue resembles none of the patterns",)
    return ("cross-talk outweighs the nearest pattern in the output; the ranking is unaffected",) * is_blurred


def _check_range(patterns: Patterns) -> None:
    """The waves are in single precision, in which the squares of the values must fit."""
    if patterns.values.dtype.kind in "fc":
        largest = float(np.fmax.reduce(np.abs(patterns.values), axis=None))
        if largest > 1e12 or 0 < largest < 1e-12:
            raise InputError(f"{patterns.source}: the values reach {largest:.2g}; scale them to a unit nearer to 1")


def _list_nearest(memory: Patterns, overlaps: Floats, coefficients: Waves, max_count: int) -> list[RecalledPattern]:
    count = min(max_count, len(overlaps))
    best = np.flatnonzero(overlaps >= np.partition(overlaps, -count)[-count])
    return [
        RecalledPattern(
            memory.rows[k], k, memory.get_name(k), overlap=float(overlaps[k]), coefficient=complex(coefficients[k])
        )
        for k in best[np.argsort(-overlaps[best], kind="stable")][:count].tolist()
    ]
