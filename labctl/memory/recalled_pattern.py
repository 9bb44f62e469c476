"""One entry of a recall's results."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from labctl.memory.output import format_pattern, format_power_of_ten, to_json_value


@dataclass(frozen=True, eq=False)
class RecalledPattern:
    """A recalled state. The model determines which of the scores are set."""

    pattern: NDArray[Any]
    memory_index: int | None
    name: str | None = None
    reversed_index: int | None = None  # Of the stored pattern whose negative this is.
    probability: float | None = None
    log10_probability: float | None = None
    first_order: float | None = None  # The probability by Eq. 13.
    count: int | None = None
    overlap: float | None = None
    coefficient: complex | None = None

    @property
    def label(self) -> str:
        if self.memory_index is not None:
            return f"{self.memory_index} {self.name or ''}".strip()
        return "not stored" if self.reversed_index is None else f"negative of {self.reversed_index}"

    def to_json(self, include_arrays: bool = True) -> dict[str, Any]:
        """Return the fields that are set, and `memory_index`. Without `include_arrays`, omit `pattern`."""
        fields = {key: value for key, value in vars(self).items() if value is not None or key == "memory_index"}
        return {key: to_json_value(value) for key, value in fields.items() if include_arrays or key != "pattern"}

    def format_cells(self) -> dict[str, str]:
        """Return this entry's cells in the printed table, by column name."""
        cells = {"memory": self.label}
        if self.log10_probability is not None:
            cells["probability"] = format_power_of_ten(self.log10_probability)
        scores = {"first order": self.first_order, "overlap": self.overlap}
        cells |= {name: f"{value:.4f}" for name, value in scores.items() if value is not None}
        if self.count is not None:
            cells["count"] = str(self.count)
        if self.name is None and (text := format_pattern(self.pattern)):
            cells["pattern"] = text
        return cells
