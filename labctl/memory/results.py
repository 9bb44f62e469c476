"""What `recall` returns. Every result prints as a table, and has `to_json()`, `plot()` and `save()`."""

from __future__ import annotations  # So that a notebook shows signatures as they are written.

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from labctl.errors import InputError
from labctl.memory.options import Coding, Model, PictureName, Rule
from labctl.memory.output import (
    append_notes,
    format_rows,
    save_output,
    to_json_value,
)
from labctl.memory.patterns import Patterns
from labctl.memory.recalled_pattern import RecalledPattern

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TIE_LOG10_RATIO = 0.1  # A probability within 20% of the highest is a tie.
MAX_TIE_OVERLAP_DIFFERENCE = 1e-5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RecallResult:
    """The result for one cue, with `results` best first."""

    pictures: ClassVar[tuple[PictureName, ...]] = ("answer",)

    model: Model
    rule: Rule | Literal["custom"]
    memory: Patterns
    cue: NDArray[Any]  # In the shape of a pattern, with NaN where it is unknown.
    results: Sequence[RecalledPattern]
    notes: tuple[str, ...] = ()

    @property
    def recalled(self) -> NDArray[Any]:
        """The output, in the shape of a pattern."""
        return self.results[0].pattern.reshape(self.memory.shape)

    @property
    def best(self) -> list[RecalledPattern]:
        """The first of `results`, and those that tie with it."""
        scores = [match.log10_probability or match.overlap or 0 for match in self.results]
        tolerance = MAX_TIE_LOG10_RATIO if self.results[0].overlap is None else MAX_TIE_OVERLAP_DIFFERENCE
        return [match for match, score in zip(self.results, scores, strict=True) if score >= scores[0] - tolerance]

    def list_all_states(self) -> list[tuple[float, bool]] | None:
        """Return the probability of each basis state and whether it is stored, or None if they aren't all known."""
        return None

    def get_json_fields(self, include_arrays: bool) -> dict[str, Any]:
        """Return the model's own JSON fields. `include_arrays` is as in `to_json`."""
        return {"model": self.model, "memory": self.rule}

    def list_remarks(self) -> list[str]:
        """Return the sentences that summarise the model's settings and outcome."""
        return []

    def to_json(self, include_arrays: bool = True) -> dict[str, Any]:
        """Return the JSON object. Without `include_arrays`, it has no `pattern` and no `recalled`."""
        results = [match.to_json(include_arrays) for match in self.results]
        return {
            "results": results,
            **self.get_json_fields(include_arrays),
            "summary": " ".join(self.list_remarks()),
            "notes": list(self.notes),
        }

    def plot(self, picture: PictureName = "answer") -> Figure:
        """Return the figure `picture`, which must be one of `pictures`."""
        from labctl.memory.figures.answer import draw_answers

        if picture not in self.pictures:
            raise InputError(f"the {self.model} model has no {picture} picture; choose {' or '.join(self.pictures)}")
        return draw_answers([self])

    def save(self, path: Path | str, force: bool = False) -> None:
        """Write the output to `path` as an image, or as an array if the name ends in .npy.

        Only `force` replaces a file that labctl did not write.
        """
        save_output(self.recalled, Path(path), self.memory, force)

    def format_table(self) -> str:
        """Return the results as a text table, followed by the remarks."""
        table = format_rows([match.format_cells() for match in self.results])
        return "\n\n".join(filter(None, [table, "\n".join(self.list_remarks())]))

    def __repr__(self) -> str:
        return append_notes(self.format_table(), self.notes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HopfieldResult(RecallResult):
    gamma: float
    run_count: int

    def get_json_fields(self, include_arrays: bool) -> dict[str, Any]:
        return super().get_json_fields(include_arrays) | {"gamma": self.gamma, "runs": self.run_count}

    def list_remarks(self) -> list[str]:
        return [f"Fixed points of a classical network with {self.rule} weights, over {self.run_count} update orders."]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HolographicResult(RecallResult):
    coding: Coding
    output: NDArray[Any]
    cross_talk: float

    @property
    def recalled(self) -> NDArray[Any]:
        return self.output

    def get_json_fields(self, include_arrays: bool) -> dict[str, Any]:
        fields = super().get_json_fields(include_arrays) | {"coding": self.coding, "cross_talk": self.cross_talk}
        return fields | ({"recalled": to_json_value(self.output)} if include_arrays else {})

    def list_remarks(self) -> list[str]:
        return [
            f"Holographic recall in {self.coding} coding, by the {self.rule} rule. Cross-talk: {self.cross_talk:.2g}."
        ]


class _ResultList(Sequence[RecallResult]):
    """Results with one name each, which a table lists under the header `column`."""

    column: ClassVar[str]

    def __init__(self, results: Sequence[RecallResult], names: Sequence[str]) -> None:
        self._results, self.names = results, tuple(names)

    def __getitem__(self, index: Any) -> Any:
        return self._results[index]

    def __len__(self) -> int:
        return len(self._results)

    @property
    def recalled(self) -> NDArray[Any]:
        return np.stack([result.recalled for result in self])

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for result in self for note in result.notes))

    def save(self, path: Path | str, force: bool = False) -> None:
        """Write the outputs to `path` as a .npy array, or side by side as an image. `force` is as for one result."""
        outputs = self.recalled
        save_output(
            outputs if Path(path).suffix == ".npy" else np.hstack(list(outputs)), Path(path), self[0].memory, force
        )

    def format_table(self) -> str:
        """Return a text table with each result's best pattern."""
        pairs = zip(self.names, self, strict=True)
        return format_rows([{self.column: name} | result.results[0].format_cells() for name, result in pairs])

    def __repr__(self) -> str:
        return append_notes(self.format_table(), self.notes)

    def _require_answer_picture(self, picture: PictureName) -> None:
        if picture != "answer":
            raise InputError(f"the {picture} picture shows one recall, but there are {len(self)} {self.column}s")


class RecallBatch(_ResultList):
    """The results for several cues."""

    column = "cue"

    def to_json(self, include_arrays: bool = True) -> dict[str, Any]:
        """Return each cue's object under "cues". `include_arrays` is as in `RecallResult.to_json`."""
        return {
            "cues": [
                {"cue": name} | result.to_json(include_arrays) for name, result in zip(self.names, self, strict=True)
            ]
        }

    def plot(self, picture: PictureName = "answer") -> Figure:
        """Return the figure `picture` for the first cues. Only "answer" can show several."""
        from labctl.memory.figures.answer import draw_answers

        self._require_answer_picture(picture)
        return draw_answers(self)


class RecallSequence(_ResultList):
    """The results of the `steps` of a sequence. `start` is the result for the cue itself, which they follow."""

    column = "step"

    def __init__(self, start: RecallResult, steps: Sequence[RecallResult]) -> None:
        super().__init__(steps, [str(number) for number in range(1, len(steps) + 1)])
        self.start = start

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.start.notes + super().notes))

    def to_json(self, include_arrays: bool = True) -> dict[str, Any]:
        """Return each step's object under "sequence". `include_arrays` is as in `RecallResult.to_json`."""
        steps = [result.to_json(include_arrays) for result in self]
        return {"sequence": steps, "start": self.start.to_json(include_arrays), "notes": list(self.notes)}

    def plot(self, picture: PictureName = "answer") -> Figure:
        """Return the figure `picture` for the first steps. Only "answer" can show several."""
        from labctl.memory.figures.answer import draw_steps

        self._require_answer_picture(picture)
        return draw_steps([self.start, *self])

    def format_table(self) -> str:
        return f"The cue recalls: {self.start.results[0].label}. Then:\n\n{super().format_table()}"
